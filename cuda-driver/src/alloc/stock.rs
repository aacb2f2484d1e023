//! What a heap has, and the choice of what to reuse and what to give back. Nothing here calls the driver.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::block::{Block, Origin};
use crate::order::{Queue, Use, Uses};
use crate::runtime::raw_event::RawEvent;
use crate::sys::CUdeviceptr;

/// How many parked blocks one search looks at, so that its cost does not grow with their number.
pub(super) const WINDOW: usize = 64;

/// A parked block's origin and size, and the number of the drop that parked it.
pub(super) type Key = (Origin, usize, u64);

/// A block that no buffer has, and the work that may still be using it.
pub(super) struct Parked {
    pub(super) block: Block,
    pub(super) uses: Uses,
}

/// The pool memory that one stream has freed in its order. Until that has run, only this stream can have it again.
pub(super) struct Freed {
    /// At least as much as has not been allocated again. The pool does not tell which memory it hands out.
    pub(super) bytes: usize,
    pub(super) after: Use,
    /// The number of the earliest drop that parked any of it.
    pub(super) first_drop: u64,
    /// The driver keeps the memory from other allocators until this has been synchronised with. A query will not do.
    pub(super) event: RawEvent,
}

/// What a stream should free before it allocates.
#[derive(Default)]
pub(super) struct Room {
    pub(super) blocks: Vec<Parked>,
    /// Frees on other streams that it should wait for.
    pub(super) frees: Uses,
    /// The number of the earliest drop that parked one of the blocks.
    pub(super) first_drop: Option<u64>,
}

/// For which parked blocks an allocation would wait, if other streams are using them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    /// Those that keep the heap within its budget.
    Budget,
    /// All, since memory has run out.
    Everything,
}

#[derive(Default)]
pub(super) struct Stock {
    pub(super) in_use: usize,
    pub(super) peak: usize,
    /// The part of `in_use` that is a mapping, and so takes nothing from the pool.
    pub(super) mapped: usize,
    /// The drops up to this number may be keeping the pool over its budget, so it is trimmed as their memory comes back.
    pub(super) overdue: u64,
    /// How much may stay parked for speed alone.
    pub(super) cache: usize,
    parked: BTreeMap<Key, (CUdeviceptr, Uses)>,
    /// The block that was parked last, until [`sort`](Self::sort) puts it with the others. A loop takes it straight back.
    newest: Option<Parked>,
    /// The size of the parked blocks that are from the pool, and of the others.
    pub(super) pooled: usize,
    pub(super) unpooled: usize,
    /// How many threads have taken blocks out, and are about to free them.
    pub(super) leaving: usize,
    pub(super) freed: Vec<Freed>,
    pub(super) drops: u64,
    /// Whether `tidy` is looking after it.
    pub(super) is_watched: bool,
}

fn of_size(origin: Origin, bytes: usize) -> RangeInclusive<Key> {
    (origin, bytes, 0)..=(origin, bytes, u64::MAX)
}

/// Whether the next work on `queue`, or with none the host, comes after `uses` with no wait.
pub(super) fn is_clear(uses: &[Use], queue: Option<&Queue>) -> bool {
    uses.iter()
        .all(|one| queue.is_some_and(|queue| queue.precedes_next(one)) || one.is_known_finished())
}

impl Stock {
    pub(super) fn add_in_use(&mut self, bytes: usize) {
        self.in_use += bytes;
        self.peak = self.peak.max(self.in_use);
    }

    fn peak_with(&self, more: usize) -> usize {
        self.peak.max(self.in_use.saturating_add(more))
    }

    /// The most that the heap should hold once `more` bytes are in use.
    fn budget(&self, more: usize) -> usize {
        let peak = self.peak_with(more);
        peak.saturating_add(peak / 4).saturating_add(self.cache)
    }

    /// The part of that which is left for the pool.
    pub(super) fn pool_budget(&self, more: usize) -> usize {
        self.budget(more) - self.mapped
    }

    /// What it would hold after growing by `more`, apart from what is idle in the pool.
    fn held(&self, more: usize) -> usize {
        let freed: usize = self.freed.iter().map(|freed| freed.bytes).sum();
        (self.in_use + self.pooled + self.unpooled + freed).saturating_add(more)
    }

    pub(super) fn is_over_budget(&self, more: usize) -> bool {
        self.held(more) > self.budget(more)
    }

    /// Whether blocks of this origin are to be freed as soon as their work has finished.
    ///
    /// The device's pool gives a block out again in a microsecond, and others can have it meanwhile. Any other
    /// memory is slow to get or to free, so it stays for as long as the budget allows and it is being used.
    pub(super) fn has_too_much(&self, origin: Origin) -> bool {
        match origin {
            Origin::DevicePool => self.pooled > self.cache,
            _ => self.is_over_budget(0),
        }
    }

