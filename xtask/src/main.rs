//! Development tasks, run as `cargo xtask <task>`. Each has its own module.

#[cfg(feature = "public-api")]
mod api;
mod bench;
#[cfg(feature = "bindgen")]
mod bindings;
mod bundle;
mod ci;
mod headers;
mod imports;
mod install;
mod kernels;
mod toolkit;

use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use clap::Parser;

/// Development tasks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Rewrite the snapshots of the public API, or --check them
    #[cfg(feature = "public-api")]
    Api(api::Options),
    /// Rewrite the snapshots of the public API, or --check them
    #[cfg(not(feature = "public-api"))]
    Api(Rerun),
    /// Time the safe API beside the bare driver and cudarc, or --publish the figures
    Bench(bench::Options),
    /// Regenerate the driver bindings, or --check them
    #[cfg(feature = "bindgen")]
    Bindings(bindings::Options),
    /// Regenerate the driver bindings, or --check them
    #[cfg(not(feature = "bindgen"))]
    Bindings(Rerun),
    /// Pack tests, examples and benchmarks for a GPU machine without Rust
    Bundle(bundle::Options),
    /// Run every check that needs no GPU
    Ci(ci::Options),
    /// Check the declarations of cuBLAS and NCCL against NVIDIA's headers
    Headers,
    /// Check that no files of a published crate import each other in a circle
    Imports,
    /// Run the README's program in a new crate, from git and from the packages
    Install,
    /// Rebuild the committed PTX with clang, or --check it
    Kernels(kernels::Options),
    /// Install the pinned nvcc under target/ and print its path
    Toolkit,
}

/// The packages that are published, and so have to build everywhere.
const PUBLISHED: [&str; 5] = [
    "libcuda-sys",
    "cuda-driver",
    "cuda-driver-macros",
    "cuda-driver-build",
    "cuda-driver-image",
];

fn main() -> ExitCode {
    let Err(error) = dispatch(Task::parse()) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn dispatch(task: Task) -> Result<()> {
    match task {
        #[cfg(feature = "public-api")]
        Task::Api(options) => api::run(&options),
        #[cfg(not(feature = "public-api"))]
        Task::Api(rerun) => rerun.with("public-api", "api"),
        Task::Bench(options) => bench::run(&options),
        #[cfg(feature = "bindgen")]
        Task::Bindings(options) => bindings::run(options),
        #[cfg(not(feature = "bindgen"))]
        Task::Bindings(rerun) => rerun.with("bindgen", "bindings"),
        Task::Bundle(options) => bundle::run(&options),
        Task::Ci(options) => ci::run(&options),
        Task::Headers => headers::run(),
        Task::Imports => imports::run(),
        Task::Install => install::run(),
        Task::Kernels(options) => kernels::run(&options),
        Task::Toolkit => toolkit::run(),
    }
}

/// The unread options of a task that this build of xtask lacks, so that the other tasks need not
/// wait for its dependencies.
#[cfg(not(all(feature = "bindgen", feature = "public-api")))]
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
struct Rerun {
    #[arg(allow_hyphen_values = true)]
    options: Vec<std::ffi::OsString>,
}

#[cfg(not(all(feature = "bindgen", feature = "public-api")))]
impl Rerun {
    /// Runs the task in a build that has `feature`.
    fn with(self, feature: &str, task: &str) -> Result<()> {
        let status = cargo()
            .current_dir(std::env::current_dir()?)
            .args(["run", "--quiet", "--package=xtask", "--features", feature])
            .args(["--", task])
            .args(self.options)
            .status()
            .context("cannot start cargo")?;
        std::process::exit(status.code().unwrap_or(1))
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn is_accepted(line: &str) -> bool {
        Task::try_parse_from(["xtask"].into_iter().chain(line.split(' '))).is_ok()
    }

    #[test]
    fn the_documented_options_are_accepted() {
        for line in [
            "api --check",
            "api --accept",
            "bench launch copy --json a.json",
            "bench --check launch",
            "bench --publish a.json",
            "bench --build-time",
            "bench --build-time --publish",
            "bindings --check --include a --accept A --accept B --exports",
            "bindings --library libcuda.so",
            "bundle -p cuda-suite --package cuda-driver",
            "ci --toolchain a oldest docs.rs",
            "kernels a.cu --check b.cu",
        ] {
            assert!(is_accepted(line), "{line}");
        }
    }

    #[test]
    fn options_that_make_no_sense_are_refused() {
        for line in [
            "bench --build-time launch",
            "bench --publish a.json --check",
            "ci no-such-check",
            "install now",
        ] {
            assert!(!is_accepted(line), "{line}");
        }
    }
}
