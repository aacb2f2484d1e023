//! The driver's virtual memory: addresses, memory, and mappings between the two.
//!
//! Everything here must be dropped where the driver may be called, with no work left on it.

use std::ops::Range;

use super::pool::location;
use crate::context::Context;
use crate::device::Device;
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::current::RawContext;
use crate::runtime::failure::log_failure;
use crate::runtime::table::call;
use crate::sys::{
    self, CUdevice_attribute, CUdeviceptr, CUmemAccessDesc, CUmemAllocationHandleType,
};

/// Device memory that has no address. A mapping keeps it after this is dropped.
pub(crate) struct Physical {
    context: RawContext,
    pub(crate) handle: sys::CUmemGenericAllocationHandle,
}

impl Physical {
    /// `bytes` is a multiple of the granularity. The context must be current.
    pub(crate) fn new(
        context: &Context,
        bytes: usize,
        exported_as: CUmemAllocationHandleType,
    ) -> Result<Self> {
        let (properties, mut handle) = (properties(context.device(), exported_as), 0);
        // SAFETY: `handle` is writable.
        unsafe { call!(cuMemCreate(&mut handle, bytes, &properties, 0)) }?;
        Ok(Self::adopt(context, handle))
    }

    pub(super) fn adopt(context: &Context, handle: sys::CUmemGenericAllocationHandle) -> Self {
        Self {
            context: context.raw(),
            handle,
        }
    }
}

impl Drop for Physical {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        (self.context).release_or_log("device memory", || unsafe {
            call!(cuMemRelease(self.handle))
        });
    }
}

/// Addresses whose start is mapped, piece by piece. Its methods need the context current.
pub(crate) struct Reservation {
    pub(crate) context: Context,
    pub(crate) address: CUdeviceptr,
    pub(crate) bytes: usize,
    pub(crate) granularity: usize,
    /// In order, and with no gaps but those from [`unmap_where`](Self::unmap_where).
    pieces: Vec<Range<usize>>,
}

pub(crate) const PRIVATE: CUmemAllocationHandleType =
    CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE;

impl Reservation {
    /// At least `bytes` of addresses, for memory that is `exported_as` this.
    pub(crate) fn new(
        context: &Context,
        bytes: usize,
        exported_as: CUmemAllocationHandleType,
    ) -> Result<Self> {
        let (granularity, mut address) = (granularity(context.device(), exported_as)?, 0);
        let bytes = bytes.max(1).next_multiple_of(granularity);
        // SAFETY: `address` is writable, and the size is a multiple of the granularity, and so of the page size.
        unsafe { call!(cuMemAddressReserve(&mut address, bytes, granularity, 0, 0)) }?;
        Ok(Self {
            context: context.clone(),
            address,
            bytes,
            granularity,
            pieces: Vec::new(),
        })
    }

    /// Where the last piece ends.
    pub(crate) fn mapped(&self) -> usize {
        self.pieces.last().map_or(0, |piece| piece.end)
    }

    /// How much memory the pieces have.
    pub(super) fn held(&self) -> usize {
        self.pieces.iter().map(Range::len).sum()
    }

    /// Maps all of `memory`, which has these `bytes`, after the last piece.
    pub(crate) fn push(
        &mut self,
        memory: &Physical,
        bytes: usize,
        access: &[CUmemAccessDesc],
    ) -> Result<()> {
        assert!(bytes <= self.bytes - self.mapped());
        let start = self.address + self.mapped() as u64;
        // SAFETY: the range is reserved, aligned and not mapped yet.
        unsafe {
            call!(cuMemMap(start, bytes, 0, memory.handle, 0))?;
            call!(cuMemSetAccess(start, bytes, access.as_ptr(), access.len()))
                .inspect_err(|_| log_failure("device memory", call!(cuMemUnmap(start, bytes))))?;
        }
        self.pieces.push(self.mapped()..self.mapped() + bytes);
        Ok(())
    }

    /// Unmaps the pieces that lie wholly past the first `bytes`. That waits for no kernel.
    ///
    /// # Safety
    /// No work may be left on them.
    pub(crate) unsafe fn truncate(&mut self, bytes: usize) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { self.unmap_where(|piece| piece.start >= bytes) }
    }

    /// Unmaps the pieces for which `is_unused` holds, from the last.
    ///
    /// # Safety
    /// No work may be left on them.
    pub(super) unsafe fn unmap_where(
        &mut self,
        is_unused: impl Fn(&Range<usize>) -> bool,
    ) -> Result<()> {
        for index in (0..self.pieces.len()).rev() {
            let piece = &self.pieces[index];
            if is_unused(piece) {
                // SAFETY: this is one of our mappings, and the caller vouches for the rest.
                unsafe { call!(cuMemUnmap(self.address + piece.start as u64, piece.len())) }?;
                self.pieces.remove(index);
            }
        }
        Ok(())
    }

    /// Gives one more device access to what is mapped.
    pub(super) fn grant(&self, access: CUmemAccessDesc) -> Result<()> {
        for run in self.pieces.chunk_by(|one, next| one.end == next.start) {
            let (start, end) = (run[0].start, run[run.len() - 1].end);
            // SAFETY: the range is mapped, and there is one description.
            unsafe {
                call!(cuMemSetAccess(
                    self.address + start as u64,
                    end - start,
                    &access,
                    1
                ))
            }?;
        }
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: no work is left, and the addresses are ours, with nothing mapped by the time they are freed.
        self.context
            .raw()
            .release_or_log("device memory", || unsafe {
                self.truncate(0)?;
                call!(cuMemAddressFree(self.address, self.bytes))
            });
    }
}

/// What sizes and addresses have to be multiples of.
pub(crate) fn granularity(device: Device, exported_as: CUmemAllocationHandleType) -> Result<usize> {
    if device
        .attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)?
        == 0
    {
        let reason = "that needs virtual memory management, which this device or its driver lacks";
        return Err(Error::new(ErrorKind::Unsupported, reason));
    }
    let minimum = sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
    let mut granularity = 0;
    // SAFETY: `granularity` is writable.
    unsafe {
        call!(cuMemGetAllocationGranularity(
            &mut granularity,
            &properties(device, exported_as),
            minimum
        ))
    }?;
    Ok(granularity)
}

fn properties(device: Device, exported_as: CUmemAllocationHandleType) -> sys::CUmemAllocationProp {
    sys::CUmemAllocationProp {
        type_: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
        requestedHandleTypes: exported_as,
        location: location(device),
        ..Default::default()
    }
}
