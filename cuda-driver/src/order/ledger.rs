//! The work on a resource that may not have finished.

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
        for (write, reads) in self.history.conflicts(span) {
            write.into_iter().chain(reads).for_each(&mut visit);
        }
    }

    /// Notes an access that came after its conflicts.
    pub(super) fn note(&mut self, span: Span, timeline: &Arc<Timeline>, count: u64) {
        let update = |earlier: &mut Use| earlier.advance_to(timeline, count);
        self.weight += self
            .history
            .note(span, update, || Use::new(timeline, count));
    }

    /// Every use that is not known to have finished.
    pub(super) fn uses(&self) -> Uses {
        let mut uses = Uses::default();
        self.conflicts(Span::whole(Mode::Write), |one| uses.add(one));
        uses
    }

    /// Once the ledger has grown by half, forgets what has finished, so that it follows the work in flight.
    pub(super) fn prune_if_grown(&mut self) {
        if self.weight < self.prune_at {
            return;
        }
        // Writes shrink the ledger without being counted, so it may not have grown at all.
        if self.weigh() >= self.prune_at * 2 / 3 {
            for one in self.uses().iter() {
                // If the driver will not say, the uses are simply kept.
                drop(one.timeline.advance());
            }
            self.history.0.simplify(|entry| {
                entry.write.take_if(|write| write.is_known_finished());
                entry.reads.retain(|read| !read.is_known_finished());
            });
        }
        self.weight = self.weigh();
        self.prune_at = SMALL.max(self.weight * 3 / 2);
    }

    fn weigh(&self) -> usize {
        self.history
            .0
            .values()
            .map(|entry| 1 + entry.reads.len())
            .sum()
    }
}
