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
mod tour;
mod work;

use std::ops::Range;

use cuda_driver::sys::CUresult;
use cuda_harness::{TestResult, cuda_test, in_check_mode, on_simulator, under_sanitizer};

use self::generate::generate;
use self::program::Program;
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
    with_addresses: usize,
    with_tables: usize,
    with_tensor_maps: usize,
    on_pages: usize,
    shrinks: usize,
    refused_shrinks: usize,
    imports: usize,
    cuts: usize,
    partition_streams: usize,
    /// The calls of `close` and `trim` that returned the injected failure.
    failed_releases: u64,
    /// The programs in which a failed release leaked, and said so.
    leaks: u64,
}

impl Tally {
    fn has_rare_steps(&self) -> bool {
        let launches = [
            self.with_addresses,
            self.with_tables,
            self.with_tensor_maps,
            self.on_pages,
        ];
        let others = [
            self.shrinks,
            self.refused_shrinks,
            self.imports,
            self.cuts,
            self.partition_streams,
        ];
        !launches.contains(&0) && !others.contains(&0)
    }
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
    ];
    assert!(chosen.is_some() || !varied.contains(&0) && tally.calls > 4 * tally.refusals);
    // A GPU may lack tensor maps and partitions, and only many programs are sure to have the rest.
    assert!(tally.programs < 1000 || !on_simulator() || tally.has_rare_steps());
    Ok(())
}

/// Runs a program with the trouble at each place in turn, until it ends before it gets there.
fn trouble_everywhere(
    runner: &mut Runner,
    program: &Program,
    trouble: impl Fn(u64) -> Trouble,
) -> TestResult {
    let mut place = 0;
    while runner.check(program, trouble(place))? {
        place += 1;
    }
    assert!(place > 10, "the trouble never came");
    Ok(())
}

fn run_with_trouble(seeds: Range<u64>, trouble: fn(u64, u64) -> Trouble) -> TestResult {
    let mut runner = Runner::new()?;
    for seed in chosen_seeds()?.unwrap_or(seeds) {
        trouble_everywhere(&mut runner, &generate(seed, 8, true), |place| {
            trouble(seed, place)
        })?;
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
    let is_slowed = under_sanitizer() || in_check_mode();
    run_plainly(0..if is_slowed { 100 } else { 2000 }, 30, true)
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

#[cuda_test(not_checked, simulator, timeout(300))]
fn programs_survive_the_failure_of_each_driver_call() -> TestResult {
    run_with_trouble(0..2, failure)
}

#[cuda_test(not_checked, simulator, long, timeout(3600))]
fn many_programs_survive_the_failure_of_each_driver_call() -> TestResult {
    run_with_trouble(2..120, failure)
}

#[cuda_test(simulator, timeout(300))]
fn programs_survive_a_fault_before_each_step() -> TestResult {
    run_with_trouble(0..30, |_, place| Trouble::Fault(place))
}

/// Runs each tour with each driver call failing with its code in turn.
fn run_tours(codes: [CUresult; 2]) -> TestResult {
    let (mut runner, tours) = (Runner::new()?, tour::tours());
    for program in &tours {
        runner.check(program, Trouble::None)?;
    }
    assert!(runner.tally.has_rare_steps(), "{:?}", runner.tally);
    std::iter::zip(&tours, codes).try_for_each(|(program, code)| {
        trouble_everywhere(&mut runner, program, |place| Trouble::Failure(place, code))
    })
}

#[cuda_test(not_checked, simulator, timeout(300))]
fn the_rarer_steps_survive_the_failure_of_each_driver_call() -> TestResult {
    run_tours([host::INJECTED, CUresult::CUDA_ERROR_OUT_OF_MEMORY])
}

/// Which failure leaks a context depends on the timing of the background threads, so the tests above seldom get here.
#[cuda_test(simulator, may_leak)]
fn programs_go_on_after_a_context_has_leaked() -> TestResult {
    std::mem::forget(cuda_driver::Context::primary(0)?);
    let mut runner = Runner::new()?;
    runner.has_leaked = true;
    for program in tour::tours() {
        runner.check(&program, Trouble::None)?;
    }
    assert!(runner.tally.compared > 0);
    Ok(())
}

#[cuda_test(not_checked, simulator, long, timeout(3600))]
fn the_rarer_steps_survive_the_other_kind_of_failure() -> TestResult {
    run_tours([CUresult::CUDA_ERROR_OUT_OF_MEMORY, host::INJECTED])
}
