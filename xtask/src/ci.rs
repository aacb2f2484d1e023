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

/// A name, and a command or the reason that there is none.
type Check = (&'static str, Result<Command, String>);

pub fn run(args: &[String]) -> Result<()> {
    let (toolchain, chosen) = match args {
        [option, folder, chosen @ ..] if option == "--toolchain" => {
            (Some(std::path::absolute(folder)?), chosen)
        }
        _ => (None, args),
    };
    let mut checks = checks(toolchain.as_deref())?;
    let names: Vec<_> = checks.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
        bail!(
            "unknown check `{unknown}`\n\nusage: cargo xtask ci [--toolchain <folder>] [{}]...",
            names.join(" | ")
        );
    }
    checks.retain(|(name, _)| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name));

    let (mut summary, mut failures) = (String::new(), 0);
    for (name, command) in checks {
        println!("\n== {name}");
        let start = Instant::now();
        let verdict = match command.map(|mut command| crate::run(&mut command)) {
            Ok(Ok(())) => format!("ok ({} s)", start.elapsed().as_secs()),
            Ok(Err(error)) => {
                failures += 1;
                format!("FAILED: {error:#}")
            }
            Err(reason) => format!("skipped: {reason}"),
        };
        summary += &format!("{name:14}{verdict}\n");
    }
    print!("\n== summary\n{summary}");
    ensure!(failures == 0, "{failures} of the checks failed");
    Ok(())
}

fn checks(toolchain: Option<&Path>) -> Result<Vec<Check>> {
    let with = |line: &str| {
        let mut command = cargo();
        command.args(line.split(' '));
        command
    };
    let mut rustdoc = with("doc --workspace --exclude xtask --all-features --no-deps");
    rustdoc.env("RUSTDOCFLAGS", "-D warnings");
    let clippy = "clippy --locked --workspace --all-targets --all-features -- -D warnings";
    let mut checks = vec![
        ("rustfmt", Ok(with("fmt --all --check"))),
        ("clippy", Ok(with(clippy))),
        ("test", Ok(with("test --workspace --no-fail-fast"))),
        ("generator", Ok(with("test --package xtask --all-features"))),
        ("rustdoc", Ok(rustdoc)),
        ("bindings", Ok(with("xtask bindings --check"))),
        (
            "exports",
            is_installed("micromamba").map(|()| with("xtask bindings --check --exports")),
        ),
        ("kernels", Ok(with("xtask kernels --check"))),
    ];
    for (name, target) in PLATFORMS {
        checks.push((name, type_check(toolchain, target)?));
    }
    Ok(checks)
}

fn is_installed(program: &str) -> Result<(), String> {
    let probe = Command::new(program).arg("--version").output();
    probe.map(drop).map_err(|_| format!("needs {program}"))
}

/// Type-checks the published packages for `target`, with the Rust in the folder `toolchain`.
fn type_check(toolchain: Option<&Path>, target: &str) -> Result<Result<Command, String>> {
    let tool = |name| toolchain.map_or_else(|| PathBuf::from(name), |t| t.join("bin").join(name));
    let libraries =
        output(Command::new(tool("rustc")).args(["--print=target-libdir", "--target", target]))
            .context("cannot find the standard libraries")?;
    if !Path::new(libraries.trim_end()).is_dir() {
        return Ok(Err(format!("needs `rustup target add {target}`")));
    }
    let mut command = Command::new(tool("cargo"));
    command
        .current_dir(root())
        .env("RUSTC", tool("rustc"))
        .args(["check", "--all-features", "--target", target])
        .args(["--target-dir", "target/platforms"])
        .args(PUBLISHED.map(|name| format!("--package={name}")));
    Ok(Ok(command))
}
