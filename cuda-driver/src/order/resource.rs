//! Memory whose uses are ordered.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::capture::{Trace, Traces};
use super::hold_record::{HoldRecord, Holder};
use super::lease::Leases;
use super::ledger::Ledger;
use super::lifeline::Lifeline;
use super::properties::Properties;
use super::shortcut::{Owners, Shortcuts};
use super::span::{Mode, Span};
use super::stream_shortcuts::StreamShortcuts;
use super::timeline::Timeline;
use super::uninitialized::{Awaited, Uninitialized};
use super::uses::{Use, Uses};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::runtime::failure::ended;
use crate::runtime::locks::{AtomicU32, Condvar, Gate, Mutex, MutexGuard, rank};
use crate::runtime::process;
use crate::sys::CUdeviceptr;

/// The access that conflicts with every other.
pub(super) const ALL: Span = Span {
    start: 0,
    end: usize::MAX,
    mode: Mode::Write,
};

/// What stands behind a resource.
pub(crate) trait Backing: Any + Send + Sync {
    /// Releases it after `uses`, without blocking. Called from a drop, on any thread.
    fn release(self: Box<Self>, context: &Context, uses: Uses);

    /// Releases it now that its work is over. It may block, and leaves nothing that the user could wait for to the
    /// background, where other people's releases may be stuck.
    fn close(self: Box<Self>, context: &Context) -> Result<()> {
        self.release(context, Uses::default());
        Ok(())
    }

    /// Whether it is an allocation that the caller could free with the driver's own functions.
    fn is_plain_allocation(&self) -> bool {
        false
    }

    /// Whether we allocated it, and so open it to the devices that get peer access.
    fn is_open_to_peers(&self) -> bool {
        false
    }

    /// Called in place of `release` when a plain allocation is handed to the caller.
    fn give_up(self: Box<Self>, _context: &Context) {}
}

/// All that a launch or a replay touches comes first, on one cache line that no other resource shares.
#[repr(C, align(64))]
pub(crate) struct Resource {
    pub(crate) context: Context,
    pub(super) bytes: usize,
    /// How many graphs and modules can access it with no borrow. If any can, every operation on it takes the gate.
    sharers: AtomicU32,
    pub(super) gate: Gate,
    pub(super) shortcuts: Shortcuts,
    pub(super) state: Mutex<State, { rank::RESOURCE }>,
    pub(super) hold_ended: Condvar,
    pub(crate) properties: &'static Properties,
    /// Of its first byte, or zero if it has no memory.
    pub(crate) address: CUdeviceptr,
    backing: Option<Box<dyn Backing>>,
}

/// Keeps a resource [shared](Resource::share).
pub(crate) struct Sharing(Arc<Resource>);

impl Drop for Sharing {
    fn drop(&mut self) {
        self.0.sharers.fetch_sub(1, Release);
    }
}

pub(super) struct State {
    pub(super) ledger: Ledger,
    pub(super) holds: Vec<(Span, HoldRecord)>,
    /// What captures have done to it: ours while they are open, and other people's while their graphs live.
    pub(super) traces: Traces,
    /// If it can shrink: how far into it each of our finished graphs reaches, and whether that may be launched again.
    pub(super) graphs: Vec<(usize, Lifeline)>,
    pub(super) uninitialized: Uninitialized,
    /// Why no graph that uses it can be replayed any more.
    failure: Option<Error>,
    owners: Owners,
    pub(super) leases: Leases,
}

impl Resource {
    /// A resource that is valid after `ready`.
    pub(crate) fn new(
        context: &Context,
        properties: &'static Properties,
        address: CUdeviceptr,
        bytes: usize,
        ready: Option<Use>,
        backing: Option<Box<dyn Backing>>,
    ) -> Arc<Self> {
        let (holds, traces, graphs, uninitialized, owners, leases) = Default::default();
        let ledger = Ledger::new(ready);
        Arc::new(Self {
            context: context.clone(),
            bytes,
            sharers: AtomicU32::new(0),
            gate: Gate::default(),
            shortcuts: Shortcuts::default(),
            state: Mutex::new(State {
                ledger,
                holds,
                traces,
                graphs,
                uninitialized,
                failure: None,
                owners,
                leases,
            }),
            hold_ended: Condvar::default(),
            properties,
            address,
            backing,
        })
    }

    /// Allows accesses with no borrow, until the result is dropped.
    ///
    /// Another thread may have just found it not shared, and be submitting without the gate. That is safe. A replay
    /// only repeats the access that our caller is borrowing for now, and the borrow checker already keeps that thread
    /// from conflicting with it.
    pub(crate) fn share(self: &Arc<Self>) -> Sharing {
        self.sharers.fetch_add(1, Release);
        Sharing(Arc::clone(self))
    }

