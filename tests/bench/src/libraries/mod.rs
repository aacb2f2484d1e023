//! The libraries under test behind one interface, so that each row is written once.

mod bare;
mod cudarc;
mod ours;

use anyhow::Result;
use cuda_driver::sys::CUstream;

pub use self::bare::{Bare, Fence, RawStream, Reserved, set_current};
pub use self::cudarc::Cudarc;
pub use self::ours::Ours;

const PTX: &str = include_str!("../../kernels/bench.ptx");

/// The threads in a block, for every kernel.
const BLOCK: u32 = 256;

/// A library, as its users would call it. Elements are `u32`, and the buffers of one call are equally long.
pub trait Library: Sync {
    type Stream: Send;
    type Buffer: Send + Sync;
    type Pinned;
    type Graph;

    fn stream(&self) -> Result<Self::Stream>;
    fn synchronize(&self, stream: &Self::Stream) -> Result<()>;

    /// The stream's handle, if this library leaves it to its user to order streams with events.
    fn unordered(&self, stream: &Self::Stream) -> Option<CUstream>;

    /// Uninitialised memory, which must be dropped before the stream.
    fn allocate(&self, stream: &Self::Stream, len: usize) -> Result<Self::Buffer>;
    fn write(&self, stream: &Self::Stream, from: &[u32], to: &mut Self::Buffer) -> Result<()>;
    /// Returns when `to` holds the data.
    fn read(&self, stream: &Self::Stream, from: &Self::Buffer, to: &mut [u32]) -> Result<()>;
    fn download(&self, stream: &Self::Stream, from: &Self::Buffer) -> Result<Vec<u32>>;

    /// A new buffer that is ready for any stream.
    fn upload(&self, stream: &Self::Stream, from: &[u32]) -> Result<Self::Buffer> {
        let mut buffer = self.allocate(stream, from.len())?;
        self.write(stream, from, &mut buffer)?;
        self.synchronize(stream).map(|()| buffer)
    }

    fn pin(&self, from: &[u32]) -> Result<Self::Pinned>;
    /// The copies with it must have finished.
    fn look<R>(&self, pinned: &Self::Pinned, look: impl FnOnce(&[u32]) -> R) -> Result<R>;
    fn write_pinned(
        &self,
        stream: &Self::Stream,
        from: &Self::Pinned,
        to: &mut Self::Buffer,
    ) -> Result<()>;
    fn read_pinned(
        &self,
        stream: &Self::Stream,
        from: &Self::Buffer,
        to: &mut Self::Pinned,
    ) -> Result<()>;

    /// `y += a * x`, for the length of `x`. Here `y` may be longer.
    fn axpy(
        &self,
        stream: &Self::Stream,
        a: u32,
        x: &Self::Buffer,
        y: &mut Self::Buffer,
    ) -> Result<()>;
    /// `y += sum(x)`
    fn add_eleven(
        &self,
        stream: &Self::Stream,
        x: &[Self::Buffer; 11],
        y: &mut Self::Buffer,
    ) -> Result<()>;
    /// `y = 3 * x + 1`, in no less than `nanoseconds`.
    fn step(
        &self,
        stream: &Self::Stream,
        nanoseconds: u32,
        x: &Self::Buffer,
        y: &mut Self::Buffer,
    ) -> Result<()>;

    /// The graph is replayed on the same stream, and must be dropped before the buffers that it uses.
    fn capture(
        &self,
        stream: &Self::Stream,
        body: impl FnOnce() -> Result<()>,
    ) -> Result<Self::Graph>;
    fn replay(&self, stream: &Self::Stream, graph: &Self::Graph) -> Result<()>;
}

/// What the kernel `axpy` has made of zeros after `times` launches.
pub fn after_axpy(times: usize, a: u32, x: &[u32]) -> Vec<u32> {
    x.iter()
        .map(|x| x.wrapping_mul(a).wrapping_mul(times as u32))
        .collect()
}

/// What the kernel `step` makes of `x`.
pub fn after_step(x: &[u32]) -> Vec<u32> {
    x.iter()
        .map(|x| x.wrapping_mul(3).wrapping_add(1))
        .collect()
}
