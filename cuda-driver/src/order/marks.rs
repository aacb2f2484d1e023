//! The events that stand for a timeline's counts.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::runtime::prefetch::prefetch;
use crate::runtime::raw_event::RawEvent;

/// How many marks a timeline keeps. A consumer that is further behind than this waits a little longer than it needs to.
pub(super) const MARKS: usize = 256;

/// The most for a stream of a large pool, since each is an event that has to be made.
pub(super) const FEW_MARKS: usize = 16;

/// The oldest and the newest, which are the least that will do.
pub(super) const FEWEST_MARKS: usize = 2;

/// An event that finishes when the first `count` operations have.
pub(super) struct Mark {
    pub(super) event: RawEvent,
    pub(super) count: u64,
}

/// No driver call is made under the lock of this, so anyone can take it.
#[derive(Default)]
pub(super) struct Marks {
    /// Oldest first.
    pub(super) ring: VecDeque<Arc<Mark>>,
    /// Those that have left the ring. One that somebody is still waiting for stays here until they let go.
    spare: Vec<Arc<Mark>>,
    /// The marks up to this count stay in the ring until they have finished.
    pub(super) kept: u64,
}

impl Marks {
    /// The oldest that covers `count`.
    pub(super) fn covering(&self, count: u64) -> Option<&Arc<Mark>> {
        // Work that has no mark yet needs no search.
        self.ring.back().filter(|newest| newest.count >= count)?;
        self.ring
            .get(self.ring.partition_point(|mark| mark.count < count))
    }

    /// Has the CPU fetch what the next [`push`](Self::push) touches.
    pub(super) fn prefetch(&self) {
        prefetch(&self.spare[..]);
        self.ring
            .iter()
            .take(FEWEST_MARKS)
            .for_each(|mark| prefetch::<Mark>(mark));
    }

    /// Adds the newest, and returns one that nobody else has, to be recorded again.
    pub(super) fn push(
        &mut self,
        mark: Arc<Mark>,
        finished: u64,
        capacity: usize,
    ) -> Option<Arc<Mark>> {
        self.ring.push_back(mark);
        // The oldest only leaves once it has finished. On a stream that stays far behind its host, no other stays put
        // long enough to show any progress.
        if self.ring[0].count <= finished {
            self.spare.extend(self.ring.pop_front());
        } else if self.ring.len() > capacity {
            return self.thin();
        }
        self.unused()
    }

    /// Takes an old mark out of the ring, so that the one after it stands for its work too. Returns as `push` does.
    pub(super) fn thin(&mut self) -> Option<Arc<Mark>> {
        let first = match self.kept {
            0 => 1,
            kept => self.ring.partition_point(|mark| mark.count <= kept).max(1),
        };
        if first + 1 < self.ring.len() {
            self.spare.extend(self.ring.remove(first));
        }
        self.unused()
    }

    fn unused(&mut self) -> Option<Arc<Mark>> {
        let unused = self
            .spare
            .iter()
            .rposition(|mark| Arc::strong_count(mark) == 1)?;
        Some(self.spare.swap_remove(unused))
    }

    /// Takes all out, unless somebody is waiting for one.
    pub(super) fn take_all(&mut self) -> Option<Vec<Arc<Mark>>> {
        let is_unused = self
            .ring
            .iter()
            .chain(&self.spare)
            .all(|mark| Arc::strong_count(mark) == 1);
        let taken = is_unused.then(|| std::mem::take(self))?;
        Some(taken.ring.into_iter().chain(taken.spare).collect())
    }
}
