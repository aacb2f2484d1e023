//! Looking after a handle whose work waits for other processes, which may have died.

use std::mem::ManuallyDrop;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::order::{Resource, Uses};
use crate::runtime::background::{RELEASES, TIDYING};
use crate::runtime::failure::is_over;
use crate::runtime::locks::LeafMutex;
use crate::runtime::{process, spoilt};

const PERIOD: Duration = Duration::from_millis(20);

/// How long a flush waits for `stop`. NCCL's may wait for another rank's graph, which the flushing thread may hold.
const PATIENCE: Duration = Duration::from_secs(1);

/// What a handle's backing shares with the thread that watches it. The thread has ended once it has let go of this.
#[derive(Default)]
pub(super) struct Watched {
    /// The handle's last work, once it and its graphs have been dropped.
    pub(super) last: LeafMutex<Option<Uses>>,
    pub(super) thread: OnceLock<std::thread::Thread>,
    /// When the thread began to stop the work.
    stopping: OnceLock<Instant>,
}

impl Watched {
    /// Calls `then` once the thread has ended.
    pub(super) fn after_watch(
        self: Arc<Self>,
        context: &Context,
        then: impl FnOnce() + Send + 'static,
    ) {
        let (may_outlast_flush, context) = (!context.is_borrowed(), context.id());
        self.thread.get().inspect(|thread| thread.unpark());
        let weak = Arc::downgrade(&self);
        let has_ended = move || Weak::strong_count(&weak) == 0;
        let (weak, ask_later) = (Arc::downgrade(&self), has_ended.clone());
        drop(self);
        let is_due = move || {
            let is_stuck = |it: Arc<Self>| {
                may_outlast_flush && it.stopping.get().is_some_and(|at| at.elapsed() > PATIENCE)
            };
            Ok(weak.upgrade().is_none_or(is_stuck))
        };
        RELEASES.when(context, is_due, move || match has_ended() {
            true => then(),
            false => TIDYING.when(context, move || Ok(ask_later()), then),
        });
    }
}

pub(super) struct Watch {
    pub(super) context: Context,
    pub(super) resource: Weak<Resource>,
    /// Lives for as long as the user has the handle.
    pub(super) handle: Weak<()>,
    pub(super) check: Box<dyn FnMut(Option<Duration>) -> Result<()> + Send>,
    pub(super) stop: Box<dyn FnOnce() + Send>,
    pub(super) watched: Arc<Watched>,
}

impl Watch {
    pub(super) fn start(self) -> Result<()> {
        let (watched, builder) = (Arc::clone(&self.watched), std::thread::Builder::new());
        let started = builder.name("cuda-watch".into()).spawn(move || self.run());
        let reason = |error| format!("the thread `cuda-watch` did not start: {error}");
        let started = started.map_err(|error| Error::new(ErrorKind::OutOfMemory, reason(error)))?;
        watched.thread.get_or_init(|| started.thread().clone());
        Ok(())
    }

    fn run(mut self) {
        let (mut oldest, mut since) = (Uses::default(), Instant::now());
        let error = loop {
            std::thread::park_timeout(PERIOD);
            match process::holding_up_exit(|| self.look(&mut oldest, &mut since)) {
                None => return std::mem::forget(self),
                Some(Ok(true)) => {}
                Some(Ok(false)) => return,
                Some(Err(error)) => break error,
            }
        };
        // Both come first, since the work will seem to finish as soon as it is stopped.
        let explain = |reason: &str| {
            format!(
                "{reason}; the results of unfinished work are lost, so drop the handle or communicator that failed"
            )
        };
        let error = error.clone().explained(error.kind(), explain);
        spoilt::add(self.context.id(), error.clone(), &self.handle);
        if let Some(resource) = self.resource.upgrade() {
            resource.fail(&error);
        }
        self.watched.stopping.get_or_init(Instant::now);
        let stop = ManuallyDrop::new(self.stop);
        process::holding_up_exit(|| {
            let _current = self.context.make_current_relaxed();
            process::contain(
                "the closure that stops a handle's work",
                ManuallyDrop::into_inner(stop),
            );
        });
    }

    /// Returns whether to go on. `oldest` is the work that was unfinished at the time `since`.
    fn look(&mut self, oldest: &mut Uses, since: &mut Instant) -> Result<bool> {
        // If the driver will not say, the work counts as unfinished.
        let has_finished = |uses: &Uses| is_over(uses.poll()).unwrap_or(false);
        let mut waiting = Some(since.elapsed());
        if has_finished(oldest) {
            let last = self.watched.last.lock().clone();
            if last.as_ref().is_some_and(has_finished) {
                return Ok(false);
            }
            let live = self.resource.upgrade().map(|it| it.uses_while_shared());
            // We do not see the replays of someone else's graph, so one may be running at any time.
            let (uses, is_in_graph) = live.unwrap_or((last.unwrap_or_default(), false));
            waiting = (is_in_graph || !has_finished(&uses)).then_some(Duration::ZERO);
            (*oldest, *since) = (uses, Instant::now());
        }
        let _current = self.context.make_current_relaxed();
        let mut verdict = Ok(());
        process::contain("a handle's check", || verdict = (self.check)(waiting));
        verdict.map(|()| true)
    }
}
