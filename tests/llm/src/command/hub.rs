//! Finds a model's folder, and downloads it if need be.

use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, bail, ensure};
use cuda_llm::Config;
use cuda_llm::files::{CONFIG, GENERATION, INDEX, weight_files};
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFError, HFRepositorySync, RepoTypeModel, split_id};
use indicatif::{ProgressBar, ProgressStyle};

use crate::template::{SPECIAL_TOKENS, TEMPLATE};
use crate::text::{TOKENIZER, TOKENIZER_CONFIG};

type Repository = HFRepositorySync<RepoTypeModel>;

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
    let (owner, name) = split_id(model);
    let repository = HFClientSync::new()?.model(owner, name);
    let folder = cached(&repository).map_or_else(|| download(&repository), Ok);
    folder
        .with_context(|| format!("`{model}` is not a folder, so it was looked for on Hugging Face"))
}

/// The weights are downloaded last, so a folder that has them and the tokenizer needs no network.
fn cached(repository: &Repository) -> Option<PathBuf> {
    let request = repository.download_file().filename(TOKENIZER);
    let mut folder = request.local_files_only(true).send().ok()?;
    folder.pop();
    let mut needed = weight_files(&folder).ok()?;
    needed.insert(CONFIG.into());
    (needed.iter().all(|name| folder.join(name).is_file())).then_some(folder)
}

fn download(repository: &Repository) -> Result<PathBuf> {
    let offline = std::env::var("HF_HUB_OFFLINE").unwrap_or_default();
    ensure!(
        !["1", "on", "yes", "true"].contains(&&*offline.to_lowercase()),
        "it is not in the cache, and HF_HUB_OFFLINE is set"
    );
    let require = |name: &str, revision: &str| {
        let path = fetch(repository, name, revision)?;
        path.with_context(|| format!("there is no {name} under that name"))
    };
    let mut folder = require(CONFIG, "main")?;
    folder.pop();
    // A model that we cannot run is refused before its weights have come.
    Config::read(&folder)?;
    // The folder is named for its commit, and the rest has to be of the same one.
    let commit = folder.file_name().unwrap_or_default().to_string_lossy();
    for name in [
        GENERATION,
        INDEX,
        SPECIAL_TOKENS,
        TEMPLATE,
        TOKENIZER_CONFIG,
    ] {
        fetch(repository, name, &commit)?;
    }
    for name in std::iter::once(TOKENIZER.into()).chain(weight_files(&folder)?) {
        require(&name, &commit)?;
    }
    Ok(folder)
}

/// Gives `None` if the model has no such file.
fn fetch(repository: &Repository, name: &str, revision: &str) -> Result<Option<PathBuf>> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes} of {total_bytes}, {eta}")?;
    let bar = (ProgressBar::no_length().with_style(style)).with_message(name.to_owned());
    let request = repository.download_file().filename(name).revision(revision);
    match request.progress(Bar(bar)).send() {
        Ok(path) => Ok(Some(path)),
        Err(HFError::EntryNotFound { .. }) => Ok(None),
        Err(HFError::AuthRequired { .. } | HFError::Forbidden { .. }) => bail!(
            "access is refused; check the name, and for a gated model put your token in HF_TOKEN"
        ),
        Err(error) => bail!("cannot download {name}: {}", Error::new(error).root_cause()),
    }
}

/// Shows one file's progress on a terminal.
struct Bar(ProgressBar);

impl ProgressHandler for Bar {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else {
            return;
        };
        match *event {
            DownloadEvent::Start { total_bytes, .. } => self.0.set_length(total_bytes),
            DownloadEvent::Progress { ref files } => {
                (files.iter()).for_each(|file| self.0.set_position(file.bytes_completed));
            }
            DownloadEvent::AggregateProgress {
                bytes_completed, ..
            } => self.0.set_position(bytes_completed),
            DownloadEvent::Complete => self.0.finish_and_clear(),
        }
    }
}
