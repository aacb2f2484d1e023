//! Logic, shifts and bit fields.

use super::statement::{Statement, invalid};
use super::{Decoded, Refusal};
use crate::ptx::code::Op;
use crate::ptx::types::Type;

pub fn decode(statement: &mut Statement<'_>) -> Decoded {
    let ty = statement.ty()?;
    let mnemonic = statement.mnemonic;
    let (op, inputs) = match mnemonic {
        "and" => (Op::Binary(|_, a, b| a & b), 2),
        "or" => (Op::Binary(|_, a, b| a | b), 2),
        "xor" => (Op::Binary(|_, a, b| a ^ b), 2),
        "not" => (Op::Binary(|_, a, _| !a), 1),
        "cnot" => (Op::Binary(|ty, a, _| u64::from(ty.truncate(a) == 0)), 1),
        "shl" => (Op::Binary(|_, a, b| a.unbounded_shl(b as u32)), 2),
        "shr" => (
            Op::Binary(|ty, a, b| (ty.integer(a) >> (b as u32).min(64)) as u64),
            2,
        ),
        "shf" => (funnel_shift(statement)?, 3),
        "popc" => (Op::Binary(|ty, a, _| ty.truncate(a).count_ones().into()), 1),
        "clz" => (
            Op::Binary(|ty, a, _| (ty.truncate(a).leading_zeros() + ty.width() - 64).into()),
            1,
        ),
        "brev" => (Op::Binary(|ty, a, _| a.reverse_bits() >> (64 - ty.bits)), 1),
        "bfind" if statement.flag("shiftamt") => {
            let distance =
                |ty: Type, a, _| top_bit(ty, a).map_or(!0, |bit| u64::from(ty.width() - 1 - bit));
            (Op::Binary(distance), 1)
        }
        "bfind" => (
            Op::Binary(|ty, a, _| top_bit(ty, a).map_or(!0, u64::from)),
            1,
        ),
        "bfe" => (Op::Ternary(extract_field), 3),
        "bfi" => (Op::Quaternary(insert_field), 4),
        "prmt" => (Op::Ternary(permute), 3),
        _ => (
            Op::Ternary(|_, a, b, predicate| if predicate & 1 == 1 { a } else { b }),
            3,
        ),
    };
    statement.compute(op, ty, inputs)
}

/// `lop3`, whose last operand is the truth table of the other three.
pub fn lookup_table(statement: &mut Statement<'_>) -> Decoded {
    let ty = statement.ty()?;
    let apply = |_, [a, b, c, table]: [u64; 4]| {
        let side = |value: u64, set: u32| if set == 0 { !value } else { value };
        let rows = (0..8).filter(|row| (table >> row) & 1 == 1);
        rows.fold(0, |all, row| {
            all | (side(a, row & 4) & side(b, row & 2) & side(c, row & 1))
        })
    };
    statement.compute(Op::Quaternary(apply), ty, 4)
}

fn join(low: u64, high: u64) -> u64 {
    (high << 32) | Type::U32.truncate(low)
}

fn funnel_shift(statement: &mut Statement<'_>) -> Result<Op, Refusal> {
    Ok(Op::Ternary(
        match (statement.one_of("l r"), statement.one_of("wrap clamp")) {
            ("l", "wrap") => |_, a, b, c| (join(a, b) << (c & 31)) >> 32,
            ("l", "clamp") => |_, a, b, c| (join(a, b) << (c as u32).min(32)) >> 32,
            ("r", "wrap") => |_, a, b, c| join(a, b) >> (c & 31),
            ("r", "clamp") => |_, a, b, c| join(a, b) >> (c as u32).min(32),
            _ => return invalid("needs `.l` or `.r`, and `.wrap` or `.clamp`"),
        },
    ))
}

/// The highest bit that differs from the sign.
fn top_bit(ty: Type, value: u64) -> Option<u32> {
    let value = ty.integer(value);
    value.max(!value).checked_ilog2()
}

fn extract_field(ty: Type, value: u64, start: u64, length: u64) -> u64 {
    match (length & 0xff).min(64) as u32 {
        0 => 0,
        bits => {
            Type::new(ty.class, bits).extend((ty.integer(value) >> (start & 0xff).min(64)) as u64)
        }
    }
}

fn insert_field(_: Type, [field, into, start, length]: [u64; 4]) -> u64 {
    let start = start as u32 & 0xff;
    let mask = (!u64::MAX.unbounded_shl(length as u32 & 0xff)).unbounded_shl(start);
    (into & !mask) | (field.unbounded_shl(start) & mask)
}

fn permute(_: Type, low: u64, high: u64, selectors: u64) -> u64 {
    let bytes = join(low, high).to_le_bytes();
    let picked = [0, 4, 8, 12].map(|shift| {
        let selector = (selectors >> shift) as usize;
        let byte = bytes[selector & 7];
        if selector & 8 == 0 {
            byte
        } else {
            (byte as i8 >> 7) as u8
        }
    });
    u32::from_le_bytes(picked).into()
}
