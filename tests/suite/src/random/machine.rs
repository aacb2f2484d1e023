//! Running steps on the library and on the model side by side, and judging each outcome.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use cuda_driver::sys::CUresult;
use cuda_driver::{
    Arena, Context, DeviceBuffer, Download, Error, ErrorKind, GrowableBuffer, Partition,
    PinnedBuffer, Stream,
};
use cuda_harness::on_simulator;

use super::claims::Claims;
use super::graphs::{Captured, OpenCapture};
use super::host::{self, Duties, Host};
use super::model::{self, Cell, Effect, Model, Span};
use super::program::*;
use super::{Check, Tally, Trouble};
use crate::mix::{Mix, Tiled};

/// One device, as the host and the library have it.
#[derive(Clone)]
pub struct Site {
    pub host: Arc<Host>,
    pub context: Context,
    pub kernels: Arc<Mix>,
    /// `None` if the device has no tensor maps.
    pub tiled: Option<Arc<Tiled>>,
    /// `None` if each stream gets new ones, and empty if the device cannot have any.
    pub partitions: Option<Vec<Partition>>,
}

#[derive(Clone)]
pub struct Lane {
    pub stream: Stream,
    pub device: usize,
    pub identity: Identity,
    /// Which `Stream` it is.
    pub number: u32,
}

/// Which of a device's streams it is. Several `Stream`s may stand for one.
#[derive(Clone, Copy, PartialEq)]
pub enum Identity {
    Owned(u32),
    Host(usize),
    Legacy,
    PerThread,
}

pub enum Storage {
    Device(DeviceBuffer<u32>),
    /// With the number of elements before those that the model has.
    Growable(GrowableBuffer<u32>, usize),
    Pinned(PinnedBuffer<u32>),
}

pub struct Buffer {
    pub storage: Storage,
    pub span: Span,
    pub device: usize,
    pub read_only: bool,
    /// Whether it is in shareable memory, which peers cannot reach.
    pub shared: bool,
    pub exportable: bool,
}

impl Buffer {
    pub fn new(storage: Storage, span: Span, device: usize) -> Self {
        Self {
            storage,
            span,
            device,
            read_only: false,
            shared: false,
            exportable: false,
        }
    }

    /// Whether kernels and fills on `lane` can use it.
    pub fn is_in_reach(&self, lane: &Lane, setting: Setting) -> bool {
        self.device == lane.device || setting.peers && !self.shared
    }
}

/// What the documentation says of one call.
#[derive(Default)]
pub struct Call<'a> {
    pub lane: Option<&'a Lane>,
    pub effects: &'a [Effect],
    /// Its arguments do not go together.
    pub invalid: bool,
    pub uncapturable: bool,
    /// It may succeed or be refused.
    pub doubtful: bool,
}

impl<'a> Call<'a> {
    pub fn on(lane: &'a Lane, effects: &'a [Effect]) -> Self {
        Self {
            lane: Some(lane),
            effects,
            ..Self::default()
        }
    }
}

pub struct Machine<'a> {
    pub sites: Vec<Site>,
    pub arenas: Vec<[Arena; ARENAS]>,
    pub setting: Setting,
    pub lanes: [Option<Lane>; STREAMS],
    pub buffers: [Option<Buffer>; BUFFERS],
    pub graphs: [Option<Captured>; GRAPHS],
    pub downloads: Vec<(Download<u32>, Vec<Cell>)>,
    pub open: Option<OpenCapture>,
    /// What the graph that is being updated does.
    pub updated: Vec<Effect>,
    pub model: Model,
    pub claims: Claims,
    pub closure_runs: Arc<AtomicUsize>,
    pub duties: &'a mut Duties,
    pub tally: &'a mut Tally,
    pub trouble: Trouble,
    /// Whether a call has failed, after which it is uncertain what has been captured or allocated.
    pub shaken: bool,
    /// Whether this is not the thread that began the open capture.
    pub elsewhere: bool,
    pub has_hosts_graph: bool,
    /// Whether a graph has been captured, or begun to be.
    pub has_captured: bool,
    has_twins: bool,
    /// How many are open.
    batches: usize,
    steps_taken: u64,
    salt: u32,
}

impl<'a> Machine<'a> {
    pub fn new(
        sites: Vec<Site>,
        setting: Setting,
        trouble: Trouble,
        duties: &'a mut Duties,
        tally: &'a mut Tally,
    ) -> Self {
        let arenas = |site: &Site| std::array::from_fn(|_| site.context.create_arena());
        Self {
            arenas: sites.iter().map(arenas).collect(),
            sites,
            setting,
            lanes: Default::default(),
            buffers: Default::default(),
            graphs: Default::default(),
            downloads: Vec::new(),
            open: None,
            updated: Vec::new(),
            model: Model::default(),
            claims: Claims::default(),
            closure_runs: Arc::default(),
            duties,
            tally,
            trouble,
            shaken: false,
            elsewhere: false,
            has_hosts_graph: false,
            has_captured: false,
            has_twins: false,
            batches: 0,
            steps_taken: 0,
            salt: 0,
        }
    }

