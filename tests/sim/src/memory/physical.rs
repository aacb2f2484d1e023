//! The memory that `cuMemCreate` makes, which has no address until it is mapped, and may then have several.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use cuda_sys::CUmemAllocationHandleType;

use super::Bytes;
use crate::access::Span;
use crate::state::State;
use crate::table::Status;

/// It lasts while a handle or a mapping refers to it.
pub(crate) struct Physical {
    pub device: usize,
    pub size: u64,
    /// The address of its first mapping. The race detector counts every access as made there.
    pub home: OnceLock<u64>,
    serial: u64,
    bytes: Mutex<Bytes>,
}

/// What a `CUmemGenericAllocationHandle` stands for.
pub(crate) struct PhysicalHandle {
    pub memory: Arc<Physical>,
    pub exports_as: CUmemAllocationHandleType,
    pub is_imported: bool,
}

impl Physical {
    pub fn bytes(&self) -> MutexGuard<'_, Bytes> {
        self.bytes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Names `len` bytes at `offset` in the same way whichever mapping reaches them.
    pub fn span(&self, offset: u64, len: u64) -> Span {
        let start = self.home.get().unwrap_or(&0) + offset;
        Span {
            serial: self.serial,
            start,
            end: start + len,
        }
    }
}

impl State {
    pub fn create_physical(&mut self, device: usize, size: u64) -> Status<Arc<Physical>> {
        self.charge(device, size)?;
        Ok(Arc::new(Physical {
            device,
            size,
            home: OnceLock::new(),
            serial: self.serial(),
            bytes: Mutex::new(Bytes::junk(size)),
        }))
    }

    /// Gives up one reference. The last gives the memory back to its device.
    pub fn release_physical(&mut self, memory: Arc<Physical>) {
        if let Some(memory) = Arc::into_inner(memory) {
            self.devices[memory.device].memory.subtract(memory.size);
        }
    }
}
