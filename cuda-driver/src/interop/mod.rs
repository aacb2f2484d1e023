//! Other libraries: exchanging device memory by the common C protocols, and calling NVIDIA's own.
//!
//! `cublas` and `nccl` use only the public API. `tests/headers` builds them outside this crate, against the real headers.

#[cfg(feature = "arrow")]
pub mod arrow;
#[cfg(feature = "cublas")]
pub mod cublas;
#[cfg(feature = "dlpack")]
pub mod dlpack;
#[cfg(feature = "nccl")]
pub mod nccl;
#[cfg(feature = "nvrtc")]
pub mod nvrtc;
#[cfg(any(feature = "arrow", feature = "dlpack"))]
mod protocols;
