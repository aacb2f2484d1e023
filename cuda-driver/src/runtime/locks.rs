//! The locks and atomics that ordering is built on, in one place so that a model checker can stand in for them.
//!
//! With `--cfg shuttle` it does, for `tests/schedules`. Its threads all run on one of the system's, so a lock
//! from `std` must never be held while one of these is used, or across a driver call.

#[cfg(not(shuttle))]
use std as base;
use std::sync::{PoisonError, TryLockError};
#[cfg(not(shuttle))]
pub(crate) use std::thread_local as per_thread;

pub(crate) use base::sync::MutexGuard;
pub(crate) use base::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use base::sync::{Condvar as BaseCondvar, Mutex as BaseMutex};
pub(crate) use base::thread::{ThreadId, current};
#[cfg(shuttle)]
use shuttle as base;

/// A mutex without poisoning: no user code runs under our locks, and a drop must not panic.
#[derive(Default)]
pub(crate) struct Mutex<T>(BaseMutex<T>);

impl<T> Mutex<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(BaseMutex::new(value))
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub(crate) struct Condvar(BaseCondvar);

impl Condvar {
    pub(crate) fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        self.0.wait(guard).unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn notify_all(&self) {
        self.0.notify_all();
    }
}

pub(crate) fn thread_id() -> ThreadId {
    current().id()
}

/// Declares a `Cell` for each of the model checker's threads.
#[cfg(shuttle)]
macro_rules! per_thread {
    ($(#[$doc:meta])* static $name:ident: Cell<$type:ty> = $start:expr;) => {
        $(#[$doc])*
        static $name: $crate::runtime::locks::PerThread<$type> = {
            shuttle::thread_local!(static KEY: Cell<$type> = $start);
            $crate::runtime::locks::PerThread(&KEY)
        };
    };
}
#[cfg(shuttle)]
pub(crate) use per_thread;

/// Gives the model checker's keys the methods that those of `std` have for a `Cell`.
#[cfg(shuttle)]
pub(crate) struct PerThread<T: 'static>(
    pub(crate) &'static shuttle::thread::LocalKey<std::cell::Cell<T>>,
);

#[cfg(shuttle)]
impl<T: Copy> PerThread<T> {
    pub(crate) fn get(&self) -> T {
        self.0.with(std::cell::Cell::get)
    }

    pub(crate) fn set(&self, value: T) {
        self.replace(value);
    }

    pub(crate) fn replace(&self, value: T) -> T {
        self.0.with(|cell| cell.replace(value))
    }
}
