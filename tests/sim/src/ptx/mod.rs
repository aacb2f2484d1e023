//! A PTX parser and interpreter for plain SIMT kernels.
//!
//! `parse` reads the text in one pass and hands each statement to `decode`, which resolves its
//! modifiers and operands once, so that `run` only indexes registers and calls small functions.
//!
//! A mnemonic that PTX does not have is a [`ParseError`]. A real instruction that is not
//! implemented here becomes [`Trap::Unsupported`] when a thread reaches it, so the module's other
//! kernels still work. Register types are not checked, and the `.approx` instructions are more
//! exact than the hardware's.
//!
//! Parsing takes linear time. Braces nest at most 64 deep, a thread has 512 KiB of local memory,
//! and calls nest at most 1,024 deep.

mod code;
mod decode;
mod float;
mod parse;
mod run;
mod special;
pub(crate) mod tensor_map;
#[cfg(test)]
mod tests;
mod types;

use std::fmt;

/// A parsed PTX module, ready to run.
#[derive(Debug, Default)]
pub struct Program {
    version: (u32, u32),
    target: u32,
    /// Whether any function has `griddepcontrol.wait`.
    pub(crate) has_dependency_wait: bool,
    kernels: Vec<Kernel>,
    variables: Vec<Variable>,
    functions: Vec<code::Function>,
}

impl Program {
    /// Parses the text of a module.
    ///
    /// # Errors
    /// The first mistake in `text`, with its line.
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        Ok(Self {
            has_dependency_wait: text.contains("griddepcontrol.wait"),
            ..parse::module(text)?
        })
    }

    /// The major and minor number of the `.version` directive.
    #[must_use]
    pub fn version(&self) -> (u32, u32) {
        self.version
    }

    /// The number in the `.target` directive: 90 for both `sm_90` and `sm_90a`.
    #[must_use]
    pub fn target(&self) -> u32 {
        self.target
    }

    /// The `.entry` functions, in the order of the text.
    #[must_use]
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// The `.global` and `.const` variables, in the order of the text.
    #[must_use]
    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    /// Runs every thread of a launch of `kernels()[kernel]` to its end.
    ///
    /// # Errors
    /// The first fault of any thread; the others are abandoned.
    pub fn run(
        &self,
        kernel: usize,
        launch: &Launch<'_>,
        memory: &mut dyn Memory,
    ) -> Result<(), Trap> {
        run::launch(self, kernel, launch, memory)
    }
}

/// An `.entry` function.
#[derive(Clone, Debug, Default)]
pub struct Kernel {
    /// The name, mangled if the compiler mangled it.
    pub name: String,
    /// Where each parameter lies in [`Launch::params`].
    pub params: Vec<Param>,
    /// The end of the last parameter.
    pub param_bytes: usize,
    /// The bytes of `.shared` variables that the kernel and the functions it calls use.
    pub static_shared: u32,
    /// The largest block that `.maxntid` allows.
    pub max_threads: Option<u32>,
    /// The only block that `.reqntid` allows. The driver does not count it in the function's largest block.
    pub required_block: Option<[u32; 3]>,
    /// Whether `.blocksareclusters` makes the grid count clusters.
    pub(crate) grid_counts_clusters: bool,
    pub(crate) cluster: Option<[u32; 3]>,
    pub(crate) needs: Needs,
    function: usize,
    /// Pairs of a shared variable and its address, sorted.
    shared: Vec<(u32, u32)>,
    dynamic_shared_start: u32,
}

/// What a kernel and the functions that it calls need from their context.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Needs {
    /// The bytes of all their frames.
    pub stack: usize,
    pub printf: bool,
    pub heap: bool,
}

/// The place of one parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Param {
    /// The first byte.
    pub offset: usize,
    /// The number of bytes.
    pub size: usize,
}

/// A `.global` or `.const` variable, for which the caller provides the memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    /// The name.
    pub name: String,
    /// The number of bytes.
    pub size: usize,
    /// The alignment, a power of two.
    pub align: usize,
    /// The first bytes of the initial value, at most `size`. The rest are zero.
    pub init: Vec<u8>,
}

/// The geometry and arguments of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    /// Blocks in the grid.
    pub grid: [u32; 3],
    /// Threads in a block.
    pub block: [u32; 3],
    /// Blocks in a cluster; ones for a launch without clusters.
    pub cluster: [u32; 3],
    /// The bytes behind `.extern .shared` arrays.
    pub dynamic_shared: u32,
    /// The arguments, laid out as [`Kernel::params`] says.
    pub params: &'a [u8],
    /// The address of each of [`Program::variables`].
    pub variables: &'a [u64],
}

/// What a kernel sees of the device. Accesses are aligned to their size, which is at most 32 bytes.
pub trait Memory {
    /// Reads global or constant memory.
    ///
    /// # Errors
    /// A trap that ends the launch.
    fn load(&mut self, address: u64, into: &mut [u8]) -> Result<(), Trap>;

    /// Writes global memory.
    ///
    /// # Errors
    /// A trap that ends the launch.
    fn store(&mut self, address: u64, from: &[u8]) -> Result<(), Trap>;

    /// The time in nanoseconds, for `%globaltimer` and `%clock`.
    fn clock(&mut self) -> u64;
}

/// Why a launch ended early.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trap {
    /// An access outside any memory, at this generic address.
    IllegalAddress(u64),
    /// An access that is not aligned to its size, at this generic address.
    Misaligned(u64),
    /// An instruction whose operands the hardware refuses, and what is wrong with them.
    IllegalInstruction(&'static str),
    /// The `trap` instruction.
    Explicit,
    /// Something that the interpreter cannot run, or threads that would wait for ever.
    Unsupported(String),
}

impl fmt::Display for Trap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::IllegalAddress(address) => write!(f, "illegal address {address:#x}"),
            Self::Misaligned(address) => write!(f, "misaligned address {address:#x}"),
            Self::IllegalInstruction(why) => f.write_str(why),
            Self::Explicit => f.write_str("the kernel executed `trap`"),
            Self::Unsupported(what) => write!(f, "the simulator cannot run {what}"),
        }
    }
}

impl std::error::Error for Trap {}

/// A mistake in PTX text. It displays as a compiler's log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    line: usize,
    message: String,
}

impl ParseError {
    fn new(line: usize, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { line, message }
    }

    /// The line of the mistake, counted from 1.
    #[must_use]
    pub fn line(&self) -> usize {
        self.line
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ptx input, line {}; error: {}", self.line, self.message)
    }
}

impl std::error::Error for ParseError {}
