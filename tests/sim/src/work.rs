//! What operations do when they run.

use std::ffi::c_void;
use std::sync::{Arc, OnceLock};

use cuda_sys::CUresult;

use crate::FindingKind;
use crate::api::module::Code;
use crate::memory::{AddressSpace, BadAccess, Bytes, View, host_pointer};
use crate::past::OpId;
use crate::ptx::{self, Trap};
use crate::sharing::Ticket;
use crate::state::State;

/// In virtual nanoseconds.
const DURATION: u64 = 1000;

#[derive(Clone)]
pub(crate) enum Work {
    Kernel(Arc<Launch>),
    Copy(Transfer),
    Fill(Fill),
    Host(HostFunction),
    Allocate {
        start: u64,
        size: u64,
    },
    Free {
        start: u64,
    },
    /// Notes when a timed event is reached.
    Stamp(Arc<OnceLock<u64>>),
    /// Tells other processes that an event is reached.
    Signal(Ticket),
    /// Stands for an event's record in another process.
    Await(Ticket),
}

impl Work {
    /// Whether nothing outside this process holds it up.
    pub fn can_start(&self) -> bool {
        !matches!(self, Self::Await(ticket) if !ticket.is_settled())
    }

    pub fn kernel_name(&self) -> Option<Arc<str>> {
        match self {
            Self::Kernel(launch) => Some(launch.name.clone()),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct HostFunction {
    function: unsafe extern "system" fn(*mut c_void),
    data: usize,
}

impl HostFunction {
    /// # Safety
    ///
    /// `function` must be callable with `data`, on any thread, each time that the driver would.
    pub unsafe fn new(function: unsafe extern "system" fn(*mut c_void), data: *mut c_void) -> Self {
        Self {
            function,
            data: data.expose_provenance(),
        }
    }

    pub fn call(self) {
        // SAFETY: the contract of `new`.
        unsafe { (self.function)(std::ptr::with_exposed_provenance_mut(self.data)) }
    }
}

pub(crate) struct Launch {
    pub code: Arc<Code>,
    pub kernel: usize,
    pub name: Arc<str>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: [u32; 3],
    pub dynamic_shared: u32,
    pub cooperative: bool,
    pub params: Vec<u8>,
}

/// One side of a copy, or the target of a fill.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    pub address: u64,
    pub pitch: u64,
    /// Host memory that the driver knows nothing about, which the caller vouches for.
    pub pageable: bool,
}

/// A copy. Whoever makes one vouches for its host sides, as the caller of the driver does.
#[derive(Clone)]
pub(crate) struct Transfer {
    pub to: Rows,
    pub from: Rows,
    pub width: u64,
    pub height: u64,
    /// The source as it was when the call was made. A pageable source that has one is copied from it.
    pub snapshot: Option<Arc<Snapshot>>,
}

pub(crate) struct Snapshot {
    bytes: Vec<u8>,
    host_epoch: u64,
}

#[derive(Clone)]
pub(crate) struct Fill {
    pub to: Rows,
    pub width: u64,
    pub height: u64,
    pub pattern: [u8; 4],
}

impl Transfer {
    /// Copies the source, which must be host memory.
    pub fn take_snapshot(&mut self, space: &AddressSpace) {
        self.snapshot = Some(Arc::new(Snapshot {
            bytes: self.host_rows().collect::<Vec<_>>().concat(),
            host_epoch: space.host_epoch(),
        }));
    }

    fn host_rows(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.height).map(|row| {
            let start = host_pointer(self.from.address + row * self.from.pitch);
            // SAFETY: the caller of the driver keeps a host source readable until it is copied.
            unsafe { std::slice::from_raw_parts(start, self.width as usize) }
        })
    }

    /// Whether the host has changed a pinned source since the copy was queued.
    fn source_changed(&self, space: &AddressSpace) -> bool {
        self.snapshot.as_ref().is_some_and(|snapshot| {
            snapshot.host_epoch == space.host_epoch()
                && space.region(self.from.address).is_some()
                && !self.from.pageable
                && !self
                    .host_rows()
                    .eq(snapshot.bytes.chunks(self.width as usize))
        })
    }

    fn run(&self, view: &mut View<'_>) -> Result<(), BadAccess> {
        const CHUNK: u64 = 1 << 16;
        let mut buffer = vec![0; self.width.min(CHUNK) as usize];
        for row in 0..self.height {
            for column in (0..self.width).step_by(CHUNK as usize) {
                let chunk = &mut buffer[..(self.width - column).min(CHUNK) as usize];
                let from = self.from.address + row * self.from.pitch + column;
                let to = self.to.address + row * self.to.pitch + column;
                match &self.snapshot {
                    _ if !self.from.pageable => view.read(from, chunk)?,
                    Some(snapshot) => {
                        let staged = &snapshot.bytes[(row * self.width + column) as usize..];
                        chunk.copy_from_slice(&staged[..chunk.len()]);
                    }
                    // SAFETY: a source that was not staged is kept alive until the copy has run, in every replay.
                    None => unsafe { host_pointer(from).copy_to(chunk.as_mut_ptr(), chunk.len()) },
                }
                if self.to.pageable {
                    // SAFETY: the call that lent the memory has not returned, or it was captured
                    // and its caller keeps the memory alive for every replay.
                    unsafe { host_pointer(to).copy_from(chunk.as_ptr(), chunk.len()) };
                } else {
                    view.write(to, chunk)?;
                }
            }
        }
        Ok(())
    }
}

impl Fill {
    fn run(&self, view: &mut View<'_>) -> Result<(), BadAccess> {
        let mut rows = (0..self.height).map(|row| self.to.address + row * self.to.pitch);
        rows.try_for_each(|start| view.fill(start, self.width as usize, self.pattern))
    }
}

/// What stops an operation and faults its device.
struct Fault(CUresult, FindingKind, String);

impl From<BadAccess> for Fault {
    fn from(bad: BadAccess) -> Self {
        Self(
            CUresult::CUDA_ERROR_ILLEGAL_ADDRESS,
            bad.kind,
            bad.to_string(),
        )
    }
}

struct KernelMemory<'a, 'b> {
    view: &'a mut View<'b>,
    started: u64,
    now: &'a mut u64,
    bad: Option<BadAccess>,
}

impl KernelMemory<'_, '_> {
    fn trap(&mut self, address: u64, bad: BadAccess) -> Trap {
        self.bad = Some(bad);
        Trap::IllegalAddress(address)
    }
}

impl ptx::Memory for KernelMemory<'_, '_> {
    fn load(&mut self, address: u64, into: &mut [u8]) -> Result<(), Trap> {
        self.view
            .read(address, into)
            .map_err(|bad| self.trap(address, bad))
    }

