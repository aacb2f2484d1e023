//! What others can see of a [`Hold`](super::Hold), and what it keeps them from doing.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::stream_kind::StreamKind;
use crate::error::Error;
use crate::runtime::locks::ThreadId;
use crate::sys::CUstream;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Holder {
    /// The user's code, which may take any time. A replay that conflicts with it fails.
    User,
    /// One of our own copies, which will end by itself. A replay that conflicts with it waits.
    Transfer,
    /// An operation that has had to wait. Later ones that conflict with it wait for it to have its turn.
    Waiting,
    /// A [batch](super::batch), which holds no memory.
    Batch,
}

/// A copy of this is in each resource of the hold, and if it is a call on a stream, in the context's list.
#[derive(Clone, Copy)]
pub(super) struct HoldRecord {
    /// From [`next_number`].
    pub(super) number: u64,
    pub(super) holder: Holder,
    pub(super) stream: Option<Caller>,
    /// The capture that the call's work goes into. Only accesses in the same capture, or like it in none, can conflict.
    pub(super) capture: Option<u64>,
}

/// A thread, and the stream that it makes a call on.
#[derive(Clone, Copy)]
pub(super) struct Caller {
    pub(super) thread: ThreadId,
    /// Handles are reused, but not this one while the call lasts.
    pub(super) raw: CUstream,
    pub(super) kind: StreamKind,
    pub(super) timeline: u64,
}

/// How a stream is about to get into a capture.
#[derive(Clone, Copy)]
pub(super) enum Joining {
    Begin,
    /// It is forked into a capture that we began, or first met, at the number `since`.
    Fork {
        since: u64,
        is_ours: bool,
    },
}

/// Numbers holds and captures in the order in which they begin, from one.
pub(super) fn next_number() -> u64 {
    static NUMBERS: AtomicU64 = AtomicU64::new(1);
    NUMBERS.fetch_add(1, Relaxed)
}

impl HoldRecord {
    /// Why the stream of `other` cannot get into a capture now. `is_blocking` is of that stream.
    ///
    /// A call ends with a mark. That cannot be taken on a stream that has begun capturing meanwhile, nor on the legacy
    /// stream while a blocking stream is capturing. The submit lock cannot prevent this: it is not held during the call,
    /// and a stream that was wrapped twice can have two.
    pub(super) fn objection(
        &self,
        other: &Caller,
        is_blocking: bool,
        joining: Joining,
    ) -> Option<Error> {
        let ours = self.stream?;
        let same_thread = ours.thread == other.thread;
        let same_stream = ours.timeline == other.timeline
            || ours.raw == other.raw && (same_thread || ours.kind.is_one_stream());
        if self.holder == Holder::Batch {
            // The batch sees a capture on its own timeline. On another, it would go on as if its work ran.
            let reason = "the stream is in a batch through another handle; capture it through that one, or after the batch";
            return (same_stream && ours.timeline != other.timeline)
                .then(|| Error::capture(reason));
        }
        let stream = if same_stream {
            "the stream"
        } else if ours.kind.waits_for_blocking_streams() && is_blocking {
            "the legacy stream, which waits for this one"
        } else {
            return None;
        };
        match joining {
            // The call's own body begins the capture, and so also ends it.
            Joining::Begin if same_thread => None,
            Joining::Begin => Some(Error::in_use(format!(
                "another thread is in the middle of a call on {stream}"
            ))),
            // Likewise for our own capture that began in the body. Someone else's that we first meet there may have begun
            // before the call, and joining it with the call's own stream would hide the call's work. With another stream
            // it only delays the legacy stream's mark until that capture has ended.
            Joining::Fork { since, is_ours }
                if same_thread && since > self.number && (is_ours || !same_stream) =>
            {
                None
            }
            Joining::Fork { .. } => Some(Error::capture(format!(
                "a stream cannot join a capture in the middle of a call on {stream}; fork it first"
            ))),
        }
    }
}
