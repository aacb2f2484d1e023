//! Launching kernels.
//!
//! Generated launchers (`call`), typed kernels (`typed`) and [`Kernel::launch`] all resolve a
//! [`LaunchConfig`] into a `Geometry`, and end in `enqueue`. Launchers that take only numbers
//! and slices lay them out in a `Flat`; the others pack an [`Args`]. Up to the stream's submit, nothing
//! allocates, locks or asks the driver, and errors are built in cold functions.

mod args;
mod call;
mod checked;
pub(crate) mod conditions;
mod config;
mod described;
mod enqueue;
mod field;
mod geometry;
pub(crate) mod macros;
mod occupancy;
pub(crate) mod rows;
mod scalar;
pub(crate) mod slice;
mod tensor_map;
mod typed;
pub mod vector;
pub(crate) mod wide;
mod with_buffers;

pub use self::args::Args;
pub use self::config::LaunchConfig;
pub use self::field::Param;
pub use self::occupancy::Occupancy;
pub use self::tensor_map::{Swizzle, TensorElement, TensorMap, TensorMapMut, Tiles, Tiling};
pub use self::typed::{ByValue, Signature, SignatureItem, TypedKernel};
pub use self::with_buffers::WithBuffers;

/// What the output of the macros refers to. It can change in any release.
pub mod private {
    pub use cuda_driver_image::{Part, Shape};

    pub use super::call::{Call, Flat, Packer};
    pub use super::described::{Deep, Described, Nth, Shallow};
    pub use super::field::Record;
    pub use super::rows::Rows;
    pub use super::scalar::{AnyRoute, Opaque, Primitive, Probe};
    pub use super::slice::Slice;
    pub use super::wide::{Integer, Wide};
    pub use crate::module::declarations::{Declarations, DeclaredKernel, DeclaredVariable};
    pub use crate::module::declared::Bound;
    pub use crate::module::layout::{Layout, Named, Scalar};
    pub use crate::module::members::{Comparison, compare_stores};
    pub use crate::module::message::Message;
}
