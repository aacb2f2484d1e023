//! Builds CUDA kernels from a build script, and records their C++ signatures so that
//! `#[cuda_driver::kernels]` can check your declarations against them.
//!
//! ```no_run
//! // build.rs
//! fn main() -> cuda_driver_build::Result<()> {
//!     cuda_driver_build::Kernels::new().file("kernels/blas.cu").build()
//! }
//! ```
//!
//! It uses nvcc if there is one and clang otherwise, and needs no GPU. With
//! [`Kernels::prebuilt`] your users need no compiler either.
//!
//! # Environment
//!
//! | Variable | Meaning |
//! |---|---|
//! | `CUDA_DRIVER_COMPILER` | `nvcc`, `clang`, `none`, or a program. Overrides [`Kernels::compiler`]. |
//! | `CUDA_DRIVER_ARCHITECTURES` | A list such as `80,90a`. Overrides [`Kernels::architectures`]. |
//! | `CUDA_DRIVER_PREBUILT` | `update` rewrites the prebuilt folder; `ignore` compiles without it. |
//! | `NVCC`, `CUDA_HOME`, `CUDA_PATH`, `CUDA_ROOT`, `CONDA_PREFIX`, `PATH` | Where nvcc is looked for, in this order. |

#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "compile")]
mod compile;
mod error;
#[doc(hidden)]
pub mod image;

#[cfg(feature = "compile")]
pub use compile::Kernels;
pub use error::{Error, Result};
pub use image::Format;
