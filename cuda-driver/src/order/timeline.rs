//! A stream's count of operations, and the marks that let others wait for one of them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::queue::{SubmitState, is_capturing, is_legacy};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::current::RawContext;
use crate::runtime::failure::insist;
use crate::runtime::locks::{AtomicBool, AtomicU64, AtomicUsize, Mutex};
use crate::runtime::raw_event::RawEvent;
use crate::runtime::table::call;
use crate::sys::{CU_STREAM_LEGACY, CUstream};

/// How many marks a timeline keeps. A consumer further behind than this waits a little longer than it needs to.
const RING: usize = 256;

/// An event that finishes when the first `count` operations have.
pub(super) struct Mark {
    pub(super) event: RawEvent,
    pub(super) count: u64,
}

/// It outlives its stream for as long as a use refers to it. The context's list retires it before the context goes.
/// Each launch writes to it, so it shares no cache line with another thread's.
#[repr(align(64))]
pub(super) struct Timeline {
    /// Never zero and never reused.
    pub(super) id: u64,
    pub(super) context: RawContext,
    /// How many queues submit to this timeline.
    pub(super) queues: AtomicUsize,
    pub(super) submit: Mutex<SubmitState>,
    /// Operations queued. Changed only under the submit lock.
    count: AtomicU64,
    /// Operations known to have finished.
    finished: AtomicU64,
    /// Whether every operation is followed by a mark.
    marking: AtomicBool,
    marks: Mutex<Marks>,
}

#[derive(Default)]
struct Marks {
    /// Oldest first.
    ring: VecDeque<Arc<Mark>>,
    spare: Vec<Arc<Mark>>,
    /// The stream, while any thread may record on it. Otherwise every operation has been marked already.
    stream: Option<CUstream>,
    /// Why the latest mark could not be taken.
    failure: Option<Error>,
    /// Whether that was on the legacy stream, where any thread can take it later, since it lives as long as its context.
    on_legacy: bool,
}

