//! Device memory that comes from someone else, or goes to them.

use bytemuck::Pod;

use super::device::DeviceBuffer;
use crate::alloc::place::{Place, byte_len, check_aligned};
use crate::alloc::{kinds, pool, quiet};
use crate::context::Context;
use crate::error::{Doing, Error, IntoRawError, Result};
use crate::event::Event;
use crate::order::{self, Arrival, Backing, Properties, Uses};
use crate::runtime::failure::log_failure;
use crate::runtime::ownership::ReleaseClosure;
use crate::runtime::table::call;
use crate::stream::Stream;
use crate::sys::{CUcontext, CUdeviceptr, CUmemoryPool, CUmemorytype, CUpointer_attribute};

/// When wrapped memory holds its data and is free of its owner's work. `&Stream` and `&Event` convert to it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Ready<'a> {
    /// Now: no work on it is left in this context.
    Now(&'a Context),
    /// After the work that is on this stream now.
    AfterStream(&'a Stream),
    /// After the work that this event stands for now, which must not be in a capture. The event is not kept.
    AfterEvent(&'a Event),
}

impl<'a> From<&'a Stream> for Ready<'a> {
    fn from(stream: &'a Stream) -> Self {
        Self::AfterStream(stream)
    }
}

impl<'a> From<&'a Event> for Ready<'a> {
    fn from(event: &'a Event) -> Self {
        Self::AfterEvent(event)
    }
}

impl<'a> Ready<'a> {
    /// The context that the memory will belong to.
    #[must_use]
    pub fn context(self) -> &'a Context {
        match self {
            Self::Now(context) => context,
            Self::AfterStream(stream) => stream.context(),
            Self::AfterEvent(event) => event.context(),
        }
    }

    /// Checks `len` elements at `address` against what the driver knows of them, and tracks them from this point on.
    /// On failure `backing` is dropped, not released.
    pub(crate) fn track<T>(
        self,
        kind: &'static Properties,
        address: CUdeviceptr,
        len: usize,
        backing: Option<Box<dyn Backing>>,
    ) -> Result<Place> {
        let (context, bytes) = (self.context(), byte_len::<T>(len)?);
        let arrival = match self {
            Self::Now(_) => Arrival::default(),
            Self::AfterStream(stream) => Arrival::behind(stream.queue())?,
            Self::AfterEvent(event) => Arrival::after(Stream::position_of(event)?),
        };
        if kind.is_on_host && arrival.is_in_foreign_capture() {
            let reason =
                "someone else is capturing the stream, whose work a guard could not wait for";
            return Err(Error::capture(reason));
        }
        if bytes > 0 {
            check_aligned::<T>(address)?;
            // Memory that someone else's graph allocates does not exist yet.
            if address == 0 || !arrival.is_in_foreign_capture() {
                check_pointer(context, kind.is_on_host, address, bytes)?;
            }
        }
        let place = Place::new(
            context,
            kind,
            address,
            bytes,
            arrival.ready.clone(),
            backing,
        );
        arrival.note(&place.resource);
        Ok(place)
    }
}

