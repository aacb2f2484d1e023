//! Giving an array to someone else.
//!
//! The consumer may move the struct, and move children out of it. So nothing points into a struct, and each has
//! private data of its own that keeps its buffers.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use arrow_schema::Field;
use arrow_schema::ffi::FFI_ArrowSchema;

use super::abi::{ArrowArray, ArrowDeviceArray};
use super::array::DeviceArray;
use super::{from_arrow, sizes};
use crate::buffer::endpoint::{AsView, Sealed};
use crate::buffer::pinned::PinnedBuffer;
use crate::error::{Doing, Error, Result};
use crate::event::Event;
use crate::interop::protocols::{CUDA, begin_export};
use crate::order::{Hold, Operand};
use crate::runtime::process;
use crate::stream::Stream;
use crate::sys::CUevent;

/// What `private_data` points to.
struct Private {
    buffers: Vec<*const c_void>,
    children: Vec<ArrowArray>,
    child_pointers: Vec<*mut ArrowArray>,
    _hold: Hold,
    _array: DeviceArray,
    _sizes: Option<Arc<PinnedBuffer<i64>>>,
    _event: Arc<SyncEvent>,
}

struct SyncEvent {
    /// What `sync_event` points to.
    handle: CUevent,
    event: Event,
}

impl DeviceArray {
    /// Shares the array with someone else. `stream` waits for the work that writes it, and `sync_event` is
    /// recorded there. The host does not wait, and the stream is not kept.
    ///
    /// A view type gives the sizes of its data buffers in pinned memory, which the host and the device can read at once.
    /// If it was imported with those on the device, this blocks as [`data_buffers`](Self::data_buffers) does.
    ///
    /// No event comes back, so the consumer must call `release` only when its work on the array has finished, or
    /// the memory may be reused under that work. It may do so on any thread, in a driver callback, or never.
    /// Until then, launching a graph of ours that writes the memory is an error. If someone else is capturing
    /// `stream`, the event belongs to that capture, and the graph keeps the memory.
    ///
    /// # Errors
    /// If a buffer is not in the stream's context, the stream is in our own capture, or the driver fails.
    pub fn export(&self, stream: &Stream) -> Result<(ArrowDeviceArray, FFI_ArrowSchema)> {
        let field = Field::new("", self.data_type.clone(), true);
        let schema = FFI_ArrowSchema::try_from(field).map_err(from_arrow);
        schema
            .and_then(|schema| Ok((export(self, stream)?, schema)))
            .doing("export an Arrow array")
    }
}

pub(super) fn export(array: &DeviceArray, stream: &Stream) -> Result<ArrowDeviceArray> {
    let event = stream.context().create_event()?;
    // The consumer only waits for it, so it stays ours to record.
    let handle = event.raw().handle();
    let sync = Arc::new(SyncEvent { handle, event });
    let array = describe(array, stream, &sync)?;
    stream.record(&sync.event)?;
    Ok(ArrowDeviceArray {
        array,
        device_id: stream.context().device().ordinal() as i64,
        device_type: CUDA as i32,
        sync_event: ptr::from_ref(&sync.handle).cast_mut().cast(),
        reserved: [0; 3],
    })
}

fn describe(array: &DeviceArray, stream: &Stream, event: &Arc<SyncEvent>) -> Result<ArrowArray> {
    let (body, validity) = (&array.body, array.validity.as_deref());
    if let Some(other) = array
        .own_buffers()
        .find(|it| it.context() != stream.context())
    {
        return Err(Error::invalid(format!(
            "a buffer belongs to {:?} and the stream to {:?}; an array is on one device",
            other.context(),
            stream.context()
        )));
    }
    let sizes = body.layout.is_variadic.then(|| sizes::pin(array, stream));
    let sizes = sizes.transpose()?;
    // Imported text that is not yet measured is ready when its offsets are, and is kept by them.
    let reads = array.own_buffers().map(|it| it.region(Sealed).read());
    let operands: Vec<_> = reads
        .chain(sizes.iter().map(|it| Operand::KeepAlive(it)))
        .collect();
    let hold = begin_export(stream, &operands)?;
    let bitmap = validity.map_or(0, |it| it.as_raw());
    let fixed = &body.buffers[..body.layout.buffers.len()];
    let addresses = (body.layout.has_validity.then_some(bitmap).into_iter())
        .chain(fixed.iter().map(|it| it.as_raw()))
        .chain(body.addresses.iter().copied())
        .chain(
            sizes
                .iter()
                .map(|it| it.as_raw().expose_provenance() as u64),
        );
    let pointer = |address| ptr::with_exposed_provenance(address as usize);
    let child = |child| describe(child, stream, event);
    let private = Box::into_raw(Box::new(Private {
        buffers: addresses.map(pointer).collect(),
        _hold: hold,
        children: body.children.iter().map(child).collect::<Result<_>>()?,
        child_pointers: Vec::new(),
        _array: array.clone(),
        _sizes: sizes,
        _event: Arc::clone(event),
    }));
    // SAFETY: it was just allocated, and nobody else has it.
    let owned = unsafe { &mut *private };
    owned.child_pointers = owned.children.iter_mut().map(ptr::from_mut).collect();
    let dictionary = array.dictionary().and_then(|_| owned.child_pointers.pop());
    Ok(ArrowArray {
        length: array.len as i64,
        null_count: array.null_count().map_or(-1, |nulls| nulls as i64),
        offset: array.offset as i64,
        n_buffers: owned.buffers.len() as i64,
        n_children: owned.child_pointers.len() as i64,
        buffers: owned.buffers.as_mut_ptr(),
        children: match owned.child_pointers.len() {
            0 => ptr::null_mut(),
            _ => owned.child_pointers.as_mut_ptr(),
        },
        dictionary: dictionary.unwrap_or(ptr::null_mut()),
        release: Some(release),
        private_data: private.cast(),
    })
}

/// Dropping the private data releases the children and the dictionary that were not moved out.
///
/// # Safety
/// `array` must be null, or a struct from `describe` or a move of one.
unsafe extern "C" fn release(array: *mut ArrowArray) {
    // SAFETY: passed on from the caller.
    let Some(array) = (unsafe { array.as_mut() }) else {
        return;
    };
    if array.release.take().is_some() && process::is_running() {
        // SAFETY: `describe` made it from a box, and the struct was not released until now.
        let private = unsafe { Box::from_raw(array.private_data.cast::<Private>()) };
        process::contain("releasing an Arrow array", move || drop(private));
    }
}
