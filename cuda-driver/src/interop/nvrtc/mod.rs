//! Compiles CUDA C++ at run time with NVRTC, and checks it against the same declarations as a build script's output.
//!
//! ```no_run
//! use cuda_driver::nvrtc::{Compiler, Source};
//!
//! #[cuda_driver::kernels(Scale)]
//! unsafe extern "C" {
//!     #[link_name = "scale<float>"]
//!     #[launch(threads = n)]
//!     safe fn scale(#[len(x)] n: u32, x: &mut [f32]);
//! }
//!
//! const TEXT: &str = "template <class T> __global__ void scale(unsigned n, T* x) {
//!     unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
//!     if (i < n) x[i] *= FACTOR;
//! }";
//!
//! # fn f(context: cuda_driver::Context, stream: cuda_driver::Stream) -> cuda_driver::Result<()> {
//! let source = Source::new("scale.cu", TEXT).define("FACTOR", 3).instantiate("scale<float>");
//! let compiled = Compiler::new()?.compile(&source, context.device())?;
//! // SAFETY: the kernel stays within `n` elements, as its `safe fn` says.
//! let kernels: Scale = unsafe { compiled.load(&context)? };
//! kernels.scale(&stream, &mut stream.upload(&[1.0f32, 2.0])?)?;
//! # Ok(()) }
//! ```
//!
//! - **NVRTC** 12 or 13 comes from the toolkit, conda or `pip install nvidia-cuda-nvrtc`, and is loaded when something
//!   first has to be compiled.
//! - **Headers** of your own are given as text with `Source::header`, or as a folder with `Source::include`. CUDA's,
//!   such as `cuda_fp16.h`, are found beside NVRTC, or from 13.3 inside it; for an older wheel, install
//!   `nvidia-cuda-runtime` too. There is no C or C++ library, so include `<cuda/std/cstdint>` and its kin.
//!
//! A miss of [the cache](Compiler#the-cache) compiles at least twice, since the C++ types take a run of their own.
//! Headers that NVRTC has inside it are unpacked for each miss that needs them.

// `compiler` looks in the `cache`, and otherwise has `build` run NVRTC twice: on the source, and on the source with
// the probe that build scripts use. NVRTC tells neither which files it read nor their text, so `includes` and
// `macros` work both out. `locate` finds the library without loading it, and `api` loads and calls it.
mod api;
mod build;
mod cache;
mod check;
mod compiled;
mod compiler;
pub(crate) mod declared;
mod includes;
mod inputs;
mod locate;
mod macros;
mod source;
mod target;

pub use self::compiled::Compiled;
pub use self::compiler::Compiler;
pub use self::declared::Declared;
pub use self::source::Source;
