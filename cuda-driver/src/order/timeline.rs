//! A stream's count of operations, and the marks that let others wait for one of them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use smallvec::SmallVec;

use super::stream_kind::{StreamKind, is_capturing};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::current::RawContext;
use crate::runtime::locks::{self, AtomicBool, AtomicU64, AtomicUsize, Mutex, rank};
use crate::runtime::raw_event::RawEvent;
use crate::sys::CUstream;

/// How many other timelines a stream remembers having waited for.
const REMEMBERED: usize = 32;

/// How many marks a timeline keeps. A consumer further behind than this waits a little longer than it needs to.
const RING: usize = 256;

/// An event that finishes when the first `count` operations have.
pub(super) struct Mark {
    pub(super) event: RawEvent,
    pub(super) count: u64,
}

/// It outlives its stream for as long as a use refers to it. The registry retires it before the context goes.
/// Each launch writes to it, so it shares no cache line with another thread's.
#[repr(align(64))]
pub(super) struct Timeline {
    /// Never zero and never reused.
    pub(super) id: u64,
    pub(super) context: RawContext,
    /// How many queues submit to this timeline.
    pub(super) queues: AtomicUsize,
    pub(super) submit: Mutex<SubmitState, { rank::SUBMIT }>,
    /// Operations queued. Changed only under the submit lock.
    count: AtomicU64,
    /// Operations known to have finished.
    finished: AtomicU64,
    /// Whether every operation is followed by a mark.
    marks_all: AtomicBool,
    /// Whether a mark has ever failed.
    has_failed: AtomicBool,
    marks: Mutex<Marks, { rank::MARKS }>,
}

/// What a stream's submit lock guards. A reference to it proves that the lock is held.
pub(super) struct SubmitState {
    /// The stream, while it is alive and nobody else can add work to it or begin a capture on it.
    private: Option<CUstream>,
    /// The id of our own capture, which the stream began or was forked into.
    pub(super) capture: Option<u64>,
    /// Timelines and the counts already waited for, most recent last.
    waited: SmallVec<[(u64, u64); 4]>,
}

impl SubmitState {
    fn new(private: Option<CUstream>) -> Self {
        Self {
            private,
            capture: None,
            waited: SmallVec::new(),
        }
    }

    #[inline]
    pub(super) fn is_private(&self) -> bool {
        self.private.is_some()
    }

    /// The stream, if it is private and not capturing.
    pub(super) fn private_stream(&self) -> Option<CUstream> {
        self.private.filter(|_| self.capture.is_none())
    }

    pub(super) fn has_waited_for(&self, timeline: u64, count: u64) -> bool {
        self.waited
            .iter()
            .any(|&(id, covered)| id == timeline && covered >= count)
    }

    pub(super) fn remember(&mut self, timeline: u64, count: u64) {
        if self.has_waited_for(timeline, count) {
            return;
        }
        self.waited.retain(|(id, _)| *id != timeline);
        if self.waited.len() == REMEMBERED {
            self.waited.remove(0);
        }
        self.waited.push((timeline, count));
    }
}

#[derive(Default)]
struct Marks {
    /// Oldest first.
    ring: VecDeque<Arc<Mark>>,
    spare: Vec<Arc<Mark>>,
    /// The stream, while it is private, so that any thread may record on it. Otherwise every operation has been marked already.
    stream: Option<CUstream>,
    /// Why the latest mark could not be taken.
    failure: Option<Error>,
    /// Where whoever needs a mark that has failed can take it in its place, for as long as that handle is valid.
    stream_for_repair: Option<CUstream>,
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
            marks_all: AtomicBool::new(private.is_none()),
            has_failed: AtomicBool::new(false),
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

    pub(super) fn set_finished(&self, count: u64) {
        self.finished.fetch_max(count, AcqRel);
    }

    #[inline]
    pub(super) fn marks_all(&self) -> bool {
        self.marks_all.load(Relaxed)
    }

    pub(super) fn start_marking_all(&self) {
        self.marks_all.store(true, Relaxed);
    }

    /// Counts an operation. Unless the stream is private, it has to have been marked, or that has to have failed.
    #[inline]
    pub(super) fn count_one(&self, _locked: &mut SubmitState) {
        self.count.store(self.count.load(Relaxed) + 1, Release);
    }