fn check_pointer(
    context: &Context,
    is_on_host: bool,
    address: CUdeviceptr,
    bytes: usize,
) -> Result<()> {
    let _current = context.make_current_relaxed()?;
    let (mut memory_type, mut managed, mut ordinal, mut owner, mut start, mut size) =
        (0u32, 0u32, 0i32, CUcontext::default(), 0u64, 0usize);
    let mut attributes = [
        CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CUpointer_attribute::CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CUpointer_attribute::CU_POINTER_ATTRIBUTE_CONTEXT,
        CUpointer_attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CUpointer_attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE,
    ];
    let mut outputs = [
        (&raw mut memory_type).cast(),
        (&raw mut managed).cast(),
        (&raw mut ordinal).cast(),
        (&raw mut owner).cast(),
        (&raw mut start).cast(),
        (&raw mut size).cast(),
    ];
    if address != 0 {
        // SAFETY: each output has room for its attribute. An address that the driver does not know leaves zeros.
        unsafe {
            call!(cuPointerGetAttributes(
                6,
                attributes.as_mut_ptr(),
                outputs.as_mut_ptr(),
                address
            ))
        }?;
    }
    let (wanted, name) = match is_on_host {
        true => (CUmemorytype::CU_MEMORYTYPE_HOST, "pinned host"),
        false => (CUmemorytype::CU_MEMORYTYPE_DEVICE, "device"),
    };
    let bound_to_device = !is_on_host && managed == 0;
    let room = start.saturating_add(size as u64).saturating_sub(address);
    let reason = if memory_type != wanted.0 {
        format!("{address:#x} is not {name} memory")
    } else if bound_to_device && usize::try_from(ordinal) != Ok(context.device().ordinal()) {
        format!(
            "{address:#x} is on device {ordinal}, and the context on device {}",
            context.device().ordinal()
        )
    } else if bound_to_device && !owner.is_null() && owner != context.as_raw() {
        format!("{address:#x} belongs to the context {owner:?}, not to {context:?}")
    } else if size > 0 && room < bytes as u64 {
        format!("{bytes} bytes are asked for at {address:#x}, where the allocation has {room} left")
    } else {
        return Ok(());
    };
    Err(Error::invalid(reason))
}

/// Memory that goes back to its owner once the work on it has finished.
pub(crate) struct Returned(pub(crate) ReleaseClosure);

impl Backing for Returned {
    fn release(self: Box<Self>, context: &Context, uses: Uses) {
        let held = context.clone();
        order::after(context, uses, move || drop((self.0, held)));
    }

    fn close(self: Box<Self>, _: &Context) -> Result<()> {
        Ok(())
    }
}

/// Device memory that someone else allocated and we free.
struct TakenOver(CUdeviceptr);

impl TakenOver {
    fn free(&self) -> Result<()> {
        // SAFETY: the memory is ours, no work on it is left, and this frees memory of either origin.
        unsafe { call!(cuMemFree_v2(self.0)) }
    }

    /// Whether freeing it would stall other threads behind running kernels.
    fn stalls(&self, context: &Context) -> bool {
        !is_from_pool(context, self.0).unwrap_or(false)
    }
}

impl Backing for TakenOver {
    fn release(self: Box<Self>, context: &Context, uses: Uses) {
        let held = context.clone();
        if self.0 == 0 {
            return;
        }
        order::after(context, uses, move || {
            let report = |freed| log_failure("device memory", freed);
            match self.stalls(&held) {
                true => quiet::after(&held, Uses::default(), move || self.free(), report),
                false => report(held.raw().release(|| self.free())),
            }
        });
    }

    fn close(self: Box<Self>, context: &Context) -> Result<()> {
        if self.0 == 0 {
            return Ok(());
        }
        if self.stalls(context) {
            quiet::wait_patiently(context.raw());
        }
        context.raw().release(|| self.free())
    }

    fn is_plain_allocation(&self) -> bool {
        true
    }
}

fn is_from_pool(context: &Context, address: CUdeviceptr) -> Result<bool> {
    let _current = context.make_current_relaxed()?;
    let mut pool = CUmemoryPool::default();
    let attribute = CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE;
    // SAFETY: this attribute is a pool's handle.
    unsafe {
        call!(cuPointerGetAttribute(
            (&raw mut pool).cast(),
            attribute,
            address
        ))
    }?;
    Ok(!pool.is_null())
}

