//! The unified address space: what lies at each address, and checked access to it.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use cuda_sys::{CUcontext, CUmemoryPool, CUresult};

use super::Physical;
use super::bytes::{Bytes, free_pinned, host_pointer, repeat};
use crate::FindingKind;
use crate::access::{Accesses, Span};
use crate::past::OpId;
use crate::table::Status;

/// Device addresses lie where no process has host memory, so the host faults if it follows one.
const DEVICE: Range<u64> = 0x0100_0000_0000_0000..0x0200_0000_0000_0000;
/// Unused addresses after each allocation, so that an overrun does not land in the next one.
const GUARD: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Plain,
    Pool(CUmemoryPool),
    Mapped,
    /// A module's variable, or the byte that stands for its code.
    Module,
    Pinned,
    Registered,
}

/// A range of addresses. With stream-ordered allocation the host is ahead of the device, so each
/// has its own idea of how much of the range is allocated.
pub(crate) struct Region {
    pub kind: Kind,
    pub start: u64,
    pub capacity: u64,
    /// The allocation's size from the call that allocates it to the call that frees it.
    pub held: Option<u64>,
    /// Its size from when the allocation runs to when the free runs.
    pub live: Option<u64>,
    /// The queued free that the region ends with, once its pool has let it go.
    pub last_free: Option<OpId>,
    /// Changes each time that an allocation runs.
    pub serial: u64,
    pub device: usize,
    pub context: Option<CUcontext>,
    /// The devices whose kernels can reach it, one bit each, and those of them that cannot write.
    pub devices: u64,
    pub read_only: u64,
    /// Unused for host memory and mappings.
    pub bytes: Bytes,
    /// What a mapping leads to.
    pub physical: Option<Arc<Physical>>,
}

impl Region {
    pub fn new(kind: Kind, start: u64, size: u64, device: usize, serial: u64) -> Self {
        Self {
            kind,
            start,
            capacity: size,
            held: Some(size),
            live: Some(size),
            last_free: None,
            serial,
            device,
            context: None,
            devices: 1 << device,
            read_only: 0,
            bytes: Bytes::junk(size),
            physical: None,
        }
    }

    /// A mapping of `physical` at `start`, which no device may use yet.
    ///
    /// All mappings have one serial, so work that an unmap has overtaken is reported even if its addresses have
    /// been mapped again by the time that it runs.
    pub fn mapping(start: u64, physical: Arc<Physical>) -> Self {
        physical.home.get_or_init(|| start);
        let region = Self::new(Kind::Mapped, start, physical.size, physical.device, 0);
        Self {
            devices: 0,
            physical: Some(physical),
            ..region
        }
    }

    pub fn is_host(&self) -> bool {
        !AddressSpace::is_device(self.start)
    }

    /// Whether work on one of `devices`, one bit each, may read it, or if `write`, write it.
    pub fn allows(&self, devices: u64, write: bool) -> bool {
        self.devices & devices & !(if write { self.read_only } else { 0 }) != 0
    }

    pub fn span(&self) -> Span {
        Span {
            serial: self.serial,
            start: self.start,
            end: self.start + self.capacity,
        }
    }
}

#[derive(Debug)]
pub(crate) struct BadAccess {
    pub kind: FindingKind,
    address: u64,
    problem: &'static str,
}

impl BadAccess {
    fn new(kind: FindingKind, address: u64, problem: &'static str) -> Self {
        Self {
            kind,
            address,
            problem,
        }
    }

    pub fn freed(address: u64) -> Self {
        Self::new(
            FindingKind::FreedMemory,
            address,
            "has been freed, or is not allocated yet",
        )
    }

    fn denied(address: u64) -> Self {
        let problem = "is in memory that this device has not been given such access to";
        Self::new(FindingKind::OutOfBounds, address, problem)
    }

    fn outside(address: u64) -> Self {
        Self::new(
            FindingKind::OutOfBounds,
            address,
            "is outside every allocation",
        )
    }
}

impl fmt::Display for BadAccess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "address {:#x} {}", self.address, self.problem)
    }
}

#[derive(Default)]
pub(crate) struct AddressSpace {
    regions: BTreeMap<u64, Region>,
    /// How many device addresses have been handed out.
    used: u64,
    /// The regions removed last, to tell a use after free from a wild pointer.
    removed: std::collections::VecDeque<Range<u64>>,
    /// Changes whenever queued work may have written host memory.
    host_epoch: u64,
}

impl AddressSpace {
    pub fn is_device(address: u64) -> bool {
        DEVICE.contains(&address)
    }

    /// Device addresses that have never been used.
    pub fn reserve(&mut self, size: u64, align: u64) -> Status<u64> {
        let start = (DEVICE.start + self.used).checked_next_multiple_of(align);
        let range = start.and_then(|start| Some(start..start.checked_add(size)?));
        let range = range.filter(|range| range.end < DEVICE.end);
        let range = range.ok_or(CUresult::CUDA_ERROR_OUT_OF_MEMORY)?;
        self.used = range.end + GUARD - DEVICE.start;
        Ok(range.start)
    }

    pub fn insert(&mut self, region: Region) {
        self.regions.insert(region.start, region);
    }

    pub fn remove(&mut self, start: u64) -> Option<Region> {
        let region = self.regions.remove(&start)?;
        if region.is_host() && region.kind != Kind::Registered {
            // SAFETY: it is from `allocate_pinned`. Its region is gone, so it is freed once and no queued work reaches it.
            unsafe { free_pinned(start, region.capacity) };
        }
        self.removed.truncate(1023);
        self.removed.push_front(start..start + region.capacity);
        Some(region)
    }

