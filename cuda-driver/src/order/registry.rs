//! What ordering keeps in a context: its timelines, and the calls that are under way.

use std::hash::{Hash, Hasher};
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::{Arc, Weak};

use super::footprint::{Footprint, Footprints};
use super::hold_record::HoldRecord;
use super::quick_map::QuickMap;
use super::submit_state::SubmitState;
use super::timeline::Timeline;
use super::uses::{Use, Uses};
use crate::context::{Context, Layer, Service};
use crate::error::Result;
use crate::runtime::locks::{LeafMutex, Mutex, rank};
use crate::runtime::per_context::PerContext;
use crate::runtime::sanitizer::Witness;
use crate::runtime::spare_events::SpareEvents;
use crate::runtime::{failure, process};
use crate::sys::CUstream;

/// Idle timelines are kept up to this number, so that wrapping the streams of a pool again and again finds them.
/// It grows for a larger pool.
const KEPT: usize = 256;

/// With this many streams, rotating through all their marks would keep missing the CPU's caches.
const LARGE_POOL: usize = 64;

/// What is known of a stream when its timeline is chosen.
#[derive(Clone, Copy)]
pub(super) enum Identity {
    /// We made it, and nobody else has its handle.
    Private(CUstream),
    /// Someone else's, with the driver's id for it, which unlike its handle is never reused.
    Known(u64),
    Unknown,
}

#[derive(PartialEq, Eq)]
enum Key {
    Stream(u64),
    Timeline(u64),
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let (Self::Stream(id) | Self::Timeline(id)) = self;
        hasher.write_usize(*id as usize);
    }
}

/// One for each [`Context`] and its clones.
pub(super) struct Registry {
    timelines: Arc<Mutex<Timelines, { rank::LIST }>>,
    pub(super) shared: Arc<SharedRegistry>,
    events: Arc<SpareEvents>,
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
    all: QuickMap<Key, Arc<Timeline>>,
    /// They are cleared at each sweep, so there are no more of them than timelines.
    footprints: Footprints,
    sweep_at: usize,
    /// The greatest id of a stream whose timeline was retired, and how often one up to that has been wrapped since.
    last_retired: u64,
    returns: usize,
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
                events: SpareEvents::of(context.raw()),
                witness,
            }
        })
    }

    /// Has the CPU fetch what a call on `stream` touches, if it is of a large pool.
    /// Returns whether it is time to [take its footprint](Self::take_footprint).
    pub(super) fn begin_turn(&self, stream: CUstream) -> bool {
        let mut list = self.timelines.lock();
        list.is_large_pool() && list.footprints.fetch(stream)
    }

    /// For the stream with this handle and id.
    #[cold]
    pub(super) fn take_footprint(&self, stream: CUstream, id: u64) {
        let (mut list, mut footprint) = (self.timelines.lock(), Footprint::default());
        if let Some(timeline) = list.all.get(&Key::Stream(id)) {
            footprint.add(timeline);
            timeline.add_to(&mut footprint);
            list.footprints.set(stream, footprint);
        }
    }
}

/// The timeline for a new queue, which is counted in.
pub(super) fn timeline_for(context: &Context, identity: Identity) -> Arc<Timeline> {
    let mut list = Registry::of(context).timelines.lock();
    let known = match identity {
        Identity::Known(id) => list.all.get(&Key::Stream(id)),
        _ => None,
    };
    let timeline = known
        .cloned()
        .unwrap_or_else(|| list.add(context, identity));
    timeline.queues.fetch_add(1, Relaxed);
    // A pool's size only shows with time, so this is judged anew at each wrap.
    if matches!(identity, Identity::Known(_)) && list.is_large_pool() {
        timeline.join_large_pool();
    }
    timeline
}

impl Timelines {
    fn is_large_pool(&self) -> bool {
        self.all.len() + self.returns > LARGE_POOL
    }

    fn add(&mut self, context: &Context, identity: Identity) -> Arc<Timeline> {
        // The driver numbers streams as it makes them. So one that is no newer than a retired one has most likely come
        // back, and its pool is larger than what is kept.
        let is_pooled = matches!(identity, Identity::Known(id) if id <= self.last_retired);
        self.returns += usize::from(is_pooled);
        if self.all.len() >= self.sweep_at.max(KEPT + 2 * self.returns) {
            self.sweep();
        }
        let private = match identity {
            Identity::Private(stream) => Some(stream),
            _ => None,
        };
        let state = SubmitState::new(private, &Registry::of(context).events);
        let timeline = Timeline::new(context.raw(), state);
        let key = match identity {
            Identity::Known(id) => Key::Stream(id),
            _ => Key::Timeline(timeline.id),
        };
        self.all.insert(key, Arc::clone(&timeline));
        timeline
    }

    fn sweep(&mut self) {
        let (mut last, mut retired) = (self.last_retired, 0);
        self.all.retain(|key, timeline| {
            let is_kept = timeline.queues.load(Acquire) > 0 || !timeline.retire().unwrap_or(false);
            if let (false, Key::Stream(id)) = (is_kept, key) {
                (last, retired) = (last.max(*id), retired + 1);
            }
            is_kept
        });
        self.footprints = Footprints::default();
        self.all.shrink_to(2 * self.all.len().max(KEPT));
        // What is kept for a pool that has gone shrinks again.
        self.returns -= self.returns.min(retired / 4);
        (self.last_retired, self.sweep_at) = (last, self.all.len() * 3 / 2);
    }
}

/// The latest operation on every stream of the driver's context.
pub(super) fn all_work(context: &Context) -> Uses {
    let lists = Registry::of(context).shared.timelines.lock().clone();
    let mut work = Uses::default();
    for list in lists.iter().filter_map(Weak::upgrade) {
        for timeline in list.lock().all.values() {
            work.add_distinct(Use::new(timeline, timeline.count()));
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
        let retire = |all, timeline: &Arc<Timeline>| Ok(all & failure::is_over(timeline.retire())?);
        list.all.values().try_fold(true, retire)
    }
}
