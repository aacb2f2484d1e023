//! Beginning, forking and ending our own captures.

use std::any::Any;
use std::sync::{Arc, Weak};

use super::nodes::set_tail;
use super::state::Capture;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::order::hold_record::{HoldRecord, Joining};
use crate::order::lifeline::Life;
use crate::order::locked::{Locked, Uncaptured};
use crate::order::queue::Queue;
use crate::order::replay::Footprint;
use crate::order::resource::Sharing;
use crate::order::span::Span;
use crate::runtime::failure::log_failure;
use crate::runtime::locks::{MutexGuard, thread};
use crate::runtime::open_captures::Capturing;
use crate::runtime::process;
use crate::runtime::raw_event::RawEvent;
use crate::runtime::table::call;
use crate::sys::{CUgraph, CUstreamCaptureMode};

/// A capture that this thread began. Dropping it ends the capture and throws the graph away.
pub(crate) struct OpenCapture<'a> {
    origin: &'a Queue,
    pub(crate) capture: Arc<Capture>,
    ended: bool,
    _capturing: Capturing,
}

/// A finished capture. It must be dropped where the driver may be called.
pub(crate) struct Recorded {
    pub(crate) graph: Arc<RawGraph>,
    pub(crate) footprint: Footprint,
    /// Whether some node may touch more than that.
    pub(crate) has_untracked: bool,
    /// Whether some node is of a [collective](crate::order::Operation::collective) operation.
    pub(crate) has_collective: bool,
    pub(crate) life: Life,
    _keeps: Vec<Arc<dyn Any + Send + Sync>>,
    _sharings: Vec<Sharing>,
}

/// The driver's graph, without what its nodes use. It must be dropped where the driver may be called.
pub(crate) struct RawGraph {
    pub(crate) handle: CUgraph,
    context: Context,
}

/// A place in a capture that other streams can wait for. It must be dropped where the driver may be called.
pub(crate) struct CapturePoint {
    capture: Weak<Capture>,
    event: RawEvent,
    is_ours: bool,
    _context: Context,
}

impl CapturePoint {
    pub(crate) fn is_of_our_ended_capture(&self) -> bool {
        self.is_ours && self.capture.strong_count() == 0
    }
}

impl Queue {
    pub(crate) fn begin_capture(&self, parallel: bool) -> Result<OpenCapture<'_>> {
        let _relaxed = self.context.make_current_relaxed()?;
        let _capturing = Capturing::new(self.context.raw());
        let mut locked = Locked::new(self)?;
        let Some(stream) = locked.uncaptured() else {
            locked.capture()?;
            return Err(Error::capture(
                "it is already being captured; make the calls directly, or launch a finished graph",
            ));
        };
        let holds = prepare_to_capture(stream, Joining::Begin)?;
        // Relaxed mode lets other libraries allocate meanwhile. We refuse what cannot be captured ourselves.
        let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the stream is alive, its context is current, and we hold its lock.
        unsafe { call!(cuStreamBeginCapture_v2(self.raw, mode)) }?;
        let info = locked
            .capture_info()
            .inspect_err(|_| log_failure("a capture", self.end_capture().map(drop)))?;
        let capture = Capture::find_or_create(
            self.context.id(),
            &info,
            Some(thread::current().id()),
            parallel,
        );
        drop(holds);
        capture.log.lock().began.add(&self.latest());
        locked.state.capture = Some(capture.id);
        Ok(OpenCapture {
            origin: self,
            capture,
            ended: false,
            _capturing,
        })
    }

    /// The capture is over even if this fails.
    fn end_capture(&self) -> Result<RawGraph> {
        let mut handle = CUgraph::default();
        // SAFETY: the stream is alive, and `handle` is writable.
        unsafe { call!(cuStreamEndCapture(self.raw, &mut handle)) }?;
        Ok(RawGraph {
            handle,
            context: self.context.clone(),
        })
    }

    /// The stream's present place in `capture`, which it is in.
    pub(crate) fn capture_point(&self, capture: &Arc<Capture>) -> Result<CapturePoint> {
        let event = RawEvent::new(self.context.raw())?;
        let _locked = Locked::new(self)?;
        // SAFETY: the stream is alive, and its context is current.
        unsafe { event.record(self.raw) }?;
        Ok(CapturePoint {
            capture: Arc::downgrade(capture),
            event,
            is_ours: capture.is_ours(),
            _context: self.context.clone(),
        })
    }

    /// Makes later work on the stream wait for `point`, which forks the stream into its capture if need be.
    pub(crate) fn wait_for_point(self: &Arc<Self>, point: &CapturePoint) -> Result<()> {
        let capture = point.capture.upgrade();
        let capture = capture.ok_or_else(|| {
            Error::capture("it was recorded in a capture that has ended; record it again")
        })?;
        // We will not hear of the end of someone else's capture, so from now on the driver is asked.
        let _interruption = (!capture.is_ours())
            .then(|| self.interrupt_batch())
            .transpose()?;
        let mut locked = Locked::new(self)?;
        let Some(stream) = locked.uncaptured() else {
            return match locked.capture()?.id == capture.id {
                true => locked.wait_on_event(&point.event),
                false => Err(Error::capture("the two are in different captures")),
            };
        };
        if capture.is_of_another_thread() {
            return Err(Error::capture(
                "another thread is capturing it; wait for the capture to end",
            ));
        }
        if capture.context != self.context.id() {
            return Err(Error::capture(
                "a capture cannot be forked to a stream of another context",
            ));
        }
        let (since, is_ours) = (capture.since, capture.is_ours());
        let holds = prepare_to_capture(stream, Joining::Fork { since, is_ours })?;
        locked.wait_on_event(&point.event)?;
        drop(holds);
        if is_ours {
            let mut log = capture.log.lock();
            log.began.add(&self.latest());
            log.forks.push(Arc::clone(self));
            locked.state.capture = Some(capture.id);
        }
        Ok(())
    }
}

