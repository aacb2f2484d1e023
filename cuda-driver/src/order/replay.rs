//! Submitting a replay of one of our graphs, which visits only the accesses that have no [lease](super::lease).

use std::sync::Arc;

use super::attempt::Attempt;
use super::lease::Lessee;
use super::operand::{Operand, Operands, Operation};
use super::queue::Queue;
use super::resource::{ALL, Resource};
use super::span::{Mode, Span};
use crate::error::Result;
use crate::runtime::{process, recent};
use crate::sys::CUstream;

/// What a graph's replays do to memory.
pub(crate) struct Footprint {
    /// Of each access, in order of address.
    resources: Vec<Arc<Resource>>,
    lessee: Arc<Lessee>,
}

impl Footprint {
    /// `accesses` are in order of their resources' addresses and then of their bytes, and do not overlap.
    pub(super) fn new(accesses: impl Iterator<Item = (Arc<Resource>, Span)>) -> Self {
        let (resources, spans): (_, Vec<_>) = accesses.unzip();
        Self {
            resources,
            lessee: Lessee::new(spans.into()),
        }
    }

    /// All the accesses, for a capture that the graph is launched into.
    pub(crate) fn operands(&self) -> Operands<'_> {
        (0..self.resources.len())
            .map(|index| self.operand(index))
            .collect()
    }

    fn operand(&self, index: usize) -> Operand<'_> {
        let span = self.lessee.span(index);
        Operand::memory(&self.resources[index], span.range(), span.mode).unborrowed()
    }

    /// Submits a replay, which also writes `turn`. That must be shared, and the same at each call. A capture refuses it.
    pub(crate) fn replay(
        &self,
        queue: &Queue,
        turn: &Arc<Resource>,
        is_collective: bool,
        enqueue: impl Fn(CUstream) -> Result<()>,
    ) -> Result<()> {
        process::check()?;
        // Each new try follows the end of a lease, and only a replay that gets through grants one.
        loop {
            let attempt = Attempt {
                resources: &self.resources,
                lessee: &self.lessee,
                due: self.lessee.due(),
            };
            let due = &attempt.due.accesses;
            let mut operands = Operands::with_capacity(due.len() + 1);
            operands.extend(due.iter().map(|index| self.operand(*index)));
            // In the order of the addresses, like the rest, so that sorting the gates finds nothing to do.
            let place = due
                .partition_point(|index| Arc::as_ptr(&self.resources[*index]) < Arc::as_ptr(turn));
            operands.insert(place, Operand::whole(turn, Mode::Write).unborrowed());
            let operation = Operation {
                replay: Some(&attempt),
                ..Operation::new(&operands)
                    .collective(is_collective)
                    .named(recent::GRAPH)
                    .uncapturable("launch it again")
            };
            if queue.submit(operation, &enqueue)?.is_some() {
                return Ok(());
            }
        }
    }
}

impl Drop for Footprint {
    fn drop(&mut self) {
        if process::is_running() {
            for same in self.resources.chunk_by(Arc::ptr_eq) {
                let state = &mut *same[0].state.lock();
                (state.leases).revoke_from(&self.lessee, ALL, &mut state.ledger);
            }
        }
    }
}
