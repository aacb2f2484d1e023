//! Decoded code: what `decode` writes and `run` reads.

use super::Param;
use super::float::{Arithmetic, Conversion, Mode};
use super::special;
use super::types::{Space, Type};

/// The most local memory that a thread can have.
pub const MAX_LOCAL_BYTES: usize = 512 << 10;

/// Where a kernel's parameters start in their space on an H100. Their alignment counts from the start of the space,
/// so a first parameter that is aligned to 64 has the offset 48.
pub const FIRST_PARAM: usize = 0x210;

/// A slot in a function's registers.
pub type Register = u32;

/// The register that takes unwanted results. Nothing reads it.
pub const SINK: Register = 0;

/// An `.entry` or a `.func`.
#[derive(Debug, Default)]
pub struct Function {
    pub name: String,
    /// Ends with a return. Empty if the function is only declared.
    pub code: Vec<Instruction>,
    pub registers: usize,
    /// The frame holds `.local` variables, and `.param` ones other than a kernel's own.
    pub frame_bytes: usize,
    pub frame_align: usize,
    pub signature: Signature,
    pub callees: Vec<usize>,
    pub shared: Vec<u32>,
}

/// Where in a frame the arguments and results of a call lie.
#[derive(Debug, Default)]
pub struct Signature {
    pub params: Vec<Param>,
    pub results: Vec<Param>,
}

#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Register(Register),
    /// A negated predicate.
    Not(Register),
    Constant(u64),
    Special(special::Read, u8),
    /// The address of a global or constant variable, plus an offset.
    Variable(u32, u64),
    /// The address of a shared variable, plus an offset.
    Shared(u32, u64),
    /// A local address, counted from the current frame.
    Frame(u64),
}

#[derive(Debug)]
pub struct Instruction {
    pub op: Op,
    pub ty: Type,
    pub guard: Option<Operand>,
    pub outputs: [Register; 4],
    /// An access has its base address first.
    pub inputs: [Operand; 5],
    pub line: usize,
}

impl Instruction {
    pub fn new(op: Op, line: usize) -> Self {
        Self {
            op,
            ty: Type::U32,
            guard: None,
            outputs: [SINK; 4],
            inputs: [Operand::Constant(0); 5],
            line,
        }
    }
}

/// An operation on raw bits. The result may have excess high bits, which every reader ignores.
pub type Binary = fn(Type, u64, u64) -> u64;
pub type Ternary = fn(Type, u64, u64, u64) -> u64;

#[derive(Debug)]
pub enum Op {
    Nothing,
    Move,
    /// Joins this many values into one register.
    Pack(u32),
    Unpack(u32),
    Binary(Binary),
    Ternary(Ternary),
    Quaternary(fn(Type, [u64; 4]) -> u64),
    /// Wide addition or subtraction, which may take in and give out the carry flag.
    Carry {
        subtract: bool,
        takes: bool,
        gives: bool,
    },
    Float(Arithmetic, Mode),
    Convert(Conversion),
    Compare(Comparison),
    /// Reads the clock, shifted right.
    Clock(u32),
    Load(Access),
    Store(Access),
    /// Replaces a value in memory by a function of it and two operands.
    Atomic(Access, Ternary),
    /// Inputs: the address of the `mbarrier`, and the step's operand.
    Mbarrier(Access, MbarrierStep),
    /// Inputs: the addresses of the tile, of the tensor map and, for a load, of the `mbarrier`.
    Tile(Box<TileCopy>),
    Branch(usize),
    Call(usize, Box<Signature>),
    Return,
    Exit,
    /// Lets other threads run.
    Yield,
    /// Inputs: the predicate to reduce, the barrier, and the number of threads or zero for all.
    Barrier(Reduction),
    /// Inputs: the value, the mask of lanes, and a shuffle's lane and bounds.
    Warp(Collective),
    Trap,
    Unsupported(Box<str>),
}

#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub space: Space,
    pub offset: u64,
    /// The length of the vector; 1 for a scalar.
    pub count: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MbarrierStep {
    Init,
    Invalidate,
    Arrive,
    /// Expects some bytes, and then arrives once.
    ArriveExpecting,
    Expect,
    /// Asks whether the phase with this parity is over. The state that an arrival returns is its parity too.
    Wait,
}

/// A `cp.async.bulk.tensor`.
#[derive(Debug)]
pub struct TileCopy {
    pub tile: Access,
    pub map: Access,
    /// A store has none.
    pub barrier: Option<Access>,
    pub coordinates: Vec<Operand>,
}

#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    /// The outcomes that count as true, as a set of the constants below.
    pub accepts: u8,
    pub mode: Mode,
    /// Joins the outcome with a third operand.
    pub join: fn(bool, bool) -> bool,
    /// What is written for true.
    pub truth: u64,
}

impl Comparison {
    pub const LESS: u8 = 1;
    pub const EQUAL: u8 = 2;
    pub const GREATER: u8 = 4;
    pub const UNORDERED: u8 = 8;
}

/// What threads that meet learn about each other's predicates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Count,
    All,
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collective {
    Up,
    Down,
    Butterfly,
    Index,
    All,
    Any,
    Uniform,
    Ballot,
    ActiveMask,
}
