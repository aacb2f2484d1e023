//! The files of a model's folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Describes the model.
pub const CONFIG: &str = "config.json";

/// May name more tokens that end an answer.
pub const GENERATION: &str = "generation_config.json";

/// Holds the weights of a model that has no index.
pub const WEIGHTS: &str = "model.safetensors";

/// Lists the files of a model that has several.
pub const INDEX: &str = "model.safetensors.index.json";

/// Opens a file, unless it only stands for one that git has not fetched.
pub(crate) fn open(path: &Path) -> Result<BufReader<File>> {
    let mut file = BufReader::new(File::open(path)?);
    ensure!(
        !file.fill_buf()?.starts_with(b"version https://git-lfs"),
        "it is a pointer of Git LFS; run `git lfs pull`"
    );
    Ok(file)
}

/// Reads text, with or without a byte order mark.
///
/// # Errors
/// If the file cannot be read.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = open(path).and_then(|mut file| Ok(file.read_to_end(&mut bytes)?));
    read.with_context(|| format!("cannot read {}", path.display()))?;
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
        return Ok([WEIGHTS.into()].into());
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
