//! Launching kernels.
//!
//! Generated launchers (`call`), typed kernels (`typed`) and [`Kernel::launch`] all resolve a
//! [`LaunchConfig`] into a `Geometry`, and end in `enqueue`. Launchers that take only numbers
//! and slices point the driver at their own variables; the others pack an [`Args`].
//! On that path nothing allocates, locks or asks the driver, and errors are built in cold functions.

mod args;
mod call;
mod config;
mod enqueue;
mod field;
mod geometry;
pub(crate) mod macros;
mod occupancy;
mod scalar;
mod typed;
mod wide;

pub use self::args::Args;
pub use self::config::LaunchConfig;
pub use self::field::Param;
pub use self::occupancy::Occupancy;
pub use self::typed::{ByValue, Signature, SignatureItem, TypedKernel};

/// What the output of the macros refers to. It can change in any release.
pub mod private {
    pub use super::call::{Call, Flat, Packer};
    pub use super::field::{Record, Slice};
    pub use super::scalar::{AnyRoute, Opaque, Primitive, Probe, can_point_at};
    pub use super::wide::{Integer, Wide};
    pub use crate::module::declared::{Bound, Declarations, DeclaredKernel, DeclaredVariable};
    pub use crate::module::layout::{Layout, Named, Scalar};
    pub use crate::module::members::{CppKind, CppType, compare_members, compare_stores};
}
