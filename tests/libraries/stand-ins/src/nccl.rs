//! NCCL, for elements of `u32` between ranks that one thread drives in groups, and for sums of `f32` between two
//! processes. Every function is unsafe to call in the ways that the real one is.

use std::cell::{Cell, RefCell};
use std::ffi::{c_char, c_void};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};

use cuda_sys::{CUcontext, CUevent, CUstream};

use crate::driver::{Kernel, call};
use crate::peer::{self, Peer};

const INVALID_ARGUMENT: i32 = 4;
const REMOTE_ERROR: i32 = 6;
const IN_PROGRESS: i32 = 7;
const UINT32: i32 = 3;
const FLOAT32: i32 = 7;

/// The most that one group brings to a rank.
const SCRATCH: usize = 1 << 16;

/// What a dead rank does to later calls: 1 has their work hang with an error, 2 with none, and 3 never queues it.
static DEATH: AtomicI32 = AtomicI32::new(0);
static VERSION: AtomicI32 = AtomicI32::new(22803);
static IS_ABORTED: AtomicBool = AtomicBool::new(false);

struct Communicator {
    context: CUcontext,
    rank: usize,
    size: usize,
    kernel: Kernel,
    scratch: u64,
    event: CUevent,
    has_failed: AtomicBool,
    peer: Peer,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    AllReduce,
    AllGather,
    ReduceScatter,
    Broadcast,
    Send,
    Receive,
    SumWithPeer,
}

#[derive(Clone, Copy)]
struct Operation {
    kind: Kind,
    from: u64,
    to: u64,
    count: usize,
    /// The reduction, the root or the peer.
    detail: i32,
    of: &'static Communicator,
    stream: CUstream,
}

thread_local! {
    static GROUP: RefCell<Vec<Operation>> = const { RefCell::new(Vec::new()) };
    /// How often the group that has ended says that it is in progress, before it is queued.
    static DELAY: Cell<u32> = const { Cell::new(0) };
}

#[unsafe(no_mangle)]
extern "C" fn stand_in_kill_a_rank(how: i32) {
    DEATH.store(how, SeqCst);
}

