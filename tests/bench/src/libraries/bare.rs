//! The driver's own calls, used as well as they can be: no checks, and a pool that keeps its memory.
//!
//! Nothing here is safe in general. The rows keep the rules that [`Library`] states, with the context current.

use std::ffi::{CStr, CString, c_void};
use std::mem::ManuallyDrop;
use std::ptr;

use anyhow::{Result, ensure};
use cuda_driver::sys::{
    self, CUcontext, CUdeviceptr, CUevent, CUfunction, CUgraphExec, CUmemoryPool, CUresult,
    CUstream,
};
use cuda_driver::{Context, Driver};

use super::{BLOCK, Library, PTX};
use crate::measure::time;

/// How often the two launch calls race each other.
const ROUNDS: usize = 51;

static TABLE: std::sync::OnceLock<&sys::Driver> = std::sync::OnceLock::new();

/// Calls a driver function, and gives a `Result<()>`.
macro_rules! call {
    ($name:ident($($argument:expr),*)) => {
        TABLE.wait().$name().map_err(anyhow::Error::from).and_then(|function| {
            // SAFETY: every handle and pointer is one that this module made and that is still alive,
            // or comes from a reference with the length given; see the module's comment.
            let status = unsafe { function($($argument),*) };
            ensure!(status == CUresult::CUDA_SUCCESS, "{} returned {status:?}", stringify!($name));
            Ok(())
        })
    };
}

/// Makes a context current on this thread, or with a null handle, none.
pub fn set_current(context: CUcontext) -> Result<()> {
    call!(cuCtxSetCurrent(context))
}

/// Its module and pool last until the process ends.
pub struct Bare {
    pool: CUmemoryPool,
    axpy: CUfunction,
    add_eleven: CUfunction,
    add_three: CUfunction,
    step: CUfunction,
    /// Whether it launches by `cuLaunchKernelEx` with one buffer of arguments, or by `cuLaunchKernel` with pointers to them.
    is_flat: bool,
}

pub struct RawStream(pub CUstream);

pub struct Buffer {
    pub address: CUdeviceptr,
    len: usize,
    stream: CUstream,
}

pub struct Pinned(*mut [u32]);

pub struct Graph(CUgraphExec);

/// An event that is placed by hand. It does nothing for a library that orders its streams.
pub struct Fence(CUevent);

impl Bare {
    pub fn new(context: &Context) -> Result<Self> {
        let driver = Driver::get()?;
        TABLE.get_or_init(|| driver.as_raw());
        set_current(context.as_raw())?;
        let (mut module, mut pool, text) =
            (Default::default(), Default::default(), CString::new(PTX)?);
        call!(cuModuleLoadData(&mut module, text.as_ptr().cast()))?;
        let function = |name: &CStr| {
            let mut function = CUfunction::default();
            call!(cuModuleGetFunction(&mut function, module, name.as_ptr())).map(|()| function)
        };
        let mut properties = sys::CUmemPoolProps {
            allocType: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            ..Default::default()
        };
        properties.location.type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
        call!(cuMemPoolCreate(&mut pool, &properties))?;
        let (threshold, mut all) = (
            sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
            u64::MAX,
        );
        call!(cuMemPoolSetAttribute(
            pool,
            threshold,
            (&raw mut all).cast()
        ))?;
        let mut bare = Self {
            pool,
            axpy: function(c"axpy")?,
            add_eleven: function(c"add_eleven")?,
            add_three: function(c"add_three")?,
            step: function(c"step")?,
            is_flat: false,
        };
        bare.choose_launch_call().map(|()| bare)
    }
}

impl Bare {
    /// Keeps the launch call that is the faster on this driver.
    fn choose_launch_call(&mut self) -> Result<()> {
        let stream = self.stream()?;
        let (x, mut y) = (self.allocate(&stream, 1)?, self.allocate(&stream, 1)?);
        let mut flat_wins = 0;
        for round in 0..ROUNDS {
            let mut times = [0.0; 2];
            for is_flat in [round % 2 == 0, round % 2 != 0] {
                self.is_flat = is_flat;
                times[usize::from(is_flat)] = time(20, || self.axpy(&stream, 0, &x, &mut y))?;
                self.synchronize(&stream)?;
            }
            flat_wins += usize::from(times[1] < times[0]);
        }
        self.is_flat = flat_wins > ROUNDS / 2;
        Ok(())
    }

