//! A column in device memory.

use std::any::type_name;
use std::fmt;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use arrow_array::OffsetSizeTrait;
use arrow_schema::DataType;
use bytemuck::Pod;

use super::data::{Data, wrap};
use super::layout::{Layout, Link};
use super::types::check_native;
use crate::buffer::device::DeviceBuffer;
use crate::buffer::view::View;
use crate::buffer::wrapped::Ready;
use crate::error::{Doing, Error, Result};
use crate::interop::non_negative;
use crate::stream::Stream;

const VIEW: &str = "view an Arrow array";

/// An immutable Arrow array in device memory. Clones and slices share its buffers.
///
/// Its views are ordered like any others, so it can be made from buffers that a kernel is still writing.
#[derive(Clone)]
pub struct DeviceArray {
    pub(super) data_type: DataType,
    pub(super) len: usize,
    /// The rows to skip in every buffer, all of which have room for at least `offset + len`.
    pub(super) offset: usize,
    pub(super) null_count: Option<usize>,
    pub(super) validity: Option<Arc<DeviceBuffer<u8>>>,
    pub(super) body: Arc<Body>,
}

pub(super) struct Body {
    /// Dropped first, so that an import's last reference is a buffer's, which goes in the background.
    pub(super) data: Data,
    pub(super) buffers: Vec<DeviceBuffer<u8>>,
    pub(super) children: Vec<DeviceArray>,
    pub(super) layout: Layout,
}

impl DeviceArray {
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

    /// Where the first row is in a bitmap, and among the rows that run ends count. All other views begin at it.
    #[must_use]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of null rows, if that is known without counting them. Nulls in children do not count.
    #[must_use]
    pub fn null_count(&self) -> Option<usize> {
        match self.data_type {
            DataType::Null => Some(self.len),
            _ => self.null_count,
        }
    }

    /// The bitmap in which bit [`offset`](Self::offset) `+ i` is clear if row `i` is null. It may be absent.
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

