//! cudarc, with its event tracking on, which is the default, or off.

use std::sync::Arc;

use anyhow::{Context, Result};
use cuda_driver::sys::CUstream;
use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use cudarc::driver::{
    CudaContext, CudaFunction, CudaGraph, CudaSlice, CudaStream, LaunchArgs, LaunchConfig,
    PinnedHostSlice, PushKernelArg,
};
use cudarc::nvrtc::Ptx;

use super::{BLOCK, Library, PTX};

pub struct Cudarc {
    context: Arc<CudaContext>,
    axpy: CudaFunction,
    add_eleven: CudaFunction,
    step: CudaFunction,
}

impl Cudarc {
    pub fn new(tracking: bool) -> Result<Self> {
        let context = CudaContext::new(0)?;
        if !tracking {
            // SAFETY: rows that use a buffer on several streams place events, as `unordered` asks them to.
            unsafe { context.disable_event_tracking() };
        }
        let module = context.load_module(Ptx::from_src(PTX))?;
        Ok(Self {
            axpy: module.load_function("axpy")?,
            add_eleven: module.load_function("add_eleven")?,
            step: module.load_function("step")?,
            context,
        })
    }
}

/// Launches a kernel of `bench.cu`, whose arguments begin with `n`.
fn launch(arguments: &mut LaunchArgs<'_>, n: u32) -> Result<()> {
    let config = LaunchConfig {
        grid_dim: (n.div_ceil(BLOCK), 1, 1),
        block_dim: (BLOCK, 1, 1),
        shared_mem_bytes: 0,
    };
    // SAFETY: the callers below follow the kernels' signatures, and no buffer is shorter than `n`.
    unsafe { arguments.launch(config) }?;
    Ok(())
}

impl Library for Cudarc {
    type Stream = Arc<CudaStream>;
    type Buffer = CudaSlice<u32>;
    type Pinned = PinnedHostSlice<u32>;
    type Graph = CudaGraph;

    fn stream(&self) -> Result<Self::Stream> {
        Ok(self.context.new_stream()?)
    }

    fn synchronize(&self, stream: &Self::Stream) -> Result<()> {
        Ok(stream.synchronize()?)
    }

    fn unordered(&self, stream: &Self::Stream) -> Option<CUstream> {
        (!self.context.is_event_tracking()).then(|| CUstream(stream.cu_stream().cast()))
    }

    fn allocate(&self, stream: &Self::Stream, len: usize) -> Result<Self::Buffer> {
        // SAFETY: any bytes are a `u32`.
        Ok(unsafe { stream.alloc(len) }?)
    }

    fn write(&self, stream: &Self::Stream, from: &[u32], to: &mut Self::Buffer) -> Result<()> {
        Ok(stream.memcpy_htod(from, to)?)
    }

    fn read(&self, stream: &Self::Stream, from: &Self::Buffer, to: &mut [u32]) -> Result<()> {
        Ok(stream.memcpy_dtoh(from, to)?)
    }

    fn download(&self, stream: &Self::Stream, from: &Self::Buffer) -> Result<Vec<u32>> {
        Ok(stream.clone_dtoh(from)?)
    }

    fn pin(&self, from: &[u32]) -> Result<Self::Pinned> {
        // SAFETY: it is filled at once. No flags, since verifying write-combined memory takes long.
        let mut pinned = unsafe { self.context.alloc_pinned_with_flags(from.len(), 0) }?;
        pinned.as_mut_slice()?.copy_from_slice(from);
        Ok(pinned)
    }

    fn look<R>(&self, pinned: &Self::Pinned, look: impl FnOnce(&[u32]) -> R) -> Result<R> {
        Ok(look(pinned.as_slice()?))
    }

    fn write_pinned(
        &self,
        stream: &Self::Stream,
        from: &Self::Pinned,
        to: &mut Self::Buffer,
    ) -> Result<()> {
        Ok(stream.memcpy_htod(from, to)?)
    }

    fn read_pinned(
        &self,
        stream: &Self::Stream,
        from: &Self::Buffer,
        to: &mut Self::Pinned,
    ) -> Result<()> {
        Ok(stream.memcpy_dtoh(from, to)?)
    }

    fn axpy(
        &self,
        stream: &Self::Stream,
        a: u32,
        x: &Self::Buffer,
        y: &mut Self::Buffer,
    ) -> Result<()> {
        let n = x.len() as u32;
        launch(
            stream
                .launch_builder(&self.axpy)
                .arg(&n)
                .arg(&a)
                .arg(x)
                .arg(y),
            n,
        )
    }

    fn add_eleven(
        &self,
        stream: &Self::Stream,
        x: &[Self::Buffer; 11],
        y: &mut Self::Buffer,
    ) -> Result<()> {
        let n = y.len() as u32;
        let mut builder = stream.launch_builder(&self.add_eleven);
        launch(
            x.iter()
                .fold(builder.arg(&n), |builder, x| builder.arg(x))
                .arg(y),
            n,
        )
    }

    fn step(
        &self,
        stream: &Self::Stream,
        nanoseconds: u32,
        x: &Self::Buffer,
        y: &mut Self::Buffer,
    ) -> Result<()> {
        let n = x.len() as u32;
        launch(
            stream
                .launch_builder(&self.step)
                .arg(&n)
                .arg(&nanoseconds)
                .arg(x)
                .arg(y),
            n,
        )
    }

    fn capture(
        &self,
        stream: &Self::Stream,
        body: impl FnOnce() -> Result<()>,
    ) -> Result<CudaGraph> {
        stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
        let captured = body();
        // Its flags have no value for "none". This one does nothing in a graph without allocations.
        let graph = stream
            .end_capture(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH);
        captured?;
        graph?.context("the capture gave no graph")
    }

    fn replay(&self, _: &Self::Stream, graph: &CudaGraph) -> Result<()> {
        Ok(graph.launch()?)
    }
}
