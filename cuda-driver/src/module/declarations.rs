//! What a `#[kernels]` block declares, as the macro writes it down.

use super::layout::Named;

/// The items of a block, with `None` in the places of those that `cfg` removed.
#[derive(Debug)]
#[doc(hidden)]
pub struct Declarations {
    pub name: &'static str,
    pub kernels: &'static [Option<DeclaredKernel>],
    pub variables: &'static [Option<DeclaredVariable>],
}

impl Declarations {
    pub(crate) const NONE: Self = Self {
        name: "",
        kernels: &[],
        variables: &[],
    };
}

#[derive(Debug)]
#[doc(hidden)]
pub struct DeclaredKernel {
    pub name: &'static str,
    pub symbol: &'static str,
    pub params: &'static [Named],
    /// The parameter and offset of each pointer whose elements may be less aligned in Rust, and their alignment in C++.
    pub alignments: &'static [(usize, usize, usize)],
    /// Whether it gives a grid and leaves the block to the image.
    pub needs_required_block: bool,
}

#[derive(Debug)]
#[doc(hidden)]
pub struct DeclaredVariable {
    pub name: &'static str,
    pub symbol: &'static str,
    pub bytes: usize,
    /// False if kernels are known or declared not to write it.
    pub written: bool,
    /// Whether it is `const` in C++, so that its first value may be compiled into kernels.
    pub is_const: bool,
}
