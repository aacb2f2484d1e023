//! The forward pass. The same code reads a prompt eagerly and is captured for decoding.

use anyhow::Result;
use cuda_driver::cublas::{Blas, Product};
use cuda_driver::nccl::{Communicator, Reduction};
use cuda_driver::{DeviceBuffer, Stream, View, ViewMut};
use half::bf16;

use crate::cache::Cache;
use crate::kernels::{Kernels, Layout, Token};
use crate::weights::{Layer, Share, Weights};
use crate::{Checkpoint, Config};

/// Up to this many tokens, a product is limited by reading the weights, and our own kernel does it. cuBLAS does the rest.
const FEW_TOKENS: usize = 8;

/// One rank's share of a model, on its GPU.
#[derive(Debug)]
pub struct Model {
    config: Config,
    weights: Weights,
    operations: Operations,
}

/// All that a pass needs but the weights, which it borrows meanwhile.
#[derive(Debug)]
struct Operations {
    kernels: Kernels,
    blas: Blas,
    communicator: Option<Communicator>,
    frequencies: DeviceBuffer<f32>,
    /// That of the first layer.
    layout: Layout,
    width: usize,
    epsilon: f32,
}

impl Model {
    /// Uploads the model, or with a communicator its rank's share.
    ///
    /// # Errors
    /// If the model cannot be split over so many ranks, or does not fit the GPU.
    pub fn load(
        stream: &Stream,
        checkpoint: &Checkpoint,
        blas: Blas,
        communicator: Option<Communicator>,
    ) -> Result<Self> {
        let config = checkpoint.config().clone();
        let (rank, ranks) = (communicator.as_ref()).map_or((0, 1), |it| (it.rank(), it.size()));
        let share = Share::new(&config, rank, ranks)?;
        let row_len = config.layers * 2 * share.keys.len() * config.head_len;
        let operations = Operations {
            kernels: Kernels::load(stream.context())?,
            blas,
            communicator,
            frequencies: stream.upload(&config.frequencies)?,
            layout: Layout {
                queries: share.queries.len() as u32,
                keys: share.keys.len() as u32,
                head_len: config.head_len as u32,
                start: 0,
                row_len: row_len.try_into()?,
                positions: config.positions as u32,
            },
            width: config.width,
            epsilon: config.epsilon,
        };
        Ok(Self {
            config,
            weights: Weights::upload(stream, checkpoint, &share)?,
            operations,
        })
    }

    /// The model's sizes and constants.
    pub fn config(&self) -> &Config {
        &self.config
    }

    pub(crate) fn is_split(&self) -> bool {
        self.operations.communicator.is_some()
    }

    pub(crate) fn create_cache(&self, stream: &Stream, slots: usize) -> Result<Cache> {
        let row_len = self.operations.layout.row_len as usize;
        Cache::new(stream, slots, self.config.positions, row_len)
    }

    /// Adds `tokens` to the cache. For as many of the last as `picks` has elements, it gives the logits and the likeliest next token.
    ///
    /// # Safety
    /// Whenever the work runs, no two of `tokens` may have the same row, or the same slot and position.
    pub(crate) unsafe fn forward(
        &mut self,
        stream: &Stream,
        tokens: &View<'_, Token>,
        cache: &mut Cache,
        logits: &mut ViewMut<'_, f32>,
        picks: &mut ViewMut<'_, u32>,
    ) -> Result<()> {
        let (weights, ops) = (&self.weights, &mut self.operations);
        let (width, positions) = (ops.width, ops.layout.positions);
        // SAFETY: passed on from the caller.
        unsafe { (ops.kernels).note_rows(stream, tokens, positions, &mut cache.table) }?;

        // Each step adds the last one's update to the state as it normalises that.
        let mut state = stream.zeros(tokens.len() * width)?;
        let mut update = stream.uninit(state.len())?;
        (ops.kernels).embed(
            stream,
            width as u32,
            tokens,
            &weights.embeddings,
            &mut update,
        )?;
        for (index, layer) in weights.layers.iter().enumerate() {
            let x = ops.add_and_normalize(stream, &layer.attention_norm, &update, &mut state)?;
            // SAFETY: passed on from the caller.
            update = unsafe { ops.attention(stream, (index, layer), &x, tokens, cache) }?;
            let x = ops.add_and_normalize(stream, &layer.inner_norm, &update, &mut state)?;
            update = ops.feed_forward(stream, layer, &x, tokens.len())?;
        }
        let x = ops.add_and_normalize(stream, &weights.last_norm, &update, &mut state)?;

        let last = x.slice((tokens.len() - picks.len()) * width..);
        let to_logits = weights.to_logits.as_ref().unwrap_or(&weights.embeddings);
        let vocabulary = self.config.vocabulary as u32;
        // All ranks have to pick the same tokens, and cuBLAS may round differently on different GPUs.
        (ops.kernels).multiply(stream, width as u32, vocabulary, to_logits, &last, logits)?;
        Ok((ops.kernels).pick_largest(stream, vocabulary, logits, picks)?)
    }

