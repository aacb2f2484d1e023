//! `cargo xtask headers`: checks the declarations of cuBLAS and NCCL against NVIDIA's headers, for CUDA 12 and 13.

use std::env;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::{cargo, root, toolkit};

/// Each wheel, and its include folder.
const RELEASES: [[(&str, &str); 2]; 2] = [
    [
        ("nvidia-cublas-cu12==12.1.3.1", "nvidia/cublas/include"),
        ("nvidia-nccl-cu12==2.19.3", "nvidia/nccl/include"),
    ],
    [
        ("nvidia-cublas==13.11.0.59", "nvidia/cu13/include"),
        ("nvidia-nccl-cu13==2.32.7", "nvidia/nccl/include"),
    ],
];

pub fn run() -> Result<()> {
    let runtime = toolkit::install()?.with_file_name("../include");
    for wheels in RELEASES {
        let mut folders = wheels
            .iter()
            .map(|&(wheel, inside)| headers_of(wheel, inside))
            .collect::<Result<Vec<_>>>()?;
        folders.push(runtime.clone());
        let mut check = cargo();
        check.args(["check", "--package", "cuda-headers"]);
        crate::run(check.env("NVIDIA_HEADERS", env::join_paths(folders)?))?;
    }
    Ok(())
}

/// Downloads a wheel unless its headers are there already, and keeps only those.
fn headers_of(wheel: &str, inside: &str) -> Result<PathBuf> {
    let kept = root().join("target/headers").join(wheel.replace("==", "-"));
    if !kept.is_dir() {
        eprintln!("Fetching {wheel} (a few hundred MB) under NVIDIA's licence...");
        let whole = root().join("target/headers/wheel");
        let mut pip = Command::new("python3");
        pip.args([
            "-m",
            "pip",
            "install",
            "--quiet",
            "--no-deps",
            "--no-cache-dir",
            "--upgrade",
            "--only-binary=:all:",
            "--target",
        ]);
        crate::run(pip.arg(&whole).arg(wheel)).with_context(|| format!("cannot fetch {wheel}"))?;
        fs::rename(whole.join(inside), &kept)?;
        fs::remove_dir_all(whole)?;
    }
    Ok(kept)
}
