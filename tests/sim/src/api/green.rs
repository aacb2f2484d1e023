//! Splitting a device's multiprocessors, and making green contexts of the parts.

use std::collections::BTreeSet;
use std::ffi::{c_int, c_uint};

use cuda_sys::{
    CUcontext, CUdevResource, CUdevResourceDesc, CUdevResourceType,
    CUdevSmResourceSplit_flags as Split, CUdevice, CUgreenCtx, CUgreenCtxCreate_flags, CUresult,
    CUstream, CUstream_flags,
};

use super::device::PROCESSORS;
use super::stream::PRIORITIES;
use super::{Out, array, given};
use crate::FindingKind;
use crate::call::Call;
use crate::green::{Green, Share, as_context};
use crate::past::Past;
use crate::table::{Status, require, valid};

const SM: CUdevResourceType = CUdevResourceType::CU_DEV_RESOURCE_TYPE_SM;
const BAD_TYPE: CUresult = CUresult::CUDA_ERROR_INVALID_RESOURCE_TYPE;
const BAD_CONFIGURATION: CUresult = CUresult::CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION;

/// Multiprocessors are shared out in multiples of this, or of the finer one if clusters need not fit.
const GRANULE: c_uint = 8;
const FINE_GRANULE: c_uint = 2;

/// What a `CUdevResource` holds. All but the count is kept in its private bytes.
#[derive(Clone, Copy)]
struct Resource {
    share: Share,
    /// Names the split that made it, or is zero.
    split: u64,
    /// Which of that split's outputs it is.
    index: u64,
}

impl Resource {
    fn read(raw: &CUdevResource) -> Status<Self> {
        require(raw.type_ == SM, BAD_TYPE)?;
        let (words, _) = raw._internal_padding.as_chunks();
        let [device, split, index, processors] =
            [0, 1, 2, 3].map(|at| u64::from_le_bytes(words[at]));
        // SAFETY: the type names the union's field.
        let count = unsafe { raw.__bindgen_anon_1.sm.smCount };
        // A resource that the caller has filled in or changed is none.
        valid(count > 0 && processors == u64::from(count))?;
        let share = Share {
            device: device as usize,
            processors: count,
        };
        Ok(Self {
            share,
            split,
            index,
        })
    }

    /// An empty remainder has the invalid type.
    fn write(self, call: &Call, granule: c_uint) -> CUdevResource {
        let mut raw = CUdevResource::default();
        let Share { device, processors } = self.share;
        if processors > 0 {
            raw.type_ = SM;
            let words =
                [device as u64, self.split, self.index, processors.into()].map(u64::to_le_bytes);
            raw._internal_padding[..32].copy_from_slice(words.as_flattened());
            raw.__bindgen_anon_1.sm.smCount = processors;
            if call.config.driver_version >= 13000 {
                raw.__bindgen_anon_1.sm.minSmPartitionSize = granule;
                raw.__bindgen_anon_1.sm.smCoscheduledAlignment = granule;
            }
        }
        raw
    }
}

/// Answers with a resource that can be split.
fn answer(
    call: &Call,
    resource: &Out<CUdevResource>,
    kind: CUdevResourceType,
    share: Share,
) -> Status {
    require(kind == SM, BAD_TYPE)?;
    resource.set(
        Resource {
            share,
            split: 0,
            index: 0,
        }
        .write(call, GRANULE),
    )
}

