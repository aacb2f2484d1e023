//! The [shortcuts](super::shortcut) that a resource has no room for in itself: those of further readers, of views, and of
//! disjoint writes. The stream finds one by its exact span, and the resource by the bytes that it overlaps.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::ledger::Ledger;
use super::span::{Mode, Span};
use super::stream_shortcuts::{CachePadded, Key, Shortcut, StreamShortcuts};
use super::timeline::Timeline;

impl Shortcut {
    pub(super) fn open(&self, timeline: &Arc<Timeline>) -> Arc<Timeline> {
        self.count.store(0, Relaxed);
        self.timeline.store(timeline.id, Relaxed);
        Arc::clone(timeline)
    }

    /// Moves the latest access through it into the ledger, unless there was none or it is over.
    pub(super) fn close(&self, span: Span, timeline: &Arc<Timeline>, ledger: &mut Ledger) {
        self.timeline.store(0, Relaxed);
        let count = self.count.load(Relaxed);
        if !timeline.is_known_finished(count) {
            ledger.note_late(span, timeline, count);
        }
    }
}

/// A span's mode, the leading zeros of its length and its start, and the shortcut's address.
///
/// So spans of about one length lie together, and among those only a few that start before an access can reach it.
type Place = (Mode, u32, usize, usize);

/// It is under its resource's lock.
#[derive(Default)]
pub(super) struct ResourceShortcuts {
    all: BTreeMap<Place, (Span, Arc<Timeline>, Arc<CachePadded>)>,
    prune_at: usize,
}

impl ResourceShortcuts {
    pub(super) fn open(
        &mut self,
        key: Key,
        timeline: &Arc<Timeline>,
        stream: &mut StreamShortcuts,
        ledger: &mut Ledger,
    ) {
        // Only its stream can know that a shortcut is not being used, and says so by letting go of it.
        if self.all.len() >= self.prune_at {
            self.all.retain(|_, (span, timeline, padded)| {
                let unused = Arc::get_mut(padded);
                (unused.inspect(|padded| padded.0.close(*span, timeline, ledger))).is_none()
            });
            self.prune_at = 4 + 2 * self.all.len();
        }
        let (Key(_, span), padded) = (key, Arc::<CachePadded>::default());
        let zeros = span.range().len().leading_zeros();
        let place = (span.mode, zeros, span.start, Arc::as_ptr(&padded).addr());
        (self.all).insert(place, (span, padded.0.open(timeline), Arc::clone(&padded)));
        stream.insert(key, padded);
    }

    /// Closes those that conflict with `span`, but for those of the timeline with the id `spared`.
    pub(super) fn close(&mut self, span: Span, spared: u64, ledger: &mut Ledger) {
        let (mut next, mut conflicting) = ((Mode::Read, 0, 0, 0), Vec::new());
        while let Some((&(mode, zeros, ..), _)) = self.all.range(next..).next() {
            next = (mode, zeros + 1, 0, 0);
            if mode.conflicts_with(span.mode) {
                let first = span.start.saturating_sub(usize::MAX >> zeros);
                let near = (self.all).range((mode, zeros, first, 0)..(mode, zeros, span.end, 0));
                let found = near.filter(|(_, it)| it.0.end > span.start && it.1.id != spared);
                conflicting.extend(found.map(|(place, _)| *place));
            }
        }
        for (span, timeline, padded) in conflicting.iter().filter_map(|it| self.all.remove(it)) {
            padded.0.close(span, &timeline, ledger);
        }
    }
}
