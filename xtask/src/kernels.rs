//! `cargo xtask kernels [--check] [FILE.cu ...]`: rebuilds the committed PTX with clang.
//!
//! With no file named it takes every `kernels/NAME.cu` that has a `NAME.ptx` beside it. A source
//! is built for `sm_70` unless it has a line such as `// architecture: sm_90`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use cuda_driver_build::Kernels;

use crate::{output, root};

/// Other versions of clang write other PTX.
const CLANG: &str = "clang-19";
/// The host decides the sign of `char` and the size of `long`, so it is fixed too.
const HOST: &str = "--target=x86_64-unknown-linux-gnu";

#[derive(clap::Args)]
pub struct Options {
    /// Change nothing, and fail if any PTX is stale
    #[arg(long)]
    check: bool,
    /// The sources [default: every kernels/NAME.cu that has a NAME.ptx]
    #[arg(value_name = "FILE.cu")]
    files: Vec<PathBuf>,
}

pub fn run(Options { check, files }: &Options) -> Result<()> {
    let sources = if files.is_empty() {
        committed_sources()?
    } else {
        files
            .iter()
            .map(std::path::absolute)
            .collect::<Result<_, _>>()?
    };

    let mut stale = Vec::new();
    for (source, ptx) in build(&sources)? {
        let path = source.with_extension("ptx");
        if fs::read_to_string(&path).is_ok_and(|old| old.lines().eq(ptx.lines())) {
            continue;
        }
        let name = path
            .strip_prefix(root())
            .unwrap_or(&path)
            .display()
            .to_string();
        if *check {
            stale.push(name);
        } else {
            fs::write(&path, ptx).with_context(|| format!("cannot write {name}"))?;
            println!("wrote {name}");
        }
    }
    ensure!(
        stale.is_empty(),
        "stale PTX: {}; run `cargo xtask kernels`",
        stale.join(", ")
    );
    println!("the PTX of {} sources is up to date", sources.len());
    Ok(())
}

fn committed_sources() -> Result<Vec<PathBuf>> {
    let listed = output(Command::new("git").current_dir(root()).args([
        "ls-files",
        "-z",
        "--cached",
        "--others",
        "--exclude-standard",
        ":(glob)**/kernels/*.cu",
    ]))?;
    let sources = listed.split_terminator('\0').map(|path| root().join(path));
    Ok(sources
        .filter(|path| path.exists() && path.with_extension("ptx").exists())
        .collect())
}

/// Each source with its PTX.
fn build(sources: &[PathBuf]) -> Result<Vec<(&Path, String)>> {
    let mut by_architecture = BTreeMap::<_, Vec<&Path>>::new();
    for source in sources {
        ensure!(
            source.extension().is_some_and(|it| it == "cu"),
            "{} is not a .cu file",
            source.display()
        );
        let text = fs::read(source).with_context(|| format!("cannot read {}", source.display()))?;
        let architecture = String::from_utf8_lossy(&text)
            .lines()
            .find_map(|line| Some(line.strip_prefix("// architecture:")?.to_owned()));
        let group = by_architecture.entry(architecture).or_default();
        if !group.contains(&source.as_path()) {
            group.push(source);
        }
    }
    let mut built = Vec::new();
    for (architecture, group) in by_architecture {
        let modules = Kernels::new()
            .compiler(CLANG)
            .flag(HOST)
            .architectures(architecture)
            .files(&group)
            .to_ptx(root(), &root().join("target/kernels"))
            .with_context(|| format!("cannot build the kernels with {CLANG}"))?;
        built.extend(group.into_iter().zip(modules));
    }
    Ok(built)
}
