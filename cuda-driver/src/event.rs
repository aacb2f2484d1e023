//! Events: owned, borrowed or wrapped.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::context::Context;
use crate::error::{Doing, Error, ErrorKind, IntoRawError, Result};
use crate::order::{CapturePoint, Completion, Operand};
use crate::runtime::background::{Lane, RELEASES};
use crate::runtime::lines::Progress;
use crate::runtime::locks::LeafMutex;
use crate::runtime::ownership::{Ownership, still_shared};
use crate::runtime::process;
use crate::runtime::raw_event::RawEvent;
use crate::runtime::spoilt;
use crate::runtime::table::call;
use crate::sys::{CUdevice_attribute, CUevent, CUevent_flags, CUipcEventHandle, CUresult};

/// A point in a stream's work, for timing it or for waiting on it.
///
/// Buffers are ordered without events. These are for timing, and for work that the library does not see.
/// Clones are cheap and refer to the same event.
///
/// ```
/// # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
/// # let context = cuda_driver::Context::primary(0)?;
/// # let stream = context.create_stream()?;
/// let (start, end) = (context.create_timed_event()?, context.create_timed_event()?);
/// stream.record(&start)?;
/// let zeros = stream.zeros::<f32>(1 << 20)?;
/// stream.record(&end)?;
/// println!("{:?}", end.elapsed_since(&start)?);
/// # Ok::<(), cuda_driver::Error>(())
/// ```
#[doc(alias("CUevent", "cudaEvent_t"))]
#[derive(Clone)]
pub struct Event(Arc<Inner>);

/// `None` only while it is dropped.
struct Inner(Option<Parts>);

/// In the order in which they must be dropped.
struct Parts {
    /// Where it was last recorded, if that was in a capture. The driver's event is then left as it was.
    captured: LeafMutex<Option<Arc<CapturePoint>>>,
    /// Where we last recorded it on a stream, so that its futures can wait in that stream's line.
    recorded: LeafMutex<Option<Progress>>,
    raw: RawEvent,
    ownership: Ownership,
    context: Context,
    /// Whether someone else has the handle.
    exposed: AtomicBool,
    /// Whether other processes may have it.
    is_shared: bool,
    /// Whether we have made it for timing.
    is_timed: bool,
}

impl Context {
    /// Creates an event without timing, which is the cheaper kind.
    ///
    /// # Errors
    /// If the driver fails.
    #[doc(alias = "cuEventCreate")]
    pub fn create_event(&self) -> Result<Event> {
        Event::create(self, CUevent_flags::CU_EVENT_DISABLE_TIMING)
    }

    /// Creates an event for [`Event::elapsed_since`]. One that is recorded in a [capture](crate::Stream::capture) is
    /// recorded again by each replay, and so can time a part of the graph.
    ///
    /// # Errors
    /// If the driver fails.
    pub fn create_timed_event(&self) -> Result<Event> {
        Event::create(self, CUevent_flags::CU_EVENT_DEFAULT)
    }

    /// Creates an event that can be [exported](Event::export) to other processes. It has no timing.
    ///
    /// # Errors
    /// If the device cannot share events.
    pub fn create_shareable_event(&self) -> Result<Event> {
        check_can_share(self).doing("create an event")?;
        let flags =
            CUevent_flags::CU_EVENT_DISABLE_TIMING.0 | CUevent_flags::CU_EVENT_INTERPROCESS.0;
        Event::create(self, CUevent_flags(flags))
    }
}

fn check_can_share(context: &Context) -> Result<()> {
    match context
        .device()
        .attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_IPC_EVENT_SUPPORTED)?
    {
        0 => Err(Error::new(
            ErrorKind::Unsupported,
            "that needs interprocess events, which this device or its driver lacks",
        )),
        _ => Ok(()),
    }
}

