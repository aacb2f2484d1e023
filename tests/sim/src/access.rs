//! The bytes that one operation touched.

use smallvec::SmallVec;

/// A range of addresses within one lifetime of an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Span {
    /// Tells apart allocations that had the same address at different times.
    pub serial: u64,
    pub start: u64,
    pub end: u64,
}

#[derive(Default)]
struct Spans {
    list: SmallVec<[Span; 2]>,
    /// The length after the last [`Self::sort`].
    sorted: usize,
}

impl Spans {
    fn add(&mut self, span: Span) {
        // A kernel walks a few arrays at once, so one of the last few spans usually grows.
        if self
            .list
            .iter_mut()
            .rev()
            .take(4)
            .any(|recent| absorb(recent, span))
        {
            return;
        }
        self.list.push(span);
        if self.list.len() > 2 * self.sorted + 1024 {
            self.sort();
        }
    }

    fn sort(&mut self) {
        self.list.sort_unstable();
        self.list.dedup_by(|next, kept| absorb(kept, *next));
        self.sorted = self.list.len();
    }

    fn overlap(&self, other: &Self) -> Option<Span> {
        let (mut ours, mut theirs) = (&self.list[..], &other.list[..]);
        while let (Some(a), Some(b)) = (ours.first(), theirs.first()) {
            let (start, end) = (a.start.max(b.start), a.end.min(b.end));
            if a.serial == b.serial && start < end {
                return Some(Span {
                    serial: a.serial,
                    start,
                    end,
                });
            }
            if (a.serial, a.end) < (b.serial, b.end) {
                ours = &ours[1..];
            } else {
                theirs = &theirs[1..];
            }
        }
        None
    }
}

fn absorb(into: &mut Span, span: Span) -> bool {
    let touches = into.serial == span.serial && span.start <= into.end && into.start <= span.end;
    if touches {
        into.start = into.start.min(span.start);
        into.end = into.end.max(span.end);
    }
    touches
}

/// The allocations that an operation touched, hashed to a bit each, to rule out most pairs quickly.
#[derive(Clone, Copy, Default)]
pub(crate) struct Footprint {
    reads: u128,
    writes: u128,
}

impl Footprint {
    pub fn may_conflict(self, other: Self) -> bool {
        self.writes & (other.reads | other.writes) | self.reads & other.writes != 0
    }
}

#[derive(Default)]
pub(crate) struct Accesses {
    reads: Spans,
    writes: Spans,
}

impl Accesses {
    pub fn of(span: Span, write: bool) -> Self {
        let mut accesses = Self::default();
        accesses.add(span, write);
        accesses
    }

    pub fn add(&mut self, span: Span, write: bool) {
        if write {
            &mut self.writes
        } else {
            &mut self.reads
        }
        .add(span);
    }

    /// Readies the lists for [`Self::conflict`], and sums them up.
    pub fn seal(&mut self) -> Footprint {
        let [reads, writes] = [&mut self.reads, &mut self.writes].map(|spans| {
            spans.sort();
            spans
                .list
                .iter()
                .fold(0, |bits, span| bits | 1 << (span.serial % 127))
        });
        Footprint { reads, writes }
    }

    /// Bytes that both touch and at least one writes, and what `self` and `other` do to them.
    pub fn conflict(&self, other: &Self) -> Option<(Span, &'static str, &'static str)> {
        let both = || Some((self.writes.overlap(&other.writes)?, "writes", "writes"));
        let ours = || Some((self.writes.overlap(&other.reads)?, "writes", "reads"));
        let theirs = || Some((self.reads.overlap(&other.writes)?, "reads", "writes"));
        both().or_else(ours).or_else(theirs)
    }
}
