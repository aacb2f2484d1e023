//! The functions of NCCL that are used, as `nccl.h` has them.

use std::ffi::{c_char, c_void};

use cuda_driver::sys::CUstream;
use cuda_driver::{Handle, Param};

/// An `ncclComm_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct RawCommunicator(pub(super) *mut c_void);

// SAFETY: any thread may use a communicator, and every call with one is unsafe.
unsafe impl Send for RawCommunicator {}
// SAFETY: as above.
unsafe impl Sync for RawCommunicator {}

/// What the ranks of a communicator find each other by. One makes it with [`Nccl::new_id`](super::Nccl::new_id), and sends it to the others.
#[doc(alias = "ncclUniqueId")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Param)]
#[repr(C)]
pub struct Id {
    internal: [u8; 128],
}

impl Id {
    /// The bytes to send, by any means.
    #[must_use]
    pub fn to_bytes(self) -> [u8; 128] {
        self.internal
    }

    /// The id that [`to_bytes`](Self::to_bytes) gave these for.
    #[must_use]
    pub fn from_bytes(internal: [u8; 128]) -> Self {
        Self { internal }
    }
}

/// An `ncclResult_t`.
#[derive(Clone, Copy, PartialEq, Eq, Param)]
#[repr(transparent)]
pub(super) struct Status(pub(super) i32);

pub(super) const SUCCESS: Status = Status(0);
pub(super) const IN_PROGRESS: Status = Status(7);

impl cuda_driver::Status for Status {
    fn code(self) -> i64 {
        self.0.into()
    }

    fn is_success(self) -> bool {
        self == SUCCESS || self == IN_PROGRESS
    }
}

/// The oldest NCCL in which one thread can abort another's unfinished call, as its version number.
pub(super) const OLDEST: i32 = 21900;

/// The start of an `ncclConfig_t`. NCCL takes its defaults for what is beyond the size or newer than the version.
#[repr(C)]
pub(super) struct Config {
    size: usize,
    magic: u32,
    version: i32,
    blocking: i32,
    undefined: i32,
}

/// A call that blocks could wait for a dead rank for ever, and NCCL may not be stopped meanwhile.
pub(super) const NON_BLOCKING: Config = Config {
    size: size_of::<Config>(),
    magic: 0xcafe_beef,
    version: 21400,
    blocking: 0,
    undefined: i32::MIN,
};

#[cuda_driver::functions(pub(super) Api, library = ["libnccl.so.2"], status = Status, message = describe)]
unsafe extern "C" {
    #[link_name = "ncclGetErrorString"]
    pub(super) safe fn describe(status: Status) -> *const c_char;

    #[link_name = "ncclGetLastError"]
    pub(super) safe fn last_error(
        #[value(std::ptr::null_mut())] unused: *mut c_void,
    ) -> *const c_char;

    #[link_name = "ncclGetVersion"]
    pub(super) safe fn version(version: &mut i32) -> Status;

    #[link_name = "ncclGetUniqueId"]
    pub(super) safe fn new_id(id: &mut Id) -> Status;

    #[link_name = "ncclCommInitRankConfig"]
    pub(super) fn join(
        raw: &mut RawCommunicator,
        size: i32,
        id: Id,
        rank: i32,
        config: *mut c_void,
    ) -> Status;

    #[link_name = "ncclCommGetAsyncError"]
    pub(super) fn state(raw: RawCommunicator, state: &mut i32) -> Status;

    #[link_name = "ncclCommFinalize"]
    pub(super) fn finalize(raw: RawCommunicator) -> Status;

    #[link_name = "ncclCommDestroy"]
    pub(super) fn destroy(raw: RawCommunicator) -> Status;

    #[link_name = "ncclCommAbort"]
    pub(super) fn abort(raw: RawCommunicator) -> Status;

    #[link_name = "ncclGroupStart"]
    pub(super) fn group_start() -> Status;

    #[link_name = "ncclGroupEnd"]
    pub(super) fn group_end() -> Status;

    #[grouped]
    #[link_name = "ncclAllReduce"]
    pub(super) fn all_reduce(
        from: &[c_void],
        to: &mut [c_void],
        count: usize,
        kind: i32,
        how: i32,
        handle: &Handle<RawCommunicator>,
        #[stream] stream: CUstream,
    ) -> Status;

    #[grouped]
    #[link_name = "ncclAllReduce"]
    pub(super) fn all_reduce_in_place(
        from: *const c_void,
        to: &mut [c_void],
        count: usize,
        kind: i32,
        how: i32,
        handle: &Handle<RawCommunicator>,
        #[stream] stream: CUstream,
    ) -> Status;

    #[grouped]
    #[link_name = "ncclAllGather"]
    pub(super) fn all_gather(
        from: &[c_void],
        to: &mut [c_void],
        count: usize,
        kind: i32,
        handle: &Handle<RawCommunicator>,
        #[stream] stream: CUstream,
    ) -> Status;

    #[grouped]
    #[link_name = "ncclAllGather"]
    pub(super) fn all_gather_in_place(
        from: *const c_void,
        to: &mut [c_void],
        count: usize,
        kind: i32,
        handle: &Handle<RawCommunicator>,
        #[stream] stream: CUstream,
    ) -> Status;

    #[grouped]
    #[link_name = "ncclReduceScatter"]
    pub(super) fn reduce_scatter(
        from: &[c_void],
        to: &mut [c_void],
        count: usize,
        kind: i32,
        how: i32,
        handle: &Handle<RawCommunicator>,
        #[stream] stream: CUstream,
    ) -> Status;

    #[grouped]
    #[link_name = "ncclReduceScatter"]
    pub(super) fn reduce_scatter_in_place(
        from: &mut [c_void],
        to: *mut c_void,
        count: usize,
        kind: i32,
        how: i32,
        handle: &Handle<RawCommunicator>,
        #[stream] stream: CUstream,
    ) -> Status;

    #[grouped]
    #[link_name = "ncclBroadcast"]
    pub(super) fn broadcast(
        from: &[c_void],
        to: &mut [c_void],
        count: usize,
        kind: i32,
        root: i32,
        handle: &Handle<RawCommunicator>,
        #[stream] stream: CUstream,
    ) -> Status;

    #[grouped]
    #[link_name = "ncclBroadcast"]
    pub(super) fn broadcast_in_place(
        from: *const c_void,
        to: &mut [c_void],
        count: usize,
        kind: i32,
        root: i32,
        handle: &Handle<RawCommunicator>,
        #[stream] stream: CUstream,
    ) -> Status;

    #[grouped]
    #[link_name = "ncclSend"]
    pub(super) fn send(
        from: &[c_void],
        count: usize,
        kind: i32,
        peer: i32,
        handle: &Handle<RawCommunicator>,
        #[stream] stream: CUstream,
    ) -> Status;

    #[grouped]
    #[link_name = "ncclRecv"]
    pub(super) fn receive(
        to: &mut [c_void],
        count: usize,
        kind: i32,
        peer: i32,
        handle: &Handle<RawCommunicator>,
        #[stream] stream: CUstream,
    ) -> Status;
}
