//! What check mode keeps in a context: its kernels, idle slots, and the trials that are overdue.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use once_cell::sync::OnceCell;

use super::plan::Plan;
use super::slot::Slot;
use super::tools::{SHEETS, Tools};
use crate::context::{Context, Layer, Service};
use crate::error::{Error, ErrorKind, Result};
use crate::order::{Queue, Use};
use crate::runtime::locks::LeafMutex;
use crate::runtime::per_context::PerContext;
use crate::runtime::{check_mode, spoilt};

/// Idle slots are kept up to this size in all.
const IDLE_BYTES: u64 = 1 << 30;

/// After this many kinds of launch, all count as new again.
const REMEMBERED: usize = 1 << 16;

/// How long a caller waits for a verdict.
const PATIENCE: Duration = Duration::from_secs(1);

/// The same while a trial on another stream is overdue, which this one may well be behind.
const SHORT_PATIENCE: Duration = Duration::from_millis(2);

/// Launches ask about overdue trials no more often than this.
const PAUSE: Duration = Duration::from_millis(50);

static ALL: PerContext<Checker> = PerContext::new();

pub(crate) struct Checker {
    context: u64,
    state: LeafMutex<State>,
    tools: OnceCell<Tools>,
}

struct State {
    /// The longest idle first.
    slots: Vec<Slot>,
    sheets: Vec<usize>,
    overdue: Vec<Overdue>,
    settled: Instant,
    /// How many launches of each kind have passed.
    passed: HashMap<u64, u32>,
}

/// What a trial has to itself until its work has finished.
pub(super) struct Lease {
    pub(super) sheet: usize,
    pub(super) slots: Vec<Slot>,
}

pub(super) struct Overdue {
    pub(super) end: Use,
    pub(super) lease: Lease,
    /// `None` if not all of it was queued, so that it has no verdict.
    pub(super) plan: Option<Arc<Plan>>,
}

impl Context {
    /// In check mode, loads its kernels along with the user's. Loading waits for all that is running, which by
    /// the first launch may be waiting for that launch.
    pub(crate) fn prepare_checks(&self) {
        if check_mode::is_on() {
            // The first trial tries again, and reports a failure.
            drop(Checker::of(self).tools(self));
        }
    }
}

impl Checker {
    pub(crate) fn of(context: &Context) -> &Arc<Self> {
        let create = || Self {
            context: context.id(),
            state: LeafMutex::new(State {
                slots: Vec::new(),
                sheets: Vec::from_iter(0..SHEETS),
                overdue: Vec::new(),
                settled: Instant::now(),
                passed: HashMap::new(),
            }),
            tools: OnceCell::new(),
        };
        context.service(Layer::Checks, || ALL.get_or_create(context.raw(), create))
    }

    pub(super) fn tools(&self, context: &Context) -> Result<&Tools> {
        self.tools.get_or_try_init(|| Tools::load(context))
    }

    /// How many launches of this kind have passed.
    pub(crate) fn passes(&self, kind: u64) -> u32 {
        self.state.lock().passed.get(&kind).copied().unwrap_or(0)
    }

    pub(crate) fn note_pass(&self, kind: u64) {
        let passed = &mut self.state.lock().passed;
        if passed.len() == REMEMBERED {
            passed.clear();
        }
        let count = passed.entry(kind).or_default();
        *count = count.checked_add(1).unwrap_or(2);
    }

    /// A sheet, and a slot for each of these sizes.
    pub(super) fn lease(&self, context: &Context, sizes: &[u64]) -> Result<Lease> {
        if self.state.lock().settled.elapsed() > PAUSE {
            self.settle();
        }
        self.tools(context)?;
        let sheet = self.state.lock().sheets.pop();
        let busy = || Error::new(ErrorKind::InUse, "too many checks have yet to finish");
        let (sheet, slots) = (sheet.ok_or_else(busy)?, Vec::new());
        let mut lease = Lease { sheet, slots };
        for &bytes in sizes {
            match self.slot(context, bytes) {
                Ok(slot) => lease.slots.push(slot),
                Err(error) => {
                    self.give_back(lease);
                    return Err(error);
                }
            }
        }
        Ok(lease)
    }

    fn slot(&self, context: &Context, bytes: u64) -> Result<Slot> {
        let mut state = self.state.lock();
        let fitting = (0..state.slots.len()).filter(|&at| state.slots[at].bytes >= bytes);
        // The same ones each time, so that the trials of a rehearsal differ only in their canaries.
        let order = |&at: &usize| (state.slots[at].bytes, state.slots[at].writable());
        if let Some(at) = fitting.min_by_key(order) {
            return Ok(state.slots.remove(at));
        }
        drop(state);
        let _current = context.make_current_relaxed()?;
        Slot::new(context, bytes).or_else(|error| match error.is_out_of_memory() {
            true => {
                self.keep_idle(0);
                Slot::new(context, bytes)
            }
            false => Err(error),
        })
    }

    /// No work may be left on it.
    pub(super) fn give_back(&self, lease: Lease) {
        let mut state = self.state.lock();
        state.sheets.push(lease.sheet);
        state.slots.extend(lease.slots);
        drop(state);
        self.keep_idle(IDLE_BYTES);
    }

    fn keep_idle(&self, bytes: u64) {
        let (mut state, mut freed) = (self.state.lock(), Vec::new());
        while state.slots.iter().map(|slot| slot.bytes).sum::<u64>() > bytes {
            freed.push(state.slots.remove(0));
        }
        drop(state);
    }

    /// How long to wait for a trial on `queue`. `None` if it is behind one that is overdue.
    pub(super) fn patience(&self, queue: &Queue) -> Option<Duration> {
        let state = self.state.lock();
        let mut ends = state
            .overdue
            .iter()
            .map(|it| &it.end)
            .filter(|end| !end.is_known_finished())
            .peekable();
        match ends.peek() {
            None => Some(PATIENCE),
            Some(_) => (!ends.any(|end| queue.precedes_next(end))).then_some(SHORT_PATIENCE),
        }
    }

    pub(super) fn put_off(&self, trial: Overdue) {
        self.state.lock().overdue.push(trial);
        spoilt::ask_first(|context| ALL.get(context).iter().for_each(|it| it.settle()));
    }

    /// Has the next wait report what the overdue trials that have finished have found.
    fn settle(&self) {
        let ends = Vec::from_iter(self.state.lock().overdue.iter().map(|it| it.end.clone()));
        let mut stuck = Vec::<&Use>::new();
        for end in &ends {
            if stuck.iter().any(|earlier| earlier.shares_stream_with(end)) {
                continue;
            } else if !end.poll().unwrap_or(false) {
                stuck.push(end);
                continue;
            }
            let mut state = self.state.lock();
            let at = state.overdue.iter().position(|it| it.end == *end);
            let Some(Overdue { lease, plan, .. }) = at.map(|at| state.overdue.remove(at)) else {
                continue;
            };
            drop(state);
            if let Some((plan, tools)) = plan.zip(self.tools.get())
                // SAFETY: all of the trial was queued, and has finished.
                && let Err(error) = plan.judge(&unsafe { tools.results(lease.sheet, lease.slots.len()) })
            {
                let late =
                    |reason: &str| format!("check mode found that in `{}`, {reason}", plan.name);
                spoilt::add(
                    self.context,
                    error.explained(ErrorKind::BadAccess, late),
                    &Weak::new(),
                );
            }
            self.give_back(lease);
        }
        self.state.lock().settled = Instant::now();
    }
}

impl Service for Arc<Checker> {
    fn trim(&self) {
        self.settle();
        self.keep_idle(0);
    }
}