    /// A value that no earlier step has used.
    pub fn salt(&mut self) -> u32 {
        self.salt = self.salt.wrapping_add(0x9e37_79b9);
        self.salt
    }

    pub fn run(&mut self, steps: &[Step]) -> Check {
        steps.iter().try_for_each(|step| {
            if self.trouble == Trouble::Fault(self.steps_taken) {
                (0..self.sites.len()).for_each(|device| cuda_sim::fault(device, host::FAULT));
            }
            self.steps_taken += 1;
            self.tally.steps += 1;
            // The innermost step is the one to name.
            self.step_and_watch(step)
                .map_err(|why| match why.starts_with("at ") {
                    true => why,
                    false => format!("at {step:?}: {why}"),
                })
        })
    }

    /// Runs a step, and on the simulator checks that it waits for the GPU only if it may.
    fn step_and_watch(&mut self, step: &Step) -> Check {
        // Captured work and unreplayed bytes of the host's graphs are waited for on the host.
        let meets_hosts_graph =
            self.open.as_ref().is_some_and(|open| !open.ours) || self.has_hosts_graph;
        self.has_hosts_graph |= matches!(step, Step::HostCapture { .. });
        // Before a shrink is refused, the graphs that were dropped are waited for.
        let may_meet_graph =
            self.has_captured && matches!(step, Step::Resize { len: ..LONGEST, .. });
        let is_watched = on_simulator()
            && !may_meet_graph
            && self.trouble == Trouble::None
            && step.never_blocks()
            && !meets_hosts_graph;
        let waits = || is_watched.then(cuda_sim::blocking_calls_on_this_thread);
        let before = waits();
        self.step(step).unwrap_or(Ok(()))?;
        self.tally.watched += u64::from(is_watched);
        match waits() == before {
            true => Ok(()),
            false => Err("it waited for the GPU".into()),
        }
    }

    /// `None` if the step does not apply.
    #[rustfmt::skip]
    fn step(&mut self, step: &Step) -> Option<Check> {
        let devices = self.sites.len();
        match *step {
            Step::Open { kind, .. } if !self.may_open(kind) => None,
            Step::Open { on, device, kind } => Some(self.open_stream(on, device % devices, kind)),
            Step::Wait { on, other, link } => self.wait(&self.lane(on)?, &self.lane(other)?, link),
            Step::Synchronize { on } => Some(self.synchronize(&self.lane(on)?)),
            Step::SynchronizeContext { device } => {
                Some(self.on_context(device % devices, Context::synchronize))
            }
            Step::Trim { device } => Some(self.releasing(|it| it.on_context(device % devices, Context::trim))),
            Step::Allocate { on, slot, len, contents } => {
                Some(self.allocate(&self.lane(on)?, slot, len, contents))
            }
            Step::Wrap { on, slot, len, by_event, read_only } => {
                Some(self.wrap(&self.lane(on)?, slot, len, by_event, read_only))
            }
            Step::Map { on, slot, len, how } => self.map(&self.lane(on)?, slot, len, how),
            Step::Resize { on, slot, len } => self.resize(&self.lane(on)?, slot, len),
            Step::Reimport { on, slot, read_only } => self.reimport(&self.lane(on)?, slot, read_only),
            Step::Cut { slots, gap } => self.cut(slots, gap),
            Step::Pin { device, slot, len, how } => Some(self.pin(device % devices, slot, len, how)),
            Step::Drop { slot, close } => self.releasing(|it| it.drop_buffer(slot, close)),
            Step::GiveUpAndTakeBack { on, slot } => self.give_up_and_take_back(&self.lane(on)?, slot),
            Step::Launch { on, a, b, out, len, microseconds, passing } => {
                self.launch(&self.lane(on)?, [a, b, out], len, microseconds, passing)
            }
            Step::Page { on, a, pool, len, page, microseconds } => {
                self.launch_on_page(&self.lane(on)?, [a, pool], len, page, microseconds)
            }
            Step::Tiles { on, from, to, len } => self.copy_tiles(&self.lane(on)?, [from, to], len),
            Step::Fill { on, to, len } => self.fill(&self.lane(on)?, to, len),
            Step::Split { on: [left, right], slot, middle } => {
                self.split([self.lane(left)?, self.lane(right)?], slot, middle)
            }
            Step::Copy { on, from, to, len, rows } => self.copy(&self.lane(on)?, [from, to], len, rows),
            Step::Bulk { on, upload } => self.bulk(&self.lane(on)?, upload),
            Step::Download { on, from, len } => self.download(&self.lane(on)?, from, len),
            Step::Guard { part, len, write, waiting } => self.guard(part, len, write, waiting),
            Step::Raw { on, from, to, len, nested } => self.raw_copy(&self.lane(on)?, [from, to], len, nested),
            Step::Borrow { on, lender, out, len, elsewhere } => {
                self.borrow(&self.lane(on)?, &self.lane(lender)?, out, len, elsewhere)
            }
            Step::Closure { on, drops } => Some(self.closure(&self.lane(on)?, drops)),
            Step::Capture { on, how, ref body } => Some(self.capture(&self.lane(on)?, how, body)),
            Step::Update { on, graph } => self.update(&self.lane(on)?, graph),
            Step::Replay { on, graph, guarding } => self.replay(&self.lane(on)?, graph, guarding),
            Step::DropGraph { graph } => self.graphs[graph].take().map(|_| Ok(())),
            Step::HostCapture { on, replays, ref body } => self.host_capture(&self.lane(on)?, replays, body),
            Step::Repeat { times, ref body } => Some((0..times).try_for_each(|_| self.run(&body.0))),
            Step::Batch { on, ref body } => Some(self.batch(&self.lane(on)?, body)),
            Step::OnAnotherThread(ref body) => Some(self.on_another_thread(body)),
        }
    }

