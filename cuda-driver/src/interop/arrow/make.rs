//! Making an array of buffers that are on the device.

use std::sync::Arc;

use arrow_array::{GenericStringArray, OffsetSizeTrait};
use arrow_schema::{DataType, Fields};
use bytemuck::Pod;

use super::array::{Body, DeviceArray, check_flat, wrong_type};
use super::layout::{Layout, check_len, check_native};
use super::schema::{check_supported, in_field};
use crate::buffer::device::DeviceBuffer;
use crate::error::{Doing, Error, Result};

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
        check_len(len).and(check_flat(&data_type)).doing(MAKE)?;
        let layout = Layout::of(&data_type).doing(MAKE)?;
        let needed = layout.size(0, len, bytes.as_raw()).doing(MAKE)?;
        check_room("values", &bytes, needed, len).doing(MAKE)?;
        let body = Body::new(layout, vec![bytes], Vec::new());
        Ok(Self::new(data_type, len, body))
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
        let (layout, offsets) = (Layout::of(&data_type)?, offsets.into_cast()?);
        let body = Body::new(layout, vec![offsets], vec![text]);
        Ok(Self::new(data_type, len, body))
    }

    /// A struct array of `len` rows with no nulls.
    ///
    /// # Errors
    /// If the children do not match the fields and the length, or are nested beyond the [limits](super).
    pub fn from_children(fields: Fields, len: usize, children: Vec<Self>) -> Result<Self> {
        let (wanted, found) = (fields.len(), children.len());
        if wanted != found {
            let reason = format!("there are {wanted} field(s) and {found} column(s)");
            return Err(Error::invalid(reason).doing(MAKE));
        }
        for (field, child) in fields.iter().zip(&children) {
            let reason = match (&child.data_type, field.data_type()) {
                (found, wanted) if found != wanted => format!("is {found}, not {wanted}"),
                _ if child.len != len => format!("has {} rows, not {len}", child.len),
                _ => continue,
            };
            let error = Error::invalid(format!("the column {reason}"));
            return Err(in_field(field.name())(error).doing(MAKE));
        }
        let data_type = DataType::Struct(fields);
        check_len(len).doing(MAKE)?;
        check_supported(&data_type).doing(MAKE)?;
        let mut body = Body::new(Layout::of(&data_type)?, Vec::new(), Vec::new());
        body.children = children;
        Ok(Self::new(data_type, len, body))
    }

    /// The array with another validity bitmap, in which bit [`offset`](Self::offset) `+ i` is clear if row `i` is null.
    ///
    /// # Errors
    /// If the bitmap is too short, or the type has none: `Null`, a union or run-end encoding.
    pub fn with_validity(self, bitmap: DeviceBuffer<u8>) -> Result<Self> {
        if !self.body.layout.has_validity {
            return Err(wrong_type(&self.data_type, "one with a validity bitmap").doing(MAKE));
        }
        let rows = self.offset + self.len;
        check_room("validity", &bitmap, rows.div_ceil(8), rows).doing(MAKE)?;
        Ok(Self {
            null_count: None,
            validity: Some(Arc::new(bitmap)),
            ..self
        })
    }
}

fn check_room(what: &str, buffer: &DeviceBuffer<u8>, needed: usize, rows: usize) -> Result<()> {
    let found = buffer.len();
    if found >= needed {
        return Ok(());
    }
    let reason = format!("{rows} rows need {needed} byte(s) of {what}, and the buffer has {found}");
    Err(Error::invalid(reason))
}
