//! Using a whole resource again on the same stream, with no lock.
//!
//! A *shortcut* says that one timeline may read, or write, the whole resource with no wait and no check. It holds the
//! count of the latest such access, in place of the ledger. Any other access takes the resource's lock, and first closes
//! the shortcuts that it conflicts with, which moves their counts into the ledger.
//!
//! Closing one cannot race with its use. A shortcut covers the whole resource, so the two accesses conflict, and
//! conflicting accesses are kept apart by their borrows or by the gate. Readers do not conflict, so several timelines
//! can have a shortcut for reading, and threads that share a model's weights do not queue for a lock. With
//! only one, eight such threads launch about 10% more slowly.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::ledger::Ledger;
use super::span::{Mode, Span};
use super::timeline::Timeline;
use crate::runtime::locks::AtomicU64;

/// How many timelines beside the first can have a shortcut for reading. A timeline's id picks its place.
const MORE_READERS: usize = 16;

/// The part that is used with no lock.
#[derive(Default)]
#[repr(C)]
pub(super) struct Shortcuts {
    reader: Shortcut,
    writer: Shortcut,
    /// Made when a second timeline reads.
    more_readers: OnceLock<Box<[CachePadded; MORE_READERS]>>,
}

/// The part that is under the resource's lock: the timeline of each shortcut that is open.
#[derive(Default)]
pub(super) struct Owners {
    reader: Option<Arc<Timeline>>,
    writer: Option<Arc<Timeline>>,
    more_readers: Vec<Arc<Timeline>>,
}

#[derive(Default)]
struct Shortcut {
    /// A timeline's id, or zero.
    timeline: AtomicU64,
    count: AtomicU64,
}

/// On a cache line of its own, since each is written by another thread.
#[derive(Default)]
#[repr(align(64))]
struct CachePadded(Shortcut);

impl Shortcuts {
    /// Where the count goes, if the timeline with this id has a shortcut for `span`.
    #[inline(always)]
    pub(super) fn find(&self, span: Span, timeline: u64) -> Option<&AtomicU64> {
        let is_ours = |shortcut: &&Shortcut| shortcut.timeline.load(Relaxed) == timeline;
        let shortcut = match (span.is_whole(), span.mode.writes()) {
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

    /// Gives `timeline`, which has just accessed the whole resource in `mode`, the shortcuts that follow from that.
    pub(super) fn open(&self, owners: &mut Owners, mode: Mode, timeline: &Arc<Timeline>) {
        if owners.reader.is_none() {
            owners.reader = Some(self.reader.open(timeline));
        } else if self.find(Span::whole(Mode::Read), timeline.id).is_none() {
            self.more_readers.get_or_init(Box::default);
            let place = self.further_reader(timeline.id);
            let free = place.filter(|place| place.timeline.load(Relaxed) == 0);
            owners
                .more_readers
                .extend(free.map(|place| place.open(timeline)));
        }
        if mode.writes() {
            owners.writer = Some(self.writer.open(timeline));
        }
    }

    /// Closes those that conflict with an access in `mode`.
    pub(super) fn close(&self, owners: &mut Owners, mode: Mode, ledger: &mut Ledger) {
        if let Some(timeline) = owners.writer.take() {
            self.writer.close(ledger, Mode::Write, &timeline);
        }
        if mode.writes() {
            if let Some(timeline) = owners.reader.take() {
                self.reader.close(ledger, Mode::Read, &timeline);
            }
            while let Some(timeline) = owners.more_readers.pop() {
                if let Some(shortcut) = self.further_reader(timeline.id) {
                    shortcut.close(ledger, Mode::Read, &timeline);
                }
            }
        }
    }
}

impl Shortcut {
    fn open(&self, timeline: &Arc<Timeline>) -> Arc<Timeline> {
        self.count.store(0, Relaxed);
        self.timeline.store(timeline.id, Relaxed);
        Arc::clone(timeline)
    }

    /// Moves the latest access through it, if there was one, into the ledger.
    fn close(&self, ledger: &mut Ledger, mode: Mode, timeline: &Arc<Timeline>) {
        self.timeline.store(0, Relaxed);
        if let count @ 1.. = self.count.load(Relaxed) {
            ledger.note(Span::whole(mode), timeline, count);
        }
    }
}