    /// Runs a step that returns the failure of a release, where a drop would log it.
    fn releasing<T>(&mut self, step: impl FnOnce(&mut Self) -> T) -> T {
        let (was_shaken, outcome) = (self.shaken, step(self));
        self.tally.failed_releases += u64::from(self.shaken && !was_shaken);
        outcome
    }

    /// A stream that is wrapped during its capture gets a second timeline, and a batch on one refuses captures on the
    /// other. So a program has either those or batches.
    fn may_open(&mut self, kind: StreamKind) -> bool {
        let is_twin = self.open.is_some() && !kind.is_owned();
        self.has_twins |= is_twin && self.batches == 0;
        !is_twin || self.batches == 0
    }

    fn batch(&mut self, lane: &Lane, body: &Body) -> Check {
        if self.has_twins {
            return self.run(&body.0);
        }
        let mut ran = Ok(());
        self.batches += 1;
        let batched = lane.stream.batch(|_| {
            ran = self.run(&body.0);
            Ok::<_, Error>(())
        });
        self.batches -= 1;
        match batched {
            Err(error) if !self.excuses(&error) => ran.and(Err(format!("{error:?}"))),
            _ => ran,
        }
    }

    fn on_another_thread(&mut self, body: &Body) -> Check {
        let elsewhere = std::mem::replace(&mut self.elsewhere, self.open.is_some());
        let run = || {
            self.run(&body.0)
                .and(host::check_thread(Default::default()))
        };
        let outcome = std::thread::scope(|scope| scope.spawn(run).join());
        self.elsewhere = elsewhere;
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    pub fn lane(&self, slot: usize) -> Option<Lane> {
        let lane = self.lanes[slot].clone()?;
        self.can_name(lane.device, lane.identity).then_some(lane)
    }

    /// Leaves out what the driver does to default streams during a capture: the per-thread handle is
    /// another stream on another thread, and any use of the legacy stream breaks a capture that it is in.
    pub fn can_name(&self, device: usize, identity: Identity) -> bool {
        match identity {
            Identity::PerThread => !self.elsewhere,
            Identity::Legacy => !self.is_member(device, Identity::PerThread),
            _ => true,
        }
    }

    fn is_member(&self, device: usize, identity: Identity) -> bool {
        let mut members = self.open.iter().flat_map(|open| &open.members);
        members.any(|member| (member.device, member.identity) == (device, identity))
    }

    pub fn is_captured(&self, lane: &Lane) -> bool {
        self.is_member(lane.device, lane.identity)
    }

    pub fn in_our_capture(&self, lane: &Lane) -> bool {
        self.is_captured(lane) && self.open.as_ref().is_some_and(|open| open.ours)
    }

    /// Makes a call, checks that it succeeds or is refused as it should, and has the model follow.
    pub fn attempt<T>(
        &mut self,
        call: Call<'_>,
        make: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Check<Option<T>> {
        let Call { effects, .. } = call;
        let captured = call.lane.is_some_and(|lane| self.is_captured(lane));
        let ours = self.open.as_ref().is_none_or(|open| open.ours);
        let meets = if ours {
            model::are_ordered
        } else {
            model::conflict
        };
        let early = !captured && (self.open.iter()).any(|open| meets(&open.effects, effects));
        // The host could not keep its part of the bargain, which is to order its replays against these.
        if !ours && (early || captured && self.model.touches_unborn(effects)) {
            return Ok(None);
        }
        if call
            .lane
            .is_some_and(|lane| !self.keeps_promise(lane, effects))
        {
            return Ok(None);
        }
        // This does not depend on anything that an earlier failure could have left in doubt.
        let is_barred = captured && !ours && self.model.touches_pinned(effects);
        let refused = call.invalid
            || match (captured, ours) {
                (false, _) => early || self.model.reads_unborn(effects),
                (true, true) => call.uncapturable || self.elsewhere,
                (true, false) => call.uncapturable || is_barred,
            };
        let certain = !call.doubtful && !self.shaken;
        let value = match make(self) {
            Ok(_) if refused && certain => return Err("the call should have been refused".into()),
            Ok(value) => Some(value),
            Err(error) if self.excuses(&error) => {
                // What would have been refused has not been begun.
                if refused && certain || is_barred {
                    return Ok(None);
                }
                None
            }
            Err(error) if (refused || !certain) && is_refusal(&error) => {
                self.tally.refusals += 1;
                return Ok(None);
            }
            Err(error) => return Err(format!("{error:?}")),
        };
        self.tally.calls += 1;
        if let Some(lane) = call.lane {
            let claims = match self.open.as_mut().filter(|_| captured) {
                Some(open) => &mut open.claims,
                None => &mut self.claims,
            };
            *claims = (claims.after(effects, lane, !self.shaken)).unwrap_or_else(|| claims.clone());
        }
        let known = match value {
            Some(_) => effects.to_vec(),
            None => effects.iter().flat_map(|it| it.in_doubt()).collect(),
        };
        match self.open.as_mut().filter(|_| captured) {
            Some(open) => open.effects.extend(known),
            None => known.into_iter().for_each(|it| self.model.apply(it)),
        }
        Ok(value)
    }

    /// Whether the disjoint views in `effects` are as disjoint as the library is told.
    fn keeps_promise(&self, lane: &Lane, effects: &[Effect]) -> bool {
        // A call that fails may leave out what would have freed an element.
        let sure = self.trouble == Trouble::None;
        let allow = |claims: &Claims, lane| claims.after(effects, lane, sure).is_some();
        match self.open.as_ref().filter(|_| self.is_captured(lane)) {
            // The host replays its graph at once, on the origin.
            Some(open) => {
                allow(&open.claims, lane) && (open.ours || allow(&self.claims, &open.members[0]))
            }
            None => allow(&self.claims, lane),
        }
    }

    /// Whether the trouble that was injected accounts for `error`. One failure accounts for one error,
    /// unless it leaves a capture with a node that the library does not know, which refuses all that follows.
    pub fn excuses(&mut self, error: &Error) -> bool {
        let is_first = !self.shaken || error.to_string().ends_with("capture it again");
        let excused = match self.trouble {
            Trouble::None => false,
            Trouble::Failure(_, code) => error.code() == Some(code) && is_first,
            Trouble::Fault(step) => error.is_fatal() && step < self.steps_taken,
        };
        self.shaken |= excused;
        excused
    }

    pub fn compare(&mut self, expected: &[Cell], actual: &[u32]) -> Check {
        self.tally.compared += model::compare(expected, actual)?;
        Ok(())
    }

    /// Runs a whole program, then reads back buffers and futures, and counts the host closures' runs.
    pub fn run_to_end(mut self, steps: &[Step]) -> Check {
        self.tally.programs += 1;
        self.run(steps)?;
        self.run(&[Step::Open {
            on: 0,
            device: 0,
            kind: StreamKind::Owned,
        }])?;
        // Half of them are dropped with their work in flight instead.
        for slot in (0..BUFFERS)
            .filter(|slot| (slot + self.steps_taken as usize).is_multiple_of(2))
            .collect::<Vec<_>>()
        {
            let (from, len) = (Some(Part(slot, 0)), LONGEST);
            self.run(&[Step::Copy {
                on: 0,
                from,
                to: None,
                len,
                rows: None,
            }])?;
        }
        for (future, expected) in std::mem::take(&mut self.downloads) {
            let awaited = self.attempt(Call::default(), |_| pollster::block_on(future))?;
            if let Some(actual) = awaited {
                self.compare(&expected, &actual)?;
            }
        }
        let expected = self.model.closures();
        if *expected.end() > 0 {
            for device in 0..self.sites.len() {
                self.sites[device].host.settle();
            }
            let runs = self.closure_runs.load(SeqCst);
            let cut_short = matches!(self.trouble, Trouble::Fault(_)) && runs < *expected.start();
            if !expected.contains(&runs) && !cut_short {
                return Err(format!("host closures ran {runs} times, not {expected:?}"));
            }
        }
        Ok(())
    }
}

fn is_refusal(error: &Error) -> bool {
    use ErrorKind::{Capture, InUse, InvalidArgument};
    let other_shape = CUresult::CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
    matches!(error.kind(), Capture | InUse | InvalidArgument)
        && error.code().is_none_or(|code| code == other_shape)
}
