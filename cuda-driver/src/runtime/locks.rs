//! The library's locks, and the two rules about them that debug builds check.
//!
//! 1. A thread only waits for a lock whose [`rank`] comes after those of all that it holds, so that there
//!    is no deadlock. `try_lock` never waits, and may be used at any time. That is how drops take locks.
//! 2. A thread holds no lock while it waits for the GPU or runs a user's closure. See [`assert_unlocked`].
//!
//! No lock is poisoned: only a bug of ours or the program's logger can panic under one, and a drop during that
//! panic must not panic again.
//!
//! With `--cfg shuttle` a model checker stands in for [`Mutex`] and the atomics, for `tests/schedules`.

#[cfg(not(shuttle))]
use std as base;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::{LockResult, PoisonError, TryLockError};

pub(crate) use base::sync::Condvar;
pub(crate) use base::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
pub(crate) use base::thread::{self, ThreadId};
pub(crate) use base::thread_local as per_thread;
#[cfg(shuttle)]
use shuttle as base;

/// The order in which locks are taken.
pub(crate) mod rank {
    /// A stream's submit lock. It is the only one that is held across driver calls that queue work, which can block.
    pub(crate) const SUBMIT: usize = 0;
    /// A resource's gate. Only gates can be held several at a time, and they are taken in order of address.
    pub(super) const GATE: usize = 1;
    /// A capture's log.
    pub(crate) const CAPTURE: usize = 2;
    /// What is held across the driver's changes to a graph or a mapping.
    pub(crate) const DRIVER_OBJECT: usize = 3;
    /// A context's list of timelines, of holds or of free memory.
    pub(crate) const LIST: usize = 4;
    /// A resource's state.
    pub(crate) const RESOURCE: usize = 5;
    /// A timeline's marks.
    pub(crate) const MARKS: usize = 6;
    /// A heap's parked blocks, which drops wait for. It is never held together with marks.
    pub(crate) const STOCK: usize = MARKS;
    /// A graph's leases, under which neither of those is taken.
    pub(crate) const LEASES: usize = MARKS;
    /// Every [`LeafMutex`](super::LeafMutex).
    pub(super) const LEAF: usize = 7;
}

/// A mutex with a [`rank`].
#[derive(Default)]
pub(crate) struct Mutex<T, const RANK: usize>(base::sync::Mutex<T>);

pub(crate) type MutexGuard<'a, T> = Guard<base::sync::MutexGuard<'a, T>>;

impl<T, const RANK: usize> Mutex<T, RANK> {
    pub(crate) const fn new(value: T) -> Self {
        Self(base::sync::Mutex::new(value))
    }

    #[inline]
    #[cfg_attr(debug_assertions, track_caller)]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        Guard::new(Ranked::before_waiting(RANK), self.0.lock())
    }

    #[inline]
    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        let locked = match self.0.try_lock() {
            Ok(guard) => Ok(guard),
            Err(TryLockError::Poisoned(poisoned)) => Err(poisoned),
            Err(TryLockError::WouldBlock) => return None,
        };
        Some(Guard::new(Ranked::new(RANK), locked))
    }

    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A lock that guards no data, and that readers share.
#[derive(Default)]
pub(crate) struct Gate(base::sync::RwLock<()>);

#[expect(dead_code, reason = "acts when dropped")]
pub(crate) enum RwGuard<'a> {
    Read(Guard<base::sync::RwLockReadGuard<'a, ()>>),
    Write(Guard<base::sync::RwLockWriteGuard<'a, ()>>),
}

impl Gate {
    #[inline]
    pub(crate) fn lock(&self, writes: bool) -> RwGuard<'_> {
        let ranked = Ranked::before_waiting(rank::GATE);
        match writes {
            true => RwGuard::Write(Guard::new(ranked, self.0.write())),
            false => RwGuard::Read(Guard::new(ranked, self.0.read())),
        }
    }
}

/// A mutex under which no other lock is taken. The model checker does not see it, so it can be in a `static`.
#[derive(Default)]
pub(crate) struct LeafMutex<T>(std::sync::Mutex<T>);

