//! Finds a model's folder, and downloads it if need be.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cuda_llm::Config;
use cuda_llm::files::{CONFIG, GENERATION, INDEX, weight_files};
use hf_hub::Cache;
use hf_hub::api::sync::{ApiBuilder, ApiError, ApiRepo};

use crate::text::{TEMPLATE, TOKENIZER, TOKENIZER_CONFIG};

/// `model` if that is a folder, and otherwise its place in the cache that Hugging Face's own tools use.
pub fn find(model: &str) -> Result<PathBuf> {
    if Path::new(model).is_dir() {
        return Ok(model.into());
    }
    let is_word = |word: &str| {
        word.starts_with(|it: char| it.is_ascii_alphanumeric() || it == '_')
            && (word.chars()).all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
    };
    ensure!(
        model.splitn(2, '/').all(is_word) && !Path::new(model).exists(),
        "`{model}` is neither a folder nor a model's name, such as owner/model"
    );
    cached(model)
        .map_or_else(|| download(model), Ok)
        .with_context(|| format!("`{model}` is not a folder, and cannot be had from Hugging Face"))
}

/// The weights are downloaded last, so a folder that has them and the tokenizer needs no network.
fn cached(model: &str) -> Option<PathBuf> {
    let mut folder = Cache::from_env().model(model.into()).get(TOKENIZER)?;
    folder.pop();
    let mut needed = weight_files(&folder).ok()?;
    needed.insert(CONFIG.into());
    (needed.iter().all(|name| folder.join(name).is_file())).then_some(folder)
}

fn download(model: &str) -> Result<PathBuf> {
    let repository = ApiBuilder::from_env().build()?.model(model.into());
    let require = |name: &str| {
        fetch(&repository, name)?.with_context(|| format!("there is no {name} under that name"))
    };
    let mut folder = require(CONFIG)?;
    folder.pop();
    // A model that we cannot run is refused before its weights have come.
    Config::read(&folder)?;
    for name in [GENERATION, INDEX, TEMPLATE, TOKENIZER_CONFIG] {
        fetch(&repository, name)?;
    }
    for name in std::iter::once(TOKENIZER.into()).chain(weight_files(&folder)?) {
        ensure!(
            require(&name)?.starts_with(&folder),
            "it has changed since the download began; try again"
        );
    }
    Ok(folder)
}

/// Shows its progress on a terminal. Gives `None` if the model has no such file.
fn fetch(repository: &ApiRepo, name: &str) -> Result<Option<PathBuf>> {
    match repository.get(name) {
        Ok(path) => Ok(Some(path)),
        Err(ApiError::RequestError(error)) => match *error {
            ureq::Error::Status(404, _) => Ok(None),
            ureq::Error::Status(401 | 403, _) => bail!(
                "access is refused; check the name, and for a gated model log in with `hf auth login`"
            ),
            error => bail!("cannot download {name}: {error}"),
        },
        Err(error) => bail!("cannot download {name}: {error}"),
    }
}
