//! The four float formats, and conversions with each rounding.
//!
//! Arithmetic is done in `f64` and rounded to the instruction's type. For `+ - * /` and square
//! roots that equals rounding once, because `f64` has more than twice the precision of the others.

use super::types::{Class, Type};

pub type Arithmetic = fn(f64, f64, f64) -> f64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rounding {
    #[default]
    Nearest,
    Zero,
    Down,
    Up,
}

/// The `.ftz` and `.sat` modifiers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mode {
    pub flush: bool,
    pub saturate: bool,
}

impl Mode {
    pub fn read(self, ty: Type, bits: u64) -> f64 {
        decode(ty, self.flushed(ty, bits))
    }

    pub fn write(self, ty: Type, value: f64, rounding: Rounding) -> u64 {
        let value = match self.saturate {
            true if value > 0.0 => value.min(1.0),
            true => 0.0,
            false => value,
        };
        self.flushed(ty, encode(ty, value, rounding))
    }

    fn flushed(self, ty: Type, bits: u64) -> u64 {
        if self.flush && ty.bits < 64 && bits & infinity(ty) == 0 {
            bits & sign(ty)
        } else {
            bits
        }
    }
}

/// What a `cvt` does.
#[derive(Clone, Copy, Debug)]
pub struct Conversion {
    pub from: Type,
    pub rounding: Rounding,
    /// The rounding is to a whole number (`.rni` and its kin).
    pub whole: bool,
    pub mode: Mode,
}

impl Conversion {
    pub fn apply(self, to: Type, bits: u64) -> u64 {
        // Here `.ftz` concerns only the side that is `f32`.
        let mode = |ty: Type| Mode {
            flush: self.mode.flush && ty.bits == 32,
            ..self.mode
        };
        if !self.from.is_float() {
            let value = self.from.integer(bits);
            return match (to.is_float(), self.mode.saturate) {
                (true, true) => self.mode.write(to, value as f64, self.rounding),
                (true, false) => round(to, value < 0, value.unsigned_abs(), 0, self.rounding),
                (false, true) => to.saturate(value),
                (false, false) => to.extend(value as u64),
            };
        }
        let value = mode(self.from).read(self.from, bits);
        let value = match self.rounding {
            _ if !self.whole => value,
            Rounding::Nearest => value.round_ties_even(),
            Rounding::Zero => value.trunc(),
            Rounding::Down => value.floor(),
            Rounding::Up => value.ceil(),
        };
        if to.is_float() {
            mode(to).write(to, value, self.rounding)
        } else if value.is_nan() && (self.from.bits == 64 || to.bits == 64) {
            to.extend(1 << (to.bits - 1))
        } else {
            to.saturate(value as i128)
        }
    }
}

fn fraction_bits(ty: Type) -> u32 {
    match (ty.class, ty.bits) {
        (Class::Bfloat, _) => 7,
        (_, 16) => 10,
        (_, 32) => 23,
        _ => 52,
    }
}

fn sign(ty: Type) -> u64 {
    1 << (ty.bits - 1)
}

fn infinity(ty: Type) -> u64 {
    sign(ty) - (1 << fraction_bits(ty))
}

/// The power of two that is the smallest positive value.
fn least_exponent(ty: Type) -> i32 {
    let fraction = fraction_bits(ty);
    2 - (1 << (ty.bits - fraction - 2)) - fraction as i32
}

/// Splits a finite value's magnitude into an integer and the power of two that scales it.
fn split(ty: Type, bits: u64) -> (u64, i32) {
    let fraction = fraction_bits(ty);
    let magnitude = bits & (sign(ty) - 1);
    let steps = (magnitude >> fraction).saturating_sub(1);
    (
        magnitude - (steps << fraction),
        least_exponent(ty) + steps as i32,
    )
}

pub fn decode(ty: Type, bits: u64) -> f64 {
    match ty.bits {
        64 => f64::from_bits(bits),
        32 => f32::from_bits(bits as u32).into(),
        _ => {
            let magnitude = match (bits & (sign(ty) - 1)).cmp(&infinity(ty)) {
                std::cmp::Ordering::Greater => f64::NAN,
                std::cmp::Ordering::Equal => f64::INFINITY,
                std::cmp::Ordering::Less => {
                    let (integer, exponent) = split(ty, bits);
                    integer as f64 * f64::from_bits(((exponent + 1023) as u64) << 52)
                }
            };
            if bits & sign(ty) == 0 {
                magnitude
            } else {
                -magnitude
            }
        }
    }
}

pub fn encode(ty: Type, value: f64, rounding: Rounding) -> u64 {
    let negative = value.is_sign_negative();
    match ty.bits {
        64 => value.to_bits(),
        _ if value.is_nan() => sign(ty) - 1,
        32 if rounding == Rounding::Nearest => (value as f32).to_bits().into(),
        _ if value.is_infinite() => infinity(ty) | (sign(ty) * u64::from(negative)),
        _ => {
            let (integer, exponent) = split(Type::new(Class::Float, 64), value.to_bits());
            round(ty, negative, integer.into(), exponent, rounding)
        }
    }
}

/// Rounds `integer * 2^exponent`, where `integer` has at most 64 bits.
fn round(ty: Type, negative: bool, integer: u128, exponent: i32, rounding: Rounding) -> u64 {
    let sign = sign(ty) * u64::from(negative);
    let Some(top) = integer.checked_ilog2() else {
        return sign;
    };
    let fraction = fraction_bits(ty);
    let unit = (exponent + top as i32 - fraction as i32).max(least_exponent(ty));
    let outward = rounding
        == if negative {
            Rounding::Down
        } else {
            Rounding::Up
        };
    let kept = if unit <= exponent {
        integer << (exponent - unit)
    } else {
        let dropped = (unit - exponent).min(100);
        let (kept, rest) = (integer >> dropped, integer & ((1 << dropped) - 1));
        let up = match rounding {
            Rounding::Nearest => rest + (kept & 1) > 1 << (dropped - 1),
            _ => outward && rest != 0,
        };
        kept + u128::from(up)
    };
    // The leading bit of `kept`, and any carry out of it, add to the exponent field.
    let magnitude = (((unit - least_exponent(ty)) as u64) << fraction) + kept as u64;
    let overflows = outward || rounding == Rounding::Nearest;
    sign | magnitude.min(infinity(ty) - u64::from(!overflows))
}

/// Runs an arithmetic instruction on the bits of its operands.
pub fn apply(ty: Type, mode: Mode, operation: Arithmetic, operands: [u64; 3]) -> u64 {
    ty.each(operands, |[a, b, c]| {
        let result = operation(mode.read(ty, a), mode.read(ty, b), mode.read(ty, c));
        mode.write(ty, result, Rounding::Nearest)
    })
}
