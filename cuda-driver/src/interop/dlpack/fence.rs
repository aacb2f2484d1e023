//! Keeping exported memory until the work that its consumer has queued is over.
//!
//! The deleter tells us that no more work will come, not that it has finished. So it records an event on the
//! consumer's stream, and the background thread lets go of the memory after that. This is not an ordered operation,
//! because the consumer may begin a capture at any moment, which a stream's marks must never land in.

use super::consumer::Consumer;
use crate::context::Context;
use crate::error::{ErrorKind, Result};
use crate::event::Event;
use crate::order::Patience;
use crate::runtime::background::{RELEASES, Readiness, WAKES};
use crate::runtime::table::call;
use crate::stream::Stream;
use crate::sys::{CU_STREAM_LEGACY, CU_STREAM_PER_THREAD, CUstreamCaptureStatus};

/// Dropped when the consumer's work is over, and leaked if that cannot be known.
type Exported = Box<dyn Send>;

pub(super) enum Fence {
    Stream(Stream, Event),
    Context(Context),
}

impl Fence {
    pub(super) fn new(consumer: &Consumer) -> Result<Self> {
        let (stream, context) = (&consumer.stream, consumer.stream.context());
        if consumer.synchronize {
            return Ok(Self::Context(context.clone()));
        }
        Ok(Self::Stream(stream.clone(), context.create_event()?))
    }

    /// Drops `held` on the background thread, after the work that the consumer has queued. Never blocks.
    pub(super) fn release(self, held: Exported) {
        match self {
            Self::Stream(stream, event) => Pending {
                stream,
                event,
                held,
                patience: Patience::default(),
            }
            .advance(),
            Self::Context(context) => RELEASES.soon(context.id(), move || {
                // SAFETY: the context is current.
                let synchronize = || unsafe { call!(cuCtxSynchronize()) };
                match context.raw().release(synchronize) {
                    Err(error) if !error.is_fatal() => {
                        let action = "wait for the consumer of a tensor, so its memory is leaked";
                        log::error!("{}", error.doing(action));
                        std::mem::forget(held);
                    }
                    _ => drop(held),
                }
            }),
        }
    }
}

struct Pending {
    stream: Stream,
    event: Event,
    held: Exported,
    patience: Patience,
}

impl Pending {
    fn advance(mut self) {
        let context = self.stream.context().id();
        match self.record() {
            Ok(true) => release_after(self.event, self.held),
            Ok(false) => self.outlast_capture(),
            Err(error) if error.is_fatal() => RELEASES.soon(context, move || drop(self)),
            // The driver refuses us in a callback.
            Err(error) if error.kind() == ErrorKind::NotPermitted => {
                RELEASES.soon(context, move || self.advance())
            }
            Err(error) => match self.patience.judge(Err(error)) {
                Readiness::Never => std::mem::forget(self.held),
                _ => RELEASES.soon(context, move || self.advance()),
            },
        }
    }

    /// Waits on the other thread, since the capturing one would never return from flushing the releases.
    fn outlast_capture(self) {
        let context = self.stream.context().id();
        let mut waiting = Some(self);
        let poll = move || {
            let Some(free) = waiting.take_if(|it| !it.is_capturing().unwrap_or(false)) else {
                return Readiness::Pending;
            };
            RELEASES.soon(context, move || free.advance());
            Readiness::Ready
        };
        WAKES.when(context, poll, || ());
    }

    /// Records the event behind the consumer's work. Returns false if a capture is in the way.
    fn record(&self) -> Result<bool> {
        let _current = self.stream.context().raw().make_current()?;
        if self.is_capturing()? {
            return Ok(false);
        }
        // SAFETY: the stream is alive, and its context is current.
        unsafe { self.event.raw().record(self.handle()) }?;
        // If a capture began meanwhile, the event went into it. That does no harm unless it is queried there.
        if self.is_capturing()? {
            return Ok(false);
        }
        // If that capture has also ended, this fails.
        self.event.raw().query().map(|_| true)
    }

    fn is_capturing(&self) -> Result<bool> {
        let _current = self.stream.context().raw().make_current()?;
        let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: the stream is alive, its context is current, and `status` is writable.
        match unsafe { call!(cuStreamIsCapturing(self.handle(), &mut status)) } {
            Err(error) if error.is_implicit_capture() => Ok(true),
            asked => asked.map(|()| status != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE),
        }
    }

    /// The per-thread handle names the deleter's own stream here, but the legacy stream waits for every thread's.
    fn handle(&self) -> crate::sys::CUstream {
        match self.stream.queue().handle() {
            handle if handle == CU_STREAM_PER_THREAD => CU_STREAM_LEGACY,
            handle => handle,
        }
    }
}

fn release_after(event: Event, held: Exported) {
    let (context, mut patience) = (event.context().id(), Patience::default());
    let poll = move || match event.query() {
        Err(error) if error.is_fatal() => Readiness::Ready,
        finished => patience.judge(finished),
    };
    RELEASES.when(context, poll, move || drop(held));
}
