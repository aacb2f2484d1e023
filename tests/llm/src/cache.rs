//! The keys and values of the requests that are running.
//!
//! Each token has a row, with its keys and values in every layer. A request has a slot, which is its part of a table that
//! gives the row of each position. So requests share the rows, and memory follows the tokens that are in use.

use anyhow::Result;
use cuda_driver::{DeviceBuffer, GrowableBuffer, Stream};
use half::bf16;

use crate::kernels::Token;

/// The least that the cache grows by.
const FEWEST_ROWS: usize = 64;

/// The cache doubles, but by at most this many bytes, so that it can use nearly all of a GPU.
const LARGEST_GROWTH: usize = 256 << 20;

#[derive(Debug)]
pub struct Cache {
    pub rows: GrowableBuffer<bf16>,
    pub table: DeviceBuffer<u32>,
    row_len: usize,
    most_rows: usize,
    free_rows: Vec<u32>,
    /// The rows of each slot, by position.
    slots: Vec<Vec<u32>>,
}

impl Cache {
    /// Takes addresses for the most that `slots` requests can need, but no memory for rows.
    pub fn new(stream: &Stream, slots: usize, positions: usize, row_len: usize) -> Result<Self> {
        let most_rows = slots * positions;
        Ok(Self {
            rows: stream.context().reserve(most_rows * row_len)?,
            table: stream.zeros(most_rows)?,
            row_len,
            most_rows,
            free_rows: Vec::new(),
            slots: vec![Vec::new(); slots],
        })
    }

    /// The rows that have memory.
    pub fn row_count(&self) -> usize {
        self.rows.len() / self.row_len
    }

    pub fn free_slot(&self) -> Option<usize> {
        self.slots.iter().position(Vec::is_empty)
    }

    /// Gives a token the next position of a slot, and a row that no other has.
    pub fn append(&mut self, stream: &Stream, slot: usize, id: u32) -> Result<Token> {
        if self.free_rows.is_empty() {
            let old = self.row_count();
            let growth = old.min(LARGEST_GROWTH / size_of::<bf16>() / self.row_len);
            let new = (old + growth.max(FEWEST_ROWS)).min(self.most_rows);
            self.rows.resize(stream, new * self.row_len)?;
            self.free_rows.extend((old as u32..new as u32).rev());
        }
        let row = self.free_rows.pop().expect("no request is too long");
        let position = self.slots[slot].len() as u32;
        self.slots[slot].push(row);
        Ok(Token {
            id,
            position,
            slot: slot as u32,
            row,
        })
    }

    pub fn release(&mut self, slot: usize) {
        self.free_rows.append(&mut self.slots[slot]);
    }
}
