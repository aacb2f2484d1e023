//! A stream's count of operations, and learning how many of them have finished.
//!
//! A thread that launches on a stream whose queue is full blocks in the driver, with the submit lock held. Until it
//! returns, the driver also blocks every other call on that stream. So only a caller that needs work which has no mark
//! yet waits for that lock, and it holds no other meanwhile. Asking whether work has finished never waits.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Duration;

use super::footprint::Footprint;
use super::marks::{FEW_MARKS, FEWEST_MARKS, MARKS, Mark, Marks};
use super::stream_kind::{StreamKind, is_capturing};
use super::submit_state::{Privacy, SubmitState};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::background::{Lane, RELEASES};
use crate::runtime::current::RawContext;
use crate::runtime::locks::{self, AtomicBool, AtomicU64, AtomicUsize, Mutex, rank, thread};
use crate::runtime::raw_event::RawEvent;
use crate::runtime::recent::Recent;
use crate::runtime::sanitizer;
use crate::runtime::table::call;
use crate::sys::CUstream;

/// With fewer unfinished operations than this, a stream has room for a mark. The driver's queue holds about 1,020.
const SURELY_ROOM: u64 = 512;

/// It outlives its stream for as long as a use refers to it. The registry retires it before the context goes.
/// Each launch writes to it, so it shares no cache line with another thread's.
#[repr(C, align(64))]
pub(super) struct Timeline {
    /// Never zero and never reused.
    pub(super) id: u64,
    /// Operations queued. Changed only under the submit lock, whose holder may have noted a use of the next count.
    count: AtomicU64,
    /// Whether another stream has had to wait for this one, after which every operation is marked.
    marks_all: AtomicBool,
    /// Whether someone needs a mark of the work so far, and could not take it. The next operation does, first of all.
    mark_is_wanted: AtomicBool,
    /// Whether its stream is of a large pool, and so keeps few marks.
    is_one_of_many: AtomicBool,
    /// Whether another stream has had to wait for a later mark than it needed.
    has_lacked_mark: AtomicBool,
    /// Whether a mark has ever failed.
    has_failed: AtomicBool,
    pub(super) recent: Arc<Recent>,
    pub(super) submit: Mutex<SubmitState, { rank::SUBMIT }>,
    /// Operations known to have finished.
    finished: AtomicU64,
    marks: Mutex<Marks, { rank::MARKS }>,
    pub(super) context: RawContext,
    /// How many queues submit to this timeline.
    pub(super) queues: AtomicUsize,
}

/// What stands for some operations.
pub(super) enum Cover {
    Finished,
    Mark(Mark),
    Unmarked,
}

