//! Acting once work has finished, without waiting for it.

use std::cell::Cell;

use super::registry::all_work;
use super::uses::Uses;
use crate::context::Context;
use crate::runtime::background::RELEASES;
use crate::runtime::failure::is_over;
use crate::runtime::lines::Progress;
use crate::runtime::locks::per_thread;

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
