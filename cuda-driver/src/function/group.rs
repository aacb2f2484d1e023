//! Calls whose work a library only queues once it has been given them all.

use std::fmt;

use crate::error::{Doing, Error, Result};
use crate::order::{Holder, Operand, Operation};
use crate::stream::Stream;
use crate::sys::CUstream;

/// Calls of [`#[grouped]` functions](crate::functions), on any streams and devices, that are made together.
///
/// NCCL is such a library: it queues nothing before `ncclGroupEnd`. A call that is added here is checked at once and made
/// by [`run`](Self::run), and its buffers stay borrowed until then. A group that is dropped has done nothing.
#[derive(Default)]
#[must_use = "a group does nothing until it is run"]
pub struct Group<'a> {
    operations: Vec<(Stream, Vec<Operand<'a>>)>,
    calls: Vec<Call<'a>>,
}

type Call<'a> = Box<dyn FnOnce(CUstream) -> Result<()> + 'a>;

impl<'a> Group<'a> {
    /// A group with no calls.
    pub fn new() -> Self {
        Self::default()
    }

    pub(super) fn add(
        &mut self,
        stream: &Stream,
        operands: &[Operand<'a>],
        call: Call<'a>,
    ) -> Result<()> {
        if !stream.queue().kind.is_one_stream() {
            let reason = "the library may queue a group's work from another thread, so it cannot go on the per-thread stream";
            return Err(Error::invalid(reason));
        }
        // Which nodes a capture gets is only known for the whole group, so it is a barrier there.
        let operands = [operands, &[Operand::Untracked]].concat();
        self.operations.push((stream.clone(), operands));
        self.calls.push(call);
        Ok(())
    }

    /// Puts each stream behind what its calls need, and calls `around`, which gets a closure that makes the calls in
    /// order, up to the first that fails. Later work on their buffers comes after all that is on the streams once
    /// `around` has returned.
    ///
    /// # Errors
    /// That of `around`, or if a buffer cannot be used on its stream. Then `around` is not called.
    ///
    /// # Safety
    /// When `around` returns or panics, the library must have queued all the work that it ever will for these calls.
    pub unsafe fn run(
        self,
        around: impl FnOnce(&mut dyn FnMut() -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let open = self.operations.iter().map(|(stream, operands)| {
            let operation = Operation::launch(operands).collective(true);
            stream.queue().open(operation, Holder::User)
        });
        let open = open
            .collect::<Result<Vec<_>>>()
            .doing("run a group of calls")?;
        let mut calls = self.operations.iter().zip(self.calls);
        let outcome = around(&mut || {
            calls.try_for_each(|((stream, _), call)| {
                let _current = stream.context().make_current_relaxed()?;
                call(stream.queue().handle())
            })
        });
        let closed = open.into_iter().map(|mut closing| closing.submit());
        closed.fold(outcome, |outcome, closed| {
            outcome.and(closed.doing("run a group of calls"))
        })
    }
}

impl fmt::Debug for Group<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group")
            .field("calls", &self.calls.len())
            .finish()
    }
}
