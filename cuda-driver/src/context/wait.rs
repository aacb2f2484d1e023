//! Waiting for everyone's work in a context, as a guest.
//!
//! The calls that are made for this, `cuCtxSynchronize` and `cuCtxRecordEvent`, break every open capture. But before the
//! driver takes memory or code away it waits for the context, and in relaxed mode that leaves captures intact. While a
//! free waits, other threads' launches stall. While `cuModuleUnload` waits, they go on.
//!
//! Loading a module stalls them too. So some blank ones are kept, and loaded when the context has just been idle.
//!
//! `cuda.h` does not promise the wait. The tests of parked DLPack exports check on a GPU that it happens.

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use super::{Context, Layer, Service};
use crate::error::Result;
use crate::runtime::background::stop_at_exit;
use crate::runtime::current::RawContext;
use crate::runtime::locks::LeafMutex;
use crate::runtime::per_context::PerContext;
use crate::runtime::table::call;
use crate::runtime::{process, sanitizer};
use crate::sys::{CUfunction, CUmodule};

const BLANK: &CStr =
    c".version 7.0\n.target sm_50\n.address_size 64\n.visible .entry blank() { ret; }\n";

/// How many are kept, once one has been needed. A context that is never idle is stalled once in this many waits.
const STOCK: usize = 8;

/// How many are loaded in case one is ever needed: to wait for a long kernel, and to see that no other has followed.
const FIRST_STOCK: usize = 2;

/// After a wait as short as this, no long kernel is running.
const BRIEF: Duration = Duration::from_millis(5);

static ALL: PerContext<Blanks> = PerContext::new();

/// Modules that are only there to be unloaded.
struct Blanks {
    context: RawContext,
    modules: LeafMutex<Vec<CUmodule>>,
    is_prepared: AtomicBool,
}

/// How long the work in a context took to finish.
#[derive(PartialEq, Eq)]
pub(crate) enum Waited {
    Briefly,
    Long,
}

impl Context {
    /// For when a module has just been loaded, so that loading more stalls nobody for long. The context must be current.
    pub(crate) fn prepare_waits(&self) {
        let blanks = self.blanks();
        if !blanks.is_prepared.swap(true, Relaxed) {
            blanks.load(FIRST_STOCK);
        }
    }

    /// Keeps what later waits load. It makes no driver call.
    pub(crate) fn expect_waits(&self) {
        self.blanks();
    }

    fn blanks(&self) -> &Arc<Blanks> {
        self.service(Layer::Waits, || Blanks::of(self.raw()))
    }
}

impl Service for Arc<Blanks> {}

/// Blocks until all work that was queued in the context has finished, on destroyed streams too.
/// `None` if it cannot wait in this way, as when the driver lacks its PTX compiler or the device has no memory left.
pub(crate) fn wait_by_unloading(context: RawContext) -> Result<Option<Waited>> {
    let (_current, blanks) = (context.make_current_relaxed()?, Blanks::of(context));
    let is_kept = Arc::strong_count(&blanks) > 1;
    if blanks.modules.lock().is_empty() {
        blanks.load(if is_kept { STOCK } else { 1 });
    }
    let Some(module) = blanks.modules.lock().pop() else {
        return Ok(None);
    };
    let start = Instant::now();
    // SAFETY: nobody else has it.
    unsafe { call!(cuModuleUnload(module)) }?;
    if start.elapsed() > BRIEF {
        return Ok(Some(Waited::Long));
    }
    // One more than was used, so that the moment stays short.
    let stock = STOCK.min(blanks.modules.lock().len() + 2);
    blanks.load(if is_kept { stock } else { 0 });
    Ok(Some(Waited::Briefly))
}

impl Blanks {
    fn of(context: RawContext) -> Arc<Self> {
        let (modules, is_prepared) = Default::default();
        ALL.get_or_create(context, || Self {
            context,
            modules,
            is_prepared,
        })
    }

    /// Brings their number up to `count`, if it can. The context must be current.
    fn load(&self, count: usize) {
        let lacking = count.saturating_sub(self.modules.lock().len());
        let loaded = Vec::from_iter((0..lacking).map_while(|_| self.load_one()));
        self.modules.lock().extend(loaded);
    }

    fn load_one(&self) -> Option<CUmodule> {
        if sanitizer::forbids_unloading() {
            return None;
        }
        let (mut module, mut kernel) = (CUmodule::default(), CUfunction::default());
        // SAFETY: the output is writable, and the image is a C string.
        unsafe { call!(cuModuleLoadData(&mut module, BLANK.as_ptr().cast())) }.ok()?;
        // That may have loaded the PTX compiler, whose exit handlers must run after ours.
        static HANDLER: Once = Once::new();
        HANDLER.call_once(|| process::at_exit(stop_at_exit));
        // Code gets onto the device when it is first asked for. Without any there, an unload has no reason to wait.
        // SAFETY: the output is writable, and the name is a C string.
        let asked = unsafe { call!(cuModuleGetFunction(&mut kernel, module, c"blank".as_ptr())) };
        asked
            .inspect_err(|_| self.unload(module))
            .ok()
            .map(|()| module)
    }

    fn unload(&self, module: CUmodule) {
        // SAFETY: nobody else has it.
        let unload = || unsafe { call!(cuModuleUnload(module)) };
        self.context.release_or_log("a module", unload);
    }
}

impl Drop for Blanks {
    fn drop(&mut self) {
        let modules = std::mem::take(&mut *self.modules.lock());
        modules.into_iter().for_each(|module| self.unload(module));
    }
}
