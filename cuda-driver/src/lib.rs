//! A safe layer over the CUDA driver API, at the raw driver's speed.
//!
//! GPU memory behaves as if every call had finished before it returned. The borrow checker orders the calls on
//! the host, this library makes the GPU keep that order wherever two operations touch the same bytes, and everything
//! else overlaps. One binary runs on any driver from CUDA 12.0 up, and the library builds without the toolkit.
//!
//! # A tour
//!
//! ## Launch a kernel
//!
//! Declare a kernel with [`#[kernels]`](kernels), and it becomes a method. The declaration is checked against the
//! kernel as your crate compiles. This one names a PTX file. With `file = "kernels/blas.cu"`, the crate
//! `cuda-driver-build` compiles the source in your build script, and the C++ types are checked too.
//!
//! ```
//! # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
//! // extern "C" __global__ void saxpy(int n, float a, const float* x, float* y)
//! #[cuda_driver::kernels(Blas, ptx = "examples/kernels/blas.ptx")]
//! unsafe extern "C" {
//!     #[launch(threads = n)]
//!     pub safe fn saxpy(#[len(x, y)] n: i32, a: f32, x: &[f32], y: &mut [f32]);
//! }
//!
//! let context = cuda_driver::Context::primary(0)?;
//! let (stream, blas) = (context.create_stream()?, Blas::load(&context)?);
//! let x = stream.upload(&[1.0f32, 2.0, 3.0])?;
//! let mut y = stream.zeros::<f32>(3)?;
//! blas.saxpy(&stream, 2.0, &x, &mut y)?;
//! assert_eq!(stream.download(&y)?, [2.0, 4.0, 6.0]);
//! # Ok::<(), cuda_driver::Error>(())
//! ```
//!
//! ## Use several streams
//!
//! A [`DeviceBuffer`] belongs to no [`Stream`]. `&` is a read and `&mut` is a write, of the whole or of a [`View`].
//! Work waits for the work that it conflicts with, on any stream, and you place no event.
//!
//! ```
//! # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
//! # let context = cuda_driver::Context::primary(0)?;
//! # let stream = context.create_stream()?;
//! let other = context.create_stream()?;
//! let mut x = stream.zeros::<u32>(4)?;
//! let (mut left, mut right) = x.split_at_mut(2);
//! stream.fill(1, &mut left)?;
//! other.fill(2, &mut right)?; // does not wait for the first fill
//! assert_eq!(stream.download(&x)?, [1, 1, 2, 2]); // waits for both
//! # Ok::<(), cuda_driver::Error>(())
//! ```
//!
//! ## Replay a graph
//!
//! The same calls work in [`Stream::capture`]. The [`Graph`] keeps alive all that they use.
//!
//! ```
//! # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
//! # let context = cuda_driver::Context::primary(0)?;
//! # let stream = context.create_stream()?;
//! let (mut x, mut y) = (stream.zeros::<u32>(2)?, stream.zeros::<u32>(2)?);
//! let (graph, ()) = stream.capture(|stream| stream.copy(&x, &mut y))?;
//! stream.copy(&[1, 2], &mut x)?;
//! graph.launch(&stream)?;
//! assert_eq!(stream.download(&y)?, [1, 2]);
//! # Ok::<(), cuda_driver::Error>(())
//! ```
//!
//! ## Go further
//!
//! | To | See |
//! |---|---|
//! | Copy without blocking | [`PinnedBuffer`], [`Stream::download_async`] |
//! | Wait for work, or time it | [`Stream::synchronize`], [`Stream::synchronize_async`], [`Event`] |
//! | Pass more than numbers and slices | [`Param`](macro@Param), [`Table`], [`TensorMap`], [`WithBuffers`], [`vector`] |
//! | Choose kernels by name | [`Module`], [`TypedKernel`], [`Args`] |
//! | Call a C library | [`#[functions]`](functions), [`Handle`], [`Stream::with_raw`] |
//! | Work on a host's stream and memory | [`Stream::wrap`], [`Stream::batch`], [`View::borrow_raw`], [`DeviceBuffer::wrap`] |
//! | Serve a model | [`DeviceBuffer::into_parts`], [`GrowableBuffer`], [`Arena`], [`Partition`] |
//! | Know what memory is kept | [`MemoryUsage`], [`StagingOptions`] |
//! | Call the driver yourself | [`sys`], [`Error::check`] |
//!
//! Search for a C name, such as `cuMemcpyAsync`, to find what stands for it.
//!
//! # Features
//!
//! None is on by default. cuBLAS, NCCL and NVRTC are loaded at run time, so building needs none of them.
//!
//! | Feature | Adds |
//! |---|---|
//! | `half` | `half::f16` and `half::bf16` as elements and arguments |
//! | `cublas` | The module `cublas`: matrix products. It turns `half` on |
//! | `nccl` | The module `nccl`: collective operations |
//! | `nvrtc` | The module `nvrtc`: compiling kernels at run time, with a cache |
//! | `dlpack` | The module `dlpack`: tensors to and from PyTorch, CuPy and others |
//! | `arrow` | The module `arrow`: Arrow's C Device Data Interface |
//!
//! # Guides
//!
//! These pages are in the repository's `docs` folder.
//!
//! | Page | Topic |
//! |---|---|
//! | `tutorial.md` | From an empty crate to two streams, a host's stream and a graph |
//! | `safety.md` | What is ordered, host memory, waiting, and what is kept |
//! | `kernels.md`, `building-kernels.md` | Declaring, launching and compiling kernels |
//! | `functions.md` | C functions, cuBLAS and NCCL |
//! | `graphs.md`, `serving.md` | Capture and replay, and recipes for a server |
//! | `interop.md`, `from-cudarc.md` | C hosts, PyTorch, Arrow and cudarc |
//! | `debugging.md`, `performance.md` | Check mode, faults, profiles and figures |
//! | `limits.md` | The rare cases |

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
