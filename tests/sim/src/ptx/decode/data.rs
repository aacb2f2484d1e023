//! Moves, conversions and memory accesses.

use super::statement::{Statement, build, invalid, unsupported};
use super::{Argument, Decoded, Refusal};
use crate::ptx::code::{Access, Op, Operand, Ternary};
use crate::ptx::float::{self, Conversion, Mode, Rounding};
use crate::ptx::special;
use crate::ptx::types::{Space, Type};

/// Threads take turns and there is no cache, so orderings, scopes and hints change nothing.
const HINTS: &str = "volatile nc weak relaxed acquire release acq_rel mmio cta cluster gpu sys \
    ca cg cs lu cv wb wt noftz";

pub fn mov(statement: &mut Statement<'_>) -> Decoded {
    let ty = statement.ty()?;
    let operands = statement.operands(2)?;
    if let Argument::Unknown(name) = operands[1]
        && let Some(shift) = special::clock_shift(name)
    {
        return build(Op::Clock(shift), ty, &operands[..1], []);
    }
    let outputs = operands[0].members(&[1, 2, 4])?;
    let inputs = operands[1].members(&[1, 2, 4])?;
    let op = match (outputs.len() as u32, inputs.len() as u32) {
        (1, 1) => Op::Move,
        (1, parts) if ty.width() >= 8 * parts => Op::Pack(parts),
        (parts, 1) if ty.width() >= 8 * parts => Op::Unpack(parts),
        _ => return invalid("cannot split or join these operands"),
    };
    build(op, ty, outputs, inputs)
}

pub fn convert(statement: &mut Statement<'_>) -> Decoded {
    let (to, from) = (statement.ty()?, statement.ty()?);
    let name = statement.one_of("rn rz rm rp rni rzi rmi rpi");
    let rounding = match name.trim_end_matches('i') {
        "rz" => Rounding::Zero,
        "rm" => Rounding::Down,
        "rp" => Rounding::Up,
        _ => Rounding::Nearest,
    };
    let conversion = Conversion {
        from,
        rounding,
        whole: name.ends_with('i'),
        mode: statement.mode(),
    };
    let mut instruction =
        statement.compute(Op::Convert(conversion), from, 1 + usize::from(to.paired))?;
    if to.paired {
        // The first operand goes to the upper half.
        instruction.inputs.swap(0, 1);
    }
    instruction.ty = to;
    Ok(instruction)
}

fn space(statement: &mut Statement<'_>) -> Space {
    match statement.one_of("global const shared shared::cta local param param::entry param::func") {
        "shared" | "shared::cta" => Space::Shared,
        "param" | "param::entry" if statement.in_kernel => Space::Param,
        "local" | "param" | "param::func" => Space::Local,
        _ => Space::Generic,
    }
}

/// `cvta` and `isspacep`.
pub fn address(statement: &mut Statement<'_>) -> Decoded {
    let (op, ty): (Op, _) = if statement.mnemonic == "isspacep" {
        if statement.flag("const") {
            return unsupported("telling constant from global memory");
        }
        (
            Op::Binary(|_, address, window| (Space::of(address).window() == window).into()),
            Type::U64,
        )
    } else if statement.flag("to") {
        (
            Op::Binary(|_, address, window| address.wrapping_sub(window)),
            statement.ty()?,
        )
    } else {
        (
            Op::Binary(|ty, address, window| ty.truncate(address).wrapping_add(window)),
            statement.ty()?,
        )
    };
    let window = space(statement).window();
    let mut instruction = statement.compute(op, ty, 1)?;
    instruction.inputs[1] = Operand::Constant(window);
    Ok(instruction)
}

/// Takes the modifiers of an access.
pub fn access(statement: &mut Statement<'_>, count: usize) -> Access {
    statement.ignore(|name| {
        HINTS.split(' ').any(|hint| hint == name)
            || (name.starts_with("L1::") || name.starts_with("L2::")) && name != "L2::cache_hint"
    });
    Access {
        space: space(statement),
        offset: 0,
        count,
    }
}

