//! Telling compute-sanitizer what the host already knows.
//!
//! We skip the wait for work that the host has seen finish. The sanitizer's tracking of stream-ordered
//! allocations misses two ways of knowing that, and would report races that are not there: it does not count a
//! successful `cuEventQuery`, and it does not pass a synchronisation on to streams that are created after it.
//! Under the sanitizer, and only there, we say both again in words that it understands. Neither orders any work
//! that has not finished, so neither can hide a race.

use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};

use once_cell::sync::OnceCell;

use super::current::RawContext;
use super::failure::log_failure;
use super::raw_event::RawEvent;
use super::table::call;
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
pub(crate) struct Witness {
    context: RawContext,
    stream: OnceCell<CUstream>,
}

impl Witness {
    /// The witness of a driver context, which all that wrap it share, since they can use each other's memory.
    /// There is none without the sanitizer.
    pub(crate) fn of(context: RawContext) -> Option<Arc<Self>> {
        static ALL: Mutex<Vec<(u64, Weak<Witness>)>> = Mutex::new(Vec::new());
        if !is_watching() {
            return None;
        }
        let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|(_, witness)| witness.strong_count() > 0);
        let mut ours = all.iter().filter(|(id, _)| *id == context.id);
        if let Some(witness) = ours.find_map(|(_, witness)| witness.upgrade()) {
            return Some(witness);
        }
        let stream = OnceCell::new();
        let witness = Arc::new(Self { context, stream });
        all.push((context.id, Arc::downgrade(&witness)));
        Some(witness)
    }

    /// Has `stream` wait for the witness.
    ///
    /// # Safety
    /// `stream` must be alive and not capturing, and the context must outlive the witness.
    pub(crate) unsafe fn brief(&self, stream: CUstream) -> Result<()> {
        let _current = self.context.make_current_relaxed()?;
        let &witness = self.stream.get_or_try_init(|| {
            let mut witness = CUstream::default();
            // SAFETY: `witness` is writable.
            unsafe {
                call!(cuStreamCreate(
                    &mut witness,
                    CUstream_flags::CU_STREAM_NON_BLOCKING.0
                ))
            }
            .map(|()| witness)
        })?;
        let event = RawEvent::new(self.context)?;
        // SAFETY: both streams are alive, with their context current.
        unsafe { event.record(witness).and_then(|()| event.wait_on(stream)) }
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        if let Some(witness) = self.stream.take() {
            // SAFETY: the stream is ours.
            log_failure(
                "a stream",
                self.context
                    .release(|| unsafe { call!(cuStreamDestroy_v2(witness)) }),
            );
        }
    }
}
