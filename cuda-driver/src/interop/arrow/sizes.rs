//! The last buffer of a view type's C struct, which has the size of each data buffer as an `i64`.
//!
//! Parties differ on where it lies. Arrow C++ writes and reads it on the host, even for a device array and without
//! waiting for `sync_event`. Others put it on the device with the rest. So we take either, and give pinned memory.

use std::ptr;
use std::sync::Arc;

use super::array::DeviceArray;
use crate::buffer::pinned::PinnedBuffer;
use crate::error::{Error, Result};
use crate::interop::protocols::non_negative;
use crate::runtime::table::call;
use crate::stream::Stream;
use crate::sys::{CUdeviceptr, CUmemorytype, CUpointer_attribute};

/// The `count` sizes at `address`, unless they are on the device.
///
/// # Safety
/// `address` must be null or have `count` sizes. If they are in host memory, they must have been written.
pub(super) unsafe fn read_on_host(
    stream: &Stream,
    address: CUdeviceptr,
    count: usize,
) -> Result<Option<Vec<usize>>> {
    if count > 0 && address == 0 {
        let reason = format!("the buffer with the sizes of its {count} data buffer(s) is null");
        return Err(Error::invalid(reason));
    }
    if count > 0 && is_on_device(stream, address)? {
        return Ok(None);
    }
    let sizes = ptr::with_exposed_provenance::<i64>(address as usize);
    // SAFETY: it is host memory, and the caller vouches for what it holds.
    let read = |index| unsafe { sizes.add(index).read_unaligned() };
    let size = |index| non_negative("data buffer's size", read(index));
    (0..count).map(size).collect::<Result<_>>().map(Some)
}

/// Managed memory counts as device memory.
fn is_on_device(stream: &Stream, address: CUdeviceptr) -> Result<bool> {
    let _current = stream.context().make_current_relaxed()?;
    let mut attribute = CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    let mut memory_type = 0u32;
    let mut output = (&raw mut memory_type).cast();
    // SAFETY: the output has room for the attribute. An address that the driver does not know leaves zero.
    unsafe {
        call!(cuPointerGetAttributes(
            1,
            &mut attribute,
            &mut output,
            address
        ))
    }?;
    // What a graph allocates is unknown to the driver until it runs, just as pageable memory is.
    // Reading it on the host would crash.
    if memory_type == 0 && stream.queue().capture()?.is_some_and(|it| !it.is_ours()) {
        return Err(Error::capture(format!(
            "the sizes of its data buffers at {address:#x} may be in pageable memory or in a graph's, \
             since someone else is capturing the stream; import it before the capture"
        )));
    }
    Ok(memory_type == CUmemorytype::CU_MEMORYTYPE_DEVICE.0)
}

/// The sizes for an export, written by the time that this returns.
pub(super) fn pin(array: &DeviceArray, stream: &Stream) -> Result<Arc<PinnedBuffer<i64>>> {
    let data = array.data_buffers(stream)?;
    let sizes: Vec<_> = data.iter().map(|it| it.len() as i64).collect();
    PinnedBuffer::from_slice(stream.context(), &sizes).map(Arc::new)
}
