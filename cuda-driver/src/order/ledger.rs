//! The last write of each byte range, and the reads since.

use std::ops::Range;
use std::sync::Arc;

use super::access::Mode;
use super::ranges::Ranges;
use super::timeline::Timeline;
use super::uses::{Use, Uses};

/// A ledger is not pruned below this many entries, so a steady pattern of views and streams never asks the driver.
const SMALL: usize = 512;

#[derive(Clone, Default, PartialEq)]
struct Entry {
    write: Option<Use>,
    reads: Uses,
    /// Allocated in a capture, and neither replayed nor overwritten since.
    unborn: bool,
}

pub(super) struct Ledger {
    entries: Ranges<Entry>,
    /// An upper bound on the number of ranges and reads.
    weight: usize,
    prune_at: usize,
}

impl Ledger {
    pub(super) fn new(write: Option<Use>) -> Self {
        Self {
            entries: Ranges::new(Entry {
                write,
                ..Entry::default()
            }),
            weight: 0,
            prune_at: SMALL,
        }
    }

    /// Visits the uses that an access must come after.
    pub(super) fn conflicts(&self, range: Range<usize>, mode: Mode, mut visit: impl FnMut(&Use)) {
        for entry in self.entries.overlapping(range) {
            entry.write.iter().for_each(&mut visit);
            if mode.writes() {
                entry.reads.iter().for_each(&mut visit);
            }
        }
    }

    /// Notes an access that came after its conflicts.
    pub(super) fn note(
        &mut self,
        range: Range<usize>,
        mode: Mode,
        timeline: &Arc<Timeline>,
        count: u64,
    ) {
        let mut reads = 0;
        let cuts = if mode.writes() {
            self.entries.replace(range, |entry| {
                match &mut entry.write {
                    Some(write) if write.timeline.id == timeline.id => write.count = count,
                    write => *write = Some(Use::new(timeline, count)),
                }
                entry.reads.clear();
                entry.unborn = false;
            })
        } else {
            self.entries.update(range, |entry| {
                let before = entry.reads.len();
                entry.reads.note(timeline, count);
                reads += entry.reads.len() - before;
            })
        };
        self.weight += cuts + reads;
    }

    pub(super) fn set_unborn(&mut self, range: Range<usize>) {
        self.weight += self.entries.update(range, |entry| entry.unborn = true);
    }

    pub(super) fn is_unborn(&self, range: Range<usize>) -> bool {
        self.entries.overlapping(range).any(|entry| entry.unborn)
    }

    /// Every use that is not known to have finished.
    pub(super) fn uses(&self) -> Uses {
        let mut uses = Uses::default();
        self.conflicts(0..usize::MAX, Mode::Write, |one| uses.add(one));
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
            self.entries.simplify(|entry| {
                entry.write.take_if(|write| write.is_known_finished());
                entry.reads.forget_finished();
            });
        }
        self.weight = self.weigh();
        self.prune_at = SMALL.max(self.weight * 3 / 2);
    }

    fn weigh(&self) -> usize {
        self.entries
            .values()
            .map(|entry| 1 + entry.reads.len())
            .sum()
    }
}
