//! Operations whose work is queued with no lock held, because that is the user's code or may block.

use std::sync::Arc;

use super::capture::Capture;
use super::hold::{self, Hold};
use super::hold_record::Holder;
use super::locked::Locked;
use super::operand::{Operand, Operation};
use super::queue::Queue;
use super::unreplayed;
use crate::error::{ErrorKind, Result};
use crate::runtime::failure::log_failure;
use crate::runtime::{locks, process};
use crate::sys::CUstream;

impl Queue {
    /// Submits `operation` twice, with `body` in between and a [`Hold`] around all three. The first submit puts the
    /// stream behind the conflicts. The second notes the uses, also if `body` panics.
    pub(crate) fn submit_unlocked<R>(
        &self,
        operation: Operation<'_>,
        holder: Holder,
        body: impl FnOnce(CUstream) -> R,
    ) -> Result<R> {
        let _current = self.context.raw().make_current()?;
        let mut closing = self.open(operation, holder)?;
        locks::assert_unlocked("making a call that may block");
        let value = body(self.raw);
        closing.submit().map(|()| value)
    }

    /// The first submit, for a caller that has several operations under way at once.
    pub(crate) fn open<'a>(
        &'a self,
        operation: Operation<'a>,
        holder: Holder,
    ) -> Result<Closing<'a>> {
        // A copy that follows another without a pause lets those go first who have waited for that.
        if holder == Holder::Transfer {
            operation
                .accesses()
                .for_each(|access| hold::wait_until_clear(access, None));
        }
        let (mut hold, mut capture) = (Hold::for_call(self, holder), None);
        let opening = Operation {
            mark: false,
            ..operation
        };
        let mut admitted = |target: Option<&Arc<Capture>>| {
            if let Some(target) = target {
                hold.set_capture(target.id);
                capture = Some(Arc::clone(target));
            }
            for access in operation.accesses() {
                hold.add(access, &mut access.resource.lock_and_flush(access.span()));
            }
        };
        self.submit_locked(Locked::new(self)?, &opening, &mut admitted, &mut || Ok(()))?;
        Ok(Closing {
            queue: self,
            operation: Some(operation),
            capture,
            _hold: hold,
        })
    }

    /// [`submit_unlocked`](Self::submit_unlocked) for another library's call.
    ///
    /// The call may itself be the replay that its buffers are [waiting for](unreplayed), so it is let through and judged
    /// afterwards. If it replays any graph that uses them, it may name more buffers than that graph needs.
    pub(crate) fn submit_raw<R>(
        &self,
        operands: &[Operand<'_>],
        body: impl FnOnce(CUstream) -> R,
    ) -> Result<R> {
        let _interruption = self.interrupt_batch()?;
        let operation = Operation::new(operands).admitting_unreplayed();
        if !unreplayed::is_read_by(&operation) || self.capture()?.is_some() {
            return self.submit_unlocked(operation, Holder::User, body);
        }
        let graphs = unreplayed::replays_seen(&operation);
        let value = self.submit_unlocked(operation, Holder::User, body)?;
        self.wait_for_replays(&operation)?;
        if graphs.iter().all(|(replays, seen)| replays.seen() == *seen) {
            unreplayed::refuse_stale(&operation)?;
        }
        Ok(value)
    }
}

/// The second submit, which is made at the latest when this is dropped.
pub(crate) struct Closing<'a> {
    queue: &'a Queue,
    operation: Option<Operation<'a>>,
    capture: Option<Arc<Capture>>,
    _hold: Hold,
}

impl Closing<'_> {
    pub(crate) fn submit(&mut self) -> Result<()> {
        let Some(operation) = self.operation.take() else {
            return Ok(());
        };
        let Err(error) = self.queue.submit(operation, |_| Ok(())) else {
            return Ok(());
        };
        // The work is queued and the borrows are about to end, so later work must be kept from racing with it.
        if let Some(capture) = &self.capture {
            capture.lose_track(&error);
        } else if !error.is_fatal() && process::is_running() {
            let explained = error.clone().explained(ErrorKind::Driver, |reason| {
                format!("the end of a raw call or a copy could not be marked, since {reason}; synchronize its stream first")
            });
            self.queue.note_unmarked(&operation, &explained);
        }
        Err(error)
    }
}

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        log_failure("the buffers of a raw call", self.submit());
    }
}
