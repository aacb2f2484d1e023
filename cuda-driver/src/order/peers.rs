//! Whether a kernel, a fill or a raw call can reach memory of another context.

use super::operand::Access;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::runtime::table::call;
use crate::sys::{
    CUDA_POINTER_ATTRIBUTE_ACCESS_FLAGS as Rights, CUdeviceptr, CUpointer_attribute as Attribute,
    CUresult,
};

/// Refuses `access`, whose memory is in another context, unless work in `context` can make it.
#[cold]
pub(super) fn check(context: &Context, access: &Access<'_>) -> Result<()> {
    let resource = access.resource;
    if resource.properties.is_on_host {
        return Ok(());
    }
    let [here, there] = [context, &resource.context].map(|context| context.device().ordinal());
    if !context.has_peer(&resource.context) {
        return Err(Error::invalid(format!(
            "a buffer belongs to another context (on device {there}) than the stream (on device {here}); copy it, or enable peer access",
        )));
    }
    // Peer access does not cover pools and mappings. We open our own, and leave other people's to them.
    if resource.is_open_to_peers() || driver_allows(context, access)? {
        return Ok(());
    }
    let verb = if access.mode.writes() {
        "write"
    } else {
        "read"
    };
    Err(Error::invalid(format!(
        "device {here} may not {verb} a buffer on device {there}, since peer access does not cover other people's pools and \
         mappings; copy it, or have its owner give access with `cuMemPoolSetAccess` or `cuMemSetAccess`",
    )))
}

/// Asks about each mapping in the range, every time, since its owner can change the rights of any of them.
fn driver_allows(context: &Context, access: &Access<'_>) -> Result<bool> {
    let _current = context.make_current_relaxed()?;
    let needed = match access.mode.writes() {
        true => Rights::CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE.0,
        false => Rights::CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ.0,
    };
    let (resource, range) = (access.resource, access.span().range());
    let mut address = resource.address + range.start as u64;
    while address < resource.address + range.end.min(resource.bytes) as u64 {
        match mapping_at(address) {
            Ok((rights, end)) if rights & needed == needed && end > address => address = end,
            // That code says that the current context does not know the address.
            Err(error) if error.code() != Some(CUresult::CUDA_ERROR_INVALID_VALUE) => {
                return Err(error);
            }
            _ => return Ok(false),
        }
    }
    Ok(true)
}

/// The rights of the current context's device at `address`, and where that mapping ends.
fn mapping_at(address: CUdeviceptr) -> Result<(u32, CUdeviceptr)> {
    let (mut rights, mut start, mut size) = (0u32, 0u64, 0usize);
    for (attribute, output) in [
        (
            Attribute::CU_POINTER_ATTRIBUTE_ACCESS_FLAGS,
            (&raw mut rights).cast(),
        ),
        (
            Attribute::CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR,
            (&raw mut start).cast(),
        ),
        (
            Attribute::CU_POINTER_ATTRIBUTE_MAPPING_SIZE,
            (&raw mut size).cast(),
        ),
    ] {
        // SAFETY: each output has room for its attribute.
        unsafe { call!(cuPointerGetAttribute(output, attribute, address)) }?;
    }
    Ok((rights, start + size as u64))
}