impl Timeline {
    pub(super) fn new(context: RawContext, state: SubmitState) -> Arc<Self> {
        static IDS: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1);
        let (count, marks_all, mark_is_wanted, has_failed, finished, queues) = Default::default();
        let (submit, marks) = (Mutex::new(state), Mutex::default());
        let id = IDS.fetch_add(1, Relaxed);
        Arc::new(Self {
            id,
            count,
            marks_all,
            mark_is_wanted,
            is_one_of_many: AtomicBool::default(),
            has_lacked_mark: AtomicBool::default(),
            has_failed,
            recent: Recent::new(),
            submit,
            finished,
            marks,
            context,
            queues,
        })
    }

    #[inline]
    pub(super) fn count(&self) -> u64 {
        self.count.load(Acquire)
    }

    /// Counts an operation. If the stream is exposed, it has to have been marked, or that has to have failed.
    #[inline]
    pub(super) fn count_one(&self, _locked: &mut SubmitState) {
        self.count.store(self.count.load(Relaxed) + 1, Release);
    }

    #[inline]
    pub(super) fn is_known_finished(&self, count: u64) -> bool {
        count <= self.finished.load(Acquire)
    }

    pub(super) fn set_finished(&self, count: u64) {
        self.finished.fetch_max(count, AcqRel);
        self.recent.set_finished(count);
    }

    #[inline]
    pub(super) fn marks_all(&self) -> bool {
        self.marks_all.load(Relaxed)
    }

    pub(super) fn start_marking_all(&self) {
        self.marks_all.store(true, Relaxed);
    }

    pub(super) fn join_large_pool(&self) {
        self.is_one_of_many.store(true, Relaxed);
    }

    /// Adds what a launch touches. It never waits for the stream.
    pub(super) fn add_to(self: &Arc<Self>, footprint: &mut Footprint) {
        footprint.add_shared(self);
        footprint.add::<Recent>(&self.recent);
        if let Some(state) = self.submit.try_lock() {
            state.shortcuts.add_to(footprint);
            (state.spare_event.iter()).for_each(|event| footprint.add_shared(event));
        }
        self.marks.lock().add_to(footprint);
    }

    pub(super) fn note_lacking_mark(&self) {
        self.has_lacked_mark.store(true, Relaxed);
    }

    #[inline]
    pub(super) fn mark_is_wanted(&self) -> bool {
        self.mark_is_wanted.load(Relaxed)
    }

    /// Whether a mark could block, as far as is known with no driver call.
    pub(super) fn may_be_full(&self) -> bool {
        !self.is_known_finished(self.count().saturating_sub(SURELY_ROOM))
    }

    /// The same, after asking the driver how far the stream has come.
    #[cfg(feature = "dlpack")]
    pub(super) fn is_likely_full(&self) -> bool {
        self.peek(self.count().saturating_sub(SURELY_ROOM));
        self.may_be_full()
    }

    /// It makes no driver call.
    pub(super) fn cover(&self, count: u64) -> Cover {
        if self.is_known_finished(count) {
            return Cover::Finished;
        }
        let mark = self.marks.lock().covering(count).cloned();
        // The marks of finished work may have been destroyed meanwhile.
        match mark {
            None if self.is_known_finished(count) => Cover::Finished,
            _ => mark.map_or(Cover::Unmarked, Cover::Mark),
        }
    }

    /// The oldest mark that covers `count`, which is taken now if there is none. `None` if `count` has finished.
    pub(super) fn wait_for_mark(&self, count: u64) -> Result<Option<Mark>> {
        locks::assert_unlocked("waiting for a mark");
        let mut rounds = 0;
        loop {
            match self.cover(count) {
                Cover::Finished => return Ok(None),
                Cover::Mark(mark) => return Ok(Some(mark)),
                Cover::Unmarked => {}
            }
            if let Some(mut state) = self.submit.try_lock() {
                self.mark_late(&mut state)?;
                continue;
            }
            // A thread that launches without a pause could keep us from the lock for ever, so it is asked instead.
            self.mark_is_wanted.store(true, Relaxed);
            rounds += 1;
            match rounds < 100 {
                true => thread::yield_now(),
                false => thread::sleep(Duration::from_micros(50)),
            }
        }
    }

    /// Has the next operation mark the work so far first, and keeps all marks of that work until it has finished.
    pub(super) fn keep_marks(&self, _locked: &mut SubmitState) {
        self.mark_is_wanted.store(true, Relaxed);
        let mut marks = self.marks.lock();
        marks.kept = self.count();
        // No mark is thinned out any more, so only news of progress keeps their number down.
        let is_growing = marks.ring.len() > MARKS && !self.is_known_finished(marks.ring[0].count);
        let early = is_growing.then(|| marks.ring[MARKS / 4].clone());
        drop(marks);
        drop(early.map(|mark| self.query(&mark)));
    }

    /// Marks the work so far, unless it has a mark.
    pub(super) fn mark_late(&self, state: &mut SubmitState) -> Result<()> {
        self.mark_is_wanted.store(false, Relaxed);
        if !matches!(self.cover(self.count()), Cover::Unmarked) {
            return Ok(());
        }
        let _current = self.context.make_current()?;
        let stream = Self::stream_for_late_marks(state)?;
        // SAFETY: the stream is alive and not capturing, and its context is current.
        unsafe { self.mark(state, stream, self.count()) }
    }

    /// For a caller that has made the context current, and has found work with no mark.
    fn stream_for_late_marks(state: &SubmitState) -> Result<CUstream> {
        let stream = state.stream_for_late_marks.ok_or_else(|| {
            let unknown = || Error::new(ErrorKind::Driver, "earlier work could not be marked");
            state.failure.clone().unwrap_or_else(unknown)
        })?;
        // A private stream is not capturing, since our captures begin by marking all work and count none.
        // SAFETY: the handle is cleared before it becomes invalid, and the context is current.
        if state.privacy != Privacy::Private && unsafe { is_capturing(stream) }? {
            let reason = "earlier work could not be marked, and its stream is being captured; wait for that to end";
            return Err(Error::capture(reason));
        }
        Ok(stream)
    }

    /// Records a mark for `count`, behind the waits that are due.
    ///
    /// # Safety
    /// `stream` must come after the first `count` operations and not be capturing, with the context current.
    pub(super) unsafe fn mark(
        &self,
        state: &mut SubmitState,
        stream: CUstream,
        count: u64,
    ) -> Result<()> {
        debug_assert!(state.capture.is_none());
        let mut record = || {
            // SAFETY: passed on from the caller.
            unsafe { make_due_waits(state, stream) }?;
            let event = match state.spare_event.take() {
                Some(event) => event,
                None => self.another_event(state)?,
            };
            // SAFETY: as above.
            unsafe { event.record(stream) }?;
            let capacity = match (
                self.is_one_of_many.load(Relaxed),
                self.has_lacked_mark.load(Relaxed),
            ) {
                (false, _) => MARKS,
                (true, true) => FEW_MARKS,
                (true, false) => FEWEST_MARKS,
            };
            state.spare_event = self.marks.lock().push(
                Mark { event, count },
                self.finished.load(Acquire),
                capacity,
            );
            state.failure = None;
            Ok(())
        };
        record().inspect_err(|error: &Error| self.fail(state, stream, error))
    }

    /// Rather than wait for the driver to make an event, it gives up one of its older marks.
    #[cold]
    fn another_event(&self, state: &SubmitState) -> Result<Arc<RawEvent>> {
        let can_thin = self.marks.lock().ring.len() > FEWEST_MARKS;
        let spare = (state.events.as_ref()).and_then(|events| events.take(can_thin));
        if let Some(old) = spare.is_none().then(|| self.marks.lock().thin()).flatten() {
            return Ok(old);
        }
        spare
            .map_or_else(|| RawEvent::new(self.context), Ok)
            .map(Arc::new)
    }

    /// Notes that `error` keeps work on `stream` from being marked. Whoever needs that mark will try to take it.
    pub(super) fn fail(&self, state: &mut SubmitState, stream: CUstream, error: &Error) {
        state.failure = Some(error.clone());
        state.stream_for_late_marks = Some(StreamKind::of(stream).handle_for_any_thread(stream));
        self.has_failed.store(true, Release);
        self.mark_is_wanted.store(true, Relaxed);
    }

    /// Marks the work so far and every later operation, since no mark can be taken late once others may capture or
    /// destroy the stream. If that mark fails, the stream is exposed all the same.
    pub(super) fn expose(&self, state: &mut SubmitState) -> Result<()> {
        if state.privacy == Privacy::Exposed {
            return Ok(());
        }
        let marked = self.mark_late(state);
        match (&marked, state.stream_for_late_marks) {
            // We are in someone else's callback, and so is whoever gets the handle. There is time to try again.
            (Err(error), _) if error.kind() == ErrorKind::NotPermitted => return marked,
            (Err(error), Some(stream)) => self.fail(state, stream, error),
            _ => state.stream_for_late_marks = None,
        }
        state.privacy = Privacy::Exposed;
        marked
    }

    /// For a handle that is about to become invalid. Takes any mark that has failed, since nobody can later.
    pub(super) fn forget_stream(&self) {
        if self.has_failed.load(Acquire) {
            let mut state = self.submit.lock();
            // If this fails too, whoever needs the mark gets the error.
            drop(self.mark_late(&mut state));
            if state.privacy == Privacy::Exposed {
                state.stream_for_late_marks = None;
            }
        }
    }

    /// Blocks until `count` has finished.
    pub(super) fn wait(&self, count: u64) -> Result<()> {
        if let Some(mark) = self.wait_for_mark(count)? {
            mark.event.synchronize()?;
            self.set_finished(mark.count);
        }
        Ok(())
    }

    /// Learns whether `count` has finished, if it has a mark. If not, the stream's next operation takes one first.
    pub(super) fn peek(&self, count: u64) {
        match self.cover(count) {
            Cover::Finished => {}
            Cover::Mark(mark) => drop(self.query(&mark)),
            Cover::Unmarked => self.mark_is_wanted.store(true, Relaxed),
        }
    }

    /// Asks the driver whether `count` has finished. It never blocks.
    pub(super) fn poll(self: &Arc<Self>, count: u64) -> Result<bool> {
        if matches!(self.cover(count), Cover::Unmarked) {
            self.ask_for_mark()?;
        }
        let Cover::Mark(mark) = self.cover(count) else {
            return Ok(self.is_known_finished(count));
        };
        if self.query(&mark)? {
            return Ok(true);
        }
        // On a stream that stays far behind its host, only the oldest mark stays put long enough to finish.
        let oldest = self
            .marks
            .lock()
            .covering(self.finished.load(Acquire) + 1)
            .cloned();
        let oldest = oldest.filter(|oldest| oldest.count < mark.count);
        oldest.map_or(Ok(false), |oldest| self.query(&oldest).map(|_| false))
    }

    /// Takes a mark if that cannot block. If it could, the stream's next operation will, or the stream is seen to be idle.
    fn ask_for_mark(self: &Arc<Self>) -> Result<()> {
        self.mark_is_wanted.store(true, Relaxed);
        let Some(mut state) = self.submit.try_lock() else {
            return Ok(());
        };
        // The owner of a batched stream may have filled its queue, which we cannot know.
        if state.privacy == Privacy::Batched {
            if !std::mem::replace(&mut state.mark_is_coming, true) {
                let timeline = Arc::clone(self);
                RELEASES.soon_on(Lane::Events, self.context.id, move || {
                    let mut state = timeline.submit.lock();
                    state.mark_is_coming = false;
                    // If this fails, so does the end of the batch, or it takes the mark.
                    drop(timeline.mark_late(&mut state));
                });
            }
            return Ok(());
        }
        if !self.may_be_full()
            || state.failure.is_some()
            || !matches!(self.cover(self.count()), Cover::Unmarked)
        {
            return self.mark_late(&mut state);
        }
        let _current = self.context.make_current_relaxed()?;
        let stream = Self::stream_for_late_marks(&state)?;
        // SAFETY: the stream is alive and not capturing, and if it is idle, the lock keeps it so.
        if unsafe {
            call!(check_ready, cuStreamQuery(stream))? && sanitizer::confirm_idle(stream).is_ok()
        } {
            self.set_finished(self.count());
        }
        Ok(())
    }

    /// Learns how far the stream has come, and makes sure that a later call can learn of all work so far.
    pub(super) fn advance(self: &Arc<Self>) -> Result<()> {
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

    /// Gives up the marks of a timeline that has no queue left, if its work has finished and nobody holds one.
    pub(super) fn retire(self: &Arc<Self>) -> Result<bool> {
        // After a fault the work is over but not done, and whoever asks later must hear of it.
        let failure = match self.poll(self.count()) {
            Ok(false) => return Ok(false),
            Err(error) if !error.is_fatal() => return Err(error),
            finished => finished.err(),
        };
        let Some(mut state) = self.submit.try_lock() else {
            return Ok(false);
        };
        state.due_waits.clear();
        let Some(used) = self.marks.lock().take_all() else {
            return Ok(false);
        };
        let old = std::mem::take(&mut *state);
        state.failure = failure;
        if let Some(events) = old.events {
            let used = used.into_iter().chain(old.spare_event);
            events.give_back(used.filter_map(Arc::into_inner));
        }
        Ok(true)
    }
}

/// Has `stream` wait for the marks that `state` lists as due.
///
/// # Safety
/// `stream` must be alive and not capturing, with its context current.
pub(super) unsafe fn make_due_waits(state: &mut SubmitState, stream: CUstream) -> Result<()> {
    while let Some(mark) = state.due_waits.last() {
        // SAFETY: passed on from the caller.
        unsafe { mark.event.make_wait(stream) }?;
        state.due_waits.pop();
    }
    Ok(())
}
