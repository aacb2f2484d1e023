//! A stream as ordering sees it: its handle, its timeline, and who else can reach it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use smallvec::SmallVec;

use super::access::Operation;
use super::capture::Capture;
use super::claim;
use super::timeline;
use super::timeline::Timeline;
use super::timelines;
use super::timelines::Identity;
use super::uses::Use;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::background::RELEASES;
use crate::runtime::failure::log_failure;
use crate::runtime::ownership::Ownership;
use crate::runtime::process;
use crate::runtime::raw_event::RawEvent;
use crate::runtime::table::call;
use crate::sys::{
    CU_STREAM_LEGACY, CU_STREAM_PER_THREAD, CUcontext, CUstream, CUstream_flags,
    CUstreamCaptureStatus,
};

/// How many other timelines a stream remembers having waited for.
const REMEMBERED: usize = 32;

pub(crate) struct Queue {
    pub(crate) context: Context,
    pub(super) raw: CUstream,
    pub(super) timeline: Arc<Timeline>,
    pub(crate) ownership: Ownership,
    released: bool,
}

/// What a stream's submit lock guards.
pub(super) struct SubmitState {
    /// The stream, while it is alive and nobody else can add work to it or begin a capture on it.
    private: Option<CUstream>,
    /// Our own capture, which the stream began or was forked into.
    pub(super) capture: Option<Arc<Capture>>,
    /// Timelines and the counts already waited for, most recent last.
    waited: SmallVec<[(u64, u64); 4]>,
}

impl SubmitState {
    pub(super) fn new(private: Option<CUstream>) -> Self {
        Self {
            private,
            capture: None,
            waited: SmallVec::new(),
        }
    }

    #[inline]
    pub(super) fn is_private(&self) -> bool {
        self.private.is_some()
    }

    /// The stream, if it is private and not capturing.
    pub(super) fn private_stream(&self) -> Option<CUstream> {
        self.private.filter(|_| self.capture.is_none())
    }

    pub(super) fn has_waited_for(&self, other: &Use) -> bool {
        other.is_known_finished()
            || self
                .waited
                .iter()
                .any(|&(id, count)| id == other.timeline.id && count >= other.count)
    }

    pub(super) fn remember(&mut self, timeline: u64, count: u64) {
        self.waited.retain(|(id, _)| *id != timeline);
        if self.waited.len() == REMEMBERED {
            self.waited.remove(0);
        }
        self.waited.push((timeline, count));
    }
}

impl Queue {
    /// A new stream that does not synchronise with the legacy stream.
    pub(crate) fn create(context: &Context, priority: i32) -> Result<Self> {
        let _current = context.make_current_relaxed()?;
        let mut raw = CUstream::default();
        // SAFETY: `raw` is writable, and the driver clamps the priority.
        unsafe {
            call!(cuStreamCreateWithPriority(
                &mut raw,
                CUstream_flags::CU_STREAM_NON_BLOCKING.0,
                priority
            ))
        }?;
        let queue = Self::new(context, raw, Identity::Private(raw), Ownership::Owned);
        // SAFETY: the stream is new.
        unsafe { timelines::brief(context, raw) }.map(|()| queue)
    }

    /// A stream whose handle someone else has.
    ///
    /// # Safety
    /// `raw` must be a default stream, or stay alive until `ownership` has been acted on.
    pub(crate) unsafe fn adopt(
        context: &Context,
        raw: CUstream,
        ownership: Ownership,
    ) -> Result<Self> {
        let _current = context.raw().make_current()?;
        if is_default(raw) && matches!(ownership, Ownership::Owned) {
            return Err(Error::invalid(
                "a default stream cannot be owned; borrow it",
            ));
        }
        let mut owner = CUcontext::default();
        // SAFETY: the caller vouches for `raw`, and `owner` is writable.
        unsafe { call!(cuStreamGetCtx(raw, &mut owner)) }?;
        if owner != context.as_raw() {
            return Err(Error::invalid(format!(
                "it belongs to the context {owner:?}, not to {context:?}"
            )));
        }
        // All wraps of one stream share a timeline, and so need no waits between them. The per-thread
        // handle is no one stream, and asking a capturing stream for its id can break the capture.
        let mut identity = Identity::Unknown;
        if raw != CU_STREAM_PER_THREAD
        // SAFETY: as above.
            && unsafe { is_capturing(raw) }.is_ok_and(|capturing| !capturing)
        {
            let mut id = 0;
            // SAFETY: as above.
            unsafe {
                call!(cuStreamGetId(raw, &mut id))?;
                timelines::brief(context, raw)?;
            }
            identity = Identity::Known(id);
        }
        Ok(Self::new(context, raw, identity, ownership))
    }

