//! A safe layer over the CUDA driver API, at the raw driver's speed.
//!
//! GPU memory behaves as if every call had finished before it returned. The borrow checker orders the calls on
//! the host, this library makes the GPU keep that order wherever two operations touch the same bytes, and everything
//! else overlaps. Start at [`Context::primary`], then [`Stream`] and [`DeviceBuffer`].

#![cfg_attr(docsrs, feature(doc_cfg))]

// The macros' output names this crate, and the features use them.
#[cfg(any(feature = "cublas", feature = "nccl", all(test, feature = "nvrtc")))]
extern crate self as cuda_driver;

mod alloc;
mod buffer;
mod check;
mod context;
mod copy;
mod device;
mod error;
mod event;
mod function;
mod graph;
mod interop;
mod launch;
mod module;
mod order;
mod runtime;
mod stream;

pub use bytemuck;
pub use cuda_sys as sys;

pub use self::alloc::arena::Arena;
pub use self::alloc::staging_options::StagingOptions;
pub use self::alloc::usage::MemoryUsage;
pub use self::buffer::chunks::{Chunks, ChunksMut};
pub use self::buffer::device::DeviceBuffer;
pub use self::buffer::endpoint::{
    AsPinned, AsPinnedMut, AsView, AsViewMut, CopySource, CopyTarget,
};
pub use self::buffer::growable::GrowableBuffer;
pub use self::buffer::guard::{ReadGuard, WriteGuard};
pub use self::buffer::pinned::PinnedBuffer;
pub use self::buffer::raw_call::RawArgs;
pub use self::buffer::table::{AsTable, AsTableMut, Table};
pub use self::buffer::view::{OnDevice, OnHost, View, ViewMut};
pub use self::buffer::wrapped::Ready;
pub use self::context::Context;
pub use self::context::limits::Limit;
pub use self::copy::download::Download;
pub use self::copy::rectangle::Copy2d;
pub use self::device::Device;
pub use self::error::{Error, ErrorKind, IntoRawError, Result};
pub use self::event::Event;
pub use self::function::macros::functions;
pub use self::function::{Binding, Group, Handle, Status};
pub use self::graph::{CaptureOptions, Graph};
#[cfg(feature = "arrow")]
pub use self::interop::arrow;
#[cfg(feature = "cublas")]
pub use self::interop::cublas;
#[cfg(feature = "dlpack")]
pub use self::interop::dlpack;
#[cfg(feature = "nccl")]
pub use self::interop::nccl;
#[cfg(feature = "nvrtc")]
pub use self::interop::nvrtc;
pub use self::launch::macros::{Param, kernels};
pub use self::launch::{
    Args, ByValue, LaunchConfig, Occupancy, Param, Signature, SignatureItem, Swizzle,
    TensorElement, TensorMap, TensorMapMut, Tiles, Tiling, TypedKernel, WithBuffers, vector,
};
pub use self::module::{Dim, Kernel, KernelAttributes, Module};
pub use self::order::Completion;
pub use self::runtime::driver::{Driver, Version};
pub use self::stream::Stream;
pub use self::stream::partition::Partition;

/// What the output of the macros refers to. It can change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::__with_nvrtc as with_nvrtc;
    pub use crate::function::private::*;
    #[cfg(feature = "nvrtc")]
    pub use crate::interop::nvrtc::declared::{KernelTypes, Types, Written};
    pub use crate::launch::private::*;
}

/// Keeps the part of a macro's output that only the feature `nvrtc` needs. The macro cannot see this crate's features.
#[cfg(feature = "nvrtc")]
#[doc(hidden)]
#[macro_export]
macro_rules! __with_nvrtc {
    ($($item:tt)*) => { $($item)* };
}

#[cfg(not(feature = "nvrtc"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __with_nvrtc {
    ($($item:tt)*) => {};
}
