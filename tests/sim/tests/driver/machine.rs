//! A fresh simulator with a context and two kernels, and short forms of common calls.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use cuda_sim::{Config, FindingKind};
use cuda_sys::*;

pub static DRIVER: LazyLock<Driver> = LazyLock::new(|| {
    // SAFETY: the simulator's functions have the driver's signatures.
    unsafe { Driver::from_lookup("the simulator", cuda_sim::lookup) }
});

pub const PTX: &str = concat!(include_str!("kernels.ptx"), "\0");
pub const LEGACY: CUstream = CUstream(std::ptr::without_provenance_mut(1));
pub const PER_THREAD: CUstream = CUstream(std::ptr::without_provenance_mut(2));
pub const GLOBAL: CUstreamCaptureMode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
pub const LOCAL: CUstreamCaptureMode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
pub const RELAXED: CUstreamCaptureMode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;

pub struct Machine {
    pub context: CUcontext,
    pub module: CUmodule,
    pub increment: CUfunction,
    pub spin: CUfunction,
    pub a: CUstream,
    pub b: CUstream,
    /// Two buffers of 64 words.
    pub x: CUdeviceptr,
    pub y: CUdeviceptr,
    _turn: MutexGuard<'static, ()>,
}

impl Machine {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(configure: impl FnOnce(&mut Config)) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let mut config = Config::default();
        configure(&mut config);
        cuda_sim::reset(config);
        check!(cuInit(0));
        let context = get!(cuDevicePrimaryCtxRetain(0));
        check!(cuCtxSetCurrent(context));
        let module = get!(cuModuleLoadData(PTX.as_ptr().cast()));
        Self {
            context,
            module,
            increment: get!(cuModuleGetFunction(module, c"increment".as_ptr())),
            spin: get!(cuModuleGetFunction(module, c"spin".as_ptr())),
            a: get!(cuStreamCreate(1)),
            b: get!(cuStreamCreate(1)),
            x: get!(cuMemAlloc_v2(256)),
            y: get!(cuMemAlloc_v2(256)),
            _turn: turn,
        }
    }

    /// Sets `words` words at `to` to one more than those at `from`.
    pub fn increment(&self, stream: CUstream, to: u64, from: u64, words: u32) {
        let status = launch(self.increment, stream, [1, words, 0], [to, from]);
        assert_eq!(status, CUresult::CUDA_SUCCESS);
    }

    pub fn spin(&self, stream: CUstream, milliseconds: u64) {
        let status = launch(self.spin, stream, [1, 1, 0], [milliseconds * 1_000_000]);
        assert_eq!(status, CUresult::CUDA_SUCCESS);
    }

    /// Runs `call` on another thread with the context current.
    pub fn elsewhere<R: Send>(&self, call: impl FnOnce() -> R + Send) -> R {
        let context = self.context;
        on_new_thread(|| {
            check!(cuCtxSetCurrent(context));
            call()
        })
    }
}

pub fn on_new_thread<R: Send>(call: impl FnOnce() -> R + Send) -> R {
    std::thread::scope(|scope| scope.spawn(call).join().unwrap())
}

pub fn launch<const N: usize>(
    function: CUfunction,
    stream: CUstream,
    [grid, block, shared]: [u32; 3],
    mut arguments: [u64; N],
) -> CUresult {
    let mut pointers = arguments
        .each_mut()
        .map(|value| std::ptr::from_mut(value).cast::<c_void>());
    let pointers = pointers.as_mut_ptr();
    cu!(cuLaunchKernel(
        function,
        grid,
        1,
        1,
        block,
        1,
        1,
        shared,
        stream,
        pointers,
        null_mut()
    ))
}

pub fn fill(stream: CUstream, address: u64, value: u32, words: usize) {
    check!(cuMemsetD32Async(address, value, words, stream));
}

pub fn download<const N: usize>(stream: CUstream, address: u64) -> [u32; N] {
    let mut words = [0; N];
    check!(cuMemcpyDtoHAsync_v2(
        words.as_mut_ptr().cast(),
        address,
        N * 4,
        stream
    ));
    words
}

pub fn record(stream: CUstream) -> CUevent {
    let event = get!(cuEventCreate(2));
    check!(cuEventRecord(event, stream));
    event
}

/// Makes `later` wait for what is queued on `earlier`.
pub fn order(earlier: CUstream, later: CUstream) {
    let event = record(earlier);
    check!(cuStreamWaitEvent(later, event, 0));
    check!(cuEventDestroy_v2(event));
}

pub fn pinned(bytes: usize) -> *mut c_void {
    get!(cuMemHostAlloc(bytes, 0))
}

/// The function and the data with which the driver calls `action` once.
pub fn callback(action: impl FnOnce() + Send + 'static) -> (CUhostFn, *mut c_void) {
    type Action = Box<dyn FnOnce() + Send>;
    /// # Safety
    ///
    /// `data` must be a leaked `Box<Action>`, passed once.
    unsafe extern "system" fn run(data: *mut c_void) {
        // SAFETY: by this function's contract.
        let action = unsafe { Box::from_raw(data.cast::<Action>()) };
        action();
    }
    (
        Some(run),
        Box::into_raw(Box::<Action>::new(Box::new(action))).cast(),
    )
}

pub fn host_function(stream: CUstream, action: impl FnOnce() + Send + 'static) {
    let (function, data) = callback(action);
    check!(cuLaunchHostFunc(stream, function, data));
}

pub fn end_capture(stream: CUstream) -> Result<CUgraph, CUresult> {
    let mut graph = CUgraph::default();
    match cu!(cuStreamEndCapture(stream, &raw mut graph)) {
        CUresult::CUDA_SUCCESS => Ok(graph),
        code => Err(code),
    }
}

pub fn capture(stream: CUstream, calls: impl FnOnce()) -> CUgraph {
    check!(cuStreamBeginCapture_v2(stream, GLOBAL));
    calls();
    end_capture(stream).unwrap()
}

/// Runs all work and gives the kinds of what was found.
pub fn findings() -> Vec<FindingKind> {
    cuda_sim::finish();
    cuda_sim::take_findings()
        .iter()
        .map(|finding| finding.kind)
        .collect()
}

/// Whether `call` waited for unfinished work.
pub fn blocks(call: impl FnOnce()) -> bool {
    let before = cuda_sim::blocking_calls_on_this_thread();
    call();
    cuda_sim::blocking_calls_on_this_thread() > before
}
