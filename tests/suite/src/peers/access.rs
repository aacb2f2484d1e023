//! Kernels, fills and raw calls on a peer's memory that the library did not allocate.

use cuda_driver::sys::{
    CUdeviceptr, CUmemAccess_flags as Access, CUmemAccessDesc, CUmemAllocationProp,
    CUmemAllocationType, CUmemLocation, CUmemLocationType, CUmemPoolProps, CUmemoryPool,
    CUpointer_attribute as Attribute,
};
use cuda_driver::{Context, DeviceBuffer, ErrorKind, Ready, Result, ViewMut};
use cuda_harness::{TestResult, cuda_test, skip};

use crate::common::{Gpu, HostMemory, assert_error, gpu, gpu_on, raw};

const READ: Access = Access::CU_MEM_ACCESS_FLAGS_PROT_READ;
const READ_WRITE: Access = Access::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
const PINNED: CUmemAllocationType = CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;

/// The size of a mapping.
const GRAIN: usize = 2 << 20;

#[cuda_driver::kernels(Stateful, ptx = "kernels/launches.ptx")]
unsafe extern "C" {
    safe static mut calls: u32;
}

fn location(context: &Context) -> CUmemLocation {
    CUmemLocation {
        type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
        id: context.device().ordinal() as i32,
    }
}

fn grant(context: &Context, flags: Access) -> CUmemAccessDesc {
    let location = location(context);
    CUmemAccessDesc { location, flags }
}

/// A pool that the host program owns.
struct HostPool<'a>(CUmemoryPool, &'a Gpu);

impl<'a> HostPool<'a> {
    fn new(g: &'a Gpu) -> Result<Self> {
        let properties = CUmemPoolProps {
            allocType: PINNED,
            location: location(&g.context),
            ..Default::default()
        };
        let mut pool = CUmemoryPool::default();
        // SAFETY: the output is writable.
        let create = || unsafe { raw!(cuMemPoolCreate(&mut pool, &properties)) };
        g.context.with_current(create)?;
        Ok(Self(pool, g))
    }

    /// Four elements, in the order of the first stream.
    fn allocate(&self) -> Result<CUdeviceptr> {
        let mut address = 0;
        // SAFETY: the output is writable, and the pool is alive.
        self.1.a.with_raw((), |stream, ()| unsafe {
            raw!(cuMemAllocFromPoolAsync(&mut address, 16, self.0, stream));
        })?;
        Ok(address)
    }
}

impl Drop for HostPool<'_> {
    fn drop(&mut self) {
        self.1.context.trim().unwrap();
        // SAFETY: the pool is ours, and the trim has waited for the frees.
        unsafe { raw!(cuMemPoolDestroy(self.0)) };
    }
}

/// Two mappings side by side that the host program owns, and that no device has access to yet.
struct HostMappings(CUdeviceptr, Context);

impl HostMappings {
    fn new(context: &Context) -> Result<Self> {
        let properties = CUmemAllocationProp {
            type_: PINNED,
            location: location(context),
            ..Default::default()
        };
        let (mut address, mut handle) = (0, 0);
        // SAFETY: the outputs are writable, and each mapping is within the reservation.
        context.with_current(|| unsafe {
            raw!(cuMemAddressReserve(&mut address, 2 * GRAIN, 0, 0, 0));
            for start in [address, address + GRAIN as u64] {
                raw!(cuMemCreate(&mut handle, GRAIN, &properties, 0));
                raw!(cuMemMap(start, GRAIN, 0, handle, 0));
                raw!(cuMemRelease(handle));
            }
        })?;
        Ok(Self(address, context.clone()))
    }

    fn open(&self, mapping: usize, to: &Context, flags: Access) {
        let start = self.0 + (mapping * GRAIN) as u64;
        // SAFETY: the range is one of the mappings, and there is one description.
        unsafe { raw!(cuMemSetAccess(start, GRAIN, &grant(to, flags), 1)) };
    }
}

impl Drop for HostMappings {
    fn drop(&mut self) {
        self.1.synchronize().unwrap();
        // SAFETY: the range is ours, and the tests end with work in its own context.
        unsafe {
            raw!(cuMemUnmap(self.0, 2 * GRAIN));
            raw!(cuMemAddressFree(self.0, 2 * GRAIN));
        }
    }
}

/// Two devices, of which the first has peer access to the second, or `None` if it cannot have.
fn peers() -> Result<Option<(Gpu, Gpu)>> {
    let (near, far) = (gpu_on(0)?, gpu_on(1)?);
    match near.context.enable_peer_access(&far.context) {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
        enabled => enabled.map(|()| Some((near, far))),
    }
}

#[track_caller]
fn assert_out_of_reach(near: &Gpu, mut x: ViewMut<'_, u32>) {
    for refused in [
        near.k.add(&near.a, 1, &mut x),
        near.a.fill(1, &mut x),
        near.a.with_raw(&mut x, |_, _| ()),
        (near.a.capture(|stream| near.k.add(stream, 1, &mut x))).map(drop),
    ] {
        let advice = ["device 0", "cuMemPoolSetAccess", "cuMemSetAccess", "copy"];
        assert_error(refused, ErrorKind::InvalidArgument, &advice);
    }
}

