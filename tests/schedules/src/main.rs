//! The real ordering code under many thread schedules, on the simulator. Run it with `cargo xtask ci schedules`.
//!
//! Built with `--cfg shuttle`, the library takes its locks and atomics from shuttle, which may switch threads at
//! each of them and at each driver call. Every schedule must give the right values, with no race, leak or deadlock.

#[cfg(shuttle)]
mod captures;
#[cfg(shuttle)]
mod explore;
#[cfg(shuttle)]
mod replays;
#[cfg(shuttle)]
mod streams;
#[cfg(shuttle)]
mod views;

#[cfg(not(shuttle))]
#[test]
#[ignore = "needs `--cfg shuttle`; run `cargo xtask ci schedules`"]
fn thread_schedules() {
    panic!("run `cargo xtask ci schedules`");
}
