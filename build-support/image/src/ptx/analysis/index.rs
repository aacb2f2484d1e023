//! How large a launch a function's 32-bit arithmetic on `blockIdx` can index.
//!
//! `size_t i = blockIdx.x * blockDim.x + threadIdx.x` multiplies in 32 bits and widens afterwards. Where such a
//! product is widened on its way to an address, its factors give the exact limit. In `if (i < n) x[i * 4]` the test
//! keeps the product small in any grid, so there only the factors of `i` count. Any other 32-bit product of
//! `blockIdx.x` only shows that the function is not known to be wide.

use std::collections::BTreeMap;

use crate::index_limits::{Extents, IndexLimits};
use crate::ptx::body::{Body, Instruction, Name, Operand, axis_of};

/// A larger factor is more likely to be part of a hash, which is meant to wrap.
const MAX_FACTOR: u64 = 1 << 16;

/// The comparisons that can bound a number.
const BOUNDS: [&str; 8] = [".lt", ".le", ".gt", ".ge", ".lo", ".ls", ".hi", ".hs"];

/// A constant times some of the launch's extents.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Product {
    extents: Extents,
    factor: u64,
}

impl Product {
    fn of(extents: Extents) -> Self {
        Self { extents, factor: 1 }
    }

    fn times(self, other: Self) -> Option<Self> {
        let extents = self.extents.times(other.extents)?;
        Self { extents, ..self }.times_constant(other.factor)
    }

    fn times_constant(self, by: u64) -> Option<Self> {
        let factor = self.factor.checked_mul(by)?;
        (1..=MAX_FACTOR)
            .contains(&factor)
            .then_some(Self { factor, ..self })
    }
}

/// A product in which one of the grid's extents stands for the block's index along that axis.
#[derive(Clone, Copy)]
struct Term {
    product: Product,
    /// Whether the register is this term plus others. If not, the term only went into it in some way.
    is_exact: bool,
}

/// What a register holds.
#[derive(Clone, Copy, Default)]
struct Value {
    /// Whether `blockIdx.x` went into it by 32-bit steps.
    from_block: bool,
    /// For each axis, the term that has the block's index.
    terms: [Option<Term>; 3],
    /// If it is no more than a product of sizes, such as `blockDim.x * 4`.
    size: Option<Product>,
}

impl Value {
    fn of(name: &Name<'_>) -> Self {
        let mut value = Self::default();
        let Name::Special(register, suffix) = *name else {
            return value;
        };
        value.from_block = matches!((register, suffix), ("%ctaid" | "%clusterid", ".x" | ""));
        match (register, axis_of(suffix)) {
            ("%ctaid", Some(axis)) => {
                value.terms[axis] = Some(Term {
                    product: Product::of(Extents::grid(axis)),
                    is_exact: true,
                });
            }
            ("%nctaid", Some(axis)) => value.size = Some(Product::of(Extents::grid(axis))),
            ("%ntid", Some(axis)) => value.size = Some(Product::of(Extents::block(axis))),
            _ => {}
        }
        value
    }

    fn plus(self, other: Self) -> Self {
        let term = |axis: usize| {
            let terms = [other.terms[axis], self.terms[axis]].into_iter().flatten();
            terms.max_by_key(|term| term.is_exact)
        };
        Self {
            from_block: self.from_block || other.from_block,
            terms: [0, 1, 2].map(term),
            size: None,
        }
    }

    /// After a step that is not followed.
    fn obscured(self) -> Self {
        self.scaled(|_| None)
    }

    fn scaled(self, scale: impl Fn(Product) -> Option<Product>) -> Self {
        let term = |term: Term| {
            let scaled = scale(term.product).filter(|_| term.is_exact);
            Term {
                product: scaled.unwrap_or(term.product),
                is_exact: scaled.is_some(),
            }
        };
        Self {
            terms: self.terms.map(|it| it.map(term)),
            size: self.size.and_then(&scale),
            ..self
        }
    }

    fn times(self, other: Self) -> Self {
        match (self.size, other.size) {
            (_, Some(size)) => self.scaled(|it| it.times(size)),
            (Some(size), _) => other.scaled(|it| it.times(size)),
            _ => self.plus(other).obscured(),
        }
    }
}

