//! Putting an operation on a stream.

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::capture::{Capture, uncapturable};
use super::hold_record::Holder;
use super::locked::{Locked, Uncaptured};
use super::operand::{Access, Operand, Operation};
use super::queue::Queue;
use super::uses::{Use, Uses};
use super::{peers, unreplayed};
use crate::error::{Error, Result};
use crate::runtime::locks::{AtomicU64, MutexGuard};
use crate::runtime::process;
use crate::sys::CUstream;

/// An operation with more operands than this goes the long way.
const MOST_SHORTCUTS: usize = 48;

type Gates<'a> = SmallVec<[MutexGuard<'a, ()>; 16]>;

/// Where an operation is about to go, with all that it conflicts with in front of it.
pub(super) enum Target<'a> {
    Stream(Uncaptured<'a, 'a>),
    Capture(&'a Arc<Capture>),
}

/// What has to happen, with no lock held, before an operation is tried again.
enum Obstacle<'a> {
    /// It has no borrow, and one of our copies holds the bytes.
    Transfer(&'a Access<'a>),
    /// It goes into someone else's graph, whose replays cannot be made to wait for these.
    Unfinished(Uses),
    /// It reads bytes that no replay of someone else's graph has been seen to write.
    Unreplayed,
}

/// An operation that has been counted, even if `queued` is an error: a call that fails may have queued some work.
struct Counted {
    count: u64,
    queued: Result<()>,
    marked: Result<()>,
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
        let mut shortcuts = [MaybeUninit::uninit(); MOST_SHORTCUTS];
        if let Some(shortcuts) = self.find_shortcuts(operation.operands, &mut shortcuts) {
            let mut locked = Locked::new(self)?;
            if let Some(mut stream) = locked.uncaptured()? {
                let counted = Counted::new(&mut stream, &operation, enqueue(self.raw));
                for latest in shortcuts.iter().flatten() {
                    latest.store(counted.count, Relaxed);
                }
                drop(locked);
                return self.conclude(counted);
            }
        }
        self.submit_slowly(Operation { ..operation }, enqueue)
    }

    /// Apart from `submit`, so that the fast path need not build what this is given.
    #[cold]
    #[inline(never)]
    fn submit_slowly(
        &self,
        operation: Operation<'_>,
        enqueue: impl FnOnce(CUstream) -> Result<()>,
    ) -> Result<Option<u64>> {
        let mut enqueue = Some(enqueue);
        self.submit_to(&operation, &mut |_| {
            enqueue.take().map_or(Ok(()), |enqueue| enqueue(self.raw))
        })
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

    /// The whole of [`submit`](Self::submit), for an `enqueue` that needs to know where its work goes.
    pub(super) fn submit_to(
        &self,
        operation: &Operation<'_>,
        enqueue: &mut dyn FnMut(Target<'_>) -> Result<()>,
    ) -> Result<Option<u64>> {
        process::check()?;
        operation
            .accesses()
            .try_for_each(|access| self.check_reach(operation, access))?;
        loop {
            let mut gates = Gates::new();
            lock_gates(operation, &mut gates);
            let mut locked = Locked::new(self)?;
            let obstacle = if let Some(mut stream) = locked.uncaptured()? {
                let Some(obstacle) = wait_for_conflicts(&mut stream, operation)? else {
                    let queued = enqueue(Target::Stream(Uncaptured {
                        queue: self,
                        state: stream.state,
                    }));
                    let counted = Counted::new(&mut stream, operation, queued);
                    self.note(operation, counted.count);
                    drop(locked);
                    gates.clear();
                    return self.conclude(counted);
                };
                obstacle
            } else {
                let capture = locked.capture()?;
                match capture.record(&locked, operation, &mut || {
                    enqueue(Target::Capture(&capture))
                })? {
                    None => return Ok(None),
                    Some(uses) => Obstacle::Unfinished(uses),
                }
            };
            drop((locked, gates));
            match obstacle {
                Obstacle::Transfer(access) => access.resource.wait_for_transfers(access.span()),
                Obstacle::Unfinished(uses) => uses.wait()?,
                Obstacle::Unreplayed => {
                    self.wait_for_replays(operation)?;
                    unreplayed::refuse_stale(operation)?;
                }
            }
        }
    }

    /// Refuses memory that this kind of operation can never use in this way.
    #[inline]
    fn check_reach(&self, operation: &Operation<'_>, access: &Access<'_>) -> Result<()> {
        let resource = access.resource;
        let is_output = operation.is_kernel && access.borrowed && access.mode.writes();
        if is_output && let Some(reason) = resource.properties.no_kernel_writes {
            return Err(Error::invalid(reason));
        }
        match operation.any_context || resource.context == self.context {
            true => Ok(()),
            false => peers::check(&self.context, access),
        }
    }

    /// The shortcut of each access, if all have one and none needs a gate, as is usual for a launch. The borrows keep
    /// that true. They are put in `room`, since looking them up again after the driver's call costs 1% of a launch.
    #[inline(always)]
    fn find_shortcuts<'a, 'b>(
        &self,
        operands: &[Operand<'a>],
        room: &'b mut [MaybeUninit<Option<&'a AtomicU64>>],
    ) -> Option<&'b [Option<&'a AtomicU64>]> {
        let (room, timeline) = (room.get_mut(..operands.len())?, self.timeline.id);
        for (place, operand) in room.iter_mut().zip(operands) {
            place.write(match operand.access() {
                Some(access) => {
                    Some(shortcut(access, timeline).filter(|_| !access.resource.is_shared())?)
                }
                None => None,
            });
        }
        // SAFETY: each has been written.
        let found = unsafe { std::slice::from_raw_parts(room.as_ptr().cast(), room.len()) };
        self.kind.is_one_stream().then_some(found)
    }

    /// Blocks until all has finished that `operation` would come after on this stream.
    pub(super) fn wait_for_replays(&self, operation: &Operation<'_>) -> Result<()> {
        let end = self.submit_now(Operation::new(&[]).marked(), "make the call again", |_| {
            Ok(())
        })?;
        let mut earlier = Uses::from_iter([end]);
        for access in operation.accesses() {
            let state = access.resource.lock_and_flush(access.mode);
            state
                .ledger
                .conflicts(access.span(), |one| earlier.add(one));
        }
        earlier.wait()
    }

    /// What `submit` returns, once its locks are let go.
    #[inline(always)]
    fn conclude(
        &self,
        Counted {
            count,
            queued,
            marked,
        }: Counted,
    ) -> Result<Option<u64>> {
        if marked.is_err() {
            self.wait_for_unmarked(count);
        }
        queued.and(marked).map(|()| Some(count))
    }

    /// Notes the uses of work that is on the stream already, and that `error` kept from being submitted.
    pub(super) fn note_unmarked(&self, operation: &Operation<'_>, error: Error) {
        let mut gates = Gates::new();
        lock_gates(operation, &mut gates);
        let mut state = self.timeline.submit.lock();
        self.timeline.fail_next(&state, self.raw, error);
        self.timeline.count_one(&mut state);
        let count = self.timeline.count();
        self.note(operation, count);
        drop((state, gates));
        self.wait_for_unmarked(count);
    }

    fn note(&self, operation: &Operation<'_>, count: u64) {
        for access in operation.accesses() {
            access.resource.note(access.span(), &self.timeline, count);
        }
    }
}

