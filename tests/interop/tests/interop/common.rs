//! What most tests start from.

use std::fmt::Debug;
use std::sync::mpsc;
use std::time::Duration;

use cuda_driver::sys::{CUresult, CUstream, CUstreamCaptureMode};
use cuda_driver::{Context, DeviceBuffer, Event, Result, Stream};
use cuda_harness::{TestResult, on_simulator, sys};
use cuda_interop::Kernels;

pub struct Gpu {
    pub context: Context,
    pub ours: Stream,
    pub theirs: Stream,
    pub kernels: Kernels,
}

impl Gpu {
    pub fn new() -> Result<Self> {
        let context = Context::primary(0)?;
        Ok(Self {
            ours: context.create_stream()?,
            theirs: context.create_stream()?,
            kernels: Kernels::load(&context)?,
            context,
        })
    }

    /// Holds up later work on `stream`.
    pub fn delay(&self, stream: &Stream) -> Result<()> {
        self.kernels.spin(stream, 30)
    }

    /// Keeps `stream` busy for long: on a GPU for 400 ms, and on the simulator until the result is dropped.
    pub fn occupy(&self, stream: &Stream) -> Result<Busy> {
        let ((gate, closed), end) = (mpsc::channel(), self.context.create_event()?);
        match on_simulator() {
            true => stream.run_on_host_once(move || closed.recv().unwrap_or(()))?,
            false => self.kernels.spin(stream, 400)?,
        }
        stream.record(&end).map(|()| Busy { gate, end })
    }

    /// A stream as another library makes it, which is destroyed with its last clone.
    pub fn hosts_stream(&self, is_blocking: bool) -> TestResult<Stream> {
        let (create, mut raw) = (sys().cuStreamCreate()?, CUstream::default());
        // SAFETY: `raw` is writable, and nobody else has the new stream.
        unsafe {
            let flags = u32::from(!is_blocking);
            check(self.context.with_current(|| create(&mut raw, flags))?)?;
            Ok(Stream::from_raw(&self.context, raw)?)
        }
    }

    /// A buffer that holds zeros for a while, and then `values`.
    pub fn late(&self, values: &[f32]) -> Result<DeviceBuffer<f32>> {
        let (source, mut late) = (self.ours.upload(values)?, self.ours.zeros(values.len())?);
        self.delay(&self.ours)?;
        self.ours.copy(&source, &mut late)?;
        Ok(late)
    }

    /// A slow read on `stream` that the library does not see.
    ///
    /// # Safety
    /// `address` must hold `len` floats for that work.
    pub unsafe fn read_unseen(
        &self,
        stream: &Stream,
        address: u64,
        len: usize,
    ) -> TestResult<DeviceBuffer<f32>> {
        let mut copy = stream.uninit::<f32>(len)?;
        self.delay(stream)?;
        let memcpy = sys().cuMemcpyAsync()?;
        // SAFETY: passed on from the caller.
        check(stream.with_raw(&mut copy, |raw, to| unsafe {
            memcpy(to as u64, address, len * 4, raw)
        })?)?;
        Ok(copy)
    }

    /// Overwrites whatever small blocks of memory have been given back.
    pub fn reuse_memory(&self) -> Result<()> {
        let stream = self.context.create_stream()?;
        let fill = |stream: &Stream| stream.upload(&[-1.0f32; 4]);
        let blocks = [&self.ours, &stream].repeat(4).into_iter().map(fill);
        blocks.collect::<Result<Vec<_>>>().map(drop)
    }

    /// Captures `body` on `theirs` as another library would, and gives a function that replays it there once.
    pub fn capture_as_host(
        &self,
        body: impl FnOnce() -> TestResult,
    ) -> TestResult<Box<dyn FnOnce() -> TestResult>> {
        let (stream, context): (CUstream, _) = (self.theirs.as_raw(), self.context.clone());
        let (mut graph, mut executable) = Default::default();
        // SAFETY: the stream is alive, and the outputs are writable.
        context.with_current(|| unsafe {
            let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
            check(sys().cuStreamBeginCapture_v2()?(stream, mode))?;
            let made = body();
            made.and(check(sys().cuStreamEndCapture()?(stream, &mut graph)))?;
            check(sys().cuGraphInstantiateWithFlags()?(
                &mut executable,
                graph,
                0,
            ))?;
            check(sys().cuGraphDestroy()?(graph))
        })??;
        Ok(Box::new(move || {
            // SAFETY: the graph is alive, and the caller keeps the stream so.
            context.with_current(|| unsafe {
                check(sys().cuGraphLaunch()?(executable, stream))?;
                check(sys().cuStreamSynchronize()?(stream))?;
                check(sys().cuGraphExecDestroy()?(executable))
            })?
        }))
    }
}

/// The work of [`Gpu::occupy`].
pub struct Busy {
    gate: mpsc::Sender<()>,
    end: Event,
}

impl Busy {
    pub fn is_over(&self) -> Result<bool> {
        self.end.query()
    }

    /// Lets the work end in a while with nothing more from this thread, and gives the event behind it.
    pub fn end_soon(self) -> Event {
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(200));
            drop(self.gate);
        });
        self.end
    }
}

pub fn check(status: CUresult) -> TestResult {
    match status {
        CUresult::CUDA_SUCCESS => Ok(()),
        _ => Err(format!("the driver answered {status:?}").into()),
    }
}

#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T>, reason: &str) {
    let message = result.expect_err(reason).to_string();
    assert!(message.contains(reason), "{message:?} lacks {reason:?}");
}

/// Runs `body` in a driver callback that the library does not know it is in.
pub fn in_foreign_callback(stream: &Stream, body: impl FnOnce() + Send + 'static) -> TestResult {
    type Body = Box<dyn FnOnce() + Send>;
    /// # Safety
    /// `body` must be a boxed `Body`, given once.
    unsafe extern "system" fn run(body: *mut std::ffi::c_void) {
        // SAFETY: passed on from the caller.
        unsafe { Box::from_raw(body.cast::<Body>())() }
    }
    let (launch, body) = (sys().cuLaunchHostFunc()?, Box::new(Box::new(body) as Body));
    // SAFETY: the driver calls `run` once.
    check(stream.with_raw((), |raw, ()| unsafe {
        launch(raw, Some(run), Box::into_raw(body).cast())
    })?)?;
    Ok(stream.synchronize()?)
}
