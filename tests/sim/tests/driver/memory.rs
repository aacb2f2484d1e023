//! Allocation, copies, pools and mappings.

use cuda_sim::FindingKind::{FreedMemory, OutOfBounds};
use cuda_sys::*;

use crate::machine::*;

const MIB: usize = 1 << 20;

fn location(id: i32) -> CUmemLocation {
    CUmemLocation {
        type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
        id,
    }
}

fn writable_from(device: i32) -> CUmemAccessDesc {
    CUmemAccessDesc {
        location: location(device),
        flags: CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
    }
}

fn keeping_pool() -> CUmemoryPool {
    keeping_pool_at(location(0))
}

fn keeping_pool_at(location: CUmemLocation) -> CUmemoryPool {
    let allocation = CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
    let properties = CUmemPoolProps {
        allocType: allocation,
        location,
        ..Default::default()
    };
    let (pool, mut all) = (get!(cuMemPoolCreate(&properties)), u64::MAX);
    let threshold = CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
    check!(cuMemPoolSetAttribute(
        pool,
        threshold,
        (&raw mut all).cast()
    ));
    pool
}

fn reserved(pool: CUmemoryPool) -> usize {
    let (attribute, mut bytes) = (
        CUmemPool_attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT,
        0_usize,
    );
    check!(cuMemPoolGetAttribute(
        pool,
        attribute,
        (&raw mut bytes).cast()
    ));
    bytes
}

#[test]
fn empty_and_oversized_allocations_answer_as_the_driver_does() {
    let m = Machine::new();
    let mut address = 1;
    check!(cuMemAlloc_v2(&raw mut address, 0), CUDA_ERROR_INVALID_VALUE);
    check!(cuMemAllocAsync(&raw mut address, 0, m.a));
    assert_eq!(address, 0);
    for size in [1 << 40, usize::MAX] {
        check!(
            cuMemAllocAsync(&raw mut address, size, m.a),
            CUDA_ERROR_OUT_OF_MEMORY
        );
        check!(
            cuMemAlloc_v2(&raw mut address, size),
            CUDA_ERROR_OUT_OF_MEMORY
        );
        check!(
            cuMemHostAlloc(&mut std::ptr::null_mut(), size, 0),
            CUDA_ERROR_OUT_OF_MEMORY
        );
    }
}

#[test]
fn huge_allocation_holds_junk_and_can_be_filled() {
    let m = Machine::new();
    let start = get!(cuMemAllocAsync(70 << 30, m.a));
    check!(cuMemsetD16Async(start + 2, 0x1234, 1 << 30, m.a));
    assert_eq!(download(m.a, start), [0x1234_beef, 0x1234_1234]);
    assert_eq!(
        download(m.a, start + (2 << 30) - 4),
        [0x1234_1234, 0xdead_1234]
    );
    assert_eq!(cuda_sim::device_memory(0).peak, (70 << 30) + 512);
}

#[test]
fn calls_block_behind_a_kernel_as_the_driver_does() {
    let m = Machine::new();
    let (buffer, mut bytes) = (get!(cuMemAlloc_v2(16 * MIB)), vec![0_u8; 16 * MIB]);
    let pageable = bytes.as_mut_ptr().cast();
    let (host, module) = (pinned(4096), get!(cuModuleLoadData(PTX.as_ptr().cast())));
    let waits = |call: &dyn Fn()| {
        m.spin(m.a, 100);
        let waited = blocks(call);
        check!(cuCtxSynchronize());
        waited
    };
    assert!(!waits(&|| check!(cuMemcpyHtoDAsync_v2(
        buffer, pageable, MIB, m.a
    ))));
    assert!(waits(&|| check!(cuMemcpyHtoDAsync_v2(
        buffer,
        pageable,
        16 * MIB,
        m.a
    ))));
    assert!(waits(&|| check!(cuMemcpyDtoHAsync_v2(
        pageable, buffer, 4096, m.a
    ))));
    check!(cuMemHostRegister_v2(pageable, MIB, 0));
    assert!(!waits(&|| check!(cuMemcpyDtoHAsync_v2(
        pageable, buffer, 4096, m.a
    ))));
    check!(cuMemHostUnregister(pageable));
    assert!(!waits(&|| check!(cuMemAlloc_v2(&mut 0, 64))));
    assert!(waits(&|| check!(cuMemFree_v2(buffer))));
    assert!(waits(&|| check!(cuMemFreeHost(host))));
    assert!(waits(&|| check!(cuModuleLoadData(
        &mut CUmodule::default(),
        PTX.as_ptr().cast()
    ))));
    assert!(waits(&|| check!(cuModuleUnload(module))));
    assert_eq!(findings(), []);
}

