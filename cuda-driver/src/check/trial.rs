//! One run of some work on copies of its slices.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::checker::{Checker, Lease, Overdue};
use super::note;
use super::plan::{Group, Plan};
use super::slot::Slot;
use super::tools::{ADDRESSES, COPY_BACK, DIGEST, MOVED, NO_STRAY, Span, WRITABLE};
use crate::alloc::place::ALIGNMENT;
use crate::error::{Error, Result};
use crate::order::{Operation, Use};
use crate::runtime::locks::thread;
use crate::stream::Stream;
use crate::sys::CUstream;

/// How long a wait asks without sleeping.
const SPIN: Duration = Duration::from_millis(2);

/// The canaries on each side are as long as the slice, within these bounds.
const LEAST_CANARIES: u64 = 256;
const MOST_CANARIES: u64 = 256 << 10;

/// Where a copy lies in its slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Placing {
    BetweenCanaries,
    /// Right after unmapped addresses, as far as its alignment allows.
    AtStart,
    /// Right before them.
    AtEnd,
}

/// Which canaries are large positive numbers, as floats and as integers. The others are negative, and as floats tiny.
/// So a sum, a maximum or a comparison that takes one in comes out differently.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Canaries {
    Small,
    Large,
    /// Those of one copy, or only those after it.
    LargeAt {
        copy: usize,
        only_after: bool,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct Setup {
    pub(crate) mutable: Placing,
    pub(crate) shared: Placing,
    /// Whether a store to a shared slice faults.
    pub(crate) protects: bool,
    pub(crate) canaries: Canaries,
    /// A copy's address equals the original's modulo this, which is a power of two from 8 to 256.
    pub(crate) alignment: u64,
    pub(crate) copies_back: bool,
    pub(crate) digests: bool,
}

impl Setup {
    /// The most that a single run can find, for work that has passed this often. Stray writes get named, and stray
    /// reads fault at each end in turn.
    pub(crate) fn single(passes: u32) -> Self {
        Self {
            mutable: Placing::BetweenCanaries,
            shared: [Placing::AtEnd, Placing::AtStart][passes as usize % 2],
            protects: false,
            canaries: Canaries::Small,
            alignment: ALIGNMENT as u64,
            copies_back: true,
            digests: false,
        }
    }

    /// What the work has done if it faults.
    fn suspicion(&self) -> &'static str {
        match (self.mutable, self.protects) {
            (Placing::AtEnd, _) => "it reads past the end of a slice",
            (_, true) => {
                "it reads before the start of a slice, or stores to a shared one what is there already"
            }
            _ => "there was a fault before it had finished, as when it reaches far outside a slice",
        }
    }
}

pub(crate) enum Outcome {
    /// With a hash of all that the work has written, if the setup asks for one.
    Passed(u64),
    Overdue,
}

pub(crate) struct Trial {
    checker: Arc<Checker>,
    plan: Arc<Plan>,
    setup: Setup,
    spans: Vec<Span>,
    /// `None` once it has been handed on.
    lease: Option<Lease>,
}

impl Trial {
    /// `None` if there is no room for the copies, which it says in the log.
    pub(crate) fn new(stream: &Stream, plan: &Arc<Plan>, setup: Setup) -> Option<Self> {
        let checker = Arc::clone(Checker::of(stream.context()));
        let size = |(bytes, _)| bytes + 2 * (canaries(bytes) + ALIGNMENT as u64);
        let sizes = Vec::from_iter(plan.shape(1).map(size));
        let lease = checker
            .lease(stream.context(), &sizes)
            .inspect_err(|error| {
                // After a fault the work itself will fail.
                if !error.is_fatal() {
                    note(format_args!("`{}` runs unchecked when {error}", plan.name));
                }
            });
        let lease = lease.ok()?;
        let all = plan.groups.iter().zip(&lease.slots).enumerate();
        let spans = all.map(|(index, (group, slot))| span(index, group, slot, &setup));
        Some(Self {
            checker,
            plan: Arc::clone(plan),
            setup,
            spans: spans.collect(),
            lease: Some(lease),
        })
    }

    /// What the work is to be given in place of an argument that may be an address.
    pub(crate) fn moved(&self, word: u64) -> u64 {
        let span = self.plan.find(word).map(|index| &self.spans[index]);
        span.map_or(word, |span| span.seen + (word - span.original))
    }

