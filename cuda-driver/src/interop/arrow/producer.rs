//! Giving a sequence of batches to someone else.

use std::error::Error as StdError;
use std::ffi::{CString, c_char, c_int};
use std::ptr;

use arrow_schema::ffi::FFI_ArrowSchema;
use arrow_schema::{DataType, SchemaRef};

use super::abi::{ArrowDeviceArray, ArrowDeviceArrayStream};
use super::batch::DeviceBatch;
use super::export::export;
use super::schema::check_supported;
use crate::error::{Doing, Error, ErrorKind, Result};
use crate::interop::protocols::CUDA;
use crate::runtime::process;
use crate::stream::Stream;

// These `errno` values are the same on every platform that has CUDA.
const EIO: c_int = 5;
pub(super) const ENOMEM: c_int = 12;
const EINVAL: c_int = 22;

type Outcome<T> = Result<T, Box<dyn StdError>>;

/// What `private_data` points to.
struct Producer {
    schema: SchemaRef,
    stream: Stream,
    batches: Box<dyn Iterator<Item = Outcome<DeviceBatch>> + Send>,
    /// After a failure every call gives the same one, so that no batch goes missing unnoticed.
    failure: Option<(c_int, CString)>,
}

impl ArrowDeviceArrayStream {
    /// A stream whose `get_next` takes a batch from `batches` and [exports](DeviceBatch::export) it on `stream`.
    ///
    /// An error, a panic or a batch with other fields ends it, and reaches the consumer as a code and a message.
    ///
    /// # Errors
    /// If the schema has a type that Arrow does not, or is beyond the [limits](super).
    pub fn new<I, E>(stream: &Stream, schema: SchemaRef, batches: I) -> Result<Self>
    where
        I: IntoIterator<Item = Result<DeviceBatch, E>, IntoIter: Send + 'static>,
        E: Into<Box<dyn StdError>>,
    {
        check_supported(&DataType::Struct(schema.fields().clone()))
            .doing("export an Arrow stream")?;
        let batches = batches.into_iter().fuse();
        let producer = Producer {
            schema,
            stream: stream.clone(),
            batches: Box::new(batches.map(|batch| batch.map_err(Into::into))),
            failure: None,
        };
        Ok(Self {
            device_type: CUDA as i32,
            get_schema: Some(get_schema),
            get_next: Some(get_next),
            get_last_error: Some(get_last_error),
            release: Some(release),
            private_data: Box::into_raw(Box::new(producer)).cast(),
        })
    }
}

impl Producer {
    fn next(&mut self) -> Outcome<ArrowDeviceArray> {
        let Some(batch) = self.batches.next().transpose()? else {
            return Ok(ArrowDeviceArray::empty());
        };
        let (ours, theirs) = (self.schema.fields(), batch.schema().fields());
        let array = match ours == theirs {
            true => export(&batch.rows, &self.stream),
            false => Err(Error::invalid(format!(
                "its fields are {theirs:?}, and the stream's are {ours:?}"
            ))),
        };
        Ok(array.doing("export a record batch")?)
    }
}

fn failure(code: c_int, message: &str) -> (c_int, CString) {
    let message = CString::new(message.replace('\0', "\\0"));
    (code, message.unwrap_or_default())
}

/// # Safety
/// `stream` must be null, or a struct from `new` or a move of one, that no other thread is using.
unsafe fn producer<'a>(stream: *mut ArrowDeviceArrayStream) -> Option<&'a mut Producer> {
    // SAFETY: passed on from the caller. The private data lives until the struct is released.
    unsafe {
        let stream = stream.as_ref().filter(|it| !it.is_released())?;
        stream.private_data.cast::<Producer>().as_mut()
    }
}

/// Writes what `make` gives to `out`, or keeps its failure and returns the code.
///
/// # Safety
/// As for [`producer`], and `out` must be null or writable.
unsafe fn answer<T>(
    stream: *mut ArrowDeviceArrayStream,
    out: *mut T,
    make: impl FnOnce(&mut Producer) -> Outcome<T>,
) -> c_int {
    // SAFETY: passed on from the caller.
    let Some(producer) = (unsafe { producer(stream) }) else {
        return EINVAL;
    };
    if producer.failure.is_none() && out.is_null() {
        producer.failure = Some(failure(EINVAL, "the pointer for the result is null"));
    }
    if producer.failure.is_none() {
        producer.failure = Some(failure(EIO, "the producer of the batches panicked"));
        process::contain("an Arrow stream's producer", || {
            // SAFETY: `out` is writable, and holds nothing that needs dropping.
            let written = make(producer).map(|value| unsafe { out.write(value) });
            producer.failure = written.err().map(|error| {
                let code = match error.downcast_ref().map(Error::kind) {
                    Some(ErrorKind::OutOfMemory) => ENOMEM,
                    Some(ErrorKind::InvalidArgument) => EINVAL,
                    _ => EIO,
                };
                failure(code, &error.to_string())
            });
        });
    }
    producer.failure.as_ref().map_or(0, |(code, _)| *code)
}

/// # Safety
/// As for [`answer`].
unsafe extern "C" fn get_schema(
    stream: *mut ArrowDeviceArrayStream,
    out: *mut FFI_ArrowSchema,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { answer(stream, out, |it| Ok(it.schema.as_ref().try_into()?)) }
}

/// # Safety
/// As for [`answer`].
unsafe extern "C" fn get_next(
    stream: *mut ArrowDeviceArrayStream,
    out: *mut ArrowDeviceArray,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { answer(stream, out, Producer::next) }
}

/// # Safety
/// As for [`producer`].
unsafe extern "C" fn get_last_error(stream: *mut ArrowDeviceArrayStream) -> *const c_char {
    // SAFETY: passed on from the caller.
    let failure = unsafe { producer(stream) }.and_then(|it| it.failure.as_ref());
    failure.map_or(ptr::null(), |(_, message)| message.as_ptr())
}

/// # Safety
/// As for [`producer`].
unsafe extern "C" fn release(stream: *mut ArrowDeviceArrayStream) {
    // SAFETY: passed on from the caller.
    let Some(stream) = (unsafe { stream.as_mut() }) else {
        return;
    };
    if stream.release.take().is_some() {
        // SAFETY: `new` made it from a box, and the struct was not released until now.
        let producer = unsafe { Box::from_raw(stream.private_data.cast::<Producer>()) };
        process::contain("releasing an Arrow stream", move || drop(producer));
    }
}