impl Event {
    fn create(context: &Context, flags: CUevent_flags) -> Result<Self> {
        let raw = RawEvent::with_flags(context.raw(), flags).doing("create an event")?;
        let is_shared = flags.0 & CUevent_flags::CU_EVENT_INTERPROCESS.0 != 0;
        let mut event = Self::new(context, raw, Ownership::Owned, false, is_shared);
        event.sole_parts()?.is_timed = flags.0 & CUevent_flags::CU_EVENT_DISABLE_TIMING.0 == 0;
        Ok(event)
    }

    /// The bytes from which another process can [`import`](Self::import) the event.
    ///
    /// A wait there is for the latest record that had been made by then. So tell the other process after each record.
    ///
    /// # Errors
    /// If it is not from [`Context::create_shareable_event`].
    #[doc(alias = "cuIpcGetEventHandle")]
    pub fn export(&self) -> Result<[u8; 64]> {
        let export = || {
            if !self.is_shared() {
                return Err(Error::invalid(
                    "only an event from `create_shareable_event` can be exported",
                ));
            }
            let (_current, mut handle) = (
                self.context().make_current_relaxed()?,
                CUipcEventHandle::default(),
            );
            // SAFETY: the event is alive, and `handle` is writable.
            unsafe { call!(cuIpcGetEventHandle(&mut handle, self.raw().handle())) }
                .map(|()| bytemuck::cast(handle.reserved))
        };
        export().doing("export an event")
    }

    /// Opens an event that another process has [exported](Self::export). Both can record it and wait for it.
    ///
    /// # Errors
    /// If the driver refuses the bytes, as it does those of this process, or the device cannot share events.
    ///
    /// # Safety
    /// `bytes` must be from `export`. Once the exporter has dropped its event or has ended, this one may only be dropped.
    #[doc(alias = "cuIpcOpenEventHandle")]
    pub unsafe fn import(context: &Context, bytes: [u8; 64]) -> Result<Self> {
        let import = || {
            check_can_share(context)?;
            let (_current, mut raw) = (context.make_current_relaxed()?, CUevent::default());
            let handle = CUipcEventHandle {
                reserved: bytemuck::cast(bytes),
            };
            // SAFETY: `raw` is writable, and the caller vouches for the bytes.
            unsafe { call!(cuIpcOpenEventHandle(&mut raw, handle)) }.map_err(|error| {
                let advice = |reason: &str| {
                    format!("{reason}; it has to be a live event of another process")
                };
                error.clone().explained(error.kind(), advice)
            })?;
            // SAFETY: the event is new, and ours to destroy.
            let raw = unsafe { RawEvent::adopt(context.raw(), raw, true) };
            Ok(Self::new(context, raw, Ownership::Owned, false, true))
        };
        import().doing("import an event")
    }

    fn new(
        context: &Context,
        raw: RawEvent,
        ownership: Ownership,
        exposed: bool,
        is_shared: bool,
    ) -> Self {
        let parts = Parts {
            captured: LeafMutex::default(),
            recorded: LeafMutex::default(),
            raw,
            ownership,
            context: context.clone(),
            exposed: exposed.into(),
            is_shared,
            is_timed: false,
        };
        Self(Arc::new(Inner(Some(parts))))
    }

    /// Takes over an event, and destroys it when the last clone is dropped. If this fails the caller still owns it.
    ///
    /// # Errors
    /// If the handle is null.
    ///
    /// # Safety
    /// `raw` must be an event of `context` (the driver has no way to check), and nobody else may destroy it.
    pub unsafe fn from_raw(context: &Context, raw: CUevent) -> Result<Self> {
        // SAFETY: the event is ours from here on.
        unsafe { Self::adopt(context, raw, Ownership::Owned) }
    }

    /// Uses someone else's event, and never destroys it.
    ///
    /// # Errors
    /// If the handle is null.
    ///
    /// # Safety
    /// `raw` must be an event of `context` that outlives every clone, which [`close`](Self::close) can prove.
    pub unsafe fn borrow_raw(context: &Context, raw: CUevent) -> Result<Self> {
        // SAFETY: the caller keeps the event alive.
        unsafe { Self::adopt(context, raw, Ownership::Borrowed) }
    }

