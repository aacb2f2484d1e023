//! Using someone else's tensor.

use dlpark::DlpackFlags;
use dlpark::ffi::{DLPACK_MAJOR_VERSION, DLTensor};

use super::element::DataType;
use super::layout::{Layout, check_dimensions};
use super::managed::{ManagedTensor, Pointer};
use super::tensor::Tensor;
use crate::buffer::device::DeviceBuffer;
use crate::buffer::endpoint::{AsView, Sealed};
use crate::buffer::wrapped::Ready;
use crate::error::{Doing, Error, Result};
use crate::interop::protocols::{check_device, non_negative};
use crate::order::{Mode, Operation};
use crate::stream::Stream;

impl Tensor {
    /// Uses someone else's tensor in place. `ready` is usually the stream that was named to the producer
    /// with [`stream_argument`](super::stream_argument).
    ///
    /// The deleter is called exactly once: on the background thread, after the tensor and the graphs that use it
    /// are dropped and the GPU has finished with it, or at once if this call fails. A deleter from Python may take
    /// the interpreter's lock, so do not hold that across calls into this library, which may wait for that thread.
    ///
    /// # Errors
    /// If the major version is not 1, the tensor is not on this context's device, its shape is negative, overflows
    /// or has more than 64 dimensions, or it does not lie within an allocation.
    ///
    /// # Safety
    /// The struct must describe memory that holds the elements from `ready` on, until the deleter is called.
    /// While the tensor, its buffer or an export of it lives, or a graph of ours that uses it can still be launched,
    /// nobody else may write the elements, nor read those that are written through it; that includes another import
    /// of them. Afterwards, such work must be queued behind ours, as it is on the only stream that used the tensor,
    /// or on the one given to [`hand_back`](Self::hand_back).
    pub unsafe fn import<'a>(ready: impl Into<Ready<'a>>, managed: ManagedTensor) -> Result<Self> {
        let ready = ready.into();
        let import = || {
            let (tensor, flags) = contents(&managed)?;
            let device = tensor.device;
            let device_type = device.device_type.0.into();
            check_device(ready.context(), device_type, device.device_id.into())?;
            let data_type =
                DataType::new(tensor.dtype.code.0, tensor.dtype.bits, tensor.dtype.lanes);
            if flags.contains(DlpackFlags::IS_SUBBYTE_TYPE_PADDED) && data_type.bits() < 8 {
                let reason = format!("its elements of {data_type} are padded; view it as uint8");
                return Err(Error::invalid(reason));
            }
            let size = data_type.size()?;
            // SAFETY: the caller vouches for the struct.
            let layout = unsafe { layout_of(&tensor, size) }?;
            let (address, bytes) = (lowest_address(&tensor, &layout, size)?, layout.span * size);
            let release = move |_| drop(managed);
            // SAFETY: the memory lives until `release`, and the caller keeps other people's work in order with ours.
            let memory = unsafe {
                if flags.contains(DlpackFlags::READ_ONLY) {
                    DeviceBuffer::wrap_read_only(ready, address, bytes, release)
                } else {
                    DeviceBuffer::wrap(ready, address, bytes, release)
                }
            }?;
            Ok(Self::spanning(memory, data_type, layout))
        };
        import().doing("import a DLPack tensor")
    }

    /// Drops the tensor, and makes `stream` wait for our work on it (only the writes, if it is read-only).
    /// Its producer can then go on using it on that stream. The host does not wait.
    /// Later launches of a graph that uses the tensor are not covered.
    ///
    /// # Errors
    /// If the stream is of another context, or the driver fails.
    pub fn hand_back(self, stream: &Stream) -> Result<()> {
        let mode = if self.is_read_only() {
            Mode::Read
        } else {
            Mode::Write
        };
        let operands = [self.memory.region(Sealed).access(mode)];
        stream
            .submit(Operation::new(&operands).without_work(), |_| Ok(()))
            .doing("hand a tensor back")
    }
}

/// The tensor and its flags.
fn contents(managed: &ManagedTensor) -> Result<(DLTensor, DlpackFlags)> {
    // SAFETY: `managed` owns the struct, of which nothing but the version is read unless we know that.
    unsafe {
        match managed.0 {
            Pointer::Legacy(legacy) => Ok((legacy.as_ref().dl_tensor, DlpackFlags::empty())),
            Pointer::Versioned(versioned) => match (*versioned.as_ptr()).version {
                version if version.major == DLPACK_MAJOR_VERSION => {
                    Ok((versioned.as_ref().dl_tensor, versioned.as_ref().flags))
                }
                version => Err(Error::invalid(format!(
                    "it is of DLPack {}.{}, and only major version {DLPACK_MAJOR_VERSION} is known; \
                     ask its producer for that with `max_version`",
                    version.major, version.minor
                ))),
            },
        }
    }
}

/// # Safety
/// If `ndim` is within the limit, `shape` and `strides` must each be null or have that many values.
unsafe fn layout_of(tensor: &DLTensor, size: usize) -> Result<Layout> {
    let count = non_negative("number of dimensions", tensor.ndim.into())?;
    check_dimensions(count)?;
    let values = |first: *mut i64| match count {
        0 => Some(&[][..]),
        // SAFETY: passed on from the caller.
        _ => (!first.is_null()).then(|| unsafe { std::slice::from_raw_parts(first, count) }),
    };
    let shape = values(tensor.shape)
        .ok_or_else(|| Error::invalid(format!("it has {count} dimension(s) and a null shape")))?
        .iter()
        .map(|&extent| non_negative("size in one dimension", extent))
        .collect::<Result<Vec<_>>>()?;
    // A stride that does not fit overflows the span, if it counts at all.
    let narrowed = |&stride: &i64| isize::try_from(signed(stride, size)).unwrap_or(isize::MAX);
    let strides = values(tensor.strides).map(|all| all.iter().map(narrowed).collect::<Vec<_>>());
    Layout::new(&shape, strides.as_deref(), size)
}

/// CuPy divides a stride in bytes by the element's size as if it were unsigned, so a negative one arrives as a
/// number that no memory could hold.
fn signed(stride: i64, size: usize) -> i64 {
    let bytes = stride.cast_unsigned().checked_mul(size as u64);
    match bytes.map(u64::cast_signed) {
        Some(bytes) if bytes < 0 && bytes % size as i64 == 0 => bytes / size as i64,
        _ => stride,
    }
}

fn lowest_address(tensor: &DLTensor, layout: &Layout, size: usize) -> Result<u64> {
    let (data, offset) = (tensor.data.expose_provenance() as u64, tensor.byte_offset);
    if layout.len == 0 {
        return Ok(0);
    }
    data.checked_add(offset)
        .and_then(|origin| origin.checked_sub((layout.origin * size) as u64))
        .ok_or_else(|| {
            Error::invalid(format!(
                "the address {data:#x} with byte offset {offset} and strides {:?} overflows",
                layout.strides
            ))
        })
}
