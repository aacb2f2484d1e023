//! Device memory with nothing mapped around it.

use crate::alloc::mapping::{PRIVATE, Physical, granularity};
use crate::alloc::pool::read_write;
use crate::context::Context;
use crate::error::Result;
use crate::runtime::current::RawContext;
use crate::runtime::table::call;
use crate::sys::{CUdeviceptr, CUmemAccess_flags as Access, CUmemAccessDesc};

/// How far a stray access can go and still be sure to fault. It is a multiple of any granularity.
const GUARD: u64 = 256 << 20;

/// One allocation, mapped twice: a guard, the writable mapping, a guard, the read-only one, and a guard.
///
/// It is kept by its context, and so unlike a `Reservation` does not hold that. It must be dropped where the
/// driver may be called, with no work left on it.
pub(super) struct Slot {
    context: RawContext,
    reserved: CUdeviceptr,
    pub(super) bytes: u64,
    mappings: usize,
}

impl Slot {
    /// Has at least `bytes`. The context must be current.
    pub(super) fn new(context: &Context, bytes: u64) -> Result<Self> {
        let grain = granularity(context.device(), PRIVATE)?;
        let (bytes, mut reserved) = (bytes.max(1).next_multiple_of(grain as u64), 0);
        let memory = Physical::new(context, bytes as usize, PRIVATE)?;
        let extent = extent(bytes);
        // SAFETY: `reserved` is writable, and the size is a multiple of the granularity.
        unsafe { call!(cuMemAddressReserve(&mut reserved, extent, grain, 0, 0)) }?;
        let mut slot = Self {
            context: context.raw(),
            reserved,
            bytes,
            mappings: 0,
        };
        for (start, flags) in [
            (slot.writable(), Access::CU_MEM_ACCESS_FLAGS_PROT_READWRITE),
            (slot.read_only(), Access::CU_MEM_ACCESS_FLAGS_PROT_READ),
        ] {
            let access = CUmemAccessDesc {
                flags,
                ..read_write(context.device())
            };
            // SAFETY: the range is reserved, aligned and not mapped yet, and there is one description.
            unsafe {
                call!(cuMemMap(start, bytes as usize, 0, memory.handle, 0))?;
                slot.mappings += 1;
                call!(cuMemSetAccess(start, bytes as usize, &access, 1))?;
            }
        }
        Ok(slot)
    }

    pub(super) fn writable(&self) -> CUdeviceptr {
        self.reserved + GUARD
    }

    pub(super) fn read_only(&self) -> CUdeviceptr {
        self.writable() + self.bytes + GUARD
    }
}

fn extent(bytes: u64) -> usize {
    (2 * bytes + 3 * GUARD) as usize
}

impl Drop for Slot {
    fn drop(&mut self) {
        // SAFETY: no work is left, and the mappings and the addresses are ours.
        self.context.release_or_log("device memory", || unsafe {
            for &start in &[self.writable(), self.read_only()][..self.mappings] {
                call!(cuMemUnmap(start, self.bytes as usize))?;
            }
            call!(cuMemAddressFree(self.reserved, extent(self.bytes)))
        });
    }
}
