//! Virtual memory management: reserved addresses, physical allocations, and mappings between them.

use cuda_sys::{
    CUdeviceptr, CUmemAccessDesc, CUmemAllocationGranularity_flags, CUmemAllocationProp,
    CUmemAllocationType, CUresult,
};

use super::allocation::release;
use super::pool::{device_at, grant};
use super::{Out, array, given};
use crate::call::Call;
use crate::memory::{Bytes, Kind, Physical, Region};
use crate::table::{Status, require, stale, valid};

const GRANULE: u64 = 2 << 20;

/// Begins a call on a range of `size` bytes.
fn begin(call: &mut Call, size: u64) -> Status {
    require(
        call.config.virtual_memory,
        CUresult::CUDA_ERROR_NOT_SUPPORTED,
    )?;
    valid(size > 0 && size.is_multiple_of(GRANULE))?;
    call.forbid_during_capture()
}

fn device_of(call: &Call, properties: Option<&CUmemAllocationProp>) -> Status<usize> {
    let properties = given(properties)?;
    valid(properties.type_ == CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED)?;
    device_at(call, properties.location)
}

fn physical(call: &mut Call, handle: u64) -> Status<&mut Physical> {
    let physical = call.physical.get_mut(handle)?;
    if physical.has_handle {
        Ok(physical)
    } else {
        Err(stale(handle))
    }
}

/// The start and size of the reservation that `address` is in.
pub(super) fn reservation(call: &Call, address: u64) -> Option<(u64, u64)> {
    let (&start, &size) = call.reservations.range(..=address).next_back()?;
    (address - start < size).then_some((start, size))
}

/// The starts of the mappings that make up a range exactly.
fn mappings(call: &Call, start: u64, size: u64) -> Status<Vec<u64>> {
    let (mut starts, mut covered) = (Vec::new(), 0);
    while covered < size {
        let region = given(call.memory.region(start + covered))?;
        valid(region.start == start + covered && matches!(region.kind, Kind::Mapped(_)))?;
        starts.push(region.start);
        covered += region.capacity;
    }
    valid(covered == size).map(|()| starts)
}

calls!(
    fn cuMemGetAllocationGranularity(
        call: &mut Call,
        granularity: Out<u64>,
        properties: Option<&CUmemAllocationProp>,
        _option: CUmemAllocationGranularity_flags,
    ) -> Status {
        require(
            call.config.virtual_memory,
            CUresult::CUDA_ERROR_NOT_SUPPORTED,
        )?;
        device_of(call, properties)?;
        granularity.set(GRANULE)
    }

    fn cuMemAddressReserve(
        call: &mut Call,
        address: Out<CUdeviceptr>,
        size: u64,
        align: u64,
        _hint: CUdeviceptr,
        flags: u64,
    ) -> Status {
        begin(call, size)?;
        valid(flags == 0 && (align == 0 || align.is_power_of_two()))?;
        require(size < 1 << 47, CUresult::CUDA_ERROR_OUT_OF_MEMORY)?;
        address.make(|| {
            let start = call.memory.reserve(size, align.max(GRANULE))?;
            call.reservations.insert(start, size);
            Ok(start)
        })
    }

    fn cuMemAddressFree(call: &mut Call, start: CUdeviceptr, size: u64) -> Status {
        begin(call, size)?;
        valid(reservation(call, start) == Some((start, size)))?;
        valid(!call.memory.overlaps(start..start + size))?;
        call.reservations.remove(&start);
        Ok(())
    }

    fn cuMemCreate(
        call: &mut Call,
        handle: Out<u64>,
        size: u64,
        properties: Option<&CUmemAllocationProp>,
        flags: u64,
    ) -> Status {
        begin(call, size)?;
        valid(flags == 0)?;
        let device = device_of(call, properties)?;
        call.healthy(device)?;
        handle.make(|| {
            call.charge(device, size)?;
            let bytes = Bytes::junk(size);
            Ok(call.physical.insert(Physical {
                device,
                size,
                has_handle: true,
                mapped: false,
                bytes,
            }))
        })
    }

    fn cuMemRelease(call: &mut Call, handle: u64) -> Status {
        begin(call, GRANULE)?;
        physical(call, handle)?.has_handle = false;
        call.drop_physical_if_unused(handle);
        Ok(())
    }

    fn cuMemMap(
        call: &mut Call,
        start: CUdeviceptr,
        size: u64,
        offset: u64,
        handle: u64,
        flags: u64,
    ) -> Status {
        begin(call, size)?;
        let (base, reserved) = given(reservation(call, start))?;
        valid(flags == 0 && start.is_multiple_of(GRANULE) && size <= base + reserved - start)?;
        valid(!call.memory.overlaps(start..start + size))?;
        let serial = call.serial();
        let physical = physical(call, handle)?;
        require(
            offset == 0 && size == physical.size,
            CUresult::CUDA_ERROR_NOT_SUPPORTED,
        )?;
        if std::mem::replace(&mut physical.mapped, true) {
            return Err(call.unsupported("mapping one allocation at two addresses"));
        }
        let region = Region::new(Kind::Mapped(handle), start, size, physical.device, serial);
        let bytes = std::mem::take(&mut physical.bytes);
        call.memory.insert(Region {
            devices: 0,
            bytes,
            ..region
        });
        Ok(())
    }

    fn cuMemUnmap(call: &mut Call, start: CUdeviceptr, size: u64) -> Status {
        begin(call, size)?;
        let mut starts = mappings(call, start, size)?.into_iter();
        starts.try_for_each(|start| release(call, start, |kind| matches!(kind, Kind::Mapped(_))))
    }

    fn cuMemSetAccess(
        call: &mut Call,
        start: CUdeviceptr,
        size: u64,
        grants: *const CUmemAccessDesc,
        count: usize,
    ) -> Status {
        begin(call, size)?;
        // SAFETY: the caller passes `count` descriptors.
        let grants = unsafe { array(grants, count) }?;
        for start in mappings(call, start, size)? {
            let region = given(call.memory.region(start))?;
            let masks = grant(
                call,
                region.device,
                grants,
                (region.devices, region.read_only),
            )?;
            let region = given(call.memory.region_mut(start))?;
            (region.devices, region.read_only) = masks;
        }
        Ok(())
    }
);
