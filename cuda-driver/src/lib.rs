//! A safe layer over the CUDA driver API, at the raw driver's speed.
//!
//! GPU memory behaves as if every call had finished before it returned. The borrow checker orders the calls on
//! the host, this library makes the GPU keep that order wherever two operations touch the same bytes, and everything
//! else overlaps. Start at [`Context::primary`], then [`Stream`] and [`DeviceBuffer`].

#![cfg_attr(docsrs, feature(doc_cfg))]

mod background;
mod context;
mod device;
mod driver;
mod error;
mod event;
mod graph;
#[cfg(any(feature = "arrow", feature = "dlpack"))]
mod interop;
mod launch;
mod memory;
mod module;
mod order;
mod ownership;
mod process;
mod stream;
mod sync;

pub use bytemuck;
pub use cuda_sys as sys;

pub use self::context::Context;
pub use self::device::Device;
pub use self::driver::{Driver, Version};
pub use self::error::{Error, ErrorKind, IntoRawError, Result};
pub use self::event::Event;
pub use self::graph::{CaptureOptions, Graph};
#[cfg(feature = "arrow")]
pub use self::interop::arrow;
#[cfg(feature = "dlpack")]
pub use self::interop::dlpack;
pub use self::launch::macros::{Param, kernels};
#[doc(hidden)]
pub use self::launch::private as __private;
pub use self::launch::{
    Args, ByValue, LaunchConfig, Occupancy, Param, Signature, SignatureItem, TypedKernel,
};
pub use self::memory::{
    Arena, AsView, AsViewMut, Chunks, ChunksMut, Copy2d, CopySource, CopyTarget, DeviceBuffer,
    Download, MemoryUsage, OnDevice, OnHost, PinnedBuffer, RawArgs, ReadGuard, Ready,
    StagingOptions, View, ViewMut, WriteGuard,
};
pub use self::module::{Dim, Kernel, KernelAttributes, Module};
pub use self::order::Completion;
pub use self::stream::Stream;
