//! Making an array of buffers that are on the device.

use std::sync::Arc;

use arrow_array::{GenericStringArray, OffsetSizeTrait};
use arrow_data::BufferSpec;
use arrow_schema::{DataType, Fields};
use bytemuck::Pod;

use super::array::{Body, DeviceArray, check_flat, wrong_type};
use super::data::Data;
use super::layout::{Layout, Link, scale};
use super::types::{check_native, check_supported, in_field};
use crate::buffer::device::DeviceBuffer;
use crate::error::{Doing, Error, Result};
use crate::stream::Stream;

const MAKE: &str = "make an Arrow array";

impl DeviceArray {
    /// A primitive array with no nulls.
    ///
    /// # Errors
    /// If the values of `data_type` are not `T`. Dates, times and decimals are the integers of their width.
    pub fn from_values<T: Pod>(data_type: DataType, values: DeviceBuffer<T>) -> Result<Self> {
        check_native::<T>(&data_type).doing(MAKE)?;
        Self::from_bytes(data_type, values.len(), values.into_cast()?)
    }

    /// A primitive, boolean or fixed-size binary array of `len` values with no nulls. Booleans are bits, the lowest first.
    ///
    /// # Errors
    /// If the type is another, or the buffer is too short or misaligned.
    pub fn from_bytes(data_type: DataType, len: usize, bytes: DeviceBuffer<u8>) -> Result<Self> {
        check_flat(&data_type).doing(MAKE)?;
        make(data_type, len, vec![bytes], Vec::new(), None).doing(MAKE)
    }

    /// An array with no nulls whose row `i` is `text[offsets[i]..offsets[i + 1]]`:
    /// `Utf8` for offsets of `i32`, and `LargeUtf8` for `i64`.
    ///
    /// # Errors
    /// If there is no offset. An array with no rows has one.
    ///
    /// # Safety
    /// Whenever the array is used, the offsets must lie within `text` and never decrease, and each row must be UTF-8.
    /// They are on the device and not checked, and those who import the array rely on them.
    pub unsafe fn from_strings<O: OffsetSizeTrait + Pod>(
        offsets: DeviceBuffer<O>,
        text: DeviceBuffer<u8>,
    ) -> Result<Self> {
        let none = || Error::invalid("there is no offset; there must be one more than rows");
        let len = offsets.len().checked_sub(1).ok_or_else(none).doing(MAKE)?;
        let data_type = GenericStringArray::<O>::DATA_TYPE;
        let buffers = vec![offsets.into_cast()?, text];
        make(data_type, len, buffers, Vec::new(), None).doing(MAKE)
    }

    /// A struct array of `len` rows with no nulls.
    ///
    /// # Errors
    /// If the children do not match the fields and the length, or are nested beyond the [limits](super).
    pub fn from_children(fields: Fields, len: usize, children: Vec<Self>) -> Result<Self> {
        if let Some((field, child)) = fields.iter().zip(&children).find(|it| it.1.len != len) {
            let reason = format!("the column has {} rows, not {len}", child.len);
            return Err(in_field(field.name())(Error::invalid(reason)).doing(MAKE));
        }
        make(DataType::Struct(fields), len, Vec::new(), children, None).doing(MAKE)
    }

    /// An array of any type with no nulls. `buffers` are those of [`buffer`](Self::buffer) and then the
    /// [`data_buffers`](Self::data_buffers). A dictionary array has its values as its one child.
    /// For a view type, the data buffers' lengths are uploaded on `stream`.
    ///
    /// # Errors
    /// If the parts are not those of the type, are too short or misaligned, or are beyond the [limits](super).
    ///
    /// # Safety
    /// Whenever the array is used, its offsets, views, keys, type ids, run ends and text must be valid by Arrow's
    /// format. They are on the device and not checked, and those who import the array rely on them.
    pub unsafe fn from_parts(
        stream: &Stream,
        data_type: DataType,
        len: usize,
        buffers: Vec<DeviceBuffer<u8>>,
        children: Vec<Self>,
    ) -> Result<Self> {
        make(data_type, len, buffers, children, Some(stream)).doing(MAKE)
    }

