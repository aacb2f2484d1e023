//! Accesses that last too long for a lock: a raw call, a long copy, a host guard or an export.
//!
//! A borrow keeps other calls from the same bytes for that time. A hold does the same for what has no borrow: replays,
//! and launches that use their module's variables.

use std::cell::Cell;
use std::sync::Arc;

use smallvec::SmallVec;

use super::hold_record::{HoldRecord, Holder, next_number};
use super::operand::{Access, Operand};
use super::queue::Queue;
use super::registry::{Registry, SharedRegistry};
use super::resource::{Resource, State};
use super::uses::Uses;
use crate::error::Result;
use crate::runtime::locks::{self, per_thread};
use crate::runtime::process;

per_thread! {
    /// How many holds this thread has made for a transfer. Those never leave their thread.
    static TRANSFERS: Cell<u32> = const { Cell::new(0) };
}

/// Ends when dropped.
pub(crate) struct Hold {
    record: HoldRecord,
    /// Whether it counts in this thread's [`TRANSFERS`].
    is_counted: bool,
    listed_in: Option<Arc<SharedRegistry>>,
    resources: SmallVec<[Arc<Resource>; 4]>,
}

impl Hold {
    fn new(holder: Holder) -> Self {
        let is_counted = holder == Holder::Transfer;
        if is_counted {
            TRANSFERS.with(|count| count.set(count.get() + 1));
        }
        let record = HoldRecord {
            number: next_number(),
            holder,
            stream: None,
            capture: None,
        };
        Self {
            record,
            is_counted,
            listed_in: None,
            resources: SmallVec::new(),
        }
    }

    /// Holds memory for the host, which may touch it once the returned uses have finished.
    pub(crate) fn for_host(operands: &[Operand<'_>], holder: Holder) -> Result<(Self, Uses)> {
        process::check()?;
        if holder == Holder::Transfer {
            operands
                .iter()
                .filter_map(Operand::access)
                .for_each(|access| wait_until_clear(access, None));
        }
        let (mut hold, mut uses) = (Self::new(holder), Uses::default());
        for access in operands.iter().filter_map(Operand::access) {
            let _gate = access.resource.gate.lock(access.mode.writes());
            let mut state = access.resource.lock_and_flush(access.span());
            access
                .resource
                .admit(&state, access.span(), access.borrowed, None)?;
            state.ledger.conflicts(access.span(), |one| uses.add(one));
            hold.add(access, &mut state);
        }
        Ok((hold, uses))
    }

    /// Keeps our captures from beginning on `queue` from now on. The caller then asks whether one has begun already.
    pub(super) fn for_call(queue: &Queue, holder: Holder) -> Self {
        let (mut hold, registry) = (Self::new(holder), &Registry::of(&queue.context).shared);
        hold.record.stream = Some(queue.caller());
        registry.holds.lock().push(hold.record);
        hold.listed_in = Some(Arc::clone(registry));
        hold
    }

    /// Keeps an operation's place on the bytes that it is waiting for.
    pub(super) fn for_waiting() -> Self {
        Self::new(Holder::Waiting)
    }

    /// Notes that the call's work goes into the capture with this id.
    pub(super) fn set_capture(&mut self, id: u64) {
        self.record.capture = Some(id);
        if let Some(registry) = &self.listed_in {
            let mut holds = registry.holds.lock();
            let ours = holds
                .iter_mut()
                .filter(|listed| listed.number == self.record.number);
            ours.for_each(|listed| *listed = self.record);
        }
    }

    /// Holds the bytes of `access` too. `state` is that of its resource, whose gate must be held if it is shared.
    pub(super) fn add(&mut self, access: &Access<'_>, state: &mut State) {
        state.holds.push((access.span(), self.record));
        self.resources.push(Arc::clone(access.resource));
    }
}

/// Whether `access` has to wait for a hold on its resource, whose state this is. `place` is its operation's own.
pub(super) fn is_in_the_way(state: &State, access: &Access<'_>, place: Option<&Hold>) -> bool {
    is_behind_a_hold(
        state,
        access,
        place.map_or(u64::MAX, |place| place.record.number),
    )
}

/// The same, for an operation that has been waiting since the number `ours`.
fn is_behind_a_hold(state: &State, access: &Access<'_>, ours: u64) -> bool {
    let mut conflicting = state
        .holds
        .iter()
        .filter(|(span, _)| span.conflicts_with(access.span()));
    conflicting.any(|(_, record)| match record.holder {
        Holder::Transfer => !access.borrowed,
        // The earlier operation may be waiting for the copy that this access is part of.
        Holder::Waiting => record.number < ours && TRANSFERS.with(Cell::get) == 0,
        Holder::User | Holder::Batch => false,
    })
}

/// Blocks until no hold [is in the way](is_in_the_way).
pub(super) fn wait_until_clear(access: &Access<'_>, place: Option<&Hold>) {
    locks::assert_unlocked("waiting for a hold");
    let mut state = access.resource.state.lock();
    let ours = place.map_or_else(next_number, |place| place.record.number);
    while is_behind_a_hold(&state, access, ours) {
        state = state.wait_with(|state| access.resource.hold_ended.wait(state));
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if self.is_counted {
            TRANSFERS.with(|count| count.set(count.get() - 1));
        }
        if !process::is_running() {
            return;
        }
        let is_other = |record: &HoldRecord| record.number != self.record.number;
        for resource in &self.resources {
            resource
                .state
                .lock()
                .holds
                .retain(|(_, record)| is_other(record));
            if self.record.holder == Holder::Waiting
                || self.record.holder == Holder::Transfer && resource.is_shared()
            {
                resource.hold_ended.notify_all();
            }
        }
        if let Some(registry) = &self.listed_in {
            registry.holds.lock().retain(is_other);
        }
    }
}

/// The end of an export, whose consumer has let go but may have work left.
#[cfg(feature = "dlpack")]
impl Hold {
    /// Changes what a replay that conflicts with the hold does.
    pub(crate) fn set_holder(&mut self, holder: Holder) {
        self.record.holder = holder;
        for resource in &self.resources {
            for (_, record) in &mut resource.state.lock().holds {
                if record.number == self.record.number {
                    record.holder = holder;
                }
            }
            resource.hold_ended.notify_all();
        }
    }

    /// Notes the held accesses as made by `last`, which comes after `earlier`, so that the hold is no longer needed.
    ///
    /// A write takes the place of all that it conflicts with. If `last` may not come after some of that, which takes
    /// a use of the bytes while they were held, this returns false and the hold has to stay until `last` has finished.
    pub(crate) fn pass_to(&self, last: &super::Use, earlier: &super::Use) -> bool {
        self.resources.iter().all(|resource| {
            // The hold has kept every shortcut closed that conflicts with it.
            let state = &mut *resource.state.lock();
            let holds = state.holds.iter();
            let mut ours = holds.filter(|(_, record)| record.number == self.record.number);
            ours.all(|&(span, _)| {
                let mut is_behind_all = true;
                if span.mode.writes() {
                    state.ledger.conflicts(span, |other| {
                        is_behind_all &= other.is_known_finished()
                            || other.timeline.id == earlier.timeline.id
                                && other.count <= earlier.count;
                    });
                }
                if is_behind_all {
                    state.ledger.note(span, &last.timeline, last.count);
                    state.ledger.prune_if_grown();
                }
                is_behind_all
            })
        })
    }
}
