//! The life of one of NCCL's communicators: waiting for its calls, noticing that it has failed, and ending it.

use std::ffi::CStr;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::{Duration, Instant};

use cuda_driver::{Error, ErrorKind, Handle, Result};

use super::api::{Api, IN_PROGRESS, RawCommunicator, SUCCESS, Status};

/// How long to wait for NCCL to send what is left, or to give a call up.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(super) struct Link {
    pub(super) api: Api,
    pub(super) raw: RawCommunicator,
    pub(super) timeout: Duration,
    /// Held for every call with `raw`, since NCCL lets only one thread at it.
    health: Mutex<Health>,
    ended: Condvar,
    /// Lives until the communicator and its graphs have been dropped, and their work is over.
    watch: OnceLock<Weak<()>>,
}

#[derive(Debug, Default)]
pub(super) struct Health {
    pub(super) failure: Option<Error>,
    has_ended: bool,
}

impl Link {
    pub(super) fn new(api: &Api, raw: RawCommunicator, timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            api: api.clone(),
            raw,
            timeout,
            health: Mutex::default(),
            ended: Condvar::new(),
            watch: OnceLock::new(),
        })
    }

    /// The handle that orders its calls, watches it, and ends it after its last use.
    pub(super) fn handle(self: &Arc<Self>) -> Result<Handle<RawCommunicator>> {
        let [ended, checked, stopped] = [(); 3].map(|()| Arc::clone(self));
        // SAFETY: the communicator is of this context, and is only used under the lock.
        let handle = unsafe { Handle::wrap(self.api.context(), self.raw, move |_| ended.end()) };
        let watch = Arc::new(());
        self.watch.get_or_init(|| Arc::downgrade(&watch));
        let check = move |waiting| {
            let _kept = &watch;
            checked.check(waiting)
        };
        handle.collective(check, move || stopped.abort())
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Health> {
        self.health.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether NCCL has finished its latest call. The caller has the lock, and has found no failure.
    pub(super) fn is_ready(&self, _locked: &Health) -> Result<bool> {
        let mut state = 0;
        // SAFETY: it has not been ended, and no other thread is using it.
        unsafe { self.api.state(self.raw, &mut state) }?;
        match Status(state) {
            SUCCESS => Ok(true),
            IN_PROGRESS => Ok(false),
            status => {
                let texts = [self.api.describe(status)?, self.api.last_error()?];
                let texts = texts.into_iter().filter(|text| !text.is_null());
                // SAFETY: NCCL gives C strings that last.
                let texts = texts.map(|text| unsafe { CStr::from_ptr(text) }.to_string_lossy());
                let texts: Vec<_> = texts.filter(|text| !text.is_empty()).collect();
                let reason = format!("NCCL failed with {state}: {}", texts.join(": "));
                Err(Error::new(ErrorKind::Library, reason).with_status(state.into()))
            }
        }
    }

    fn check(&self, waiting: Option<Duration>) -> Result<()> {
        // A thread that is in a call asks for itself.
        let Ok(mut health) = self.health.try_lock() else {
            return Ok(());
        };
        // With no work left, a rank that has gone has done no harm.
        if let (None, Some(waited)) = (&health.failure, waiting) {
            let late = (waited > self.timeout).then(|| timed_out(self.timeout));
            health.failure = self.is_ready(&health).err().or(late);
        }
        health.failure.clone().map_or(Ok(()), Err)
    }

    /// Ends its kernels. NCCL only returns once the graphs that use it are gone, so the lock is not held meanwhile.
    pub(super) fn abort(&self) {
        // SAFETY: it has failed, so nobody else makes a call with it any more.
        let aborted = unsafe { self.api.abort(self.raw) };
        aborted.unwrap_or_else(|error| log::error!("{error}"));
        self.lock().has_ended = true;
        self.ended.notify_all();
    }

    /// For a call that has failed, whose work NCCL may still be queueing on a thread of its own.
    pub(super) fn await_abort(&self) {
        drop(
            self.ended
                .wait_timeout_while(self.lock(), GRACE, |health| !health.has_ended),
        );
    }

    /// For after a drop and a flush, which does not wait for a release that an open capture has put off.
    pub(super) fn await_end(&self) -> Result<()> {
        let is_in_graph = self.watch.get().is_some_and(|it| it.strong_count() > 0);
        let is_due =
            |health: &mut Health| !health.has_ended && health.failure.is_none() && !is_in_graph;
        let woken = self.ended.wait_timeout_while(self.lock(), GRACE, is_due);
        let (health, wait) = woken.unwrap_or_else(PoisonError::into_inner);
        if wait.timed_out() {
            let reason = "a capture is open, and it only ends after that";
            return Err(Error::new(ErrorKind::InUse, reason));
        }
        health.failure.clone().map_or(Ok(()), Err)
    }

    fn end(&self) {
        let mut health = self.lock();
        if health.has_ended {
            return;
        }
        // SAFETY: nothing else has it any more.
        let finish = || unsafe {
            self.api.finalize(self.raw)?;
            settle(GRACE.min(self.timeout), || self.is_ready(&health))
        };
        let ended = match health.failure.is_none() && finish().is_ok() {
            // SAFETY: as above.
            true => unsafe { self.api.destroy(self.raw) },
            // SAFETY: as above.
            false => unsafe { self.api.abort(self.raw) },
        };
        ended.unwrap_or_else(|error| log::error!("{error}"));
        health.has_ended = true;
        self.ended.notify_all();
    }
}

/// Asks until `is_ready`. Queueing work takes NCCL some tens of microseconds, and connecting takes as long as the other ranks do.
pub(super) fn settle(timeout: Duration, mut is_ready: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !is_ready()? {
        match start.elapsed() {
            waited if waited > timeout => return Err(timed_out(timeout)),
            waited if waited > Duration::from_millis(2) => {
                std::thread::sleep(Duration::from_micros(200))
            }
            _ => std::thread::yield_now(),
        }
    }
    Ok(())
}

fn timed_out(timeout: Duration) -> Error {
    let reason = format!(
        "the other ranks have not done their part in {timeout:?}; one may have died or made other calls, or `Nccl::timeout` is too short"
    );
    Error::new(ErrorKind::Library, reason)
}
