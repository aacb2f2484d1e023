//! Arrays of strings.

use arrow_array::OffsetSizeTrait;
use arrow_schema::DataType;
use bytemuck::Pod;

use super::array::{Body, DeviceArray, MAKE, VIEW, wrong_type};
use super::text::Text;
use crate::buffer::device::DeviceBuffer;
use crate::buffer::view::View;
use crate::error::{Doing, Error, Result};
use crate::stream::Stream;

fn string_type<O: OffsetSizeTrait>() -> DataType {
    if O::IS_LARGE {
        DataType::LargeUtf8
    } else {
        DataType::Utf8
    }
}

impl DeviceArray {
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
        let (text, offsets) = (Text::Known(text), offsets.into_cast()?);
        Ok(Self::new(
            string_type::<O>(),
            len,
            Body::Strings { text, offsets },
        ))
    }

    /// Where each row of a string array begins in its [`text`](Self::text), and where the last ends.
    ///
    /// # Errors
    /// Unless the array is `Utf8` and `O` is `i32`, or it is `LargeUtf8` and `O` is `i64`.
    pub fn offsets<O: OffsetSizeTrait + Pod>(&self) -> Result<View<'_, O>> {
        let wanted = string_type::<O>();
        match &*self.body {
            Body::Strings { offsets, .. } if self.data_type == wanted => {
                (offsets.cast()?).try_slice(self.offset..=self.offset + self.len)
            }
            _ => Err(wrong_type(&self.data_type, &wanted.to_string()).doing(VIEW)),
        }
    }

    /// The bytes that a string array's [`offsets`](Self::offsets) point into.
    ///
    /// For an imported array, the first call downloads the last offset on `stream` to learn their number, and so
    /// blocks until the producer has finished. Make it before any capture that needs the text.
    ///
    /// # Errors
    /// If the array has no strings, the last offset is negative or beyond the allocation, or the download fails.
    pub fn text(&self, stream: &Stream) -> Result<View<'_, u8>> {
        match &*self.body {
            Body::Strings { text, offsets } => text
                .buffer(stream, offsets, self.data_type == DataType::LargeUtf8)
                .map(DeviceBuffer::as_view),
            _ => Err(wrong_type(&self.data_type, "Utf8 or LargeUtf8")),
        }
        .doing(VIEW)
    }
}
