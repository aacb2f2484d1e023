//! Llama from its formulas, in `f64` on the host. It has no cache, and shares no code with the engine.

use std::f64::consts::PI;
use std::iter::zip;

use super::tiny::Tiny;

/// The logits after each of `tokens`.
pub fn logits(model: &Tiny, tokens: &[u32]) -> Vec<Vec<f64>> {
    let embeddings = rows(model, "model.embed_tokens");
    let mut states = Vec::from_iter(tokens.iter().map(|&id| embeddings[id as usize].clone()));
    for layer in 0..model.size("num_hidden_layers") {
        let name = |part| format!("model.layers.{layer}.{part}");
        let apply = |part, x: &[Vec<f64>]| multiply(model, &name(part), x);

        let x = normalize(model, &name("input_layernorm"), &states);
        let queries = rotate(model, apply("self_attn.q_proj", &x));
        let keys = rotate(model, apply("self_attn.k_proj", &x));
        let mixed = attend(model, &queries, &keys, &apply("self_attn.v_proj", &x));
        states = combine(&states, &apply("self_attn.o_proj", &mixed), |a, b| a + b);

        let x = normalize(model, &name("post_attention_layernorm"), &states);
        let gate = |gate: f64, up: f64| gate * up / (1.0 + (-gate).exp());
        let inner = combine(&apply("mlp.gate_proj", &x), &apply("mlp.up_proj", &x), gate);
        states = combine(&states, &apply("mlp.down_proj", &inner), |a, b| a + b);
    }
    let last = match model.config["tie_word_embeddings"] == true {
        true => "model.embed_tokens",
        false => "lm_head",
    };
    multiply(model, last, &normalize(model, "model.norm", &states))
}

fn rows(model: &Tiny, name: &str) -> Vec<Vec<f64>> {
    let (shape, values) = &model.tensors[&format!("{name}.weight")];
    let rows = values.chunks(shape[shape.len() - 1]);
    Vec::from_iter(rows.map(|row| row.iter().map(|&value| value.into()).collect()))
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    zip(a, b).map(|(a, b)| a * b).sum()
}

fn combine(a: &[Vec<f64>], b: &[Vec<f64>], how: impl Fn(f64, f64) -> f64) -> Vec<Vec<f64>> {
    Vec::from_iter(zip(a, b).map(|(a, b)| zip(a, b).map(|(&a, &b)| how(a, b)).collect()))
}

fn multiply(model: &Tiny, name: &str, x: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let rows = rows(model, name);
    Vec::from_iter((x.iter()).map(|x| rows.iter().map(|row| dot(row, x)).collect()))
}

fn normalize(model: &Tiny, name: &str, x: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let (weights, epsilon) = (rows(model, name), &model.config["rms_norm_eps"]);
    Vec::from_iter(x.iter().map(|x| {
        let size = (dot(x, x) / x.len() as f64 + epsilon.as_f64().unwrap()).sqrt();
        zip(x, &weights[0]).map(|(x, w)| x * w / size).collect()
    }))
}

fn rotate(model: &Tiny, mut x: Vec<Vec<f64>>) -> Vec<Vec<f64>> {
    let half = model.size("head_dim") / 2;
    for (position, heads) in x.iter_mut().enumerate() {
        for head in heads.chunks_mut(2 * half) {
            for pair in 0..half {
                let angle = position as f64 * frequency(model, pair as f64 / half as f64);
                let (a, b, (sine, cosine)) = (head[pair], head[pair + half], angle.sin_cos());
                (head[pair], head[pair + half]) = (a * cosine - b * sine, a * sine + b * cosine);
            }
        }
    }
    x
}

fn frequency(model: &Tiny, exponent: f64) -> f64 {
    let config = &model.config;
    let setting = |name: &str| {
        let mut places = [config, &config["rope_scaling"], &config["rope_parameters"]].into_iter();
        places.find_map(|place| place[name].as_f64())
    };
    let plain = setting("rope_theta").unwrap().powf(-exponent);
    let slowed = plain / setting("factor").unwrap_or(1.0);
    let Some(length) = setting("original_max_position_embeddings") else {
        return slowed;
    };
    let [low, high] = ["low_freq_factor", "high_freq_factor"].map(|name| setting(name).unwrap());
    match 2.0 * PI / plain {
        wavelength if wavelength < length / high => plain,
        wavelength if wavelength > length / low => slowed,
        wavelength => slowed + (plain - slowed) * (length / wavelength - low) / (high - low),
    }
}

fn attend(
    model: &Tiny,
    queries: &[Vec<f64>],
    keys: &[Vec<f64>],
    values: &[Vec<f64>],
) -> Vec<Vec<f64>> {
    let (len, sharing) = (model.size("head_dim"), queries[0].len() / keys[0].len());
    let mut mixed = vec![Vec::new(); queries.len()];
    for (position, heads) in queries.iter().enumerate() {
        for (head, query) in heads.chunks(len).enumerate() {
            let start = head / sharing * len;
            let weight = |key: &Vec<f64>| (dot(query, &key[start..]) / (len as f64).sqrt()).exp();
            let weights = Vec::from_iter(keys[..=position].iter().map(weight));
            let total: f64 = weights.iter().sum();
            mixed[position].extend((start..start + len).map(|element| {
                let terms = zip(&weights, values).map(|(weight, value)| weight * value[element]);
                terms.sum::<f64>() / total
            }));
        }
    }
    mixed
}
