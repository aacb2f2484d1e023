//! What a `#[kernels]` block says of its types, as the macro writes it down for a check at run time.

use crate::module::declarations::Declarations;
use crate::module::declared::Bound;
use crate::module::layout::Layout;

/// A type that [`#[kernels]`](crate::kernels) has generated. Only that attribute implements it.
pub trait Declared: Sized {
    #[doc(hidden)]
    fn __types() -> &'static Types;

    #[doc(hidden)]
    fn __new(bound: Bound<Self>) -> Self;
}

/// Each kernel and variable comes with its place among the declarations.
#[derive(Debug)]
#[doc(hidden)]
pub struct Types {
    pub declarations: &'static Declarations,
    pub kernels: &'static [(usize, KernelTypes)],
    pub variables: &'static [(usize, Written)],
}

#[derive(Debug)]
#[doc(hidden)]
pub struct KernelTypes {
    pub is_safe: bool,
    pub params: &'static [Written],
}

/// A parameter or a variable as it is written.
#[derive(Debug)]
#[doc(hidden)]
pub struct Written {
    /// The last word of the path of its type, or of its elements' type.
    pub type_name: &'static str,
    /// What is in device memory: a variable, or the element of a slice or of any pointer but `c_void`'s.
    pub stored: Option<Layout>,
    /// If it is a table, what its launcher checks each row's address against. The other fields are then about a row.
    pub row_alignment: Option<usize>,
    pub is_mutable: bool,
    /// `#[unchecked_fields]`.
    pub is_unchecked: bool,
}
