//! Memory whose uses are ordered.
//!
//! Most launches use whole buffers on the stream that used them last, and take no lock for it. A
//! *shortcut* says that one timeline may read, or write, the whole resource with no wait, and holds the
//! count of its latest such access. Any other access takes the lock and first moves the shortcuts that it
//! conflicts with into the ledger. That cannot race with their use: a shortcut is for the whole resource, so
//! conflicting accesses are kept apart by their borrows, or by the gate where there is no borrow.
//! Several timelines can have a shortcut for reading, so that threads that share weights do not queue for the lock.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};

use super::access::{Access, Mode};
use super::capture::Trace;
use super::ledger::Ledger;
use super::loan::Loans;
use super::timeline::Timeline;
use super::unreplayed::Unreplayed;
use super::uses::{Use, Uses};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::locks::{AtomicBool, AtomicU64, Condvar, Mutex};
use crate::runtime::process;
use crate::sys::CUdeviceptr;

/// What stands behind a resource.
pub(crate) trait Backing: Send + Sync {
    /// Releases it after `uses`, without blocking. Called from a drop, on any thread.
    fn release(self: Box<Self>, context: &Context, uses: Uses);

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

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Device,
    /// Device memory that must not be written.
    ReadOnly,
    /// Device memory that is only valid for a lifetime, so that our graphs cannot keep it.
    Lent,
    /// Host memory that the host may look at through a guard.
    Pinned,
    /// Host memory that nobody changes after it is filled.
    Constant,
    /// The temporaries of several graphs, which means nothing between replays.
    Scratch,
    /// Left over from a capture that failed.
    Void,
}

/// All that a launch or a replay touches comes first, on one cache line that no other resource shares.
#[repr(C, align(64))]
pub(crate) struct Resource {
    pub(crate) context: Context,
    pub(super) bytes: usize,
    pub(crate) kind: Kind,
    /// Whether it can be accessed with no borrow, in which case every operation on it takes the gate.
    shared: AtomicBool,
    pub(super) gate: Mutex<()>,
    reader: Shortcut,
    writer: Shortcut,
    /// Made when a second timeline reads.
    more_readers: OnceLock<Box<[Apart; MORE_READERS]>>,
    pub(super) state: Mutex<State>,
    pub(super) loan_returned: Condvar,
    /// Of its first byte, or zero if it has no memory.
    pub(crate) address: CUdeviceptr,
    backing: Option<Box<dyn Backing>>,
}

#[derive(Default)]
struct Shortcut {
    /// A timeline's id, or zero.
    timeline: AtomicU64,
    count: AtomicU64,
}

/// How many timelines beside the first can have a shortcut for reading. A timeline's id picks its place.
const MORE_READERS: usize = 16;

/// On a cache line of its own, since each is written by another thread.
#[derive(Default)]
#[repr(align(64))]
struct Apart(Shortcut);

pub(super) struct State {
    pub(super) ledger: Ledger,
    pub(super) loans: Loans,
    /// What open captures have done to it.
    pub(super) traces: Vec<Trace>,
    pub(super) unreplayed: Unreplayed,
    reader: Option<Arc<Timeline>>,
    writer: Option<Arc<Timeline>>,
    more_readers: Vec<Arc<Timeline>>,
}

impl Resource {
    /// A resource that is valid after `ready`.
    pub(crate) fn new(
        context: &Context,
        kind: Kind,
        address: CUdeviceptr,
        bytes: usize,
        ready: Option<Use>,
        backing: Option<Box<dyn Backing>>,
    ) -> Arc<Self> {
        let state = State {
            ledger: Ledger::new(ready),
            loans: Loans::default(),
            traces: Vec::new(),
            unreplayed: Unreplayed::default(),
            reader: None,
            writer: None,
            more_readers: Vec::new(),
        };
        Arc::new(Self {
            context: context.clone(),
            kind,
            bytes,
            shared: AtomicBool::new(false),
            reader: Shortcut::default(),
            writer: Shortcut::default(),
            more_readers: OnceLock::new(),
            gate: Mutex::default(),
            state: Mutex::new(state),
            loan_returned: Condvar::default(),
            address,
            backing,
        })
    }

    /// Allows unborrowed accesses from now on. An operation that is under way and has not seen this cannot
    /// conflict with them, because they repeat an access whose borrow the caller holds now.
    pub(crate) fn share(&self) {
        self.shared.store(true, Release);
    }

    #[inline]
    pub(super) fn is_shared(&self) -> bool {
        self.shared.load(Acquire)
    }

    /// Where the count goes, if the timeline with this id has a shortcut for `access`.
    #[inline(always)]
    pub(super) fn shortcut(&self, access: &Access<'_>, timeline: u64) -> Option<&AtomicU64> {
        let is_ours = |shortcut: &&Shortcut| shortcut.timeline.load(Relaxed) == timeline;
        let shortcut = match (access.is_whole(), access.mode.writes()) {
            (false, _) => None,
            (true, true) => Some(&self.writer).filter(is_ours),
            (true, false) if is_ours(&&self.reader) => Some(&self.reader),
            (true, false) => self.further_reader(timeline).filter(is_ours),
        };
        shortcut.map(|shortcut| &shortcut.count)
    }

    #[cold]
    fn further_reader(&self, timeline: u64) -> Option<&Shortcut> {
        Some(&self.more_readers.get()?[timeline as usize % MORE_READERS].0)
    }

    /// Whether `access` on `timeline` is known to need no wait and no check.
    #[inline]
    pub(super) fn has_shortcut(&self, access: &Access<'_>, timeline: &Timeline) -> bool {
        self.shortcut(access, timeline.id).is_some()
    }