calls!(
    fn cuDeviceGetDevResource(
        call: &mut Call,
        device: CUdevice,
        resource: Out<CUdevResource>,
        kind: CUdevResourceType,
    ) -> Status {
        let share = Share {
            device: call.device(device)?,
            processors: PROCESSORS,
        };
        answer(call, &resource, kind, share)
    }

    fn cuCtxGetDevResource(
        call: &mut Call,
        context: CUcontext,
        resource: Out<CUdevResource>,
        kind: CUdevResourceType,
    ) -> Status {
        let share = Share {
            device: call.live_context(Some(context))?.device,
            processors: call.processors(call.as_green(context)),
        };
        answer(call, &resource, kind, share)
    }

    fn cuGreenCtxGetDevResource(
        call: &mut Call,
        green: CUgreenCtx,
        resource: Out<CUdevResource>,
        kind: CUdevResourceType,
    ) -> Status {
        let share = call.live_green(green)?.share;
        answer(call, &resource, kind, share)
    }

    fn cuDevSmResourceSplitByCount(
        call: &mut Call,
        results: Out<CUdevResource>,
        groups: *mut c_uint,
        input: *const CUdevResource,
        remainder: Out<CUdevResource>,
        flags: c_uint,
        least: c_uint,
    ) -> Status {
        // SAFETY: each is null or valid. The input is read at once, as it may also be an output.
        let (groups, input) = unsafe {
            (
                given(groups.as_mut())?,
                Resource::read(given(input.as_ref())?)?,
            )
        };
        let Share {
            device,
            processors: all,
        } = input.share;
        valid(least <= all && flags < 4 && (results.is_null() || *groups > 0))?;
        let is_fine = flags & Split::CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING.0 != 0;
        let granule = if is_fine { FINE_GRANULE } else { GRANULE };
        let each = if least == all {
            all
        } else {
            least.max(1).next_multiple_of(granule)
        };
        require(input.split == 0 && each <= all, BAD_CONFIGURATION)?;
        *groups = if results.is_null() {
            all / each
        } else {
            (all / each).min(*groups)
        };
        let split = call.serial();
        let output = |index: c_uint, processors| {
            Resource {
                share: Share { device, processors },
                split,
                index: index.into(),
            }
            .write(call, granule)
        };
        // SAFETY: the caller offers room for as many groups as it asks for.
        unsafe { results.fill((0..*groups).map(|index| output(index, each))) };
        remainder.set_optional(output(*groups, all - each * *groups));
        Ok(())
    }

    fn cuDevResourceGenerateDesc(
        call: &mut Call,
        description: Out<CUdevResourceDesc>,
        resources: *const CUdevResource,
        count: c_uint,
    ) -> Status {
        // SAFETY: the caller passes `count` resources.
        let resources = unsafe { array(resources, count as usize) }?;
        let first = Resource::read(given(resources.first())?)?;
        let (mut processors, mut seen) = (0, BTreeSet::new());
        for resource in resources {
            let resource = Resource::read(resource)?;
            require(
                resource.split == first.split && seen.insert(resource.index),
                BAD_CONFIGURATION,
            )?;
            processors += resource.share.processors;
        }
        description.make(|| {
            Ok(call.descriptions.insert(Share {
                processors,
                ..first.share
            }))
        })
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
        let share = *call.descriptions.get(description)?;
        valid(call.device(device)? == share.device)?;
        call.forbid_during_capture()?;
        green.make(|| {
            let made = Green {
                primary: call.retain_primary(share.device)?,
                id: call.serial(),
                share,
                destroyed: false,
                all_work: Past::default(),
            };
            Ok(call.green_contexts.insert(made))
        })
    }

    fn cuGreenCtxDestroy(call: &mut Call, green: CUgreenCtx) -> Status {
        let primary = call.live_green(green)?.primary;
        call.forbid_during_capture()?;
        let streams = call.streams.handles(|it| it.green == Some(green)).len();
        // After a fault no stream can be destroyed.
        if streams > 0 && call.usable(primary).is_ok() {
            let message =
                format!("cuGreenCtxDestroy: {streams} of its streams have not been destroyed");
            call.report(FindingKind::ReleasedInUse, message);
        }
        call.green_contexts[green].destroyed = true;
        call.release_context(primary)
    }

    fn cuCtxFromGreenCtx(call: &mut Call, context: Out<CUcontext>, green: CUgreenCtx) -> Status {
        call.live_green(green)?;
        context.set(as_context(green))
    }

    fn cuGreenCtxStreamCreate(
        call: &mut Call,
        stream: Out<CUstream>,
        green: CUgreenCtx,
        flags: c_uint,
        priority: c_int,
    ) -> Status {
        let primary = call.live_green(green)?.primary;
        call.usable(primary)?;
        valid(flags == CUstream_flags::CU_STREAM_NON_BLOCKING.0)?;
        stream.make(|| {
            let priority = priority.clamp(*PRIORITIES.start(), *PRIORITIES.end());
            let made = call.create_stream(primary, false, priority);
            call.streams[made].green = Some(green);
            Ok(made)
        })
    }
);
