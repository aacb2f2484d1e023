//! Small models with random weights, saved as `transformers` saves them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use cuda_harness::TestResult;
use half::{bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Tiny {
    pub config: Value,
    /// Each one's shape and elements, which all three element types hold exactly.
    pub tensors: BTreeMap<String, (Vec<usize>, Vec<f32>)>,
    pub element: Dtype,
    pub files: usize,
}

impl Tiny {
    /// `changes` replace entries of a configuration whose heads and inner width do not halve evenly.
    pub fn new(changes: Value) -> Self {
        let mut config = json!({
            "model_type": "llama", "num_hidden_layers": 2, "hidden_size": 48, "intermediate_size": 40,
            "num_attention_heads": 6, "num_key_value_heads": 3, "head_dim": 8, "vocab_size": 131,
            "max_position_embeddings": 512, "rms_norm_eps": 0.01, "rope_theta": 100.0,
            "tie_word_embeddings": false, "eos_token_id": null,
        });
        for (key, value) in changes.as_object().unwrap() {
            config[key] = value.clone();
        }
        let mut tiny = Self {
            config,
            tensors: BTreeMap::new(),
            element: Dtype::BF16,
            files: 1,
        };
        let [width, inner, head, vocabulary] =
            ["hidden_size", "intermediate_size", "head_dim", "vocab_size"].map(|it| tiny.size(it));
        let [queries, keys] =
            ["num_attention_heads", "num_key_value_heads"].map(|it| tiny.size(it) * head);
        tiny.add("model.embed_tokens", &[vocabulary, width]);
        tiny.add("model.norm", &[width]);
        if tiny.config["tie_word_embeddings"] == false {
            tiny.add("lm_head", &[vocabulary, width]);
        }
        for layer in 0..tiny.size("num_hidden_layers") {
            let mut add = |name, shape| tiny.add(&format!("model.layers.{layer}.{name}"), shape);
            let (vector, up, down) = ([width], [inner, width], [width, inner]);
            let (to_queries, to_keys, back) = ([queries, width], [keys, width], [width, queries]);
            add("input_layernorm", &vector);
            add("post_attention_layernorm", &vector);
            add("self_attn.q_proj", &to_queries);
            add("self_attn.k_proj", &to_keys);
            add("self_attn.v_proj", &to_keys);
            add("self_attn.o_proj", &back);
            add("mlp.gate_proj", &up);
            add("mlp.up_proj", &up);
            add("mlp.down_proj", &down);
        }
        tiny
    }

    pub fn plain() -> Self {
        Self::new(json!({}))
    }

    pub fn size(&self, name: &str) -> usize {
        self.config[name].as_u64().unwrap() as usize
    }

    /// A matrix keeps the size of its input, so that every part of the model shows in the logits.
    pub fn add(&mut self, name: &str, shape: &[usize]) {
        let mut random = fastrand::Rng::with_seed(self.tensors.len() as u64);
        let (middle, spread) = match shape {
            [_, inputs] => (0.0, (4.0 / *inputs as f32).sqrt()),
            _ => (1.0, 0.5),
        };
        let elements = (0..shape.iter().product()).map(|_| {
            let value = middle + spread * (2.0 * random.f32() - 1.0);
            bf16::from_f32((value * 1024.0).round() / 1024.0).to_f32()
        });
        let tensor = (shape.to_vec(), elements.collect());
        self.tensors.insert(format!("{name}.weight"), tensor);
    }

    pub fn prompt(&self, len: usize) -> Vec<u32> {
        let mut random = fastrand::Rng::with_seed(len as u64);
        Vec::from_iter((0..len).map(|_| random.u32(..self.size("vocab_size") as u32)))
    }

    pub fn save(&self) -> TestResult<TempDir> {
        let folder = TempDir::with_prefix("a tiny model")?;
        write_json(folder.path(), "config.json", &self.config)?;
        let mut index = BTreeMap::new();
        for file in 0..self.files {
            let file_name = match self.files {
                1 => "model.safetensors".into(),
                files => format!("model-{:05}-of-{files:05}.safetensors", file + 1),
            };
            let chosen = self.tensors.iter().skip(file).step_by(self.files);
            let chosen = chosen.map(|(name, (shape, values))| (name, shape, self.bytes(values)));
            let (chosen, mut views) = (Vec::from_iter(chosen), Vec::new());
            for (name, shape, bytes) in &chosen {
                views.push((name, TensorView::new(self.element, shape.to_vec(), bytes)?));
                index.insert(*name, file_name.clone());
            }
            let path = folder.path().join(&file_name);
            fs::write(path, safetensors::serialize(views, None)?)?;
        }
        if self.files > 1 {
            let index = json!({"metadata": {}, "weight_map": index});
            write_json(folder.path(), "model.safetensors.index.json", &index)?;
        }
        Ok(folder)
    }

    fn bytes(&self, values: &[f32]) -> Vec<u8> {
        let bytes = values.iter().flat_map(|&value| match self.element {
            Dtype::BF16 => bf16::from_f32(value).to_le_bytes().to_vec(),
            Dtype::F16 => f16::from_f32(value).to_le_bytes().to_vec(),
            _ => value.to_le_bytes().to_vec(),
        });
        bytes.collect()
    }
}

pub fn write_json(folder: &Path, name: &str, value: &Value) -> TestResult {
    Ok(fs::write(folder.join(name), format!("{value:#}"))?)
}

/// Models that between them have every kind of configuration and file.
pub fn variants() -> [Tiny; 4] {
    let llama3 = json!({
        "rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
        "original_max_position_embeddings": 32,
    });
    let stretched = json!({"tie_word_embeddings": true, "head_dim": 16, "rope_scaling": llama3});
    let linear = json!({"rope_type": "linear", "factor": 3.0, "rope_theta": 30.0});
    let newer = json!({"rope_theta": null, "rope_parameters": linear, "num_key_value_heads": 6});
    // Each kernel's threads go round their loops more than once.
    let wide = json!({
        "num_hidden_layers": 1, "hidden_size": 264, "num_attention_heads": 1, "num_key_value_heads": 1,
        "head_dim": 128, "intermediate_size": 16,
    });
    [
        Tiny::plain(),
        Tiny {
            element: Dtype::F32,
            files: 3,
            ..Tiny::new(stretched)
        },
        Tiny {
            element: Dtype::F16,
            ..Tiny::new(newer)
        },
        Tiny::new(wide),
    ]
}
