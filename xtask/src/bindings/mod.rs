//! The generator: reads the headers, compares with what was released, and writes the files.

mod defines;
mod headers;
mod ledger;
mod model;
mod render;
mod retired;
mod sources;
mod translate;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use self::ledger::Ledger;
use crate::root;

#[derive(clap::Args)]
pub struct Options {
    /// Change nothing, and fail if the committed files differ
    #[arg(long)]
    check: bool,
    /// Read these headers, not the pinned wheel's
    #[arg(long, value_name = "FOLDER")]
    include: Option<PathBuf>,
    /// Let this released item change or go (repeatable)
    #[arg(long = "accept", value_name = "ITEM")]
    accepted: Vec<String>,
    /// Check the names against the toolkit's stub library
    #[arg(long, overrides_with = "library")]
    exports: bool,
    /// Check the names against this libcuda.so
    #[arg(long, value_name = "FILE")]
    library: Option<PathBuf>,
}

pub fn run(options: Options) -> Result<()> {
    let include = options.include.map_or_else(sources::pinned_headers, Ok)?;
    let api = headers::read(&include)?;
    let stub = options.exports.then(sources::stub_library).transpose()?;
    if let Some(library) = stub.or(options.library) {
        sources::check_exports(&api, &library)?;
    }

    let package = root().join("cuda-sys");
    let ledger_path = package.join("api.txt");
    let released = fs::read_to_string(&ledger_path)
        .map_err(anyhow::Error::from)
        .and_then(|text| Ledger::parse(&text))
        .with_context(|| format!("cannot read {}", ledger_path.display()))?;
    let ledger = Ledger::of(&api);
    review(&ledger, &released, &options.accepted)?;

    for (name, text) in render::files(&api) {
        sync(
            &package.join("src/generated").join(name),
            &text,
            options.check,
        )?;
    }
    sync(&ledger_path, &ledger.to_string(), options.check)?;
    println!(
        "the bindings are up to date: {} functions",
        api.functions.len()
    );
    Ok(())
}

/// Reports what is new, and fails if a released item would change or go without being accepted.
fn review(ledger: &Ledger, released: &Ledger, accepted: &[String]) -> Result<()> {
    let changes = ledger.changes_since(released);
    let mut refused = String::new();
    for (name, fate) in changes.broken {
        if accepted.iter().any(|item| item == name) {
            println!("accepted {name}: {fate}");
        } else {
            refused += &format!("    {name}: {fate}\n");
        }
    }
    ensure!(
        refused.is_empty(),
        "these headers would break released items, so nothing was written:\n{refused}\
         keep each in xtask/src/bindings/retired.rs, or pass `--accept <item>` to break it"
    );
    for name in changes.added {
        println!("added {name}");
    }
    Ok(())
}

/// Makes the file hold `text`, or with `check` fails unless it does.
fn sync(path: &Path, text: &str, check: bool) -> Result<()> {
    if fs::read_to_string(path).is_ok_and(|old| old.lines().eq(text.lines())) {
        return Ok(());
    }
    let name = path.display();
    ensure!(!check, "{name} is stale; run `cargo xtask bindings`");
    fs::write(path, text).with_context(|| format!("cannot write {name}"))
}
