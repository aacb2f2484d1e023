//! Waiting for everyone's work in a context, as a guest.
//!
//! The calls that are made for this, `cuCtxSynchronize` and `cuCtxRecordEvent`, break every open capture. But before the
//! driver takes memory or code away it waits for the context, and in relaxed mode that leaves captures intact.
//! While `cuMemFree` waits, other threads' launches stall. While `cuModuleUnload` waits, they go on.
//!
//! `cuda.h` promises neither wait. The tests in `dlpack/parking.rs` check on a GPU that they happen.

use std::ffi::CStr;

use crate::error::Result;
use crate::runtime::current::RawContext;
use crate::runtime::sanitizer;
use crate::runtime::table::call;
use crate::sys::CUmodule;

/// A module that is only there to be unloaded.
const BLANK: &CStr =
    c".version 7.0\n.target sm_50\n.address_size 64\n.visible .entry blank() { ret; }\n";

/// Blocks until all work that was queued in the context before the call has finished, on destroyed streams too.
pub(super) fn wait_for_everyone(context: RawContext) -> Result<()> {
    let _current = context.make_current_relaxed()?;
    let (mut module, mut address) = (CUmodule::default(), 0);
    // SAFETY: the outputs are writable, the image is a C string, and nobody else has the module or the memory.
    unsafe {
        // Loading fails on a machine whose driver lacks its PTX compiler, or has that turned off.
        if !sanitizer::forbids_unloading()
            && call!(cuModuleLoadData(&mut module, BLANK.as_ptr().cast())).is_ok()
        {
            return call!(cuModuleUnload(module));
        }
        call!(cuMemAlloc_v2(&mut address, 1))?;
        call!(cuMemFree_v2(address))
    }
}