#[unsafe(no_mangle)]
extern "C" fn stand_in_set_version(version: i32) {
    VERSION.store(version, SeqCst);
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetErrorString(status: i32) -> *const c_char {
    match status {
        REMOTE_ERROR => c"remote process exited or there was a network error",
        _ => c"invalid argument",
    }
    .as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetLastError(_: *const c_void) -> *const c_char {
    c"".as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetVersion(version: &mut i32) -> i32 {
    *version = VERSION.load(SeqCst);
    0
}

#[repr(C)]
struct Id([u8; 128]);

#[unsafe(no_mangle)]
extern "C" fn ncclGetUniqueId(id: &mut Id) -> i32 {
    id.0 = std::array::from_fn(|index| index as u8);
    id.0[..2].copy_from_slice(&peer::port().to_ne_bytes());
    0
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommInitRankConfig(
    made: &mut *mut Communicator,
    size: i32,
    id: Id,
    rank: i32,
    config: &[u32; 5],
) -> i32 {
    let [_, _, magic, _, blocking] = *config;
    if id.0[127] != 127 || (magic, blocking) != (0xcafe_beef, 0) {
        return INVALID_ARGUMENT;
    }
    let (mut context, mut scratch, mut event) = Default::default();
    // SAFETY: the outputs are writable.
    unsafe {
        call!(cuCtxGetCurrent(&mut context));
        call!(cuMemAlloc_v2(&mut scratch, SCRATCH));
        call!(cuEventCreate(&mut event, 2));
    }
    *made = Box::into_raw(Box::new(Communicator {
        context,
        rank: rank as usize,
        size: size as usize,
        kernel: Kernel::load(c"combine"),
        scratch,
        event,
        has_failed: AtomicBool::new(false),
        peer: Peer::new((rank != 0).then(|| u16::from_ne_bytes([id.0[0], id.0[1]]))),
    }));
    0
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommFinalize(_: &Communicator) -> i32 {
    IN_PROGRESS
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommDestroy(communicator: Box<Communicator>) -> i32 {
    // SAFETY: both are the communicator's own, and nothing is using them after the wait.
    unsafe {
        call!(cuEventSynchronize(communicator.event));
        call!(cuMemFree_v2(communicator.scratch));
        call!(cuEventDestroy_v2(communicator.event));
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommAbort(communicator: Box<Communicator>) -> i32 {
    IS_ABORTED.store(true, SeqCst);
    ncclCommDestroy(communicator)
}

#[unsafe(no_mangle)]
extern "C" fn ncclGroupStart() -> i32 {
    GROUP.take();
    0
}

#[unsafe(no_mangle)]
extern "C" fn ncclGroupEnd() -> i32 {
    DELAY.set(3);
    IN_PROGRESS
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommGetAsyncError(communicator: &Communicator, state: &mut i32) -> i32 {
    let is_early = DELAY.replace(DELAY.get().saturating_sub(1)) > 0;
    *state = if is_early || DEATH.load(SeqCst) == 3 {
        IN_PROGRESS
    } else if communicator.has_failed.load(SeqCst) || communicator.peer.is_gone.load(SeqCst) {
        REMOTE_ERROR
    } else {
        // SAFETY: the caller has vouched for each operation.
        unsafe { queue(&GROUP.take()) };
        0
    };
    0
}

macro_rules! operations {
    ($($name:ident($($parameter:ident: $type:ty),*) = $kind:ident($from:expr, $to:expr, $count:ident, $element:ident, $detail:expr);)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($parameter: $type,)* of: &'static Communicator, stream: CUstream) -> i32 {
            let kind = match (Kind::$kind, $element, $detail, of.size) {
                (kind, UINT32, ..) => kind,
                (Kind::AllReduce, FLOAT32, 0, 2) => Kind::SumWithPeer,
                _ => return INVALID_ARGUMENT,
            };
            let operation = Operation { kind, from: $from, to: $to, count: $count, detail: $detail, of, stream };
            GROUP.with_borrow_mut(|group| group.push(operation));
            0
        }
    )*};
}
operations! {
    ncclAllReduce(from: u64, to: u64, count: usize, element: i32, how: i32) = AllReduce(from, to, count, element, how);
    ncclAllGather(from: u64, to: u64, count: usize, element: i32) = AllGather(from, to, count, element, 0);
    ncclReduceScatter(from: u64, to: u64, count: usize, element: i32, how: i32) = ReduceScatter(from, to, count, element, how);
    ncclBroadcast(from: u64, to: u64, count: usize, element: i32, root: i32) = Broadcast(from, to, count, element, root);
    ncclSend(from: u64, count: usize, element: i32, peer: i32) = Send(from, 0, count, element, peer);
    ncclRecv(to: u64, count: usize, element: i32, peer: i32) = Receive(0, to, count, element, peer);
}

impl Operation {
    /// The operations that this one reads from, by rank.
    fn sources(&self, group: &[Self]) -> Vec<Self> {
        let is_source = |other: &&Self| match self.kind {
            Kind::Send => false,
            Kind::Receive => {
                other.kind == Kind::Send
                    && other.of.rank == self.detail as usize
                    && other.detail as usize == self.of.rank
            }
            Kind::Broadcast => other.kind == self.kind && other.of.rank == self.detail as usize,
            _ => other.kind == self.kind,
        };
        let mut sources: Vec<_> = group.iter().filter(is_source).copied().collect();
        sources.sort_by_key(|source| source.of.rank);
        let expected = match self.kind {
            Kind::Send => 0,
            Kind::Receive | Kind::Broadcast => 1,
            _ => self.of.size,
        };
        assert_eq!(sources.len(), expected, "a rank is missing from the group");
        sources
    }
}

/// Each rank fetches what it needs into its scratch memory, and when all have, makes its result of that.
///
/// # Safety
/// The operations must be sound, and a rank may only have one that writes.
unsafe fn queue(group: &[Operation]) {
    unsafe extern "system" fn hang(_: *mut c_void) {
        while !IS_ABORTED.load(SeqCst) {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }
    // SAFETY: passed on from the caller.
    unsafe {
        let each = |step: &dyn Fn(&Operation)| {
            for one in group {
                call!(cuCtxPushCurrent_v2(one.of.context));
                step(one);
                call!(cuCtxPopCurrent_v2(&mut CUcontext::default()));
            }
        };
        let meet = || {
            if group.iter().any(|one| one.stream != group[0].stream) {
                each(&|one| call!(cuEventRecord(one.of.event, one.stream)));
                each(&|one| {
                    group
                        .iter()
                        .for_each(|other| call!(cuStreamWaitEvent(one.stream, other.of.event, 0)))
                });
            }
        };
        if DEATH.load(SeqCst) != 0 {
            return each(&|one| {
                call!(cuLaunchHostFunc(
                    one.stream,
                    Some(hang),
                    std::ptr::null_mut()
                ));
                one.of.has_failed.store(DEATH.load(SeqCst) == 1, SeqCst);
            });
        }
        if group.iter().all(|one| one.kind == Kind::SumWithPeer) {
            return each(&|one| one.of.peer.sum(one.from, one.to, one.count, one.stream));
        }
        meet();
        each(&|one| {
            let bytes = 4 * one.count;
            let offset = if one.kind == Kind::ReduceScatter {
                one.of.rank * bytes
            } else {
                0
            };
            for (index, source) in one.sources(group).iter().enumerate() {
                let (to, from) = (
                    one.of.scratch + (index * bytes) as u64,
                    source.from + offset as u64,
                );
                match source.of.context == one.of.context {
                    true => call!(cuMemcpyAsync(to, from, bytes, one.stream)),
                    false => call!(cuMemcpyPeerAsync(
                        to,
                        one.of.context,
                        from,
                        source.of.context,
                        bytes,
                        one.stream
                    )),
                }
            }
        });
        meet();
        each(&|one| {
            let sources = one.sources(group).len() as u32;
            let (n, parts) = match one.kind {
                Kind::AllReduce | Kind::ReduceScatter => (one.count as u32, sources),
                _ => (one.count as u32 * sources, 1),
            };
            let how = if parts > 1 { one.detail } else { 0 };
            let numbers =
                [&raw const n, &raw const parts, (&raw const how).cast()].map(|it| it.cast());
            let addresses = [&raw const one.of.scratch, &raw const one.to].map(|it| it.cast());
            one.of
                .kernel
                .launch(one.stream, &mut [&addresses[..], &numbers].concat());
        });
    }
}
