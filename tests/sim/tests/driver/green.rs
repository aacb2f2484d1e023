//! Green contexts.

use std::ptr::null_mut;

use cuda_sim::FindingKind::{Race, ReleasedInUse, StaleHandle};
use cuda_sys::*;

use crate::machine::*;

const SM: CUdevResourceType = CUdevResourceType::CU_DEV_RESOURCE_TYPE_SM;

fn whole() -> CUdevResource {
    let mut all = CUdevResource::default();
    check!(cuDeviceGetDevResource(0, &mut all, SM));
    all
}

fn resource_of(green: CUgreenCtx) -> CUdevResource {
    let mut all = CUdevResource::default();
    check!(cuGreenCtxGetDevResource(green, &mut all, SM));
    all
}

fn count(resource: &CUdevResource) -> u32 {
    // SAFETY: these tests have only multiprocessors as resources.
    unsafe { resource.__bindgen_anon_1.sm.smCount }
}

/// The groups, and then the remainder.
fn split(input: &CUdevResource, mut groups: u32, least: u32) -> Vec<CUdevResource> {
    let (mut parts, mut rest) = (
        vec![CUdevResource::default(); groups as usize],
        CUdevResource::default(),
    );
    check!(cuDevSmResourceSplitByCount(
        parts.as_mut_ptr(),
        &mut groups,
        input,
        &mut rest,
        0,
        least
    ));
    parts.truncate(groups as usize);
    parts.push(rest);
    parts
}

fn green_of(parts: &mut [CUdevResource]) -> CUgreenCtx {
    let description = get!(cuDevResourceGenerateDesc(
        parts.as_mut_ptr(),
        parts.len() as u32
    ));
    get!(cuGreenCtxCreate(description, 0, 1))
}

fn sixteen() -> (CUgreenCtx, CUstream) {
    let green = green_of(&mut split(&whole(), 1, 16)[..1]);
    (green, get!(cuGreenCtxStreamCreate(green, 1, 0)))
}

pub fn config(stream: CUstream, blocks: u32, attribute: &mut CUlaunchAttribute) -> CUlaunchConfig {
    CUlaunchConfig {
        gridDimX: blocks,
        gridDimY: 1,
        gridDimZ: 1,
        blockDimX: 1024,
        blockDimY: 1,
        blockDimZ: 1,
        sharedMemBytes: 0,
        hStream: stream,
        attrs: attribute,
        numAttrs: 1,
    }
}

#[test]
fn groups_are_rounded_up_and_leave_a_remainder() {
    let _m = Machine::new();
    let counts = |groups, least| {
        split(&whole(), groups, least)
            .iter()
            .map(count)
            .collect::<Vec<_>>()
    };
    assert_eq!(counts(1, 10), [16, 116]);
    assert_eq!(counts(5, 60), [64, 64, 4]);
    let mut groups = 0;
    check!(cuDevSmResourceSplitByCount(
        null_mut(),
        &mut groups,
        &whole(),
        null_mut(),
        0,
        32
    ));
    assert_eq!(groups, 4);
    check!(
        cuDevSmResourceSplitByCount(null_mut(), &mut groups, &whole(), null_mut(), 0, 133),
        CUDA_ERROR_INVALID_VALUE
    );
}

#[test]
fn output_of_a_split_is_split_again_only_through_a_green_context() {
    let _m = Machine::new();
    let mut parts = split(&whole(), 1, 16);
    for part in &parts {
        check!(
            cuDevSmResourceSplitByCount(null_mut(), &mut 0, part, null_mut(), 0, 8),
            CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION
        );
    }
    let rest = resource_of(green_of(&mut parts[1..]));
    assert_eq!(
        split(&rest, 1, 32).iter().map(count).collect::<Vec<_>>(),
        [32, 84]
    );
}

#[test]
fn description_joins_distinct_outputs_of_one_split() {
    let _m = Machine::new();
    let (mut ours, theirs) = (split(&whole(), 3, 8), split(&whole(), 3, 8));
    assert_eq!(count(&resource_of(green_of(&mut ours[1..]))), 124);
    for mut pair in [[ours[0], theirs[1]], [ours[0], ours[0]]] {
        check!(
            cuDevResourceGenerateDesc(&mut Default::default(), pair.as_mut_ptr(), 2),
            CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION
        );
    }
}

