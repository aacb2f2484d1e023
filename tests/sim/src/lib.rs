//! A simulated CUDA driver for tests.
//!
//! It is stricter than the hardware: work runs as late as the driver may run it, in a seeded
//! order, and races, bad accesses, stale handles and leaks are reported. There is one simulator
//! in a process, so tests that [`reset`] it must take turns. Fill a function table from
//! [`lookup`], or load `libcuda_sim.so` in place of the driver.

mod access;
mod api;
mod call;
mod capture;
mod config;
mod context;
mod control;
mod failure;
mod graph;
mod green;
mod memory;
mod past;
pub mod ptx;
mod queue;
mod report;
mod room;
mod schedule;
mod sharing;
mod state;
mod stream;
mod table;
mod work;

pub use config::Config;
pub use control::*;
pub use failure::Failure;
pub use report::{Counts, Finding, FindingKind, Leak, Usage};
