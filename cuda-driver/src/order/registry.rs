//! What ordering keeps in a context: its timelines, and the calls that are under way.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::{Arc, Weak};

use super::hold_record::HoldRecord;
use super::timeline::Timeline;
use super::uses::{Use, Uses};
use crate::context::{Context, Layer, Service};
use crate::error::Result;
use crate::runtime::locks::{LeafMutex, Mutex, rank};
use crate::runtime::per_context::PerContext;
use crate::runtime::sanitizer::Witness;
use crate::runtime::{failure, process};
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

/// One for each [`Context`] and its clones.
pub(super) struct Registry {
    timelines: Arc<Mutex<Timelines, { rank::LIST }>>,
    pub(super) shared: Arc<SharedRegistry>,
    pub(super) witness: Witness,
}

/// One for each of the driver's contexts, which may have been wrapped more than once.
#[derive(Default)]
pub(super) struct SharedRegistry {
    /// Held while one of our captures begins, so that a call either is listed first or finds the capture.
    pub(super) holds: Mutex<Vec<HoldRecord>, { rank::LIST }>,
    timelines: LeafMutex<Vec<Weak<Mutex<Timelines, { rank::LIST }>>>>,
}

#[derive(Default)]
struct Timelines {
    all: BTreeMap<Key, Arc<Timeline>>,
    sweep_at: usize,
}

impl Registry {
    pub(super) fn of(context: &Context) -> &Self {
        static SHARED: PerContext<SharedRegistry> = PerContext::new();
        context.service(Layer::Order, || {
            let shared = SHARED.get_or_create(context.raw(), SharedRegistry::default);
            let (timelines, witness) = (Arc::default(), Witness::of(context.raw()));
            let mut lists = shared.timelines.lock();
            lists.retain(|list| list.strong_count() > 0);
            lists.push(Arc::downgrade(&timelines));
            drop(lists);
            Self {
                timelines,
                shared,
                witness,
            }
        })
    }
}

/// The timeline for a new queue, which is counted in.
pub(super) fn timeline_for(context: &Context, identity: Identity) -> Arc<Timeline> {
    let mut list = Registry::of(context).timelines.lock();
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

impl Timelines {
    fn add(&mut self, timeline: Arc<Timeline>) -> &mut Arc<Timeline> {
        self.all
            .entry(Key::Timeline(timeline.id))
            .or_insert(timeline)
    }
}

/// The latest operation on every stream of the driver's context.
pub(super) fn all_work(context: &Context) -> Uses {
    let lists = Registry::of(context).shared.timelines.lock().clone();
    let mut work = Uses::default();
    for list in lists.iter().filter_map(Weak::upgrade) {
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

impl Service for Registry {
    fn wind_down(&self) -> Result<bool> {
        let list = self.timelines.lock();
        let retire =
            |all, timeline: &Arc<Timeline>| Ok(all && failure::is_over(timeline.retire())?);
        list.all.values().try_fold(true, retire)
    }
}
