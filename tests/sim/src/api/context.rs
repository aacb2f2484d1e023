//! Contexts and each thread's stack of them.

use std::ffi::{c_int, c_uint};

use cuda_sys::{CUcontext, CUdevice, CUresult};

use super::Out;
use super::stream::PRIORITIES;
use crate::call::Call;
use crate::context::Context;
use crate::table::{Status, require, valid};

const INVALID: CUresult = CUresult::CUDA_ERROR_INVALID_CONTEXT;

calls!(
    fn cuDevicePrimaryCtxRetain(
        call: &mut Call,
        context: Out<CUcontext>,
        device: CUdevice,
    ) -> Status {
        let device = call.device(device)?;
        context.make(|| call.retain_primary(device))
    }

    fn cuDevicePrimaryCtxRelease_v2(call: &mut Call, device: CUdevice) -> Status {
        let primary = call.devices[call.device(device)?].primary.ok_or(INVALID)?;
        require(call.contexts[primary].references > 0, INVALID)?;
        call.release_context(primary)
    }

    fn cuDevicePrimaryCtxGetState(
        call: &mut Call,
        device: CUdevice,
        flags: Out<c_uint>,
        active: Out<c_int>,
    ) -> Status {
        let primary = call.devices[call.device(device)?].primary;
        flags.set(0)?;
        active.set(
            primary
                .is_some_and(|it| call.contexts[it].references > 0)
                .into(),
        )
    }

    fn cuCtxCreate_v2(
        call: &mut Call,
        context: Out<CUcontext>,
        _flags: c_uint,
        device: CUdevice,
    ) -> Status {
        let device = call.device(device)?;
        call.healthy(device)?;
        context.make(|| {
            let created = call.contexts.insert(Context {
                device,
                ..Context::default()
            });
            call.edit_thread(|thread| thread.stack.push(created));
            Ok(call.retain(created))
        })
    }

    fn cuCtxDestroy_v2(call: &mut Call, context: CUcontext) -> Status {
        let device = call.live_context(Some(context))?.device;
        require(
            call.devices[device].primary != Some(context) && call.as_green(context).is_none(),
            INVALID,
        )?;
        call.release_context(context)?;
        call.edit_thread(|thread| thread.stack.pop_if(|top| *top == context));
        Ok(())
    }

    fn cuCtxGetCurrent(call: &mut Call, context: Out<CUcontext>) -> Status {
        context.set(call.top_context().unwrap_or_default())
    }

    fn cuCtxSetCurrent(call: &mut Call, context: CUcontext) -> Status {
        if !context.is_null() {
            call.admit_context(context)?;
        }
        call.edit_thread(|thread| {
            thread.stack.pop();
            thread.stack.extend((!context.is_null()).then_some(context));
        });
        Ok(())
    }

    fn cuCtxPushCurrent_v2(call: &mut Call, context: CUcontext) -> Status {
        valid(!context.is_null())?;
        call.admit_context(context)?;
        call.edit_thread(|thread| thread.stack.push(context));
        Ok(())
    }

    fn cuCtxPopCurrent_v2(call: &mut Call, popped: Out<CUcontext>) -> Status {
        popped.set_optional(
            call.edit_thread(|thread| thread.stack.pop())
                .ok_or(INVALID)?,
        );
        Ok(())
    }

    fn cuCtxGetDevice(call: &mut Call, device: Out<CUdevice>) -> Status {
        device.set(call.live_context(call.top_context())?.device as CUdevice)
    }

    fn cuCtxGetId(call: &mut Call, context: CUcontext, id: Out<u64>) -> Status {
        let context = if context.is_null() {
            call.top_context()
        } else {
            Some(context)
        };
        let owner = call.live_context(context)?;
        let green = context.and_then(|context| call.as_green(context));
        id.set(green.map_or(owner.id, |green| call.green_contexts[green].id))
    }

    fn cuCtxSynchronize(call: &mut Call) -> Status {
        let (context, device) = call.current()?;
        let code = CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
        call.invalidate(code, |capture| capture.context == context)?;
        let all = match call.current_green() {
            Some(green) => call.green_contexts[green].all_work.clone(),
            None => call.contexts[context].all_work.clone(),
        };
        call.synchronize(&all, device)
    }

    fn cuCtxGetStreamPriorityRange(
        call: &mut Call,
        least: Out<c_int>,
        greatest: Out<c_int>,
    ) -> Status {
        call.current()?;
        least.set_optional(*PRIORITIES.end());
        greatest.set_optional(*PRIORITIES.start());
        Ok(())
    }

    fn cuCtxEnablePeerAccess(call: &mut Call, peer: CUcontext, flags: c_uint) -> Status {
        let (context, device) = call.current()?;
        valid(flags == 0)?;
        require(peer != context && call.as_green(peer).is_none(), INVALID)?;
        let possible = call.usable(peer)? != device && call.config.peer_access;
        require(possible, CUresult::CUDA_ERROR_PEER_ACCESS_UNSUPPORTED)?;
        let id = call.contexts[peer].id;
        let reaches = &mut call.contexts[context].reaches;
        require(
            !reaches.contains(&id),
            CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED,
        )?;
        reaches.push(id);
        call.contexts[peer].peers |= 1 << device;
        for region in call
            .memory
            .regions_mut()
            .filter(|region| region.context == Some(peer))
        {
            region.devices |= 1 << device;
        }
        Ok(())
    }

    fn cuMemGetInfo_v2(call: &mut Call, free: Out<u64>, total: Out<u64>) -> Status {
        free.set_optional(call.free_memory(call.current()?.1));
        total.set_optional(call.config.device_memory);
        Ok(())
    }
);
