//! The [shortcuts](super::shortcut) that a resource has no room for in itself: those of further readers, of views, and of
//! disjoint writes. The stream finds one by its exact span, and the resource by the bytes that it overlaps.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::ledger::Ledger;
use super::quick_map::QuickMap;
use super::span::{Mode, Span};
use super::timeline::Timeline;
use crate::runtime::locks::AtomicU64;

/// A stream that has this many shortcuts for views starts afresh.
const MOST_VIEWS: usize = 1 << 12;

/// How many views a stream remembers having used once.
const SIGHTINGS: usize = 1 << 11;

#[derive(Default)]
pub(super) struct Shortcut {
    /// A timeline's id, or zero once it is closed.
    pub(super) timeline: AtomicU64,
    /// Of the latest access through it, or zero.
    pub(super) count: AtomicU64,
}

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

/// On a cache line of its own, since each is written by another thread.
#[derive(Default)]
#[repr(align(64))]
struct CachePadded(Shortcut);

/// A resource's address, and a span of it. The resource closes its shortcuts before another can get the address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Key(pub(super) usize, pub(super) Span);

impl Key {
    #[inline]
    fn digest(self) -> usize {
        let Self(resource, Span { start, end, mode }) = self;
        let mix = |word: usize| word.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29);
        mix(mix(resource ^ mode as usize) ^ start) ^ end
    }
}

impl Hash for Key {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_usize(self.digest());
    }
}

/// A stream's side.
#[derive(Default)]
pub(super) struct StreamShortcuts {
    all: QuickMap<Key, Arc<CachePadded>>,
    prune_at: usize,
    /// Part of the digest of each view that was used lately, at a place that the rest of it gives.
    sightings: Vec<u16>,
}

impl StreamShortcuts {
    #[inline]
    pub(super) fn get(&self, key: Key) -> Option<&Shortcut> {
        self.all.get(&key).map(|padded| &padded.0)
    }

    /// Whether this view was used not long ago. Many are only used once, and not worth a shortcut.
    pub(super) fn has_seen(&mut self, key: Key) -> bool {
        self.sightings.resize(SIGHTINGS, 0);
        let digest = key.digest().wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
        let tag = (digest >> 16) as u16;
        std::mem::replace(&mut self.sightings[digest % SIGHTINGS], tag) == tag
    }

    fn insert(&mut self, key: Key, shortcut: Arc<CachePadded>) {
        if self.all.len() >= self.prune_at {
            self.all
                .retain(|_, padded| padded.0.timeline.load(Relaxed) != 0);
            if self.all.keys().filter(|key| !key.1.is_whole()).count() >= MOST_VIEWS {
                self.all.retain(|key, _| key.1.is_whole());
            }
            self.prune_at = 16 + 2 * self.all.len();
        }
        self.all.insert(key, shortcut);
    }
}

/// A span's mode, the leading zeros of its length and its start, and the shortcut's address.
///
/// So spans of about one length lie together, and among those only a few that start before an access can reach it.
type Place = (Mode, u32, usize, usize);

/// A resource's side, which is under its lock.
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
