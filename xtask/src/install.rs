//! `cargo xtask install`: runs the README's program in a new crate outside the workspace.
//!
//! The crate gets the library once through a git URL, and once from what `cargo package` makes.
//! Both come from the working tree, committed or not.

use std::collections::BTreeMap;
use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{PUBLISHED, cargo, published, root};

/// The README's blocks that make the crate. Each starts with a comment that holds its name.
const FILES: [&str; 4] = ["Cargo.toml", "build.rs", "kernels/blas.cu", "src/main.rs"];
const PACKAGE: &str = "[package]\nname = \"first\"\nedition = \"2024\"\n";
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn run() -> Result<()> {
    let readme = fs::read_to_string(root().join("README.md")).context("cannot read README.md")?;
    let folder = tempfile::Builder::new().prefix("cuda first ").tempdir()?;
    let user = User {
        files: files_in(&readme)?,
        folder: folder.path(),
        simulator: simulator_unless_gpu()?,
    };
    user.run("git", &format!("{{ git = {} }}", snapshot()?), "")?;
    user.run(
        "packages",
        &format!("\"={VERSION}\""),
        &unpack(folder.path())?,
    )
}

struct User<'a> {
    files: BTreeMap<&'static str, String>,
    folder: &'a Path,
    simulator: Option<PathBuf>,
}

impl User<'_> {
    /// Writes the crate with `source` for each of our packages and `patch` at its end, and runs it.
    fn run(&self, name: &str, source: &str, patch: &str) -> Result<()> {
        let project = self.folder.join(name);
        for (&file, text) in &self.files {
            let text = match file {
                "Cargo.toml" => format!("{PACKAGE}{}{patch}", with_source(text, source)),
                _ => text.clone(),
            };
            let path = project.join(file);
            fs::create_dir_all(path.parent().unwrap_or(&project))?;
            fs::write(path, text).with_context(|| format!("cannot write {file}"))?;
        }
        let mut command = cargo();
        command.current_dir(project).arg("run");
        command.env("CARGO_TARGET_DIR", self.folder.join("target"));
        if let Some(simulator) = &self.simulator {
            command.env("CUDA_DRIVER_LIBRARY", simulator);
            command.env("CUDA_DRIVER_COMPILER", "clang");
        }
        crate::run(&mut command)
            .with_context(|| format!("the README's program fails when installed from {name}"))?;
        let driver = self.simulator.as_ref().map_or("GPU", |_| "simulator");
        println!("installed from {name}, the README's program ran on the {driver}");
        Ok(())
    }
}

fn files_in(readme: &str) -> Result<BTreeMap<&'static str, String>> {
    let file = |name| {
        let mut blocks = readme.split("```").skip(1).step_by(2);
        let text = blocks.find_map(|block| {
            let (_language, text) = block.split_once('\n')?;
            let comment = text.lines().next()?.trim_start_matches(['/', '#']);
            (comment.trim() == name).then(|| text.to_owned())
        });
        let missing = || format!("README.md has no block that starts with the comment `{name}`");
        Ok((name, text.with_context(missing)?))
    };
    FILES.into_iter().map(file).collect()
}

/// The manifest's lines, with each dependency on one of our packages taken from `source`.
fn with_source(manifest: &str, source: &str) -> String {
    let line = |line: &str| match line.split_once('=') {
        Some((name, _)) if PUBLISHED.contains(&name.trim()) => format!("{name}= {source}\n"),
        _ => format!("{line}\n"),
    };
    manifest.lines().map(line).collect()
}

/// Builds the simulator's shared library and returns its path, unless a GPU works.
fn simulator_unless_gpu() -> Result<Option<PathBuf>> {
    let doctor = ["--quiet", "--package=cuda-driver", "--example=doctor"];
    crate::run(cargo().arg("build").args(doctor))?;
    let mut on_gpu = cargo();
    on_gpu
        .arg("run")
        .args(doctor)
        .env_remove("CUDA_DRIVER_LIBRARY");
    if on_gpu.output()?.status.success() {
        return Ok(None);
    }
    crate::run(cargo().args([
        "build",
        "--quiet",
        "--package=cuda-sim",
        "--target-dir=target",
    ]))?;
    let library = root().join(format!("target/debug/{DLL_PREFIX}cuda_sim{DLL_SUFFIX}"));
    crate::run(on_gpu.env("CUDA_DRIVER_LIBRARY", &library))?;
    Ok(Some(library))
}

/// Commits the working tree to a new repository, and returns its URL as a TOML string.
fn snapshot() -> Result<Value> {
    // Cargo keeps a copy for each URL, so this one does not change.
    let repository = root().join("target/install/snapshot.git");
    if repository.exists() {
        fs::remove_dir_all(&repository)?;
    }
    fs::create_dir_all(&repository)?;
    for arguments in [
        "init --quiet --initial-branch=main",
        "add --all",
        "-c user.name=xtask -c user.email= commit --quiet --no-gpg-sign --no-verify -m Snapshot",
    ] {
        let mut git = Command::new("git");
        git.env("GIT_DIR", &repository).env("GIT_WORK_TREE", root());
        git.env_remove("GIT_INDEX_FILE").current_dir(root());
        crate::run(git.args(arguments.split(' ')))?;
    }
    let path = repository.to_string_lossy().replace('%', "%25");
    Ok(format!("file://{}", path.replace('#', "%23").replace('?', "%3F")).into())
}

/// Packages the crates and unpacks them in `folder`. Returns the table that has Cargo use them.
fn unpack(folder: &Path) -> Result<String> {
    let target = root().join("target/install");
    crate::run(
        cargo()
            .args([
                "package",
                "--quiet",
                "--allow-dirty",
                "--no-verify",
                "--target-dir",
            ])
            .arg(&target)
            .args(published()),
    )?;
    let mut patch = String::from("[patch.crates-io]\n");
    for name in PUBLISHED {
        let archive = target.join(format!("package/{name}-{VERSION}.crate"));
        crate::run(
            Command::new("tar")
                .current_dir(folder)
                .arg("-xzf")
                .arg(archive),
        )?;
        let unpacked = folder.join(format!("{name}-{VERSION}"));
        ensure!(
            unpacked.join("README.md").is_file(),
            "the package {name} has no README.md"
        );
        for licence in ["LICENSE-APACHE", "LICENSE-MIT"] {
            ensure!(
                fs::read(unpacked.join(licence)).ok() == Some(fs::read(root().join(licence))?),
                "the package {name} lacks the text of {licence}; its folder needs a link to it"
            );
        }
        patch += &format!("{name} = {{ path = \"../{name}-{VERSION}\" }}\n");
    }
    Ok(patch)
}

#[cfg(test)]
mod tests {
    use super::*;

    const README: &str = include_str!("../../README.md");

    #[test]
    fn the_readme_has_every_file_whatever_its_line_ends() {
        let files = files_in(&README.replace('\n', "\r\n")).unwrap();
        assert!(files["src/main.rs"].contains("fn main"));
        let manifest = with_source(&files["Cargo.toml"], "\"7\"");
        assert!(manifest.contains("\ncuda-driver = \"7\"\n"), "{manifest}");
        assert!(
            manifest.contains("\ncuda-driver-build = \"7\"\n"),
            "{manifest}"
        );
    }

    #[test]
    fn a_missing_file_is_named() {
        let error = files_in(&README.replace("// build.rs", "")).unwrap_err();
        assert!(error.to_string().contains("`build.rs`"), "{error}");
    }
}
