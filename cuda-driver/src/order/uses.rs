//! Positions on timelines.

use std::sync::Arc;

use smallvec::SmallVec;

use super::timeline::Timeline;
use crate::error::Result;
use crate::runtime::lines::Progress;

/// One operation: a timeline and a count.
#[derive(Clone)]
pub(crate) struct Use {
    pub(super) timeline: Arc<Timeline>,
    pub(super) count: u64,
}

impl Use {
    pub(super) fn new(timeline: &Arc<Timeline>, count: u64) -> Self {
        Self {
            timeline: Arc::clone(timeline),
            count,
        }
    }

    /// If it is on `timeline`, makes it stand for `count` too, and returns true.
    pub(super) fn advance_to(&mut self, timeline: &Timeline, count: u64) -> bool {
        let is_same = std::ptr::eq(&*self.timeline, timeline);
        if is_same {
            self.count = self.count.max(count);
        }
        is_same
    }

    pub(crate) fn shares_stream_with(&self, other: &Self) -> bool {
        self.timeline.id == other.timeline.id
    }

    /// The place of a job that waits for it.
    pub(crate) fn waiting(&self) -> Progress {
        Progress::Behind {
            line: self.timeline.id,
            count: self.count,
        }
    }

    /// Whether it has been seen to finish. Makes no driver call.
    #[inline]
    pub(crate) fn is_known_finished(&self) -> bool {
        self.timeline.is_known_finished(self.count)
    }

    /// Asks the driver whether it has finished.
    pub(crate) fn poll(&self) -> Result<bool> {
        self.timeline.poll(self.count)
    }

    /// Brings [`is_known_finished`](Self::is_known_finished) up to date if it can. It queues nothing, so a drop may call it.
    pub(crate) fn peek(&self) {
        self.timeline.peek(self.count);
    }

    /// Blocks until it has finished.
    pub(crate) fn wait(&self) -> Result<()> {
        self.timeline.wait(self.count)
    }
}

impl PartialEq for Use {
    fn eq(&self, other: &Self) -> bool {
        self.timeline.id == other.timeline.id && self.count == other.count
    }
}

/// The latest of some uses on each timeline.
#[derive(Clone, Default)]
pub(crate) struct Uses(SmallVec<[Use; 2]>);

impl Uses {
    /// Adds a use unless it is known to have finished.
    pub(crate) fn add(&mut self, other: &Use) {
        let advance = |known: &mut Use| known.advance_to(&other.timeline, other.count);
        if !other.is_known_finished() && !self.0.iter_mut().any(advance) {
            self.0.push(other.clone());
        }
    }

    /// The same, for a use whose timeline is not among these.
    pub(super) fn add_distinct(&mut self, other: Use) {
        self.0.extend((!other.is_known_finished()).then_some(other));
    }

    pub(crate) fn forget_finished(&mut self) {
        self.0.retain(|known| !known.is_known_finished());
    }

    /// Asks the driver whether all have finished.
    pub(crate) fn poll(&self) -> Result<bool> {
        self.iter()
            .try_fold(true, |all, known| Ok(all && known.poll()?))
    }

    /// Asks the driver about each in turn, up to the first that is not over as `judge` reads the answer.
    pub(super) fn progress(&self, judge: fn(Result<bool>) -> Result<bool>) -> Result<Progress> {
        for one in self.iter() {
            if !judge(one.poll())? {
                return Ok(one.waiting());
            }
        }
        Ok(Progress::Done)
    }

    /// Blocks until all have finished.
    pub(crate) fn wait(&self) -> Result<()> {
        self.iter().try_for_each(Use::wait)
    }
}

impl std::ops::Deref for Uses {
    type Target = [Use];

    #[inline]
    fn deref(&self) -> &[Use] {
        &self.0
    }
}

impl FromIterator<Use> for Uses {
    fn from_iter<I: IntoIterator<Item = Use>>(uses: I) -> Self {
        let mut all = Self::default();
        uses.into_iter().for_each(|one| all.add(&one));
        all
    }
}
