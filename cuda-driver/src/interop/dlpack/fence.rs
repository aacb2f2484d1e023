//! Keeping exported memory until the work that its consumer has queued is over.
//!
//! The deleter tells us that no more work will come, not that it has finished. So it records an event on the
//! consumer's stream, and the background thread lets go of the memory after that. This is not an ordered operation,
//! because the consumer may begin a capture at any moment, which a stream's marks must never land in.

use super::consumer::Consumer;
use crate::context::Context;
use crate::error::{ErrorKind, Result};
use crate::event::Event;
use crate::order::is_capturing;
use crate::runtime::background::{RELEASES, WAKES};
use crate::runtime::failure::{ended, is_over, leak};
use crate::runtime::table::call;
use crate::stream::Stream;
use crate::sys::{CUresult, CUstream};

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
            }
            .advance(),
            Self::Context(context) => RELEASES.soon(context.id(), move || {
                // SAFETY: the context is current.
                let synchronize = || unsafe { call!(cuCtxSynchronize()) };
                match ended(context.raw().release(synchronize)) {
                    Ok(()) => drop(held),
                    Err(error) => leak(held, error),
                }
            }),
        }
    }
}

struct Pending {
    stream: Stream,
    event: Event,
    held: Exported,
}

impl Pending {
    fn advance(self) {
        let context = self.stream.context().id();
        match self.record() {
            Ok(true) => release_after(self.event, self.held),
            Ok(false) => self.outlast_capture(),
            Err(error) if error.is_fatal() => RELEASES.soon(context, move || drop(self)),
            // The driver refuses us in a callback.
            Err(error) if error.kind() == ErrorKind::NotPermitted => {
                RELEASES.soon(context, move || self.advance())
            }
            Err(error) if error.is_implicit_capture() => self.outlast_capture(),
            Err(error) => leak(self.held, error),
        }
    }

    /// Waits on the other thread, since the capturing one would never return from flushing the releases.
    fn outlast_capture(self) {
        let context = self.stream.context().id();
        let mut waiting = Some(self);
        let poll = move || {
            let Some(free) = waiting.take_if(|it| !it.is_capturing().unwrap_or(false)) else {
                return Ok(false);
            };
            RELEASES.soon(context, move || free.advance());
            Ok(true)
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
        // If that capture has also ended, or yet another has begun, the query fails and the event is recorded again.
        match self.event.raw().query() {
            Err(error)
                if matches!(
                    error.code(),
                    Some(CUresult::CUDA_ERROR_CAPTURED_EVENT | CUresult::CUDA_ERROR_INVALID_VALUE)
                ) =>
            {
                Ok(false)
            }
            asked => asked.map(|_| true),
        }
    }

    fn is_capturing(&self) -> Result<bool> {
        let _current = self.stream.context().raw().make_current()?;
        // SAFETY: the stream is alive, and its context is current.
        match unsafe { is_capturing(self.handle()) } {
            Err(error) if error.is_implicit_capture() => Ok(true),
            asked => asked,
        }
    }

    /// The deleter may be called on another thread than the consumer's work was queued from.
    fn handle(&self) -> CUstream {
        let queue = self.stream.queue();
        queue.kind.handle_for_any_thread(queue.handle())
    }
}

fn release_after(event: Event, held: Exported) {
    let context = event.context().id();
    RELEASES.when(context, move || is_over(event.query()), move || drop(held));
}