    /// Uses someone else's event, and calls `release` exactly once: as the last clone is dropped, or at once if this fails.
    ///
    /// # Errors
    /// If the handle is null.
    ///
    /// # Safety
    /// `raw` must be an event of `context` that stays alive until `release` is called.
    pub unsafe fn wrap(
        context: &Context,
        raw: CUevent,
        release: impl FnOnce(CUevent) + Send + 'static,
    ) -> Result<Self> {
        // SAFETY: the caller keeps the event alive.
        unsafe { Self::adopt(context, raw, Ownership::wrapped(move || release(raw))) }
    }

    /// # Safety
    /// `raw` must be null, or an event of `context` that stays alive until `ownership` has been acted on.
    unsafe fn adopt(context: &Context, raw: CUevent, ownership: Ownership) -> Result<Self> {
        if raw.is_null() {
            return Err(Error::invalid("the handle is null").doing("wrap an event"));
        }
        // SAFETY: passed on from the caller.
        let raw =
            unsafe { RawEvent::adopt(context.raw(), raw, matches!(ownership, Ownership::Owned)) };
        Ok(Self::new(context, raw, ownership, true, false))
    }

    /// The driver's handle, valid while this event is.
    #[must_use]
    pub fn as_raw(&self) -> CUevent {
        self.parts().exposed.store(true, Ordering::Release);
        self.raw().handle()
    }

    /// Gives up the handle, which the caller then destroys, unless it was borrowed. The context must outlive it.
    ///
    /// # Errors
    /// If a clone is left, or it has a release closure.
    pub fn into_raw(mut self) -> Result<CUevent, IntoRawError<Self>> {
        let disowned = self.sole_parts().and_then(|parts| {
            parts
                .ownership
                .check_transferable()
                .map(|()| parts.raw.disown())
        });
        match disowned {
            Ok(()) => Ok(self.raw().handle()),
            Err(error) => Err(IntoRawError::new(self, error)),
        }
    }

    /// Drops the event, and reports what a drop would log. Success proves that no clone is left.
    ///
    /// # Errors
    /// If a clone or a pending future is left, or the driver fails.
    #[doc(alias = "cuEventDestroy")]
    pub fn close(mut self) -> Result<()> {
        process::check()
            .and_then(|()| self.sole_parts()?.raw.destroy())
            .doing("close an event")
    }

    fn sole_parts(&mut self) -> Result<&mut Parts> {
        let others = Arc::strong_count(&self.0) - 1;
        Arc::get_mut(&mut self.0)
            .and_then(|inner| inner.0.as_mut())
            .ok_or_else(|| still_shared(others))
    }

    /// The context that the event is in.
    #[must_use]
    pub fn context(&self) -> &Context {
        &self.parts().context
    }

    /// Whether the work before the latest record has finished. True if it was never recorded.
    ///
    /// # Errors
    /// After a fault, or if it was last recorded in a capture.
    #[doc(alias = "cuEventQuery")]
    pub fn query(&self) -> Result<bool> {
        self.uncaptured()
            .and_then(RawEvent::query)
            .and_then(|finished| spoilt::check(self.context().id()).map(|()| finished))
            .doing("query an event")
    }

    /// Blocks until the work before the latest record has finished.
    ///
    /// # Errors
    /// After a fault, or if it was last recorded in a capture.
    #[doc(alias = "cuEventSynchronize")]
    pub fn synchronize(&self) -> Result<()> {
        self.uncaptured()
            .and_then(RawEvent::synchronize)
            .and_then(|()| spoilt::check(self.context().id()))
            .doing("synchronize with an event")
    }

