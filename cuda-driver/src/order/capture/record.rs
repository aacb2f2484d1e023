//! Adding an operation to a capture, with an edge from each node that it conflicts with.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::nodes::{info, set_tail};
use super::state::{Capture, Log, uncapturable};
use super::trace::{Step, Trace};
use crate::error::{Error, Result};
use crate::order::conflicts::check_reach;
use crate::order::locked::Locked;
use crate::order::operand::{Access, Operand, Operation};
use crate::order::queue::Queue;
use crate::order::registry::Registry;
use crate::order::span::{Mode, Span};
use crate::order::uninitialized::Awaited;
use crate::order::uses::Uses;
use crate::runtime::table::call;
use crate::sys::{CUgraph, CUgraphNode, CUstream};

/// What a captured operation has to come after.
#[derive(Default)]
struct Conflicts<'a> {
    /// The nodes that it needs edges from, unless others imply those.
    after: BTreeSet<CUgraphNode>,
    /// In a plain capture: the step that those are of, for each other timeline by its id.
    latest: BTreeMap<u64, Step>,
    /// The reads that are [ordered like writes](Trace::is_scattered).
    gathering: Vec<&'a Access<'a>>,
    /// The uses that the host must wait for first.
    unfinished: Uses,
}

impl Capture {
    /// Captures an operation on `stream`, which is in this capture, or returns the uses that must finish first.
    pub(in crate::order) fn record(
        &self,
        stream: &Locked<'_>,
        operation: &Operation<'_>,
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Option<Uses>> {
        if let Some(instead) = operation.instead_of_capture {
            return Err(uncapturable(instead));
        }
        let (queue, log) = (stream.queue, &mut *self.log.lock());
        self.check_on_track()?;
        let Conflicts {
            mut after,
            latest,
            gathering,
            unfinished,
        } = self.conflicts(queue, log, operation)?;
        if !unfinished.is_empty() {
            return Ok(Some(unfinished));
        }
        // Which buffers are unreplayed differs between captures of the same calls, and the owner may want to update one
        // graph to the other. So every graph that writes a buffer gets the node, and at the same place.
        if !self.is_ours()
            && operation.queues_work
            && operation.accesses().any(|it| it.mode.writes())
        {
            // SAFETY: the stream is alive and capturing, and the log's lock keeps other threads from adding the node.
            unsafe { self.replays.add_node(&queue.context, queue.raw) }?;
        }
        let is_untracked = operation
            .operands
            .iter()
            .any(|it| matches!(it, Operand::Untracked));
        log.has_untracked |= is_untracked;
        // A kernel's node runs in the partition that it was captured in.
        if let Some(green) = queue.share.as_ref().and_then(|it| it.green.as_ref()) {
            log.keeps
                .insert(Arc::as_ptr(green).addr(), Arc::clone(green) as _);
        }
        log.has_collective |= operation.is_collective;
        // An operation in the body of a raw call has to come after the nodes that the body has added, which are unknown.
        let is_barrier = self.parallel && (is_untracked || self.has_call_under_way(queue));
        if is_barrier {
            after.clone_from(&log.leaves);
        } else if self.parallel && after.is_empty() {
            after.extend(&log.barrier);
        }
        // A plain capture keeps the stream's order and adds to it. A parallel one puts the conflicts in its place.
        if is_barrier || (!self.parallel && !after.is_empty()) {
            let tail = stream.capture_info()?.tail;
            // What a raw call has added to the stream of a barrier comes after that. Of several nodes, only some need to.
            let follows = tail.len() == 1 && log.barrier_timeline == queue.timeline.id;
            let parents = if follows { &log.barrier[..] } else { &[] };
            log.ancestry.see(&tail, parents);
            after.extend(tail);
        }
        let edges = log.ancestry.last_of(&after);
        if self.parallel || !edges.is_empty() {
            // SAFETY: the stream is alive, locked and capturing into this graph, whose nodes these are.
            unsafe { set_tail(queue.raw, edges.clone()) }?;
        }
        for (other, step) in latest {
            log.awaited.insert((queue.timeline.id, other), step.number);
        }
        let queued = enqueue();
        let tail = stream
            .capture_info()
            .map(|info| info.tail)
            .inspect_err(|error| self.lose_track(error));
        // Whatever failed, a node may have been added, so all that it could refer to is kept.
        let nodes = tail.as_deref().unwrap_or_default();
        log.ancestry.see(nodes, &edges);
        if self.parallel {
            for node in &after {
                log.leaves.remove(node);
            }
            log.leaves.extend(nodes);
        }
        if is_barrier {
            log.barrier = nodes.to_vec();
            log.barrier_timeline = queue.timeline.id;
            log.epoch += 1;
        }
        let step = log.step(queue.timeline.id, nodes);
        self.note(log, operation, &step);
        for access in gathering {
            if let Some(trace) = access.resource.state.lock().traces.of(self.id) {
                trace.gather(access.span().range(), &step);
            }
        }
        queued.and(tail).map(|_| None)
    }

    fn has_call_under_way(&self, queue: &Queue) -> bool {
        let holds = Registry::of(&queue.context).shared.holds.lock();
        holds.iter().any(|hold| hold.capture == Some(self.id))
    }

    fn conflicts<'a>(
        &self,
        queue: &Queue,
        log: &Log,
        operation: &Operation<'a>,
    ) -> Result<Conflicts<'a>> {
        let (mut found, ours) = (Conflicts::default(), queue.timeline.id);
        let is_implied = |step: &Step| match self.parallel {
            true => step.epoch < log.epoch,
            false => {
                step.timeline == ours
                    || log.awaited.get(&(ours, step.timeline)) >= Some(&step.number)
            }
        };
        for access in operation.accesses() {
            let (resource, span) = (access.resource, access.span());
            check_reach(queue, operation, access)?;
            let refusal = match self.is_ours() {
                true => resource.properties.not_in_our_captures,
                false => resource.properties.not_in_foreign_captures,
            };
            if let Some(reason) = refusal {
                return Err(Error::capture(reason));
            }
            let mut state = resource.lock_and_flush(span);
            resource.admit(&state, span, access.borrowed, Some(self.id))?;
            // We do not launch someone else's graph, so we cannot make its replays wait.
            if !self.is_ours() {
                state
                    .ledger
                    .conflicts(span, |other| found.unfinished.add(other));
            }
            let Some(trace) = state.traces.of(self.id) else {
                continue;
            };
            let mut span = span;
            if trace.is_scattered(span) {
                span = Span::new(span.range(), Mode::Write);
                found.gathering.push(access);
            }
            for step in trace
                .conflicts(span, self.parallel)
                .filter(|it| !is_implied(it))
            {
                if self.parallel {
                    found.after.extend(step.nodes.iter());
                } else if found
                    .latest
                    .get(&step.timeline)
                    .is_none_or(|it| it.number < step.number)
                {
                    found.latest.insert(step.timeline, step.clone());
                }
            }
        }
        found
            .after
            .extend(found.latest.values().flat_map(|step| step.nodes.iter()));
        Ok(found)
    }

    pub(super) fn note(&self, log: &mut Log, operation: &Operation<'_>, step: &Step) {
        log.ancestry.see(&step.nodes, &[]);
        for access in operation.accesses() {
            let (resource, span) = (access.resource, access.span());
            let mut state = resource.lock_and_flush(span);
            if state.traces.of(self.id).is_none() {
                log.resources.push(Arc::clone(resource));
                log.sharings
                    .extend(self.is_ours().then(|| resource.share()));
                // Between replays, the arena of a graph that is launched into this one holds nothing.
                let is_nested_arena = resource.properties.is_scratch && !access.borrowed;
                state.traces.insert(Trace::new(
                    self.id,
                    self.is_ours() && !is_nested_arena,
                    &self.replays,
                ));
            }
            let trace = state.traces.of(self.id).expect("it has just been added");
            trace.note(span, step, self.parallel);
            if trace.has_allocated && operation.queues_work && span.mode.writes() {
                state.set_uninitialized(span.range(), Awaited::ForeignGraph);
            }
        }
        for operand in operation.operands {
            if let Operand::KeepAlive(value) = operand {
                let kept = value.keep();
                log.keeps.insert(Arc::as_ptr(&kept).addr(), kept);
            }
        }
    }

    /// Adds a copy of `child` as the stream's next node.
    ///
    /// # Safety
    /// Only for the `enqueue` of an operation in this capture. No other thread may be using `child`.
    pub(crate) unsafe fn embed(&self, stream: CUstream, child: CUgraph) -> Result<()> {
        let mut node = CUgraphNode::default();
        // SAFETY: the stream is capturing into `self.graph`, whose nodes its tail holds.
        unsafe {
            let tail = info(stream)?.tail;
            let after = tail.first().map_or(std::ptr::null(), |_| tail.as_ptr());
            call!(cuGraphAddChildGraphNode(
                &mut node,
                self.graph,
                after,
                tail.len(),
                child
            ))?;
            set_tail(stream, vec![node]).inspect_err(|error| self.lose_track(error))
        }
    }
}
