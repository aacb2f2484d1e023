//! Arrays of strings.
//!
//! The C struct does not say how much text there is. Only the last offset does, and that is on the device, perhaps
//! not yet written. So an import keeps the address, and the length is fetched when someone first asks for the text.

use std::sync::Arc;

use arrow_array::OffsetSizeTrait;
use arrow_schema::DataType;
use bytemuck::Pod;
use once_cell::sync::OnceCell;

use super::abi::ArrowDeviceArray;
use super::array::{Body, DeviceArray, MAKE, VIEW, wrong_type};
use super::import::wrap;
use crate::buffer::device::DeviceBuffer;
use crate::buffer::view::View;
use crate::buffer::wrapped::Ready;
use crate::error::{Doing, Error, Result};
use crate::interop::non_negative;
use crate::stream::Stream;
use crate::sys::CUdeviceptr;

pub(super) enum Text {
    Known(DeviceBuffer<u8>),
    /// It is ready when the offsets are.
    Imported {
        owner: Arc<ArrowDeviceArray>,
        address: CUdeviceptr,
        measured: OnceCell<DeviceBuffer<u8>>,
    },
}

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

impl Text {
    pub(super) fn address(&self) -> CUdeviceptr {
        match self {
            Self::Known(buffer) => buffer.as_raw(),
            Self::Imported { address, .. } => *address,
        }
    }

    fn buffer(
        &self,
        stream: &Stream,
        offsets: &DeviceBuffer<u8>,
        large: bool,
    ) -> Result<&DeviceBuffer<u8>> {
        match self {
            Self::Known(buffer) => Ok(buffer),
            Self::Imported {
                owner,
                address,
                measured,
            } => measured.get_or_try_init(|| {
                let end = if large {
                    last::<i64>(stream, offsets)?
                } else {
                    last::<i32>(stream, offsets)?.into()
                };
                let bytes = non_negative("last offset", end)?;
                // SAFETY: the importer vouched for the text, and the download came after the producer's event.
                unsafe { wrap(owner, Ready::Now(offsets.context()), *address, bytes) }
            }),
        }
    }
}

fn last<O: Pod>(stream: &Stream, offsets: &DeviceBuffer<u8>) -> Result<O> {
    let offsets = offsets.cast::<O>()?;
    Ok(stream.download(&offsets.try_slice(offsets.len() - 1..)?)?[0])
}
