//! Reading and setting the nodes that a capturing stream's next node will depend on.

use crate::error::{Error, ErrorKind, Result};
use crate::runtime::table::call;
use crate::sys::{
    CUgraph, CUgraphNode, CUstream, CUstreamCaptureStatus, CUstreamUpdateCaptureDependencies_flags,
};

/// What the driver says of a capturing stream.
pub(super) struct Info {
    pub(super) id: u64,
    pub(super) graph: CUgraph,
    /// What the next node will depend on.
    pub(super) tail: Vec<CUgraphNode>,
}

/// # Safety
/// `stream` must be alive, with its context current, and no other thread may be adding work to it.
pub(super) unsafe fn info(stream: CUstream) -> Result<Info> {
    let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
    let (mut id, mut graph, mut nodes, mut count) = (0, CUgraph::default(), std::ptr::null(), 0);
    // SAFETY: the caller vouches for the stream, and the outputs are writable.
    unsafe {
        call!(cuStreamGetCaptureInfo_v2(
            stream,
            &mut status,
            &mut id,
            &mut graph,
            &mut nodes,
            &mut count
        ))
    }?;
    if status != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE {
        return Err(Error::new(
            ErrorKind::Driver,
            "the stream's capture was broken by a call that the driver does not allow in one",
        ));
    }
    let tail = if count == 0 {
        Vec::new()
    } else {
        // SAFETY: the driver's array holds `count` nodes until the next call on the stream.
        unsafe { std::slice::from_raw_parts(nodes, count) }.to_vec()
    };
    Ok(Info { id, graph, tail })
}

/// # Safety
/// As for [`info`], and `nodes` must be distinct nodes of the graph that the stream is capturing into.
pub(super) unsafe fn set_tail(stream: CUstream, mut nodes: Vec<CUgraphNode>) -> Result<()> {
    let flags = CUstreamUpdateCaptureDependencies_flags::CU_STREAM_SET_CAPTURE_DEPENDENCIES.0;
    let first = if nodes.is_empty() {
        std::ptr::null_mut()
    } else {
        nodes.as_mut_ptr()
    };
    // SAFETY: passed on from the caller.
    unsafe {
        call!(cuStreamUpdateCaptureDependencies(
            stream,
            first,
            nodes.len(),
            flags
        ))
    }
}
