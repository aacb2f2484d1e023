//! Runs the crate's kernels and compares them with the CPU.

mod cost;
mod first_program;
mod members;
mod portable;
#[cfg(nvcc)]
mod toolkit;

use cuda_driver::{Context, Device, Result, Stream};

/// NVIDIA's licence restricts translating nvcc's output, so the simulator is never given any.
fn portable_can_run() -> bool {
    cuda_harness::on_gpu() || !cfg!(only_nvcc)
}

/// Whether there is a GPU of at least this generation.
fn has_gpu(major: u32) -> bool {
    let capability = || Device::get(0)?.compute_capability();
    cuda_harness::on_gpu() && capability().is_ok_and(|capability| capability.major >= major)
}

fn start<K>(load: fn(&Context) -> Result<K>) -> Result<(Stream, K)> {
    let stream = Context::primary(0)?.create_stream()?;
    load(stream.context()).map(|kernels| (stream, kernels))
}

#[cfg(not(nvcc))]
#[cuda_harness::cuda_test(when(|| has_gpu(8), "needs nvcc and compute capability 8.0"))]
fn kernels_built_by_nvcc_run() -> cuda_harness::TestResult {
    cuda_harness::skip("this was built without nvcc; `cargo xtask toolkit` installs it")
}

fn main() -> std::process::ExitCode {
    cuda_harness::main()
}
