//! A stream's [shortcuts](super::shortcut) for reading resources whose own place for one was taken.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::runtime::locks::AtomicU64;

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

/// By the address of their resource, which closes them before it goes. The resource has each of them too.
#[derive(Default)]
pub(super) struct ReadShortcuts {
    all: QuickMap<usize, Arc<CachePadded>>,
    prune_at: usize,
}

impl ReadShortcuts {
    #[inline]
    pub(super) fn get(&self, resource: usize) -> Option<&Shortcut> {
        self.all.get(&resource).map(|padded| &padded.0)
    }

    pub(super) fn insert(&mut self, resource: usize, shortcut: Arc<CachePadded>) {
        if self.all.len() >= self.prune_at {
            self.all
                .retain(|_, padded| padded.0.timeline.load(Relaxed) != 0);
            self.prune_at = 16 + 2 * self.all.len();
        }
        self.all.insert(resource, shortcut);
    }
}

/// For keys that are one word. The default hasher would cost more than all else that a launch does for a buffer.
pub(super) type QuickMap<K, V> = HashMap<K, V, BuildHasherDefault<WordHasher>>;

#[derive(Default)]
pub(super) struct WordHasher(u64);

impl Hasher for WordHasher {
    #[inline]
    fn write_usize(&mut self, address: usize) {
        self.0 = (address as u64)
            .wrapping_mul(0x9E37_79B9_7F4A_7C15)
            .rotate_left(26);
    }

    fn write(&mut self, _: &[u8]) {
        unreachable!("the keys are words");
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}
