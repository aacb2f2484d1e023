//! Streams and host functions.

use std::ffi::{c_int, c_uint, c_void};
use std::ops::RangeInclusive;

use cuda_sys::{CUcontext, CUgreenCtx, CUhostFn, CUresult, CUstream};

use super::{Out, given};
use crate::call::Call;
use crate::green::as_context;
use crate::past::Past;
use crate::table::{Status, require, valid};
use crate::work::{HostFunction, Work};

pub(super) const PRIORITIES: RangeInclusive<c_int> = -5..=0;

fn create(call: &mut Call, flags: c_uint, priority: c_int) -> Status<CUstream> {
    let (context, _) = call.current()?;
    valid(flags <= 1)?;
    let priority = priority.clamp(*PRIORITIES.start(), *PRIORITIES.end());
    let stream = call.create_stream(context, flags == 0, priority);
    call.streams[stream].green = call.current_green();
    Ok(stream)
}

/// What a query or a synchronise waits for, and on which device.
fn outstanding(call: &mut Call, stream: CUstream) -> Status<(Past, usize)> {
    let stream = call.unblocked_stream(stream)?;
    call.forbid_capturing(stream)?;
    call.forbid_during_capture()?;
    let past = if call.is_legacy(stream) {
        call.frontier(stream)?
    } else {
        call.streams[stream].past.clone()
    };
    Ok((past, call.streams[stream].device))
}

calls!(
    fn cuStreamCreate(call: &mut Call, stream: Out<CUstream>, flags: c_uint) -> Status {
        stream.make(|| create(call, flags, 0))
    }

    fn cuStreamCreateWithPriority(
        call: &mut Call,
        stream: Out<CUstream>,
        flags: c_uint,
        priority: c_int,
    ) -> Status {
        stream.make(|| create(call, flags, priority))
    }

    fn cuStreamDestroy_v2(call: &mut Call, stream: CUstream) -> Status {
        let stream = call.stream(stream)?;
        require(
            !call.streams[stream].implicit,
            CUresult::CUDA_ERROR_INVALID_HANDLE,
        )?;
        if call
            .captures
            .values()
            .any(|capture| capture.origin == stream)
        {
            // The capture ends with the stream that began it, and yields nothing.
            let _ = call
                .end_capture(stream)
                .and_then(|graph| call.destroy_graph(graph));
        }
        call.streams.remove(stream).map(drop)
    }

    fn cuStreamQuery(call: &mut Call, stream: CUstream) -> Status {
        let (past, device) = outstanding(call, stream)?;
        call.poll(&past, device)
    }

    fn cuStreamSynchronize(call: &mut Call, stream: CUstream) -> Status {
        let (past, device) = outstanding(call, stream)?;
        call.synchronize(&past, device)
    }

    fn cuStreamGetCtx(call: &mut Call, stream: CUstream, context: Out<CUcontext>) -> Status {
        let stream = call.stream(stream)?;
        let converted = call.green_of(stream).map(as_context);
        context.set(converted.unwrap_or(call.streams[stream].context))
    }

    fn cuStreamGetCtx_v2(
        call: &mut Call,
        stream: CUstream,
        context: Out<CUcontext>,
        green: Out<CUgreenCtx>,
    ) -> Status {
        let stream = call.stream(stream)?;
        context.set_optional(call.streams[stream].context);
        green.set_optional(call.green_of(stream).unwrap_or_default());
        Ok(())
    }

    fn cuStreamGetGreenCtx(call: &mut Call, stream: CUstream, green: Out<CUgreenCtx>) -> Status {
        let stream = call.stream(stream)?;
        green.set(call.green_of(stream).unwrap_or_default())
    }

    fn cuStreamGetId(call: &mut Call, stream: CUstream, id: Out<u64>) -> Status {
        let stream = call.stream(stream)?;
        call.forbid_capturing(stream)?;
        id.set(call.streams[stream].id)
    }

    fn cuStreamGetPriority(call: &mut Call, stream: CUstream, priority: Out<c_int>) -> Status {
        let stream = call.stream(stream)?;
        priority.set(call.streams[stream].priority)
    }

    fn cuStreamGetFlags(call: &mut Call, stream: CUstream, flags: Out<c_uint>) -> Status {
        let stream = call.stream(stream)?;
        flags.set((!call.streams[stream].blocking).into())
    }

    fn cuLaunchHostFunc(
        call: &mut Call,
        stream: CUstream,
        function: CUhostFn,
        data: *mut c_void,
    ) -> Status {
        let stream = call.stream_with_room(stream)?;
        // SAFETY: the caller gives a function for the driver to call with `data`.
        let function = unsafe { HostFunction::new(given(function)?, data) };
        call.submit(stream, Work::Host(function))
    }
);
