//! Turns one statement into an [`Instruction`].
//!
//! Each mnemonic has a decoder, which takes the modifiers that it understands. Any that is left
//! over makes the instruction unsupported, so a modifier is never ignored by accident.

mod arithmetic;
mod bits;
mod compare;
mod control;
mod data;
mod statement;
mod tile;

use super::Param;
use super::code::{Instruction, Operand};
use super::types::Literal;
use statement::Statement;

/// An operand as it was written, with its names looked up.
#[derive(Debug)]
pub enum Argument<'a> {
    Value(Operand),
    Literal(Literal),
    /// A variable in the frame, plus an offset.
    Frame(Param, u64),
    Function(usize),
    /// `[base+offset]`
    Address(Box<Argument<'a>>, u64),
    /// `[map, {x, y}]`
    Tensor(Box<Argument<'a>>, Vec<Argument<'a>>),
    /// `{a, b}`, `(a, b)` or `a|b`
    List(Vec<Argument<'a>>),
    Unsupported(&'static str),
    Unknown(&'a str),
}

#[derive(Debug)]
pub enum Refusal {
    /// The text is wrong. The reason continues a sentence that starts with the instruction.
    Invalid(String),
    /// The text may be right, but this part of it is not implemented.
    Unsupported(String),
}

type Decoded = Result<Instruction, Refusal>;
type Decoder = fn(&mut Statement<'_>) -> Decoded;

/// The rest of PTX's mnemonics.
const UNSUPPORTED: &str = "alloca applypriority brkpt brx clusterlaunchcontrol cp createpolicy \
    discard dp2a dp4a elect fns getctarank istypep ldmatrix madc mapa match mma movmatrix \
    multimem pmevent redux setmaxnreg slct stackrestore stacksave stmatrix suld suq sured sust \
    szext bmsk tcgen05 tensormap tex tld4 txq vabsdiff vabsdiff2 vabsdiff4 vadd vadd2 vadd4 vavrg2 \
    vavrg4 vmad vmax vmax2 vmax4 vmin vmin2 vmin4 vset vset2 vset4 vshl vshr vsub vsub2 vsub4 \
    wgmma wmma mad24";

/// The decoder of a mnemonic with its modifiers, such as `add.s32`.
pub fn lookup(word: &str) -> Result<Decoder, Refusal> {
    let mnemonic = word.split('.').next().unwrap_or(word);
    Ok(match mnemonic {
        "add" | "sub" | "mul" | "mad" | "fma" | "div" | "rem" | "min" | "max" | "abs" | "neg"
        | "addc" | "subc" | "mul24" | "sad" | "sqrt" | "rsqrt" | "rcp" | "ex2" | "lg2" | "sin"
        | "cos" | "tanh" | "copysign" => arithmetic::decode,
        "and" | "or" | "xor" | "not" | "cnot" | "shl" | "shr" | "shf" | "popc" | "clz" | "brev"
        | "bfind" | "bfe" | "bfi" | "prmt" | "selp" => bits::decode,
        "lop3" => bits::lookup_table,
        "setp" | "set" => compare::compare,
        "testp" => compare::classify,
        "mov" => data::mov,
        "cvt" => data::convert,
        "cvta" | "isspacep" => data::address,
        "ld" | "ldu" | "st" => data::load_or_store,
        "atom" | "red" => data::atomic,
        "mbarrier" => tile::mbarrier,
        "cp" if word.starts_with("cp.async.bulk.tensor.") => tile::copy,
        // A copy is over when its instruction is.
        "cp" if word == "cp.async.bulk.commit_group"
            || word.starts_with("cp.async.bulk.wait_group") =>
        {
            control::hint
        }
        "call" => control::call,
        "bar" | "barrier" => control::barrier,
        "shfl" | "vote" | "activemask" => control::collective,
        "ret" | "exit" | "trap" | "nanosleep" => control::simple,
        "membar" | "fence" | "griddepcontrol" | "prefetch" | "prefetchu" => control::hint,
        _ if UNSUPPORTED.split(' ').any(|known| known == mnemonic) => {
            return Err(Refusal::Unsupported("this instruction".into()));
        }
        _ => {
            return Err(Refusal::Invalid(
                "is not a PTX instruction: syntax error".into(),
            ));
        }
    })
}

pub fn instruction(
    decoder: Decoder,
    word: &str,
    arguments: &[Argument<'_>],
    line: usize,
    in_kernel: bool,
) -> Decoded {
    let instruction = decoder(&mut Statement::new(word, arguments, in_kernel))?;
    Ok(Instruction {
        line,
        ..instruction
    })
}
