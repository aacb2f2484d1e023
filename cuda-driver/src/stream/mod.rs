//! Streams: owned, borrowed or wrapped.

mod host;
pub(crate) mod partition;
mod wait;

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::context::Context;
use crate::error::{Doing, Error, IntoRawError, Result};
use crate::order::{Operation, Queue};
use crate::runtime::background::RELEASES;
use crate::runtime::failure::log_failure;
use crate::runtime::ownership::{Ownership, still_shared};
use crate::runtime::table::call;
use crate::sys::{CU_STREAM_LEGACY, CU_STREAM_PER_THREAD, CUstream};

/// A queue of work for the GPU.
///
/// Work on one stream runs in order. Work on different streams overlaps, except where it touches the same bytes:
/// there it runs in the order of the calls, with no event to place. Clones are cheap, refer to the same stream,
/// and work from any thread.
///
/// ```
/// # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
/// # let context = cuda_driver::Context::primary(0)?;
/// let (first, second) = (context.create_stream()?, context.create_stream()?);
/// let mut x = first.zeros::<u32>(4)?;
/// second.fill(7, &mut x)?;
/// assert_eq!(first.download(&x)?, [7; 4]);
/// # Ok::<(), cuda_driver::Error>(())
/// ```
///
/// # What ordering costs
///
/// A stream records no event until another stream needs its work, so launches on one stream make no event call and no
/// heap allocation. From the first hand-off it records one after every operation. The first hand-off of a kernel's
/// result therefore also waits for whatever was queued behind that kernel, and later ones wait for exactly what they
/// need. Copies and fills always record one, as do streams whose handle someone else has, outside a
/// [batch](Self::batch). A consumer more than 256 operations behind its producer may wait a little longer than it
/// needs to. On the streams of a pool of over 64 that number is 2, and once a consumer has been further behind, 16.
#[doc(alias("CUstream", "cudaStream_t"))]
#[derive(Clone)]
pub struct Stream(Arc<Queue>);

impl Context {
    /// Creates a stream. It does not synchronise with the legacy default stream.
    ///
    /// # Errors
    /// If the driver fails.
    #[doc(alias = "cuStreamCreate")]
    pub fn create_stream(&self) -> Result<Stream> {
        self.create_stream_with_priority(0)
    }

    /// Creates a stream whose kernels are preferred to those of streams with a greater number.
    /// The number is clamped to [`stream_priorities`](Self::stream_priorities), and the default is 0.
    ///
    /// # Errors
    /// If the driver fails.
    #[doc(alias = "cuStreamCreateWithPriority")]
    pub fn create_stream_with_priority(&self, priority: i32) -> Result<Stream> {
        Queue::create(self, None, priority)
            .map(Stream::new)
            .doing("create a stream")
    }

    /// The priorities that streams can have, from the most urgent to the least.
    ///
    /// # Errors
    /// If the driver fails.
    #[doc(alias = "cuCtxGetStreamPriorityRange")]
    pub fn stream_priorities(&self) -> Result<RangeInclusive<i32>> {
        let (mut least, mut greatest) = (0, 0);
        // SAFETY: both outputs are writable.
        let read =
            |_current| unsafe { call!(cuCtxGetStreamPriorityRange(&mut least, &mut greatest)) };
        self.raw()
            .make_current()
            .and_then(read)
            .doing("read the stream priorities")?;
        Ok(greatest..=least)
    }

    /// The legacy default stream, which also synchronises with every blocking stream of the context.
    ///
    /// # Errors
    /// If the driver fails.
    #[doc(alias = "CU_STREAM_LEGACY")]
    pub fn legacy_stream(&self) -> Result<Stream> {
        // SAFETY: a default stream lives as long as its context.
        unsafe { Stream::borrow_raw(self, CU_STREAM_LEGACY) }
    }

    /// The per-thread default stream. Each call on it goes to the calling thread's stream, after the call before it.
    ///
    /// # Errors
    /// If the driver fails.
    #[doc(alias = "CU_STREAM_PER_THREAD")]
    pub fn per_thread_stream(&self) -> Result<Stream> {
        // SAFETY: a default stream lives as long as its context.
        unsafe { Stream::borrow_raw(self, CU_STREAM_PER_THREAD) }
    }
}

impl Stream {
    fn new(queue: Queue) -> Self {
        Self(Arc::new(queue))
    }

