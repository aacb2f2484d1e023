//! Using someone else's array.

use std::sync::Arc;

use arrow_schema::DataType;
use arrow_schema::ffi::FFI_ArrowSchema;
use once_cell::sync::OnceCell;

use super::abi::{ArrowArray, ArrowDeviceArray, children, released};
use super::array::{Body, DeviceArray, wrap};
use super::layout::{Layout, Link, check_len, scale};
use super::schema::{self, in_field};
use super::sizes;
use crate::error::{Doing, Error, Result};
use crate::event::Event;
use crate::interop::protocols::{check_device, non_negative};
use crate::stream::Stream;
use crate::sys::{CUdeviceptr, CUevent};

/// The most data buffers that an array of a view type can have.
const MAX_DATA_BUFFERS: i64 = 1 << 20;

impl DeviceArray {
    /// Uses someone else's array in place. `stream` waits for its `sync_event`, and so does later work on it on any
    /// stream. The host does not wait, unless someone else is capturing the stream and the event is from outside
    /// that capture. The schema stays the caller's.
    ///
    /// Its `release` is called exactly once, also if this fails: after all that was made from it is dropped and
    /// the GPU has finished with it, usually on the background thread.
    ///
    /// # Errors
    /// If a struct is released, the data is not on the stream's device, its parts are not those of its type, it is beyond
    /// the [limits](super), a length is negative or overflows, a buffer is missing, misaligned or not within an
    /// allocation, or there is a `sync_event` and the stream is in our own capture.
    ///
    /// # Safety
    /// Every pointer in the structs must be null or valid. The buffers must hold what the structs say once the event
    /// has happened, and nobody may write them until `release` is called, which must work on any thread.
    /// A view type may have the sizes of its data buffers on the device or the host. On the host they are read at once.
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
    let owner = Arc::new(array);
    // SAFETY: passed on from the caller, and the stream has waited.
    unsafe { adopt(&owner, stream, &owner.array, data_type) }
}

/// # Safety
/// As for [`import`]. `array` is `owner` or lies within it, and `stream` has waited for its event.
unsafe fn adopt(
    owner: &Arc<ArrowDeviceArray>,
    stream: &Stream,
    array: &ArrowArray,
    data_type: &DataType,
) -> Result<DeviceArray> {
    // SAFETY: the struct says that the buffer has these bytes, and the stream has waited for them.
    let buffer = |address, bytes| unsafe { wrap(owner, stream.into(), address, bytes) };
    let mut body = Body::new(Layout::of(data_type)?, Vec::new(), Vec::new());
    let layout = &body.layout;
    // SAFETY: passed on from the caller.
    let (mut list, children) = unsafe { parts(array, data_type, layout) }?;
    let bitmap = (list.drain(..usize::from(layout.has_validity)).next()).unwrap_or(0);
    let len = non_negative("length", array.length)?;
    let offset = non_negative("offset", array.offset)?;
    check_len(offset.saturating_add(len))?;
    let offset = if len == 0 { 0 } else { offset };
    let null_count = null_count(array, data_type, bitmap != 0)?;
    let rows = offset + len;
    // Some producers leave out the single offset of an array with no rows.
    let is_bare = len == 0 && layout.link == Link::Offsets;
    for (index, address) in list.drain(..layout.buffers.len()).enumerate() {
        body.buffers.push(match layout.size(index, rows, address)? {
            bytes if is_bare => stream.zeros(bytes)?,
            bytes => buffer(address, bytes)?,
        });
    }
    let mut lengths = None;
    if let Some(address) = list.pop_if(|_| layout.is_variadic) {
        // SAFETY: passed on from the caller.
        lengths = unsafe { sizes::read_on_host(stream, address, list.len()) }?;
        if lengths.is_none() {
            body.buffers.push(buffer(address, list.len() * 8)?);
        }
    }
    if let Some(lengths) = lengths {
        let data = list.iter().zip(lengths).map(|(&at, len)| buffer(at, len));
        (body.data, body.addresses) = (data.collect::<Result<Vec<_>>>()?.into(), list);
    } else if is_bare && layout.has_text {
        (body.addresses, body.data) = (vec![0], vec![stream.uninit(0)?].into());
    } else if !list.is_empty() {
        (body.owner, body.addresses, body.data) = (Some(Arc::clone(owner)), list, OnceCell::new());
    }
    let needed = match layout.link {
        Link::Rows(size) => scale(0..rows, size)?.end,
        _ => 0,
    };
    for (child, field) in children.into_iter().zip(&layout.children) {
        // SAFETY: passed on from the caller.
        let child = unsafe { adopt(owner, stream, child, field.data_type()) };
        let child = child.and_then(|child| match child.len {
            found if found < needed => Err(Error::invalid(format!(
                "there are {found} rows, and its parent needs {needed}"
            ))),
            _ => Ok(child),
        });
        body.children.push(child.map_err(in_field(field.name()))?);
    }
    let validity = (null_count != Some(0)).then(|| buffer(bitmap, rows.div_ceil(8)));
    Ok(DeviceArray {
        offset,
        null_count,
        validity: validity.transpose()?.map(Arc::new),
        ..DeviceArray::new(data_type.clone(), len, body)
    })
}

