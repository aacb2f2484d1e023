//! Dropped allocations that are kept for reuse.

use std::collections::VecDeque;

use smallvec::SmallVec;

use super::block::Block;
use crate::order::Uses;
use crate::runtime::locks::{Mutex, rank};

/// A block, and the work that may still be using it.
pub(super) type Retired = (Block, Uses);

#[derive(Default)]
pub(super) struct Cache(Mutex<Blocks, { rank::LIST }>);

#[derive(Default)]
struct Blocks {
    /// Oldest first.
    retired: VecDeque<Retired>,
    bytes: usize,
}

/// How much a cache may hold.
#[derive(Clone, Copy)]
pub(super) struct Limit {
    pub(super) blocks: usize,
    pub(super) bytes: usize,
}

impl Limit {
    pub(super) const NONE: Self = Self {
        blocks: usize::MAX,
        bytes: usize::MAX,
    };
}

impl Cache {
    /// Takes the oldest block that `fits`.
    pub(super) fn take(&self, mut fits: impl FnMut(&Block, &mut Uses) -> bool) -> Option<Retired> {
        let mut blocks = self.0.lock();
        let index = blocks
            .retired
            .iter_mut()
            .position(|(block, uses)| fits(block, uses))?;
        blocks.remove(index)
    }

    /// Keeps a block, and returns the old ones that make way. Gives it back rather than wait for the lock.
    pub(super) fn try_put(
        &self,
        retired: Retired,
        limit: Limit,
    ) -> Result<SmallVec<[Retired; 1]>, Retired> {
        let Some(mut blocks) = self.0.try_lock().filter(|_| retired.0.bytes <= limit.bytes) else {
            return Err(retired);
        };
        blocks.push(retired);
        let mut evicted = SmallVec::new();
        while blocks.retired.len() > limit.blocks || blocks.bytes > limit.bytes {
            evicted.extend(blocks.remove(0));
        }
        Ok(evicted)
    }

    pub(super) fn put(&self, retired: Retired) {
        self.0.lock().push(retired);
    }

    pub(super) fn take_all(&self) -> VecDeque<Retired> {
        std::mem::take(&mut *self.0.lock()).retired
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.lock().bytes
    }
}

impl Blocks {
    fn push(&mut self, retired: Retired) {
        self.bytes += retired.0.bytes;
        self.retired.push_back(retired);
    }

    fn remove(&mut self, index: usize) -> Option<Retired> {
        self.retired
            .remove(index)
            .inspect(|(block, _)| self.bytes -= block.bytes)
    }
}
