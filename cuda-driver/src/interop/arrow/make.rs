//! Making an array of buffers that are on the device.

use std::sync::Arc;

use arrow_array::{GenericStringArray, OffsetSizeTrait};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Fields};
use bytemuck::Pod;

use super::array::{Body, Buffers, DeviceArray, check_flat, wrong_type};
use super::from_arrow;
use super::layout::{Layout, Link, check_len, check_native, scale};
use super::schema::{check_supported, in_field};
use crate::buffer::device::DeviceBuffer;
use crate::context::Context;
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
        check_flat(&data_type)
            .and_then(|()| assemble(data_type, len, vec![bytes], Vec::new()))
            .doing(MAKE)
    }

    /// An array with no nulls whose row `i` is `text[offsets[i]..offsets[i + 1]]`:
    /// `Utf8` for offsets of `i32`, and `LargeUtf8` for `i64`.
    ///
    /// # Errors
    /// If there is no offset. An array with no rows has one.
    ///
    /// # Safety
    /// Whenever the array is used, the offsets must lie within `text` and never decrease, and each row that is not null must be UTF-8.
    /// They are on the device and not checked, and those who import the array rely on them.
    pub unsafe fn from_strings<O: OffsetSizeTrait + Pod>(
        offsets: DeviceBuffer<O>,
        text: DeviceBuffer<u8>,
    ) -> Result<Self> {
        let none = || Error::invalid("there is no offset; there must be one more than rows");
        let len = offsets.len().checked_sub(1).ok_or_else(none).doing(MAKE)?;
        let data_type = GenericStringArray::<O>::DATA_TYPE;
        assemble(data_type, len, vec![offsets.into_cast()?, text], Vec::new()).doing(MAKE)
    }

    /// A struct array of `len` rows with no nulls.
    ///
    /// # Errors
    /// If the children do not match the fields and the length, or are nested beyond the [limits](super).
    pub fn from_children(fields: Fields, len: usize, children: Vec<Self>) -> Result<Self> {
        assemble(DataType::Struct(fields), len, Vec::new(), children).doing(MAKE)
    }

    /// An array of any type, of `len` rows with no nulls. [`with_validity`](Self::with_validity) adds those.
    ///
    /// `children` are in the order of the type's fields, and `dictionary` has the values of a dictionary type.
    /// `buffers` are those of Arrow's layout, without the bitmap. [`DeviceBuffer::into_cast`] turns a buffer into bytes.
    ///
    /// | Type | `buffers` |
    /// |---|---|
    /// | Primitive, boolean, fixed-size binary | values |
    /// | String, binary | `len + 1` offsets, text |
    /// | String view, binary view | views, then any number of data buffers |
    /// | List, map | `len + 1` offsets |
    /// | List view | offsets, sizes |
    /// | Dictionary | keys |
    /// | Union | type ids, and offsets if it is dense |
    /// | Null, struct, fixed-size list, run-end encoded | none |
    ///
    /// # Errors
    /// If the type is not one of Arrow's or is beyond the [limits](super), a part is missing or left over, a buffer is too
    /// short or misaligned, a child has the wrong type or length, or the parts are not all in one context.
    ///
    /// # Safety
    /// What the buffers hold is on the device and not checked, and those who import the array rely on it.
    /// Once the work that is queued on them has finished:
    ///
    /// - In every row, offsets and sizes must stay within the text or the child, and type ids must be the union's.
    ///   Offsets must never decrease, except in a list view, and between the members of a dense union.
    /// - In every row that is not null when the array is used, a key must lie within the dictionary, a view must match
    ///   its data buffer, and a string must be UTF-8.
    /// - Run ends must be positive, increase, and reach `len`. They and the keys of a map must not be null.
    pub unsafe fn from_parts(
        data_type: DataType,
        len: usize,
        buffers: Vec<DeviceBuffer<u8>>,
        mut children: Vec<Self>,
        dictionary: Option<Self>,
    ) -> Result<Self> {
        let make = || {
            let is_dictionary = matches!(data_type, DataType::Dictionary(..));
            if dictionary.is_some() != is_dictionary {
                let article = if is_dictionary { "no" } else { "a" };
                let reason = format!("there is {article} dictionary, and the type is {data_type}");
                return Err(Error::invalid(reason));
            }
            if is_dictionary && !children.is_empty() {
                return Err(wrong_type(&data_type, "one with children"));
            }
            children.extend(dictionary);
            let array = assemble(data_type, len, buffers, children)?;
            // arrow-rs knows the rules for the fields of maps and runs.
            (ArrayData::new_empty(&array.data_type).validate()).map_err(from_arrow)?;
            check_runs(&array)?;
            check_context(&array, &mut None)?;
            Ok(array)
        };
        make().doing(MAKE)
    }

    /// The array with another validity bitmap, in which bit [`offset`](Self::offset) `+ i` is clear if row `i` is null.
    ///
    /// # Errors
    /// If the bitmap is too short, or the type has none: `Null`, a union or run-end encoding. Or if it would replace the
    /// bitmap of a dictionary or a view type, whose null rows may point anywhere.
    pub fn with_validity(self, bitmap: DeviceBuffer<u8>) -> Result<Self> {
        if !self.body.layout.has_validity {
            return Err(wrong_type(&self.data_type, "one with a validity bitmap").doing(MAKE));
        }
        if self.validity.is_some() && (self.body.layout.is_variadic || self.dictionary().is_some())
        {
            let reason = format!(
                "it has a validity bitmap already, and the null rows of {} may point anywhere",
                self.data_type
            );
            return Err(Error::invalid(reason).doing(MAKE));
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

/// Checks the number, sizes and types of the parts. A dictionary's values are its one child.
fn assemble(
    data_type: DataType,
    len: usize,
    mut buffers: Buffers,
    children: Vec<DeviceArray>,
) -> Result<DeviceArray> {
    check_len(len)?;
    check_supported(&data_type)?;
    let layout = Layout::of(&data_type)?;
    let (found, wanted) = (
        buffers.len(),
        layout.buffers.len() + usize::from(layout.has_text),
    );
    if found < wanted || (found > wanted && !layout.is_variadic) {
        let reason = format!("there are {found} buffer(s), where {data_type} needs {wanted}");
        return Err(Error::invalid(reason));
    }
    let data = buffers.split_off(layout.buffers.len());
    for (index, buffer) in buffers.iter().enumerate() {
        let needed = layout.size(index, len, buffer.as_raw())?;
        check_room(&format!("buffer {index}"), buffer, needed, len)?;
    }
    check_children(&layout, len, &children)?;
    let mut body = Body::new(layout, buffers, data);
    body.children = children;
    Ok(DeviceArray::new(data_type, len, body))
}

fn check_children(layout: &Layout, len: usize, children: &[DeviceArray]) -> Result<()> {
    let (wanted, found) = (layout.children.len(), children.len());
    if wanted != found {
        let reason = format!("there are {wanted} field(s) and {found} column(s)");
        return Err(Error::invalid(reason));
    }
    let rows = match layout.link {
        Link::Rows(size) => Some(scale(0..len, size)?.end),
        _ => None,
    };
    for (field, child) in layout.children.iter().zip(children) {
        let (found, wanted) = (&child.data_type, field.data_type());
        let reason = match (rows, child.null_count) {
            _ if found != wanted => format!("is {found}, not {wanted}"),
            (Some(rows), _) if child.len != rows => format!("has {} rows, not {rows}", child.len),
            // Where rows line up, the parent's bitmap may yet hide them.
            (None, Some(nulls @ 1..)) if !field.is_nullable() => {
                format!("has {nulls} null(s), which its field does not allow")
            }
            _ => continue,
        };
        let error = Error::invalid(format!("the column {reason}"));
        return Err(in_field(field.name())(error));
    }
    Ok(())
}

fn check_runs(array: &DeviceArray) -> Result<()> {
    let (Link::Runs, [ends, values]) = (array.body.layout.link, &array.body.children[..]) else {
        return Ok(());
    };
    let most = match ends.data_type {
        DataType::Int16 => i16::MAX as usize,
        DataType::Int32 => i32::MAX as usize,
        _ => usize::MAX,
    };
    let (len, runs) = (array.len, ends.len);
    let reason = if runs != values.len {
        format!("there are {runs} run end(s) and {} value(s)", values.len)
    } else if len > most || (len > 0 && runs == 0) {
        format!(
            "{runs} run end(s) of {} cannot reach row {len}",
            ends.data_type
        )
    } else {
        return Ok(());
    };
    Err(Error::invalid(reason))
}

/// Fails unless every buffer within `array` is in the context of the `first` that was seen.
fn check_context<'a>(array: &'a DeviceArray, first: &mut Option<&'a Context>) -> Result<()> {
    for context in array.own_buffers().map(DeviceBuffer::context) {
        let first = *first.get_or_insert(context);
        if context != first {
            return Err(Error::invalid(format!(
                "one buffer belongs to {first:?} and another to {context:?}; an array is on one device"
            )));
        }
    }
    let mut children = array.body.children.iter().zip(&array.body.layout.children);
    children.try_for_each(|(it, field)| check_context(it, first).map_err(in_field(field.name())))
}

fn check_room(what: &str, buffer: &DeviceBuffer<u8>, needed: usize, rows: usize) -> Result<()> {
    let found = buffer.len();
    if found >= needed {
        return Ok(());
    }
    let reason = format!("{rows} rows need {needed} byte(s) of {what}, and it has {found}");
    Err(Error::invalid(reason))
}