    fn total_of(&mut self, origin: Origin) -> &mut usize {
        match origin.is_pool() {
            true => &mut self.pooled,
            false => &mut self.unpooled,
        }
    }

    #[inline]
    pub(super) fn park(&mut self, parked: Parked) {
        self.sort();
        self.drops += 1;
        *self.total_of(parked.block.origin) += parked.block.bytes;
        self.newest = Some(parked);
    }

    /// Must come before any search but [`take_ready`](Self::take_ready).
    #[inline]
    pub(super) fn sort(&mut self) {
        if let Some(Parked { block, uses }) = self.newest.take() {
            let key = (block.origin, block.bytes, self.drops);
            self.parked.insert(key, (block.address, uses));
        }
    }

    pub(super) fn remove(&mut self, key: Key) -> Option<Parked> {
        let ((address, uses), (origin, bytes, _)) = (self.parked.remove(&key)?, key);
        *self.total_of(origin) -= bytes;
        let block = Block {
            address,
            bytes,
            origin,
        };
        Some(Parked { block, uses })
    }

    /// The number of drops so far, if no memory is parked or on its way to the driver.
    pub(super) fn drops_if_bare(&self) -> Option<u64> {
        let is_bare = self.pooled + self.unpooled + self.leaving == 0 && self.freed.is_empty();
        is_bare.then_some(self.drops)
    }

    fn range(&self, keys: RangeInclusive<Key>) -> impl DoubleEndedIterator<Item = (Key, &Uses)> {
        self.parked.range(keys).map(|(key, (_, uses))| (*key, uses))
    }

    /// The parked blocks of one size, oldest first.
    pub(super) fn alike(&self, origin: Origin, bytes: usize) -> impl Iterator<Item = (Key, &Uses)> {
        self.range(of_size(origin, bytes))
    }

    /// The parked blocks of more than `bytes` that it is better to use than to get another, smallest first.
    pub(super) fn larger(
        &self,
        origin: Origin,
        bytes: usize,
    ) -> impl Iterator<Item = (Key, &Uses)> {
        let excess = match origin {
            // The pool would have to be given the block, would cut it up, and might then have to grow for its size again.
            Origin::DevicePool if !self.has_room_for(bytes) => bytes / 16,
            // Nothing is unpinned beside a running kernel, so each size would keep a block of its own.
            Origin::Pinned | Origin::WriteCombined if self.is_over_budget(bytes) => bytes,
            _ => 0,
        };
        self.range((origin, bytes, u64::MAX)..=(origin, bytes.saturating_add(excess), u64::MAX))
    }

    /// The parked blocks of one origin, largest first.
    pub(super) fn largest(&self, origin: Origin) -> impl Iterator<Item = (Key, &Uses)> {
        self.range((origin, 0, 0)..=(origin, usize::MAX, 0)).rev()
    }

    /// The parked blocks before `end`, or all, each origin's largest first.
    pub(super) fn before(&self, end: Option<Key>) -> impl Iterator<Item = (Key, &Uses)> {
        let end = end.unwrap_or((Origin::WriteCombined, usize::MAX, 0));
        let blocks = self.parked.range(..end).rev();
        blocks.map(|(key, (_, uses))| (*key, uses))
    }

    /// Takes out a block of this size that `queue` need not wait for.
    #[inline]
    pub(super) fn take_ready(
        &mut self,
        origin: Origin,
        bytes: usize,
        queue: Option<&Queue>,
    ) -> Option<Parked> {
        let is_it = |Parked { block, uses }: &mut Parked| {
            (block.origin, block.bytes) == (origin, bytes) && is_clear(uses, queue)
        };
        if let Some(parked) = self.newest.take_if(is_it) {
            *self.total_of(origin) -= bytes;
            return Some(parked);
        }
        self.sort();
        let fits = |(_, uses): &(Key, &Uses)| is_clear(uses, queue);
        // The newest is the likeliest to be this stream's, and the oldest to have finished.
        let newest = self.range(of_size(origin, bytes)).rev();
        let oldest = || self.alike(origin, bytes).take(WINDOW).find(fits);
        let (key, _) = newest.take(WINDOW).find(fits).or_else(oldest)?;
        self.remove(key)
    }

    /// The same for one of the [`larger`](Self::larger) blocks.
    pub(super) fn take_near(
        &mut self,
        origin: Origin,
        bytes: usize,
        queue: Option<&Queue>,
    ) -> Option<Parked> {
        let larger = self.larger(origin, bytes);
        let (key, _) = larger
            .take(WINDOW)
            .find(|(_, uses)| is_clear(uses, queue))?;
        self.remove(key)
    }

