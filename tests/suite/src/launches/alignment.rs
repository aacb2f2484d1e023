//! Addresses are checked against the widest access that the kernel makes through them.

use cuda_driver::{Args, DeviceBuffer, LaunchConfig, Module, Param, Result, Stream, View, ViewMut};
use cuda_harness::{TestResult, cuda_test};

use super::{assert_refused, on_both_streams, start};

const PTX: &[u8] = include_bytes!("../../kernels/checked.ptx");

#[derive(Param)]
#[repr(C)]
struct Copy<'a> {
    from: View<'a, f32>,
    to: ViewMut<'a, f32>,
}

#[derive(Param)]
#[repr(C)]
struct StricterCopy<'a> {
    #[aligned(64)]
    from: View<'a, f32>,
    to: ViewMut<'a, f32>,
}

#[cuda_driver::kernels(Wide, ptx = "kernels/checked.ptx")]
unsafe extern "C" {
    #[launch(threads = n / 4)]
    safe fn copy4(#[len(x, y)] n: u32, x: &[f32], y: &mut [f32]);

    #[link_name = "copy4"]
    #[launch(threads = n / 4)]
    safe fn copy4_by_lines(#[len(x, y)] n: u32, #[aligned(128)] x: &[f32], y: &mut [f32]);

    #[launch(grid = 1, block = 1)]
    #[requires(!wide, x.len() >= 4, y.len() >= 4)]
    safe fn first_four(wide: bool, x: &[f32], y: &mut [f32]);

    #[launch(grid = 1, block = 1)]
    #[requires(skip)]
    safe fn first_four_unless(skip: bool, #[aligned(4)] x: &[f32], y: &mut [f32]);

    #[launch(grid = 1, block = 1)]
    #[requires(x.len() >= 1, y.len() >= 4)]
    safe fn spread_first(x: &[f32], y: &mut [f32]);

    #[launch(grid = 1, block = 1)]
    #[requires(x.len() >= 4, y.len() >= 4)]
    safe fn first_four_anywhere(x: &[f32], y: &mut [f32]);

    #[launch(grid = 1, block = 1)]
    #[requires(job.from.len() >= 4, job.to.len() >= 4)]
    safe fn first_four_of(job: Copy<'_>);

    #[link_name = "first_four_of"]
    #[launch(grid = 1, block = 1)]
    #[requires(job.from.len() >= 4, job.to.len() >= 4)]
    safe fn first_four_of_stricter(job: StricterCopy<'_>);
}

/// The numbers from 0 to 63, and room for four.
fn buffers(stream: &Stream) -> Result<(DeviceBuffer<f32>, DeviceBuffer<f32>)> {
    let numbers = Vec::from_iter((0..64_u8).map(f32::from));
    Ok((stream.upload(&numbers)?, stream.zeros(4)?))
}

fn load_at_run_time(context: &cuda_driver::Context) -> Result<Wide> {
    // SAFETY: it is the image that the declarations were checked against.
    unsafe { Wide::load_image(context, PTX) }
}

#[cuda_test]
fn a_view_that_a_wide_access_would_fault_on_is_refused() -> TestResult {
    for load in [Wide::load, load_at_run_time] {
        on_both_streams(load, |stream, kernels| {
            let (mut x, mut y) = buffers(stream)?;
            let parts = [
                "`copy4`",
                "`x` starts 4 bytes past a multiple of 16",
                "#[aligned",
            ];
            assert_refused(kernels.copy4(stream, &x.slice(1..5), &mut y), &parts);
            assert_refused(
                kernels.copy4(stream, &y, &mut x.slice_mut(2..6)),
                &["`y` starts 8 bytes"],
            );
            kernels.copy4(stream, &x.slice(4..8), &mut y)?;
            assert_eq!(stream.download(&y)?, [4.0, 5.0, 6.0, 7.0]);
            // No thread runs for less than four elements.
            kernels.copy4(stream, &x.slice(1..3), &mut y.slice_mut(1..3))
        })?;
    }
    Ok(())
}

#[cuda_test]
fn the_attribute_raises_and_lowers_the_alignment() -> TestResult {
    let (stream, kernels) = start(Wide::load)?;
    let (x, mut y) = buffers(&stream)?;
    assert_refused(
        kernels.copy4_by_lines(&stream, &x.slice(4..8), &mut y),
        &["multiple of 128"],
    );
    kernels.copy4_by_lines(&stream, &x.slice(32..36), &mut y)?;
    assert_eq!(stream.download(&y)?[0], 32.0);
    kernels.first_four_unless(&stream, true, &x.slice(1..), &mut y)?;
    assert_eq!(stream.download(&y)?[0], 32.0);
    Ok(())
}

#[cuda_test]
fn a_narrow_path_beside_a_wide_one_does_not_lift_the_check() -> TestResult {
    let (stream, kernels) = start(Wide::load)?;
    let (x, mut y) = buffers(&stream)?;
    assert_refused(
        kernels.first_four(&stream, true, &x.slice(1..), &mut y),
        &["`x` starts 4 bytes"],
    );
    kernels.first_four(&stream, false, &x, &mut y)?;
    assert_eq!(stream.download(&y)?, [0.0, 1.0, 2.0, 3.0]);
    Ok(())
}

#[cuda_test]
fn a_test_of_one_address_leaves_the_others_checked() -> TestResult {
    let (stream, kernels) = start(Wide::load)?;
    let (mut x, mut y) = buffers(&stream)?;
    assert_refused(
        kernels.spread_first(&stream, &y, &mut x.slice_mut(1..)),
        &["`y` starts 4 bytes"],
    );
    kernels.spread_first(&stream, &x.slice(1..), &mut y)?;
    assert_eq!(stream.download(&y)?, [-1.0; 4]);
    Ok(())
}

#[cuda_test]
fn a_kernel_that_tests_its_addresses_takes_any() -> TestResult {
    let (stream, kernels) = start(Wide::load)?;
    let (x, mut y) = buffers(&stream)?;
    kernels.first_four_anywhere(&stream, &x.slice(3..), &mut y)?;
    assert_eq!(stream.download(&y)?, [3.0, 4.0, 5.0, 6.0]);
    Ok(())
}

#[cuda_test]
fn the_views_in_a_struct_are_checked_too() -> TestResult {
    let (stream, kernels) = start(Wide::load)?;
    let (x, mut y) = buffers(&stream)?;
    let (from, to) = (x.slice(1..), y.as_view_mut());
    assert_refused(
        kernels.first_four_of(&stream, Copy { from, to }),
        &["`job.from` starts 4 bytes"],
    );
    let (from, to) = (x.slice(8..), y.as_view_mut());
    assert_refused(
        kernels.first_four_of_stricter(&stream, StricterCopy { from, to }),
        &["multiple of 64"],
    );
    let (from, to) = (x.slice(8..), y.as_view_mut());
    kernels.first_four_of(&stream, Copy { from, to })?;
    assert_eq!(stream.download(&y)?[0], 8.0);
    Ok(())
}

#[cuda_test]
fn launches_by_name_are_checked_and_can_ask_for_less() -> TestResult {
    // SAFETY: the image is clang's.
    let (stream, module) = start(|context| unsafe { Module::load(context, PTX) })?;
    let (x, mut y) = buffers(&stream)?;
    let (kernel, x, one) = (
        module.kernel("first_four_unless")?,
        x.slice(1..),
        LaunchConfig::grid(1).block(1),
    );
    let mut args = Args::new();
    args.value(true).read(&x).write(&mut y);
    // SAFETY: the kernel is told to touch neither buffer.
    unsafe {
        assert_refused(
            kernel.launch(&stream, one, &args),
            &["argument 2", "with_alignment"],
        );
        kernel
            .with_alignment(1, 0, 4)?
            .launch(&stream, one, &args)?;
    }
    drop(args);
    assert_eq!(stream.download(&y)?, [0.0; 4]);
    assert_refused(
        kernel.with_alignment(1, 0, 12),
        &["12 is not a power of two"],
    );
    assert_refused(kernel.with_alignment(0, 0, 4), &["no address"]);
    Ok(())
}
