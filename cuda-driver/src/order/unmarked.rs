//! Work that is on a stream, and could not be marked.

use super::hold::Hold;
use super::hold_record::Holder;
use super::queue::Queue;
use crate::error::Result;
use crate::runtime::table::call;

impl Queue {
    /// Waits for an operation that has no mark, so that nobody needs one. If that fails as well, whatever has to come
    /// after the operation fails, until the stream gets its next mark.
    #[cold]
    pub(super) fn wait_for_unmarked(&self, count: u64) {
        if self.drain().is_ok() {
            self.timeline.set_finished(count);
        }
    }

    /// Blocks until the stream is idle, with the driver's own call and no mark. It fails rather than break a capture.
    pub(crate) fn drain(&self) -> Result<()> {
        let _hold = Hold::for_call(self, Holder::Transfer);
        self.refuse_capture("wait for the stream after the capture")?;
        // SAFETY: the stream is alive and not capturing, and the hold keeps our captures from beginning.
        self.context
            .raw()
            .release(|| unsafe { call!(cuStreamSynchronize(self.raw)) })
    }
}
