//! Synchronous allocation of device and pinned memory.

use std::ffi::{c_uint, c_void};

use cuda_sys::{CU_MEMHOSTREGISTER_READ_ONLY, CUcontext, CUdeviceptr, CUresult};

use super::Out;
use crate::call::Call;
use crate::memory::{Kind, Region, allocate_pinned, host_pointer};
use crate::table::{Status, require, valid};

/// Begins a call that needs a current context and that a capture may forbid.
fn begin(call: &mut Call) -> Status<CUcontext> {
    let (context, _) = call.current()?;
    call.forbid_during_capture()?;
    Ok(context)
}

fn pin(call: &mut Call, context: CUcontext, kind: Kind, start: u64, size: u64, read_only: u64) {
    let region = Region::new(
        kind,
        start,
        size,
        call.contexts[context].device,
        call.serial(),
    );
    call.memory.insert(Region {
        context: Some(context),
        devices: u64::MAX,
        read_only,
        ..region
    });
    call.pinned.add(size);
}

/// Frees at once. Unless it is a pool's, it then waits for the device like the driver, which callers may not count on.
fn release(call: &mut Call, start: u64, wanted: fn(Kind) -> bool) -> Status {
    let region = call.freeable(start, wanted)?;
    let (span, kind, device) = (region.span(), region.kind, region.device);
    call.healthy(device)?;
    call.release_from_host(span);
    if let Kind::Pool(_) = kind {
        call.give_back(start, None);
        if let Some(region) = call.memory.region_mut(start) {
            region.live = None;
        }
        return Ok(());
    }
    for context in call.contexts.handles(|context| context.device == device) {
        let is_busy = !call.contexts[context].all_work.is_within(&call.queue.done);
        call.counts.stalls += u64::from(is_busy);
        call.stall_behind(context)?;
    }
    call.discard(start);
    Ok(())
}

calls!(
    fn cuMemAlloc_v2(call: &mut Call, address: Out<CUdeviceptr>, size: u64) -> Status {
        let context = begin(call)?;
        valid(size > 0)?;
        address.make(|| call.allocate(context, Kind::Plain, size))
    }

    fn cuMemFree_v2(call: &mut Call, address: CUdeviceptr) -> Status {
        begin(call)?;
        if address == 0 {
            return Ok(());
        }
        release(call, address, |kind| {
            matches!(kind, Kind::Plain | Kind::Pool(_))
        })
    }

    fn cuMemHostAlloc(call: &mut Call, pointer: Out<*mut u8>, size: u64, flags: c_uint) -> Status {
        let context = begin(call)?;
        valid(flags < 8)?;
        pointer.make(|| {
            if size == 0 {
                return Ok(std::ptr::null_mut());
            }
            call.check_pinnable(size)?;
            let start = allocate_pinned(size)?;
            pin(call, context, Kind::Pinned, start, size, 0);
            Ok(host_pointer(start))
        })
    }

    fn cuMemFreeHost(call: &mut Call, pointer: *mut c_void) -> Status {
        begin(call)?;
        if pointer.is_null() {
            return Ok(());
        }
        release(call, pointer.addr() as u64, |kind| kind == Kind::Pinned)
    }

    fn cuMemHostRegister_v2(
        call: &mut Call,
        pointer: *mut c_void,
        size: u64,
        flags: c_uint,
    ) -> Status {
        let context = begin(call)?;
        let start = pointer.expose_provenance() as u64;
        valid(start != 0 && size > 0 && flags < 16)?;
        let end = super::given(start.checked_add(size))?;
        require(
            !call.memory.overlaps(start..end),
            CUresult::CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
        )?;
        call.check_pinnable(size)?;
        let read_only = if flags & CU_MEMHOSTREGISTER_READ_ONLY == 0 {
            0
        } else {
            u64::MAX
        };
        pin(call, context, Kind::Registered, start, size, read_only);
        Ok(())
    }

    fn cuMemHostUnregister(call: &mut Call, pointer: *mut c_void) -> Status {
        begin(call)?;
        let start = pointer.addr() as u64;
        require(
            call.memory.region(start).is_some(),
            CUresult::CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED,
        )?;
        release(call, start, |kind| kind == Kind::Registered)
    }
);
