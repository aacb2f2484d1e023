//! `cargo xtask toolkit`: installs a pinned nvcc from NVIDIA's Python wheels into `target/toolkit`.
//!
//! Only the path of nvcc goes to standard output, so `export NVCC=$(cargo xtask toolkit)` works.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::{output, root};

/// All five are pinned: left to itself pip pairs this nvcc with a newer back end, whose PTX a
/// CUDA 13.0 driver cannot read.
const WHEELS: [&str; 5] = [
    "nvidia-cuda-nvcc==13.0.88",
    "nvidia-nvvm==13.0.88",
    "nvidia-cuda-crt==13.0.88",
    "nvidia-cuda-runtime==13.0.96",
    "nvidia-cuda-cccl==13.0.85",
];

pub fn run() -> Result<()> {
    let nvcc = install()?;
    eprintln!("To build kernels with this nvcc: export NVCC=\"$(cargo xtask toolkit)\"");
    println!("{}", nvcc.display());
    Ok(())
}

/// Installs the wheels unless they are there already, and returns the path of nvcc.
pub fn install() -> Result<PathBuf> {
    let folder = root().join("target/toolkit");
    let nvcc = folder
        .join("nvidia/cu13/bin/nvcc")
        .with_extension(std::env::consts::EXE_EXTENSION);
    // Written last, so that an interrupted installation is done again.
    let stamp = folder.join("installed.txt");
    let wanted = WHEELS.join("\n");
    if nvcc.exists() && fs::read_to_string(&stamp).is_ok_and(|installed| installed == wanted) {
        return Ok(nvcc);
    }
    if folder.exists() {
        fs::remove_dir_all(&folder)
            .with_context(|| format!("cannot remove {}", folder.display()))?;
    }
    eprintln!("Installing nvcc (a download of about 100 MB) under NVIDIA's licence...");
    output(
        Command::new(if cfg!(windows) { "python" } else { "python3" })
            .args([
                "-m",
                "pip",
                "install",
                "--quiet",
                "--no-deps",
                "--only-binary=:all:",
                "--target",
            ])
            .arg(&folder)
            .args(WHEELS),
    )
    .context("cannot install nvcc, which takes Python with pip on Linux or Windows")?;
    output(Command::new(&nvcc).arg("--version"))?;
    fs::write(&stamp, wanted).with_context(|| format!("cannot write {}", stamp.display()))?;
    Ok(nvcc)
}
