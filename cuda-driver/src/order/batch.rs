//! Stretches in which someone else's stream is as good as private.
//!
//! Its owner must not begin a capture on it, or destroy it, during one of our calls. A batch is one long call. So the
//! operations need not ask the driver about captures, marks can be taken late, and only the last operation needs one.

use super::hold::Hold;
use super::hold_record::Holder;
use super::locked::Locked;
use super::queue::Queue;
use super::submit_state::{Privacy, SubmitState};
use crate::error::Result;
use crate::runtime::current::Current;
use crate::runtime::failure::log_failure;
use crate::runtime::locks::MutexGuard;
use crate::runtime::process;

/// Ends at the latest when dropped.
pub(crate) struct Batch<'a> {
    /// `None` once it has ended, and for a stream that has no use for one.
    queue: Option<&'a Queue>,
    _hold: Option<Hold>,
    _current: Current,
}

/// A call that may take the stream into someone else's capture, such as a raw call. No batch is in force meanwhile.
pub(super) struct Interruption<'a>(&'a Queue);

impl Queue {
    pub(crate) fn begin_batch(&self) -> Result<Batch<'_>> {
        let _current = self.context.raw().make_current()?;
        // A private stream counts its batches too, in case it is exposed in one. Each operation on the per-thread stream
        // waits for the mark of the one before it. The legacy stream cannot be marked late, since a blocking stream's
        // capture may begin at any time.
        if !self.kind.is_one_stream() || self.kind.waits_for_blocking_streams() {
            return Ok(Batch {
                queue: None,
                _hold: None,
                _current,
            });
        }
        let _hold = Some(Hold::for_call(self, Holder::Batch));
        let mut state = self.timeline.submit.lock();
        state.batches += 1;
        let batch = Batch {
            queue: Some(self),
            _hold,
            _current,
        };
        self.resume_batch(state).map(|()| batch)
    }

    /// Puts the stream's batches in force, if it has any and they can be.
    fn resume_batch(&self, state: MutexGuard<'_, SubmitState>) -> Result<()> {
        if state.batches > 0 && state.interruptions == 0 && state.privacy == Privacy::Exposed {
            let mut locked = Locked::with(self, state)?;
            if let Some(stream) = locked.uncaptured() {
                stream.state.privacy = Privacy::Batched;
                stream.state.stream_for_late_marks = Some(self.raw);
            }
        }
        Ok(())
    }

    /// Exposes the stream for such a call.
    pub(super) fn interrupt_batch(&self) -> Result<Interruption<'_>> {
        process::check()?;
        let mut state = self.timeline.submit.lock();
        state.interruptions += 1;
        let interruption = Interruption(self);
        self.expose_locked(state).map(|()| interruption)
    }
}

impl Batch<'_> {
    pub(crate) fn end(&mut self) -> Result<()> {
        let Some(queue) = self.queue.take() else {
            return Ok(());
        };
        process::check()?;
        let mut state = queue.timeline.submit.lock();
        state.batches -= 1;
        match state.batches == 0 && state.privacy == Privacy::Batched {
            true => queue.expose_locked(state),
            false => Ok(()),
        }
    }
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        log_failure("a batch", self.end());
    }
}

impl Drop for Interruption<'_> {
    fn drop(&mut self) {
        if process::is_running() {
            let mut state = self.0.timeline.submit.lock();
            state.interruptions -= 1;
            // If the driver will not say whether it is capturing, the stream just stays exposed.
            drop(self.0.resume_batch(state));
        }
    }
}
