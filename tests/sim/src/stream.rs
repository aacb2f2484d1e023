//! Streams and events, and the implicit synchronisation of the default streams.

use std::sync::{Arc, OnceLock};

use cuda_sys::{CUcontext, CUgraphNode, CUgreenCtx, CUresult, CUstream};

use crate::graph::Action;
use crate::past::{OpId, Past};
use crate::queue::Origin;
use crate::room::Room;
use crate::sharing::Interprocess;
use crate::state::State;
use crate::table::{Handle, Status};
use crate::work::Work;

pub(crate) struct Stream {
    pub context: CUcontext,
    pub device: usize,
    pub id: u64,
    pub priority: i32,
    /// Whether it synchronises with the legacy stream.
    pub blocking: bool,
    /// Whether it is a legacy or per-thread stream, which nobody creates or destroys.
    pub implicit: bool,
    /// What its next operation follows.
    pub past: Past,
    /// Its last operation, and what that follows.
    pub last: Option<(OpId, Past)>,
    pub capturing: Option<Frontier>,
    pub room: Room,
    /// The green context that made it.
    pub green: Option<CUgreenCtx>,
}

/// A point in a capture.
#[derive(Clone)]
pub(crate) struct Frontier {
    pub capture: u64,
    /// The nodes that the next one depends on.
    pub nodes: Vec<CUgraphNode>,
}

pub(crate) struct Event {
    pub context: CUcontext,
    pub timed: bool,
    pub record: Record,
    pub shared: Option<Interprocess>,
}

#[derive(Clone)]
pub(crate) enum Record {
    Never,
    /// The work that it stands for and, once a timed event has been reached, the time.
    Work(Past, Option<Arc<OnceLock<u64>>>),
    Captured(Frontier),
}

const PER_THREAD: u64 = 2;

/// Whether `handle` is the null, legacy or per-thread stream.
pub(crate) fn is_default(handle: CUstream) -> bool {
    handle.bits() <= PER_THREAD
}

impl State {
    pub fn create_stream(&mut self, context: CUcontext, blocking: bool, priority: i32) -> CUstream {
        let stream = Stream {
            context,
            device: self.contexts[context].device,
            id: self.serial(),
            priority,
            blocking,
            implicit: false,
            past: Past::default(),
            last: None,
            capturing: None,
            room: Room::default(),
            green: None,
        };
        self.streams.insert(stream)
    }

    /// The stream that a call's argument means, if it can be worked with.
    pub fn stream(&mut self, handle: CUstream) -> Status<CUstream> {
        self.counts.default_stream += u64::from(is_default(handle));
        let stream = self.resolve(handle)?;
        self.healthy(self.streams[stream].device)?;
        if let Some(green) = self.streams[stream].green {
            self.live_green(green)?;
        }
        Ok(stream)
    }

    fn resolve(&mut self, handle: CUstream) -> Status<CUstream> {
        if !is_default(handle) {
            return self.streams.get(handle).map(|_| handle);
        }
        let (context, _) = self.current()?;
        let (per_thread, caller) = (handle.bits() == PER_THREAD, self.caller);
        let owner = &self.contexts[context];
        let existing = if per_thread {
            owner.per_thread.get(&caller)
        } else {
            owner.legacy.as_ref()
        };
        if let Some(&stream) = existing {
            return Ok(stream);
        }
        let stream = self.create_stream(context, true, 0);
        self.streams[stream].implicit = true;
        if per_thread {
            self.contexts[context].per_thread.insert(caller, stream);
        } else {
            self.contexts[context].legacy = Some(stream);
        }
        Ok(stream)
    }

    pub fn is_legacy(&self, stream: CUstream) -> bool {
        self.contexts[self.streams[stream].context].legacy == Some(stream)
    }

    /// What an operation queued on `stream` now would follow.
    pub fn frontier(&mut self, stream: CUstream) -> Status<Past> {
        let Stream {
            context, blocking, ..
        } = self.streams[stream];
        let mut past = self.streams[stream].past.clone();
        if self.is_legacy(stream) {
            self.invalidate(CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, |capture| {
                capture.context == context && capture.blocking
            })?;
            past.join(&self.contexts[context].blocking_work);
        } else if let Some(legacy) = self.contexts[context].legacy.filter(|_| blocking) {
            past.join(&self.streams[legacy].past);
        }
        Ok(past)
    }

    /// Makes `stream` follow `past` from now on.
    pub fn advance(&mut self, stream: CUstream, past: &Past) {
        if let Some(green) = self.green_of(stream) {
            self.green_contexts[green].all_work.join(past);
        }
        let stream = &mut self.streams[stream];
        stream.past.join(past);
        let context = &mut self.contexts[stream.context];
        context.all_work.join(past);
        if stream.blocking {
            context.blocking_work.join(past);
        }
    }

    /// Queues `work` on `stream`, or adds it to the capture that the stream is part of.
    pub fn submit(&mut self, stream: CUstream, work: Work) -> Status {
        if self.streams[stream].capturing.is_some() {
            return self.capture_action(stream, Action::Work(work));
        }
        let mut past = self.frontier(stream)?;
        self.enqueue(stream, &mut past, work);
        self.advance(stream, &past);
        Ok(())
    }

    /// Queues `work` in the name of `stream` but after `past` alone, and adds it to `past`.
    pub fn enqueue(&mut self, stream: CUstream, past: &mut Past, work: Work) {
        let stream = &mut self.streams[stream];
        let (kernel, id) = (work.kernel_name(), Some(stream.id));
        let origin = Origin {
            kernel,
            stream: id,
            ..Origin::host(self.call)
        };
        let (on_host, bookkeeping) = (
            matches!(work, Work::Host(_)),
            matches!(work, Work::Stamp(_) | Work::Signal(_)),
        );
        let op = self
            .queue
            .push(past, origin, Some(stream.device), Some(work));
        if on_host {
            self.host_work.join(past);
        }
        if !bookkeeping {
            stream.room.take(op);
            stream.last = Some((op, past.clone()));
        }
    }

    pub fn happens_after(&mut self, later: CUstream, earlier: CUstream) -> Status<bool> {
        let (later, earlier) = (self.resolve(later)?, self.resolve(earlier)?);
        let both = self.streams[later]
            .last
            .as_ref()
            .zip(self.streams[earlier].last.as_ref());
        Ok(both.is_some_and(|((_, past), (op, _))| past.contains(*op)))
    }
}
