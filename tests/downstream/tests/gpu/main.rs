//! Runs the crate's kernels and compares them with the CPU.

mod cost;
mod first_program;
#[cfg(any(clang, nvcc))]
mod linked;
mod members;
mod portable;
#[cfg(clang)]
mod prelude;
#[cfg(nvcc)]
mod toolkit;
#[cfg(nvcc)]
mod types;

use cuda_driver::{Context, Result, Stream};

/// NVIDIA's licence restricts translating nvcc's output, so the simulator is never given any.
fn portable_can_run() -> bool {
    cuda_harness::on_gpu() || !cfg!(only_nvcc)
}

/// Whether there is a GPU of at least this generation.
#[cfg(nvcc)]
fn has_gpu(major: u32) -> bool {
    let capability = || cuda_driver::Device::get(0)?.compute_capability();
    cuda_harness::on_gpu() && capability().is_ok_and(|capability| capability.major >= major)
}

fn start<K>(load: fn(&Context) -> Result<K>) -> Result<(Stream, K)> {
    let stream = Context::primary(0)?.create_stream()?;
    load(stream.context()).map(|kernels| (stream, kernels))
}

/// Stands in for `toolkit`, whose declarations are checked as it is built, with or without a GPU.
#[cfg(not(nvcc))]
#[cuda_harness::cuda_test]
fn kernels_are_built_by_nvcc() -> cuda_harness::TestResult {
    cuda_harness::missing("nvcc when it is built, which `cargo xtask toolkit` installs")
}

/// Stands in for the tests of what clang builds.
#[cfg(not(any(clang, only_nvcc)))]
#[cuda_harness::cuda_test]
fn kernels_are_built_by_clang() -> cuda_harness::TestResult {
    cuda_harness::missing("clang when it is built")
}

fn main() -> std::process::ExitCode {
    cuda_harness::main()
}
