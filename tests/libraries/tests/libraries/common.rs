//! What the tests share.

use std::fmt::Debug;
use std::path::PathBuf;

use cuda_driver::sys::{CUgraph, CUresult, CUstream, CUstreamCaptureMode};
use cuda_driver::{Context, DeviceBuffer, ErrorKind, Result, Stream};
use cuda_harness::{TestResult, stand_ins, sys};

#[cuda_driver::kernels(Kernels, ptx = "../suite/kernels/common.ptx")]
unsafe extern "C" {
    #[launch(grid = 1, block = 1)]
    pub safe fn spin(ms: u32);
    #[launch(threads = n)]
    pub safe fn add(#[len(x)] n: u32, value: u32, x: &mut [u32]);
}

#[cuda_driver::functions(StandIn, library = "a library that does not exist")]
unsafe extern "C" {
    /// Those made, and those destroyed.
    pub safe fn stand_in_count_handles(counts: &mut [u32; 2]);
    pub safe fn stand_in_kill_a_rank(how: i32);
    pub safe fn stand_in_set_version(version: i32);
    pub safe fn stand_in_lacks_this();
}

/// The stand-in for cuBLAS and NCCL, and its path.
pub fn stand_in(context: &Context) -> TestResult<(StandIn, [PathBuf; 1])> {
    let path = stand_ins(context)?;
    // SAFETY: it is our own library.
    Ok((unsafe { StandIn::load_from(context, &path) }?, path))
}

/// A context with a stream of our own, one that a host has made, and the kernels.
pub struct Gpu {
    pub context: Context,
    pub ours: Stream,
    pub hosts: Stream,
    pub kernels: Kernels,
}

impl Gpu {
    pub fn new() -> TestResult<Self> {
        Self::on(Context::primary(0)?)
    }

    pub fn on(context: Context) -> TestResult<Self> {
        let (create, mut raw) = (sys().cuStreamCreate()?, CUstream::default());
        // SAFETY: the output is writable, and nobody else has the new stream.
        let hosts = unsafe {
            check(context.with_current(|| create(&mut raw, 1))?);
            Stream::from_raw(&context, raw)?
        };
        Ok(Self {
            ours: context.create_stream()?,
            hosts,
            kernels: Kernels::load(&context)?,
            context,
        })
    }

    /// Each stream, with the other.
    pub fn both_ways(&self) -> [(&Stream, &Stream); 2] {
        [(&self.ours, &self.hosts), (&self.hosts, &self.ours)]
    }

    /// A buffer that holds zeros for a while, and then `values`.
    pub fn late<T: cuda_driver::bytemuck::Pod>(
        &self,
        stream: &Stream,
        values: &[T],
    ) -> Result<DeviceBuffer<T>> {
        let (source, mut late) = (stream.upload(values)?, stream.zeros(values.len())?);
        self.kernels.spin(stream, 15)?;
        stream.copy(&source, &mut late)?;
        Ok(late)
    }

    /// Runs `body` while the host captures its stream in the strictest mode, and then replays that graph once.
    pub fn in_the_hosts_graph(&self, body: impl FnOnce() -> TestResult) -> TestResult {
        let (sys, raw, mut graph, mut exec) = (
            sys(),
            self.hosts.as_raw(),
            CUgraph::default(),
            Default::default(),
        );
        // SAFETY: the stream is alive, the outputs are writable, and the graph is the test's.
        self.context.with_current(|| unsafe {
            check(sys.cuStreamBeginCapture_v2()?(
                raw,
                CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL,
            ));
            let outcome = body();
            check(sys.cuStreamEndCapture()?(raw, &mut graph));
            check(sys.cuGraphInstantiateWithFlags()?(&mut exec, graph, 0));
            check(sys.cuGraphLaunch()?(exec, raw));
            check(sys.cuStreamSynchronize()?(raw));
            check(sys.cuGraphExecDestroy()?(exec));
            check(sys.cuGraphDestroy()?(graph));
            outcome
        })?
    }
}

#[track_caller]
pub fn check(status: CUresult) {
    assert_eq!(status, CUresult::CUDA_SUCCESS);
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

#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T>, parts: &[&str]) {
    assert_error(result, ErrorKind::InvalidArgument, parts);
}
