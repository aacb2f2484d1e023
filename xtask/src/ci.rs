//! Runs every check that needs no GPU, goes on after a failure, and ends with a summary.
//!
//! A check whose tool is missing is skipped, unless `CI` is set, which makes it fail.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::PossibleValuesParser;

use crate::{cargo, output, published, root};

/// The name of each check, and its target.
const PLATFORMS: [(&str, &str); 3] = [
    ("linux", "x86_64-unknown-linux-gnu"),
    ("aarch64", "aarch64-unknown-linux-gnu"),
    ("windows", "x86_64-pc-windows-msvc"),
];

/// The checks that are one cargo command, and its arguments.
const PLAIN: &[(&str, &str)] = &[
    ("rustfmt", "fmt --all --check"),
    (
        "clippy",
        "clippy --locked --workspace --all-targets --all-features -- -D warnings",
    ),
    (
        "minimal",
        "clippy -p cuda-driver --no-default-features -- -D warnings",
    ),
    // `compilers` tests the package that is left out.
    (
        "test",
        "test --workspace --exclude cuda-driver-build --no-fail-fast",
    ),
    ("generator", "test --package xtask --all-features"),
    ("bindings", "xtask bindings --check"),
    ("kernels", "xtask kernels --check"),
    ("api", "xtask api --check"),
    ("imports", "xtask imports"),
    ("headers", "xtask headers"),
    ("install", "xtask install"),
];

enum Outcome {
    Passed,
    Skipped(String),
}

type Check<'a> = (&'static str, Box<dyn Fn() -> Result<Outcome> + 'a>);

#[derive(clap::Args)]
pub struct Options {
    /// The Rust that `oldest` and the checks of platforms use
    #[arg(long, value_name = "FOLDER")]
    toolchain: Option<PathBuf>,
    /// Run only these checks
    #[arg(value_name = "CHECK", value_parser = names())]
    chosen: Vec<String>,
}

pub fn run(Options { toolchain, chosen }: &Options) -> Result<()> {
    let toolchain = toolchain.as_ref().map(std::path::absolute).transpose()?;
    let mut checks = checks(toolchain.as_deref());
    checks.retain(|(name, _)| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name));

    let may_skip = std::env::var_os("CI").is_none();
    let (mut summary, mut failures) = (String::new(), 0);
    for (name, check) in checks {
        println!("\n== {name}");
        let start = Instant::now();
        let verdict = verdict(check(), start, may_skip).unwrap_or_else(|error| {
            failures += 1;
            format!("FAILED: {error:#}")
        });
        summary += &format!("{name:14}{verdict}\n");
    }
    print!("\n== summary\n{summary}");
    ensure!(failures == 0, "{failures} of the checks failed");
    Ok(())
}

/// What the summary says of a check that has not failed.
fn verdict(outcome: Result<Outcome>, start: Instant, may_skip: bool) -> Result<String> {
    match outcome? {
        Outcome::Passed => Ok(format!("ok ({} s)", start.elapsed().as_secs())),
        Outcome::Skipped(reason) if may_skip => Ok(format!("skipped: {reason}")),
        Outcome::Skipped(reason) => bail!("{reason}, and with `CI` set no check is skipped"),
    }
}

fn checks(toolchain: Option<&Path>) -> Vec<Check<'_>> {
    let mut checks = Vec::<Check<'_>>::new();
    for &(name, arguments) in PLAIN {
        checks.push((name, Box::new(|| pass(&mut cargo_with(arguments)))));
    }
    checks.push(("ruff", Box::new(ruff)));
    checks.push(("rustdoc", Box::new(rustdoc)));
    checks.push(("docs.rs", Box::new(docs_rs)));
    checks.push(("schedules", Box::new(schedules)));
    checks.push(("checked", Box::new(checked)));
    checks.push(("llm", Box::new(llm)));
    checks.push(("address", Box::new(address_sanitizer)));
    checks.push(("exports", Box::new(exports)));
    checks.push(("compilers", Box::new(compilers)));
    checks.push(("oldest", Box::new(move || oldest(toolchain))));
    for (name, target) in PLATFORMS {
        checks.push((name, Box::new(move || type_check(toolchain, target))));
    }
    checks
}

fn names() -> PossibleValuesParser {
    PossibleValuesParser::new(checks(None).into_iter().map(|(name, _)| name))
}

fn cargo_with(arguments: &str) -> Command {
    let mut command = cargo();
    command.args(arguments.split(' '));
    command
}

fn pass(command: &mut Command) -> Result<Outcome> {
    crate::run(command).map(|()| Outcome::Passed)
}

fn is_installed(program: &str) -> bool {
    Command::new(program).arg("--version").output().is_ok()
}

fn ruff() -> Result<Outcome> {
    if !is_installed("ruff") {
        return Ok(Outcome::Skipped("needs ruff".into()));
    }
    let mut command = Command::new("ruff");
    pass(command.current_dir(root()).args(["check", "--no-cache"]))
}

fn rustdoc() -> Result<Outcome> {
    let mut command = cargo_with("doc --workspace --all-features --no-deps");
    // These are programs, and have many dependencies of their own.
    command.args(["--exclude=xtask", "--exclude=cuda-llm"]);
    pass(command.env("RUSTDOCFLAGS", "-D warnings"))
}

