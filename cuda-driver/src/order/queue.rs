//! A stream as ordering sees it: its handle, its timeline, and who else can reach it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use super::hold_record::Caller;
use super::registry::{self, Identity, Registry};
use super::release::after;
use super::stream_kind::{StreamKind, is_capturing};
use super::submit_state::{Privacy, SubmitState};
use super::timeline::{Cover, Timeline};
use super::uses::{Use, Uses};
use crate::context::Context;
use crate::context::green::{self, Green};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::background::{Lane, RELEASES};
use crate::runtime::failure::log_failure;
use crate::runtime::locks::{MutexGuard, thread};
use crate::runtime::ownership::Ownership;
use crate::runtime::process;
use crate::runtime::table::call;
use crate::sys::{CUcontext, CUgreenCtx, CUstream, CUstream_flags};

/// This file has its life: made, exposed and released. Work gets onto it in `submit`, `unlocked` and `waits`.
pub(crate) struct Queue {
    pub(crate) context: Context,
    pub(super) raw: CUstream,
    pub(crate) kind: StreamKind,
    pub(super) timeline: Arc<Timeline>,
    pub(crate) ownership: Ownership,
    /// `None` if its kernels have the whole device.
    pub(crate) share: Option<Share>,
    released: bool,
}

/// The part of a device that a stream's kernels run on.
#[derive(Clone)]
pub(crate) struct Share {
    pub(crate) multiprocessors: usize,
    /// `None` if it is someone else's.
    pub(crate) green: Option<Arc<Green>>,
}

impl Queue {
    /// A new stream that does not synchronise with the legacy stream.
    pub(crate) fn create(
        context: &Context,
        green: Option<&Arc<Green>>,
        priority: i32,
    ) -> Result<Self> {
        let _current = context.make_current_relaxed()?;
        let mut raw = CUstream::default();
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING.0;
        // SAFETY: `raw` is writable, the green context is alive, and the driver clamps the priority.
        unsafe {
            match green {
                None => call!(cuStreamCreateWithPriority(&mut raw, flags, priority)),
                Some(green) => call!(cuGreenCtxStreamCreate(
                    &mut raw,
                    green.handle(),
                    flags,
                    priority
                )),
            }
        }?;
        let share = green.map(|green| Share {
            multiprocessors: green.multiprocessors,
            green: Some(Arc::clone(green)),
        });
        let queue = Self::new(
            context,
            raw,
            Identity::Private(raw),
            Ownership::Owned,
            share,
        );
        // SAFETY: the stream is new.
        unsafe { Registry::of(context).witness.inform(raw) }.map(|()| queue)
    }

    /// A stream whose handle someone else has.
    ///
    /// # Safety
    /// `raw` must be a default stream, or stay alive until `ownership` has been acted on.
    pub(crate) unsafe fn adopt(
        context: &Context,
        raw: CUstream,
        ownership: Ownership,
    ) -> Result<Self> {
        let _current = context.raw().make_current()?;
        let registry = Registry::of(context);
        let needs_footprint = registry.begin_turn(raw);
        let kind = StreamKind::of(raw);
        if matches!(ownership, Ownership::Owned) {
            kind.check_can_be_owned()?;
        }
        // SAFETY: the caller vouches for `raw`.
        let (owner, share) = unsafe { context_of(raw, context) }?;
        if owner != context.as_raw() {
            return Err(Error::invalid(format!(
                "it belongs to the context {owner:?}, not to {context:?}"
            )));
        }
        // All wraps of one stream share a timeline, and so need no waits between them. But asking
        // a capturing stream for its id can break the capture.
        let mut identity = Identity::Unknown;
        // SAFETY: as above.
        if kind.is_one_stream() && unsafe { is_capturing(raw) }.is_ok_and(|capturing| !capturing) {
            let mut id = 0;
            // SAFETY: as above.
            unsafe {
                call!(cuStreamGetId(raw, &mut id))?;
                registry.witness.inform(raw)?;
            }
            if needs_footprint {
                registry.take_footprint(raw, id);
            }
            identity = Identity::Known(id);
        }
        Ok(Self::new(context, raw, identity, ownership, share))
    }

    fn new(
        context: &Context,
        raw: CUstream,
        identity: Identity,
        ownership: Ownership,
        share: Option<Share>,
    ) -> Self {
        Self {
            context: context.clone(),
            raw,
            kind: StreamKind::of(raw),
            timeline: registry::timeline_for(context, identity),
            ownership,
            share,
            released: false,
        }
    }

    /// The handle, for a call that neither adds work nor outlasts the queue.
    pub(crate) fn handle(&self) -> CUstream {
        self.raw
    }

    /// Readies the stream for someone who may add work or begin a capture. It marks every operation from now on.
    /// It only fails where the driver may not be called.
    pub(crate) fn expose(&self) -> Result<()> {
        process::check()?;
        self.expose_locked(self.timeline.submit.lock())
    }

    pub(super) fn expose_locked(&self, mut state: MutexGuard<'_, SubmitState>) -> Result<()> {
        let (marked, count) = (self.timeline.expose(&mut state), self.timeline.count());
        drop(state);
        match marked {
            Err(error) if error.kind() == ErrorKind::NotPermitted => return Err(error),
            Err(_) => self.wait_for_unmarked(count),
            Ok(()) => {}
        }
        Ok(())
    }

