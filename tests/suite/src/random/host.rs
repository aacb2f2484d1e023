//! The host application, which has streams and memory of its own and uses the raw driver.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use cuda_driver::sys::*;

use super::program::{HOST_STREAMS, LONGEST};

/// The status of an injected failure that has no other cause here.
pub const INJECTED: CUresult = CUresult::CUDA_ERROR_UNKNOWN;
pub const FAULT: CUresult = CUresult::CUDA_ERROR_ILLEGAL_ADDRESS;

/// How many pieces of memory the host can lend to one program.
const PIECES: usize = 512;
const PIECE_BYTES: usize = LONGEST * size_of::<u32>();

/// Calls the driver, again if the call met the injected failure, which is meant for the library.
/// Panics on any other error but a fault. Needs an `unsafe` block.
macro_rules! raw {
    ($name:ident($($argument:expr),*)) => {{
        let function = cuda_harness::sys().$name().expect("every driver has it");
        $crate::random::host::persist(stringify!($name), || function($($argument),*))
    }};
}
pub(super) use raw;

#[track_caller]
pub fn persist(name: &str, mut call: impl FnMut() -> CUresult) {
    let status = match call() {
        INJECTED | CUresult::CUDA_ERROR_OUT_OF_MEMORY => call(),
        status => status,
    };
    let fine = matches!(status, CUresult::CUDA_SUCCESS | FAULT);
    assert!(fine, "the host's {name} answered {status:?}");
}

/// What the host has on one device.
pub struct Host {
    device: CUdevice,
    pub context: CUcontext,
    /// The streams that it lends.
    pub streams: [CUstream; HOST_STREAMS],
    /// The stream on which it prepares memory and takes it back. It is never captured.
    pub service: CUstream,
    pub event: CUevent,
    memory: CUdeviceptr,
    pinned: usize,
    lent: AtomicUsize,
}

impl Host {
    pub fn new(ordinal: usize) -> Arc<Self> {
        let (mut device, mut context, mut event, mut memory) = Default::default();
        let (mut streams, mut pinned) = ([CUstream::default(); 3], std::ptr::null_mut());
        // SAFETY: every output is writable, and the context is current where one is needed.
        unsafe {
            raw!(cuDeviceGet(&mut device, ordinal as i32));
            raw!(cuDevicePrimaryCtxRetain(&mut context, device));
            with_context(context, || {
                for stream in &mut streams {
                    raw!(cuStreamCreate(
                        stream,
                        CUstream_flags::CU_STREAM_NON_BLOCKING.0
                    ));
                }
                raw!(cuEventCreate(&mut event, 0));
                raw!(cuMemAlloc_v2(&mut memory, PIECES * PIECE_BYTES));
                raw!(cuMemHostAlloc(
                    &mut pinned,
                    PIECES * PIECE_BYTES,
                    CU_MEMHOSTALLOC_PORTABLE
                ));
            });
        }
        let [service, streams @ ..] = streams;
        let (pinned, lent) = (pinned.expose_provenance(), AtomicUsize::new(0));
        Arc::new(Self {
            device,
            context,
            streams,
            service,
            event,
            memory,
            pinned,
            lent,
        })
    }

    fn next_offset(&self) -> usize {
        let piece = self.lent.fetch_add(1, SeqCst);
        assert!(piece < PIECES, "the program borrows too much");
        piece * PIECE_BYTES
    }

    /// Device memory for [`LONGEST`] elements, which nothing has used in this program.
    pub fn device_piece(&self) -> CUdeviceptr {
        self.memory + self.next_offset() as u64
    }

    /// The same of pinned memory.
    pub fn pinned_piece(&self) -> *mut u32 {
        std::ptr::with_exposed_provenance_mut(self.pinned + self.next_offset())
    }

    /// Queues a write to a piece, which races with whatever the library should have kept away from it.
    ///
    /// # Safety
    /// `piece` must come from [`device_piece`](Self::device_piece), and `stream` be alive in this context.
    pub unsafe fn fill(&self, stream: CUstream, piece: CUdeviceptr, value: u32) {
        // SAFETY: passed on from the caller.
        unsafe {
            with_context(self.context, || {
                raw!(cuMemsetD32Async(piece, value, LONGEST, stream))
            });
        }
    }

    /// Waits for all work, and makes the pieces available again.
    pub fn settle(&self) {
        // SAFETY: the context is retained.
        unsafe { with_context(self.context, || raw!(cuCtxSynchronize())) };
        self.lent.store(0, SeqCst);
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        self.settle();
        // SAFETY: all of these are ours, and no work is left.
        unsafe {
            with_context(self.context, || {
                for stream in self.streams.into_iter().chain([self.service]) {
                    raw!(cuStreamDestroy_v2(stream));
                }
                raw!(cuEventDestroy_v2(self.event));
                raw!(cuMemFree_v2(self.memory));
                raw!(cuMemFreeHost(std::ptr::with_exposed_provenance_mut(
                    self.pinned
                )));
            });
            raw!(cuDevicePrimaryCtxRelease_v2(self.device));
        }
    }
}

/// # Safety
/// `context` must be alive.
pub unsafe fn with_context<T>(context: CUcontext, body: impl FnOnce() -> T) -> T {
    // SAFETY: passed on from the caller.
    unsafe { raw!(cuCtxPushCurrent_v2(context)) };
    let value = body();
    // SAFETY: this undoes the push, and the output is writable.
    unsafe { raw!(cuCtxPopCurrent_v2(&mut CUcontext::default())) };
    value
}

/// Fails unless this thread has `expected` current and is in the default capture mode.
pub fn check_thread(expected: CUcontext) -> Result<(), String> {
    let global = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
    let (mut current, mut mode) = (CUcontext::default(), global);
    // SAFETY: both outputs are writable, and the mode is valid.
    unsafe {
        raw!(cuCtxGetCurrent(&mut current));
        raw!(cuThreadExchangeStreamCaptureMode(&mut mode));
    }
    match (current, mode) == (expected, global) {
        true => Ok(()),
        false => Err(format!("the thread was left with {current:?} in {mode:?}")),
    }
}

/// The closures that the library has been given, each of which it must run, or drop, exactly once.
#[derive(Default)]
pub struct Duties(Vec<(&'static str, Arc<AtomicBool>)>);

/// Goes into a closure. It cannot be discharged twice.
pub struct Duty(Arc<AtomicBool>);

impl Duties {
    pub fn add(&mut self, what: &'static str) -> Duty {
        let done = Arc::new(AtomicBool::new(false));
        self.0.push((what, Arc::clone(&done)));
        Duty(done)
    }

    pub fn outstanding(&self) -> Vec<&'static str> {
        let open = self.0.iter().filter(|(_, done)| !done.load(SeqCst));
        open.map(|(what, _)| *what).collect()
    }
}

impl Duty {
    pub fn discharge(&self) {
        assert!(!self.0.swap(true, SeqCst), "a release closure ran twice");
    }
}

/// Discharges a duty by being dropped.
pub struct OnDrop(pub Duty);

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0.discharge();
    }
}
