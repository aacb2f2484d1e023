//! Ordering inside a capture, ours or someone else's.
//!
//! Captured work does not run, so it takes no count and no mark, and leaves the ledgers alone. Each
//! resource gets a [`Trace`] instead, of the graph nodes that touched it, and conflicts become edges.

mod foreign;
mod nodes;
mod own;
mod raw_calls;
mod replays;
mod trace;

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use self::nodes::{Info, Ranks, info, set_tail};
pub(crate) use self::own::{CapturePoint, RawGraph, Recorded};
pub(super) use self::raw_calls::RawCall;
use self::raw_calls::RawCalls;
pub(super) use self::replays::Replays;
use self::trace::Step;
pub(super) use self::trace::Trace;
use super::access::{Access, Keep, Operation, targets};
use super::claim;
use super::queue::{Queue, SubmitState, is_capturing, uncapturable};
use super::resource::{Kind, Resource};
use super::submit::Obstacle;
use super::unreplayed::Awaited;
use super::uses::Uses;
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::locks::{Mutex, ThreadId, thread_id};
use crate::runtime::table::call;
use crate::sys::{CUgraph, CUgraphNode, CUstream};

pub(crate) struct Capture {
    /// The driver's id for it, which is never reused.
    id: u64,
    context: u64,
    graph: CUgraph,
    /// The thread that began it, if it is ours.
    owner: Option<ThreadId>,
    /// When we began it or first met it, in the order of the claims.
    since: u64,
    parallel: bool,
    /// In someone else's capture: whether their graph holds on to this. Nothing is recorded before it does.
    attached: Mutex<bool>,
    replays: Arc<Replays>,
    raw_calls: Arc<RawCalls>,
    /// The driver's error, if it left a node that we do not know of, and so cannot order anything after.
    lost: OnceLock<Error>,
    log: Mutex<Log>,
    /// Where its temporaries come from. This belongs to the memory layer.
    pub(crate) temporaries: OnceLock<Arc<dyn Any + Send + Sync>>,
}

#[derive(Default)]
struct Log {
    /// The resources that have a trace of this capture.
    resources: Vec<Arc<Resource>>,
    keeps: BTreeMap<usize, Keep>,
    forks: Vec<Arc<Queue>>,
    ranks: Ranks,
    /// In our own capture: where each stream was when it joined.
    began: Uses,
    /// In a parallel capture: the nodes that nothing depends on yet.
    leaves: BTreeSet<CUgraphNode>,
    /// In a parallel capture: the nodes of the latest barrier, and how many barriers there have been.
    barrier: Vec<CUgraphNode>,
    epoch: u64,
    has_barrier: bool,
}

impl Queue {
    /// The capture that this thread's work on the stream goes into.
    pub(crate) fn capture(&self) -> Result<Option<Arc<Capture>>> {
        crate::runtime::process::check()?;
        let state = self.timeline.submit.lock();
        let _current = if state.is_private() {
            None
        } else {
            Some(self.context.raw().make_current()?)
        };
        self.capture_in(&state)
    }

    /// The same, for a caller that holds the submit lock with the context current.
    #[inline(always)]
    pub(super) fn capture_in(&self, state: &SubmitState) -> Result<Option<Arc<Capture>>> {
        // SAFETY: the stream is alive, and its context is current.
        if state.capture.is_none() && (state.is_private() || !unsafe { is_capturing(self.raw) }?) {
            return Ok(None);
        }
        self.open_capture(state).map(Some)
    }

    #[cold]
    fn open_capture(&self, state: &SubmitState) -> Result<Arc<Capture>> {
        let capture = match &state.capture {
            Some(capture) => Arc::clone(capture),
            None => foreign::find_or_join(self)?,
        };
        if capture.owner.is_some_and(|owner| owner != thread_id()) {
            let reason = "another thread is capturing this stream; use another stream, or wait for the capture to end";
            return Err(Error::new(ErrorKind::Capture, reason));
        }
        Ok(capture)
    }
}

