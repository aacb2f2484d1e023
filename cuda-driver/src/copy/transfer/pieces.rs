//! How the pieces of a transfer are ordered.

use crate::alloc::staging::{Piece, PieceInUse};
use crate::error::Result;
use crate::order::{Holder, Operand, Operation, Queue, Use};
use crate::sys::CUstream;

/// Queues the copies of one transfer's pieces.
pub(super) struct Pieces<'a> {
    queue: &'a Queue,
    /// The transfer's operand if it has only one piece. Otherwise an operation around all of them declares it.
    operands: &'a [Operand<'a>],
    instead_of_capture: &'static str,
}

impl Pieces<'_> {
    /// Orders all that `body` queues as one operation with this operand. `is_whole` says that it is a single piece.
    pub(super) fn of_transfer(
        queue: &Queue,
        operand: Operand<'_>,
        instead_of_capture: &'static str,
        is_whole: bool,
        body: impl FnOnce(&Pieces<'_>) -> Result<()>,
    ) -> Result<()> {
        let whole = [operand];
        let operands = if is_whole { &whole[..] } else { &[] };
        let pieces = Pieces {
            queue,
            operands,
            instead_of_capture,
        };
        if is_whole {
            return body(&pieces);
        }
        let operation = Operation::copy(&whole).uncapturable(instead_of_capture);
        queue.submit_unlocked(operation, Holder::Transfer, |_| body(&pieces))?
    }

    /// Has `copy` queue the copy to or from `piece`, which is not handed out again before that has finished.
    pub(super) fn submit<'a>(
        &self,
        piece: Piece<'a>,
        copy: impl FnOnce(CUstream) -> Result<()>,
    ) -> Result<(Use, PieceInUse<'a>)> {
        let queued = self.queue.submit_now(
            Operation::copy(self.operands),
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
