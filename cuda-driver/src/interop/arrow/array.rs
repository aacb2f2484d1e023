//! A column in device memory.

use std::fmt;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use arrow_schema::{DataType, Fields};
use bytemuck::Pod;

use super::text::Text;
use super::types::{Layout, check_native, check_supported, in_field};
use crate::buffer::device::DeviceBuffer;
use crate::buffer::view::View;
use crate::error::{Doing, Error, Result};

pub(super) const MAKE: &str = "make an Arrow array";
pub(super) const VIEW: &str = "view an Arrow array";

/// An immutable Arrow array in device memory. Clones and slices share its buffers.
///
/// Its views are ordered like any others, so it can be made from buffers that a kernel is still writing.
#[derive(Clone)]
pub struct DeviceArray {
    pub(super) data_type: DataType,
    pub(super) len: usize,
    /// The rows to skip in every buffer and child, all of which have at least `offset + len`.
    pub(super) offset: usize,
    pub(super) null_count: Option<usize>,
    pub(super) validity: Option<Arc<DeviceBuffer<u8>>>,
    pub(super) body: Arc<Body>,
}

pub(super) enum Body {
    Values(DeviceBuffer<u8>),
    Strings {
        /// Dropped first, so that an import's last reference is a buffer's, which goes in the background.
        text: Text,
        offsets: DeviceBuffer<u8>,
    },
    Struct(Vec<DeviceArray>),
}

impl DeviceArray {
    pub(super) fn new(data_type: DataType, len: usize, body: Body) -> Self {
        Self {
            data_type,
            len,
            offset: 0,
            null_count: Some(0),
            validity: None,
            body: Arc::new(body),
        }
    }

    /// A primitive array with no nulls.
    ///
    /// # Errors
    /// If the values of `data_type` are not `T`. Dates, times and decimals are the integers of their width.
    pub fn from_values<T: Pod>(data_type: DataType, values: DeviceBuffer<T>) -> Result<Self> {
        check_native::<T>(&data_type).doing(MAKE)?;
        Self::from_bytes(data_type, values.len(), values.into_cast()?)
    }

    /// A primitive or boolean array of `len` values with no nulls. Booleans are bits, the lowest first.
    ///
    /// # Errors
    /// If the type is another, or the buffer is too short or misaligned.
    pub fn from_bytes(data_type: DataType, len: usize, bytes: DeviceBuffer<u8>) -> Result<Self> {
        let make = || {
            let needed = match Layout::of(&data_type)? {
                Layout::Fixed(width) => fixed_bytes(bytes.as_raw(), len, width)?,
                Layout::Bits => len.div_ceil(8),
                _ => return Err(wrong_type(&data_type, "primitive or boolean")),
            };
            check_room("values", &bytes, needed, len)?;
            Ok(Self::new(data_type, len, Body::Values(bytes)))
        };
        make().doing(MAKE)
    }

    /// A struct array of `len` rows with no nulls.
    ///
    /// # Errors
    /// If the children do not match the fields and the length, or are nested beyond the [limits](super).
    pub fn from_children(fields: Fields, len: usize, children: Vec<Self>) -> Result<Self> {
        let make = || {
            if len >= isize::MAX as usize {
                return Err(Error::invalid(format!("its length {len} overflows")));
            }
            if fields.len() != children.len() {
                let (fields, children) = (fields.len(), children.len());
                return Err(Error::invalid(format!(
                    "there are {fields} field(s) and {children} column(s)"
                )));
            }
            for (field, child) in fields.iter().zip(&children) {
                let reason = if child.data_type != *field.data_type() {
                    format!(
                        "the column is {}, not {}",
                        child.data_type,
                        field.data_type()
                    )
                } else if child.len != len {
                    format!("the column has {} rows, not {len}", child.len)
                } else {
                    continue;
                };
                return Err(in_field(field.name())(Error::invalid(reason)));
            }
            let data_type = DataType::Struct(fields);
            check_supported(&data_type)?;
            Ok(Self::new(data_type, len, Body::Struct(children)))
        };
        make().doing(MAKE)
    }

    /// The array with another validity bitmap, in which bit [`offset`](Self::offset) `+ i` is clear if row `i` is null.
    ///
    /// # Errors
    /// If the bitmap is too short.
    pub fn with_validity(self, bitmap: DeviceBuffer<u8>) -> Result<Self> {
        let rows = self.offset + self.len;
        check_room("validity", &bitmap, rows.div_ceil(8), rows).doing(MAKE)?;
        Ok(Self {
            null_count: None,
            validity: Some(Arc::new(bitmap)),
            ..self
        })
    }

