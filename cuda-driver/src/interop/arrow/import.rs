//! Using someone else's array.

use std::sync::Arc;

use arrow_schema::ffi::FFI_ArrowSchema;
use arrow_schema::{DataType, Fields};
use once_cell::sync::OnceCell;

use super::abi::{ArrowArray, ArrowDeviceArray, children, released};
use super::array::{Body, DeviceArray, fixed_bytes};
use super::schema;
use super::text::{Text, wrap};
use super::types::{Layout, in_field};
use crate::buffer::device::DeviceBuffer;
use crate::error::{Doing, Error, Result};
use crate::event::Event;
use crate::interop::{check_device, non_negative};
use crate::stream::Stream;
use crate::sys::{CUdeviceptr, CUevent};

impl DeviceArray {
    /// Uses someone else's array in place. `stream` waits for its `sync_event`, and so does later work on it on any
    /// stream. The host does not wait, unless someone else is capturing the stream and the event is from outside
    /// that capture. The schema stays the caller's.
    ///
    /// Its `release` is called exactly once, also if this fails: after all that was made from it is dropped and
    /// the GPU has finished with it, usually on the background thread.
    ///
    /// # Errors
    /// If a struct is released, the data is not on the stream's device, a type is not supported, the schema is beyond
    /// the [limits](super), a length is negative or overflows, a buffer is missing, misaligned or not within an
    /// allocation, or there is a `sync_event` and the stream is in our own capture.
    ///
    /// # Safety
    /// Every pointer in the structs must be null or valid. The buffers must hold what the structs say once the event
    /// has happened, and nobody may write them until `release` is called, which must work on any thread.
    pub unsafe fn import(
        stream: &Stream,
        array: ArrowDeviceArray,
        schema: &FFI_ArrowSchema,
    ) -> Result<Self> {
        // SAFETY: passed on from the caller.
        unsafe { schema::read(schema).and_then(|field| import(array, field.data_type(), stream)) }
            .doing("import an Arrow array")
    }
}

/// # Safety
/// As for [`DeviceArray::import`]. `data_type` has passed `check_supported`.
pub(super) unsafe fn import(
    array: ArrowDeviceArray,
    data_type: &DataType,
    stream: &Stream,
) -> Result<DeviceArray> {
    if array.is_released() {
        return Err(released("array"));
    }
    let context = stream.context();
    check_device(context, array.device_type.into(), array.device_id)?;
    // SAFETY: `sync_event` is null or points to an event, which lives as long as `array`. It is only waited for,
    // which the driver allows across contexts.
    unsafe {
        let event = array.sync_event.cast::<CUevent>().as_ref();
        if let Some(&event) = event.filter(|event| !event.is_null()) {
            stream.wait_event(&Event::borrow_raw(context, event)?)?;
        }
    }
    let importer = Importer {
        owner: Arc::new(array),
        stream,
    };
    importer.array(&importer.owner.array, data_type)
}

/// Only made for structs that the caller of `import` vouched for, and a stream that has waited for their event.
struct Importer<'a> {
    owner: Arc<ArrowDeviceArray>,
    stream: &'a Stream,
}

