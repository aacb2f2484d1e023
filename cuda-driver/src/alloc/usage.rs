//! A context's memory as a whole: figures, limits, giving it back, and opening it to peers.

use std::time::Duration;

use super::growable;
use super::heap::{Heap, THOROUGH};
use super::pool::Pool;
use super::staging::Slabs;
use super::staging_options::StagingOptions;
use crate::context::{Context, Layer};
use crate::error::{Doing, Error, ErrorKind, Result};
use crate::order;
use crate::runtime::background::RELEASES;
use crate::runtime::process;
use crate::runtime::table::call;
use crate::sys::CUresult;

/// How much memory is in use, in bytes.
///
/// What is idle in the pool counts as cached.
///
/// # What a context keeps
///
/// A dropped buffer's memory can be used again at once by the stream that used it last, whoever made that stream. Once
/// its work has finished, any allocator in the process can have it, with no call from you. If a `synchronize` or a
/// download has waited for that work, this holds as soon as that call and the drop have returned. Otherwise a
/// background thread notices within milliseconds. A stream that records no events cannot tell one kernel's end from
/// the next, so there the work includes what was queued before the drop.
///
/// A context holds at most 1.25 times the peak that it has had in use, plus the caches below. Within that, a new
/// buffer never waits for another stream. Beyond it, the allocating stream waits on the GPU for a dropped buffer's
/// work and takes its memory, and a new `PinnedBuffer` waits on the host. So to overlap work on very large buffers,
/// keep two of them alive.
///
/// The bound is passed for as long as the driver cannot take memory back:
///
/// - The driver does not join the pieces that it has got back. So if a larger buffer takes the pool past the bound, its
///   allocation waits on the host until the earlier ones can be given back. After a second it goes ahead. A piece stays
///   while any of it is in a buffer, or has been given away by `into_raw`.
/// - A graph's arena, a growable buffer and a shareable one cannot take the pool's memory, and do not wait for it. The
///   pool shrinks by as much once the work on dropped buffers has finished.
/// - Nothing is unpinned beside a running kernel. At the bound, a pinned buffer takes the idle memory of a dropped one of
///   up to twice its size, all of which then counts as in use, or waits for one of its own size. Any other is pinned anew.
///
/// | Cache | At most | Given back |
/// |---|---|---|
/// | Dropped device memory, which other allocators cannot take | 256 MiB, or a 64th of the device | after one to two seconds without use |
/// | Dropped pinned memory | 64 MiB | by `trim`; what is above that, after one to two seconds without use |
/// | [Staging](crate::StagingOptions) | 64 MiB | by `trim` |
///
/// Device memory comes from a private stream-ordered pool. What is idle there stays out of other processes' reach
/// until `trim` or `set_pool_threshold`, except that an integrated GPU's pool keeps only a 16th of the memory. Where
/// there can be no pool, allocations are plain ones, which are kept like pinned memory.
///
/// Unpinning memory, or freeing a plain allocation, makes the driver stall every thread behind running kernels. So the
/// library waits in the background until the kernels that are queued in the context have finished, its own or anyone's,
/// and looks for a moment when no long one follows. For memory that is registered, taken over or above the bound it
/// only looks for a second, and then makes the call. Each look uses up a blank module. Two are loaded with the
/// context's first module, and up to eight at quiet moments. A context that is never idle runs out, and loading the
/// next eight stalls other threads once. Large results of `download_async` pass through a pool of pinned memory
/// instead, where the driver has one, which stalls nobody.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUsage {
    /// The size of the device's memory.
    pub total: usize,
    /// Device memory that no process has.
    pub free: usize,
    /// Device memory in this context's buffers and graphs.
    pub in_use: usize,
    /// The most that `in_use` has been.
    pub peak: usize,
    /// Device memory that this context keeps for later buffers, or that dropped buffers' work is still using.
    pub cached: usize,
    /// Pinned memory in this context's buffers and graphs.
    pub pinned_in_use: usize,
    /// The most that `pinned_in_use` has been.
    pub pinned_peak: usize,
    /// Pinned memory that this context keeps for later buffers, and for staging copies.
    pub pinned_cached: usize,
}

/// What is in use, its peak, and what is cached.
fn figures(heap: &Heap) -> Result<[usize; 3]> {
    // Under the lock, so that a block which is being freed counts once.
    let stock = heap.stock();
    let idle = heap.existing_pool().map_or(Ok(0), Pool::idle_bytes)?;
    let cached = stock.pooled + stock.unpooled + idle;
    Ok([stock.in_use, stock.peak, cached])
}

impl Context {
    /// How much memory the device has, and how much this context is using and keeping. Wrapped memory is not counted.
    ///
    /// # Errors
    /// If the driver fails.
    #[doc(alias = "cuMemGetInfo")]
    pub fn memory_usage(&self) -> Result<MemoryUsage> {
        let read = || {
            let _current = self.make_current_relaxed()?;
            let (mut free, mut total) = (0, 0);
            // SAFETY: both outputs are writable.
            unsafe { call!(cuMemGetInfo_v2(&mut free, &mut total)) }?;
            let [in_use, peak, cached] = figures(Heap::device(self))?;
            let [pinned_in_use, pinned_peak, pinned_cached] = figures(Heap::pinned(self))?;
            Ok(MemoryUsage {
                total,
                free,
                in_use,
                peak,
                cached,
                pinned_in_use,
                pinned_peak,
                pinned_cached: pinned_cached + Slabs::of(self).pinned_bytes(),
            })
        };
        read().doing("read the memory figures")
    }

