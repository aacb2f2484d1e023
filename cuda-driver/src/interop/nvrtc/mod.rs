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
