//! Everything that the simulated driver knows.

use std::collections::BTreeMap;

use cuda_sys::{
    CUcontext, CUdevResourceDesc, CUevent, CUfunction, CUgraph, CUgraphExec, CUgreenCtx,
    CUmemoryPool, CUmodule, CUresult, CUstream, CUuserObject,
};

use crate::api::function::Function;
use crate::api::module::Module;
use crate::capture::Capture;
use crate::context::{Context, Device, Thread};
use crate::graph::{Executable, Graph, UserObject};
use crate::green::{Green, Share};
use crate::memory::{AddressSpace, Kind, PhysicalHandle, Pool};
use crate::past::{OpId, Past};
use crate::queue::Queue;
use crate::stream::{Event, Stream};
use crate::table::{Refusal, Table};
use crate::{Config, Counts, Failure, Finding, FindingKind, Leak, Usage};

/// Findings past this many are dropped, so that a broken program cannot fill the memory.
const MAX_FINDINGS: usize = 1000;

pub(crate) struct State {
    pub config: Config,
    pub generation: u64,
    pub initialised: bool,
    random: u64,
    serial: u64,

    /// The name of the call in progress, and the thread that makes it.
    pub call: &'static str,
    pub caller: u64,
    pub threads: BTreeMap<u64, Thread>,
    pub in_host_function: BTreeMap<u64, OpId>,

    pub devices: Vec<Device>,
    pub contexts: Table<CUcontext, Context>,
    pub green_contexts: Table<CUgreenCtx, Green>,
    /// The driver has no call that destroys one.
    pub descriptions: Table<CUdevResourceDesc, Share>,
    pub streams: Table<CUstream, Stream>,
    pub events: Table<CUevent, Event>,
    pub modules: Table<CUmodule, Module>,
    pub functions: Table<CUfunction, Function>,
    pub memory: AddressSpace,
    pub pools: Table<CUmemoryPool, Pool>,
    /// What the host has synchronised with. Unlike for the race detector, a query does not count.
    pub synchronized: Past,
    pub physical: Table<u64, PhysicalHandle>,
    /// The sizes of reserved address ranges, by start.
    pub reservations: BTreeMap<u64, u64>,
    pub pinned: Usage,
    pub captures: BTreeMap<u64, Capture>,
    pub graphs: Table<CUgraph, Graph>,
    pub executables: Table<CUgraphExec, Executable>,
    /// The graphs and executable graphs that a call is working on, with its name.
    pub graphs_in_calls: BTreeMap<u64, &'static str>,
    pub user_objects: Table<CUuserObject, UserObject>,

    pub queue: Queue,
    /// Every host function and destructor, with what they follow.
    pub host_work: Past,
    /// The work that other processes have been told is done.
    pub signalled: Past,
    /// Destructors that have not started.
    pub destructors: Vec<OpId>,
    /// The thread that has paused the work.
    pub paused: Option<u64>,
    /// How many more queries find unfinished work not ready.
    pub refusals_left: u64,
    /// Whether a thread is watching `activity`, a count of calls, for the program to go quiet.
    pub watched: bool,
    pub activity: u64,

    pub findings: Vec<Finding>,
    /// What the ends of contexts have cleaned up.
    pub reclaimed: Vec<Leak>,
    pub counts: Counts,
    /// Blocking calls by thread.
    pub blocked: BTreeMap<u64, u64>,
    pub failure: Option<Failure>,
    pub failed: Option<&'static str>,
}

impl State {
    pub fn new(config: Config, generation: u64) -> Self {
        let mut state = Self {
            generation,
            initialised: false,
            random: config.seed,
            serial: 0,
            call: "",
            caller: 0,
            threads: BTreeMap::new(),
            in_host_function: BTreeMap::new(),
            devices: (0..config.devices.min(64))
                .map(|_| Device::default())
                .collect(),
            contexts: Table::new(generation),
            green_contexts: Table::new(generation),
            descriptions: Table::new(generation),
            streams: Table::new(generation),
            events: Table::new(generation),
            modules: Table::new(generation),
            functions: Table::new(generation),
            memory: AddressSpace::default(),
            pools: Table::new(generation),
            synchronized: Past::default(),
            physical: Table::new(generation),
            reservations: BTreeMap::new(),
            pinned: Usage::default(),
            captures: BTreeMap::new(),
            graphs: Table::new(generation),
            executables: Table::new(generation),
            graphs_in_calls: BTreeMap::new(),
            user_objects: Table::new(generation),
            queue: Queue::default(),
            host_work: Past::default(),
            signalled: Past::default(),
            destructors: Vec::new(),
            paused: None,
            refusals_left: 0,
            watched: false,
            activity: 0,
            findings: Vec::new(),
            reclaimed: Vec::new(),
            counts: Counts::default(),
            blocked: BTreeMap::new(),
            failure: None,
            failed: None,
            config,
        };
        state.refusals_left = 1 + state.random() % 3;
        state
    }

