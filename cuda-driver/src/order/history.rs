//! The last write of each byte range, and the reads and disjoint writes since.

use smallvec::SmallVec;

use super::ranges::Ranges;
use super::span::{Mode, Span};

/// `T` says who made an access: a use in a ledger, or some graph nodes in a trace.
pub(super) struct History<T>(pub(super) Ranges<Entry<T>>);

#[derive(Clone, PartialEq)]
pub(super) struct Entry<T> {
    pub(super) write: Option<T>,
    pub(super) reads: SmallVec<[T; 2]>,
    pub(super) disjoint: SmallVec<[T; 0]>,
}

impl<T> Entry<T> {
    /// The accesses since the write that one in `mode` conflicts with.
    pub(super) fn since(&self, mode: Mode) -> impl Iterator<Item = &T> {
        let lists = [
            (Mode::Read, &self.reads[..]),
            (Mode::Disjoint, &self.disjoint),
        ];
        let conflicting = lists
            .into_iter()
            .filter(move |(theirs, _)| theirs.conflicts_with(mode));
        conflicting.flat_map(|(_, list)| list)
    }

    /// Forgets the accesses since the write for which `is_kept` does not hold.
    pub(super) fn retain(&mut self, is_kept: impl Fn(&T) -> bool) {
        self.reads.retain(|one| is_kept(one));
        self.disjoint.retain(|one| is_kept(one));
    }
}

impl<T: Clone> History<T> {
    pub(super) fn new(write: Option<T>) -> Self {
        Self(Ranges::new(Entry {
            write,
            reads: SmallVec::new(),
            disjoint: SmallVec::new(),
        }))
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
        let mut added = 0;
        let cuts = match span.mode {
            Mode::Write | Mode::Overwrite => self.0.replace(span.range(), |entry| {
                if !entry.write.as_mut().is_some_and(&update) {
                    entry.write = Some(new());
                }
                entry.retain(|_| false);
            }),
            Mode::Read => self.0.update(span.range(), |entry| {
                if !entry.reads.iter_mut().any(&update) {
                    entry.reads.push(new());
                    added += 1;
                }
            }),
            Mode::Disjoint => self.0.update(span.range(), |entry| {
                if !entry.disjoint.iter_mut().any(&update) {
                    entry.disjoint.push(new());
                    added += 1;
                }
            }),
        };
        cuts + added
    }
}
