//! What clang builds with no toolkit.

use cuda_harness::{TestResult, cuda_test};

use crate::start;

#[cuda_driver::kernels(Everyday, file = "kernels/everyday.cu")]
unsafe extern "C" {
    #[launch(grid = 1, block = 1)]
    #[requires(x.len() == 1, u.len() == 3, reals.len() == 8, integers.len() == 8)]
    safe fn everyday(x: &[f32], u: &[u32], reals: &mut [f32], integers: &mut [i32]);
}

#[cuda_driver::kernels(Asserting, file = "kernels/asserting.cu")]
unsafe extern "C" {
    #[launch(grid = 1, block = 1)]
    #[requires(out.len() == 1)]
    safe fn pick(index: u32, out: &mut [i32]);
}

#[cuda_test(gpu)]
fn everyday_names_give_the_documented_results() -> TestResult {
    let (stream, kernels) = start(Everyday::load)?;
    let (x, u) = (
        stream.upload(&[2.5])?,
        stream.upload(&[0x0102_03FF, 0x0A0B_0C02, 0x7508])?,
    );
    let (mut reals, mut integers) = (stream.zeros(8)?, stream.zeros(8)?);
    kernels.everyday(&stream, &x, &u, &mut reals, &mut integers)?;

    let x = 2.5_f32;
    let (reals, expected) = (
        stream.download(&reals)?,
        [x, 6.25, 0.5, x.atan(), x.sin(), x.cos(), 6.5, 7.25],
    );
    let is_near = |(got, expected): (&f32, f32)| (got - expected).abs() < 1e-6;
    assert!(
        reals.iter().zip(expected).all(is_near),
        "{reals:?} is not {expected:?}"
    );
    // The lowest byte of the first word is -1 or 255, and the other products add up to 68.
    let expected = [
        2,
        3,
        -3,
        3 + 68 - 2,
        3 + 68 + 510,
        0x0A0C_FFFF,
        0x0B0C_0201,
        0,
    ];
    assert_eq!(stream.download(&integers)?, expected);
    Ok(())
}

#[cuda_test(gpu)]
fn a_debug_build_with_an_assert_loads() -> TestResult {
    let (stream, kernels) = start(Asserting::load)?;
    let mut out = stream.zeros(1)?;
    kernels.pick(&stream, 2, &mut out)?;
    assert_eq!(stream.download(&out)?, [30]);
    Ok(())
}
