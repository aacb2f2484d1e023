//! Whether one of our graphs can still be launched.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Weak};

/// A capture has this, and then its graph. It ends when it is cut, or when both are gone.
#[derive(Clone, Default)]
pub(crate) struct Life(Arc<AtomicBool>);

/// What memory that can shrink knows of a [`Life`].
pub(super) struct Lifeline(Weak<AtomicBool>);

impl Life {
    /// For a graph that only has replays left which are noted already. What it keeps alive outlasts those.
    pub(crate) fn cut(&self) {
        self.0.store(true, Release);
    }

    pub(super) fn line(&self) -> Lifeline {
        Lifeline(Arc::downgrade(&self.0))
    }
}

impl Lifeline {
    pub(super) fn is_alive(&self) -> bool {
        self.0.upgrade().is_some_and(|is_cut| !is_cut.load(Acquire))
    }
}
