//! What is being compared.

use cuda_driver_image::Part;

use crate::module::layout::Named;

/// A Rust type, and the C++ type that it is to stand for.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Comparison<'a> {
    pub(super) rust: Named,
    /// The C++ type comes first.
    pub(super) parts: &'a [Part<'a>],
    /// Whether it is in device memory, where a pointer can be held as a number.
    pub(super) in_buffer: bool,
    /// Whether what cannot be seen on either side has to be vouched for.
    pub(super) needs_vouching: bool,
    /// Whether a raw pointer field points at it. Its generic fields are then never described, whatever their types.
    pub(super) is_behind_raw: bool,
}

/// A part of the C++ type, and where it lies in the whole.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub(super) cpp: &'a Part<'a>,
    pub(super) at: usize,
    /// The innermost struct around it, and the member of that which it is in.
    pub(super) member: Option<(&'a Part<'a>, &'a Part<'a>)>,
}
