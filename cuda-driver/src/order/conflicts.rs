//! Finding what an operation has to wait for, and noting it for those that follow. The gates are held meanwhile.

use super::hold::{self, Hold};
use super::locked::Uncaptured;
use super::operand::{Access, Operation};
use super::peers;
use super::queue::Queue;
use super::stream_shortcuts::StreamShortcuts;
use super::submit_state::SubmitState;
use super::timeline::Cover;
use super::uses::{Use, Uses};
use crate::error::{Error, Result};
use crate::runtime::locks::AtomicU64;

/// What has to happen, with no lock held, before an operation is tried again.
pub(super) enum Obstacle<'a> {
    /// One of our copies holds these bytes, or an earlier operation is waiting its turn for them.
    Held(&'a Access<'a>),
    /// It conflicts with work that has no mark yet. That work may not even have been queued yet.
    Unmarked(Use),
    /// It goes into someone else's graph, whose replays cannot be made to wait for these.
    Unfinished(Uses),
    /// It reads bytes that no replay of someone else's graph has been seen to write.
    Unreplayed,
}

/// Where the count of `access` goes, if the timeline with this id and these `further` ones has a shortcut for it.
#[inline(always)]
pub(super) fn shortcut<'a>(
    access: &Access<'a>,
    timeline: u64,
    further: &'a StreamShortcuts,
) -> Option<&'a AtomicU64> {
    access
        .resource
        .shortcuts
        .find(access.span(), timeline, further)
}

/// Refuses memory that this kind of operation can never use in this way.
pub(super) fn check_reach(
    queue: &Queue,
    operation: &Operation<'_>,
    access: &Access<'_>,
) -> Result<()> {
    let resource = access.resource;
    let is_output = operation.is_kernel && access.borrowed && access.mode.writes();
    if is_output && let Some(reason) = resource.properties.no_kernel_writes {
        return Err(Error::invalid(reason));
    }
    match operation.any_context || resource.context == queue.context {
        true => Ok(()),
        false => peers::check(&queue.context, access),
    }
}

/// Checks each access, and plans the waits for the work on other streams that it conflicts with.
///
/// An operation that meets an obstacle on shared bytes keeps its `place` there. Otherwise a thread that uses them
/// without a pause would be in the way again each time.
pub(super) fn plan<'a>(
    stream: &mut Uncaptured<'_, '_>,
    operation: &Operation<'a>,
    place: &mut Option<Hold>,
) -> Result<Option<Obstacle<'a>>> {
    let (queue, mut conflicts) = (stream.queue, Uses::default());
    for access in operation.accesses() {
        if shortcut(access, queue.timeline.id, &stream.state.shortcuts).is_some() {
            continue;
        }
        check_reach(queue, operation, access)?;
        let (resource, span) = (access.resource, access.span());
        let mut state = resource.lock_and_flush_others(span, queue.timeline.id);
        resource.admit(&state, span, access.borrowed, None)?;
        if !operation.admits_unreplayed && state.reads_unreplayed(span) {
            return Ok(Some(Obstacle::Unreplayed));
        }
        let mut obstacle =
            hold::is_in_the_way(&state, access, place.as_ref()).then_some(Obstacle::Held(access));
        state.ledger.conflicts(span, |other| {
            let (timeline, count) = (&other.timeline, other.count);
            if queue.precedes_next(other)
                || other.is_known_finished()
                || stream.state.has_waited_for(timeline.id, count)
            {
                return;
            }
            timeline.start_marking_all();
            match timeline.cover(count) {
                Cover::Unmarked if obstacle.is_none() => {
                    obstacle = Some(Obstacle::Unmarked(other.clone()))
                }
                Cover::Mark(mark) if mark.count > count => {
                    timeline.note_lacking_mark();
                    conflicts.add(other);
                }
                _ => conflicts.add(other),
            }
        });
        if obstacle.is_some() {
            if resource.is_shared() {
                place
                    .get_or_insert_with(Hold::for_waiting)
                    .add(access, &mut state);
            }
            return Ok(obstacle);
        }
    }
    for other in conflicts.iter() {
        let is_marked = stream.plan_wait(other);
        debug_assert!(
            is_marked,
            "work that has had a mark keeps one until it has finished"
        );
    }
    Ok(None)
}

/// Notes the accesses of the operation that the stream will count next, and returns that count.
pub(super) fn note(queue: &Queue, state: &mut SubmitState, operation: &Operation<'_>) -> u64 {
    let (timeline, count) = (&queue.timeline, queue.timeline.count() + 1);
    for access in operation.accesses() {
        match shortcut(access, timeline.id, &state.shortcuts) {
            Some(latest) => latest.store(count, std::sync::atomic::Ordering::Relaxed),
            None => access
                .resource
                .note(access.span(), timeline, count, &mut state.shortcuts),
        }
    }
    count
}
