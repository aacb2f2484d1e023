//! What an operation declares before it is queued.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use super::resource::Resource;

/// Something that a graph keeps alive because its nodes refer to it.
pub(crate) type Keep = Arc<dyn Any + Send + Sync>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Read,
    /// May read as well.
    Write,
    /// Writes without reading what was there.
    Overwrite,
}

impl Mode {
    #[inline]
    pub(super) fn writes(self) -> bool {
        self != Self::Read
    }

    pub(super) fn conflicts_with(self, other: Self) -> bool {
        self.writes() || other.writes()
    }
}

/// The reading or writing of a byte range.
#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    /// `None` for an empty range.
    pub(super) resource: Option<&'a Arc<Resource>>,
    start: usize,
    /// `usize::MAX` at the end of the resource.
    end: usize,
    pub(super) mode: Mode,
    /// Whether a Rust borrow stands behind it, which rules out a conflicting access at the same time.
    pub(super) borrowed: bool,
}

impl<'a> Access<'a> {
    pub(crate) const NONE: Self = Self {
        resource: None,
        start: 0,
        end: 0,
        mode: Mode::Read,
        borrowed: true,
    };

    #[inline]
    pub(crate) fn new(resource: &'a Arc<Resource>, range: Range<usize>, mode: Mode) -> Self {
        let end = if range.end >= resource.bytes {
            usize::MAX
        } else {
            range.end
        };
        Self {
            resource: (!range.is_empty()).then_some(resource),
            start: range.start,
            end,
            mode,
            borrowed: true,
        }
    }

    pub(crate) fn whole(resource: &'a Arc<Resource>, mode: Mode) -> Self {
        Self::new(resource, 0..resource.bytes, mode)
    }

    /// For an access by a graph or through a module's variable. The resource must be [shared](Resource::share).
    #[inline]
    pub(crate) fn unborrowed(self) -> Self {
        Self {
            borrowed: false,
            ..self
        }
    }

    /// Whether the two touch some of the same bytes, and at least one writes them.
    #[inline]
    pub(crate) fn conflicts_with(&self, other: &Access<'_>) -> bool {
        self.resource
            .zip(other.resource)
            .is_some_and(|(ours, theirs)| Arc::ptr_eq(ours, theirs))
            && self.mode.conflicts_with(other.mode)
            && self.start < other.end
            && other.start < self.end
    }

    #[inline]
    pub(super) fn range(&self) -> Range<usize> {
        self.start..self.end
    }

    #[inline]
    pub(super) fn is_whole(&self) -> bool {
        self.start == 0 && self.end == usize::MAX
    }
}

/// The accesses that are not empty, each with its resource.
#[inline]
pub(super) fn targets<'a, 'b>(
    accesses: &'b [Access<'a>],
) -> impl Iterator<Item = (&'a Arc<Resource>, &'b Access<'a>)> {
    accesses
        .iter()
        .filter_map(|access| Some((access.resource?, access)))
}

/// An `Arc` that can be cloned into a [`Keep`], which only a capture does.
pub(super) trait Keepable {
    fn keep(&self) -> Keep;
}

impl<T: Any + Send + Sync> Keepable for Arc<T> {
    fn keep(&self) -> Keep {
        Arc::clone(self) as Keep
    }
}

/// Everything that ordering needs to know of an operation.
#[derive(Clone, Copy)]
pub(crate) struct Operation<'a> {
    pub(super) accesses: &'a [Access<'a>],
    pub(super) keep: Option<&'a dyn Keepable>,
    pub(super) mark: bool,
    pub(super) any_context: bool,
    pub(super) barrier: bool,
    pub(super) queues_work: bool,
    pub(super) admits_unreplayed: bool,
    pub(super) instead_of_capture: Option<&'static str>,
}

impl<'a> Operation<'a> {
    /// An operation that can be captured, uses memory of the stream's context or its peers, and needs no mark.
    #[inline]
    pub(crate) fn new(accesses: &'a [Access<'a>]) -> Self {
        Self {
            accesses,
            keep: None,
            mark: false,
            any_context: false,
            barrier: false,
            queues_work: true,
            admits_unreplayed: false,
            instead_of_capture: None,
        }
    }

    /// A launch of code that `module` keeps alive.
    #[inline]
    pub(crate) fn launch<T: Any + Send + Sync>(
        accesses: &'a [Access<'a>],
        module: &'a Arc<T>,
    ) -> Self {
        Self::new(accesses).keeping(module)
    }

    /// A copy, which is marked and may use memory of any context.
    pub(crate) fn copy(accesses: &'a [Access<'a>]) -> Self {
        Self {
            any_context: true,
            ..Self::new(accesses).marked()
        }
    }

    /// A graph that captures this operation keeps `kept` alive.
    #[inline]
    pub(crate) fn keeping<T: Any + Send + Sync>(self, kept: &'a Arc<T>) -> Self {
        Self {
            keep: Some(kept),
            ..self
        }
    }

    /// Takes a mark after it, so that whoever needs it does not wait for later work too.
    pub(crate) fn marked(self) -> Self {
        Self { mark: true, ..self }
    }

    /// It may touch more than it declares, so a parallel capture keeps it in order with everything.
    #[inline]
    pub(crate) fn barrier(self, barrier: bool) -> Self {
        Self { barrier, ..self }
    }

    /// It only takes its place in the order, as an allocation or a hand-over does, and touches no bytes.
    pub(crate) fn without_work(self) -> Self {
        Self {
            queues_work: false,
            ..self.admitting_unreplayed()
        }
    }

    /// It may read bytes that [wait for someone else's replay](super::unreplayed).
    pub(crate) fn admitting_unreplayed(self) -> Self {
        Self {
            admits_unreplayed: true,
            ..self
        }
    }

    /// A capture refuses it, with this advice.
    pub(crate) fn uncapturable(self, instead: &'static str) -> Self {
        Self {
            instead_of_capture: Some(instead),
            ..self
        }
    }
}
