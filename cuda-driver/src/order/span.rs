//! Which bytes of a resource an access touches, and how.

use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mode {
    Read,
    /// May read as well.
    Write,
    /// Writes without reading what was there.
    Overwrite,
    /// May read and write, but by the user's word none of the bytes that another such access does.
    Disjoint,
}

impl Mode {
    #[inline]
    pub(super) fn writes(self) -> bool {
        self != Self::Read
    }

    pub(super) fn conflicts_with(self, other: Self) -> bool {
        !matches!(
            (self, other),
            (Self::Read, Self::Read) | (Self::Disjoint, Self::Disjoint)
        )
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Span {
    pub(super) start: usize,
    /// `usize::MAX` at the end of the resource, so that a whole access is the same for every size.
    pub(super) end: usize,
    pub(super) mode: Mode,
}

impl Span {
    #[inline]
    pub(super) fn new(Range { start, end }: Range<usize>, mode: Mode) -> Self {
        Self { start, end, mode }
    }

    pub(super) fn whole(mode: Mode) -> Self {
        Self::new(0..usize::MAX, mode)
    }

    #[inline]
    pub(super) fn range(self) -> Range<usize> {
        self.start..self.end
    }

    #[inline]
    pub(super) fn is_whole(self) -> bool {
        self.start == 0 && self.end == usize::MAX
    }

    #[inline]
    pub(super) fn conflicts_with(self, other: Self) -> bool {
        self.mode.conflicts_with(other.mode) && self.start < other.end && other.start < self.end
    }
}
