//! Events, and streams waiting for them.

use std::ffi::c_uint;
use std::sync::{Arc, OnceLock};

use cuda_sys::{
    CUevent, CUevent_flags, CUevent_record_flags, CUevent_wait_flags, CUresult, CUstream,
};

use super::Out;
use crate::call::Call;
use crate::graph::Action;
use crate::past::Past;
use crate::sharing::Interprocess;
use crate::stream::{Event, Frontier, Record};
use crate::table::{Status, require, valid};
use crate::work::Work;

const INVALID: CUresult = CUresult::CUDA_ERROR_INVALID_HANDLE;

/// The work that the host waits for when it asks about `event`, and the event's device.
fn awaited(call: &mut Call, event: CUevent) -> Status<(Past, usize)> {
    let device = call.usable(call.events.get(event)?.context)?;
    let past = match call.latest_record(event)? {
        Record::Never => Past::default(),
        Record::Work(past, _) => past,
        Record::Captured(Frontier { capture, .. }) => {
            valid(call.captures.contains_key(&capture))?;
            return Err(call.lose(capture, CUresult::CUDA_ERROR_CAPTURED_EVENT));
        }
    };
    call.forbid_during_capture()?;
    Ok((past, device))
}

fn time_reached(call: &mut Call, event: CUevent) -> Status<Option<u64>> {
    awaited(call, event)?;
    match &call.events[event].record {
        Record::Work(_, Some(time)) => Ok(time.get().copied()),
        _ => Err(INVALID.into()),
    }
}

fn join(call: &mut Call, stream: CUstream, theirs: Frontier) -> Status {
    let capture = super::given(call.captures.get(&theirs.capture))?;
    require(
        !capture.invalidated,
        CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
    )?;
    if call.is_legacy(stream) {
        return Err(call.lose(theirs.capture, CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT));
    }
    if let Some(ours) = call
        .capture_frontier(stream)?
        .filter(|ours| ours.capture != theirs.capture)
    {
        let code = CUresult::CUDA_ERROR_STREAM_CAPTURE_MERGE;
        call.lose(ours.capture, code);
        return Err(call.lose(theirs.capture, code));
    }
    call.join_capture(stream, theirs);
    Ok(())
}

fn record(call: &mut Call, event: CUevent, stream: CUstream, flags: c_uint) -> Status {
    let stream = call.unblocked_stream(stream)?;
    require(
        call.events.get(event)?.context == call.streams[stream].context,
        INVALID,
    )?;
    if flags == CUevent_record_flags::CU_EVENT_RECORD_EXTERNAL.0 {
        return call.capture_action(stream, Action::Record(event));
    }
    valid(flags == 0)?;
    if let Some(frontier) = call.capture_frontier(stream)? {
        // This record replaces those of other processes too.
        call.latest_record(event)?;
        call.events[event].record = Record::Captured(frontier);
        return Ok(());
    }
    let mut past = call.frontier(stream)?;
    let time = call.events[event].timed.then(|| Arc::new(OnceLock::new()));
    if let Some(time) = &time {
        call.enqueue(stream, &mut past, Work::Stamp(time.clone()));
    }
    call.publish_record(event, stream, &mut past);
    call.advance(stream, &past);
    let awaited_elsewhere = call.events[event].shared.is_some().then(|| past.clone());
    call.events[event].record = Record::Work(past, time);
    awaited_elsewhere.map_or(Ok(()), |past| call.hasten(past))
}

calls!(
    fn cuEventCreate(call: &mut Call, event: Out<CUevent>, flags: c_uint) -> Status {
        let (context, _) = call.current()?;
        valid(flags < 8)?;
        let timed = flags & CUevent_flags::CU_EVENT_DISABLE_TIMING.0 == 0;
        let is_shared = flags & CUevent_flags::CU_EVENT_INTERPROCESS.0 != 0;
        valid(!(is_shared && timed))?;
        require(
            !is_shared || call.config.shares_events(),
            CUresult::CUDA_ERROR_NOT_SUPPORTED,
        )?;
        event.make(|| {
            let shared = is_shared.then(Interprocess::create).transpose();
            let shared = shared.or(Err(CUresult::CUDA_ERROR_OPERATING_SYSTEM))?;
            Ok(call.events.insert(Event {
                context,
                timed,
                record: Record::Never,
                shared,
            }))
        })
    }

    fn cuEventDestroy_v2(call: &mut Call, event: CUevent) -> Status {
        call.usable(call.events.get(event)?.context)?;
        call.events.remove(event).map(drop)
    }

    fn cuEventRecord(call: &mut Call, event: CUevent, stream: CUstream) -> Status {
        record(call, event, stream, 0)
    }

    fn cuEventRecordWithFlags(
        call: &mut Call,
        event: CUevent,
        stream: CUstream,
        flags: c_uint,
    ) -> Status {
        record(call, event, stream, flags)
    }

    fn cuStreamWaitEvent(
        call: &mut Call,
        stream: CUstream,
        event: CUevent,
        flags: c_uint,
    ) -> Status {
        let stream = call.unblocked_stream(stream)?;
        let record = call.latest_record(event)?;
        if flags == CUevent_wait_flags::CU_EVENT_WAIT_EXTERNAL.0 {
            return call.capture_action(stream, Action::Wait(event));
        }
        valid(flags == 0)?;
        match (record, call.capture_frontier(stream)?) {
            (Record::Never, _) => Ok(()),
            (Record::Captured(theirs), _) => join(call, stream, theirs),
            (Record::Work(..), Some(ours)) => {
                Err(call.lose(ours.capture, CUresult::CUDA_ERROR_STREAM_CAPTURE_ISOLATION))
            }
            (Record::Work(mut past, _), None) => {
                past.join(&call.frontier(stream)?);
                call.advance(stream, &past);
                Ok(())
            }
        }
    }

    fn cuEventQuery(call: &mut Call, event: CUevent) -> Status {
        let (past, device) = awaited(call, event)?;
        call.poll(&past, device)
    }

    fn cuEventSynchronize(call: &mut Call, event: CUevent) -> Status {
        let (past, device) = awaited(call, event)?;
        call.synchronize(&past, device)
    }

    fn cuEventElapsedTime(
        call: &mut Call,
        milliseconds: Out<f32>,
        start: CUevent,
        end: CUevent,
    ) -> Status {
        time_reached(call, start).and(time_reached(call, end))?;
        require(
            call.events[start].context == call.events[end].context,
            INVALID,
        )?;
        for event in [end, start] {
            let (past, device) = awaited(call, event)?;
            call.poll(&past, device)?;
        }
        let times = time_reached(call, start)?.zip(time_reached(call, end)?);
        let (start, end) = times.ok_or(CUresult::CUDA_ERROR_NOT_READY)?;
        milliseconds.set(((end as f64 - start as f64) / 1e6) as f32)
    }
);
