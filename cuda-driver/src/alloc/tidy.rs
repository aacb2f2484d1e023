//! Giving parked memory back in the background: when its work has finished, and when it has lain unused.
//!
//! Each heap has at most one job, however much is parked. It ends once only the cache of memory from outside the pool is left.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::heap::{Heap, HeapHandle};
use super::quiet::{self, PATIENCE};
use super::stock::{Key, Stock, WINDOW};
use crate::error::Result;
use crate::order::{Use, Uses};
use crate::runtime::background::{TIDYING, quiet_worker};
use crate::runtime::failure::{is_over, leak, log_failure};
use crate::runtime::locks::MutexGuard;

/// A block that stays parked for the whole of such a period is stale.
const PERIOD: Duration = Duration::from_secs(1);

/// How long to look for a quiet moment in each period, for memory that is only stale.
const GLANCE: Duration = Duration::from_millis(20);

struct Tidier {
    period_began: Instant,
    /// The number of drops when this period began, and when the one before it did.
    drops: u64,
    stale: u64,
    /// Where the next look at the parked blocks begins. It goes round, so that a slow stream's blocks hide no others.
    cursor: Option<Key>,
    /// Shared with the job that is waiting for a quiet moment, while there is one.
    waiting: Arc<()>,
}

/// Sees to it that what is in the heap's `stock` will be given back.
#[inline]
pub(super) fn watch(heap: &Heap, mut stock: MutexGuard<'_, Stock>) {
    if !std::mem::replace(&mut stock.is_watched, true) {
        let mut tidier = Tidier {
            period_began: Instant::now(),
            drops: stock.drops,
            stale: 0,
            cursor: None,
            waiting: Arc::default(),
        };
        drop(stock);
        let handle = heap.handle.clone();
        let is_done = move || Ok(handle.with(|heap| tidier.visit(heap)).unwrap_or(true));
        TIDYING.when(heap.context.id, is_done, || {});
    }
}

fn is_due(stock: &Stock, (origin, _, number): Key, stale: u64) -> bool {
    // Even a quiet moment can end, so a small cache is not worth the risk of a stall.
    let is_stale = number <= stale && (origin.is_pool() || stock.unpooled > stock.cache);
    is_stale || stock.has_too_much(origin)
}

impl Tidier {
    /// Returns whether there is nothing more to do.
    fn visit(&mut self, heap: &Heap) -> bool {
        let is_new_period = self.period_began.elapsed() >= PERIOD;
        let mut stock = heap.stock();
        if is_new_period {
            self.stale = std::mem::replace(&mut self.drops, stock.drops);
            self.period_began = Instant::now();
        }
        let is_tidy = stock.pooled == 0 && stock.freed.is_empty() && stock.unpooled <= stock.cache;
        if is_tidy && is_new_period && self.stale == stock.drops {
            stock.is_watched = false;
            drop(stock);
            // A buffer may have kept a piece of the pool from going back when that was due. No loop is running now
            // that would make the pool grow again.
            if heap.existing_pool().is_some() {
                let trim = || heap.trim_to_budget(heap.stock());
                heap.context.release_or_log("pool memory", trim);
            }
            return true;
        }
        let is_urgent = stock.unpooled > 0 && stock.is_over_budget(0);
        let is_unused = is_new_period && stock.unpooled > stock.cache;
        let frees: Uses = stock.freed.iter().map(|one| one.after.clone()).collect();
        let has_frees = !stock.freed.is_empty();
        drop(stock);
        if (is_urgent || is_unused) && Arc::strong_count(&self.waiting) == 1 {
            self.free_unpooled(heap, is_urgent);
        }
        let freed = self.free_pooled(heap).and_then(|()| {
            if has_frees {
                let _current = heap.context.make_current_relaxed()?;
                // If the driver will not say, it is asked no more. The next synchronise on that stream does as well.
                let is_pending = |one: &&Use| matches!(is_over(one.poll()), Ok(false));
                let over: Vec<_> = frees.iter().filter(|one| !is_pending(one)).collect();
                heap.publish_frees(|freed| {
                    freed.after.is_known_finished() || over.contains(&&freed.after)
                });
            }
            Ok(())
        });
        // The context cannot be used, so whatever is left waits for the next drop or for the teardown.
        if freed.is_err() {
            heap.stock().is_watched = false;
        }
        freed.is_err()
    }

    fn free_pooled(&mut self, heap: &Heap) -> Result<()> {
        loop {
            let stale = self.stale;
            let over = finished(heap, &mut self.cursor, |stock, key| {
                key.0.is_pool() && is_due(stock, key, stale)
            });
            if over.is_empty() {
                return Ok(());
            }
            let _current = heap.context.make_current_relaxed()?;
            if !heap.free_pooled(&over, |stock, key| is_due(stock, key, stale)) {
                return Ok(());
            }
        }
    }

    /// Has the blocks that are due, and not from the pool, freed at a quiet moment. They can be reused until then.
    fn free_unpooled(&self, heap: &Heap, is_urgent: bool) {
        let (handle, stale) = (HeapHandle::clone(&heap.handle), self.stale);
        let is_due = move |stock: &Stock, key: Key| !key.0.is_pool() && is_due(stock, key, stale);
        let free = move |heap: &Heap| {
            let (mut cursor, mut over) = (None, Vec::new());
            loop {
                over.extend(finished(heap, &mut cursor, is_due));
                if cursor.is_none() {
                    break;
                }
            }
            let deadline = Instant::now() + if is_urgent { PATIENCE } else { GLANCE };
            if over.is_empty() || !quiet::wait(heap.context, deadline) && !is_urgent {
                return;
            }
            for key in over {
                let freed = heap.free_if(key, |stock| is_due(stock, key));
                log_failure("cached memory", freed);
            }
        };
        let waiting = Arc::clone(&self.waiting);
        quiet_worker(heap.device.ordinal()).soon(heap.context.id, move || {
            handle.with(free);
            drop(waiting);
        });
    }
}

/// Of the next few parked blocks from `cursor` on, those that are `wanted` and whose work is over.
fn finished(
    heap: &Heap,
    cursor: &mut Option<Key>,
    wanted: impl Fn(&Stock, Key) -> bool,
) -> Vec<Key> {
    let (stock, mut asked) = (heap.stock(), Vec::new());
    for (seen, (key, uses)) in (1..=WINDOW).zip(stock.before(cursor.take())) {
        *cursor = (seen == WINDOW).then_some(key);
        if wanted(&stock, key) {
            asked.push((key, uses.clone()));
        }
    }
    drop(stock);
    let is_over = |(key, uses): &(Key, Uses)| {
        let over = |all, one: &Use| Ok(all && is_over(one.poll())?);
        uses.iter().try_fold(true, over).unwrap_or_else(|error| {
            let lost = heap.stock().remove(*key);
            leak(lost.map(|parked| parked.block), error);
            false
        })
    };
    let over = asked.into_iter().filter(is_over);
    over.map(|(key, _)| key).collect()
}
