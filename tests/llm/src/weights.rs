//! One rank's share of the weights, in one allocation.
//!
//! Each rank has some of a layer's heads and some of its inner width: those rows of the matrices that make them, and those
//! columns of the matrices that take them. So each computes a part of the layer's two sums. Every rank has all the rest.

use std::ops::Range;

use anyhow::Result;
use cuda_driver::{DeviceBuffer, Stream};
use half::bf16;

use crate::checkpoint::Piece;
use crate::{Checkpoint, Config};

/// What one rank has of each layer.
#[derive(Clone, Debug)]
pub struct Share {
    pub queries: Range<usize>,
    pub keys: Range<usize>,
    pub inner: Range<usize>,
}

impl Share {
    /// A key stays with the queries that use it, so shares can be uneven.
    pub fn new(config: &Config, rank: usize, ranks: usize) -> Result<Self> {
        config.check_ranks(ranks)?;
        let cut = |count: usize| count * rank / ranks..count * (rank + 1) / ranks;
        Ok(Self {
            queries: times(&cut(config.keys), config.queries / config.keys),
            keys: cut(config.keys),
            // The kernels load 8 elements at a time.
            inner: times(&cut(config.inner_width / 8), 8),
        })
    }
}

fn times(range: &Range<usize>, factor: usize) -> Range<usize> {
    range.start * factor..range.end * factor
}

#[derive(Debug)]
pub struct Weights {
    pub embeddings: DeviceBuffer<bf16>,
    pub layers: Vec<Layer>,
    pub last_norm: DeviceBuffer<bf16>,
    /// `None` if the embeddings serve.
    pub to_logits: Option<DeviceBuffer<bf16>>,
}

/// Matrices that have the same input are stacked, so that one product does for them.
#[derive(Debug)]
pub struct Layer {
    pub attention_norm: DeviceBuffer<bf16>,
    pub to_heads: DeviceBuffer<bf16>,
    pub from_heads: DeviceBuffer<bf16>,
    pub inner_norm: DeviceBuffer<bf16>,
    pub to_inner: DeviceBuffer<bf16>,
    pub from_inner: DeviceBuffer<bf16>,
}

impl Weights {
    pub fn upload(stream: &Stream, checkpoint: &Checkpoint, share: &Share) -> Result<Self> {
        let config = checkpoint.config();
        let plan = plan(config, share);
        let mut all = stream.uninit(plan.iter().flatten().map(Piece::len).sum())?;
        let (mut ranges, mut end) = (Vec::new(), 0);
        for pieces in &plan {
            let start = end;
            for piece in pieces {
                let mut place = all.slice_mut(end..end + piece.len());
                stream.copy(&checkpoint.read(piece)?, &mut place)?;
                end += piece.len();
            }
            ranges.push(start..end);
        }

        // Parts are ordered apart, so a launch on one costs what it would on a buffer of its own.
        let mut parts = all.into_parts(ranges)?.into_iter();
        let mut next = || parts.next().expect("the plan has a part for each field");
        Ok(Self {
            embeddings: next(),
            layers: Vec::from_iter((0..config.layers).map(|_| Layer {
                attention_norm: next(),
                to_heads: next(),
                from_heads: next(),
                inner_norm: next(),
                to_inner: next(),
                from_inner: next(),
            })),
            last_norm: next(),
            to_logits: parts.next(),
        })
    }
}

/// The pieces of each part, in the order of the fields.
fn plan(config: &Config, share: &Share) -> Vec<Vec<Piece>> {
    let piece = |name: &str, rows: &Range<usize>, columns: &Range<usize>| Piece {
        name: format!("{name}.weight"),
        rows: rows.clone(),
        columns: columns.clone(),
    };
    let (one, width, vocabulary) = (&(0..1), &(0..config.width), &(0..config.vocabulary));
    let [queries, keys] = &[&share.queries, &share.keys].map(|it| times(it, config.head_len));

    let mut plan = vec![vec![piece("model.embed_tokens", vocabulary, width)]];
    for layer in 0..config.layers {
        let piece =
            |name, rows, columns| piece(&format!("model.layers.{layer}.{name}"), rows, columns);
        plan.extend([
            vec![piece("input_layernorm", one, width)],
            vec![
                piece("self_attn.q_proj", queries, width),
                piece("self_attn.k_proj", keys, width),
                piece("self_attn.v_proj", keys, width),
            ],
            vec![piece("self_attn.o_proj", width, queries)],
            vec![piece("post_attention_layernorm", one, width)],
            vec![
                piece("mlp.gate_proj", &share.inner, width),
                piece("mlp.up_proj", &share.inner, width),
            ],
            vec![piece("mlp.down_proj", width, &share.inner)],
        ]);
    }
    plan.push(vec![piece("model.norm", one, width)]);
    plan.extend((!config.is_tied).then(|| vec![piece("lm_head", vocabulary, width)]));
    plan
}
