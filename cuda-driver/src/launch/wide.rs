//! The arithmetic of `#[launch]` and `#[requires]`, which never wraps and never panics.

use std::fmt;

/// An exact integer, a truth value (0 or 1), or nothing after an overflow or a division by zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct Wide(Option<i128>);

/// A type that can appear in a launch expression.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be used in `#[launch]` or `#[requires]`",
    label = "not an integer or a `bool`"
)]
#[doc(hidden)]
pub trait Integer: Copy {
    /// The largest value, saturated.
    const LIMIT: u64;

    fn widen(self) -> Wide;

    /// `None` if it does not fit.
    fn narrow(value: i128) -> Option<Self>;

    #[inline]
    fn limit(self) -> u64 {
        Self::LIMIT
    }
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl Integer for $type {
            const LIMIT: u64 = <$type>::MAX as u64;

            #[inline]
            fn widen(self) -> Wide {
                Wide(i128::try_from(self).ok())
            }

            #[inline]
            fn narrow(value: i128) -> Option<Self> {
                value.try_into().ok()
            }
        }
    )*};
}
integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

impl Integer for bool {
    const LIMIT: u64 = 1;

    #[inline]
    fn widen(self) -> Wide {
        Wide(Some(self.into()))
    }

    #[inline]
    fn narrow(value: i128) -> Option<Self> {
        matches!(value, 0 | 1).then_some(value == 1)
    }
}

macro_rules! operations {
    ($($name:ident($a:ident, $b:ident) = $value:expr;)*) => {$(
        #[inline]
        pub fn $name(self, other: Self) -> Self {
            Self(self.0.zip(other.0).and_then(|($a, $b)| $value))
        }
    )*};
}

#[doc(hidden)]
impl Wide {
    #[inline]
    pub fn of(value: impl Integer) -> Self {
        value.widen()
    }

    operations! {
        plus(a, b) = a.checked_add(b);
        minus(a, b) = a.checked_sub(b);
        times(a, b) = a.checked_mul(b);
        over(a, b) = a.checked_div(b);
        modulo(a, b) = a.checked_rem(b);
        shifted_left(a, b) = a.checked_mul(power_of_two(b)?);
        shifted_right(a, b) = Some(a.div_euclid(power_of_two(b)?));
        min(a, b) = Some(a.min(b));
        max(a, b) = Some(a.max(b));
        div_ceil(a, b) = div_ceil(a, b);
        next_multiple_of(a, b) = div_ceil(a, b)?.checked_mul(b);
        equals(a, b) = Some((a == b).into());
        differs(a, b) = Some((a != b).into());
        below(a, b) = Some((a < b).into());
        at_most(a, b) = Some((a <= b).into());
        above(a, b) = Some((a > b).into());
        at_least(a, b) = Some((a >= b).into());
    }

    /// `&&`: the right side does not matter, even if undefined, when the left is false.
    #[inline]
    pub fn and(self, other: Self) -> Self {
        if self.holds() { other } else { self }
    }

    /// `||`: the right side does not matter, even if undefined, when the left is true.
    #[inline]
    pub fn or(self, other: Self) -> Self {
        if self.0 == Some(0) { other } else { self }
    }

    #[inline]
    pub fn is_power_of_two(self) -> Self {
        Self(
            self.0
                .map(|value| (value > 0 && value.count_ones() == 1).into()),
        )
    }

    #[inline]
    pub fn holds(self) -> bool {
        self.0.is_some_and(|value| value != 0)
    }

    #[inline]
    pub(crate) fn get(self) -> Option<i128> {
        self.0
    }
}

#[inline]
fn power_of_two(exponent: i128) -> Option<i128> {
    (0..127).contains(&exponent).then(|| 1 << exponent)
}

#[inline]
fn div_ceil(a: i128, b: i128) -> Option<i128> {
    (b > 0).then(|| a / b + i128::from(a % b > 0))
}

impl fmt::Display for Wide {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(value) => value.fmt(f),
            None => f.write_str("undefined (it overflows or divides by zero)"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Wide;

    #[test]
    fn products_do_not_wrap() {
        let big = Wide::of(u64::MAX);
        assert!(
            Wide::of(1 << 30)
                .times(Wide::of(1 << 30))
                .equals(Wide::of(1_u64 << 60))
                .holds()
        );
        assert!(!big.times(big).at_least(Wide::of(0)).holds());
        assert!(!big.times(big).below(Wide::of(0)).holds());
        assert!(!Wide::of(1).shifted_left(Wide::of(200)).differs(big).holds());
    }

    #[test]
    fn a_guard_hides_a_division_by_zero() {
        let undefined = Wide::of(1).over(Wide::of(0));
        assert!(Wide::of(true).or(undefined).holds());
        assert!(!undefined.or(Wide::of(true)).holds());
        assert_eq!(Wide::of(false).and(undefined), Wide::of(false));
    }

    #[test]
    fn rounding_goes_up_on_both_sides_of_zero() {
        for (value, quotient) in [(9, 3), (8, 2), (0, 0), (-1, 0), (-5, -1)] {
            assert_eq!(Wide::of(value).div_ceil(Wide::of(4)), Wide::of(quotient));
            assert_eq!(
                Wide::of(value).next_multiple_of(Wide::of(4)),
                Wide::of(quotient * 4)
            );
        }
    }
}
