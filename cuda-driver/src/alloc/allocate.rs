//! Getting memory: a parked block, or one from the driver once room has been made for it.

use std::time::{Duration, Instant};

use super::block::{Block, Origin};
use super::heap::Heap;
use super::place::Place;
use super::pool::Pool;
use super::stock::{Freed, Need, Parked, Room, WINDOW, is_clear};
use super::tidy;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::order::{Operation, Properties, Queue, Use, Uses};
use crate::runtime::failure::log_failure;
use crate::runtime::locks::thread;
use crate::runtime::process;
use crate::runtime::raw_event::RawEvent;
use crate::runtime::table::call;

/// How long an allocation waits for a release closure or a kernel, either of which may be waiting for its caller.
const PATIENCE: Duration = Duration::from_secs(1);

/// Smaller downloads fit in the pinned cache, and are not worth a pool, which pins tens of MiB at a time.
const POOLED_DOWNLOAD: usize = 1 << 20;

/// The driver is asked about parked blocks of the device's pool once this many of a size are busy.
const PILE: usize = 16;

const AGAIN: &str = "allocate again";

/// Device memory that is valid in the order of `queue`, or with none, at once.
pub(crate) fn device(
    context: &Context,
    queue: Option<&Queue>,
    kind: &'static Properties,
    bytes: usize,
) -> Result<Place> {
    let pool = Heap::device(context).pool()?;
    let origin = pool.map_or(Origin::Plain, |_| Origin::DevicePool);
    allocate(context, queue, kind, origin, bytes)
}

/// Pinned memory that every context can copy with, and that no work is using. Its bytes are not initialised.
pub(crate) fn pinned(
    context: &Context,
    kind: &'static Properties,
    bytes: usize,
    write_combined: bool,
) -> Result<Place> {
    process::check()?;
    match (bytes, write_combined) {
        (0, _) => Ok(Place::empty(context, kind)),
        (_, true) => allocate(context, None, kind, Origin::WriteCombined, bytes),
        (_, false) => allocate(context, None, kind, Origin::Pinned, bytes),
    }
}

/// Pinned memory for a download on `queue`, in whose order it is valid. Other devices may not reach it, and since
/// `cuMemFreeHost` may not be the way to free it, its address must not be given to the user.
pub(crate) fn landing(queue: &Queue, kind: &'static Properties, bytes: usize) -> Result<Place> {
    let context = &queue.context;
    let origin = match bytes >= POOLED_DOWNLOAD && Heap::pinned(context).pool()?.is_some() {
        true => Origin::HostPool,
        false => Origin::Pinned,
    };
    allocate(context, Some(queue), kind, origin, bytes)
}

#[inline]
fn allocate(
    context: &Context,
    queue: Option<&Queue>,
    kind: &'static Properties,
    origin: Origin,
    bytes: usize,
) -> Result<Place> {
    let request = Request {
        heap: Heap::of(context, origin),
        queue,
        origin,
        bytes: origin.block_size(bytes),
    };
    let (block, ready) = match request.reuse() {
        Some(found) => found,
        None => request.obtain(context, bytes)?,
    };
    let backing = Some(Box::new(block) as _);
    Ok(Place::new(
        context,
        kind,
        block.address,
        bytes,
        ready,
        backing,
    ))
}

struct Request<'a> {
    heap: &'a Heap,
    queue: Option<&'a Queue>,
    origin: Origin,
    /// The size of the block.
    bytes: usize,
}

/// A block that is counted as in use, and the work after which it is valid.
type Found = (Block, Option<Use>);

