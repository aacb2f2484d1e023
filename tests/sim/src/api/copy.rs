//! Copies.

use std::ffi::c_void;

use cuda_sys::{CUDA_MEMCPY2D, CUDA_MEMCPY3D_PEER, CUcontext, CUdeviceptr, CUmemorytype, CUstream};

use super::given;
use crate::call::Call;
use crate::memory::{AddressSpace, Region};
use crate::table::{Status, valid};
use crate::work::{Rows, Transfer, Work};

const HOST: CUmemorytype = CUmemorytype::CU_MEMORYTYPE_HOST;
pub(super) const DEVICE: CUmemorytype = CUmemorytype::CU_MEMORYTYPE_DEVICE;
const UNIFIED: CUmemorytype = CUmemorytype::CU_MEMORYTYPE_UNIFIED;

/// A pageable upload larger than this waits for its stream.
const STAGING_BYTES: u64 = 1 << 20;
/// A pinned source no larger than this is watched for changes until its copy runs.
const WATCHED_BYTES: u64 = 1 << 16;

/// One side of a copy as the caller describes it: the kind of memory, the address and the pitch.
#[derive(Clone, Copy)]
pub(super) struct Side(pub CUmemorytype, pub u64, pub u64);

pub(super) fn rows(
    call: &mut Call,
    Side(kind, address, pitch): Side,
    width: u64,
    height: u64,
) -> Status<Rows> {
    valid(height == 1 || width <= pitch && pitch <= i32::MAX as u64)?;
    let extent = given(
        pitch
            .checked_mul(height - 1)
            .and_then(|rows| rows.checked_add(width)),
    )?;
    let on_device = AddressSpace::is_device(address);
    valid(address != 0 && !(kind == HOST && on_device))?;
    let pageable = kind != DEVICE && !on_device && call.memory.region(address).is_none();
    if !pageable && let Err(bad) = call.memory.check_held(address, extent) {
        return Err(call.refuse_access(&bad));
    }
    Ok(Rows {
        address,
        pitch,
        pageable,
    })
}

/// An ordinary copy, which runs on the stream's device.
///
/// # Safety
///
/// A side in host memory must be valid for as long as the driver's documentation asks.
unsafe fn copy(
    call: &mut Call,
    stream: CUstream,
    to: Side,
    from: Side,
    width: u64,
    height: u64,
) -> Status {
    let stream = call.stream_with_room(stream)?;
    if width == 0 || height == 0 {
        return Ok(());
    }
    let (to, from) = (
        rows(call, to, width, height)?,
        rows(call, from, width, height)?,
    );
    let device = call.streams[stream].device;
    for (side, write) in [(to, true), (from, false)] {
        let range = side.address..side.address + side.pitch * (height - 1) + width;
        if let Err(bad) = call.memory.check_copyable(range, device, write) {
            return Err(call.refuse_access(&bad));
        }
    }
    // SAFETY: by this function's contract.
    unsafe { queue(call, stream, to, from, width, height) }
}

/// A copy between device memory of the contexts that it names, which needs no access to either.
fn copy_between(
    call: &mut Call,
    stream: CUstream,
    to: (Side, CUcontext),
    from: (Side, CUcontext),
    width: u64,
    height: u64,
) -> Status {
    let stream = call.stream_with_room(stream)?;
    // Unlike the other copies, this one has no graph node of its own to be captured as.
    call.forbid_capturing(stream)?;
    if width == 0 || height == 0 {
        return Ok(());
    }
    let mut end = |(side, context): (Side, CUcontext)| {
        if side.0 != DEVICE {
            return Err(call.unsupported("peer copies of anything but device memory"));
        }
        let (device, rows) = (call.usable(context)?, rows(call, side, width, height)?);
        valid(given(call.memory.region(rows.address))?.device == device).map(|()| rows)
    };
    let (to, from) = (end(to)?, end(from)?);
    // SAFETY: neither side is pageable, so both have been checked.
    unsafe { queue(call, stream, to, from, width, height) }
}

/// # Safety
///
/// As for [`copy`].
unsafe fn queue(
    call: &mut Call,
    stream: CUstream,
    to: Rows,
    from: Rows,
    width: u64,
    height: u64,
) -> Status {
    let mut transfer = Transfer {
        to,
        from,
        width,
        height,
        snapshot: None,
    };
    if call.streams[stream].capturing.is_some() {
        return call.submit(stream, Work::Copy(transfer));
    }
    let is_host = |side: Rows| {
        side.pageable
            || call
                .memory
                .region(side.address)
                .is_some_and(Region::is_host)
    };
    let synchronous = to.pageable || is_host(to) && is_host(from);
    let watched =
        is_host(from) && width * height <= WATCHED_BYTES && call.in_host_function.is_empty();
    let staged = from.pageable && call.config.stages_pageable;
    if staged || watched && !from.pageable {
        transfer.take_snapshot(&call.memory);
    }
    let earlier = call.frontier(stream)?;
    call.submit(stream, Work::Copy(transfer))?;
    if synchronous {
        let (past, device) = (
            call.streams[stream].past.clone(),
            call.streams[stream].device,
        );
        call.synchronize(&past, device)
    } else if staged && width * height > STAGING_BYTES {
        call.stall(&earlier)
    } else {
        Ok(())
    }
}

