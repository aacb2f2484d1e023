//! Operations whose work is queued with no lock held, because that is the user's code or may block.

use std::sync::Arc;

use smallvec::SmallVec;

use super::access::Operation;
use super::capture::{Capture, RawCall};
use super::claim::{Claim, Purpose};
use super::loan::{Holder, Loan};
use super::queue::{Queue, SubmitState};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::failure::log_failure;
use crate::runtime::process;
use crate::sys::CUstream;

impl Queue {
    /// Two submits with `body` in between: the first waits and lends out the memory, and the second notes
    /// the uses, also if `body` panics. None of our captures can come in the way of the second.
    pub(crate) fn submit_unlocked<R>(
        &self,
        operation: Operation<'_>,
        holder: Holder,
        body: impl FnOnce(CUstream) -> R,
    ) -> Result<R> {
        let _current = self.context.raw().make_current()?;
        let _claim = Claim::new(self, Purpose::Call)?;
        let mut open = Open {
            queue: self,
            operation,
            loans: SmallVec::new(),
            captured: None,
            due: false,
        };
        let mut lend = |state: &mut SubmitState| {
            let accesses = operation.accesses;
            match self.capture_in(state)? {
                Some(capture) => open.captured = Some((capture.begin_raw_call(accesses), capture)),
                None => open
                    .loans
                    .extend(accesses.iter().map(|access| Loan::new(access, holder))),
            }
            Ok(())
        };
        self.submit_dyn(
            &Operation {
                mark: false,
                ..operation
            },
            &mut lend,
        )?;
        open.due = true;
        let value = body(self.raw);
        open.close().map(|()| value)
    }
}

struct Open<'a> {
    queue: &'a Queue,
    operation: Operation<'a>,
    loans: SmallVec<[Loan; 4]>,
    /// In place of the loans in a capture, where nothing runs.
    captured: Option<(RawCall, Arc<Capture>)>,
    /// Whether the second submit is still to come.
    due: bool,
}

impl Open<'_> {
    fn close(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.due) {
            return Ok(());
        }
        let note = || {
            self.queue
                .submit_dyn(&self.operation, &mut |_| Ok(()))
                .map(drop)
        };
        note().inspect_err(|_| {
            if let Err(error) = note() {
                self.contain(error);
            }
        })
    }

    /// Keeps later work from racing with this, which could not be noted, once the borrows have ended.
    fn contain(&self, error: Error) {
        if let Some((_, capture)) = &self.captured {
            return capture.lose_track(&error);
        }
        // Waiting for the stream would only break a capture that is in the way.
        let waited = match self.queue.capture() {
            Ok(Some(_)) => Err(error),
            Err(why) if why.kind() == ErrorKind::Capture || why.is_implicit_capture() => Err(why),
            _ => self.queue.drain(),
        };
        if let Err(error) = waited
            && !error.is_fatal()
            && process::is_running()
        {
            let error = error.explained(ErrorKind::Driver, |reason| {
                format!("the end of a raw call or a copy could not be marked, since {reason}; synchronize its stream first")
            });
            self.queue.note_unmarked(self.operation.accesses, error);
        }
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        log_failure("the buffers of a raw call", self.close());
    }
}
