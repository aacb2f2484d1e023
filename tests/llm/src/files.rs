//! The files of a model's folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Describes the model.
pub const CONFIG: &str = "config.json";

/// May name more tokens that end an answer.
pub const GENERATION: &str = "generation_config.json";

/// Lists the files of a model that has several.
pub const INDEX: &str = "model.safetensors.index.json";

/// Reads text, with or without a byte order mark.
///
/// # Errors
/// If the file cannot be read.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Reads a JSON file.
///
/// # Errors
/// If the file cannot be read, or does not hold a `T`.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&read_text(path)?)
        .with_context(|| format!("cannot use {}", path.display()))
}

/// Reads a JSON file that a model need not have.
///
/// # Errors
/// As [`read_json`], if there is one.
pub fn read_optional_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    path.exists().then(|| read_json(path)).transpose()
}

/// The names of the files that should hold the weights.
///
/// # Errors
/// If the index is damaged, or names a file in another folder.
pub fn weight_files(folder: &Path) -> Result<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }
    let path = folder.join(INDEX);
    let Some(Index { weight_map }) = read_optional_json(&path)? else {
        return Ok(["model.safetensors".into()].into());
    };
    for name in weight_map.values() {
        ensure!(
            Path::new(name).file_name() == Some(name.as_ref()),
            "{} names `{name}`, which is not a file of that folder",
            path.display()
        );
    }
    Ok(weight_map.into_values().collect())
}
