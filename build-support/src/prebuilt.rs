//! Output that is committed, for machines with no compiler.

use std::path::Path;

use super::{
    cargo, hash,
    output::{Output, path_in},
    plan::{Plan, Source},
};
use crate::{
    Format,
    error::{Error, Result, bail},
    image::{built::RECORD_EXTENSION, text},
};

/// What to do with a prebuilt folder.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Use,
    Update,
    Ignore,
}

impl Mode {
    pub(super) fn from_env() -> Result<Self> {
        let value = cargo::var("CUDA_DRIVER_PREBUILT").unwrap_or_default();
        Ok(match value.to_str() {
            Some("") => Self::Use,
            // A dependency's sources are not this build's to change.
            Some("update") if is_downloaded() => Self::Use,
            Some("update") => Self::Update,
            Some("ignore") => Self::Ignore,
            _ => bail!(
                "`CUDA_DRIVER_PREBUILT` is `{}`, but must be `update`, `ignore` or unset",
                value.display()
            ),
        })
    }
}

/// Whether this crate was unpacked from a registry, as it is on docs.rs, or is Cargo's checkout of a git dependency.
fn is_downloaded() -> bool {
    cargo::folder("CARGO_MANIFEST_DIR").is_ok_and(|root| {
        root.join("Cargo.toml.orig").exists()
            || cargo::home().is_some_and(|home| root.starts_with(home.join("git")))
    })
}

/// The committed output of every source, unless any is stale.
pub(super) fn read(plan: &Plan, folder: &Path) -> Result<Vec<Output>> {
    let read = |source: &Source| {
        read_fresh(plan, folder, source).map_err(|cause| {
            Error::new(format!(
                "the prebuilt output of `{}` is stale: {cause}; rewrite it on a machine with a \
                 compiler by building with `CUDA_DRIVER_PREBUILT=update`",
                source.name
            ))
        })
    };
    plan.sources.iter().map(read).collect()
}

fn read_fresh(plan: &Plan, folder: &Path, source: &Source) -> Result<Output> {
    let output = Output::read(folder, &source.name)?;
    watch(folder, &source.name, output.record.format);
    if output.record.options_hash != plan.options_hash(source) {
        bail!("the build script's settings or generated text have changed");
    }
    for (recorded, portable) in &output.record.inputs {
        let Some(path) = plan.locate(portable) else {
            continue;
        };
        plan.watch(&path);
        if hash::of_text(&text::read(&path)?) != *recorded {
            bail!("`{}` has changed", portable.trim_start_matches("./"));
        }
    }
    Ok(output)
}

/// Has Cargo watch a source's committed files.
pub(super) fn watch(folder: &Path, source: &str, format: Format) {
    for extension in [RECORD_EXTENSION, format.extension()] {
        cargo::watch(&path_in(folder, source, extension));
    }
}
