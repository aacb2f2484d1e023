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

use anyhow::{Context, Result, bail, ensure};

use self::ledger::Ledger;
use crate::root;

const USAGE: &str = "usage: cargo xtask bindings [options]
    --check             change nothing, and fail if the committed files differ
    --include <folder>  read these headers, not the pinned wheel's
    --accept <item>     let this released item change or go (repeatable)
    --exports           check the names against the toolkit's stub library
    --library <file>    check the names against this libcuda.so";

#[derive(Default)]
struct Options {
    check: bool,
    include: Option<PathBuf>,
    accepted: Vec<String>,
    library: Option<PathBuf>,
}

impl Options {
    fn parse(args: &[String]) -> Result<Self> {
        let mut options = Self::default();
        let mut args = args.iter();
        while let Some(arg) = args.next() {
            let mut value =
                || (args.next()).with_context(|| format!("`{arg}` needs a value\n\n{USAGE}"));
            match arg.as_str() {
                "--check" => options.check = true,
                "--include" => options.include = Some(value()?.into()),
                "--accept" => options.accepted.push(value()?.clone()),
                "--exports" => options.library = Some(sources::stub_library()?),
                "--library" => options.library = Some(value()?.into()),
                _ => bail!("unknown option `{arg}`\n\n{USAGE}"),
            }
        }
        Ok(options)
    }
}

pub fn run(args: &[String]) -> Result<()> {
    let options = Options::parse(args)?;
    let include = options.include.map_or_else(sources::pinned_headers, Ok)?;
    let api = headers::read(&include)?;
    if let Some(library) = &options.library {
        sources::check_exports(&api, library)?;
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
