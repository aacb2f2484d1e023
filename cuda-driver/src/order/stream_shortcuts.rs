//! How a stream finds its [further shortcuts](super::further_shortcuts).

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::footprint::Footprint;
use super::quick_map::QuickMap;
use super::span::Span;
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

/// On a cache line of its own, since each is written by another thread.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct CachePadded(pub(super) Shortcut);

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

#[derive(Default)]
pub(super) struct StreamShortcuts {
    all: QuickMap<Key, Arc<CachePadded>>,
    prune_at: usize,
    /// Part of the digest of each view that was used lately, at a place that the rest of it gives.
    sightings: Vec<u16>,
    dice: u32,
}

impl StreamShortcuts {
    #[inline]
    pub(super) fn get(&self, key: Key) -> Option<&Shortcut> {
        self.all.get(&key).map(|padded| &padded.0)
    }

    /// Adds a few of them, and the table if it is short.
    pub(super) fn add_to(&self, footprint: &mut Footprint) {
        if let Some(key) = self.all.keys().next() {
            footprint.add_list(
                key,
                self.all.capacity(),
                size_of::<(Key, Arc<CachePadded>)>(),
            );
        }
        (self.all.values().take(3)).for_each(|padded| footprint.add::<CachePadded>(padded));
    }

    /// Whether this view was used not long ago. Many are only used once, and not worth a shortcut.
    pub(super) fn has_seen(&mut self, key: Key) -> bool {
        self.sightings.resize(SIGHTINGS, 0);
        let digest = key.digest().wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
        let (tag, place) = (
            (digest >> 16) as u16 | 1,
            &mut self.sightings[digest % SIGHTINGS],
        );
        if *place == tag {
            *place = 0;
            return true;
        }
        // If each took the place, two views that share one would keep each other out for ever.
        self.dice = self
            .dice
            .wrapping_mul(1_664_525)
            .wrapping_add(1_013_904_223);
        if *place == 0 || self.dice >> 30 == 0 {
            *place = tag;
        }
        false
    }

    pub(super) fn insert(&mut self, key: Key, shortcut: Arc<CachePadded>) {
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