pub(crate) type LeafGuard<'a, T> = Guard<std::sync::MutexGuard<'a, T>>;

impl<T> LeafMutex<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    #[cfg_attr(debug_assertions, track_caller)]
    pub(crate) fn lock(&self) -> LeafGuard<'_, T> {
        Guard::new(Ranked::before_waiting(rank::LEAF), self.0.lock())
    }
}

/// A lock's guard `G`, which counts towards the ranks that this thread holds.
pub(crate) struct Guard<G>(G, Ranked);

impl<G> Guard<G> {
    #[inline]
    fn new(ranked: Ranked, locked: LockResult<G>) -> Self {
        Self(locked.unwrap_or_else(PoisonError::into_inner), ranked)
    }

    /// Has `wait` wait on a condition variable, which lets go of the lock meanwhile.
    pub(crate) fn wait_with(self, wait: impl FnOnce(G) -> LockResult<G>) -> Self {
        Self::new(self.1, wait(self.0))
    }
}

impl<G: Deref> Deref for Guard<G> {
    type Target = G::Target;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<G: DerefMut> DerefMut for Guard<G> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// The model checker's threads share one of the system's, and so would share [`HELD`].
const IS_CHECKED: bool = cfg!(all(debug_assertions, not(shuttle)));

thread_local! {
    /// How many locks of each rank this thread holds.
    static HELD: [std::cell::Cell<u32>; rank::LEAF + 1] = const { [const { std::cell::Cell::new(0) }; rank::LEAF + 1] };
}

/// One lock in [`HELD`]. It has no size and does nothing in a release build.
struct Ranked([usize; IS_CHECKED as usize], PhantomData<*const ()>);

impl Ranked {
    #[inline]
    fn new(rank: usize) -> Self {
        if IS_CHECKED {
            HELD.with(|held| held[rank].set(held[rank].get() + 1));
        }
        Self([rank; IS_CHECKED as usize], PhantomData)
    }

    #[inline]
    #[track_caller]
    fn before_waiting(rank: usize) -> Self {
        if let Some(held) = last_rank_held() {
            let is_in_order = held < rank || held == rank && rank == rank::GATE;
            assert!(
                is_in_order,
                "waiting for a lock of rank {rank} with one of rank {held} held"
            );
        }
        Self::new(rank)
    }
}

impl Drop for Ranked {
    #[inline]
    fn drop(&mut self) {
        for &rank in &self.0 {
            HELD.with(|held| held[rank].set(held[rank].get() - 1));
        }
    }
}

#[inline]
fn last_rank_held() -> Option<usize> {
    let last = || HELD.with(|held| held.iter().rposition(|count| count.get() > 0));
    IS_CHECKED.then(last).flatten()
}

/// In a debug build, panics if this thread holds any lock. `action` is what it is about to do.
#[inline]
#[track_caller]
pub(crate) fn assert_unlocked(action: &str) {
    if let Some(rank) = last_rank_held() {
        panic!("{action} with a lock of rank {rank} held");
    }
}

#[cfg(all(test, debug_assertions))]
mod tests {
    use super::{Mutex, assert_unlocked, rank};

    fn locks() -> (Mutex<(), { rank::SUBMIT }>, Mutex<(), { rank::MARKS }>) {
        Default::default()
    }

    #[test]
    #[should_panic = "rank 0 with one of rank 6 held"]
    fn waiting_for_an_earlier_lock_panics() {
        let (submit, marks) = locks();
        drop((marks.lock(), submit.lock()));
    }

    #[test]
    fn an_earlier_lock_can_be_tried() {
        let (submit, marks) = locks();
        assert!((marks.lock(), submit.try_lock()).1.is_some());
        assert_unlocked("going on");
    }

    #[test]
    #[should_panic = "waiting with a lock of rank 0 held"]
    fn a_lock_that_was_tried_counts_as_held() {
        let (submit, _) = locks();
        let _held = submit.try_lock();
        assert_unlocked("waiting");
    }
}
