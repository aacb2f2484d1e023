//! Graphs, their launches, and the user objects that they keep alive.

use std::fmt::Write;
use std::sync::Arc;

use cuda_sys::{CUevent, CUgraph, CUgraphNode, CUgreenCtx, CUresult, CUstream, CUuserObject};

use crate::FindingKind;
use crate::past::Past;
use crate::queue::Origin;
use crate::state::State;
use crate::stream::Record;
use crate::table::{Handle, Status, valid};
use crate::work::{HostFunction, Work};

#[derive(Clone)]
pub(crate) enum Action {
    Work(Work),
    /// Waits for an event that is recorded outside the graph.
    Wait(CUevent),
    /// Records an event for those outside the graph.
    Record(CUevent),
    Child(Arc<[Node]>),
}

impl Action {
    /// The node's type, as the driver tells them apart.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Work(Work::Kernel(_)) => "KERNEL",
            Self::Work(Work::Copy(_)) => "MEMCPY",
            Self::Work(Work::Fill(_)) => "MEMSET",
            Self::Work(_) => "HOST",
            Self::Wait(_) => "EVENT_WAIT",
            Self::Record(_) => "EVENT_RECORD",
            Self::Child(_) => "GRAPH",
        }
    }
}

#[derive(Clone)]
pub(crate) struct Node {
    pub action: Action,
    /// Indices of earlier nodes.
    pub dependencies: Vec<usize>,
    /// The green context that it was captured in.
    pub green: Option<CUgreenCtx>,
}

pub(crate) struct Graph {
    first_handle: u64,
    /// Mixed into each node's index, since the driver's handles come in no order.
    scramble: u64,
    pub nodes: Vec<Node>,
    /// One entry for each reference that it holds.
    pub objects: Vec<CUuserObject>,
}

pub(crate) struct Executable {
    pub nodes: Arc<[Node]>,
    pub objects: Vec<CUuserObject>,
    /// Its launches so far, which the next one follows.
    pub launches: Past,
}

pub(crate) struct UserObject {
    pub destructor: HostFunction,
    pub references: u64,
    /// The launches that its destructor waits for.
    pub uses: Past,
}

impl Graph {
    pub fn new(serial: u64) -> Self {
        let first_handle = CUgraphNode::TAG << 56 | (serial & 0xffff_ffff) << 24;
        Self {
            first_handle,
            scramble: serial.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40,
            nodes: Vec::new(),
            objects: Vec::new(),
        }
    }

    pub fn handle(&self, index: usize) -> CUgraphNode {
        CUgraphNode::from_bits(self.first_handle + (index as u64 ^ self.scramble))
    }

    /// The indices of `nodes`, which must be distinct nodes of this graph.
    pub fn indices(&self, nodes: &[CUgraphNode]) -> Status<Vec<usize>> {
        let mut indices = Vec::with_capacity(nodes.len());
        for node in nodes {
            let index = (node.bits().wrapping_sub(self.first_handle) ^ self.scramble) as usize;
            valid(index < self.nodes.len() && !indices.contains(&index))?;
            indices.push(index);
        }
        Ok(indices)
    }

    pub fn add(
        &mut self,
        action: Action,
        dependencies: &[CUgraphNode],
        green: Option<CUgreenCtx>,
    ) -> Status<CUgraphNode> {
        let dependencies = self.indices(dependencies)?;
        self.nodes.push(Node {
            action,
            dependencies,
            green,
        });
        Ok(self.handle(self.nodes.len() - 1))
    }

    /// Each edge as the indices that it goes from and to.
    pub fn edges(&self) -> impl Iterator<Item = (usize, usize)> {
        let nodes = self.nodes.iter().enumerate();
        nodes.flat_map(|(to, node)| node.dependencies.iter().map(move |&from| (from, to)))
    }

    /// The nodes that nothing depends on.
    pub fn leaves(&self) -> impl Iterator<Item = CUgraphNode> {
        let mut is_leaf = vec![true; self.nodes.len()];
        self.edges().for_each(|(from, _)| is_leaf[from] = false);
        (0..is_leaf.len())
            .filter(move |&index| is_leaf[index])
            .map(|index| self.handle(index))
    }

