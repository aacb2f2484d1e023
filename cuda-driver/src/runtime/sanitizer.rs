//! Every work-around for compute-sanitizer. None does anything unless the sanitizer started the process.
//!
//! We skip the wait for work that the host has seen finish. The sanitizer's tracking of stream-ordered allocations
//! misses two ways of knowing that, and would report races that are not there. [`confirm_finished`] and [`Witness`]
//! repeat them in a form that it understands. Neither orders work that is still running, so neither can hide a race.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use once_cell::sync::OnceCell;

use super::current::RawContext;
use super::per_context::PerContext;
use super::table::call;
use crate::error::Result;
use crate::sys::{CUevent, CUevent_flags, CUstream, CUstream_flags};

#[inline]
fn is_watching() -> bool {
    static WATCHING: LazyLock<bool> = LazyLock::new(|| {
        std::env::vars_os().any(|(name, _)| name.as_encoded_bytes().starts_with(b"NV_SANITIZER_"))
    });
    *WATCHING
}

/// Under the sanitizer, unloading a module breaks any open capture. So modules stay until their context ends.
pub(crate) fn forbids_unloading() -> bool {
    is_watching()
}

/// How many background jobs are running, and until when no other may begin.
static JOBS: AtomicUsize = AtomicUsize::new(0);
static PAUSE_ENDS: Mutex<Option<Instant>> = Mutex::new(None);

/// Far longer than the rest of a thread's exit takes.
const PAUSE: Duration = Duration::from_millis(250);

/// The driver destroys a thread's per-thread stream as it exits, and under the sanitizer that deadlocks with another
/// thread's driver call. So the background threads pause when this thread exits, which is just when they release
/// what it has dropped.
pub(crate) fn note_per_thread_stream() {
    struct Exit;
    impl Drop for Exit {
        fn drop(&mut self) {
            let start = Instant::now();
            loop {
                *PAUSE_ENDS.lock().unwrap_or_else(PoisonError::into_inner) =
                    Some(Instant::now() + PAUSE);
                if JOBS.load(SeqCst) == 0 || start.elapsed() > 8 * PAUSE {
                    return;
                }
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }
    // Rust's thread-locals are dropped before the driver's.
    thread_local!(static EXIT: Exit = const { Exit });
    if is_watching() {
        _ = EXIT.try_with(|_| ());
    }
}

/// Runs a background job outside such a pause.
pub(super) fn between_exits<R>(job: impl FnOnce() -> R) -> R {
    if !is_watching() {
        return job();
    }
    loop {
        let end = PAUSE_ENDS.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(left) = end.and_then(|end| end.checked_duration_since(Instant::now())) else {
            JOBS.fetch_add(1, SeqCst);
            break;
        };
        drop(end);
        std::thread::sleep(left);
    }
    let value = job();
    JOBS.fetch_sub(1, SeqCst);
    value
}

/// At each launch of an executable graph, the sanitizer reads the graph that it was first made from, also after
/// an update, and crashes if that is being destroyed. Returns `source` if it has to be kept for this.
pub(crate) fn graph_to_keep<T>(source: &Arc<T>) -> Option<Arc<T>> {
    is_watching().then(|| Arc::clone(source))
}

/// The sanitizer ignores a `cuEventQuery` that succeeds, so the event is also synchronised with.
///
/// # Safety
/// `event` must be alive and have finished.
pub(super) unsafe fn confirm_finished(event: CUevent) -> Result<()> {
    match is_watching() {
        // SAFETY: the event is alive. The call returns at once, so it may be made under a lock.
        true => unsafe { call!(check, cuEventSynchronize(event)) },
        false => Ok(()),
    }
}

/// The same for a `cuStreamQuery`.
///
/// # Safety
/// `stream` must be alive and idle.
pub(crate) unsafe fn confirm_idle(stream: CUstream) -> Result<()> {
    match is_watching() {
        // SAFETY: the stream is alive. The call returns at once, so it may be made under a lock.
        true => unsafe { call!(check, cuStreamSynchronize(stream)) },
        false => Ok(()),
    }
}

/// The sanitizer does not tell a new stream of the synchronisations that came before it. So each new stream waits for
/// the witness: a stream that is as old as the context's first, has seen them all, and never has any work.
pub(crate) struct Witness(Option<Arc<IdleStream>>);

struct IdleStream {
    context: RawContext,
    stream: OnceCell<CUstream>,
    event: OnceCell<CUevent>,
}

impl Witness {
    /// All wraps of one driver context get the same, since they can use each other's memory.
    pub(crate) fn of(context: RawContext) -> Self {
        static ALL: PerContext<IdleStream> = PerContext::new();
        let create = || IdleStream {
            context,
            stream: OnceCell::new(),
            event: OnceCell::new(),
        };
        Self(is_watching().then(|| ALL.get_or_create(context, create)))
    }

    /// Has `new` wait for the witness.
    ///
    /// # Safety
    /// `new` must be alive and not capturing, and the context must outlive the witness.
    pub(crate) unsafe fn inform(&self, new: CUstream) -> Result<()> {
        let Some(idle) = &self.0 else { return Ok(()) };
        let _current = idle.context.make_current_relaxed()?;
        let (mut stream, mut event) = Default::default();
        // SAFETY: the outputs are writable, and both streams are alive with their context current.
        unsafe {
            let flags = CUstream_flags::CU_STREAM_NON_BLOCKING.0;
            let &stream = idle
                .stream
                .get_or_try_init(|| call!(cuStreamCreate(&mut stream, flags)).map(|()| stream))?;
            let flags = CUevent_flags::CU_EVENT_DISABLE_TIMING.0;
            let &event = idle
                .event
                .get_or_try_init(|| call!(cuEventCreate(&mut event, flags)).map(|()| event))?;
            call!(cuEventRecord(event, stream))?;
            call!(cuStreamWaitEvent(new, event, 0))
        }
    }
}

impl Drop for IdleStream {
    fn drop(&mut self) {
        let Some(stream) = self.stream.take() else {
            return;
        };
        // SAFETY: the stream and the event are ours.
        let destroy = || unsafe {
            call!(cuStreamDestroy_v2(stream))?;
            self.event
                .take()
                .map_or(Ok(()), |event| call!(cuEventDestroy_v2(event)))
        };
        self.context.release_or_log("a stream", destroy);
    }
}
