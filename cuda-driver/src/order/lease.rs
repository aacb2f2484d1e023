//! Replaying a graph without visiting the memory that nothing else has touched since its last replay.
//!
//! A *lease* says that one graph may repeat one of its accesses with no wait, no check and no gate. The graph's latest
//! replay then stands for that access, in place of the ledger. That is enough, since the graph's turn puts each replay
//! after the one before, and so after all that the access last had to wait for.
//!
//! Whatever conflicts with a leased access takes the resource's lock, since no shortcut is open that conflicts with a
//! lease. There it *revokes* the lease: the latest replay goes into the ledger, and the access is *due* again. Reads
//! leave a lease for reading alone, so a model's weights never come back.
//!
//! A replay is an ordinary operation on the accesses that are due. Once nothing is in their way it makes itself the
//! latest, under the [`Lessee`]'s lock, unless a lease has been revoked since it listed them: then it starts again. So
//! whoever revokes a lease either finds that replay, or is found by it.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::ledger::Ledger;
use super::span::Span;
use super::timeline::Timeline;
use super::uses::Use;
use crate::runtime::locks::{Mutex, rank};

/// A lease that was refused, or revoked before it was of any use, is not sought again for this many replays. So inputs,
/// outputs and what graphs write in turn keep their shortcuts, which cost less than a lease for each replay.
const PAUSE: u64 = 32;

/// A resource is leased to no more graphs than this, since each access with no shortcut looks at them all.
const MOST_LESSEES: usize = 64;

/// Indices into a graph's accesses, in order.
pub(super) type Indices = SmallVec<[usize; 16]>;

/// A graph, as the resources that are leased to it know it.
pub(super) struct Lessee {
    /// Of each access. Those of one resource lie together, in order, and do not overlap.
    spans: Box<[Span]>,
    state: Mutex<State, { rank::LEASES }>,
}

struct State {
    latest: Option<Use>,
    replays: u64,
    revocations: u64,
    standings: Box<[Standing]>,
    /// All that are not leased, and perhaps some that are.
    due: Vec<usize>,
}

/// Each has a number of replays.
#[derive(Clone, Copy)]
enum Standing {
    LeasedSince(u64),
    DueUntil(u64),
}

/// What a replay has to visit, for as long as no further lease is revoked.
pub(super) struct Due {
    pub(super) accesses: Indices,
    revocations: u64,
}

/// The leases on one resource. It is under the resource's lock.
#[derive(Default)]
pub(super) struct Leases(Vec<Tenancy>);

/// The leases of one graph on one resource.
struct Tenancy {
    lessee: Arc<Lessee>,
    /// All of the graph's accesses to the resource.
    accesses: Range<usize>,
    /// How many of them are leased, which is not zero.
    leased: usize,
    /// Whether any that was leased writes.
    writes: bool,
}

impl Lessee {
    pub(super) fn new(spans: Box<[Span]>) -> Arc<Self> {
        let state = Mutex::new(State {
            latest: None,
            replays: 0,
            revocations: 0,
            standings: vec![Standing::DueUntil(0); spans.len()].into(),
            due: (0..spans.len()).collect(),
        });
        Arc::new(Self { spans, state })
    }

    pub(super) fn span(&self, index: usize) -> Span {
        self.spans[index]
    }

    pub(super) fn due(&self) -> Due {
        let state = &mut *self.state.lock();
        (state.due).retain(|index| matches!(state.standings[*index], Standing::DueUntil(_)));
        state.due.sort_unstable();
        state.due.dedup();
        Due {
            accesses: Indices::from_slice(&state.due),
            revocations: state.revocations,
        }
    }

    /// Makes operation `count` on `timeline` the latest replay, and returns the accesses to seek leases for.
    /// `None`, with nothing done, if `due` is out of date.
    pub(super) fn begin_replay(
        &self,
        due: &Due,
        timeline: &Arc<Timeline>,
        count: u64,
    ) -> Option<Indices> {
        let mut state = self.state.lock();
        if state.revocations != due.revocations {
            return None;
        }
        let mut earlier = None;
        if !(state.latest.as_mut()).is_some_and(|latest| latest.advance_to(timeline, count)) {
            earlier = state.latest.replace(Use::new(timeline, count));
        }
        state.replays += 1;
        let (mut sought, now) = (Indices::new(), state.replays);
        for &index in &due.accesses {
            if let Standing::DueUntil(until) = &mut state.standings[index]
                && *until <= now
            {
                *until = now + PAUSE;
                sought.push(index);
            }
        }
        // This may be the last of its timeline, which is not dropped under this lock.
        drop(state);
        drop(earlier);
        Some(sought)
    }
}

impl Leases {
    /// Leases the access at `index`, which the latest replay has just noted, unless there are too many lessees.
    /// `accesses` gives all of the graph's to this resource.
    pub(super) fn grant(
        &mut self,
        lessee: &Arc<Lessee>,
        index: usize,
        accesses: impl FnOnce() -> Range<usize>,
    ) {
        let known = (self.0.iter()).position(|it| Arc::ptr_eq(&it.lessee, lessee));
        let tenancy = match known {
            Some(known) => &mut self.0[known],
            None if self.0.len() == MOST_LESSEES => return,
            None => {
                self.0.push(Tenancy {
                    lessee: Arc::clone(lessee),
                    accesses: accesses(),
                    leased: 0,
                    writes: false,
                });
                self.0.last_mut().expect("it has just been added")
            }
        };
        tenancy.leased += 1;
        tenancy.writes |= lessee.spans[index].mode.writes();
        let state = &mut *lessee.state.lock();
        debug_assert!(matches!(state.standings[index], Standing::DueUntil(_)));
        state.standings[index] = Standing::LeasedSince(state.replays);
    }

    /// Revokes those that conflict with `span`.
    #[inline]
    pub(super) fn revoke(&mut self, span: Span, ledger: &mut Ledger) {
        self.0.retain_mut(|tenancy| tenancy.revoke(span, ledger));
    }

    /// The same, for those of one graph alone.
    pub(super) fn revoke_from(&mut self, lessee: &Arc<Lessee>, span: Span, ledger: &mut Ledger) {
        (self.0).retain_mut(|it| !Arc::ptr_eq(&it.lessee, lessee) || it.revoke(span, ledger));
    }
}

impl Tenancy {
    /// Returns whether any lease is left.
    fn revoke(&mut self, span: Span, ledger: &mut Ledger) -> bool {
        if !self.writes && !span.mode.writes() {
            return true;
        }
        let Lessee { spans, state } = &*self.lessee;
        let Range { start, end } = self.accesses;
        let first = start + spans[start..end].partition_point(|it| it.end <= span.start);
        let mut conflicting = (first..end)
            .take_while(|index| spans[*index].start < span.end)
            .filter(|index| spans[*index].conflicts_with(span))
            .peekable();
        if conflicting.peek().is_none() {
            return true;
        }
        let (mut state, mut revoked) = (state.lock(), Indices::new());
        for index in conflicting {
            if let Standing::LeasedSince(since) = state.standings[index] {
                let pause = if since == state.replays { PAUSE } else { 0 };
                state.standings[index] = Standing::DueUntil(state.replays + pause);
                state.revocations += 1;
                state.due.push(index);
                revoked.push(index);
            }
        }
        let latest = state.latest.clone();
        drop(state);
        if let Some(latest) = latest.filter(|latest| !latest.is_known_finished()) {
            for index in &revoked {
                ledger.note(spans[*index], &latest.timeline, latest.count);
            }
        }
        self.leased -= revoked.len();
        self.leased > 0
    }
}