#[test]
fn pageable_upload_takes_its_bytes_at_once_and_pinned_download_comes_late() {
    let m = Machine::new();
    let mut word = 7_u32;
    let host = &raw mut word;
    check!(cuMemcpyHtoDAsync_v2(m.x, host.cast(), 4, m.a));
    // SAFETY: `word` is alive, and the upload has returned.
    unsafe { host.write(0) };
    check!(cuMemHostRegister_v2(host.cast(), 4, 0));
    check!(
        cuMemHostRegister_v2(host.cast(), 2, 0),
        CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
    );
    check!(cuMemcpyDtoHAsync_v2(host.cast(), m.x, 4, m.a));
    // SAFETY: `word` is alive, and no work is running.
    assert_eq!(unsafe { host.read() }, 0);
    check!(cuStreamSynchronize(m.a));
    check!(cuMemHostUnregister(host.cast()));
    assert_eq!(word, 7);
}

#[test]
fn pageable_upload_that_is_not_staged_takes_its_bytes_when_it_runs() {
    let m = Machine::with(|config| config.stages_pageable = false);
    let mut word = 7_u32;
    let host = &raw mut word;
    check!(cuMemcpyHtoDAsync_v2(m.x, host.cast(), 4, m.a));
    // SAFETY: `word` is alive, and no work is running.
    unsafe { host.write(8) };
    assert_eq!(download(m.a, m.x), [8]);
}

#[test]
fn pitched_copy_moves_a_rectangle() {
    let m = Machine::new();
    let rows = [[1_u32, 2, 3], [4, 5, 6], [7, 8, 9]];
    fill(m.a, m.x, 0, 8);
    let plan = CUDA_MEMCPY2D {
        srcMemoryType: CUmemorytype::CU_MEMORYTYPE_HOST,
        srcHost: rows.as_ptr().cast(),
        srcXInBytes: 4,
        srcY: 1,
        srcPitch: 12,
        dstMemoryType: CUmemorytype::CU_MEMORYTYPE_UNIFIED,
        dstDevice: m.x,
        dstPitch: 16,
        WidthInBytes: 8,
        Height: 2,
        ..Default::default()
    };
    check!(cuMemcpy2DAsync_v2(&plan, m.a));
    assert_eq!(download(m.a, m.x), [5, 6, 0, 0, 8, 9, 0, 0]);
    let narrow = CUDA_MEMCPY2D {
        dstPitch: 4,
        ..plan
    };
    check!(cuMemcpy2DAsync_v2(&narrow, m.a), CUDA_ERROR_INVALID_VALUE);
}

#[test]
fn overruns_and_freed_memory_are_reported() {
    let m = Machine::new();
    check!(cuMemsetD8Async(m.x, 0, 257, m.a), CUDA_ERROR_INVALID_VALUE);
    check!(cuMemFree_v2(m.y));
    check!(
        cuMemcpyDtoDAsync_v2(m.x, m.y, 4, m.a),
        CUDA_ERROR_INVALID_VALUE
    );
    check!(cuMemFree_v2(m.y), CUDA_ERROR_INVALID_VALUE);
    assert_eq!(findings(), [OutOfBounds, FreedMemory, FreedMemory]);

    let small = get!(cuMemAllocAsync(12, m.a));
    m.increment(m.a, m.x, small, 4);
    assert_eq!(findings(), [OutOfBounds]);
}

#[test]
fn pool_reuses_a_block_once_its_free_is_sure_to_come_first() {
    let m = Machine::new();
    let pool = keeping_pool();
    let cycle = |stream| {
        let block: u64 = get!(cuMemAllocFromPoolAsync(MIB, pool, stream));
        assert_eq!(
            cu!(cuMemsetD8Async(block, 1, MIB, stream)),
            CUresult::CUDA_SUCCESS
        );
        check!(cuMemFreeAsync(block, stream));
        block
    };
    let first = cycle(m.a);
    assert_eq!(cycle(m.a), first);
    assert_ne!(cycle(m.b), first);
    let third = get!(cuStreamCreate(1));
    order(m.a, third);
    assert_eq!(cycle(third), first);
    assert_eq!(findings(), []);
    let recycled = get!(cuMemAllocFromPoolAsync(MIB, pool, m.a));
    assert_eq!(
        (download(m.a, recycled), reserved(pool)),
        ([0xdead_beef], 2 * MIB)
    );
    check!(cuCtxSynchronize());
    check!(cuMemPoolTrimTo(pool, 0));
    assert_eq!(reserved(pool), MIB);
    check!(cuMemPoolDestroy(pool));
    check!(cuMemFreeAsync(recycled, m.a));
    assert_eq!(
        (findings(), cuda_sim::device_memory(0).current),
        (vec![], 512)
    );
}