impl Capture {
    fn new(queue: &Queue, info: &Info, owner: Option<ThreadId>, parallel: bool) -> Arc<Self> {
        let (attached, replays, raw_calls, lost, log, temporaries) = Default::default();
        Arc::new(Self {
            id: info.id,
            context: queue.context.id(),
            graph: info.graph,
            owner,
            since: claim::next_number(),
            parallel,
            attached,
            replays,
            raw_calls,
            lost,
            log,
            temporaries,
        })
    }

    pub(crate) fn is_ours(&self) -> bool {
        self.owner.is_some()
    }

    /// In our own capture, the work that was on its streams before they joined it.
    pub(crate) fn began(&self) -> Uses {
        self.log.lock().began.clone()
    }

    /// In a parallel capture, a number that grows at each barrier.
    pub(crate) fn epoch(&self) -> Option<u64> {
        self.parallel.then(|| self.log.lock().epoch)
    }

    pub(super) fn begin_raw_call(&self, accesses: &[Access<'_>]) -> RawCall {
        self.raw_calls.begin(accesses)
    }

    pub(super) fn lose_track(&self, error: &Error) {
        self.lost.get_or_init(|| error.clone());
    }

    fn check_on_track(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |error| {
            Err(error.clone().explained(error.kind(), |reason| {
                format!("earlier work in the capture could not be ordered, since {reason}; capture it again")
            }))
        })
    }

