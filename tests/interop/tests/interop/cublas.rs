//! cuBLAS between two of our kernels.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;

use cuda_driver::sys::CUstream;
use cuda_driver::{Context, DeviceBuffer, Stream};
use cuda_harness::{TestResult, cuda_test, missing};
use libloading::Library;

use crate::common::Gpu;

const N: usize = 64;

static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| {
    let home = std::env::var("CUDA_HOME").unwrap_or_else(|_| "/usr/local/cuda".into());
    let names = [
        "libcublas.so.13",
        "libcublas.so.12",
        "cublas64_13.dll",
        "cublas64_12.dll",
    ];
    let mut paths = names
        .into_iter()
        .flat_map(|name| [name.to_owned(), format!("{home}/lib64/{name}")]);
    // SAFETY: the machine's cuBLAS is trusted.
    paths.find_map(|path| unsafe { Library::new(&*path) }.ok())
});

type Handle = *mut c_void;
#[rustfmt::skip]
type Sgemm = unsafe extern "C" fn(
    Handle, c_int, c_int, c_int, c_int, c_int, &f32, *const f32, c_int, *const f32, c_int, &f32, *mut f32, c_int,
) -> c_int;

struct Cublas {
    handle: Handle,
    set_stream: unsafe extern "C" fn(Handle, CUstream) -> c_int,
    sgemm: Sgemm,
    destroy: unsafe extern "C" fn(Handle) -> c_int,
    context: Context,
}

impl Cublas {
    fn new(context: &Context) -> TestResult<Self> {
        let (library, mut handle) = (LIBRARY.as_ref().ok_or("there is no cuBLAS")?, null_mut());
        // SAFETY: these are the functions' signatures, and the library is never unloaded.
        unsafe {
            let create: unsafe extern "C" fn(&mut Handle) -> c_int =
                *library.get(b"cublasCreate_v2\0")?;
            assert_eq!(context.with_current(|| create(&mut handle))?, 0);
            Ok(Self {
                handle,
                set_stream: *library.get(b"cublasSetStream_v2\0")?,
                sgemm: *library.get(b"cublasSgemm_v2\0")?,
                destroy: *library.get(b"cublasDestroy_v2\0")?,
                context: context.clone(),
            })
        }
    }

    /// `c = a * a`, for square matrices.
    fn square(
        &self,
        stream: &Stream,
        a: &DeviceBuffer<f32>,
        c: &mut DeviceBuffer<f32>,
    ) -> TestResult {
        assert_eq!((a.len(), c.len()), (N * N, N * N));
        let (blas, n) = (self, N as c_int);
        // SAFETY: both hold `n * n` floats, and the work goes on the stream that the closure is given.
        let statuses = stream.with_raw((a, c), |stream, (a, c)| unsafe {
            let set = (blas.set_stream)(blas.handle, stream);
            let multiplied = (blas.sgemm)(blas.handle, 0, 0, n, n, n, &1.0, a, n, a, n, &0.0, c, n);
            [set, multiplied]
        })?;
        assert_eq!(statuses, [0, 0]);
        Ok(())
    }
}

impl Drop for Cublas {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        drop(
            self.context
                .with_current(|| unsafe { (self.destroy)(self.handle) }),
        );
    }
}

/// `y += (2 x)²`, with each step on a stream of its own.
fn pipeline(
    gpu: &Gpu,
    blas: &Cublas,
    [first, second, third]: &[Stream; 3],
    x: &DeviceBuffer<f32>,
    y: &mut DeviceBuffer<f32>,
) -> TestResult {
    let (mut doubled, mut squared) = (first.zeros::<f32>(N * N)?, second.zeros::<f32>(N * N)?);
    gpu.delay(first)?;
    gpu.kernels.axpy(first, 2.0, x, &mut doubled)?;
    blas.square(second, &doubled, &mut squared)?;
    Ok(gpu.kernels.axpy(third, 1.0, &squared, y)?)
}

#[cuda_test(gpu, timeout(60))]
fn cublas_runs_between_two_kernels_eagerly_and_in_a_capture() -> TestResult {
    if LIBRARY.is_none() {
        return missing("cuBLAS");
    }
    let gpu = Gpu::new()?;
    let blas = Cublas::new(&gpu.context)?;
    let streams = [
        gpu.ours.clone(),
        gpu.theirs.clone(),
        gpu.context.create_stream()?,
    ];
    let (mut x, mut y) = (
        gpu.ours.upload(&[1.0f32; N * N])?,
        gpu.ours.zeros::<f32>(N * N)?,
    );
    let all = |times_n: usize| vec![(times_n * N) as f32; N * N];
    // The first round loads cuBLAS's kernels, which waits for the GPU.
    for round in 1..=2 {
        pipeline(&gpu, &blas, &streams, &x, &mut y)?;
        assert_eq!(gpu.ours.download(&y)?, all(4 * round), "eagerly");
    }

    let (graph, ()) = gpu.ours.capture(|origin| {
        streams[1..]
            .iter()
            .try_for_each(|it| it.wait_stream(origin))?;
        pipeline(&gpu, &blas, &streams, &x, &mut y)
    })?;
    gpu.theirs.fill(3.0, &mut x)?;
    for replay in 1..=2 {
        graph.launch(&streams[2])?;
        assert_eq!(gpu.ours.download(&y)?, all(8 + 36 * replay), "replayed");
    }
    Ok(())
}
