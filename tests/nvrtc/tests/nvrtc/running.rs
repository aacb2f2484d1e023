//! NVRTC's output on a GPU.

use cuda_driver::nvrtc::{Compiler, Source};
use cuda_driver::{Context, ErrorKind, LaunchConfig};
use cuda_harness::{TestResult, cuda_test};
use half::f16;

use crate::common::{assert_fails, compiler, compilers, storing};
use crate::kernels::{Affine, Job, Kernels, source};

/// Says which NVRTC it is, for a test that fails.
fn announce(compiler: &Compiler) -> TestResult {
    eprintln!("NVRTC {}: {compiler:?}", compiler.version()?);
    Ok(())
}

fn run_all(context: &Context, kernels: &Kernels) -> TestResult {
    let stream = context.create_stream()?;
    let x = stream.upload(&[1.0f32, 2.0, 3.0])?;
    let mut y = stream.upload(&[10.0f32, 20.0, 30.0])?;
    kernels.saxpy(&stream, 2.0, &x, &mut y)?;
    assert_eq!(stream.download(&y)?, [12.0, 24.0, 36.0]);

    stream.copy(&[0.0, 0.5], &mut kernels.shift()?)?;
    kernels.double(&stream, &mut y)?;
    assert_eq!(stream.download(&y)?, [24.5, 48.5, 72.5]);
    let mut halves = stream.upload(&[1.0, 2.0].map(f16::from_f32))?;
    kernels.triple(&stream, &mut halves)?;
    assert_eq!(stream.download(&halves)?, [3.5, 6.5].map(f16::from_f32));
    assert_eq!(stream.download(&kernels.launches()?)?, [2]);

    let mut squares = stream.zeros::<i32>(3)?;
    kernels.squares(&stream, &mut squares)?;
    assert_eq!(stream.download(&squares)?, [1, 4, 9]);
    assert_eq!(stream.download(&kernels.table()?)?, [1, 4, 9]);
    assert!(stream.copy(&[0; 3], &mut kernels.table()?).is_err());

    let floats = stream.upload(&[1.0f32, 2.0, 3.0, 4.0, 5.0])?;
    let step = Affine {
        factor: 2.0,
        offset: 1,
    };
    let job = Job {
        step,
        from: floats.slice(..4).cast()?,
        to: y.as_view_mut(),
    };
    kernels.apply(&stream, job)?;
    assert_eq!(stream.download(&y)?[0], 9.0);
    // Only the C++ type says that a `float4` is aligned to 16, since the kernel loads one lane.
    let job = Job {
        step,
        from: floats.slice(1..).cast()?,
        to: y.as_view_mut(),
    };
    assert_fails(
        kernels.apply(&stream, job),
        ErrorKind::InvalidArgument,
        &["aligned to 16"],
    );
    Ok(())
}

#[cuda_test(gpu, timeout(120))]
fn declared_kernels_run_when_fresh_and_from_the_cache() -> TestResult {
    let context = Context::primary(0)?;
    for compiler in compilers()? {
        announce(&compiler)?;
        let folder = tempfile::tempdir()?;
        let compiler = compiler.cache(folder.path());
        for is_from_cache in [false, true] {
            let compiled = compiler.compile(&source(), context.device())?;
            assert_eq!(compiled.is_from_cache(), is_from_cache);
            // SAFETY: the declarations were written for this source.
            run_all(&context, &unsafe { compiled.load(&context) }?)?;
        }
    }
    Ok(())
}

#[cuda_test(gpu)]
fn kernels_run_by_name_with_a_checked_signature() -> TestResult {
    let (compiler, context) = (compiler()?, Context::primary(0)?);
    announce(&compiler)?;
    let module = compiler
        .compile(&source(), context.device())?
        .load_module(&context)?;
    let name = "ops::scale<float, 2>";
    let read_only = module.typed_kernel::<(u32, &[f32])>(name);
    assert_fails(read_only, ErrorKind::InvalidArgument, &["takes `float*`"]);
    let too_wide = module.typed_kernel::<(u32, &mut [f64])>(name);
    assert_fails(too_wide, ErrorKind::InvalidArgument, &["takes `float*`"]);

    let (scale, stream) = (
        module.typed_kernel::<(u32, &mut [f32])>(name)?,
        context.create_stream()?,
    );
    let mut x = stream.upload(&[1.0f32, 2.0])?;
    // SAFETY: it touches the first `n` elements.
    unsafe { scale.launch(&stream, LaunchConfig::threads(2), (2, &mut x)) }?;
    assert_eq!(stream.download(&x)?, [2.0, 4.0]);
    Ok(())
}

#[cuda_test(gpu)]
fn launches_are_checked_against_what_the_code_does() -> TestResult {
    #[cuda_driver::kernels(Staged)]
    unsafe extern "C" {
        fn reverse(x: &mut [i32]);
    }
    let text = "__global__ void reverse(int* x) {
        extern __shared__ int staged[];
        staged[threadIdx.x] = x[threadIdx.x];
        __syncthreads();
        x[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
    }";
    let context = Context::primary(0)?;
    let compiled = compiler()?.compile(&Source::new("reverse.cu", text), context.device())?;
    let (stream, config) = (context.create_stream()?, LaunchConfig::grid(1).block(3));
    let mut x = stream.upload(&[1, 2, 3])?;
    // SAFETY: nothing is declared `safe`, and each thread has an element in `x` and in shared memory.
    unsafe {
        let kernels: Staged = compiled.load(&context)?;
        assert_fails(
            kernels.reverse(&stream, config, &mut x),
            ErrorKind::InvalidArgument,
            &["shared_bytes"],
        );
        kernels.reverse(&stream, config.shared_bytes(12), &mut x)?;
    }
    assert_eq!(stream.download(&x)?, [3, 2, 1]);
    Ok(())
}

#[cuda_test(gpu)]
fn code_for_another_architecture_is_refused_at_load() -> TestResult {
    let context = Context::primary(0)?;
    let other = if context.device().compute_capability()?.major == 8 {
        "90"
    } else {
        "80"
    };
    let compiled = compiler()?.compile_for(&storing("").define("VALUE", 1), other)?;
    let kernel = compiled
        .load_module(&context)
        .and_then(|it| it.kernel("store"));
    assert!(kernel.is_err(), "{kernel:?}");
    Ok(())
}
