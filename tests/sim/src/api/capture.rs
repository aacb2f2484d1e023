//! Beginning, steering and ending captures.

use std::ffi::c_uint;

use cuda_sys::{
    CUgraph, CUgraphNode, CUresult, CUstream, CUstreamCaptureMode as Mode,
    CUstreamCaptureStatus as CaptureStatus, CUstreamUpdateCaptureDependencies_flags as Update,
};

use super::{Out, array, given};
use crate::call::Call;
use crate::table::{Status, require, valid};

const ILLEGAL_STATE: CUresult = CUresult::CUDA_ERROR_ILLEGAL_STATE;

fn status(call: &Call, stream: CUstream) -> Status<CaptureStatus> {
    let context = call.streams[stream].context;
    let implicit = call.is_legacy(stream)
        && call
            .captures
            .values()
            .any(|capture| capture.context == context && capture.blocking);
    require(!implicit, CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)?;
    Ok(match call.capture_frontier(stream) {
        Ok(None) => CaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE,
        Ok(Some(_)) => CaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE,
        Err(_) => CaptureStatus::CU_STREAM_CAPTURE_STATUS_INVALIDATED,
    })
}

calls!(
    fn cuThreadExchangeStreamCaptureMode(call: &mut Call, mode: Option<&mut Mode>) -> Status {
        let mode = given(mode.filter(|mode| mode.name().is_some()))?;
        call.edit_thread(|thread| std::mem::swap(&mut thread.capture_mode, mode));
        Ok(())
    }

    fn cuStreamBeginCapture_v2(call: &mut Call, stream: CUstream, mode: Mode) -> Status {
        let stream = call.stream(stream)?;
        valid(mode.name().is_some())?;
        require(
            !call.is_legacy(stream),
            CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
        )?;
        require(call.streams[stream].capturing.is_none(), ILLEGAL_STATE)?;
        call.begin_capture(stream, mode);
        Ok(())
    }

    fn cuStreamEndCapture(call: &mut Call, stream: CUstream, graph: Out<CUgraph>) -> Status {
        let stream = call.stream(stream)?;
        graph.set(CUgraph::default())?;
        graph.set(call.end_capture(stream)?)
    }

    fn cuStreamIsCapturing(
        call: &mut Call,
        stream: CUstream,
        answer: Out<CaptureStatus>,
    ) -> Status {
        let stream = call.stream(stream)?;
        answer.set(status(call, stream)?)
    }

    fn cuStreamGetCaptureInfo_v2(
        call: &mut Call,
        stream: CUstream,
        answer: Out<CaptureStatus>,
        id: Out<u64>,
        graph: Out<CUgraph>,
        dependencies: Out<*const CUgraphNode>,
        count: Out<usize>,
    ) -> Status {
        let stream = call.stream(stream)?;
        answer.set(status(call, stream)?)?;
        let frontier = call.streams[stream].capturing.as_ref();
        if let Some(frontier) = frontier.filter(|at| !call.captures[&at.capture].invalidated) {
            id.set_optional(frontier.capture);
            graph.set_optional(call.captures[&frontier.capture].graph);
            let nodes = &frontier.nodes;
            dependencies.set_optional(if nodes.is_empty() {
                std::ptr::null()
            } else {
                nodes.as_ptr()
            });
            count.set_optional(nodes.len());
        }
        Ok(())
    }

    fn cuStreamUpdateCaptureDependencies(
        call: &mut Call,
        stream: CUstream,
        nodes: *const CUgraphNode,
        count: usize,
        flags: c_uint,
    ) -> Status {
        let stream = call.stream(stream)?;
        valid(Update(flags).name().is_some())?;
        let mut frontier = call.capture_frontier(stream)?.ok_or(ILLEGAL_STATE)?;
        // SAFETY: the caller passes `count` nodes. They are copied, as the list may be ours.
        let nodes = unsafe { array(nodes, count) }?.to_vec();
        call.graphs[call.captures[&frontier.capture].graph].indices(&nodes)?;
        let old = std::mem::replace(&mut frontier.nodes, nodes);
        if Update(flags) == Update::CU_STREAM_SET_CAPTURE_DEPENDENCIES {
            given(call.captures.get_mut(&frontier.capture))?
                .excused
                .extend(old);
            given(call.streams[stream].capturing.as_mut())?
                .nodes
                .clear();
        }
        call.join_capture(stream, frontier);
        Ok(())
    }
);
