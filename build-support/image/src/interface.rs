//! Where a build script leaves the signatures of C functions, and how the macro finds them.

use std::{
    env, fmt,
    path::{Path, PathBuf},
};

use crate::built::{RECORD_EXTENSION, file_stem, only, source_name};
use crate::error::{Result, bail};
use crate::record::{FUNCTIONS_MAGIC, read_functions, write_signatures};
use crate::{Signatures, text};

/// The C functions of a source or a header, as this crate's build script has recorded them.
#[derive(Clone, Debug)]
pub struct Interface {
    /// The file that the signatures were read from.
    pub record: PathBuf,
    /// The functions, and the structs that they hold or point at.
    pub signatures: Signatures,
}

impl Interface {
    /// The folder under `OUT_DIR` that holds the records.
    pub const FOLDER: &str = "cuda-driver-functions";

    /// Finds what was recorded of `file`, a source or a header, given Cargo's `OUT_DIR` and `CARGO_MANIFEST_DIR`.
    ///
    /// # Errors
    /// If the crate has no build script, or the script did not record this file.
    pub fn find(file: &str) -> Result<Self> {
        let Some(out_dir) = env::var_os("OUT_DIR") else {
            bail!(
                "the functions of `{file}` are not known, because this crate has no build script; add \
                 `cuda-driver-build` to `[build-dependencies]` and call `{}` in `build.rs`",
                call_for(file)
            );
        };
        let root = env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default();
        Self::find_in(out_dir.as_ref(), root.as_ref(), file)
    }

    /// Like [`Interface::find`], with the two folders given.
    ///
    /// # Errors
    /// If this file was not recorded in `out_dir`.
    pub fn find_in(out_dir: &Path, root: &Path, file: &str) -> Result<Self> {
        let folder = out_dir.join(Self::FOLDER);
        let stem = folder.join(file_stem(&source_name(root, file.as_ref())));
        let record = stem.with_extension(RECORD_EXTENSION);
        if !record.exists() {
            bail!(
                "`build.rs` does not record the functions of `{file}`{}; call `{}` there",
                only(&folder, |path| Ok(read(path)?.0)),
                call_for(file)
            );
        }
        Self::read(record)
    }

    /// Reads one record.
    ///
    /// # Errors
    /// If it cannot be read, or is damaged.
    pub fn read(record: PathBuf) -> Result<Self> {
        let (_, signatures) = read(&record)?;
        Ok(Self { record, signatures })
    }

    /// The text of the record of `source`.
    pub fn text(source: &str, signatures: &Signatures) -> String {
        struct Body<'a>(&'a Signatures);
        impl fmt::Display for Body<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write_signatures(f, self.0)
            }
        }
        format!("{FUNCTIONS_MAGIC} {source}\n{}", Body(signatures))
    }
}

fn read(path: &Path) -> Result<(String, Signatures)> {
    read_functions(&String::from_utf8_lossy(&text::read(path)?))
        .map_err(|error| error.context(format!("cannot read `{}`", path.display())))
}

fn call_for(file: &str) -> String {
    let method = match Path::new(file).extension().and_then(|it| it.to_str()) {
        None | Some("h" | "hh" | "hpp" | "hxx" | "cuh") => "header",
        Some(_) => "file",
    };
    format!("cuda_driver_build::Functions::new().{method}({file:?}).build()")
}
