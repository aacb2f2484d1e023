//! A call of a declared function in [check mode](crate::check). Nothing is known of what it does, so it runs once.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use crate::check::{self, Argument, Checker, Plan, Setup, Trial};
use crate::error::Result;
use crate::order::{Operand, Operation};
use crate::stream::Stream;
use crate::sys::CUstream;

pub(super) struct Checked {
    trial: Trial,
    kind: u64,
}

impl Checked {
    /// Puts the addresses of the copies in the place of `addresses`, unless the call cannot be checked.
    /// `slices` has the name and the size of an element for each.
    pub(super) fn new(
        name: &str,
        stream: &Stream,
        operands: &[Operand<'_>],
        slices: &[(&str, usize)],
        addresses: &mut [u64],
    ) -> Result<Option<Self>> {
        if check::is_captured(stream)? {
            return Ok(None);
        }
        let argument = |(&(name, element), &address): (&(&str, usize), &u64)| Argument {
            name: format!("`{name}`"),
            address,
            element: Some(element),
        };
        let arguments = slices.iter().zip(&*addresses).map(argument).collect();
        let plan = Arc::new(Plan::new(
            name,
            String::new(),
            operands,
            arguments,
            true,
            None,
        ));
        let kind = BuildHasherDefault::<DefaultHasher>::default().hash_one(name);
        let setup = Setup::single(Checker::of(stream.context()).passes(kind));
        let Some(trial) = Trial::new(stream, &plan, setup) else {
            return Ok(None);
        };
        for address in addresses {
            *address = trial.moved(*address);
        }
        Ok(Some(Self { trial, kind }))
    }

    #[cold]
    #[inline(never)]
    pub(super) fn run(
        self,
        stream: &Stream,
        operation: Operation<'_>,
        call: &mut dyn FnMut(CUstream) -> Result<()>,
    ) -> Result<()> {
        self.trial.run(stream, operation, call)?;
        Checker::of(stream.context()).note_pass(self.kind);
        Ok(())
    }
}

/// For a call that may only finish along with another, and whose library has its own ways to the memory.
#[cold]
pub(super) fn note_unchecked(name: &str) {
    check::note(format_args!(
        "`{name}` is not checked, since it is collective or grouped"
    ));
}