    /// `each` points at the arguments, which lie in `flat` as the kernel has them.
    #[inline(always)]
    fn launch<T>(
        &self,
        stream: &RawStream,
        kernel: CUfunction,
        n: u32,
        flat: &T,
        each: &mut [*mut c_void],
    ) -> Result<()> {
        let (grid, none) = (n.div_ceil(BLOCK), ptr::null_mut());
        if !self.is_flat {
            let each = each.as_mut_ptr();
            return call!(cuLaunchKernel(
                kernel, grid, 1, 1, BLOCK, 1, 1, 0, stream.0, each, none
            ));
        }
        let config = sys::CUlaunchConfig {
            gridDimX: grid,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: BLOCK,
            blockDimY: 1,
            blockDimZ: 1,
            hStream: stream.0,
            ..Default::default()
        };
        let size = size_of::<T>();
        let mut extra = [
            sys::CU_LAUNCH_PARAM_BUFFER_POINTER,
            argument(flat),
            sys::CU_LAUNCH_PARAM_BUFFER_SIZE,
            argument(&size),
            sys::CU_LAUNCH_PARAM_END,
        ];
        call!(cuLaunchKernelEx(&config, kernel, none, extra.as_mut_ptr()))
    }

    /// What a C function that launches `axpy` does.
    pub fn launch_axpy(
        &self,
        stream: CUstream,
        n: u32,
        number: u32,
        addresses: [CUdeviceptr; 2],
    ) -> Result<()> {
        let flat = Arguments {
            n,
            number,
            addresses,
        };
        let [x, y] = flat.addresses.each_ref().map(argument);
        let mut each = [argument(&flat.n), argument(&flat.number), x, y];
        self.launch(
            &ManuallyDrop::new(RawStream(stream)),
            self.axpy,
            n,
            &flat,
            &mut each,
        )
    }

    /// `y += a + b + c`
    pub fn add_three(
        &self,
        stream: &RawStream,
        [a, b, c]: [&Buffer; 3],
        y: &mut Buffer,
    ) -> Result<()> {
        let flat = Arguments {
            n: y.len as u32,
            number: 0,
            addresses: [a.address, b.address, c.address, y.address],
        };
        let [a, b, c, y] = flat.addresses.each_ref().map(argument);
        let mut each = [argument(&flat.n), a, b, c, y];
        self.launch(stream, self.add_three, flat.n, &flat, &mut each)
    }

    /// Launches a kernel that takes a length, a number and two buffers.
    fn launch_pair(
        &self,
        stream: &RawStream,
        kernel: CUfunction,
        number: u32,
        x: &Buffer,
        y: &Buffer,
    ) -> Result<()> {
        let flat = Arguments {
            n: x.len as u32,
            number,
            addresses: [x.address, y.address],
        };
        let [x, y] = flat.addresses.each_ref().map(argument);
        let mut each = [argument(&flat.n), argument(&flat.number), x, y];
        self.launch(stream, kernel, flat.n, &flat, &mut each)
    }
}

/// A kernel that takes no number has padding there.
#[repr(C)]
struct Arguments<const N: usize> {
    n: u32,
    number: u32,
    addresses: [CUdeviceptr; N],
}

fn argument<T>(value: &T) -> *mut c_void {
    ptr::from_ref(value).cast_mut().cast()
}

fn copy_in(stream: &RawStream, from: *const u32, to: &Buffer) -> Result<()> {
    call!(cuMemcpyHtoDAsync_v2(
        to.address,
        from.cast(),
        to.len * size_of::<u32>(),
        stream.0
    ))
}

/// Into pageable memory, the driver has finished when this returns.
fn copy_out(stream: &RawStream, from: &Buffer, to: *mut u32) -> Result<()> {
    call!(cuMemcpyDtoHAsync_v2(
        to.cast(),
        from.address,
        from.len * size_of::<u32>(),
        stream.0
    ))
}

