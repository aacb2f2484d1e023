//! A stream whose submit lock is held. What needs that lock is a method here, or takes one of these types as proof.

use super::hold_record::{HoldRecord, Joining};
use super::queue::Queue;
use super::registry::Registry;
use super::stream_kind::is_capturing;
use super::submit_state::{Privacy, SubmitState};
use super::timeline::{Cover, make_due_waits};
use super::uses::Use;
use crate::error::Result;
use crate::runtime::current::Current;
use crate::runtime::locks::MutexGuard;
use crate::runtime::raw_event::RawEvent;
use crate::runtime::sanitizer;

/// The submit lock is held and the context is current. So no other thread of ours adds work or begins a capture.
pub(super) struct Locked<'a> {
    pub(super) queue: &'a Queue,
    pub(super) state: MutexGuard<'a, SubmitState>,
    is_captured: bool,
    _current: Current,
}

/// The same, for a stream that has been found not to be capturing. Work on it runs, and is counted and marked.
pub(super) struct Uncaptured<'lock, 'a> {
    pub(super) queue: &'a Queue,
    pub(super) state: &'lock mut SubmitState,
}

impl<'a> Locked<'a> {
    pub(super) fn new(queue: &'a Queue) -> Result<Self> {
        crate::runtime::process::check()?;
        Self::with(queue, queue.timeline.submit.lock())
    }

    /// For a caller that has taken the lock to see what it needs of the driver.
    #[inline]
    pub(super) fn with(queue: &'a Queue, state: MutexGuard<'a, SubmitState>) -> Result<Self> {
        let _current = queue.context.raw().make_current()?;
        if !queue.kind.is_one_stream() {
            sanitizer::note_per_thread_stream();
        }
        // SAFETY: the stream is alive, and its context is current.
        let is_captured = state.capture.is_some()
            || queue.may_be_captured_unseen(&state) && unsafe { is_capturing(queue.raw) }?;
        Ok(Self {
            queue,
            state,
            is_captured,
            _current,
        })
    }

    /// `None` if the stream was being captured when it was locked.
    #[inline(always)]
    pub(super) fn uncaptured(&mut self) -> Option<Uncaptured<'_, 'a>> {
        let (queue, state) = (self.queue, &mut *self.state);
        (!self.is_captured).then_some(Uncaptured { queue, state })
    }

    /// Makes later work on the stream wait for `event`.
    pub(super) fn wait_on_event(&self, event: &RawEvent) -> Result<()> {
        // SAFETY: the stream is alive, and its context is current.
        unsafe { event.make_wait(self.queue.raw) }
    }
}

impl<'a> Uncaptured<'_, 'a> {
    /// Notes that the next operation has to wait for `other`. Returns false if that has no mark yet.
    pub(super) fn plan_wait(&mut self, other: &Use) -> bool {
        match other.timeline.cover(other.count) {
            Cover::Finished => {}
            Cover::Unmarked => return false,
            Cover::Mark(mark) => {
                if self.queue.kind.is_one_stream() {
                    self.state.remember(other.timeline.id, mark.count);
                }
                self.state.due_waits.push(mark);
            }
        }
        true
    }

    /// Makes the calls that have to come before the next operation: a mark that someone wants, and the planned waits.
    pub(super) fn prepare(&mut self) -> Result<()> {
        let (queue, timeline) = (self.queue, &self.queue.timeline);
        if timeline.mark_is_wanted() || !queue.kind.is_one_stream() {
            // The planned waits are not for that mark, which would only be later for them.
            let planned = match self.state.failure {
                None => std::mem::take(&mut self.state.due_waits),
                Some(_) => Default::default(),
            };
            let marked = timeline.mark_late(self.state);
            self.state.due_waits.extend(planned);
            if !queue.kind.is_one_stream() {
                marked?;
                self.plan_wait(&queue.latest());
                // SAFETY: the stream is alive and not capturing. On this thread it may be new.
                unsafe { Registry::of(&queue.context).witness.inform(queue.raw) }?;
            }
        }
        // SAFETY: the stream is alive and not capturing, and its context is current.
        unsafe { make_due_waits(self.state, queue.raw) }
    }

    /// Counts the operation that has just been queued, and marks it if asked or if the stream marks all.
    /// It is counted even if that fails.
    #[inline(always)]
    pub(super) fn count_operation(&mut self, mark: bool) -> Result<()> {
        let timeline = &self.queue.timeline;
        let marked = match mark || timeline.marks_all() || self.state.privacy == Privacy::Exposed {
            true => self.mark_next(),
            false => Ok(()),
        };
        timeline.count_one(self.state);
        marked
    }

    /// Takes a mark for the operation that will be counted next.
    pub(super) fn mark_next(&mut self) -> Result<()> {
        let (raw, timeline) = (self.queue.raw, &self.queue.timeline);
        // SAFETY: this is the timeline's stream, it is not capturing, and the context is current.
        unsafe { timeline.mark(self.state, raw, timeline.count() + 1) }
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
