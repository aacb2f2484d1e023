//! Copies between device memory and plain slices, which are done with the slice when they return.

mod plain;

use std::mem::MaybeUninit;

use super::place::Region;
use crate::context::Context;
use crate::error::Result;
use crate::stream::Stream;

/// Copies `source` to `target`, which has the same size, and not zero. The stream is not being captured.
pub(super) fn upload(stream: &Stream, source: &[u8], target: Region<'_>) -> Result<()> {
    plain::upload(stream, source, target)
}

/// Copies `source` to `target`, which has the same size, and not zero. `fresh` says that its pages are untouched.
pub(super) fn download(
    stream: &Stream,
    source: Region<'_>,
    target: &mut [MaybeUninit<u8>],
    _fresh: bool,
) -> Result<()> {
    plain::download(stream, source, target)
}

/// The pinned memory that is kept for staging.
pub(super) fn staging_bytes(_context: &Context) -> usize {
    0
}

/// Gives that memory back.
pub(super) fn trim(_context: &Context) -> Result<()> {
    Ok(())
}
