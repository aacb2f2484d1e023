//! Runs twenty planted bugs in check mode and under compute-sanitizer, says how many each catches, and times a decode
//! step under each. It uses the GPU with `CUDA_DRIVER_TEST=gpu`, and otherwise the simulator, where there is no sanitizer.
//!
//! It fails if check mode misses a bug, either tool objects to a correct kernel, or either misses the control.

mod bugs;
mod decode;

use std::collections::BTreeMap;
use std::process::{Command, ExitCode};
use std::{env, thread};

use cuda_driver::{Context, Stream};
use cuda_harness::{TestResult, install, on_simulator};

use self::bugs::{ALL, Bench};

/// How many processes share the bugs for each tool. One that has lost its context is replaced.
const WORKERS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tool {
    None,
    CheckMode,
    Sanitizer,
}

/// By kernel, what was said of its bug, if anything.
type Findings = BTreeMap<&'static str, Option<String>>;

fn main() -> ExitCode {
    let arguments = Vec::from_iter(env::args().skip(1));
    let outcome = match arguments.split_first() {
        None => compare(),
        Some((role, kernels)) if role == "bugs" => run_bugs(kernels),
        Some((role, [])) if role == "step" => run_step(),
        Some(_) => Err("usage: cuda-planted [bugs KERNEL... | step]".into()),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn open() -> TestResult<Stream> {
    install()?;
    Ok(Context::primary(0)?.create_stream()?)
}

/// Prints a line for each bug, up to one that ends the context.
fn run_bugs(kernels: &[String]) -> TestResult {
    let bench = Bench::new(open()?)?;
    for kernel in kernels {
        let bug = ALL.iter().find(|bug| bug.kernel == kernel);
        let launch = bug
            .ok_or_else(|| format!("there is no kernel `{kernel}`"))?
            .launch;
        let run = |bug| launch(&bench, bug).and_then(|()| bench.stream.synchronize());
        run(0).map_err(|error| format!("a false alarm: {error}"))?;
        let error = run(1).err();
        println!(
            "ran {kernel}:{}",
            error.as_ref().map(ToString::to_string).unwrap_or_default()
        );
        if error.is_some_and(|error| error.is_fatal()) {
            break;
        }
    }
    Ok(())
}

fn run_step() -> TestResult {
    let [first, later] = decode::time(&open()?, on_simulator())?;
    println!("took {} {}", first.as_secs_f64(), later.as_secs_f64());
    Ok(())
}

/// What this program prints when it is run with `arguments` under `tool`.
fn output(tool: Tool, arguments: &[&str]) -> Result<String, String> {
    let program = env::current_exe().map_err(|error| error.to_string())?;
    let mut command = Command::new(&program);
    if tool == Tool::Sanitizer {
        command = Command::new("compute-sanitizer");
        command
            .args([
                "--tool",
                "memcheck",
                "--report-api-errors",
                "no",
                "--show-backtrace",
                "no",
            ])
            .arg(&program);
    }
    let check = if tool == Tool::CheckMode { "1" } else { "0" };
    let output = command
        .args(arguments)
        .env("CUDA_DRIVER_CHECK", check)
        .output();
    let output = output.map_err(|error| format!("cannot start {command:?}: {error}"))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    match output.status.success() {
        true => Ok(text),
        false => Err(format!("{command:?} failed ({}):\n{text}", output.status)),
    }
}

fn find(tool: Tool, mut kernels: Vec<&'static str>) -> Result<Findings, String> {
    let mut findings = Findings::new();
    while !kernels.is_empty() {
        let (text, before) = (
            output(tool, &[&["bugs"], &kernels[..]].concat())?,
            kernels.len(),
        );
        kernels.retain(|kernel| {
            let start = format!("ran {kernel}:");
            let Some(error) = text.lines().find_map(|line| line.strip_prefix(&start)) else {
                return true;
            };
            let finding = match tool {
                Tool::Sanitizer => text
                    .lines()
                    .find(|line| line.starts_with("=====") && line.contains(kernel)),
                _ => Some(error).filter(|it| it.starts_with(&format!("cannot launch `{kernel}`"))),
            };
            findings.insert(kernel, finding.map(str::to_owned));
            false
        });
        if kernels.len() == before {
            return Err(format!("no bug was run:\n{text}"));
        }
    }
    Ok(findings)
}

fn find_all(tool: Tool) -> Result<Findings, String> {
    let share = |worker| {
        Vec::from_iter(
            ALL.iter()
                .skip(worker)
                .step_by(WORKERS)
                .map(|bug| bug.kernel),
        )
    };
    let workers = (0..WORKERS)
        .map(share)
        .map(|kernels| thread::spawn(move || find(tool, kernels)));
    let mut all = Findings::new();
    for worker in Vec::from_iter(workers) {
        all.extend(worker.join().expect("a worker does not panic")?);
    }
    Ok(all)
}

/// The seconds of the first step and of a later one.
fn time_step(tool: Tool) -> TestResult<[f64; 2]> {
    let text = output(tool, &["step"])?;
    let times = text
        .lines()
        .find_map(|line| line.strip_prefix("took ")?.split_once(' '));
    let (first, later) = times.ok_or_else(|| format!("no times in:\n{text}"))?;
    Ok([first.parse()?, later.parse()?])
}

fn compare() -> TestResult {
    let mut tools = vec![(Tool::CheckMode, "check mode")];
    match on_simulator() {
        true => println!("running on the simulator, whose times mean nothing"),
        false => tools.push((Tool::Sanitizer, "compute-sanitizer")),
    }
    let searches = Vec::from_iter(
        tools
            .iter()
            .map(|&(tool, _)| thread::spawn(move || find_all(tool))),
    );
    let mut problems = Vec::new();
    for (search, &(tool, name)) in searches.into_iter().zip(&tools) {
        match search.join().expect("a search does not panic") {
            Ok(findings) => problems.extend(report(tool, name, &findings)),
            Err(problem) => problems.push(problem),
        }
    }
    // One at a time, so that each has the GPU to itself.
    let plain = time_step(Tool::None)?;
    println!(
        "\na decode step: {:.2} ms, and the first {:.2} ms",
        plain[1] * 1e3,
        plain[0] * 1e3
    );
    for (tool, name) in tools {
        let [first, later] = time_step(tool)?;
        let (slowdown, first, later) = (later / plain[1], first * 1e3, later * 1e3);
        println!(
            "test result: {name} slows it {slowdown:.1} times: {later:.2} ms, and the first {first:.2} ms"
        );
    }
    problems
        .is_empty()
        .then_some(())
        .ok_or_else(|| problems.join("\n").into())
}

/// Prints what a tool has found, and returns what is wrong with that.
fn report(tool: Tool, name: &str, findings: &Findings) -> Option<String> {
    println!("\n{name}:");
    for bug in &ALL {
        let finding = findings[bug.kernel].as_deref().unwrap_or("missed");
        println!("  {:<19}{:<39}{finding}", bug.kernel, bug.mistake);
    }
    let (control, planted) = ALL.split_last().expect("there are bugs");
    let caught = planted
        .iter()
        .filter(|bug| findings[bug.kernel].is_some())
        .count();
    println!("test result: {name} catches {caught} of {}", planted.len());
    let is_short =
        findings[control.kernel].is_none() || tool == Tool::CheckMode && caught < planted.len();
    is_short.then(|| format!("{name} has missed what it must catch"))
}
