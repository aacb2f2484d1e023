//! Tells whether a source's cached output is still right.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{
    cargo, hash,
    output::{path_in, write_if_changed},
    plan::Source,
};
use crate::Result;

/// A file that holds the output's key and then its warnings. It is absent while the output is in doubt.
pub(super) struct Stamp {
    path: PathBuf,
    key: String,
}

impl Stamp {
    /// The start of a key: the settings and the preprocessed texts. The caller adds its compilers.
    pub(super) fn key(
        options_hash: &str,
        texts: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> hash::Fields {
        hash::Fields::default()
            .add("builder", [env!("CARGO_PKG_VERSION")])
            .add("options", [options_hash])
            .add(
                "text",
                texts.into_iter().map(|text| hash::of_bytes(text.as_ref())),
            )
    }

    pub(super) fn new(cache: &Path, source: &Source, key: String) -> Self {
        let path = path_in(cache, &source.name, "stamp");
        Self { path, key }
    }

    /// `None` unless the cached output was made under this key.
    pub(super) fn warnings(&self) -> Option<String> {
        let text = fs::read_to_string(&self.path).ok()?;
        text.strip_prefix(&self.key).map(str::to_owned)
    }

    pub(super) fn remove(&self) {
        _ = fs::remove_file(&self.path);
    }

    /// Vouches for the output, and shows its warnings.
    pub(super) fn write(&self, warnings: &str) -> Result<()> {
        write_if_changed(&self.path, [&self.key, warnings].concat().as_bytes())?;
        cargo::warn(warnings);
        Ok(())
    }
}
