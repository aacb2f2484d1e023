//! The background threads, which poll for work to finish and then act.
//!
//! One releases resources and may block in the driver; the other only wakes futures, so that they
//! never queue behind a release. Each starts on demand and sleeps while it has no job.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::{Condvar, LockResult, PoisonError};
use std::time::{Duration, Instant};

use super::failure::{leak, log_failure};
use super::locks::{LeafGuard, LeafMutex, assert_unlocked, per_thread};
use super::process;
use crate::error::{Error, ErrorKind, Result};

pub(crate) static RELEASES: Worker =
    Worker::new("cuda-release", Duration::ZERO, Duration::from_millis(1));
pub(crate) static WAKES: Worker = Worker::new(
    "cuda-wake",
    Duration::from_micros(200),
    Duration::from_micros(250),
);
/// Gives parked memory back. Nobody flushes it, so its jobs may wait for time to pass.
pub(crate) static TIDYING: Worker =
    Worker::new("cuda-tidy", Duration::ZERO, Duration::from_millis(2));
/// Makes the calls that have to wait for everyone's kernels.
pub(crate) static QUIET: Worker =
    Worker::new("cuda-quiet", Duration::ZERO, Duration::from_millis(1));

/// How long exit waits for a driver call that a background thread has begun.
const EXIT_GRACE: Duration = Duration::from_secs(2);

per_thread! {
    /// The worker and the ticket of the job that this thread is running. Jobs that it queues there inherit the ticket.
    static RUNNING: Cell<Option<(&'static str, u64)>> = const { Cell::new(None) };
}

struct Job {
    key: Key,
    poll: Box<dyn FnMut() -> Result<bool> + Send>,
    run: Box<dyn FnOnce() + Send>,
}

/// A job's place in line, and the id of its context.
type Key = (u64, u64);

pub(crate) struct Worker {
    name: &'static str,
    /// How long to poll without sleeping after a job arrives.
    spin: Duration,
    longest_nap: Duration,
    state: LeafMutex<State>,
    arrived: Condvar,
    progressed: Condvar,
}

struct State {
    incoming: Vec<Job>,
    unfinished: BTreeMap<Key, usize>,
    tickets: u64,
    started: bool,
    busy: bool,
}

impl Worker {
    const fn new(name: &'static str, spin: Duration, longest_nap: Duration) -> Self {
        let state = State {
            incoming: Vec::new(),
            unfinished: BTreeMap::new(),
            tickets: 0,
            started: false,
            busy: false,
        };
        Self {
            name,
            spin,
            longest_nap,
            state: LeafMutex::new(state),
            arrived: Condvar::new(),
            progressed: Condvar::new(),
        }
    }

    fn running_ticket(&self) -> Option<u64> {
        let (worker, ticket) = RUNNING.with(Cell::get)?;
        (worker == self.name).then_some(ticket)
    }

    /// Calls `run` on this worker's thread once `poll` gives true. If `poll` fails, `run` is leaked.
    /// After `fork` or during exit both are.
    pub(crate) fn when(
        &'static self,
        context: u64,
        poll: impl FnMut() -> Result<bool> + Send + 'static,
        run: impl FnOnce() + Send + 'static,
    ) {
        if !process::is_running() {
            return std::mem::forget((poll, run));
        }
        let mut state = self.state.lock();
        state.tickets += 1;
        let key = (self.running_ticket().unwrap_or(state.tickets), context);
        *state.unfinished.entry(key).or_default() += 1;
        state.incoming.push(Job {
            key,
            poll: Box::new(poll),
            run: Box::new(run),
        });
        if let Err(error) = self.start(&mut state) {
            log::error!("{error}");
        }
        drop(state);
        self.arrived.notify_one();
    }

    /// Calls `run` on this worker's thread soon.
    pub(crate) fn soon(&'static self, context: u64, run: impl FnOnce() + Send + 'static) {
        self.when(context, || Ok(true), run);
    }

    /// Fails if the thread is not running and cannot be started.
    pub(crate) fn ensure_started(&'static self) -> Result<()> {
        self.start(&mut self.state.lock())
    }

    fn start(&'static self, state: &mut State) -> Result<()> {
        if !state.started && !cfg!(shuttle) {
            std::thread::Builder::new()
                .name(self.name.into())
                .spawn(|| self.work())
                .map_err(|error| {
                    Error::new(
                        ErrorKind::OutOfMemory,
                        format!("the thread `{}` did not start: {error}", self.name),
                    )
                })?;
            state.started = true;
            process::at_exit(stop_at_exit);
        }
        Ok(())
    }

    /// Waits for the jobs queued so far, and for those that they queue: of one context, or of all.
    pub(crate) fn flush(&'static self, context: Option<u64>) -> Result<()> {
        self.flush_within(context, Duration::MAX)
    }

    /// Like [`flush`](Self::flush), but stops waiting after about `limit`.
    pub(crate) fn flush_within(&'static self, context: Option<u64>, limit: Duration) -> Result<()> {
        let start = Instant::now();
        process::check()?;
        assert_unlocked("flushing");
        if self.running_ticket().is_some() {
            return Err(Error::new(
                ErrorKind::NotPermitted,
                "a release closure cannot wait for its own thread",
            ));
        }
        let mut state = self.state.lock();
        let last = (state.tickets, u64::MAX);
        while state
            .unfinished
            .range(..=last)
            .any(|(key, _)| context.is_none_or(|id| id == key.1))
            && start.elapsed() < limit
        {
            process::check()?;
            self.start(&mut state)?;
            state = self.await_progress(state);
        }
        Ok(())
    }

    #[cfg(not(shuttle))]
    fn await_progress<'a>(&'a self, state: LeafGuard<'a, State>) -> LeafGuard<'a, State> {
        let limit = Duration::from_millis(50);
        state.wait_with(|state| guard_of(self.progressed.wait_timeout(state, limit)))
    }

    /// The model checker allows no real thread, so there whoever flushes does the work.
    #[cfg(shuttle)]
    fn await_progress<'a>(&'a self, mut state: LeafGuard<'a, State>) -> LeafGuard<'a, State> {
        let jobs = std::mem::take(&mut state.incoming);
        drop(state);
        for job in jobs.into_iter().filter_map(|job| self.advance(job)) {
            self.state.lock().incoming.push(job);
        }
        shuttle::thread::yield_now();
        self.state.lock()
    }

    fn work(&self) {
        let mut jobs = Vec::new();
        let mut last_news = Instant::now();
        while self.collect(&mut jobs, &mut last_news) {
            let before = jobs.len();
            jobs = jobs
                .into_iter()
                .filter_map(|job| self.advance(job))
                .collect();
            if jobs.len() < before {
                last_news = Instant::now();
            }
        }
        std::mem::forget(jobs);
    }

    /// Rests as long as suits `jobs`, then adds the new ones. Returns false at exit.
    fn collect(&self, jobs: &mut Vec<Job>, last_news: &mut Instant) -> bool {
        let quiet = last_news.elapsed();
        if !jobs.is_empty() && quiet < self.spin {
            std::thread::yield_now();
        }
        let mut state = self.state.lock();
        state.busy = false;
        self.progressed.notify_all();
        let idle = |state: &mut State| state.incoming.is_empty();
        if jobs.is_empty() {
            state = state.wait_with(|state| self.arrived.wait_while(state, idle));
        } else if quiet >= self.spin {
            let nap = (quiet / 8).clamp(Duration::from_micros(20), self.longest_nap);
            state = state
                .wait_with(|state| guard_of(self.arrived.wait_timeout_while(state, nap, idle)));
        }
        if !state.incoming.is_empty() {
            jobs.append(&mut state.incoming);
            *last_news = Instant::now();
        }
        state.busy = process::is_running();
        state.busy
    }

    /// Polls `job`, and runs it if it is ready. Gives it back if it has to be polled again.
    fn advance(&self, mut job: Job) -> Option<Job> {
        // The poll can panic if the program's logger does.
        let mut ready = None;
        if process::is_running() {
            process::contain("a background job", || ready = Some((job.poll)()));
        }
        if matches!(ready, Some(Ok(false))) || !process::is_running() {
            return Some(job);
        }
        let Job { key, poll, run } = job;
        RUNNING.with(|ticket| ticket.set(Some((self.name, key.0))));
        let run = ManuallyDrop::new(run);
        process::contain("a background job", move || {
            drop(poll);
            match ready {
                Some(Ok(_)) => ManuallyDrop::into_inner(run)(),
                Some(Err(error)) => leak(run, error),
                None => {}
            }
        });
        RUNNING.with(|ticket| ticket.set(None));
        let mut state = self.state.lock();
        match state.unfinished.get_mut(&key) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(state.unfinished.remove(&key)),
        }
        self.progressed.notify_all();
        None
    }
}

