//! The child process: runs the tests that it is told to, and checks what each leaves behind.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{io, thread};

use cuda_sim::Leak;

use crate::backend::{OpenContext, install, on_simulator};
use crate::process::Verdict;
use crate::test::{Skip, describe};
use crate::{Test, TestResult, logs, skip};

/// The role of a worker that runs many tests on a GPU.
pub(crate) const SHARED: &str = "shared worker";
/// The role of a worker that runs one test.
pub(crate) const SINGLE: &str = "single worker";

const STACK_BYTES: usize = 8 << 20;

static LEAKS_TAKEN: AtomicBool = AtomicBool::new(false);

/// An error ends the process, so that the next test gets a fresh one.
pub(crate) fn main(is_shared: bool) -> TestResult {
    logs::install();
    let context = is_shared.then(OpenContext::new).transpose()?;
    let mut name = String::new();
    while io::stdin().read_line(&mut name)? > 0 {
        let test = inventory::iter::<Test>().find(|test| test.name() == name.trim_end());
        let test = test.ok_or_else(|| format!("there is no test `{name}`"))?;
        let mut verdict = run(test)?;
        if test.needs_driver && !left_nothing_behind(test)? {
            verdict = Verdict::Failed;
        }
        if let Some(context) = &context {
            let advice = "a test that does so on purpose needs `own_process`";
            (context.settle()).map_err(|why| format!("the context is broken ({why}); {advice}"))?;
        }
        println!("{verdict}");
        name.clear();
    }
    Ok(())
}

fn run(test: &'static Test) -> TestResult<Verdict> {
    if on_simulator() {
        cuda_sim::reset(test.machine()?);
    }
    if test.needs_driver {
        install()?;
    }
    logs::clear();
    let body = move || match (test.condition)() {
        true => (test.run)(),
        false => skip(test.unmet_reason),
    };
    // A new thread has no current context or capture mode left over from the last test.
    let thread = thread::Builder::new()
        .name(test.name().into())
        .stack_size(STACK_BYTES)
        .spawn(move || match body() {
            Ok(()) => Verdict::Passed,
            Err(error) if error.is::<Skip>() => Verdict::Skipped(error.to_string()),
            Err(error) => {
                eprintln!("error: {}", describe(&*error));
                Verdict::Failed
            }
        })?;
    Ok(thread.join().unwrap_or(Verdict::Failed))
}

/// Prints the simulator's findings and leaks, and tells whether there were none.
fn left_nothing_behind(test: &Test) -> TestResult<bool> {
    let leaks_expected = test.may_leak || LEAKS_TAKEN.load(Ordering::Relaxed);
    let mut leaks = take_leaks()?;
    if leaks_expected {
        leaks.clear();
    }
    let findings = on_simulator()
        .then(cuda_sim::take_findings)
        .unwrap_or_default();
    for finding in &findings {
        eprintln!("the simulator found: {finding}");
    }
    for leak in &leaks {
        eprintln!("leaked: {leak}");
    }
    Ok(findings.is_empty() && leaks.is_empty())
}

/// Lets all queued work and background releases finish, and returns what is still allocated,
/// which then no longer fails the test. On a GPU nothing is known to have leaked.
///
/// # Errors
///
/// If no driver is installed.
pub fn take_leaks() -> TestResult<Vec<Leak>> {
    LEAKS_TAKEN.store(true, Ordering::Relaxed);
    let driver = cuda_driver::Driver::get()?;
    if !on_simulator() {
        driver.flush()?;
        return Ok(Vec::new());
    }
    cuda_sim::take_failure();
    cuda_sim::resume();
    // Queued work can hold the last handle to something, and a release queues more work.
    for _ in 0..2 {
        cuda_sim::finish();
        driver.flush()?;
    }
    Ok(cuda_sim::leaks())
}
