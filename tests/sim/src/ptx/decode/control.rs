//! Calls, exits, and the instructions at which threads meet.

use super::statement::{Statement, build, invalid, unsupported};
use super::{Argument, Decoded, Refusal};
use crate::ptx::Param;
use crate::ptx::code::{Collective, Instruction, Op, Reduction, Signature};
use crate::ptx::types::{Literal, Type};

const ZERO: &Argument<'_> = &Argument::Literal(Literal::Integer(0));

pub fn simple(statement: &mut Statement<'_>) -> Decoded {
    statement.one_of("uni u32");
    let (op, operands) = match statement.mnemonic {
        "ret" => (Op::Return, 0),
        "exit" => (Op::Exit, 0),
        "trap" => (Op::Trap, 0),
        _ => (Op::Yield, 1),
    };
    build(op, Type::U32, &[], statement.operands(operands)?)
}

/// Fences, prefetches and early starts: memory is sequentially consistent and kernels never overlap.
pub fn hint(_: &mut Statement<'_>) -> Decoded {
    Ok(Instruction::new(Op::Nothing, 0))
}

pub fn call(statement: &mut Statement<'_>) -> Decoded {
    fn places(list: &[Argument<'_>]) -> Result<Vec<Param>, Refusal> {
        let place = |argument: &Argument<'_>| match argument {
            Argument::Frame(place, 0) => Ok(*place),
            other => other
                .input(Type::U64)
                .and(unsupported("an argument outside `.param`")),
        };
        list.iter().map(place).collect()
    }
    statement.flag("uni");
    statement.finish()?;
    let (results, rest) = match statement.arguments {
        [Argument::List(results), rest @ ..] => (places(results)?, rest),
        rest => (Vec::new(), rest),
    };
    let (callee, params) = match rest {
        [Argument::Function(callee)] => (*callee, Vec::new()),
        [Argument::Function(callee), Argument::List(params)] => (*callee, places(params)?),
        [Argument::Value(_), ..] => return unsupported("a call through a pointer"),
        _ => return invalid("needs a declared function and its arguments"),
    };
    Ok(Instruction::new(
        Op::Call(callee, Box::new(Signature { params, results })),
        0,
    ))
}

pub fn barrier(statement: &mut Statement<'_>) -> Decoded {
    statement.ignore(|name| matches!(name, "cta" | "aligned" | "sync" | "u32" | "pred"));
    if statement.flag("warp") {
        let mask = &statement.operands(1)?[0];
        return build(Op::Warp(Collective::Ballot), Type::U32, &[], [ZERO, mask]);
    }
    let reduces = statement.flag("red");
    let op = Op::Barrier(match statement.one_of("popc and or") {
        "and" => Reduction::All,
        "or" => Reduction::Any,
        _ => Reduction::Count,
    });
    statement.finish()?;
    let (outputs, predicate, rest) = match statement.arguments {
        [result, rest @ .., predicate] if reduces => {
            (std::slice::from_ref(result), predicate, rest)
        }
        rest => (&[][..], ZERO, rest),
    };
    match rest {
        [barrier] => build(op, Type::U32, outputs, [predicate, barrier]),
        [barrier, threads] => build(op, Type::U32, outputs, [predicate, barrier, threads]),
        _ => invalid("takes a barrier and, optionally, a number of threads"),
    }
}

pub fn collective(statement: &mut Statement<'_>) -> Decoded {
    let ty = statement.ty()?;
    if statement.mnemonic == "activemask" {
        return statement.compute(Op::Warp(Collective::ActiveMask), ty, 0);
    }
    if !statement.flag("sync") {
        return unsupported("the form without `.sync`");
    }
    let op = Op::Warp(
        match (
            statement.mnemonic,
            statement.one_of("up down bfly idx all any uni ballot"),
        ) {
            ("shfl", "up") => Collective::Up,
            ("shfl", "down") => Collective::Down,
            ("shfl", "bfly") => Collective::Butterfly,
            ("shfl", "idx") => Collective::Index,
            ("vote", "all") => Collective::All,
            ("vote", "any") => Collective::Any,
            ("vote", "uni") => Collective::Uniform,
            ("vote", "ballot") => Collective::Ballot,
            _ => return invalid("lacks a known mode"),
        },
    );
    if statement.mnemonic == "vote" {
        return statement.compute(op, Type::U32, 2);
    }
    let operands = statement.operands(5)?;
    let inputs = [1, 4, 2, 3].map(|index| &operands[index]);
    build(op, ty, operands[0].members(&[1, 2])?, inputs)
}