/// The outcome of a timed wait, without whether it timed out.
fn guard_of<G, T>(woken: LockResult<(G, T)>) -> LockResult<G> {
    Ok(woken.unwrap_or_else(PoisonError::into_inner).0)
}

/// Calls `release` on `held` now, or on the background thread if the driver cannot be called from here.
/// That includes other people's callbacks, of which we only learn from the driver's refusal.
pub(crate) fn release_now_or_soon<T: Send + 'static>(
    context: u64,
    what: &'static str,
    mut held: T,
    release: fn(&mut T) -> Result<()>,
) {
    match process::check().and_then(|()| release(&mut held)) {
        Err(error) if error.kind() == ErrorKind::NotPermitted => {
            RELEASES.soon(context, move || log_failure(what, release(&mut held)));
        }
        result => log_failure(what, result),
    }
}

/// Keeps the background threads out of the driver while it shuts down.
pub(crate) extern "C" fn stop_at_exit() {
    // Windows has already ended the other threads when a DLL's handlers run.
    if process::begin_exit() && !cfg!(windows) {
        for worker in [&RELEASES, &WAKES, &TIDYING, &QUIET] {
            let is_busy = |state: &mut State| state.busy;
            let wait = |state| {
                guard_of(
                    worker
                        .progressed
                        .wait_timeout_while(state, EXIT_GRACE, is_busy),
                )
            };
            drop(worker.state.lock().wait_with(wait));
        }
    }
}
