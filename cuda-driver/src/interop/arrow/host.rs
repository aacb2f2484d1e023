//! Arrays to and from arrow-rs. Of a slice only its rows are copied, and whatever they may point to.

use std::ops::Range;

use arrow_array::{Array, ArrayRef, OffsetSizeTrait, make_array};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use bytemuck::{Pod, pod_read_unaligned};

use super::array::{Body, Buffers, DeviceArray};
use super::from_arrow;
use super::layout::{Layout, Link, scale};
use super::schema::{check_supported, in_field};
use crate::buffer::view::View;
use crate::error::{Doing, Error, Result};
use crate::stream::Stream;

impl DeviceArray {
    /// Copies an array to the device. It is done with `array` on return.
    ///
    /// # Errors
    /// If its type is beyond the [limits](super), or as [`Stream::upload`].
    pub fn upload(stream: &Stream, array: &dyn Array) -> Result<Self> {
        check_supported(array.data_type())
            .and_then(|()| upload(stream, &array.to_data()))
            .doing("upload an Arrow array")
    }

    /// Copies the array to the host, and blocks until it is there. What arrives is validated in full, but for the
    /// text, views and keys of null rows, which Arrow leaves undefined.
    ///
    /// # Errors
    /// If offsets, views, keys, type ids, run ends or text are invalid, or as [`Stream::download`].
    pub fn download(&self, stream: &Stream) -> Result<ArrayRef> {
        download(stream, self)
            .map(make_array)
            .doing("download an Arrow array")
    }
}

fn upload(stream: &Stream, array: &ArrayData) -> Result<DeviceArray> {
    let (layout, len) = (Layout::of(array.data_type())?, array.len());
    let (fixed, data) = array.buffers().split_at(layout.buffers.len());
    let read = |i: usize, at: Range<usize>| Ok(fixed[i].slice_with_length(at.start, at.len()));
    let (fixed, reach, offset) = trim(&layout, array.offset()..array.offset() + len, read)?;
    let reach = |whole| reach.clone().unwrap_or(0..whole);
    let fixed: Result<Buffers> = fixed.iter().map(|it| stream.upload(&it[..])).collect();
    let data = data.iter().map(|it| stream.upload(&it[reach(it.len())]));
    let mut body = Body::new(layout, fixed?, data.collect::<Result<_>>()?);
    for child in array.child_data() {
        let rows = reach(child.len());
        let child = child.slice(rows.start, rows.len());
        body.children.push(upload(stream, &child)?);
    }
    let mut uploaded = DeviceArray::new(array.data_type().clone(), len, body);
    uploaded.offset = offset;
    if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
        let bitmap = stream.upload(&nulls.inner().sliced()[..len.div_ceil(8)])?;
        (uploaded.null_count, uploaded.validity) = (Some(nulls.null_count()), Some(bitmap.into()));
    }
    Ok(uploaded)
}

fn download(stream: &Stream, array: &DeviceArray) -> Result<ArrayData> {
    let (body, start, end) = (&array.body, array.offset, array.offset + array.len);
    let fetch = |buffer: View<'_, u8>, bytes: Range<usize>| -> Result<Buffer> {
        Ok(stream.download(&buffer.try_slice(bytes)?)?.into())
    };
    let read = |index: usize, bytes| fetch(body.buffers[index].as_view(), bytes);
    let (mut buffers, reach, offset) = trim(&body.layout, start..end, read)?;
    let reach = |whole| reach.clone().unwrap_or(0..whole);
    for data in array.data_buffers(stream)? {
        buffers.push(fetch(data.as_view(), reach(data.len()))?);
    }
    let bitmap = (array.validity()).map(|it| fetch(it, start / 8..end.div_ceil(8)));
    let nulls = |bytes| NullBuffer::new(BooleanBuffer::new(bytes, start % 8, array.len));
    let nulls = bitmap.transpose()?.map(nulls);
    if let Some(nulls) = &nulls {
        clear_null_rows(&array.data_type, nulls, &mut buffers);
    }
    let child = |it: &DeviceArray| download(stream, &it.try_slice(reach(it.len))?);
    let children = (body.children.iter().zip(&body.layout.children))
        .map(|(it, field)| child(it).map_err(in_field(field.name())));
    ArrayData::builder(array.data_type.clone())
        .len(array.len)
        .offset(offset)
        .nulls(nulls)
        .buffers(buffers)
        .child_data(children.collect::<Result<_>>()?)
        .align_buffers(true)
        .build()
        .map_err(from_arrow)
}