#[cuda_test(two_devices)]
fn a_peers_wrapped_pool_memory_is_refused_until_its_owner_gives_access() -> TestResult {
    let Some((near, far)) = peers()? else {
        return skip("the devices are not peers");
    };
    let pool = HostPool::new(&far)?;
    // SAFETY: the allocation is new, and is only used through the buffer.
    let mut x = unsafe { DeviceBuffer::<u32>::from_raw(&far.a, pool.allocate()?, 4)? };
    near.a.copy(&[1, 2, 3, 4], &mut x)?;
    assert_out_of_reach(&near, x.as_view_mut());
    // SAFETY: the pool is alive, and there is one description.
    unsafe {
        raw!(cuMemPoolSetAccess(
            pool.0,
            &grant(&near.context, READ_WRITE),
            1
        ))
    };
    near.k.add(&near.a, 10, &mut x)?;
    near.b.fill(7, &mut x.slice_mut(3..))?;
    assert_eq!(far.a.download(&x)?, [11, 12, 13, 7]);
    Ok(())
}

#[cuda_test(two_devices)]
fn each_mapping_of_a_peer_is_used_only_as_far_as_its_owner_allows() -> TestResult {
    let Some((near, far)) = peers()? else {
        return skip("the devices are not peers");
    };
    let (mappings, mut out) = (HostMappings::new(&far.context)?, near.a.zeros::<u32>(4)?);
    (0..2).for_each(|mapping| mappings.open(mapping, &far.context, READ_WRITE));
    // SAFETY: the mappings outlive the view, which has two elements in each.
    let mut x = unsafe { ViewMut::<u32>::borrow_raw(&far.a, mappings.0 + GRAIN as u64 - 8, 4)? };
    near.a.copy(&[1, 2, 3, 4], &mut x)?;
    far.context.synchronize()?;
    assert_out_of_reach(&near, x.slice_mut(..2));

    mappings.open(0, &near.context, READ_WRITE);
    near.k.add(&near.a, 10, &mut x.slice_mut(..2))?;
    assert_out_of_reach(&near, x.as_view_mut());
    let mut read = |x: &ViewMut<'_, u32>| near.k.slow_copy(&near.a, 0, x, &mut out);
    assert_error(read(&x), ErrorKind::InvalidArgument, &["not read"]);

    mappings.open(1, &near.context, READ);
    read(&x)?;
    assert_out_of_reach(&near, x.as_view_mut());
    assert_eq!(far.a.download(&out)?, [11, 12, 3, 4]);
    Ok(())
}

#[cuda_test(two_devices)]
fn peer_access_covers_wrapped_plain_memory_and_variables() -> TestResult {
    let Some((near, far)) = peers()? else {
        return skip("the devices are not peers");
    };
    let (memory, module) = (
        HostMemory::new(&far.context, 4)?,
        Stateful::load(&far.context)?,
    );
    // SAFETY: the memory outlives the buffer, which is closed.
    let plain = unsafe { DeviceBuffer::<u32>::wrap(Ready::Now(&far.context), memory.0, 1, drop)? };
    for mut x in [module.calls()?, plain] {
        near.a.fill(1, &mut x)?;
        near.k.add(&near.b, 10, &mut x)?;
        assert_eq!(far.a.download(&x)?, [11]);
    }
    Ok(far.context.flush()?)
}

/// What the check of a peer's memory relies on, as far as one GPU can show it.
#[cuda_test]
fn the_driver_reports_the_rights_and_the_extent_of_each_mapping() -> TestResult {
    let g = gpu()?;
    let ask = |attribute, address| {
        let mut answer = 0u64;
        // SAFETY: none of the attributes is wider than the answer.
        g.context.with_current(|| unsafe {
            raw!(cuPointerGetAttribute(
                (&raw mut answer).cast(),
                attribute,
                address
            ));
            answer
        })
    };
    let describe = |address| -> Result<_> {
        let start = ask(Attribute::CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, address)?;
        let end = start + ask(Attribute::CU_POINTER_ATTRIBUTE_MAPPING_SIZE, address)?;
        Ok((
            ask(Attribute::CU_POINTER_ATTRIBUTE_ACCESS_FLAGS, address)?,
            start..end,
        ))
    };
    let mappings = HostMappings::new(&g.context)?;
    mappings.open(0, &g.context, READ_WRITE);
    mappings.open(1, &g.context, READ);
    let [first, seam, end] = [0, GRAIN, 2 * GRAIN].map(|offset| mappings.0 + offset as u64);
    assert_eq!(describe(first + 4)?, (3, first..seam));
    assert_eq!(describe(seam + 4)?, (1, seam..end));

    let (plain, module) = (HostMemory::new(&g.context, 4)?, Stateful::load(&g.context)?);
    let pooled = g.a.uninit::<u32>(1)?;
    for address in [plain.0, pooled.as_raw(), module.calls()?.as_raw()] {
        let (rights, mapping) = describe(address)?;
        assert!(
            rights == 3 && mapping.contains(&address),
            "{rights} {mapping:x?}"
        );
    }
    Ok(())
}
