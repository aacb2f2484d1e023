//! What an operation declares before it is queued.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::attempt::Attempt;
use super::resource::Resource;
use super::span::{Mode, Span};
use crate::runtime::recent::Label;

/// One thing that an operation uses. An argument or a call adds any number of these to its operation's list.
#[derive(Clone, Copy)]
pub(crate) enum Operand<'a> {
    /// Nothing, as for a null pointer.
    None,
    /// Bytes that it reads or writes. It comes after conflicting work, and they are kept until it has finished.
    Memory(Access<'a>),
    /// An `Arc` that a graph keeps if it captures the operation, such as that of the kernel's module. Outside a capture
    /// this does nothing, and the value's own drop has to wait for the work, as [`after`](super::after) lets it.
    KeepAlive(&'a dyn Keepable),
    /// Memory that we know nothing of. A parallel capture keeps the operation in order with all others.
    Untracked,
}

/// A list of operands, which for all but the largest operations needs no heap.
pub(crate) type Operands<'a> = SmallVec<[Operand<'a>; 48]>;

/// The reading or writing of a byte range.
#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    pub(super) resource: &'a Arc<Resource>,
    start: usize,
    end: usize,
    pub(super) mode: Mode,
    /// Whether a Rust borrow stands behind it, which rules out a conflicting access at the same time.
    pub(super) borrowed: bool,
    /// Whether the work finds the memory by an address that check mode cannot change.
    is_fixed: bool,
}

/// An access as check mode sees it.
pub(crate) struct Description<'a> {
    pub(crate) resource: &'a Resource,
    pub(crate) addresses: Range<u64>,
    pub(crate) mode: Mode,
    pub(crate) is_borrowed: bool,
    pub(crate) is_fixed: bool,
}

impl Access<'_> {
    #[inline]
    pub(super) fn span(&self) -> Span {
        Span::new(self.resource.open_ended(self.start..self.end), self.mode)
    }
}

impl<'a> Operand<'a> {
    #[inline]
    pub(crate) fn memory(resource: &'a Arc<Resource>, range: Range<usize>, mode: Mode) -> Self {
        let Range { start, end } = range;
        Self::Memory(Access {
            resource,
            start,
            end,
            mode,
            borrowed: true,
            is_fixed: false,
        })
    }

    pub(crate) fn whole(resource: &'a Arc<Resource>, mode: Mode) -> Self {
        Self::memory(resource, 0..resource.bytes, mode)
    }

    /// The same access by a graph, or through a module's variable. The resource must be [shared](Resource::share).
    #[inline]
    pub(crate) fn unborrowed(mut self) -> Self {
        if let Self::Memory(access) = &mut self {
            debug_assert!(access.resource.is_shared());
            access.borrowed = false;
        }
        self
    }

    /// The same access through an address that is held somewhere else than in a pointer or a table.
    #[inline]
    pub(crate) fn fixed(mut self) -> Self {
        if let Self::Memory(access) = &mut self {
            access.is_fixed = true;
        }
        self
    }

    pub(crate) fn describe(&self) -> Option<Description<'a>> {
        let Self::Memory(access) = self else {
            return None;
        };
        let address = access.resource.address;
        Some(Description {
            resource: access.resource,
            addresses: address + access.start as u64..address + access.end as u64,
            mode: access.mode,
            is_borrowed: access.borrowed,
            is_fixed: access.is_fixed || !access.borrowed,
        })
    }

    /// The access, unless it touches no bytes.
    #[inline]
    pub(super) fn access(&self) -> Option<&Access<'a>> {
        match self {
            Self::Memory(access) if access.start < access.end => Some(access),
            _ => None,
        }
    }

    /// Whether the two touch some of the same bytes, and at least one writes them.
    #[inline]
    pub(crate) fn conflicts_with(&self, other: &Operand<'_>) -> bool {
        self.access()
            .zip(other.access())
            .is_some_and(|(ours, theirs)| {
                Arc::ptr_eq(ours.resource, theirs.resource)
                    && ours.span().conflicts_with(theirs.span())
            })
    }
}

/// An `Arc` of any sized type, as in `Operand::KeepAlive(&arc)`. It is only cloned in a capture, so that a launch does not touch its count.
pub(crate) trait Keepable: Sync {
    fn keep(&self) -> Arc<dyn Any + Send + Sync>;
}

impl<T: Any + Send + Sync> Keepable for Arc<T> {
    fn keep(&self) -> Arc<dyn Any + Send + Sync> {
        Arc::clone(self) as _
    }
}

/// Everything that ordering needs to know of an operation.
#[derive(Clone, Copy)]
pub(crate) struct Operation<'a> {
    pub(super) operands: &'a [Operand<'a>],
    pub(super) mark: bool,
    pub(super) is_kernel: bool,
    pub(super) is_collective: bool,
    pub(super) any_context: bool,
    pub(super) queues_work: bool,
    pub(super) admits_unreplayed: bool,
    pub(super) instead_of_capture: Option<&'static str>,
    pub(super) label: Option<Label>,
    /// If it is a replay, whose operands leave out what is leased.
    pub(super) replay: Option<&'a Attempt<'a>>,
}

impl<'a> Operation<'a> {
    /// An operation that can be captured, uses memory of the stream's context or its peers, and needs no mark.
    #[inline]
    pub(crate) fn new(operands: &'a [Operand<'a>]) -> Self {
        Self {
            operands,
            mark: false,
            is_kernel: false,
            is_collective: false,
            any_context: false,
            queues_work: true,
            admits_unreplayed: false,
            instead_of_capture: None,
            label: None,
            replay: None,
        }
    }

    /// A kernel's launch, whose `enqueue` copes if no context is current.
    #[inline]
    pub(crate) fn launch(operands: &'a [Operand<'a>]) -> Self {
        Self {
            is_kernel: true,
            ..Self::new(operands)
        }
    }

    /// A copy, which is marked and may use memory of any context.
    pub(crate) fn copy(operands: &'a [Operand<'a>]) -> Self {
        Self {
            any_context: true,
            ..Self::new(operands).marked()
        }
    }

    /// A fault lists it by this name, unless it is known to have finished.
    #[inline]
    pub(crate) fn named(self, label: Label) -> Self {
        Self {
            label: Some(label),
            ..self
        }
    }

    /// Takes a mark after it, so that whoever needs it does not wait for later work too.
    pub(crate) fn marked(self) -> Self {
        Self { mark: true, ..self }
    }

    /// Says whether it may only finish once another stream has begun its own part.
    ///
    /// If that stream had to wait for earlier work here, and did so with a mark that lies behind this operation,
    /// neither would ever finish. So a mark is taken before it, and kept until it has finished.
    #[inline]
    pub(crate) fn collective(self, is_collective: bool) -> Self {
        Self {
            is_collective,
            ..self
        }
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

    #[inline]
    pub(super) fn accesses(&self) -> impl Iterator<Item = &'a Access<'a>> + use<'a> {
        self.operands.iter().filter_map(Operand::access)
    }
}
