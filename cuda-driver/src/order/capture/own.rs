//! Beginning, forking and ending our own captures.

use std::ops::Range;
use std::sync::{Arc, Weak};

use super::{Capture, foreign, info, set_tail};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::order::access::{Keep, Mode};
use crate::order::claim::{Claim, Purpose};
use crate::order::queue::Queue;
use crate::order::resource::Resource;
use crate::runtime::failure::{insist, log_failure};
use crate::runtime::locks::thread_id;
use crate::runtime::raw_event::RawEvent;
use crate::runtime::table::call;
use crate::sys::{CU_STREAM_PER_THREAD, CUgraph, CUstreamCaptureMode};

/// A capture that this thread began. Dropping it ends the capture and throws the graph away.
pub(crate) struct OpenCapture<'a> {
    origin: &'a Queue,
    pub(crate) capture: Arc<Capture>,
    ended: bool,
}

/// A finished capture. It must be dropped where the driver may be called.
pub(crate) struct Recorded {
    pub(crate) graph: Arc<RawGraph>,
    /// What a replay does to memory, sorted by resource.
    pub(crate) accesses: Vec<(Arc<Resource>, Range<usize>, Mode)>,
    /// Whether some node may touch more than that.
    pub(crate) has_barrier: bool,
    keeps: Vec<Keep>,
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
    _context: Context,
}

fn refusal(reason: &str) -> Error {
    Error::new(ErrorKind::Capture, reason)
}

impl Queue {
    pub(crate) fn begin_capture(&self, parallel: bool) -> Result<OpenCapture<'_>> {
        let _current = self.context.make_current_relaxed()?;
        let mut state = self.timeline.submit.lock();
        if self.capture_in(&state)?.is_some() {
            return Err(refusal(
                "it is already being captured; make the calls directly, or launch a finished graph",
            ));
        }
        let _claim = self.prepare_to_capture(Purpose::Begin)?;
        // Relaxed mode lets other libraries allocate meanwhile. We refuse what cannot be captured ourselves.
        // SAFETY: the stream is alive, its context is current, and we hold its lock.
        let info = unsafe {
            call!(cuStreamBeginCapture_v2(
                self.raw,
                CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED
            ))?;
            info(self.raw)
                .inspect_err(|_| log_failure("a capture", self.end_capture().map(drop)))?
        };
        let capture = Capture::new(self, &info, Some(thread_id()), parallel);
        capture.log.lock().began.add(&self.latest());
        foreign::register(&capture);
        state.capture = Some(Arc::clone(&capture));
        Ok(OpenCapture {
            origin: self,
            capture,
            ended: false,
        })
    }

    /// Marks all that is on the stream, other people's work included, since no mark can be taken during the capture.
    /// The caller holds the submit lock with the context current, and the stream is not capturing.
    /// It keeps the claim until the stream is.
    fn prepare_to_capture(&self, purpose: Purpose) -> Result<Claim> {
        if self.is_legacy() {
            return Err(refusal(
                "the legacy stream cannot be captured; use a stream from `create_stream`",
            ));
        }
        let claim = Claim::new(self, purpose)?;
        if self.raw == CU_STREAM_PER_THREAD {
            self.wait_on(&self.latest())?;
        }
        // SAFETY: as said above.
        unsafe { self.timeline.publish(self.raw, true) }.map(|()| claim)
    }

    /// The caller holds the submit lock with the context current.
    fn end_capture(&self) -> Result<Recorded> {
        let mut graph = CUgraph::default();
        // SAFETY: the stream is alive, and `graph` is writable.
        let mut end = || unsafe { call!(cuStreamEndCapture(self.raw, &mut graph)) };
        // The stream must not stay in capture, and the first error is the one that says why.
        end().or_else(|error| end().map_err(|_| error))?;
        Ok(Recorded {
            graph: Arc::new(RawGraph {
                handle: graph,
                context: self.context.clone(),
            }),
            accesses: Vec::new(),
            has_barrier: false,
            keeps: Vec::new(),
        })
    }

    /// The stream's present place in `capture`, which it is in.
    pub(crate) fn capture_point(&self, capture: &Arc<Capture>) -> Result<CapturePoint> {
        let _current = self.context.raw().make_current()?;
        let event = RawEvent::new(self.context.raw())?;
        let _state = self.timeline.submit.lock();
        // SAFETY: the stream is alive, and its context is current.
        unsafe { event.record(self.raw) }?;
        Ok(CapturePoint {
            capture: Arc::downgrade(capture),
            event,
            _context: self.context.clone(),
        })
    }

    /// Makes later work on the stream wait for `point`, which forks the stream into its capture if need be.
    pub(crate) fn wait_for_point(self: &Arc<Self>, point: &CapturePoint) -> Result<()> {
        let _current = self.context.raw().make_current()?;
        let capture = point.capture.upgrade();
        let capture = capture.ok_or_else(|| {
            refusal("it was recorded in a capture that has ended; record it again")
        })?;
        // We will not hear of the end of someone else's capture, so from now on the driver is asked.
        if !capture.is_ours() {
            self.expose()?;
        }
        let mut state = self.timeline.submit.lock();
        let fork = match self.capture_in(&state)? {
            Some(current) if current.id == capture.id => None,
            Some(_) => return Err(refusal("the two are in different captures")),
            None if capture.owner.is_some_and(|owner| owner != thread_id()) => {
                return Err(refusal(
                    "another thread is capturing it; wait for the capture to end",
                ));
            }
            None if capture.context != self.context.id() => {
                return Err(refusal(
                    "a capture cannot be forked to a stream of another context",
                ));
            }
            None => Some(self.prepare_to_capture(Purpose::Fork {
                since: capture.since,
                ours: capture.is_ours(),
            })?),
        };
        // SAFETY: the stream is alive, and its context is current.
        unsafe { point.event.wait_on(self.raw) }?;
        if fork.is_some() && capture.is_ours() {
            let mut log = capture.log.lock();
            log.began.add(&self.latest());
            log.forks.push(Arc::clone(self));
            drop(log);
            state.capture = Some(capture);
        }
        Ok(())
    }
}

