//! Bringing a stream of a large pool back into the CPU's caches.
//!
//! All that a call on such a stream touches has left them since its last turn. Most of it is found through pointers, so
//! the misses would come one after another, and cost more than all else that we do. So we keep a list of where it lies,
//! and ask for all of it at once. The list is only a hint: nothing is read through it, and it may be out of date.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::quick_map::QuickMap;
use crate::runtime::prefetch::{prefetch, prefetch_handle};
use crate::sys::CUstream;

/// A footprint is taken anew after this many turns, and more often at first.
const REFRESH: u32 = 64;

/// A list that is no longer than this is fetched whole.
const SHORT_LIST: usize = 4;

/// The addresses that a call on one stream touches. What does not fit is left out.
#[derive(Default)]
pub(super) struct Footprint(SmallVec<[Range<usize>; 10]>);

impl Footprint {
    pub(super) fn add<T>(&mut self, value: &T) {
        self.add_with_margins(value, 0, 0);
    }

    /// The same, with the counts that lie before it.
    pub(super) fn add_shared<T>(&mut self, value: &Arc<T>) {
        self.add_with_margins::<T>(value, align_of::<T>().max(2 * size_of::<usize>()), 0);
    }

    /// The list or table that `entry` is in, if that is short. It has room for `capacity` entries of `size` bytes.
    pub(super) fn add_list<T>(&mut self, entry: &T, capacity: usize, size: usize) {
        if capacity <= SHORT_LIST {
            self.add_with_margins(entry, capacity * size, capacity * size);
        }
    }

    fn add_with_margins<T>(&mut self, value: &T, before: usize, after: usize) {
        let start = std::ptr::from_ref(value).addr();
        if self.0.len() < self.0.inline_size() {
            self.0.push(start - before..start + size_of::<T>() + after);
        }
    }
}

/// Each stream's number of turns and its footprint. They go by handle, which is known before the driver is asked anything.
#[derive(Default)]
pub(super) struct Footprints(QuickMap<usize, (u32, Footprint)>);

impl Footprints {
    /// Has the CPU fetch the stream's footprint. Returns whether that is due to be [set](Self::set).
    pub(super) fn fetch(&mut self, stream: CUstream) -> bool {
        prefetch_handle(stream.0);
        let Some((turns, footprint)) = self.0.get_mut(&stream.0.addr()) else {
            return true;
        };
        footprint.0.iter().cloned().for_each(prefetch);
        *turns = turns.wrapping_add(1);
        turns.is_power_of_two() || *turns % REFRESH == 0
    }

    pub(super) fn set(&mut self, stream: CUstream, footprint: Footprint) {
        self.0.entry(stream.0.addr()).or_default().1 = footprint;
    }
}
