//! Waiting: the host for a stream, and a stream for an event or another stream.

use super::Stream;
use crate::context::Context;
use crate::error::{Doing, Error, Result};
use crate::event::Event;
use crate::order::{self, Completion, Operand, Operation, Use, Uses};
use crate::runtime::spoilt;
use crate::runtime::table::call;
use crate::sys::CUevent_record_flags;

const SYNCHRONIZE_LATER: &str = "synchronize after launching the graph";
const WAIT_EARLIER: &str = "what it waits for is outside the capture, so wait before the capture or before each launch of the graph";

impl Context {
    /// Blocks until all that this library has queued in the context has finished.
    ///
    /// It does not wait for other libraries' later work, and unlike `cuCtxSynchronize` it breaks no capture.
    ///
    /// # Errors
    /// After a fault.
    #[doc(alias("cuCtxSynchronize", "cudaDeviceSynchronize"))]
    pub fn synchronize(&self) -> Result<()> {
        order::wait_for_all_work(self)
            .and_then(|()| self.after_wait())
            .doing("synchronize with a context")
    }
}

impl Stream {
    /// Blocks until all work queued on the stream so far has finished.
    ///
    /// # Errors
    /// After a fault, or in a capture.
    #[doc(alias = "cuStreamSynchronize")]
    pub fn synchronize(&self) -> Result<()> {
        self.0
            .checkpoint(SYNCHRONIZE_LATER)
            .and_then(|end| end.wait())
            .and_then(|()| self.context().after_wait())
            .doing("synchronize with a stream")
    }

    /// [`synchronize`](Self::synchronize) as a future, for the work queued before this call.
    pub fn synchronize_async(&self) -> Completion {
        let end = self
            .0
            .checkpoint(SYNCHRONIZE_LATER)
            .map(|end| Uses::from_iter([end]));
        Completion::of(self.context(), "synchronize with a stream", end)
    }

    /// Whether all work queued on the stream has finished.
    ///
    /// # Errors
    /// After a fault, or in a capture.
    #[doc(alias = "cuStreamQuery")]
    pub fn query(&self) -> Result<bool> {
        let finished = self
            .0
            .query()
            .and_then(|finished| spoilt::check(self.context().id()).map(|()| finished));
        finished.doing("query a stream")
    }

    /// Makes `event` stand for the work queued on the stream so far.
    /// In a capture it can then only be waited for by streams, which forks or joins them.
    /// A [timed](Context::create_timed_event) one is also recorded by each replay, if the capture is ours.
    ///
    /// # Errors
    /// If the event is of another context, is shared with other processes and this is a capture, or the driver fails.
    #[doc(alias = "cuEventRecord")]
    pub fn record(&self, event: &Event) -> Result<()> {
        self.try_record(event).doing("record an event")
    }

    fn try_record(&self, event: &Event) -> Result<()> {
        if event.context() != self.context() {
            return Err(Error::invalid(format!(
                "it belongs to {:?}, and the stream to {:?}",
                event.context(),
                self.context()
            )));
        }
        let capture = self.0.capture()?;
        if capture.is_some() && event.is_shared() {
            return Err(Error::capture(
                "other processes would not see a record in a capture; record it after each launch of the graph",
            ));
        }
        if event.is_timed() && capture.as_ref().is_some_and(|capture| capture.is_ours()) {
            // In a parallel capture it has to keep its place among all other work.
            let operands = [event.operand(), Operand::Untracked];
            let flags = CUevent_record_flags::CU_EVENT_RECORD_EXTERNAL.0;
            // SAFETY: `submit` gives a live stream that is capturing, and the graph keeps the event.
            self.submit(Operation::new(&operands), |stream| unsafe {
                call!(cuEventRecordWithFlags(event.raw().handle(), stream, flags))
            })?;
        }
        let point = capture
            .as_ref()
            .map(|capture| self.0.capture_point(capture))
            .transpose()?;
        // The owner of someone else's capture may be about to wait for the driver's event.
        if capture.is_none_or(|capture| !capture.is_ours() && event.is_exposed()) {
            // SAFETY: `submit` gives a live stream with its context current.
            self.submit(Operation::new(&[]), |stream| unsafe {
                event.raw().record(stream)
            })?;
            event.set_recorded(self.0.latest().waiting());
        }
        event.set_captured(point);
        Ok(())
    }

    /// Makes later work on this stream wait for the work that `event` stands for now.
    /// If the event was recorded in a capture, this stream joins that capture.
    ///
    /// # Errors
    /// If this stream is in our capture and the event is not, if the event's capture has ended, if joining a capture
    /// would hide the work of a [raw call](Self::with_raw) or a long copy that is under way, or the driver fails.
    #[doc(alias = "cuStreamWaitEvent")]
    pub fn wait_event(&self, event: &Event) -> Result<()> {
        self.try_wait_event(event).doing("wait for an event")
    }

    fn try_wait_event(&self, event: &Event) -> Result<()> {
        if let Some(point) = event.captured()? {
            return self.0.wait_for_point(&point);
        }
        if self.0.capture()?.is_some_and(|capture| !capture.is_ours()) {
            // Waiting for an outside event would break the capture.
            return self.wait_through_probe(event);
        }
        if self
            .0
            .wait_for_event(event.raw(), event.is_exposed(), WAIT_EARLIER)?
        {
            return Ok(());
        }
        self.wait_through_probe(event)
    }

    /// Has a new stream wait first, since only that can tell whether someone else recorded `event` in a capture.
    fn wait_through_probe(&self, event: &Event) -> Result<()> {
        let probe = self.context().create_stream()?;
        probe.0.expose()?;
        probe.0.wait_for_event(event.raw(), false, WAIT_EARLIER)?;
        // If it joined a capture, it has to outlast it.
        probe.submit(Operation::new(&[Operand::KeepAlive(&probe.0)]), |_| Ok(()))?;
        // A refusal leaves it unjoined. The driver ends a capture whose nodes are all joined, and it added none.
        self.try_wait_stream(&probe)
    }

    /// Makes later work on this stream wait for all work queued on `other` so far.
    /// If `other` is being captured, this stream joins that capture until it ends. Our own captures join it back by
    /// themselves; in someone else's, make their stream wait for this one before it ends.
    ///
    /// # Errors
    /// If this stream is in our capture and `other` is not, if joining a capture would hide the work of a
    /// [raw call](Self::with_raw) or a long copy that is under way, or the driver fails.
    pub fn wait_stream(&self, other: &Self) -> Result<()> {
        self.try_wait_stream(other).doing("wait for a stream")
    }

    fn try_wait_stream(&self, other: &Self) -> Result<()> {
        if let Some(capture) = other.0.capture()? {
            return self.0.wait_for_point(&other.0.capture_point(&capture)?);
        }
        let end = other.0.checkpoint(WAIT_EARLIER)?;
        match self.0.capture()? {
            Some(capture) if !capture.is_ours() => end.wait(),
            _ => self.0.wait_for(&[end], WAIT_EARLIER),
        }
    }

    /// A position after the work that `event` stands for now, which stays put whatever becomes of the event.
    pub(crate) fn position_of(event: &Event) -> Result<Option<Use>> {
        let raw = event.uncaptured()?;
        if raw.query()? {
            return Ok(None);
        }
        // A stream of its own, so that it waits for nothing else.
        let stream = event.context().create_stream()?;
        stream.0.wait_for_event(raw, false, WAIT_EARLIER)?;
        stream.0.checkpoint(WAIT_EARLIER).map(Some)
    }
}
