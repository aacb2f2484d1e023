//! Device memory that grows where it is.

use std::fmt;
use std::sync::Arc;

use bytemuck::Pod;

use super::device::DeviceBuffer;
use super::memory::Memory;
use super::view::{View, ViewMut, describe};
use crate::alloc::growable::Growable;
use crate::alloc::kinds;
use crate::alloc::place::{Place, Region, allocation_len};
use crate::context::Context;
use crate::error::{Doing, Error, Result};
use crate::runtime::failure::log_failure;
use crate::stream::Stream;
use crate::sys::CUdeviceptr;

/// An array in device memory whose length can change while its address stays, so that graphs which use it stay valid.
///
/// It is an argument, and has views, like a [`DeviceBuffer`]. Only its elements take memory, in pieces of about 2 MiB or more.
///
/// ```
/// # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
/// # let context = cuda_driver::Context::primary(0)?;
/// # let stream = context.create_stream()?;
/// let mut cache = context.reserve::<f32>(1 << 33)?;
/// cache.resize(&stream, 2)?;
/// stream.fill(1.0, &mut cache)?;
/// cache.resize(&stream, 3)?;
/// assert_eq!(stream.download(&cache)?, [1.0, 1.0, 0.0]);
/// # Ok::<(), cuda_driver::Error>(())
/// ```
pub struct GrowableBuffer<T> {
    elements: DeviceBuffer<T>,
    capacity: usize,
}

impl Context {
    /// Makes an empty buffer that can grow to `capacity` elements. That only takes addresses, so it can be more than the device holds.
    ///
    /// # Errors
    /// If the size overflows, addresses run out, or the device has no virtual memory management.
    #[doc(alias = "cuMemAddressReserve")]
    pub fn reserve<T: Pod>(&self, capacity: usize) -> Result<GrowableBuffer<T>> {
        let growable = allocation_len::<T>(capacity)
            .and_then(|bytes| Growable::reserve(self, bytes))
            .doing(format_args!("reserve room for {capacity} elements"))?;
        let place = Place::backed(
            self,
            kinds::GROWABLE,
            growable.address,
            growable.reserved,
            growable,
        );
        Ok(GrowableBuffer {
            elements: DeviceBuffer::new(place.into(), 0),
            capacity,
        })
    }
}

impl<T: Pod> GrowableBuffer<T> {
    /// Changes the number of elements. New ones are set to zero on `stream`. It waits for no kernel.
    ///
    /// The memory of those that go is given back once the work on them has finished. In a capture it takes effect
    /// now, once, and is no part of the graph. A graph goes on using the elements that it was captured with.
    ///
    /// # Errors
    /// If `len` is more than the capacity, memory runs out, or a graph or an open capture uses elements that would go.
    /// The buffer is then as it was.
    #[doc(alias = "cuMemMap")]
    pub fn resize(&mut self, stream: &Stream, len: usize) -> Result<()> {
        let resized = if len > self.capacity {
            Err(Error::invalid(format!(
                "only {} were reserved",
                self.capacity
            )))
        } else if len >= self.len() {
            self.grow(stream, len)
        } else {
            self.shrink(len)
        };
        resized.doing(format_args!(
            "resize a buffer from {} to {len} elements",
            self.len()
        ))?;
        self.elements.len = len;
        Ok(())
    }

    fn grow(&mut self, stream: &Stream, len: usize) -> Result<()> {
        self.growable().grow_to(len * size_of::<T>())?;
        let mut new = ViewMut::<T>::new(View::of(self.memory(), len).narrowed(self.len()..)?);
        let zeroed =
            (stream.outside_capture()).and_then(|stream| stream.fill(T::zeroed(), &mut new));
        drop(new);
        zeroed.inspect_err(|_| log_failure("device memory", self.shrink(self.len())))
    }

    fn shrink(&mut self, len: usize) -> Result<()> {
        crate::runtime::process::check()?;
        let (resource, bytes) = (self.bytes().resource(), len * size_of::<T>());
        let reason = "a graph or an open capture uses elements that would go; drop that first";
        let uses = resource
            .uses_from(bytes)
            .ok_or_else(|| Error::in_use(reason))?;
        // SAFETY: no graph reaches those bytes, and no view does once the length has changed.
        unsafe { self.growable().shrink_after(bytes, uses) };
        Ok(())
    }

    fn growable(&self) -> &Arc<Growable> {
        self.bytes()
            .resource()
            .backing()
            .expect("`reserve` gave it that")
    }

    /// The most elements that it can have.
    #[must_use]
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The number of elements.
    #[inline]
    #[must_use]
    pub fn len(&self) -> usize {
        self.elements.len()
    }

    /// Its elements as a view.
    #[inline]
    #[must_use]
    pub fn as_view(&self) -> View<'_, T> {
        self.elements.as_view()
    }

    /// The device address of the first element, which never changes. Work that uses it is not ordered; see [`Stream::with_raw`].
    #[must_use]
    pub fn as_raw(&self) -> CUdeviceptr {
        self.elements.as_raw()
    }

    #[inline]
    pub(super) fn memory(&self) -> &Memory {
        self.elements.memory()
    }

    #[inline]
    pub(crate) fn bytes(&self) -> Region<'_> {
        self.elements.bytes()
    }
}

impl<T: Pod> fmt::Debug for GrowableBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        describe::<T>(f, "GrowableBuffer", self.bytes(), self.len())
    }
}
