//! Between text and tokens.

use std::path::Path;

use anyhow::{Context, Error, Result};
use cuda_llm::files::{read_optional_json, read_text};
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, ErrorKind, context};
use serde_json::Value;
use tokenizers::{DecodeOptions, DecodeStream, EncodeOptions, Override, Tokenizer};

pub const TOKENIZER: &str = "tokenizer.json";
pub const TOKENIZER_CONFIG: &str = "tokenizer_config.json";

/// Where newer models keep the chat template. Older ones have it in the tokenizer's configuration.
pub const TEMPLATE: &str = "chat_template.jinja";

pub struct Text {
    tokenizer: Tokenizer,
    config: Value,
    template: Option<String>,
}

impl Text {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(TOKENIZER);
        let tokenizer = tokenizers::from_str(&read_text(&path)?)
            .map_err(Error::from_boxed)
            .with_context(|| format!("cannot use {}", path.display()))?;
        let config: Value = read_optional_json(&folder.join(TOKENIZER_CONFIG))?.unwrap_or_default();
        let template = match (folder.join(TEMPLATE), &config["chat_template"]) {
            (path, _) if path.exists() => Some(read_text(&path)?.replace("\r\n", "\n")),
            (_, Value::Array(named)) => (named.iter().find(|it| it["name"] == "default"))
                .and_then(|it| it["template"].as_str().map(String::from)),
            (_, only) => only.as_str().map(String::from),
        };
        Ok(Self {
            tokenizer,
            config,
            template,
        })
    }

    /// The tokens of a chat in which the user has said `prompt`. If `raw`, or for a model that cannot chat, just those of `prompt`.
    pub fn encode(&self, prompt: &str, raw: bool) -> Result<Vec<u32>> {
        let chat = (self.template.as_ref().filter(|_| !raw))
            .map(|template| self.render(template, prompt))
            .transpose()
            .context("cannot apply the model's chat template, which `--raw` leaves out")?;
        let mut options = EncodeOptions::default();
        // A template puts them in itself.
        options.add_special_tokens = chat.is_none();
        (options.padding, options.truncation) = (Override::Off, Override::Off);
        let encoding = (self.tokenizer).encode(chat.as_deref().unwrap_or(prompt), &options);
        Ok(encoding.wait().map_err(Error::from_boxed)?[0].ids().into())
    }

    /// Decodes what follows `prompt`. A token can be part of a character, and its spacing can depend on the one before.
    pub fn decoder(&self, prompt: &[u32]) -> DecodeStream {
        (self.tokenizer).decode_stream(prompt.into(), DecodeOptions::default())
    }

    /// Templates are written for Python's Jinja, with the settings of `transformers`.
    fn render(&self, template: &str, prompt: &str) -> Result<String> {
        let mut environment = Environment::new();
        let mut syntax = SyntaxConfig::builder();
        environment.set_syntax(syntax.trim_blocks(true).lstrip_blocks(true).build()?);
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |why: String| {
            Err::<(), _>(minijinja::Error::new(ErrorKind::InvalidOperation, why))
        });
        let token = |name: &str| {
            let token = &self.config[name];
            (token.as_str().or(token["content"].as_str())).unwrap_or_default()
        };
        let values = context! {
            messages => vec![context! { role => "user", content => prompt }],
            add_generation_prompt => true,
            bos_token => token("bos_token"),
            eos_token => token("eos_token"),
        };
        Ok(environment.render_str(template, values)?)
    }
}