    /// The type of the rows.
    #[must_use]
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// The number of rows.
    #[must_use]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no rows.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The bit at which the first row is, in a bitmap. All other views begin at the first row.
    #[must_use]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of null rows, if that is known without counting them.
    #[must_use]
    pub fn null_count(&self) -> Option<usize> {
        self.null_count
    }

    /// The bitmap in which bit [`offset`](Self::offset) `+ i` is clear if row `i` is null. With none, no row is.
    #[must_use]
    pub fn validity(&self) -> Option<View<'_, u8>> {
        self.validity.as_deref().map(DeviceBuffer::as_view)
    }

    /// The values of a primitive array, one for each row. Those of null rows mean nothing.
    ///
    /// # Errors
    /// If they are not `T`, or are misaligned for it.
    pub fn values<T: Pod>(&self) -> Result<View<'_, T>> {
        check_native::<T>(&self.data_type)
            .and_then(|()| self.value_bytes()?.cast())
            .doing(VIEW)
    }

    /// The bytes of a primitive array's values, or the bitmap of a boolean array's (see [`offset`](Self::offset)).
    ///
    /// # Errors
    /// If the type is another.
    pub fn value_bytes(&self) -> Result<View<'_, u8>> {
        match (&*self.body, Layout::of(&self.data_type)?) {
            (Body::Values(values), Layout::Fixed(width)) => values.try_slice(self.rows(width)),
            (Body::Values(bits), _) => Ok(bits.as_view()),
            _ => Err(wrong_type(&self.data_type, "primitive or boolean").doing(VIEW)),
        }
    }

    /// The columns of a struct array, cut to its rows. Other arrays have none.
    /// A row that is null in the struct need not be null in them.
    #[must_use]
    pub fn children(&self) -> Vec<Self> {
        let cut = |child: &Self| child.cut(self.offset, self.len);
        self.body.children().iter().map(cut).collect()
    }

    /// A range of the rows, with no copy.
    ///
    /// # Panics
    /// If the range is out of bounds.
    #[must_use]
    #[track_caller]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Self {
        match self.try_slice(range) {
            Ok(rows) => rows,
            Err(error) => panic!("{error}"),
        }
    }

    /// A range of the rows, with no copy.
    ///
    /// # Errors
    /// If the range is out of bounds.
    pub fn try_slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        // No array has `usize::MAX` rows, so a bound that saturates is still refused.
        let start = match range.start_bound() {
            Bound::Included(&row) => row,
            Bound::Excluded(row) => row.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(row) => row.saturating_add(1),
            Bound::Excluded(&row) => row,
            Bound::Unbounded => self.len,
        };
        if start > end || end > self.len {
            let reason = format!("the range {start}..{end} is not within {} rows", self.len);
            return Err(Error::invalid(reason).doing("slice an Arrow array"));
        }
        Ok(self.cut(start, end - start))
    }

    fn cut(&self, offset: usize, len: usize) -> Self {
        Self {
            offset: self.offset + offset,
            len,
            null_count: (self.null_count).filter(|&nulls| nulls == 0 || len == self.len),
            ..self.clone()
        }
    }

    /// The bytes that the rows take in a buffer of values of this width.
    pub(super) fn rows(&self, width: usize) -> Range<usize> {
        self.offset * width..(self.offset + self.len) * width
    }
}

impl Body {
    pub(super) fn children(&self) -> &[DeviceArray] {
        match self {
            Self::Struct(children) => children,
            _ => &[],
        }
    }
}

impl fmt::Debug for DeviceArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceArray")
            .field("data_type", &self.data_type)
            .field("len", &self.len)
            .field("offset", &self.offset)
            .field("null_count", &self.null_count)
            .finish_non_exhaustive()
    }
}

/// The size of `count` values at `address`. Arrow aligns none to more than 8 bytes.
pub(super) fn fixed_bytes(address: u64, count: usize, width: usize) -> Result<usize> {
    let alignment = width.min(8);
    if count > 0 && !address.is_multiple_of(alignment as u64) {
        return Err(Error::invalid(format!(
            "the buffer at {address:#x} is not aligned to {alignment} bytes"
        )));
    }
    let reason = || format!("the size of {count} values of {width} bytes overflows");
    (count.checked_mul(width)).ok_or_else(|| Error::invalid(reason()))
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

pub(super) fn wrong_type(data_type: &DataType, wanted: &str) -> Error {
    Error::invalid(format!("its type is {data_type}, not {wanted}"))
}
