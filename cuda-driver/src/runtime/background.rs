//! The background threads, which poll for work to finish and then act.
//!
//! Each starts on demand and sleeps while it has no job. Jobs that can block in different ways have different threads.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::{Condvar, LockResult, PoisonError};
use std::time::{Duration, Instant};

use super::failure::leak;
use super::lines::{Lines, Progress};
use super::locks::{LeafGuard, LeafMutex, assert_unlocked, per_thread};
use super::{process, sanitizer};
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
/// Those of [`quiet_worker`], by device.
static QUIET: LeafMutex<Vec<&'static Worker>> = LeafMutex::new(Vec::new());

/// Makes the calls that have to wait for everyone's kernels on the device with this ordinal.
pub(crate) fn quiet_worker(device: usize) -> &'static Worker {
    let mut all = QUIET.lock();
    while all.len() <= device {
        let worker = Worker::new("cuda-quiet", Duration::ZERO, Duration::from_millis(1));
        all.push(Box::leak(Box::new(worker)));
    }
    all[device]
}

/// How long exit waits for the driver calls that background threads have begun.
const EXIT_GRACE: Duration = Duration::from_secs(2);

per_thread! {
    /// The worker and the job that this thread is running. Jobs that it queues there inherit the ticket.
    static RUNNING: Cell<Option<(&'static str, Key)>> = const { Cell::new(None) };
}

struct Job {
    key: Key,
    poll: Box<dyn FnMut() -> Result<Progress> + Send>,
    run: Box<dyn FnOnce() + Send>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    /// Later jobs have greater tickets.
    ticket: u64,
    context: u64,
    lane: Lane,
}

/// Each lane of a worker has a thread of its own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lane {
    Ours,
    /// Destroying streams, events, graphs and modules. The driver blocks that while any launch queue is full.
    Destroy,
    /// Making events, which it blocks likewise. A module's unload must not hold that up.
    Events,
    /// Users' release closures, which may block for as long as they like.
    Closures,
}

const LANES: usize = 4;

pub(crate) struct Worker {
    name: &'static str,
    /// How long to poll without sleeping after a job arrives.
    spin: Duration,
    longest_nap: Duration,
    state: LeafMutex<State>,
    arrived: [Condvar; LANES],
    progressed: Condvar,
}

struct State {
    lanes: [LaneState; LANES],
    unfinished: BTreeMap<Key, usize>,
    tickets: u64,
}

struct LaneState {
    incoming: Vec<Job>,
    started: bool,
    busy: bool,
}

impl Worker {
    const fn new(name: &'static str, spin: Duration, longest_nap: Duration) -> Self {
        let lanes = [const {
            LaneState {
                incoming: Vec::new(),
                started: false,
                busy: false,
            }
        }; LANES];
        let state = LeafMutex::new(State {
            lanes,
            unfinished: BTreeMap::new(),
            tickets: 0,
        });
        let (arrived, progressed) = ([const { Condvar::new() }; LANES], Condvar::new());
        Self {
            name,
            spin,
            longest_nap,
            state,
            arrived,
            progressed,
        }
    }

    fn running(&self) -> Option<Key> {
        let (worker, key) = RUNNING.with(Cell::get)?;
        (worker == self.name).then_some(key)
    }

    /// Calls `run` on this worker's thread once `poll` is done. If `poll` fails, `run` is leaked.
    /// After `fork` or during exit both are.
    pub(crate) fn when_done(
        &'static self,
        context: u64,
        poll: impl FnMut() -> Result<Progress> + Send + 'static,
        run: impl FnOnce() + Send + 'static,
    ) {
        self.queue(Lane::Ours, context, Box::new(poll), Box::new(run));
    }

    /// The same, for a `poll` that says whether it is done, and waits for no stream that we know.
    pub(crate) fn when(
        &'static self,
        context: u64,
        poll: impl FnMut() -> Result<bool> + Send + 'static,
        run: impl FnOnce() + Send + 'static,
    ) {
        self.when_on(Lane::Ours, context, poll, run);
    }

