//! One physical allocation at several addresses, and unmapping beside unfinished work.

use cuda_sim::FindingKind::{FreedMemory, OutOfBounds, Race, ReleasedInUse};
use cuda_sys::*;

use crate::machine::*;

pub const GRAIN: usize = 2 << 20;
pub const READ: CUmemAccess_flags = CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READ;
pub const WRITE: CUmemAccess_flags = CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;

fn location(id: i32) -> CUmemLocation {
    CUmemLocation {
        type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
        id,
    }
}

pub fn properties(device: i32) -> CUmemAllocationProp {
    CUmemAllocationProp {
        type_: CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
        location: location(device),
        ..Default::default()
    }
}

fn create() -> u64 {
    get!(cuMemCreate(GRAIN, &properties(0), 0))
}

fn map_at(start: u64, physical: u64, flags: CUmemAccess_flags) {
    check!(cuMemMap(start, GRAIN, 0, physical, 0));
    let location = location(0);
    check!(cuMemSetAccess(
        start,
        GRAIN,
        &CUmemAccessDesc { location, flags },
        1
    ));
}

pub fn map(physical: u64, flags: CUmemAccess_flags) -> u64 {
    let start = get!(cuMemAddressReserve(GRAIN, 0, 0, 0));
    map_at(start, physical, flags);
    start
}

#[test]
fn aliases_hold_the_same_bytes_until_the_last_is_unmapped() {
    let m = Machine::new();
    let physical = create();
    let (first, second) = (map(physical, WRITE), map(physical, READ));
    check!(cuMemRelease(physical));
    fill(m.a, first + 8, 5, 1);
    check!(cuStreamSynchronize(m.a));
    check!(cuMemUnmap(first, GRAIN));
    assert_eq!(download(m.a, second + 4), [0xdead_beef, 5]);
    assert_eq!(cuda_sim::device_memory(0).current, 512 + GRAIN as u64);
    check!(cuMemUnmap(second, GRAIN));
    assert_eq!(
        (findings(), cuda_sim::device_memory(0).current),
        (vec![], 512)
    );
}

#[test]
fn accesses_through_aliases_race_where_they_share_bytes() {
    let m = Machine::new();
    let physical = create();
    let (first, second) = (map(physical, WRITE), map(physical, READ));
    fill(m.a, first, 1, 2);
    m.increment(m.b, m.x, second + 8, 1);
    assert_eq!(findings(), []);
    m.increment(m.b, m.x, second + 4, 1);
    assert_eq!(findings(), [Race]);
}

#[test]
fn each_alias_has_its_own_rights() {
    let m = Machine::with(|config| config.devices = 2);
    let physical = create();
    let (first, second) = (map(physical, WRITE), map(physical, READ));
    let rights = |device, address| -> u64 { get!(cuMemGetAccess(&location(device), address)) };
    assert_eq!(
        [rights(0, first), rights(0, second + 4), rights(1, first)],
        [3, 1, 0]
    );
    check!(
        cuMemGetAccess(&mut 0, &location(0), m.x),
        CUDA_ERROR_INVALID_VALUE
    );
    m.increment(m.a, second, first, 1);
    check!(cuStreamSynchronize(m.a), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_eq!(findings(), [OutOfBounds]);
}

#[test]
fn handle_tells_its_device() {
    let _m = Machine::with(|config| config.devices = 2);
    let physical = get!(cuMemCreate(GRAIN, &properties(1), 0));
    let told: CUmemAllocationProp = get!(cuMemGetAllocationPropertiesFromHandle(physical));
    assert_eq!((told.type_, told.location.id), (properties(1).type_, 1));
}

#[test]
fn unmapping_neither_waits_for_nor_disturbs_work_on_an_alias() {
    let m = Machine::new();
    let physical = create();
    let (first, second) = (map(physical, WRITE), map(physical, WRITE));
    fill(m.a, first, 1, 1);
    assert!(!blocks(|| check!(cuMemUnmap(second, GRAIN))));
    assert_eq!((findings(), cuda_sim::counts().stalls), (vec![], 0));
}

#[test]
fn unmapping_under_unfinished_work_is_found() {
    for (has_run, maps_again, found) in [
        (false, false, FreedMemory),
        (false, true, ReleasedInUse),
        (true, false, ReleasedInUse),
    ] {
        let m = Machine::new();
        let start = map(create(), WRITE);
        m.increment(m.a, m.x, start, 1);
        if has_run {
            cuda_sim::finish();
        }
        assert!(!blocks(|| check!(cuMemUnmap(start, GRAIN))));
        if maps_again {
            map_at(start, create(), WRITE);
        }
        assert_eq!(findings(), [found]);
    }
}

#[test]
fn relaxed_capture_survives_mapping_and_unmapping() {
    let m = Machine::new();
    check!(cuStreamBeginCapture_v2(m.a, RELAXED));
    let physical = create();
    let start = map(physical, WRITE);
    check!(cuMemUnmap(start, GRAIN));
    check!(cuMemRelease(physical));
    check!(cuMemAddressFree(start, GRAIN));
    assert!(end_capture(m.a).is_ok());
}
