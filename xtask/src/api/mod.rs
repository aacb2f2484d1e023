//! `cargo xtask api`: keeps a snapshot of each published library's public API.
//!
//! The snapshot is what rustdoc shows with every feature on, so the hidden items that only the
//! macros' expansions use are not part of it. The macros are listed where `cuda-driver` re-exports
//! them, and the generated bindings have a ledger of their own.

mod changes;

use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use self::changes::Changes;
use crate::{cargo, root};

const HEADING: &str = "# The released public API, format 1. See `cargo xtask api`.";

/// Each library's package, its name in code, and its snapshot.
const LIBRARIES: [(&str, &str, &str); 3] = [
    ("cuda-driver", "cuda_driver", "cuda-driver/api.txt"),
    (
        "cuda-driver-build",
        "cuda_driver_build",
        "build-support/api.txt",
    ),
    ("libcuda-sys", "cuda_sys", "cuda-sys/loader-api.txt"),
];

/// `cuda-driver-build` re-exports this from `cuda-driver-image`, the rest of which is not public API.
/// For such a re-export rustdoc lists only the name, so the members are read where it is defined.
const RE_EXPORTED: &str = "cuda_driver_image::Format";

/// The types of `cuda_sys` that are not generated.
const LOADER: [&str; 3] = ["Driver", "LoadError", "MissingFunction"];

/// The version of rustdoc's JSON that `public-api` reads, and a Rust that writes it.
const FORMAT: (u64, &str) = (57, "1.95.0");

/// Marker traits that stable Rust cannot name.
const UNSTABLE: [&str; 3] = ["Freeze", "StructuralPartialEq", "UnsafeUnpin"];

#[derive(clap::Args)]
pub struct Options {
    /// Change nothing, and fail if a snapshot differs
    #[arg(long)]
    check: bool,
    /// Write the snapshots even if a released item changes or goes
    #[arg(long, conflicts_with = "check")]
    accept: bool,
}

pub fn run(&Options { check, accept }: &Options) -> Result<()> {
    let (mut stale, mut breaks) = (Vec::new(), 0);
    for (package, library, file) in LIBRARIES {
        let (released, mut current) = (read(file)?, items(package, library)?);
        if package == "cuda-driver-build" {
            let image = items("cuda-driver-image", "cuda_driver_image")?;
            let members = image.iter().filter(|item| is_of_re_exported(item));
            current.extend(members.map(|item| item.replace("cuda_driver_image", library)));
        }
        let changes = Changes::between(&released, &current);
        println!("{file}: {changes}");
        breaks += changes.breaks();
        if !changes.is_empty() {
            stale.push((file, current));
        }
    }
    ensure!(
        breaks == 0 || accept,
        "{breaks} of the differences can break code that uses the released API; undo them, or \
         run `cargo xtask api --accept` and weigh them in the next version number"
    );
    ensure!(
        stale.is_empty() || !check,
        "the API has grown, and nothing released breaks; record that with `cargo xtask api`"
    );
    for (file, items) in stale {
        let text = format!("{HEADING}\n{}\n", items.join("\n"));
        fs::write(root().join(file), text).with_context(|| format!("cannot write {file}"))?;
        println!("wrote {file}");
    }
    Ok(())
}

/// The items of a snapshot. A library that has none has released nothing.
fn read(file: &str) -> Result<Vec<String>> {
    let path = root().join(file);
    if !path.exists() {
        return Ok(Vec::new());
    }
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {file}"))?;
    let mut lines = text.lines();
    ensure!(
        lines.next() == Some(HEADING),
        "the first line of {file} is not `{HEADING}`"
    );
    Ok(lines.map(str::to_owned).collect())
}

/// One line for each public item that the package has now.
fn items(package: &str, library: &str) -> Result<Vec<String>> {
    // The JSON output is unstable, and turning it on in `target` itself would rebuild much.
    let target = root().join("target/rustdoc");
    crate::run(
        cargo()
            .env("RUSTC_BOOTSTRAP", "1")
            .args(["rustdoc", "--quiet", "--lib", "--all-features"])
            .args(["--package", package, "--target-dir"])
            .arg(&target)
            .args(["-Zunstable-options", "--output-format=json"]),
    )?;
    let json = target.join(format!("doc/{library}.json"));
    let text = fs::read(&json).with_context(|| format!("cannot read {}", json.display()))?;
    let found = &serde_json::from_slice::<Value>(&text)?["format_version"];
    let (format, rust) = FORMAT;
    ensure!(
        *found == format,
        "this rustdoc writes JSON of format {found}, and the snapshots take format {format}; \
         run `cargo +{rust} xtask api`"
    );
    let api = public_api::Builder::from_rustdoc_json(json)
        .omit_blanket_impls(true)
        .build()?;
    let is_stable = |item: &String| {
        !(UNSTABLE.iter()).any(|marker| item.contains(&format!("core::marker::{marker} for ")))
    };
    let items = api.items().map(ToString::to_string);
    let items = items.filter(|item| library != "cuda_sys" || is_of_loader(item));
    Ok(items.filter(is_stable).collect())
}

/// Leaves out the fields and functions of other types that only have this one in their own type.
fn is_of_re_exported(item: &str) -> bool {
    item.ends_with(&format!("enum {RE_EXPORTED}"))
        || item.ends_with(&format!(" for {RE_EXPORTED}"))
        || item.contains(&format!(" {RE_EXPORTED}::"))
}

fn is_of_loader(item: &str) -> bool {
    let names = |name: &&str| item.contains(&format!("cuda_sys::{name}"));
    LOADER.iter().any(names) && !item.contains("cuda_sys::Driver::cu")
}
