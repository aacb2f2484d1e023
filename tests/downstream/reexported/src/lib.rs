//! The macros work where another crate re-exports the library. That this compiles is the test.

use engine::cuda_driver::{Param, kernels};

/// The macro is named by its path, which tells where the library is.
#[derive(Debug, engine::cuda_driver::Param)]
#[repr(C)]
pub struct Job<'a> {
    /// The input.
    pub from: engine::cuda_driver::View<'a, f32>,
}

#[engine::cuda_driver::kernels(ByPath)]
unsafe extern "C" {
    /// A kernel.
    #[launch(threads = n)]
    pub safe fn run(#[len(to)] n: u32, job: Job<'_>, to: &mut [f32]);
}

/// The macro is imported, so it is told.
#[derive(Debug, Param)]
#[param(crate = engine::cuda_driver)]
#[repr(C)]
pub struct Scale(pub f32);

#[kernels(Told, crate = engine::cuda_driver)]
unsafe extern "C" {
    /// A kernel.
    pub fn scale(by: Scale, x: &mut [f32]);
}
