//! The behaviour suite, which runs on a GPU and on the simulator. One module for each subject.

mod batches;
mod bounded;
mod checking;
mod common;
mod contexts;
mod disjoint;
mod doctor;
mod drops;
mod failed_marks;
mod faults;
mod foreign_memory;
mod futures;
mod graphs;
mod green_contexts;
mod growable;
mod held;
mod indirect;
mod launches;
mod loading;
mod memory;
mod mix;
mod modules;
mod ordering;
mod partitions;
mod parts;
mod peers;
mod pinned;
#[cfg(unix)]
mod processes;
mod random;
mod sanitizer;
mod stalls;
mod streams;
mod transfers;
mod waits;
mod ways;

// They count calls, bytes, and places in a launch queue.
cuda_harness::not_checked!(bounded, held, stalls);

fn main() -> std::process::ExitCode {
    cuda_harness::main()
}