    pub fn regions(&self) -> impl Iterator<Item = &Region> {
        self.regions.values()
    }

    pub fn regions_mut(&mut self) -> impl Iterator<Item = &mut Region> {
        self.regions.values_mut()
    }

    pub fn region(&self, address: u64) -> Option<&Region> {
        let (_, region) = self.regions.range(..=address).next_back()?;
        (address - region.start < region.capacity).then_some(region)
    }

    pub fn region_mut(&mut self, address: u64) -> Option<&mut Region> {
        let (_, region) = self.regions.range_mut(..=address).next_back()?;
        (address - region.start < region.capacity).then_some(region)
    }

    pub fn overlaps(&self, range: Range<u64>) -> bool {
        let last = self.regions.range(..range.end).next_back();
        last.is_some_and(|(start, region)| start + region.capacity > range.start)
    }

    pub fn host_epoch(&self) -> u64 {
        self.host_epoch
    }

    pub fn host_may_change(&mut self) {
        self.host_epoch += 1;
    }

    /// Checks that the host holds `len` bytes at `address`, in one allocation or adjacent mappings.
    pub fn check_held(&self, address: u64, len: u64) -> Result<(), BadAccess> {
        let (mut at, end) = (address, address.saturating_add(len));
        while at < end {
            let region = self.region(at).ok_or_else(|| self.missing(at))?;
            at = region.start + region.held.ok_or(BadAccess::freed(at))?;
            if at < end && region.kind != Kind::Mapped {
                return Err(BadAccess::outside(at));
            }
        }
        Ok(())
    }

    /// Checks that an ordinary copy on `device` reaches a range that the host holds. It finds its way to any
    /// context's memory, but pool and mapped memory belong to no context, and need access as they do for a kernel.
    pub fn check_copyable(
        &self,
        range: Range<u64>,
        device: usize,
        write: bool,
    ) -> Result<(), BadAccess> {
        let mut at = range.start;
        while let Some(region) = self.region(at).filter(|_| at < range.end) {
            if region.context.is_none() && !region.allows(1 << device, write) {
                return Err(BadAccess::denied(at));
            }
            at = region.start + region.capacity;
        }
        Ok(())
    }

    fn missing(&self, address: u64) -> BadAccess {
        if self.removed.iter().any(|range| range.contains(&address)) {
            BadAccess::freed(address)
        } else {
            BadAccess::outside(address)
        }
    }
}

/// Memory as one running operation sees it. Accesses are checked and logged.
pub(crate) struct View<'a> {
    pub space: &'a mut AddressSpace,
    pub accesses: &'a mut Accesses,
    /// The devices whose rights it has, one bit each.
    pub devices: u64,
}

impl View<'_> {
    pub fn read(&mut self, address: u64, into: &mut [u8]) -> Result<(), BadAccess> {
        self.visit(address, into.len(), false, |place, part| match place {
            Place::Host(bytes) => into[part].copy_from_slice(bytes),
            Place::Device(bytes, offset) => bytes.read(offset, &mut into[part]),
        })
    }

    pub fn write(&mut self, address: u64, from: &[u8]) -> Result<(), BadAccess> {
        self.visit(address, from.len(), true, |place, part| match place {
            Place::Host(bytes) => bytes.copy_from_slice(&from[part]),
            Place::Device(bytes, offset) => bytes.write(offset, &from[part]),
        })
    }

    /// Sets the byte at each address `a` of the range to `pattern[a % 4]`.
    pub fn fill(&mut self, address: u64, len: usize, pattern: [u8; 4]) -> Result<(), BadAccess> {
        self.visit(address, len, true, |place, part| match place {
            Place::Host(bytes) => repeat(bytes, pattern, address as usize + part.start),
            Place::Device(bytes, offset) => bytes.fill(offset, part.len(), pattern),
        })
    }

    /// Hands `act` each region's share of a range, and which part of the range that is.
    fn visit(
        &mut self,
        address: u64,
        len: usize,
        write: bool,
        mut act: impl FnMut(Place<'_>, Range<usize>),
    ) -> Result<(), BadAccess> {
        let mut done = 0;
        while done < len {
            let at = address + done as u64;
            let Some(region) = self.space.region_mut(at) else {
                return Err(self.space.missing(at));
            };
            let offset = at - region.start;
            let room = region
                .live
                .ok_or(BadAccess::freed(at))?
                .saturating_sub(offset);
            let size = room.min((len - done) as u64) as usize;
            if size == 0 {
                return Err(BadAccess::outside(at));
            }
            if !region.allows(self.devices, write) {
                return Err(BadAccess::denied(at));
            }
            let span = Span {
                serial: region.serial,
                start: at,
                end: at + size as u64,
            };
            // Even a write only reads a mapping. What it changes is the memory behind it.
            self.accesses.add(span, write && region.physical.is_none());
            if let Some(physical) = &region.physical {
                self.accesses.add(physical.span(offset, size as u64), write);
                act(
                    Place::Device(&mut physical.bytes(), offset),
                    done..done + size,
                );
            } else if region.is_host() {
                // SAFETY: pinned memory stays allocated while it has a region, and the range is
                // inside it. The caller of the driver must leave it alone while work uses it.
                let bytes = unsafe { std::slice::from_raw_parts_mut(host_pointer(at), size) };
                act(Place::Host(bytes), done..done + size);
                self.space.host_epoch += u64::from(write);
            } else {
                act(Place::Device(&mut region.bytes, offset), done..done + size);
            }
            done += size;
        }
        Ok(())
    }
}

enum Place<'a> {
    Host(&'a mut [u8]),
    Device(&'a mut Bytes, u64),
}
