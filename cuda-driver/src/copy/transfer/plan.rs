//! How a transfer of a given size is cut up and shared out. `cargo xtask bench` shows the effect of each number.

use super::copy_threads;
use crate::alloc::staging;
use crate::alloc::staging_options::StagingOptions;

/// An upload of up to this size never waits for the GPU.
pub(super) const SMALL: usize = 1 << 20;

/// A piece costs some ten microseconds on top of its bytes, which a smaller one does not win back by overlapping.
const SMALLEST_PIECE: usize = 256 << 10;

/// Below this size a transfer is over before a helper has woken.
const SHARED: usize = 1 << 20;

/// From there on, it gets a thread for each so many bytes.
const BYTES_PER_THREAD: usize = 256 << 10;

/// From this size on an upload is written past the CPU's caches, from which the GPU reads slowly.
const UNCACHED_UPLOAD: usize = 64 << 10;

/// From this size on a download would not end up in the caller's cache anyway.
const UNCACHED_DOWNLOAD: usize = SHARED;

/// More helpers than this only take the host's memory bandwidth from the GPU.
const UPLOAD_HELPERS: usize = 11;

/// With more helpers than this, the GPU writes a download's pieces more slowly.
const DOWNLOAD_HELPERS: usize = 7;

/// From this size on a new allocation is likely to be fresh from the system, and spans whole huge pages.
const UNMAPPED: usize = 4 << 20;

/// A new allocation is filled by one helper for each huge page, so it takes several pieces to keep them busy.
const BACKLOG: usize = 3;

pub(super) struct Plan {
    /// The size of every piece but the last.
    pub(super) piece: usize,
    /// How many threads may help the caller.
    pub(super) helpers: usize,
    /// Whether the CPU writes past its caches.
    pub(super) uncached: bool,
    /// If the target's pages have to be faulted in, how many threads may help with that and fill them.
    pub(super) fault_in: Option<usize>,
    /// How many of a download's pieces helpers may still be emptying when the caller asks for more.
    pub(super) backlog: usize,
}

impl Plan {
    /// `None` if it is left to the driver.
    pub(super) fn upload(bytes: usize, options: StagingOptions) -> Option<Self> {
        let plan = Self::new(bytes, options, UNCACHED_UPLOAD)?;
        Some(Self {
            helpers: plan.helpers.min(UPLOAD_HELPERS),
            ..plan
        })
    }

    /// `None` if it is left to the driver. `fresh` says that the target has just been allocated.
    pub(super) fn download(bytes: usize, fresh: bool, options: StagingOptions) -> Option<Self> {
        let plan = Self::new(bytes, options, UNCACHED_DOWNLOAD)?;
        let is_new = fresh && bytes >= UNMAPPED;
        // Two such downloads leave some slabs for other streams.
        let share = (options.pinned_bytes / staging::slab_bytes(options)? - 1) / 2;
        let backlog = match is_new {
            true => share.saturating_sub(staging::DEPTH).clamp(1, BACKLOG),
            false => 1,
        };
        Some(Self {
            helpers: plan.helpers.min(DOWNLOAD_HELPERS),
            fault_in: is_new.then_some(plan.helpers),
            backlog: backlog.min(plan.helpers),
            ..plan
        })
    }

    fn new(bytes: usize, options: StagingOptions, uncached_from: usize) -> Option<Self> {
        let piece = (bytes / 4).next_power_of_two().max(SMALLEST_PIECE);
        let threads = if bytes < SHARED {
            1
        } else {
            (bytes / BYTES_PER_THREAD).min(1 + copy_threads::most_helpers())
        };
        Some(Self {
            piece: piece.min(staging::slab_bytes(options)?),
            helpers: threads.min(options.threads).saturating_sub(1),
            uncached: bytes >= uncached_from,
            fault_in: None,
            backlog: 0,
        })
    }
}
