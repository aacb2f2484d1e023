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
//!
//! # Which compiler is used
//!
//! The first of these that exists, whatever its version:
//!
//! 1. `CUDA_DRIVER_COMPILER`, then `Kernels::compiler`. Each is a program, or `nvcc` or `clang` to search for only
//!    that, or `none`.
//! 2. The program in `NVCC` or `CUDACXX`, which may follow a wrapper: `ccache nvcc`.
//! 3. `bin/nvcc` under `CUDA_HOME`, `CUDA_PATH`, `CUDA_ROOT` or `CONDA_PREFIX`.
//! 4. `nvcc` in `PATH`.
//! 5. `bin/nvcc` under `/usr/local/cuda`, `/opt/cuda`, or the newest `/usr/local/cuda-*`.
//! 6. pip's nvcc: in `cuda-toolkit` under Cargo's home, the active virtual environment, the crate's `.venv`, or
//!    wherever `python3` imports from.
//! 7. `clang`, `clang++` or the newest `clang-N` in `PATH` that has the NVPTX back end.
//!
//! nvcc also needs a C++ compiler. Name one with the flag `-ccbin` (also in `NVCC_PREPEND_FLAGS`), `NVCC_CCBIN` or
//! `CUDAHOSTCXX`. Otherwise it is `CXX` or the target's cross compiler if nvcc accepts that, and else nvcc's own
//! choice. nvcc's path must have no `$`, quote or backtick in it.
//!
//! # What clang offers
//!
//! With no assembler at hand, only the usual instructions in `asm` are checked against the architecture. C and C++
//! standard headers work, and `cuda_runtime.h` is accepted and adds nothing. Every source gets:
//!
//! | Family | Names |
//! |---|---|
//! | Keywords | `__global__`, `__device__`, `__host__`, `__shared__`, `__constant__`, `__launch_bounds__`, `__align__`, `__forceinline__`, `__noinline__`, `__grid_constant__` |
//! | Types | `size_t`, `int8_t` to `uint64_t`, `dim3`, `float4` and the other vectors with `make_*`; `NULL`, `INT_MAX`, `M_PI` |
//! | Threads | `threadIdx` and its kin, `__syncthreads*`, `__syncwarp`, `__threadfence*`, `__shfl_*sync`, votes, `atomic*` |
//! | Intrinsics | Bit counts and casts, `__float2int_rn` and `__fadd_rn` with their kin, `__dp4a`, `__byte_perm`, `__ldg`, `__expf` and the other fast approximations, `clock64`, `__nanosleep`, `__trap` |
//! | C library | `printf`, `assert` (with glibc), `malloc`, `free`, `memcpy`, `memset` |
//! | Maths | `min`, `max`, `abs`, rounding, `sqrt`, `rsqrt`, `fma`, `exp`, `exp2`, `expm1`, `log`, `log2`, `log10`, `log1p`, `pow`, `cbrt`, `hypot`, `fmod`, `ldexp`, `sin`, `cos`, `sincos`, `tan`, `asin`, `acos`, `atan`, `atan2`, `sinh`, `cosh`, `tanh`, `erf` |
//!
//! The functions from `exp` on are this project's own, so their last bits differ from nvcc's. In `float` and `double`
//! they are within 4 ulp for every finite argument, and treat zeros, infinities and NaN as C does. `sin`, `cos` and
//! `tan` take a slower path from 2^17 in `float` and 2^31 in `double`. That path and `powf` compute in `double`, which
//! is slow on consumer GPUs.
//!
//! # Signatures
//!
//! PTX shows neither `const` nor whether 64 bits are a pointer. So the declarations that the kernels depend on are
//! compiled again, followed by templates that make the compiler spell out the type, size and alignment of each
//! parameter and variable, and the members of their structs. Namespaces, templates, overloads, typedefs and C linkage
//! all work. `#[link_name]` takes a symbol, a name such as `blas::scale<float, 4>` or `apply<negate>`, or for an
//! overload `fill(float*, int)`.
//!
//! Nothing outside a function can name a lambda or a struct that is defined in it, so a parameter that is or points at
//! one needs `#[unchecked_fields]`. C++ cannot name an `extern "C"` kernel that shares its name with another function.
//! The build warns of one, and it cannot be a `safe fn`. A kernel may exist on some architectures only, but its
//! parameters must be the same on all that have it.
//!
//! The signature file also records what each kernel's code does, for each architecture.
//!
//! # Rebuilding
//!
//! Cargo runs the script again when a source, any header it includes, the compiler or one of the variables above
//! changes. Only the sources whose preprocessed text, settings or compiler differ are then compiled, in parallel
//! within Cargo's `-j`. Cargo does not notice a new header that hides one later in the include path; touch the source
//! then. After three seconds, a build names each file on the terminal as it goes; `CARGO_TERM_QUIET=true` stops that.
//!
//! # Limits
//!
//! Sources and PTX may have any line endings and a byte-order mark, and be UTF-8, Latin-1 or UTF-16 (headers cannot be
//! UTF-16).
//!
//! | What | At most |
//! |---|---|
//! | A source, PTX or signature file | 1 GiB |
//! | Nested braces in PTX | 1024 |
//! | Levels of pointer and array in one type | 32 |
//! | Members in one parameter's type, nested ones included | 16,384, and 32 deep; more need `#[unchecked_fields]` |
//! | Names tried as the members of one source's structs | 4096; a struct with others needs `#[unchecked_fields]` |
//! | Nesting in a mangled name | 256; a deeper kernel is known only by its symbol |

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
