//! The data buffers: the bytes that the offsets or views of strings and binary values point into.
//!
//! The C struct does not say how long they are. Only the last offset or a buffer of sizes does, and that is on the
//! device, perhaps not yet written. So an import keeps the addresses, and the lengths are fetched when first needed.

use std::sync::Arc;

use once_cell::sync::OnceCell;

use super::abi::ArrowDeviceArray;
use crate::buffer::device::DeviceBuffer;
use crate::buffer::wrapped::Ready;
use crate::error::Result;
use crate::sys::CUdeviceptr;

#[derive(Default)]
pub(super) struct Data {
    /// The import that has the buffers. They are ready when its other buffers are.
    pub(super) owner: Option<Arc<ArrowDeviceArray>>,
    pub(super) addresses: Vec<CUdeviceptr>,
    pub(super) measured: OnceCell<Vec<DeviceBuffer<u8>>>,
    /// For a view type, each buffer's length as an `i64`.
    pub(super) sizes: Option<DeviceBuffer<u8>>,
}

impl Data {
    pub(super) fn known(buffers: Vec<DeviceBuffer<u8>>) -> Self {
        Self {
            addresses: buffers.iter().map(DeviceBuffer::as_raw).collect(),
            measured: buffers.into(),
            ..Self::default()
        }
    }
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
