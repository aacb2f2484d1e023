//! A context's private stream-ordered pool, with the two streams that serve it.

use crate::device::Device;
use crate::error::Result;
use crate::runtime::current::RawContext;
use crate::runtime::failure::log_failure;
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
/// `cuCtxSynchronize`. So they wait here, keeping nothing, with the id of
/// their driver context, and each pool of that context that is dropped looks at them again.
static RETIRED: LeafMutex<Vec<(u64, CUmemoryPool)>> = LeafMutex::new(Vec::new());

/// Every method needs the context current. It must be dropped where the driver may be called and may block.
pub(super) struct Pool {
    context: RawContext,
    handle: CUmemoryPool,
    /// For frees that no user's stream can take. It may be waiting for any work.
    frees: CUstream,
    /// For allocations that are needed at once. It never waits.
    setup: CUstream,
}

impl Pool {
    /// `None` on a device without pools.
    pub(super) fn create(context: RawContext, device: Device) -> Result<Option<Self>> {
        if device.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? == 0 {
            return Ok(None);
        }
        let properties = sys::CUmemPoolProps {
            allocType: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            location: location(device),
            ..Default::default()
        };
        let mut pool = Self {
            context,
            handle: CUmemoryPool::default(),
            frees: CUstream::default(),
            setup: CUstream::default(),
        };
        // SAFETY: the outputs are writable, and the properties that we leave out must be zero.
        unsafe {
            call!(cuMemPoolCreate(&mut pool.handle, &properties))?;
            call!(cuStreamCreate(
                &mut pool.frees,
                CUstream_flags::CU_STREAM_NON_BLOCKING.0
            ))?;
            call!(cuStreamCreate(
                &mut pool.setup,
                CUstream_flags::CU_STREAM_NON_BLOCKING.0
            ))?;
        }
        // Memory that was taken over can be older than the stream that frees it.
        // SAFETY: the stream is new, and the context outlives this call.
        unsafe { Witness::of(context).inform(pool.frees) }?;
        pool.set_threshold(usize::MAX)?;
        Ok(Some(pool))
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
        Ok(address)
    }

    /// Allocates memory that any stream may use at once.
    pub(super) fn allocate_now(&self, bytes: usize) -> Result<CUdeviceptr> {
        // SAFETY: the stream is ours and never captures, and nobody has seen the memory that a failure frees.
        unsafe {
            let address = self.allocate(self.setup, bytes)?;
            call!(cuStreamSynchronize(self.setup)).inspect_err(|_| {
                log_failure("device memory", call!(cuMemFreeAsync(address, self.setup)))
            })?;
            Ok(address)
        }
    }

    pub(super) fn free_stream(&self) -> CUstream {
        self.frees
    }

    pub(super) fn set_threshold(&self, bytes: usize) -> Result<()> {
        // SAFETY: the pool is ours.
        unsafe { set_threshold(self.handle, bytes) }
    }

    /// The bytes that the pool holds and has not handed out.
    pub(super) fn idle_bytes(&self) -> Result<usize> {
        // SAFETY: the pool is ours, and both attributes are `u64`s.
        unsafe {
            let reserved = attribute(
                self.handle,
                CUmemPool_attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT,
            )?;
            Ok(reserved.saturating_sub(attribute(
                self.handle,
                CUmemPool_attribute::CU_MEMPOOL_ATTR_USED_MEM_CURRENT,
            )?))
        }
    }

    /// Waits for the frees on our own stream, and gives back all that is idle.
    pub(super) fn trim(&self) -> Result<()> {
        // SAFETY: the stream and the pool are ours.
        unsafe {
            call!(cuStreamSynchronize(self.frees))?;
            call!(cuMemPoolTrimTo(self.handle, 0))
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
        // SAFETY: the handles that are not null are ours.
        unsafe {
            for stream in [self.frees, self.setup]
                .into_iter()
                .filter(|stream| !stream.is_null())
            {
                release(&mut || call!(cuStreamSynchronize(stream)));
                release(&mut || call!(cuStreamDestroy_v2(stream)));
            }
        }
        let mut retired = RETIRED.lock();
        if !self.handle.is_null() {
            retired.push((self.context.id, self.handle));
        }
        retired.retain(|&(context, pool)| {
            if context != self.context.id {
                return true;
            }
            let mut left = false;
            // SAFETY: the pool is ours, and it leaves the list unless it is known to be still there.
            release(&mut || unsafe { destroy_if_empty(pool) }.map(|destroyed| left = !destroyed));
            left
        });
    }
}

/// # Safety
/// `pool` must be alive, and nothing may allocate from it any more.
unsafe fn destroy_if_empty(pool: CUmemoryPool) -> Result<bool> {
    // SAFETY: passed on from the caller.
    unsafe {
        set_threshold(pool, 0)?;
        call!(cuMemPoolTrimTo(pool, 0))?;
        if attribute(
            pool,
            CUmemPool_attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT,
        )? > 0
        {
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

pub(super) fn read_write(device: Device) -> sys::CUmemAccessDesc {
    sys::CUmemAccessDesc {
        location: location(device),
        flags: sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
    }
}
