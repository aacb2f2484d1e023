//! How far from its pointer an access is, which decides what alignment it asks of that pointer.
//!
//! A 16-byte load from `x + 4 * i` needs `x` aligned to 16, but one from `x + 1` or `x + skip` does not. So the body
//! is followed once from top to bottom as the grid's first thread would, in the first round of each loop. Its indices
//! are zero, as is any index that it loads, and the kernel's parameters can be anything.

use super::origins::{Origin, Origins};
use crate::ptx::body::{Body, Instruction, Name, Operand};

/// A number of which only the lowest `known` bits are known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct LowBits {
    value: u64,
    known: u32,
}

impl LowBits {
    const UNKNOWN: Self = Self { value: 0, known: 0 };
    const ZERO: Self = Self::exactly(0);

    pub(super) const fn exactly(value: u64) -> Self {
        Self { value, known: 64 }
    }

    /// How many of the lowest bits are known to be zero.
    fn zeros(self) -> u32 {
        self.value.trailing_zeros().min(self.known)
    }

    /// The alignment that an access of `width` bytes at this offset asks of the pointer.
    pub(super) fn alignment(self, width: u32) -> u32 {
        1 << self.zeros().min(width.max(1).trailing_zeros())
    }

    /// The same, if the bits that are not known are zero, as those of a row's pitch are.
    pub(super) fn usual_alignment(self, width: u32) -> u32 {
        match self.zeros() < self.known {
            true => self.alignment(width),
            false => Self::ZERO.alignment(width),
        }
    }

    fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            value: operation(self.value, other.value),
            known: self.known.min(other.known),
        }
    }

    pub(super) fn plus(self, other: Self) -> Self {
        self.combine(other, u64::wrapping_add)
    }

    fn times(self, other: Self) -> Self {
        let known = (self.known + other.zeros()).min(other.known + self.zeros());
        Self {
            value: self.value.wrapping_mul(other.value),
            known: known.min(64),
        }
    }

    /// For a register that may hold either.
    fn or(self, other: Self) -> Self {
        Self {
            value: self.value,
            known: self.combine(other, |a, b| a ^ b).zeros(),
        }
    }
}

/// For each name that has been assigned so far: its value, or for a pointer its distance from its origin.
pub(super) struct Offsets<'a> {
    origins: &'a Origins,
    values: Vec<Option<LowBits>>,
}

impl<'a> Offsets<'a> {
    pub(super) fn new(body: &Body<'_>, origins: &'a Origins) -> Self {
        let initial = |name: &Name<'_>| match name {
            Name::Special(
                "%tid" | "%ctaid" | "%laneid" | "%clusterid" | "%cluster_ctaid"
                | "%cluster_ctarank",
                _,
            ) => Some(LowBits::ZERO),
            _ => None,
        };
        Self {
            origins,
            values: body.names.iter().map(initial).collect(),
        }
    }

    pub(super) fn of(&self, name: usize) -> LowBits {
        self.values[name].unwrap_or(LowBits::UNKNOWN)
    }

    pub(super) fn step(&mut self, instruction: &Instruction<'_>) {
        for &result in instruction.results() {
            let new = self.result(instruction, self.origins.name(result));
            self.values[result] = Some(self.values[result].map_or(new, |old| old.or(new)));
        }
    }

    fn result(&self, instruction: &Instruction<'_>, origin: Origin) -> LowBits {
        let value = |operand: &Operand| match (&operand.names[..], self.origins.operand(operand)) {
            ([], _) => LowBits::exactly(operand.number),
            (&[name], from) if from == Origin::Number || from.has_base_of(origin) => self.of(name),
            _ => LowBits::UNKNOWN,
        };
        let product = |left, right| match value(left).times(value(right)) {
            product if instruction.has(".hi") && product.zeros() < 64 => LowBits::UNKNOWN,
            product => product,
        };
        if instruction.loaded_param().is_some() {
            return match origin {
                Origin::Word { .. } => LowBits::ZERO,
                _ => LowBits::UNKNOWN,
            };
        }
        match (instruction.opcode, instruction.inputs()) {
            ("ld" | "ldu", _) if !instruction.has(".local") => LowBits::ZERO,
            ("mov" | "cvt" | "cvta", [from]) if instruction.results().len() == 1 => value(from),
            ("add", [left, right]) => value(left).plus(value(right)),
            ("sub", [left, right]) => value(left).combine(value(right), u64::wrapping_sub),
            ("or", [left, right]) => value(left).combine(value(right), |a, b| a | b),
            ("mul" | "mul24", [left, right]) => product(left, right),
            ("mad" | "mad24", [left, right, addend]) => product(left, right).plus(value(addend)),
            ("selp", [left, right, _]) => value(left).or(value(right)),
            ("shl", [left, by]) if by.names.is_empty() && by.number < 64 => {
                value(left).times(LowBits::exactly(1 << by.number))
            }
            ("and", [left, right]) => LowBits {
                value: 0,
                known: value(left).zeros().max(value(right).zeros()),
            },
            ("shl" | "shr" | "div" | "rem" | "bfe" | "neg" | "shfl", [left, ..])
                if value(left).zeros() == 64 =>
            {
                LowBits::ZERO
            }
            _ => LowBits::UNKNOWN,
        }
    }
}
