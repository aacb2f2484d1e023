//! Checks the harness by running it on specimens, most of which ought to fail.
//!
//! The simulator's shared library stands in for a GPU's driver.

use std::process::{Command, ExitCode};
use std::{env, thread};

use cuda_driver::Context;
use cuda_harness::{TestResult, cuda_test, library, missing, skip, sys};
use libtest_mimic::{Arguments, Trial};

const SPECIMENS: &str = "CUDA_HARNESS_SPECIMENS";

#[cuda_test]
fn passes() -> TestResult {
    Context::primary(0)?.create_stream()?.synchronize()?;
    print!("process {}.", std::process::id());
    Ok(())
}

#[cuda_test]
fn passes_too() -> TestResult {
    passes()
}

#[cuda_test]
fn crashes() {
    std::process::abort();
}

#[cuda_test]
fn exits() {
    std::process::exit(0);
}

#[cuda_test(timeout(1))]
fn hangs() {
    loop {
        thread::park();
    }
}

#[cuda_test]
fn panics() {
    panic!("on purpose");
}

#[cuda_test]
fn errs() -> TestResult {
    Err("on purpose".into())
}

#[cuda_test(simulator)]
fn leaks() -> TestResult {
    std::mem::forget(Context::primary(0)?.create_stream()?);
    Ok(())
}

#[cuda_test(simulator, may_leak)]
fn leaks_on_purpose() -> TestResult {
    leaks()
}

#[cuda_test(simulator)]
fn uses_a_stale_handle() -> TestResult {
    let (context, query) = (Context::primary(0)?, sys().cuStreamQuery()?);
    let stale = cuda_sys::CUstream(std::ptr::without_provenance_mut(0x1230));
    // SAFETY: the simulator checks handles before it uses them.
    context.with_current(|| unsafe { query(stale) })?;
    Ok(())
}

#[cuda_test(gpu)]
fn wants_a_gpu() {}

#[cuda_test(two_devices)]
fn wants_two_devices() -> TestResult {
    assert_eq!(cuda_driver::Device::count()?, 2);
    Ok(())
}

#[cuda_test(when(|| false, "never"))]
fn wants_the_impossible() {}

#[cuda_test]
fn gives_up() -> TestResult {
    skip("no clusters")
}

#[cuda_test]
fn lacks_a_tool() -> TestResult {
    missing("nvcc")
}

/// Whether the run succeeded, and what it printed.
fn run(backend: &str, driver: impl AsRef<std::ffi::OsStr>, arguments: &[&str]) -> (bool, String) {
    outcome(specimens(backend, driver).args(arguments))
}

fn specimens(backend: &str, driver: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .envs([
            (SPECIMENS, "1"),
            ("CUDA_DRIVER_TEST", backend),
            ("CUDA_SIM_DEVICES", "1"),
        ])
        .env("CUDA_DRIVER_LIBRARY", driver)
        .env_remove("CI");
    command
}

fn outcome(command: &mut Command) -> (bool, String) {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.success(), text)
}

#[track_caller]
fn assert_verdicts(text: &str, verdict: &str, names: &[&str]) {
    for name in names {
        let line = text
            .lines()
            .find(|line| line.starts_with(&format!("test {name} ")));
        assert!(
            line.is_some_and(|line| line.ends_with(verdict)),
            "`{name}` is not {verdict}:\n{text}"
        );
    }
}

#[track_caller]
fn assert_common_verdicts(text: &str) {
    assert_verdicts(text, "ok", &["passes", "passes_too"]);
    assert_verdicts(
        text,
        "FAILED",
        &["crashes", "errs", "exits", "hangs", "panics"],
    );
    assert_verdicts(text, "ignored (no clusters)", &["gives_up"]);
    assert_verdicts(text, "ignored (needs nvcc)", &["lacks_a_tool"]);
    assert_verdicts(text, "ignored (never)", &["wants_the_impossible"]);
    assert!(
        text.contains("timed out after 1 s") && text.contains("error: on purpose"),
        "{text}"
    );
}

fn without_a_gpu_the_simulator_judges_each_test() {
    let (succeeded, text) = run("", "missing.so", &[]);
    assert!(
        !succeeded && text.contains("testing on the simulator"),
        "{text}"
    );
    assert_common_verdicts(&text);
    assert_verdicts(&text, "ok", &["leaks_on_purpose", "wants_two_devices"]);
    assert_verdicts(&text, "FAILED", &["leaks", "uses_a_stale_handle"]);
    assert_verdicts(&text, "ignored (needs a GPU)", &["wants_a_gpu"]);
    assert!(
        text.contains("leaked: ") && text.contains("StaleHandle"),
        "{text}"
    );
}

fn on_a_gpu_a_bad_test_does_not_hide_the_rest() {
    let (succeeded, text) = run("", library("cuda_sim").unwrap(), &[]);
    assert!(!succeeded && text.contains("testing on the GPU"), "{text}");
    assert_common_verdicts(&text);
    assert_verdicts(&text, "ok", &["wants_a_gpu"]);
    assert_verdicts(&text, "ignored (needs the simulator)", &["leaks"]);
    assert_verdicts(&text, "ignored (needs two GPUs)", &["wants_two_devices"]);
}

fn on_a_gpu_tests_share_a_process() {
    let (succeeded, text) = run(
        "gpu",
        library("cuda_sim").unwrap(),
        &["passes", "--nocapture"],
    );
    let processes: Vec<_> = text
        .lines()
        .filter(|line| line.starts_with("process "))
        .collect();
    assert!(
        succeeded && matches!(processes[..], [a, b] if a == b),
        "{text}"
    );
}

fn forcing_a_backend_that_is_not_there_fails() {
    for backend in ["gpu", "GPU"] {
        let (succeeded, text) = run(backend, "missing.so", &["passes"]);
        assert!(!succeeded && text.contains("CUDA_DRIVER_TEST"), "{text}");
    }
}

fn with_ci_set_a_missing_tool_fails_but_a_missing_gpu_does_not() {
    let (_, text) = outcome(specimens("sim", "missing.so").env("CI", "1"));
    assert!(text.contains("error: needs nvcc"), "{text}");
    assert_verdicts(&text, "FAILED", &["lacks_a_tool"]);
    assert_verdicts(&text, "ignored (needs a GPU)", &["wants_a_gpu"]);
    assert_verdicts(&text, "ignored (no clusters)", &["gives_up"]);
}

fn main() -> ExitCode {
    if env::var_os(SPECIMENS).is_some() {
        return cuda_harness::main();
    }
    macro_rules! trials {
        ($($name:ident,)*) => {
            vec![$(Trial::test(stringify!($name), || {
                $name();
                Ok(())
            })),*]
        };
    }
    let trials = trials![
        without_a_gpu_the_simulator_judges_each_test,
        on_a_gpu_a_bad_test_does_not_hide_the_rest,
        on_a_gpu_tests_share_a_process,
        forcing_a_backend_that_is_not_there_fails,
        with_ci_set_a_missing_tool_fails_but_a_missing_gpu_does_not,
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
