//! The declarations of `kernels/llama.cu`.

use bytemuck::{Pod, Zeroable};
use cuda_driver::Param;
use half::bf16;

/// A token on its way into the model.
#[derive(Clone, Copy, Debug, Param, Pod, Zeroable)]
#[repr(C)]
pub struct Token {
    pub id: u32,
    /// In its request.
    pub position: u32,
    /// Its request's part of the table of rows.
    pub slot: u32,
    /// Its place in the cache.
    pub row: u32,
}

/// This rank's heads, and where the cache keeps them for one layer.
#[derive(Clone, Copy, Debug, Param)]
#[repr(C)]
pub struct Layout {
    pub queries: u32,
    /// There are as many values.
    pub keys: u32,
    pub head_len: u32,
    /// Where the layer's keys begin in a row.
    pub start: u32,
    pub row_len: u32,
    /// Of each slot in the table of rows.
    pub positions: u32,
}

#[cuda_driver::kernels(Kernels, file = "kernels/llama.cu")]
unsafe extern "C" {
    /// Copies each token's row of `table`.
    #[launch(grid = tokens.len(), block = 128)]
    #[requires(out.len() == tokens.len() * width)]
    pub safe fn embed(
        width: u32,
        tokens: &[Token],
        #[len(table)] table_len: u64,
        table: &[bf16],
        out: &mut [f32],
    );

    /// `state += update`, and `out` is that divided by its root mean square, times `weights`.
    #[launch(grid = state.len() / width, block = 128)]
    #[requires(width > 0, update.len() == state.len(), out.len() == state.len())]
    pub safe fn add_and_normalize(
        #[len(weights)] width: u32,
        epsilon: f32,
        weights: &[bf16],
        update: &[f32],
        state: &mut [f32],
        out: &mut [bf16],
    );

    /// Each row of `x` times the transpose of `weights`.
    #[launch(grid = (outputs.div_ceil(4), x.len() / inputs), block = 128)]
    #[requires(inputs > 0, inputs % 8 == 0, weights.len() == inputs * outputs, out.len() == x.len() / inputs * outputs)]
    pub safe fn multiply(
        inputs: u32,
        outputs: u32,
        #[aligned(16)] weights: &[bf16],
        #[aligned(16)] x: &[bf16],
        out: &mut [f32],
    );

    /// Writes each token's row into the table, at its slot and position.
    ///
    /// # Safety
    /// No two tokens may have the same place in the table.
    #[launch(threads = count)]
    pub fn note_rows(
        #[len(tokens)] count: u32,
        tokens: &[Token],
        positions: u32,
        #[len(rows)] rows_len: u64,
        rows: &mut [u32],
    );

    /// Turns queries and keys by their position, and stores keys and values in the cache.
    ///
    /// # Safety
    /// No two tokens may have the same row.
    #[launch(grid = (tokens.len(), layout.queries + 2 * layout.keys), block = frequencies.len())]
    #[requires(
        layout.head_len == 2 * frequencies.len(),
        layout.start + 2 * layout.keys * layout.head_len <= layout.row_len,
        heads.len() == tokens.len() * (layout.queries + 2 * layout.keys) * layout.head_len,
    )]
    pub fn rotate_and_store(
        layout: Layout,
        tokens: &[Token],
        frequencies: &[f32],
        heads: &mut [f32],
        #[len(cache)] cache_len: u64,
        cache: &mut [bf16],
    );

    /// Has each token's queries attend to its request, up to and including itself.
    #[launch(grid = (tokens.len(), layout.queries), block = 128)]
    #[requires(
        layout.head_len <= 128,
        layout.keys > 0,
        layout.queries % layout.keys == 0,
        layout.start + 2 * layout.keys * layout.head_len <= layout.row_len,
        heads.len() == tokens.len() * (layout.queries + 2 * layout.keys) * layout.head_len,
        out.len() == tokens.len() * layout.queries * layout.head_len,
    )]
    pub safe fn attend(
        layout: Layout,
        tokens: &[Token],
        heads: &[f32],
        #[len(rows)] rows_len: u64,
        rows: &[u32],
        #[len(cache)] cache_len: u64,
        cache: &[bf16],
        out: &mut [bf16],
    );

    /// `silu(gates) * values`, where `both` has `width` of each for every token.
    #[launch(threads = count)]
    #[requires(width > 0, count % width == 0, both.len() == 2 * count)]
    pub safe fn gate(#[len(out)] count: u64, width: u32, both: &[f32], out: &mut [bf16]);

    /// The place of the largest logit in each row. It counts in `f32`, which limits the width.
    #[launch(grid = picks.len(), block = 128)]
    #[requires(width <= 16_777_216, logits.len() == picks.len() * width)]
    pub safe fn pick_largest(width: u32, logits: &[f32], picks: &mut [u32]);
}