    /// Marks the operation that will be counted next.
    ///
    /// # Safety
    /// `stream` must be this timeline's and not capturing, with the context current.
    pub(super) unsafe fn mark_next(&self, locked: &SubmitState, stream: CUstream) -> Result<()> {
        debug_assert!(locked.capture.is_none());
        // SAFETY: passed on from the caller.
        unsafe { self.marks.lock().record(self, stream, self.count() + 1) }
    }

    /// Notes that `error` keeps the operation that will be counted next from being marked.
    pub(super) fn fail_next(&self, _locked: &SubmitState, stream: CUstream, error: Error) {
        self.marks.lock().fail(self, stream, error);
    }

    /// The oldest mark that covers `count`, taken now if there is none. `None` if `count` has finished.
    pub(super) fn cover(&self, count: u64) -> Result<Option<Arc<Mark>>> {
        self.cover_in(&mut self.marks.lock(), count)
    }

    /// Learns whether `count` has finished, if that takes no new mark and no wait for a lock.
    pub(super) fn peek(&self, count: u64) {
        let mark = self.marks.try_lock().and_then(|marks| {
            let index = marks.ring.partition_point(|mark| mark.count < count);
            marks.ring.get(index).cloned()
        });
        drop(mark.map(|mark| self.query(&mark)));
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
        let stream = marks.stream.or(marks.stream_for_repair).ok_or_else(|| {
            marks.failure.clone().unwrap_or_else(|| {
                Error::new(ErrorKind::Driver, "earlier work could not be marked")
            })
        })?;
        let _current = self.context.make_current()?;
        // SAFETY: both handles are cleared before they become invalid, and the context is current.
        if marks.stream.is_none() && unsafe { is_capturing(stream) }? {
            let reason = "earlier work could not be marked, and its stream is being captured; wait for that to end";
            return Err(Error::capture(reason));
        }
        // SAFETY: as above. A private stream is not capturing, since a capture begins by covering every count and adds none.
        unsafe { marks.record(self, stream, self.count()) }?;
        Ok(marks.ring.back().cloned())
    }

    /// Marks the work so far and every later operation, since no mark can be taken late once others have the stream.
    /// Returns the count of the work so far if that could not be marked, so that the caller can wait for it instead.
    ///
    /// A caller that may not block gets an error in that case, and also if the lock is taken. Nothing has changed then.
    pub(super) fn end_privacy(
        &self,
        locked: &mut SubmitState,
        may_block: bool,
    ) -> Result<Option<u64>> {
        if !locked.is_private() {
            return Ok(None);
        }
        let mut marks = match may_block {
            true => self.marks.lock(),
            false => self.marks.try_lock().ok_or_else(busy)?,
        };
        marks.failure = match self.cover_in(&mut marks, self.count()) {
            Err(error) if !may_block || error.kind() == ErrorKind::NotPermitted => {
                return Err(error);
            }
            covered => covered.err(),
        };
        (locked.private, marks.stream) = (None, None);
        self.start_marking_all();
        Ok(marks.failure.is_some().then(|| self.count()))
    }

    /// For a handle that is about to become invalid. Takes any mark that has failed, since nobody can later.
    pub(super) fn forget_stream(&self) {
        if self.has_failed.load(Acquire) {
            let mut marks = self.marks.lock();
            // If this fails too, whoever needs the mark gets the first error.
            drop(self.cover_in(&mut marks, self.count()));
            marks.stream_for_repair = None;
        }
    }

    /// Blocks until `count` has finished.
    pub(super) fn wait(&self, count: u64) -> Result<()> {
        locks::assert_unlocked("waiting for the GPU");
        if let Some(mark) = self.cover(count)? {
            mark.event.synchronize()?;
            self.set_finished(mark.count);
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
            self.set_finished(mark.count);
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
    fn fail(&mut self, timeline: &Timeline, stream: CUstream, error: Error) {
        self.failure = Some(error);
        self.stream_for_repair = Some(StreamKind::of(stream).handle_for_any_thread(stream));
        timeline.has_failed.store(true, Release);
    }

    /// # Safety
    /// `stream` must be alive and not capturing, with the timeline's context current.
    unsafe fn record(&mut self, timeline: &Timeline, stream: CUstream, count: u64) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { self.push(timeline, stream, count) }
            .inspect_err(|error| self.fail(timeline, stream, error.clone()))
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

pub(super) fn busy() -> Error {
    Error::in_use("another thread is using the stream")
}
