//! The benchmark's command, on the simulator.

use std::process::{Command, ExitCode, Output};

use cuda_harness::{TestResult, cuda_test, library};

fn bench(arguments: &[&str]) -> TestResult<(bool, String, String)> {
    let Output {
        status,
        stdout,
        stderr,
    } = Command::new(env!("CARGO_BIN_EXE_cuda-bench"))
        .args(arguments)
        .env("CUDA_DRIVER_LIBRARY", library("cuda_sim")?)
        .env("CUDA_SIM_LOG", "1")
        .output()?;
    Ok((
        status.success(),
        String::from_utf8(stdout)?,
        String::from_utf8(stderr)?,
    ))
}

#[cuda_test(simulator)]
fn it_refuses_to_time_the_simulator() -> TestResult {
    let (succeeded, figures, messages) = bench(&[])?;
    assert!(
        !succeeded && figures.is_empty() && messages.contains("is the simulator"),
        "{messages}"
    );
    Ok(())
}

#[cuda_test(simulator)]
fn every_row_verifies_with_no_race_and_no_figure() -> TestResult {
    let (succeeded, figures, messages) = bench(&["--check"])?;
    assert!(
        succeeded && figures.is_empty() && messages.contains("pipeline"),
        "{messages}"
    );
    assert!(
        messages.lines().all(|line| line.ends_with(": verified")),
        "{messages}"
    );
    Ok(())
}

#[cuda_test(simulator)]
fn a_filter_that_matches_nothing_lists_the_rows() -> TestResult {
    let (succeeded, _, messages) = bench(&["--check", "no such row"])?;
    assert!(
        !succeeded && messages.contains("launch-4, launch-12"),
        "{messages}"
    );
    Ok(())
}

fn main() -> ExitCode {
    cuda_harness::main()
}