    fn new(context: &Context, raw: CUstream, identity: Identity, ownership: Ownership) -> Self {
        Self {
            context: context.clone(),
            raw,
            timeline: timelines::join(context, identity),
            ownership,
            released: false,
        }
    }

    /// The handle, for a call that neither adds work nor outlasts the queue.
    pub(crate) fn handle(&self) -> CUstream {
        self.raw
    }

    /// Readies the stream for someone who may add work or begin a capture. It marks every operation from now on.
    pub(crate) fn expose(&self) -> Result<()> {
        process::check()?;
        self.seal(&mut self.timeline.submit.lock(), true)
    }

    fn seal(&self, state: &mut SubmitState, wait: bool) -> Result<()> {
        if state.is_private() {
            self.timeline.seal(wait)?;
            state.private = None;
        }
        Ok(())
    }

    pub(crate) fn is_legacy(&self) -> bool {
        is_legacy(self.raw)
    }

    /// Whether it synchronises with the legacy stream. The context must be current.
    pub(super) fn is_blocking(&self) -> Result<bool> {
        if is_default(self.raw) {
            return Ok(true);
        }
        let mut flags = 0;
        // SAFETY: the stream is alive, and `flags` is writable.
        unsafe { call!(cuStreamGetFlags(self.raw, &mut flags)) }?;
        Ok(flags & CUstream_flags::CU_STREAM_NON_BLOCKING.0 == 0)
    }

    /// Whether `other` was queued on this stream, so that later work here comes after it anyway.
    pub(crate) fn precedes_next(&self, other: &Use) -> bool {
        other.timeline.id == self.timeline.id
    }

    /// The latest operation that was queued, not captured.
    pub(crate) fn latest(&self) -> Use {
        Use::new(&self.timeline, self.timeline.count())
    }

    /// A position after all that is on the stream now, other people's work included.
    pub(crate) fn checkpoint(&self, instead_of_capture: &'static str) -> Result<Use> {
        process::check()?;
        let (state, latest) = (self.timeline.submit.lock(), self.latest());
        // All work on a private stream is counted, so the mark of a copy that was queued last will do.
        if state.private_stream().is_some() && !latest.is_known_finished() {
            return latest.timeline.cover(latest.count).map(|_| latest);
        }
        drop(state);
        self.submit_now(Operation::new(&[]).marked(), instead_of_capture, |_| Ok(()))
    }

    /// Makes later work on the stream wait for an event. If someone else may have recorded it in a capture,
    /// the wait `may_fork` the stream into that, so the stream must be exposed, and no mark may follow blindly.
    /// Returns false, having done nothing, if such a fork would hide an open operation.
    pub(crate) fn wait_for_event(
        &self,
        event: &RawEvent,
        may_fork: bool,
        instead_of_capture: &'static str,
    ) -> Result<bool> {
        let _current = self.context.raw().make_current()?;
        let state = self.timeline.submit.lock();
        if self.capture_in(&state)?.is_some() {
            return Err(uncapturable(instead_of_capture));
        }
        if may_fork && !claim::is_free_to_fork(self)? {
            return Ok(false);
        }
        // SAFETY: the stream is alive, and its context is current.
        unsafe { event.wait_on(self.raw) }?;
        if state.is_private() {
            self.timeline.publish_unmarked();
        }
        let chain = self.raw == CU_STREAM_PER_THREAD && self.capture_in(&state)?.is_none();
        drop(state);
        if chain {
            self.checkpoint(instead_of_capture)?;
        }
        Ok(true)
    }

