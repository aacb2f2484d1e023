//! The work that is timed, and the target for each.

/// The contenders that a generic function gives for each library.
macro_rules! each_library {
    ($rig:expr, $sampler:ident($($argument:expr),*) $(, cudarc if $wanted:expr)?) => {{
        use $crate::measure::{BARE, CUDARC, OURS, UNTRACKED};
        let mut all = vec![
            (OURS, $sampler($rig, &$rig.ours, $($argument),*)?),
            (BARE, $sampler($rig, &$rig.bare, $($argument),*)?),
        ];
        let cudarc = $rig.cudarc.iter().flatten()$(.filter(|_| $wanted))?;
        for (name, cudarc) in std::iter::zip([CUDARC, UNTRACKED], cudarc) {
            all.push((name, $sampler($rig, cudarc, $($argument),*)?));
        }
        anyhow::Ok(all)
    }};
}

mod allocation;
mod decode;
mod functions;
mod graphs;
mod guests;
mod launches;
mod pipelines;
mod serving;
mod transfers;

use anyhow::Result;
use cuda_driver::{Context, Stream};

use crate::libraries::{Library, after_axpy};
use crate::measure::{Row, verify};
use crate::rig::Rig;

/// The length of the buffers in rows that time the host, which keeps the GPU ahead of it.
const SHORT: usize = 32;

pub fn all(check: bool) -> Vec<Row> {
    let groups = [
        launches::rows(),
        guests::rows(),
        functions::rows(),
        allocation::rows(),
        pipelines::rows(),
        graphs::rows(),
        decode::rows(),
        serving::rows(),
        transfers::rows(check),
    ];
    groups.into_iter().flatten().collect()
}

/// A stream that the bare driver made, as a host would lend it.
fn wrapped(rig: &Rig, context: &Context) -> Result<Stream> {
    let owner = rig.bare.stream()?;
    // SAFETY: the release closure owns the stream.
    Ok(unsafe { Stream::wrap(context, owner.0, move |_| drop(owner)) }?)
}

/// A stream, and what was allocated on it, which is dropped first.
struct On<T, S> {
    held: T,
    stream: S,
}

impl<T, S> On<T, S> {
    /// Both parts. A closure that calls this owns the whole, and so keeps the order of the drops.
    fn parts(&mut self) -> (&S, &mut T) {
        (&self.stream, &mut self.held)
    }
}

/// The operands of `axpy`, and a count of its launches from which their result follows.
struct Axpy<L: Library> {
    x: L::Buffer,
    y: L::Buffer,
    launches: usize,
}

impl<L: Library> Axpy<L> {
    const A: u32 = 0x9e37_79b9;

    fn new(rig: &Rig, library: &L, stream: &L::Stream) -> Result<Self> {
        Ok(Self {
            x: library.upload(stream, rig.random(SHORT))?,
            y: library.upload(stream, &[0; SHORT])?,
            launches: 0,
        })
    }

    fn on(rig: &Rig, library: &L, stream: L::Stream) -> Result<On<Self, L::Stream>> {
        let held = Self::new(rig, library, &stream)?;
        Ok(On { held, stream })
    }

    #[inline]
    fn launch(&mut self, library: &L, stream: &L::Stream) -> Result<()> {
        self.launches += 1;
        library.axpy(stream, Self::A, &self.x, &mut self.y)
    }

    /// Waits for the stream, and verifies the result if asked to.
    fn finish(&self, rig: &Rig, library: &L, stream: &L::Stream, check: bool) -> Result<()> {
        library.synchronize(stream)?;
        if !check {
            return Ok(());
        }
        verify(
            &library.download(stream, &self.y)?,
            &after_axpy(self.launches, Self::A, rig.random(SHORT)),
        )
    }
}
