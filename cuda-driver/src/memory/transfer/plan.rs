//! How a transfer of a given size is cut up and shared out. `cargo xtask bench` shows the effect of each number.

use std::num::NonZero;
use std::sync::LazyLock;

use super::options::StagingOptions;
use super::slabs;

/// An upload of up to this size never waits for the GPU.
pub(super) const SMALL: usize = 1 << 20;

/// A piece costs a few microseconds of driver calls, which a smaller one does not win back by overlapping.
const SMALLEST_PIECE: usize = 256 << 10;

/// Waking a helper takes about as long as copying this much.
const BYTES_PER_THREAD: usize = 256 << 10;

/// From this size on the data would only sweep the CPU's caches, so it is written past them.
const UNCACHED: usize = 16 << 20;

/// From this size on a new allocation is likely to be fresh from the system, and spans whole huge pages.
const UNMAPPED: usize = 4 << 20;

static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));

pub(super) struct Plan {
    /// The size of every piece but the last.
    pub(super) piece: usize,
    /// How many threads help the caller.
    pub(super) helpers: usize,
    /// Whether the CPU writes past its caches.
    pub(super) uncached: bool,
    /// Whether the target's pages are faulted in first.
    pub(super) fault_in: bool,
}

impl Plan {
    /// `None` if it is left to the driver.
    pub(super) fn upload(bytes: usize, options: StagingOptions) -> Option<Self> {
        Self::new(bytes, options)
    }

    /// `None` if it is left to the driver. `fresh` says that the target has just been allocated.
    pub(super) fn download(bytes: usize, fresh: bool, options: StagingOptions) -> Option<Self> {
        Some(Self {
            fault_in: fresh && bytes >= UNMAPPED,
            ..Self::new(bytes, options)?
        })
    }

    fn new(bytes: usize, options: StagingOptions) -> Option<Self> {
        let slab = slabs::slab_bytes(options)?;
        let helpers = match (bytes / BYTES_PER_THREAD).min(options.threads) {
            0 | 1 => 0,
            threads => threads.min(*CORES) - 1,
        };
        Some(Self {
            piece: (bytes / 8)
                .next_power_of_two()
                .max(SMALLEST_PIECE)
                .min(slab),
            helpers,
            uncached: bytes >= UNCACHED,
            fault_in: false,
        })
    }
}
