//! The library inside other people's programs, tested against the real other side wherever that is installed.

mod arrow;
#[cfg(unix)]
mod c_side;
mod common;
mod cublas;
mod dlpack;
#[cfg(unix)]
mod programs;
mod recipes;

// Links the plug-in and the C side, which are otherwise only reached through C symbols.
use cuda_interop as _;

fn main() -> std::process::ExitCode {
    cuda_harness::main()
}