#[test]
fn current_green_context_decides_occupancy_and_owns_new_streams() {
    let m = Machine::new();
    let (green, stream) = sixteen();
    let filling_grid =
        || -> i32 { get!(cuOccupancyMaxPotentialBlockSize(&mut 0, m.spin, None, 0, 0)) };
    let owner = |stream| {
        let mut owner = CUgreenCtx::default();
        check!(cuStreamGetGreenCtx(stream, &mut owner));
        owner
    };
    let context: CUcontext = get!(cuCtxFromGreenCtx(green));
    check!(cuCtxPushCurrent_v2(context));
    assert_eq!(filling_grid(), 2 * 16);
    let made = get!(cuStreamCreate(1));
    assert_eq!(
        [stream, made, LEGACY, m.a].map(owner),
        [green, green, green, CUgreenCtx::default()]
    );
    fill(m.a, m.y, 0, 1);
    assert!(!blocks(|| check!(cuCtxSynchronize())));
    m.increment(made, m.x, m.x, 1);
    assert!(blocks(|| check!(cuCtxSynchronize())));
    let popped: CUcontext = get!(cuCtxPopCurrent_v2());
    assert_eq!(
        (popped, filling_grid(), findings()),
        (context, 2 * 132, vec![])
    );
}

#[test]
fn green_context_is_current_on_one_thread_at_a_time() {
    let _m = Machine::new();
    let context: CUcontext = get!(cuCtxFromGreenCtx(sixteen().0));
    check!(cuCtxPushCurrent_v2(context));
    on_new_thread(|| check!(cuCtxPushCurrent_v2(context)));
    assert_eq!(findings(), [Race]);
}

#[test]
fn cooperative_grids_and_clusters_fit_the_stream_s_partition() {
    let m = Machine::new();
    let (_, stream) = sixteen();
    let mut attribute = CUlaunchAttribute {
        id: CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
        ..Default::default()
    };
    attribute.value.cooperative = 1;
    let mut nanoseconds = 0_u64;
    let mut arguments = [(&raw mut nanoseconds).cast()];
    let mut launch = |stream, blocks| {
        let config = config(stream, blocks, &mut attribute);
        cu!(cuLaunchKernelEx(
            &config,
            m.spin,
            arguments.as_mut_ptr(),
            null_mut()
        ))
    };
    assert_eq!(
        launch(stream, 33),
        CUresult::CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE
    );
    assert_eq!(
        [launch(stream, 32), launch(m.a, 33)],
        [CUresult::CUDA_SUCCESS; 2]
    );

    attribute.id = CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attribute.value.clusterDim.x = 2;
    attribute.value.clusterDim.y = 1;
    attribute.value.clusterDim.z = 1;
    let clusters = |stream| -> i32 {
        get!(cuOccupancyMaxActiveClusters(
            m.spin,
            &config(stream, 2, &mut attribute)
        ))
    };
    assert_eq!([stream, m.a, LEGACY].map(clusters), [16, 132, 132]);
}

#[test]
fn stream_must_not_outlive_its_green_context() {
    let _m = Machine::new();
    let (green, stream) = sixteen();
    let is_leaked = || {
        cuda_sim::leaks()
            .iter()
            .any(|leak| leak.kind == "green context")
    };
    assert!(is_leaked());
    check!(cuGreenCtxDestroy(green));
    assert_eq!((findings(), is_leaked()), (vec![ReleasedInUse], false));
    check!(cuStreamDestroy_v2(stream), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    assert_eq!(findings(), [StaleHandle]);
}

#[test]
fn graph_needs_the_green_context_that_it_was_captured_in() {
    let m = Machine::new();
    let (green, stream) = sixteen();
    let graph = capture(stream, || m.increment(stream, m.x, m.y, 1));
    let executable = get!(cuGraphInstantiateWithFlags(graph, 0));
    check!(cuStreamDestroy_v2(stream));
    check!(cuGraphLaunch(executable, m.a));
    check!(cuStreamSynchronize(m.a));
    check!(cuGreenCtxDestroy(green));
    assert_eq!(findings(), []);
    check!(
        cuGraphLaunch(executable, m.a),
        CUDA_ERROR_CONTEXT_IS_DESTROYED
    );
    assert_eq!(findings(), [StaleHandle]);
}