    /// Notes an access that came after its conflicts. The caller holds the timeline's submit lock.
    #[inline]
    pub(super) fn note(&self, access: &Access<'_>, timeline: &Arc<Timeline>, count: u64) {
        match self.shortcut(access, timeline.id) {
            Some(latest) => latest.store(count, Relaxed),
            None => self.note_in_ledger(access, timeline, count),
        }
    }

    fn note_in_ledger(&self, access: &Access<'_>, timeline: &Arc<Timeline>, count: u64) {
        let mut state = self.lock_and_flush(access.mode);
        state
            .ledger
            .note(access.range(), access.mode, timeline, count);
        state.ledger.prune_if_grown();
        if access.mode == Mode::Overwrite {
            state.unreplayed.remove(access.range());
        }
        // Another context gets none, since each of its operations must be checked for peer access.
        if access.is_whole()
            && timeline.context.id == self.context.id()
            && state.loans.is_empty()
            && state.unreplayed.is_empty()
            && !state.traces.iter().any(Trace::is_binding)
        {
            if state.reader.is_none() {
                state.reader = Some(self.reader.open(timeline));
            } else if !self.has_shortcut(access, timeline) {
                self.more_readers.get_or_init(Box::default);
                let free = self
                    .further_reader(timeline.id)
                    .filter(|place| place.timeline.load(Relaxed) == 0);
                state
                    .more_readers
                    .extend(free.map(|place| place.open(timeline)));
            }
            if access.mode.writes() {
                state.writer = Some(self.writer.open(timeline));
            }
        }
    }

    /// The state, with every shortcut that conflicts with `mode` closed.
    pub(super) fn lock_and_flush(
        &self,
        mode: Mode,
    ) -> crate::runtime::locks::MutexGuard<'_, State> {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        if let Some(timeline) = state.writer.take() {
            self.writer.close(&mut state.ledger, Mode::Write, &timeline);
        }
        if mode.writes() {
            if let Some(timeline) = state.reader.take() {
                self.reader.close(&mut state.ledger, Mode::Read, &timeline);
            }
            while let Some(timeline) = state.more_readers.pop() {
                if let Some(shortcut) = self.further_reader(timeline.id) {
                    shortcut.close(&mut state.ledger, Mode::Read, &timeline);
                }
            }
        }
        guard
    }

    /// Checks an access that is about to run, outside any capture.
    pub(super) fn admit(&self, state: &State, access: &Access<'_>) -> Result<()> {
        self.admit_in(state, access, None)?;
        if self.kind == Kind::Scratch && access.borrowed {
            return Err(Error::new(
                ErrorKind::Capture,
                "the buffer is a temporary of a capture; use it on the capturing stream",
            ));
        }
        if access.mode != Mode::Overwrite && state.ledger.is_unborn(access.range()) {
            let reason = "the buffer was allocated in a capture and holds nothing yet; launch that graph first";
            return Err(Error::new(ErrorKind::Capture, reason));
        }
        Ok(())
    }

    /// Checks what holds for an access in `capture` as well as outside.
    pub(super) fn admit_in(
        &self,
        state: &State,
        access: &Access<'_>,
        capture: Option<u64>,
    ) -> Result<()> {
        match self.kind {
            Kind::ReadOnly if access.mode.writes() => Err(Error::invalid(
                "the buffer was wrapped as read-only; copy it to change it",
            )),
            Kind::Void => Err(Error::new(
                ErrorKind::Capture,
                "the buffer was allocated in a capture that failed",
            )),
            Kind::Scratch if !access.borrowed => Ok(()),
            _ if state
                .traces
                .iter()
                .any(|trace| trace.forbids(access, capture)) =>
            {
                Err(Error::new(
                    ErrorKind::Capture,
                    "it conflicts with work in an open capture, which has not run; \
                 fork this stream into the capture with `wait_stream`, or do this after the capture",
                ))
            }
            _ => Ok(()),
        }
    }

    /// Every use that is not known to have finished. Nothing may be accessing the resource.
    pub(crate) fn uses(&self) -> Uses {
        self.lock_and_flush(Mode::Write).ledger.uses()
    }

    /// Refuses reads of a range until it has been overwritten.
    pub(crate) fn set_unborn(&self, range: std::ops::Range<usize>) {
        let end = if range.end >= self.bytes {
            usize::MAX
        } else {
            range.end
        };
        self.lock_and_flush(Mode::Write)
            .ledger
            .set_unborn(range.start..end);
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

    /// Leaves the memory to the caller.
    pub(crate) fn give_up(&mut self) {
        if let Some(backing) = self.backing.take() {
            backing.give_up(&self.context);
        }
    }
}

impl Shortcut {
    /// Returns the timeline, which the state keeps until the shortcut is closed.
    fn open(&self, timeline: &Arc<Timeline>) -> Arc<Timeline> {
        self.count.store(0, Relaxed);
        self.timeline.store(timeline.id, Relaxed);
        Arc::clone(timeline)
    }

    /// Moves the latest access through it, if there was one, into the ledger.
    fn close(&self, ledger: &mut Ledger, mode: Mode, timeline: &Arc<Timeline>) {
        self.timeline.store(0, Relaxed);
        if let count @ 1.. = self.count.load(Relaxed) {
            ledger.note(0..usize::MAX, mode, timeline, count);
        }
    }
}

impl Drop for Resource {
    fn drop(&mut self) {
        match self.backing.take() {
            Some(backing) if process::is_running() => backing.release(&self.context, self.uses()),
            leaked => std::mem::forget(leaked),
        }
    }
}
