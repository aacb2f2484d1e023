//! Accesses that last: while the host looks at memory, or work on it is being queued with no lock held.
//!
//! A borrow keeps other calls away for that time. Loans do the same for what has no borrow: replays, and
//! launches that use their module's variables.

use std::ops::Range;
use std::sync::Arc;

use super::access::{Access, Mode};
use super::resource::Resource;
use super::uses::Uses;
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::process;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Holder {
    /// The user's code, which may take any time, so that a conflicting replay fails.
    User,
    /// One of our own transfers, for which a conflicting replay waits.
    Transfer,
}

#[derive(Clone, PartialEq)]
struct Terms {
    range: Range<usize>,
    mode: Mode,
    holder: Holder,
}

#[derive(Default)]
pub(super) struct Loans(Vec<Terms>);

impl Loans {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn conflict(&self, access: &Access<'_>, holder: Holder) -> bool {
        let range = access.range();
        self.0.iter().any(|terms| {
            terms.holder == holder
                && terms.mode.conflicts_with(access.mode)
                && terms.range.start < range.end
                && range.start < terms.range.end
        })
    }

    /// Whether `access` can go ahead now. If not, see [`wait_for_transfers`].
    pub(super) fn allow(&self, access: &Access<'_>) -> Result<bool> {
        if !access.borrowed && self.conflict(access, Holder::User) {
            return Err(in_use());
        }
        Ok(access.borrowed || !self.conflict(access, Holder::Transfer))
    }
}

pub(super) fn in_use() -> Error {
    let reason = "a host guard, a `with_raw` call or an export has one of the buffers that it uses; let go of that first";
    Error::new(ErrorKind::InUse, reason)
}

/// Blocks until no transfer conflicts with `access`. The caller must hold no lock.
pub(super) fn wait_for_transfers(access: &Access<'_>) {
    if let Some(resource) = access.resource {
        let mut state = resource.state.lock();
        while state.loans.conflict(access, Holder::Transfer) {
            state = resource.loan_returned.wait(state);
        }
    }
}

/// Ends when dropped.
pub(crate) struct Loan(Option<(Arc<Resource>, Terms)>);

impl Loan {
    /// The caller holds the resource's gate if it is shared.
    pub(super) fn new(access: &Access<'_>, holder: Holder) -> Self {
        Self(access.resource.map(|resource| {
            let terms = Terms {
                range: access.range(),
                mode: access.mode,
                holder,
            };
            resource
                .lock_and_flush(access.mode)
                .loans
                .0
                .push(terms.clone());
            (Arc::clone(resource), terms)
        }))
    }

    /// Lends memory to the host, which may touch it once the returned uses have finished.
    pub(crate) fn to_host(access: &Access<'_>, holder: Holder) -> Result<(Self, Uses)> {
        process::check()?;
        let mut uses = Uses::default();
        let _gate = access.resource.map(|resource| resource.gate.lock());
        if let Some(resource) = access.resource {
            let state = resource.lock_and_flush(access.mode);
            resource.admit(&state, access)?;
            state
                .ledger
                .conflicts(access.range(), access.mode, |one| uses.add(one));
        }
        Ok((Self::new(access, holder), uses))
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some((resource, terms)) = self.0.as_ref().filter(|_| process::is_running()) {
            let mut state = resource.state.lock();
            if let Some(index) = state.loans.0.iter().position(|known| known == terms) {
                state.loans.0.swap_remove(index);
            }
            drop(state);
            if terms.holder == Holder::Transfer && resource.is_shared() {
                resource.loan_returned.notify_all();
            }
        }
    }
}
