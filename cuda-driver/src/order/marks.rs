//! The events that stand for a timeline's counts.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{Ordering::Acquire, fence};

use super::footprint::Footprint;
use crate::runtime::raw_event::RawEvent;

/// How many marks a timeline keeps. A consumer that is further behind than this waits a little longer than it needs to.
pub(super) const MARKS: usize = 256;

/// The most for a stream of a large pool, since each is an event that has to be made.
pub(super) const FEW_MARKS: usize = 16;

/// The oldest and the newest, which are the least that will do.
pub(super) const FEWEST_MARKS: usize = 2;

/// An event that finishes when the first `count` operations have. It is not recorded again while a clone is left.
#[derive(Clone)]
pub(super) struct Mark {
    pub(super) event: Arc<RawEvent>,
    pub(super) count: u64,
}

/// No driver call is made under the lock of this, so anyone can take it.
#[derive(Default)]
pub(super) struct Marks {
    /// Oldest first.
    pub(super) ring: VecDeque<Mark>,
    /// The events of those that left the ring while somebody was still waiting for them.
    spare: Vec<Arc<RawEvent>>,
    /// The marks up to this count stay in the ring until they have finished.
    pub(super) kept: u64,
}

impl Marks {
    /// The oldest that covers `count`.
    pub(super) fn covering(&self, count: u64) -> Option<&Mark> {
        // Work that has no mark yet needs no search.
        self.ring.back().filter(|newest| newest.count >= count)?;
        self.ring
            .get(self.ring.partition_point(|mark| mark.count < count))
    }

    /// Adds what a [`push`](Self::push) touches on a stream that keeps the fewest marks.
    pub(super) fn add_to(&self, footprint: &mut Footprint) {
        if let Some(newest) = self.ring.back() {
            footprint.add_list(newest, self.ring.capacity(), size_of::<Mark>());
            footprint.add_shared(&newest.event);
        }
    }

    /// Adds the newest, and returns an event that nobody else has, to be recorded again.
    pub(super) fn push(
        &mut self,
        mark: Mark,
        finished: u64,
        capacity: usize,
    ) -> Option<Arc<RawEvent>> {
        self.ring.push_back(mark);
        // The oldest only leaves once it has finished. On a stream that stays far behind its host, no other stays put
        // long enough to show any progress.
        let old = if self.ring[0].count <= finished {
            self.ring.pop_front()
        } else if self.ring.len() > capacity {
            return self.thin();
        } else {
            None
        };
        self.unused(old)
    }

    /// Takes an old mark out of the ring, so that the one after it stands for its work too. Returns as `push` does.
    pub(super) fn thin(&mut self) -> Option<Arc<RawEvent>> {
        let first = match self.kept {
            0 => 1,
            kept => self.ring.partition_point(|mark| mark.count <= kept).max(1),
        };
        let old = (first + 1 < self.ring.len()).then(|| self.ring.remove(first));
        self.unused(old.flatten())
    }

    /// An event that nobody else has: that of `old`, which has just left the ring, or a spare one.
    fn unused(&mut self, old: Option<Mark>) -> Option<Arc<RawEvent>> {
        match old {
            Some(old) if is_unused(&old.event) => return Some(old.event),
            old => self.spare.extend(old.map(|old| old.event)),
        }
        let unused = self.spare.iter().rposition(is_unused)?;
        Some(self.spare.swap_remove(unused))
    }

    /// Takes all events out, unless somebody is waiting for one.
    pub(super) fn take_all(&mut self) -> Option<Vec<Arc<RawEvent>>> {
        let mut events = (self.ring.iter().map(|mark| &mark.event)).chain(&self.spare);
        let Self { ring, spare, .. } = events.all(is_unused).then(|| std::mem::take(self))?;
        Some(
            ring.into_iter()
                .map(|mark| mark.event)
                .chain(spare)
                .collect(),
        )
    }
}

/// Whether nobody else has it. If so, every earlier holder's driver calls happen before we record it again.
fn is_unused(event: &Arc<RawEvent>) -> bool {
    let is_unused = Arc::strong_count(event) == 1;
    fence(Acquire);
    is_unused
}
