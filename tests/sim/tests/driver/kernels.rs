//! Modules and launches.

use std::ffi::CStr;
use std::ptr::{null_mut, without_provenance_mut};

use cuda_sim::FindingKind;
use cuda_sys::*;

use crate::machine::*;

fn load(image: &str) -> (CUresult, String) {
    let mut log = [0_u8; 200];
    let mut options = [
        CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
        CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
    ];
    let mut values = [log.as_mut_ptr().cast(), without_provenance_mut(log.len())];
    let (options, values) = (options.as_mut_ptr(), values.as_mut_ptr());
    let status = cu!(cuModuleLoadDataEx(
        &mut CUmodule::default(),
        image.as_ptr().cast(),
        2,
        options,
        values
    ));
    (
        status,
        CStr::from_bytes_until_nul(&log)
            .unwrap()
            .to_string_lossy()
            .into(),
    )
}

#[test]
fn refused_images_come_with_a_log() {
    let _machine = Machine::with(|config| config.driver_version = 12000);
    for (image, code, says) in [
        (
            PTX.replace("7.8", "8.1"),
            CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
            "'8.0'",
        ),
        (
            PTX.replace("sm_70", "sm_100"),
            CUresult::CUDA_ERROR_INVALID_PTX,
            "sm_100",
        ),
        (
            PTX.replace(".entry spin(", ".entry spin)"),
            CUresult::CUDA_ERROR_INVALID_PTX,
            "line 24",
        ),
        (
            "\x7fELF\0".into(),
            CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU,
            "only PTX",
        ),
    ] {
        let (status, log) = load(&image);
        assert!(status == code && log.contains(says), "{status:?}: {log}");
    }
    assert_eq!(load(PTX), (CUresult::CUDA_SUCCESS, String::new()));
}

#[test]
fn variables_are_initialised_and_parameters_described() {
    let m = Machine::new();
    let (mut address, mut offset, mut size) = (0, 0, 0);
    check!(cuModuleGetGlobal_v2(
        &raw mut address,
        &raw mut size,
        m.module,
        c"seven".as_ptr()
    ));
    m.increment(m.a, m.x, address, 2);
    assert_eq!((size, download(m.a, m.x)), (8, [8, 1]));
    check!(cuFuncGetParamInfo(
        m.increment,
        1,
        &raw mut offset,
        &raw mut size
    ));
    assert_eq!((offset, size), (8, 8));
    check!(
        cuFuncGetParamInfo(m.increment, 2, &mut 0, &mut 0),
        CUDA_ERROR_INVALID_VALUE
    );
    check!(
        cuModuleGetFunction(&mut CUfunction::default(), m.module, c"no".as_ptr()),
        CUDA_ERROR_NOT_FOUND
    );
}

#[test]
fn launch_limits_are_enforced() {
    let m = Machine::new();
    let large = [1, 1, 49 << 10];
    for shape in [[0, 1, 0], [1, 0, 0], [1, 1025, 0], [1 << 31, 1, 0], large] {
        assert_eq!(
            launch(m.spin, m.a, shape, [0]),
            CUresult::CUDA_ERROR_INVALID_VALUE
        );
    }
    let limit = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    check!(
        cuFuncSetAttribute(m.spin, limit, 228 << 10),
        CUDA_ERROR_INVALID_VALUE
    );
    check!(cuFuncSetAttribute(m.spin, limit, 100 << 10));
    assert_eq!(launch(m.spin, m.a, large, [0]), CUresult::CUDA_SUCCESS);
    let blocks: i32 = get!(cuOccupancyMaxActiveBlocksPerMultiprocessor(
        m.spin,
        32,
        100 << 10
    ));
    let (mut grid, mut block) = (0, 0);
    check!(cuOccupancyMaxPotentialBlockSize(
        &raw mut grid,
        &raw mut block,
        m.spin,
        None,
        0,
        0
    ));
    assert_eq!((blocks, grid, block), (2, 264, 1024));
}

#[test]
fn cooperative_and_cluster_launches_must_fit() {
    let m = Machine::new();
    let launch_with = |mut attribute: CUlaunchAttribute, grid| {
        let config = crate::green::config(m.a, grid, &mut attribute);
        let mut nanoseconds = 0_u64;
        let mut argument = (&raw mut nanoseconds).cast();
        cu!(cuLaunchKernelEx(
            &config,
            m.spin,
            &raw mut argument,
            null_mut()
        ))
    };
    let with_id = |id| CUlaunchAttribute {
        id,
        ..Default::default()
    };
    let mut cooperative = with_id(CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
    cooperative.value.cooperative = 1;
    assert_eq!(launch_with(cooperative, 264), CUresult::CUDA_SUCCESS);
    assert_eq!(
        launch_with(cooperative, 265),
        CUresult::CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE
    );
    let mut cluster = with_id(CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
    cluster.value.clusterDim = CUlaunchAttributeValue_union__bindgen_ty_1 { x: 2, y: 1, z: 1 };
    assert_eq!(launch_with(cluster, 4), CUresult::CUDA_SUCCESS);
    assert_eq!(
        launch_with(cluster, 3),
        CUresult::CUDA_ERROR_INVALID_CLUSTER_SIZE
    );
}

#[test]
fn unloaded_module_s_kernels_are_stale_in_graphs_too() {
    let m = Machine::new();
    let graph = capture(m.a, || m.spin(m.a, 0));
    let executable = get!(cuGraphInstantiateWithFlags(graph, 0));
    check!(cuModuleUnload(m.module));
    assert_eq!(
        launch(m.spin, m.a, [1, 1, 0], [0]),
        CUresult::CUDA_ERROR_INVALID_HANDLE
    );
    check!(cuGraphLaunch(executable, m.a));
    assert_eq!(findings(), [FindingKind::StaleHandle; 2]);
}

#[test]
fn only_unloading_a_blank_module_orders_work() {
    for is_blank in [false, true] {
        let m = Machine::new();
        let blank = get!(cuModuleLoadData(
            c".version 7.0\n.target sm_50\n.address_size 64\n"
                .as_ptr()
                .cast()
        ));
        let doomed = get!(cuStreamCreate(1));
        fill(doomed, m.x, 1, 1);
        check!(cuStreamDestroy_v2(doomed));
        let module = if is_blank { blank } else { m.module };
        assert!(blocks(|| check!(cuModuleUnload(module))));
        fill(m.a, m.x, 2, 1);
        assert_eq!(findings(), [FindingKind::Race][..usize::from(!is_blank)]);
    }
}
