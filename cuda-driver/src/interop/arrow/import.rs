//! Using someone else's array.

use std::slice;
use std::sync::Arc;

use arrow_schema::DataType;
use arrow_schema::ffi::FFI_ArrowSchema;

use super::abi::{ArrowArray, ArrowDeviceArray, children, released};
use super::array::{Body, DeviceArray};
use super::data::{Data, wrap};
use super::layout::{Layout, Link};
use super::make::assemble;
use super::schema;
use super::types::in_field;
use crate::buffer::device::DeviceBuffer;
use crate::error::{Doing, Error, Result};
use crate::event::Event;
use crate::interop::{check_device, non_negative};
use crate::runtime::table::call;
use crate::stream::Stream;
use crate::sys::{CUdeviceptr, CUevent, CUpointer_attribute};

/// The most data buffers that an array of a view type can have.
const MAX_DATA_BUFFERS: usize = 1 << 20;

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
        let (addresses, children) = self.parts(array, data_type, &layout)?;
        let (validity, addresses) = addresses.split_at(layout.has_validity.into());
        let validity = validity.first().copied().unwrap_or(0);
        let (offset, len, null_count) = extent(array, data_type, validity != 0)?;
        let (addresses, data) = addresses.split_at(layout.buffers.len());
        let rows = offset + len;
        // Some producers leave out the single offset of an array with no rows.
        let is_bare = len == 0 && layout.link == Link::Offsets;
        let buffer = |(index, &address)| match layout.bytes(index, 0..rows)?.end {
            bytes if is_bare => self.stream.zeros(bytes),
            bytes => self.buffer(address, bytes),
        };
        let body = Body {
            buffers: addresses
                .iter()
                .enumerate()
                .map(buffer)
                .collect::<Result<_>>()?,
            data: match data {
                [] => Data::default(),
                _ if is_bare => Data::known(vec![self.stream.uninit(0)?]),
                _ => self.data(data, layout.is_variadic)?,
            },
            children: (children.into_iter().zip(&layout.children))
                .map(|(it, field)| {
                    self.array(it, field.data_type())
                        .map_err(in_field(field.name()))
                })
                .collect::<Result<_>>()?,
            layout,
        };
        let validity = (null_count != Some(0)).then(|| self.buffer(validity, rows.div_ceil(8)));
        Ok(DeviceArray {
            offset,
            len,
            null_count,
            validity: validity.transpose()?.map(Arc::new),
            ..assemble(data_type.clone(), rows, body)?
        })
    }

    /// The buffers' addresses, and the children or the dictionary, if they are those that the type calls for.
    fn parts<'a>(
        &self,
        array: &'a ArrowArray,
        data_type: &DataType,
        layout: &Layout,
    ) -> Result<(Vec<CUdeviceptr>, Vec<&'a ArrowArray>)> {
        let is_dictionary = matches!(data_type, DataType::Dictionary(..));
        let count = layout.children.len() - usize::from(is_dictionary);
        let extra =
            usize::from(layout.has_validity) + usize::from(layout.has_text || layout.is_variadic);
        let least = layout.buffers.len() + extra;
        let most = least
            + if layout.is_variadic {
                MAX_DATA_BUFFERS
            } else {
                0
            };
        let (buffers, found) = (array.n_buffers, array.n_children);
        let reason = if array.release.is_none() {
            return Err(released("array"));
        } else if !(least as i64..=most as i64).contains(&buffers) || found != count as i64 {
            let range = if most > least {
                format!(" to {most}")
            } else {
                String::new()
            };
            format!(
                "it has {buffers} buffer(s) and {found} children, where {data_type} has {least}{range} and {count}"
            )
        } else if array.buffers.is_null() && buffers > 0 {
            "its list of buffers is null".to_owned()
        } else if array.dictionary.is_null() == is_dictionary {
            let article = if is_dictionary { "no" } else { "a" };
            format!("it has {article} dictionary, and its type is {data_type}")
        } else {
            // SAFETY: each pointer is null or valid, and the lists have the lengths that were just checked.
            return unsafe {
                let address = |index| (*array.buffers.add(index)).expose_provenance() as u64;
                let mut children = children(array.children, count)?;
                children.extend(array.dictionary.as_ref());
                Ok(((0..buffers as usize).map(address).collect(), children))
            };
        };
        Err(Error::invalid(reason))
    }

    fn data(&self, addresses: &[CUdeviceptr], is_variadic: bool) -> Result<Data> {
        let (addresses, sizes) = addresses.split_at(addresses.len() - usize::from(is_variadic));
        let sizes = sizes.first().map(|&it| self.sizes(it, addresses.len() * 8));
        Ok(Data {
            owner: Some(Arc::clone(&self.owner)),
            addresses: addresses.to_vec(),
            sizes: sizes.transpose()?,
            ..Data::default()
        })
    }

    /// Arrow C++ leaves the sizes of a view type's data buffers in ordinary host memory. Those are uploaded.
    fn sizes(&self, address: CUdeviceptr, bytes: usize) -> Result<DeviceBuffer<u8>> {
        self.buffer(address, bytes).or_else(|error| {
            let _current = self.stream.context().make_current_relaxed()?;
            let mut attribute = CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
            let mut memory_type = 0u32;
            let mut output = (&raw mut memory_type).cast();
            // SAFETY: the output has room for the attribute. An address that the driver does not know leaves 0.
            unsafe {
                call!(cuPointerGetAttributes(
                    1,
                    &mut attribute,
                    &mut output,
                    address
                ))
            }?;
            if address == 0 || memory_type != 0 {
                return Err(error);
            }
            let host = std::ptr::with_exposed_provenance::<u8>(address as usize);
            // SAFETY: the pointer is valid for these bytes, and not on any device.
            self.stream
                .upload(unsafe { slice::from_raw_parts(host, bytes) })
        })
    }

    fn buffer(&self, address: CUdeviceptr, bytes: usize) -> Result<DeviceBuffer<u8>> {
        if address == 0 && bytes > 0 {
            return Err(Error::invalid(format!("a buffer of {bytes} bytes is null")));
        }
        // SAFETY: the struct says that the buffer has these bytes, and the stream has waited for them.
        unsafe { wrap(&self.owner, self.stream.into(), address, bytes) }
    }
}

/// The offset, the length, and the number of nulls if that is known.
fn extent(
    array: &ArrowArray,
    data_type: &DataType,
    has_validity: bool,
) -> Result<(usize, usize, Option<usize>)> {
    let len = non_negative("length", array.length)?;
    let offset = non_negative("offset", array.offset)?;
    if (offset.checked_add(len)).is_none_or(|rows| rows >= isize::MAX as usize) {
        let reason = format!("its offset {offset} plus its length {len} overflows");
        return Err(Error::invalid(reason));
    }
    let null_count = match array.null_count {
        // It has no bitmap, and producers differ on whether they count its rows.
        _ if *data_type == DataType::Null => Some(0),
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
