//! What a stream's submit lock guards.

use std::sync::Arc;

use smallvec::SmallVec;

use super::marks::Mark;
use super::stream_shortcuts::StreamShortcuts;
use crate::error::Error;
use crate::runtime::raw_event::RawEvent;
use crate::runtime::spare_events::SpareEvents;
use crate::sys::CUstream;

/// How many other timelines a stream remembers having waited for.
const REMEMBERED: usize = 32;

/// Who can do what to a stream between two of our operations.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Privacy {
    /// Nobody else has its handle.
    Private,
    /// Others may add work, but a [batch](super::batch) keeps them from capturing or destroying it.
    Batched,
    /// Others may do anything. So the driver is asked about captures before each operation, and each is marked.
    #[default]
    Exposed,
}

/// A reference to it proves that the lock is held. All that the fast path reads comes first.
#[derive(Default)]
#[repr(C)]
pub(super) struct SubmitState {
    pub(super) privacy: Privacy,
    /// The id of our own capture, which the stream began or was forked into.
    pub(super) capture: Option<u64>,
    /// Where any thread can take a mark late. An exposed stream only has this after a mark has failed, and for as
    /// long as its handle is known to be valid.
    pub(super) stream_for_late_marks: Option<CUstream>,
    /// Why the latest mark could not be taken.
    pub(super) failure: Option<Error>,
    /// What the stream has to wait for before its next operation or mark. It is only not empty between two operations
    /// if the driver has refused a wait.
    pub(super) due_waits: SmallVec<[Mark; 2]>,
    /// The event for the next mark.
    pub(super) spare_event: Option<Arc<RawEvent>>,
    /// Where more come from. A timeline outlives its context, so it lets go of this when it is retired.
    pub(super) events: Option<Arc<SpareEvents>>,
    /// Whether a background thread is about to take the mark that someone wants.
    pub(super) mark_is_coming: bool,
    pub(super) batches: u32,
    pub(super) interruptions: u32,
    pub(super) shortcuts: StreamShortcuts,
    /// Timelines and the counts already waited for, most recent last.
    waited: SmallVec<[(u64, u64); 4]>,
}

impl SubmitState {
    pub(super) fn new(private: Option<CUstream>, events: &Arc<SpareEvents>) -> Self {
        let privacy = private.map_or(Privacy::Exposed, |_| Privacy::Private);
        Self {
            privacy,
            stream_for_late_marks: private,
            events: Some(Arc::clone(events)),
            ..Self::default()
        }
    }

    /// The stream, if it is private and not capturing.
    pub(super) fn private_stream(&self) -> Option<CUstream> {
        self.stream_for_late_marks
            .filter(|_| self.privacy == Privacy::Private && self.capture.is_none())
    }

    pub(super) fn has_waited_for(&self, timeline: u64, count: u64) -> bool {
        self.waited
            .iter()
            .any(|&(id, covered)| id == timeline && covered >= count)
    }

    pub(super) fn remember(&mut self, timeline: u64, count: u64) {
        self.waited.retain(|(id, _)| *id != timeline);
        if self.waited.len() == REMEMBERED {
            self.waited.remove(0);
        }
        self.waited.push((timeline, count));
    }
}