    /// [`synchronize`](Self::synchronize) as a future. If the event is recorded again meanwhile, it waits for that.
    pub fn synchronize_async(&self) -> Completion {
        let event = self.clone();
        Completion::new(self.context(), "synchronize with an event", move || {
            // A graph, or someone who has the handle, may have recorded it on another stream.
            let recorded = event
                .parts()
                .recorded
                .lock()
                .filter(|_| !event.is_exposed() && !event.is_shared() && !event.is_timed());
            Ok(if event.query()? {
                Progress::Done
            } else {
                recorded.unwrap_or(Progress::Waiting)
            })
        })
    }

    /// Blocks until both events have happened, and gives the time between them on the GPU, or zero if this one came first.
    ///
    /// # Errors
    /// If either is not timed, was never recorded or was last recorded in a capture that is open or someone else's, or after a fault.
    #[doc(alias = "cuEventElapsedTime")]
    pub fn elapsed_since(&self, start: &Self) -> Result<Duration> {
        let measure = || {
            let (start, end) = (start.uncaptured()?, self.uncaptured()?);
            start.synchronize().and_then(|()| end.synchronize())?;
            let _current = self.context().make_current_relaxed()?;
            let mut milliseconds = 0.0;
            // SAFETY: both events are alive, and `milliseconds` is writable.
            unsafe {
                call!(cuEventElapsedTime(
                    &mut milliseconds,
                    start.handle(),
                    end.handle()
                ))
            }?;
            Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1000.0).unwrap_or_default())
        };
        let explain = |error: Error| {
            match error.code() {
            Some(CUresult::CUDA_ERROR_INVALID_HANDLE) => error.explained(ErrorKind::InvalidArgument, |reason| {
                format!("{reason}; both must come from `create_timed_event` in one context, and have been recorded")
            }),
            _ => error,
        }
        };
        measure().map_err(explain).doing("time two events")
    }

    fn parts(&self) -> &Parts {
        self.0
            .0
            .as_ref()
            .expect("an event has its parts until it is dropped")
    }

    pub(crate) fn raw(&self) -> &RawEvent {
        &self.parts().raw
    }

    pub(crate) fn is_exposed(&self) -> bool {
        self.parts().exposed.load(Ordering::Acquire)
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.parts().is_shared
    }

    pub(crate) fn captured(&self) -> Result<Option<Arc<CapturePoint>>> {
        process::check()?;
        let point = self.parts().captured.lock().clone();
        // From the end of our capture on, it stands for the latest replay.
        Ok(point.filter(|point| !(self.is_timed() && point.is_of_our_ended_capture())))
    }

    pub(crate) fn is_timed(&self) -> bool {
        self.parts().is_timed
    }

    /// What keeps it alive for a graph that records it.
    pub(crate) fn operand(&self) -> Operand<'_> {
        Operand::KeepAlive(&self.0)
    }

    pub(crate) fn set_recorded(&self, position: Progress) {
        *self.parts().recorded.lock() = Some(position);
    }

    pub(crate) fn set_captured(&self, point: Option<CapturePoint>) {
        let old = std::mem::replace(&mut *self.parts().captured.lock(), point.map(Arc::new));
        drop(old);
    }

    pub(crate) fn uncaptured(&self) -> Result<&RawEvent> {
        match self.captured()? {
            None => Ok(self.raw()),
            Some(_) => Err(Error::capture(
                "it was last recorded in a capture, where it only orders streams; record it again after launching the graph",
            )),
        }
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        let Some(parts) = self.0.take() else { return };
        // A full queue would block the destroying, so that is left to the background. But an event that may be in an
        // open capture is part of its graph, which the driver lets only one thread work on.
        let is_open =
            (parts.captured.lock().as_ref()).is_some_and(|it| !it.is_of_our_ended_capture());
        let may_be_captured = is_open || parts.exposed.load(Ordering::Relaxed);
        let is_put_off = matches!(parts.ownership, Ownership::Owned) && !may_be_captured;
        if is_put_off || process::check().is_err() {
            RELEASES.soon_on(Lane::Destroy, parts.context.id(), move || drop(parts));
        }
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event")
            .field("raw", &self.raw().handle())
            .finish_non_exhaustive()
    }
}
