//! Awaiting the GPU under any executor.
//!
//! Nothing is put on the stream: a host function would stall it, and never runs after a fault. A
//! future asks the driver itself, for a moment at first, and then has a background thread ask.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll, Waker};
use std::time::{Duration, Instant};

use super::uses::Uses;
use crate::context::Context;
use crate::error::{Doing, Result};
use crate::runtime::background::WAKES;
use crate::runtime::lines::Progress;
use crate::runtime::locks::LeafMutex;
use crate::runtime::{process, spoilt};

/// How long the first poll keeps asking. Being woken by another thread takes about as long.
const SPIN: Duration = Duration::from_micros(30);

/// A future that ends when some work on the GPU has finished, or with the error that stopped it.
///
/// It works under any executor, and may be dropped or forgotten at any time. The work goes on regardless.
///
/// The first poll asks the driver for up to 30 µs. After that a background thread asks, once for each stream however
/// many futures wait for it, and it sleeps while none does.
#[must_use = "futures do nothing unless awaited"]
pub struct Completion {
    context: u64,
    action: &'static str,
    watched: Arc<Watched>,
    handed_over: bool,
}

struct Watched {
    finished: Box<dyn Fn() -> Result<Progress> + Send + Sync>,
    state: LeafMutex<State>,
}

#[derive(Default)]
struct State {
    outcome: Option<Result<()>>,
    waker: Option<Waker>,
}

impl Completion {
    pub(crate) fn new(
        context: &Context,
        action: &'static str,
        finished: impl Fn() -> Result<Progress> + Send + Sync + 'static,
    ) -> Self {
        let watched = Arc::new(Watched {
            finished: Box::new(finished),
            state: LeafMutex::default(),
        });
        Self {
            context: context.id(),
            action,
            watched,
            handed_over: false,
        }
    }

    /// Ends when `uses` have finished, or at once with their error.
    pub(crate) fn of(context: &Context, action: &'static str, uses: Result<Uses>) -> Self {
        Self::new(context, action, move || {
            uses.as_ref()
                .map_err(Clone::clone)?
                .progress(|answer| answer)
        })
    }

    fn hand_over(&mut self) -> Result<()> {
        WAKES.ensure_started()?;
        self.handed_over = true;
        let (polled, woken) = (Arc::downgrade(&self.watched), Arc::downgrade(&self.watched));
        let poll = move || {
            Ok(polled
                .upgrade()
                .map_or(Progress::Done, |watched| watched.ask()))
        };
        WAKES.when_done(self.context, poll, move || {
            if let Some(waker) = woken
                .upgrade()
                .and_then(|watched| watched.state.lock().waker.take())
            {
                waker.wake();
            }
        });
        Ok(())
    }

    fn advance(&mut self, waker: &Waker) -> Result<bool> {
        process::check()?;
        if !self.handed_over {
            let start = Instant::now();
            while !matches!(self.watched.ask(), Progress::Done) {
                if start.elapsed() > SPIN {
                    self.hand_over()?;
                    break;
                }
            }
        }
        // A waker's clone and drop are the executor's code, so neither runs under the lock.
        let mut waker = Some(waker.clone());
        let mut state = self.watched.state.lock();
        std::mem::swap(&mut state.waker, &mut waker);
        state
            .outcome
            .clone()
            .map_or(Ok(false), |outcome| outcome.map(|()| true))
    }
}

impl Watched {
    /// Asks the driver. If that is done, or fails, there is an outcome.
    fn ask(&self) -> Progress {
        match (self.finished)() {
            Ok(progress) if !matches!(progress, Progress::Done) => progress,
            outcome => {
                self.state.lock().outcome = Some(outcome.map(drop));
                Progress::Done
            }
        }
    }
}

impl Future for Completion {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<Result<()>> {
        match self.advance(task.waker()) {
            Ok(false) => Poll::Pending,
            outcome => Poll::Ready(
                outcome
                    .and_then(|_| spoilt::check(self.context))
                    .doing(self.action),
            ),
        }
    }
}

impl fmt::Debug for Completion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Completion").finish_non_exhaustive()
    }
}
