//! Stream-ordered allocation.
//!
//! A pool keeps freed blocks, and hands one out again as soon as its free is sure to come first:
//! because the allocating stream follows it, or because it has run. Reuse orders nothing else.
//! A block only leaves the pool, for another allocator or in a trim, once the host has synchronised with its free.

use std::collections::BTreeSet;

use cuda_sys::{CUmemoryPool, CUresult, CUstream};

use super::{Kind, Region, allocate_pinned};
use crate::Usage;
use crate::past::{OpId, Past};
use crate::state::State;
use crate::table::{Status, stale};
use crate::work::Work;

pub(crate) struct Pool {
    /// `None` if it holds pinned memory.
    pub device: Option<usize>,
    /// The devices that can reach its memory, one bit each.
    pub devices: u64,
    pub is_default: bool,
    /// A destroyed pool lingers until its allocations have been freed.
    pub destroyed: bool,
    pub threshold: u64,
    pub used: Usage,
    pub reserved: Usage,
    idle: BTreeSet<Block>,
    /// Reserved bytes that are in no block.
    spare: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Block {
    capacity: u64,
    /// The free that it waits for, unless the host freed it.
    free: Option<OpId>,
    start: u64,
}

impl Block {
    fn is_free(&self, past: &Past) -> bool {
        self.free.is_none_or(|free| past.contains(free))
    }
}

impl Pool {
    pub fn new(device: Option<usize>, is_default: bool) -> Self {
        Self {
            device,
            devices: device.map_or(0, |device| 1 << device),
            is_default,
            destroyed: false,
            threshold: 0,
            used: Usage::default(),
            reserved: Usage::default(),
            idle: BTreeSet::new(),
            spare: 0,
        }
    }

    pub fn must_be_destroyed(&self) -> bool {
        !self.is_default && !self.destroyed
    }
}

impl State {
    pub fn pool(&mut self, handle: CUmemoryPool) -> Status<&mut Pool> {
        let pool = self.pools.get_mut(handle)?;
        if pool.destroyed {
            Err(stale(handle))
        } else {
            Ok(pool)
        }
    }

    pub fn allocate_from(
        &mut self,
        pool: CUmemoryPool,
        stream: CUstream,
        size: u64,
    ) -> Status<u64> {
        let capacity = size.checked_next_multiple_of(512);
        let capacity = capacity.ok_or(CUresult::CUDA_ERROR_OUT_OF_MEMORY)?;
        let mut past = self.frontier(stream)?;
        past.join(&self.queue.done);
        let smallest = Block {
            capacity,
            free: None,
            start: 0,
        };
        let idle = self.pools[pool].idle.range(smallest..);
        let mut fitting = idle.take_while(|block| block.capacity == capacity);
        let start = match fitting.find(|block| block.is_free(&past)).copied() {
            Some(block) => {
                self.pools[pool].idle.remove(&block);
                block.start
            }
            None => self.grow(pool, capacity, &past)?,
        };
        if let Some(region) = self.memory.region_mut(start) {
            region.held = Some(size);
        }
        self.pools[pool].used.add(size);
        self.submit(stream, Work::Allocate { start, size })?;
        Ok(start)
    }

