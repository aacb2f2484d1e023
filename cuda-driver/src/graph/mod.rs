//! Graphs: captured work that is launched as one operation.

mod capture;
mod dot;
mod recording;

use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::Arc;

pub use self::recording::CaptureOptions;
use self::recording::{Recording, record};
use crate::alloc::kinds;
use crate::alloc::temporaries::Temporaries;
use crate::context::Context;
use crate::error::{Doing, Error, ErrorKind, Result};
use crate::order::{self, Operand, Operation, RawGraph, Resource, Sharing};
use crate::runtime::background::{Lane, RELEASES};
use crate::runtime::table::call;
use crate::runtime::{process, sanitizer};
use crate::stream::Stream;
use crate::sys::{self, CUgraphExec, CUresult};

/// Work from [`Stream::capture`], which can be launched any number of times for the cost of about one kernel.
///
/// It keeps alive the buffers, modules and host data that it uses. Between launches, refresh its inputs and
/// read its outputs with the ordinary calls.
#[doc(alias("CUgraph", "CUgraphExec"))]
pub struct Graph {
    exec: CUgraphExec,
    /// Taken out in `drop`, so that the background thread has the last reference.
    recording: ManuallyDrop<Arc<Recording>>,
    /// Written by each replay, which puts them in order and keeps two threads from launching at once.
    turn: Arc<Resource>,
    _sharing: Sharing,
    options: CaptureOptions,
    /// What `exec` was made from, if [a tool needs that](sanitizer::graph_to_keep).
    source: Option<Arc<RawGraph>>,
    /// Why a failed update could not be undone. `exec` may then use memory that `recording` does not declare.
    damage: Option<Error>,
    /// The captures of such updates, whose kernels and memory `exec` may still name.
    rejected: Vec<Arc<Recording>>,
}

impl Graph {
    fn instantiate(
        context: &Context,
        recording: Arc<Recording>,
        options: &CaptureOptions,
    ) -> Result<Self> {
        let _current = context.make_current_relaxed()?;
        let mut exec = CUgraphExec::default();
        // SAFETY: the graph is alive, nobody else has it yet, and `exec` is writable.
        unsafe {
            call!(cuGraphInstantiateWithFlags(
                &mut exec,
                recording.recorded.graph.handle,
                0
            ))
        }?;
        let turn = Resource::new(context, kinds::DEVICE, 0, 1, None, None);
        Ok(Self {
            exec,
            source: sanitizer::graph_to_keep(&recording.recorded.graph),
            recording: ManuallyDrop::new(recording),
            _sharing: turn.share(),
            turn,
            options: options.clone(),
            damage: None,
            rejected: Vec::new(),
        })
    }

    /// Replays the captured work on `stream`, as if the captured calls were made now.
    ///
    /// It is one operation with all their reads and writes, and is ordered against every other, on any thread.
    /// This is the one safe way in which a buffer changes without `&mut`. In a capture, it adds the work to that graph.
    /// If another thread is copying one of its buffers to or from a slice, the call may block until that copy has been made.
    ///
    /// Its cost on the host follows the buffers that other calls have conflicted on lately, not all that the graph holds.
    ///
    /// # Errors
    /// If the stream is of another context; a host guard, a `with_raw` call, an export or an open capture has bytes that the
    /// replay conflicts with; it reads the output of a graph that has not been launched; a failed
    /// [`update`](Self::update) could not be undone; or after a fault.
    #[doc(alias = "cuGraphLaunch")]
    pub fn launch(&self, stream: &Stream) -> Result<()> {
        self.try_launch(stream).doing("launch a graph")
    }

    fn try_launch(&self, stream: &Stream) -> Result<()> {
        self.check_context(stream)?;
        if let Some(error) = &self.damage {
            return Err(error.clone().explained(error.kind(), |reason| {
                format!("a failed update could not be undone, since {reason}; update it again, or capture a new graph")
            }));
        }
        if let Some(capture) = stream.queue().capture()? {
            if !capture.is_ours() && !self.recording.arenas.is_empty() {
                let reason = "someone else is capturing the stream, and their replays could not take turns with the other \
                              graphs of its arena; capture it without one";
                return Err(Error::capture(reason));
            }
            Temporaries::of(stream, &capture).nest(&self.recording.arenas)?;
            let Recording {
                recorded,
                graph_lock,
                ..
            } = &**self.recording;
            let embed = |raw| {
                let _alone = graph_lock.lock();
                // SAFETY: this is an operation in that capture, and we hold the graph's lock.
                unsafe { capture.embed(raw, recorded.graph.handle) }
                    .map_err(explain_refusal_to_nest)
            };
            let mut operands = recorded.footprint.operands();
            operands.push(Operand::KeepAlive(&*self.recording));
            operands.extend(recorded.has_untracked.then_some(Operand::Untracked));
            return stream.submit(
                Operation::new(&operands).collective(recorded.has_collective),
                embed,
            );
        }
        let recorded = &self.recording.recorded;
        // A capture that has begun since the question above would take the launch in with nothing kept, so it refuses it.
        // SAFETY: `replay` gives a live stream, and the turn keeps other launches of it out until this returns. All that the nodes use is declared and kept.
        let launch = |raw| unsafe { call!(cuGraphLaunch(self.exec, raw)) };
        (recorded.footprint).replay(stream.queue(), &self.turn, recorded.has_collective, launch)
    }