    /// The bytes of primitive or fixed-size binary values, or the bitmap of booleans (see [`offset`](Self::offset)).
    ///
    /// # Errors
    /// If the type is another.
    pub fn value_bytes(&self) -> Result<View<'_, u8>> {
        check_flat(&self.data_type).doing(VIEW)?;
        self.buffer(0)
    }

    /// One of the buffers that have an entry for each row, cut to the rows unless it is a bitmap.
    ///
    /// Buffer 0 has the values, offsets, views, dictionary keys or union type ids.
    /// Buffer 1 has the sizes of a list view, or the offsets of a dense union.
    ///
    /// # Errors
    /// If the type has no such buffer, an entry is not a whole number of `T`, or the buffer is misaligned for `T`.
    pub fn buffer<T: Pod>(&self, index: usize) -> Result<View<'_, T>> {
        let Body {
            buffers, layout, ..
        } = &*self.body;
        let view = match buffers.get(index).map(|it| (it, layout.width(index))) {
            Some((bitmap, None)) => bitmap.cast(),
            Some((buffer, Some(width))) if width.is_multiple_of(size_of::<T>()) => {
                buffer.try_slice(layout.bytes(index, self.rows())?)?.cast()
            }
            _ => {
                let wanted = format!("one with a buffer {index} of `{}`", type_name::<T>());
                Err(wrong_type(&self.data_type, &wanted))
            }
        };
        view.doing(VIEW)
    }

    /// Where each row begins in the [`text`](Self::text), or in the child of a list or map, and where the last ends.
    ///
    /// # Errors
    /// If the type has no such offsets, or they are not `O`: `i64` for the large types, and `i32` for the others.
    pub fn offsets<O: OffsetSizeTrait + Pod>(&self) -> Result<View<'_, O>> {
        let layout = &self.body.layout;
        if layout.link != Link::Offsets || layout.width(0) != Some(size_of::<O>()) {
            let wanted = format!("one with offsets of `{}`", type_name::<O>());
            return Err(wrong_type(&self.data_type, &wanted).doing(VIEW));
        }
        self.buffer(0)
    }

    /// The bytes that a string or binary array's [`offsets`](Self::offsets) point into: its one data buffer.
    ///
    /// # Errors
    /// If the type is another, or as [`data_buffers`](Self::data_buffers), which also says when this blocks.
    pub fn text(&self, stream: &Stream) -> Result<View<'_, u8>> {
        if !self.body.layout.has_text {
            return Err(wrong_type(&self.data_type, "strings or binary with offsets").doing(VIEW));
        }
        Ok(self.data_buffers(stream)?.remove(0))
    }

    /// The whole buffers that the offsets or views of a string or binary array point into. Other arrays have none.
    ///
    /// For an imported array, the first call downloads their lengths on `stream`, and so blocks until the producer
    /// has finished. Make it before any capture that needs them.
    ///
    /// # Errors
    /// If a length is negative or beyond the allocation, or the download fails.
    pub fn data_buffers(&self, stream: &Stream) -> Result<Vec<View<'_, u8>>> {
        let buffers = self
            .body
            .data
            .measured
            .get_or_try_init(|| self.body.measure(stream));
        Ok(buffers
            .doing(VIEW)?
            .iter()
            .map(DeviceBuffer::as_view)
            .collect())
    }

    /// The children, in the order of the type's fields. A row that is null here need not be null in them.
    ///
    /// Those of a struct, a sparse union and a fixed-size list are cut to its rows. The others are whole, since
    /// offsets or run ends point into them.
    #[must_use]
    pub fn children(&self) -> Vec<Self> {
        let cut = |child: &Self| match self.body.layout.link {
            Link::Rows(size) => child.cut(self.offset * size, self.len * size),
            _ => child.clone(),
        };
        let children = self.body.children.iter();
        children
            .filter(|_| self.dictionary().is_none())
            .map(cut)
            .collect()
    }

    /// The values of a dictionary array. Its keys are [`buffer`](Self::buffer) 0.
    #[must_use]
    pub fn dictionary(&self) -> Option<&Self> {
        matches!(self.data_type, DataType::Dictionary(..)).then(|| &self.body.children[0])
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

    pub(super) fn cut(&self, offset: usize, len: usize) -> Self {
        Self {
            offset: self.offset + offset,
            len,
            null_count: (self.null_count).filter(|&nulls| nulls == 0 || len == self.len),
            ..self.clone()
        }
    }

    pub(super) fn rows(&self) -> Range<usize> {
        self.offset..self.offset + self.len
    }
}

impl Body {
    /// Fetches the lengths of an import's data buffers.
    fn measure(&self, stream: &Stream) -> Result<Vec<DeviceBuffer<u8>>> {
        let Some(owner) = &self.data.owner else {
            return Ok(Vec::new());
        };
        let first = &self.buffers[0];
        let last = |width| first.try_slice(first.len() - width..);
        let (what, lengths) = match (&self.data.sizes, self.layout.width(0)) {
            (Some(sizes), _) => ("data buffer's size", stream.download(&sizes.cast()?)?),
            (None, Some(8)) => ("last offset", stream.download(&last(8)?.cast()?)?),
            (None, _) => {
                let end: i32 = stream.download(&last(4)?.cast()?)?[0];
                ("last offset", vec![end.into()])
            }
        };
        let ready = Ready::Now(first.context());
        // SAFETY: the importer vouched for the buffers, and the download came after the producer's event.
        let wrap =
            |(&address, len)| unsafe { wrap(owner, ready, address, non_negative(what, len)?) };
        self.data.addresses.iter().zip(lengths).map(wrap).collect()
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

/// Fails unless one buffer holds the values, and any bits in it are valid.
pub(super) fn check_flat(data_type: &DataType) -> Result<()> {
    match data_type {
        DataType::Boolean | DataType::FixedSizeBinary(_) => Ok(()),
        _ if data_type.is_primitive() => Ok(()),
        _ => Err(wrong_type(
            data_type,
            "primitive, boolean or fixed-size binary",
        )),
    }
}

pub(super) fn wrong_type(data_type: &DataType, wanted: &str) -> Error {
    Error::invalid(format!("its type is {data_type}, not {wanted}"))
}
