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
//! [`Functions`] does the same for `#[cuda_driver::functions]`: it compiles and links host launchers, and reads
//! the headers of libraries.
//!
//! # Environment
//!
//! | Variable | Meaning |
//! |---|---|
//! | `CUDA_DRIVER_COMPILER` | `nvcc`, `clang`, `none`, or a program. Overrides [`Kernels::compiler`]. |
//! | `CUDA_DRIVER_ARCHITECTURES` | A list such as `80,90a`. Overrides [`Kernels::architectures`]. |
//! | `CUDA_DRIVER_PREBUILT` | `update` rewrites the prebuilt folder; `ignore` compiles without it. |
//! | `NVCC`, `CUDACXX`, `CUDA_HOME`, `CUDA_PATH`, `CUDA_ROOT`, `CONDA_PREFIX`, `PATH` | Where nvcc is looked for, in this order. One that pip installed is found too. |
//! | `NVCC_CCBIN`, `CUDAHOSTCXX`, `CXX` | The C++ compiler that nvcc uses. |

// `builder` collects the settings, `plan` checks them, and `target` settles what to build. A `program` is one source, or
// several that are linked; unless it is cached, `unit` compiles each source to PTX and has `probe` ask the compiler for
// the true signatures, `link` joins the PTX, and `assemble` makes an image that loads. `prebuilt` stands in for all that
// where output is committed. `functions` is the second builder, for host code.
mod architecture;
mod assemble;
mod builder;
mod cargo;
mod clang;
mod compiler;
mod describe;
mod error;
mod flags;
mod functions;
mod hash;
mod input;
mod jobs;
mod link;
mod nvcc;
mod outline;
mod output;
mod param_names;
mod pip;
mod plan;
mod prebuilt;
mod program;
mod progress;
mod scratch;
mod search;
mod shell;
mod stamp;
mod step;
mod target;
mod toolkit;
mod union;
mod unit;

use cuda_driver_image::probe::{self, declarations, preprocessed};

pub use builder::Kernels;
#[doc(hidden)]
pub use cuda_driver_image as image;
pub use cuda_driver_image::Format;
pub use error::{Error, Result};
pub use functions::Functions;
