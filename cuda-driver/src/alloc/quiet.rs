//! Finding a moment for the calls that stall every thread while they wait for running kernels.
//!
//! Those are the frees of memory that is not from a pool, and unregistering. The driver cannot be asked whether a
//! context is idle, and its ways of waiting for one break captures. But unloading a module waits for everyone's kernels,
//! and neither stalls other threads nor harms a capture. So if an unload is over quickly, no long kernel is running.

use std::ffi::CStr;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::context::Context;
use crate::error::Result;
use crate::order::{self, Uses};
use crate::runtime::background::{QUIET, RELEASES};
use crate::runtime::current::RawContext;
use crate::runtime::failure::log_failure;
use crate::runtime::sanitizer;
use crate::runtime::table::call;
use crate::sys::{CUfunction, CUmodule};

/// After this long the call is made all the same, since memory would pile up in a program that is never quiet.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);

/// A stall that does no harm.
const BRIEF: Duration = Duration::from_millis(3);

const EMPTY_MODULE: &CStr = c".version 7.0
.target sm_50
.address_size 64
.visible .entry nothing() { ret; }";

/// Makes `call` at a quiet moment after `uses`, and gives its result to `then` on the thread that releases things.
pub(crate) fn after(
    context: &Context,
    uses: Uses,
    call: impl FnOnce() -> Result<()> + Send + 'static,
    then: impl FnOnce(Result<()>) + Send + 'static,
) {
    let held = context.clone();
    order::after(context, uses, move || {
        let (context, deadline) = (held.clone(), Instant::now() + PATIENCE);
        order::after_all_work(&context, move || {
            let (raw, outcome) = (held.raw(), Arc::new(OnceLock::new()));
            let (given, polled) = (Arc::clone(&outcome), Arc::clone(&outcome));
            // That thread may block behind anyone's kernel, which must not hold up other releases.
            QUIET.soon(raw.id, move || {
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
    while Instant::now() < deadline {
        // With no way to tell, any moment is as good as another.
        if sanitizer::forbids_unloading() || !time_an_unload(context).is_ok_and(|took| took > BRIEF)
        {
            return true;
        }
    }
    false
}

fn time_an_unload(context: RawContext) -> Result<Duration> {
    let _current = context.make_current_relaxed()?;
    let (mut module, mut function) = (CUmodule::default(), CUfunction::default());
    // SAFETY: the image and the name end in a zero, the outputs are writable, and nobody else has the module.
    unsafe {
        call!(cuModuleLoadData(&mut module, EMPTY_MODULE.as_ptr().cast()))?;
        // The driver loads code when it is first asked for, and would have nothing to wait for without.
        let found = call!(cuModuleGetFunction(
            &mut function,
            module,
            c"nothing".as_ptr()
        ));
        let start = Instant::now();
        log_failure("a module", call!(cuModuleUnload(module)));
        found.map(|()| start.elapsed())
    }
}
