//! A buffer as a kernel's argument.

use std::fmt;

use bytemuck::Pod;

use crate::buffer::endpoint::{AsView, AsViewMut, Sealed};
use crate::order::Operand;

/// A buffer, reduced to what a launch needs of it.
#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct Slice<'a> {
    /// In elements; `None` for a null pointer.
    pub length: Option<usize>,
    pub(super) address: u64,
    pub(super) operand: Operand<'a>,
}

#[doc(hidden)]
impl<'a> Slice<'a> {
    pub const NULL: Self = Self {
        length: None,
        address: 0,
        operand: Operand::None,
    };

    #[inline]
    pub fn read<T: Pod, V: AsView<T> + ?Sized>(buffer: &'a V) -> Self {
        let region = buffer.region(Sealed);
        Self {
            length: Some(buffer.len()),
            address: region.address(),
            operand: region.read(),
        }
    }

    #[inline]
    pub fn write<T: Pod, V: AsViewMut<T> + ?Sized>(buffer: &'a mut V) -> Self {
        Self::written(buffer)
    }

    /// For a buffer that is held exclusively, by a struct that is itself only borrowed.
    #[inline]
    pub(super) fn written<T: Pod, V: AsViewMut<T> + ?Sized>(buffer: &'a V) -> Self {
        Self {
            operand: buffer.region(Sealed).write(),
            ..Self::read(buffer)
        }
    }

    #[inline]
    pub fn len(self) -> usize {
        self.length.unwrap_or(0)
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn is_some(self) -> bool {
        self.length.is_some()
    }

    #[inline]
    pub fn is_none(self) -> bool {
        self.length.is_none()
    }
}

impl fmt::Debug for Slice<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Slice")
            .field("length", &self.length)
            .finish_non_exhaustive()
    }
}
