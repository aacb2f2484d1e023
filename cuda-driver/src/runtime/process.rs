//! Whether the driver may be called here and now: not after `fork`, during exit, or in a callback.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::locks::per_thread;
use crate::error::{Error, ErrorKind, Result};

const RUNNING: u8 = 0;
const FORKED: u8 = 1;
const EXITING: u8 = 2;

static STATE: AtomicU8 = AtomicU8::new(RUNNING);

/// How many threads are in `holding_up_exit`, and how long exit waits for them.
static HOLDING_UP: AtomicUsize = AtomicUsize::new(0);
const MOST_HOLD_UP: Duration = Duration::from_secs(2);

per_thread! {
    // No destructor, so it can be read while the thread's other locals are dropped.
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// Starts watching for `fork`.
pub(crate) fn watch_forks() {
    #[cfg(unix)]
    {
        extern "C" fn forked() {
            STATE.store(FORKED, Ordering::Relaxed);
        }
        // SAFETY: the handler only stores to an atomic, which a child may do.
        unsafe { libc::pthread_atfork(None, None, Some(forked)) };
    }
}

/// Runs `handler` at exit, before the handlers that the driver has registered so far.
pub(crate) fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the handler is a safe function.
    unsafe { libc::atexit(handler) };
}

/// Notes that the process is exiting. Returns false if it had already stopped using the driver.
pub(crate) fn begin_exit() -> bool {
    let changed = STATE.compare_exchange(RUNNING, EXITING, Ordering::SeqCst, Ordering::SeqCst);
    // Windows has already ended the other threads when a DLL's handlers run.
    if changed.is_ok() && !cfg!(windows) {
        let start = Instant::now();
        while HOLDING_UP.load(Ordering::SeqCst) > 0 && start.elapsed() < MOST_HOLD_UP {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    changed.is_ok()
}

/// Runs `body`, the driver calls of a thread that nobody joins, unless the process is exiting.
/// An exit that begins meanwhile gives it some time, so that the driver does not shut down under it.
pub(crate) fn holding_up_exit<R>(body: impl FnOnce() -> R) -> Option<R> {
    HOLDING_UP.fetch_add(1, Ordering::SeqCst);
    let value = is_running().then(body);
    HOLDING_UP.fetch_sub(1, Ordering::SeqCst);
    value
}

/// False after `fork` and during exit, when drops leak.
#[inline]
pub(crate) fn is_running() -> bool {
    STATE.load(Ordering::SeqCst) == RUNNING
}

#[inline]
pub(crate) fn in_callback() -> bool {
    IN_CALLBACK.with(Cell::get)
}

/// Fails where the driver must not be called.
#[inline]
pub(crate) fn check() -> Result<()> {
    if is_running() && !in_callback() {
        Ok(())
    } else {
        Err(refusal())
    }
}

#[cold]
fn refusal() -> Error {
    let reason = match STATE.load(Ordering::Relaxed) {
        FORKED => {
            "this process was made by `fork` after CUDA had started, and cannot use it; spawn a new process, or fork first"
        }
        EXITING => "the process is exiting",
        _ => {
            "the driver cannot be called from a host closure on a stream; hand the work to another thread"
        }
    };
    Error::new(ErrorKind::NotPermitted, reason)
}

/// Runs `body` as a callback from the driver: library calls fail, drops are put off, and no panic escapes.
pub(crate) fn as_callback(body: impl FnOnce()) {
    let outer = IN_CALLBACK.with(|flag| flag.replace(true));
    contain("a host closure", body);
    IN_CALLBACK.with(|flag| flag.set(outer));
}

/// Runs a user's closure, and logs its panic in place of unwinding.
pub(crate) fn contain(what: &str, body: impl FnOnce()) {
    if let Err(payload) = catch_unwind(AssertUnwindSafe(body)) {
        log::error!("{what} panicked");
        // The payload's own drop may panic.
        if let Err(again) = catch_unwind(AssertUnwindSafe(move || drop(payload))) {
            std::mem::forget(again);
        }
    }
}
