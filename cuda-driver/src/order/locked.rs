//! A stream whose submit lock is held. What needs that lock is a method here, or takes one of these types as proof.

use super::hold_record::{HoldRecord, Joining};
use super::queue::Queue;
use super::registry::Registry;
use super::stream_kind::is_capturing;
use super::timeline::SubmitState;
use super::uses::Use;
use crate::error::Result;
use crate::runtime::current::Current;
use crate::runtime::locks::MutexGuard;
use crate::runtime::raw_event::RawEvent;

/// The submit lock is held and the context is current. So no other thread of ours adds work or begins a capture.
pub(super) struct Locked<'a> {
    pub(super) queue: &'a Queue,
    pub(super) state: MutexGuard<'a, SubmitState>,
    _current: Current,
}

/// The same, for a stream that has been found not to be capturing. Work on it runs, and is counted and marked.
pub(super) struct Uncaptured<'lock, 'a> {
    pub(super) queue: &'a Queue,
    pub(super) state: &'lock mut SubmitState,
}

impl<'a> Locked<'a> {
    #[inline(always)]
    pub(super) fn new(queue: &'a Queue) -> Result<Self> {
        let _current = queue.context.raw().make_current()?;
        Ok(Self {
            queue,
            state: queue.timeline.submit.lock(),
            _current,
        })
    }

    /// For a caller that has taken the lock to see whether it needs the driver at all.
    pub(super) fn with(queue: &'a Queue, state: MutexGuard<'a, SubmitState>) -> Result<Self> {
        let _current = queue.context.raw().make_current()?;
        Ok(Self {
            queue,
            state,
            _current,
        })
    }

    /// `None` if the stream is being captured. The driver is only asked if someone else has the handle.
    #[inline(always)]
    pub(super) fn uncaptured(&mut self) -> Result<Option<Uncaptured<'_, 'a>>> {
        let (queue, state) = (self.queue, &mut *self.state);
        // SAFETY: the stream is alive, and its context is current.
        let is_captured =
            state.capture.is_some() || !state.is_private() && unsafe { is_capturing(queue.raw) }?;
        Ok((!is_captured).then_some(Uncaptured { queue, state }))
    }

    /// Makes later work on the stream wait for `event`.
    pub(super) fn wait_on_event(&self, event: &RawEvent) -> Result<()> {
        // SAFETY: the stream is alive, and its context is current.
        unsafe { event.make_wait(self.queue.raw) }
    }
}

impl<'a> Uncaptured<'_, 'a> {
    /// Makes later work on the stream wait for `other`.
    pub(super) fn wait_on(&mut self, other: &Use) -> Result<()> {
        let mut covered = other.count;
        if let Some(mark) = other.timeline.cover(other.count)? {
            // SAFETY: the stream is alive, and its context is current.
            unsafe { mark.event.make_wait(self.queue.raw) }?;
            covered = mark.count;
        }
        if self.queue.kind.is_one_stream() {
            self.state.remember(other.timeline.id, covered);
        }
        Ok(())
    }

    /// Puts later work after the timeline's latest operation, where the stream does not do so by itself.
    pub(super) fn follow_latest(&mut self) -> Result<()> {
        if self.queue.kind.is_one_stream() {
            return Ok(());
        }
        // SAFETY: the stream is alive and not capturing. On this thread it may be new.
        unsafe {
            Registry::of(&self.queue.context)
                .witness
                .inform(self.queue.raw)
        }?;
        self.wait_on(&self.queue.latest())
    }

    /// Counts the operation that has just been queued, and marks it if asked or if the stream marks all.
    /// It is counted even if that fails.
    #[inline(always)]
    pub(super) fn count_operation(&mut self, mark: bool) -> Result<()> {
        let timeline = &self.queue.timeline;
        let marked = match mark || timeline.marks_all() {
            true => self.mark_next(),
            false => Ok(()),
        };
        timeline.count_one(self.state);
        marked
    }

    /// Takes a mark for the operation that will be counted next.
    pub(super) fn mark_next(&self) -> Result<()> {
        let queue = self.queue;
        // SAFETY: this is the timeline's stream, it is not capturing, and the context is current.
        unsafe { queue.timeline.mark_next(self.state, queue.raw) }
    }

    /// Fails if a call that is under way could not end with the stream in a capture.
    /// Until the guard is dropped, no other call begins.
    pub(super) fn check_holds(&self, joining: Joining) -> Result<MutexGuard<'a, Vec<HoldRecord>>> {
        let queue = self.queue;
        // SAFETY: the stream is alive.
        let (caller, is_blocking) = (queue.caller(), unsafe {
            queue.kind.is_blocking(queue.raw)
        }?);
        let holds = Registry::of(&queue.context).shared.holds.lock();
        match holds
            .iter()
            .find_map(|hold| hold.objection(&caller, is_blocking, joining))
        {
            Some(error) => Err(error),
            None => Ok(holds),
        }
    }
}