    /// Fails with this advice if the stream is being captured.
    pub(crate) fn refuse_capture(&self, instead: &str) -> Result<()> {
        self.capture()?
            .map_or(Ok(()), |_| Err(uncapturable(instead)))
    }

    /// Whether all work on the stream has finished.
    pub(crate) fn query(&self) -> Result<bool> {
        let _current = self.context.make_current_relaxed()?;
        let state = self.timeline.submit.lock();
        if self.capture_in(&state)?.is_some() {
            return Err(uncapturable("query the stream after the capture"));
        }
        // SAFETY: the stream is alive, and the lock keeps our captures from beginning.
        let idle = unsafe { call!(check_ready, cuStreamQuery(self.raw)) }?;
        Ok(idle && (self.raw != CU_STREAM_PER_THREAD || self.latest().poll()?))
    }

    /// Blocks until the stream is idle, for error paths that have no mark to wait for.
    /// The caller has an operation open on the stream, and it is not being captured.
    pub(crate) fn drain(&self) -> Result<()> {
        // SAFETY: the stream is alive, and the open operation keeps our captures from beginning.
        unsafe { timeline::drain(self.context.raw(), self.raw) }
    }

    /// Marks the stream's work, and destroys it or hands it back.
    pub(crate) fn release(&mut self) -> Result<()> {
        match self.expose() {
            Err(error) if error.kind() == ErrorKind::NotPermitted => return Err(error),
            Err(_) => {
                self.timeline.submit.lock().private = None;
                self.timeline.seal_by_waiting();
            }
            Ok(()) => {}
        }
        self.released = true;
        self.let_go()
    }

    /// The stream must no longer be private.
    fn let_go(&mut self) -> Result<()> {
        let result = match self.ownership {
            // SAFETY: the stream is ours, and nobody records on it again.
            Ownership::Owned => self
                .context
                .raw()
                .release(|| unsafe { call!(cuStreamDestroy_v2(self.raw)) }),
            _ => Ok(()),
        };
        if !result
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::NotPermitted)
        {
            self.timeline.queues.fetch_sub(1, Release);
            self.ownership = Ownership::Borrowed;
        }
        result
    }

    /// Like [`expose`](Self::expose), but fails rather than wait for a lock.
    fn try_seal(&self) -> Result<()> {
        process::check()?;
        // Only a stream that we own can still be private.
        if matches!(self.ownership, Ownership::Owned) {
            let mut state = self.timeline.submit.try_lock().ok_or_else(timeline::busy)?;
            self.seal(&mut state, false)?;
        }
        Ok(())
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.released {
            return;
        }
        match self.try_seal().map(|()| self.let_go()) {
            Ok(Err(error)) if error.kind() == ErrorKind::NotPermitted => {}
            Ok(result) => return log_failure("a stream", result),
            Err(_) => {}
        }
        let mut moved = Self {
            context: self.context.clone(),
            raw: self.raw,
            timeline: Arc::clone(&self.timeline),
            ownership: std::mem::take(&mut self.ownership),
            released: false,
        };
        RELEASES.soon(self.context.id(), move || {
            log_failure("a stream", moved.release())
        });
    }
}

pub(super) fn is_legacy(raw: CUstream) -> bool {
    raw.is_null() || raw == CU_STREAM_LEGACY
}

fn is_default(raw: CUstream) -> bool {
    is_legacy(raw) || raw == CU_STREAM_PER_THREAD
}

/// # Safety
/// `raw` must be alive, with its context current.
#[inline]
pub(super) unsafe fn is_capturing(raw: CUstream) -> Result<bool> {
    let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
    // SAFETY: the caller vouches for `raw`, and `status` is writable.
    unsafe { call!(cuStreamIsCapturing(raw, &mut status)) }?;
    Ok(status != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
}

#[cold]
pub(super) fn uncapturable(instead: &str) -> Error {
    Error::new(
        ErrorKind::Capture,
        format!("the stream is being captured, and a graph cannot hold this; {instead}"),
    )
}
