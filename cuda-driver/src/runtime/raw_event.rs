//! A driver event with no policy.

use super::current::RawContext;
use super::failure::log_failure;
use super::sanitizer;
use super::table::call;
use crate::error::{ErrorKind, Result};
use crate::sys::{CUevent, CUevent_flags, CUstream};

/// An event that is destroyed on drop, which must happen where the driver may be called.
pub(crate) struct RawEvent {
    context: RawContext,
    handle: CUevent,
    owned: bool,
}

impl RawEvent {
    /// An event without timing.
    pub(crate) fn new(context: RawContext) -> Result<Self> {
        Self::with_flags(context, CUevent_flags::CU_EVENT_DISABLE_TIMING)
    }

    pub(crate) fn with_flags(context: RawContext, flags: CUevent_flags) -> Result<Self> {
        let _current = context.make_current()?;
        let mut handle = CUevent::default();
        // SAFETY: `handle` is writable.
        unsafe { call!(cuEventCreate(&mut handle, flags.0)) }?;
        Ok(Self {
            context,
            handle,
            owned: true,
        })
    }

    /// # Safety
    /// `handle` must be an event that outlives the result, and if `owned`, that nobody else destroys.
    pub(crate) unsafe fn adopt(context: RawContext, handle: CUevent, owned: bool) -> Self {
        Self {
            context,
            handle,
            owned,
        }
    }

    pub(crate) fn handle(&self) -> CUevent {
        self.handle
    }

    /// # Safety
    /// `stream` must be alive, and the current context must be the one it is meant in.
    #[inline]
    pub(crate) unsafe fn record(&self, stream: CUstream) -> Result<()> {
        // SAFETY: the event is alive, and the caller vouches for the stream.
        unsafe { call!(cuEventRecord(self.handle, stream)) }
    }

    /// Makes later work on `stream` wait for this event.
    ///
    /// # Safety
    /// As for [`record`](Self::record).
    pub(crate) unsafe fn make_wait(&self, stream: CUstream) -> Result<()> {
        // SAFETY: the event is alive, and the caller vouches for the stream.
        unsafe { call!(cuStreamWaitEvent(stream, self.handle, 0)) }
    }

    pub(crate) fn query(&self) -> Result<bool> {
        let _current = self.context.make_current_relaxed()?;
        // SAFETY: the event is alive.
        let finished = unsafe { call!(check_ready, cuEventQuery(self.handle)) }?;
        if finished {
            // SAFETY: as above, and it has finished.
            unsafe { sanitizer::confirm_finished(self.handle) }?;
        }
        Ok(finished)
    }

    pub(crate) fn synchronize(&self) -> Result<()> {
        let _current = self.context.make_current_relaxed()?;
        // SAFETY: the event is alive.
        unsafe { call!(cuEventSynchronize(self.handle)) }
    }

    /// Stops owning the event.
    pub(crate) fn disown(&mut self) {
        self.owned = false;
    }

    pub(crate) fn destroy(&mut self) -> Result<()> {
        if !self.owned {
            return Ok(());
        }
        // SAFETY: the event is ours, and `owned` is cleared unless the driver would not even try.
        let destroyed = self
            .context
            .release(|| unsafe { call!(cuEventDestroy_v2(self.handle)) });
        self.owned = destroyed
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::NotPermitted);
        destroyed
    }
}

impl Drop for RawEvent {
    fn drop(&mut self) {
        log_failure("an event", self.destroy());
    }
}
