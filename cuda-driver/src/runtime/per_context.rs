//! State that all wraps of one driver context share.

use std::sync::{Arc, Weak};

use super::current::RawContext;
use super::locks::LeafMutex;

/// One `T` for each driver context, for as long as anyone holds it.
pub(crate) struct PerContext<T>(LeafMutex<Vec<(u64, Weak<T>)>>);

impl<T> PerContext<T> {
    pub(crate) const fn new() -> Self {
        Self(LeafMutex::new(Vec::new()))
    }

    pub(crate) fn get(&self, context: u64) -> Option<Arc<T>> {
        let all = self.0.lock();
        let mut ours = all.iter().filter(|(id, _)| *id == context);
        ours.find_map(|(_, value)| value.upgrade())
    }

    pub(crate) fn get_or_create(&self, context: RawContext, create: impl FnOnce() -> T) -> Arc<T> {
        let mut all = self.0.lock();
        all.retain(|(_, value)| value.strong_count() > 0);
        let mut ours = all.iter().filter(|(id, _)| *id == context.id);
        ours.find_map(|(_, value)| value.upgrade())
            .unwrap_or_else(|| {
                let new = Arc::new(create());
                all.push((context.id, Arc::downgrade(&new)));
                new
            })
    }
}