impl OpenCapture<'_> {
    /// Joins the forks, and ends the capture.
    pub(crate) fn end(mut self) -> Result<Recorded> {
        self.finish()
    }

    fn finish(&mut self) -> Result<Recorded> {
        self.ended = true;
        let context = self.origin.context.raw();
        let entered = context
            .make_current_relaxed()
            .or_else(|_| context.make_current_relaxed());
        crate::runtime::process::check()?;
        let forks = std::mem::take(&mut self.capture.log.lock().forks);
        let mut state = self.origin.timeline.submit.lock();
        let joined = insist(|| self.join(&forks));
        let ended = self.origin.end_capture();
        state.capture = None;
        drop(state);
        for fork in &forks {
            fork.timeline.submit.lock().capture = None;
        }
        drop(entered?);

        let log = std::mem::take(&mut *self.capture.log.lock());
        let mut traces = self.capture.take_traces(log.resources);
        traces.sort_unstable_by_key(|(resource, _)| Arc::as_ptr(resource));
        let mut recorded = self.capture.check_on_track().and(joined).and(ended)?;
        recorded.has_barrier = log.has_barrier;
        recorded.keeps = log.keeps.into_values().collect();
        for (resource, trace) in traces {
            recorded.accesses.extend(
                trace
                    .summary()
                    .into_iter()
                    .map(|(range, mode)| (Arc::clone(&resource), range, mode)),
            );
        }
        Ok(recorded)
    }

    /// Puts the origin after every node. The caller holds its submit lock with the context current.
    fn join(&self, forks: &[Arc<Queue>]) -> Result<()> {
        let origin = self.origin.raw;
        // SAFETY: all the streams are alive and in this capture, where only this thread adds work.
        unsafe {
            if self.capture.parallel {
                let log = self.capture.log.lock();
                set_tail(origin, log.ranks.sorted(&log.leaves))?;
            }
            for fork in forks {
                let event = RawEvent::new(self.origin.context.raw())?;
                event.record(fork.raw)?;
                event.wait_on(origin)?;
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
        log_failure(
            "a graph",
            self.context
                .raw()
                .release(|| unsafe { call!(cuGraphDestroy(self.handle)) }),
        );
    }
}
