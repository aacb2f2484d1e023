//! Streams that a host has made in a green context.

use cuda_driver::Stream;
use cuda_driver::sys::{CUdevResource, CUdevResourceType, CUgreenCtx, CUstream};
use cuda_harness::{TestResult, cuda_test, skip};

use crate::common::{SLOW, elsewhere, gpu, raw};

fn green_stream() -> (CUgreenCtx, CUstream) {
    let (mut all, mut part, mut groups) = (CUdevResource::default(), CUdevResource::default(), 1);
    let (mut description, mut green, mut stream) = Default::default();
    // SAFETY: the outputs are writable, and there is room for one group.
    unsafe {
        raw!(cuDeviceGetDevResource(
            0,
            &mut all,
            CUdevResourceType::CU_DEV_RESOURCE_TYPE_SM
        ));
        raw!(cuDevSmResourceSplitByCount(
            &mut part,
            &mut groups,
            &all,
            std::ptr::null_mut(),
            0,
            16
        ));
        raw!(cuDevResourceGenerateDesc(&mut description, &mut part, 1));
        raw!(cuGreenCtxCreate(&mut green, description, 0, 1));
        raw!(cuGreenCtxStreamCreate(&mut stream, green, 1, 0));
    }
    (green, stream)
}

#[cuda_test(branching)]
fn a_green_contexts_stream_works_with_the_primary_contexts_memory_and_kernels() -> TestResult {
    let g = gpu()?;
    if cuda_harness::sys().cuGreenCtxStreamCreate().is_err() {
        return skip("green contexts have streams from CUDA 12.5 on");
    }
    let (green, raw) = green_stream();
    // SAFETY: it is closed before the stream is destroyed.
    let stream = unsafe { Stream::borrow_raw(&g.context, raw) }?;
    let (mut x, mut y) = (g.a.zeros(4)?, stream.zeros(4)?);
    g.k.slow_fill(&g.a, SLOW, 1, &mut x)?;
    elsewhere(|| g.k.sum(&stream, &x, &x, &mut y))?;
    let (graph, ()) = stream.capture(|stream| g.k.add(stream, 1, &mut y))?;
    graph.launch(&stream)?;
    graph.launch(&g.b)?;
    stream.batch(|stream| g.k.slow_copy(stream, SLOW, &y, &mut x))?;
    stream.close()?;
    // SAFETY: both are ours, and nothing uses them again.
    unsafe {
        raw!(cuStreamDestroy_v2(raw));
        raw!(cuGreenCtxDestroy(green));
    }
    assert_eq!(g.c.download(&x)?, [4; 4]);
    Ok(())
}