    /// The same for the rest of its life.
    pub(crate) fn share_for_good(&self) {
        self.sharers.fetch_or(1 << 31, Release);
    }

    #[inline]
    pub(super) fn is_shared(&self) -> bool {
        self.sharers.load(Acquire) != 0
    }

    /// `range` as a [`Span`] has it.
    #[inline]
    pub(super) fn open_ended(&self, range: Range<usize>) -> Range<usize> {
        range.start..if range.end >= self.bytes {
            usize::MAX
        } else {
            range.end
        }
    }

    /// The state, with every shortcut that conflicts with `span` closed, and every such lease revoked.
    pub(super) fn lock_and_flush(&self, span: Span) -> MutexGuard<'_, State> {
        self.lock_and_flush_others(span, 0)
    }

    /// The same for an access on the timeline with this id, whose own shortcuts are in order with it anyway.
    pub(super) fn lock_and_flush_others(&self, span: Span, timeline: u64) -> MutexGuard<'_, State> {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        self.shortcuts
            .close(&mut state.owners, span, timeline, &mut state.ledger);
        state.leases.revoke(span, &mut state.ledger);
        guard
    }

    /// Refuses an access that cannot be made now, in the capture with this id or in none.
    pub(super) fn admit(
        &self,
        state: &State,
        span: Span,
        borrowed: bool,
        capture: Option<u64>,
    ) -> Result<()> {
        let Properties {
            is_scratch,
            no_writes,
            no_access,
            ..
        } = *self.properties;
        if let Some(reason) = no_writes.filter(|_| span.mode.writes()) {
            return Err(Error::invalid(reason));
        }
        if let Some(error) = state.failure.as_ref().filter(|_| !borrowed) {
            return Err(error.clone());
        }
        if !borrowed && state.is_held(span, Holder::User, capture) {
            let reason = "a host guard, a `with_raw` call or an export has one of the buffers that it uses; let go of that first";
            return Err(Error::in_use(reason));
        }
        // One graph of a shared arena can be replayed while the next is captured, since neither keeps anything there.
        let is_blocked = (borrowed || !is_scratch)
            && state
                .traces
                .binding()
                .iter()
                .any(|trace| trace.forbids(span, capture));
        let reads_now = capture.is_none() && span.mode != Mode::Overwrite;
        let reason = if let Some(reason) = no_access {
            reason
        } else if is_blocked {
            "it conflicts with work in an open capture, which has not run; \
             fork this stream into the capture with `wait_stream`, or do this after the capture"
        } else if capture.is_none() && is_scratch && borrowed {
            "the buffer is a temporary of a capture; use it on the capturing stream"
        } else if reads_now
            && state
                .uninitialized
                .any(span.range(), |it| matches!(it, Awaited::OurGraph))
        {
            "the buffer was allocated in a capture and holds nothing yet; launch that graph first"
        } else {
            return Ok(());
        };
        Err(Error::capture(reason))
    }

    /// Notes an access that has no shortcut, and is operation `count` on `timeline`, which has these `further` shortcuts.
    pub(super) fn note(
        &self,
        span: Span,
        timeline: &Arc<Timeline>,
        count: u64,
        further: &mut StreamShortcuts,
    ) {
        let mut state = self.lock_and_flush_others(span, timeline.id);
        state.ledger.note(span, timeline, count);
        state.ledger.prune_if_grown();
        if span.mode == Mode::Overwrite {
            state.uninitialized.remove(span.range());
        }
        // A shortcut would also skip the check of a kernel's writes.
        if self.can_skip_checks(&state, timeline) && self.properties.no_kernel_writes.is_none() {
            let state = &mut *state;
            self.shortcuts.open(
                &mut state.owners,
                span,
                timeline,
                further,
                &mut state.ledger,
            );
        }
    }

    /// Whether no check of an access on `timeline` could fail, as a shortcut and a lease need. That of peer access always can.
    pub(super) fn can_skip_checks(&self, state: &State, timeline: &Timeline) -> bool {
        timeline.context.id == self.context.id()
            && state.holds.is_empty()
            && state.failure.is_none()
            && state.uninitialized.is_empty()
            && state.traces.binding().is_empty()
    }

    /// Every use that is not known to have finished. Nothing may be accessing the resource.
    pub(crate) fn uses(&self) -> Uses {
        self.lock_and_flush(ALL).ledger.uses(ALL)
    }

    /// The writes that are not known to have finished. The caller borrows all of it.
    #[cfg(unix)]
    pub(crate) fn writes(&self) -> Result<Uses> {
        let (span, _gate) = (Span::whole(Mode::Read), self.gate.lock(false));
        let state = self.lock_and_flush(span);
        (self.admit(&state, span, true, None)).map(|()| state.ledger.uses(span))
    }

    /// The uses of the bytes from `start` on, which the caller borrows mutably. `None` if a capture or a graph has any of those.
    pub(crate) fn uses_from(&self, start: usize) -> Option<Uses> {
        let (span, _gate) = (
            Span::new(start..usize::MAX, Mode::Write),
            self.gate.lock(true),
        );
        let state = self.lock_and_flush(span);
        let ours = (state.graphs.iter()).filter(|(_, graph)| graph.is_alive());
        let mut ends = (ours.map(|(end, _)| *end)).chain(state.traces.iter().map(Trace::end));
        (ends.all(|end| end <= start)).then(|| state.ledger.uses(span))
    }

    /// The same for one that is shared, and that others may be accessing. Also whether a capture or someone else's graph has it.
    pub(crate) fn uses_while_shared(&self) -> (Uses, bool) {
        debug_assert!(self.is_shared());
        let _gate = self.gate.lock(true);
        let state = self.lock_and_flush(ALL);
        (state.ledger.uses(ALL), !state.traces.is_empty())
    }

    /// Refuses every later replay that uses it. It must be shared.
    pub(crate) fn fail(&self, error: &Error) {
        let _gate = self.gate.lock(true);
        self.lock_and_flush(ALL).failure = Some(error.clone());
    }

    pub(crate) fn failure(&self) -> Option<Error> {
        self.state.lock().failure.clone()
    }

    /// Refuses reads of `range`, which our own capture has just allocated, until it has been overwritten.
    pub(crate) fn set_uninitialized(&self, range: Range<usize>) {
        let span = Span::new(self.open_ended(range), Mode::Write);
        (self.lock_and_flush(span)).set_uninitialized(span.range(), Awaited::OurGraph);
    }

    /// Its backing, if that is a `B`.
    pub(crate) fn backing<B: Backing>(&self) -> Option<&B> {
        (self.backing.as_deref()? as &dyn Any).downcast_ref()
    }

    /// Whether [`give_up`](Self::give_up) makes sense.
    pub(crate) fn is_plain_allocation(&self) -> bool {
        self.backing
            .as_ref()
            .is_none_or(|backing| backing.is_plain_allocation())
    }

    pub(super) fn is_open_to_peers(&self) -> bool {
        self.backing
            .as_ref()
            .is_some_and(|backing| backing.is_open_to_peers())
    }

    /// Waits for its work, and releases it on this thread.
    pub(crate) fn close(&mut self) -> Result<()> {
        let finished = self.uses().wait();
        let backing = self.backing.take_if(|_| ended(finished.clone()).is_ok());
        finished.and(backing.map_or(Ok(()), |backing| backing.close(&self.context)))
    }

    /// Leaves the memory to the caller.
    pub(crate) fn give_up(&mut self) {
        if let Some(backing) = self.backing.take() {
            backing.give_up(&self.context);
        }
    }
}