    /// Captures `body` as this graph was captured, and makes later launches replay that. Returns what `body` returned.
    ///
    /// The operations and their dependencies must be the same, while buffers, scalars and launch sizes may differ.
    /// This is cheaper than making a new graph. Launches that are already queued are not changed.
    ///
    /// In a [parallel](Stream::capture_parallel) capture, the sizes of dropped temporaries decide which are reused, and
    /// so the dependencies. Keep those whose sizes change until the capture ends.
    ///
    /// # Errors
    /// As [`Stream::capture`], and if the shape differs. The graph is then as it was. If the driver fails
    /// in the update and again in undoing it, launches are refused until an update succeeds.
    #[doc(alias = "cuGraphExecUpdate")]
    pub fn update<R, E: From<Error>>(
        &mut self,
        stream: &Stream,
        body: impl FnOnce(&Stream) -> Result<R, E>,
    ) -> Result<R, E> {
        self.check_context(stream).doing("update a graph")?;
        let (recording, value) = record(stream, &self.options, body)?;
        self.adopt(recording).doing("update a graph")?;
        Ok(value)
    }

    fn adopt(&mut self, recording: Arc<Recording>) -> Result<()> {
        let _current = self.context().make_current_relaxed()?;
        if let Err(error) = self.apply(&recording) {
            // Only for this error does the driver promise to have changed nothing.
            if error.code() != Some(CUresult::CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE) {
                let old = Arc::clone(&self.recording);
                self.damage = self.apply(&old).err();
                self.rejected
                    .extend(self.damage.is_some().then_some(recording));
            }
            return Err(error);
        }
        self.damage = None;
        self.rejected.clear();
        let old = std::mem::replace(&mut *self.recording, recording);
        old.recorded.life.cut();
        order::after(self.context(), self.turn.uses(), move || drop(old));
        Ok(())
    }

    /// Makes `exec` replay `recording`. The caller has made the context current.
    fn apply(&mut self, recording: &Recording) -> Result<()> {
        let (graph, mut outcome) = (recording.recorded.graph.handle, Default::default());
        // SAFETY: both graphs are alive and no other thread is using them, and `outcome` is writable.
        match unsafe { call!(cuGraphExecUpdate_v2(self.exec, graph, &mut outcome)) } {
            Err(error) if error.code() == Some(CUresult::CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE) => {
                let reason = |_: &str| {
                    format!(
                        "the new capture has another shape ({:?}); capture a new graph",
                        outcome.result
                    )
                };
                Err(error.explained(ErrorKind::InvalidArgument, reason))
            }
            result => result,
        }
    }

    fn check_context(&self, stream: &Stream) -> Result<()> {
        if stream.context() == self.context() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "it belongs to {:?}, and the stream to {:?}",
            self.context(),
            stream.context()
        )))
    }

    /// The context that the graph is in.
    #[must_use]
    pub fn context(&self) -> &Context {
        &self.turn.context
    }

    /// The number of kernels, copies and other nodes. A graph that was launched into this one counts as one.
    ///
    /// # Errors
    /// If the driver fails.
    #[doc(alias = "cuGraphGetNodes")]
    pub fn node_count(&self) -> Result<usize> {
        let mut count = 0;
        // SAFETY: the graph is ours alone during the call, and with no array it only writes `count`.
        self.inspect(|graph| unsafe {
            call!(cuGraphGetNodes(graph, std::ptr::null_mut(), &mut count))
        })
        .doing("count a graph's nodes")?;
        Ok(count)
    }

    /// The number of dependencies between the nodes.
    ///
    /// # Errors
    /// If the driver fails.
    #[doc(alias = "cuGraphGetEdges")]
    pub fn edge_count(&self) -> Result<usize> {
        let (mut count, none) = (0, std::ptr::null_mut());
        // SAFETY: the graph is ours alone during the call, and with no arrays it only writes `count`.
        self.inspect(|graph| unsafe { call!(cuGraphGetEdges(graph, none, none, &mut count)) })
            .doing("count a graph's edges")?;
        Ok(count)
    }

    fn inspect(&self, read: impl FnOnce(sys::CUgraph) -> Result<()>) -> Result<()> {
        let _current = self.context().make_current_relaxed()?;
        let _alone = self.recording.graph_lock.lock();
        read(self.recording.recorded.graph.handle)
    }

    /// The driver's handle, valid while this graph is. Launching it by hand is not ordered.
    #[must_use]
    pub fn as_raw(&self) -> CUgraphExec {
        self.exec
    }
}

#[cold]
fn explain_refusal_to_nest(error: Error) -> Error {
    if error.kind() != ErrorKind::Unsupported {
        return error;
    }
    error.explained(ErrorKind::Unsupported, |reason| {
        format!(
            "the driver cannot nest a graph that allocates memory or has a conditional node ({reason}); if a function in it \
             calls `cudaMallocAsync`, give that a workspace, or make its call directly in this capture"
        )
    })
}

impl Drop for Graph {
    fn drop(&mut self) {
        if !process::is_running() {
            return std::mem::forget((self.source.take(), std::mem::take(&mut self.rejected)));
        }
        // SAFETY: the field is not used again.
        let recording = unsafe { ManuallyDrop::take(&mut self.recording) };
        recording.recorded.life.cut();
        let kept = (std::mem::take(&mut self.rejected), recording);
        // The driver's graphs are not safe to destroy at the same time as what was made from them.
        let graphs = kept
            .0
            .iter()
            .chain([&kept.1])
            .map(|it| Arc::clone(&it.recorded.graph));
        let sources = Vec::from_iter(graphs.chain(self.source.take()));
        let (exec, context) = (self.exec, self.context().clone());
        order::after(self.context(), self.turn.uses(), move || {
            RELEASES.soon_on(Lane::Destroy, context.id(), move || {
                // SAFETY: the executable graph is ours, and its last replay has finished.
                let destroy = || unsafe { call!(cuGraphExecDestroy(exec)) };
                context.raw().release_or_log("a graph", destroy);
                drop(sources);
            });
            drop(kept);
        });
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph")
            .field("raw", &self.exec)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
