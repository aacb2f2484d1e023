//! What calls of C functions and of cuBLAS cost.

use std::ffi::c_void;
use std::hint::black_box;

use anyhow::{Result, ensure};
use cuda_driver::Stream;
use cuda_driver::bytemuck::cast_slice;
use cuda_driver::cublas::{Blas, Product};
use cuda_driver::sys::{CUdeviceptr, CUstream};
use cudarc::cublas::sys::cublasOperation_t::CUBLAS_OP_N;
use cudarc::cublas::{CudaBlas, Gemm, GemmConfig};
use libloading::Library as SharedLibrary;

use super::{Axpy, On, SHORT};
use crate::libraries::{Bare, Cudarc, Library, after_axpy};
use crate::measure::Target::{Within, WithinPlus};
use crate::measure::{BARE, CUDARC, Contenders, OURS, Row, Sampler, UNTRACKED, time, verify};
use crate::rig::Rig;

/// The side of the matrices, which keeps the GPU ahead of the host.
const SIDE: usize = 32;

/// A step has this many layers, each of a product and three kernels.
const LAYERS: usize = 20;

pub fn rows() -> Vec<Row> {
    let targets = &[WithinPlus(1.0, BARE, 150.0)];
    let empty = Row::new(
        "function-empty",
        "Call a declared C function that does nothing",
        targets,
        |rig| calls(rig, 0),
    );
    let mut launching = Row::new(
        "function-launch",
        "Call one that launches a kernel",
        targets,
        |rig| calls(rig, 7),
    );
    let mut step = Row::new(
        "function-cublas",
        "A step of 60 kernels and 20 cuBLAS products",
        &[Within(1.05, BARE)],
        steps,
    );
    (launching.sets, step.sets, step.needs_gpu) = (32, 16, true);
    vec![empty, launching, step]
}

/// `y += a * x`, with no launch if `a` is zero.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn bench_axpy(
    bare: &Bare,
    n: u32,
    a: u32,
    x: CUdeviceptr,
    y: CUdeviceptr,
    stream: CUstream,
) -> i32 {
    (black_box(a) != 0 && bare.launch_axpy(stream, n, a, [x, y]).is_err()).into()
}

type Status = i32;

#[cuda_driver::functions(Functions, status = Status)]
unsafe extern "C" {
    safe fn bench_axpy(
        bare: &Bare,
        #[len(x, y)] n: u32,
        a: u32,
        x: &[u32],
        y: &mut [u32],
        #[stream] stream: CUstream,
    ) -> Status;
}

fn calls(rig: &Rig, a: u32) -> Result<Contenders<'_>> {
    let (functions, bare) = (Functions::load(&rig.context)?, &rig.bare);
    let ours = repeat(rig, &rig.ours, a, move |stream, x, y| {
        Ok(functions.bench_axpy(stream, bare, a, x, y)?)
    })?;
    let direct = repeat(rig, bare, a, move |stream, x, y| {
        ensure!(bench_axpy(bare, SHORT as u32, a, x.address, y.address, stream.0) == 0);
        Ok(())
    })?;
    Ok(vec![(OURS, ours), (BARE, direct)])
}

fn repeat<'a, L: Library>(
    rig: &'a Rig,
    library: &'a L,
    a: u32,
    call: impl Fn(&L::Stream, &L::Buffer, &mut L::Buffer) -> Result<()> + 'a,
) -> Result<Sampler<'a>> {
    let (mut state, batch) = (
        Axpy::on(rig, library, library.stream()?)?,
        rig.scale(100, 3),
    );
    Ok(Box::new(move |check| {
        let (stream, Axpy { x, y, launches }) = state.parts();
        let each = time(batch, || call(stream, x, y))?;
        *launches += batch;
        library.synchronize(stream)?;
        if check {
            verify(
                &library.download(stream, y)?,
                &after_axpy(*launches, a, rig.random(SHORT)),
            )?;
        }
        Ok(each)
    }))
}

fn steps(rig: &Rig) -> Result<Contenders<'_>> {
    let mut all = vec![
        (OURS, step(rig, &rig.ours, our_product)?),
        (BARE, step(rig, &rig.bare, bare_product)?),
    ];
    for (name, cudarc) in std::iter::zip([CUDARC, UNTRACKED], rig.cudarc.iter().flatten()) {
        all.push((name, step(rig, cudarc, cudarcs_product)?));
    }
    Ok(all)
}

/// Squares a matrix of ones. Given `true` it only returns the latest result, and otherwise nothing.
type Square<'a, S> = Box<dyn FnMut(&S, bool) -> Result<Vec<f32>> + 'a>;

type Prepare<'a, S> = fn(&'a Rig, &S) -> Result<Square<'a, S>>;

const ONES: [f32; SIDE * SIDE] = [1.0; SIDE * SIDE];

