//! Compiling at run time, with the real NVRTC. Only `running` needs a GPU: NVRTC's output never runs on the simulator.

mod cache;
mod checking;
mod common;
mod compiling;
mod finding;
mod kernels;
mod running;

fn main() -> std::process::ExitCode {
    cuda_harness::main()
}