    /// Parts from the other ranks, which all call this, and reports what dropping would only log.
    pub(crate) fn close(self) -> Result<()> {
        Ok((self.operations.communicator).map_or(Ok(()), Communicator::close)?)
    }
}

// Each result is a new buffer. Eagerly they come from the stream's pool, and in a capture from the arena.
impl Operations {
    fn add_and_normalize(
        &self,
        stream: &Stream,
        weights: &DeviceBuffer<bf16>,
        update: &DeviceBuffer<f32>,
        state: &mut DeviceBuffer<f32>,
    ) -> Result<DeviceBuffer<bf16>> {
        let mut out = stream.uninit(state.len())?;
        (self.kernels).add_and_normalize(stream, self.epsilon, weights, update, state, &mut out)?;
        Ok(out)
    }

    /// # Safety
    /// As for [`Model::forward`].
    unsafe fn attention(
        &mut self,
        stream: &Stream,
        (index, layer): (usize, &Layer),
        x: &DeviceBuffer<bf16>,
        tokens: &View<'_, Token>,
        Cache { rows, table, .. }: &mut Cache,
    ) -> Result<DeviceBuffer<f32>> {
        let layout = Layout {
            start: index as u32 * 2 * self.layout.keys * self.layout.head_len,
            ..self.layout
        };
        let mut heads = self.multiply(stream, &layer.to_heads, x, tokens.len())?;
        let (kernels, frequencies) = (&self.kernels, &self.frequencies);
        // SAFETY: passed on from the caller.
        unsafe { kernels.rotate_and_store(stream, layout, tokens, frequencies, &mut heads, rows) }?;
        let mut mixed =
            stream.uninit(tokens.len() * (layout.queries * layout.head_len) as usize)?;
        kernels.attend(stream, layout, tokens, &heads, table, rows, &mut mixed)?;
        let part = self.multiply(stream, &layer.from_heads, &mixed, tokens.len())?;
        self.sum_over_ranks(stream, part)
    }

    fn feed_forward(
        &mut self,
        stream: &Stream,
        layer: &Layer,
        x: &DeviceBuffer<bf16>,
        tokens: usize,
    ) -> Result<DeviceBuffer<f32>> {
        let both = self.multiply(stream, &layer.to_inner, x, tokens)?;
        let mut gated = stream.uninit(both.len() / 2)?;
        (self.kernels).gate(stream, (gated.len() / tokens) as u32, &both, &mut gated)?;
        let part = self.multiply(stream, &layer.from_inner, &gated, tokens)?;
        self.sum_over_ranks(stream, part)
    }

    fn sum_over_ranks(
        &self,
        stream: &Stream,
        mut part: DeviceBuffer<f32>,
    ) -> Result<DeviceBuffer<f32>> {
        if let Some(communicator) = &self.communicator {
            communicator.all_reduce_in_place(stream, &mut part, Reduction::Sum)?;
        }
        Ok(part)
    }

    /// `x` and the result have a row for each token.
    fn multiply(
        &mut self,
        stream: &Stream,
        weights: &DeviceBuffer<bf16>,
        x: &DeviceBuffer<bf16>,
        tokens: usize,
    ) -> Result<DeviceBuffer<f32>> {
        let inputs = x.len() / tokens;
        let outputs = weights.len() / inputs;
        let mut out = stream.uninit(tokens * outputs)?;
        if tokens <= FEW_TOKENS {
            (self.kernels).multiply(stream, inputs as u32, outputs as u32, weights, x, &mut out)?;
        } else {
            let product = Product::row_major(tokens, outputs, inputs).transpose_b();
            self.blas.gemm(stream, &product, x, weights, &mut out)?;
        }
        Ok(out)
    }
}
