//! Bytes that hold nothing until a graph has been replayed.

use std::ops::Range;
use std::sync::Arc;

use super::ranges::Ranges;
use crate::error::Result;

/// An upload from a slice that is in someone else's graph.
pub(crate) trait Upload: Send + Sync {
    /// Whether `range` of its target already holds what the upload will put there. It blocks.
    fn is_in_place(&self, range: Range<usize>) -> Result<bool>;
}

/// What some bytes are waiting for. Overwriting them ends the wait too.
#[derive(Clone)]
pub(super) enum Awaited {
    /// They were allocated in our own capture. We see its replays, so a read is refused at once.
    OurGraph,
    /// They were allocated and written in someone else's. See [`unreplayed`](super::unreplayed).
    ForeignGraph,
    /// Someone else's graph uploads them from a slice.
    ForeignUpload(Arc<dyn Upload>),
}

/// A resource's uninitialized bytes, or `None` if it has none.
#[derive(Default)]
pub(super) struct Uninitialized(Option<Box<Ranges<Option<Awaited>>>>);

impl Uninitialized {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(super) fn insert(&mut self, range: Range<usize>, awaited: Awaited) {
        let ranges = self.0.get_or_insert_default();
        ranges.replace(range, |piece| *piece = Some(awaited.clone()));
    }

    pub(super) fn remove(&mut self, range: Range<usize>) {
        self.0.take_if(|ranges| {
            ranges.replace(range, |awaited| *awaited = None);
            ranges.values().all(Option::is_none)
        });
    }

    /// Whether `is_it` holds for what any byte of `range` is waiting for.
    pub(super) fn any(&self, range: Range<usize>, is_it: impl Fn(&Awaited) -> bool) -> bool {
        let ranges = self.0.as_ref();
        ranges.is_some_and(|ranges| ranges.overlapping(range).flatten().any(is_it))
    }

    /// The uninitialized parts of `range`.
    pub(super) fn within(&self, range: Range<usize>) -> Vec<(Range<usize>, Awaited)> {
        let pieces = self.0.iter().flat_map(|ranges| ranges.pieces());
        pieces
            .filter_map(|(piece, awaited)| {
                let part = piece.start.max(range.start)..piece.end.min(range.end);
                Some((part, awaited.clone()?)).filter(|(part, _)| !part.is_empty())
            })
            .collect()
    }
}
