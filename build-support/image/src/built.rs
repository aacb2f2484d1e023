//! Where a build script leaves its images, and how the macro finds them.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use super::{Format, Record, Signatures};
use crate::error::{Result, bail};

/// The folder under `OUT_DIR` that holds the images and their signature files.
pub const FOLDER: &str = "cuda-driver";
/// The extension of a signature file.
pub const RECORD_EXTENSION: &str = "sig";

/// An image that this crate's build script has built.
#[derive(Clone, Debug)]
pub struct Built {
    /// The image. PTX is clean text with no NUL at its end.
    pub image: PathBuf,
    /// Which kind of image it is.
    pub format: Format,
    /// The file that the signatures were read from.
    pub record: PathBuf,
    /// The format of that file.
    pub version: u32,
    /// The union over all architectures.
    pub signatures: Signatures,
}

impl Built {
    /// Finds what was built from `file`, given Cargo's `OUT_DIR` and `CARGO_MANIFEST_DIR`.
    ///
    /// # Errors
    /// If the crate has no build script, or the script did not build this file.
    pub fn find(file: &str) -> Result<Self> {
        let Some(out_dir) = env::var_os("OUT_DIR") else {
            bail!(
                "`{file}` is not built, because this crate has no build script; add \
                 `cuda-driver-build` to `[build-dependencies]` and call `{}` in `build.rs`, \
                 or name a PTX file with `ptx = \"...\"`",
                call_for(file)
            );
        };
        let root = env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default();
        Self::find_in(out_dir.as_ref(), root.as_ref(), file)
    }

    /// Like [`Built::find`], with the two folders given.
    ///
    /// # Errors
    /// If this file was not built into `out_dir`.
    pub fn find_in(out_dir: &Path, root: &Path, file: &str) -> Result<Self> {
        let folder = out_dir.join(FOLDER);
        let stem = folder.join(file_stem(&source_name(root, file.as_ref())));
        let record = stem.with_extension(RECORD_EXTENSION);
        if !record.exists() {
            let others = only(&folder, |path| Ok(Record::read(path)?.source));
            bail!(
                "`build.rs` does not build `{file}`{others}; call `{}` there",
                call_for(file)
            );
        }
        let Record {
            version,
            format,
            signatures,
            ..
        } = Record::read(&record)?;
        Ok(Self {
            image: stem.with_extension(format.extension()),
            format,
            record,
            version,
            signatures,
        })
    }
}

fn call_for(file: &str) -> String {
    format!("cuda_driver_build::Kernels::new().file({file:?}).build()")
}

/// For an error: the sources that `folder` does have records of, in the order of their names.
pub(crate) fn only(folder: &Path, source_of: impl Fn(&Path) -> Result<String>) -> String {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut sources: Vec<_> = entries
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|it| it == RECORD_EXTENSION))
        .filter_map(|path| source_of(&path).ok())
        .collect();
    sources.sort();
    if sources.is_empty() {
        return String::new();
    }
    format!(" (only `{}`)", sources.join("`, `"))
}

/// One spelling for a path on every machine: relative to `root` if inside it, with `/` and no `.`.
pub fn source_name(root: &Path, file: &Path) -> String {
    let file = file.strip_prefix(root).unwrap_or(file).to_string_lossy();
    let mut parts = Vec::new();
    for (index, part) in file.split(['/', '\\']).enumerate() {
        match part {
            "." => {}
            "" if index > 0 => {}
            ".." if parts.last().is_some_and(|&last| !matches!(last, ".." | "")) => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    parts.join("/").trim().replace(char::is_control, "?")
}

/// A file name, safe on every system, that is this source's alone: `blas-1f0c93aa`.
/// Committed prebuilt folders depend on it, so it never changes.
pub fn file_stem(source_name: &str) -> String {
    let fnv1a = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let hash = source_name.bytes().fold(0x811C_9DC5, fnv1a);
    let last = source_name.rsplit('/').next().unwrap_or_default();
    let safe = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
    let stem: String = last
        .chars()
        .take_while(|&c| c != '.')
        .take(40)
        .map(safe)
        .collect();
    format!("{stem}-{hash:08x}")
}
