//! Waiting for everyone's work in a context, as a guest.
//!
//! The calls that are made for this, `cuCtxSynchronize` and `cuCtxRecordEvent`, break every open capture. But before the
//! driver takes memory or code away it waits for the context, and in relaxed mode that leaves captures intact.
//! While a free waits, other threads' launches stall. While `cuModuleUnload` waits, they go on.
//!
//! `cuda.h` promises neither wait. The tests in `dlpack/parking.rs` check on a GPU that they happen.

use std::ffi::CStr;
use std::ptr::null_mut;

use crate::error::Result;
use crate::runtime::current::RawContext;
use crate::runtime::sanitizer;
use crate::runtime::table::call;
use crate::sys::{CUfunction, CUmodule};

/// A module that is only there to be unloaded.
const BLANK: &CStr =
    c".version 7.0\n.target sm_50\n.address_size 64\n.visible .entry blank() { ret; }\n";

/// Blocks until all work that was queued in the context before the call has finished, on destroyed streams too.
pub(super) fn wait_for_everyone(context: RawContext) -> Result<()> {
    let _current = context.make_current_relaxed()?;
    let (mut module, mut kernel, mut pinned) =
        (CUmodule::default(), CUfunction::default(), null_mut());
    // SAFETY: the outputs are writable, the image and the name are C strings, and nobody else has what is made here.
    unsafe {
        // This fails if the driver lacks its PTX compiler, or the device has no memory left.
        if !sanitizer::forbids_unloading()
            && call!(cuModuleLoadData(&mut module, BLANK.as_ptr().cast())).is_ok()
        {
            // Code gets onto the device when it is first asked for. Without any there, an unload has no reason to wait.
            let on_device = call!(cuModuleGetFunction(&mut kernel, module, c"blank".as_ptr()));
            call!(cuModuleUnload(module))?;
            if on_device.is_ok() {
                return Ok(());
            }
        }
        call!(cuMemHostAlloc(&mut pinned, 1, 0))?;
        call!(cuMemFreeHost(pinned))
    }
}
