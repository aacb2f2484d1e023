//! One module for each Rust block of each page, written by the build script.

include!(concat!(env!("OUT_DIR"), "/blocks.rs"));

fn kernels_can_run() -> bool {
    let by_nvcc = option_env!("CUDA_DRIVER_COMPILER").is_some_and(|name| name.contains("nvcc"));
    cuda_harness::on_gpu() || !by_nvcc
}

fn main() -> std::process::ExitCode {
    cuda_harness::main()
}