    /// Takes out the oldest block of this size, if it is worth waiting for.
    pub(super) fn take_busy(&mut self, origin: Origin, bytes: usize, need: Need) -> Option<Parked> {
        let (key, _) = self.alike(origin, bytes).next()?;
        (need == Need::Everything || self.is_over_budget(bytes)).then(|| self.remove(key))?
    }

    /// The place of `queue` in `freed`.
    pub(super) fn freed_on(&self, queue: &Queue) -> Option<usize> {
        let is_ours = |freed: &Freed| queue.precedes_next(&freed.after);
        self.freed.iter().position(is_ours)
    }

    /// A stream frees its own blocks to stay below this. That costs it nothing, and leaves the budget's margin for overlap.
    fn thrifty_budget(&self, more: usize) -> usize {
        self.peak_with(more).saturating_add(self.cache)
    }

    /// Whether the pool may grow by `bytes` with nothing freed first.
    pub(super) fn has_room_for(&self, bytes: usize) -> bool {
        self.held(bytes) <= self.thrifty_budget(bytes)
    }

    /// Takes out what `queue` should free, so that a pool with `idle` bytes can give it `bytes` without growing too far.
    pub(super) fn make_room(
        &mut self,
        origin: Origin,
        bytes: usize,
        idle: usize,
        queue: &Queue,
        need: Need,
    ) -> Room {
        let is_theirs = |freed: &&Freed| !queue.precedes_next(&freed.after) && freed.bytes > 0;
        let mut out_of_reach = self.freed.iter().filter(is_theirs).map(|it| it.bytes).sum();
        let grown = (self.in_use + self.pooled + self.unpooled + idle).saturating_add(bytes);
        let (mut room, mut taken) = (Room::default(), 0);
        for (limit, may_wait) in [
            (self.thrifty_budget(bytes), false),
            (self.budget(bytes), true),
        ] {
            let lacking = |taken: usize, out_of_reach: usize| {
                let found = taken + idle.saturating_sub(out_of_reach);
                let is_short = found < bytes && grown - found > limit;
                (is_short || need == Need::Everything).then(|| bytes.saturating_sub(found))
            };
            let fits = |uses: &Uses| may_wait || is_clear(uses, Some(queue));
            let frees = self.freed.iter().filter(is_theirs).filter(|_| may_wait);
            let mut frees: Vec<_> = frees.map(|it| (it.bytes, it.after.clone())).collect();
            frees.sort_unstable_by_key(|(bytes, _)| *bytes);
            // Whichever helps more is waited for first: a parked block, or another stream's free.
            while let Some(lacking) = lacking(taken, out_of_reach) {
                let block = self.best_fit(origin, lacking, fits);
                let helps_more = |(bytes, _): &mut (usize, Use)| {
                    block.is_none_or(|key| key.1 < lacking.min(*bytes))
                };
                if let Some((bytes, after)) = frees.pop_if(helps_more) {
                    out_of_reach -= bytes;
                    room.frees.add(&after);
                } else if let Some(key) = block {
                    taken += key.1;
                    self.move_to(&mut room, key);
                } else {
                    break;
                }
            }
        }
        room
    }

    /// Takes out what `queue` should free and wait for, so that only what the budget allows is left in the pool.
    ///
    /// That is all its own blocks, since even a small one may keep a large piece of the pool from being given back.
    pub(super) fn take_excess(&mut self, origin: Origin, queue: &Queue) -> Room {
        let theirs = self
            .freed
            .iter()
            .filter(|it| it.bytes > 0 && !queue.precedes_next(&it.after));
        let frees = theirs.map(|it| it.after.clone()).collect();
        let own = (self.largest(origin)).filter(|(_, uses)| is_clear(uses, Some(queue)));
        let own = Vec::from_iter(own.map(|(key, _)| key));
        let mut room = Room {
            frees,
            ..Room::default()
        };
        own.into_iter().for_each(|key| self.move_to(&mut room, key));
        while let excess @ 1.. =
            (self.in_use + self.pooled + self.unpooled).saturating_sub(self.budget(0))
            && let Some(key) = self.best_fit(origin, excess, |_| true)
        {
            self.move_to(&mut room, key);
        }
        room
    }

    fn move_to(&mut self, room: &mut Room, key: Key) {
        room.blocks.extend(self.remove(key));
        room.first_drop = Some(room.first_drop.map_or(key.2, |first| first.min(key.2)));
    }

    /// The smallest block of at least `bytes`, or else the largest. So a small block that a slow stream is using is
    /// never waited for in place of one that would help.
    fn best_fit(&self, origin: Origin, bytes: usize, fits: impl Fn(&Uses) -> bool) -> Option<Key> {
        let enough = self.range((origin, bytes, 0)..=(origin, usize::MAX, 0));
        let mut candidates = enough.take(WINDOW).chain(self.largest(origin).take(WINDOW));
        candidates.find(|(_, uses)| fits(uses)).map(|(key, _)| key)
    }
}