    /// The same, on the thread of `lane`.
    pub(crate) fn when_on(
        &'static self,
        lane: Lane,
        context: u64,
        mut poll: impl FnMut() -> Result<bool> + Send + 'static,
        run: impl FnOnce() + Send + 'static,
    ) {
        let progress = |is_done| match is_done {
            true => Progress::Done,
            false => Progress::Waiting,
        };
        self.queue(
            lane,
            context,
            Box::new(move || poll().map(progress)),
            Box::new(run),
        );
    }

    /// Calls `run` on this worker's thread soon.
    pub(crate) fn soon(&'static self, context: u64, run: impl FnOnce() + Send + 'static) {
        self.when(context, || Ok(true), run);
    }

    /// The same, on the thread of `lane`.
    pub(crate) fn soon_on(
        &'static self,
        lane: Lane,
        context: u64,
        run: impl FnOnce() + Send + 'static,
    ) {
        self.when_on(lane, context, || Ok(true), run);
    }

    fn queue(
        &'static self,
        lane: Lane,
        context: u64,
        poll: Box<dyn FnMut() -> Result<Progress> + Send>,
        run: Box<dyn FnOnce() + Send>,
    ) {
        if !process::is_running() {
            return std::mem::forget((poll, run));
        }
        let mut state = self.state.lock();
        state.tickets += 1;
        let ticket = self.running().map_or(state.tickets, |key| key.ticket);
        let key = Key {
            ticket,
            context,
            lane,
        };
        *state.unfinished.entry(key).or_default() += 1;
        state.lanes[lane as usize]
            .incoming
            .push(Job { key, poll, run });
        let started = self.start(lane, &mut state);
        drop(state);
        self.arrived[lane as usize].notify_one();
        if let Err(error) = started {
            log::error!("{error}");
        }
    }

    /// Whether a job of this context is due or running on another lane than our own.
    pub(crate) fn has_side_jobs(&self, context: u64) -> bool {
        let state = self.state.lock();
        state
            .unfinished
            .keys()
            .any(|key| key.context == context && key.lane != Lane::Ours)
    }

    /// Fails if the thread is not running and cannot be started.
    pub(crate) fn ensure_started(&'static self) -> Result<()> {
        self.start(Lane::Ours, &mut self.state.lock())
    }