    pub fn to_dot(&self) -> String {
        let mut dot = String::from("digraph dot {\n");
        for (index, node) in self.nodes.iter().enumerate() {
            let name = match &node.action {
                Action::Work(work) => work.kernel_name(),
                _ => None,
            };
            let label = name.as_deref().unwrap_or(node.action.kind());
            let _ = writeln!(dot, "\"node_{index}\"[label=\"{index}\\n{label}\"];");
        }
        for (from, to) in self.edges() {
            let _ = writeln!(dot, "\"node_{from}\" -> \"node_{to}\";");
        }
        dot + "}\n"
    }
}

impl State {
    pub fn destroy_graph(&mut self, graph: CUgraph) -> Status {
        let graph = self.graphs.remove(graph)?;
        self.release_objects(&graph.objects)
    }

    /// Takes another reference for each that `graph` holds.
    pub fn share_objects(&mut self, graph: CUgraph) -> Status<Vec<CUuserObject>> {
        let objects = self.graphs.get(graph)?.objects.clone();
        for &object in &objects {
            self.user_objects.get_mut(object)?.references += 1;
        }
        Ok(objects)
    }

    pub fn release_objects(&mut self, objects: &[CUuserObject]) -> Status {
        objects
            .iter()
            .try_for_each(|&object| self.release_object(object, 1))
    }

    pub fn release_object(&mut self, handle: CUuserObject, count: u64) -> Status {
        let object = self.user_objects.get_mut(handle)?;
        let left = object.references.checked_sub(count);
        object.references = left.ok_or(CUresult::CUDA_ERROR_INVALID_VALUE)?;
        if object.references == 0 {
            let UserObject {
                destructor,
                mut uses,
                ..
            } = self.user_objects.remove(handle)?;
            let origin = Origin::host("a user object's destructor");
            let op = self
                .queue
                .push(&mut uses, origin, None, Some(Work::Host(destructor)));
            self.host_work.join(&uses);
            self.destructors.push(op);
        }
        Ok(())
    }

    /// A destructor that waits for nothing any more, as a set to be run.
    pub fn take_due_destructor(&mut self) -> Option<Past> {
        let queue = &self.queue;
        self.destructors.retain(|&op| !queue.done.contains(op));
        let due = self
            .destructors
            .iter()
            .position(|&op| queue[op].before.is_within(&queue.done));
        let op = self.destructors.remove(due?);
        let mut past = queue[op].before.clone();
        past.insert(op);
        Some(past)
    }

    /// Queues `nodes` after `start`, ordered only by their edges, and returns all of it.
    pub fn enqueue_nodes(&mut self, stream: CUstream, nodes: &[Node], start: &Past) -> Past {
        let mut all = start.clone();
        let mut ends: Vec<Past> = Vec::with_capacity(nodes.len());
        for node in nodes {
            let mut past = start.clone();
            node.dependencies
                .iter()
                .for_each(|&earlier| past.join(&ends[earlier]));
            match &node.action {
                Action::Work(work) => self.enqueue(stream, &mut past, work.clone()),
                Action::Child(nodes) => past = self.enqueue_nodes(stream, nodes, &past),
                Action::Record(event) => match self.events.get(*event).map(|event| event.timed) {
                    Ok(timed) => {
                        let time = timed.then(Arc::default);
                        if let Some(time) = &time {
                            self.enqueue(stream, &mut past, Work::Stamp(Arc::clone(time)));
                        }
                        self.events[*event].record = Record::Work(past.clone(), time);
                    }
                    Err(_) => {
                        let message = "a graph records an event that has been destroyed";
                        self.report(FindingKind::StaleHandle, message.into());
                    }
                },
                Action::Wait(event) => match self.latest_record(*event) {
                    Ok(Record::Work(work, _)) => past.join(&work),
                    Ok(_) => {}
                    Err(_) => {
                        let message = "a graph waits for an event that has been destroyed";
                        self.report(FindingKind::StaleHandle, message.into());
                    }
                },
            }
            all.join(&past);
            ends.push(past);
        }
        all
    }
}
