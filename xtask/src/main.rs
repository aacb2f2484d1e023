//! Development tasks, run as `cargo xtask <task>`. Each has its own module.

#[cfg(feature = "public-api")]
mod api;
mod bench;
#[cfg(feature = "bindgen")]
mod bindings;
mod bundle;
mod ci;
mod imports;
mod install;
mod kernels;
mod toolkit;

use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail, ensure};

const USAGE: &str = "usage: cargo xtask <task> [options]

tasks:
    api         rewrite the snapshots of the public API, or --check them
    bench       time the safe API beside the bare driver and cudarc, or --publish the figures
    bindings    regenerate the driver bindings, or --check them
    bundle      pack tests, examples and benchmarks for a GPU machine without Rust
    ci          run every check that needs no GPU
    imports     check that no files of a published crate import each other in a circle
    install     run the README's program in a new crate, from git and from the packages
    kernels     rebuild the committed PTX with clang, or --check it
    toolkit     install the pinned nvcc under target/ and print its path
";

/// The packages that are published, and so have to build everywhere.
const PUBLISHED: [&str; 5] = [
    "libcuda-sys",
    "cuda-driver",
    "cuda-driver-macros",
    "cuda-driver-build",
    "cuda-driver-image",
];

fn main() -> ExitCode {
    let Err(error) = dispatch() else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn dispatch() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let Some((task, args)) = args.split_first() else {
        bail!("no task given\n\n{USAGE}");
    };
    match task.as_str() {
        #[cfg(feature = "public-api")]
        "api" => api::run(args),
        #[cfg(not(feature = "public-api"))]
        "api" => rerun_with("public-api", task, args),
        "bench" => bench::run(args),
        #[cfg(feature = "bindgen")]
        "bindings" => bindings::run(args),
        #[cfg(not(feature = "bindgen"))]
        "bindings" => rerun_with("bindgen", task, args),
        "bundle" => bundle::run(args),
        "ci" => ci::run(args),
        "imports" => imports::run(args),
        "install" => install::run(args),
        "kernels" => kernels::run(args),
        "toolkit" => toolkit::run(args),
        "help" | "--help" | "-h" => {
            print!("{USAGE}");
            Ok(())
        }
        _ => bail!("unknown task `{task}`\n\n{USAGE}"),
    }
}

/// Runs a task in a build of xtask that has `feature`, which the other tasks need not wait for.
#[cfg(not(all(feature = "bindgen", feature = "public-api")))]
fn rerun_with(feature: &str, task: &str, args: &[String]) -> Result<()> {
    let status = cargo()
        .current_dir(std::env::current_dir()?)
        .args(["run", "--quiet", "--package=xtask", "--features", feature])
        .args(["--", task])
        .args(args)
        .status()
        .context("cannot start cargo")?;
    std::process::exit(status.code().unwrap_or(1))
}

/// The root of the workspace.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("xtask lies in the workspace's root")
}

/// The options that have cargo pick the published packages.
fn published() -> [String; PUBLISHED.len()] {
    PUBLISHED.map(|name| format!("--package={name}"))
}

/// The cargo that started this task, set to run in the workspace's root.
fn cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(root());
    command
}

/// Runs a command and fails unless it succeeds.
fn run(command: &mut Command) -> Result<()> {
    let status = command
        .status()
        .with_context(|| format!("cannot start {command:?}"))?;
    ensure!(status.success(), "{command:?} failed ({status})");
    Ok(())
}

/// Runs a command and returns its standard output. Its standard error is passed on.
fn output(command: &mut Command) -> Result<String> {
    let output = command
        .stderr(std::process::Stdio::inherit())
        .output()
        .with_context(|| format!("cannot start {command:?}"))?;
    let status = output.status;
    ensure!(status.success(), "{command:?} failed ({status})");
    String::from_utf8(output.stdout).with_context(|| format!("{command:?} did not print UTF-8"))
}