/// Documents the published packages as docs.rs does: with unstable features, and with no toolkit.
fn docs_rs() -> Result<Outcome> {
    let mut command = cargo_with("doc --all-features --no-deps --target-dir target/rustdoc");
    command.args(published()).envs([
        ("CUDA_DRIVER_COMPILER", "none"),
        ("DOCS_RS", "1"),
        ("RUSTC_BOOTSTRAP", "1"),
        ("RUSTDOCFLAGS", "--cfg docsrs -D warnings"),
    ]);
    pass(&mut command)
}

/// Has its own target folder, as the next does, since other flags rebuild everything.
fn schedules() -> Result<Outcome> {
    let mut command = cargo_with("test --package cuda-schedules --target-dir target/schedules");
    pass(command.env("RUSTFLAGS", "--cfg shuttle"))
}

/// Builds as `test` does, so that it builds nothing after that.
fn checked() -> Result<Outcome> {
    let mut command = cargo_with(
        "test --workspace --exclude cuda-driver-build --test suite --test libraries --test engine -- --skip random:: --skip transfers::",
    );
    pass(command.env("CUDA_DRIVER_CHECK", "1"))
}

/// Has the features of `clippy`, whose build scripts have run. It comes after `checked`, since it replaces the shared libraries.
fn llm() -> Result<Outcome> {
    let arguments = "test --workspace --all-features --test llm --bin llm";
    pass(&mut cargo_with(arguments))
}

fn address_sanitizer() -> Result<Outcome> {
    if !cfg!(target_os = "linux") {
        return Ok(Outcome::Skipped("needs Linux".into()));
    }
    // Naming the target keeps the flag away from macros and build scripts.
    let host = output(Command::new("rustc").arg("--print=host-tuple"))?;
    let mut command = cargo_with("test --package cuda-suite --target-dir target/address");
    command.args(["--target", host.trim_end()]);
    // The other tests take the same paths in far less time.
    let slow = [
        "bounded::",
        "random::long_programs",
        "random::programs_give",
    ];
    command
        .arg("--")
        .args(slow.map(|name| format!("--skip={name}")))
        .envs([
            // The simulator's shared library takes the sanitizer's functions from the test binary.
            ("RUSTFLAGS", "-Zsanitizer=address -Clink-arg=-rdynamic"),
            // Some tests forget values on purpose.
            ("ASAN_OPTIONS", "detect_leaks=0"),
            ("RUSTC_BOOTSTRAP", "1"),
            ("CUDA_DRIVER_TEST", "sim"),
        ]);
    pass(&mut command)
}

fn exports() -> Result<Outcome> {
    if !is_installed("micromamba") {
        return Ok(Outcome::Skipped("needs micromamba".into()));
    }
    pass(&mut cargo_with("xtask bindings --check --exports"))
}

/// Tests `cuda-driver-build` with both clang and nvcc. `CI` keeps its tests from skipping either.
fn compilers() -> Result<Outcome> {
    pass(
        cargo_with("test --package cuda-driver-build")
            .env("NVCC", crate::toolkit::install()?)
            .env("CI", "1"),
    )
}

/// Type-checks the whole workspace and runs the first example, with the very `rust-version`.
fn oldest(toolchain: Option<&Path>) -> Result<Outcome> {
    let wanted = env!("CARGO_PKG_RUST_VERSION");
    let found = output(Command::new(tool(toolchain, "rustc")).arg("--version"))?;
    if !found.starts_with(&format!("rustc {wanted}.")) {
        ensure!(
            toolchain.is_none(),
            "needs Rust {wanted}, but has {}",
            found.trim_end()
        );
        let reason = format!("needs `--toolchain` with the folder of Rust {wanted}");
        return Ok(Outcome::Skipped(reason));
    }
    crate::run(cargo_of(toolchain).args(["check", "--locked", "--workspace", "--all-targets"]))?;
    pass(cargo_of(toolchain).args(["run", "--example", "saxpy"]))
}

/// Type-checks the published packages for `target`.
fn type_check(toolchain: Option<&Path>, target: &str) -> Result<Outcome> {
    let mut rustc = Command::new(tool(toolchain, "rustc"));
    let libraries = output(rustc.args(["--print=target-libdir", "--target", target]))
        .context("cannot find the standard libraries")?;
    if !Path::new(libraries.trim_end()).is_dir() {
        return Ok(Outcome::Skipped(format!(
            "needs `rustup target add {target}`"
        )));
    }
    let arguments = ["check", "--all-features", "--target", target];
    pass(cargo_of(toolchain).args(arguments).args(published()))
}

/// A program of the Rust in the folder `toolchain`, or else of the default one.
fn tool(toolchain: Option<&Path>, name: &str) -> PathBuf {
    toolchain.map_or_else(|| name.into(), |folder| folder.join("bin").join(name))
}

fn cargo_of(toolchain: Option<&Path>) -> Command {
    let mut command = Command::new(tool(toolchain, "cargo"));
    command
        .current_dir(root())
        .env("RUSTC", tool(toolchain, "rustc"))
        .env("CARGO_TARGET_DIR", root().join("target/platforms"));
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_tool_fails_a_check_only_where_none_may_be_skipped() {
        let missing = || Ok(Outcome::Skipped("needs ruff".into()));
        let [skipped, failed] = [true, false].map(|it| verdict(missing(), Instant::now(), it));
        assert_eq!(skipped.unwrap(), "skipped: needs ruff");
        assert!(failed.unwrap_err().to_string().contains("needs ruff"));
    }
}