impl<T: Pod> DeviceBuffer<T> {
    /// Takes over an allocation, and frees it in the background once its work has finished. If this fails the caller still owns it.
    /// Unless it is from a pool, that [waits for a quiet moment](crate::MemoryUsage).
    ///
    /// # Errors
    /// As [`wrap`](Self::wrap).
    ///
    /// # Safety
    /// `address` must be the start of an allocation from `cuMemAlloc` or a pool, that holds `len` elements.
    /// From `ready` on, nobody else may use or free it.
    pub unsafe fn from_raw<'a>(
        ready: impl Into<Ready<'a>>,
        address: CUdeviceptr,
        len: usize,
    ) -> Result<Self> {
        let backing = Box::new(TakenOver(address));
        let taken = Self::adopt(ready.into(), kinds::DEVICE, address, len, backing)?;
        pool::sweep_at_end(taken.context());
        Ok(taken)
    }

    /// Uses someone else's memory, and calls `release` exactly once: on the background thread, after the buffer
    /// and the graphs that use it are dropped and the GPU has finished with it, or at once if this call fails.
    ///
    /// # Errors
    /// If the size overflows, or the address is misaligned, is not device memory of this context, or has too little behind it.
    ///
    /// # Safety
    /// `address` must hold `len` elements until `release` is called. From `ready` until then, nobody else may
    /// read or write them, except in [`Stream::with_raw`].
    pub unsafe fn wrap<'a>(
        ready: impl Into<Ready<'a>>,
        address: CUdeviceptr,
        len: usize,
        release: impl FnOnce(CUdeviceptr) + Send + 'static,
    ) -> Result<Self> {
        let backing = Box::new(Returned(ReleaseClosure::new(move || release(address))));
        Self::adopt(ready.into(), kinds::DEVICE, address, len, backing)
    }

    /// Like [`wrap`](Self::wrap), for memory that others may go on reading. Any write to the buffer is an error.
    ///
    /// # Errors
    /// As [`wrap`](Self::wrap).
    ///
    /// # Safety
    /// `address` must hold `len` elements until `release` is called. From `ready` until then, nobody may write them.
    pub unsafe fn wrap_read_only<'a>(
        ready: impl Into<Ready<'a>>,
        address: CUdeviceptr,
        len: usize,
        release: impl FnOnce(CUdeviceptr) + Send + 'static,
    ) -> Result<Self> {
        let backing = Box::new(Returned(ReleaseClosure::new(move || release(address))));
        Self::adopt(ready.into(), kinds::READ_ONLY, address, len, backing)
    }

    fn adopt(
        ready: Ready<'_>,
        kind: &'static Properties,
        address: CUdeviceptr,
        len: usize,
        backing: Box<dyn Backing>,
    ) -> Result<Self> {
        let place = ready
            .track::<T>(kind, address, len, Some(backing))
            .doing("wrap device memory")?;
        Ok(Self::new(place.into(), len))
    }

    /// Whether it was [wrapped](Self::wrap_read_only) or imported as read-only, or is a module's `const` variable.
    #[must_use]
    pub fn is_read_only(&self) -> bool {
        self.memory.place.resource.properties.no_writes.is_some()
    }

    /// Gives up the memory, which is valid for work queued on `stream` from now on.
    /// The caller frees it with `cuMemFreeAsync` or `cuMemFree`, and keeps the context alive until then.
    ///
    /// # Errors
    /// If it has a release closure, belongs to a module, is a part or shared, was allocated in a capture or is used by a graph, or `stream` is being captured.
    pub fn into_raw(mut self, stream: &Stream) -> Result<CUdeviceptr, IntoRawError<Self>> {
        let address = self.as_raw();
        let given = self.memory.give_up(|uses| {
            stream
                .queue()
                .wait_for(uses, "give up the buffer before the capture")
        });
        given
            .map(|()| address)
            .map_err(|error| IntoRawError::new(self, error))
    }

    /// Waits for the work on the buffer and releases it, so that its release closure has run on return.
    ///
    /// # Errors
    /// If a graph or a module still holds the memory (the buffer is dropped all the same), or after a fault.
    #[doc(alias("cuMemFree", "cuMemFreeAsync", "cudaFree"))]
    pub fn close(self) -> Result<()> {
        self.memory.close().doing("close a buffer")
    }
}