    /// Takes over a stream, and destroys it when the last clone is dropped. If this fails the caller still owns it.
    ///
    /// # Errors
    /// If it is a default stream, or belongs to another context.
    ///
    /// # Safety
    /// `raw` must be a live stream that nobody else destroys. The rules for sharing it are those of [`wrap`](Self::wrap).
    pub unsafe fn from_raw(context: &Context, raw: CUstream) -> Result<Self> {
        // SAFETY: the stream is ours from here on.
        unsafe { Self::adopt(context, raw, Ownership::Owned) }
    }

    /// Uses someone else's stream, and never destroys it. Null is the legacy stream.
    ///
    /// # Errors
    /// If it belongs to another context.
    ///
    /// # Safety
    /// `raw` must be a stream that outlives every clone, which [`close`](Self::close) can prove.
    /// The rules for sharing it are those of [`wrap`](Self::wrap).
    pub unsafe fn borrow_raw(context: &Context, raw: CUstream) -> Result<Self> {
        // SAFETY: the caller keeps the stream alive.
        unsafe { Self::adopt(context, raw, Ownership::Borrowed) }
    }

    /// Uses someone else's stream, and calls `release` exactly once: as the last clone is dropped, or at once if this fails.
    /// Work may still be queued on the stream then. Buffers that were used on it do not hold it back.
    ///
    /// ```no_run
    /// # use cuda_driver::{Context, Stream, sys::CUstream};
    /// # fn lend(context: &Context, raw: CUstream, pool: std::sync::mpsc::Sender<CUstream>) -> cuda_driver::Result<()> {
    /// // SAFETY: the pool keeps the stream alive until it is sent back.
    /// let stream = unsafe { Stream::wrap(context, raw, move |raw| drop(pool.send(raw)))? };
    /// # Ok(()) }
    /// ```
    ///
    /// A pool of streams may have any size, and wrapping one anew for each call is cheap. A stream of a green context
    /// is wrapped with its device's primary context, whose memory and kernels work on it. That takes a driver for CUDA
    /// 12.5 or later.
    ///
    /// `release` runs on the dropping thread, or in the background if the drop is in a host closure. A stream that is
    /// forked into a capture is held until the capture ends.
    ///
    /// # Errors
    /// If it belongs to another context.
    ///
    /// # Safety
    /// `raw` must be a stream that stays alive until `release` is called.
    ///
    /// Its owner may go on adding work, and may capture it, but must not begin or end a capture during one of
    /// our calls on it. Having it join one through another handle, even another `Stream`, counts as beginning one.
    ///
    /// The library does not see the replays of such a graph: the owner must order them against
    /// all other use of the buffers in it, which replaying inside [`with_raw`](Self::with_raw) does. That includes
    /// the variables of modules that it launches from, and the buffers of any [`Graph`](crate::Graph) launched into it.
    ///
    /// Such a graph gets one small memset node if we write any buffer in it. Until that has run, it is an error to read
    /// what the graph computes in a buffer that it allocated, or uploads from a slice to an older one.
    pub unsafe fn wrap(
        context: &Context,
        raw: CUstream,
        release: impl FnOnce(CUstream) + Send + 'static,
    ) -> Result<Self> {
        // SAFETY: the caller keeps the stream alive.
        unsafe { Self::adopt(context, raw, Ownership::wrapped(move || release(raw))) }
    }

    /// # Safety
    /// As for [`Queue::adopt`].
    unsafe fn adopt(context: &Context, raw: CUstream, ownership: Ownership) -> Result<Self> {
        // SAFETY: passed on from the caller.
        unsafe { Queue::adopt(context, raw, ownership) }
            .map(Self::new)
            .doing("wrap a stream")
    }

    /// The driver's handle, valid while this stream is. Whoever uses it follows the rules of [`wrap`](Self::wrap).
    ///
    /// From then on the stream records an event after each operation outside a [batch](Self::batch), which costs a little.
    /// To use buffers in another library's call, see [`with_raw`](Self::with_raw).
    #[must_use]
    pub fn as_raw(&self) -> CUstream {
        // Where the driver cannot be called, neither can the handle be used, so there is time to catch up.
        if self.0.expose().is_err() && matches!(self.0.ownership, Ownership::Owned) {
            let stream = self.clone();
            RELEASES.soon(self.context().id(), move || {
                log_failure("a stream's handle", stream.0.expose())
            });
        }
        self.0.handle()
    }

    /// Gives up the handle, which the caller then destroys, unless it was borrowed. The context must outlive it.
    ///
    /// # Errors
    /// If a clone is left, it has a release closure, or it is of a [`Partition`](crate::Partition).
    pub fn into_raw(mut self) -> Result<CUstream, IntoRawError<Self>> {
        let disown = |queue: &mut Queue| {
            queue.ownership.check_transferable()?;
            if queue.share.as_ref().is_some_and(|it| it.green.is_some()) {
                return Err(Error::invalid(
                    "it would outlive its partition; use `as_raw`",
                ));
            }
            queue.expose()?;
            queue.ownership = Ownership::Borrowed;
            Ok(queue.handle())
        };
        self.sole_queue()
            .and_then(disown)
            .map_err(|error| IntoRawError::new(self, error))
    }

