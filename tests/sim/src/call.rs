//! The lock around the simulator, and what every driver call does first and last.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cuda_sys::CUresult;

use crate::state::State;
use crate::table::{Refusal, Status, require};
use crate::{Config, FindingKind};

static STATE: LazyLock<Mutex<State>> = LazyLock::new(|| {
    let config = Config::from_env().unwrap_or_else(|problem| {
        eprintln!("cuda-sim: {problem}; simulating a machine with no device");
        Config {
            devices: 0,
            ..Config::default()
        }
    });
    Mutex::new(State::new(config, 0))
});

/// Signalled when a host function returns.
pub(crate) static PROGRESS: Condvar = Condvar::new();

#[derive(Clone, Copy)]
pub(crate) struct Hooks {
    pub identity: Option<fn() -> u64>,
    pub yield_now: Option<fn()>,
}

pub(crate) fn hooks() -> MutexGuard<'static, Hooks> {
    static HOOKS: Mutex<Hooks> = Mutex::new(Hooks {
        identity: None,
        yield_now: None,
    });
    HOOKS.lock().unwrap_or_else(PoisonError::into_inner)
}

// Neither has a destructor, so calls work while a thread exits.
thread_local! {
    static INSIDE: Cell<bool> = const { Cell::new(false) };
    static THREAD: Cell<u64> = const { Cell::new(0) };
}

pub(crate) fn is_inside() -> bool {
    INSIDE.get()
}

fn identity() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let hook = hooks().identity;
    if let Some(identity) = hook {
        return identity();
    }
    if THREAD.get() == 0 {
        THREAD.set(NEXT.fetch_add(1, Ordering::Relaxed));
    }
    THREAD.get()
}

/// One thread's turn in the simulator.
pub(crate) struct Call {
    /// Empty only while the thread waits or runs a host function.
    guard: Option<MutexGuard<'static, State>>,
    name: &'static str,
    thread: u64,
    generation: u64,
}

impl Call {
    /// Takes the lock for something that is not a driver call.
    pub fn control() -> Self {
        Self::enter("the host")
    }

    fn enter(name: &'static str) -> Self {
        let mut call = Self {
            guard: None,
            name,
            thread: identity(),
            generation: 0,
        };
        call.lock();
        call.generation = State::generation(&call);
        call
    }

    /// Runs the body of the driver function `name`.
    pub fn run(name: &'static str, body: impl FnOnce(&mut Self) -> Status) -> CUresult {
        let mut call = Self::enter(name);
        let first_op = call.queue.next_id();
        let outcome = (call.admit())
            .and_then(|()| call.wait_for_blocked_threads(name))
            .and_then(|()| body(&mut call));
        let code = match outcome {
            Ok(()) => CUresult::CUDA_SUCCESS,
            Err(Refusal::Code(code)) => code,
            Err(Refusal::Stale(kind, handle)) => {
                let mut message = format!("{name} was given {handle:#x}, which is no live {kind}");
                if crate::table::is_of_other_generation(handle, call.generation) {
                    message += " since the reset";
                }
                call.report(FindingKind::StaleHandle, message);
                CUresult::CUDA_ERROR_INVALID_HANDLE
            }
        };
        // A fault tells the host that nothing is running any more.
        if call.devices.iter().any(|device| device.fault == Some(code)) {
            let done = call.queue.done.clone();
            call.queue.learn(&done);
        }
        let queued = call.queue.next_id() != first_op;
        call.keep_up(queued);
        code
    }

    fn admit(&mut self) -> Status {
        let name = self.name;
        *self.counts.by_name.entry(name).or_default() += 1;
        self.activity += 1;
        if let Some(code) = self
            .failure
            .as_mut()
            .and_then(|failure| failure.strikes(name))
        {
            self.failed = Some(name);
            return Err(code.into());
        }
        // The shared library exports every function, whichever driver it plays.
        let exists = crate::api::exists(name, self.config.driver_version);
        require(exists, CUresult::CUDA_ERROR_NOT_SUPPORTED)?;
        let needs_no_init = matches!(name, "cuInit" | "cuDriverGetVersion");
        require(
            self.initialised || needs_no_init,
            CUresult::CUDA_ERROR_NOT_INITIALIZED,
        )?;
        let only_asks = matches!(
            name,
            "cuEventQuery" | "cuCtxGetCurrent" | "cuDriverGetVersion"
        );
        require(
            only_asks || self.host_function().is_none(),
            CUresult::CUDA_ERROR_NOT_PERMITTED,
        )
    }

    /// Runs `action` without the lock.
    pub fn unlocked(&mut self, action: impl FnOnce()) -> Status {
        self.guard = None;
        INSIDE.set(false);
        action();
        self.lock();
        self.same_generation()
    }

    /// Lets other threads in until a host function returns, or for at most `limit`.
    pub fn wait(&mut self, limit: Duration) -> Status {
        let yield_now = hooks().yield_now;
        if let Some(yield_now) = yield_now {
            return self.unlocked(yield_now);
        }
        if let Some(guard) = self.guard.take() {
            let woken = PROGRESS.wait_timeout(guard, limit);
            self.hold(woken.unwrap_or_else(PoisonError::into_inner).0);
        }
        self.same_generation()
    }

    fn same_generation(&self) -> Status {
        require(
            self.generation == State::generation(self),
            CUresult::CUDA_ERROR_DEINITIALIZED,
        )
    }

    fn lock(&mut self) {
        INSIDE.set(true);
        self.hold(STATE.lock().unwrap_or_else(PoisonError::into_inner));
    }

    fn hold(&mut self, mut guard: MutexGuard<'static, State>) {
        guard.call = self.name;
        guard.caller = self.thread;
        self.guard = Some(guard);
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        INSIDE.set(false);
    }
}

impl Deref for Call {
    type Target = State;

    fn deref(&self) -> &State {
        self.guard.as_ref().expect("the lock is held")
    }
}

impl DerefMut for Call {
    fn deref_mut(&mut self) -> &mut State {
        self.guard.as_mut().expect("the lock is held")
    }
}
