//! A context's private stream-ordered pool, of device memory or of pinned memory.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::context::{Context, Layer, Service};
use crate::device::Device;
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::current::RawContext;
use crate::runtime::failure::{ended, log_failure};
use crate::runtime::locks::LeafMutex;
use crate::runtime::sanitizer::Witness;
use crate::runtime::table::call;
use crate::sys::{
    self, CUdevice_attribute, CUdeviceptr, CUmemPool_attribute, CUmemoryPool, CUstream,
    CUstream_flags,
};

/// Pools whose context has gone while some of their memory was still out, as after `into_raw`.
///
/// The driver promises to put off destroying such a pool, but driver 580 then crashes in a later
/// `cuCtxSynchronize`. So they wait here, keeping nothing, with the id of their driver context. They are looked at
/// again when another pool of that context is dropped, and by [`sweep_at_end`].
static RETIRED: LeafMutex<Vec<(u64, CUmemoryPool)>> = LeafMutex::new(Vec::new());

const RESERVED: CUmemPool_attribute = CUmemPool_attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT;

/// Every method needs the context current. It must be dropped where the driver may be called and may block.
pub(super) struct Pool {
    context: RawContext,
    handle: CUmemoryPool,
    /// For allocations that are needed at once. It never waits.
    setup: CUstream,
    /// The most that it keeps when a block has been freed.
    threshold: AtomicUsize,
    /// The bytes that it has handed out and we have not freed. That includes what `into_raw` gave away, and
    /// driver 580's own count includes what `cuMemFree` gave back, so the lesser of the two is used.
    out: AtomicUsize,
}

impl Pool {
    /// `None` if the device has no pools, or the driver will not make one, as under a limit on addresses.
    pub(super) fn on_device(
        context: RawContext,
        device: Device,
        threshold: usize,
    ) -> Result<Option<Self>> {
        if device.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? == 0 {
            return Ok(None);
        }
        let Some(mut pool) = or_none(Self::create(context, location(device)))? else {
            return Ok(None);
        };
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING.0;
        // SAFETY: the output is writable, the stream is then new, and the context outlives this call.
        unsafe {
            call!(cuStreamCreate(&mut pool.setup, flags))?;
            Witness::of(context).inform(pool.setup)?;
        }
        pool.set_threshold(threshold).map(|()| Some(pool))
    }

    /// A pool of pinned memory near `device` that it can reach, or `None` if the driver has no such pools.
    pub(super) fn on_host(context: RawContext, device: Device) -> Result<Option<Self>> {
        let create = || {
            // Drivers that are older than an attribute refuse it.
            let supported =
                CUdevice_attribute::CU_DEVICE_ATTRIBUTE_HOST_NUMA_MEMORY_POOLS_SUPPORTED;
            if device.attribute(supported)? == 0 {
                return Ok(None);
            }
            let node = device.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID)?;
            let location = sys::CUmemLocation {
                type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_HOST_NUMA,
                id: node.max(0),
            };
            let pool = Self::create(context, location)?;
            pool.grant(device)?;
            // Only we decide when it shrinks. Unlike the device's, it keeps nothing that is not parked.
            pool.set_threshold(usize::MAX)?;
            pool.threshold.store(0, Relaxed);
            Ok(Some(pool))
        };
        or_none(create()).map(Option::flatten)
    }

    fn create(context: RawContext, location: sys::CUmemLocation) -> Result<Self> {
        let properties = sys::CUmemPoolProps {
            allocType: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            location,
            ..Default::default()
        };
        let mut handle = CUmemoryPool::default();
        // SAFETY: the output is writable, and the properties that we leave out must be zero.
        unsafe { call!(cuMemPoolCreate(&mut handle, &properties)) }?;
        Ok(Self {
            context,
            handle,
            setup: CUstream::default(),
            threshold: AtomicUsize::new(0),
            out: AtomicUsize::new(0),
        })
    }

    /// # Safety
    /// `stream` must be alive and not capturing.
    pub(super) unsafe fn allocate(&self, stream: CUstream, bytes: usize) -> Result<CUdeviceptr> {
        let mut address = 0;
        // SAFETY: `address` is writable, and the caller vouches for the stream.
        unsafe {
            call!(cuMemAllocFromPoolAsync(
                &mut address,
                bytes,
                self.handle,
                stream
            ))
        }?;
        self.out.fetch_add(bytes, Relaxed);
        Ok(address)
    }

    /// Allocates device memory that any stream may use at once.
    pub(super) fn allocate_now(&self, bytes: usize) -> Result<CUdeviceptr> {
        // SAFETY: the stream is ours and never captures, and nobody has seen the memory that a failure frees.
        unsafe {
            let address = self.allocate(self.setup, bytes)?;
            call!(cuStreamSynchronize(self.setup)).inspect_err(|_| {
                log_failure("device memory", call!(cuMemFreeAsync(address, self.setup)));
                self.note_free(bytes);
            })?;
            Ok(address)
        }
    }

    pub(super) fn set_threshold(&self, bytes: usize) -> Result<()> {
        // SAFETY: the pool is ours.
        unsafe { set_threshold(self.handle, bytes) }.map(|()| self.threshold.store(bytes, Relaxed))
    }

    /// The bytes that the pool has taken from the system.
    pub(super) fn reserved_bytes(&self) -> Result<usize> {
        // SAFETY: the pool is ours, and the attribute is a `u64`.
        unsafe { attribute(self.handle, RESERVED) }
    }

    /// Those of them that it has not handed out.
    pub(super) fn idle_bytes(&self) -> Result<usize> {
        let used = CUmemPool_attribute::CU_MEMPOOL_ATTR_USED_MEM_CURRENT;
        // SAFETY: the pool is ours, and the attribute is a `u64`.
        let used = unsafe { attribute(self.handle, used) }?.min(self.out.load(Relaxed));
        Ok(self.reserved_bytes()?.saturating_sub(used))
    }

    /// Must follow each free of its memory.
    pub(super) fn note_free(&self, bytes: usize) {
        self.out.fetch_sub(bytes, Relaxed);
    }

    /// Gives idle memory back to the system until the pool holds about `bytes`. It stalls nobody.
    pub(super) fn trim_to(&self, bytes: usize) -> Result<()> {
        // SAFETY: the pool is ours.
        unsafe { call!(cuMemPoolTrimTo(self.handle, bytes)) }
    }

    /// The same, but `bytes` is an upper bound. The driver's is a lower one, so it keeps a piece that would take it below.
    pub(super) fn trim_below(&self, bytes: usize) -> Result<()> {
        self.trim_to(bytes)?;
        match self.reserved_bytes()? > bytes {
            true => self.trim_to(0),
            false => Ok(()),
        }
    }

    /// The driver only does this when something is synchronised with, which need not follow a free.
    pub(super) fn trim_to_threshold(&self) -> Result<()> {
        match self.threshold.load(Relaxed) {
            usize::MAX => Ok(()),
            threshold => self.trim_to(threshold),
        }
    }

    /// Lets kernels on `device` use the pool's memory.
    pub(super) fn grant(&self, device: Device) -> Result<()> {
        // SAFETY: there is one description.
        unsafe { call!(cuMemPoolSetAccess(self.handle, &read_write(device), 1)) }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let release = |undo: &mut dyn FnMut() -> Result<()>| {
            self.context.release_or_log("the memory pool", undo)
        };
        if !self.setup.is_null() {
            // A failed allocation may have left its free there, whose memory a trim could not take.
            // SAFETY: the stream is ours.
            release(&mut || unsafe { ended(call!(cuStreamSynchronize(self.setup))) });
            // SAFETY: as above.
            release(&mut || unsafe { call!(cuStreamDestroy_v2(self.setup)) });
        }
        RETIRED.lock().push((self.context.id, self.handle));
        destroy_retired(self.context);
    }
}

