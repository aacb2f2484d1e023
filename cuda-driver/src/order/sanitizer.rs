//! Telling compute-sanitizer what the host already knows.
//!
//! We skip the wait for work that the host has seen finish. The sanitizer's tracking of stream-ordered
//! allocations misses two ways of knowing that, and would report races that are not there: it does not count a
//! successful `cuEventQuery`, and it does not pass a synchronisation on to streams that are created after it.
//! Under the sanitizer, and only there, we say both again in words that it understands. Neither orders any work
//! that has not finished, so neither can hide a race.

use std::sync::LazyLock;

use once_cell::sync::OnceCell;

use super::raw_event::RawEvent;
use crate::context::RawContext;
use crate::driver::{call, log_failure};
use crate::error::Result;
use crate::sys::{CUstream, CUstream_flags};

/// Whether compute-sanitizer started this process.
#[inline]
pub(crate) fn is_watching() -> bool {
    static WATCHING: LazyLock<bool> = LazyLock::new(|| {
        std::env::vars_os().any(|(name, _)| name.as_encoded_bytes().starts_with(b"NV_SANITIZER_"))
    });
    *WATCHING
}

/// A stream that is as old as the context's first, and never has work. It has seen every synchronisation.
#[derive(Default)]
pub(super) struct Witness(OnceCell<(RawContext, CUstream)>);

impl Witness {
    /// Has `stream` wait for the witness.
    ///
    /// # Safety
    /// `stream` must be alive and not capturing, and `context` must outlive the witness.
    pub(super) unsafe fn brief(&self, context: RawContext, stream: CUstream) -> Result<()> {
        let _entered = context.enter()?;
        let &(_, witness) = self.0.get_or_try_init(|| {
            let mut witness = CUstream::default();
            // SAFETY: `witness` is writable.
            unsafe {
                call!(cuStreamCreate(
                    &mut witness,
                    CUstream_flags::CU_STREAM_NON_BLOCKING.0
                ))
            }
            .map(|()| (context, witness))
        })?;
        let event = RawEvent::new(context)?;
        // SAFETY: both streams are alive, with their context current.
        unsafe { event.record(witness).and_then(|()| event.hold_back(stream)) }
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        if let Some((context, witness)) = self.0.take() {
            // SAFETY: the stream is ours.
            log_failure(
                "a stream",
                context.release(|| unsafe { call!(cuStreamDestroy_v2(witness)) }),
            );
        }
    }
}
