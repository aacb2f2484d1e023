//! Using a whole resource again on the same stream, without taking the resource's lock.
//!
//! A *shortcut* says that one timeline may read, or write, the whole resource with no wait and no check. It holds the
//! count of the latest such access, in place of the ledger. Any other access takes the resource's lock, and first closes
//! the shortcuts that it conflicts with, which moves their counts into the ledger.
//!
//! Closing one cannot race with its use. A shortcut covers the whole resource, so the two accesses conflict, and
//! conflicting accesses are kept apart by their borrows or by the gate. Readers do not conflict, so any number of
//! timelines can have a shortcut for reading, and threads that share a model's weights do not queue for a lock. The
//! resource has room for the first reader's. Each further one finds its own in its [`ReadShortcuts`].

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::ledger::Ledger;
use super::read_shortcuts::{CachePadded, ReadShortcuts, Shortcut};
use super::span::{Mode, Span};
use super::timeline::Timeline;
use crate::runtime::locks::AtomicU64;

/// The part that is used with no lock.
#[derive(Default)]
pub(super) struct Shortcuts {
    reader: Shortcut,
    writer: Shortcut,
}

/// The part that is under the resource's lock: the timeline of each shortcut that is open.
#[derive(Default)]
pub(super) struct Owners {
    reader: Option<Arc<Timeline>>,
    writer: Option<Arc<Timeline>>,
    more_readers: Vec<(Arc<Timeline>, Arc<CachePadded>)>,
}

impl Shortcuts {
    /// Where the count goes, if the timeline with this id and these `more` has a shortcut for a whole access in `mode`.
    #[inline(always)]
    pub(super) fn find<'a>(
        &'a self,
        mode: Mode,
        timeline: u64,
        more: &'a ReadShortcuts,
    ) -> Option<&'a AtomicU64> {
        let is_ours = |shortcut: &&Shortcut| shortcut.timeline.load(Relaxed) == timeline;
        let shortcut = match mode.writes() {
            true => Some(&self.writer).filter(is_ours),
            false if is_ours(&&self.reader) => Some(&self.reader),
            false => self.further_reader(more).filter(is_ours),
        };
        shortcut.map(|shortcut| &shortcut.count)
    }

    #[cold]
    fn further_reader<'a>(&self, more: &'a ReadShortcuts) -> Option<&'a Shortcut> {
        more.get(std::ptr::from_ref(self).addr())
    }

    /// Gives `timeline`, which has just accessed the whole resource in `mode`, the shortcuts that follow from that.
    pub(super) fn open(
        &self,
        owners: &mut Owners,
        mode: Mode,
        timeline: &Arc<Timeline>,
        more: &mut ReadShortcuts,
        ledger: &mut Ledger,
    ) {
        if owners.reader.is_none() {
            owners.reader = Some(open(&self.reader, timeline));
        } else if self.find(Mode::Read, timeline.id, more).is_none() {
            let readers = &mut owners.more_readers;
            // Before the list grows, it loses the shortcuts that streams have let go of as they ended.
            if readers.len() == readers.capacity() {
                let ended = readers.extract_if(.., |(_, padded)| Arc::get_mut(padded).is_some());
                ended
                    .for_each(|(timeline, padded)| close(&padded.0, ledger, Mode::Read, &timeline));
                readers.reserve(readers.len());
            }
            let padded = Arc::<CachePadded>::default();
            readers.push((open(&padded.0, timeline), Arc::clone(&padded)));
            more.insert(std::ptr::from_ref(self).addr(), padded);
        }
        if mode.writes() {
            owners.writer = Some(open(&self.writer, timeline));
        }
    }

    /// Closes those that conflict with an access in `mode`.
    pub(super) fn close(&self, owners: &mut Owners, mode: Mode, ledger: &mut Ledger) {
        if let Some(timeline) = owners.writer.take() {
            close(&self.writer, ledger, Mode::Write, &timeline);
        }
        if mode.writes() {
            if let Some(timeline) = owners.reader.take() {
                close(&self.reader, ledger, Mode::Read, &timeline);
            }
            while let Some((timeline, padded)) = owners.more_readers.pop() {
                close(&padded.0, ledger, Mode::Read, &timeline);
            }
        }
    }
}

fn open(shortcut: &Shortcut, timeline: &Arc<Timeline>) -> Arc<Timeline> {
    shortcut.count.store(0, Relaxed);
    shortcut.timeline.store(timeline.id, Relaxed);
    Arc::clone(timeline)
}

/// Moves the latest access through `shortcut` into the ledger, unless there was none or it is over.
fn close(shortcut: &Shortcut, ledger: &mut Ledger, mode: Mode, timeline: &Arc<Timeline>) {
    shortcut.timeline.store(0, Relaxed);
    let count = shortcut.count.load(Relaxed);
    if !timeline.is_known_finished(count) {
        ledger.note(Span::whole(mode), timeline, count);
    }
}
