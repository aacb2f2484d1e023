//! Copies between device memory and plain slices, which are done with the slice when they return.
//!
//! The device memory is in the stream's context.
//!
//! The driver moves pageable memory through its own pinned buffer on one thread, at a fraction of the link's rate.
//! Here a transfer is cut into pieces, and the CPU copies one piece to or from pinned memory while the GPU moves
//! another. The GPU never sees the slice, so no failure can leave it in use.
//!
//! The calling thread makes every driver call and does all the waiting. Helper threads only copy bytes and fault
//! pages in, so a transfer that is stuck behind a slow kernel holds none of them, and only its share of the pinned
//! memory. Whatever finds no pinned memory goes through the driver's own call, a small upload on an idle stream.

mod copy_threads;
mod host;
mod pieces;
mod plain;
mod plan;
mod receive;
mod send;
mod unfilled;
mod unload;

use std::mem::MaybeUninit;

pub(super) use self::host::as_uninit;
use self::plan::Plan;
pub(super) use self::unload::Unloading;
use crate::alloc::place::Region;
use crate::alloc::staging::Slabs;
use crate::error::Result;
use crate::runtime::process;
use crate::stream::Stream;

/// Copies `source` to `target`, which has the same size, and not zero. The stream is not being captured.
pub(super) fn upload(stream: &Stream, source: &[u8], target: Region<'_>) -> Result<()> {
    process::check()?;
    match Plan::upload(source.len(), Slabs::of(stream.context()).options()) {
        Some(plan) => send::upload(stream, &plan, source, target),
        None => plain::upload(stream, source, target),
    }
}

/// Copies `source` to `target`, which has the same size, and not zero. `fresh` says that its pages are untouched.
pub(super) fn download(
    stream: &Stream,
    source: Region<'_>,
    target: &mut [MaybeUninit<u8>],
    fresh: bool,
) -> Result<()> {
    process::check()?;
    match Plan::download(target.len(), fresh, Slabs::of(stream.context()).options()) {
        Some(plan) => receive::download(stream, &plan, source, target),
        None => plain::download(stream, source, target),
    }?;
    stream.context().after_wait()
}