/// What a function does with the block's index along one axis. Each product comes with whether it is signed.
#[derive(Default)]
struct Axis {
    widened: Vec<(Product, bool)>,
    /// The least factor that is compared, for each set of extents.
    compared: BTreeMap<Extents, (u64, bool)>,
}

impl Axis {
    fn compare(&mut self, Product { extents, factor }: Product, is_signed: bool) {
        let least = self.compared.entry(extents).or_insert((factor, is_signed));
        *least = (*least).min((factor, is_signed));
    }

    /// Compilers move a product ahead of the test that guards it, so the order of the two does not matter.
    fn add_to(&self, limits: &mut IndexLimits) {
        for &(product, is_signed) in &self.widened {
            let compared = (self.compared.iter())
                .map(|(&extents, &(factor, is_signed))| (Product { extents, factor }, is_signed));
            let guard = compared.into_iter().find(|&(it, _)| {
                it != product && product.extents.contains(it.extents) && it.factor <= product.factor
            });
            let (Product { extents, factor }, is_signed) = guard.unwrap_or((product, is_signed));
            limits.insert(extents, (1 << (32 - u32::from(is_signed))) / factor);
        }
    }
}

/// `reaches_address` tells whether a name's value goes into an address.
pub(super) fn limits(body: &Body<'_>, reaches_address: impl Fn(usize) -> bool) -> IndexLimits {
    let mut values: Vec<_> = body.names.iter().map(Value::of).collect();
    let mut is_assigned = vec![false; values.len()];
    let (mut axes, mut may_overflow) = (<[Axis; 3]>::default(), false);
    for instruction in &body.instructions {
        let value = |operand: &Operand| operand.name().map(|name| values[name]).unwrap_or_default();
        let (opcode, results) = (instruction.opcode, instruction.results());
        let (is_narrow, is_signed) = (instruction.bytes() <= 4, instruction.ty() == ".s32");
        let loses_track = match opcode {
            "mul" | "mad" | "mul24" | "mad24" | "shl" => is_narrow && !instruction.has(".hi"),
            // It goes to another function, or to the stack.
            "st" => is_narrow && !instruction.has(".global"),
            _ => false,
        };
        let is_widened = (instruction.has(".wide") || opcode == "cvt" && !is_narrow)
            && results.iter().any(|&name| reaches_address(name));
        let is_bounded = opcode == "setp" && BOUNDS.iter().any(|it| instruction.has(it));
        for input in instruction.inputs().iter().take(2).map(value) {
            may_overflow |= loses_track && input.from_block;
            for (axis, term) in axes.iter_mut().zip(input.terms) {
                match term {
                    Some(it) if is_bounded => axis.compare(it.product, is_signed && it.is_exact),
                    Some(it) if is_widened && it.is_exact => {
                        axis.widened.push((it.product, is_signed));
                    }
                    _ => {}
                }
            }
        }
        let new = match result(instruction, value) {
            narrow if is_narrow => narrow,
            wide => Value {
                from_block: false,
                ..wide.obscured()
            },
        };
        for &name in results {
            let again = std::mem::replace(&mut is_assigned[name], true);
            values[name] = if again { values[name].plus(new) } else { new };
        }
    }
    let mut limits = may_overflow.then(IndexLimits::unknown).unwrap_or_default();
    axes.iter().for_each(|axis| axis.add_to(&mut limits));
    limits
}

fn result(instruction: &Instruction<'_>, value: impl Fn(&Operand) -> Value) -> Value {
    let product = |left: &Operand, right: &Operand| match right.names[..] {
        [] => value(left).scaled(|it| it.times_constant(right.number)),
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
            value(left).scaled(|it| it.times_constant(1 << by.number))
        }
        ("setp", _) => Value::default(),
        (_, inputs) => {
            let inputs = inputs.iter().filter(|it| !it.is_address());
            inputs
                .map(value)
                .fold(Value::default(), Value::plus)
                .obscured()
        }
    }
}
