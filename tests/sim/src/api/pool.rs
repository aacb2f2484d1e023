//! Memory pools and stream-ordered allocation.

use cuda_sys::{
    CUdevice, CUdeviceptr, CUmemAccess_flags, CUmemAccessDesc, CUmemAllocationType, CUmemLocation,
    CUmemLocationType, CUmemPool_attribute as Attribute, CUmemPoolProps, CUmemoryPool, CUresult,
    CUstream,
};

use super::{Out, array, given};
use crate::call::Call;
use crate::memory::{Kind, Pool};
use crate::past::Past;
use crate::table::{Status, require, valid};
use crate::work::Work;

fn require_pools(call: &Call) -> Status {
    require(call.config.pools, CUresult::CUDA_ERROR_NOT_SUPPORTED)
}

pub(super) fn device_at(call: &Call, location: CUmemLocation) -> Status<usize> {
    valid(location.type_ == CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE)?;
    call.device(location.id)
}

/// Applies `grants` to the masks of the devices that can reach memory on `owner`, and that cannot
/// write it.
pub(super) fn grant(
    call: &Call,
    owner: usize,
    grants: &[CUmemAccessDesc],
    (mut devices, mut read_only): (u64, u64),
) -> Status<(u64, u64)> {
    for grant in grants {
        let device = device_at(call, grant.location)?;
        require(
            device == owner || call.config.peer_access,
            CUresult::CUDA_ERROR_INVALID_DEVICE,
        )?;
        let set = |mask: u64, on: bool| mask & !(1 << device) | u64::from(on) << device;
        devices = set(
            devices,
            grant.flags != CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_NONE,
        );
        read_only = set(
            read_only,
            grant.flags == CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READ,
        );
    }
    Ok((devices, read_only))
}

fn default_pool(call: &mut Call, device: usize) -> Status<CUmemoryPool> {
    require_pools(call)?;
    let pool = call.devices[device].default_pool;
    let pool = pool.unwrap_or_else(|| call.pools.insert(Pool::new(Some(device), true)));
    call.devices[device].default_pool = Some(pool);
    Ok(pool)
}

fn allocate(
    call: &mut Call,
    pool: CUmemoryPool,
    stream: CUstream,
    size: u64,
) -> Status<CUdeviceptr> {
    call.pool(pool)?;
    if call.streams[stream].capturing.is_some() {
        return Err(call.unsupported("allocation nodes in graphs"));
    }
    call.forbid_during_capture()?;
    if size == 0 {
        Ok(0)
    } else {
        call.allocate_from(pool, stream, size)
    }
}

