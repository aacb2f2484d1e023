//! The last write of each byte range, and the reads since.

use smallvec::SmallVec;

use super::ranges::Ranges;
use super::span::Span;

/// `T` says who made an access: a use in a ledger, or some graph nodes in a trace.
pub(super) struct History<T>(pub(super) Ranges<Entry<T>>);

#[derive(Clone, PartialEq)]
pub(super) struct Entry<T> {
    pub(super) write: Option<T>,
    pub(super) reads: SmallVec<[T; 2]>,
}

impl<T: Clone> History<T> {
    pub(super) fn new(write: Option<T>) -> Self {
        Self(Ranges::new(Entry {
            write,
            reads: SmallVec::new(),
        }))
    }

    /// For each piece of `span`, the write and the reads that an access to it conflicts with.
    pub(super) fn conflicts(&self, span: Span) -> impl Iterator<Item = (Option<&T>, &[T])> {
        self.0.overlapping(span.range()).map(move |entry| {
            let reads = if span.mode.writes() {
                &entry.reads[..]
            } else {
                &[]
            };
            (entry.write.as_ref(), reads)
        })
    }

    /// Notes an access that came after its conflicts, and returns by how many ranges and reads the history grew at most.
    ///
    /// An access makes an earlier one on its stream redundant, since whoever waits for the later has waited for both.
    /// `update` turns such a one into the new access and returns true. If there is none, `new` makes it.
    pub(super) fn note(
        &mut self,
        span: Span,
        update: impl Fn(&mut T) -> bool,
        new: impl Fn() -> T,
    ) -> usize {
        let mut reads = 0;
        let cuts = if span.mode.writes() {
            self.0.replace(span.range(), |entry| {
                if !entry.write.as_mut().is_some_and(&update) {
                    entry.write = Some(new());
                }
                entry.reads.clear();
            })
        } else {
            self.0.update(span.range(), |entry| {
                if !entry.reads.iter_mut().any(&update) {
                    entry.reads.push(new());
                    reads += 1;
                }
            })
        };
        cuts + reads
    }
}
