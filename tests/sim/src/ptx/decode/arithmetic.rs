//! Integer and float arithmetic.

use super::Decoded;
use super::statement::{Statement, invalid};
use crate::ptx::code::Op;
use crate::ptx::float::Arithmetic;
use crate::ptx::types::{Class, Type};

pub fn decode(statement: &mut Statement<'_>) -> Decoded {
    let ty = statement.ty()?;
    if ty.is_float() {
        float(statement, ty)
    } else {
        integer(statement, ty)
    }
}

fn integer(statement: &mut Statement<'_>, ty: Type) -> Decoded {
    let mnemonic = statement.mnemonic;
    let variant = match mnemonic {
        "add" | "sub" | "addc" | "subc" => statement.one_of("cc sat"),
        "mul" | "mad" | "mul24" => statement.one_of("lo hi wide"),
        _ => "",
    };
    let op = match (mnemonic, variant) {
        ("add" | "sub", "cc") | ("addc" | "subc", "" | "cc") => Op::Carry {
            subtract: mnemonic.starts_with("sub"),
            takes: mnemonic.ends_with('c'),
            gives: variant == "cc",
        },
        ("add", "") => Op::Binary(|_, a, b| a.wrapping_add(b)),
        ("sub", "") => Op::Binary(|_, a, b| a.wrapping_sub(b)),
        ("add", _) => Op::Binary(|ty, a, b| ty.saturate(ty.integer(a) + ty.integer(b))),
        ("sub", _) => Op::Binary(|ty, a, b| ty.saturate(ty.integer(a) - ty.integer(b))),
        ("mul" | "mad", "lo") => Op::Ternary(|_, a, b, c| a.wrapping_mul(b).wrapping_add(c)),
        ("mul" | "mad", "wide") => {
            Op::Ternary(|ty, a, b, c| ty.extend(a).wrapping_mul(ty.extend(b)).wrapping_add(c))
        }
        ("mul" | "mad", "hi") => Op::Ternary(|ty, a, b, c| {
            ((ty.integer(a).wrapping_mul(ty.integer(b)) >> ty.bits) as u64).wrapping_add(c)
        }),
        ("mul24", "lo") => Op::Binary(product24),
        ("mul24", "hi") => Op::Binary(|ty, a, b| product24(ty, a, b) >> 16),
        ("mul" | "mad" | "mul24", _) => return invalid("needs `.lo`, `.hi` or `.wide`"),
        // Division by zero does not trap on a GPU; PTX leaves the result open.
        ("div", _) => {
            Op::Binary(|ty, a, b| ty.integer(a).checked_div(ty.integer(b)).unwrap_or(-1) as u64)
        }
        ("rem", _) => {
            Op::Binary(|ty, a, b| ty.integer(a).checked_rem(ty.integer(b)).unwrap_or(-1) as u64)
        }
        ("min", _) => Op::Binary(|ty, a, b| ty.integer(a).min(ty.integer(b)) as u64),
        ("max", _) => Op::Binary(|ty, a, b| ty.integer(a).max(ty.integer(b)) as u64),
        ("abs", _) => Op::Binary(|ty, a, _| ty.integer(a).unsigned_abs() as u64),
        ("neg", _) => Op::Binary(|_, a, _| a.wrapping_neg()),
        ("sad", _) => Op::Ternary(|ty, a, b, c| {
            (ty.integer(a).abs_diff(ty.integer(b)) as u64).wrapping_add(c)
        }),
        _ => return invalid("needs a float type"),
    };
    statement.compute(op, ty, arity(mnemonic))
}

fn product24(ty: Type, a: u64, b: u64) -> u64 {
    let narrow = Type::new(ty.class, 24);
    narrow.extend(a).wrapping_mul(narrow.extend(b))
}

fn float(statement: &mut Statement<'_>, ty: Type) -> Decoded {
    let mode = statement.mode();
    statement.one_of("rn approx full");
    let keeps_nan = matches!(statement.mnemonic, "min" | "max") && statement.flag("NaN");
    let operation: Arithmetic = match statement.mnemonic {
        "add" => |a, b, _| a + b,
        "sub" => |a, b, _| a - b,
        "mul" => |a, b, _| a * b,
        "div" => |a, b, _| a / b,
        "fma" | "mad" if ty == Type::new(Class::Float, 64) => f64::mul_add,
        "fma" | "mad" => narrow_fma,
        "min" if keeps_nan => |a, b, _| {
            if a.is_nan() || b.is_nan() {
                f64::NAN
            } else {
                min(a, b)
            }
        },
        "max" if keeps_nan => |a, b, _| {
            if a.is_nan() || b.is_nan() {
                f64::NAN
            } else {
                -min(-a, -b)
            }
        },
        "min" => |a, b, _| min(a, b),
        "max" => |a, b, _| -min(-a, -b),
        "abs" => |a, _, _| a.abs(),
        "neg" => |a, _, _| -a,
        "copysign" => |a, b, _| b.copysign(a),
        "sqrt" => |a, _, _| a.sqrt(),
        "rsqrt" => |a, _, _| a.sqrt().recip(),
        "rcp" => |a, _, _| a.recip(),
        "ex2" => |a, _, _| a.exp2(),
        "lg2" => |a, _, _| a.log2(),
        "sin" => |a, _, _| a.sin(),
        "cos" => |a, _, _| a.cos(),
        "tanh" => |a, _, _| a.tanh(),
        _ => return invalid("needs an integer type"),
    };
    statement.compute(Op::Float(operation, mode), ty, arity(statement.mnemonic))
}

/// The smaller operand, where -0 is below +0 and a NaN loses.
fn min(a: f64, b: f64) -> f64 {
    if b.is_nan() || a < b || (a == b && a.is_sign_negative()) {
        a
    } else {
        b
    }
}

/// `a * b + c` for types below `f64`, where the product is exact. An inexact sum is made odd, so
/// that it cannot pass for a tie when it is rounded again.
fn narrow_fma(a: f64, b: f64, c: f64) -> f64 {
    let product = a * b;
    let sum = product + c;
    let part = sum - product;
    let error = (product - (sum - part)) + (c - part);
    match sum.to_bits() & 1 {
        0 if error > 0.0 => sum.next_up(),
        0 if error < 0.0 => sum.next_down(),
        _ => sum,
    }
}

fn arity(mnemonic: &str) -> usize {
    match mnemonic {
        "abs" | "neg" | "sqrt" | "rsqrt" | "rcp" | "ex2" | "lg2" | "sin" | "cos" | "tanh" => 1,
        "mad" | "fma" | "sad" => 3,
        _ => 2,
    }
}
