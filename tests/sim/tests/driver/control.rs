//! Configuration, counts, leaks and injected failures.

use cuda_sim::{Failure, FindingKind};
use cuda_sys::*;

use crate::machine::*;

fn leaks() -> Vec<String> {
    cuda_sim::leaks().iter().map(ToString::to_string).collect()
}

#[test]
fn older_driver_lacks_newer_functions() {
    for (version, present) in [(12030, false), (12040, true)] {
        let _machine = Machine::with(|config| config.driver_version = version);
        assert_eq!(!cuda_sim::lookup(c"cuFuncGetParamInfo").is_null(), present);
        assert!(cuda_sim::lookup(c"cuMemAlloc").is_null());
    }
}

#[test]
fn device_without_pools_says_so_and_refuses_them() {
    let m = Machine::with(|config| config.pools = false);
    let attribute = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED;
    let supported: i32 = get!(cuDeviceGetAttribute(attribute, 0));
    assert_eq!(supported, 0);
    check!(cuMemAllocAsync(&mut 0, 64, m.a), CUDA_ERROR_NOT_SUPPORTED);
    check!(cuMemFreeAsync(m.x, m.a), CUDA_ERROR_NOT_SUPPORTED);
}

#[test]
fn pinned_memory_has_a_limit_and_a_peak() {
    let _machine = Machine::with(|config| config.pinned_memory = 100);
    let first = pinned(60);
    check!(
        cuMemHostAlloc(&mut std::ptr::null_mut(), 60, 0),
        CUDA_ERROR_OUT_OF_MEMORY
    );
    check!(cuMemFreeHost(first));
    let usage = cuda_sim::pinned_memory();
    assert_eq!((usage.current, usage.peak), (0, 60));
}

#[test]
fn injected_failure_hits_the_chosen_call_and_has_no_effect() {
    let m = Machine::new();
    cuda_sim::reset_counts();
    let failure = Failure::new(CUresult::CUDA_ERROR_UNKNOWN)
        .after(1)
        .except(&["cuCtx"]);
    cuda_sim::inject(failure.clone());
    fill(m.a, m.x, 1, 1);
    check!(cuCtxSynchronize());
    check!(cuMemsetD32Async(m.x, 2, 1, m.a), CUDA_ERROR_UNKNOWN);
    assert_eq!(download(m.a, m.x), [1]);
    assert_eq!(cuda_sim::take_failure(), Some("cuMemsetD32Async"));

    cuda_sim::inject(failure.after(0).only(&["cuEvent"]));
    fill(m.a, m.x, 3, 1);
    assert_eq!(cuda_sim::take_failure(), None);
    let counts = cuda_sim::counts();
    assert_eq!(
        (counts.total(), counts.of("cuMemset"), counts.blocking),
        (5, 3, 2)
    );
}

#[test]
fn leaks_are_listed_even_if_the_context_cleans_them_up() {
    let m = Machine::new();
    assert_eq!(
        leaks(),
        [
            "1 x context reference",
            "2 x stream",
            "1 x module",
            "2 x device allocation"
        ]
    );
    check!(cuStreamDestroy_v2(m.a));
    check!(cuModuleUnload(m.module));
    check!(cuMemFree_v2(m.x));
    check!(cuMemFree_v2(m.y));
    check!(cuDevicePrimaryCtxRelease_v2(0));
    assert_eq!(leaks(), ["1 x stream that ended with its context"]);
}

#[test]
fn handles_from_before_a_reset_are_stale() {
    let old = Machine::new().a;
    let _machine = Machine::new();
    check!(cuStreamQuery(old), CUDA_ERROR_INVALID_HANDLE);
    assert_eq!(findings(), [FindingKind::StaleHandle]);
}
