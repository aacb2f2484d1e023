//! Tensor maps.

use cuda_driver::ErrorKind::{InvalidArgument, Unsupported};
use cuda_driver::sys::{self, CUtensorMap};
use cuda_driver::{
    Args, Device, LaunchConfig, Result, Swizzle, TensorMap, TensorMapMut, Tiling, WithBuffers,
};
use cuda_harness::{TestResult, cuda_test};

use crate::common::{Gpu, SLOW, assert_error, gpu, raw};
use crate::ways::Way;

// The maps of the first are aligned to 64 bytes, as in CUDA 12, and those of the second to 128.
#[cuda_driver::kernels(Tiles, ptx = "kernels/tiles.ptx")]
unsafe extern "C" {
    #[launch(grid = (from.shape[0].div_ceil(width), from.shape[1].div_ceil(height)), block = 1, shared_bytes = from.tile_bytes + 16)]
    #[requires(from.rank == 2, from.tile_bytes == 4 * width * height, to.len() >= grid.x * grid.y * width * height)]
    safe fn load_tiles(from: &TensorMap<'_, u32>, width: u32, height: u32, to: &mut [u32]);

    #[launch(grid = (from.shape[0].div_ceil(width), from.shape[1].div_ceil(height)), block = 1, shared_bytes = from.tile_bytes + 16)]
    #[requires(from.rank == 2, to.rank == 2, from.tile_bytes == 4 * width * height, to.tile[0] == width, to.tile[1] == height)]
    safe fn copy_tiles(
        from: &TensorMap<'_, u32>,
        to: &mut TensorMapMut<'_, u32>,
        width: u32,
        height: u32,
    );

    #[link_name = "load_tiles"]
    #[launch(grid = 1, block = 1, shared_bytes = 32)]
    fn load_raw(from: CUtensorMap, width: u32, height: u32, to: &mut [u32]);

    #[link_name = "load_tiles"]
    #[launch(grid = 1, block = 1, shared_bytes = 32)]
    fn load_own(from: WithBuffers<'_, CUtensorMap>, width: u32, height: u32, to: &mut [u32]);
}

fn hopper() -> bool {
    (Device::get(0).and_then(Device::compute_capability)).is_ok_and(|it| it.major >= 9)
}

fn start() -> Result<(Gpu, Tiles)> {
    let g = gpu()?;
    let k = Tiles::load(&g.context)?;
    let (x, mut y, tiling) = (g.a.zeros(4)?, g.a.zeros(4)?, Tiling::new([4, 1], [4, 1]));
    let from = TensorMap::new(x.as_view(), &tiling)?;
    k.load_tiles(&g.a, &from, 4, 1, &mut y)?;
    k.copy_tiles(
        &g.a,
        &from,
        &mut TensorMapMut::new(y.as_view_mut(), &tiling)?,
        4,
        1,
    )?;
    g.a.synchronize().map(|()| (g, k))
}

fn numbers(len: u32) -> Vec<u32> {
    (1..=len).collect()
}

#[cuda_test(branching, when(hopper, "needs compute capability 9.0"))]
fn a_tiled_copy_is_ordered_by_both_its_maps() -> TestResult {
    let (g, k) = start()?;
    // The tiles stick out on both sides, and the target has four more elements in a row than are written.
    let (dense, padded) = (
        Tiling::new([12, 5], [8, 2]),
        Tiling::new([8, 5], [8, 2]).strides([12]),
    );
    let expected = Vec::from_iter(
        numbers(60)
            .iter()
            .map(|n| if (n - 1) % 12 < 8 { *n } else { 0 }),
    );
    for way in Way::ALL {
        let (source, mut x, mut y) = (g.b.upload(&numbers(60))?, g.b.zeros(60)?, g.b.zeros(60)?);
        g.k.slow_copy(&g.b, SLOW, &source, &mut x)?;
        way.run(&g, |stream| {
            let mut between = stream.zeros(60)?;
            g.k.slow_fill(stream, SLOW, 7, &mut between)?;
            let from = TensorMap::new(x.as_view(), &dense)?;
            k.copy_tiles(
                stream,
                &from,
                &mut TensorMapMut::new(between.as_view_mut(), &dense)?,
                8,
                2,
            )?;
            let from = TensorMap::new(between.as_view(), &dense)?;
            k.copy_tiles(
                stream,
                &from,
                &mut TensorMapMut::new(y.as_view_mut(), &padded)?,
                8,
                2,
            )
        })?;
        g.c.fill(0, &mut x)?;
        assert_eq!(g.c.download(&y)?, expected);
    }
    Ok(())
}

#[cuda_test(when(hopper, "needs compute capability 9.0"))]
fn a_graph_keeps_the_buffer_behind_a_map() -> TestResult {
    let (g, k) = start()?;
    let (x, mut y) = (g.a.upload(&numbers(4))?, g.a.zeros(4)?);
    let map = TensorMap::new(x.as_view(), &Tiling::new([4, 1], [4, 1]))?;
    let (graph, ()) =
        g.a.capture(|stream| k.load_tiles(stream, &map, 4, 1, &mut y))?;
    drop(map);
    drop(x);
    let _reuser = g.a.upload(&[99; 4])?;
    graph.launch(&g.b)?;
    assert_eq!(g.c.download(&y)?, numbers(4));
    Ok(())
}

#[cuda_test(when(hopper, "needs compute capability 9.0"))]
fn the_options_reach_the_hardware() -> TestResult {
    let (g, k) = start()?;
    let x = g.a.upload(&numbers(256))?;
    let load = |tiling: Tiling, width: usize, height: usize| -> Result<_> {
        let (map, mut y) = (TensorMap::new(x.as_view(), &tiling)?, g.a.zeros(512)?);
        k.load_tiles(&g.a, &map, width as u32, height as u32, &mut y)?;
        g.a.download(&y.slice(..width * height))
    };
    let swizzled = load(
        Tiling::new([32, 8], [32, 8])
            .swizzle(Swizzle::Bytes128)
            .l2_promotion(128),
        32,
        8,
    )?;
    let shuffled = (0..256).map(|at: u32| (at ^ (at / 32) << 2) + 1);
    assert_eq!(swizzled, Vec::from_iter(shuffled));
    assert_eq!(
        load(Tiling::new([4, 4], [4, 4]).steps([2]), 4, 2)?,
        [1, 2, 3, 4, 9, 10, 11, 12]
    );
    assert_eq!(
        load(Tiling::new([3, 1], [4, 2]).strides([4]), 4, 2)?,
        [1, 2, 3, 0, 0, 0, 0, 0]
    );
    // Windows that overlap, as a convolution has them.
    assert_eq!(
        load(Tiling::new([8, 2], [8, 2]).strides([4]), 8, 2)?[6..10],
        [7, 8, 5, 6]
    );
    Ok(())
}

#[cuda_test(when(hopper, "needs compute capability 9.0"))]
fn a_map_that_does_not_fit_its_view_or_the_limits_is_refused_with_the_numbers() -> TestResult {
    let g = gpu()?;
    let mut x = g.a.zeros::<u32>(64)?;
    let plain = || Tiling::new([8, 8], [4, 4]);
    for (tiling, part) in [
        (
            Tiling::new([8, 9], [4, 4]),
            "spans 72 elements, but the view has 64",
        ),
        (plain().strides([12]), "spans 92"),
        (
            Tiling::new([1 << 32, 1 << 32], [4, 4]).strides([1 << 37]),
            "but the view has 64",
        ),
        (Tiling::new([4; 6], [4; 6]), "not 6"),
        (Tiling::new([], []), "not 0"),
        (Tiling::new([8, 8], [4]), "the tile 1"),
        (Tiling::new([8, 0], [4, 4]), "[8, 0]"),
        (Tiling::new([8, 8], [4, 257]), "[4, 257]"),
        (Tiling::new([6, 8], [4, 4]), "a stride is 24 bytes"),
        (plain().strides([usize::MAX]), "below 2^40"),
        (plain().strides([8, 8]), "2 strides"),
        (plain().steps([9]), "[9]"),
        (Tiling::new([8, 8], [3, 4]), "12 bytes"),
        (
            Tiling::new([8, 8], [12, 4]).swizzle(Swizzle::Bytes32),
            "spans only 32",
        ),
        (plain().nan_fill(), "only floats"),
        (plain().l2_promotion(100), "100 bytes"),
    ] {
        assert_error(
            TensorMap::new(x.as_view(), &tiling),
            InvalidArgument,
            &["cannot make a tensor map", part],
        );
    }
    assert_error(
        TensorMap::new(x.slice(1..), &Tiling::new([4], [4])),
        InvalidArgument,
        &["4 bytes past"],
    );
    assert_error(
        TensorMapMut::new(x.as_view_mut(), &plain().strides([4])),
        InvalidArgument,
        &["one element"],
    );
    assert_error(
        TensorMapMut::new(x.as_view_mut(), &Tiling::new([5], [8])),
        InvalidArgument,
        &["20 bytes", "past its end"],
    );
    let transposed = Tiling::new([4, 4, 4], [4, 2, 2]).strides([16, 4]);
    assert_eq!(
        TensorMapMut::new(x.as_view_mut(), &transposed)?.tile_bytes,
        64
    );
    TensorMap::new(x.cast::<f32>()?, &plain().nan_fill())?;
    Ok(())
}

#[cuda_test(branching, when(hopper, "needs compute capability 9.0"))]
fn the_drivers_own_map_can_be_passed_bare_or_with_its_buffers() -> TestResult {
    let (g, k) = start()?;
    let (mut x, mut y, mut map) = (g.a.zeros(4)?, g.a.zeros(8)?, CUtensorMap::default());
    // SAFETY: each array has an entry for every dimension.
    g.context.with_current(|| unsafe {
        raw!(cuTensorMapEncodeTiled(
            &mut map,
            sys::CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT32,
            2,
            x.as_raw() as *mut _,
            [4, 1].as_ptr(),
            [16].as_ptr(),
            [4, 1].as_ptr(),
            [1, 1].as_ptr(),
            sys::CUtensorMapInterleave(0),
            sys::CUtensorMapSwizzle(0),
            sys::CUtensorMapL2promotion(0),
            sys::CUtensorMapFloatOOBfill(0)
        ));
    })?;
    // Like a raw pointer, it keeps a parallel capture in order.
    let (graph, ()) = g.a.capture_parallel(|stream| {
        g.k.slow_fill(stream, SLOW, 1, &mut x)?;
        // SAFETY: the map is of `x`, which outlives the graph, and one tile fits `y`.
        unsafe { k.load_raw(stream, map, 4, 1, &mut y.slice_mut(..4)) }
    })?;
    assert_eq!(graph.edge_count()?, 1);
    graph.launch(&g.a)?;
    g.a.synchronize()?;
    g.k.slow_fill(&g.b, SLOW, 2, &mut x)?;
    // SAFETY: as above.
    unsafe {
        k.load_own(
            &g.c,
            WithBuffers::new(map).reads(x.as_view()),
            4,
            1,
            &mut y.slice_mut(4..),
        )
    }?;
    assert_eq!(g.a.download(&y)?, [1, 1, 1, 1, 2, 2, 2, 2]);
    Ok(())
}

#[cuda_test(when(hopper, "needs compute capability 9.0"))]
fn launches_by_name_take_maps_and_refuse_a_store_through_a_shared_one() -> TestResult {
    let (g, k) = start()?;
    let (mut x, mut y, tiling) = (
        g.a.zeros(4)?,
        g.a.zeros::<u32>(4)?,
        Tiling::new([4, 1], [4, 1]),
    );
    let (kernel, config) = (
        k.module().kernel("copy_tiles")?,
        LaunchConfig::grid(1).block(1).shared_bytes(32),
    );
    let wrong = kernel
        .clone()
        .typed::<(TensorMap<'_, u32>, TensorMap<'_, u32>, u32, u32)>();
    assert_error(
        wrong,
        InvalidArgument,
        &["argument 2 is read-only", "stores"],
    );
    kernel
        .clone()
        .typed::<(TensorMap<'_, u32>, TensorMapMut<'_, u32>, u32, u32)>()?;
    g.k.slow_fill(&g.b, SLOW, 3, &mut x)?;
    let (mut from, mut to) = (
        TensorMap::new(x.as_view(), &tiling)?,
        TensorMapMut::new(y.as_view_mut(), &tiling)?,
    );
    // SAFETY: these are its arguments, with the maps' tile.
    unsafe {
        kernel.launch(
            &g.a,
            config,
            Args::new()
                .param(&mut from)
                .param(&mut to)
                .value(4)
                .value(1),
        )
    }?;
    drop(to);
    assert_eq!(g.c.download(&y)?, [3; 4]);
    Ok(())
}

#[cuda_test(configure(|machine| machine.architecture = 89))]
fn an_older_device_says_what_is_needed() -> TestResult {
    let x = gpu()?.a.zeros::<u32>(4)?;
    assert_error(
        TensorMap::new(x.as_view(), &Tiling::new([4], [4])),
        Unsupported,
        &["9.0", "8.9"],
    );
    Ok(())
}
