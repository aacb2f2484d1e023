//! Owned page-locked host memory.

use std::any::type_name;
use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;

use bytemuck::Pod;

use super::memory::Memory;
use super::view::{OnHost, View, describe};
use super::wrapped::{Ready, Returned};
use crate::alloc::place::{Place, Region, allocation_len, byte_len, check_aligned};
use crate::alloc::{allocate, kinds, quiet};
use crate::context::Context;
use crate::error::{Doing, IntoRawError, Result};
use crate::order::{Backing, Uses};
use crate::runtime::failure::{ended, leak};
use crate::runtime::ownership::ReleaseClosure;
use crate::runtime::table::call;
use crate::sys;

/// An array in page-locked host memory, which the GPU copies to and from at full speed while the host goes on.
///
/// It is ordered like device memory. Copies with it return at once, and the host reaches the elements through
/// [`read`](Self::read) and [`write`](Self::write), which wait for the copies that they conflict with.
/// Dropped buffers are cached, so in a loop only the first of a size pays for pinning. If the host gets so far ahead
/// that they would hold over 1.25 times the peak in use plus 64 MiB, a new buffer waits for the copies of a dropped one.
///
/// ```
/// # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
/// # let context = cuda_driver::Context::primary(0)?;
/// # let stream = context.create_stream()?;
/// let mut host = cuda_driver::PinnedBuffer::<f32>::zeros(&context, 1024)?;
/// host.write()?.fill(1.0);
/// let x = stream.upload(&host)?; // returns at once
/// host.write()?.fill(2.0); // waits for the upload
/// # Ok::<(), cuda_driver::Error>(())
/// ```
pub struct PinnedBuffer<T> {
    memory: Memory,
    len: usize,
    elements: PhantomData<T>,
}

impl<T: Pod> PinnedBuffer<T> {
    fn new(place: Place, len: usize) -> Self {
        Self {
            memory: place.into(),
            len,
            elements: PhantomData,
        }
    }

    /// Allocates `len` elements whose bytes are all zero.
    ///
    /// # Errors
    /// If the size overflows, or that much cannot be pinned.
    #[doc(alias("cuMemHostAlloc", "cuMemAllocHost", "cudaMallocHost"))]
    pub fn zeros(context: &Context, len: usize) -> Result<Self> {
        // SAFETY: the closure writes every element.
        unsafe { Self::filled(context, len, false, |pointer| pointer.write_bytes(0, len)) }
    }

    /// Like [`zeros`](Self::zeros), in write-combined memory: on some systems faster to upload, and very slow for the host to read.
    ///
    /// Its host address may not be valid on the device. Raw code that gives it to a kernel asks `cuMemHostGetDevicePointer` first.
    ///
    /// # Errors
    /// As [`zeros`](Self::zeros).
    pub fn zeros_write_combined(context: &Context, len: usize) -> Result<Self> {
        // SAFETY: the closure writes every element.
        unsafe { Self::filled(context, len, true, |pointer| pointer.write_bytes(0, len)) }
    }

    /// Allocates a copy of `elements`.
    ///
    /// # Errors
    /// If that much cannot be pinned.
    pub fn from_slice(context: &Context, elements: &[T]) -> Result<Self> {
        // SAFETY: the closure writes every element, from memory that cannot be the new buffer's.
        unsafe {
            Self::filled(context, elements.len(), false, |pointer| {
                pointer.copy_from_nonoverlapping(elements.as_ptr(), elements.len())
            })
        }
    }

    /// # Safety
    /// `fill` must initialise the `len` elements at the pointer that it is given.
    unsafe fn filled(
        context: &Context,
        len: usize,
        write_combined: bool,
        fill: impl FnOnce(*mut T),
    ) -> Result<Self> {
        let place = allocation_len::<T>(len)
            .and_then(|bytes| allocate::pinned(context, kinds::PINNED, bytes, write_combined));
        let buffer = Self::new(
            place.doing(format_args!("pin {len} elements of `{}`", type_name::<T>()))?,
            len,
        );
        if buffer.bytes().bytes() > 0 {
            fill(buffer.as_raw());
        }
        Ok(buffer)
    }