impl Library for Bare {
    type Stream = RawStream;
    type Buffer = Buffer;
    type Pinned = Pinned;
    type Graph = Graph;

    fn stream(&self) -> Result<RawStream> {
        let mut stream = CUstream::default();
        call!(cuStreamCreate(
            &mut stream,
            sys::CUstream_flags::CU_STREAM_NON_BLOCKING.0
        ))
        .map(|()| RawStream(stream))
    }

    fn synchronize(&self, stream: &RawStream) -> Result<()> {
        call!(cuStreamSynchronize(stream.0))
    }

    fn unordered(&self, stream: &RawStream) -> Option<CUstream> {
        Some(stream.0)
    }

    fn allocate(&self, &RawStream(stream): &RawStream, len: usize) -> Result<Buffer> {
        let mut address = 0;
        call!(cuMemAllocFromPoolAsync(
            &mut address,
            len * size_of::<u32>(),
            self.pool,
            stream
        ))?;
        Ok(Buffer {
            address,
            len,
            stream,
        })
    }

    fn write(&self, stream: &RawStream, from: &[u32], to: &mut Buffer) -> Result<()> {
        copy_in(stream, from[..to.len].as_ptr(), to)
    }

    fn read(&self, stream: &RawStream, from: &Buffer, to: &mut [u32]) -> Result<()> {
        copy_out(stream, from, to[..from.len].as_mut_ptr())
    }

    fn download(&self, stream: &RawStream, from: &Buffer) -> Result<Vec<u32>> {
        let mut words = Vec::with_capacity(from.len);
        copy_out(stream, from, words.as_mut_ptr())?;
        // SAFETY: the driver has written that many.
        unsafe { words.set_len(from.len) };
        Ok(words)
    }

    fn pin(&self, from: &[u32]) -> Result<Pinned> {
        let mut start = ptr::null_mut();
        call!(cuMemHostAlloc(&mut start, size_of_val(from), 0))?;
        // SAFETY: the allocation is new, and has that size.
        unsafe { ptr::copy_nonoverlapping(from.as_ptr(), start.cast(), from.len()) };
        Ok(Pinned(ptr::slice_from_raw_parts_mut(
            start.cast(),
            from.len(),
        )))
    }

    fn look<R>(&self, pinned: &Pinned, look: impl FnOnce(&[u32]) -> R) -> Result<R> {
        // SAFETY: it is initialised, and the caller has waited for the copies with it.
        Ok(look(unsafe { &*pinned.0 }))
    }

    fn write_pinned(&self, stream: &RawStream, from: &Pinned, to: &mut Buffer) -> Result<()> {
        copy_in(stream, from.0.cast(), to)
    }

    fn read_pinned(&self, stream: &RawStream, from: &Buffer, to: &mut Pinned) -> Result<()> {
        copy_out(stream, from, to.0.cast())
    }

    fn axpy(&self, stream: &RawStream, a: u32, x: &Buffer, y: &mut Buffer) -> Result<()> {
        self.launch_pair(stream, self.axpy, a, x, y)
    }

    fn add_eleven(&self, stream: &RawStream, x: &[Buffer; 11], y: &mut Buffer) -> Result<()> {
        let flat = Arguments::<12> {
            n: y.len as u32,
            number: 0,
            addresses: std::array::from_fn(|index| x.get(index).unwrap_or(y).address),
        };
        let mut each: [_; 13] = std::array::from_fn(|index| match index {
            0 => argument(&flat.n),
            _ => argument(&flat.addresses[index - 1]),
        });
        self.launch(stream, self.add_eleven, flat.n, &flat, &mut each)
    }

    fn step(&self, stream: &RawStream, nanoseconds: u32, x: &Buffer, y: &mut Buffer) -> Result<()> {
        self.launch_pair(stream, self.step, nanoseconds, x, y)
    }

