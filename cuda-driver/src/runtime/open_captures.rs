//! Keeping calls that synchronise the whole device away from captures, which they would break.
//!
//! Libraries make such calls as they destroy their handles. We know of our own captures, and the driver tells of any
//! on a blocking stream. It cannot be asked about other people's captures of non-blocking streams.

use std::sync::{Arc, Condvar, PoisonError};
use std::time::Duration;

use super::background::{Lane, RELEASES};
use super::current::RawContext;
use super::locks::LeafMutex;
use super::per_context::PerContext;
use super::process;
use super::table::call;
use crate::sys::{CU_STREAM_LEGACY, CUstreamCaptureStatus};

/// How long a capture waits for such a call. It is the user's code, and may need a lock that the capturing thread has.
const PATIENCE: Duration = Duration::from_secs(5);

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Captures {
    state: LeafMutex<State>,
    job_ended: Condvar,
}

#[derive(Default)]
struct State {
    open: usize,
    is_running_job: bool,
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
                .wait_timeout_while(state, PATIENCE, |state| state.is_running_job);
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

/// Runs a user's closure in the background when no capture is known to be open, with the context current.
/// `job` has to keep the context alive.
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
        state.is_running_job = true;
        drop(state);
        let current = context.make_current_relaxed();
        process::contain("a handle's release closure", job);
        drop(current);
        captures.state.lock().is_running_job = false;
        captures.job_ended.notify_all();
    };
    RELEASES.when_on(Lane::Closures, context.id, is_clear, run);
}
