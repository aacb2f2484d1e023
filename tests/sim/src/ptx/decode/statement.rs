//! The modifiers and operands of the statement that is being decoded.

use super::{Argument, Decoded, Refusal};
use crate::ptx::code::{Instruction, Op, Operand, Register};
use crate::ptx::float::Mode;
use crate::ptx::special;
use crate::ptx::types::Type;

/// Types that PTX has and the interpreter lacks.
const OTHER_TYPES: &str = "b128 tf32 f32x2 e4m3x2 e5m2x2 e2m1x2 e2m3x2 e3m2x2 \
    ue8m0x2 u4 s4 u2 s2";

#[derive(Debug)]
pub struct Statement<'a> {
    pub mnemonic: &'a str,
    /// Those that no decoder has taken yet.
    modifiers: Vec<&'a str>,
    pub arguments: &'a [Argument<'a>],
    pub in_kernel: bool,
}

pub fn invalid<T>(why: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal::Invalid(why.into()))
}

pub fn unsupported<T>(what: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal::Unsupported(what.into()))
}

impl<'a> Statement<'a> {
    pub fn new(word: &'a str, arguments: &'a [Argument<'a>], in_kernel: bool) -> Self {
        let mut parts = word.split('.');
        let mnemonic = parts.next().unwrap_or(word);
        Self {
            mnemonic,
            modifiers: parts.collect(),
            arguments,
            in_kernel,
        }
    }

    /// Takes the first modifier that `read` makes something of.
    pub fn take<T>(&mut self, read: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let mut modifiers = self.modifiers.iter().enumerate();
        let (index, value) = modifiers.find_map(|(index, &name)| Some((index, read(name)?)))?;
        self.modifiers.remove(index);
        Some(value)
    }

    /// Takes one of the space-separated `names`, or returns the empty string.
    pub fn one_of(&mut self, names: &str) -> &'a str {
        let found = self.take(|name| names.split(' ').any(|known| known == name).then_some(name));
        found.unwrap_or_default()
    }

    pub fn flag(&mut self, name: &str) -> bool {
        !self.one_of(name).is_empty()
    }

    /// Drops the modifiers that change nothing here.
    pub fn ignore(&mut self, ignored: impl Fn(&str) -> bool) {
        self.modifiers.retain(|name| !ignored(name));
    }

    pub fn ty(&mut self) -> Result<Type, Refusal> {
        match self.one_of(OTHER_TYPES) {
            "" => self
                .take(Type::named)
                .map_or_else(|| invalid("lacks a known type"), Ok),
            other => unsupported(format!("the type `.{other}`")),
        }
    }

    pub fn mode(&mut self) -> Mode {
        Mode {
            flush: self.flag("ftz"),
            saturate: self.flag("sat"),
        }
    }

    /// Checks that every modifier was understood.
    pub fn finish(&self) -> Result<(), Refusal> {
        self.modifiers.first().map_or(Ok(()), |name| {
            unsupported(format!("the modifier `.{name}`"))
        })
    }

    /// Finishes with the modifiers and returns exactly `count` operands.
    pub fn operands(&self, count: usize) -> Result<&'a [Argument<'a>], Refusal> {
        self.finish()?;
        match self.arguments.len() {
            found if found == count => Ok(self.arguments),
            found => invalid(format!("takes {count} operands, not {found}")),
        }
    }

    /// Builds an instruction of the usual form: a result, then `inputs` operands of type `ty`.
    pub fn compute(&self, op: Op, ty: Type, inputs: usize) -> Decoded {
        let (result, inputs) = self.operands(inputs + 1)?.split_at(1);
        build(op, ty, result, inputs)
    }
}

/// Builds an instruction whose inputs all have type `ty`. The lists must fit an [`Instruction`].
pub fn build<'a>(
    op: Op,
    ty: Type,
    outputs: &[Argument<'_>],
    inputs: impl IntoIterator<Item = &'a Argument<'a>>,
) -> Decoded {
    let mut instruction = Instruction {
        ty,
        ..Instruction::new(op, 0)
    };
    for (slot, argument) in instruction.outputs.iter_mut().zip(outputs) {
        *slot = argument.output()?;
    }
    for (slot, argument) in instruction.inputs.iter_mut().zip(inputs) {
        *slot = argument.input(ty)?;
    }
    Ok(instruction)
}

impl Argument<'_> {
    pub fn input(&self, ty: Type) -> Result<Operand, Refusal> {
        match *self {
            Self::Value(operand) => Ok(operand),
            Self::Literal(literal) => Ok(Operand::Constant(literal.bits(ty))),
            Self::Frame(place, offset) => {
                Ok(Operand::Frame(offset.wrapping_add(place.offset as u64)))
            }
            Self::Function(_) => unsupported("the address of a function"),
            Self::Unsupported(what) => unsupported(what),
            Self::Unknown(name) if special::is_unsupported(name) => {
                unsupported(format!("`{name}`"))
            }
            Self::Unknown(name) => invalid(format!("uses `{name:.80}`, which is not declared")),
            Self::Address(..) | Self::Tensor(..) | Self::List(_) => {
                invalid("has brackets where a value belongs")
            }
        }
    }

    fn output(&self) -> Result<Register, Refusal> {
        match self.input(Type::U64)? {
            Operand::Register(register) => Ok(register),
            _ => invalid("must write to a register"),
        }
    }

    /// The members of a list, or else the argument itself. Their number must be one of `counts`.
    pub fn members(&self, counts: &[usize]) -> Result<&[Self], Refusal> {
        let members = match self {
            Self::List(members) => members,
            Self::Unsupported(what) => return unsupported(*what),
            single => std::slice::from_ref(single),
        };
        if counts.contains(&members.len()) {
            Ok(members)
        } else {
            invalid(format!("cannot take a list of {} here", members.len()))
        }
    }
}