fn step<'a, L: Library>(
    rig: &'a Rig,
    library: &'a L,
    product: Prepare<'a, L::Stream>,
) -> Result<Sampler<'a>> {
    let stream = library.stream()?;
    let held = (Axpy::new(rig, library, &stream)?, product(rig, &stream)?);
    let mut state = On { held, stream };
    Ok(Box::new(move |check| {
        let (stream, (axpy, square)) = state.parts();
        let layer = time(LAYERS, || {
            square(stream, false)?;
            (0..3).try_for_each(|_| axpy.launch(library, stream))
        })?;
        axpy.finish(rig, library, stream, check)?;
        ensure!(
            !check || square(stream, true)? == [SIDE as f32; SIDE * SIDE],
            "the product is wrong"
        );
        Ok(layer * LAYERS as f64)
    }))
}

fn our_product<'a>(rig: &'a Rig, stream: &Stream) -> Result<Square<'a, Stream>> {
    let (mut blas, a, mut c) = (
        Blas::new(&rig.context)?,
        stream.upload(&ONES)?,
        stream.zeros::<f32>(ONES.len())?,
    );
    Ok(Box::new(move |stream, is_read| match is_read {
        true => Ok(stream.download(&c)?),
        false => Ok(blas
            .gemm(
                stream,
                &Product::column_major(SIDE, SIDE, SIDE),
                &a,
                &a,
                &mut c,
            )
            .map(|()| Vec::new())?),
    }))
}

/// The same function of cuBLAS, with a handle whose stream and workspace are set once.
fn bare_product<'a>(
    rig: &'a Rig,
    stream: &<Bare as Library>::Stream,
) -> Result<Square<'a, <Bare as Library>::Stream>> {
    #[rustfmt::skip]
    type GemmEx = unsafe extern "C" fn(
        *mut c_void, i32, i32, i32, i32, i32, &f32, u64, i32, i32, u64, i32, i32, &f32, u64, i32, i32, i32, i32,
    ) -> i32;
    let (bare, mut owner) = (&rig.bare, Blas::new(&rig.context)?);
    let (a, c) = (
        bare.upload(stream, cast_slice(&ONES))?,
        bare.allocate(stream, ONES.len())?,
    );
    let workspace = bare.allocate(stream, 8 << 20)?;
    // SAFETY: these are the functions' signatures. `owner` keeps the library loaded, and leaves its handle to us.
    let gemm = unsafe {
        let (library, handle) = (
            SharedLibrary::new(owner.library_path())?,
            owner.handle().as_raw().0,
        );
        let set_stream = library
            .get::<unsafe extern "C" fn(*mut c_void, CUstream) -> i32>("cublasSetStream_v2")?;
        let set_workspace = library
            .get::<unsafe extern "C" fn(*mut c_void, u64, usize) -> i32>("cublasSetWorkspace_v2")?;
        ensure!(
            set_stream(handle, stream.0) == 0
                && set_workspace(handle, workspace.address, 32 << 20) == 0
        );
        *library.get::<GemmEx>("cublasGemmEx")?
    };
    Ok(Box::new(move |stream, is_read| {
        if is_read {
            return Ok(cast_slice(&bare.download(stream, &c)?).to_vec());
        }
        let (_kept, handle, n, a) = (&workspace, owner.handle().as_raw().0, SIDE as i32, &a);
        // SAFETY: both matrices have `n * n` floats.
        let status = unsafe {
            gemm(
                handle, 0, 0, n, n, n, &1.0, a.address, 0, n, a.address, 0, n, &0.0, c.address, 0,
                n, 68, -1,
            )
        };
        ensure!(status == 0, "cublasGemmEx returned {status}");
        Ok(Vec::new())
    }))
}

fn cudarcs_product<'a>(
    _: &'a Rig,
    stream: &<Cudarc as Library>::Stream,
) -> Result<Square<'a, <Cudarc as Library>::Stream>> {
    let (blas, a, mut c) = (
        CudaBlas::new(stream.clone())?,
        stream.clone_htod(&ONES)?,
        stream.alloc_zeros::<f32>(ONES.len())?,
    );
    let n = SIDE as i32;
    let config = GemmConfig {
        transa: CUBLAS_OP_N,
        transb: CUBLAS_OP_N,
        m: n,
        n,
        k: n,
        alpha: 1.0,
        lda: n,
        ldb: n,
        beta: 0.0,
        ldc: n,
    };
    Ok(Box::new(move |stream, is_read| match is_read {
        true => Ok(stream.clone_dtoh(&c)?),
        // SAFETY: both matrices have `n * n` floats.
        false => Ok(unsafe { blas.gemm(config, &a, &a, &mut c) }.map(|()| Vec::new())?),
    }))
}
