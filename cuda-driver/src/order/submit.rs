//! The one way in which work gets onto a stream.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::access::{Access, Operation, targets};
use super::queue::{Queue, SubmitState, uncapturable};
use super::resource::Resource;
use super::timelines;
use super::uses::{Use, Uses};
use super::{loan, peers, unreplayed};
use crate::error::{Error, Result};
use crate::runtime::locks::{AtomicU64, MutexGuard};
use crate::sys::{CU_STREAM_PER_THREAD, CUstream};

/// An operation with more accesses than this goes the long way.
const MOST_SHORTCUTS: usize = 32;

type Gates<'a> = SmallVec<[MutexGuard<'a, ()>; 16]>;

/// What has to happen, with no lock held, before an operation is tried again.
pub(super) enum Obstacle<'a> {
    Transfer(Access<'a>),
    Unfinished(Uses),
    /// It reads bytes that no replay of someone else's graph has been seen to write.
    Unreplayed,
}

impl Queue {
    /// Waits on the stream for what `operation` conflicts with, calls `enqueue` with the context current, and
    /// notes the uses, also if `enqueue` fails. Returns the operation's count, or `None` if it was captured.
    ///
    /// `enqueue` runs under locks, so it only makes driver calls that do not wait for the GPU.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn submit(
        &self,
        operation: Operation<'_>,
        enqueue: impl FnOnce(CUstream) -> Result<()>,
    ) -> Result<Option<u64>> {
        let mut counts = [None; MOST_SHORTCUTS];
        if let Some(counts) = self.find_shortcuts(operation.accesses, &mut counts) {
            let _current = self.context.raw().make_current()?;
            let state = self.timeline.submit.lock();
            if self.capture_in(&state)?.is_none() {
                let queued = enqueue(self.raw);
                // SAFETY: we hold the submit lock, the stream is not capturing, and the context is current.
                let marked = unsafe { self.timeline.publish(self.raw, operation.mark) };
                let count = self.timeline.count();
                for latest in counts.iter().flatten() {
                    latest.store(count, Relaxed);
                }
                return queued.and(marked).map(|()| Some(count));
            }
        }
        self.submit_slowly(Operation { ..operation }, enqueue)
    }

    #[cold]
    #[inline(never)]
    fn submit_slowly(
        &self,
        operation: Operation<'_>,
        enqueue: impl FnOnce(CUstream) -> Result<()>,
    ) -> Result<Option<u64>> {
        let mut enqueue = Some(enqueue);
        self.submit_dyn(&operation, &mut |_| {
            enqueue.take().map_or(Ok(()), |enqueue| enqueue(self.raw))
        })
    }

    /// Where to note each access, if none needs a gate, a wait or a check, as is usual for a launch.
    /// Their borrows keep that true, so no lock is needed.
    #[inline(always)]
    fn find_shortcuts<'a, 'b>(
        &self,
        accesses: &[Access<'a>],
        counts: &'b mut [Option<&'a AtomicU64>],
    ) -> Option<&'b [Option<&'a AtomicU64>]> {
        let (counts, timeline) = (counts.get_mut(..accesses.len())?, self.timeline.id);
        for (count, access) in counts.iter_mut().zip(accesses) {
            if let Some(resource) = access.resource {
                *count = Some(
                    resource
                        .shortcut(access, timeline)
                        .filter(|_| !resource.is_shared())?,
                );
            }
        }
        (self.raw != CU_STREAM_PER_THREAD).then_some(counts)
    }

    /// Like [`submit`](Self::submit), for an operation that a capture refuses with this advice.
    pub(crate) fn submit_now(
        &self,
        operation: Operation<'_>,
        instead_of_capture: &'static str,
        enqueue: impl FnOnce(CUstream) -> Result<()>,
    ) -> Result<Use> {
        let count = self.submit(operation.uncapturable(instead_of_capture), enqueue)?;
        count
            .map(|count| Use::new(&self.timeline, count))
            .ok_or_else(|| uncapturable(instead_of_capture))
    }

    pub(super) fn submit_dyn(
        &self,
        operation: &Operation<'_>,
        enqueue: &mut dyn FnMut(&mut SubmitState) -> Result<()>,
    ) -> Result<Option<u64>> {
        let _current = self.context.raw().make_current()?;
        let shared = self.check_contexts(operation)?;
        loop {
            let mut gates = Gates::new();
            if shared {
                lock_gates(operation.accesses, &mut gates);
            }
            let mut state = self.timeline.submit.lock();
            let obstacle = match self.capture_in(&state)? {
                None => match self.wait_for_conflicts(&mut state, operation)? {
                    None => {
                        let queued = enqueue(&mut state);
                        return self.note(&state, operation, queued).map(Some);
                    }
                    Some(obstacle) => obstacle,
                },
                Some(capture) => match capture.record(self, &mut state, operation, enqueue)? {
                    None => return Ok(None),
                    Some(obstacle) => obstacle,
                },
            };
            drop((state, gates));
            match obstacle {
                Obstacle::Transfer(access) => loan::wait_for_transfers(&access),
                Obstacle::Unfinished(uses) => uses.wait()?,
                Obstacle::Unreplayed => {
                    self.wait_for_replays(operation.accesses)?;
                    unreplayed::refuse_stale(operation.accesses)?;
                }
            }
        }
    }

    /// Refuses memory that this context cannot reach. Returns whether any of it is shared.
    #[inline]
    fn check_contexts(&self, operation: &Operation<'_>) -> Result<bool> {
        let mut shared = false;
        for (resource, access) in targets(operation.accesses) {
            if resource.context != self.context && !operation.any_context {
                peers::check(&self.context, resource, access)?;
            }
            shared |= resource.is_shared();
        }
        Ok(shared)
    }

    fn wait_for_conflicts<'a>(
        &self,
        state: &mut SubmitState,
        operation: &Operation<'a>,
    ) -> Result<Option<Obstacle<'a>>> {
        let mut conflicts = Uses::default();
        for (resource, access) in targets(operation.accesses)
            .filter(|(resource, access)| !resource.has_shortcut(access, &self.timeline))
        {
            let mut known = resource.lock_and_flush(access.mode);
            resource.admit(&known, access)?;
            if !known.loans.allow(access)? {
                return Ok(Some(Obstacle::Transfer(*access)));
            }
            if !operation.admits_unreplayed && known.reads_unreplayed(access) {
                return Ok(Some(Obstacle::Unreplayed));
            }
            known
                .ledger
                .conflicts(access.range(), access.mode, |other| {
                    if !self.precedes_next(other) && !state.has_waited_for(other) {
                        conflicts.add(other);
                    }
                });
        }
        // The per-thread handle names another stream on each thread, so its operations are chained by hand.
        if self.raw == CU_STREAM_PER_THREAD {
            conflicts.add(&self.latest());
            // SAFETY: the stream is alive, and is not capturing.
            unsafe { timelines::brief(&self.context, self.raw) }?;
        }
        for other in conflicts.iter() {
            other.timeline.start_marking();
            let covered = self.wait_on(other)?;
            // What one thread's stream has waited for only reaches the others with the next mark.
            if self.raw != CU_STREAM_PER_THREAD {
                state.remember(other.timeline.id, covered);
            }
        }
        Ok(None)
    }

    /// Makes the stream wait for `other`, and returns the count that the wait covers.
    /// The caller holds the submit lock with the context current, and the stream is not capturing.
    pub(super) fn wait_on(&self, other: &Use) -> Result<u64> {
        let Some(mark) = other.timeline.cover(other.count)? else {
            return Ok(other.count);
        };
        // SAFETY: the stream is alive, and its context is current.
        unsafe { mark.event.wait_on(self.raw) }?;
        Ok(mark.count)
    }

    /// Counts an operation that has just been queued, or has failed to be, and notes its uses.
    #[inline(always)]
    fn note(
        &self,
        _locked: &SubmitState,
        operation: &Operation<'_>,
        queued: Result<()>,
    ) -> Result<u64> {
        // SAFETY: the caller holds the submit lock, the stream is not capturing, and the context is current.
        let marked = unsafe { self.timeline.publish(self.raw, operation.mark) };
        let count = self.timeline.count();
        for (resource, access) in targets(operation.accesses) {
            resource.note(access, &self.timeline, count);
        }
        queued.and(marked).map(|()| count)
    }

    /// Makes later work on the stream wait for `uses`.
    pub(crate) fn wait_for(&self, uses: &[Use], instead_of_capture: &'static str) -> Result<()> {
        let wait = |_| {
            uses.iter()
                .try_for_each(|other| self.wait_on(other).map(drop))
        };
        self.submit_now(Operation::new(&[]), instead_of_capture, wait)
            .map(drop)
    }

    /// Notes the uses of work that is on the stream and could be neither marked nor waited for.
    /// Whatever has to come after it fails, until a mark can be taken.
    pub(super) fn note_unmarked(&self, accesses: &[Access<'_>], error: Error) {
        let mut gates = Gates::new();
        lock_gates(accesses, &mut gates);
        let _state = self.timeline.submit.lock();
        self.timeline.publish_unmarkable(self.raw, error);
        for (resource, access) in targets(accesses) {
            resource.note(access, &self.timeline, self.timeline.count());
        }
    }
}

fn lock_gates<'a>(accesses: &[Access<'a>], gates: &mut Gates<'a>) {
    let shared = || {
        targets(accesses)
            .map(|(resource, _)| resource)
            .filter(|resource| resource.is_shared())
    };
    gates.reserve(accesses.len());
    // A replay's accesses are in order already, which it finds out as it goes.
    let mut last = std::ptr::null();
    let in_order = shared().all(|resource| {
        let before = std::mem::replace(&mut last, Arc::as_ptr(resource));
        if before < last {
            gates.push(resource.gate.lock());
        }
        before <= last
    });
    if !in_order {
        gates.clear();
        let mut sorted: SmallVec<[&Arc<Resource>; 16]> = shared().collect();
        sorted.sort_unstable_by_key(|resource| Arc::as_ptr(resource));
        sorted.dedup_by_key(|resource| Arc::as_ptr(resource));
        gates.extend(sorted.into_iter().map(|resource| resource.gate.lock()));
    }
}
