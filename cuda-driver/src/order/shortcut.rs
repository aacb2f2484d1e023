//! Using the same bytes again on the same stream, without taking the resource's lock.
//!
//! A *shortcut* says that one timeline may access one span of a resource with no wait and no check. It holds the count of
//! the latest such access, in place of the ledger. An access with no shortcut takes the resource's lock, and first closes
//! those of other timelines that it conflicts with, which moves their counts into the ledger.
//!
//! Closing one cannot race with its use. The two accesses conflict, and conflicting accesses are kept apart by their
//! borrows or by the gate. Readers do not conflict, so any number of timelines can have a shortcut for reading, and
//! threads that share a model's weights do not queue for a lock. The resource has room in itself for one reader and one
//! writer of the whole. All others are [further shortcuts](super::further_shortcuts).

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::further_shortcuts::ResourceShortcuts;
use super::ledger::Ledger;
use super::span::{Mode, Span};
use super::stream_shortcuts::{Key, Shortcut, StreamShortcuts};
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
    further: ResourceShortcuts,
}

impl Shortcuts {
    /// Where the count goes, if the timeline with this id and these `further` ones has a shortcut for `span`.
    #[inline(always)]
    pub(super) fn find<'a>(
        &'a self,
        span: Span,
        timeline: u64,
        further: &'a StreamShortcuts,
    ) -> Option<&'a AtomicU64> {
        let is_ours = |shortcut: &&Shortcut| shortcut.timeline.load(Relaxed) == timeline;
        let is_plain = span.is_whole() & (span.mode != Mode::Disjoint);
        // Not a `match` on the mode, whose jump table would slow down every launch.
        let own = [&self.reader, &self.writer][usize::from(span.mode.writes())];
        let shortcut = match is_plain && is_ours(&own) {
            true => Some(own),
            false => (self.find_further(span.range(), span.mode, further)).filter(is_ours),
        };
        shortcut.map(|shortcut| &shortcut.count)
    }

    /// A `Span` would be passed in memory, and be stored there also when this is not called.
    #[inline(never)]
    fn find_further<'a>(
        &self,
        range: Range<usize>,
        mode: Mode,
        further: &'a StreamShortcuts,
    ) -> Option<&'a Shortcut> {
        further.get(self.key(Span::new(range, mode)))
    }

    #[inline]
    fn key(&self, span: Span) -> Key {
        Key(std::ptr::from_ref(self).addr(), span)
    }

    /// Gives `timeline`, which has just accessed `span` with no shortcut, those that follow from that.
    pub(super) fn open(
        &self,
        owners: &mut Owners,
        span: Span,
        timeline: &Arc<Timeline>,
        further: &mut StreamShortcuts,
        ledger: &mut Ledger,
    ) {
        if !span.is_whole() || span.mode == Mode::Disjoint {
            if further.has_seen(self.key(span)) {
                (owners.further).open(self.key(span), timeline, further, ledger);
            }
            return;
        }
        let read = Span::whole(Mode::Read);
        if self.find(read, timeline.id, further).is_none() {
            match owners.reader {
                None => owners.reader = Some(self.reader.open(timeline)),
                Some(_) => (owners.further).open(self.key(read), timeline, further, ledger),
            }
        }
        if span.mode.writes() {
            owners.writer = Some(self.writer.open(timeline));
        }
    }

    /// Closes those that conflict with `span`, but for those of the timeline with the id `spared`.
    pub(super) fn close(&self, owners: &mut Owners, span: Span, spared: u64, ledger: &mut Ledger) {
        for (shortcut, owner, mode) in [
            (&self.writer, &mut owners.writer, Mode::Write),
            (&self.reader, &mut owners.reader, Mode::Read),
        ] {
            let conflicts =
                |it: &mut Arc<Timeline>| it.id != spared && mode.conflicts_with(span.mode);
            if let Some(timeline) = owner.take_if(conflicts) {
                shortcut.close(Span::whole(mode), &timeline, ledger);
            }
        }
        owners.further.close(span, spared, ledger);
    }
}
