//! Green contexts, each of which has some of a device's multiprocessors.

use std::sync::Arc;

use super::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::background::{Lane, RELEASES};
use crate::runtime::table::call;
use crate::sys::{CUdevResource, CUdevResourceType, CUgreenCtx, CUgreenCtxCreate_flags};

const MULTIPROCESSORS: CUdevResourceType = CUdevResourceType::CU_DEV_RESOURCE_TYPE_SM;

/// Its streams and the graphs that were captured on them keep it until their work has finished.
pub(crate) struct Green {
    handle: CUgreenCtx,
    pub(crate) context: Context,
    pub(crate) multiprocessors: usize,
}

impl Green {
    /// One for each size, where `None` stands for all that the others leave. They share no multiprocessor.
    pub(crate) fn split(context: &Context, sizes: &[Option<usize>]) -> Result<Vec<Arc<Self>>> {
        let _current = context.make_current_relaxed()?;
        let (groups, remainder) = smallest_groups(context)?;
        let each = groups.first().map_or(1, count);
        let taken = |size: usize| size.div_ceil(each);
        let needed =
            (sizes.iter().flatten()).fold(0, |sum: usize, &size| sum.saturating_add(taken(size)));
        let Some((mut free, rest)) = groups.split_at_checked(needed) else {
            return Err(Error::invalid(format!(
                "the device shares its multiprocessors out as {} groups of {each}, and these sizes take {needed}",
                groups.len()
            )));
        };
        let rest = Vec::from_iter(rest.iter().copied().chain(remainder));
        let create = |size: &Option<usize>| match size {
            Some(size) => Self::create(context, free.split_off(..taken(*size)).unwrap_or_default()),
            None if rest.is_empty() => Err(Error::invalid(
                "the other sizes leave no multiprocessor for the rest",
            )),
            None => Self::create(context, &rest),
        };
        sizes.iter().map(create).collect()
    }

    fn create(context: &Context, groups: &[CUdevResource]) -> Result<Arc<Self>> {
        let (mut description, mut handle) = Default::default();
        let (device, flags) = (
            context.device().as_raw(),
            CUgreenCtxCreate_flags::CU_GREEN_CTX_DEFAULT_STREAM.0,
        );
        let mut groups = groups.to_vec();
        // SAFETY: the outputs are writable, and the groups are from one split.
        unsafe {
            call!(cuDevResourceGenerateDesc(
                &mut description,
                groups.as_mut_ptr(),
                groups.len() as u32
            ))?;
            call!(cuGreenCtxCreate(&mut handle, description, device, flags))?;
        }
        Ok(Arc::new(Self {
            handle,
            context: context.clone(),
            multiprocessors: groups.iter().map(count).sum(),
        }))
    }

    pub(crate) fn handle(&self) -> CUgreenCtx {
        self.handle
    }
}

/// Cuts the device up as finely as it allows. The driver can join the pieces of one split, but not split them again.
fn smallest_groups(context: &Context) -> Result<(Vec<CUdevResource>, Option<CUdevResource>)> {
    // Without this, a green context would have no streams.
    crate::runtime::table::table()?.cuGreenCtxStreamCreate()?;
    let (mut all, mut remainder) = Default::default();
    // SAFETY: `all` is writable.
    unsafe {
        call!(cuDeviceGetDevResource(
            context.device().as_raw(),
            &mut all,
            MULTIPROCESSORS
        ))
    }?;
    let mut groups = vec![CUdevResource::default(); count(&all)];
    let mut made = groups.len() as u32;
    // SAFETY: there is room for that many groups. The driver rounds the size up to the least that the device allows.
    unsafe { call!(cuDevSmResourceSplitByCount(groups.as_mut_ptr(), &mut made, &all, &mut remainder, 0, 1)) }
        .map_err(|error| match error.is_fatal() {
            true => error,
            false => error.explained(ErrorKind::Unsupported, |reason| {
                format!("the device's multiprocessors cannot be shared out ({reason}); that needs compute capability 6.0")
            }),
        })?;
    groups.truncate(made as usize);
    Ok((groups, Some(remainder).filter(|it| count(it) > 0)))
}

fn count(resource: &CUdevResource) -> usize {
    match resource.type_ {
        // SAFETY: the type names the union's field.
        MULTIPROCESSORS => unsafe { resource.__bindgen_anon_1.sm.smCount as usize },
        _ => 0,
    }
}

/// # Safety
/// `green` must be alive.
pub(crate) unsafe fn multiprocessors_of(green: CUgreenCtx) -> Result<usize> {
    let mut resource = CUdevResource::default();
    // SAFETY: the caller vouches for the context, and `resource` is writable.
    unsafe {
        call!(cuGreenCtxGetDevResource(
            green,
            &mut resource,
            MULTIPROCESSORS
        ))
    }
    .map(|()| count(&resource))
}

impl Drop for Green {
    fn drop(&mut self) {
        let (context, handle) = (self.context.clone(), self.handle);
        // Behind the streams and graphs that have just let go of it, which are destroyed there too.
        RELEASES.soon_on(Lane::Destroy, context.id(), move || {
            // SAFETY: it is ours, and has no stream, graph or work left.
            (context.raw()).release_or_log("a partition", || unsafe {
                call!(cuGreenCtxDestroy(handle))
            });
        });
    }
}
