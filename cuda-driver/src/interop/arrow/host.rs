//! Arrays to and from arrow-rs. Of a slice only its rows are copied, and whatever they may point to.

use std::ops::Range;

use arrow_array::{Array, ArrayRef, OffsetSizeTrait, make_array};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_data::ArrayData;
use bytemuck::{Pod, pod_read_unaligned};

use super::array::DeviceArray;
use super::from_arrow;
use super::layout::{Layout, Link, scale};
use super::make::make;
use super::types::{check_supported, in_field};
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

    /// Copies the array to the host, and blocks until it is there. What arrives is validated in full.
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
    let read = |index: usize, bytes: Range<usize>| {
        Ok(array.buffers()[index].slice_with_length(bytes.start, bytes.len()))
    };
    let rows = Rows::read(&layout, array.offset()..array.offset() + len, read)?;
    let data = array.buffers()[layout.buffers.len()..].iter();
    let buffers = (rows.buffers.iter().map(Buffer::as_slice))
        .chain(data.map(|it| &it[rows.reach(it.len())]))
        .map(|bytes| stream.upload(bytes))
        .collect::<Result<_>>()?;
    let children = (array.child_data().iter())
        .map(|child| (child, rows.reach(child.len())))
        .map(|(child, reach)| upload(stream, &child.slice(reach.start, reach.len())))
        .collect::<Result<_>>()?;
    let data_type = array.data_type().clone();
    let whole = make(
        data_type,
        rows.offset + len,
        buffers,
        children,
        Some(stream),
    )?;
    let uploaded = whole.cut(rows.offset, len);
    match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => Ok(DeviceArray {
            null_count: Some(nulls.null_count()),
            ..uploaded.with_validity(stream.upload(&nulls.inner().sliced()[..len.div_ceil(8)])?)?
        }),
        None => Ok(uploaded),
    }
}

fn download(stream: &Stream, array: &DeviceArray) -> Result<ArrayData> {
    let (body, Range { start, end }) = (&array.body, array.rows());
    let fetch = |buffer: View<'_, u8>, bytes: Range<usize>| -> Result<Buffer> {
        Ok(stream.download(&buffer.try_slice(bytes)?)?.into())
    };
    let read = |index: usize, bytes| fetch(body.buffers[index].as_view(), bytes);
    let rows = Rows::read(&body.layout, start..end, read)?;
    let bitmap = array
        .validity()
        .map(|it| fetch(it, start / 8..end.div_ceil(8)));
    let nulls = |bytes| NullBuffer::new(BooleanBuffer::new(bytes, start % 8, array.len));
    let data = (array.data_buffers(stream)?.iter())
        .map(|it| fetch(it.as_view(), rows.reach(it.len())))
        .collect::<Result<Vec<_>>>()?;
    let child = |it: &DeviceArray| download(stream, &it.try_slice(rows.reach(it.len))?);
    let children = (body.children.iter().zip(&body.layout.children))
        .map(|(it, field)| child(it).map_err(in_field(field.name())))
        .collect::<Result<_>>()?;
    ArrayData::builder(array.data_type.clone())
        .len(array.len)
        .offset(rows.offset)
        .nulls(bitmap.transpose()?.map(nulls))
        .buffers([rows.buffers, data].concat())
        .child_data(children)
        .align_buffers(true)
        .build()
        .map_err(from_arrow)
}

/// A range of rows on the host, moved to the start of their buffers.
struct Rows {
    buffers: Vec<Buffer>,
    /// The part of the children or the text that the buffers now count from, unless it is the whole.
    reach: Option<Range<usize>>,
    /// What is left of the offset, which only run ends need.
    offset: usize,
}

impl Rows {
    /// `read` gives a range of the bytes of one of the layout's buffers.
    fn read(
        layout: &Layout,
        rows: Range<usize>,
        read: impl Fn(usize, Range<usize>) -> Result<Buffer>,
    ) -> Result<Self> {
        let buffer = |index| {
            let bytes = read(index, layout.bytes(index, rows.clone())?)?;
            Ok(match layout.width(index) {
                Some(_) => bytes,
                None => bytes.bit_slice(rows.start % 8, rows.len()),
            })
        };
        let mut buffers = (0..layout.buffers.len())
            .map(buffer)
            .collect::<Result<Vec<_>>>()?;
        let (reach, offset) = match layout.link {
            Link::Rows(size) => (Some(scale(rows, size)?), 0),
            Link::Offsets if layout.width(0) == Some(4) => {
                (Some(rebase::<i32>(&mut buffers[0])?), 0)
            }
            Link::Offsets => (Some(rebase::<i64>(&mut buffers[0])?), 0),
            Link::Runs => (None, rows.start),
            Link::Free => (None, 0),
        };
        Ok(Self {
            buffers,
            reach,
            offset,
        })
    }

    fn reach(&self, whole: usize) -> Range<usize> {
        self.reach.clone().unwrap_or(0..whole)
    }
}

/// Makes the offsets start at 0, and gives the range that they spanned.
fn rebase<O: OffsetSizeTrait + Pod>(buffer: &mut Buffer) -> Result<Range<usize>> {
    let size = size_of::<O>();
    let offsets = buffer.chunks_exact(size).map(pod_read_unaligned::<O>);
    let [start, end]: [O; 2] =
        [0, buffer.len() - size].map(|at| pod_read_unaligned(&buffer[at..][..size]));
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
