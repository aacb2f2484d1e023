//! PTX's scalar types, state spaces and literals.

use super::float::{self, Rounding};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Also the untyped `.b` types and predicates.
    Unsigned,
    Signed,
    Float,
    Bfloat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub class: Class,
    /// The width of one value.
    pub bits: u32,
    /// Two 16-bit values share a register.
    pub paired: bool,
}

impl Type {
    pub const U32: Self = Self::new(Class::Unsigned, 32);
    pub const U64: Self = Self::new(Class::Unsigned, 64);

    pub const fn new(class: Class, bits: u32) -> Self {
        let paired = false;
        Self {
            class,
            bits,
            paired,
        }
    }

    /// The type called `name`, without its dot.
    pub fn named(name: &str) -> Option<Self> {
        let (class, bits) = match name {
            "pred" => (Class::Unsigned, 1),
            "b8" | "u8" => (Class::Unsigned, 8),
            "b16" | "u16" | "u16x2" => (Class::Unsigned, 16),
            "b32" | "u32" => (Class::Unsigned, 32),
            "b64" | "u64" => (Class::Unsigned, 64),
            "s8" => (Class::Signed, 8),
            "s16" | "s16x2" => (Class::Signed, 16),
            "s32" => (Class::Signed, 32),
            "s64" => (Class::Signed, 64),
            "f16" | "f16x2" => (Class::Float, 16),
            "bf16" | "bf16x2" => (Class::Bfloat, 16),
            "f32" => (Class::Float, 32),
            "f64" => (Class::Float, 64),
            _ => return None,
        };
        let paired = name.ends_with("x2");
        Some(Self {
            class,
            bits,
            paired,
        })
    }

    pub fn is_float(self) -> bool {
        matches!(self.class, Class::Float | Class::Bfloat)
    }

    pub fn is_signed(self) -> bool {
        self.class == Class::Signed
    }

    /// The width of the register, which holds both values of a pair.
    pub fn width(self) -> u32 {
        self.bits << u32::from(self.paired)
    }

    pub fn bytes(self) -> usize {
        self.width().div_ceil(8) as usize
    }

    pub fn truncate(self, value: u64) -> u64 {
        value & (u64::MAX >> (64 - self.width()))
    }

    /// Widens the low bits of `value` by this type's sign.
    pub fn extend(self, value: u64) -> u64 {
        if self.is_signed() {
            let unused = 64 - self.bits;
            ((value << unused) as i64 >> unused) as u64
        } else {
            self.truncate(value)
        }
    }

    /// The integer that the low bits of `value` stand for.
    pub fn integer(self, value: u64) -> i128 {
        if self.is_signed() {
            (self.extend(value) as i64).into()
        } else {
            self.truncate(value).into()
        }
    }

    /// The integer of this type that is nearest to `value`.
    pub fn saturate(self, value: i128) -> u64 {
        let max = (1 << (self.bits - u32::from(self.is_signed()))) - 1;
        let min = if self.is_signed() { -max - 1 } else { 0 };
        value.clamp(min, max) as u64
    }

    /// Applies `operation` to the value in each operand, or to each half of a pair.
    pub fn each(self, operands: [u64; 3], operation: impl Fn([u64; 3]) -> u64) -> u64 {
        if self.paired {
            let half =
                |shift: u32| (operation(operands.map(|x| (x >> shift) & 0xffff)) & 0xffff) << shift;
            half(0) | half(16)
        } else {
            operation(operands)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// Also global and constant memory, whose addresses are their generic ones.
    Generic,
    Shared,
    Local,
    /// A kernel's parameters. Those of other functions are in local memory.
    Param,
}

impl Space {
    /// The generic address of this space's first byte. Each window spans 4 GiB, in the half of the
    /// address space where no host pointer lies.
    pub const fn window(self) -> u64 {
        match self {
            Self::Generic => 0,
            Self::Shared => 0xfff1_0000_0000_0000,
            Self::Local => 0xfff2_0000_0000_0000,
            Self::Param => 0xfff3_0000_0000_0000,
        }
    }

    /// The space that a generic address falls in.
    pub fn of(address: u64) -> Self {
        match address >> 32 {
            0xfff1_0000 => Self::Shared,
            0xfff2_0000 => Self::Local,
            0xfff3_0000 => Self::Param,
            _ => Self::Generic,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Literal {
    Integer(u64),
    Single(u32),
    Double(f64),
}

impl Literal {
    pub fn parse(text: &str) -> Option<Self> {
        let integer = |digits: &str, radix| {
            let digits = digits.strip_suffix('U').unwrap_or(digits);
            u64::from_str_radix(digits, radix).ok()
        };
        match text.split_at_checked(2) {
            Some(("0f" | "0F", hex)) if hex.len() == 8 => {
                integer(hex, 16).map(|bits| Self::Single(bits as u32))
            }
            Some(("0d" | "0D", hex)) if hex.len() == 16 => {
                integer(hex, 16).map(|bits| Self::Double(f64::from_bits(bits)))
            }
            Some(("0x" | "0X", hex)) => integer(hex, 16).map(Self::Integer),
            Some(("0b" | "0B", binary)) => integer(binary, 2).map(Self::Integer),
            _ if text.contains(['.', 'e', 'E']) => text.parse().ok().map(Self::Double),
            _ => integer(text, if text.starts_with('0') { 8 } else { 10 }).map(Self::Integer),
        }
    }

    pub fn negate(self) -> Self {
        match self {
            Self::Integer(value) => Self::Integer(value.wrapping_neg()),
            Self::Single(bits) => Self::Single(bits ^ (1 << 31)),
            Self::Double(value) => Self::Double(-value),
        }
    }

    /// The bits of the literal where a `ty` is expected.
    pub fn bits(self, ty: Type) -> u64 {
        let convert = |value| float::encode(ty, value, Rounding::Nearest);
        match self {
            Self::Integer(value) if ty.bits == 1 => u64::from(value != 0),
            Self::Integer(value) if ty.is_float() && ty.bits > 16 => convert(value as i64 as f64),
            Self::Integer(value) => value,
            Self::Single(bits) if ty.is_float() && ty.bits != 32 => {
                convert(f32::from_bits(bits).into())
            }
            Self::Single(bits) => bits.into(),
            Self::Double(value) if ty.is_float() => convert(value),
            Self::Double(value) => value.to_bits(),
        }
    }
}