    fn capture(&self, stream: &RawStream, body: impl FnOnce() -> Result<()>) -> Result<Graph> {
        let (mut graph, mut exec) = Default::default();
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        call!(cuStreamBeginCapture_v2(stream.0, mode))?;
        body().and(call!(cuStreamEndCapture(stream.0, &mut graph)))?;
        call!(cuGraphInstantiateWithFlags(&mut exec, graph, 0))?;
        call!(cuGraphDestroy(graph)).map(|()| Graph(exec))
    }

    fn replay(&self, stream: &RawStream, graph: &Graph) -> Result<()> {
        call!(cuGraphLaunch(graph.0, stream.0))
    }
}

impl Fence {
    pub fn new() -> Result<Self> {
        let mut event = CUevent::default();
        call!(cuEventCreate(
            &mut event,
            sys::CUevent_flags::CU_EVENT_DISABLE_TIMING.0
        ))
        .map(|()| Self(event))
    }

    pub fn record<L: Library>(&self, library: &L, stream: &L::Stream) -> Result<()> {
        library
            .unordered(stream)
            .map_or(Ok(()), |raw| call!(cuEventRecord(self.0, raw)))
    }

    pub fn wait<L: Library>(&self, library: &L, stream: &L::Stream) -> Result<()> {
        library
            .unordered(stream)
            .map_or(Ok(()), |raw| call!(cuStreamWaitEvent(raw, self.0, 0)))
    }
}

/// Addresses on device 0 that get memory piece by piece. It must be dropped with no work left on it.
pub struct Reserved {
    address: CUdeviceptr,
    bytes: usize,
    mapped: usize,
}

impl Reserved {
    /// The bytes that it grows by.
    pub const PIECE: usize = 2 << 20;

    pub fn new(pieces: usize) -> Result<Self> {
        let (mut address, bytes) = (0, pieces * Self::PIECE);
        call!(cuMemAddressReserve(&mut address, bytes, Self::PIECE, 0, 0))?;
        Ok(Self {
            address,
            bytes,
            mapped: 0,
        })
    }

    /// Adds a piece, and zeroes it on `stream`.
    pub fn grow(&mut self, stream: &RawStream) -> Result<()> {
        let mut properties = sys::CUmemAllocationProp {
            type_: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            ..Default::default()
        };
        properties.location.type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
        let access = sys::CUmemAccessDesc {
            location: properties.location,
            flags: sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
        };
        let (start, mut memory) = (self.address + self.mapped as u64, 0);
        call!(cuMemCreate(&mut memory, Self::PIECE, &properties, 0))?;
        call!(cuMemMap(start, Self::PIECE, 0, memory, 0))?;
        self.mapped += Self::PIECE;
        call!(cuMemSetAccess(start, Self::PIECE, &access, 1))?;
        call!(cuMemRelease(memory))?;
        call!(cuMemsetD32Async(
            start,
            0,
            Self::PIECE / size_of::<u32>(),
            stream.0
        ))
    }

    pub fn as_buffer(&self) -> ManuallyDrop<Buffer> {
        ManuallyDrop::new(Buffer {
            address: self.address,
            len: self.mapped / size_of::<u32>(),
            stream: CUstream::default(),
        })
    }
}

impl Drop for Reserved {
    fn drop(&mut self) {
        for offset in (0..self.mapped as u64).step_by(Self::PIECE) {
            drop(call!(cuMemUnmap(self.address + offset, Self::PIECE)));
        }
        drop(call!(cuMemAddressFree(self.address, self.bytes)));
    }
}

/// Implements `Drop`. A release that fails shows in the next call that is checked, or not at all.
macro_rules! release {
    ($($type:ty, $this:ident => $name:ident $arguments:tt;)*) => {$(
        impl Drop for $type {
            fn drop(&mut self) {
                let $this = self;
                drop(call!($name $arguments));
            }
        }
    )*};
}
release! {
    RawStream, stream => cuStreamDestroy_v2(stream.0);
    Buffer, buffer => cuMemFreeAsync(buffer.address, buffer.stream);
    Pinned, pinned => cuMemFreeHost(pinned.0.cast());
    Graph, graph => cuGraphExecDestroy(graph.0);
    Fence, fence => cuEventDestroy_v2(fence.0);
}
