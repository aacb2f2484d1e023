//! Waiting for a stream with the driver's own call, where there is no mark to wait for.

use super::hold::Hold;
use super::hold_record::Holder;
use super::queue::Queue;
use super::stream_kind::{StreamKind, is_capturing};
use crate::error::Result;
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
            // SAFETY: the stream is alive and not capturing, and the hold keeps our captures from beginning.
            unsafe { drain(self.kind.handle_for_any_thread(self.raw)) }
        };
        if wait().is_ok() {
            self.timeline.set_finished(count);
        }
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
