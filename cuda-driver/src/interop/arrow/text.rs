//! The bytes of an array of strings.
//!
//! The C struct does not say how much text there is. Only the last offset does, and that is on the device, perhaps
//! not yet written. So an import keeps the address, and the length is fetched when someone first asks for the text.

use std::sync::Arc;

use bytemuck::Pod;
use once_cell::sync::OnceCell;

use super::abi::ArrowDeviceArray;
use crate::buffer::device::DeviceBuffer;
use crate::buffer::wrapped::Ready;
use crate::error::Result;
use crate::interop::non_negative;
use crate::stream::Stream;
use crate::sys::CUdeviceptr;

pub(super) enum Text {
    Known(DeviceBuffer<u8>),
    /// It is ready when the offsets are.
    Imported {
        owner: Arc<ArrowDeviceArray>,
        address: CUdeviceptr,
        measured: OnceCell<DeviceBuffer<u8>>,
    },
}

impl Text {
    pub(super) fn address(&self) -> CUdeviceptr {
        match self {
            Self::Known(buffer) => buffer.as_raw(),
            Self::Imported { address, .. } => *address,
        }
    }

    pub(super) fn buffer(
        &self,
        stream: &Stream,
        offsets: &DeviceBuffer<u8>,
        large: bool,
    ) -> Result<&DeviceBuffer<u8>> {
        match self {
            Self::Known(buffer) => Ok(buffer),
            Self::Imported {
                owner,
                address,
                measured,
            } => measured.get_or_try_init(|| {
                let end = if large {
                    last::<i64>(stream, offsets)?
                } else {
                    last::<i32>(stream, offsets)?.into()
                };
                let bytes = non_negative("last offset", end)?;
                // SAFETY: the importer vouched for the text, and the download came after the producer's event.
                unsafe { wrap(owner, Ready::Now(offsets.context()), *address, bytes) }
            }),
        }
    }
}

fn last<O: Pod>(stream: &Stream, offsets: &DeviceBuffer<u8>) -> Result<O> {
    let offsets = offsets.cast::<O>()?;
    Ok(stream.download(&offsets.try_slice(offsets.len() - 1..)?)?[0])
}

/// One buffer of an import, which keeps the whole.
///
/// # Safety
/// From `ready` on, `address` must hold `bytes` bytes that nobody writes until `owner` is released.
pub(super) unsafe fn wrap(
    owner: &Arc<ArrowDeviceArray>,
    ready: Ready<'_>,
    address: CUdeviceptr,
    bytes: usize,
) -> Result<DeviceBuffer<u8>> {
    let owner = Arc::clone(owner);
    // SAFETY: passed on from the caller.
    unsafe { DeviceBuffer::wrap_read_only(ready, address, bytes, move |_| drop(owner)) }
}
