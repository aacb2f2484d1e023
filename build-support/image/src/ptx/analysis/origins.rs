//! Which parameter or symbol each register is certain to point into.
//!
//! Control flow is ignored: a register that is assigned in several places has an origin only if they all agree.

use crate::ptx::body::{Body, Instruction, Name, Operand};

/// Compilers' output settles in two or three passes. More are not tried, which keeps the time linear.
const MAX_PASSES: usize = 8;

/// A parameter's position, and an offset in it.
pub(super) type Word = (usize, u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// No address: a constant, an index, or something not yet assigned.
    Number,
    /// Eight bytes of a parameter, plus a number. PTX cannot tell a pointer from a `size_t`, so it is
    /// only known to be a pointer after `cvta` or with `.ptr`.
    Word { word: Word, is_pointer: bool },
    /// The address of the name with this index, plus a number.
    Symbol(usize),
    /// The address of a place in the parameters themselves.
    Params(Word),
    /// It was loaded from memory, or is made from several origins.
    Unknown,
}

impl Origin {
    /// For a register that may hold either.
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Number, only) | (only, Self::Number) => only,
            (Self::Word { word, .. }, _) if self != other && self.has_base_of(other) => {
                Self::Word {
                    word,
                    is_pointer: false,
                }
            }
            _ if self == other => self,
            _ => Self::Unknown,
        }
    }

    fn plus(self, other: Self) -> Self {
        let is_offset = |it| {
            matches!(
                it,
                Self::Word {
                    is_pointer: false,
                    ..
                }
            )
        };
        let is_pointer = |it| {
            matches!(
                it,
                Self::Word {
                    is_pointer: true,
                    ..
                } | Self::Symbol(_)
            )
        };
        match (self, other) {
            (Self::Params(_), _) | (_, Self::Params(_)) => Self::Unknown,
            (Self::Number, only) | (only, Self::Number) => only,
            _ if is_pointer(self) && is_offset(other) => self,
            _ if is_offset(self) && is_pointer(other) => other,
            _ => Self::Unknown,
        }
    }

    pub(super) fn has_base_of(self, other: Self) -> bool {
        match (self, other) {
            (Self::Word { word, .. }, Self::Word { word: other, .. }) => word == other,
            _ => self == other && matches!(self, Self::Symbol(_)),
        }
    }
}

/// The origin of each of a body's names.
pub(super) struct Origins(Vec<Origin>);

impl Origins {
    pub(super) fn of(body: &Body<'_>) -> Self {
        let initial = |(at, name): (usize, &Name<'_>)| match *name {
            Name::Register | Name::Special(..) | Name::Result => Origin::Number,
            Name::Param { index, .. } => Origin::Params((index, 0)),
            Name::Argument => Origin::Unknown,
            _ => Origin::Symbol(at),
        };
        let mut origins = Self(body.names.iter().enumerate().map(initial).collect());
        for _ in 0..MAX_PASSES {
            let mut changed = false;
            for instruction in &body.instructions {
                let computed = origins.result(instruction);
                for (lane, &result) in instruction.results().iter().enumerate() {
                    let loaded = origins.loaded(body, instruction, lane);
                    let new = origins.0[result].or(loaded.unwrap_or(computed));
                    changed |= std::mem::replace(&mut origins.0[result], new) != new;
                }
            }
            if !changed {
                return origins;
            }
        }
        Self(vec![Origin::Unknown; body.names.len()])
    }

    pub(super) fn name(&self, name: usize) -> Origin {
        self.0[name]
    }

    pub(super) fn operand(&self, operand: &Operand) -> Origin {
        match operand.names[..] {
            [] => Origin::Number,
            [name] => self.0[name],
            // A pointer may be put together from its halves.
            _ => Origin::Unknown,
        }
    }

    /// What one lane of an `ld.param` reads, if that is a whole word of a parameter.
    fn loaded(&self, body: &Body<'_>, load: &Instruction<'_>, lane: usize) -> Option<Origin> {
        let address = load.loaded_param().filter(|_| load.bytes() >= 8)?;
        let Origin::Params((param, start)) = self.operand(address) else {
            return None;
        };
        let in_vector = lane as u64 * u64::from(load.bytes());
        Some(Origin::Word {
            word: (
                param,
                start.wrapping_add(address.number).wrapping_add(in_vector),
            ),
            is_pointer: matches!(
                body.names.get(param),
                Some(Name::Param {
                    is_pointer: true,
                    ..
                })
            ),
        })
    }

    fn result(&self, instruction: &Instruction<'_>) -> Origin {
        let is_wide = instruction.bytes() >= 8;
        let origin = |operand| self.operand(operand);
        match (instruction.opcode, instruction.inputs()) {
            ("mov", [from]) if instruction.results().len() == 1 => origin(from),
            ("cvta", [from]) => match origin(from) {
                Origin::Word { word, .. } => Origin::Word {
                    word,
                    is_pointer: true,
                },
                other => other,
            },
            ("add", [left, right]) => match (origin(left), &right.names[..]) {
                (Origin::Params((param, at)), []) => {
                    Origin::Params((param, at.wrapping_add(right.number)))
                }
                (left, _) => left.plus(origin(right)),
            },
            ("sub", [left, right]) => match (origin(left), origin(right)) {
                (left, Origin::Number) => left.plus(Origin::Number),
                (left, right) if left.has_base_of(right) => Origin::Number,
                _ => Origin::Unknown,
            },
            ("mad", [_, _, addend]) => origin(addend).plus(Origin::Number),
            ("selp", [left, right, _]) => origin(left).or(origin(right)),
            // Only an index is scaled or compared, and half of a pointer is no pointer.
            ("mul" | "shl" | "shr" | "div" | "rem" | "setp" | "mov", _) => Origin::Number,
            _ if !is_wide => Origin::Number,
            (_, inputs) => match inputs
                .iter()
                .all(|it| !it.is_address() && origin(it) == Origin::Number)
            {
                true => Origin::Number,
                false => Origin::Unknown,
            },
        }
    }
}
