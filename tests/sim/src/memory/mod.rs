//! Device and pinned memory.

mod bytes;
mod physical;
mod pool;
mod space;

use cuda_sys::{CUcontext, CUresult};

pub(crate) use bytes::{Bytes, allocate_pinned, host_pointer};
pub(crate) use physical::{Physical, PhysicalHandle};
pub(crate) use pool::Pool;
pub(crate) use space::{AddressSpace, BadAccess, Kind, Region, View};

use crate::FindingKind;
use crate::past::Past;
use crate::state::State;
use crate::table::{Refusal, Status, require};

impl State {
    pub fn free_memory(&self, device: usize) -> u64 {
        self.config.device_memory - self.devices[device].memory.current
    }

    /// Takes `bytes` of the device's memory, from what its pools are keeping idle if need be.
    pub fn charge(&mut self, device: usize, bytes: u64) -> Status {
        if bytes > self.free_memory(device) {
            for pool in self.pools.handles(|pool| pool.device == Some(device)) {
                self.trim(pool, 0, &Past::default());
            }
        }
        require(
            bytes <= self.free_memory(device),
            CUresult::CUDA_ERROR_OUT_OF_MEMORY,
        )?;
        self.devices[device].memory.add(bytes);
        Ok(())
    }

    pub fn check_pinnable(&self, bytes: u64) -> Status {
        require(
            bytes <= self.config.pinned_memory - self.pinned.current,
            CUresult::CUDA_ERROR_OUT_OF_MEMORY,
        )
    }

    /// Allocates device memory that is usable at once and ends with `context`.
    pub fn allocate(&mut self, context: CUcontext, kind: Kind, size: u64) -> Status<u64> {
        let device = self.contexts[context].device;
        if kind == Kind::Plain {
            self.charge(device, size)?;
        }
        let start = self.memory.reserve(size, 512)?;
        let mut region = Region::new(kind, start, size, device, self.serial());
        region.context = Some(context);
        region.devices |= self.contexts[context].peers;
        self.memory.insert(region);
        Ok(start)
    }

    /// Removes the region at `start` and gives back what it was taking.
    pub fn discard(&mut self, start: u64) {
        let Some(region) = self.memory.remove(start) else {
            return;
        };
        match region.kind {
            Kind::Plain if region.held.is_some() => {
                self.devices[region.device].memory.subtract(region.capacity);
            }
            Kind::Registered | Kind::Pinned => self.pinned.subtract(region.capacity),
            Kind::Plain | Kind::Pool(_) | Kind::Module | Kind::Mapped => {}
        }
        if let Some(physical) = region.physical {
            self.release_physical(physical);
        }
    }

    /// The allocation that begins at `start`, if it is of a kind that the current call can free.
    pub fn freeable(&mut self, start: u64, wanted: fn(Kind) -> bool) -> Status<&Region> {
        let fits =
            |region: &Region| region.start == start && region.held.is_some() && wanted(region.kind);
        if !self.memory.region(start).is_some_and(fits) {
            let message = format!(
                "{}: {start:#x} is no allocation that it can free",
                self.call
            );
            self.report(FindingKind::FreedMemory, message);
        }
        let region = self.memory.region(start).filter(|region| fits(region));
        Ok(region.ok_or(CUresult::CUDA_ERROR_INVALID_VALUE)?)
    }

    /// Refuses the current call for naming memory that it cannot use.
    pub fn refuse_access(&mut self, bad: &BadAccess) -> Refusal {
        self.report(bad.kind, format!("{}: {bad}", self.call));
        CUresult::CUDA_ERROR_INVALID_VALUE.into()
    }
}
