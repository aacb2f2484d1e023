//! Declarations against NVIDIA's own vector, fp8 and tensor map types.

use cuda_driver::vector::{BFloat162, Double2, Float4, Half2, Int3, Uchar4};
use cuda_driver::{Param, TensorMap, Tiling};
use cuda_harness::{TestResult, cuda_test};
use float8::{F8E4M3, F8E5M2};
use half::{bf16, f16};

use crate::start;
use crate::toolkit::{ampere, hopper};

#[derive(Param)]
#[repr(C)]
struct Filter {
    taps: [f32; 49],
}

#[cuda_driver::kernels(Types, file = "kernels/types.cu")]
unsafe extern "C" {
    #[launch(grid = 1, block = 1)]
    #[requires(d.len() == 1, out.len() == 1)]
    safe fn mix_vectors(
        a: Float4,
        b: Int3,
        c: Half2,
        d: &[BFloat162],
        e: Uchar4,
        out: &mut [Double2],
    );

    #[launch(threads = n)]
    safe fn widen(#[len(x, y)] n: u32, x: &[F8E4M3], offset: F8E5M2, y: &mut [f32]);

    #[launch(grid = 1, block = 1)]
    #[requires(out.len() == 1)]
    safe fn last_tap(filter: Filter, out: &mut [f32]);

    #[launch(threads = n)]
    #[requires(from.min_len() >= 1, to.min_len() >= 1)]
    safe fn reverse_firsts(#[len(from, to)] n: u32, from: &[&[Float4]], to: &mut [&mut [Float4]]);

    #[launch(grid = 1, block = 1)]
    #[requires(map.rank == 2, map.tile_bytes == 64, out.len() == 16)]
    safe fn read_tile(map: &TensorMap<'_, f32>, out: &mut [f32]);
}

#[cuda_test(when(ampere, "needs compute capability 8.0"))]
fn each_lane_of_a_vector_arrives_in_its_place() -> TestResult {
    let (stream, kernels) = start(Types::load)?;
    let d = stream.upload(&[BFloat162::from([5.0, 7.0].map(bf16::from_f32))])?;
    let mut out = stream.zeros(1)?;
    let (a, b) = ([1.0, 2.0, 4.0, 8.0].into(), [16, 32, 64].into());
    let (c, e) = ([2.0, 3.0].map(f16::from_f32).into(), [0, 128, 0, 0].into());
    kernels.mix_vectors(&stream, a, b, c, &d, e, &mut out)?;
    assert_eq!(stream.download(&out)?, [Double2::from([201.0, 14.0])]);
    Ok(())
}

#[cuda_test(when(ampere, "needs compute capability 8.0"))]
fn fp8_values_mean_what_they_do_in_rust() -> TestResult {
    let (stream, kernels) = start(Types::load)?;
    let x = stream.upload(&[-1.75, 0.0625, 448.0].map(F8E4M3::from_f32))?;
    let mut y = stream.zeros(3)?;
    kernels.widen(&stream, &x, F8E5M2::from_f32(1024.0), &mut y)?;
    assert_eq!(stream.download(&y)?, [1022.25, 1024.0625, 1472.0]);
    Ok(())
}

#[cuda_test(when(ampere, "needs compute capability 8.0"))]
fn an_array_of_49_arrives_whole() -> TestResult {
    let (stream, kernels) = start(Types::load)?;
    let (taps, mut out) = (std::array::from_fn(|i| i as f32), stream.zeros(1)?);
    kernels.last_tap(&stream, Filter { taps }, &mut out)?;
    assert_eq!(stream.download(&out)?, [48.0]);
    Ok(())
}

#[cuda_test(when(ampere, "needs compute capability 8.0"))]
fn the_rows_of_a_table_may_be_vectors() -> TestResult {
    let (stream, kernels) = start(Types::load)?;
    let x = stream.upload(&[[1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0]].map(Float4::from))?;
    let (mut first, mut second) = (stream.zeros::<Float4>(1)?, stream.zeros(1)?);
    let from = stream.upload_table([x.slice(1..), x.as_view()])?;
    let mut to = stream.upload_table([&mut first, &mut second])?;
    kernels.reverse_firsts(&stream, &from, &mut to)?;
    drop(to);
    assert_eq!(stream.download(&first)?, [[8.0, 7.0, 6.0, 5.0].into()]);
    assert_eq!(stream.download(&second)?, [[4.0, 3.0, 2.0, 1.0].into()]);
    Ok(())
}

#[cuda_test(when(hopper, "needs compute capability 9.0"))]
fn a_tensor_map_fits_the_one_in_nvidias_header() -> TestResult {
    let (stream, kernels) = start(Types::load)?;
    let image = stream.upload(&Vec::from_iter((0..64_u8).map(f32::from)))?;
    let map = TensorMap::new(image.as_view(), &Tiling::new([16, 4], [8, 2]))?;
    let mut tile = stream.zeros(16)?;
    kernels.read_tile(&stream, &map, &mut tile)?;
    let expected = (24..32_u8).chain(40..48).map(f32::from);
    assert_eq!(stream.download(&tile)?, Vec::from_iter(expected));
    Ok(())
}
