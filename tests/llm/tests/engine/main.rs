//! The engine, on generated models. On the simulator cuBLAS and NCCL are stand-ins.

mod answers;
#[path = "../common/mod.rs"]
mod common;
mod files;
mod pytorch;
mod ranks;
mod rig;

fn main() -> std::process::ExitCode {
    cuda_harness::main()
}