#[test]
fn idle_pool_memory_serves_other_sizes_and_other_allocators() {
    let m = Machine::with(|config| config.device_memory = 10 << 20);
    let pool = keeping_pool();
    for size in [6 * MIB, 5 * MIB, MIB] {
        let block = get!(cuMemAllocFromPoolAsync(size, pool, m.a));
        fill(m.a, block, 0, 1);
        check!(cuMemFreeAsync(block, m.a));
    }
    check!(cuStreamSynchronize(m.a));
    assert_eq!(reserved(pool), 6 * MIB);
    check!(cuMemAlloc_v2(&mut 0, 6 * MIB));
    assert_eq!((reserved(pool), findings()), (0, vec![]));
}

#[test]
fn freed_pool_memory_reaches_others_after_a_synchronise_and_not_after_a_query() {
    let m = Machine::with(|config| config.device_memory = 10 << 20);
    let pool = keeping_pool();
    let block = get!(cuMemAllocFromPoolAsync(6 * MIB, pool, m.a));
    check!(cuMemFreeAsync(block, m.a));
    let freed = record(m.a);
    cuda_sim::finish();
    check!(cuEventQuery(freed));
    check!(cuMemPoolTrimTo(pool, 0));
    check!(cuMemAlloc_v2(&mut 0, 6 * MIB), CUDA_ERROR_OUT_OF_MEMORY);
    check!(cuEventSynchronize(freed));
    check!(cuMemAlloc_v2(&mut 0, 6 * MIB));
}

#[test]
fn a_pool_of_pinned_memory_is_given_back_with_no_stall_unlike_other_memory() {
    let m = Machine::new();
    let pool = keeping_pool_at(CUmemLocation {
        type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_HOST_NUMA,
        id: 0,
    });
    let block = get!(cuMemAllocFromPoolAsync(MIB, pool, m.a));
    let host = std::ptr::with_exposed_provenance_mut::<u32>(block as usize);
    fill(m.a, m.x, 7, 1);
    check!(
        cuMemcpyDtoHAsync_v2(host.cast(), m.x, 4, m.a),
        CUDA_ERROR_INVALID_VALUE
    );
    assert_eq!(findings(), [OutOfBounds]);
    check!(cuMemPoolSetAccess(pool, &writable_from(0), 1));
    check!(cuMemcpyDtoHAsync_v2(host.cast(), m.x, 4, m.a));
    check!(cuStreamSynchronize(m.a));
    // SAFETY: the block is host memory, and the copy has finished.
    assert_eq!(unsafe { *host }, 7);

    m.spin(m.b, 100);
    check!(cuMemFree_v2(block));
    assert_eq!(cuda_sim::pinned_memory().current, MIB as u64);
    check!(cuMemPoolTrimTo(pool, 0));
    assert_eq!(
        (cuda_sim::pinned_memory().current, cuda_sim::counts().stalls),
        (0, 0)
    );
    check!(cuMemFreeHost(pinned(4)));
    assert_eq!(cuda_sim::counts().stalls, 1);
}

#[test]
fn either_allocator_frees_the_other_s_memory() {
    let m = Machine::new();
    let pooled = get!(cuMemAllocAsync(128, m.a));
    check!(cuStreamSynchronize(m.a));
    check!(cuMemFree_v2(pooled));
    check!(cuMemFreeAsync(m.x, m.a));
    check!(cuStreamSynchronize(m.a));
    assert_eq!(
        (findings(), cuda_sim::device_memory(0).current),
        (vec![], 256)
    );
}

#[test]
fn kernels_reach_another_contexts_memory_only_with_access_but_copies_always_do() {
    for enabled in [true, false] {
        let m = Machine::with(|config| config.devices = 2);
        let peer = get!(cuDevicePrimaryCtxRetain(1));
        check!(cuCtxPushCurrent_v2(peer));
        let remote = get!(cuMemAlloc_v2(4));
        check!(cuCtxPopCurrent_v2(std::ptr::null_mut()));
        fill(m.a, m.x, 1, 1);
        check!(cuMemcpyPeerAsync(remote, peer, m.x, m.context, 4, m.a));
        assert_eq!(download(m.a, remote), [1]);
        if enabled {
            check!(cuCtxEnablePeerAccess(peer, 0));
            check!(
                cuCtxEnablePeerAccess(peer, 0),
                CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED
            );
        }
        m.increment(m.a, m.x, remote, 1);
        assert_eq!(findings().is_empty(), enabled);
    }
}

