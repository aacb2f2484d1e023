//! Bytes that wait for a replay of someone else's graph.
//!
//! Code cannot tell that its stream is being captured, so it may set up its state there on first use, and later read
//! that state outside the graph. Such bytes are *unreplayed*: what the capture writes to a buffer that it has allocated,
//! and what it uploads from a slice. They stay so until they are overwritten, or any graph that writes them is seen to
//! run. A replay that is only queued has not been seen yet, so a reader waits for its stream before it is refused.

use std::ops::Range;
use std::sync::Arc;

use super::access::{Access, Mode, Operation, targets};
use super::capture::{Replays, Trace};
use super::loan::Holder;
use super::queue::Queue;
use super::ranges::Ranges;
use super::resource::{Resource, State};
use super::uses::Uses;
use crate::error::{Error, ErrorKind, Result};
use crate::sys::CUstream;

/// An upload from a slice that is in someone else's graph.
pub(crate) trait Upload: Send + Sync {
    /// Whether `range` of `target` already holds what the upload will put there. It blocks.
    fn is_in_place(&self, target: &Arc<Resource>, range: Range<usize>) -> Result<bool>;
}

/// What some bytes are waiting for.
#[derive(Clone)]
pub(super) enum Awaited {
    /// The first contents of a buffer that was allocated in the capture.
    Output,
    Upload(Arc<dyn Upload>),
}

/// A resource's unreplayed bytes, or `None` if it has none.
#[derive(Default)]
pub(super) struct Unreplayed(Option<Box<Ranges<Option<Awaited>>>>);

impl Unreplayed {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(super) fn remove(&mut self, range: Range<usize>) {
        self.0.take_if(|ranges| {
            ranges.replace(range, |awaited| *awaited = None);
            ranges.values().all(Option::is_none)
        });
    }

    fn overlaps(&self, range: Range<usize>) -> bool {
        let ranges = self.0.as_ref();
        ranges.is_some_and(|ranges| ranges.overlapping(range).any(Option::is_some))
    }

    /// The unreplayed parts of `range`.
    fn within(&self, range: Range<usize>) -> Vec<(Range<usize>, Awaited)> {
        let pieces = self.0.iter().flat_map(|ranges| ranges.pieces());
        pieces
            .filter_map(|(piece, awaited)| {
                let part = piece.start.max(range.start)..piece.end.min(range.end);
                Some((part, awaited.clone()?)).filter(|(part, _)| !part.is_empty())
            })
            .collect()
    }
}

impl State {
    /// Makes `range` wait for a replay that is still to come. Its shortcuts must be closed.
    pub(super) fn set_unreplayed(&mut self, range: Range<usize>, awaited: Awaited) {
        self.see_replays();
        let ranges = self.unreplayed.0.get_or_insert_default();
        ranges.replace(range, |piece| *piece = Some(awaited.clone()));
    }

    /// Whether `access` may read unreplayed bytes.
    pub(super) fn reads_unreplayed(&mut self, access: &Access<'_>) -> bool {
        if access.mode == Mode::Overwrite || !self.unreplayed.overlaps(access.range()) {
            return false;
        }
        self.see_replays();
        self.unreplayed.overlaps(access.range())
    }

    /// Takes note of the graphs that have run since the last look.
    pub(super) fn see_replays(&mut self) {
        for range in self.traces.iter_mut().flat_map(Trace::newly_replayed) {
            self.unreplayed.remove(range);
        }
    }
}

/// Makes `target`, which `upload` has just been captured to write, wait for a replay.
pub(crate) fn await_replay(target: &Access<'_>, upload: Arc<dyn Upload>) {
    if let Some(resource) = target.resource {
        let mut state = resource.lock_and_flush(Mode::Write);
        state.set_unreplayed(target.range(), Awaited::Upload(upload));
    }
}

impl Queue {
    /// [`submit_unlocked`](Self::submit_unlocked) for another library's call.
    ///
    /// The call may itself be the replay that its buffers are waiting for, so it is let through and judged afterwards.
    /// If it replays any graph that uses them, it may name more buffers than that graph needs.
    pub(crate) fn submit_raw<R>(
        &self,
        accesses: &[Access<'_>],
        body: impl FnOnce(CUstream) -> R,
    ) -> Result<R> {
        let operation = Operation::new(accesses)
            .barrier(true)
            .admitting_unreplayed();
        if !any_reads_unreplayed(accesses) || self.capture()?.is_some() {
            return self.submit_unlocked(operation, Holder::User, body);
        }
        let graphs = replays_seen(accesses);
        let value = self.submit_unlocked(operation, Holder::User, body)?;
        self.wait_for_replays(accesses)?;
        if graphs.iter().all(|(replays, seen)| replays.seen() == *seen) {
            refuse_stale(accesses)?;
        }
        Ok(value)
    }

    /// Blocks until all has finished that `accesses` would come after on this stream. The caller must hold no lock.
    pub(super) fn wait_for_replays(&self, accesses: &[Access<'_>]) -> Result<()> {
        let mut earlier = Uses::from_iter([self.checkpoint("make the call again")?]);
        for (resource, access) in targets(accesses) {
            let state = resource.lock_and_flush(access.mode);
            state
                .ledger
                .conflicts(access.range(), access.mode, |one| earlier.add(one));
        }
        earlier.wait()
    }
}

fn any_reads_unreplayed(accesses: &[Access<'_>]) -> bool {
    targets(accesses).any(|(resource, access)| resource.state.lock().reads_unreplayed(access))
}

/// The other people's graphs that use these resources, each with its count so far.
fn replays_seen(accesses: &[Access<'_>]) -> Vec<(Arc<Replays>, u64)> {
    let mut graphs = Vec::new();
    for (resource, _) in targets(accesses) {
        let state = resource.state.lock();
        let replays = state.traces.iter().map(|trace| &trace.replays);
        graphs.extend(replays.map(|replays| (Arc::clone(replays), replays.seen())));
    }
    graphs
}

/// Fails if `accesses` read unreplayed bytes, unless those happen to be right already. The caller must hold no lock.
///
/// A host that warms up before each capture has just made the same upload outside it. Its next warm-up may be for a
/// smaller batch, which uploads only the start of the buffer and gives all of it to a kernel.
pub(super) fn refuse_stale(accesses: &[Access<'_>]) -> Result<()> {
    for (resource, access) in targets(accesses) {
        let mut state = resource.state.lock();
        if !state.reads_unreplayed(access) {
            continue;
        }
        let parts = state.unreplayed.within(access.range());
        drop(state);
        for (part, awaited) in parts {
            let bytes = part.start..part.end.min(resource.bytes);
            if !matches!(awaited, Awaited::Upload(upload) if upload.is_in_place(resource, bytes)?) {
                let reason = "the buffer gets its contents in someone else's capture, and their graph has not been \
                              replayed; replay it first, or set the buffer up before the capture";
                return Err(Error::new(ErrorKind::Capture, reason));
            }
            resource.state.lock().unreplayed.remove(part);
        }
    }
    Ok(())
}
