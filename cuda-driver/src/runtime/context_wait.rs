//! Waiting for everyone's work in a context, as a guest.
//!
//! The calls that are made for this, `cuCtxSynchronize` and `cuCtxRecordEvent`, break every open capture. A free and the
//! load of a module wait too, but stall every thread's launches meanwhile. Making and destroying a green context does
//! neither, and waits for all the work of the device's primary context.
//!
//! `cuda.h` does not promise that wait. The tests of parked DLPack exports check on a GPU that it happens.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::current::RawContext;
use super::locks::LeafMutex;
use super::sanitizer;
use super::table::call;
use crate::error::Result;
use crate::sys::{
    CUcontext, CUdevResource, CUdevResourceDesc, CUdevResourceType, CUdevice, CUgreenCtx,
    CUgreenCtxCreate_flags,
};

/// Blocks until all work that was queued in the context has finished, on destroyed streams too, and says how long that
/// took. `None` if it cannot wait in this way, as before CUDA 12.4 or in a context that is not primary.
pub(crate) fn wait_harmlessly(context: RawContext) -> Result<Option<Duration>> {
    let _current = context.make_current_relaxed()?;
    if sanitizer::forbids_unloading() {
        return Ok(None);
    }
    let (start, mut device) = (Instant::now(), 0);
    // SAFETY: the output is writable.
    unsafe { call!(cuCtxGetDevice(&mut device)) }?;
    let Some(green) = is_primary(context, device)?
        .then(|| green_context(device).ok())
        .flatten()
    else {
        return Ok(None);
    };
    // SAFETY: nobody else has it, and it has no streams.
    unsafe { call!(cuGreenCtxDestroy(green)) }?;
    Ok(Some(start.elapsed()))
}

fn is_primary(context: RawContext, device: CUdevice) -> Result<bool> {
    let (mut flags, mut is_active, mut primary) = (0, 0, CUcontext::default());
    // SAFETY: the outputs are writable, and the release undoes our own retain.
    unsafe {
        call!(cuDevicePrimaryCtxGetState(
            device,
            &mut flags,
            &mut is_active
        ))?;
        if is_active != 0 {
            call!(cuDevicePrimaryCtxRetain(&mut primary, device))?;
            call!(cuDevicePrimaryCtxRelease_v2(device))?;
        }
    }
    Ok(primary == context.handle)
}

/// One that has the whole device.
fn green_context(device: CUdevice) -> Result<CUgreenCtx> {
    // The driver has no call that frees one of these.
    static DESCRIPTIONS: LeafMutex<BTreeMap<CUdevice, CUdevResourceDesc>> =
        LeafMutex::new(BTreeMap::new());
    let known = DESCRIPTIONS.lock().get(&device).copied();
    let (mut description, mut green) = (known.unwrap_or_default(), CUgreenCtx::default());
    // SAFETY: the outputs are writable, and there is one resource.
    unsafe {
        if known.is_none() {
            let (mut all, kind) = (
                CUdevResource::default(),
                CUdevResourceType::CU_DEV_RESOURCE_TYPE_SM,
            );
            call!(cuDeviceGetDevResource(device, &mut all, kind))?;
            call!(cuDevResourceGenerateDesc(&mut description, &mut all, 1))?;
            DESCRIPTIONS.lock().insert(device, description);
        }
        let flags = CUgreenCtxCreate_flags::CU_GREEN_CTX_DEFAULT_STREAM.0;
        call!(cuGreenCtxCreate(&mut green, description, device, flags))?;
    }
    Ok(green)
}