impl Importer<'_> {
    fn array(&self, array: &ArrowArray, data_type: &DataType) -> Result<DeviceArray> {
        let layout = Layout::of(data_type)?;
        let [validity, first, second] = self.addresses(array, data_type, &layout)?;
        let (offset, len, null_count) = extent(array, validity != 0)?;
        let rows = offset + len;
        let body = match layout {
            Layout::Fixed(width) => Body::Values(self.buffer(first, rows, width)?),
            Layout::Bits => Body::Values(self.buffer(first, rows.div_ceil(8), 1)?),
            // Some producers leave out the single offset of an array with no rows.
            Layout::Strings(width) if len == 0 => Body::Strings {
                text: Text::Known(self.stream.uninit(0)?),
                offsets: self.stream.zeros(width)?,
            },
            Layout::Strings(width) => Body::Strings {
                offsets: self.buffer(first, rows + 1, width)?,
                text: Text::Imported {
                    owner: Arc::clone(&self.owner),
                    address: second,
                    measured: OnceCell::new(),
                },
            },
            Layout::Struct(fields) => Body::Struct(self.children(array, fields, rows)?),
        };
        let validity = (null_count != Some(0)).then(|| self.buffer(validity, rows.div_ceil(8), 1));
        Ok(DeviceArray {
            offset,
            null_count,
            validity: validity.transpose()?.map(Arc::new),
            ..DeviceArray::new(data_type.clone(), len, body)
        })
    }

    /// The buffers' addresses, once the struct is known to have the parts that its type calls for.
    fn addresses(
        &self,
        array: &ArrowArray,
        data_type: &DataType,
        layout: &Layout<'_>,
    ) -> Result<[CUdeviceptr; 3]> {
        let (buffers, children) = match layout {
            Layout::Fixed(_) | Layout::Bits => (2, 0),
            Layout::Strings(_) => (3, 0),
            Layout::Struct(fields) => (1, fields.len()),
        };
        if array.release.is_none() {
            return Err(released("array"));
        }
        if (array.n_buffers, array.n_children) != (buffers as i64, children as i64) {
            return Err(Error::invalid(format!(
                "it has {} buffer(s) and {} children, where {data_type} has {buffers} and {children}",
                array.n_buffers, array.n_children
            )));
        }
        if array.buffers.is_null() {
            return Err(Error::invalid("its list of buffers is null"));
        }
        if !array.dictionary.is_null() {
            return Err(Error::invalid(
                "it has a dictionary, and its schema has none",
            ));
        }
        // SAFETY: the list is valid, and has `n_buffers` entries.
        let list = unsafe { std::slice::from_raw_parts(array.buffers, buffers) };
        Ok([0, 1, 2].map(|index| {
            list.get(index)
                .map_or(0, |it| it.expose_provenance() as u64)
        }))
    }

    fn children(
        &self,
        array: &ArrowArray,
        fields: &Fields,
        rows: usize,
    ) -> Result<Vec<DeviceArray>> {
        let import = |child, data_type| match self.array(child, data_type)? {
            child if child.len >= rows => Ok(child),
            child => Err(Error::invalid(format!(
                "there are {} rows, and the struct around it needs {rows}",
                child.len
            ))),
        };
        // SAFETY: the list is null or valid, and `addresses` has compared its length.
        let children = unsafe { children(array.children, fields.len()) }?;
        (children.into_iter().zip(fields))
            .map(|(child, field)| import(child, field.data_type()).map_err(in_field(field.name())))
            .collect()
    }

    fn buffer(&self, address: CUdeviceptr, count: usize, width: usize) -> Result<DeviceBuffer<u8>> {
        let bytes = fixed_bytes(address, count, width)?;
        if address == 0 && bytes > 0 {
            return Err(Error::invalid(format!("a buffer of {bytes} bytes is null")));
        }
        // SAFETY: the struct says that the buffer has these bytes, and the stream has waited for them.
        unsafe { wrap(&self.owner, self.stream.into(), address, bytes) }
    }
}

/// The offset, the length, and the number of nulls if that is known.
fn extent(array: &ArrowArray, has_validity: bool) -> Result<(usize, usize, Option<usize>)> {
    let len = non_negative("length", array.length)?;
    let offset = non_negative("offset", array.offset)?;
    if (offset.checked_add(len)).is_none_or(|rows| rows >= isize::MAX as usize) {
        let reason = format!("its offset {offset} plus its length {len} overflows");
        return Err(Error::invalid(reason));
    }
    let null_count = match array.null_count {
        -1 if has_validity && len > 0 => None,
        -1 | 0 => Some(0),
        nulls if has_validity && (1..=array.length).contains(&nulls) => Some(nulls as usize),
        nulls => {
            let bitmap = if has_validity { "a" } else { "no" };
            return Err(Error::invalid(format!(
                "its null count is {nulls}, with {len} rows and {bitmap} validity bitmap"
            )));
        }
    };
    Ok((if len == 0 { 0 } else { offset }, len, null_count))
}
