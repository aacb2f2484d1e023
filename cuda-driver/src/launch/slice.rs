//! A buffer as a kernel's argument.

use std::fmt;

use bytemuck::Pod;

use crate::buffer::endpoint::{AsPinned, AsPinnedMut, AsView, AsViewMut, Sealed};
use crate::order::{Mode, Operand};

/// A buffer, reduced to what a launch needs of it.
#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct Slice<'a> {
    /// In elements; `None` for a null pointer.
    pub length: Option<usize>,
    pub(crate) address: u64,
    pub(crate) operand: Operand<'a>,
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
            operand: region.argument(Mode::Read),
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
            operand: buffer.region(Sealed).argument(Mode::Write),
            ..Self::read(buffer)
        }
    }

    #[inline]
    pub fn read_pinned<T: Pod, V: AsPinned<T> + ?Sized>(buffer: &'a V) -> Self {
        let (region, length) = buffer.pinned_region(Sealed);
        Self {
            length: Some(length),
            address: region.address(),
            operand: region.read(),
        }
    }

    #[inline]
    pub fn write_pinned<T: Pod, V: AsPinnedMut<T> + ?Sized>(buffer: &'a mut V) -> Self {
        let buffer = &*buffer;
        Self {
            operand: buffer.pinned_region(Sealed).0.write(),
            ..Self::read_pinned(buffer)
        }
    }

    /// Ordinary host memory, which is only used during the call.
    #[inline]
    pub fn read_host<T>(elements: &'a [T]) -> Self {
        Self {
            length: Some(elements.len()),
            address: elements.as_ptr().expose_provenance() as u64,
            operand: Operand::None,
        }
    }

    #[inline]
    pub fn write_host<T>(elements: &'a mut [T]) -> Self {
        Self {
            length: Some(elements.len()),
            address: elements.as_mut_ptr().expose_provenance() as u64,
            operand: Operand::None,
        }
    }

    /// For a `void*`, whose function does not know the size of a `T`.
    #[inline]
    pub fn in_bytes<T>(self) -> Self {
        let length = self.length.map(|length| length * size_of::<T>());
        Self { length, ..self }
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
