//! Acting once work has finished, without waiting for it.

use std::cell::Cell;

use super::registry::all_work;
use super::timeline::Cover;
use super::uses::{Use, Uses};
use crate::context::Context;
use crate::error::Result;
use crate::runtime::background::RELEASES;
use crate::runtime::failure::is_over;
use crate::runtime::lines::Progress;
use crate::runtime::locks::per_thread;
use crate::sys::CUstream;

per_thread! {
    static IS_CLOSING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `job` on the background thread once `uses` are over. If that cannot be known, it is leaked.
pub(crate) fn after(context: &Context, uses: Uses, job: impl FnOnce() + Send + 'static) {
    // Each is judged by itself, since a fault only ends the work of its own context.
    let poll = move || uses.progress(is_over);
    if IS_CLOSING.with(Cell::take) && matches!(poll(), Ok(Progress::Done)) {
        return job();
    }
    RELEASES.when_done(context.id(), poll, job);
}

/// Drops `last`, which is the last reference to a resource whose work is over, and releases that on this thread.
/// So the caller need not wait for the background, where other people's releases may be stuck.
pub(crate) fn release_here<T>(last: T) {
    IS_CLOSING.with(|flag| flag.set(true));
    drop(last);
    IS_CLOSING.with(Cell::take);
}

/// Runs `job` on the background thread once all work queued in the context so far has finished.
pub(crate) fn after_all_work(context: &Context, job: impl FnOnce() + Send + 'static) {
    // Another thread may be in the driver with the list of timelines locked, so that is read in the background too.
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
        let Some(mut state) = last.timeline.submit.try_lock() else {
            continue;
        };
        let Some(stream) = state.private_stream() else {
            continue;
        };
        let is_in_front = |other: &Use| {
            other == last
                || other.is_known_finished()
                || state.has_waited_for(other.timeline.id, other.count)
        };
        if uses.iter().all(is_in_front) {
            enqueue(stream)?;
            last.timeline.count_one(&mut state);
            return Ok(());
        }
    }
    for one in uses.iter() {
        match one.timeline.cover(one.count) {
            Cover::Finished => {}
            // SAFETY: the caller vouches for the stream, and its context is current.
            Cover::Mark(mark) => unsafe { mark.event.make_wait(fallback) }?,
            Cover::Unmarked => return Err(crate::Error::in_use("it has no mark yet")),
        }
    }
    enqueue(fallback)
}
