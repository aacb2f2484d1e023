//! Stream capture, and the calls that it forbids.

use std::collections::BTreeSet;

use cuda_sys::{CUcontext, CUgraph, CUgraphNode, CUresult, CUstream, CUstreamCaptureMode};

use crate::graph::{Action, Graph};
use crate::state::State;
use crate::stream::Frontier;
use crate::table::{Refusal, Status, require};

const GLOBAL: CUstreamCaptureMode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
const RELAXED: CUstreamCaptureMode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;

pub(crate) struct Capture {
    pub context: CUcontext,
    pub graph: CUgraph,
    pub origin: CUstream,
    /// Whether any of its streams synchronises with the legacy stream.
    pub blocking: bool,
    pub invalidated: bool,
    /// Nodes that were taken out of a stream's dependencies, and so need not be joined.
    pub excused: BTreeSet<CUgraphNode>,
    members: Vec<CUstream>,
    thread: u64,
    mode: CUstreamCaptureMode,
}

impl State {
    /// Invalidates the captures that `hit` picks and, if there are any, fails with `code`.
    pub fn invalidate(&mut self, code: CUresult, hit: impl Fn(&Capture) -> bool) -> Status {
        let mut any = false;
        for capture in self.captures.values_mut().filter(|capture| hit(capture)) {
            capture.invalidated = true;
            any = true;
        }
        require(!any, code)
    }

    /// Invalidates one capture.
    pub fn lose(&mut self, capture: u64, code: CUresult) -> Refusal {
        if let Some(capture) = self.captures.get_mut(&capture) {
            capture.invalidated = true;
        }
        code.into()
    }

    /// Refuses a "potentially unsafe" call if the modes of this thread and of a capture forbid it.
    pub fn forbid_during_capture(&mut self) -> Status {
        let caller = self.caller;
        let mode = self.thread().map_or(GLOBAL, |thread| thread.capture_mode);
        self.invalidate(CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, |capture| {
            if capture.thread == caller {
                mode != RELAXED && capture.mode != RELAXED
            } else {
                mode == GLOBAL && capture.mode == GLOBAL
            }
        })
    }

    /// Refuses a call that cannot be captured if `stream` is capturing.
    pub fn forbid_capturing(&mut self, stream: CUstream) -> Status {
        match self.streams[stream]
            .capturing
            .as_ref()
            .map(|frontier| frontier.capture)
        {
            Some(id) => Err(self.lose(id, CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)),
            None => Ok(()),
        }
    }

    /// Where `stream` is in its capture, if it is capturing and the capture is intact.
    pub fn capture_frontier(&self, stream: CUstream) -> Status<Option<Frontier>> {
        let frontier = self.streams[stream].capturing.clone();
        let lost = frontier
            .as_ref()
            .is_some_and(|at| self.captures[&at.capture].invalidated);
        require(!lost, CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)?;
        Ok(frontier)
    }

    pub fn begin_capture(&mut self, stream: CUstream, mode: CUstreamCaptureMode) {
        let (id, serial) = (self.serial(), self.serial());
        let capture = Capture {
            context: self.streams[stream].context,
            graph: self.graphs.insert(Graph::new(serial)),
            origin: stream,
            blocking: false,
            invalidated: false,
            excused: BTreeSet::new(),
            members: Vec::new(),
            thread: self.caller,
            mode,
        };
        self.captures.insert(id, capture);
        self.join_capture(
            stream,
            Frontier {
                capture: id,
                nodes: Vec::new(),
            },
        );
    }

    /// Makes `stream`, which is in no other capture, depend on the nodes of `frontier`.
    pub fn join_capture(&mut self, stream: CUstream, frontier: Frontier) {
        let member = &mut self.streams[stream];
        let ours = member.capturing.get_or_insert_with(|| {
            if let Some(capture) = self.captures.get_mut(&frontier.capture) {
                capture.members.push(stream);
                capture.blocking |= member.blocking;
            }
            Frontier {
                capture: frontier.capture,
                nodes: Vec::new(),
            }
        });
        for node in frontier.nodes {
            if !ours.nodes.contains(&node) {
                ours.nodes.push(node);
            }
        }
    }

    pub fn capture_action(&mut self, stream: CUstream, action: Action) -> Status {
        let frontier = self.capture_frontier(stream)?;
        let Frontier { capture, nodes } = frontier.ok_or(CUresult::CUDA_ERROR_ILLEGAL_STATE)?;
        let green = self.green_of(stream);
        let node = self.graphs[self.captures[&capture].graph].add(action, &nodes, green)?;
        self.streams[stream].capturing = Some(Frontier {
            capture,
            nodes: vec![node],
        });
        Ok(())
    }

    pub fn end_capture(&mut self, stream: CUstream) -> Status<CUgraph> {
        let frontier = self.streams[stream].capturing.clone();
        let Frontier { capture: id, nodes } = frontier.ok_or(CUresult::CUDA_ERROR_ILLEGAL_STATE)?;
        let capture = &self.captures[&id];
        if capture.origin != stream {
            return Err(self.lose(id, CUresult::CUDA_ERROR_STREAM_CAPTURE_UNMATCHED));
        }
        let graph = capture.graph;
        let joined = |leaf| nodes.contains(&leaf) || capture.excused.contains(&leaf);
        let problem = if capture.mode != RELAXED && capture.thread != self.caller {
            Some(CUresult::CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD)
        } else if capture.invalidated {
            Some(CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
        } else if !self.graphs[graph].leaves().all(joined) {
            Some(CUresult::CUDA_ERROR_STREAM_CAPTURE_UNJOINED)
        } else {
            None
        };
        for member in self
            .captures
            .remove(&id)
            .into_iter()
            .flat_map(|capture| capture.members)
        {
            // A member may have been destroyed, and its handle given to a stream that is not one.
            if let Ok(member) = self.streams.get_mut(member) {
                member.capturing.take_if(|frontier| frontier.capture == id);
            }
        }
        match problem {
            Some(code) => self.destroy_graph(graph).and(Err(code.into())),
            None => Ok(graph),
        }
    }
}
