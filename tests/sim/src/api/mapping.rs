//! Virtual memory management: reserved addresses, physical allocations, and mappings between them.

use cuda_sys::{
    CUdeviceptr, CUmemAccess_flags, CUmemAccessDesc, CUmemAllocationGranularity_flags,
    CUmemAllocationHandleType, CUmemAllocationProp, CUmemAllocationType, CUmemLocation,
    CUmemLocationType, CUresult,
};

use super::pool::{device_at, grant};
use super::sharing::check_handle_type;
use super::{Out, array, given};
use crate::call::Call;
use crate::memory::{Kind, PhysicalHandle, Region};
use crate::table::{Status, require, valid};

const GRANULE: u64 = 2 << 20;

fn supported(call: &Call) -> Status {
    require(
        call.config.virtual_memory,
        CUresult::CUDA_ERROR_NOT_SUPPORTED,
    )
}

/// Begins a call on a range of `size` bytes.
fn begin(call: &mut Call, size: u64) -> Status {
    supported(call)?;
    valid(size > 0 && size.is_multiple_of(GRANULE))?;
    call.forbid_during_capture()
}

fn device_of(call: &Call, properties: Option<&CUmemAllocationProp>) -> Status<usize> {
    let properties = given(properties)?;
    valid(properties.type_ == CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED)?;
    device_at(call, properties.location)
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
        valid(region.start == start + covered && region.kind == Kind::Mapped)?;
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
        supported(call)?;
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
        let exports_as = given(properties)?.requestedHandleTypes;
        if exports_as != CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE {
            check_handle_type(call, exports_as)?;
        }
        handle.make(|| {
            let memory = call.create_physical(device, size)?;
            Ok(call.physical.insert(PhysicalHandle {
                memory,
                exports_as,
                is_imported: false,
            }))
        })
    }

    fn cuMemRelease(call: &mut Call, handle: u64) -> Status {
        begin(call, GRANULE)?;
        let memory = call.physical.remove(handle)?.memory;
        call.release_physical(memory);
        Ok(())
    }

    fn cuMemGetAllocationPropertiesFromHandle(
        call: &mut Call,
        properties: Out<CUmemAllocationProp>,
        handle: u64,
    ) -> Status {
        supported(call)?;
        let handle = call.physical.get(handle)?;
        properties.set(CUmemAllocationProp {
            type_: CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            requestedHandleTypes: handle.exports_as,
            location: CUmemLocation {
                type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
                id: handle.memory.device as i32,
            },
            ..CUmemAllocationProp::default()
        })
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
        let physical = call.physical.get(handle)?.memory.clone();
        require(
            offset == 0 && size == physical.size,
            CUresult::CUDA_ERROR_NOT_SUPPORTED,
        )?;
        call.memory.insert(Region::mapping(start, physical));
        Ok(())
    }

    /// Waits for nothing, so work that still needs the range faults when it runs.
    fn cuMemUnmap(call: &mut Call, start: CUdeviceptr, size: u64) -> Status {
        begin(call, size)?;
        for start in mappings(call, start, size)? {
            let region = given(call.memory.region(start))?;
            let span = region.span();
            call.healthy(region.device)?;
            call.release_from_host(span);
            call.discard(start);
        }
        Ok(())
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

    fn cuMemGetAccess(
        call: &mut Call,
        flags: Out<u64>,
        location: Option<&CUmemLocation>,
        address: CUdeviceptr,
    ) -> Status {
        supported(call)?;
        let device = device_at(call, *given(location)?)?;
        let region = given(call.memory.region(address))?;
        valid(region.kind == Kind::Mapped)?;
        let rights = match [false, true].map(|write| region.allows(1 << device, write)) {
            [_, true] => CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
            [true, _] => CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READ,
            _ => CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_NONE,
        };
        flags.set(rights.0.into())
    }
);