/// The buffers' addresses, and the children or the dictionary, if they are those that the type calls for.
///
/// # Safety
/// Every pointer in `array` must be null or valid.
unsafe fn parts<'a>(
    array: &'a ArrowArray,
    data_type: &DataType,
    layout: &Layout,
) -> Result<(Vec<CUdeviceptr>, Vec<&'a ArrowArray>)> {
    let is_dictionary = matches!(data_type, DataType::Dictionary(..));
    let count = layout.children.len() - usize::from(is_dictionary);
    let extra = i64::from(layout.has_validity) + i64::from(layout.has_text || layout.is_variadic);
    let least = layout.buffers.len() as i64 + extra;
    let most = least + i64::from(layout.is_variadic) * MAX_DATA_BUFFERS;
    let (buffers, found) = (array.n_buffers, array.n_children);
    let reason = if array.release.is_none() {
        return Err(released("array"));
    } else if buffers < least {
        format!("it has {buffers} buffer(s), where {data_type} has at least {least}")
    } else if buffers > most {
        format!("it has {buffers} buffer(s), where {data_type} has at most {most}")
    } else if found != count as i64 {
        format!("it has {found} children, where {data_type} has {count}")
    } else if array.buffers.is_null() && buffers > 0 {
        "its list of buffers is null".to_owned()
    } else if array.dictionary.is_null() == is_dictionary {
        let article = if is_dictionary { "no" } else { "a" };
        format!("it has {article} dictionary, and its type is {data_type}")
    } else {
        // SAFETY: passed on from the caller. The lists have the lengths that were just checked.
        return unsafe {
            let address = |index| (*array.buffers.add(index)).expose_provenance() as u64;
            let mut children = children(array.children, count)?;
            children.extend(array.dictionary.as_ref());
            Ok(((0..buffers as usize).map(address).collect(), children))
        };
    };
    Err(Error::invalid(reason))
}

/// The number of rows that the bitmap marks as null, if that is known.
fn null_count(array: &ArrowArray, data_type: &DataType, has_bitmap: bool) -> Result<Option<usize>> {
    let (len, article) = (array.length, if has_bitmap { "a" } else { "no" });
    match array.null_count {
        // It has no bitmap, and producers differ on whether they count its rows.
        _ if *data_type == DataType::Null => Ok(Some(0)),
        -1 if has_bitmap && len > 0 => Ok(None),
        -1 | 0 => Ok(Some(0)),
        nulls if has_bitmap && (1..=len).contains(&nulls) => Ok(Some(nulls as usize)),
        nulls => Err(Error::invalid(format!(
            "its null count is {nulls}, with {len} rows and {article} validity bitmap"
        ))),
    }
}
