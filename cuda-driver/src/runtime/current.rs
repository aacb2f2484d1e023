//! Making a context current for the length of a call, and putting the thread back as it was.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering};

use super::failure::log_failure;
use super::process;
use super::table::call;
use crate::error::{Error, Result};
use crate::sys::{CUcontext, CUresult, CUstreamCaptureMode};

/// Whether the driver has refused a launch from a thread with no current context.
static LAUNCHES_NEED_A_CONTEXT: AtomicBool = AtomicBool::new(false);

/// A context's handle and identity. It does not keep the context alive: whoever holds one sees to that.
#[derive(Clone, Copy)]
pub(crate) struct RawContext {
    pub(crate) handle: CUcontext,
    /// Unlike the handle, never reused.
    pub(crate) id: u64,
}

impl RawContext {
    /// Makes the context current. Enough for queueing work.
    #[inline(always)]
    pub(crate) fn make_current(self) -> Result<Current> {
        self.make_current_unless(|_| false)
    }

    /// The same, but leaves a thread with no context as it is, which saves 2% of a launch. A launch that then fails has
    /// to be [made again](Self::launch_again).
    #[inline(always)]
    pub(crate) fn make_current_for_launch(self) -> Result<Current> {
        self.make_current_unless(|current| {
            current.is_null() && !LAUNCHES_NEED_A_CONTEXT.load(Ordering::Relaxed)
        })
    }

    /// Repeats a `launch` with this context current, if its `error` was for want of one.
    ///
    /// The driver only promises to take the context from the stream for a `CUkernel`. Driver 580 does so for any launch.
    #[cold]
    pub(crate) fn launch_again(self, error: Error, launch: &dyn Fn() -> Result<()>) -> Result<()> {
        let is_for_want = matches!(
            error.code(),
            Some(CUresult::CUDA_ERROR_INVALID_CONTEXT | CUresult::CUDA_ERROR_INVALID_HANDLE)
        );
        match is_for_want.then(|| self.make_current()) {
            Some(Ok(current)) if current.pushed => {
                LAUNCHES_NEED_A_CONTEXT.store(true, Ordering::Relaxed);
                launch()
            }
            _ => Err(error),
        }
    }

    #[inline(always)]
    fn make_current_unless(self, will_do: impl FnOnce(CUcontext) -> bool) -> Result<Current> {
        process::check()?;
        let mut current = CUcontext::default();
        // SAFETY: `current` is writable.
        unsafe { call!(cuCtxGetCurrent(&mut current)) }?;
        let pushed = current != self.handle && !will_do(current);
        if pushed {
            // SAFETY: the holder of `self` keeps the context alive.
            unsafe { call!(cuCtxPushCurrent_v2(self.handle)) }?;
        }
        Ok(Current {
            pushed,
            this_thread: PhantomData,
        })
    }

    /// Makes the context current and relaxes the thread's capture mode, so that allocating,
    /// freeing and waiting do not break a capture that is open somewhere in the process.
    pub(crate) fn make_current_relaxed(self) -> Result<Relaxed> {
        let current = self.make_current()?;
        let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: `mode` holds a valid mode and is writable.
        unsafe { call!(cuThreadExchangeStreamCaptureMode(&mut mode)) }?;
        Ok(Relaxed {
            mode,
            _current: current,
        })
    }

    /// Makes a call that releases something, with the context current and the capture mode relaxed.
    pub(crate) fn release(self, release: impl FnOnce() -> Result<()>) -> Result<()> {
        let _current = self.make_current_relaxed()?;
        release()
    }

    /// The same for a drop, which has nobody to return an error to.
    pub(crate) fn release_or_log(self, what: &str, release: impl FnOnce() -> Result<()>) {
        log_failure(what, self.release(release));
    }
}

/// Restores the thread's current context when dropped.
#[must_use]
pub(crate) struct Current {
    pushed: bool,
    this_thread: PhantomData<*const ()>,
}

impl Drop for Current {
    #[inline]
    fn drop(&mut self) {
        if self.pushed {
            pop();
        }
    }
}

fn pop() {
    let mut popped = CUcontext::default();
    // SAFETY: `popped` is writable, and this undoes our own push on this thread.
    let pop = unsafe { call!(cuCtxPopCurrent_v2(&mut popped)) };
    log_failure("the current context", pop);
}

/// Restores the thread's capture mode and current context when dropped.
#[must_use]
pub(crate) struct Relaxed {
    mode: CUstreamCaptureMode,
    _current: Current,
}

impl Drop for Relaxed {
    fn drop(&mut self) {
        if self.mode != CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED {
            // SAFETY: `mode` is what the driver gave us on this thread.
            let restored = unsafe { call!(cuThreadExchangeStreamCaptureMode(&mut self.mode)) };
            log_failure("the capture mode", restored);
        }
    }
}
