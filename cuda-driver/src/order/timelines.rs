//! All the timelines of a context.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::{Arc, PoisonError, Weak};

use super::release::Patience;
use super::timeline::Timeline;
use super::uses::{Use, Uses};
use crate::context::{Context, Layer, Service};
use crate::error::Result;
use crate::runtime::background::Readiness;
use crate::runtime::locks::Mutex;
use crate::runtime::process;
use crate::runtime::sanitizer::Witness;
use crate::sys::CUstream;

/// Idle timelines are kept up to this number, so that wrapping the streams of a pool again and again finds them.
const KEPT: usize = 256;

/// What is known of a stream when its timeline is chosen.
#[derive(Clone, Copy)]
pub(super) enum Identity {
    /// We made it, and nobody else has its handle.
    Private(CUstream),
    /// Someone else's, with the driver's id for it, which unlike its handle is never reused.
    Known(u64),
    Unknown,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Stream(u64),
    Timeline(u64),
}

/// Every list, with its context's id. A driver context that was wrapped more than once has several.
static LISTS: std::sync::Mutex<Vec<(u64, Weak<Mutex<List>>)>> = std::sync::Mutex::new(Vec::new());

struct Timelines {
    list: Arc<Mutex<List>>,
    witness: Option<Arc<Witness>>,
}

#[derive(Default)]
struct List {
    all: BTreeMap<Key, Arc<Timeline>>,
    sweep_at: usize,
    patience: Patience,
}

impl Timelines {
    fn of(context: &Context) -> &Self {
        context.service(Layer::Order, || {
            let list = Arc::default();
            let mut lists = LISTS.lock().unwrap_or_else(PoisonError::into_inner);
            lists.retain(|(_, list)| list.strong_count() > 0);
            lists.push((context.id(), Arc::downgrade(&list)));
            Self {
                list,
                witness: Witness::of(context.raw()),
            }
        })
    }
}

/// Under compute-sanitizer, passes what the host knows on to a stream that may be new.
///
/// # Safety
/// `stream` must be alive and not capturing.
pub(super) unsafe fn brief(context: &Context, stream: CUstream) -> Result<()> {
    let Some(witness) = &Timelines::of(context).witness else {
        return Ok(());
    };
    // SAFETY: the caller vouches for the stream. Whoever holds the witness lets go before their context does.
    unsafe { witness.brief(stream) }
}

/// The timeline for a new queue, which is counted in.
pub(super) fn join(context: &Context, identity: Identity) -> Arc<Timeline> {
    let mut list = Timelines::of(context).list.lock();
    if list.all.len() >= list.sweep_at.max(KEPT) {
        list.all.retain(|_, timeline| {
            timeline.queues.load(Acquire) > 0 || !timeline.retire().unwrap_or(false)
        });
        list.sweep_at = list.all.len() * 3 / 2;
    }
    let new = |private| Timeline::new(context.raw(), private);
    let timeline = match identity {
        Identity::Known(id) => list.all.entry(Key::Stream(id)).or_insert_with(|| new(None)),
        Identity::Private(stream) => list.add(new(Some(stream))),
        Identity::Unknown => list.add(new(None)),
    };
    timeline.queues.fetch_add(1, Relaxed);
    Arc::clone(timeline)
}

impl List {
    fn add(&mut self, timeline: Arc<Timeline>) -> &mut Arc<Timeline> {
        self.all
            .entry(Key::Timeline(timeline.id))
            .or_insert(timeline)
    }
}

/// The latest operation on every stream of the context.
pub(super) fn all_work(context: &Context) -> Uses {
    let all = LISTS.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let mut work = Uses::default();
    for list in all
        .iter()
        .filter(|(id, _)| *id == context.id())
        .filter_map(|(_, list)| list.upgrade())
    {
        for timeline in list.lock().all.values() {
            work.add(&Use::new(timeline, timeline.count()));
        }
    }
    work
}

/// Blocks until all that this library has queued in the context has finished.
/// Unlike the driver's context-wide synchronise, it leaves open captures alone.
pub(crate) fn wait_for_all_work(context: &Context) -> Result<()> {
    process::check()?;
    all_work(context).wait()
}

impl Service for Timelines {
    fn wind_down(&self) -> Readiness {
        let mut list = self.list.lock();
        let retired = list
            .all
            .values()
            .try_fold(true, |all, timeline| Ok(all && timeline.retire()?));
        list.patience.judge(retired)
    }
}
