//! One allocation by the driver.

use crate::sys::CUdeviceptr;

#[derive(Clone, Copy)]
pub(super) struct Block {
    pub(super) address: CUdeviceptr,
    pub(super) bytes: usize,
    pub(super) origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Pool,
    /// `cuMemAlloc`, on a device without pools.
    Plain,
    Pinned {
        write_combined: bool,
    },
}
