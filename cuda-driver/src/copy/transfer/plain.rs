//! Transfers by the driver's own calls, which may block, and may also return early if the slice happens to be pinned.

use std::mem::MaybeUninit;

use super::plan::SMALL;
use crate::alloc::place::Region;
use crate::copy::advice::{NO_SLICE_IN_GRAPH, UPLOAD_AGAIN};
use crate::error::{ErrorKind, Result};
use crate::order::{self, Holder, Operation, Uses};
use crate::runtime::failure::outlast;
use crate::runtime::table::call;
use crate::stream::Stream;
use crate::sys::CUstream;

pub(super) fn upload(stream: &Stream, source: &[u8], target: Region<'_>) -> Result<()> {
    // The driver may read the source after its call has returned. A small upload does not wait for that, so it
    // hands over a copy, which is kept until the upload has finished.
    let own = (source.len() <= SMALL).then(|| source.to_vec());
    let bytes = own.as_deref().unwrap_or(source);
    let operands = [target.overwrite()];
    // SAFETY: both ends have this size, the target is ordered, and the source is not left before the driver is done with it.
    let copy = |raw| unsafe {
        call!(cuMemcpyHtoDAsync_v2(
            target.address(),
            bytes.as_ptr().cast(),
            bytes.len(),
            raw
        ))
    };
    let operation = Operation::copy(&operands).uncapturable(UPLOAD_AGAIN);
    if own.is_none() {
        return run_to_end(stream, operation, copy);
    }
    // The copy may be on the stream even after an error.
    let queued = run(stream, operation, copy);
    let uses = Uses::from_iter([stream.queue().latest()]);
    order::after(stream.context(), uses, move || drop(own));
    queued
}

pub(super) fn download(
    stream: &Stream,
    source: Region<'_>,
    target: &mut [MaybeUninit<u8>],
) -> Result<()> {
    let operands = [source.read()];
    // SAFETY: both ends have this size, the source is ordered, and the target is not left before the driver is done with it.
    let copy = |raw| unsafe {
        call!(cuMemcpyDtoHAsync_v2(
            target.as_mut_ptr().cast(),
            source.address(),
            target.len(),
            raw
        ))
    };
    let operation = Operation::copy(&operands).uncapturable(NO_SLICE_IN_GRAPH);
    run_to_end(stream, operation, copy)
}

fn run(
    stream: &Stream,
    operation: Operation<'_>,
    copy: impl FnOnce(CUstream) -> Result<()>,
) -> Result<()> {
    let _current = stream.context().make_current_relaxed()?;
    stream
        .queue()
        .submit_unlocked(operation, Holder::Transfer, copy)?
}

/// Once `copy` has been called, returns only when the stream is idle or dead, since until then the driver may touch
/// the slice.
fn run_to_end(
    stream: &Stream,
    operation: Operation<'_>,
    copy: impl FnOnce(CUstream) -> Result<()>,
) -> Result<()> {
    let queue = stream.queue();
    run(stream, operation, |raw| {
        // SAFETY: `run` gives a live stream that is not capturing, and has made its context current.
        let drain = || unsafe { order::drain(raw) };
        // A pageable copy that waits for its stream inside the driver holds up those of all other streams.
        // On the legacy stream it must all the same, or it would break a capture that began during our wait.
        if !queue.kind.waits_for_blocking_streams() {
            drain()?;
        }
        match copy(raw) {
            // In someone else's callback, or beside their capture, the driver has queued nothing, and would refuse to wait too.
            Err(error)
                if error.kind() == ErrorKind::NotPermitted || error.is_implicit_capture() =>
            {
                Err(error)
            }
            queued => queued.and(outlast(drain)),
        }
    })
}
