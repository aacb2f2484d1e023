//! The point in a stream from which someone else's memory is ours to use.

use std::sync::Arc;

use super::state::Capture;
use super::trace::Step;
use crate::error::Result;
use crate::order::locked::Locked;
use crate::order::operand::{Operand, Operation};
use crate::order::queue::Queue;
use crate::order::resource::Resource;
use crate::order::span::Mode;
use crate::order::uses::Use;

#[derive(Default)]
pub(crate) struct Arrival {
    /// What a new resource is valid after.
    pub(crate) ready: Option<Use>,
    /// In place of that, a point in someone else's capture.
    captured: Option<(Arc<Capture>, Step)>,
}

impl Arrival {
    pub(crate) fn after(ready: Option<Use>) -> Self {
        Self {
            ready,
            captured: None,
        }
    }

    /// After all that is on the stream now.
    pub(crate) fn behind(queue: &Queue) -> Result<Self> {
        const ADVICE: &str = "wrap the memory again";
        let capture = match queue.capture()? {
            None => return Ok(Self::after(Some(queue.checkpoint(ADVICE)?))),
            Some(capture) => capture,
        };
        if !capture.is_ours() {
            let stream = Locked::new(queue)?;
            let tail = stream.capture_info()?.tail;
            let step = capture.log.lock().step(queue.timeline.id, &tail);
            return Ok(Self {
                ready: None,
                captured: Some((capture, step)),
            });
        }
        // In our own capture the owner's work is what was on the stream before. A wrap that was made during the
        // capture does not know which of its streams it is, so it comes after all of them.
        let began = capture.log.lock().began.clone();
        if began.len() < 2 {
            return Ok(Self::after(began.first().cloned()));
        }
        let joined = Queue::create(&queue.context, None, 0)?;
        joined.wait_for(&began, ADVICE)?;
        Ok(Self::after(Some(joined.checkpoint(ADVICE)?)))
    }

    pub(crate) fn is_in_foreign_capture(&self) -> bool {
        self.captured.is_some()
    }

    /// In someone else's capture, makes its other streams wait for this point before they use `resource`.
    pub(crate) fn note(&self, resource: &Arc<Resource>) {
        if let Some((capture, step)) = &self.captured {
            let operands = [Operand::whole(resource, Mode::Overwrite)];
            capture.note(&mut capture.log.lock(), &Operation::new(&operands), step);
        }
    }
}
