//! Fetches the pinned header wheel and the toolkit's stub library, into `target/bindings`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::model::Api;
use crate::{output, root, run};

const WHEEL: &str = "nvidia-cuda-runtime==13.5.76";
const WHEEL_SHA256: &str = "9b23c3a1cfd00e47ab730c5f74c5ae75521feb803bf4e65b7870e8b6bbff5f13";
/// The hash is that of one platform's wheel, so every host asks for that one.
const WHEEL_PLATFORM: &str = "manylinux2014_x86_64";
const WHEEL_INCLUDE: &str = "nvidia/cu13/include";

const STUB_PACKAGE: &str = "cuda-driver-dev_linux-64=13.2.75";
const STUB_LIBRARY: &str = "targets/x86_64-linux/lib/stubs/libcuda.so";

fn cache(name: &str) -> PathBuf {
    root().join("target/bindings").join(name.replace('=', "-"))
}

/// The include folder of the pinned wheel.
pub fn pinned_headers() -> Result<PathBuf> {
    let folder = cache(WHEEL);
    let include = folder.join(WHEEL_INCLUDE);
    if !include.is_dir() {
        fs::create_dir_all(&folder)?;
        let requirements = folder.join("requirements.txt");
        fs::write(
            &requirements,
            format!("{WHEEL} --hash=sha256:{WHEEL_SHA256}\n"),
        )?;
        run(Command::new("python3")
            .args([
                "-m",
                "pip",
                "install",
                "--quiet",
                "--disable-pip-version-check",
            ])
            .args(["--no-deps", "--require-hashes", "--only-binary=:all:"])
            .args(["--platform", WHEEL_PLATFORM, "--target"])
            .arg(&folder)
            .arg("--requirement")
            .arg(requirements))
        .context("cannot fetch the headers with pip; `--include <folder>` uses a local copy")?;
    }
    Ok(include)
}

/// The stub `libcuda.so` of the toolkit, which exports every name that the driver does.
pub fn stub_library() -> Result<PathBuf> {
    let prefix = cache(STUB_PACKAGE);
    let library = prefix.join(STUB_LIBRARY);
    if !library.is_file() {
        run(Command::new("micromamba")
            .args([
                "create",
                "--yes",
                "--quiet",
                "--no-deps",
                "--override-channels",
            ])
            .args(["--channel", "conda-forge", STUB_PACKAGE, "--prefix"])
            .arg(&prefix))
        .context("cannot fetch the stub library; `--library <file>` uses a local one")?;
    }
    Ok(library)
}

/// Fails unless `library` exports every function that is as old as its newest one.
pub fn check_exports(api: &Api, library: &Path) -> Result<()> {
    let symbols = output(
        Command::new("nm")
            .args(["--dynamic", "--defined-only", "--just-symbols", "--"])
            .arg(library),
    )?;
    let (found, absent): (Vec<_>, Vec<_>) =
        (api.functions.iter()).partition(|f| symbols.lines().any(|symbol| symbol == f.name));
    let library = library.display();
    let version = found.iter().map(|f| f.since).max();
    let version = version.with_context(|| format!("{library} exports no driver function"))?;
    let (newer, missing): (Vec<_>, Vec<_>) = absent.into_iter().partition(|f| f.since > version);
    let names = |functions: &[&super::model::Function]| {
        let names: Vec<_> = functions.iter().map(|f| &*f.name).collect();
        names.join(", ")
    };
    ensure!(
        missing.is_empty(),
        "{library} has version {version} but does not export {}",
        names(&missing)
    );
    println!(
        "{library} exports all {} functions up to version {version}",
        found.len()
    );
    if !newer.is_empty() {
        println!("too new for it, and so unchecked: {}", names(&newer));
    }
    Ok(())
}
