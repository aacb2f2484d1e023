//! Green contexts, which here only make streams of the primary context. Their share of the device has no effect.

use std::ffi::{c_int, c_uint};

use cuda_sys::{
    CUdevResource, CUdevResourceDesc, CUdevResourceType, CUdevice, CUgreenCtx,
    CUgreenCtxCreate_flags, CUstream, CUstream_flags,
};

use super::device::PROCESSORS;
use super::stream::PRIORITIES;
use super::{Out, given};
use crate::call::Call;
use crate::table::{Status, valid};

/// Multiprocessors are shared out in multiples of this.
const GRANULE: c_uint = 8;

fn processors(count: c_uint) -> CUdevResource {
    let mut resource = CUdevResource {
        type_: CUdevResourceType::CU_DEV_RESOURCE_TYPE_SM,
        ..CUdevResource::default()
    };
    resource.__bindgen_anon_1.sm.smCount = count;
    resource
}

fn count_of(resource: Option<&CUdevResource>) -> Status<c_uint> {
    let resource = given(resource)?;
    valid(resource.type_ == CUdevResourceType::CU_DEV_RESOURCE_TYPE_SM)?;
    // SAFETY: the type names the union's field.
    Ok(unsafe { resource.__bindgen_anon_1.sm.smCount })
}

calls!(
    fn cuDeviceGetDevResource(
        call: &mut Call,
        device: CUdevice,
        resource: Out<CUdevResource>,
        kind: CUdevResourceType,
    ) -> Status {
        call.device(device)?;
        if kind != CUdevResourceType::CU_DEV_RESOURCE_TYPE_SM {
            return Err(call.unsupported(format_args!("{kind:?}")));
        }
        resource.set(processors(PROCESSORS))
    }

    fn cuDevSmResourceSplitByCount(
        _call: &mut Call,
        results: Out<CUdevResource>,
        groups: Option<&mut c_uint>,
        input: Option<&CUdevResource>,
        remainder: Out<CUdevResource>,
        _flags: c_uint,
        least: c_uint,
    ) -> Status {
        let (groups, all) = (given(groups)?, count_of(input)?);
        valid(least <= all)?;
        let each = least.max(1).next_multiple_of(GRANULE).min(all);
        *groups = (all / each).min(if results.is_null() {
            c_uint::MAX
        } else {
            *groups
        });
        // SAFETY: the caller offers room for as many groups as it asks for.
        unsafe { results.fill((0..*groups).map(|_| processors(each))) };
        remainder.set_optional(processors(all - each * *groups));
        Ok(())
    }

    fn cuDevResourceGenerateDesc(
        call: &mut Call,
        description: Out<CUdevResourceDesc>,
        resources: Option<&CUdevResource>,
        count: c_uint,
    ) -> Status {
        if count != 1 {
            return Err(call.unsupported("a description of several resources"));
        }
        let processors = count_of(resources)? as usize;
        description.set(CUdevResourceDesc(std::ptr::without_provenance_mut(
            processors,
        )))
    }

    fn cuGreenCtxCreate(
        call: &mut Call,
        green: Out<CUgreenCtx>,
        description: CUdevResourceDesc,
        device: CUdevice,
        flags: c_uint,
    ) -> Status {
        valid(
            !description.0.is_null()
                && flags == CUgreenCtxCreate_flags::CU_GREEN_CTX_DEFAULT_STREAM.0,
        )?;
        let device = call.device(device)?;
        green.make(|| {
            let primary = call.retain_primary(device)?;
            Ok(call.green_contexts.insert(primary))
        })
    }

    fn cuGreenCtxDestroy(call: &mut Call, green: CUgreenCtx) -> Status {
        let primary = call.green_contexts.remove(green)?;
        call.release_context(primary)
    }

    fn cuGreenCtxStreamCreate(
        call: &mut Call,
        stream: Out<CUstream>,
        green: CUgreenCtx,
        flags: c_uint,
        priority: c_int,
    ) -> Status {
        let primary = *call.green_contexts.get(green)?;
        valid(flags == CUstream_flags::CU_STREAM_NON_BLOCKING.0)?;
        stream.make(|| {
            let priority = priority.clamp(*PRIORITIES.start(), *PRIORITIES.end());
            let made = call.create_stream(primary, false, priority);
            call.streams[made].green = Some(green);
            Ok(made)
        })
    }
);
