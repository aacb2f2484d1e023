//! Check mode: finding out whether a kernel or a declared function stays within its slices.
//!
//! A view lies in the middle of valid memory, where no stray access shows. So the work runs on copies. A [`Plan`] says
//! which slices can be copied, and a [`Trial`] is one run: it copies each to a [slot](slot) of its own, runs the work
//! there, and compares. All of that is one operation with the work's own operands, so it is ordered as the work is.
//!
//! | Stray access | Shows as |
//! |---|---|
//! | A write near a slice | A changed canary, which gives the parameter and the offset |
//! | A write through `&` | A copy that differs from its original, likewise |
//! | A read near a slice | Results that change with the canaries, which gives the parameter |
//! | Any other | A fault, since a slot lies between unmapped addresses. That ends the context, so it is tried last |
//!
//! Work that is known to change nothing but its copies is *rehearsed*: the copies are thrown away, and it is then
//! launched as usual. Any other runs once, and its results are copied back. `launch/checked.rs` makes that choice.
//!
//! Addresses move with their slices: among the arguments, within the copies, as in a table, and back again in the results.
//!
//! The caller waits for a trial, but not for ever, since the work may itself be waiting for the caller's next step. The
//! verdict of one that is *overdue* is reported by a later wait.

mod checker;
mod plan;
mod slot;
mod tools;
mod trial;

use std::collections::BTreeSet;

use bytemuck::Pod;

pub(crate) use self::checker::Checker;
pub(crate) use self::plan::{Argument, Plan};
pub(crate) use self::trial::{Canaries, Outcome, Placing, Setup, Trial};
use crate::buffer::device::DeviceBuffer;
use crate::error::Result;
use crate::runtime::locks::LeafMutex;
use crate::stream::Stream;

/// Says in the log what is not checked, unless it has said so before.
pub(crate) fn note(gap: std::fmt::Arguments<'_>) {
    static SAID: LeafMutex<BTreeSet<String>> = LeafMutex::new(BTreeSet::new());
    let gap = gap.to_string();
    if SAID.lock().insert(gap.clone()) {
        // Silence would be taken for a pass.
        match log::log_enabled!(log::Level::Warn) {
            true => log::warn!("check mode: {gap}"),
            false => eprintln!("cuda-driver: check mode: {gap}"),
        }
    }
}

/// Whether the next work on `stream` goes into a graph, where nothing can wait for its verdict.
pub(crate) fn is_captured(stream: &Stream) -> Result<bool> {
    let is_captured = stream.queue().capture()?.is_some();
    if is_captured {
        note(format_args!(
            "captured work is not checked, and its `uninit` memory is not filled; run it once outside a capture"
        ));
    }
    Ok(is_captured)
}

impl Stream {
    /// Sets every bit, which makes a float NaN and an integer -1 or its maximum.
    #[cold]
    pub(crate) fn fill_with_pattern<T: Pod>(&self, buffer: &mut DeviceBuffer<T>) -> Result<()> {
        match is_captured(self)? {
            true => Ok(()),
            false => self.fill_bytes(&[0xff], buffer.bytes()),
        }
    }
}
