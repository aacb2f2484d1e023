//! How large a grid a function's 32-bit arithmetic on `blockIdx.x` can index.
//!
//! `size_t i = blockIdx.x * blockDim.x + threadIdx.x` multiplies in 32 bits and widens afterwards. Where such a
//! product is widened on its way to an address, its factor gives the exact limit. Any other 32-bit product of the
//! block's index only shows that the function is not known to be wide.

use crate::behaviour::IndexLimits;
use crate::ptx::body::{Body, Instruction, Name, Operand};

/// A larger factor is more likely to be part of a hash, which is meant to wrap.
const MAX_FACTOR: u64 = 1 << 16;

/// What a 32-bit register holds.
#[derive(Clone, Copy, Default)]
struct Value {
    /// Whether `blockIdx.x` went into it in any way.
    from_block: bool,
    /// If it is `blockIdx.x` times a constant, plus other terms: that constant.
    factor: Option<u64>,
    /// Whether `blockDim.x` is a further factor. With no `factor`, it is `blockDim.x` itself.
    by_block_size: bool,
    /// Whether the other terms hold `blockIdx.y` or `blockIdx.z`.
    has_other_axes: bool,
    /// Whether those terms were multiplied by `blockDim.x` too, so that it numbers the threads of the whole grid.
    spans_grid: bool,
}

impl Value {
    fn plus(self, other: Self) -> Self {
        let scaled = if self.factor.is_some() { self } else { other };
        Self {
            from_block: self.from_block || other.from_block,
            by_block_size: scaled.by_block_size && scaled.factor.is_some(),
            has_other_axes: self.has_other_axes || other.has_other_axes,
            ..scaled
        }
    }

    fn times_constant(self, by: u64) -> Self {
        let factor = self.factor.and_then(|factor| factor.checked_mul(by));
        Self {
            factor: factor.filter(|factor| (1..=MAX_FACTOR).contains(factor)),
            by_block_size: self.by_block_size && factor.is_some(),
            ..self
        }
    }

    fn times(self, other: Self) -> Self {
        let is_block_size = |it: Self| it.by_block_size && !it.from_block;
        let (index, size) = if self.from_block {
            (self, other)
        } else {
            (other, self)
        };
        match (index.factor, is_block_size(size)) {
            (Some(_), true) => Self {
                by_block_size: true,
                spans_grid: index.has_other_axes,
                ..index
            },
            _ => Self {
                from_block: index.from_block,
                has_other_axes: self.has_other_axes || other.has_other_axes,
                ..Self::default()
            },
        }
    }

    fn limits(self, is_signed: bool) -> IndexLimits {
        let mut limits = IndexLimits::NONE;
        let most = self
            .factor
            .map(|factor| (1 << (32 - u32::from(is_signed))) / factor);
        match most {
            Some(most) if self.spans_grid => limits.threads = most,
            Some(most) if self.by_block_size => limits.threads_x = most,
            // No grid is wider than 2^31 blocks.
            Some(most) if most < 1 << 31 => limits.blocks_x = most,
            _ => {}
        }
        limits
    }
}

/// `reaches_address` tells whether a name's value goes into an address.
pub(super) fn limits(body: &Body<'_>, reaches_address: impl Fn(usize) -> bool) -> IndexLimits {
    let initial = |name: &Name<'_>| Value {
        from_block: matches!(name, Name::Special("%ctaid" | "%clusterid", ".x" | "")),
        factor: (*name == Name::Special("%ctaid", ".x")).then_some(1),
        by_block_size: *name == Name::Special("%ntid", ".x"),
        has_other_axes: matches!(name, Name::Special("%ctaid", ".y" | ".z")),
        spans_grid: false,
    };
    let mut values: Vec<_> = body.names.iter().map(initial).collect();
    let mut is_assigned = vec![false; values.len()];
    let mut limits = IndexLimits::NONE;
    for instruction in &body.instructions {
        let value = |operand: &Operand| operand.name().map(|name| values[name]).unwrap_or_default();
        let (inputs, results) = (instruction.inputs(), instruction.results());
        let is_narrow = instruction.bytes() <= 4;
        let loses_track = match instruction.opcode {
            "mul" | "mad" | "mul24" | "mad24" | "shl" => is_narrow && !instruction.has(".hi"),
            // It goes to another function, or to the stack.
            "st" => is_narrow && !instruction.has(".global"),
            _ => false,
        };
        if loses_track && inputs.iter().take(2).any(|it| value(it).from_block) {
            limits = limits.min(IndexLimits::UNKNOWN);
        }
        let is_widened = instruction.has(".wide") || instruction.opcode == "cvt" && !is_narrow;
        if is_widened && results.iter().any(|&name| reaches_address(name)) {
            for input in inputs.iter().take(2) {
                limits = limits.min(value(input).limits(instruction.ty() == ".s32"));
            }
        }
        if is_narrow {
            let new = result(instruction, value);
            for &name in results {
                let again = std::mem::replace(&mut is_assigned[name], true);
                values[name] = if again { values[name].plus(new) } else { new };
            }
        }
    }
    limits
}

fn result(instruction: &Instruction<'_>, value: impl Fn(&Operand) -> Value) -> Value {
    let product = |left: &Operand, right: &Operand| match right.names[..] {
        [] => value(left).times_constant(right.number),
        _ => value(left).times(value(right)),
    };
    match (instruction.opcode, instruction.inputs()) {
        ("mov", [from]) => value(from),
        ("add" | "or", [left, right]) => value(left).plus(value(right)),
        ("mul", [left, right]) if instruction.has(".lo") => product(left, right),
        ("mad", [left, right, addend]) if instruction.has(".lo") => {
            product(left, right).plus(value(addend))
        }
        ("shl", [left, by]) if by.names.is_empty() && by.number < 32 => {
            value(left).times_constant(1 << by.number)
        }
        ("setp", _) => Value::default(),
        (_, inputs) => Value {
            from_block: inputs
                .iter()
                .any(|it| !it.is_address() && value(it).from_block),
            ..Value::default()
        },
    }
}
