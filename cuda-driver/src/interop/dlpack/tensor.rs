//! Device memory with a shape and an element type.

use std::ops::Range;

use super::element::{DataType, Element};
use super::layout::Layout;
use crate::buffer::device::DeviceBuffer;
use crate::buffer::view::{View, ViewMut};
use crate::context::Context;
use crate::error::{Doing, Error, Result};
use crate::interop::protocols::CUDA;
use crate::sys::CUdeviceptr;

const VIEW: &str = "view a tensor";

/// Device memory with a shape, strides and an element type. Its views are ordered like any others.
#[doc(alias = "DLTensor")]
#[derive(Debug)]
pub struct Tensor {
    pub(super) memory: DeviceBuffer<u8>,
    /// The bytes of `memory` from the lowest element to the end of the highest.
    pub(super) span: Range<usize>,
    pub(super) data_type: DataType,
    pub(super) layout: Layout,
}

impl Tensor {
    /// Gives a buffer a row-major shape.
    ///
    /// # Errors
    /// If the shape has another number of elements, or more than 64 dimensions.
    pub fn new<T: Element>(buffer: DeviceBuffer<T>, shape: &[usize]) -> Result<Self> {
        T::TYPE.check_is::<T>().doing("make a tensor")?;
        Self::from_bytes(buffer.into_cast()?, T::TYPE, shape)
    }

    /// Like [`new`](Self::new), for an element type that is only known at run time.
    ///
    /// # Errors
    /// As [`new`](Self::new), or if an element is not a whole number of bytes.
    pub fn from_bytes(
        buffer: DeviceBuffer<u8>,
        data_type: DataType,
        shape: &[usize],
    ) -> Result<Self> {
        let make = || {
            let size = data_type.size()?;
            let layout = Layout::new(shape, None, size)?;
            if layout.len * size != buffer.len() {
                return Err(Error::invalid(format!(
                    "shape {shape:?} of {data_type} takes {} bytes, and the buffer has {}",
                    layout.len * size,
                    buffer.len()
                )));
            }
            Ok(Self::spanning(buffer, data_type, layout))
        };
        make().doing("make a tensor")
    }

    /// A tensor whose element `[i, j, ..]` is `buffer[offset + i * strides[0] + j * strides[1] + ..]`.
    ///
    /// # Errors
    /// If an element would lie outside the buffer, there is not one stride for each dimension, or there are more than 64.
    pub fn with_strides<T: Element>(
        buffer: DeviceBuffer<T>,
        shape: &[usize],
        strides: &[isize],
        offset: usize,
    ) -> Result<Self> {
        let make = || {
            T::TYPE.check_is::<T>()?;
            let (len, size) = (buffer.len(), size_of::<T>());
            let layout = Layout::new(shape, Some(strides), size)?;
            let start = offset
                .checked_sub(layout.origin)
                .filter(|&start| start <= len && layout.span <= len - start)
                .ok_or_else(|| {
                    Error::invalid(format!(
                        "shape {shape:?} with strides {strides:?} at offset {offset} does not fit in {len} elements"
                    ))
                })?;
            Ok(Self {
                span: start * size..(start + layout.span) * size,
                ..Self::spanning(buffer.into_cast()?, T::TYPE, layout)
            })
        };
        make().doing("make a tensor")
    }

    pub(super) fn spanning(memory: DeviceBuffer<u8>, data_type: DataType, layout: Layout) -> Self {
        Self {
            span: 0..memory.len(),
            memory,
            data_type,
            layout,
        }
    }

    /// The context that the memory is in.
    #[must_use]
    pub fn context(&self) -> &Context {
        self.memory.context()
    }

    /// The device type and number, which is what `__dlpack_device__` returns.
    #[must_use]
    pub fn dlpack_device(&self) -> (i32, i32) {
        (CUDA as i32, self.context().device().ordinal() as i32)
    }

    /// The type of the elements.
    #[must_use]
    pub fn data_type(&self) -> DataType {
        self.data_type
    }

    /// The size of each dimension. It is empty for a scalar.
    #[must_use]
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The step along each dimension, in elements. It may be zero or negative.
    #[must_use]
    pub fn strides(&self) -> &[isize] {
        &self.layout.strides
    }

    /// The number of elements.
    #[must_use]
    pub fn len(&self) -> usize {
        self.layout.len
    }

