//! Finding a moment for the calls that stall every thread while they wait for running kernels.
//!
//! Those are the frees of memory that is not from a pool, and unregistering. The driver cannot be asked whether a
//! context is idle. But if [waiting for it](crate::context::wait) is over quickly, no long kernel is running.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::context::Context;
use crate::context::wait::{Waited, wait_by_unloading};
use crate::error::Result;
use crate::order::{self, Uses};
use crate::runtime::background::{RELEASES, quiet_worker};
use crate::runtime::current::RawContext;
use crate::runtime::failure::log_failure;

/// After this long the call is made all the same, since memory would pile up in a program that is never quiet.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);

/// Makes `call` at a quiet moment after `uses`, and gives its result to `then` on the thread that releases things.
pub(crate) fn after(
    context: &Context,
    uses: Uses,
    call: impl FnOnce() -> Result<()> + Send + 'static,
    then: impl FnOnce(Result<()>) + Send + 'static,
) {
    let held = context.clone();
    context.expect_waits();
    order::after(context, uses, move || {
        order::after_all_work(&held.clone(), move || {
            let deadline = Instant::now() + PATIENCE;
            let (raw, outcome) = (held.raw(), Arc::new(OnceLock::new()));
            let (given, polled) = (Arc::clone(&outcome), Arc::clone(&outcome));
            // That thread may block behind anyone's kernel, which must not hold up other releases.
            quiet_worker(held.device().ordinal()).soon(raw.id, move || {
                wait(raw, deadline);
                given.get_or_init(|| raw.release(call));
            });
            let is_done = move || Ok(polled.get().is_some());
            RELEASES.when(raw.id, is_done, move || {
                then(outcome.wait().clone());
                drop(held);
            });
        });
    });
}

/// Blocks until no long kernel is running in the context, and returns true, or until it has tried past `deadline`.
pub(super) fn wait(context: RawContext, deadline: Instant) -> bool {
    loop {
        // With no way to tell, any moment is as good as another.
        let waited = wait_by_unloading(context);
        if !matches!(waited, Ok(Some(Waited::Long))) {
            log_failure("a module", waited.map(drop));
            return true;
        }
        if Instant::now() >= deadline {
            return false;
        }
    }
}

/// Blocks until a quiet moment, or until it has been patient for long enough.
pub(crate) fn wait_patiently(context: RawContext) {
    wait(context, Instant::now() + PATIENCE);
}