impl Request<'_> {
    #[inline]
    fn reuse(&self) -> Option<Found> {
        let mut stock = self.heap.unsorted_stock();
        let exact = stock.take_ready(self.origin, self.bytes, self.queue);
        let Parked { block, mut uses } =
            exact.or_else(|| stock.take_near(self.origin, self.bytes, self.queue))?;
        stock.add_in_use(block.bytes);
        drop(stock);
        uses.forget_finished();
        Some((block, uses.first().cloned()))
    }

    /// For when no parked block is known to be ready. `asked` is the size that the caller knows.
    #[inline(never)]
    fn obtain(&self, context: &Context, asked: usize) -> Result<Found> {
        self.heap.check_could_fit(asked)?;
        if let Some(found) = self.ask_driver().then(|| self.reuse()).flatten() {
            return Ok(found);
        }
        let _current = context.make_current_relaxed()?;
        match self.try_obtain(Need::Budget) {
            Err(error) if error.is_out_of_memory() => {
                retry_after_trim(context, self.heap, asked, || {
                    self.try_obtain(Need::Everything)
                })
            }
            found => found,
        }
    }

    /// Whether one of the oldest blocks of this size, or of the next that would do, turns out to have finished.
    fn ask_driver(&self) -> bool {
        let stock = self.heap.stock();
        let alike = || stock.alike(self.origin, self.bytes);
        // Asking costs more than going to the device's pool, and less than any other allocation.
        let questions = match self.origin {
            Origin::DevicePool => usize::from(alike().nth(PILE - 1).is_some()),
            _ => 4,
        };
        let oldest = alike().chain(stock.larger(self.origin, self.bytes));
        let oldest = Vec::from_iter(oldest.take(questions).map(|(_, uses)| uses.clone()));
        drop(stock);
        oldest.iter().any(|uses| uses.poll().unwrap_or(false))
    }

    fn try_obtain(&self, need: Need) -> Result<Found> {
        let pool = self.heap.existing_pool().filter(|_| self.origin.is_pool());
        let before = pool.map_or(Ok(0), Pool::reserved_bytes)?;
        let found = match (pool, self.queue) {
            (Some(pool), Some(queue)) => self.allocate_in_order(pool, queue, need)?,
            (Some(pool), None) => {
                self.heap.settle(&[], WINDOW);
                (self.block(pool.allocate_now(self.bytes)?), None)
            }
            (None, _) => match self.wait_for_busy(need) {
                Some(found) => found,
                None => (Block::allocate(self.origin, self.bytes)?, None),
            },
        };
        let mut stock = self.heap.stock();
        stock.add_in_use(self.bytes);
        let budget = stock.pool_budget(0);
        if !self.origin.is_pool() && stock.is_over_budget(0) {
            tidy::watch(self.heap, stock);
        } else {
            drop(stock);
        }
        // The pool may have grown although it has idle memory, if that is in the wrong pieces.
        let trimmed = pool.map_or(Ok(()), |pool| self.shrink(pool, budget, before));
        log_failure("pool memory", trimmed);
        Ok(found)
    }

    fn block(&self, address: u64) -> Block {
        Block {
            address,
            bytes: self.bytes,
            origin: self.origin,
        }
    }

    /// With no pool, a block cannot be cut up. Has the stream wait for one of this size, or for a pinned buffer the host.
    fn wait_for_busy(&self, need: Need) -> Option<Found> {
        if self.queue.is_none() && !self.origin.is_on_host() {
            return None;
        }
        let parked = self.heap.stock().take_busy(self.origin, self.bytes, need)?;
        let waited = match self.queue {
            Some(queue) => queue.wait_for(&parked.uses, AGAIN),
            None => parked.uses.wait(),
        };
        // Someone else's work that cannot be waited for is no reason to fail.
        if waited.is_err() {
            self.put_back([parked]);
            return None;
        }
        Some((parked.block, self.queue.map(Queue::latest)))
    }

    fn allocate_in_order(&self, pool: &Pool, queue: &Queue, need: Need) -> Result<Found> {
        let mut stock = self.heap.stock();
        if need == Need::Everything || !stock.has_room_for(self.bytes) {
            let room = stock.make_room(self.origin, self.bytes, pool.idle_bytes()?, queue, need);
            let largest = room.blocks.iter().map(|parked| parked.block.bytes).max();
            let left = stock.pool_budget(self.bytes).saturating_sub(self.bytes);
            (self.heap).while_leaving(stock, || self.free_in_order(pool, queue, room))?;
            // The pool will grow rather than join those blocks, so it shrinks first.
            if largest.is_some_and(|largest| largest < self.bytes) {
                pool.trim_below(left)?;
            }
        } else {
            drop(stock);
        }
        let mut address = 0;
        // SAFETY: `submit_now` gives a live stream that is not capturing.
        let allocate = |raw| unsafe { pool.allocate(raw, self.bytes) }.map(|new| address = new);
        let ready = queue.submit_now(Operation::new(&[]).marked(), AGAIN, allocate);
        let block = self.block(address);
        let mut stock = self.heap.stock();
        if !stock.freed.is_empty() {
            // If the driver will not say, the frees go on being counted until they have run.
            let idle = pool.idle_bytes().unwrap_or(usize::MAX);
            (stock.freed.iter_mut()).for_each(|freed| freed.bytes = freed.bytes.min(idle));
        }
        drop(stock);
        if address != 0 && ready.is_err() {
            let uses = Uses::from_iter([queue.latest()]);
            self.put_back([Parked { block, uses }]);
        }
        Ok((block, Some(ready?)))
    }

    /// Brings a pool that held `before` bytes back within `budget`, if this allocation has made it grow past that.
    ///
    /// The driver does not join pieces, and only lets go of those whose frees have run. A host that ran ahead with ever
    /// larger temporaries would make the pool hold them all, so it is held back.
    fn shrink(&self, pool: &Pool, budget: usize, before: usize) -> Result<()> {
        let has_outgrown = || Ok::<_, Error>(pool.reserved_bytes()? > budget.max(before));
        if !has_outgrown()? {
            return pool.trim_to(budget);
        }
        pool.trim_below(budget)?;
        let (Some(queue), true) = (self.queue, has_outgrown()?) else {
            return Ok(());
        };
        let mut stock = self.heap.stock();
        let room = stock.take_excess(self.origin, queue);
        (self.heap).while_leaving(stock, || self.free_in_order(pool, queue, room))?;
        // Once the frees have run, what is left cannot be given back. Later trims would only make the pool grow again.
        match self.catch_up(queue)? {
            true => pool.trim_below(budget),
            false => self.heap.fit_pool(),
        }
    }

    /// Waits on the host until the frees on `queue` have run, and returns true, or until patience runs out.
    #[cold]
    fn catch_up(&self, queue: &Queue) -> Result<bool> {
        let event = self.event()?;
        // SAFETY: `submit_now` gives a live stream that is not capturing.
        queue.submit_now(Operation::new(&[]), AGAIN, |raw| unsafe {
            event.record(raw)
        })?;
        let (start, mut has_run) = (Instant::now(), event.query()?);
        while !has_run && start.elapsed() < PATIENCE {
            thread::sleep((start.elapsed() / 8).min(Duration::from_millis(1)));
            has_run = event.query()?;
        }
        // A query does not make the driver let go of the memory.
        has_run.then(|| event.synchronize()).transpose()?;
        self.heap.events.give_back([event]);
        Ok(has_run)
    }

    /// Gives `room` to the pool, so that the next allocation on `queue` can have it.
    fn free_in_order(&self, pool: &Pool, queue: &Queue, room: Room) -> Result<()> {
        let (finished, mut busy): (Vec<_>, Vec<_>) =
            (room.blocks.into_iter()).partition(|parked| is_clear(&parked.uses, None));
        for parked in finished {
            log_failure("pool memory", self.heap.wait_and_free(parked));
        }
        let uses = busy.iter().flat_map(|parked| parked.uses.iter());
        let others = uses.chain(&*room.frees);
        let others: Uses = (others.filter(|one| !queue.precedes_next(one)).cloned()).collect();
        // Someone else's work that cannot be waited for is no reason to fail.
        if !others.is_empty() && queue.wait_for(&others, AGAIN).is_err() {
            self.put_back(busy);
            return Ok(());
        }
        if busy.is_empty() {
            return Ok(());
        }
        let mut stock = self.heap.stock();
        let earlier = stock.freed_on(queue).map(|at| stock.freed.swap_remove(at));
        drop(stock);
        let first_drop = earlier.as_ref().map_or(u64::MAX, |freed| freed.first_drop);
        let first_drop = room
            .first_drop
            .map_or(first_drop, |ours| ours.min(first_drop));
        let mut bytes = earlier.as_ref().map_or(0, |freed| freed.bytes);
        let event = earlier.map_or_else(|| self.event(), |freed| Ok(freed.event));
        let freed = event.and_then(|event| {
            // SAFETY: `submit_now` gives a live stream that is not capturing, and which is behind all work on the blocks.
            let free = |stream| unsafe {
                while let Some(&Parked { block, .. }) = busy.last() {
                    call!(cuMemFreeAsync(block.address, stream))?;
                    pool.note_free(block.bytes);
                    bytes += block.bytes;
                    busy.pop();
                }
                event.record(stream)
            };
            let queued = queue.submit_now(Operation::new(&[]).marked(), AGAIN, free);
            let after = queued.as_ref().map_or_else(|_| queue.latest(), Use::clone);
            self.heap.stock().freed.push(Freed {
                bytes,
                after,
                first_drop,
                event,
            });
            queued.map(drop)
        });
        self.put_back(busy);
        freed
    }

    /// A spare event, or else a new one.
    fn event(&self) -> Result<RawEvent> {
        let spare = self.heap.events.take(false);
        spare.map_or_else(|| RawEvent::new(self.heap.context), Ok)
    }

    fn put_back(&self, blocks: impl IntoIterator<Item = Parked>) {
        let mut stock = self.heap.stock();
        blocks.into_iter().for_each(|parked| stock.park(parked));
        tidy::watch(self.heap, stock);
    }
}

/// Calls `allocate`, and if memory has run out, again after giving back all that we keep. That is repeated for a while
/// if other threads have dropped more meanwhile, or have not finished freeing theirs.
pub(super) fn retry_after_trim<T>(
    context: &Context,
    heap: &Heap,
    bytes: usize,
    mut allocate: impl FnMut() -> Result<T>,
) -> Result<T> {
    let (mut result, mut first_failure) = (allocate(), None);
    while result.as_ref().is_err_and(Error::is_out_of_memory) {
        // If this fails, the next try says so or gets by without.
        let trimmed = context.trim_within(PATIENCE);
        let before = heap.stock().drops_if_bare();
        result = allocate();
        let is_final = before.is_some() && before == heap.stock().drops_if_bare();
        let waited = first_failure.get_or_insert_with(Instant::now).elapsed();
        if is_final || trimmed.is_err() || waited > PATIENCE {
            break;
        }
    }
    result.map_err(|error| match error.is_out_of_memory() {
        true => error.explained(ErrorKind::OutOfMemory, |reason| {
            format!("{bytes} bytes are needed, and {reason}")
        }),
        false => error,
    })
}