    /// Whether someone else may have begun a capture that we would only learn of from the driver.
    #[inline]
    pub(super) fn may_be_captured_unseen(&self, state: &SubmitState) -> bool {
        state.privacy == Privacy::Exposed || self.kind.waits_for_blocking_streams()
    }

    pub(super) fn caller(&self) -> Caller {
        Caller {
            thread: thread::current().id(),
            raw: self.raw,
            kind: self.kind,
            timeline: self.timeline.id,
        }
    }

    /// Whether `other` was queued on this stream, so that our next operation here comes after it anyway.
    pub(crate) fn precedes_next(&self, other: &Use) -> bool {
        other.timeline.id == self.timeline.id
    }

    /// Whether anyone's next work on this stream comes after `other`, also if it does not go through us.
    pub(crate) fn is_behind(&self, other: &Use) -> bool {
        self.precedes_next(other) && self.kind.is_one_stream()
    }

    /// The latest operation that was queued, not captured.
    pub(crate) fn latest(&self) -> Use {
        Use::new(&self.timeline, self.timeline.count())
    }

    /// Marks the stream's work, and destroys it or hands it back.
    pub(crate) fn release(&mut self) -> Result<()> {
        self.expose()?;
        self.released = true;
        self.let_go()
    }

    /// The stream must no longer be private.
    fn let_go(&mut self) -> Result<()> {
        if !self.kind.lives_with_context() {
            self.timeline.forget_stream();
        }
        let result = match self.ownership {
            // SAFETY: the stream is ours, and nobody records on it again.
            Ownership::Owned => self
                .context
                .raw()
                .release(|| unsafe { call!(cuStreamDestroy_v2(self.raw)) }),
            _ => Ok(()),
        };
        if !result
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::NotPermitted)
        {
            self.timeline.queues.fetch_sub(1, Release);
            self.ownership = Ownership::Borrowed;
            if let Some(green) = self.share.take().and_then(|share| share.green) {
                after(&self.context, Uses::from_iter([self.latest()]), || {
                    drop(green)
                });
            }
        }
        result
    }

    /// Like [`expose`](Self::expose), but returns false rather than block or fail.
    fn try_expose(&self) -> bool {
        // Only a stream that we own can still be private.
        if !matches!(self.ownership, Ownership::Owned) {
            return true;
        }
        let timeline = &self.timeline;
        let is_unmarked = || matches!(timeline.cover(timeline.count()), Cover::Unmarked);
        if is_unmarked()
            && timeline.may_be_full()
            && !timeline.poll(timeline.count()).unwrap_or(false)
        {
            return false;
        }
        let state = timeline.submit.try_lock();
        state.is_some_and(|mut state| {
            timeline.mark_late(&mut state).is_ok() && timeline.expose(&mut state).is_ok()
        })
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.released {
            return;
        }
        // One that we own is marked now, so that its work is known to be over as soon as it is. It is destroyed later.
        if process::check().is_ok()
            && self.try_expose()
            && !matches!(self.ownership, Ownership::Owned)
        {
            return log_failure("a stream", self.let_go());
        }
        let mut moved = Self {
            context: self.context.clone(),
            raw: self.raw,
            kind: self.kind,
            timeline: Arc::clone(&self.timeline),
            ownership: std::mem::take(&mut self.ownership),
            share: self.share.take(),
            released: false,
        };
        // A mark on a stream whose queue is full would block the background thread too.
        let (timeline, is_owned) = (
            Arc::clone(&self.timeline),
            matches!(moved.ownership, Ownership::Owned),
        );
        let has_room = move || {
            Ok(!is_owned
                || !matches!(timeline.cover(timeline.count()), Cover::Unmarked)
                || !timeline.may_be_full()
                || timeline.poll(timeline.count()).unwrap_or(true))
        };
        let (context, release) = (self.context.id(), move || {
            log_failure("a stream", moved.release())
        });
        RELEASES.when(context, has_room, move || {
            RELEASES.soon_on(Lane::Destroy, context, release)
        });
    }
}

/// The context of a stream, and its share of the device. One of a green context counts as in the device's primary context too, whose memory, code
/// and events work on it.
///
/// # Safety
/// `raw` must be alive.
unsafe fn context_of(raw: CUstream, expected: &Context) -> Result<(CUcontext, Option<Share>)> {
    let (mut owner, mut primary, mut green): (_, _, CUgreenCtx) = Default::default();
    // SAFETY: the stream is alive, and the outputs are writable. The second call came with CUDA 12.5.
    unsafe {
        let asked = call!(cuStreamGetCtx(raw, &mut owner));
        if owner != expected.as_raw()
            && call!(cuStreamGetCtx_v2(raw, &mut primary, &mut green)).is_ok()
        {
            let count = (!green.is_null())
                .then(|| green::multiprocessors_of(green))
                .transpose()?;
            return Ok((
                primary,
                count.map(|multiprocessors| Share {
                    multiprocessors,
                    green: None,
                }),
            ));
        }
        asked.map(|()| (owner, None))
    }
}
