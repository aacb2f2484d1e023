//! Acting once work has finished, without waiting for it.

use super::timelines::all_work;
use super::uses::Uses;
use crate::context::Context;
use crate::error::Result;
use crate::runtime::background::{RELEASES, Readiness};
use crate::runtime::failure::CaptureGrace;
use crate::sys::CUstream;

/// Decides what a failed poll means for a release.
#[derive(Default)]
pub(crate) struct Patience {
    failures: u32,
    grace: CaptureGrace,
}

impl Patience {
    pub(crate) fn judge(&mut self, finished: Result<bool>) -> Readiness {
        match finished {
            Ok(true) => Readiness::Ready,
            Ok(false) => Readiness::Pending,
            Err(error) if self.grace.excuses(&error) => Readiness::Pending,
            Err(error) => {
                self.failures += 1;
                if self.failures < 8 {
                    return Readiness::Pending;
                }
                log::error!(
                    "{}",
                    error.doing("tell whether work has finished, so what it uses is leaked")
                );
                Readiness::Never
            }
        }
    }
}

/// Runs `job` on the background thread once `uses` have finished. Work in a faulted context counts as finished.
pub(crate) fn after(context: &Context, uses: Uses, job: impl FnOnce() + Send + 'static) {
    let mut patience = Patience::default();
    let poll = move || {
        let over = |one: &super::Use| {
            one.poll().or_else(|error| {
                if error.is_fatal() {
                    Ok(true)
                } else {
                    Err(error)
                }
            })
        };
        patience.judge(uses.iter().try_fold(true, |all, one| Ok(all && over(one)?)))
    };
    RELEASES.when(context.id(), poll, job);
}

/// Runs `job` on the background thread once all work queued in the context so far has finished.
pub(crate) fn after_all_work(context: &Context, job: impl FnOnce() + Send + 'static) {
    // The list's lock is no lock for a drop to wait for, so it is read in the background too.
    let held = context.clone();
    RELEASES.soon(context.id(), move || after(&held, all_work(&held), job));
}

/// Queues `enqueue` behind `uses` without blocking: on the stream of the last use if that is ours and already
/// comes after the others, and otherwise on `fallback`. If it fails, the work was not queued.
///
/// # Safety
/// `fallback` must be a live stream of `context` that never captures.
pub(crate) unsafe fn try_after_on_gpu(
    context: &Context,
    uses: &Uses,
    fallback: CUstream,
    enqueue: impl FnOnce(CUstream) -> Result<()>,
) -> Result<()> {
    let _current = context.make_current_relaxed()?;
    for last in uses
        .iter()
        .filter(|last| last.timeline.context.id == context.id())
    {
        let Some(state) = last.timeline.submit.try_lock() else {
            continue;
        };
        let Some(stream) = state.private_stream() else {
            continue;
        };
        if uses
            .iter()
            .all(|other| other == last || state.has_waited_for(other))
        {
            enqueue(stream)?;
            last.timeline.publish_unmarked();
            return Ok(());
        }
    }
    for one in uses.iter() {
        if let Some(mark) = one.timeline.try_cover(one.count)? {
            // SAFETY: the caller vouches for the stream, and its context is current.
            unsafe { mark.event.wait_on(fallback) }?;
        }
    }
    enqueue(fallback)
}