fn host(pointer: *const c_void) -> Side {
    Side(HOST, pointer.expose_provenance() as u64, 0)
}

pub(super) fn device(address: CUdeviceptr) -> Side {
    Side(DEVICE, address, 0)
}

fn corner(
    kind: CUmemorytype,
    pointer: *const c_void,
    address: u64,
    [x, y, pitch]: [usize; 3],
) -> Status<Side> {
    valid(matches!(kind, HOST | DEVICE | UNIFIED))?;
    let base = if kind == HOST {
        host(pointer).1
    } else {
        address
    };
    let offset = given(y.checked_mul(pitch).and_then(|rows| rows.checked_add(x)))?;
    Ok(Side(
        kind,
        given(base.checked_add(offset as u64))?,
        pitch as u64,
    ))
}

calls!(
    fn cuMemcpyHtoDAsync_v2(
        call: &mut Call,
        to: CUdeviceptr,
        from: *const c_void,
        size: u64,
        stream: CUstream,
    ) -> Status {
        // SAFETY: the caller vouches for its source.
        unsafe { copy(call, stream, device(to), host(from), size, 1) }
    }

    fn cuMemcpyDtoHAsync_v2(
        call: &mut Call,
        to: *mut c_void,
        from: CUdeviceptr,
        size: u64,
        stream: CUstream,
    ) -> Status {
        // SAFETY: the caller vouches for its destination.
        unsafe { copy(call, stream, host(to), device(from), size, 1) }
    }

    fn cuMemcpyDtoDAsync_v2(
        call: &mut Call,
        to: CUdeviceptr,
        from: CUdeviceptr,
        size: u64,
        stream: CUstream,
    ) -> Status {
        // SAFETY: neither side can be pageable, so both are checked.
        unsafe { copy(call, stream, device(to), device(from), size, 1) }
    }

    fn cuMemcpyAsync(
        call: &mut Call,
        to: CUdeviceptr,
        from: CUdeviceptr,
        size: u64,
        stream: CUstream,
    ) -> Status {
        // SAFETY: the caller vouches for each side that is in host memory.
        unsafe {
            copy(
                call,
                stream,
                Side(UNIFIED, to, 0),
                Side(UNIFIED, from, 0),
                size,
                1,
            )
        }
    }

    fn cuMemcpyPeerAsync(
        call: &mut Call,
        to: CUdeviceptr,
        to_context: CUcontext,
        from: CUdeviceptr,
        from_context: CUcontext,
        size: u64,
        stream: CUstream,
    ) -> Status {
        let (to, from) = ((device(to), to_context), (device(from), from_context));
        copy_between(call, stream, to, from, size, 1)
    }

    fn cuMemcpy3DPeerAsync(
        call: &mut Call,
        plan: Option<&CUDA_MEMCPY3D_PEER>,
        stream: CUstream,
    ) -> Status {
        let p = given(plan)?;
        if (p.Depth, p.srcZ, p.dstZ) != (1, 0, 0) {
            return Err(call.unsupported("copies of more than the first plane"));
        }
        let to = corner(
            p.dstMemoryType,
            p.dstHost,
            p.dstDevice,
            [p.dstXInBytes, p.dstY, p.dstPitch],
        )?;
        let from = corner(
            p.srcMemoryType,
            p.srcHost,
            p.srcDevice,
            [p.srcXInBytes, p.srcY, p.srcPitch],
        )?;
        let (to, from) = ((to, p.dstContext), (from, p.srcContext));
        let (width, height) = (p.WidthInBytes as u64, p.Height as u64);
        copy_between(call, stream, to, from, width, height)
    }

    fn cuMemcpy2DAsync_v2(
        call: &mut Call,
        plan: Option<&CUDA_MEMCPY2D>,
        stream: CUstream,
    ) -> Status {
        let p = given(plan)?;
        let to = corner(
            p.dstMemoryType,
            p.dstHost,
            p.dstDevice,
            [p.dstXInBytes, p.dstY, p.dstPitch],
        )?;
        let from = corner(
            p.srcMemoryType,
            p.srcHost,
            p.srcDevice,
            [p.srcXInBytes, p.srcY, p.srcPitch],
        )?;
        // SAFETY: the caller vouches for each side that is in host memory.
        unsafe {
            copy(
                call,
                stream,
                to,
                from,
                p.WidthInBytes as u64,
                p.Height as u64,
            )
        }
    }
);
