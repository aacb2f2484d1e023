//! A range of addresses that is given memory as it is needed, so that it grows and stays in one piece.

use std::sync::{Arc, Weak};

use super::heap::Heap;
use super::pool::{location, read_write};
use crate::context::{Context, Layer, Service};
use crate::device::Device;
use crate::error::Result;
use crate::order::{self, Backing, Uses};
use crate::runtime::failure::log_failure;
use crate::runtime::locks::{Mutex, rank};
use crate::runtime::table::call;
use crate::sys::{self, CUdevice_attribute, CUdeviceptr};

/// It must be dropped where the driver may be called and may block, with no work left on it.
pub(super) struct Growable {
    context: Context,
    pub(super) address: CUdeviceptr,
    pub(super) reserved: usize,
    granularity: usize,
    /// The sizes of the mappings, from the start.
    mappings: Mutex<Vec<usize>, { rank::DRIVER_OBJECT }>,
}

/// Peer access does not cover memory that is mapped by hand, so each range is opened to each peer.
#[derive(Default)]
struct Sharing {
    peers: Vec<Device>,
    growables: Vec<Weak<Growable>>,
}

impl Service for Mutex<Sharing, { rank::LIST }> {}

fn sharing(context: &Context) -> &Mutex<Sharing, { rank::LIST }> {
    context.service(Layer::Mappings, Mutex::default)
}

/// Opens the context's ranges, present and future, to kernels on `peer`.
pub(super) fn open_to(context: &Context, peer: Device) -> Result<()> {
    let mut sharing = sharing(context).lock();
    if !sharing.peers.contains(&peer) {
        sharing.peers.push(peer);
    }
    let growables: Vec<_> = sharing.growables.iter().filter_map(Weak::upgrade).collect();
    drop(sharing);
    growables
        .iter()
        .try_for_each(|growable| growable.grant(peer))
}

impl Growable {
    /// Reserves at least `bytes` of addresses. `None` if the device cannot do that.
    pub(super) fn reserve(context: &Context, bytes: usize) -> Result<Option<Arc<Self>>> {
        let device = context.device();
        if device.attribute(
            CUdevice_attribute::CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
        )? == 0
        {
            return Ok(None);
        }
        let _current = context.make_current_relaxed()?;
        let (mut granularity, mut address) = (0, 0);
        let minimum = sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        // SAFETY: `granularity` is writable.
        unsafe {
            call!(cuMemGetAllocationGranularity(
                &mut granularity,
                &properties(device),
                minimum
            ))
        }?;
        let reserved = bytes.next_multiple_of(granularity);
        // SAFETY: `address` is writable, and the size is a multiple of the granularity, and so of the page size.
        match unsafe {
            call!(cuMemAddressReserve(
                &mut address,
                reserved,
                granularity,
                0,
                0
            ))
        } {
            Err(error) if error.is_out_of_memory() => return Ok(None),
            reserved => reserved?,
        }
        let growable = Arc::new(Self {
            context: context.clone(),
            address,
            reserved,
            granularity,
            mappings: Mutex::default(),
        });
        let mut sharing = sharing(context).lock();
        sharing.growables.retain(|known| known.strong_count() > 0);
        sharing.growables.push(Arc::downgrade(&growable));
        Ok(Some(growable))
    }

    pub(super) fn mapped(&self) -> usize {
        self.mappings.lock().iter().sum()
    }

    /// Makes sure that the first `bytes`, which are within the reservation, have memory.
    pub(super) fn grow_to(&self, bytes: usize) -> Result<()> {
        let mut mappings = self.mappings.lock();
        let mapped: usize = mappings.iter().sum();
        if bytes <= mapped {
            return Ok(());
        }
        let _current = self.context.make_current_relaxed()?;
        let (heap, device) = (Heap::device(&self.context), self.context.device());
        let (start, size) = (
            self.address + mapped as u64,
            (bytes - mapped).next_multiple_of(self.granularity),
        );
        let access: Vec<_> = sharing(&self.context)
            .lock()
            .peers
            .iter()
            .chain([&device])
            .copied()
            .map(read_write)
            .collect();
        let mut handle = 0;
        // SAFETY: the range is reserved, aligned and not mapped yet. The mapping keeps the memory after its handle goes.
        unsafe {
            call!(cuMemCreate(&mut handle, size, &properties(device), 0))?;
            let mapped = call!(cuMemMap(start, size, 0, handle, 0));
            log_failure("device memory", call!(cuMemRelease(handle)));
            mapped?;
            call!(cuMemSetAccess(start, size, access.as_ptr(), access.len()))
                .inspect_err(|_| log_failure("device memory", call!(cuMemUnmap(start, size))))?;
        }
        mappings.push(size);
        heap.stock().add_in_use(size);
        Ok(())
    }

    /// Lets kernels on `peer` use what is mapped so far.
    fn grant(&self, peer: Device) -> Result<()> {
        match self.mapped() {
            0 => Ok(()),
            // SAFETY: the range is mapped, and there is one description.
            mapped => unsafe { call!(cuMemSetAccess(self.address, mapped, &read_write(peer), 1)) },
        }
    }
}

impl Backing for Arc<Growable> {
    fn release(self: Box<Self>, context: &Context, uses: Uses) {
        order::after(context, uses, move || drop(self));
    }

    fn is_open_to_peers(&self) -> bool {
        true
    }
}

impl Drop for Growable {
    fn drop(&mut self) {
        let (context, mut start) = (self.context.raw(), self.address);
        let mapped = self.mapped();
        Heap::device(&self.context).stock().in_use -= mapped;
        let unmapped = self.mappings.get_mut().iter().try_for_each(|&size| {
            // SAFETY: this is one of our mappings, and the resource held us until its work had finished.
            context.release(|| unsafe { call!(cuMemUnmap(start, size)) })?;
            start += size as u64;
            Ok(())
        });
        let free = |()| {
            // SAFETY: the reservation is ours, and nothing is mapped in it.
            context.release(|| unsafe { call!(cuMemAddressFree(self.address, self.reserved)) })
        };
        log_failure("device memory", unmapped.and_then(free));
    }
}

fn properties(device: Device) -> sys::CUmemAllocationProp {
    sys::CUmemAllocationProp {
        type_: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
        location: location(device),
        ..Default::default()
    }
}
