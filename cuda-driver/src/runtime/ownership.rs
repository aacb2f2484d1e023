//! What becomes of a raw handle when the last of our handles to it is dropped.

use std::sync::{Mutex, PoisonError};

use super::{background, process};
use crate::error::{Error, Result};

#[derive(Default)]
pub(crate) enum Ownership {
    /// We destroy it.
    Owned,
    /// Nothing.
    #[default]
    Borrowed,
    /// It goes back to its owner.
    Wrapped(#[expect(dead_code, reason = "acts when dropped")] ReleaseClosure),
}

impl Ownership {
    pub(crate) fn wrapped(release: impl FnOnce() + Send + 'static) -> Self {
        Self::Wrapped(ReleaseClosure::new(release))
    }

    /// Fails if the raw handle is not ours to give away.
    pub(crate) fn check_transferable(&self) -> Result<()> {
        match self {
            Self::Wrapped(_) => Err(ReleaseClosure::untransferable()),
            _ => Ok(()),
        }
    }
}

/// A release closure, which runs when this is dropped. It is made before anything can fail, so it runs exactly once.
pub(crate) struct ReleaseClosure(Mutex<Option<Box<dyn FnOnce() + Send>>>);

impl ReleaseClosure {
    pub(crate) fn new(release: impl FnOnce() + Send + 'static) -> Self {
        Self(Mutex::new(Some(Box::new(release))))
    }

    pub(crate) fn untransferable() -> Error {
        Error::invalid(
            "it is not ours to give away; use `as_raw`, or drop it to hand it back to its owner",
        )
    }
}

impl Drop for ReleaseClosure {
    fn drop(&mut self) {
        match self
            .0
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner)
            .take()
        {
            Some(release) if process::is_running() => {
                background::call_user("a release closure", release);
            }
            leaked => std::mem::forget(leaked),
        }
    }
}

/// The error for closing or giving up a handle that has `others` clones left.
pub(crate) fn still_shared(others: usize) -> Error {
    Error::in_use(format!(
        "{others} other handle(s) still refer to it; drop them first"
    ))
}
