//! What we know of one capture.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock, Weak};

use super::ancestry::Ancestry;
use super::foreign_replays::Replays;
use super::nodes::Info;
use super::trace::{Step, Trace};
use crate::error::{Error, Result};
use crate::order::hold_record::next_number;
use crate::order::lifeline::Life;
use crate::order::operand::Operand;
use crate::order::queue::Queue;
use crate::order::resource::{Resource, Sharing};
use crate::order::uses::Uses;
use crate::runtime::locks::{LeafMutex, Mutex, ThreadId, rank, thread};
use crate::runtime::process;
use crate::sys::{CUgraph, CUgraphNode};

/// Every capture that we have recorded into, by the driver's id.
static CAPTURES: LeafMutex<BTreeMap<u64, Weak<Capture>>> = LeafMutex::new(BTreeMap::new());

pub(crate) struct Capture {
    /// The driver's id for it, which is never reused.
    pub(in crate::order) id: u64,
    pub(super) context: u64,
    pub(super) graph: CUgraph,
    /// The thread that began it, if it is ours.
    owner: Option<ThreadId>,
    /// When we began it or first met it, among the numbers of the holds.
    pub(super) since: u64,
    pub(super) parallel: bool,
    /// In someone else's capture: whether their graph holds on to this. Nothing is recorded before it does.
    pub(super) attached: Mutex<bool, { rank::DRIVER_OBJECT }>,
    pub(super) replays: Arc<Replays>,
    /// The driver's error, if it left a node that we do not know of, and so cannot order anything after.
    lost: OnceLock<Error>,
    pub(super) log: Mutex<Log, { rank::CAPTURE }>,
    pub(super) life: Life,
    /// Where its temporaries come from. Only `alloc` knows the type.
    pub(crate) temporaries: OnceLock<Arc<dyn Any + Send + Sync>>,
}

#[derive(Default)]
pub(super) struct Log {
    /// The resources that have a trace of this capture.
    pub(super) resources: Vec<Arc<Resource>>,
    /// What its operations want kept alive, by address.
    pub(super) keeps: BTreeMap<usize, Arc<dyn Any + Send + Sync>>,
    /// In our own capture, whose graph will use them with no borrow.
    pub(super) sharings: Vec<Sharing>,
    pub(super) forks: Vec<Arc<Queue>>,
    pub(super) ancestry: Ancestry,
    /// In our own capture: where each stream was when it joined.
    pub(super) began: Uses,
    /// Whether any operation had an untracked operand.
    pub(super) has_untracked: bool,
    pub(super) has_collective: bool,
    /// How many steps there have been.
    pub(super) steps: u64,
    /// In a plain capture, by the ids of two timelines: the latest step of the second that the first has an edge from.
    pub(super) awaited: BTreeMap<(u64, u64), u64>,
    /// In a parallel capture: the nodes that nothing depends on yet.
    pub(super) leaves: BTreeSet<CUgraphNode>,
    /// In a parallel capture, such an operation is a *barrier*: it comes after all before it, and before all after it.
    /// These are the nodes of the latest.
    pub(super) barrier: Vec<CUgraphNode>,
    /// The id of the timeline that it was on.
    pub(super) barrier_timeline: u64,
    /// How many barriers there have been.
    pub(super) epoch: u64,
}

impl Log {
    /// The next step, which is on the timeline with this id and is over after `nodes`.
    pub(super) fn step(&mut self, timeline: u64, nodes: &[CUgraphNode]) -> Step {
        self.steps += 1;
        Step {
            timeline,
            number: self.steps,
            epoch: self.epoch,
            nodes: nodes.into(),
        }
    }
}

impl Capture {
    pub(super) fn find(id: u64) -> Option<Arc<Self>> {
        CAPTURES.lock().get(&id).and_then(Weak::upgrade)
    }

    /// The capture that `info` describes, which is made if it is new. Two threads may meet someone else's at once.
    pub(super) fn find_or_create(
        context: u64,
        info: &Info,
        owner: Option<ThreadId>,
        parallel: bool,
    ) -> Arc<Self> {
        let mut captures = CAPTURES.lock();
        let listed = captures.entry(info.id).or_default();
        listed.upgrade().unwrap_or_else(|| {
            let (attached, replays, lost, log, life, temporaries) = Default::default();
            let (id, graph, since) = (info.id, info.graph, next_number());
            let new = Arc::new(Self {
                id,
                context,
                graph,
                owner,
                since,
                parallel,
                attached,
                replays,
                lost,
                log,
                life,
                temporaries,
            });
            *listed = Arc::downgrade(&new);
            new
        })
    }

    pub(crate) fn is_ours(&self) -> bool {
        self.owner.is_some()
    }

    /// Whether it is ours, and was begun by another thread than this.
    pub(super) fn is_of_another_thread(&self) -> bool {
        self.owner
            .is_some_and(|owner| owner != thread::current().id())
    }

    /// In a parallel capture, a number that grows at each barrier.
    pub(crate) fn epoch(&self) -> Option<u64> {
        self.parallel.then(|| self.log.lock().epoch)
    }

    pub(in crate::order) fn lose_track(&self, error: &Error) {
        self.lost.get_or_init(|| error.clone());
    }

    pub(super) fn check_on_track(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |error| {
            Err(error.clone().explained(error.kind(), |reason| {
                format!("earlier work in the capture could not be ordered, since {reason}; capture it again")
            }))
        })
    }

    /// Notes that someone else's capture has just allocated in `resource`, where what it writes is then uninitialized.
    pub(crate) fn note_allocation(&self, resource: &Resource) {
        if let Some(trace) = resource.state.lock().traces.of(self.id) {
            trace.has_allocated = true;
        }
    }

    /// Whether this is someone else's capture, and has allocated the memory of `operand`.
    pub(crate) fn has_allocated(&self, operand: Operand<'_>) -> bool {
        operand.access().is_some_and(|access| {
            let traces = &mut access.resource.state.lock().traces;
            traces.of(self.id).is_some_and(|trace| trace.has_allocated)
        })
    }

    /// Takes this capture's traces off its resources.
    pub(super) fn take_traces(&self, resources: Vec<Arc<Resource>>) -> Vec<(Arc<Resource>, Trace)> {
        let take = |resource: Arc<Resource>| {
            let mut state = resource.state.lock();
            if !state.uninitialized.is_empty() {
                state.see_replays();
            }
            let trace = state.traces.remove(self.id)?;
            if self.is_ours() && resource.properties.can_shrink {
                state.graphs.retain(|(_, graph)| graph.is_alive());
                state.graphs.push((trace.end(), self.life.line()));
            }
            drop(state);
            Some((resource, trace))
        };
        resources.into_iter().filter_map(take).collect()
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        if process::is_running() {
            let mut captures = CAPTURES.lock();
            if captures
                .get(&self.id)
                .is_some_and(|listed| listed.strong_count() == 0)
            {
                captures.remove(&self.id);
            }
            drop(captures);
            let resources = std::mem::take(&mut self.log.get_mut().resources);
            self.take_traces(resources);
        }
    }
}

#[cold]
pub(in crate::order) fn uncapturable(instead: &str) -> Error {
    Error::capture(format!(
        "the stream is being captured, and a graph cannot hold this; {instead}"
    ))
}