    /// Captures an operation, unless something has to finish first.
    pub(super) fn record<'a>(
        &self,
        queue: &Queue,
        state: &mut SubmitState,
        operation: &Operation<'a>,
        enqueue: &mut dyn FnMut(&mut SubmitState) -> Result<()>,
    ) -> Result<Option<Obstacle<'a>>> {
        if let Some(instead) = operation.instead_of_capture {
            return Err(uncapturable(instead));
        }
        let mut log = self.log.lock();
        self.check_on_track()?;
        let (mut after, unfinished) = self.conflicts(queue, &log, operation)?;
        if !unfinished.is_empty() {
            return Ok(Some(Obstacle::Unfinished(unfinished)));
        }
        // Which buffers are unreplayed differs between captures of the same calls, and the owner may want to update one
        // graph to the other. So every graph that writes a buffer gets the node, and at the same place.
        let writes = |(_, access): (_, &Access<'_>)| access.mode.writes();
        if !self.is_ours() && operation.queues_work && targets(operation.accesses).any(writes) {
            self.replays.add_node(queue)?;
        }
        // A call nested in a raw call comes after whatever that has queued so far.
        let barrier = self.parallel && (operation.barrier || self.raw_calls.any());
        if barrier {
            after.clone_from(&log.leaves);
        } else if self.parallel && after.is_empty() {
            after.extend(&log.barrier);
        }
        // SAFETY: the stream is alive and capturing into this graph, whose nodes these are, and we hold its lock.
        unsafe {
            if barrier || (!self.parallel && !after.is_empty()) {
                let tail = info(queue.raw)?.tail;
                log.ranks.see(&tail);
                after.extend(tail);
            }
            if self.parallel || !after.is_empty() {
                set_tail(queue.raw, log.ranks.sorted(&after))?;
            }
        }
        let queued = enqueue(state);
        // SAFETY: as above.
        let tail = unsafe { info(queue.raw).or_else(|_| info(queue.raw)) }
            .map(|info| info.tail)
            .inspect_err(|error| self.lose_track(error));
        // Whatever failed, a node may have been added, so all that it could refer to is kept.
        let nodes = tail.as_deref().unwrap_or_default();
        if self.parallel {
            for node in &after {
                log.leaves.remove(node);
            }
            log.leaves.extend(nodes);
        }
        log.has_barrier |= operation.barrier;
        if barrier {
            log.barrier = nodes.to_vec();
            log.epoch += 1;
        }
        let step = Step {
            lane: queue.timeline.id,
            epoch: log.epoch,
            nodes: nodes.into(),
        };
        self.note(&mut log, operation, &step);
        queued.and(tail).map(|_| None)
    }

    /// The nodes that an operation needs edges from, and the uses that the host must wait for first.
    fn conflicts(
        &self,
        queue: &Queue,
        log: &Log,
        operation: &Operation<'_>,
    ) -> Result<(BTreeSet<CUgraphNode>, Uses)> {
        let (mut after, mut unfinished) = (BTreeSet::new(), Uses::default());
        for (resource, access) in targets(operation.accesses) {
            self.check_kind(resource.kind)?;
            self.raw_calls.admit(access)?;
            let state = resource.lock_and_flush(access.mode);
            resource.admit_in(&state, access, Some(self.id))?;
            // We do not see the replays of someone else's graph, so they cannot be made to wait.
            if !self.is_ours() {
                state
                    .ledger
                    .conflicts(access.range(), access.mode, |other| unfinished.add(other));
            }
            for trace in state.traces.iter().filter(|trace| trace.capture == self.id) {
                trace.conflicts(access, |step| {
                    let implied = if self.parallel {
                        step.epoch < log.epoch
                    } else {
                        step.lane == queue.timeline.id
                    };
                    if !implied {
                        after.extend(step.nodes.iter());
                    }
                });
            }
        }
        Ok((after, unfinished))
    }

    fn check_kind(&self, kind: Kind) -> Result<()> {
        let reason = match kind {
            Kind::Lent if self.is_ours() => {
                "a graph could outlive borrowed memory; wrap it with a release closure, or copy it first"
            }
            Kind::Pinned if !self.is_ours() => {
                "someone else is capturing the stream, and a pinned buffer's guards could not wait for their replays; \
                 copy from a slice or through a device buffer"
            }
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::Capture, reason))
    }

    fn note(&self, log: &mut Log, operation: &Operation<'_>, step: &Step) {
        log.ranks.see(&step.nodes);
        for (resource, access) in targets(operation.accesses) {
            let mut state = resource.lock_and_flush(access.mode);
            let index = state
                .traces
                .iter()
                .position(|trace| trace.capture == self.id)
                .unwrap_or_else(|| {
                    log.resources.push(Arc::clone(resource));
                    // Between replays, the arena of a graph that is launched into this one holds nothing.
                    let nested_arena = resource.kind == Kind::Scratch && !access.borrowed;
                    let binding = self.is_ours() && !nested_arena;
                    state
                        .traces
                        .push(Trace::new(self.id, binding, &self.replays));
                    state.traces.len() - 1
                });
            state.traces[index].note(access, step, self.parallel);
            if self.is_ours() {
                resource.share();
            } else if state.traces[index].allocated && operation.queues_work && access.mode.writes()
            {
                state.set_unreplayed(access.range(), Awaited::Output);
            }
        }
        if let Some(kept) = operation.keep.map(|kept| kept.keep()) {
            log.keeps
                .insert(Arc::as_ptr(&kept).cast::<()>().addr(), kept);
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
            let after = if tail.is_empty() {
                std::ptr::null()
            } else {
                tail.as_ptr()
            };
            call!(cuGraphAddChildGraphNode(
                &mut node,
                self.graph,
                after,
                tail.len(),
                child
            ))?;
            crate::runtime::failure::insist(|| set_tail(stream, vec![node]))
                .inspect_err(|error| self.lose_track(error))
        }
    }

    /// Takes this capture's traces off its resources.
    fn take_traces(&self, resources: Vec<Arc<Resource>>) -> Vec<(Arc<Resource>, Trace)> {
        let take = |resource: Arc<Resource>| {
            let mut state = resource.state.lock();
            if !state.unreplayed.is_empty() {
                state.see_replays();
            }
            let index = state
                .traces
                .iter()
                .position(|trace| trace.capture == self.id)?;
            let trace = state.traces.swap_remove(index);
            drop(state);
            Some((resource, trace))
        };
        resources.into_iter().filter_map(take).collect()
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        if crate::runtime::process::is_running() {
            foreign::unregister(self.id);
            let resources = std::mem::take(&mut self.log.get_mut().resources);
            self.take_traces(resources);
        }
    }
}
