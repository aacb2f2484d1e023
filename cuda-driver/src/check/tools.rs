//! The two kernels that surround a trial, and the memory through which they are told what to do and answer.

use std::ffi::c_void;
use std::ptr;

use crate::context::Context;
use crate::error::Result;
use crate::runtime::current::RawContext;
use crate::runtime::table::call;
use crate::sys::{self, CUdeviceptr, CUfunction, CUmodule, CUstream};

const PTX: &str = concat!(include_str!("kernels/copies.ptx"), "\0");

/// The most slices that one trial copies. Each takes a slot, of 2 MiB at least.
pub(super) const MOST_SPANS: usize = 64;

/// How many trials can be under way at once. Each has a *sheet*: room for its spans on the host and on the device.
pub(super) const SHEETS: usize = 64;

const SHEET_BYTES: usize = MOST_SPANS * size_of::<Span>();

/// The work is given the copy. Otherwise that is only there to compare the original with.
pub(super) const MOVED: u64 = 1;
pub(super) const WRITABLE: u64 = 2;
pub(super) const COPY_BACK: u64 = 4;
pub(super) const DIGEST: u64 = 8;
/// Its words move with the slices that they point into.
pub(super) const ADDRESSES: u64 = 16;

/// The `stray` of a span that has none.
pub(super) const NO_STRAY: u64 = u64::MAX;

/// A slice and its copy. `kernels/copies.cu` describes the fields.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Span {
    pub(super) original: CUdeviceptr,
    pub(super) copy: CUdeviceptr,
    pub(super) seen: CUdeviceptr,
    pub(super) bytes: u64,
    pub(super) before: u64,
    pub(super) after: u64,
    pub(super) canaries: [u64; 2],
    pub(super) flags: u64,
    pub(super) stray: CUdeviceptr,
    pub(super) digest: u64,
}

/// It must be dropped where the driver may be called, with no work left.
pub(super) struct Tools {
    context: RawContext,
    module: CUmodule,
    stage: CUfunction,
    compare: CUfunction,
    on_host: usize,
    on_device: CUdeviceptr,
}

impl Tools {
    pub(super) fn load(context: &Context) -> Result<Self> {
        let _current = context.make_current_relaxed()?;
        let (module, stage, compare, on_host, on_device) = Default::default();
        let mut tools = Self {
            context: context.raw(),
            module,
            stage,
            compare,
            on_host,
            on_device,
        };
        let (bytes, mut pinned) = (SHEETS * SHEET_BYTES, ptr::null_mut());
        // SAFETY: the outputs are writable, and the image and the names are C strings.
        unsafe {
            call!(cuModuleLoadData(&mut tools.module, PTX.as_ptr().cast()))?;
            for (kernel, name) in [
                (&mut tools.stage, c"check_mode_stage"),
                (&mut tools.compare, c"check_mode_compare"),
            ] {
                call!(cuModuleGetFunction(kernel, tools.module, name.as_ptr()))?;
            }
            call!(cuMemAlloc_v2(&mut tools.on_device, bytes))?;
            call!(cuMemHostAlloc(&mut pinned, bytes, 0))?;
        }
        tools.on_host = pinned.expose_provenance();
        Ok(tools)
    }

    fn sheet(&self, sheet: usize) -> (*mut c_void, CUdeviceptr) {
        let offset = sheet * SHEET_BYTES;
        let on_host = ptr::with_exposed_provenance_mut(self.on_host + offset);
        (on_host, self.on_device + offset as u64)
    }

    /// Queues the making of the copies, then `work`, and then the comparison.
    ///
    /// # Safety
    /// Only for the `enqueue` of an operation that reads each original, and writes those that are copied back.
    /// The sheet and the copies must be the caller's alone until that has finished.
    pub(super) unsafe fn surround(
        &self,
        stream: CUstream,
        sheet: usize,
        spans: &[Span],
        work: &mut dyn FnMut(CUstream) -> Result<()>,
    ) -> Result<()> {
        assert!(sheet < SHEETS && spans.len() <= MOST_SPANS);
        if spans.is_empty() {
            return work(stream);
        }
        let ((on_host, on_device), bytes) = (self.sheet(sheet), size_of_val(spans));
        // SAFETY: the sheet has room for the spans, and the caller vouches for the rest.
        unsafe {
            ptr::copy_nonoverlapping(spans.as_ptr(), on_host.cast(), spans.len());
            call!(cuMemcpyHtoDAsync_v2(on_device, on_host, bytes, stream))?;
            launch(self.stage, stream, on_device, spans)?;
            work(stream)?;
            launch(self.compare, stream, on_device, spans)?;
            call!(cuMemcpyDtoHAsync_v2(on_host, on_device, bytes, stream))
        }
    }

    /// The spans with their results.
    ///
    /// # Safety
    /// The work that [`surround`](Self::surround) has queued for this sheet and `count` spans must have finished.
    pub(super) unsafe fn results(&self, sheet: usize, count: usize) -> Vec<Span> {
        // SAFETY: that has written them, and nothing else is.
        unsafe { std::slice::from_raw_parts(self.sheet(sheet).0.cast(), count) }.to_vec()
    }
}

/// # Safety
/// As for [`Tools::surround`], with `spans` at `on_device`.
unsafe fn launch(
    kernel: CUfunction,
    stream: CUstream,
    on_device: CUdeviceptr,
    spans: &[Span],
) -> Result<()> {
    let (mut low, mut high, mut most) = (u64::MAX, 0, 0);
    for span in spans {
        low = low.min(span.original.min(span.seen));
        high = high.max(span.original.max(span.seen) + span.bytes);
        most = most.max(span.before + span.bytes + span.after);
    }
    // Eight words for each thread, until the device is full.
    let threads = most.div_ceil(64).clamp(1, 1 << 18) as u32;
    let config = sys::CUlaunchConfig {
        gridDimX: threads.div_ceil(256),
        gridDimY: spans.len() as u32,
        gridDimZ: 1,
        blockDimX: threads.min(256),
        blockDimY: 1,
        blockDimZ: 1,
        hStream: stream,
        ..Default::default()
    };
    let mut values = [on_device, low, high - low];
    let mut pointers = values.each_mut().map(|value| ptr::from_mut(value).cast());
    let (each, extra) = (pointers.as_mut_ptr(), ptr::null_mut());
    // SAFETY: these are the parameters of both kernels, which stay within the spans.
    unsafe { call!(cuLaunchKernelEx(&config, kernel, each, extra)) }
}

impl Drop for Tools {
    fn drop(&mut self) {
        let release = |release: &dyn Fn() -> Result<()>| {
            (self.context).release_or_log("what check mode uses", release);
        };
        // SAFETY: each is ours unless it is null, and no work is left.
        unsafe {
            if self.on_host != 0 {
                release(&|| call!(cuMemFreeHost(self.sheet(0).0)));
            }
            if self.on_device != 0 {
                release(&|| call!(cuMemFree_v2(self.on_device)));
            }
            if !self.module.is_null() {
                release(&|| call!(cuModuleUnload(self.module)));
            }
        }
    }
}
