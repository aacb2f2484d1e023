//! Columns and record batches to and from cuDF and others by Arrow's C Device Data Interface, with no copy.
//! Needs the feature `arrow`.
//!
//! A [`DeviceArray`] is an immutable column in device memory, and a [`DeviceBatch`] is a record batch of them.
//! They cross the boundary as an [`ArrowDeviceArray`] beside its schema, or in an [`ArrowDeviceArrayStream`].
//! Every Arrow type is supported. Types nest at most 32 deep, where a batch counts as one, a schema has at most
//! 262,144 fields in all, and an imported array of a view type has at most 1,048,576 data buffers.
//!
//! ```
//! # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
//! use cuda_driver::arrow::{DeviceArray, arrow_array::Int32Array};
//!
//! let context = cuda_driver::Context::primary(0)?;
//! let (ours, theirs) = (context.create_stream()?, context.create_stream()?);
//! let column = DeviceArray::upload(&ours, &Int32Array::from(vec![Some(1), None, Some(3)]))?;
//! let (array, schema) = column.export(&ours)?;
//!
//! // SAFETY: the two structs belong together.
//! let column = unsafe { DeviceArray::import(&theirs, array, &schema)? };
//! assert_eq!(theirs.download(&column.values::<i32>()?)?[2], 3);
//! # Ok::<(), cuda_driver::Error>(())
//! ```
//!
//! Schemas and host arrays are those of arrow-rs 60, which the module re-exports. The feature `arrow` stays with that
//! version, and a later one would get a feature of its own. The C structs work with any.
//!
//! # Crossing the interface
//!
//! Import and export copy no data and do not block, except for the view types below. The import waits on the
//! GPU for `sync_event`, and the producer's `release` runs once, when our work on every column has finished. The
//! length of imported text is only on the device, so the first call of `text` or `data_buffers` blocks to fetch it.
//!
//! A view type has an extra buffer with the sizes of its data buffers. An import takes it in host memory, where Arrow
//! C++ puts it, or on the device. An export gives it in pinned memory, which the host and the device can read at once.
//! So if the sizes came on the device, the first export or call of `data_buffers` blocks to fetch them.
//!
//! An export records its `sync_event` behind the work that writes it. The consumer may move the struct, or a child out
//! of it. It must release only after its own work has finished, since Arrow names no stream to wait for. A replay of
//! one of our graphs that writes the array is refused until then, and needs no wait afterwards.
//!
//! # Limits
//!
//! - Only CUDA device and managed memory is imported. Host memory, pinned or not, is refused.
//! - Managed memory is accepted, but has not been tested. It is exported again as device memory.
//! - Uploading or downloading a slice copies the whole of a dictionary, of a view type's data buffers, and of the
//!   children of list views, dense unions and runs.
//! - A download validates a child on its own, also where its parent's rows are null.
//! - A record batch whose rows have a validity bitmap is refused unless its null count is 0. Import it as a
//!   `DeviceArray`.
//! - If this library imports an export, it lets go only when its work on it has finished. Call `Context::flush` before
//!   a replay that conflicts.
//! - A schema's names and metadata must be UTF-8, and a union needs a member.
//! - While someone else is capturing the stream, the sizes of an imported view type's data buffers must be in pinned
//!   memory, or in device memory that the graph does not allocate.
//! - Exporting inside one of our own captures is refused, and so is importing an array that has a `sync_event`.

mod abi;
mod array;
mod batch;
mod export;
mod host;
mod import;
mod layout;
mod make;
mod producer;
mod reader;
mod schema;
mod sizes;

pub use arrow_array;
pub use arrow_schema;
pub use arrow_schema::ffi::FFI_ArrowSchema;

pub use self::abi::{ArrowDeviceArray, ArrowDeviceArrayStream};
pub use self::array::DeviceArray;
pub use self::batch::DeviceBatch;
pub use self::reader::DeviceBatchReader;

fn from_arrow(error: arrow_schema::ArrowError) -> crate::Error {
    crate::Error::invalid(error.to_string())
}
