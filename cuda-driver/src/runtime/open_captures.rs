//! Keeping calls that synchronise the whole device away from captures, which they would break.
//!
//! Libraries make such calls as they destroy their handles. We know of our own captures, and the driver tells of any
//! on a blocking stream. It cannot be asked about other people's captures of non-blocking streams.

use std::mem::ManuallyDrop;
use std::sync::{Arc, Condvar, PoisonError};
use std::time::Duration;

use super::background::{Lane, RELEASES, as_this_job};
use super::current::RawContext;
use super::locks::LeafMutex;
use super::per_context::PerContext;
use super::process;
use super::table::call;
use crate::sys::{CU_STREAM_LEGACY, CUstreamCaptureStatus};

/// How long a capture waits for such a call. It is the user's code, and may need a lock that the capturing thread has.
const PATIENCE: Duration = Duration::from_secs(5);

/// A user's closure that releases a handle.
pub(crate) struct Job {
    pub(crate) release: Box<dyn FnOnce() + Send>,
    /// Keeps the context alive until then.
    pub(crate) keep: Box<dyn Send>,
    /// Whether it may wait for another process, which may be releasing its handles in another order.
    pub(crate) is_collective: bool,
}

#[derive(Default)]
struct Captures {
    state: LeafMutex<State>,
    job_ended: Condvar,
}

#[derive(Default)]
struct State {
    open: usize,
    running_jobs: usize,
    /// These are not left with the background thread, or a flush inside the capture would wait for its end.
    put_off: Vec<Job>,
}

static ALL: PerContext<Captures> = PerContext::new();

/// Lasts from before one of our captures begins until after it has ended.
pub(crate) struct Capturing(RawContext, Arc<Captures>);

impl Capturing {
    pub(crate) fn new(context: RawContext) -> Self {
        let captures = ALL.get_or_create(context, Captures::default);
        let mut state = captures.state.lock().wait_with(|state| {
            let woken = (captures.job_ended)
                .wait_timeout_while(state, PATIENCE, |state| state.running_jobs > 0);
            Ok(woken.unwrap_or_else(PoisonError::into_inner).0)
        });
        state.open += 1;
        drop(state);
        Self(context, captures)
    }
}

impl Drop for Capturing {
    fn drop(&mut self) {
        if process::is_running() {
            let mut state = self.1.state.lock();
            state.open -= 1;
            let due = std::mem::take(&mut state.put_off);
            drop(state);
            due.into_iter()
                .for_each(|job| between_captures(self.0, job));
        }
    }
}

/// Counts a job as running until it is dropped.
struct Running(Arc<Captures>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.state.lock().running_jobs -= 1;
        self.0.job_ended.notify_all();
    }
}

/// Runs `job` in the background when no capture is known to be open, with the context current.
pub(crate) fn between_captures(context: RawContext, job: Job) {
    let is_clear = move || {
        let (_current, mut status) = (context.make_current(), CUstreamCaptureStatus::default());
        // SAFETY: the output is writable.
        let asked = unsafe { call!(cuStreamIsCapturing(CU_STREAM_LEGACY, &mut status)) };
        Ok(!asked.is_err_and(|error| error.is_implicit_capture()))
    };
    let run = move || {
        let captures = ALL.get_or_create(context, Captures::default);
        let mut state = captures.state.lock();
        if state.open > 0 {
            return state.put_off.push(job);
        }
        state.running_jobs += 1;
        drop(state);
        let running = Running(captures);
        let release = move || {
            let current = context.make_current_relaxed();
            process::contain("a handle's release closure", job.release);
            drop(current);
        };
        if !job.is_collective {
            release();
            return drop((running, job.keep));
        }
        let (builder, release) = (
            std::thread::Builder::new(),
            ManuallyDrop::new(as_this_job(release)),
        );
        let alone = move || process::holding_up_exit(|| ManuallyDrop::into_inner(release)());
        match builder.name("cuda-collective".into()).spawn(alone) {
            Ok(thread) => RELEASES.when_on(
                Lane::Closures,
                context.id,
                move || Ok(thread.is_finished()),
                || drop((running, job.keep)),
            ),
            Err(error) => log::error!("a handle is leaked, since no thread starts: {error}"),
        }
    };
    RELEASES.when_on(Lane::Closures, context.id, is_clear, run);
}
