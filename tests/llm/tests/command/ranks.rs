//! When one of two ranks ends early. Both have the same standard error, so the end of that shows that both have gone.

use std::fs;
use std::io::Read;
use std::process::{Child, Stdio};

use cuda_harness::{TestResult, cuda_test};

use crate::common::assert_says;
use crate::program::Program;

/// Gives the first rank, once it has begun a long answer.
fn start(program: &Program) -> TestResult<Child> {
    let mut command = program.local()?;
    command.args(["--devices=0,0", "--tokens=500", "a"]);
    let mut first = (command.stdout(Stdio::piped()).stderr(Stdio::piped())).spawn()?;
    first.stdout.as_mut().unwrap().read_exact(&mut [0])?;
    Ok(first)
}

fn assert_both_end(first: Child, why: &str) -> TestResult {
    let output = first.wait_with_output()?;
    assert!(!output.status.success());
    assert_says(&String::from_utf8_lossy(&output.stderr), &[why]);
    Ok(())
}

#[cuda_test(timeout(90))]
fn both_end_when_nobody_reads_the_answer() -> TestResult {
    let program = Program::new()?;
    let mut first = start(&program)?;
    first.stdout = None;
    assert_both_end(first, "cannot print the answer")
}

#[cuda_test(timeout(90))]
fn both_end_when_the_first_is_killed() -> TestResult {
    let program = Program::new()?;
    let mut first = start(&program)?;
    first.kill()?;
    assert_both_end(first, "")
}

#[cuda_test(timeout(90))]
fn both_end_when_the_second_is_killed() -> TestResult {
    let program = Program::new()?;
    let first = start(&program)?;
    let parent = format!("\nPPid:\t{}\n", first.id());
    let second = fs::read_dir("/proc")?.find_map(|entry| {
        let entry = entry.ok()?;
        let status = fs::read_to_string(entry.path().join("status")).ok()?;
        let id = entry.file_name().to_str()?.parse().ok();
        id.filter(|_| status.contains(&parent))
    });
    // SAFETY: the process is our program's.
    unsafe { libc::kill(second.ok_or("no second rank")?, libc::SIGKILL) };
    assert_both_end(first, "error: ")
}
