//! A kernel that Triton has compiled, which takes tensor descriptors.

use std::ptr::null_mut;

use cuda_driver::{
    ErrorKind, LaunchConfig, Stream, Swizzle, TensorMap, TensorMapMut, Tiling, View, ViewMut,
};
use cuda_harness::{TestResult, cuda_test, output, skip};

use crate::common::Gpu;
use crate::programs::python_with;

// Triton follows each descriptor with its shape and strides, and ends with two pointers to scratch memory.
#[cuda_driver::kernels(Triton)]
unsafe extern "C" {
    #[requires(from.tile[0] == 32, from.tile[1] == 8, to.tile_bytes == from.tile_bytes)]
    fn twice(
        from: &TensorMap<'_, f32>,
        from_rows: u32,
        from_columns: u32,
        from_row_stride: u64,
        from_column_stride: u64,
        to: &mut TensorMapMut<'_, f32>,
        to_rows: u32,
        to_columns: u32,
        to_row_stride: u64,
        to_column_stride: u64,
        global_scratch: *mut u8,
        profile_scratch: *mut u8,
    );
}

#[cuda_test(gpu, timeout(120))]
fn its_descriptors_are_tensor_maps() -> TestResult {
    let gpu = Gpu::new()?;
    if gpu.context.device().compute_capability()?.major != 9 {
        return skip("needs compute capability 9.0");
    }
    let ptx = output(&mut python_with("triton_kernel.py", "triton")?)?;
    let ["//", shared_bytes, "3", "3", ..] = Vec::from_iter(ptx.split_whitespace())[..] else {
        return Err(
            format!("both descriptors should have the swizzle of 128 bytes:\n{ptx}").into(),
        );
    };
    let config = LaunchConfig::grid((3, 3)).shared_bytes(shared_bytes.parse()?);
    // SAFETY: this is that kernel.
    let triton = unsafe { Triton::load_image(&gpu.context, ptx.as_bytes()) }?;

    let (tiling, values) = (
        Tiling::new([80, 20], [32, 8]).swizzle(Swizzle::Bytes128),
        (0..1600_u16).map(f32::from),
    );
    let mut x = gpu.ours.upload(&Vec::from_iter(values.clone()))?;
    let mut quadruple = |stream: &Stream| {
        let mut between = stream.zeros(1600)?;
        let twice = |from: View<'_, f32>, to: ViewMut<'_, f32>| {
            let (from, mut to) = (
                TensorMap::new(from, &tiling)?,
                TensorMapMut::new(to, &tiling)?,
            );
            // SAFETY: the tiling is the one that it was compiled for, and it uses no scratch memory.
            unsafe {
                triton.twice(
                    stream,
                    config,
                    &from,
                    20,
                    80,
                    80,
                    1,
                    &mut to,
                    20,
                    80,
                    80,
                    1,
                    null_mut(),
                    null_mut(),
                )
            }
        };
        twice(x.as_view(), between.as_view_mut())?;
        twice(between.as_view(), x.as_view_mut())
    };
    quadruple(&gpu.theirs)?;
    gpu.ours
        .capture_parallel(&mut quadruple)?
        .0
        .launch(&gpu.ours)?;
    assert_eq!(
        gpu.theirs.download(&x)?,
        Vec::from_iter(values.map(|it| 16.0 * it))
    );

    type Descriptor = TensorMap<'static, f32>;
    type Shared = (
        Descriptor,
        u32,
        u32,
        u64,
        u64,
        Descriptor,
        u32,
        u32,
        u64,
        u64,
        *mut u8,
        *mut u8,
    );
    let refusal = triton
        .module()
        .typed_kernel::<Shared>("twice")
        .expect_err("it stores through the second");
    assert_eq!(refusal.kind(), ErrorKind::InvalidArgument, "{refusal}");
    Ok(())
}
