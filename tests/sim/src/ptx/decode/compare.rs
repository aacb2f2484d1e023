//! Comparisons and tests of a float's class.

use super::Decoded;
use super::statement::{Statement, build, invalid, unsupported};
use crate::ptx::code::{Comparison, Op};
use crate::ptx::float::{self, Mode, Rounding};
use crate::ptx::types::Type;

fn outcomes(name: &str) -> Option<u8> {
    const LESS: u8 = Comparison::LESS;
    const EQUAL: u8 = Comparison::EQUAL;
    const GREATER: u8 = Comparison::GREATER;
    let (name, unordered) = match name.strip_suffix('u') {
        Some(name) => (name, Comparison::UNORDERED),
        None => (name, 0),
    };
    let ordered = match name {
        "eq" => EQUAL,
        "ne" => LESS | GREATER,
        "lt" | "lo" => LESS,
        "le" | "ls" => LESS | EQUAL,
        "gt" | "hi" => GREATER,
        "ge" | "hs" => GREATER | EQUAL,
        "num" => LESS | EQUAL | GREATER,
        "nan" => Comparison::UNORDERED,
        _ => return None,
    };
    Some(ordered | unordered)
}

/// `setp` and `set`.
pub fn compare(statement: &mut Statement<'_>) -> Decoded {
    let result = (statement.mnemonic == "set")
        .then(|| statement.ty())
        .transpose()?;
    let ty = statement.ty()?;
    let truth = match result {
        Some(_) if ty.paired => return unsupported("a mask for each half of a pair"),
        Some(result) if result.is_float() => float::encode(result, 1.0, Rounding::Nearest),
        _ => u64::MAX,
    };
    let Some(accepts) = statement.take(outcomes) else {
        return invalid("lacks a comparison such as `.lt`");
    };
    let (join, operands): (fn(bool, bool) -> bool, _) = match statement.one_of("and or xor") {
        "and" => (|a, b| a & b, 4),
        "or" => (|a, b| a | b, 4),
        "xor" => (|a, b| a ^ b, 4),
        _ => (|a, _| a, 3),
    };
    let mode = Mode {
        flush: statement.flag("ftz"),
        saturate: false,
    };
    let operands = statement.operands(operands)?;
    let op = Op::Compare(Comparison {
        accepts,
        mode,
        join,
        truth,
    });
    build(op, ty, operands[0].members(&[1, 2])?, &operands[1..])
}

/// `testp`.
pub fn classify(statement: &mut Statement<'_>) -> Decoded {
    fn is_subnormal(ty: Type, bits: u64) -> bool {
        let flushed = Mode {
            flush: true,
            saturate: false,
        }
        .read(ty, bits);
        let value = float::decode(ty, bits);
        value.is_subnormal() || (flushed == 0.0 && value != 0.0)
    }
    let ty = statement.ty()?;
    let op = Op::Binary(
        match statement.one_of("finite infinite number notanumber normal subnormal") {
            _ if !ty.is_float() => return invalid("needs a float type"),
            "finite" => |ty, a, _| float::decode(ty, a).is_finite().into(),
            "infinite" => |ty, a, _| float::decode(ty, a).is_infinite().into(),
            "number" => |ty, a, _| (!float::decode(ty, a).is_nan()).into(),
            "notanumber" => |ty, a, _| float::decode(ty, a).is_nan().into(),
            "normal" => {
                |ty, a, _| (float::decode(ty, a).is_finite() && !is_subnormal(ty, a)).into()
            }
            "subnormal" => |ty, a, _| is_subnormal(ty, a).into(),
            _ => return invalid("lacks a class such as `.finite`"),
        },
    );
    statement.compute(op, ty, 1)
}
