//! The behaviour suite, which runs on a GPU and on the simulator. One module for each subject.

mod launches;
mod loading;
mod modules;

fn main() -> std::process::ExitCode {
    cuda_harness::main()
}
