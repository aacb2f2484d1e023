//! A use that stands for other people's work, on a stream that they may begin to capture at any moment.
//!
//! A stream's own marks must never land in a capture. So this one is on a timeline of its own, and is only counted
//! once it is known to have stayed out of any.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use super::queue::Queue;
use super::registry::{Identity, timeline_for};
use super::stream_kind::is_capturing;
use super::timeline::Timeline;
use super::uses::Use;
use crate::context::Context;
use crate::error::Result;
use crate::sys::CUresult;

/// Made ahead, since marking happens in a drop, which must not wait for the context's list of timelines.
pub(crate) struct OutsideWork(Arc<Timeline>);

impl OutsideWork {
    pub(crate) fn new(context: &Context) -> Self {
        Self(timeline_for(context, Identity::Unknown))
    }

    /// A use that finishes after all that any thread has put on `queue`, or `None` if a capture or a full queue is in the way.
    pub(crate) fn mark(self, queue: &Queue) -> Result<Option<Use>> {
        let _current = queue.context.raw().make_current()?;
        let stream = queue.kind.handle_for_any_thread(queue.handle());
        // SAFETY: the queue keeps the stream alive, and its context is current.
        let is_in_capture = || match unsafe { is_capturing(stream) } {
            Err(error) if error.is_implicit_capture() => Ok(true),
            asked => asked,
        };
        if is_in_capture()? || queue.timeline.is_likely_full() {
            return Ok(None);
        }
        let mut state = self.0.submit.lock();
        // SAFETY: as above. If a capture has just begun, the event goes into it, which does no harm unless it is queried.
        match unsafe { self.0.mark(&mut state, stream, 1) } {
            Err(error) if error.is_implicit_capture() => return Ok(None),
            marked => marked?,
        }
        if is_in_capture()? {
            return Ok(None);
        }
        // If a capture has both begun and ended between the two questions, the query fails.
        if let Err(error) = self.0.poll(1) {
            return match error.code() {
                Some(CUresult::CUDA_ERROR_CAPTURED_EVENT | CUresult::CUDA_ERROR_INVALID_VALUE) => {
                    Ok(None)
                }
                _ => Err(error),
            };
        }
        self.0.count_one(&mut state);
        Ok(Some(Use::new(&self.0, 1)))
    }
}

impl Drop for OutsideWork {
    fn drop(&mut self) {
        // The registry destroys the mark once it has finished.
        self.0.queues.fetch_sub(1, Release);
    }
}
