//! Dropped allocations that are kept for reuse.

use std::collections::VecDeque;

use smallvec::SmallVec;

use super::block::Block;
use crate::order::Uses;
use crate::runtime::locks::Mutex;

/// A block, and the work that may still be using it.
pub(crate) type Retired = (Block, Uses);

#[derive(Default)]
pub(crate) struct Cache(Mutex<Blocks>);

#[derive(Default)]
struct Blocks {
    /// Oldest first.
    retired: VecDeque<Retired>,
    bytes: usize,
}

/// How much a cache may hold.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub(crate) blocks: usize,
    pub(crate) bytes: usize,
}

impl Limit {
    pub(crate) const NONE: Self = Self {
        blocks: usize::MAX,
        bytes: usize::MAX,
    };
}

impl Cache {
    /// Takes the oldest block that `fits`.
    pub(crate) fn take(&self, mut fits: impl FnMut(&Block, &mut Uses) -> bool) -> Option<Retired> {
        let mut blocks = self.0.lock();
        let index = blocks
            .retired
            .iter_mut()
            .position(|(block, uses)| fits(block, uses))?;
        blocks.remove(index)
    }

    /// Keeps a block, and returns the old ones that make way. Gives it back rather than wait for the lock.
    pub(crate) fn try_put(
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

    pub(crate) fn put(&self, retired: Retired) {
        self.0.lock().push(retired);
    }

    pub(crate) fn take_all(&self) -> VecDeque<Retired> {
        std::mem::take(&mut *self.0.lock()).retired
    }

    pub(crate) fn bytes(&self) -> usize {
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
