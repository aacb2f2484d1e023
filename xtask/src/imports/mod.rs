//! `cargo xtask imports`: fails if the files of a published crate import each other in a circle, or
//! if a file of `cuda-driver` imports from a later row of [`LAYOUT`].
//!
//! A file imports the one that defines a name it uses, however many re-exports lie between. A `mod`
//! line, a `pub use` of a name that the file does not use itself, a doc link and `#[cfg(test)]` code
//! are no import. Nor is a method call, since finding its `impl` would take type checking.

mod read;
mod resolve;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use self::resolve::Imports;
use crate::{PUBLISHED, cargo, output};

/// The top-level modules of `cuda-driver`. Each imports only from its own row and earlier ones.
const LAYOUT: &[&[&str]] = &[
    &["error", "runtime"],
    &["device", "context"],
    &["order"],
    &["event", "stream"],
    &["alloc"],
    &["buffer"],
    &["copy"],
    &["check"],
    &["module", "launch", "function"],
    &["graph", "interop", "__private"],
];

pub fn run() -> Result<()> {
    let metadata = output(cargo().args(["metadata", "--format-version=1", "--no-deps"]))?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let mut count = 0;
    for name in PUBLISHED {
        let mut packages = metadata["packages"].as_array().into_iter().flatten();
        let manifest = packages
            .find(|package| package["name"] == name)
            .and_then(|package| package["manifest_path"].as_str())
            .with_context(|| format!("the workspace has no package `{name}`"))?;
        let layout = (name == "cuda-driver").then_some(LAYOUT);
        let faults = faults(&Path::new(manifest).with_file_name("src"), layout)?;
        println!(
            "{name}: {}",
            if faults.is_empty() { "ok" } else { "FAILED" }
        );
        for fault in &faults {
            println!("  {fault}");
        }
        count += faults.len();
    }
    ensure!(
        count == 0,
        "faults in the imports: {count}; move what both sides need to a file that imports neither"
    );
    Ok(())
}

/// What is wrong with the crate whose `lib.rs` is in `folder`.
fn faults(folder: &Path, layout: Option<&[&[&str]]>) -> Result<Vec<String>> {
    let modules = read::modules(folder)?;
    let imports = resolve::imports(&modules);
    let mut faults = circles(&imports);
    if let Some(layout) = layout {
        let row = |module: &str| layout.iter().position(|row| row.contains(&module));
        let top_level = modules.keys().filter(|path| path.len() == 1).flatten();
        faults.extend(top_level.filter(|name| row(name).is_none()).map(|name| {
            format!("`{name}` is in no row; move it, or add it to `LAYOUT` in xtask/src/imports")
        }));
        let row_of_file = |file: &str| match file {
            read::ROOT => Some(layout.len()),
            _ => row(file.split(['/', '.']).next()?),
        };
        for (&from, files) in &imports {
            for &to in files.keys() {
                if row_of_file(from).is_some_and(|own| row_of_file(to) > Some(own)) {
                    faults.push(format!("later row: {}", describe(&imports, from, to)));
                }
            }
        }
    }
    Ok(faults)
}

/// The shortest circle through each file that is in one.
fn circles(imports: &Imports<'_>) -> Vec<String> {
    let circles: BTreeSet<_> = (imports.keys())
        .filter_map(|file| shortest_circle(imports, file))
        .collect();
    let describe = |circle: Vec<&str>| {
        let steps = circle.iter().zip(circle.iter().cycle().skip(1));
        steps.fold("circle:".to_owned(), |text, (from, to)| {
            format!("{text}\n    {}", describe(imports, from, to))
        })
    };
    circles.into_iter().map(describe).collect()
}

/// Starts with the circle's first file by name, so that it reads the same from each of its files.
fn shortest_circle<'a>(imports: &Imports<'a>, start: &'a str) -> Option<Vec<&'a str>> {
    let (mut routes, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(mut route) = routes.pop_front() {
        for &next in imports
            .get(route.last()?)
            .into_iter()
            .flat_map(BTreeMap::keys)
        {
            if next == start {
                let first = (0..route.len()).min_by_key(|&index| route[index])?;
                route.rotate_left(first);
                return Some(route);
            }
            if seen.insert(next) {
                routes.push_back([&route[..], &[next]].concat());
            }
        }
    }
    None
}

fn describe(imports: &Imports<'_>, from: &str, to: &str) -> String {
    let names = Vec::from_iter(imports[from][to].iter().copied()).join(", ");
    format!("{from} imports {names} from {to}")
}
