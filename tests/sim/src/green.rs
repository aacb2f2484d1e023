//! Green contexts: a primary context, with only some of its device's multiprocessors.

use cuda_sys::{CUcontext, CUgreenCtx, CUresult, CUstream};

use crate::FindingKind;
use crate::api::device::PROCESSORS;
use crate::graph::{Action, Node};
use crate::past::Past;
use crate::state::State;
use crate::table::{Handle, Status};

/// Some multiprocessors of a device.
#[derive(Clone, Copy)]
pub(crate) struct Share {
    pub device: usize,
    pub processors: u32,
}

pub(crate) struct Green {
    pub primary: CUcontext,
    pub id: u64,
    pub share: Share,
    /// Its handle is never given out again, so that what outlives it can be told.
    pub destroyed: bool,
    pub all_work: Past,
}

/// Tells a green context's handle from the `CUcontext` that it converts to.
const CONVERTED: u64 = 8;

pub(crate) fn as_context(green: CUgreenCtx) -> CUcontext {
    CUcontext::from_bits(green.bits() ^ CONVERTED)
}

impl State {
    /// The green context that `context` was converted from.
    pub fn as_green(&self, context: CUcontext) -> Option<CUgreenCtx> {
        let green = CUgreenCtx::from_bits(context.bits() ^ CONVERTED);
        (green.bits() >> 56 == CUgreenCtx::TAG && self.green_contexts.get(green).is_ok())
            .then_some(green)
    }

    pub fn current_green(&self) -> Option<CUgreenCtx> {
        self.as_green(self.top_context()?)
    }

    /// The green context that work on `stream` runs in. For a default stream that is the current one.
    pub fn green_of(&self, stream: CUstream) -> Option<CUgreenCtx> {
        let stream = &self.streams[stream];
        if stream.implicit {
            self.current_green()
        } else {
            stream.green
        }
    }

    /// How many multiprocessors work has in `green`, or outside any green context.
    pub fn processors(&self, green: Option<CUgreenCtx>) -> u32 {
        green.map_or(PROCESSORS, |green| {
            self.green_contexts[green].share.processors
        })
    }

    /// Refuses the current call, with a finding, if `green` has been destroyed.
    pub fn live_green(&mut self, green: CUgreenCtx) -> Status<&Green> {
        if self.green_contexts.get(green)?.destroyed {
            let message = format!(
                "{} needs the green context {:#x}, which has been destroyed",
                self.call,
                green.bits()
            );
            self.report(FindingKind::StaleHandle, message);
            return Err(CUresult::CUDA_ERROR_CONTEXT_IS_DESTROYED.into());
        }
        self.green_contexts.get(green)
    }

    /// A node runs where it was captured, whichever stream its graph is launched on.
    pub fn check_greens_of(&mut self, nodes: &[Node]) -> Status {
        for node in nodes {
            if let Some(green) = node.green {
                self.live_green(green)?;
            }
            if let Action::Child(nodes) = &node.action {
                self.check_greens_of(nodes)?;
            }
        }
        Ok(())
    }

    /// Checks a context that the calling thread is about to make current.
    pub fn admit_context(&mut self, context: CUcontext) -> Status {
        let Some(green) = self.as_green(context) else {
            let known = self.contexts.get(context).map(drop);
            return known.or(Err(CUresult::CUDA_ERROR_INVALID_CONTEXT.into()));
        };
        self.live_green(green)?;
        let mut others = self.threads.iter().filter(|(id, _)| **id != self.caller);
        if others.any(|(_, thread)| thread.stack.last() == Some(&context)) {
            let message = format!(
                "{}: this green context is current on another thread",
                self.call
            );
            self.report(FindingKind::Race, message);
        }
        Ok(())
    }
}