#[test]
fn only_peer_copies_reach_another_devices_pool_without_access() {
    let m = Machine::with(|config| config.devices = 2);
    let (peer, pool) = (get!(cuDevicePrimaryCtxRetain(1)), keeping_pool());
    let pooled = get!(cuMemAllocFromPoolAsync(4, pool, m.a));
    fill(m.a, pooled, 7, 1);
    check!(cuStreamSynchronize(m.a));
    check!(cuCtxSetCurrent(peer));
    check!(cuCtxEnablePeerAccess(m.context, 0));
    let (stream, near) = (get!(cuStreamCreate(1)), get!(cuMemAlloc_v2(4)));
    let rights = || {
        let (kind, mut rights) = (
            CUpointer_attribute::CU_POINTER_ATTRIBUTE_ACCESS_FLAGS,
            9_u32,
        );
        check!(cuPointerGetAttribute(
            (&raw mut rights).cast(),
            kind,
            pooled
        ));
        rights
    };
    for status in [
        cu!(cuMemcpyDtoDAsync_v2(near, pooled, 4, stream)),
        cu!(cuMemcpyDtoHAsync_v2(pinned(4), pooled, 4, stream)),
        cu!(cuMemcpyHtoDAsync_v2(pooled, pinned(4), 4, stream)),
    ] {
        assert_eq!(status, CUresult::CUDA_ERROR_INVALID_VALUE);
    }
    assert_eq!((findings(), rights()), (vec![OutOfBounds; 3], 0));
    check!(cuMemcpyPeerAsync(near, peer, pooled, m.context, 4, stream));
    assert_eq!(download(stream, near), [7]);
    check!(cuMemPoolSetAccess(pool, &writable_from(1), 1));
    assert_eq!(download(stream, pooled), [7]);
    assert_eq!((findings(), rights()), (vec![], 3));
}

#[test]
fn reserved_range_grows_and_accesses_span_its_mappings() {
    let m = Machine::new();
    let kind = CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
    let properties = CUmemAllocationProp {
        type_: kind,
        location: location(0),
        ..Default::default()
    };
    let step: usize = get!(cuMemGetAllocationGranularity(
        &properties,
        Default::default()
    ));
    let start: u64 = get!(cuMemAddressReserve(1 << 40, 0, 0, 0));
    let seam = start + step as u64;
    for at in [start, seam] {
        let physical = get!(cuMemCreate(step, &properties, 0));
        check!(cuMemMap(at, step, 0, physical, 0));
        check!(cuMemRelease(physical));
        check!(cuMemSetAccess(at, step, &writable_from(0), 1));
    }
    fill(m.a, seam - 4, 8, 2);
    m.increment(m.a, m.x, seam - 4, 2);
    assert_eq!(download(m.a, m.x), [9, 9]);
    check!(cuMemAddressFree(start, 1 << 40), CUDA_ERROR_INVALID_VALUE);
    check!(cuMemUnmap(start, 2 * step));
    check!(cuMemAddressFree(start, 1 << 40));
    assert_eq!(
        (findings(), cuda_sim::device_memory(0).current),
        (vec![], 512)
    );
}

#[test]
fn pointer_attributes_describe_the_allocation() {
    use CUpointer_attribute as A;
    let m = Machine::new();
    let describe = |address| {
        let mut asked = [
            A::CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            A::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            A::CU_POINTER_ATTRIBUTE_RANGE_SIZE,
            A::CU_POINTER_ATTRIBUTE_CONTEXT,
        ];
        let mut answers = [0_u64; 4];
        let mut places = answers
            .each_mut()
            .map(|answer| std::ptr::from_mut(answer).cast());
        check!(cuPointerGetAttributes(
            4,
            asked.as_mut_ptr(),
            places.as_mut_ptr(),
            address
        ));
        answers
    };
    let (host, context) = (pinned(32).addr() as u64, m.context.0.addr() as u64);
    assert_eq!(describe(m.x + 8), [2, m.x, 256, context]);
    assert_eq!(describe(host + 1), [1, host, 32, context]);
    assert_eq!(describe(4096), [0; 4]);
    let (kind, mut answer) = (A::CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 0_u32);
    check!(
        cuPointerGetAttribute((&raw mut answer).cast(), kind, 4096),
        CUDA_ERROR_INVALID_VALUE
    );
}
