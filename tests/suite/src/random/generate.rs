//! Making a program from a seed.

use std::ops::Range;

use fastrand::Rng;

use super::program::*;

/// The length of most buffers and ranges, so that many steps use whole buffers.
const USUAL: usize = 16;

struct Generator {
    rng: Rng,
    devices: usize,
    /// The streams that steps favour: the latest one, or those of the capture being written.
    favoured: Vec<usize>,
    capturing: bool,
    /// Whether a batch is being written, in which the host must not begin a capture.
    batching: bool,
    /// The share of steps, in percent, that are about graphs.
    graph_share: usize,
    /// Whether all streams are owned and never exposed, and so take marks as late as they can.
    private: bool,
    /// The share of steps, in percent, that repeat earlier work.
    repeat_share: usize,
    /// The latest work.
    recent: Vec<Step>,
    /// How many of the first slots get most of the work.
    crowded: usize,
    /// The share of ranges, in percent, that have the usual length.
    usual_share: usize,
    /// The share of launches, in percent, that are on disjoint views.
    page_share: usize,
    /// The share of device buffers, in percent, that are mapped by hand.
    mapped_share: usize,
    branching: bool,
    graphs: Vec<(usize, usize)>,
}

/// A program of about `length` steps, after those that fill the slots.
/// Without `branching`, each of its graphs is one chain.
pub fn generate(seed: u64, length: usize, branching: bool) -> Program {
    let mut rng = Rng::with_seed(seed);
    let setting = Setting {
        devices: if rng.usize(..4) == 0 { 2 } else { 1 },
        peers: rng.bool(),
        pools: rng.usize(..4) > 0,
        virtual_memory: rng.usize(..4) > 0,
        staging_mebibytes: [0, 1, 64, 64][rng.usize(..4)],
        context_current: rng.bool(),
        keeps_memory: rng.usize(..3) > 0,
    };
    let mut generator = Generator {
        devices: setting.devices,
        favoured: vec![0],
        capturing: false,
        batching: false,
        graph_share: [0, 15, 30][rng.usize(..3)],
        private: rng.usize(..3) == 0,
        // Short programs run once for each of their driver calls, to which loops would add little but time.
        repeat_share: [0, 20, 45][rng.usize(..3)] * usize::from(length > 12),
        recent: Vec::new(),
        crowded: [2, FIRST_PINNED, FIRST_PINNED][rng.usize(..3)],
        usual_share: [20, 60, 60][rng.usize(..3)],
        page_share: [0, 10, 60][rng.usize(..3)],
        mapped_share: [0, 10, 40][rng.usize(..3)],
        branching,
        graphs: Vec::new(),
        rng,
    };
    let mut steps: Vec<_> = (0..STREAMS).map(|on| generator.open(on)).collect();
    steps.extend((0..BUFFERS).map(|slot| generator.buffer(slot)));
    steps.extend(generator.steps(length / 2..length * 3 / 2).0);
    Program {
        seed,
        setting,
        steps,
    }
}

