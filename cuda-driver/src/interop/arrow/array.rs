//! A column in device memory.

use std::any::type_name;
use std::fmt;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use arrow_array::OffsetSizeTrait;
use arrow_schema::DataType;
use bytemuck::Pod;
use once_cell::sync::OnceCell;

use super::abi::ArrowDeviceArray;
use super::layout::{Layout, Link, check_native};
use crate::buffer::device::DeviceBuffer;
use crate::buffer::view::View;
use crate::buffer::wrapped::Ready;
use crate::error::{Doing, Error, Result};
use crate::interop::protocols::non_negative;
use crate::stream::Stream;

pub(super) type Buffers = Vec<DeviceBuffer<u8>>;

const VIEW: &str = "view an Arrow array";

/// An immutable Arrow array in device memory. Clones and slices share its buffers.
///
/// Its views are ordered like any others, so it can be made from buffers that a kernel is still writing.
///
/// # The parts that a kernel can be given
///
/// | Part | Call | In a slice |
/// |---|---|---|
/// | The null bitmap | `validity` | Whole; the first row is bit `offset` |
/// | Primitive, boolean and fixed-size binary values | `values`, `value_bytes` | Cut to the rows, unless it is a bitmap |
/// | The offsets of strings, binary, lists and maps | `offsets` | Cut, with one more than rows |
/// | Views, dictionary keys, union type ids, a list view's offsets | `buffer(0)` | Cut |
/// | A list view's sizes, a dense union's offsets | `buffer(1)` | Cut |
/// | The bytes that offsets or views point into | `text`, `data_buffers` | Whole |
/// | The children of structs, sparse unions and fixed-size lists | `children` | Cut |
/// | The children of other lists, maps and dense unions | `children` | Whole |
/// | Run ends and their values | `children` | Whole; the first row is number `offset` |
/// | A dictionary's values | `dictionary` | Whole |
///
/// `download` validates offsets, views, keys and text, and gives an error for bad ones. Nothing checks them on the
/// device, so a `safe` kernel compares them with the length of what they point into. The text, view or key of a null
/// row may be anything, and `download` ignores it.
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
    /// The import that has `data`. Dropped first, so that its last reference is a buffer's, which goes in the background.
    pub(super) owner: Option<Arc<ArrowDeviceArray>>,
    /// The layout's buffers. An import of a view type has one more if the sizes of its data buffers are on the device.
    pub(super) buffers: Buffers,
    /// The data buffers. For most imports only `buffers` say how long they are, on the device and perhaps not yet
    /// written. So we keep their `addresses`, and they are measured when someone first asks for them.
    pub(super) data: OnceCell<Buffers>,
    pub(super) addresses: Vec<u64>,
    pub(super) children: Vec<DeviceArray>,
    pub(super) layout: Layout,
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
        check_native::<T>(&self.data_type).doing(VIEW)?;
        self.buffer(0)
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
        let (layout, buffers) = (&self.body.layout, &self.body.buffers);
        match (index < layout.buffers.len()).then(|| layout.width(index)) {
            Some(None) => buffers[index].cast().doing(VIEW),
            Some(Some(width)) if width.is_multiple_of(size_of::<T>()) => {
                let bytes = layout.bytes(index, self.offset..self.offset + self.len)?;
                buffers[index].try_slice(bytes)?.cast().doing(VIEW)
            }
            _ => Err(self.lacks(&format!("buffer {index} of `{}`", type_name::<T>()))),
        }
    }

    /// Where each row begins in the [`text`](Self::text), or in the child of a list or map, and where the last ends.
    ///
    /// # Errors
    /// If the type has no such offsets, or they are not `O`: `i64` for the large types, and `i32` for the others.
    pub fn offsets<O: OffsetSizeTrait + Pod>(&self) -> Result<View<'_, O>> {
        let layout = &self.body.layout;
        if layout.link != Link::Offsets || layout.width(0) != Some(size_of::<O>()) {
            return Err(self.lacks(&format!("offsets of `{}`", type_name::<O>())));
        }
        self.buffer(0)
    }

    /// The bytes that a string or binary array's [`offsets`](Self::offsets) point into: its one data buffer.
    ///
    /// # Errors
    /// If the type is another, or as [`data_buffers`](Self::data_buffers), which also says when this blocks.
    pub fn text(&self, stream: &Stream) -> Result<View<'_, u8>> {
        if !self.body.layout.has_text {
            return Err(self.lacks("text"));
        }
        Ok(self.data_buffers(stream)?.remove(0))
    }

    /// The whole buffers that the offsets or views of a string or binary array point into. Other arrays have none.
    ///
    /// If an imported array has their lengths on the device, the first call downloads those on `stream`, and so blocks
    /// until the producer has finished. Make it before any capture that needs them.
    ///
    /// # Errors
    /// If a length is negative or beyond the allocation, or the download fails.
    pub fn data_buffers(&self, stream: &Stream) -> Result<Vec<View<'_, u8>>> {
        let data = self.body.data.get_or_try_init(|| self.body.measure(stream));
        Ok(data.doing(VIEW)?.iter().map(|it| it.as_view()).collect())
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
        let skipped = usize::from(self.dictionary().is_some());
        self.body.children[skipped..].iter().map(cut).collect()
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

    /// The array's own buffers, without those of its children and data buffers that are not yet measured.
    pub(super) fn own_buffers(&self) -> impl Iterator<Item = &DeviceBuffer<u8>> {
        let data = self.body.data.get().into_iter().flatten();
        (self.body.buffers.iter().chain(data)).chain(self.validity.as_deref())
    }

    fn lacks(&self, part: &str) -> Error {
        Error::invalid(format!("its type {} has no {part}", self.data_type)).doing(VIEW)
    }
}

