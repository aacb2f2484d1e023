//! Between text and tokens.

use std::mem::take;
use std::path::Path;

use anyhow::{Context, Error, Result};
use cuda_llm::files::{read_json, read_optional_json};
use serde_json::{Value, json};
use tokenizers::{DecodeOptions, DecodeStream, EncodeOptions, Override, Tokenizer};

use crate::template::Template;

pub const TOKENIZER: &str = "tokenizer.json";
pub const TOKENIZER_CONFIG: &str = "tokenizer_config.json";

pub struct Text {
    tokenizer: Tokenizer,
    template: Option<Template>,
}

impl Text {
    /// If `raw`, or if the model cannot chat, prompts are continued as they are.
    pub fn open(folder: &Path, raw: bool) -> Result<Self> {
        let path = folder.join(TOKENIZER);
        let mut tokenizer: serde_json::Map<_, _> = read_json(&path)?;
        let config: Value = read_optional_json(&folder.join(TOKENIZER_CONFIG))?.unwrap_or_default();
        // Llama 2's file puts a space after each special token, which this setting of `transformers` overrules.
        let first_step = (tokenizer.get("normalizer")).map(|it| &it["normalizers"][0]["type"]);
        if config["legacy"] == false && first_step.is_some_and(|it| it == "Prepend") {
            let only_first = json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false});
            tokenizer.insert("normalizer".into(), Value::Null);
            tokenizer.insert("pre_tokenizer".into(), only_first);
        }
        let tokenizer = tokenizers::from_str(&Value::from(tokenizer).to_string());
        Ok(Self {
            tokenizer: (tokenizer.map_err(Error::from_boxed))
                .with_context(|| format!("cannot use {}", path.display()))?,
            template: if raw {
                None
            } else {
                Template::read(folder, &config)?
            },
        })
    }

    pub fn encode(&self, prompt: &str) -> Result<Vec<u32>> {
        let chat = (self
            .template
            .as_ref()
            .map(|it| it.render(prompt))
            .transpose())
        .context("cannot apply the model's chat template, which `--raw` leaves out")?;
        let mut options = EncodeOptions::default();
        // A template puts them in itself.
        options.add_special_tokens = chat.is_none();
        (options.padding, options.truncation) = (Override::Off, Override::Off);
        let encoding = (self.tokenizer).encode(chat.as_deref().unwrap_or(prompt), &options);
        Ok(encoding.wait().map_err(Error::from_boxed)?[0].ids().into())
    }

    /// Decodes the answer to `prompt`. One that continues the prompt keeps the space that it begins with.
    pub fn decoder(&self, prompt: &[u32]) -> Decoder<'_> {
        let before = if self.template.is_some() { &[] } else { prompt };
        Decoder {
            tokenizer: &self.tokenizer,
            stream: (self.tokenizer).decode_stream(before.into(), DecodeOptions::default()),
            held: Vec::new(),
        }
    }
}

pub struct Decoder<'a> {
    tokenizer: &'a Tokenizer,
    stream: DecodeStream,
    /// The tokens that have given no text yet, since they may be part of a character.
    held: Vec<u32>,
}

impl Decoder<'_> {
    pub fn push(&mut self, token: u32) -> Result<String> {
        self.held.push(token);
        match self.stream.step(&[token]) {
            Ok(None) => Ok(String::new()),
            Ok(Some(text)) => {
                self.held.clear();
                Ok(text)
            }
            // A byte that is not UTF-8 has changed the text of those before it, which are already printed.
            Err(_) => self.flush(),
        }
    }

    /// Gives up waiting for the rest of a character.
    pub fn flush(&mut self) -> Result<String> {
        let (held, options) = (take(&mut self.held), DecodeOptions::default());
        let text = self.tokenizer.decode(&held, &options);
        self.stream = self.tokenizer.decode_stream(held, options);
        text.map_err(Error::from_boxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKENS: [&str; 8] = [
        "<s>", "▁", "a", "▁a", "<0x0A>", "<0xC3>", "<0xA9>", "<0xFF>",
    ];

    /// A tokenizer as Llama 2 has it.
    fn text(config: Value) -> Text {
        let spaces =
            |from, to| json!({"type": "Replace", "pattern": {"String": from}, "content": to});
        let vocabulary = TOKENS
            .iter()
            .zip(0..)
            .map(|(&it, id)| (it.into(), json!(id)));
        let tokenizer = json!({
            "version": "1.0",
            "added_tokens": [{"id": 0, "content": "<s>", "special": true, "normalized": false, "single_word": false, "lstrip": false, "rstrip": false}],
            "normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, spaces(" ", "▁")]},
            "decoder": {"type": "Sequence", "decoders": [
                spaces("▁", " "), {"type": "ByteFallback"}, {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0},
            ]},
            "model": {"type": "BPE", "vocab": serde_json::Map::from_iter(vocabulary), "merges": ["▁ a"]},
        });
        let folder = tempfile::tempdir().unwrap();
        for (name, value) in [(TOKENIZER, tokenizer), (TOKENIZER_CONFIG, config)] {
            std::fs::write(folder.path().join(name), value.to_string()).unwrap();
        }
        Text::open(folder.path(), false).unwrap()
    }

    #[test]
    fn only_a_legacy_tokenizer_puts_a_space_after_a_special_token() {
        for (legacy, expected) in [(true, [3, 0, 3]), (false, [3, 0, 2])] {
            assert_eq!(
                text(json!({"legacy": legacy})).encode("a<s>a").unwrap(),
                expected
            );
        }
    }

    #[test]
    fn whole_characters_come_at_once_and_stray_bytes_are_replaced() {
        let (raw, chat) = (text(json!({})), text(json!({"chat_template": ""})));
        for (text, tokens, expected) in [
            (&raw, &[3, 5, 6][..], " a||é|"),
            (&chat, &[3, 3], "a| a|"),
            (&chat, &[4, 7, 3, 3], "\n||\u{fffd} a| a|"),
            (&chat, &[2, 5], "a||\u{fffd}"),
        ] {
            let mut decoder = text.decoder(&[2]);
            let mut pieces = Vec::from_iter(tokens.iter().map(|&it| decoder.push(it).unwrap()));
            pieces.push(decoder.flush().unwrap());
            assert_eq!(pieces.join("|"), expected);
        }
    }
}