impl Timeline {
    /// `private` is the stream if nobody else has its handle. If someone has, every operation is marked.
    pub(super) fn new(context: RawContext, private: Option<CUstream>) -> Arc<Self> {
        static IDS: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1);
        Arc::new(Self {
            id: IDS.fetch_add(1, Relaxed),
            context,
            queues: AtomicUsize::new(0),
            submit: Mutex::new(SubmitState::new(private)),
            count: AtomicU64::new(0),
            finished: AtomicU64::new(0),
            marking: AtomicBool::new(private.is_none()),
            marks: Mutex::new(Marks {
                stream: private,
                ..Marks::default()
            }),
        })
    }

    #[inline]
    pub(super) fn count(&self) -> u64 {
        self.count.load(Acquire)
    }

    #[inline]
    pub(super) fn is_known_finished(&self, count: u64) -> bool {
        count <= self.finished.load(Acquire)
    }

    pub(super) fn start_marking(&self) {
        self.marking.store(true, Relaxed);
    }

    /// Counts the operation just queued, and marks it if asked or if marking. It is counted even if this fails.
    ///
    /// # Safety
    /// The caller holds the submit lock, `stream` is this timeline's and is not capturing, and the context is current.
    #[inline(always)]
    pub(super) unsafe fn publish(&self, stream: CUstream, mark: bool) -> Result<()> {
        if mark || self.marking.load(Relaxed) {
            // SAFETY: passed on from the caller.
            return unsafe { self.publish_marked(stream, self.count() + 1) };
        }
        self.publish_unmarked();
        Ok(())
    }

    /// Counts an operation on a private stream, where a mark can be taken later. The caller holds the submit lock.
    #[inline]
    pub(super) fn publish_unmarked(&self) {
        self.count.store(self.count.load(Relaxed) + 1, Release);
    }

    /// Counts an operation that `error` keeps from being marked. The caller holds the submit lock.
    pub(super) fn publish_unmarkable(&self, stream: CUstream, error: Error) {
        self.marks.lock().fail(stream, error);
        self.publish_unmarked();
    }

    /// # Safety
    /// As for [`publish`](Self::publish).
    unsafe fn publish_marked(&self, stream: CUstream, count: u64) -> Result<()> {
        // SAFETY: passed on from the caller.
        let recorded = unsafe { self.marks.lock().record(self, stream, count) };
        // With no mark to wait for, the operation has to be over before anyone hears of it.
        // SAFETY: passed on from the caller.
        if recorded.is_err() && unsafe { drain(self.context, stream) }.is_ok() {
            self.finished.fetch_max(count, AcqRel);
        }
        self.count.store(count, Release);
        recorded
    }

    /// The oldest mark that covers `count`, taken now if there is none. `None` if `count` has finished.
    pub(super) fn cover(&self, count: u64) -> Result<Option<Arc<Mark>>> {
        self.cover_in(&mut self.marks.lock(), count)
    }

    /// Like [`cover`](Self::cover), but fails rather than wait for the lock.
    pub(super) fn try_cover(&self, count: u64) -> Result<Option<Arc<Mark>>> {
        let mut marks = self.marks.try_lock().ok_or_else(busy)?;
        self.cover_in(&mut marks, count)
    }

    fn cover_in(&self, marks: &mut Marks, count: u64) -> Result<Option<Arc<Mark>>> {
        if self.is_known_finished(count) {
            return Ok(None);
        }
        if let Some(mark) = marks
            .ring
            .get(marks.ring.partition_point(|mark| mark.count < count))
        {
            return Ok(Some(Arc::clone(mark)));
        }
        let late = marks.on_legacy.then_some(CU_STREAM_LEGACY);
        let stream = marks.stream.or(late).ok_or_else(|| {
            marks.failure.clone().unwrap_or_else(|| {
                Error::new(ErrorKind::Driver, "earlier work could not be marked")
            })
        })?;
        let _current = self.context.make_current()?;
        if marks.on_legacy {
            // SAFETY: the context is current. This fails where a record would break a blocking stream's capture.
            unsafe { is_capturing(stream) }?;
        }
        // SAFETY: `marks.stream` is cleared before the stream is destroyed or shared. It is not capturing,
        // because a capture begins by covering every count and adds none. The legacy stream never is.
        unsafe { marks.record(self, stream, self.count()) }?;
        Ok(marks.ring.back().cloned())
    }

    /// Covers all work so far, after which only the holder of the submit lock records on the stream.
    /// If this fails nothing has changed. With `wait` false it fails rather than wait for the lock.
    pub(super) fn seal(&self, wait: bool) -> Result<()> {
        let mut marks = if wait {
            self.marks.lock()
        } else {
            self.marks.try_lock().ok_or_else(busy)?
        };
        match insist(|| self.cover_in(&mut marks, self.count()).map(drop)) {
            Err(error) if !error.is_fatal() => return Err(error),
            covered => marks.failure = covered.err(),
        }
        marks.stream = None;
        self.start_marking();
        Ok(())
    }

    /// For a stream that is going away and cannot be sealed: waits for its work in place of marking it.
    pub(super) fn seal_by_waiting(&self) {
        let stream = self.marks.lock().stream.take();
        // SAFETY: `marks.stream` is only set while the stream is alive, and its last queue is not capturing.
        match stream.map(|stream| unsafe { drain(self.context, stream) }) {
            Some(Ok(())) => drop(self.finished.fetch_max(self.count(), AcqRel)),
            Some(Err(error)) => self.marks.lock().failure = Some(error),
            None => {}
        }
    }

    /// Blocks until `count` has finished.
    pub(super) fn wait(&self, count: u64) -> Result<()> {
        if let Some(mark) = self.cover(count)? {
            mark.event.synchronize()?;
            self.finished.fetch_max(mark.count, AcqRel);
        }
        Ok(())
    }

    /// Asks the driver whether `count` has finished.
    pub(super) fn poll(&self, count: u64) -> Result<bool> {
        let Some(mark) = self.cover(count)? else {
            return Ok(true);
        };
        if self.query(&mark)? {
            return Ok(true);
        }
        // On a stream that stays far behind its host, only the oldest mark stays put long enough to finish.
        let oldest = self
            .marks
            .lock()
            .oldest_unfinished(self)
            .filter(|oldest| oldest.count < mark.count);
        drop(mark);
        oldest.map_or(Ok(false), |oldest| self.query(&oldest).map(|_| false))
    }

    /// Learns how far the stream has come, and makes sure that a later call can learn of all work so far.
    pub(super) fn advance(&self) -> Result<()> {
        if self.poll(self.count())? {
            return Ok(());
        }
        let ring: Vec<_> = self.marks.lock().ring.iter().cloned().collect();
        // A binary search, in which each answer moves `finished`.
        let _ = ring.partition_point(|mark| {
            self.is_known_finished(mark.count) || self.query(mark).unwrap_or(false)
        });
        Ok(())
    }

    fn query(&self, mark: &Mark) -> Result<bool> {
        let finished = mark.event.query()?;
        if finished {
            self.finished.fetch_max(mark.count, AcqRel);
        }
        Ok(finished)
    }

    /// Destroys the marks of a timeline that has no queue left, if its work has finished and nobody holds one.
    pub(super) fn retire(&self) -> Result<bool> {
        // After a fault the work is over but not done, and whoever asks later must hear of it.
        let failure = match self.poll(self.count()) {
            Ok(false) => return Ok(false),
            Err(error) if !error.is_fatal() => return Err(error),
            finished => finished.err(),
        };
        let mut marks = self.marks.lock();
        let free = marks
            .ring
            .iter()
            .chain(&marks.spare)
            .all(|mark| Arc::strong_count(mark) == 1);
        if free {
            *marks = Marks {
                failure,
                ..Marks::default()
            };
        }
        Ok(free)
    }
}