calls!(
    fn cuMemPoolCreate(
        call: &mut Call,
        pool: Out<CUmemoryPool>,
        properties: Option<&CUmemPoolProps>,
    ) -> Status {
        require_pools(call)?;
        let properties = given(properties)?;
        valid(properties.allocType == CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED)?;
        let location = properties.location;
        let device = if location.type_ == CUmemLocationType::CU_MEM_LOCATION_TYPE_HOST_NUMA {
            valid(call.config.has_host_pools() && location.id == 0).map(|()| None)?
        } else {
            Some(device_at(call, location)?)
        };
        device.map_or(Ok(()), |device| call.healthy(device))?;
        call.forbid_during_capture()?;
        if properties.maxSize != 0 {
            return Err(call.unsupported("pools with a size limit"));
        }
        pool.make(|| Ok(call.pools.insert(Pool::new(device, false))))
    }

    fn cuMemPoolDestroy(call: &mut Call, pool: CUmemoryPool) -> Status {
        valid(!call.pool(pool)?.is_default)?;
        call.forbid_during_capture()?;
        call.pools[pool].destroyed = true;
        call.wind_up(pool);
        Ok(())
    }

    fn cuDeviceGetDefaultMemPool(
        call: &mut Call,
        pool: Out<CUmemoryPool>,
        device: CUdevice,
    ) -> Status {
        let device = call.device(device)?;
        pool.make(|| default_pool(call, device))
    }

    fn cuMemPoolSetAttribute(
        call: &mut Call,
        pool: CUmemoryPool,
        attribute: Attribute,
        value: *const u64,
    ) -> Status {
        let pool = call.pool(pool)?;
        // SAFETY: it is read only for attributes whose values have 64 bits.
        let value = || given(unsafe { value.as_ref() }.copied());
        let usage = match attribute {
            Attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD => {
                return value().map(|bytes| pool.threshold = bytes);
            }
            Attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH => &mut pool.reserved,
            Attribute::CU_MEMPOOL_ATTR_USED_MEM_HIGH => &mut pool.used,
            _ => return Err(call.unsupported(format_args!("setting {attribute:?}"))),
        };
        valid(value()? == 0)?;
        usage.peak = usage.current;
        Ok(())
    }

    fn cuMemPoolGetAttribute(
        call: &mut Call,
        pool: CUmemoryPool,
        attribute: Attribute,
        value: Out<u64>,
    ) -> Status {
        let pool = call.pool(pool)?;
        value.set(match attribute {
            Attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD => pool.threshold,
            Attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT => pool.reserved.current,
            Attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH => pool.reserved.peak,
            Attribute::CU_MEMPOOL_ATTR_USED_MEM_CURRENT => pool.used.current,
            Attribute::CU_MEMPOOL_ATTR_USED_MEM_HIGH => pool.used.peak,
            _ => return Err(call.unsupported(format_args!("{attribute:?}"))),
        })
    }

    fn cuMemPoolTrimTo(call: &mut Call, pool: CUmemoryPool, keep: u64) -> Status {
        call.pool(pool)?;
        call.forbid_during_capture()?;
        call.trim(pool, keep, &Past::default());
        Ok(())
    }

    fn cuMemPoolSetAccess(
        call: &mut Call,
        pool: CUmemoryPool,
        grants: *const CUmemAccessDesc,
        count: usize,
    ) -> Status {
        let Pool {
            device, devices, ..
        } = *call.pool(pool)?;
        // SAFETY: the caller passes `count` descriptors.
        let grants = unsafe { array(grants, count) }?;
        let mut rights = (devices, 0);
        for one in grants.chunks(1) {
            // Every device can be given the host's memory, as if it were its own.
            let owner = device.map_or_else(|| device_at(call, one[0].location), Ok)?;
            rights = grant(call, owner, one, rights)?;
        }
        let (devices, read_only) = rights;
        valid(read_only == 0 && device.is_none_or(|device| devices >> device & 1 == 1))?;
        call.pools[pool].devices = devices;
        for region in call
            .memory
            .regions_mut()
            .filter(|region| region.kind == Kind::Pool(pool))
        {
            region.devices = devices;
        }
        Ok(())
    }

    fn cuMemAllocFromPoolAsync(
        call: &mut Call,
        address: Out<CUdeviceptr>,
        size: u64,
        pool: CUmemoryPool,
        stream: CUstream,
    ) -> Status {
        let stream = call.unblocked_stream(stream)?;
        address.make(|| allocate(call, pool, stream, size))
    }

    fn cuMemAllocAsync(
        call: &mut Call,
        address: Out<CUdeviceptr>,
        size: u64,
        stream: CUstream,
    ) -> Status {
        let stream = call.unblocked_stream(stream)?;
        let device = call.streams[stream].device;
        let pool = default_pool(call, device)?;
        address.make(|| allocate(call, pool, stream, size))
    }

    fn cuMemFreeAsync(call: &mut Call, start: CUdeviceptr, stream: CUstream) -> Status {
        let stream = call.unblocked_stream(stream)?;
        require_pools(call)?;
        if start == 0 {
            return Ok(());
        }
        valid(call.streams[stream].capturing.is_none())?;
        call.forbid_during_capture()?;
        call.freeable(start, |kind| matches!(kind, Kind::Plain | Kind::Pool(_)))?;
        let free = call.queue.next_id();
        call.submit(stream, Work::Free { start })?;
        call.give_back(start, Some(free));
        Ok(())
    }
);
