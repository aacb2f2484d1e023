//! One allocation by the driver.

use crate::error::Result;
use crate::runtime::table::call;
use crate::sys::{self, CUdeviceptr};

#[derive(Clone, Copy, Default)]
pub(super) struct Block {
    pub(super) address: CUdeviceptr,
    pub(super) bytes: usize,
    pub(super) origin: Origin,
}

/// Which of the driver's allocators a block is from.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Origin {
    DevicePool,
    HostPool,
    /// `cuMemAlloc`, where there is no pool.
    Plain,
    /// `cuMemHostAlloc`, whose memory every context can copy with.
    #[default]
    Pinned,
    WriteCombined,
}

impl Origin {
    /// If not, freeing it stalls every thread behind running kernels.
    pub(super) fn is_pool(self) -> bool {
        matches!(self, Self::DevicePool | Self::HostPool)
    }

    pub(super) fn is_on_host(self) -> bool {
        !matches!(self, Self::DevicePool | Self::Plain)
    }

    /// The size of the block for `bytes`. A device pool splits and joins blocks cheaply. Any other memory is rounded up
    /// by at most an eighth, so that a parked block serves sizes that vary.
    pub(super) fn block_size(self, bytes: usize) -> usize {
        bytes.next_multiple_of(match self {
            Self::DevicePool => 512,
            _ => (bytes.next_power_of_two() / 16).clamp(512, 16 << 20),
        })
    }
}

impl Block {
    /// Allocates with no pool. The context must be current.
    pub(super) fn allocate(origin: Origin, bytes: usize) -> Result<Self> {
        debug_assert!(!origin.is_pool());
        let (mut address, mut pointer) = (0, std::ptr::null_mut());
        let mut flags = sys::CU_MEMHOSTALLOC_PORTABLE;
        if origin == Origin::WriteCombined {
            flags |= sys::CU_MEMHOSTALLOC_WRITECOMBINED;
        }
        // SAFETY: both outputs are writable.
        unsafe {
            if origin.is_on_host() {
                call!(cuMemHostAlloc(&mut pointer, bytes, flags))?;
                address = pointer.expose_provenance() as u64;
            } else {
                call!(cuMemAlloc_v2(&mut address, bytes))?;
            }
        }
        Ok(Self {
            address,
            bytes,
            origin,
        })
    }

    /// # Safety
    /// The block must be ours, with no work left on it, and the context current.
    pub(super) unsafe fn free(self) -> Result<()> {
        let pointer = std::ptr::with_exposed_provenance_mut(self.address as usize);
        // SAFETY: passed on from the caller.
        unsafe {
            match self.origin {
                // For a pool's memory the driver promises not to wait, so this needs no stream and may hold a lock.
                Origin::DevicePool | Origin::HostPool => call!(check, cuMemFree_v2(self.address)),
                Origin::Plain => call!(cuMemFree_v2(self.address)),
                Origin::Pinned | Origin::WriteCombined => call!(cuMemFreeHost(pointer)),
            }
        }
    }
}
