//! Reading someone else's sequence of batches.

use std::ffi::{CStr, c_int};
use std::iter::FusedIterator;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use arrow_schema::SchemaRef;
use arrow_schema::ffi::FFI_ArrowSchema;

use super::abi::{ArrowDeviceArray, ArrowDeviceArrayStream, released};
use super::batch::{DeviceBatch, read_schema};
use super::producer::ENOMEM;
use crate::error::{Doing, Error, ErrorKind, Result};
use crate::interop::protocols::check_device_type;
use crate::stream::Stream;

/// The batches of an [`ArrowDeviceArrayStream`], each [imported](DeviceBatch::import) on one stream.
///
/// It releases its source at the end, after an error, or when dropped. The batches outlive it.
#[derive(Debug)]
#[must_use = "it reads nothing unless it is iterated"]
pub struct DeviceBatchReader {
    source: Option<ArrowDeviceArrayStream>,
    schema: SchemaRef,
    stream: Stream,
}

impl DeviceBatchReader {
    /// Asks `source` for its schema. If this fails, the source is released.
    ///
    /// # Errors
    /// If it is released, is not on a CUDA device, or fails, or if its schema is not a struct within the [limits](super).
    ///
    /// # Safety
    /// Its callbacks must follow the interface and work on any thread, and each schema and array that they give
    /// must meet the terms of [`DeviceArray::import`](super::DeviceArray::import).
    pub unsafe fn import(stream: &Stream, mut source: ArrowDeviceArrayStream) -> Result<Self> {
        let import = || {
            if source.is_released() {
                return Err(released("stream"));
            }
            check_device_type(source.device_type.into())?;
            let get_schema = source.get_schema;
            // SAFETY: the source is not released, and the caller vouches for it and for its schema.
            let schema =
                unsafe { read_schema(&ask(&mut source, get_schema, FFI_ArrowSchema::empty())?) }?;
            Ok(Self {
                source: Some(source),
                schema,
                stream: stream.clone(),
            })
        };
        import().doing("import an Arrow stream")
    }

    /// The schema of every batch.
    #[must_use]
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn read(&mut self) -> Result<Option<DeviceBatch>> {
        let Some(mut source) = self.source.take() else {
            return Ok(None);
        };
        let get_next = source.get_next;
        // SAFETY: the source is not released, and the caller of `import` vouched for it.
        let array = unsafe { ask(&mut source, get_next, ArrowDeviceArray::empty()) }?;
        if array.is_released() {
            return Ok(None);
        }
        // SAFETY: the caller of `import` vouched for the arrays too.
        let batch =
            unsafe { DeviceBatch::import_as(array, Arc::clone(&self.schema), &self.stream) }?;
        self.source = Some(source);
        Ok(Some(batch))
    }
}

impl Iterator for DeviceBatchReader {
    type Item = Result<DeviceBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().doing("read an Arrow stream").transpose()
    }
}

impl FusedIterator for DeviceBatchReader {}

/// Has one of the source's callbacks fill in `empty`.
///
/// # Safety
/// `source` must not be released, and its callbacks must follow the interface.
unsafe fn ask<T>(
    source: &mut ArrowDeviceArrayStream,
    callback: Option<unsafe extern "C" fn(*mut ArrowDeviceArrayStream, *mut T) -> c_int>,
    empty: T,
) -> Result<T> {
    let callback = callback.ok_or_else(|| Error::invalid("one of its callbacks is null"))?;
    // After a failure it may hold anything, and must not be released.
    let mut out = ManuallyDrop::new(empty);
    // SAFETY: the caller vouches for the callback, and `out` is writable.
    let code = unsafe { callback(source, &raw mut *out) };
    if code == 0 {
        return Ok(ManuallyDrop::into_inner(out));
    }
    // SAFETY: the last call failed, so there is no message or one that lasts until the next.
    let message = unsafe {
        let message = source.get_last_error.map(|get| get(source));
        (message.filter(|it| !it.is_null())).map(|it| CStr::from_ptr(it).to_string_lossy())
    };
    let kind = match code {
        ENOMEM => ErrorKind::OutOfMemory,
        _ => ErrorKind::InvalidArgument,
    };
    let message = message.as_deref().unwrap_or("it gave no message");
    let reason = format!("its producer failed with code {code}: {message}");
    Err(Error::new(kind, reason))
}