    /// Drops the stream, and reports what a drop would log. Success proves that no clone is left. It does not wait.
    ///
    /// # Errors
    /// If a clone is left, or the driver fails.
    #[doc(alias = "cuStreamDestroy")]
    pub fn close(mut self) -> Result<()> {
        self.sole_queue()
            .and_then(Queue::release)
            .doing("close a stream")
    }

    fn sole_queue(&mut self) -> Result<&mut Queue> {
        crate::runtime::process::check()?;
        let others = Arc::strong_count(&self.0) - 1;
        Arc::get_mut(&mut self.0).ok_or_else(|| still_shared(others))
    }

    /// The context that the stream is in.
    #[inline]
    #[must_use]
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// The stream's priority. Lower numbers are more urgent.
    ///
    /// # Errors
    /// If the driver fails.
    #[doc(alias = "cuStreamGetPriority")]
    pub fn priority(&self) -> Result<i32> {
        let mut priority = 0;
        // SAFETY: the stream is alive, and `priority` is writable.
        let read = |_current| unsafe { call!(cuStreamGetPriority(self.0.handle(), &mut priority)) };
        self.context()
            .make_current_relaxed()
            .and_then(read)
            .doing("read a stream's priority")?;
        Ok(priority)
    }

    /// Runs `body`, in which someone else's stream costs what one of our own does, and returns what it returns.
    ///
    /// Outside a batch, each call on a stream that others have asks the driver whether it is being captured, and records
    /// an event. A batch only asks as it begins and ends, and records one event at its end, also if `body` panics. Nothing else changes: the
    /// work is queued as `body` goes, and is ordered as ever. `body` runs with the context current. Batches can nest.
    ///
    /// A batch is one call, so the stream's owner must not begin or end a capture during it; see [`wrap`](Self::wrap).
    /// Our own captures, [`with_raw`](Self::with_raw), and a capture that is open already are all fine. Begin ours
    /// through this `Stream` or a clone: another wrap of the same handle may be refused.
    ///
    /// On the two default streams a batch saves nothing, and neither does the rest of a `body` that has called
    /// [`as_raw`](Self::as_raw).
    ///
    /// ```
    /// # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
    /// # let stream = cuda_driver::Context::primary(0)?.legacy_stream()?;
    /// let x = stream.batch(|stream| {
    ///     let mut x = stream.zeros::<u32>(4)?;
    ///     stream.fill(7, &mut x.slice_mut(2..))?;
    ///     Ok::<_, cuda_driver::Error>(x)
    /// })?;
    /// assert_eq!(stream.download(&x)?, [0, 0, 7, 7]);
    /// # Ok::<(), cuda_driver::Error>(())
    /// ```
    ///
    /// # Errors
    /// The error of `body`, or if the driver fails.
    pub fn batch<R, E: From<Error>>(
        &self,
        body: impl FnOnce(&Self) -> Result<R, E>,
    ) -> Result<R, E> {
        let mut batch = self.0.begin_batch().doing("begin a batch")?;
        let value = body(self)?;
        batch.end().doing("end a batch")?;
        Ok(value)
    }

    /// Whether work on this stream is going into a graph, ours or someone else's.
    ///
    /// # Errors
    /// If another thread is capturing it, or the driver fails.
    #[doc(alias = "cuStreamIsCapturing")]
    pub fn is_capturing(&self) -> Result<bool> {
        Ok(self.0.capture().doing("use a stream")?.is_some())
    }

    /// For work that is to run once, now: this stream, or a new one if this is being captured.
    pub(crate) fn outside_capture(&self) -> Result<Self> {
        match self.0.capture()? {
            None => Ok(self.clone()),
            Some(_) => self.context().create_stream(),
        }
    }

    #[inline]
    pub(crate) fn queue(&self) -> &Queue {
        &self.0
    }

    /// See [`Queue::submit`].
    #[inline(always)]
    pub(crate) fn submit(
        &self,
        operation: Operation<'_>,
        enqueue: impl FnOnce(CUstream) -> Result<()>,
    ) -> Result<()> {
        self.0.submit(operation, enqueue).map(drop)
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream")
            .field("raw", &self.0.handle())
            .field("context", self.context())
            .finish()
    }
}
