//! A context's device memory or its pinned memory, and the ways of freeing what is parked there.

use std::sync::{Arc, PoisonError, RwLock, Weak};

use once_cell::sync::OnceCell;
use smallvec::SmallVec;

use super::block::{Block, Origin};
use super::pool::Pool;
use super::quiet;
use super::stock::{Freed, Key, Parked, Stock, is_clear};
use crate::context::{Context, Layer, Service};
use crate::device::Device;
use crate::error::{Error, ErrorKind, Result};
use crate::order::Use;
use crate::runtime::current::RawContext;
use crate::runtime::failure::{ended, log_failure};
use crate::runtime::locks::{LeafMutex, Mutex, MutexGuard, rank};
use crate::runtime::per_context::PerContext;
use crate::runtime::spare_events::SpareEvents;
use crate::runtime::table::call;
use crate::sys::CUdevice_attribute;

/// The most device memory that stays parked for speed, if that is under a 64th of the device's.
const DEVICE_CACHE: usize = 256 << 20;
const PINNED_CACHE: usize = 64 << 20;

/// After a wait, the driver is asked about this many of the largest parked blocks.
const QUESTIONS: usize = 8;

/// After a wait, this many are looked at. A job may have dropped thousands of buffers before it.
pub(super) const THOROUGH: usize = 1 << 14;

pub(super) struct Heap {
    pub(super) context: RawContext,
    pub(super) device: Device,
    /// That of the pool's blocks.
    pub(super) pool_origin: Origin,
    pool: OnceCell<Option<Pool>>,
    /// The size of the device's or the host's memory.
    total: OnceCell<usize>,
    stock: Mutex<Stock, { rank::STOCK }>,
    pub(super) handle: HeapHandle,
    pub(super) events: Arc<SpareEvents>,
    /// The heaps of all wraps of the driver's context, this one included.
    siblings: Arc<LeafMutex<Vec<HeapHandle>>>,
}

/// How a background thread reaches a heap. It keeps no handle to the context, which can so be closed at any time.
#[derive(Clone)]
pub(super) struct HeapHandle(Arc<RwLock<Weak<Heap>>>);

impl HeapHandle {
    /// Calls `visit`, unless the context is being torn down. Otherwise that waits for it.
    pub(super) fn with<R>(&self, visit: impl FnOnce(&Heap) -> R) -> Option<R> {
        let open = self.0.read().unwrap_or_else(PoisonError::into_inner);
        open.upgrade().map(|heap| visit(&heap))
    }

    fn try_close(&self) -> bool {
        self.0.clear_poison();
        let closed = self.0.try_write().map(|mut open| *open = Weak::new());
        closed.is_ok()
    }
}

/// The device's, then the host's.
struct Heaps([Arc<Heap>; 2]);

impl Service for Heaps {
    fn wind_down(&self) -> Result<bool> {
        Ok(self.0.iter().all(|heap| heap.handle.try_close()))
    }

    fn after_wait(&self) {
        let heap = &self.0[0];
        let mut stock = heap.unsorted_stock();
        if stock.has_too_much(heap.pool_origin) || !stock.freed.is_empty() {
            stock.sort();
            // The wait may have covered work on other streams too, which we can only learn by asking.
            let largest = stock.largest(heap.pool_origin).take(QUESTIONS);
            let unknown: Vec<_> = largest.flat_map(|(_, uses)| uses.to_vec()).collect();
            drop(stock);
            heap.settle(&unknown, THOROUGH);
        }
    }
}

impl Heap {
    #[inline]
    pub(super) fn device(context: &Context) -> &Self {
        Self::of(context, Origin::DevicePool)
    }

    pub(super) fn pinned(context: &Context) -> &Self {
        Self::of(context, Origin::HostPool)
    }

    #[inline]
    pub(super) fn of(context: &Context, origin: Origin) -> &Self {
        static SIBLINGS: PerContext<LeafMutex<Vec<HeapHandle>>> = PerContext::new();
        let new = |pool_origin, cache| {
            let mut stock = Stock::default();
            stock.cache = cache;
            let heap = Arc::new_cyclic(|this| Self {
                context: context.raw(),
                device: context.device(),
                pool_origin,
                pool: OnceCell::new(),
                total: OnceCell::new(),
                stock: Mutex::new(stock),
                handle: HeapHandle(Arc::new(RwLock::new(Weak::clone(this)))),
                events: SpareEvents::of(context.raw()),
                siblings: SIBLINGS.get_or_create(context.raw(), LeafMutex::default),
            });
            heap.siblings.lock().push(heap.handle.clone());
            heap
        };
        let both = || {
            Heaps([
                new(Origin::DevicePool, DEVICE_CACHE),
                new(Origin::HostPool, PINNED_CACHE),
            ])
        };
        &context.service(Layer::Memory, both).0[usize::from(origin.is_on_host())]
    }

