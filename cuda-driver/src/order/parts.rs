//! Resources that are ranges of one allocation, and are ordered apart.

use std::ops::Range;
use std::sync::Arc;

use super::resource::{ALL, Backing, Resource};
use super::span::{Mode, Span};
use super::uses::Uses;
use crate::context::Context;
use crate::error::{Error, Result};

/// What a part is cut from. Its ledger collects the uses of the parts as they go, for its own release.
struct Whole(Arc<Resource>);

impl Resource {
    /// A resource for each range, with the work that is on those bytes. The ranges must not overlap, and this
    /// resource must have no other user, now or later.
    pub(crate) fn parts(self: &Arc<Self>, ranges: &[Range<usize>]) -> Result<Vec<Arc<Self>>> {
        let state = self.lock_and_flush(ALL);
        if !state.uninitialized.is_empty() {
            return Err(Error::capture(
                "it gets its contents from a graph that has not been replayed; overwrite it first",
            ));
        }
        let ledgers = Vec::from_iter(ranges.iter().map(|it| state.ledger.window(it.clone())));
        drop(state);
        let part = |(range, ledger): (&Range<usize>, _)| {
            let (address, whole) = (self.address + range.start as u64, Whole(Arc::clone(self)));
            let backing = Some(Box::new(whole) as _);
            let part = Self::new(
                &self.context,
                self.properties,
                address,
                range.len(),
                None,
                backing,
            );
            part.state.lock().ledger = ledger;
            part
        };
        Ok(ranges.iter().zip(ledgers).map(part).collect())
    }
}

impl Backing for Whole {
    fn release(self: Box<Self>, _: &Context, uses: Uses) {
        let ledger = &mut self.0.state.lock().ledger;
        for one in uses.iter() {
            ledger.note(Span::whole(Mode::Read), &one.timeline, one.count);
        }
    }

    fn close(self: Box<Self>, _: &Context) -> Result<()> {
        Arc::into_inner(self.0).map_or(Ok(()), |mut last| last.close())
    }

    fn is_open_to_peers(&self) -> bool {
        self.0.is_open_to_peers()
    }
}
