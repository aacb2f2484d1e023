//! Seeded random programs, compared with a model in which every call has finished when it returns.
//!
//! A program must give the model's bytes, be refused and block only where the documentation says so, run each release
//! closure once, and leave no race, no leak and no change to its threads. One that fails is printed, and on the
//! simulator cut down to the steps that matter. `CUDA_DRIVER_TEST_PROGRAMS=70..71` chooses the seeds.

mod arguments;
mod claims;
mod copies;
mod footprint;
mod generate;
mod graphs;
mod handles;
mod host;
mod machine;
mod mapped;
mod model;
mod program;
mod runner;
mod work;

use std::ops::Range;

use cuda_driver::sys::CUresult;
use cuda_harness::{TestResult, cuda_test, on_simulator, under_sanitizer};

use self::generate::generate;
use self::runner::Runner;

/// The error says how the library strayed from the model.
type Check<T = ()> = Result<T, String>;

/// What the simulator does to a program.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Trouble {
    None,
    /// After this many driver calls, one fails with this status.
    Failure(u64, CUresult),
    /// After this many steps, every device faults.
    Fault(u64),
}

/// How much the programs did, which shows that they were not all skipped or refused.
#[derive(Debug, Default)]
struct Tally {
    programs: u64,
    steps: u64,
    calls: u64,
    refusals: u64,
    /// The steps that were checked not to wait for the GPU.
    watched: u64,
    compared: usize,
    replays: usize,
    updates: usize,
    host_replays: usize,
    /// The launches with addresses, tables, tensor maps and disjoint views.
    arguments: [usize; 4],
    shrinks: usize,
    refused_shrinks: usize,
    imports: usize,
    cuts: usize,
    partition_streams: usize,
    /// The programs in which a failed release logged a leak.
    leaks: u64,
}

fn chosen_seeds() -> TestResult<Option<Range<u64>>> {
    let Ok(text) = std::env::var("CUDA_DRIVER_TEST_PROGRAMS") else {
        return Ok(None);
    };
    let ends = text
        .split_once("..")
        .and_then(|(start, end)| start.parse().ok().zip(end.parse().ok()));
    let (start, end) =
        ends.ok_or("CUDA_DRIVER_TEST_PROGRAMS must be a range of seeds, such as 70..71")?;
    Ok(Some(start..end))
}

fn run_plainly(seeds: Range<u64>, length: usize, branching: bool) -> TestResult {
    let (mut runner, chosen) = (Runner::new()?, chosen_seeds()?);
    for seed in chosen.clone().unwrap_or(seeds) {
        runner.check(&generate(seed, length, branching), Trouble::None)?;
    }
    let tally = &runner.tally;
    println!("{tally:?}");
    let varied = [
        tally.compared,
        tally.replays,
        tally.updates,
        tally.host_replays,
        tally.shrinks,
        tally.imports,
        tally.cuts,
    ]
    .iter()
    .chain(&tally.arguments[..2])
    .all(|count| *count > 0);
    // A GPU may lack tensor maps and partitions, and only many programs are sure to meet the rest.
    let rare = [tally.refused_shrinks, tally.partition_streams];
    assert!(
        tally.programs < 1000
            || !on_simulator()
            || chosen.is_some()
            || !(rare.contains(&0) || tally.arguments.contains(&0))
    );
    assert!(chosen.is_some() || varied && tally.calls > 4 * tally.refusals);
    Ok(())
}

/// Runs each program with the trouble at each place in turn, until it ends before it gets there.
fn run_with_trouble(seeds: Range<u64>, trouble: fn(u64, u64) -> Trouble) -> TestResult {
    let mut runner = Runner::new()?;
    for seed in chosen_seeds()?.unwrap_or(seeds) {
        let (program, mut place) = (generate(seed, 12, true), 0);
        while runner.check(&program, trouble(seed, place))? {
            place += 1;
        }
        assert!(place > 10, "the trouble never came");
    }
    println!("{:?}", runner.tally);
    Ok(())
}

fn failure(seed: u64, place: u64) -> Trouble {
    // Running out of memory takes other paths: the library trims and tries again.
    let codes = [
        host::INJECTED,
        host::INJECTED,
        CUresult::CUDA_ERROR_OUT_OF_MEMORY,
    ];
    Trouble::Failure(place, codes[seed as usize % codes.len()])
}

#[cuda_test(branching, timeout(300))]
fn programs_give_the_bytes_of_running_each_call_at_once() -> TestResult {
    run_plainly(0..if under_sanitizer() { 100 } else { 2000 }, 30, true)
}

/// compute-sanitizer can only track stream-ordered races in these.
#[cuda_test(timeout(300))]
fn programs_whose_graphs_are_chains_give_the_bytes_of_running_each_call_at_once() -> TestResult {
    run_plainly(0..100, 30, false)
}

#[cuda_test(branching, timeout(300))]
fn long_programs_give_the_bytes_of_running_each_call_at_once() -> TestResult {
    run_plainly(0..if on_simulator() { 100 } else { 20 }, 300, true)
}

#[cuda_test(branching, long, timeout(3600))]
fn a_hundred_thousand_programs_give_the_bytes_of_running_each_call_at_once() -> TestResult {
    run_plainly(2000..102_000, 30, true)
}

#[cuda_test(simulator, timeout(300))]
fn programs_survive_the_failure_of_each_driver_call() -> TestResult {
    run_with_trouble(0..4, failure)
}

#[cuda_test(simulator, long, timeout(3600))]
fn many_programs_survive_the_failure_of_each_driver_call() -> TestResult {
    run_with_trouble(4..200, failure)
}

#[cuda_test(simulator, timeout(300))]
fn programs_survive_a_fault_before_each_step() -> TestResult {
    run_with_trouble(0..30, |_, place| Trouble::Fault(place))
}