    /// Pins a vector where it is, with no copy. It is unpinned and dropped after its last use, or dropped if this fails.
    ///
    /// Unpinning makes the driver stall other threads while kernels run. So it waits until the kernels that are queued
    /// have finished, and then for up to a second for a moment when no long one is running.
    ///
    /// # Errors
    /// If the memory cannot be pinned.
    #[doc(alias = "cuMemHostRegister")]
    pub fn register(context: &Context, elements: Vec<T>) -> Result<Self>
    where
        T: Send,
    {
        let mut elements = ManuallyDrop::new(elements);
        let (len, capacity) = (elements.len(), elements.capacity());
        // SAFETY: we own the vector, and put it together again when the memory comes back.
        unsafe {
            Self::register_raw(context, elements.as_mut_ptr(), len, move |pointer| {
                drop(Vec::from_raw_parts(pointer, len, capacity))
            })
        }
    }

    /// Pins someone else's host memory, and calls `release` exactly once: on the background thread, after
    /// it has been unpinned after its last use, or at once if this call fails.
    ///
    /// # Errors
    /// If the size overflows, or the memory is misaligned, cannot be pinned, or is pinned already.
    ///
    /// # Safety
    /// `pointer` must hold `len` initialised elements until `release` is called, and nobody else may use them until then.
    pub unsafe fn register_raw(
        context: &Context,
        pointer: *mut T,
        len: usize,
        release: impl FnOnce(*mut T) + Send + 'static,
    ) -> Result<Self> {
        let (address, release) = releasing(pointer, release);
        let register = || {
            let bytes = byte_len::<T>(len)?;
            if bytes == 0 {
                return Ready::Now(context).track::<T>(
                    kinds::PINNED,
                    address,
                    len,
                    Some(Box::new(Returned(release))),
                );
            }
            check_aligned::<T>(address)?;
            let _current = context.make_current_relaxed()?;
            // SAFETY: the caller vouches for the range.
            unsafe {
                call!(cuMemHostRegister_v2(
                    pointer.cast(),
                    bytes,
                    sys::CU_MEMHOSTREGISTER_PORTABLE
                ))
            }?;
            Ok(Place::backed(
                context,
                kinds::PINNED,
                address,
                bytes,
                PinnedElsewhere {
                    address,
                    then: Some(release),
                },
            ))
        };
        Ok(Self::new(register().doing("pin host memory")?, len))
    }