impl Marks {
    fn fail(&mut self, stream: CUstream, error: Error) {
        self.failure = Some(error);
        self.on_legacy = is_legacy(stream);
    }

    /// # Safety
    /// `stream` must be alive and not capturing, with the timeline's context current.
    unsafe fn record(&mut self, timeline: &Timeline, stream: CUstream, count: u64) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { self.push(timeline, stream, count) }
            .inspect_err(|error| self.fail(stream, error.clone()))
    }

    /// # Safety
    /// As for [`record`](Self::record).
    unsafe fn push(&mut self, timeline: &Timeline, stream: CUstream, count: u64) -> Result<()> {
        // The oldest mark is only reused once it is known to have finished, so that progress can always be seen.
        if self
            .ring
            .front()
            .is_some_and(|oldest| timeline.is_known_finished(oldest.count))
        {
            self.spare.extend(self.ring.pop_front());
        } else if self.ring.len() >= RING {
            self.spare.extend(self.ring.remove(1));
        }
        // A mark that someone is waiting for stays among the spares until they let go.
        let mut mark = match self
            .spare
            .iter()
            .rposition(|mark| Arc::strong_count(mark) == 1)
        {
            Some(index) => self.spare.swap_remove(index),
            None => Arc::new(Mark {
                event: RawEvent::new(timeline.context)?,
                count,
            }),
        };
        Arc::get_mut(&mut mark)
            .expect("spares are not handed out")
            .count = count;
        // SAFETY: passed on from the caller.
        let recorded = unsafe { mark.event.record(stream) };
        match recorded {
            Ok(()) => self.ring.push_back(mark),
            Err(_) => self.spare.push(mark),
        }
        recorded
    }

    fn oldest_unfinished(&mut self, timeline: &Timeline) -> Option<Arc<Mark>> {
        let finished = self
            .ring
            .partition_point(|mark| timeline.is_known_finished(mark.count));
        self.spare.extend(self.ring.drain(..finished));
        self.ring.front().cloned()
    }
}

/// Blocks until the stream is idle, for when there is no mark to wait for.
///
/// # Safety
/// `stream` must be alive and not capturing.
pub(super) unsafe fn drain(context: RawContext, stream: CUstream) -> Result<()> {
    // SAFETY: passed on from the caller.
    context.release(|| unsafe { call!(cuStreamSynchronize(stream)) })
}

pub(super) fn busy() -> Error {
    Error::new(ErrorKind::InUse, "another thread is using the stream")
}
