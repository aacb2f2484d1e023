//! The program `llm`, on a generated model whose tokens are letters.

#[path = "../common/mod.rs"]
mod common;
mod hub;
mod local;
mod program;
mod ranks;

fn main() -> std::process::ExitCode {
    cuda_harness::main()
}