    fn start(&'static self, lane: Lane, state: &mut State) -> Result<()> {
        if !state.lanes[lane as usize].started && !cfg!(shuttle) {
            let name = [self.name, "cuda-destroy", "cuda-events", "cuda-closures"][lane as usize];
            let started = std::thread::Builder::new()
                .name(name.into())
                .spawn(move || self.work(lane));
            let reason = |error| format!("the thread `{name}` did not start: {error}");
            started.map_err(|error| Error::new(ErrorKind::OutOfMemory, reason(error)))?;
            state.lanes[lane as usize].started = true;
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
        self.wait_for(|key| context.is_none_or(|id| id == key.context), limit)
    }

    /// Like [`flush`](Self::flush), but only waits for our own lane, on which nothing blocks for long.
    pub(crate) fn flush_ours(&'static self, context: u64) -> Result<()> {
        self.wait_for(
            |key| key.context == context && key.lane == Lane::Ours,
            Duration::MAX,
        )
    }

    fn wait_for(&'static self, is_wanted: impl Fn(&Key) -> bool, limit: Duration) -> Result<()> {
        let start = Instant::now();
        process::check()?;
        assert_unlocked("flushing");
        if self.running().is_some() {
            let reason = "a release closure cannot wait for its own thread";
            return Err(Error::new(ErrorKind::NotPermitted, reason));
        }
        let mut state = self.state.lock();
        let last = state.tickets;
        while let Some(&key) = state
            .unfinished
            .keys()
            .take_while(|key| key.ticket <= last)
            .find(|key| is_wanted(key))
            && start.elapsed() < limit
        {
            process::check()?;
            self.start(key.lane, &mut state)?;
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
        let jobs = state
            .lanes
            .each_mut()
            .map(|lane| std::mem::take(&mut lane.incoming));
        drop(state);
        for (job, _) in jobs
            .into_iter()
            .flatten()
            .filter_map(|job| self.advance(job))
        {
            self.state.lock().lanes[job.key.lane as usize]
                .incoming
                .push(job);
        }
        shuttle::thread::yield_now();
        self.state.lock()
    }

    fn work(&self, lane: Lane) {
        let (mut jobs, mut last_news) = (Lines::new(), Instant::now());
        while self.collect(lane as usize, &mut jobs, &mut last_news) {
            let before = jobs.len();
            jobs.visit(|job| sanitizer::between_exits(|| self.advance(job)));
            if jobs.len() < before {
                last_news = Instant::now();
            }
        }
        std::mem::forget(jobs);
    }

    /// Rests as long as suits `jobs`, then adds the new ones. Returns false at exit.
    fn collect(&self, lane: usize, jobs: &mut Lines<Job>, last_news: &mut Instant) -> bool {
        let quiet = last_news.elapsed();
        if jobs.len() > 0 && quiet < self.spin {
            std::thread::yield_now();
        }
        let mut state = self.state.lock();
        state.lanes[lane].busy = false;
        self.progressed.notify_all();
        let (arrived, idle) = (&self.arrived[lane], |state: &mut State| {
            state.lanes[lane].incoming.is_empty()
        });
        if jobs.len() == 0 {
            state = state.wait_with(|state| arrived.wait_while(state, idle));
        } else if quiet >= self.spin {
            let nap = (quiet / 8).clamp(Duration::from_micros(20), self.longest_nap);
            state = state.wait_with(|state| guard_of(arrived.wait_timeout_while(state, nap, idle)));
        }
        let lane = &mut state.lanes[lane];
        if !lane.incoming.is_empty() {
            jobs.others.append(&mut lane.incoming);
            *last_news = Instant::now();
        }
        lane.busy = process::is_running();
        lane.busy
    }

    /// Polls `job`, and runs it if it is done waiting. Gives it back if it has to be polled again.
    fn advance(&self, mut job: Job) -> Option<(Job, Progress)> {
        // The poll can panic if the program's logger does.
        let mut ready = None;
        if process::is_running() {
            process::contain("a background job", || ready = Some((job.poll)()));
        }
        match ready {
            _ if !process::is_running() => return Some((job, Progress::Waiting)),
            Some(Ok(progress)) if !matches!(progress, Progress::Done) => {
                return Some((job, progress));
            }
            _ => {}
        }
        let Job { key, poll, run } = job;
        RUNNING.with(|ticket| ticket.set(Some((self.name, key))));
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

/// Runs a user's closure that releases something: here, unless this is a thread that our own releases need.
/// A context is not torn down before its closures have run.
pub(crate) fn call_user(what: &'static str, closure: impl FnOnce() + Send + 'static) {
    assert_unlocked(what);
    let call = move || process::contain(what, closure);
    match RELEASES.running().filter(|key| key.lane != Lane::Closures) {
        Some(key) => RELEASES.soon_on(Lane::Closures, key.context, call),
        None => call(),
    }
}

/// Makes `part` count as the running job on whichever thread it is called, so that it cannot wait for that job.
pub(super) fn as_this_job(part: impl FnOnce()) -> impl FnOnce() {
    let running = RUNNING.with(Cell::get);
    move || {
        RUNNING.with(|ticket| ticket.set(running));
        part();
    }
}

/// Keeps the background threads out of the driver while it shuts down.
pub(crate) extern "C" fn stop_at_exit() {
    // Windows has already ended the other threads when a DLL's handlers run.
    if process::begin_exit() && !cfg!(windows) {
        let (quiet, start) = (QUIET.lock().clone(), Instant::now());
        for worker in [&RELEASES, &WAKES, &TIDYING].into_iter().chain(quiet) {
            let is_busy = |state: &mut State| state.lanes.iter().any(|lane| lane.busy);
            let left = EXIT_GRACE.saturating_sub(start.elapsed());
            let wait = |state| guard_of(worker.progressed.wait_timeout_while(state, left, is_busy));
            drop(worker.state.lock().wait_with(wait));
        }
    }
}
