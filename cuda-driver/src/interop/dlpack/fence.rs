//! Keeping exported memory until the work that its consumer has queued is over.
//!
//! The deleter tells us that no more work will come, not that it has finished. If we have the consumer's stream, the
//! deleter marks it, and later work waits for that mark on the GPU. If we do not, or cannot mark it just now, the export
//! is [parked](super::parking) until all work in the context has finished.

use std::sync::Arc;

use super::consumer::Consumer;
use super::parking;
use super::tensor::Tensor;
use super::winding_down::WindingDown;
use crate::context::Context;
use crate::error::{ErrorKind, Result};
use crate::order::{self, Hold, OutsideWork, Use};
use crate::runtime::background::{RELEASES, WAKES};
use crate::runtime::failure::{is_over, leak};
use crate::runtime::process;
use crate::stream::Stream;

pub(super) enum Fence {
    Stream(Stream, OutsideWork),
    Context(Context),
}

impl Fence {
    pub(super) fn new(consumer: &Consumer) -> Result<Self> {
        process::check()?;
        let (stream, context) = (&consumer.stream, consumer.stream.context());
        if consumer.keeps_stream && !consumer.synchronizes {
            return Ok(Self::Stream(stream.clone(), OutsideWork::new(context)));
        }
        parking::wait_for_room(context);
        Ok(Self::Context(context.clone()))
    }

    /// Drops `tensor` on the background thread after the work that the consumer has queued. From now on a replay comes
    /// after that work and is no longer refused. Never blocks, and does not use the consumer's stream after it returns.
    pub(super) fn release(self, hold: Hold, tensor: Arc<Tensor>) {
        let (stream, work) = match self {
            Self::Stream(stream, work) => (stream, work),
            Self::Context(context) => return parking::park(&context, hold, tensor),
        };
        let (context, earlier) = (stream.context(), stream.queue().latest());
        match work.mark(stream.queue()) {
            Ok(Some(last)) if hold.pass_to(&last, &earlier) => {
                drop(hold);
                order::after(context, [last].into_iter().collect(), move || drop(tensor));
            }
            Ok(Some(last)) => end_after(context, last, WindingDown::new(context, hold, tensor)),
            Ok(None) => parking::park(context, hold, tensor),
            // The driver refuses us in a callback.
            Err(error) if error.kind() == ErrorKind::NotPermitted => {
                parking::park(context, hold, tensor);
            }
            Err(error) if error.is_fatal() => RELEASES.soon(context.id(), move || drop(tensor)),
            Err(error) => leak((hold, tensor), error),
        }
    }
}

/// A replay may be waiting for this, so it is left to the thread that no release closure can hold up.
fn end_after(context: &Context, last: Use, export: WindingDown) {
    let mut export = Some(export);
    let poll = move || {
        let over = is_over(last.poll());
        if let Some(export) = export.take_if(|_| !matches!(over, Ok(false))) {
            export.end(over.map(drop));
        }
        Ok(export.is_none())
    };
    WAKES.when(context.id(), poll, || ());
}
