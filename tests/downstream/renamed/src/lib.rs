//! The macros work where the dependency is renamed. That this compiles is the test.

pub use gpu as cuda_driver;
use gpu::{Param, View, kernels};

/// A struct with device memory.
#[derive(Debug, Param)]
#[repr(C)]
pub struct Job<'a> {
    /// The input.
    pub from: View<'a, f32>,
}

#[kernels(Kernels)]
unsafe extern "C" {
    /// A kernel.
    #[launch(threads = n)]
    pub safe fn run(#[len(to)] n: u32, job: Job<'_>, to: &mut [f32]);
}

#[gpu::functions(Functions, library = "libexample.so")]
unsafe extern "C" {
    /// A function.
    pub safe fn queue(x: &[f32], #[stream] stream: gpu::sys::CUstream);
}
