//! Putting an operation on a stream.

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::capture::{Capture, uncapturable};
use super::conflicts::{self, Obstacle};
use super::gates::{self, Gates};
use super::locked::{Locked, Uncaptured};
use super::operand::{Operand, Operation};
use super::queue::Queue;
use super::stream_kind::is_capturing;
use super::submit_state::{Privacy, SubmitState};
use super::uses::{Use, Uses};
use super::{hold, unreplayed};
use crate::error::Result;
use crate::runtime::locks::{AtomicU64, MutexGuard};
use crate::runtime::prefetch::prefetch_handle;
use crate::runtime::process;
use crate::sys::CUstream;

/// An operation with more operands than this goes the long way.
const MOST_SHORTCUTS: usize = 48;

/// Called with the gates held, once nothing is in an operation's way, with the capture that it goes into.
pub(super) type Admitted<'a> = &'a mut dyn FnMut(Option<&Arc<Capture>>);

impl Queue {
    /// Waits on the stream for what `operation` conflicts with, calls `enqueue`, and notes the uses, also if `enqueue`
    /// fails. Returns the operation's count, or `None` if it was captured, or is a replay that has to be tried again.
    ///
    /// `enqueue` runs under the stream's submit lock, so it only makes driver calls that queue work. The context is
    /// current, except that for a [launch](Operation::launch) there may be none.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn submit(
        &self,
        operation: Operation<'_>,
        enqueue: impl FnOnce(CUstream) -> Result<()>,
    ) -> Result<Option<u64>> {
        process::check()?;
        let mut state = self.timeline.submit.lock();
        let mut room = [MaybeUninit::uninit(); MOST_SHORTCUTS];
        if let Some(shortcuts) = self.find_shortcuts(&state, operation.operands, &mut room)
            && !operation.is_collective
        {
            let marks =
                operation.mark || self.timeline.marks_all() || state.privacy == Privacy::Exposed;
            let asks = self.may_be_captured_unseen(&state);
            let context = self.context.raw();
            let _current = match operation.is_kernel && !marks && !asks {
                true => context.make_current_for_launch(),
                false => context.make_current(),
            }?;
            // SAFETY: the stream is alive, and its context is current.
            if !asks || !unsafe { is_capturing(self.raw) }? {
                let count = self.timeline.count() + 1;
                for latest in shortcuts.iter().flatten() {
                    latest.store(count, Relaxed);
                }
                if let Some(label) = operation.label {
                    self.timeline.recent.note(count, label);
                }
                if marks && let Some(event) = &state.spare_event {
                    prefetch_handle(event.handle().0);
                }
                let queued = enqueue(self.raw);
                if !marks {
                    self.timeline.count_one(&mut state);
                    return queued.map(|()| Some(count));
                }
                return self.mark_and_unlock(state, queued);
            }
        }
        self.submit_slowly(state, Operation { ..operation }, enqueue)
    }

    /// The shortcut of each access, if all have one and nothing else has to be done first, as is usual for a launch.
    /// The borrows keep that true.
    #[inline(always)]
    fn find_shortcuts<'a, 'b>(
        &self,
        state: &'a SubmitState,
        operands: &[Operand<'a>],
        room: &'b mut [MaybeUninit<Option<&'a AtomicU64>>],
    ) -> Option<&'b [Option<&'a AtomicU64>]> {
        let (room, timeline) = (room.get_mut(..operands.len())?, self.timeline.id);
        for (place, operand) in room.iter_mut().zip(operands) {
            place.write(match operand.access() {
                Some(access) if access.resource.is_shared() => return None,
                Some(access) => Some(conflicts::shortcut(access, timeline, &state.shortcuts)?),
                None => None,
            });
        }
        let is_ready = self.kind.is_one_stream()
            && state.capture.is_none()
            && state.due_waits.is_empty()
            && !self.timeline.mark_is_wanted();
        // SAFETY: each has been written.
        is_ready.then(|| unsafe { std::slice::from_raw_parts(room.as_ptr().cast(), room.len()) })
    }

    /// The end of the fast path, for a stream that is not capturing and whose context is current.
    #[inline(never)]
    fn mark_and_unlock(
        &self,
        mut state: MutexGuard<'_, SubmitState>,
        queued: Result<()>,
    ) -> Result<Option<u64>> {
        let marked = Uncaptured {
            queue: self,
            state: &mut state,
        }
        .count_operation(true);
        let count = self.timeline.count();
        drop(state);
        self.conclude(count, queued, marked)
    }

    /// Apart from `submit`, so that the fast path need not build what this is given.
    #[cold]
    #[inline(never)]
    fn submit_slowly(
        &self,
        state: MutexGuard<'_, SubmitState>,
        operation: Operation<'_>,
        enqueue: impl FnOnce(CUstream) -> Result<()>,
    ) -> Result<Option<u64>> {
        let mut enqueue = Some(enqueue);
        let mut enqueue = || enqueue.take().map_or(Ok(()), |enqueue| enqueue(self.raw));
        self.submit_locked(
            Locked::with(self, state)?,
            &operation,
            &mut |_| (),
            &mut enqueue,
        )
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

    /// The whole of [`submit`](Self::submit).
    ///
    /// The uses are noted before the driver is called, so that the gates can be let go in case that blocks. Whoever
    /// conflicts with them meanwhile finds work with no mark, and so waits for this call to return.
    pub(super) fn submit_locked<'a>(
        &'a self,
        mut locked: Locked<'a>,
        operation: &Operation<'_>,
        admitted: Admitted<'_>,
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Option<u64>> {
        let mut place = None;
        loop {
            let mut gates = Gates::new();
            gates::lock(operation, &mut gates);
            let obstacle = if let Some(mut stream) = locked.uncaptured() {
                let Some(obstacle) = conflicts::plan(&mut stream, operation, &mut place)? else {
                    let leasing = match operation.replay.map(|it| (it, it.begin(&self.timeline))) {
                        Some((_, None)) => return Ok(None),
                        Some((replay, Some(accesses))) => Some((replay, accesses)),
                        None => None,
                    };
                    admitted(None);
                    drop(place);
                    let count = conflicts::note(self, stream.state, operation);
                    if let Some((replay, accesses)) = leasing {
                        replay.lease(&self.timeline, &accesses);
                    }
                    if let Some(label) = operation.label {
                        self.timeline.recent.note(count, label);
                    }
                    gates.clear();
                    let (queued, marked) = run(&mut stream, operation, enqueue);
                    drop(locked);
                    return self.conclude(count, queued, marked);
                };
                obstacle
            } else {
                let capture = locked.capture()?;
                let mut enqueue = || {
                    admitted(Some(&capture));
                    enqueue()
                };
                match capture.record(&locked, operation, &mut enqueue)? {
                    None => return Ok(None),
                    Some(uses) => Obstacle::Unfinished(uses),
                }
            };
            drop((gates, locked));
            match obstacle {
                Obstacle::Held(access) => hold::wait_until_clear(access, place.as_ref()),
                Obstacle::Unmarked(other) => drop(other.timeline.wait_for_mark(other.count)?),
                Obstacle::Unfinished(uses) => uses.wait()?,
                Obstacle::Unreplayed => {
                    // The check may itself have to read these bytes.
                    place = None;
                    self.wait_for_replays(operation)?;
                    unreplayed::refuse_stale(operation)?;
                }
            }
            locked = Locked::new(self)?;
        }
    }

    /// Blocks until all has finished that `operation` would come after on this stream.
    pub(super) fn wait_for_replays(&self, operation: &Operation<'_>) -> Result<()> {
        let end = self.submit_now(Operation::new(&[]).marked(), "make the call again", |_| {
            Ok(())
        })?;
        let (mut earlier, mut gates) = (Uses::from_iter([end]), Gates::new());
        gates::lock(operation, &mut gates);
        for access in operation.accesses() {
            let state = access.resource.lock_and_flush(access.span());
            state
                .ledger
                .conflicts(access.span(), |one| earlier.add(one));
        }
        drop(gates);
        earlier.wait()
    }

    /// What `submit` returns, once its locks are let go. A call that fails may have queued some work, so it has a count too.
    fn conclude(&self, count: u64, queued: Result<()>, marked: Result<()>) -> Result<Option<u64>> {
        if marked.is_err() {
            self.wait_for_unmarked(count);
        }
        queued.and(marked).map(|()| Some(count))
    }
}

/// Makes the driver calls of an operation that has been noted, and counts it. Gives the outcomes of it and of its mark.
fn run(
    stream: &mut Uncaptured<'_, '_>,
    operation: &Operation<'_>,
    enqueue: &mut dyn FnMut() -> Result<()>,
) -> (Result<()>, Result<()>) {
    if operation.is_collective {
        stream.queue.timeline.keep_marks(stream.state);
    }
    if let Err(error) = stream.prepare() {
        // The ledgers now say that this operation comes after its conflicts. The waits stay due, and so come before its mark.
        let queue = stream.queue;
        queue.timeline.fail(stream.state, queue.raw, &error);
        queue.timeline.count_one(stream.state);
        return (Ok(()), Err(error));
    }
    (
        enqueue(),
        stream.count_operation(operation.mark || operation.is_collective),
    )
}