impl State {
    /// Whether `holder` has bytes that `span` conflicts with, in the capture with this id or in none.
    pub(super) fn is_held(&self, span: Span, holder: Holder, capture: Option<u64>) -> bool {
        self.holds.iter().any(|(held, record)| {
            record.holder == holder && record.capture == capture && held.conflicts_with(span)
        })
    }

    /// Makes `range` wait for a replay that is still to come. Its shortcuts must be closed.
    pub(super) fn set_uninitialized(&mut self, range: Range<usize>, awaited: Awaited) {
        self.see_replays();
        self.uninitialized.insert(range, awaited);
    }

    /// Whether an access may read bytes that wait for someone else's graph.
    pub(super) fn reads_unreplayed(&mut self, span: Span) -> bool {
        let is_foreign = |awaited: &Awaited| !matches!(awaited, Awaited::OurGraph);
        if span.mode == Mode::Overwrite || !self.uninitialized.any(span.range(), is_foreign) {
            return false;
        }
        self.see_replays();
        self.uninitialized.any(span.range(), is_foreign)
    }

    /// Takes note of other people's graphs that have run since the last look.
    pub(super) fn see_replays(&mut self) {
        for range in self.traces.iter_mut().flat_map(Trace::newly_replayed) {
            self.uninitialized.remove(range);
        }
    }
}

impl Drop for Resource {
    fn drop(&mut self) {
        let backing = self.backing.take();
        if !process::is_running() {
            return std::mem::forget(backing);
        }
        // Streams find their shortcuts by this resource's address, which another may get next.
        let state = self.state.get_mut();
        self.shortcuts
            .close(&mut state.owners, ALL, 0, &mut state.ledger);
        if let Some(backing) = backing {
            backing.release(&self.context, state.ledger.uses(ALL));
        }
    }
}
