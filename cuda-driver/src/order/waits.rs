//! Waits that the user asks for: of a stream for other work, and of the host for a stream.

use super::capture::uncapturable;
use super::hold_record::Joining;
use super::locked::Locked;
use super::operand::Operation;
use super::queue::Queue;
use super::submit_state::Privacy;
use super::uses::Use;
use crate::error::{ErrorKind, Result};
use crate::runtime::process;
use crate::runtime::raw_event::RawEvent;
use crate::runtime::table::call;

impl Queue {
    /// A position after all that is on the stream now, other people's work included.
    pub(crate) fn checkpoint(&self, instead_of_capture: &'static str) -> Result<Use> {
        process::check()?;
        let (mut state, latest) = (self.timeline.submit.lock(), self.latest());
        // All work on a private stream is counted, so the mark of a copy that was queued last will do.
        if state.private_stream().is_some() && !latest.is_known_finished() {
            return self.timeline.mark_late(&mut state).map(|()| latest);
        }
        drop(state);
        self.submit_now(Operation::new(&[]).marked(), instead_of_capture, |_| Ok(()))
    }

    /// Makes later work on the stream wait for `uses`.
    pub(crate) fn wait_for(&self, uses: &[Use], instead_of_capture: &'static str) -> Result<()> {
        let marks = uses
            .iter()
            .filter_map(|other| other.timeline.wait_for_mark(other.count).transpose());
        let marks: Vec<_> = marks.collect::<Result<_>>()?;
        // SAFETY: `submit` gives a live stream with its context current.
        let wait_for = |raw, event: &RawEvent| unsafe { event.make_wait(raw) };
        let wait = |raw| marks.iter().try_for_each(|mark| wait_for(raw, &mark.event));
        self.submit_now(Operation::new(&[]), instead_of_capture, wait)
            .map(drop)
    }

    /// Makes later work on the stream wait for an event.
    ///
    /// If someone else recorded the event in their capture, the wait takes the stream into that. The caller says whether
    /// it `may_fork` in this way, which exposes the stream. That is why this is no ordinary operation, which would
    /// be followed by a mark. Returns false, having done nothing, if a fork would hide a call that is under way.
    pub(crate) fn wait_for_event(
        &self,
        event: &RawEvent,
        may_fork: bool,
        instead_of_capture: &'static str,
    ) -> Result<bool> {
        let _interruption = may_fork.then(|| self.interrupt_batch()).transpose()?;
        let mut locked = Locked::new(self)?;
        let stream = locked
            .uncaptured()
            .ok_or_else(|| uncapturable(instead_of_capture))?;
        if may_fork {
            // The capture is unknown, so it counts as older than every hold.
            match stream.check_holds(Joining::Fork {
                since: 0,
                is_ours: false,
            }) {
                Err(error) if error.kind() == ErrorKind::Capture => return Ok(false),
                checked => drop(checked?),
            }
        }
        locked.wait_on_event(event)?;
        if locked.state.privacy == Privacy::Private {
            self.timeline.count_one(&mut locked.state);
        }
        // Only a mark passes the wait on to the other threads' streams.
        drop(locked);
        if !self.kind.is_one_stream() && self.capture()?.is_none() {
            self.checkpoint(instead_of_capture)?;
        }
        Ok(true)
    }

    /// Whether all work on the stream has finished.
    pub(crate) fn query(&self) -> Result<bool> {
        let _relaxed = self.context.make_current_relaxed()?;
        let mut locked = Locked::new(self)?;
        locked
            .uncaptured()
            .ok_or_else(|| uncapturable("query the stream after the capture"))?;
        // SAFETY: the stream is alive, and the lock keeps our captures from beginning.
        let idle = unsafe { call!(check_ready, cuStreamQuery(self.raw)) }?;
        Ok(idle && (self.kind.is_one_stream() || self.latest().poll()?))
    }
}
