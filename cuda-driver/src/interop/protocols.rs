//! What DLPack and Arrow have in common.

use crate::context::Context;
use crate::error::{Error, Result};
use crate::order::{Hold, Holder, Operand, Operation};
use crate::stream::Stream;

// Both protocols number the kinds of device alike.
pub(super) const CPU: i64 = 1;
pub(super) const CUDA: i64 = 2;
pub(super) const CUDA_PINNED: i64 = 3;
pub(super) const CUDA_MANAGED: i64 = 13;

pub(super) fn check_device_type(device_type: i64) -> Result<()> {
    let place = match device_type {
        CUDA | CUDA_MANAGED => return Ok(()),
        CPU => "in host memory",
        CUDA_PINNED => "in pinned host memory",
        _ => "on another kind of device",
    };
    Err(Error::invalid(format!(
        "it is {place} (device type {device_type}); move it to a CUDA device first"
    )))
}

pub(super) fn check_device(context: &Context, device_type: i64, id: i64) -> Result<()> {
    check_device_type(device_type)?;
    let ordinal = context.device().ordinal();
    if device_type == CUDA && usize::try_from(id) != Ok(ordinal) {
        return Err(Error::invalid(format!(
            "it is on device {id}, and the context on device {ordinal}; use a stream of its device"
        )));
    }
    Ok(())
}

/// A length or an offset from a C struct.
pub(super) fn non_negative(what: &str, value: i64) -> Result<usize> {
    usize::try_from(value)
        .map_err(|_| Error::invalid(format!("its {what} is {value}, which is negative")))
}

/// Makes `stream` wait until someone else may make these accesses. A graph that is capturing it keeps the memory.
///
/// The caller's ownership keeps our other work away from then on. Replays need no borrow, so the hold makes them fail.
pub(super) fn begin_export(stream: &Stream, operands: &[Operand<'_>]) -> Result<Hold> {
    if stream.queue().capture()?.is_some_and(|it| it.is_ours()) {
        return Err(Error::capture(
            "the stream is in our own capture, which would not see the consumer's work; export after launching the graph",
        ));
    }
    let (hold, _) = Hold::for_host(operands, Holder::User)?;
    stream.submit(Operation::new(operands).without_work(), |_| Ok(()))?;
    Ok(hold)
}
