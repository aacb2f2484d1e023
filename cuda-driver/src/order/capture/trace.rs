//! What one capture has done to one resource.

use std::ops::Range;
use std::sync::Arc;

use super::foreign_replays::Replays;
use crate::order::history::History;
use crate::order::ranges::Ranges;
use crate::order::span::{Mode, Span};
use crate::sys::CUgraphNode;

/// A read [gathers](Trace::is_scattered) more ranges than this, if they have more than [`MANY_READS`] between them.
const MANY_RANGES: usize = 16;
const MANY_READS: usize = 512;

/// A captured operation.
#[derive(Clone)]
pub(super) struct Step {
    /// The id of its stream's timeline.
    pub(super) timeline: u64,
    /// Its place among the capture's steps, from one.
    pub(super) number: u64,
    /// How many barriers came before it, itself included.
    pub(super) epoch: u64,
    /// The nodes after which it is over.
    pub(super) nodes: Arc<[CUgraphNode]>,
}

pub(in crate::order) struct Trace {
    pub(super) capture: u64,
    /// Whether conflicting work outside the capture is refused, since it would have to come after work that has not run.
    /// We cannot tell when someone else's capture ends, so theirs refuse nothing.
    pub(super) is_binding: bool,
    history: History<Step>,
    /// What a replay amounts to for each byte.
    overall: Ranges<Option<Mode>>,
    /// Whether someone else's capture has allocated in the resource.
    pub(super) has_allocated: bool,
    /// Only those of someone else's graph are counted.
    pub(in crate::order) replays: Arc<Replays>,
    replays_seen: u64,
}

impl Trace {
    pub(super) fn new(capture: u64, is_binding: bool, replays: &Arc<Replays>) -> Self {
        Self {
            capture,
            is_binding,
            history: History::new(None),
            overall: Ranges::default(),
            has_allocated: false,
            replays: Arc::clone(replays),
            replays_seen: 0,
        }
    }

    /// Whether an access, made in `capture` or in none, has to be refused if this is binding.
    pub(in crate::order) fn forbids(&self, span: Span, capture: Option<u64>) -> bool {
        let modes = || self.overall.overlapping(span.range()).flatten();
        capture != Some(self.capture) && modes().any(|mode| mode.conflicts_with(span.mode))
    }

    /// The steps that an access needs edges from. A parallel capture keeps disjoint writes in order, since it drops
    /// the order of streams and the waits that the user may be relying on.
    /// The steps since the write have their edges from it, so it is left out if there are any.
    pub(super) fn conflicts(&self, span: Span, parallel: bool) -> impl Iterator<Item = &Step> {
        let is_before = move |_: &&Step| parallel && span.mode == Mode::Disjoint;
        self.history
            .0
            .overlapping(span.range())
            .flat_map(move |entry| {
                let mut since = (entry
                    .since(span.mode)
                    .chain(entry.disjoint.iter().filter(is_before)))
                .peekable();
                let write = entry.write.as_ref().filter(|_| since.peek().is_none());
                write.into_iter().chain(since)
            })
    }

    /// Whether `span` reads many ranges that have been read many times, as when each step writes one more view of a cache
    /// and reads all before it. Such a read is ordered like a write, which *gathers* the ranges into one. That costs a few
    /// edges that are not needed, and saves each later read an edge from each of the ranges.
    pub(super) fn is_scattered(&self, span: Span) -> bool {
        let entries = || self.history.0.overlapping(span.range());
        span.mode == Mode::Read
            && entries().count() > MANY_RANGES
            && entries().map(|it| it.reads.len()).sum::<usize>() > MANY_READS
    }

    /// Notes that a read, which has been noted, came after all that a write would have.
    pub(super) fn gather(&mut self, range: Range<usize>, step: &Step) {
        let write = Span::new(range, Mode::Write);
        self.history.note(write, |_| false, || step.clone());
        self.overall.simplify(|_| ());
    }

    /// The end of the last byte that it touches.
    pub(in crate::order) fn end(&self) -> usize {
        self.summary().last().map_or(0, |(range, _)| range.end)
    }

    pub(super) fn note(&mut self, span: Span, step: &Step, parallel: bool) {
        self.overall.update(span.range(), |overall| {
            *overall = Some(match *overall {
                None => span.mode,
                Some(first) if first == span.mode || first == Mode::Overwrite => first,
                Some(_) => Mode::Write,
            });
        });
        // In a parallel capture, being on the same stream implies no order between reads.
        let update = |earlier: &mut Step| {
            let is_implied = match parallel {
                true => span.mode == Mode::Disjoint,
                false => earlier.timeline == step.timeline,
            };
            is_implied.then(|| earlier.clone_from(step)).is_some()
        };
        self.history.note(span, update, || step.clone());
    }

    /// The ranges that a replay writes, if there has been one since the last call.
    pub(in crate::order) fn newly_replayed(&mut self) -> Vec<Range<usize>> {
        let seen = self.replays.seen();
        if std::mem::replace(&mut self.replays_seen, seen) == seen {
            return Vec::new();
        }
        let accesses = self.summary().into_iter();
        accesses
            .filter_map(|(range, mode)| mode.writes().then_some(range))
            .collect()
    }

    /// The accesses of a replay, in as few ranges as can be.
    pub(super) fn summary(&self) -> Vec<(Range<usize>, Mode)> {
        let mut summary: Vec<(Range<usize>, Mode)> = Vec::new();
        for (range, mode) in self
            .overall
            .pieces()
            .filter_map(|(range, mode)| Some((range, (*mode)?)))
        {
            match summary.last_mut() {
                Some((last, same)) if last.end == range.start && *same == mode => {
                    last.end = range.end
                }
                _ => summary.push((range, mode)),
            }
        }
        summary
    }
}
