//! The work on a resource that may not have finished.

use std::ops::Range;
use std::sync::Arc;

use super::history::History;
use super::span::{Mode, Span};
use super::timeline::Timeline;
use super::uses::{Use, Uses};

/// A ledger is not pruned below this many entries, so a steady pattern of views and streams never asks the driver.
const SMALL: usize = 512;

pub(super) struct Ledger {
    history: History<Use>,
    /// An upper bound on the number of ranges and reads.
    weight: usize,
    prune_at: usize,
}

impl Ledger {
    pub(super) fn new(write: Option<Use>) -> Self {
        Self {
            history: History::new(write),
            weight: 0,
            prune_at: SMALL,
        }
    }

    /// Visits the uses that an access must come after.
    ///
    /// A shortcut for reading can be closed after a later one for writing, so the reads need not come after the write.
    pub(super) fn conflicts(&self, span: Span, mut visit: impl FnMut(&Use)) {
        for entry in self.history.0.overlapping(span.range()) {
            (entry.write.iter().chain(entry.since(span.mode))).for_each(&mut visit);
        }
    }

    /// Notes an access that came after its conflicts.
    pub(super) fn note(&mut self, span: Span, timeline: &Arc<Timeline>, count: u64) {
        let update = |earlier: &mut Use| earlier.advance_to(timeline, count);
        self.weight += self
            .history
            .note(span, update, || Use::new(timeline, count));
    }

    /// The same for one through a shortcut, which later accesses on its own timeline may have been noted before.
    pub(super) fn note_late(&mut self, span: Span, timeline: &Arc<Timeline>, count: u64) {
        if !span.mode.conflicts_with(span.mode) {
            return self.note(span, timeline, count);
        }
        self.weight += self.history.0.update(span.range(), |entry| {
            if !(entry.write.as_mut()).is_some_and(|write| write.advance_to(timeline, count)) {
                entry.write = Some(Use::new(timeline, count));
            }
            entry.retain(|one| one.timeline.id == timeline.id && one.count > count);
        });
    }

    /// The uses that an access must come after, and that are not known to have finished.
    pub(super) fn uses(&self, span: Span) -> Uses {
        let mut uses = Uses::default();
        self.conflicts(span, |one| uses.add(one));
        uses
    }

    /// The ledger of a resource that is `range` of this one's.
    pub(super) fn window(&self, range: Range<usize>) -> Self {
        Self {
            history: History(self.history.0.window(range)),
            ..*self
        }
    }

    /// Once the ledger has grown by half, forgets what has finished, so that it follows the work in flight.
    pub(super) fn prune_if_grown(&mut self) {
        if self.weight < self.prune_at {
            return;
        }
        // Writes shrink the ledger without being counted, so it may not have grown at all.
        if self.weigh() >= self.prune_at * 2 / 3 {
            for one in self.uses(Span::whole(Mode::Write)).iter() {
                // If the driver will not say, the uses are simply kept.
                drop(one.timeline.advance());
            }
            self.history.0.simplify(|entry| {
                entry.write.take_if(|write| write.is_known_finished());
                entry.retain(|one| !one.is_known_finished());
            });
        }
        self.weight = self.weigh();
        self.prune_at = SMALL.max(self.weight * 3 / 2);
    }

    fn weigh(&self) -> usize {
        self.history
            .0
            .values()
            .map(|entry| 1 + entry.reads.len() + entry.disjoint.len())
            .sum()
    }
}
