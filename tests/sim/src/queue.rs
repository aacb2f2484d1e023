//! The recent operations, and the race detector that compares them.
//!
//! An operation's accesses are known only once it has run, so each pair is compared when the
//! second of the two finishes. The host's own accesses are operations too, which finish at once.

use std::collections::VecDeque;
use std::fmt;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use crate::FindingKind;
use crate::access::{Accesses, Footprint, Span};
use crate::past::{OpId, Past};
use crate::state::State;
use crate::work::Work;

/// Where an operation came from, for messages.
#[derive(Clone, Debug)]
pub(crate) struct Origin {
    pub call: &'static str,
    pub kernel: Option<Arc<str>>,
    /// The id of its stream, if it has one.
    pub stream: Option<u64>,
    /// Whether it gives memory or a module back to the system, on the host.
    pub releases: bool,
}

impl Origin {
    pub fn host(call: &'static str) -> Self {
        Self {
            call,
            kernel: None,
            stream: None,
            releases: false,
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.call)?;
        if let Some(kernel) = &self.kernel {
            write!(f, " of `{kernel}`")?;
        }
        self.stream
            .map_or(Ok(()), |id| write!(f, " on stream {id}"))
    }
}

pub(crate) struct Op {
    pub origin: Origin,
    pub device: Option<usize>,
    /// Everything that it must follow.
    pub before: Past,
    /// Taken when it starts.
    pub work: Option<Work>,
    pub accesses: Accesses,
    /// In virtual nanoseconds: when it was queued, and later when it finished.
    pub time: u64,
    /// What the host knew when it was queued. Nothing older can race with it.
    known_floor: OpId,
}

#[derive(Default)]
pub(crate) struct Queue {
    ops: VecDeque<Op>,
    /// One for each of `ops`, kept apart because the detector scans them.
    footprints: VecDeque<Footprint>,
    first: OpId,
    /// What has run.
    pub done: Past,
    /// What the host has learnt to be done, which everything queued from now on follows. The
    /// simulator cannot see threads synchronise, so what one thread learns they all know.
    pub known: Past,
    /// In virtual nanoseconds.
    pub host_time: u64,
}

impl Queue {
    pub fn next_id(&self) -> OpId {
        self.first + self.ops.len() as u64
    }

    /// Queues `work` after `past`, and adds it to `past`.
    pub fn push(
        &mut self,
        past: &mut Past,
        origin: Origin,
        device: Option<usize>,
        work: Option<Work>,
    ) -> OpId {
        let id = self.next_id();
        past.join(&self.known);
        self.ops.push_back(Op {
            origin,
            device,
            before: past.clone(),
            work,
            accesses: Accesses::default(),
            time: self.host_time,
            known_floor: self.known.floor(),
        });
        self.footprints.push_back(Footprint::default());
        past.insert(id);
        id
    }

    pub fn get(&self, id: OpId) -> Option<&Op> {
        self.ops.get(id.checked_sub(self.first)? as usize)
    }

    /// When the last of `past` finished, or zero if the host's time already includes them all.
    pub fn finish_time(&self, past: &Past, floor: OpId) -> u64 {
        let (mut seen, mut time) = (Past::below(floor), 0);
        while let Some(id) = past.newest_without(&seen) {
            time = time.max(self[id].time);
            seen.join(&self[id].before);
            seen.insert(id);
        }
        time
    }

    /// When operation `id`, whose predecessors have finished, can start.
    pub fn start_time(&self, id: OpId) -> u64 {
        let op = &self[id];
        op.time.max(self.finish_time(&op.before, op.known_floor))
    }

    /// Notes that the host has seen `past` finish, and forgets what can no longer race.
    pub fn learn(&mut self, past: &Past) {
        self.host_time = self
            .host_time
            .max(self.finish_time(past, self.known.floor()));
        self.known.join(past);
        let oldest_unfinished = self.get(self.done.floor());
        let keep = oldest_unfinished.map_or(self.known.floor(), |op| op.known_floor);
        self.ops.drain(..(keep - self.first) as usize);
        self.footprints.drain(..(keep - self.first) as usize);
        self.first = keep;
    }
}

impl Index<OpId> for Queue {
    type Output = Op;

    fn index(&self, id: OpId) -> &Op {
        &self.ops[(id - self.first) as usize]
    }
}

impl IndexMut<OpId> for Queue {
    fn index_mut(&mut self, id: OpId) -> &mut Op {
        &mut self.ops[(id - self.first) as usize]
    }
}

impl State {
    /// Marks operation `id` as done and reports its first race with one that is done already.
    pub fn complete(&mut self, id: OpId) {
        let (footprint, first) = (self.queue[id].accesses.seal(), self.queue.first);
        self.queue.footprints[(id - first) as usize] = footprint;
        let (queue, op) = (&self.queue, &self.queue[id]);
        let mut suspects = queue
            .done
            .without(&op.before)
            .filter(|other| footprint.may_conflict(queue.footprints[(other - first) as usize]));
        let race = suspects.find_map(|other_id| {
            let other = &queue[other_id];
            let (Span { start, end, .. }, ours, theirs) = op.accesses.conflict(&other.accesses)?;
            let released = op.origin.releases || other.origin.releases;
            let kind = if released {
                FindingKind::ReleasedInUse
            } else {
                FindingKind::Race
            };
            let message = format!(
                "operation {id} ({}) {ours} {start:#x}..{end:#x}, which operation {other_id} ({}) \
                 {theirs}, and nothing orders the two",
                op.origin, other.origin,
            );
            Some((kind, message))
        });
        drop(suspects);
        if let Some((kind, message)) = race {
            self.report(kind, message);
        }
        self.queue.done.insert(id);
    }

    /// Records accesses that the host makes now.
    pub fn touch_from_host(&mut self, origin: Origin, accesses: Accesses) {
        let mut past = Past::default();
        let id = self.queue.push(&mut past, origin, None, None);
        self.queue[id].accesses = accesses;
        self.complete(id);
        self.queue.learn(&past);
    }

    /// Records that the current call takes `span` away, so that unfinished work on it is reported.
    pub fn release_from_host(&mut self, span: Span) {
        let origin = Origin {
            releases: true,
            ..Origin::host(self.call)
        };
        self.touch_from_host(origin, Accesses::of(span, true));
    }
}