    /// Nothing that can block is done under this lock, so a drop may wait for it.
    pub(super) fn stock(&self) -> MutexGuard<'_, Stock> {
        let mut stock = self.unsorted_stock();
        stock.sort();
        stock
    }

    /// For parking a block and taking a ready one, which is all that most drops and allocations do.
    #[inline]
    pub(super) fn unsorted_stock(&self) -> MutexGuard<'_, Stock> {
        self.stock.lock()
    }

    /// The pool, made on first use, or `None` if there cannot be one.
    #[inline]
    pub(super) fn pool(&self) -> Result<Option<&Pool>> {
        let create = || {
            let _current = self.context.make_current_relaxed()?;
            if self.pool_origin.is_on_host() {
                return Pool::on_host(self.context, self.device);
            }
            // What an integrated GPU's pool keeps is lost to the whole system, which cannot ask for it back.
            let integrated = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED;
            let threshold = match self.device.attribute(integrated)? {
                0 => usize::MAX,
                _ => self.total()? / 16,
            };
            self.limit_cache(threshold)?;
            Pool::on_device(self.context, self.device, threshold)
        };
        self.pool.get_or_try_init(create).map(Option::as_ref)
    }

    pub(super) fn existing_pool(&self) -> Option<&Pool> {
        self.pool.get()?.as_ref()
    }

    /// Fails if no wait and no trim could ever make room for `bytes`.
    pub(super) fn check_could_fit(&self, bytes: usize) -> Result<()> {
        let total = self.total()?;
        // Windows can back device memory with the host's.
        if bytes <= total || cfg!(windows) {
            return Ok(());
        }
        let reason = format!("{bytes} bytes are needed, and there are only {total} in all");
        Err(Error::new(ErrorKind::OutOfMemory, reason))
    }

    fn total(&self) -> Result<usize> {
        let ask = || match self.pool_origin.is_on_host() {
            true => Ok(host_memory()),
            false => self.device.total_memory(),
        };
        self.total.get_or_try_init(ask).copied()
    }

    /// Sets the size of the device's cache, for a pool that keeps at most `threshold`.
    pub(super) fn limit_cache(&self, threshold: usize) -> Result<()> {
        let cache = DEVICE_CACHE.min(self.total()? / 64).min(threshold);
        self.stock().cache = cache;
        Ok(())
    }

    /// Of the `reach` largest blocks, frees the finished ones that the cache has no room for. It asks the driver about `unknown` first.
    /// It never blocks, and leaves to `tidy` what it cannot do here.
    pub(super) fn settle(&self, unknown: &[Use], reach: usize) {
        let Ok(_current) = self.context.make_current_relaxed() else {
            return;
        };
        unknown.iter().for_each(Use::peek);
        let stock = self.stock();
        let largest = stock.largest(self.pool_origin).take(reach);
        let finished = largest.filter(|(_, uses)| is_clear(uses, None));
        let keys: SmallVec<[_; 4]> = finished.map(|(key, _)| key).collect();
        drop(stock);
        self.free_pooled(&keys, |stock, key| stock.has_too_much(key.0));
        self.publish_frees(|freed| freed.after.is_known_finished());
    }

    /// Frees each of these pool blocks that is still parked and `is_due`. Their work must be over, and the context current.
    pub(super) fn free_pooled(&self, keys: &[Key], is_due: impl Fn(&Stock, Key) -> bool) -> bool {
        let mut first_drop = None;
        for &key in keys {
            // If the block were neither parked nor in the pool for a moment, an allocation would make the pool grow.
            let mut stock = self.stock();
            let Some(parked) = is_due(&stock, key).then(|| stock.remove(key)).flatten() else {
                continue;
            };
            // SAFETY: the block is ours, and the caller has seen its work end.
            match unsafe { self.free(parked.block) } {
                Err(error) if error.kind() == ErrorKind::NotPermitted => stock.park(parked),
                freed => {
                    drop(stock);
                    log_failure("pool memory", freed);
                    first_drop = Some(key.2.min(first_drop.unwrap_or(u64::MAX)));
                }
            }
        }
        if let (Some(number), Some(pool)) = (first_drop, self.existing_pool()) {
            log_failure("pool memory", pool.trim_to_threshold());
            self.shrink_if_overdue(number);
        }
        first_drop.is_some()
    }

    /// Lets other allocators have the memory of the frees whose work `is_over`. The context must be current.
    pub(super) fn publish_frees(&self, is_over: impl Fn(&Freed) -> bool) {
        let mut stock = self.stock();
        let over: Vec<_> = stock.freed.extract_if(.., |one| is_over(one)).collect();
        drop(stock);
        let Some(first_drop) = over.iter().map(|freed| freed.first_drop).min() else {
            return;
        };
        for freed in over {
            // SAFETY: the event is alive. It has finished, so the call does not wait.
            match unsafe { call!(check, cuEventSynchronize(freed.event.handle())) } {
                Err(error) if error.kind() == ErrorKind::NotPermitted => {
                    self.stock().freed.push(freed);
                }
                published => {
                    log_failure("pool memory", published);
                    self.events.give_back([freed.event]);
                }
            }
        }
        self.shrink_if_overdue(first_drop);
    }

    /// Brings the pool within its budget: now, or else as the work on what has been dropped so far finishes.
    /// The context must be current.
    pub(super) fn fit_pool(&self) -> Result<()> {
        let mut stock = self.stock();
        stock.overdue = stock.drops;
        self.trim_to_budget(stock)
    }

    /// For when the pool has got back the memory of the drop with this number.
    fn shrink_if_overdue(&self, number: u64) {
        let stock = self.stock();
        if number <= stock.overdue {
            log_failure("pool memory", self.trim_to_budget(stock));
        }
    }

    /// The context must be current.
    pub(super) fn trim_to_budget(&self, stock: MutexGuard<'_, Stock>) -> Result<()> {
        let budget = stock.pool_budget(0);
        drop(stock);
        match self.existing_pool() {
            Some(pool) if pool.reserved_bytes()? > budget => pool.trim_below(budget),
            _ => Ok(()),
        }
    }

    /// Counts a mapping that has gone from `before` to `after` bytes as in use. If it has grown, the context must be current.
    pub(super) fn count_mapping(&self, before: usize, after: usize) {
        let mut stock = self.stock();
        stock.mapped = stock.mapped - before + after;
        stock.in_use -= before;
        stock.add_in_use(after);
        drop(stock);
        if after > before {
            log_failure("pool memory", self.fit_pool());
        }
    }

    /// [Empties](Self::empty) both heaps of every wrap of the context.
    pub(super) fn empty_all(context: &Context) -> Result<()> {
        let all = Self::device(context).siblings.lock().clone();
        let emptied = all.iter().filter_map(|handle| handle.with(Self::empty));
        emptied.fold(Ok(()), Result::and)
    }

    /// Waits for the work on all that is parked, and gives it back to the system.
    fn empty(&self) -> Result<()> {
        let mut stock = self.stock();
        let freed = std::mem::take(&mut stock.freed);
        let keys: Vec<_> = stock.before(None).map(|(key, _)| key).collect();
        let frees = freed.iter().map(|freed| ended(freed.event.synchronize()));
        let blocks = keys.into_iter().map(|key| self.free_if(key, |_| true));
        self.while_leaving(stock, || frees.chain(blocks).fold(Ok(()), Result::and))?;
        let trim = |pool: &Pool| self.context.release(|| pool.trim_to(0));
        self.existing_pool().map_or(Ok(()), trim)
    }

    /// [Frees](Self::wait_and_free) the block, if it is still parked and `is_due`.
    pub(super) fn free_if(&self, key: Key, is_due: impl Fn(&Stock) -> bool) -> Result<()> {
        let mut stock = self.stock();
        let Some(parked) = is_due(&stock).then(|| stock.remove(key)).flatten() else {
            return Ok(());
        };
        self.while_leaving(stock, || self.wait_and_free(parked))
    }

    /// Unlocks `stock` for `free`, which gives back what was just taken out of it.
    /// An allocation that runs out of memory meanwhile then knows to try again.
    pub(super) fn while_leaving<R>(
        &self,
        mut stock: MutexGuard<'_, Stock>,
        free: impl FnOnce() -> R,
    ) -> R {
        stock.leaving += 1;
        drop(stock);
        let freed = free();
        self.stock().leaving -= 1;
        freed
    }

    /// Frees a block, even if that stalls other threads. If its work cannot be waited for, it is parked.
    pub(super) fn wait_and_free(&self, parked: Parked) -> Result<()> {
        if let Err(error) = parked.uses.iter().try_for_each(|one| ended(one.wait())) {
            self.stock().park(parked);
            return Err(error);
        }
        // SAFETY: the block is ours, and no work on it is left.
        self.context.release(|| unsafe { self.free(parked.block) })
    }

    /// # Safety
    /// As for [`Block::free`].
    unsafe fn free(&self, block: Block) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { block.free() }?;
        let pool = self.existing_pool().filter(|_| block.origin.is_pool());
        pool.inspect(|pool| pool.note_free(block.bytes));
        Ok(())
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        let is_other = |other: &HeapHandle| !Arc::ptr_eq(&other.0, &self.handle.0);
        self.siblings.lock().retain(is_other);
        if self.stock().unpooled > 0 {
            quiet::wait_patiently(self.context);
        }
        log_failure("cached memory", self.empty());
    }
}

#[cfg(target_os = "linux")]
fn host_memory() -> usize {
    // SAFETY: both are known names. A failure gives -1.
    let [pages, size] =
        [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    let known = usize::try_from(pages).ok().zip(usize::try_from(size).ok());
    known.map_or(usize::MAX, |(pages, size)| pages.saturating_mul(size))
}

#[cfg(not(target_os = "linux"))]
fn host_memory() -> usize {
    usize::MAX
}