#[inline(always)]
fn shortcut<'a>(access: &Access<'a>, timeline: u64) -> Option<&'a AtomicU64> {
    access.resource.shortcuts.find(access.span(), timeline)
}

/// Checks each access, and makes the stream wait for the work on other streams that it conflicts with.
fn wait_for_conflicts<'a>(
    stream: &mut Uncaptured<'_, '_>,
    operation: &Operation<'a>,
) -> Result<Option<Obstacle<'a>>> {
    let (queue, mut conflicts) = (stream.queue, Uses::default());
    for access in operation
        .accesses()
        .filter(|access| shortcut(access, queue.timeline.id).is_none())
    {
        let (resource, span) = (access.resource, access.span());
        let mut state = resource.lock_and_flush(span.mode);
        resource.admit(&state, span, access.borrowed, None)?;
        if !access.borrowed && state.is_held(span, Holder::Transfer, None) {
            return Ok(Some(Obstacle::Transfer(access)));
        }
        if !operation.admits_unreplayed && state.reads_unreplayed(span) {
            return Ok(Some(Obstacle::Unreplayed));
        }
        state.ledger.conflicts(span, |other| {
            if !queue.precedes_next(other)
                && !stream.state.has_waited_for(other.timeline.id, other.count)
            {
                conflicts.add(other);
            }
        });
    }
    stream.follow_latest()?;
    for other in conflicts.iter() {
        other.timeline.start_marking_all();
        stream.wait_on(other)?;
    }
    Ok(None)
}

impl Counted {
    #[inline(always)]
    fn new(stream: &mut Uncaptured<'_, '_>, operation: &Operation<'_>, queued: Result<()>) -> Self {
        let marked = stream.count_operation(operation.mark);
        Self {
            count: stream.queue.timeline.count(),
            queued,
            marked,
        }
    }
}

/// Takes the gate of each shared resource, in order of address.
fn lock_gates<'a>(operation: &Operation<'a>, gates: &mut Gates<'a>) {
    let shared = || {
        operation
            .accesses()
            .map(|access| access.resource)
            .filter(|resource| resource.is_shared())
    };
    // A replay's accesses are in order already, which it finds out as it goes.
    let mut last = std::ptr::null();
    let in_order = shared().all(|resource| {
        let before = std::mem::replace(&mut last, Arc::as_ptr(resource));
        if before.is_null() {
            gates.reserve(operation.operands.len());
        }
        if before < last {
            gates.push(resource.gate.lock());
        }
        before <= last
    });
    if !in_order {
        gates.clear();
        let mut sorted: SmallVec<[_; 16]> = shared().collect();
        sorted.sort_unstable_by_key(|resource| Arc::as_ptr(resource));
        sorted.dedup_by_key(|resource| Arc::as_ptr(resource));
        gates.extend(sorted.into_iter().map(|resource| resource.gate.lock()));
    }
}
