//! `cuda-driver`'s safe API, with default settings.

use anyhow::Result;
use cuda_driver::sys::CUstream;
use cuda_driver::{Context, DeviceBuffer, Graph, PinnedBuffer, Stream};

use super::Library;

#[cuda_driver::kernels(Kernels, ptx = "kernels/bench.ptx")]
unsafe extern "C" {
    #[launch(threads = n)]
    #[requires(y.len() >= n)]
    pub safe fn axpy(#[len(x)] n: u32, a: u32, x: &[u32], y: &mut [u32]);

    #[launch(threads = n)]
    safe fn add_eleven(
        #[len(a, b, c, d, e, f, g, h, i, j, k, y)] n: u32,
        a: &[u32],
        b: &[u32],
        c: &[u32],
        d: &[u32],
        e: &[u32],
        f: &[u32],
        g: &[u32],
        h: &[u32],
        i: &[u32],
        j: &[u32],
        k: &[u32],
        y: &mut [u32],
    );

    #[launch(threads = n)]
    safe fn step(#[len(x, y)] n: u32, nanoseconds: u32, x: &[u32], y: &mut [u32]);
}

pub struct Ours {
    context: Context,
    pub kernels: Kernels,
}

impl Ours {
    pub fn new(context: &Context) -> Result<Self> {
        Ok(Self {
            context: context.clone(),
            kernels: Kernels::load(context)?,
        })
    }
}

impl Library for Ours {
    type Stream = Stream;
    type Buffer = DeviceBuffer<u32>;
    type Pinned = PinnedBuffer<u32>;
    type Graph = Graph;

    fn stream(&self) -> Result<Stream> {
        Ok(self.context.create_stream()?)
    }

    fn synchronize(&self, stream: &Stream) -> Result<()> {
        Ok(stream.synchronize()?)
    }

    fn unordered(&self, _: &Stream) -> Option<CUstream> {
        None
    }

    fn allocate(&self, stream: &Stream, len: usize) -> Result<Self::Buffer> {
        Ok(stream.uninit(len)?)
    }

    fn write(&self, stream: &Stream, from: &[u32], to: &mut Self::Buffer) -> Result<()> {
        Ok(stream.copy(from, to)?)
    }

    fn read(&self, stream: &Stream, from: &Self::Buffer, to: &mut [u32]) -> Result<()> {
        Ok(stream.copy(from, to)?)
    }

    fn download(&self, stream: &Stream, from: &Self::Buffer) -> Result<Vec<u32>> {
        Ok(stream.download(from)?)
    }

    fn pin(&self, from: &[u32]) -> Result<Self::Pinned> {
        Ok(PinnedBuffer::from_slice(&self.context, from)?)
    }

    fn look<R>(&self, pinned: &Self::Pinned, look: impl FnOnce(&[u32]) -> R) -> Result<R> {
        Ok(look(&pinned.read()?))
    }

    fn write_pinned(
        &self,
        stream: &Stream,
        from: &Self::Pinned,
        to: &mut Self::Buffer,
    ) -> Result<()> {
        Ok(stream.copy(from, to)?)
    }

    fn read_pinned(
        &self,
        stream: &Stream,
        from: &Self::Buffer,
        to: &mut Self::Pinned,
    ) -> Result<()> {
        Ok(stream.copy(from, to)?)
    }

    fn axpy(&self, stream: &Stream, a: u32, x: &Self::Buffer, y: &mut Self::Buffer) -> Result<()> {
        Ok(self.kernels.axpy(stream, a, x, y)?)
    }

    fn add_eleven(
        &self,
        stream: &Stream,
        x: &[Self::Buffer; 11],
        y: &mut Self::Buffer,
    ) -> Result<()> {
        let [a, b, c, d, e, f, g, h, i, j, k] = x;
        Ok(self
            .kernels
            .add_eleven(stream, a, b, c, d, e, f, g, h, i, j, k, y)?)
    }

    fn step(
        &self,
        stream: &Stream,
        nanoseconds: u32,
        x: &Self::Buffer,
        y: &mut Self::Buffer,
    ) -> Result<()> {
        Ok(self.kernels.step(stream, nanoseconds, x, y)?)
    }

    fn capture(&self, stream: &Stream, body: impl FnOnce() -> Result<()>) -> Result<Graph> {
        Ok(stream.capture(|_| body())?.0)
    }

    fn replay(&self, stream: &Stream, graph: &Graph) -> Result<()> {
        Ok(graph.launch(stream)?)
    }
}
