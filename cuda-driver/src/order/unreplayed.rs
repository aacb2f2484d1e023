//! Bytes that wait for a replay of someone else's graph.
//!
//! Code cannot tell that its stream is being captured, so it may set up its state there on first use, and later read
//! that state outside the graph. Such bytes are *unreplayed*: what the capture writes to a buffer that it has allocated,
//! and what it uploads from a slice. They stay so until they are overwritten, or any graph that writes them is seen to
//! run. A replay that is only queued has not been seen yet, so a reader waits for its stream before it is refused.

use std::sync::Arc;

use super::capture::Replays;
use super::operand::{Operand, Operation};
use super::uninitialized::{Awaited, Upload};
use crate::error::{Error, Result};

/// Makes `target`, which `upload` has just been captured to write, wait for a replay.
pub(crate) fn await_replay(target: Operand<'_>, upload: Arc<dyn Upload>) {
    if let Some(access) = target.access() {
        let mut state = access.resource.lock_and_flush(access.span());
        state.set_uninitialized(access.span().range(), Awaited::ForeignUpload(upload));
    }
}

/// Whether `operation` reads any unreplayed bytes.
pub(super) fn is_read_by(operation: &Operation<'_>) -> bool {
    operation
        .accesses()
        .any(|access| access.resource.state.lock().reads_unreplayed(access.span()))
}

/// The other people's graphs that use the operation's memory, each with its count of replays so far.
pub(super) fn replays_seen(operation: &Operation<'_>) -> Vec<(Arc<Replays>, u64)> {
    let mut graphs = Vec::new();
    for access in operation.accesses() {
        let state = access.resource.state.lock();
        let replays = state.traces.iter().map(|trace| &trace.replays);
        graphs.extend(replays.map(|replays| (Arc::clone(replays), replays.seen())));
    }
    graphs
}

/// Fails if `operation` reads unreplayed bytes, unless those happen to be right already.
///
/// A host that warms up before each capture has just made the same upload outside it. Its next warm-up may be for a
/// smaller batch, which uploads only the start of the buffer and gives all of it to a kernel.
pub(super) fn refuse_stale(operation: &Operation<'_>) -> Result<()> {
    for access in operation.accesses() {
        let (resource, span) = (access.resource, access.span());
        let mut state = resource.state.lock();
        if !state.reads_unreplayed(span) {
            continue;
        }
        let parts = state.uninitialized.within(span.range());
        drop(state);
        for (part, awaited) in parts {
            let bytes = part.start..part.end.min(resource.bytes);
            if !matches!(awaited, Awaited::ForeignUpload(upload) if upload.is_in_place(bytes)?) {
                let reason = "the buffer gets its contents in someone else's capture, and their graph has not been \
                              replayed; replay it first, or set the buffer up before the capture";
                return Err(Error::capture(reason));
            }
            resource.state.lock().uninitialized.remove(part);
        }
    }
    Ok(())
}
