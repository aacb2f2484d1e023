//! How the pieces of a transfer are ordered.

use crate::alloc::staging::{Piece, PieceInUse};
use crate::error::Result;
use crate::order::{Access, Holder, Operation, Queue, Use};
use crate::sys::CUstream;

/// Queues the copies of one transfer's pieces.
pub(super) struct Pieces<'a> {
    queue: &'a Queue,
    /// The transfer's access if it has only one piece. Otherwise an open operation around all of them declares it.
    accesses: &'a [Access<'a>],
    instead_of_capture: &'static str,
}

impl Pieces<'_> {
    /// Orders all that `body` queues as one operation with this access. `is_whole` says that it is a single piece.
    pub(super) fn of_transfer(
        queue: &Queue,
        access: Access<'_>,
        instead_of_capture: &'static str,
        is_whole: bool,
        body: impl FnOnce(&Pieces<'_>) -> Result<()>,
    ) -> Result<()> {
        let whole = [access];
        let accesses = if is_whole { &whole[..] } else { &[] };
        let pieces = Pieces {
            queue,
            accesses,
            instead_of_capture,
        };
        if is_whole {
            return body(&pieces);
        }
        let operation = Operation::copy(&whole).uncapturable(instead_of_capture);
        queue.submit_unlocked(operation, Holder::Transfer, |_| body(&pieces))?
    }

    /// Has `copy` queue the copy to or from `piece`, which is not lent again before that has finished.
    pub(super) fn submit<'a>(
        &self,
        piece: Piece<'a>,
        copy: impl FnOnce(CUstream) -> Result<()>,
    ) -> Result<(Use, PieceInUse<'a>)> {
        let queued = self.queue.submit_now(
            Operation::copy(self.accesses),
            self.instead_of_capture,
            copy,
        );
        // The copy may be on the stream even after an error.
        let held = match &queued {
            Ok(copy) => piece.hold_for(copy),
            Err(_) => piece.hold_for(&self.queue.latest()),
        };
        Ok((queued?, held))
    }
}
