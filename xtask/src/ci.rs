//! Runs every check that needs no GPU, goes on after a failure, and ends with a summary.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

use crate::{cargo, output, root};

/// The packages that are published, and so have to build everywhere.
const PUBLISHED: [&str; 4] = [
    "libcuda-sys",
    "cuda-driver",
    "cuda-driver-macros",
    "cuda-driver-build",
];

/// The name of each check, and its target.
const PLATFORMS: [(&str, &str); 3] = [
    ("linux", "x86_64-unknown-linux-gnu"),
    ("aarch64", "aarch64-unknown-linux-gnu"),
    ("windows", "x86_64-pc-windows-msvc"),
];

/// The checks that are one cargo command, and its arguments.
const PLAIN: [(&str, &str); 7] = [
    ("rustfmt", "fmt --all --check"),
    (
        "clippy",
        "clippy --locked --workspace --all-targets --all-features -- -D warnings",
    ),
    (
        "minimal",
        "clippy -p cuda-driver -p cuda-driver-build --no-default-features -- -D warnings",
    ),
    ("test", "test --workspace --no-fail-fast"),
    ("generator", "test --package xtask --all-features"),
    ("bindings", "xtask bindings --check"),
    ("kernels", "xtask kernels --check"),
];

enum Outcome {
    Passed,
    Skipped(String),
}

type Check<'a> = (&'static str, Box<dyn Fn() -> Result<Outcome> + 'a>);

pub fn run(args: &[String]) -> Result<()> {
    let (toolchain, chosen) = match args {
        [option, folder, chosen @ ..] if option == "--toolchain" => {
            (Some(std::path::absolute(folder)?), chosen)
        }
        _ => (None, args),
    };
    let mut checks = checks(toolchain.as_deref());
    let names: Vec<_> = checks.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
        bail!(
            "unknown check `{unknown}`\n\nusage: cargo xtask ci [--toolchain <folder>] [{}]...",
            names.join(" | ")
        );
    }
    checks.retain(|(name, _)| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name));

    let (mut summary, mut failures) = (String::new(), 0);
    for (name, check) in checks {
        println!("\n== {name}");
        let start = Instant::now();
        let verdict = match check() {
            Ok(Outcome::Passed) => format!("ok ({} s)", start.elapsed().as_secs()),
            Ok(Outcome::Skipped(reason)) => format!("skipped: {reason}"),
            Err(error) => {
                failures += 1;
                format!("FAILED: {error:#}")
            }
        };
        summary += &format!("{name:14}{verdict}\n");
    }
    print!("\n== summary\n{summary}");
    ensure!(failures == 0, "{failures} of the checks failed");
    Ok(())
}

fn checks(toolchain: Option<&Path>) -> Vec<Check<'_>> {
    let mut checks = Vec::<Check<'_>>::new();
    for (name, arguments) in PLAIN {
        checks.push((name, Box::new(|| pass(&mut cargo_with(arguments)))));
    }
    checks.push(("rustdoc", Box::new(rustdoc)));
    checks.push(("schedules", Box::new(schedules)));
    checks.push(("address", Box::new(address_sanitizer)));
    checks.push(("exports", Box::new(exports)));
    checks.push(("compilers", Box::new(compilers)));
    for (name, target) in PLATFORMS {
        checks.push((name, Box::new(move || type_check(toolchain, target))));
    }
    checks
}

fn cargo_with(arguments: &str) -> Command {
    let mut command = cargo();
    command.args(arguments.split(' '));
    command
}

fn pass(command: &mut Command) -> Result<Outcome> {
    crate::run(command).map(|()| Outcome::Passed)
}

fn rustdoc() -> Result<Outcome> {
    let mut command = cargo_with("doc --workspace --exclude xtask --all-features --no-deps");
    pass(command.env("RUSTDOCFLAGS", "-D warnings"))
}

/// Has its own target folder, as the next does, since other flags rebuild everything.
fn schedules() -> Result<Outcome> {
    let mut command = cargo_with("test --package cuda-schedules --target-dir target/schedules");
    pass(command.env("RUSTFLAGS", "--cfg shuttle"))
}

fn address_sanitizer() -> Result<Outcome> {
    if !cfg!(target_os = "linux") {
        return Ok(Outcome::Skipped("needs Linux".into()));
    }
    // Naming the target keeps the flag away from macros and build scripts.
    let host = output(Command::new("rustc").arg("--print=host-tuple"))?;
    let mut command = cargo_with("test --package cuda-suite --target-dir target/address");
    command.args(["--target", host.trim_end()]).envs([
        ("RUSTFLAGS", "-Zsanitizer=address"),
        ("RUSTC_BOOTSTRAP", "1"),
        ("CUDA_DRIVER_TEST", "sim"),
    ]);
    pass(&mut command)
}

fn exports() -> Result<Outcome> {
    if Command::new("micromamba")
        .arg("--version")
        .output()
        .is_err()
    {
        return Ok(Outcome::Skipped("needs micromamba".into()));
    }
    pass(&mut cargo_with("xtask bindings --check --exports"))
}

/// Runs the build-script tests with both clang and nvcc, which they otherwise may skip.
fn compilers() -> Result<Outcome> {
    pass(
        cargo_with("test --package cuda-driver-build")
            .env("NVCC", crate::toolkit::install()?)
            .env("CUDA_DRIVER_REQUIRE_COMPILERS", "1"),
    )
}

/// Type-checks the published packages for `target`, with the Rust in the folder `toolchain`.
fn type_check(toolchain: Option<&Path>, target: &str) -> Result<Outcome> {
    let tool = |name| toolchain.map_or_else(|| PathBuf::from(name), |t| t.join("bin").join(name));
    let libraries =
        output(Command::new(tool("rustc")).args(["--print=target-libdir", "--target", target]))
            .context("cannot find the standard libraries")?;
    if !Path::new(libraries.trim_end()).is_dir() {
        return Ok(Outcome::Skipped(format!(
            "needs `rustup target add {target}`"
        )));
    }
    let mut command = Command::new(tool("cargo"));
    command
        .current_dir(root())
        .env("RUSTC", tool("rustc"))
        .args(["check", "--all-features", "--target", target])
        .args(["--target-dir", "target/platforms"])
        .args(PUBLISHED.map(|name| format!("--package={name}")));
    pass(&mut command)
}
