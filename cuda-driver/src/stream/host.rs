//! Host closures on a stream.
//!
//! The driver never calls a host function after a fault, and a graph calls it any number of times, so the call
//! cannot own the closure. The closures stand in a table, and the driver is only given their numbers.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use super::Stream;
use crate::error::{Doing, Result};
use crate::order::{self, Operand, Operation};
use crate::runtime::locks::LeafMutex;
use crate::runtime::table::call;
use crate::runtime::{background, process};

/// The driver may replay two graphs that hold the same closure at once.
type Closure = Arc<Mutex<dyn FnMut() + Send>>;

static CLOSURES: LeafMutex<BTreeMap<usize, Closure>> = LeafMutex::new(BTreeMap::new());

/// A closure's place in the table.
struct Entry(usize);

impl Entry {
    fn new(closure: Closure) -> Self {
        static NUMBERS: AtomicUsize = AtomicUsize::new(1);
        let number = NUMBERS.fetch_add(1, Ordering::Relaxed);
        CLOSURES.lock().insert(number, closure);
        Self(number)
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let closure = CLOSURES.lock().remove(&self.0);
        background::call_user("dropping a host closure", move || drop(closure));
    }
}

extern "system" fn run(number: *mut c_void) {
    process::as_callback(|| {
        let closure = CLOSURES.lock().get(&number.addr()).cloned();
        if let Some(closure) = closure {
            closure.lock().unwrap_or_else(PoisonError::into_inner)();
        }
    });
}

impl Stream {
    /// Runs `closure` on a thread of the driver after the work queued so far. Later work waits for it to return.
    ///
    /// It runs once, or if captured, once in each replay. It never runs after a fault. Inside it, calls into this
    /// library return an error, drops are put off, and a panic is logged. It must not wait for other GPU work.
    /// It stalls the stream for tens of microseconds: to learn that work has finished, prefer
    /// [`synchronize_async`](Self::synchronize_async).
    ///
    /// # Errors
    /// If the driver fails.
    #[doc(alias("cuLaunchHostFunc", "cuStreamAddCallback"))]
    pub fn run_on_host(&self, closure: impl FnMut() + Send + 'static) -> Result<()> {
        self.queue_closure(Arc::new(Mutex::new(closure)), None)
    }

    /// Like [`run_on_host`](Self::run_on_host), for a closure that can only run once.
    ///
    /// # Errors
    /// In a capture, or if the driver fails.
    pub fn run_on_host_once(&self, closure: impl FnOnce() + Send + 'static) -> Result<()> {
        let mut closure = Some(closure);
        let closure = Mutex::new(move || closure.take().map_or((), |closure| closure()));
        self.queue_closure(
            Arc::new(closure),
            Some("use `run_on_host`, which can run again"),
        )
    }

    fn queue_closure(
        &self,
        closure: Closure,
        instead_of_capture: Option<&'static str>,
    ) -> Result<()> {
        let action = "queue a host closure";
        process::check().doing(action)?;
        let entry = Arc::new(Entry::new(closure));
        let number = std::ptr::without_provenance_mut(entry.0);
        // SAFETY: `submit` gives a live stream, and `run` is sound for any number at any time.
        let enqueue = |stream| unsafe { call!(cuLaunchHostFunc(stream, Some(run), number)) };
        let operands = [Operand::Untracked, Operand::KeepAlive(&entry)];
        let operation = Operation::new(&operands).marked();
        let operation =
            instead_of_capture.map_or(operation, |advice| operation.uncapturable(advice));
        let queued = self.0.submit(operation, enqueue);
        if !matches!(queued, Ok(None)) {
            order::after(
                self.context(),
                [self.0.latest()].into_iter().collect(),
                move || drop(entry),
            );
        }
        queued.map(drop).doing(action)
    }
}
