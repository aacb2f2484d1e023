//! The race detector.

use std::collections::BTreeSet;

use cuda_sim::FindingKind::{Race, ReleasedInUse};
use cuda_sys::CUstream;

use crate::machine::*;

#[test]
fn unordered_write_and_read_race_whichever_runs_first() {
    let mut outcomes = BTreeSet::new();
    for seed in 0..20 {
        let m = Machine::with(|config| config.seed = seed);
        fill(m.a, m.x, 1, 4);
        m.increment(m.b, m.y, m.x, 4);
        assert_eq!(findings(), [Race]);
        outcomes.insert(download::<1>(m.b, m.y));
    }
    assert_eq!(outcomes, [[2], [0xdead_bef0]].into());
}

#[test]
fn message_names_both_operations() {
    let m = Machine::new();
    fill(m.a, m.x, 1, 4);
    m.increment(m.b, m.y, m.x + 8, 4);
    cuda_sim::finish();
    let message = cuda_sim::take_findings()[0].to_string();
    let bytes = format!("{:#x}..{:#x}", m.x + 8, m.x + 16);
    for part in [
        "cuMemsetD32Async on stream",
        "cuLaunchKernel of `increment`",
        &bytes,
    ] {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn synchronising_orders_only_what_is_queued_later() {
    let m = Machine::new();
    fill(m.a, m.x, 1, 4);
    check!(cuStreamSynchronize(m.a));
    fill(m.b, m.x, 2, 4);
    assert_eq!(findings(), []);

    fill(m.a, m.y, 1, 4);
    fill(m.b, m.y, 2, 4);
    check!(cuStreamSynchronize(m.a));
    assert_eq!(findings(), [Race]);
}

#[test]
fn work_that_merely_happened_to_finish_is_not_ordered() {
    let m = Machine::new();
    fill(m.a, m.x, 1, 4);
    cuda_sim::finish();
    fill(m.b, m.x, 2, 4);
    assert_eq!(findings(), [Race]);
}

#[test]
fn interleaved_rows_do_not_race() {
    let m = Machine::new();
    check!(cuMemsetD2D8Async(m.x, 16, 1, 8, 16, m.a));
    check!(cuMemsetD2D8Async(m.x + 8, 16, 2, 8, 16, m.b));
    assert_eq!(findings(), []);
    fill(m.b, m.x + 240, 3, 1);
    assert_eq!(findings(), [Race]);
}

#[test]
fn allocation_and_free_are_writes() {
    for (wait_for_allocation, wait_before_free) in [(true, true), (false, true), (true, false)] {
        for seed in 0..8 {
            let m = Machine::with(|config| config.seed = seed);
            let buffer = get!(cuMemAllocAsync(16, m.a));
            if wait_for_allocation {
                order(m.a, m.b);
            }
            fill(m.b, buffer, 1, 4);
            if wait_before_free {
                order(m.b, m.a);
            }
            check!(cuMemFreeAsync(buffer, m.a));
            let _same_address: u64 = get!(cuMemAllocAsync(16, m.a));
            assert_eq!(
                findings().is_empty(),
                wait_for_allocation && wait_before_free
            );
        }
    }
}

#[test]
fn host_access_to_pinned_memory_needs_a_synchronise() {
    let m = Machine::new();
    let host = pinned(16);
    check!(cuMemcpyHtoDAsync_v2(m.x, host, 16, m.a));
    cuda_sim::host_read(host, 16);
    assert_eq!(findings(), []);
    cuda_sim::host_write(host, 16);
    assert_eq!(findings(), [Race]);

    check!(cuMemcpyDtoHAsync_v2(host, m.x, 16, m.a));
    cuda_sim::host_read(host, 16);
    assert_eq!(findings(), [Race]);
    check!(cuStreamSynchronize(m.a));
    cuda_sim::host_write(host, 16);
    assert_eq!(findings(), []);
}

#[test]
fn host_function_accesses_are_ordered_by_its_stream() {
    let m = Machine::new();
    let host = pinned(16);
    let address = host.addr();
    let write = move || cuda_sim::host_write(std::ptr::without_provenance::<u8>(address), 16);
    check!(cuMemcpyDtoHAsync_v2(host, m.x, 16, m.a));
    host_function(m.a, write);
    check!(cuMemcpyHtoDAsync_v2(m.x, host, 16, m.a));
    check!(cuStreamSynchronize(m.a));
    assert_eq!(findings(), []);

    host_function(m.a, write);
    check!(cuMemcpyHtoDAsync_v2(m.x, host, 16, m.b));
    assert_eq!(findings(), [Race]);
}

#[test]
fn changing_a_pinned_source_early_is_noticed_without_being_told() {
    let m = Machine::new();
    let host = pinned(16);
    check!(cuMemcpyHtoDAsync_v2(m.x, host, 16, m.a));
    // SAFETY: the allocation has 16 bytes.
    unsafe { host.cast::<u8>().write_bytes(0, 16) };
    assert_eq!(findings(), [Race]);
}

#[test]
fn synchronous_release_must_wait_for_the_work_on_it() {
    let m = Machine::new();
    fill(m.a, m.x, 1, 4);
    check!(cuMemFree_v2(m.y));
    assert_eq!(findings(), []);
    check!(cuMemFree_v2(m.x));
    assert_eq!(findings(), [ReleasedInUse]);

    let (buffer, mut host) = (get!(cuMemAlloc_v2(16)), [0_u8; 16]);
    let host = host.as_mut_ptr().cast();
    check!(cuMemHostRegister_v2(host, 16, 0));
    check!(cuMemcpyDtoHAsync_v2(host, buffer, 16, m.a));
    check!(cuMemHostUnregister(host));
    assert_eq!(findings(), [ReleasedInUse]);

    m.spin(m.a, 1);
    check!(cuModuleUnload(m.module));
    assert_eq!(findings(), [ReleasedInUse]);
}

#[test]
fn races_are_found_late_in_a_long_program() {
    let m = Machine::new();
    for round in 0..20_000 {
        let stream = get!(cuStreamCreate(1));
        order(m.a, stream);
        fill(stream, m.x, round, 1);
        order(stream, m.a);
        check!(cuStreamDestroy_v2(stream));
    }
    assert_eq!(findings(), []);
    fill(m.b, m.x, 0, 1);
    assert_eq!(findings(), [Race]);
}

/// Random copies, waits and synchronises, against a model that keeps each set of predecessors whole.
#[test]
fn verdict_matches_a_direct_model() {
    let mut racy = 0;
    for seed in 0..2000_u64 {
        let m = Machine::with(|config| config.seed = seed);
        let mut state = seed;
        let mut random = |bound: u64| {
            state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1);
            (state >> 33) % bound
        };
        // Move the program across the boundaries between the words of the detector's sets.
        (0..random(130)).for_each(|_| fill(m.a, m.y, 0, 1));
        let streams: [CUstream; 3] = [m.a, m.b, get!(cuStreamCreate(1))];
        let mut follows = [(); 3].map(|()| BTreeSet::new());
        let (mut copies, mut expected) = (Vec::new(), false);
        for _ in 0..16 {
            let (one, other) = (random(3) as usize, random(3) as usize);
            let past = follows[one].clone();
            match random(5) {
                0 => {
                    check!(cuStreamSynchronize(streams[one]));
                    follows.iter_mut().for_each(|set| set.extend(&past));
                }
                1 | 2 => {
                    order(streams[one], streams[other]);
                    follows[other].extend(past);
                }
                _ => {
                    let (to, from) = (random(8), random(8));
                    check!(cuMemcpyDtoDAsync_v2(
                        m.x + to * 4,
                        m.x + from * 4,
                        4,
                        streams[one]
                    ));
                    expected |= copies.iter().enumerate().any(|(index, &(wrote, read))| {
                        !past.contains(&index) && (wrote == to || wrote == from || read == to)
                    });
                    follows[one].insert(copies.len());
                    copies.push((to, from));
                }
            }
        }
        assert_eq!(!findings().is_empty(), expected, "seed {seed}");
        racy += u32::from(expected);
    }
    assert!((200..1800).contains(&racy), "{racy} of the programs race");
}