/// Marks all that is on the stream, other people's work included, since no mark can be taken during the capture.
/// The caller keeps the guard until the stream is capturing.
fn prepare_to_capture<'a>(
    mut stream: Uncaptured<'_, 'a>,
    joining: Joining,
) -> Result<MutexGuard<'a, Vec<HoldRecord>>> {
    stream.queue.kind.check_can_be_captured()?;
    stream.prepare()?;
    stream.mark_next()?;
    stream.queue.timeline.count_one(stream.state);
    stream.check_holds(joining)
}

impl OpenCapture<'_> {
    /// Joins the forks, and ends the capture.
    pub(crate) fn end(mut self) -> Result<Recorded> {
        self.finish()
    }

    fn finish(&mut self) -> Result<Recorded> {
        self.ended = true;
        process::check()?;
        // No step may be skipped because an earlier one has failed, or the streams would stay in the capture.
        // The per-thread stream can only be named with its context current, so that gets a second try.
        let make_current = || self.origin.context.make_current_relaxed();
        let current = make_current().or_else(|_| make_current());
        let forks = std::mem::take(&mut self.capture.log.lock().forks);
        let mut state = self.origin.timeline.submit.lock();
        let (joined, ended) = (self.join(&forks), self.origin.end_capture());
        state.capture = None;
        drop(state);
        for fork in &forks {
            fork.timeline.submit.lock().capture = None;
        }
        let log = std::mem::take(&mut *self.capture.log.lock());
        let mut traces = self.capture.take_traces(log.resources);
        traces.sort_unstable_by_key(|(resource, _)| Arc::as_ptr(resource));
        let graph = current
            .and(self.capture.check_on_track())
            .and(joined)
            .and(ended)?;
        let accesses = traces.iter().flat_map(|(resource, trace)| {
            let summary = trace.summary().into_iter();
            summary.map(|(range, mode)| (Arc::clone(resource), Span::new(range, mode)))
        });
        Ok(Recorded {
            graph: Arc::new(graph),
            footprint: Footprint::new(accesses),
            has_untracked: log.has_untracked,
            has_collective: log.has_collective,
            _sharings: log.sharings,
            life: self.capture.life.clone(),
            _keeps: log.keeps.into_values().collect(),
        })
    }

    /// Puts the origin after every node.
    fn join(&self, forks: &[Arc<Queue>]) -> Result<()> {
        let origin = self.origin.raw;
        // SAFETY: all the streams are alive and in this capture, where only this thread adds work.
        unsafe {
            if self.capture.parallel {
                let log = self.capture.log.lock();
                set_tail(origin, log.ancestry.last_of(&log.leaves))?;
            }
            for fork in forks {
                let event = RawEvent::new(self.origin.context.raw())?;
                event.record(fork.raw)?;
                event.make_wait(origin)?;
            }
        }
        Ok(())
    }
}

impl Drop for OpenCapture<'_> {
    fn drop(&mut self) {
        if !self.ended {
            // The caller has its own error or panic to report, which most likely caused this one.
            drop(self.finish().inspect_err(|error| {
                log::debug!("a capture that was given up did not end well: {error}")
            }));
        }
    }
}

impl Drop for RawGraph {
    fn drop(&mut self) {
        // SAFETY: the graph is ours.
        self.context
            .raw()
            .release_or_log("a graph", || unsafe { call!(cuGraphDestroy(self.handle)) });
    }
}