    pub fn restart(&mut self, config: Config) {
        *self = Self {
            initialised: self.initialised,
            watched: self.watched,
            activity: self.activity,
            serial: self.serial,
            ..Self::new(config, self.generation + 1)
        };
    }

    /// The number of resets so far.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// The next value of a SplitMix64 sequence.
    pub fn random(&mut self) -> u64 {
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.random ^ self.random >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    /// A number that nothing else in the process has, as the driver promises of its ids.
    pub fn serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// The host function that the calling thread is inside.
    pub fn host_function(&self) -> Option<OpId> {
        self.in_host_function.get(&self.caller).copied()
    }

    pub fn report(&mut self, kind: FindingKind, message: String) {
        if self.findings.len() < MAX_FINDINGS {
            let finding = Finding { kind, message };
            if std::env::var_os("CUDA_SIM_LOG").is_some() {
                eprintln!("cuda-sim: {finding}");
            }
            self.findings.push(finding);
        }
    }

    /// Refuses the current call because the simulator lacks `what`.
    pub fn unsupported(&mut self, what: impl std::fmt::Display) -> Refusal {
        let message = format!("{}: the simulator does not implement {what}", self.call);
        self.report(FindingKind::Unsupported, message);
        CUresult::CUDA_ERROR_NOT_SUPPORTED.into()
    }

    pub fn reset_counts(&mut self) {
        self.counts = Counts::default();
        self.blocked.clear();
        let devices = self.devices.iter_mut().map(|device| &mut device.memory);
        for usage in devices.chain([&mut self.pinned]) {
            usage.peak = usage.current;
        }
    }

    pub fn leaks(&self) -> Vec<Leak> {
        let regions = |wanted: fn(&Kind) -> bool| {
            let regions = self.memory.regions();
            regions
                .filter(|region| region.held.is_some() && wanted(&region.kind))
                .count()
        };
        let mut counts = vec![(
            "context reference",
            self.contexts.values().map(|c| c.references).sum(),
        )];
        if self.devices.iter().all(|device| device.fault.is_none()) {
            counts.extend([
                (
                    "stream",
                    self.streams
                        .values()
                        .filter(|stream| !stream.implicit)
                        .count(),
                ),
                (
                    "green context",
                    self.green_contexts
                        .values()
                        .filter(|it| !it.destroyed)
                        .count(),
                ),
                ("event", self.events.values().count()),
                ("module", self.modules.values().count()),
                (
                    "device allocation",
                    regions(|kind| matches!(kind, Kind::Plain | Kind::Pool(_))),
                ),
                (
                    "pinned allocation",
                    regions(|kind| matches!(kind, Kind::Pinned)),
                ),
                (
                    "host registration",
                    regions(|kind| matches!(kind, Kind::Registered)),
                ),
                ("mapping", regions(|kind| matches!(kind, Kind::Mapped))),
                ("physical allocation", self.physical.values().count()),
                ("address reservation", self.reservations.len()),
                (
                    "pool",
                    self.pools
                        .values()
                        .filter(|pool| pool.must_be_destroyed())
                        .count(),
                ),
                ("graph", self.graphs.values().count()),
                ("executable graph", self.executables.values().count()),
                ("user object", self.user_objects.values().count()),
            ]);
            counts.extend(self.reclaimed.iter().map(|leak| (leak.kind, leak.count)));
        }
        let leaks = counts.into_iter().map(|(kind, count)| Leak { kind, count });
        leaks.filter(|leak| leak.count > 0).collect()
    }
}

impl Usage {
    pub(crate) fn add(&mut self, bytes: u64) {
        self.current += bytes;
        self.peak = self.peak.max(self.current);
    }

    pub(crate) fn subtract(&mut self, bytes: u64) {
        self.current -= bytes;
    }
}
