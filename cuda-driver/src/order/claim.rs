//! Keeping our captures out of the operations that are [open](super::open).
//!
//! Such an operation ends with a mark, which cannot be taken on a capturing stream, nor on the legacy stream while a
//! blocking stream is capturing. The submit lock cannot see to this: it is not held meanwhile, and one stream can
//! have several timelines. So both sides put a claim on one list, and the later of two that clash is refused.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::queue::Queue;
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::locks::{ThreadId, thread_id};
use crate::runtime::process;
use crate::sys::{CU_STREAM_PER_THREAD, CUstream};

/// No other lock is taken under this one.
static CLAIMS: Mutex<Vec<Terms>> = Mutex::new(Vec::new());

fn claims() -> MutexGuard<'static, Vec<Terms>> {
    CLAIMS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A number that is greater than those of all claims so far, and less than those to come.
pub(super) fn next_number() -> u64 {
    static NUMBERS: AtomicU64 = AtomicU64::new(1);
    NUMBERS.fetch_add(1, Relaxed)
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// An open operation.
    Call,
    Begin,
    /// Joining a capture that we began, or first met, at the number `since`.
    Fork {
        since: u64,
        ours: bool,
    },
}

#[derive(Clone, Copy)]
struct Terms {
    /// Later claims have greater numbers.
    number: u64,
    purpose: Purpose,
    context: u64,
    /// It stands for one stream here, since the claim's holder keeps that alive.
    stream: CUstream,
    timeline: u64,
    thread: ThreadId,
    /// Whether it is a call on the legacy stream, or a capture of a blocking stream.
    touches_legacy: bool,
}

impl Terms {
    fn new(queue: &Queue, purpose: Purpose) -> Result<Self> {
        Ok(Self {
            number: next_number(),
            purpose,
            context: queue.context.id(),
            stream: queue.raw,
            timeline: queue.timeline.id,
            thread: thread_id(),
            touches_legacy: match purpose {
                Purpose::Call => queue.is_legacy(),
                Purpose::Begin | Purpose::Fork { .. } => queue.is_blocking()?,
            },
        })
    }

    fn keeps_out(&self, capture: &Self) -> bool {
        if self.purpose != Purpose::Call || self.context != capture.context {
            return false;
        }
        let same_thread = self.thread == capture.thread;
        let same_stream = self.timeline == capture.timeline
            || self.stream == capture.stream
                && (same_thread || self.stream != CU_STREAM_PER_THREAD);
        let related = same_stream || self.touches_legacy && capture.touches_legacy;
        // A capture that begins in the body of the call also ends there. Someone else's that we first meet
        // there may be older, which on the legacy stream only delays the mark.
        match capture.purpose {
            Purpose::Call => false,
            Purpose::Begin => related && !same_thread,
            Purpose::Fork { since, ours } => {
                related && (!same_thread || since < self.number || same_stream && !ours)
            }
        }
    }
}

/// Whether the stream could join any capture at all. The caller holds its submit lock with the context current,
/// and it is not capturing.
pub(super) fn is_free_to_fork(queue: &Queue) -> Result<bool> {
    // Older than every claim, whose numbers start at one.
    let (since, ours) = (0, false);
    let fork = Terms::new(queue, Purpose::Fork { since, ours })?;
    Ok(!claims().iter().any(|theirs| theirs.keeps_out(&fork)))
}

/// Ends when dropped.
pub(super) struct Claim {
    number: u64,
}

impl Claim {
    /// The stream's context must be current, and unless it is for a call, the stream must not be capturing.
    pub(super) fn new(queue: &Queue, purpose: Purpose) -> Result<Self> {
        let ours = Terms::new(queue, purpose)?;
        let mut claims = claims();
        let clash = claims
            .iter()
            .find(|theirs| theirs.keeps_out(&ours) || ours.keeps_out(theirs));
        let Some(theirs) = clash else {
            claims.push(ours);
            return Ok(Self {
                number: ours.number,
            });
        };
        let stream = match (theirs.stream == ours.stream, purpose) {
            (true, _) => "the stream",
            (false, Purpose::Call) => "a blocking stream, which the legacy stream waits for",
            (false, _) => "the legacy stream, which waits for this one",
        };
        let (kind, reason) = match purpose {
            Purpose::Call => (
                ErrorKind::Capture,
                format!("another thread is capturing {stream}; wait for the capture to end"),
            ),
            Purpose::Fork { .. } => (
                ErrorKind::Capture,
                format!(
                    "a stream cannot join a capture in the middle of a call on {stream}; fork it first"
                ),
            ),
            Purpose::Begin => (
                ErrorKind::InUse,
                format!("another thread is in the middle of a call on {stream}"),
            ),
        };
        Err(Error::new(kind, reason))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if process::is_running() {
            let mut claims = claims();
            if let Some(index) = claims.iter().position(|terms| terms.number == self.number) {
                claims.swap_remove(index);
            }
        }
    }
}