/// Arrow lets a null row's text or view hold anything, but arrow-rs reads them, and so requires valid ones. Zeros are.
/// It takes any dictionary key in a null row, and Arrow requires offsets and a list view's sizes to be valid in all rows.
fn clear_null_rows(data_type: &DataType, nulls: &NullBuffer, buffers: &mut [Buffer]) {
    let is_null = !nulls.inner();
    let rows = is_null.set_indices();
    match (data_type, buffers) {
        (DataType::Utf8, [offsets, text]) => {
            clear(text, rows.filter_map(|it| span::<i32>(offsets, it)))
        }
        (DataType::LargeUtf8, [offsets, text]) => {
            clear(text, rows.filter_map(|it| span::<i64>(offsets, it)))
        }
        (DataType::Utf8View | DataType::BinaryView, [views, ..]) => {
            clear(views, rows.map(|row| row * 16..(row + 1) * 16));
        }
        _ => {}
    }
}

/// The bytes of text that a row takes, unless an offset is negative.
fn span<O: OffsetSizeTrait + Pod>(offsets: &[u8], row: usize) -> Option<Range<usize>> {
    let width = size_of::<O>();
    let at = |row: usize| pod_read_unaligned::<O>(&offsets[row * width..][..width]).to_usize();
    Some(at(row)?..at(row + 1)?)
}

/// Zeroes the `ranges`, which ascend. It stops at one that is out of order or of bounds, which validation then reports.
fn clear(buffer: &mut Buffer, ranges: impl Iterator<Item = Range<usize>>) {
    let mut bytes = (std::mem::take(buffer).into_vec::<u8>()).unwrap_or_else(|it| it.to_vec());
    let mut done = 0;
    for range in ranges {
        match bytes.get_mut(range.clone()) {
            Some(row) if range.start >= done => row.fill(0),
            _ => break,
        }
        done = range.end;
    }
    *buffer = bytes.into();
}

/// The layout's buffers, cut to `rows`, with bytes from `read`. With them come the part of the children or the text
/// that they now count from, unless that is the whole, and the offset that is left, which only run ends need.
fn trim(
    layout: &Layout,
    rows: Range<usize>,
    read: impl Fn(usize, Range<usize>) -> Result<Buffer>,
) -> Result<(Vec<Buffer>, Option<Range<usize>>, usize)> {
    let mut buffers = Vec::new();
    for index in 0..layout.buffers.len() {
        let bytes = read(index, layout.bytes(index, rows.clone())?)?;
        buffers.push(match layout.width(index) {
            Some(_) => bytes,
            None => bytes.bit_slice(rows.start % 8, rows.len()),
        });
    }
    let reach = match layout.link {
        Link::Rows(size) => scale(rows, size)?,
        Link::Offsets if layout.width(0) == Some(4) => rebase::<i32>(&mut buffers[0])?,
        Link::Offsets => rebase::<i64>(&mut buffers[0])?,
        Link::Runs => return Ok((buffers, None, rows.start)),
        Link::Free => return Ok((buffers, None, 0)),
    };
    Ok((buffers, Some(reach), 0))
}

/// Makes the offsets start at 0, and gives the range that they spanned.
fn rebase<O: OffsetSizeTrait + Pod>(buffer: &mut Buffer) -> Result<Range<usize>> {
    let offsets = (buffer.chunks_exact(size_of::<O>())).map(pod_read_unaligned::<O>);
    let start = offsets.clone().next().unwrap_or_default();
    let end = offsets.clone().next_back().unwrap_or_default();
    match (start.to_usize(), end.to_usize()) {
        // A download's validation looks at those in between.
        (Some(0), Some(last)) => Ok(0..last),
        (Some(first), Some(last)) if offsets.clone().is_sorted() => {
            *buffer = Buffer::from_vec(offsets.map(|it| it - start).collect());
            Ok(first..last)
        }
        _ => Err(Error::invalid(format!(
            "its offsets, from {start:?} to {end:?}, are negative or decrease"
        ))),
    }
}
