//! Runs one set of tests on either a GPU or the simulator.
//!
//! A test target sets `harness = false` and calls [`main`]:
//!
//! ```no_run
//! use cuda_harness::{TestResult, cuda_test};
//!
//! #[cuda_test]
//! fn a_context_opens() -> TestResult {
//!     cuda_driver::Context::primary(0)?;
//!     Ok(())
//! }
//!
//! #[cuda_test(configure(|machine| machine.devices = 3))]
//! fn every_device_is_counted() -> TestResult {
//!     assert_eq!(cuda_driver::Device::count()?, 3);
//!     Ok(())
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     cuda_harness::main()
//! }
//! ```
//!
//! The attribute's arguments are the methods of [`Test`]. Tests always run in a child process:
//!
//! - On the simulator each has its own, and they run in parallel. Afterwards, any finding or leak
//!   that the test has not taken (`cuda_sim::take_findings`, [`take_leaks`]) fails it.
//! - On a GPU a context takes a second to start, so they run one after another in a worker that
//!   keeps it open. The worker is replaced after a crash, a time-out or a fault.

mod backend;
mod child;
mod files;
mod libraries;
mod logs;
mod process;
mod runner;
mod test;
mod worker;

use std::process::ExitCode;

pub use backend::{in_check_mode, install, on_gpu, on_simulator, sys, under_sanitizer};
pub use child::{child, output};
pub use cuda_harness_macros::{cuda_test, entry};
pub use files::{artifact, library, workspace_root};
pub use libraries::{NCCL_ON_LOOPBACK, meet, stand_ins, start_ranks};
pub use logs::{take_check_notes, take_logs};
pub use test::{Test, TestResult, missing, skip};
pub use worker::take_leaks;
#[doc(hidden)]
pub use {child::Entry, inventory::submit, test::NotChecked, test::Outcome};

/// Runs the registered tests, taking the usual arguments of a test binary.
#[must_use]
pub fn main() -> ExitCode {
    let result = match process::role().as_deref() {
        None => return runner::main(),
        Some(worker::SHARED) => worker::main(true),
        Some(worker::SINGLE) => worker::main(false),
        Some(entry) => child::main(entry),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {}", test::describe(&*error));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
