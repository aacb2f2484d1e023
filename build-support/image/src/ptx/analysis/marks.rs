//! What is done with one address.

use crate::behaviour::Answer;
use crate::ptx::body::{Instruction, Operand};

pub(super) type Marks = u16;

/// It may be the address of a load.
pub(super) const READ: Marks = 1;
/// It may be the address of a store.
pub(super) const WRITTEN: Marks = 2;
/// It may go to memory or to unknown code, where anything can be done with it.
pub(super) const ESCAPES: Marks = 4;
/// Its low bits may be looked at.
pub(super) const TESTED: Marks = 8;
/// What is loaded through it may be used as an address, or escape.
pub(super) const HOLDS_ADDRESS: Marks = 16;
/// It may be the address of an access whose origin is not certain. There is a bit for each width from 1 to 32 bytes.
pub(super) const UNTRACED: Marks = 63 << 5;

#[derive(Clone, Copy, Default)]
pub(super) struct Use {
    pub(super) marks: Marks,
    pub(super) is_stored_through: bool,
    /// The alignment that its widest access needs, or 0 if none is certain to go through it.
    pub(super) align: u32,
}

impl Use {
    pub(super) const fn marked(marks: Marks) -> Self {
        Self {
            marks,
            is_stored_through: false,
            align: 0,
        }
    }

    fn access(is_store: bool, width: u32) -> Self {
        Self {
            marks: if is_store { WRITTEN } else { READ },
            is_stored_through: is_store,
            align: width.max(1),
        }
    }

    /// The alignment that is certain, given that the pointer may also go where it cannot be followed.
    pub(super) fn certain_alignment(self) -> u32 {
        if self.marks & (TESTED | ESCAPES) != 0 {
            return self.align.min(1);
        }
        match (self.marks & UNTRACED) >> UNTRACED.trailing_zeros() {
            0 => self.align,
            widths => self.align.min(1 << widths.trailing_zeros()),
        }
    }

    pub(super) fn stores(self) -> Answer {
        match (self.is_stored_through, self.marks & (WRITTEN | ESCAPES)) {
            (true, _) => Answer::Yes,
            (false, 0) => Answer::No,
            (false, _) => Answer::Unknown,
        }
    }
}

/// What an instruction does with one of its addresses.
pub(super) fn classify(instruction: &Instruction<'_>, position: usize, address: &Operand) -> Use {
    let has = |modifier| instruction.has(modifier);
    match instruction.opcode {
        "ld" | "ldu" => Use::access(false, instruction.vector_bytes()),
        "st" | "atom" | "red" => Use::access(true, instruction.vector_bytes()),
        "multimem" => Use::access(!has(".ld_reduce"), instruction.vector_bytes()),
        // The smallest fragment has four bytes.
        "wmma" => Use::access(has(".store"), 4),
        "prefetch" | "prefetchu" | "applypriority" | "createpolicy" | "fence" => Use::default(),
        "ldmatrix" | "tex" | "tld4" | "txq" | "suld" | "suq" => Use::marked(READ),
        // With coordinates it is a tensor map, which is only read even by a store.
        "cp" if has(".prefetch") || address.is_list => Use::marked(READ),
        "cp" if has(".bulk") => Use::access(position == 0, if position < 2 { 16 } else { 8 }),
        "cp" => {
            let size = instruction
                .operands
                .get(2)
                .and_then(|size| u32::try_from(size.number).ok());
            Use::access(position == 0, size.unwrap_or(1).min(16))
        }
        _ => Use::marked(READ | WRITTEN),
    }
}