    /// The array with another validity bitmap, in which bit [`offset`](Self::offset) `+ i` is clear if row `i` is null.
    ///
    /// # Errors
    /// If the bitmap is too short, or the type has none: `Null`, a union or run-end encoding.
    pub fn with_validity(self, bitmap: DeviceBuffer<u8>) -> Result<Self> {
        if !self.body.layout.has_validity {
            return Err(wrong_type(&self.data_type, "one with a validity bitmap").doing(MAKE));
        }
        let rows = self.rows().end;
        check_room("validity", &bitmap, rows.div_ceil(8), rows).doing(MAKE)?;
        Ok(Self {
            null_count: None,
            validity: Some(Arc::new(bitmap)),
            ..self
        })
    }
}

/// Only view types need the `stream`.
pub(super) fn make(
    data_type: DataType,
    len: usize,
    mut buffers: Vec<DeviceBuffer<u8>>,
    children: Vec<DeviceArray>,
    stream: Option<&Stream>,
) -> Result<DeviceArray> {
    check_supported(&data_type)?;
    let layout = Layout::of(&data_type)?;
    let (given, wanted) = (
        buffers.len(),
        layout.buffers.len() + usize::from(layout.has_text),
    );
    if given < wanted || (given > wanted && !layout.is_variadic) {
        let reason = format!("there are {given} buffer(s), where {data_type} has {wanted}");
        return Err(Error::invalid(reason));
    }
    let data = buffers.split_off(layout.buffers.len());
    let sizes: Vec<_> = data.iter().map(|it| it.len() as i64).collect();
    let mut data = Data::known(data);
    if let Some(stream) = stream.filter(|_| layout.is_variadic) {
        data.sizes = Some(stream.upload(&sizes)?.into_cast()?);
    }
    assemble(
        data_type,
        len,
        Body {
            data,
            buffers,
            children,
            layout,
        },
    )
}

/// Every array is made here, after a check of all that can be known without reading device memory.
pub(super) fn assemble(data_type: DataType, len: usize, body: Body) -> Result<DeviceArray> {
    let layout = &body.layout;
    if len >= isize::MAX as usize {
        return Err(Error::invalid(format!("its length {len} overflows")));
    }
    for (index, buffer) in body.buffers.iter().enumerate() {
        check_room("values", buffer, layout.bytes(index, 0..len)?.end, len)?;
        if let BufferSpec::FixedWidth { alignment, .. } = layout.buffers[index] {
            // Arrow asks for no more than 8 bytes, whatever Rust does.
            let (address, alignment) = (buffer.as_raw(), alignment.min(8));
            if len > 0 && !address.is_multiple_of(alignment as u64) {
                let reason =
                    format!("the buffer at {address:#x} is not aligned to {alignment} bytes");
                return Err(Error::invalid(reason));
            }
        }
    }
    let (fields, children) = (layout.children.len(), body.children.len());
    if fields != children {
        let reason = format!("there are {fields} field(s) and {children} column(s)");
        return Err(Error::invalid(reason));
    }
    let needed = match layout.link {
        Link::Rows(size) => scale(0..len, size)?.end,
        Link::Runs => body.children[0].len,
        Link::Offsets | Link::Free => 0,
    };
    for (field, child) in layout.children.iter().zip(&body.children) {
        let (found, wanted, rows) = (&child.data_type, field.data_type(), child.len);
        let reason = if found != wanted {
            format!("the column is {found}, not {wanted}")
        } else if rows < needed {
            format!("there are {rows} rows, and the array around it needs {needed}")
        } else {
            continue;
        };
        return Err(in_field(field.name())(Error::invalid(reason)));
    }
    Ok(DeviceArray {
        data_type,
        len,
        offset: 0,
        null_count: Some(0),
        validity: None,
        body: Arc::new(body),
    })
}

fn check_room(what: &str, buffer: &DeviceBuffer<u8>, needed: usize, rows: usize) -> Result<()> {
    if buffer.len() >= needed {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{rows} rows need {needed} byte(s) of {what}, and the buffer has {}",
        buffer.len()
    )))
}