impl Generator {
    fn chance(&mut self, percent: usize) -> bool {
        self.rng.usize(..100) < percent
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())]
    }

    fn steps(&mut self, count: Range<usize>) -> Body {
        Body((0..self.rng.usize(count)).map(|_| self.step()).collect())
    }

    fn stream(&mut self) -> usize {
        if self.chance(if self.capturing { 85 } else { 35 }) {
            return self.pick(&self.favoured.clone());
        }
        let on = self.rng.usize(..STREAMS);
        if !self.capturing {
            self.favoured = vec![on];
        }
        on
    }

    fn device(&mut self) -> usize {
        usize::from(self.chance(30)) % self.devices
    }

    fn len(&mut self) -> usize {
        match self.chance(self.usual_share) {
            true => USUAL,
            false => self.pick(&[1, 2, 4, 7, 8, 12, LONGEST]),
        }
    }

    fn part(&mut self, slots: Range<usize>) -> Part {
        Part(self.rng.usize(slots), self.rng.usize(..USUAL))
    }

    fn on_device(&mut self) -> Part {
        let slots = if self.chance(80) {
            self.crowded
        } else {
            FIRST_PINNED
        };
        self.part(0..slots)
    }

    fn pinned(&mut self) -> Part {
        self.part(FIRST_PINNED..BUFFERS)
    }

    fn end(&mut self, slice_percent: usize) -> Option<Part> {
        (!self.chance(slice_percent)).then(|| self.part(0..BUFFERS))
    }

    fn open(&mut self, on: usize) -> Step {
        let host = self.rng.usize(..HOST_STREAMS);
        let kind = match self.rng.usize(..10) {
            // compute-sanitizer misreports a graph of a partition as it does one with branches.
            _ if self.branching && self.chance(8) => {
                StreamKind::InPartition(self.rng.usize(..PARTITIONS))
            }
            _ if self.private => StreamKind::Owned,
            0..3 => StreamKind::Owned,
            // Peer access is given to one `Context`, not to all that are equal to it.
            3 if self.devices == 1 => StreamKind::OwnedByPlugIn,
            3 => StreamKind::Owned,
            4..6 => StreamKind::Borrowed(host),
            6..8 => StreamKind::Wrapped(host),
            8 => StreamKind::Legacy,
            _ => StreamKind::PerThread,
        };
        let device = self.device();
        Step::Open { on, device, kind }
    }

    #[rustfmt::skip]
    fn buffer(&mut self, slot: usize) -> Step {
        use {Contents::*, Pinning::*};
        let (on, len) = (self.stream(), if self.chance(85) { USUAL } else { LONGEST });
        if slot >= FIRST_PINNED {
            let how = self.pick(&[Allocated, Allocated, Allocated, Wrapped, Wrapped, Registered]);
            Step::Pin { device: self.device(), slot, len, how }
        } else if self.chance(self.mapped_share) {
            use Mapping::*;
            Step::Map { on, slot, len, how: self.pick(&[Growable, Growable, GrowableAcrossPieces, Shareable]) }
        } else if self.chance(15) {
            Step::Wrap { on, slot, len, by_event: self.chance(50), read_only: self.chance(20) }
        } else {
            let contents = match self.chance(10) {
                true => self.pick(&[Unspecified, Large]),
                false => self.pick(&[Zeros, Uploaded]),
            };
            Step::Allocate { on, slot, len, contents }
        }
    }

    #[rustfmt::skip]
    fn step(&mut self) -> Step {
        if self.chance(5) {
            return Step::OnAnotherThread(self.steps(1..3));
        }
        if self.chance(4) {
            let (on, batching) = (self.stream(), std::mem::replace(&mut self.batching, true));
            let body = self.steps(1..8);
            self.batching = batching;
            return Step::Batch { on, body };
        }
        if self.chance(if self.capturing { 8 } else { self.graph_share }) {
            return self.graph_step();
        }
        if self.chance(self.repeat_share) {
            return self.repeat();
        }
        if self.chance(self.mapped_share / 3) {
            let (on, slot) = (self.stream(), self.on_device().0);
            return match self.chance(80) {
                true => Step::Resize { on, slot, len: self.pick(&[0, 4, 8, USUAL, USUAL, USUAL, LONGEST]) },
                false => Step::Reimport { on, slot, read_only: self.chance(50) },
            };
        }
        let (on, other) = (self.stream(), self.rng.usize(..STREAMS));
        let (slot, len) = (self.rng.usize(..BUFFERS), self.len());
        let may_wait = self.branching || !self.capturing;
        if self.capturing && may_wait && self.chance(10) {
            self.favoured.push(other);
            return Step::Wait { on: other, other: on, link: self.link() };
        }
        match self.rng.usize(..200) {
            18..24 => Step::Split { on: [on, other], slot: self.on_device().0, middle: len % USUAL },
            24..54 => Step::Copy { on, from: self.end(25), to: self.end(10), len, rows: None },
            54..62 => {
                let [count, source_gap, target_gap] = [1..4, 0..3, 0..3].map(|range| self.rng.usize(range));
                let rows = Some(Rows { count, source_gap, target_gap });
                Step::Copy { on, from: self.end(25), to: self.end(10), len: 1 + len % 4, rows }
            }
            62..65 => Step::Download { on, from: self.on_device(), len },
            65..75 => {
                let waiting = self.pick(&[Waiting::Blocking, Waiting::Polling, Waiting::Awaiting]);
                Step::Guard { part: self.pinned(), len, write: self.chance(50), waiting }
            }
            75..103 => self.buffer(slot),
            103..106 => Step::Drop { slot, close: self.chance(30) },
            106..108 => Step::GiveUpAndTakeBack { on, slot: self.on_device().0 },
            108..116 => self.open(other),
            116..119 if may_wait => Step::Wait { on, other, link: self.link() },
            119..121 => Step::Synchronize { on },
            121 => match self.chance(50) {
                true => Step::Trim { device: self.device() },
                false => Step::SynchronizeContext { device: self.device() },
            },
            122..125 => Step::Closure { on, drops: self.chance(40).then_some(slot) },
            125..135 if !self.private || self.chance(10) => {
                Step::Raw { on, from: self.on_device(), to: self.on_device(), len, nested: self.chance(30) }
            }
            135..139 if !self.private => {
                Step::Borrow { on, lender: other, out: self.on_device(), len, elsewhere: self.chance(30) }
            }
            139..143 => Step::Bulk { on, upload: self.chance(50) },
            143..147 => Step::Cut { slots: [(); 2].map(|()| self.on_device().0), gap: self.pick(&[0, 0, 1, 4]) },
            _ => self.work(on),
        }
    }

    fn link(&mut self) -> Link {
        self.pick(&[
            Link::Stream,
            Link::Stream,
            Link::Stream,
            Link::Event,
            Link::Event,
            Link::ExportedEvent,
        ])
    }

    /// A launch or a fill, which is remembered.
    #[rustfmt::skip]
    fn work(&mut self, on: usize) -> Step {
        let ([a, b, out], len) = ([(); 3].map(|()| self.on_device()), self.len());
        let microseconds = if self.chance(30) { self.rng.u32(20..300) } else { 0 };
        let launch = |passing| Step::Launch { on, a, b, out, len, microseconds, passing };
        let step = match self.rng.usize(..20) {
            0..5 => Step::Fill { on, to: out, len },
            _ if self.chance(self.page_share) => {
                let (len, page) = if self.chance(75) { (USUAL, on) } else { (len, self.rng.usize(..PAGES)) };
                Step::Page { on, a, pool: out, len, page, microseconds }
            }
            5..7 => Step::Tiles { on, from: a, to: out, len },
            7..9 => launch(Passing::Addresses { released: self.chance(30) }),
            9..11 => launch(Passing::Tables(self.stream())),
            _ => launch(Passing::Slices),
        };
        self.recent.insert(0, step.clone());
        self.recent.truncate(6);
        step
    }

    /// Recent work again, or a loop of new work.
    fn repeat(&mut self) -> Step {
        if !self.recent.is_empty() && self.chance(65) {
            return self.recent[self.rng.usize(..self.recent.len())].clone();
        }
        let (times, mut body) = (self.rng.usize(2..5), Vec::new());
        for _ in 0..self.rng.usize(1..4) {
            let on = self.stream();
            body.push(self.work(on));
        }
        Step::Repeat {
            times,
            body: Body(body),
        }
    }

    #[rustfmt::skip]
    fn graph_step(&mut self) -> Step {
        let on = self.stream();
        if !self.capturing && (self.graphs.is_empty() || self.chance(30)) {
            return self.capture(on);
        }
        let (graph, origin) = match self.graphs.is_empty() {
            true => (0, on),
            false => self.pick(&self.graphs.clone()),
        };
        match self.rng.usize(..20) {
            0 => Step::DropGraph { graph },
            1..4 if !self.capturing => Step::Update { on: origin, graph },
            _ => Step::Replay { on, graph, guarding: self.chance(10).then(|| self.pinned()) },
        }
    }

    #[rustfmt::skip]
    fn capture(&mut self, on: usize) -> Step {
        (self.capturing, self.favoured) = (true, vec![on]);
        let body = self.steps(1..12);
        self.capturing = false;
        if !self.private && !self.batching && self.chance(25) {
            return Step::HostCapture { on, replays: self.rng.usize(1..3), body };
        }
        let how = Capturing {
            graph: self.rng.usize(..GRAPHS),
            parallel: self.branching && self.chance(50),
            arena: self.chance(40).then(|| usize::from(self.chance(20)) % ARENAS),
            ending: if self.chance(10) { self.pick(&[Ending::Error, Ending::Panic]) } else { Ending::Graph },
        };
        self.graphs.push((how.graph, on));
        Step::Capture { on, how, body }
    }
}
