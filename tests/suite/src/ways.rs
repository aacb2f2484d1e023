//! The ways in which work gets to the GPU.

use cuda_driver::{CaptureOptions, Result, Stream};
use cuda_harness::TestResult;

use crate::common::{Gpu, HostStream};
use crate::graphs::foreign::HostGraph;

#[derive(Clone, Copy, Debug)]
pub enum Way {
    OurStream,
    HostsStream,
    Captured,
    CapturedInParallel,
    CapturedInAnArena,
    CapturedOnHostsStream,
    CapturedByHost,
}

impl Way {
    pub const ALL: [Self; 7] = [
        Self::OurStream,
        Self::HostsStream,
        Self::Captured,
        Self::CapturedInParallel,
        Self::CapturedInAnArena,
        Self::CapturedOnHostsStream,
        Self::CapturedByHost,
    ];

    /// Has the work of `body` run once, on another stream than `g.b` and `g.c`. Only the host's replay is waited for.
    pub fn run(self, g: &Gpu, body: impl FnOnce(&Stream) -> Result<()>) -> TestResult {
        println!("{self:?}");
        let host = HostStream::new(&g.context)?;
        let (lent, options) = (host.lend()?, CaptureOptions::new());
        let (stream, options) = match self {
            Self::OurStream => return Ok(body(&g.a)?),
            Self::HostsStream => return Ok(body(&lent)?),
            Self::Captured => (&g.a, options),
            Self::CapturedInParallel => (&g.a, options.parallel(true)),
            Self::CapturedInAnArena => (&g.a, options.arena(&g.context.create_arena())),
            Self::CapturedOnHostsStream => (&lent, options),
            Self::CapturedByHost => {
                let (graph, ()) = HostGraph::capture(&g.context, &host, || Ok(body(&lent)?))?;
                graph.replay(&host)?;
                return Ok(lent.synchronize()?);
            }
        };
        let (graph, ()) = stream.capture_with(&options, body)?;
        Ok(graph.launch(stream)?)
    }
}
