//! How a type's values lie in memory. arrow-rs describes the buffers, and this adds how rows find their children.

use std::any::{TypeId, type_name};
use std::ops::Range;

use arrow_array::{ArrowPrimitiveType, downcast_primitive};
use arrow_data::BufferSpec;
use arrow_schema::{DataType, Field, FieldRef, TimeUnit, UnionMode};

use crate::error::{Error, Result};

pub(super) struct Layout {
    pub(super) has_validity: bool,
    /// The buffers whose size follows from the number of rows.
    pub(super) buffers: Vec<BufferSpec>,
    /// After them comes one data buffer, which ends at the last offset.
    pub(super) has_text: bool,
    /// After them come any number of data buffers. The C struct adds a buffer of their sizes.
    pub(super) is_variadic: bool,
    /// A dictionary's values count as its child, as in arrow-rs.
    pub(super) children: Vec<FieldRef>,
    pub(super) link: Link,
}

/// Which part of the children or the text belongs to a row.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Link {
    /// This many rows of each child, in order.
    Rows(usize),
    /// What lies between two entries of the first buffer, which has one more than there are rows.
    Offsets,
    /// The run that the row's number falls in. That number includes the array's offset.
    Runs,
    /// Any part.
    Free,
}

impl Layout {
    pub(super) fn of(data_type: &DataType) -> Result<Self> {
        use {DataType as D, TimeUnit as U};
        // arrow-rs can name types that Arrow does not have, and panics on arrays of them.
        let no = |rule| Error::invalid(format!("Arrow has no type {data_type}; {rule}"));
        let (link, children) = match data_type {
            D::Time32(U::Microsecond | U::Nanosecond) => return Err(no("use Time64")),
            D::Time64(U::Second | U::Millisecond) => return Err(no("use Time32")),
            D::FixedSizeBinary(..0) | D::FixedSizeList(_, ..0) => return Err(no("negative size")),
            D::Dictionary(keys, _) if !keys.is_integer() => return Err(no("keys are integers")),
            D::Union(fields, _) if fields.is_empty() => return Err(no("a union needs a member")),
            D::RunEndEncoded(ends, _) if !ends.data_type().is_run_ends_type() => {
                return Err(no("run ends are Int16, Int32 or Int64"));
            }
            D::Utf8 | D::LargeUtf8 | D::Binary | D::LargeBinary => (Link::Offsets, Vec::new()),
            D::List(it) | D::LargeList(it) | D::Map(it, _) => (Link::Offsets, vec![it.clone()]),
            D::ListView(item) | D::LargeListView(item) => (Link::Free, vec![item.clone()]),
            D::FixedSizeList(item, size) => (Link::Rows(*size as usize), vec![item.clone()]),
            D::Struct(fields) => (Link::Rows(1), fields.to_vec()),
            D::Union(fields, mode) => {
                let fields = fields.iter().map(|(_, it)| it.clone()).collect();
                let is_sparse = *mode == UnionMode::Sparse;
                (if is_sparse { Link::Rows(1) } else { Link::Free }, fields)
            }
            D::RunEndEncoded(ends, values) => (Link::Runs, vec![ends.clone(), values.clone()]),
            D::Dictionary(_, values) => {
                let values = Field::new("dictionary", (**values).clone(), true);
                (Link::Free, vec![values.into()])
            }
            _ => (Link::Free, Vec::new()),
        };
        let mut layout = arrow_data::layout(data_type);
        let text = layout.buffers.pop_if(|it| *it == BufferSpec::VariableWidth);
        Ok(Self {
            has_validity: layout.can_contain_null_mask,
            buffers: layout.buffers,
            has_text: text.is_some(),
            is_variadic: layout.variadic,
            children,
            link,
        })
    }

    /// The bytes of one entry of buffer `index`, unless it is a bitmap.
    pub(super) fn width(&self, index: usize) -> Option<usize> {
        match self.buffers[index] {
            BufferSpec::FixedWidth { byte_width, .. } => Some(byte_width),
            _ => None,
        }
    }

    /// The bytes that `rows` take in buffer `index`.
    pub(super) fn bytes(&self, index: usize, rows: Range<usize>) -> Result<Range<usize>> {
        match (self.width(index), usize::from(self.link == Link::Offsets)) {
            (Some(width), extra) => scale(rows.start..rows.end + extra, width),
            (None, _) => Ok(rows.start / 8..rows.end.div_ceil(8)),
        }
    }

    /// The size that buffer `index` needs for `rows` rows, if it may lie at `address`.
    pub(super) fn size(&self, index: usize, rows: usize, address: u64) -> Result<usize> {
        if let BufferSpec::FixedWidth { alignment, .. } = self.buffers[index] {
            // Arrow asks for no more than 8 bytes, whatever Rust does.
            let unit = alignment.min(8) as u64;
            if rows > 0 && !address.is_multiple_of(unit) {
                let reason = format!("the buffer at {address:#x} is not aligned to {unit} bytes");
                return Err(Error::invalid(reason));
            }
        }
        Ok(self.bytes(index, 0..rows)?.end)
    }
}

/// Where `range` lies if each of its elements has `size` parts.
pub(super) fn scale(range: Range<usize>, size: usize) -> Result<Range<usize>> {
    let overflow = || Error::invalid(format!("the size of {} times {size} overflows", range.end));
    let end = range.end.checked_mul(size).ok_or_else(overflow)?;
    Ok(range.start * size..end)
}

/// Fails unless the C struct can hold this number of rows, and that of their offsets.
pub(super) fn check_len(rows: usize) -> Result<()> {
    if rows >= isize::MAX as usize {
        return Err(Error::invalid(format!("its end at row {rows} overflows")));
    }
    Ok(())
}

/// Fails unless the values of `data_type` are stored as `T`.
pub(super) fn check_native<T: 'static>(data_type: &DataType) -> Result<()> {
    macro_rules! is_native {
        ($arrow:ty) => {
            TypeId::of::<<$arrow as ArrowPrimitiveType>::Native>() == TypeId::of::<T>()
        };
    }
    if downcast_primitive!(data_type => (is_native), _ => false) {
        return Ok(());
    }
    Layout::of(data_type)?;
    let (name, advice) = (type_name::<T>(), "use the matching type, or their bytes");
    let reason = format!("the values of {data_type} are not `{name}`; {advice}");
    Err(Error::invalid(reason))
}
