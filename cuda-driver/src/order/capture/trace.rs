//! What one capture has done to one resource.

use std::ops::Range;
use std::sync::Arc;

use super::replays::Replays;
use crate::order::access::{Access, Mode};
use crate::order::ranges::Ranges;
use crate::sys::CUgraphNode;

/// A captured operation.
#[derive(Clone)]
pub(super) struct Step {
    /// The timeline of its stream.
    pub(super) lane: u64,
    /// How many barriers came before it, itself included.
    pub(super) epoch: u64,
    /// The nodes after which it is over.
    pub(super) nodes: Arc<[CUgraphNode]>,
}

#[derive(Clone, Default)]
struct Entry {
    /// What a replay amounts to for these bytes.
    overall: Option<Mode>,
    write: Option<Step>,
    reads: Vec<Step>,
}

pub(in crate::order) struct Trace {
    pub(super) capture: u64,
    /// Whether it keeps out conflicting work. We cannot tell when someone else's capture ends, so theirs do not.
    binding: bool,
    entries: Ranges<Entry>,
    /// Whether someone else's capture has allocated in the resource.
    pub(super) allocated: bool,
    /// Only those of someone else's graph are counted.
    pub(in crate::order) replays: Arc<Replays>,
    replays_seen: u64,
}

impl Trace {
    pub(super) fn new(capture: u64, binding: bool, replays: &Arc<Replays>) -> Self {
        Self {
            capture,
            binding,
            entries: Ranges::default(),
            allocated: false,
            replays: Arc::clone(replays),
            replays_seen: 0,
        }
    }

    pub(in crate::order) fn is_binding(&self) -> bool {
        self.binding
    }

    /// Whether `access`, made in `capture` or in none, would have to come after work that has not run.
    pub(in crate::order) fn forbids(&self, access: &Access<'_>, capture: Option<u64>) -> bool {
        let conflicts = |entry: &Entry| {
            entry
                .overall
                .is_some_and(|mode| mode.conflicts_with(access.mode))
        };
        self.binding
            && capture != Some(self.capture)
            && self.entries.overlapping(access.range()).any(conflicts)
    }

    /// Visits the steps that `access` must come after.
    pub(super) fn conflicts(&self, access: &Access<'_>, mut visit: impl FnMut(&Step)) {
        for entry in self.entries.overlapping(access.range()) {
            // The reads already come after the write.
            if access.mode.writes() && !entry.reads.is_empty() {
                entry.reads.iter().for_each(&mut visit);
            } else {
                entry.write.iter().for_each(&mut visit);
            }
        }
    }

    pub(super) fn note(&mut self, access: &Access<'_>, step: &Step, parallel: bool) {
        self.entries.update(access.range(), |entry| {
            entry.overall = Some(match entry.overall {
                None => access.mode,
                Some(Mode::Read) if access.mode.writes() => Mode::Write,
                Some(first) => first,
            });
            if access.mode.writes() {
                entry.write = Some(step.clone());
                entry.reads.clear();
            } else {
                if !parallel {
                    entry.reads.retain(|read| read.lane != step.lane);
                }
                entry.reads.push(step.clone());
            }
        });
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
            .entries
            .pieces()
            .filter_map(|(range, entry)| Some((range, entry.overall?)))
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
