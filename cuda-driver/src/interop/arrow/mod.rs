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