impl Body {
    pub(super) fn new(layout: Layout, buffers: Buffers, data: Buffers) -> Self {
        Self {
            owner: None,
            buffers,
            addresses: data.iter().map(DeviceBuffer::as_raw).collect(),
            data: data.into(),
            children: Vec::new(),
            layout,
        }
    }

    fn measure(&self, stream: &Stream) -> Result<Buffers> {
        let (Some(owner), Some(source)) = (&self.owner, self.buffers.last()) else {
            return Ok(Vec::new());
        };
        let last = |width| source.try_slice(source.len() - width..);
        let (what, lengths) = match self.layout.width(0) {
            Some(4) => (
                "last offset",
                vec![stream.download(&last(4)?.cast::<i32>()?)?[0].into()],
            ),
            Some(8) => ("last offset", stream.download(&last(8)?.cast()?)?),
            _ => ("data buffer's size", stream.download(&source.cast()?)?),
        };
        let ready = Ready::Now(source.context());
        // SAFETY: the importer vouched for the buffers, and the download came after the producer's event.
        let wrap = |(&at, len)| unsafe { wrap(owner, ready, at, non_negative(what, len)?) };
        self.addresses.iter().zip(lengths).map(wrap).collect()
    }
}

/// One buffer of an import, which keeps the whole.
///
/// # Safety
/// From `ready` on, `address` must hold `bytes` bytes that nobody writes until `owner` is released.
pub(super) unsafe fn wrap(
    owner: &Arc<ArrowDeviceArray>,
    ready: Ready<'_>,
    address: u64,
    bytes: usize,
) -> Result<DeviceBuffer<u8>> {
    let owner = Arc::clone(owner);
    // SAFETY: passed on from the caller.
    unsafe { DeviceBuffer::wrap_read_only(ready, address, bytes, move |_| drop(owner)) }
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
        _ => Err(wrong_type(data_type, "one with values of a fixed size")),
    }
}

pub(super) fn wrong_type(data_type: &DataType, wanted: &str) -> Error {
    Error::invalid(format!("its type is {data_type}, not {wanted}"))
}
