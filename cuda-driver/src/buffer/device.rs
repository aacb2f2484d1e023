//! Owned device memory.

use std::any::type_name;
use std::fmt;
use std::marker::PhantomData;

use bytemuck::Pod;

use super::memory::Memory;
use super::view::{View, describe};
use crate::alloc::place::{Region, allocation_len};
use crate::error::{Doing, Result};
use crate::runtime::check_mode;
use crate::stream::Stream;
use crate::sys::CUdeviceptr;

/// An array in device memory, like a `Box<[T]>`.
///
/// It belongs to no stream. Operations read it through `&` and write it through `&mut`, and on the GPU they
/// happen in the order of the calls wherever they touch the same bytes. Dropping it never waits: the memory is
/// released after the last of them.
///
/// ```
/// # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
/// # let stream = cuda_driver::Context::primary(0)?.create_stream()?;
/// let x = stream.upload(&[1.0f32, 2.0, 3.0])?;
/// let mut y = stream.zeros::<f32>(4)?;
/// stream.copy(&x, &mut y.slice_mut(1..))?;
/// assert_eq!(stream.download(&y)?, [0.0, 1.0, 2.0, 3.0]);
/// # Ok::<(), cuda_driver::Error>(())
/// ```
#[doc(alias("CUdeviceptr", "CudaSlice"))]
pub struct DeviceBuffer<T> {
    pub(crate) memory: Memory,
    pub(super) len: usize,
    elements: PhantomData<T>,
}

impl<T: Pod> DeviceBuffer<T> {
    /// `memory` holds `len` elements, suitably aligned.
    pub(crate) fn new(memory: Memory, len: usize) -> Self {
        Self {
            memory,
            len,
            elements: PhantomData,
        }
    }

    #[inline]
    pub(super) fn memory(&self) -> &Memory {
        &self.memory
    }

    #[inline]
    pub(crate) fn bytes(&self) -> Region<'_> {
        self.memory.region(0, self.len * size_of::<T>())
    }

    /// The number of elements.
    #[inline]
    #[must_use]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The whole as a view.
    #[inline]
    #[must_use]
    pub fn as_view(&self) -> View<'_, T> {
        View::of(&self.memory, self.len)
    }

    /// The device address of the first element, which may be null if there is none.
    /// Work that uses it is not ordered; see [`Stream::with_raw`].
    #[must_use]
    pub fn as_raw(&self) -> CUdeviceptr {
        self.bytes().address()
    }

    /// The same memory as elements of another type.
    ///
    /// # Errors
    /// If the size or the alignment does not fit `U`. Try [`cast`](Self::cast) first to keep the buffer then.
    pub fn into_cast<U: Pod>(self) -> Result<DeviceBuffer<U>> {
        let len = self.cast::<U>()?.len();
        Ok(DeviceBuffer::new(self.memory, len))
    }
}

impl Stream {
    /// Allocates `len` elements with unspecified values, which may be left from an earlier buffer.
    /// In check mode every bit is set.
    ///
    /// In a capture the buffer belongs to the graph as well, and counts as allocated anew in each replay.
    ///
    /// # Errors
    /// If the size overflows, or memory runs out even after the caches were given back.
    #[doc(alias(
        "cuMemAlloc",
        "cuMemAllocAsync",
        "cuMemAllocFromPoolAsync",
        "cudaMalloc"
    ))]
    pub fn uninit<T: Pod>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        let mut buffer = self.allocate(len)?;
        if check_mode::is_on() {
            self.fill_with_pattern(&mut buffer)
                .doing("fill new memory with check mode's pattern")?;
        }
        Ok(buffer)
    }

    /// The same for a caller that overwrites it all.
    pub(crate) fn allocate<T: Pod>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        let memory = allocation_len::<T>(len).and_then(|bytes| Memory::allocate(self, bytes));
        Ok(DeviceBuffer::new(
            memory.doing(format_args!(
                "allocate {len} elements of `{}`",
                type_name::<T>()
            ))?,
            len,
        ))
    }
}

impl<T: Pod> fmt::Debug for DeviceBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        describe::<T>(f, "DeviceBuffer", self.bytes(), self.len)
    }
}
