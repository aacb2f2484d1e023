//! Packs the tests, examples and benchmarks for a GPU machine that has no Rust.
//!
//! The result is `target/bundle`: the script `run`, and an archive that it unpacks.

mod targets;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{output, root};

const LIMIT_MIB: f64 = 60.0;

#[derive(clap::Args)]
pub struct Options {
    /// Pack only this package (repeatable)
    #[arg(short, long = "package", value_name = "NAME")]
    packages: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let artifacts = targets::build(&options.packages)?;

    let (bundle, stage) = (
        root().join("target/bundle"),
        root().join("target/bundle-stage"),
    );
    for folder in [&bundle, &stage] {
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
    }
    for (built, place) in &artifacts {
        println!("packing {}", place.display());
        copy(built, &stage.join(place))?;
    }
    copy_sources(&stage.join("workspace"))?;
    copy(&root().join("xtask/src/bundle/run"), &bundle.join("run"))?;

    let archive = bundle.join("files.tar.gz");
    crate::run(
        Command::new("tar")
            .current_dir(&stage)
            .arg("-czf")
            .arg(&archive)
            .arg("."),
    )?;
    fs::remove_dir_all(&stage)?;
    let mib = fs::metadata(&archive)?.len() as f64 / f64::from(1 << 20);
    ensure!(
        mib < LIMIT_MIB,
        "the bundle takes {mib:.1} MiB but must stay under {LIMIT_MIB}; choose fewer with `--package`"
    );
    println!(
        "{} takes {mib:.1} MiB; on the GPU machine, start `run all` in it",
        bundle.display()
    );
    Ok(())
}

/// Tests read scripts and kernels from the source tree, so it travels too.
fn copy_sources(to: &Path) -> Result<()> {
    let list = [
        "ls-files",
        "-z",
        "--cached",
        "--others",
        "--exclude-standard",
    ];
    let files = output(Command::new("git").current_dir(root()).args(list))?;
    files
        .split('\0')
        .filter(|file| root().join(file).is_file())
        .try_for_each(|file| copy(&root().join(file), &to.join(file)))
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to.parent().context("a file needs a folder")?)?;
    fs::copy(from, to).with_context(|| format!("cannot copy {}", from.display()))?;
    Ok(())
}
