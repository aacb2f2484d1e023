//! What the hand-written tests share.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use cuda_driver::sys::{CUcontext, CUdeviceptr, CUresult, CUstream};
use cuda_driver::{Context, ErrorKind, Result, Stream};
use cuda_harness::{TestResult, in_check_mode, on_simulator};

#[cuda_driver::kernels(Kernels, ptx = "kernels/common.ptx")]
unsafe extern "C" {
    #[launch(grid = 1, block = 1)]
    pub safe fn spin(ms: u32);
    #[launch(threads = n)]
    pub safe fn slow_copy(#[len(from, to)] n: u32, ms: u32, from: &[u32], to: &mut [u32]);
    #[launch(threads = n)]
    pub safe fn slow_fill(#[len(to)] n: u32, ms: u32, value: u32, to: &mut [u32]);
    #[launch(threads = n)]
    pub safe fn add(#[len(x)] n: u32, value: u32, x: &mut [u32]);
    #[launch(threads = n)]
    pub safe fn sum(#[len(a, b, out)] n: u32, a: &[u32], b: &[u32], out: &mut [u32]);
    #[launch(grid = 1, block = 1)]
    pub fn fault(ms: u32);
}

/// Milliseconds in which the host gets well ahead of the GPU.
pub const SLOW: u32 = 15;
/// Milliseconds that outlast any calls that do not wait for them.
pub const LONG: u32 = 150;

/// A context with three streams and the kernels.
pub struct Gpu {
    pub context: Context,
    pub a: Stream,
    pub b: Stream,
    pub c: Stream,
    pub k: Kernels,
}

pub fn gpu() -> Result<Gpu> {
    gpu_on(0)
}

pub fn gpu_on(device: usize) -> Result<Gpu> {
    gpu_in(Context::primary(device)?)
}

pub fn gpu_in(context: Context) -> Result<Gpu> {
    let (a, b, c) = (
        context.create_stream()?,
        context.create_stream()?,
        context.create_stream()?,
    );
    let k = Kernels::load(&context)?;
    // The first launch of a kernel may load it, which waits for whatever is running.
    let (x, mut y) = (a.zeros(1)?, a.zeros(1)?);
    k.spin(&a, 0)?;
    k.slow_copy(&a, 0, &x, &mut y)?;
    k.slow_fill(&a, 0, 0, &mut y)?;
    k.add(&a, 0, &mut y)?;
    k.sum(&a, &x, &x, &mut y)?;
    a.synchronize()?;
    Ok(Gpu {
        context,
        a,
        b,
        c,
        k,
    })
}

/// Runs `body` while the simulator's queries make no progress, as a GPU's do behind a long kernel.
pub fn paused<R>(body: impl FnOnce() -> R) -> R {
    if !on_simulator() {
        return body();
    }
    cuda_sim::pause();
    let value = body();
    cuda_sim::resume();
    value
}

/// Asserts that nothing so far has waited for the [`LONG`] kernel on `stream`. In check mode any launch may have.
#[track_caller]
pub fn assert_busy(stream: &Stream) {
    assert!(
        in_check_mode() || !paused(|| stream.query()).unwrap(),
        "something waited for the long kernel"
    );
}

/// Runs `body` [`paused`], and [`assert_busy`] in the same pause. Between two, background threads could finish the work.
pub fn leaves_busy<R>(stream: &Stream, body: impl FnOnce() -> R) -> R {
    paused(|| {
        let value = body();
        assert_busy(stream);
        value
    })
}

#[track_caller]
pub fn assert_error<T: Debug>(result: Result<T>, kind: ErrorKind, parts: &[&str]) {
    let error = result.expect_err("the call succeeded");
    assert_eq!(error.kind(), kind, "{error}");
    for part in parts {
        assert!(
            error.to_string().contains(part),
            "`{part}` is missing from: {error}"
        );
    }
}

/// Calls a driver function, and panics unless it succeeds. Needs an `unsafe` block.
macro_rules! raw {
    ($name:ident($($argument:expr),* $(,)?)) => {
        $crate::common::succeeds(stringify!($name), cuda_harness::sys().$name().unwrap()($($argument),*))
    };
}
pub(crate) use raw;

#[track_caller]
pub fn succeeds(name: &str, code: CUresult) {
    assert_eq!(code, CUresult::CUDA_SUCCESS, "{name}");
}

pub fn current_context() -> CUcontext {
    let mut current = CUcontext::default();
    // SAFETY: the output is writable.
    unsafe { raw!(cuCtxGetCurrent(&mut current)) };
    current
}

/// A non-blocking stream that the host program owns.
pub struct HostStream(pub CUstream, Context);

impl HostStream {
    pub fn new(context: &Context) -> Result<Self> {
        let mut raw = CUstream::default();
        // SAFETY: the output is writable.
        context.with_current(|| unsafe { raw!(cuStreamCreate(&mut raw, 1)) })?;
        Ok(Self(raw, context.clone()))
    }

    pub fn lend(&self) -> Result<Stream> {
        // SAFETY: the tests drop what they borrow first.
        unsafe { Stream::borrow_raw(&self.1, self.0) }
    }
}

impl Drop for HostStream {
    fn drop(&mut self) {
        // SAFETY: the stream is ours. After a fault this fails, which is of no interest.
        drop(
            self.1.with_current(|| unsafe {
                cuda_harness::sys().cuStreamDestroy_v2().unwrap()(self.0)
            }),
        );
    }
}

/// Device memory that the host program owns.
pub struct HostMemory(pub CUdeviceptr, Context);

impl HostMemory {
    pub fn new(context: &Context, bytes: usize) -> Result<Self> {
        let mut address = 0;
        // SAFETY: the output is writable.
        context.with_current(|| unsafe { raw!(cuMemAlloc_v2(&mut address, bytes)) })?;
        Ok(Self(address, context.clone()))
    }

    /// Reads the first elements in the order of `stream`, without the library.
    pub fn read<const N: usize>(&self, stream: CUstream) -> Result<[u32; N]> {
        let mut elements = [0; N];
        // SAFETY: the tests allocate at least that many, and the copy is over before the array is returned.
        self.1.with_current(|| unsafe {
            raw!(cuMemcpyDtoHAsync_v2(
                elements.as_mut_ptr().cast(),
                self.0,
                4 * N,
                stream
            ));
            raw!(cuStreamSynchronize(stream));
        })?;
        Ok(elements)
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and the tests have waited for its work. After a fault this fails.
        drop(
            self.1
                .with_current(|| unsafe { cuda_harness::sys().cuMemFree_v2().unwrap()(self.0) }),
        );
    }
}

/// Counts the calls of closures.
#[derive(Clone, Default)]
pub struct Calls(Arc<AtomicUsize>);

impl Calls {
    pub fn hit(&self) {
        self.0.fetch_add(1, Ordering::SeqCst);
    }

    pub fn closure<T>(&self) -> impl FnOnce(T) + Send + use<T> {
        let calls = self.clone();
        move |_| calls.hit()
    }

    pub fn count(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }
}

/// Runs `body` on a new thread, which has no current context.
pub fn elsewhere<R: Send>(body: impl FnOnce() -> R + Send) -> R {
    std::thread::scope(|scope| scope.spawn(body).join().unwrap())
}

/// Accepts the simulator's finding of a fault that the test caused.
pub fn expect_fault() -> TestResult {
    if on_simulator() {
        assert_eq!(cuda_sim::take_findings().len(), 1);
    }
    Ok(())
}