    /// Whether there are no elements.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether the elements are in row-major order with no gaps.
    #[must_use]
    pub fn is_contiguous(&self) -> bool {
        self.layout.is_contiguous()
    }

    /// Whether writing it is an error.
    #[must_use]
    pub fn is_read_only(&self) -> bool {
        self.memory.is_read_only()
    }

    /// The address of the element whose indices are all zero, or null if there is none.
    #[must_use]
    pub fn as_raw(&self) -> CUdeviceptr {
        match self.span.len().checked_div(self.layout.span) {
            Some(size) => self.memory.as_raw() + (self.span.start + self.origin() * size) as u64,
            None => 0,
        }
    }

    /// The elements, for reading.
    ///
    /// # Errors
    /// If they are of another type, not contiguous, or misaligned.
    pub fn as_view<T: Element>(&self) -> Result<View<'_, T>> {
        self.check_contiguous()?;
        // SAFETY: the span of a contiguous tensor holds only its elements.
        unsafe { self.span() }
    }

    /// The elements, for writing.
    ///
    /// # Errors
    /// As [`as_view`](Self::as_view), or if the tensor is read-only.
    pub fn as_view_mut<T: Element>(&mut self) -> Result<ViewMut<'_, T>> {
        self.check_contiguous()?;
        // SAFETY: the span of a contiguous tensor holds only its elements.
        unsafe { self.span_mut() }
    }

    /// The elements' bytes, whatever their type and alignment.
    ///
    /// # Errors
    /// If they are not contiguous.
    pub fn bytes(&self) -> Result<View<'_, u8>> {
        self.check_contiguous()?;
        self.memory.try_slice(self.span.clone())
    }

    /// The elements' bytes, for writing.
    ///
    /// # Errors
    /// If they are not contiguous, or the tensor is read-only.
    pub fn bytes_mut(&mut self) -> Result<ViewMut<'_, u8>> {
        self.check_contiguous()?;
        self.writable_span()
    }

    /// Everything from the lowest element to the highest, for a kernel that takes strides.
    /// Element `[i, j, ..]` is at `origin() + i * strides[0] + j * strides[1] + ..`.
    ///
    /// # Errors
    /// If the elements are of another type, or misaligned.
    ///
    /// # Safety
    /// If the tensor was imported, what lies between its elements is someone else's, and must not be touched.
    pub unsafe fn span<T: Element>(&self) -> Result<View<'_, T>> {
        self.data_type.check_is::<T>().doing(VIEW)?;
        self.memory.try_slice(self.span.clone())?.cast().doing(VIEW)
    }

    /// [`span`](Self::span), for writing.
    ///
    /// # Errors
    /// As [`span`](Self::span), or if the tensor is read-only.
    ///
    /// # Safety
    /// As for [`span`](Self::span).
    pub unsafe fn span_mut<T: Element>(&mut self) -> Result<ViewMut<'_, T>> {
        self.data_type.check_is::<T>().doing(VIEW)?;
        self.writable_span()?.into_cast().doing(VIEW)
    }

    /// Where in the [`span`](Self::span) the element whose indices are all zero is. Zero unless a stride is negative.
    #[must_use]
    pub fn origin(&self) -> usize {
        self.layout.origin
    }

    /// The elements as a buffer, which keeps an imported tensor's memory as the tensor did.
    ///
    /// # Errors
    /// As [`as_view`](Self::as_view), or if the tensor was made from a larger buffer. It is dropped then.
    pub fn into_buffer<T: Element>(self) -> Result<DeviceBuffer<T>> {
        let take = || {
            self.as_view::<T>()?;
            if self.span.len() != self.memory.len() {
                return Err(Error::invalid("it is part of a larger buffer; copy it"));
            }
            self.memory.into_cast()
        };
        take().doing("turn a tensor into a buffer")
    }

    fn writable_span(&mut self) -> Result<ViewMut<'_, u8>> {
        if self.is_read_only() {
            return Err(Error::invalid("it is read-only; copy it to change it").doing(VIEW));
        }
        self.memory.try_slice_mut(self.span.clone())
    }

    fn check_contiguous(&self) -> Result<()> {
        if self.is_contiguous() {
            return Ok(());
        }
        let (shape, strides) = (self.shape(), self.strides());
        let reason = format!(
            "shape {shape:?} with strides {strides:?} is not contiguous; make it so, or use `span` and the strides"
        );
        Err(Error::invalid(reason).doing(VIEW))
    }
}
