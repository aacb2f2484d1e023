//! A hash map for keys that hash as one word.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

/// The default hasher would cost more than all else that a launch does for a buffer.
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
