//! The steps that capture and replay.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use cuda_driver::sys::{CUdeviceptr, CUgraph, CUgraphExec, CUstreamCaptureMode};
use cuda_driver::{CaptureOptions, Error, Graph};

use super::claims::Claims;
use super::host::{raw, with_context};
use super::machine::{Call, Identity, Lane, Machine};
use super::model::{self, Effect, Mode, Span};
use super::program::{Body, Capturing, Ending, Part};
use super::{Check, Trouble};

/// The model of a capture in progress.
#[derive(Default)]
pub struct OpenCapture {
    pub ours: bool,
    /// The origin, and the streams that were forked into it.
    pub members: Vec<Lane>,
    pub effects: Vec<Effect>,
    pub claims: Claims,
    /// The model's memories that were allocated in it.
    pub allocated: Vec<usize>,
    /// Memory that the host began to fill with a value on the origin, just before the capture.
    pub prepared: Option<(CUdeviceptr, u32)>,
    arena: Option<usize>,
    /// The shared arenas of the graphs that were launched into it.
    nested_arenas: Vec<usize>,
    has_nested: bool,
}

pub struct Captured {
    graph: Graph,
    device: usize,
    how: Capturing,
    body: Body,
    replay: Replay,
}

/// What a replay does, and the shared arenas that it uses.
struct Replay {
    effects: Vec<Effect>,
    arenas: Vec<usize>,
}

/// Why a capture gave no graph.
enum Stop {
    Library(Error),
    OnPurpose,
    Mismatch(String),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Library(error)
    }
}

type Recorder<'a> = &'a mut dyn FnMut() -> Result<(), Stop>;