/// Has `context` look at the [retired](RETIRED) pools as it ends, since it may free the last memory of one.
pub(crate) fn sweep_at_end(context: &Context) {
    struct Sweeper(RawContext);
    impl Service for Sweeper {}
    impl Drop for Sweeper {
        fn drop(&mut self) {
            destroy_retired(self.0);
        }
    }
    context.service(Layer::Pools, || Sweeper(context.raw()));
}

/// Destroys the context's retired pools that are empty.
fn destroy_retired(context: RawContext) {
    RETIRED.lock().retain(|&(id, pool)| {
        if id != context.id {
            return true;
        }
        let mut left = false;
        // SAFETY: the pool is ours, and it leaves the list unless it is known to be still there.
        let destroy = || unsafe { destroy_if_empty(pool) }.map(|destroyed| left = !destroyed);
        context.release_or_log("the memory pool", destroy);
        left
    });
}

/// Turns the driver's refusal to make a pool into `None`, unless it would refuse any call here.
fn or_none<T>(made: Result<T>) -> Result<Option<T>> {
    made.map(Some).or_else(|error: Error| {
        if error.is_fatal() || error.kind() == ErrorKind::NotPermitted {
            return Err(error);
        }
        log::debug!("{}", error.doing("make a memory pool, so none is used"));
        Ok(None)
    })
}

/// # Safety
/// `pool` must be alive, and nothing may allocate from it any more.
unsafe fn destroy_if_empty(pool: CUmemoryPool) -> Result<bool> {
    // SAFETY: passed on from the caller.
    unsafe {
        set_threshold(pool, 0)?;
        call!(cuMemPoolTrimTo(pool, 0))?;
        if attribute(pool, RESERVED)? > 0 {
            return Ok(false);
        }
        call!(cuMemPoolDestroy(pool)).map(|()| true)
    }
}

/// # Safety
/// `pool` must be alive.
unsafe fn set_threshold(pool: CUmemoryPool, bytes: usize) -> Result<()> {
    let mut value = bytes as u64;
    let attribute = CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
    // SAFETY: the caller vouches for the pool, and this attribute is a `u64`.
    unsafe {
        call!(cuMemPoolSetAttribute(
            pool,
            attribute,
            (&raw mut value).cast()
        ))
    }
}

/// # Safety
/// `pool` must be alive, and the attribute a `u64`.
unsafe fn attribute(pool: CUmemoryPool, attribute: CUmemPool_attribute) -> Result<usize> {
    let mut value = 0u64;
    // SAFETY: passed on from the caller.
    unsafe {
        call!(cuMemPoolGetAttribute(
            pool,
            attribute,
            (&raw mut value).cast()
        ))
    }
    .map(|()| value as usize)
}

pub(super) fn location(device: Device) -> sys::CUmemLocation {
    sys::CUmemLocation {
        type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
        id: device.ordinal() as i32,
    }
}

pub(crate) fn read_write(device: Device) -> sys::CUmemAccessDesc {
    sys::CUmemAccessDesc {
        location: location(device),
        flags: sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
    }
}
