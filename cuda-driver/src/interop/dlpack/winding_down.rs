//! An export between its deleter and the end of its consumer's work, when the GPU cannot be made to wait for that.

use std::sync::{Arc, OnceLock};

use super::tensor::Tensor;
use crate::context::Context;
use crate::error::Result;
use crate::order::{Hold, Holder};
use crate::runtime::background::RELEASES;

/// Until it [ends](Self::end), the tensor and the context are kept, and a replay that conflicts and `flush` both wait.
pub(super) struct WindingDown {
    hold: Hold,
    outcome: Arc<OnceLock<Result<()>>>,
}

impl WindingDown {
    pub(super) fn new(context: &Context, mut hold: Hold, tensor: Arc<Tensor>) -> Self {
        hold.set_holder(Holder::Transfer);
        let outcome = Arc::<OnceLock<Result<()>>>::default();
        let (polled, kept) = (Arc::clone(&outcome), (tensor, context.clone()));
        let poll = move || polled.get().cloned().transpose().map(|it| it.is_some());
        RELEASES.when(context.id(), poll, move || drop(kept));
        Self { hold, outcome }
    }

    /// An error means that the work may not be over. The tensor is then leaked, and replays are refused again.
    pub(super) fn end(mut self, outcome: Result<()>) {
        if outcome.is_ok() {
            drop(self.hold);
        } else {
            self.hold.set_holder(Holder::User);
            std::mem::forget(self.hold);
        }
        self.outcome.get_or_init(|| outcome);
    }
}
