//! Copies of a tensor's tiles, and the `mbarrier` objects that tell when they have arrived.

use super::data::{access, build_access, locate};
use super::statement::{Statement, invalid, unsupported};
use super::{Argument, Decoded};
use crate::ptx::code::{Access, Instruction, MbarrierStep as Step, Op, Operand, TileCopy};
use crate::ptx::types::{Space, Type};

pub fn mbarrier(statement: &mut Statement<'_>) -> Decoded {
    let step = match statement.one_of("init inval arrive expect_tx try_wait test_wait") {
        "init" => Step::Init,
        "inval" => Step::Invalidate,
        "arrive" if statement.flag("expect_tx") => Step::ArriveExpecting,
        "arrive" => Step::Arrive,
        "expect_tx" => Step::Expect,
        "" => return unsupported("this instruction"),
        _ => Step::Wait,
    };
    statement.ignore(|name| matches!(name, "b64" | "parity"));
    let mut access = access(statement, 1);
    statement.finish()?;
    let results = usize::from(!matches!(
        step,
        Step::Init | Step::Invalidate | Step::Expect
    ));
    let Some((outputs, [address, values @ ..])) = statement.arguments.split_at_checked(results)
    else {
        return invalid("needs an address in square brackets");
    };
    let base = locate(&mut access, address)?;
    let mut instruction =
        build_access(Op::Mbarrier(access, step), Type::U64, base, outputs, values)?;
    match (step, values.len()) {
        (Step::Arrive, 0) => instruction.inputs[1] = Operand::Constant(1),
        // A wait may also say how long it is worth sleeping.
        (Step::Invalidate, 0) | (Step::Wait, 2) | (_, 1) => {}
        (_, found) => return invalid(format!("cannot take {found} values")),
    }
    Ok(instruction)
}

pub fn copy(statement: &mut Statement<'_>) -> Decoded {
    statement.ignore(|name| matches!(name, "async" | "bulk" | "tensor" | "tile"));
    let rank = statement.take(|name| name.strip_suffix('d')?.parse::<usize>().ok());
    let spaces = [(); 2].map(|()| statement.one_of("global shared::cta shared::cluster"));
    let completion = statement.one_of("mbarrier::complete_tx::bytes bulk_group");
    let hints = usize::from(statement.flag("L2::cache_hint"));
    statement.finish()?;
    let operands = &statement.arguments[..statement.arguments.len().saturating_sub(hints)];
    let (tile, tensor, barrier) = match (spaces, completion, operands) {
        (
            ["shared::cta" | "shared::cluster", "global"],
            "mbarrier::complete_tx::bytes",
            [tile, tensor, barrier],
        ) => (tile, tensor, Some(barrier)),
        (["global", "shared::cta"], "bulk_group", [tensor, tile]) => (tile, tensor, None),
        _ => return invalid("is neither a load nor a store of a tile"),
    };
    let (map, coordinates) = match tensor {
        Argument::Tensor(map, coordinates) if rank == Some(coordinates.len()) => (map, coordinates),
        _ => return invalid("needs a tensor map and a coordinate for each dimension"),
    };
    let mut instruction = Instruction::new(Op::Nothing, 0);
    let mut place = |input: usize, space, address| {
        let mut access = Access {
            space,
            offset: 0,
            count: 1,
        };
        locate(&mut access, address).map(|base| {
            instruction.inputs[input] = base;
            access
        })
    };
    let copy = TileCopy {
        tile: place(0, Space::Shared, tile)?,
        map: place(1, Space::Generic, map)?,
        barrier: barrier.map(|it| place(2, Space::Shared, it)).transpose()?,
        coordinates: coordinates
            .iter()
            .map(|it| it.input(Type::U32))
            .collect::<Result<_, _>>()?,
    };
    instruction.op = Op::Tile(Box::new(copy));
    Ok(instruction)
}
