//! A model's sizes and constants, from the JSON that `transformers` writes.

use std::f32::consts::TAU;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use crate::files::{CONFIG, GENERATION, read_json, read_optional_json};

/// The most tokens of one request, whatever the model allows. The table of rows has this many for each slot.
const MOST_POSITIONS: usize = 1 << 17;

/// The largest width, vocabulary and number of layers.
const LARGEST: usize = 1 << 20;

/// A grid has a row for each head of queries, keys and values, and at most 65,535 rows.
const MOST_HEADS: usize = 1 << 14;

/// A model's sizes and constants.
#[derive(Clone, Debug)]
pub struct Config {
    /// The number of layers.
    pub layers: usize,
    /// The elements of a token's state.
    pub width: usize,
    /// The elements inside a layer's feed-forward part.
    pub inner_width: usize,
    /// The heads of queries.
    pub queries: usize,
    /// The heads of keys, and of values.
    pub keys: usize,
    /// The elements of a head.
    pub head_len: usize,
    /// The number of different tokens.
    pub vocabulary: usize,
    /// The most tokens of a prompt and its answer together.
    pub positions: usize,
    /// The tokens that end an answer.
    pub stop_tokens: Vec<u32>,
    pub(crate) epsilon: f32,
    /// Whether the embeddings also give the logits.
    pub(crate) is_tied: bool,
    /// The angle by which each pair of a head's elements turns from one position to the next.
    pub(crate) frequencies: Vec<f32>,
}

#[derive(Deserialize)]
struct Json {
    num_hidden_layers: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    vocab_size: usize,
    max_position_embeddings: Option<usize>,
    hidden_act: Option<String>,
    rms_norm_eps: Option<f32>,
    tie_word_embeddings: Option<bool>,
    rope_theta: Option<f32>,
    rope_scaling: Option<Rotation>,
    /// Since version 5 of `transformers`, this replaces the last two.
    rope_parameters: Option<Rotation>,
    original_max_position_embeddings: Option<f32>,
    #[serde(default = "usual_stop_token")]
    eos_token_id: Option<Tokens>,
}

#[derive(Default, Deserialize)]
struct Rotation {
    rope_type: Option<String>,
    r#type: Option<String>,
    rope_theta: Option<f32>,
    factor: Option<f32>,
    low_freq_factor: Option<f32>,
    high_freq_factor: Option<f32>,
    original_max_position_embeddings: Option<f32>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Tokens {
    One(u32),
    Several(Vec<u32>),
}

fn usual_stop_token() -> Option<Tokens> {
    Some(Tokens::One(2))
}

impl Config {
    /// Reads a folder's `config.json`, and its `generation_config.json` if it has one.
    ///
    /// # Errors
    /// If they are missing or damaged, or describe a model that this engine cannot run.
    pub fn read(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Kind {
            model_type: String,
        }
        #[derive(Deserialize)]
        struct Generation {
            eos_token_id: Option<Tokens>,
        }
        let path = folder.join(CONFIG);
        let Kind { model_type } = read_json(&path)?;
        ensure!(
            model_type == "llama",
            "{} describes a model of type `{model_type}`, and only `llama` is supported",
            path.display()
        );
        let mut json: Json = read_json(&path)?;
        let generation = read_optional_json::<Generation>(&folder.join(GENERATION))?;
        json.eos_token_id = (generation.and_then(|it| it.eos_token_id)).or(json.eos_token_id);
        Self::new(json).with_context(|| format!("cannot use {}", path.display()))
    }

    /// Checks that the model can answer `prompt`.
    ///
    /// # Errors
    /// If it is empty, leaves no room for an answer, or has a token that the model lacks.
    pub fn check_prompt(&self, prompt: &[u32]) -> Result<()> {
        ensure!(!prompt.is_empty(), "the prompt is empty");
        ensure!(
            prompt.len() < self.positions,
            "the prompt has {} tokens, and with its answer may have at most {}",
            prompt.len(),
            self.positions
        );
        match prompt.iter().find(|&&id| id as usize >= self.vocabulary) {
            None => Ok(()),
            Some(id) => bail!(
                "the prompt has the token {id}, but the model only has {}; the tokenizer may be another model's",
                self.vocabulary
            ),
        }
    }