    /// Takes over an allocation, and frees it after its last use. If this fails the caller still owns it.
    /// That waits for a quiet moment, as in [`register`](Self::register).
    ///
    /// # Errors
    /// As [`wrap`](Self::wrap).
    ///
    /// # Safety
    /// `pointer` must be the start of an allocation from `cuMemHostAlloc`, that holds `len` initialised elements.
    /// From `ready` on, nobody else may use or free it.
    pub unsafe fn from_raw<'a>(
        ready: impl Into<Ready<'a>>,
        pointer: *mut T,
        len: usize,
    ) -> Result<Self> {
        let address = pointer.expose_provenance() as u64;
        Self::adopt(
            ready.into(),
            address,
            len,
            Box::new(PinnedElsewhere {
                address,
                then: None,
            }),
        )
    }

    /// Uses memory that someone else has pinned, and calls `release` exactly once: on the background thread,
    /// after the GPU has finished with it, or at once if this call fails.
    ///
    /// # Errors
    /// If the size overflows, the memory is misaligned, is not pinned or is too short, or `ready` is a stream in someone else's capture.
    ///
    /// # Safety
    /// `pointer` must hold `len` initialised elements, and stay pinned, until `release` is called.
    /// From `ready` until then, nobody else may use them.
    pub unsafe fn wrap<'a>(
        ready: impl Into<Ready<'a>>,
        pointer: *mut T,
        len: usize,
        release: impl FnOnce(*mut T) + Send + 'static,
    ) -> Result<Self> {
        let (address, release) = releasing(pointer, release);
        Self::adopt(ready.into(), address, len, Box::new(Returned(release)))
    }

    fn adopt(
        ready: Ready<'_>,
        address: u64,
        len: usize,
        backing: Box<dyn Backing>,
    ) -> Result<Self> {
        Ok(Self::new(
            ready
                .track::<T>(kinds::PINNED, address, len, Some(backing))
                .doing("wrap pinned memory")?,
            len,
        ))
    }

    /// The address of the first element, which may be null if there is none. Using it is not ordered.
    #[must_use]
    pub fn as_raw(&self) -> *mut T {
        self.bytes().host_pointer().cast()
    }

    /// Waits for the work on the buffer, and gives up the memory.
    /// The caller frees it with `cuMemFreeHost`, and keeps the context alive until then.
    ///
    /// # Errors
    /// If it was registered or has a release closure, is used by a graph, or after a fault.
    pub fn into_raw(mut self) -> Result<*mut T, IntoRawError<Self>> {
        let pointer = self.as_raw();
        self.memory
            .give_up(Uses::wait)
            .map(|()| pointer)
            .map_err(|error| IntoRawError::new(self, error))
    }

    /// Waits for the work on the buffer and releases it, so that its release closure has run on return.
    ///
    /// # Errors
    /// If a graph still holds the memory (the buffer is dropped all the same), or after a fault.
    #[doc(alias("cuMemFreeHost", "cuMemHostUnregister"))]
    pub fn close(self) -> Result<()> {
        self.memory.close().doing("close a pinned buffer")
    }

    pub(super) fn memory(&self) -> &Memory {
        &self.memory
    }

    pub(crate) fn bytes(&self) -> Region<'_> {
        self.memory.region(0, self.len * size_of::<T>())
    }

    /// The number of elements.
    #[must_use]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The whole as a view.
    #[must_use]
    pub fn as_view(&self) -> View<'_, T, OnHost> {
        View::of(&self.memory, self.len)
    }
}

fn releasing<T: 'static>(
    pointer: *mut T,
    release: impl FnOnce(*mut T) + Send + 'static,
) -> (u64, ReleaseClosure) {
    let address = pointer.expose_provenance();
    (
        address as u64,
        ReleaseClosure::new(move || release(std::ptr::with_exposed_provenance_mut(address))),
    )
}

/// Host memory that we unregister and then hand back, or with nobody to hand it to, free.
struct PinnedElsewhere {
    address: u64,
    then: Option<ReleaseClosure>,
}

impl PinnedElsewhere {
    /// The call that unpins it, once no work on it is left.
    fn unpin(&self) -> impl FnOnce() -> Result<()> + use<> {
        let (address, is_registered) = (self.address as usize, self.then.is_some());
        // SAFETY: the memory was pinned in this way, and no work on it is left.
        move || unsafe {
            let pointer = std::ptr::with_exposed_provenance_mut(address);
            match is_registered {
                true => call!(cuMemHostUnregister(pointer)),
                false => call!(cuMemFreeHost(pointer)),
            }
        }
    }
}

impl Backing for PinnedElsewhere {
    fn release(self: Box<Self>, context: &Context, uses: Uses) {
        if self.address == 0 {
            return;
        }
        quiet::after(context, uses, self.unpin(), |unpinned| {
            match ended(unpinned) {
                Ok(()) => drop(self),
                // Its owner would free it while it is still pinned.
                Err(error) => leak(self, error),
            }
        });
    }

    fn close(self: Box<Self>, context: &Context) -> Result<()> {
        if self.address == 0 {
            return Ok(());
        }
        quiet::wait_patiently(context.raw());
        ended(context.raw().release(self.unpin())).inspect_err(|error| leak(self, error.clone()))
    }

    fn is_plain_allocation(&self) -> bool {
        self.then.is_none()
    }
}

impl<T: Pod> fmt::Debug for PinnedBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        describe::<T>(f, "PinnedBuffer", self.bytes(), self.len)
    }
}