/// Completes `access` from an operand in square brackets, and returns its base.
pub fn locate(access: &mut Access, address: &Argument<'_>) -> Result<Operand, Refusal> {
    let Argument::Address(base, offset) = address else {
        return invalid("needs an address in square brackets");
    };
    let base = base.input(Type::U64)?;
    access.offset = *offset;
    access.space = match (access.space, base) {
        (Space::Generic | Space::Param, Operand::Frame(_)) => Space::Local,
        (Space::Generic, Operand::Shared(..)) => Space::Shared,
        (space, _) => space,
    };
    Ok(base)
}

/// Builds an instruction whose first input is `base`, followed by `values`.
pub fn build_access(
    op: Op,
    ty: Type,
    base: Operand,
    outputs: &[Argument<'_>],
    values: &[Argument<'_>],
) -> Decoded {
    let mut instruction = build(op, ty, outputs, values)?;
    instruction.inputs.rotate_right(1);
    instruction.inputs[0] = base;
    Ok(instruction)
}

pub fn load_or_store(statement: &mut Statement<'_>) -> Decoded {
    let ty = statement.ty()?;
    let count = match statement.one_of("v2 v4") {
        "v2" => 2,
        "v4" => 4,
        _ => 1,
    };
    let mut access = access(statement, count);
    let operands = statement.operands(2)?;
    if statement.mnemonic == "st" {
        let base = locate(&mut access, &operands[0])?;
        build_access(
            Op::Store(access),
            ty,
            base,
            &[],
            operands[1].members(&[count])?,
        )
    } else {
        let base = locate(&mut access, &operands[1])?;
        build_access(
            Op::Load(access),
            ty,
            base,
            operands[0].members(&[count])?,
            &[],
        )
    }
}

pub fn atomic(statement: &mut Statement<'_>) -> Decoded {
    let ty = statement.ty()?;
    let mut access = access(statement, 1);
    let name = statement.one_of("add and or xor exch cas min max inc dec");
    let update: Ternary = match name {
        // Only in global memory does the hardware flush `f32` subnormals.
        "add" if ty.is_float() && ty.bits == 32 && access.space != Space::Shared => {
            |ty, old, b, _| add_floats(ty, old, b, true)
        }
        "add" if ty.is_float() => |ty, old, b, _| add_floats(ty, old, b, false),
        "add" => |_, old, b, _| old.wrapping_add(b),
        "and" => |_, old, b, _| old & b,
        "or" => |_, old, b, _| old | b,
        "xor" => |_, old, b, _| old ^ b,
        "exch" => |_, _, b, _| b,
        "cas" => |ty, old, b, c| if ty.truncate(old ^ b) == 0 { c } else { old },
        "min" => |ty, old, b, _| ty.integer(old).min(ty.integer(b)) as u64,
        "max" => |ty, old, b, _| ty.integer(old).max(ty.integer(b)) as u64,
        "inc" => |ty, old, b, _| if old >= ty.truncate(b) { 0 } else { old + 1 },
        "dec" => |ty, old, b, _| {
            if old == 0 || old > ty.truncate(b) {
                b
            } else {
                old - 1
            }
        },
        _ => return invalid("lacks an operation such as `.add`"),
    };
    let results = usize::from(statement.mnemonic == "atom");
    let operands = statement.operands(results + 2 + usize::from(name == "cas"))?;
    let base = locate(&mut access, &operands[results])?;
    let (outputs, values) = (&operands[..results], &operands[results + 1..]);
    build_access(Op::Atomic(access, update), ty, base, outputs, values)
}

fn add_floats(ty: Type, a: u64, b: u64, flush: bool) -> u64 {
    let mode = Mode {
        flush,
        saturate: false,
    };
    float::apply(ty, mode, |a, b, _| a + b, [a, b, 0])
}