impl Machine<'_> {
    pub fn capture(&mut self, lane: &Lane, how: Capturing, body: &Body) -> Check {
        let mut options = CaptureOptions::new().parallel(how.parallel);
        if let Some(arena) = how.arena {
            options = options.arena(&self.arenas[lane.device][arena]);
        }
        let call = Call {
            invalid: lane.identity == Identity::Legacy,
            ..Call::default()
        };
        let capture = |body: Recorder<'_>| Ok(lane.stream.capture_with(&options, |_| body())?.0);
        if let Some((graph, replay)) = self.record(lane, call, how, body, capture)? {
            let (device, body) = (lane.device, body.clone());
            self.graphs[how.graph] = Some(Captured {
                graph,
                device,
                how,
                body,
                replay,
            });
        }
        Ok(())
    }

    pub fn update(&mut self, lane: &Lane, slot: usize) -> Option<Check> {
        let mut old = self.graphs[slot].take()?;
        // The steps may come out with another shape.
        let call = Call {
            doubtful: true,
            ..Call::default()
        };
        let update = |body: Recorder<'_>| old.graph.update(&lane.stream, |_| body());
        self.updated.clone_from(&old.replay.effects);
        let updated = self
            .record(lane, call, old.how, &old.body, update)
            .map(|updated| {
                if let Some(((), replay)) = updated {
                    self.tally.updates += 1;
                    old.replay = replay;
                }
            });
        self.updated.clear();
        self.graphs[slot] = Some(old);
        Some(updated)
    }

    /// Whether one of our graphs, or the open capture, uses any of `span`.
    pub fn graphs_use(&self, span: Span) -> bool {
        let finished = self
            .graphs
            .iter()
            .flatten()
            .map(|graph| &graph.replay.effects);
        let open = self.open.iter().map(|open| &open.effects);
        (finished.chain(open).chain([&self.updated]))
            .any(|effects| model::accesses(effects).any(|(used, _)| used.overlaps(span)))
    }

    /// Has `capture` run the steps. Returns its value, and the model of the graph.
    fn record<T>(
        &mut self,
        lane: &Lane,
        call: Call<'_>,
        how: Capturing,
        body: &Body,
        capture: impl FnOnce(Recorder<'_>) -> Result<T, Stop>,
    ) -> Check<Option<(T, Replay)>> {
        self.has_captured = true;
        let prepared = matches!(lane.identity, Identity::Host(_)).then(|| {
            let (value, host) = (self.salt(), &self.sites[lane.device].host);
            let piece = host.device_piece();
            // SAFETY: the piece is new, and the stream is one of the host's.
            unsafe { host.fill(lane.stream.as_raw(), piece, value) };
            (piece, value)
        });
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            capture(&mut || {
                let (members, arena) = (vec![lane.clone()], how.arena);
                self.open = Some(OpenCapture {
                    ours: true,
                    members,
                    prepared,
                    arena,
                    ..OpenCapture::default()
                });
                self.run(&body.0).map_err(Stop::Mismatch)?;
                match how.ending {
                    Ending::Graph => Ok(()),
                    Ending::Error => Err(Stop::OnPurpose),
                    Ending::Panic => resume_unwind(Box::new(Ending::Panic)),
                }
            })
        }));
        let mut open = self.open.take().unwrap_or_default();
        let value = match outcome {
            Ok(Ok(value)) => self.attempt(call, |_| Ok(value))?,
            Ok(Err(Stop::Library(error))) => self.attempt(call, |_| Err(error))?,
            Ok(Err(Stop::Mismatch(why))) => return Err(why),
            Err(panic) if !panic.is::<Ending>() => resume_unwind(panic),
            Ok(Err(Stop::OnPurpose)) | Err(_) => None,
        };
        if value.is_none() {
            for slot in &mut self.buffers {
                slot.take_if(|buffer| open.allocated.contains(&buffer.span.memory));
            }
        }
        open.nested_arenas.extend(how.arena);
        let (effects, arenas) = (open.effects, open.nested_arenas);
        Ok(value.map(|value| (value, Replay { effects, arenas })))
    }

    pub fn replay(&mut self, lane: &Lane, slot: usize, guarding: Option<Part>) -> Option<Check> {
        let captured = self.graphs[slot].take()?;
        let (Replay { effects, arenas }, nested) = (&captured.replay, self.is_captured(lane));
        let guarded = guarding
            .filter(|_| self.open.is_none())
            .and_then(|part| self.spans([part], 4));
        let held: Vec<_> = guarded
            .iter()
            .map(|[span]| Effect::Touch(*span, Mode::Read))
            .collect();
        let open = self.open.as_ref();
        let shares_arena = open
            .and_then(|open| open.arena)
            .is_some_and(|arena| arenas.contains(&arena));
        let hosts_capture = open.is_some_and(|open| !open.ours);
        let call = Call {
            invalid: captured.device != lane.device
                || nested && (shares_arena || hosts_capture && !arenas.is_empty())
                || model::conflict(&held, effects),
            // The model does not know which bytes the temporaries of a graph have.
            doubtful: !nested && open.is_some_and(|open| open.has_nested),
            ..Call::on(lane, effects)
        };
        // The host could not order its replays against this one.
        let unordered = call.doubtful && hosts_capture;
        let launch = |machine: &mut Self| {
            let view = guarded.map(|[span]| machine.pinned_view(span));
            let _guard = view.as_ref().map(|view| view.read()).transpose()?;
            captured.graph.launch(&lane.stream)
        };
        let launched = if unordered {
            Ok(None)
        } else {
            self.attempt(call, launch)
        };
        self.tally.replays += usize::from(launched == Ok(Some(())));
        if let Some(open) = self.open.as_mut().filter(|_| nested) {
            open.has_nested = true;
            if launched == Ok(Some(())) {
                open.nested_arenas.extend(arenas);
            }
        }
        self.graphs[slot] = Some(captured);
        Some(launched.map(drop))
    }

    pub fn host_capture(&mut self, lane: &Lane, replays: usize, body: &Body) -> Option<Check> {
        // After a fault the host could not destroy its graph, which would rightly keep everything alive.
        if lane.identity == Identity::Legacy || matches!(self.trouble, Trouble::Fault(_)) {
            return None;
        }
        let (context, stream) = (self.sites[lane.device].host.context, lane.stream.as_raw());
        let (mut graph, mut exec) = (CUgraph::default(), CUgraphExec::default());
        let global = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
        // SAFETY: the context and the stream are alive, and no call of the library is under way.
        unsafe { with_context(context, || raw!(cuStreamBeginCapture_v2(stream, global))) };
        self.open = Some(OpenCapture {
            members: vec![lane.clone()],
            ..OpenCapture::default()
        });
        let ran = self.run(&body.0);
        let open = self.open.take()?;
        let joined = open.members[1..].iter().try_for_each(|fork| {
            let join = || lane.stream.wait_stream(&fork.stream);
            join()
                .or_else(|_| join())
                .map_err(|error| error.to_string())
        });
        if let Err(why) = ran.and(joined) {
            return Some(Err(why));
        }
        // SAFETY: as above, and the outputs are writable.
        unsafe {
            with_context(context, || {
                raw!(cuStreamEndCapture(stream, &mut graph));
                raw!(cuGraphInstantiateWithFlags(&mut exec, graph, 0));
            });
        }
        let replayed = (0..replays).try_for_each(|_| self.host_replay(lane, &open, exec));
        // SAFETY: both are ours, and the driver lets queued replays finish.
        unsafe {
            with_context(context, || {
                raw!(cuGraphExecDestroy(exec));
                raw!(cuGraphDestroy(graph));
            });
        }
        Some(replayed)
    }

    /// Replays in `with_raw`, naming every range that the graph uses and the program still has.
    fn host_replay(&mut self, lane: &Lane, open: &OpenCapture, exec: CUgraphExec) -> Check {
        let is_kept = |span| (self.owner(span)).is_some_and(|it| span.range().end <= it.span.len);
        let (named, dropped): (Vec<_>, Vec<_>) =
            model::accesses(&open.effects).partition(|(span, _)| is_kept(*span));
        let dropped: Vec<_> = dropped
            .into_iter()
            .map(|(span, mode)| Effect::Touch(span, mode))
            .collect();
        // What only our own graphs still have cannot be named, so the host waits instead.
        let mut graphs = self.graphs.iter().flatten();
        let wait =
            open.has_nested || graphs.any(|graph| model::conflict(&dropped, &graph.replay.effects));
        let replayed = self.attempt(Call::on(lane, &open.effects), |machine| {
            let (reads, writes): (Vec<_>, Vec<_>) =
                named.into_iter().partition(|(_, mode)| *mode == Mode::Read);
            let reads: Vec<_> = reads
                .into_iter()
                .map(|(span, _)| machine.view(span))
                .collect();
            let writes: Vec<_> = writes
                .into_iter()
                .map(|(span, _)| machine.view_mut(span))
                .collect();
            // SAFETY: the graph is alive, and what it uses is named here or out of everyone else's reach.
            lane.stream.with_raw((reads, writes), |stream, _| unsafe {
                raw!(cuGraphLaunch(exec, stream));
                if wait {
                    raw!(cuStreamSynchronize(stream));
                }
            })
        })?;
        self.tally.host_replays += usize::from(replayed.is_some());
        Ok(())
    }
}
