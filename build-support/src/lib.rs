//! Builds CUDA kernels from a build script.

mod error;
#[doc(hidden)]
pub mod image;

pub use error::{Error, Result};