    fn grow(&mut self, handle: CUmemoryPool, capacity: u64, past: &Past) -> Status<u64> {
        // The driver splits any idle block, but joins none while it can get more memory.
        // Trading blocks for a new one costs the same.
        let pool = &self.pools[handle];
        let is_enough = |block: &&Block| block.capacity >= capacity && block.is_free(past);
        let is_full = (pool.device).is_some_and(|device| {
            self.devices[device].memory.current.saturating_add(capacity) > self.config.device_memory
        });
        let joins = self.config.pools_join_blocks || is_full;
        match pool.idle.iter().find(is_enough).copied() {
            Some(block) if pool.spare < capacity => self.dissolve_block(handle, block),
            _ if joins => self.dissolve(handle, capacity, past),
            _ => {}
        }
        let Pool {
            device,
            devices,
            spare,
            ..
        } = self.pools[handle];
        let recycled = if joins || spare >= capacity {
            spare.min(capacity)
        } else {
            0
        };
        self.pools[handle].spare -= recycled;
        let more = capacity - recycled;
        let charged = match device {
            Some(device) => self.charge(device, more),
            None => self.check_pinnable(more).map(|()| self.pinned.add(more)),
        };
        charged.inspect_err(|_| self.pools[handle].spare += recycled)?;
        self.pools[handle].reserved.add(more);
        let start = match device {
            Some(_) => self.memory.reserve(capacity, 512)?,
            None => allocate_pinned(capacity)?,
        };
        let device = device.unwrap_or(0);
        let region = Region::new(Kind::Pool(handle), start, capacity, device, self.serial());
        self.memory.insert(Region {
            live: None,
            devices,
            ..region
        });
        Ok(start)
    }

    /// Takes back the allocation at `start`, for use once operation `free` has run.
    pub fn give_back(&mut self, start: u64, free: Option<OpId>) {
        let Some(region) = self.memory.region_mut(start) else {
            return;
        };
        let (size, capacity) = (region.held.take().unwrap_or(0), region.capacity);
        let Kind::Pool(handle) = region.kind else {
            region.last_free = free;
            self.devices[region.device].memory.subtract(capacity);
            return;
        };
        let pool = &mut self.pools[handle];
        pool.used.subtract(size);
        pool.idle.insert(Block {
            capacity,
            free,
            start,
        });
        self.wind_up(handle);
    }

    /// Releases what a destroyed pool still has, and the pool itself with its last allocation.
    pub fn wind_up(&mut self, handle: CUmemoryPool) {
        if self.pools[handle].destroyed {
            self.trim(handle, 0, &Past::below(self.queue.next_id()));
            if self.pools[handle].used.current == 0 {
                let _ = self.pools.remove(handle);
            }
        }
    }

    /// Releases idle memory whose free has been synchronised with or is in `past`, until `keep` bytes are reserved.
    pub fn trim(&mut self, handle: CUmemoryPool, keep: u64, past: &Past) {
        let excess = self.pools[handle].reserved.current.saturating_sub(keep);
        let mut free = self.synchronized.clone();
        free.join(past);
        self.dissolve(handle, excess, &free);
        let pool = &mut self.pools[handle];
        let released = excess.min(pool.spare);
        pool.spare -= released;
        pool.reserved.subtract(released);
        match pool.device {
            Some(device) => self.devices[device].memory.subtract(released),
            None => self.pinned.subtract(released),
        }
    }

    /// Turns blocks whose frees are in `past` into `wanted` spare bytes, if it can.
    fn dissolve(&mut self, handle: CUmemoryPool, wanted: u64, past: &Past) {
        while self.pools[handle].spare < wanted {
            let mut idle = self.pools[handle].idle.iter();
            let Some(&block) = idle.find(|block| block.is_free(past)) else {
                return;
            };
            self.dissolve_block(handle, block);
        }
    }

    fn dissolve_block(&mut self, handle: CUmemoryPool, block: Block) {
        let pool = &mut self.pools[handle];
        pool.idle.remove(&block);
        pool.spare += block.capacity;
        if block.free.is_none_or(|free| self.queue.done.contains(free)) {
            self.memory.remove(block.start);
        } else if let Some(region) = self.memory.region_mut(block.start) {
            region.last_free = block.free;
        }
    }

    /// What a synchronising call does to pools: each gives back what exceeds its threshold.
    pub fn trim_to_thresholds(&mut self) {
        for pool in self
            .pools
            .handles(|pool| pool.reserved.current > pool.threshold)
        {
            self.trim(pool, self.pools[pool].threshold, &Past::default());
        }
    }
}