    fn store(&mut self, address: u64, from: &[u8]) -> Result<(), Trap> {
        self.view
            .write(address, from)
            .map_err(|bad| self.trap(address, bad))
    }

    /// Time speeds up as a kernel spins, so that a wait takes few rounds and overshoots by little.
    fn clock(&mut self) -> u64 {
        *self.now += ((*self.now - self.started) / 4).clamp(10_000, 5_000_000);
        *self.now
    }
}

impl Launch {
    fn run(&self, view: &mut View<'_>, now: &mut u64) -> Result<(), Fault> {
        use CUresult as Code;
        if view.read(self.code.address, &mut [0]).is_err() {
            let message = "its module has been unloaded".into();
            return Err(Fault(
                Code::CUDA_ERROR_LAUNCH_FAILED,
                FindingKind::StaleHandle,
                message,
            ));
        }
        let launch = ptx::Launch {
            grid: self.grid,
            block: self.block,
            cluster: self.cluster,
            dynamic_shared: self.dynamic_shared,
            params: &self.params,
            variables: &self.code.variables,
        };
        let mut memory = KernelMemory {
            view,
            started: *now,
            now,
            bad: None,
        };
        let outcome = self.code.program.run(self.kernel, &launch, &mut memory);
        outcome.map_err(|trap| match (trap, memory.bad) {
            (Trap::IllegalAddress(_), Some(bad)) => bad.into(),
            (Trap::IllegalAddress(address), None) => Fault(
                Code::CUDA_ERROR_ILLEGAL_ADDRESS,
                FindingKind::OutOfBounds,
                format!("address {address:#x} is outside its shared or local memory"),
            ),
            (Trap::Misaligned(address), _) => Fault(
                Code::CUDA_ERROR_MISALIGNED_ADDRESS,
                FindingKind::Trap,
                format!("address {address:#x} is misaligned"),
            ),
            (Trap::IllegalInstruction(why), _) => Fault(
                Code::CUDA_ERROR_ILLEGAL_INSTRUCTION,
                FindingKind::Trap,
                why.into(),
            ),
            (Trap::Explicit, _) => Fault(
                Code::CUDA_ERROR_LAUNCH_FAILED,
                FindingKind::Trap,
                "it trapped".into(),
            ),
            (Trap::Unsupported(what), _) => Fault(
                Code::CUDA_ERROR_ILLEGAL_INSTRUCTION,
                FindingKind::Unsupported,
                what,
            ),
        })
    }
}

impl State {
    /// Runs anything but a host function.
    pub fn execute(&mut self, id: OpId, work: Work) {
        if matches!(&work, Work::Copy(copy) if copy.source_changed(&self.memory)) {
            let origin = &self.queue[id].origin;
            let message =
                format!("the host changed the source of operation {id} ({origin}) before it ran");
            self.report(FindingKind::Race, message);
        }
        let serial = self.serial();
        let op = &mut self.queue[id];
        let device = op.device.unwrap_or(0);
        let mut view = View {
            space: &mut self.memory,
            accesses: &mut op.accesses,
            devices: 1 << device,
        };
        let outcome = match work {
            Work::Kernel(launch) => launch.run(&mut view, &mut op.time),
            // The call has checked what its kind of copy can reach.
            Work::Copy(copy) => copy
                .run(&mut View {
                    devices: u64::MAX,
                    ..view
                })
                .map_err(Fault::from),
            Work::Fill(fill) => fill.run(&mut view).map_err(Fault::from),
            Work::Allocate { start, size } => {
                if let Some(region) = view.space.region_mut(start) {
                    (region.live, region.serial) = (Some(size), serial);
                    region.bytes = Bytes::junk(size);
                    view.accesses.add(region.span(), true);
                }
                Ok(())
            }
            Work::Free { start } => {
                if let Some(region) = view.space.region_mut(start) {
                    (region.live, region.bytes) = (None, Bytes::default());
                    view.accesses.add(region.span(), true);
                    if region.last_free == Some(id) {
                        view.space.remove(start);
                    }
                }
                Ok(())
            }
            Work::Stamp(time) => {
                time.get_or_init(|| op.time);
                return;
            }
            Work::Signal(ticket) => {
                self.signalled.join(&op.before);
                return ticket.reach();
            }
            Work::Await(ticket) => {
                if !ticket.is_reached() {
                    let message = "an event is waited for whose record was lost with the process that made it";
                    self.report(FindingKind::StaleHandle, message.into());
                }
                return;
            }
            Work::Host(_) => unreachable!("host functions run without the lock"),
        };
        op.time += DURATION;
        if let Err(Fault(code, kind, problem)) = outcome {
            let message = format!("operation {id} ({}): {problem}", op.origin);
            self.devices[device].fault = Some(code);
            self.report(kind, message);
        }
    }
}
