//! The behaviour suite, which runs on a GPU and on the simulator. One module for each subject.

mod batches;
mod bounded;
mod common;
mod contexts;
mod doctor;
mod drops;
mod failed_marks;
mod foreign_memory;
mod futures;
mod graphs;
mod green_contexts;
mod held;
mod launches;
mod loading;
mod memory;
mod mix;
mod modules;
mod ordering;
mod peers;
mod pinned;
mod random;
mod sanitizer;
mod stalls;
mod streams;
mod transfers;
mod waits;

fn main() -> std::process::ExitCode {
    cuda_harness::main()
}
