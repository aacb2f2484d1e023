//! The two background threads, which poll for work to finish and then act.
//!
//! One releases resources and may block in the driver; the other only wakes futures, so that they
//! never queue behind a release. Each starts on demand and sleeps while it has no job.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::failure::log_failure;
use super::process;
use crate::error::{Error, ErrorKind, Result};

pub(crate) static RELEASES: Worker =
    Worker::new("cuda-release", Duration::ZERO, Duration::from_millis(1));
pub(crate) static WAKES: Worker = Worker::new(
    "cuda-wake",
    Duration::from_micros(200),
    Duration::from_micros(250),
);

/// How long exit waits for a driver call that a background thread has begun.
const EXIT_GRACE: Duration = Duration::from_secs(2);

crate::runtime::locks::per_thread! {
    /// The ticket of the job that this thread is running. Jobs that it queues inherit it.
    static RUNNING: Cell<Option<u64>> = const { Cell::new(None) };
}

/// What a job's poll found.
pub(crate) enum Readiness {
    Pending,
    Ready,
    /// It cannot be known when running the job would be safe, so it is leaked.
    Never,
}

struct Job {
    key: Key,
    poll: Box<dyn FnMut() -> Readiness + Send>,
    run: Box<dyn FnOnce() + Send>,
}

/// A job's place in line, and the id of its context.
type Key = (u64, u64);

pub(crate) struct Worker {
    name: &'static str,
    /// How long to poll without sleeping after a job arrives.
    spin: Duration,
    longest_nap: Duration,
    state: Mutex<State>,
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
            state: Mutex::new(state),
            arrived: Condvar::new(),
            progressed: Condvar::new(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Calls `run` on this worker's thread once `poll` says so. After `fork` or during exit both are leaked.
    pub(crate) fn when(
        &'static self,
        context: u64,
        poll: impl FnMut() -> Readiness + Send + 'static,
        run: impl FnOnce() + Send + 'static,
    ) {
        if !process::is_running() {
            return std::mem::forget((poll, run));
        }
        let mut state = self.lock();
        state.tickets += 1;
        let key = (RUNNING.get().unwrap_or(state.tickets), context);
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
        self.when(context, || Readiness::Ready, run);
    }

    /// Fails if the thread is not running and cannot be started.
    pub(crate) fn ensure_started(&'static self) -> Result<()> {
        self.start(&mut self.lock())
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
        if RUNNING.get().is_some() {
            return Err(Error::new(
                ErrorKind::NotPermitted,
                "a release closure cannot wait for its own thread",
            ));
        }
        let mut state = self.lock();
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
    fn await_progress<'a>(&'a self, state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        let woken = self
            .progressed
            .wait_timeout(state, Duration::from_millis(50));
        woken.unwrap_or_else(PoisonError::into_inner).0
    }

    /// The model checker allows no real thread, so there whoever flushes does the work.
    #[cfg(shuttle)]
    fn await_progress<'a>(&'a self, mut state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        let jobs = std::mem::take(&mut state.incoming);
        drop(state);
        for mut job in jobs {
            match (job.poll)() {
                Readiness::Pending => self.lock().incoming.push(job),
                readiness => self.finish(job, matches!(readiness, Readiness::Ready)),
            }
        }
        shuttle::thread::yield_now();
        self.lock()
    }

    fn work(&self) {
        let mut jobs = Vec::new();
        let mut last_news = Instant::now();
        while self.collect(&mut jobs, &mut last_news) {
            for mut job in std::mem::take(&mut jobs) {
                if !process::is_running() {
                    std::mem::forget(job);
                    continue;
                }
                match (job.poll)() {
                    Readiness::Pending => jobs.push(job),
                    readiness => {
                        self.finish(job, matches!(readiness, Readiness::Ready));
                        last_news = Instant::now();
                    }
                }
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
        let mut state = self.lock();
        state.busy = false;
        self.progressed.notify_all();
        let idle = |state: &mut State| state.incoming.is_empty();
        if jobs.is_empty() {
            state = self
                .arrived
                .wait_while(state, idle)
                .unwrap_or_else(PoisonError::into_inner);
        } else if quiet >= self.spin {
            let nap = (quiet / 8).clamp(Duration::from_micros(20), self.longest_nap);
            state = self
                .arrived
                .wait_timeout_while(state, nap, idle)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
        if !state.incoming.is_empty() {
            jobs.append(&mut state.incoming);
            *last_news = Instant::now();
        }
        state.busy = process::is_running();
        state.busy
    }

    fn finish(&self, job: Job, ready: bool) {
        let Job { key, poll, run } = job;
        RUNNING.set(Some(key.0));
        process::contain("a background job", move || {
            drop(poll);
            if ready { run() } else { std::mem::forget(run) }
        });
        RUNNING.set(None);
        let mut state = self.lock();
        match state.unfinished.get_mut(&key) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(state.unfinished.remove(&key)),
        }
        self.progressed.notify_all();
    }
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
        for worker in [&RELEASES, &WAKES] {
            drop(
                worker
                    .progressed
                    .wait_timeout_while(worker.lock(), EXIT_GRACE, |state| state.busy),
            );
        }
    }
}
