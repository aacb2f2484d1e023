//! Waiting for everyone's work in a context, as a guest.
//!
//! The calls that are made for this, `cuCtxSynchronize` and `cuCtxRecordEvent`, break every open capture. But before the
//! driver takes memory or code away it waits for the context, and in relaxed mode that leaves captures intact.
//! While a free waits, other threads' launches stall. While `cuModuleUnload` waits, they go on.
//!
//! `cuda.h` promises neither wait. The tests of parked DLPack exports check on a GPU that they happen.

use std::ffi::CStr;
use std::time::{Duration, Instant};

use super::current::RawContext;
use super::sanitizer;
use super::table::call;
use crate::error::Result;
use crate::sys::{CUfunction, CUmodule};

/// A module that is only there to be unloaded.
const BLANK: &CStr =
    c".version 7.0\n.target sm_50\n.address_size 64\n.visible .entry blank() { ret; }\n";

/// Blocks until all work that was queued in the context has finished, on destroyed streams too, and says how long that
/// took. `None` if it could not wait in this way, as when the driver lacks its PTX compiler or the device has no memory left.
pub(crate) fn wait_by_unloading(context: RawContext) -> Result<Option<Duration>> {
    let _current = context.make_current_relaxed()?;
    let (mut module, mut kernel) = (CUmodule::default(), CUfunction::default());
    // SAFETY: the outputs are writable, the image and the name are C strings, and nobody else has the module.
    unsafe {
        if sanitizer::forbids_unloading()
            || call!(cuModuleLoadData(&mut module, BLANK.as_ptr().cast())).is_err()
        {
            return Ok(None);
        }
        // Code gets onto the device when it is first asked for. Without any there, an unload has no reason to wait.
        let on_device = call!(cuModuleGetFunction(&mut kernel, module, c"blank".as_ptr()));
        let start = Instant::now();
        call!(cuModuleUnload(module))?;
        Ok(on_device.ok().map(|()| start.elapsed()))
    }
}
