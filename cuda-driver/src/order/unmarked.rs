//! Work that could not be marked, and waiting for a stream with the driver's own call.

use super::conflicts;
use super::gates::{self, Gates};
use super::hold::Hold;
use super::hold_record::Holder;
use super::operand::Operation;
use super::queue::Queue;
use super::stream_kind::{StreamKind, is_capturing};
use crate::error::{Error, Result};
use crate::runtime::table::call;
use crate::sys::CUstream;

impl Queue {
    /// Waits for the operations up to `count`, the last of which could not be marked, so that nobody needs that mark.
    /// Until then, and if this fails as well, whoever does need it tries to take it.
    #[cold]
    pub(super) fn wait_for_unmarked(&self, count: u64) {
        let wait = || {
            let (_current, _hold) = (
                self.context.make_current_relaxed()?,
                Hold::for_call(self, Holder::Transfer),
            );
            self.refuse_capture("wait for the stream after the capture")?;
            let due_waits = self.timeline.submit.lock().due_waits.clone();
            due_waits
                .iter()
                .try_for_each(|mark| mark.event.synchronize())?;
            // SAFETY: the stream is alive and not capturing, and the hold keeps our captures from beginning.
            unsafe { drain(self.kind.handle_for_any_thread(self.raw)) }
        };
        if wait().is_ok() {
            self.timeline.set_finished(count);
        }
    }

    /// Notes the uses of work that is on the stream already, and that `error` kept from being submitted.
    pub(super) fn note_unmarked(&self, operation: &Operation<'_>, error: &Error) {
        let (mut state, mut gates) = (self.timeline.submit.lock(), Gates::new());
        gates::lock(operation, &mut gates);
        let count = conflicts::note(self, &mut state, operation);
        self.timeline.fail(&mut state, self.raw, error);
        self.timeline.count_one(&mut state);
        drop((gates, state));
        self.wait_for_unmarked(count);
    }
}

/// Blocks until `stream` is idle, also while the process is exiting. It fails rather than break a blocking stream's capture.
///
/// # Safety
/// `stream` must be alive and not capturing, with its context current.
pub(crate) unsafe fn drain(stream: CUstream) -> Result<()> {
    // SAFETY: passed on from the caller.
    unsafe {
        if StreamKind::of(stream).waits_for_blocking_streams() {
            is_capturing(stream)?;
        }
        call!(cuStreamSynchronize(stream))
    }
}
