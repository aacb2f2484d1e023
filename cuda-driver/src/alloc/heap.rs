//! A context's memory, and what becomes of an allocation when its buffer is dropped.
//!
//! Pool memory is freed in stream order, except that a few blocks that only one stream has used are kept, so that
//! a loop's temporaries cost no driver call. Freeing any other memory stalls every thread behind running
//! kernels, so all of it is kept until [`Context::trim`], memory pressure, or the end of the context.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use once_cell::sync::OnceCell;

use super::block::{Block, Origin};
use super::cache::{Cache, Limit, Retired};
use super::pool::Pool;
use crate::context::{Context, Layer, Service};
use crate::device::Device;
use crate::error::Result;
use crate::order::{self, Backing, Uses};
use crate::runtime::background::RELEASES;
use crate::runtime::current::RawContext;
use crate::runtime::failure::{ended, log_failure};
use crate::runtime::table::call;
use crate::sys::CUdeviceptr;

/// The most pool memory that is kept out of the pool, if that is under a 64th of the device's.
const RECENT: Limit = Limit {
    blocks: 64,
    bytes: 256 << 20,
};

pub(super) struct Heap {
    context: RawContext,
    device: Device,
    pool: OnceCell<Option<Pool>>,
    /// Device memory: a few blocks of the pool's, or with no pool, all.
    pub(super) device_cache: Cache,
    pub(super) pinned_cache: Cache,
    recent_bytes: AtomicUsize,
    /// What we have from the driver, cached or not.
    pub(super) device_bytes: AtomicUsize,
    pub(super) pinned_bytes: AtomicUsize,
}

impl Service for Heap {}

impl Heap {
    #[inline]
    pub(super) fn of(context: &Context) -> &Self {
        context.service(Layer::Memory, || Self {
            context: context.raw(),
            device: context.device(),
            pool: OnceCell::new(),
            device_cache: Cache::default(),
            pinned_cache: Cache::default(),
            recent_bytes: AtomicUsize::new(0),
            device_bytes: AtomicUsize::new(0),
            pinned_bytes: AtomicUsize::new(0),
        })
    }

    /// The pool, made on first use, or `None` if the device has no pools.
    #[inline]
    pub(super) fn pool(&self) -> Result<Option<&Pool>> {
        let create = || {
            let _current = self.context.make_current_relaxed()?;
            self.limit_recent(usize::MAX)?;
            Pool::create(self.context, self.device)
        };
        self.pool.get_or_try_init(create).map(Option::as_ref)
    }

    pub(super) fn limit_recent(&self, threshold: usize) -> Result<()> {
        self.recent_bytes.store(
            RECENT
                .bytes
                .min(self.device.total_memory()? / 64)
                .min(threshold),
            Relaxed,
        );
        Ok(())
    }

    fn counter(&self, origin: Origin) -> &AtomicUsize {
        if matches!(origin, Origin::Pinned { .. }) {
            &self.pinned_bytes
        } else {
            &self.device_bytes
        }
    }

    pub(super) fn cache(&self, origin: Origin) -> &Cache {
        if matches!(origin, Origin::Pinned { .. }) {
            &self.pinned_cache
        } else {
            &self.device_cache
        }
    }

    /// Counts a new allocation in.
    pub(super) fn adopt(&self, address: CUdeviceptr, bytes: usize, origin: Origin) -> Block {
        self.counter(origin).fetch_add(bytes, Relaxed);
        Block {
            address,
            bytes,
            origin,
        }
    }

    pub(super) fn free_pooled(&self, context: &Context, (block, uses): Retired) {
        self.device_bytes.fetch_sub(block.bytes, Relaxed);
        free_in_order(context, block.address, uses);
    }

    /// Waits for the work on the cached blocks, and frees them.
    pub(super) fn empty_caches(&self) -> Result<()> {
        let cached = self
            .device_cache
            .take_all()
            .into_iter()
            .chain(self.pinned_cache.take_all());
        cached
            .map(|retired| self.free_now(retired))
            .fold(Ok(()), Result::and)
    }

    fn free_now(&self, (block, uses): Retired) -> Result<()> {
        for last in uses.iter() {
            ended(last.wait())?;
        }
        self.counter(block.origin).fetch_sub(block.bytes, Relaxed);
        // SAFETY: the block is ours, of this origin, and no work on it is left.
        self.context.release(|| unsafe {
            match (block.origin, self.pool.get()) {
                (Origin::Pool, Some(Some(pool))) => {
                    call!(cuMemFreeAsync(block.address, pool.free_stream()))
                }
                (Origin::Pinned { .. }, _) => call!(cuMemFreeHost(
                    std::ptr::with_exposed_provenance_mut(block.address as usize)
                )),
                _ => call!(cuMemFree_v2(block.address)),
            }
        })
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        log_failure("cached memory", self.empty_caches());
    }
}

impl Backing for Block {
    fn release(self: Box<Self>, context: &Context, uses: Uses) {
        let (heap, block) = (Heap::of(context), *self);
        if block.origin != Origin::Pool {
            if let Err(retired) = heap.cache(block.origin).try_put((block, uses), Limit::NONE) {
                let held = context.clone();
                RELEASES.soon(context.id(), move || {
                    Heap::of(&held).cache(block.origin).put(retired)
                });
            }
            return;
        }
        let free = |retired| heap.free_pooled(context, retired);
        // With work on two streams, its next owner would wait for one that it has nothing to do with.
        if uses.len() > 1 {
            return free((block, uses));
        }
        match heap.device_cache.try_put(
            (block, uses),
            Limit {
                bytes: heap.recent_bytes.load(Relaxed),
                ..RECENT
            },
        ) {
            Ok(evicted) => evicted.into_iter().for_each(free),
            Err(retired) => free(retired),
        }
    }

    fn is_plain_allocation(&self) -> bool {
        true
    }

    fn is_open_to_peers(&self) -> bool {
        true
    }

    fn give_up(self: Box<Self>, context: &Context) {
        Heap::of(context)
            .counter(self.origin)
            .fetch_sub(self.bytes, Relaxed);
    }
}

/// Frees device memory that nothing refers to any more after `uses`, without blocking.
pub(crate) fn free_in_order(context: &Context, address: CUdeviceptr, mut uses: Uses) {
    uses.forget_finished();
    if let Some(Some(pool)) = Heap::of(context).pool.get() {
        // SAFETY: the pool's stream never captures, and the free is queued behind every use.
        let queued = unsafe {
            order::try_after_on_gpu(context, &uses, pool.free_stream(), |stream| {
                call!(cuMemFreeAsync(address, stream))
            })
        };
        if queued.is_ok() {
            return;
        }
    }
    let held = context.clone();
    order::after(context, uses, move || {
        // SAFETY: no work on the memory is left, and either function frees memory of either origin.
        let free = || unsafe {
            match Heap::of(&held).pool()? {
                Some(pool) => call!(cuMemFreeAsync(address, pool.free_stream())),
                None => call!(cuMemFree_v2(address)),
            }
        };
        held.raw().release_or_log("device memory", free);
    });
}
