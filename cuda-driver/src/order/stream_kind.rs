//! Every way in which the two default streams differ from others. No other file compares a handle with theirs.

use crate::error::{Error, Result};
use crate::runtime::table::call;
use crate::sys::{
    CU_STREAM_LEGACY, CU_STREAM_PER_THREAD, CUstream, CUstream_flags, CUstreamCaptureStatus,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StreamKind {
    Ordinary,
    Legacy,
    PerThread,
}

impl StreamKind {
    pub(super) fn of(raw: CUstream) -> Self {
        if raw.is_null() || raw == CU_STREAM_LEGACY {
            Self::Legacy
        } else if raw == CU_STREAM_PER_THREAD {
            Self::PerThread
        } else {
            Self::Ordinary
        }
    }

    pub(super) fn check_can_be_owned(self) -> Result<()> {
        match self {
            Self::Ordinary => Ok(()),
            _ => Err(Error::invalid(
                "a default stream cannot be owned; borrow it",
            )),
        }
    }

    pub(super) fn check_can_be_captured(self) -> Result<()> {
        let reason = "the legacy stream cannot be captured; use a stream from `create_stream`";
        match self {
            Self::Legacy => Err(Error::capture(reason)),
            _ => Ok(()),
        }
    }

    /// Whether the handle names the same stream on every thread.
    ///
    /// The per-thread handle does not, so two operations on it may be on different streams. To make them one
    /// timeline all the same, each waits for the mark of the one before it. It has no id to be recognised by, no
    /// fast path, and no memory of earlier waits, which another thread's stream may have made.
    #[inline]
    pub(crate) fn is_one_stream(self) -> bool {
        self != Self::PerThread
    }

    /// Whether it waits for every [blocking](Self::is_blocking) stream.
    ///
    /// The legacy stream does. While any of those is being captured, work on it or a wait for it would break that
    /// capture. [`is_capturing`] fails harmlessly then, so it is asked first.
    pub(crate) fn waits_for_blocking_streams(self) -> bool {
        self == Self::Legacy
    }

    /// Whether the legacy stream waits for this one.
    ///
    /// # Safety
    /// `raw` must be a live stream of this kind.
    pub(super) unsafe fn is_blocking(self, raw: CUstream) -> Result<bool> {
        let mut flags = 0;
        if self == Self::Ordinary {
            // SAFETY: the stream is alive, and `flags` is writable.
            unsafe { call!(cuStreamGetFlags(raw, &mut flags)) }?;
        }
        Ok(flags & CUstream_flags::CU_STREAM_NON_BLOCKING.0 == 0)
    }

    /// A handle on which any thread's event or wait comes after the work on `raw`. For the per-thread streams that is
    /// the legacy stream, which waits for all of them.
    pub(crate) fn handle_for_any_thread(self, raw: CUstream) -> CUstream {
        if self.is_one_stream() {
            raw
        } else {
            CU_STREAM_LEGACY
        }
    }

    /// Whether the handle stays valid after the last `Stream` for it has been dropped.
    pub(super) fn lives_with_context(self) -> bool {
        self != Self::Ordinary
    }
}

/// On the legacy stream this fails with `STREAM_CAPTURE_IMPLICIT` while a blocking stream is being captured.
///
/// # Safety
/// `raw` must be alive, with its context current.
#[inline]
pub(crate) unsafe fn is_capturing(raw: CUstream) -> Result<bool> {
    let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
    // SAFETY: the caller vouches for `raw`, and `status` is writable.
    unsafe { call!(cuStreamIsCapturing(raw, &mut status)) }?;
    Ok(status != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
}
