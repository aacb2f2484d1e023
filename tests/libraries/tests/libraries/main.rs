//! Declared C functions, handles, cuBLAS and NCCL. On the simulator the last two are stand-ins.

mod common;
mod cublas;
#[cfg(cxx)]
mod functions;
#[cfg(cxx)]
mod handles;
#[cfg(nvcc)]
mod launchers;
mod loading;
mod nccl;
mod ranks;

#[cfg(not(all(cxx, nvcc)))]
#[cuda_harness::cuda_test]
fn the_sources_are_built() -> cuda_harness::TestResult {
    cuda_harness::missing(if cfg!(cxx) { "nvcc" } else { "a C++ compiler" })
}

fn main() -> std::process::ExitCode {
    cuda_harness::main()
}