    /// Lets this context's private pool give memory back to the system as its work finishes, until it holds at most `bytes`.
    ///
    /// By default it keeps all, which makes allocating cheap. The driver still takes idle memory back for any other
    /// allocator in this process, so a threshold is for the sake of other processes. On an integrated GPU the default
    /// is a 16th of the memory. With no pool this does nothing. The device's default pool is never changed.
    ///
    /// # Errors
    /// If the driver fails.
    #[doc(alias = "cuMemPoolSetAttribute")]
    pub fn set_pool_threshold(&self, bytes: usize) -> Result<()> {
        let set = || {
            let _current = self.make_current_relaxed()?;
            let heap = Heap::device(self);
            let Some(pool) = heap.pool()? else {
                return Ok(());
            };
            pool.set_threshold(bytes)?;
            heap.limit_cache(bytes)?;
            heap.settle(&[], THOROUGH);
            Ok(())
        };
        set().doing("set the pool's threshold")
    }

    /// Sets how later copies between this context's memory and plain slices are staged.
    ///
    /// Changing the amount of pinned memory waits for the copies in what is pinned now and frees it, which makes
    /// the driver stall other threads while kernels run. So call it early, or at a quiet time.
    ///
    /// ```no_run
    /// use cuda_driver::{Context, StagingOptions};
    ///
    /// let context = Context::primary(0)?;
    /// context.set_staging(&StagingOptions::new().threads(4).pinned_bytes(16 << 20))?;
    /// # Ok::<(), cuda_driver::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the old memory cannot be freed, as after a fault.
    pub fn set_staging(&self, options: &StagingOptions) -> Result<()> {
        process::check()
            .and_then(|()| Slabs::of(self).set_options(*options))
            .doing("set the staging options")
    }

    /// Waits for the work queued in this context, and gives back all device and pinned memory that no buffer is using.
    ///
    /// Other allocators in this process do not need it, and an allocation that runs out of memory does it by itself.
    /// Freeing pinned memory makes the driver stall other threads while kernels run, so call it at a quiet time.
    ///
    /// # Errors
    /// After a fault, or if the driver fails.
    #[doc(alias = "cuMemPoolTrimTo")]
    pub fn trim(&self) -> Result<()> {
        self.trim_within(Duration::MAX)
    }

    /// Trims, but gives the background thread only `patience` to release what was dropped.
    pub(crate) fn trim_within(&self, patience: Duration) -> Result<()> {
        let trim = || {
            let _current = self.make_current_relaxed()?;
            order::wait_for_all_work(self)?;
            // A release closure cannot flush, and can trim without.
            drop(RELEASES.flush_within(Some(self.id()), patience));
            order::wait_for_all_work(self)?;
            if let Some(checks) = self.existing_service(Layer::Checks) {
                checks.trim();
            }
            Slabs::of(self).trim()?;
            Heap::empty_all(self)
        };
        trim().doing("trim a context")
    }

    /// Lets kernels and raw calls in this context use the buffers of `peer`, and makes copies between them direct.
    /// Copies work without it too. It is one-way, and holds for these two values and their clones, not for other wraps of the same contexts.
    ///
    /// Wrapped or borrowed memory from someone else's pool or mapping also needs access from its owner, by
    /// `cuMemPoolSetAccess` or `cuMemSetAccess`. The driver is asked at each use, and a use that lacks it is an error.
    ///
    /// It covers the peer's own buffers, its modules' variables, and wrapped memory from `cuMemAlloc`. RMM's
    /// asynchronous resource and PyTorch's expandable segments are a pool and a mapping.
    ///
    /// # Errors
    /// If the devices cannot reach each other (see [`Device::can_access_peer`](crate::Device::can_access_peer)), or the driver fails.
    #[doc(alias = "cuCtxEnablePeerAccess")]
    pub fn enable_peer_access(&self, peer: &Self) -> Result<()> {
        let (device, other) = (self.device(), peer.device());
        let enable = || {
            if self == peer {
                return Ok(());
            }
            if !device.can_access_peer(other)? {
                return Err(Error::new(
                    ErrorKind::Unsupported,
                    "the devices have no path for it; copy the buffers instead",
                ));
            }
            let _current = self.make_current_relaxed()?;
            // SAFETY: both contexts are alive, and zero is the only defined flag.
            match unsafe { call!(cuCtxEnablePeerAccess(peer.as_raw(), 0)) } {
                Err(error)
                    if error.code() != Some(CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) =>
                {
                    return Err(error);
                }
                _ => {}
            }
            if let Some(pool) = Heap::device(peer).pool()? {
                pool.grant(device)?;
            }
            growable::open_to(peer, device)?;
            self.add_peer(peer);
            Ok(())
        };
        enable().doing(format_args!(
            "give device {} access to device {}",
            device.ordinal(),
            other.ordinal()
        ))
    }
}
