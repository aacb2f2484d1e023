//! Starting the program, and what it should print.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use cuda_harness::{NCCL_ON_LOOPBACK, TestResult, artifact, library, on_gpu};
use serde_json::{Map, json};
use tempfile::TempDir;

use crate::common::tiny::{Tiny, write_json};
use crate::common::{assert_says, reference};

/// Each is a token. `<` begins a text, and `>` an answer.
const LETTERS: &str = "<>abcdefghijklmnopqrstuvwxyzäö日本";

pub const TEMPLATE: &str = "{{ bos_token }}{% for message in messages %}\n{{ message.content.strip() }}{% endfor %}\n\
    {% if add_generation_prompt %}>{% endif %}\n";

pub struct Program {
    pub model: Tiny,
    pub folder: TempDir,
    /// Holds the hub's cache, and the stand-ins under the names of the real libraries.
    home: TempDir,
}

impl Program {
    pub fn new() -> TestResult<Self> {
        Self::with(Tiny::new(json!({"vocab_size": LETTERS.chars().count()})))
    }

    pub fn with(model: Tiny) -> TestResult<Self> {
        let (folder, home) = (model.save()?, TempDir::new()?);
        let vocabulary = LETTERS
            .chars()
            .zip(0..)
            .map(|(it, id)| (it.into(), json!(id)));
        let tokenizer = json!({
            "version": "1.0", "added_tokens": [], "decoder": {"type": "Fuse"},
            "model": {"type": "BPE", "vocab": Map::from_iter(vocabulary), "merges": []},
        });
        write_json(folder.path(), "tokenizer.json", &tokenizer)?;
        let config = json!({"bos_token": {"content": "<"}, "chat_template": TEMPLATE});
        write_json(folder.path(), "tokenizer_config.json", &config)?;
        for name in ["libcublas.so.13", "libnccl.so.2"]
            .iter()
            .filter(|_| !on_gpu())
        {
            symlink(library("cuda_stand_ins")?, home.path().join(name))?;
        }
        Ok(Self {
            model,
            folder,
            home,
        })
    }

    /// Asks for four tokens from `model`, and reaches no hub but the one at `endpoint`.
    pub fn command(&self, model: impl AsRef<Path>, endpoint: &str) -> TestResult<Command> {
        let mut command = Command::new(artifact("llm")?);
        command.args(["--tokens=4", "--model"]).arg(model.as_ref());
        command.envs(NCCL_ON_LOOPBACK);
        command.env("HF_HUB_CACHE", self.home.path());
        command.envs([
            ("HF_ENDPOINT", endpoint),
            ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1"),
            ("HF_HUB_OFFLINE", "0"),
            ("NO_PROXY", "*"),
        ]);
        if !on_gpu() {
            command.env("CUDA_DRIVER_LIBRARY", library("cuda_sim")?);
            command.env("LD_LIBRARY_PATH", self.home.path());
        }
        Ok(command)
    }

    pub fn local(&self) -> TestResult<Command> {
        self.command(self.folder.path(), "no hub")
    }

    /// The line that the reference goes on with after `text`.
    pub fn expected(&self, text: &str) -> String {
        let letters = Vec::from_iter(LETTERS.chars());
        let (mut tokens, mut line) = (Vec::from_iter(text.chars().map(id)), String::new());
        for _ in 0..4 {
            let logits = reference::logits(&self.model, &tokens).pop().unwrap();
            let mut ranked = Vec::from_iter(logits.into_iter().zip(0..));
            ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
            let is_clear = ranked[0].0 - ranked[1].0 > 0.05;
            assert!(is_clear, "rounding could decide what follows `{text}`");
            tokens.push(ranked[0].1);
            line.push(letters[ranked[0].1 as usize]);
        }
        line + "\n"
    }
}

pub fn id(letter: char) -> u32 {
    LETTERS.chars().position(|it| it == letter).unwrap() as u32
}

#[track_caller]
pub fn assert_fails(command: &mut Command, parts: &[&str]) -> TestResult {
    let output = command.output()?;
    assert_says(&String::from_utf8_lossy(&output.stderr), parts);
    assert_eq!((output.status.code(), output.stdout), (Some(1), vec![]));
    Ok(())
}
