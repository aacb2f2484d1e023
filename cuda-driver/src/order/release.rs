//! Acting once work has finished, without waiting for it.

use super::registry::all_work;
use super::uses::Uses;
use crate::context::Context;
use crate::runtime::background::RELEASES;
use crate::runtime::failure::is_over;

/// Runs `job` on the background thread once `uses` are over. If that cannot be known, it is leaked.
pub(crate) fn after(context: &Context, uses: Uses, job: impl FnOnce() + Send + 'static) {
    // Each is judged by itself, since a fault only ends the work of its own context.
    RELEASES.when_done(context.id(), move || uses.progress(is_over), job);
}

/// Runs `job` on the background thread once all work queued in the context so far has finished.
pub(crate) fn after_all_work(context: &Context, job: impl FnOnce() + Send + 'static) {
    // Another thread may be in the driver with the list of timelines locked, so that is read in the background too.
    let held = context.clone();
    RELEASES.soon(context.id(), move || after(&held, all_work(&held), job));
}