    /// Submits `operation`, whose operands the plan was made of, and waits for the verdict. `work` queues it.
    pub(crate) fn run(
        mut self,
        stream: &Stream,
        operation: Operation<'_>,
        work: &mut dyn FnMut(CUstream) -> Result<()>,
    ) -> Result<Outcome> {
        let (queue, checker) = (stream.queue(), Arc::clone(&self.checker));
        let tools = checker.tools(stream.context())?;
        let mut lease = None;
        let queued = queue.submit_now(operation.marked(), "make the call again", |raw| {
            let sheet = self.lease.as_ref().map_or(0, |lease| lease.sheet);
            lease = self.lease.take();
            // SAFETY: the operands cover the originals, and the lease is kept until the work has finished.
            unsafe { tools.surround(raw, sheet, &self.spans, work) }
        });
        let Some(lease) = lease else {
            return queued.map(|_| Outcome::Overdue);
        };
        let finished = queued
            .clone()
            .and_then(|end| match checker.patience(queue) {
                Some(patience) => {
                    finishes_within(&end, patience).map_err(|error| self.explain_fault(error))
                }
                None => Ok(false),
            });
        if !matches!(finished, Ok(true)) {
            let plan = queued.is_ok().then(|| Arc::clone(&self.plan));
            let end = queued.unwrap_or_else(|_| queue.latest());
            checker.put_off(Overdue { end, lease, plan });
            finished?;
            note(format_args!(
                "`{}` did not finish in time, so its call did not wait; a later wait reports what is found",
                self.plan.name
            ));
            return Ok(Outcome::Overdue);
        }
        // SAFETY: all of it was queued, and has finished.
        let spans = unsafe { tools.results(lease.sheet, self.spans.len()) };
        checker.give_back(lease);
        self.plan.judge(&spans)?;
        let digests = spans.iter().map(|span| span.digest);
        Ok(Outcome::Passed(
            digests.fold(0, |all, one| all.rotate_left(7) ^ one),
        ))
    }

    fn explain_fault(&self, error: Error) -> Error {
        let (kind, geometry) = (error.kind(), &self.plan.geometry);
        error.explained(kind, |reason| {
            format!("{}{geometry}: {reason}", self.setup.suspicion())
        })
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        if let Some(lease) = self.lease.take() {
            self.checker.give_back(lease);
        }
    }
}

/// It only fails after a fault. Any other failure to ask leaves the answer open.
fn finishes_within(end: &Use, patience: Duration) -> Result<bool> {
    let start = Instant::now();
    for round in 0.. {
        match end.poll() {
            Ok(true) => return Ok(true),
            Err(error) if error.is_fatal() => return Err(error),
            // This thread may not have been running for most of that time.
            _ if round >= 8 && start.elapsed() > patience => break,
            _ if start.elapsed() > SPIN => thread::sleep(Duration::from_micros(100)),
            _ => std::hint::spin_loop(),
        }
    }
    Ok(false)
}

fn canaries(bytes: u64) -> u64 {
    bytes
        .clamp(LEAST_CANARIES, MOST_CANARIES)
        .next_multiple_of(ALIGNMENT as u64)
}

fn span(index: usize, group: &Group, slot: &Slot, setup: &Setup) -> Span {
    let (original, bytes) = (group.range.start, group.range.end - group.range.start);
    let (is_moved, is_writable) = (group.stays.is_none(), group.is_writable);
    let (lead, room) = (
        original % setup.alignment,
        if is_moved { canaries(bytes) } else { 0 },
    );
    let offset = match if is_writable {
        setup.mutable
    } else {
        setup.shared
    } {
        Placing::BetweenCanaries => room + lead,
        Placing::AtStart => lead,
        Placing::AtEnd => slot.bytes - (lead + bytes).next_multiple_of(setup.alignment) + lead,
    };
    let (start, end) = (
        offset.saturating_sub(room + lead) & !7,
        offset + bytes + room,
    );
    let end = end.next_multiple_of(8).min(slot.bytes);
    // Each copy has other canaries, so that it shows when those of one are copied over those of another.
    let canary =
        |is_large| u64::from_ne_bytes([if is_large { 0x71 } else { 0xb1 } + (index % 10) as u8; 8]);
    let is_large = |is_after: bool| match setup.canaries {
        Canaries::LargeAt { copy, only_after } => copy == index && (is_after || !only_after),
        all => all == Canaries::Large,
    };
    let flag = |flag, is_set| if is_set { flag } else { 0 };
    let is_protected = setup.protects && !is_writable;
    Span {
        original,
        copy: slot.writable() + offset,
        seen: offset
            + if is_protected {
                slot.read_only()
            } else {
                slot.writable()
            },
        bytes,
        before: offset - start,
        after: end - offset - bytes,
        canaries: [canary(is_large(false)), canary(is_large(true))],
        flags: flag(MOVED, is_moved)
            | flag(ADDRESSES, is_moved && group.holds_addresses)
            | flag(WRITABLE, is_writable)
            | flag(COPY_BACK, setup.copies_back)
            | flag(DIGEST, setup.digests),
        stray: NO_STRAY,
        digest: 0,
    }
}