    /// Checks that each of so many ranks would have a share of the model.
    ///
    /// # Errors
    /// If it has too few heads of keys, or too small an inner width.
    pub fn check_ranks(&self, ranks: usize) -> Result<()> {
        let most = self.keys.min(self.inner_width / 8);
        ensure!(
            ranks <= most,
            "cannot split the model over {ranks} ranks: with {} heads of keys it has work for at most {most}",
            self.keys
        );
        Ok(())
    }

    /// The defaults are those of `LlamaConfig`.
    fn new(json: Json) -> Result<Self> {
        let (width, queries) = (json.hidden_size, json.num_attention_heads);
        let keys = json.num_key_value_heads.unwrap_or(queries);
        let head_len = json.head_dim.unwrap_or(width / queries.max(1));
        let longest = json.max_position_embeddings.unwrap_or(2048);
        let positions = longest.min(MOST_POSITIONS);
        for (name, size, step, largest) in [
            ("num_hidden_layers", json.num_hidden_layers, 1, LARGEST),
            ("hidden_size", width, 8, LARGEST),
            ("intermediate_size", json.intermediate_size, 8, LARGEST),
            ("num_key_value_heads", keys, 1, MOST_HEADS),
            ("num_attention_heads", queries, keys, MOST_HEADS),
            ("head_dim", head_len, 8, 128),
            ("vocab_size", json.vocab_size, 1, LARGEST),
            ("max_position_embeddings", positions, 1, MOST_POSITIONS),
        ] {
            ensure!(
                (1..=largest).contains(&size),
                "`{name}` is {size}, but must be from 1 to {largest}"
            );
            ensure!(
                size.is_multiple_of(step),
                "`{name}` is {size}, but must be a multiple of {step}"
            );
        }
        if let Some(other) = json.hidden_act.filter(|name| name != "silu") {
            bail!("`hidden_act` is `{other}`, and only `silu` is supported");
        }
        let mut rotation = (json.rope_scaling.or(json.rope_parameters)).unwrap_or_default();
        let original = &mut rotation.original_max_position_embeddings;
        *original = (json.original_max_position_embeddings.or(*original)).or(Some(longest as f32));
        let base = rotation.rope_theta.or(json.rope_theta);
        let base = positive(base.or(Some(10_000.0)), "rope_theta")?;
        let frequencies = (0..head_len / 2)
            .map(|pair| rotation.scale(1.0 / base.powf((2 * pair) as f32 / head_len as f32)));
        Ok(Self {
            layers: json.num_hidden_layers,
            width,
            inner_width: json.intermediate_size,
            queries,
            keys,
            head_len,
            vocabulary: json.vocab_size,
            positions,
            stop_tokens: match json.eos_token_id {
                None => Vec::new(),
                Some(Tokens::One(token)) => vec![token],
                Some(Tokens::Several(tokens)) => tokens,
            },
            epsilon: positive(json.rms_norm_eps.or(Some(1e-6)), "rms_norm_eps")?,
            is_tied: json.tie_word_embeddings.unwrap_or(false),
            frequencies: frequencies.collect::<Result<_>>()?,
        })
    }
}

impl Rotation {
    /// Models that were stretched to longer texts turn more slowly.
    fn scale(&self, frequency: f32) -> Result<f32> {
        match self.rope_type.as_deref().or(self.r#type.as_deref()) {
            None | Some("default") => Ok(frequency),
            Some("linear") => Ok(frequency / positive(self.factor, "factor")?),
            // Pairs that made few turns over the original length are slowed, those that made many are not, and the rest are blended.
            Some("llama3") => {
                let length = self.original_max_position_embeddings;
                let turns = positive(length, "original_max_position_embeddings")? * frequency / TAU;
                let few = positive(self.low_freq_factor, "low_freq_factor")?;
                let many = positive(self.high_freq_factor, "high_freq_factor")?;
                ensure!(
                    few < many,
                    "`low_freq_factor` must be less than `high_freq_factor`"
                );
                let kept = ((turns - few) / (many - few)).clamp(0.0, 1.0);
                Ok(frequency * (kept + (1.0 - kept) / positive(self.factor, "factor")?))
            }
            Some(other) => bail!(
                "`rope_type` is `{other}`, and only `default`, `linear` and `llama3` are supported"
            ),
        }
    }
}

fn positive(value: Option<f32>, name: &str) -> Result<f32> {
    let value = value.with_context(|| format!("`{name}` is missing"))?;
    ensure!(
        value.is_normal() && value > 0.0,
        "`{name}` is {value}, but must be positive"
    );
    Ok(value)
}
