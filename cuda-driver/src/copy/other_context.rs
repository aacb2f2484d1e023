//! Copies whose device memory is all in other contexts than their stream.
//!
//! Pool and mapped memory are only open to their own device. The driver's peer copies reach them from elsewhere, but
//! its copies to and from the host do not. So such a copy runs on a stream of the memory's context.

use super::advice::NO_PEER_COPY_IN_GRAPH;
use crate::alloc::place::Region;
use crate::error::Result;
use crate::order::{Holder, Operation};
use crate::runtime::spoilt;
use crate::stream::Stream;

impl Stream {
    /// Gives `copy` a stream in the context of one of `device_ends`: this one if it will do, or else a new one,
    /// whose work comes after what is on this stream now and before what is queued here later.
    pub(super) fn in_context_of(
        &self,
        device_ends: &[Option<Region<'_>>],
        copy: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<()> {
        let contexts = || device_ends.iter().flatten().map(|end| end.context());
        let is_here = contexts().any(|context| context == self.context());
        let Some(context) = contexts().next().filter(|_| !is_here) else {
            return copy(self);
        };
        spoilt::note_flow(self.context().id(), context.id());
        let (queue, advice) = (self.queue(), NO_PEER_COPY_IN_GRAPH);
        let operation = Operation::new(&[]).uncapturable(advice);
        queue.submit_unlocked(operation, Holder::Transfer, |_| {
            // A helper that was kept would make the copies of unrelated streams wait for each other.
            let helper = context.create_stream()?;
            let before = queue.checkpoint(advice)?;
            helper.queue().wait_for(&[before], advice)?;
            copy(&helper)?;
            queue.wait_for(&[helper.queue().latest()], advice)
        })?
    }
}
