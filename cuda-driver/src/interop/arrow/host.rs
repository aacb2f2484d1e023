//! Arrays to and from arrow-rs. Only the rows of a slice are copied.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, GenericStringArray, OffsetSizeTrait, make_array};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_data::ArrayData;
use bytemuck::Pod;

use super::array::DeviceArray;
use super::from_arrow;
use super::types::{Layout, check_supported, in_field};
use crate::buffer::view::View;
use crate::error::{Doing, Error, Result};
use crate::stream::Stream;

impl DeviceArray {
    /// Copies an array to the device. It is done with `array` on return.
    ///
    /// # Errors
    /// If its type is not supported, or as [`Stream::upload`].
    pub fn upload(stream: &Stream, array: &dyn Array) -> Result<Self> {
        check_supported(array.data_type())
            .and_then(|()| upload(stream, array))
            .doing("upload an Arrow array")
    }

    /// Copies the array to the host, and blocks until it is there. What arrives is validated in full.
    ///
    /// # Errors
    /// If the offsets or the text of a string array are invalid, or as [`Stream::download`].
    pub fn download(&self, stream: &Stream) -> Result<ArrayRef> {
        download(stream, self)
            .map(make_array)
            .doing("download an Arrow array")
    }
}

fn upload(stream: &Stream, array: &dyn Array) -> Result<DeviceArray> {
    let (data_type, len) = (array.data_type(), array.len());
    let bits = |bits: &BooleanBuffer| stream.upload(&bits.sliced()[..len.div_ceil(8)]);
    let values = |bytes| DeviceArray::from_bytes(data_type.clone(), len, bytes);
    let uploaded = match Layout::of(data_type)? {
        Layout::Fixed(width) => {
            let data = array.to_data();
            values(stream.upload(&data.buffers()[0][data.offset() * width..][..len * width])?)
        }
        Layout::Bits => values(bits(array.as_boolean().values())?),
        Layout::Strings(4) => upload_strings::<i32>(stream, array.as_string()),
        Layout::Strings(_) => upload_strings::<i64>(stream, array.as_string()),
        Layout::Struct(fields) => {
            let columns = array.as_struct().columns().iter();
            let children = columns
                .map(|it| upload(stream, it))
                .collect::<Result<_>>()?;
            DeviceArray::from_children(fields.clone(), len, children)
        }
    }?;
    match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => Ok(DeviceArray {
            null_count: Some(nulls.null_count()),
            ..uploaded.with_validity(bits(nulls.inner())?)?
        }),
        None => Ok(uploaded),
    }
}

fn upload_strings<O: OffsetSizeTrait + Pod>(
    stream: &Stream,
    array: &GenericStringArray<O>,
) -> Result<DeviceArray> {
    let offsets = array.value_offsets();
    let (start, end) = (offsets[0], offsets[array.len()]);
    let text = stream.upload(&array.value_data()[start.as_usize()..end.as_usize()])?;
    let offsets = match start.as_usize() {
        0 => stream.upload(offsets),
        _ => stream.upload(&offsets.iter().map(|&it| it - start).collect::<Vec<_>>()),
    }?;
    // SAFETY: arrow-rs guarantees valid offsets and UTF-8, and both were shifted alike.
    unsafe { DeviceArray::from_strings(offsets, text) }
}

fn download(stream: &Stream, array: &DeviceArray) -> Result<ArrayData> {
    let bits = |bitmap: View<'_, u8>| {
        let bytes = bitmap.try_slice(array.offset / 8..(array.offset + array.len).div_ceil(8))?;
        let bytes = Buffer::from_vec(stream.download(&bytes)?);
        Ok::<_, Error>(BooleanBuffer::new(bytes, array.offset % 8, array.len))
    };
    let data = ArrayData::builder(array.data_type.clone())
        .len(array.len)
        .nulls(array.validity().map(bits).transpose()?.map(NullBuffer::new))
        .align_buffers(true);
    let data = match Layout::of(&array.data_type)? {
        Layout::Fixed(_) => {
            data.add_buffer(Buffer::from_vec(stream.download(&array.value_bytes()?)?))
        }
        Layout::Bits => data.add_buffer(bits(array.value_bytes()?)?.sliced()),
        Layout::Strings(4) => data.add_buffers(download_strings::<i32>(stream, array)?),
        Layout::Strings(_) => data.add_buffers(download_strings::<i64>(stream, array)?),
        Layout::Struct(fields) => data.child_data(
            (array.children().iter().zip(fields))
                .map(|(child, field)| download(stream, child).map_err(in_field(field.name())))
                .collect::<Result<_>>()?,
        ),
    };
    data.build().map_err(from_arrow)
}

fn download_strings<O: OffsetSizeTrait + Pod>(
    stream: &Stream,
    array: &DeviceArray,
) -> Result<[Buffer; 2]> {
    let mut offsets = stream.download(&array.offsets::<O>()?)?;
    let (start, end) = (offsets[0], offsets[array.len]);
    if start.to_usize().is_none() || !offsets.is_sorted() {
        return Err(Error::invalid(format!(
            "its offsets, from {start:?} to {end:?}, are negative or decrease"
        )));
    }
    let text = array.text(stream)?;
    let text = stream.download(&text.try_slice(start.as_usize()..end.as_usize())?)?;
    offsets.iter_mut().for_each(|it| *it = *it - start);
    Ok([Buffer::from_vec(offsets), Buffer::from_vec(text)])
}
