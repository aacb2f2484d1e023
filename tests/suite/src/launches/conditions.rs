//! What a declaration makes its launcher check.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cuda_driver::{Context, LaunchConfig};
use cuda_harness::{TestResult, cuda_test};

use super::{Basics, assert_refused, start};

const SIDE: usize = 4;

#[cuda_driver::kernels(Checked, ptx = "kernels/launches.ptx")]
unsafe extern "C" {
    #[launch(threads = (width, height), block = (SIDE, SIDE))]
    #[requires(out.len() >= width * height)]
    safe fn coordinates(width: i32, height: i32, out: &mut [i32]);

    #[link_name = "saxpy"]
    #[launch(threads = n)]
    fn saxpy_of(n: i32, a: f32, x: &[f32], y: &mut [f32]);

    #[link_name = "shape"]
    #[launch(block = (8, 2), shared_bytes = 64)]
    #[requires(out.len() >= 6, grid.z == 1, shared_bytes % (block.x * size_of::<u32>()) == 0)]
    safe fn flat_shape(out: &mut [u32]);

    #[link_name = "last_index"]
    #[launch(grid = 1, block = 1)]
    #[requires(n * n * n > 0)]
    fn cubed(n: u64, out: &mut [u64]);

    #[link_name = "shape"]
    #[launch(programmatic = out.len() > 6)]
    #[requires(out.len() >= 6)]
    safe fn early_if_long(out: &mut [u32]);

    #[link_name = "shape"]
    #[launch(programmatic = SWITCH.load(Relaxed))]
    #[requires(out.len() >= 6)]
    safe fn early_if_switched(out: &mut [u32]);
}

static SWITCH: AtomicBool = AtomicBool::new(false);

#[cuda_driver::kernels(Narrow)]
unsafe extern "C" {
    fn takes_a_byte(#[len(x)] n: u8, x: &[u8]);
}

#[cuda_test]
fn unequal_lengths_are_refused_by_name() -> TestResult {
    let (stream, basics) = start(Basics::load)?;
    let (x, mut y) = (stream.zeros(3)?, stream.zeros(4)?);
    let error = basics
        .saxpy(&stream, 1.0, &x, &mut y)
        .unwrap_err()
        .to_string();
    assert_eq!(
        error,
        "cannot launch `saxpy`: `x` has 3 elements and `y` has 4, but both must have `n`"
    );
    Ok(())
}

#[cuda_test]
fn empty_buffers_succeed_and_do_nothing() -> TestResult {
    let (stream, basics) = start(Basics::load)?;
    basics.saxpy(&stream, 1.0, &stream.zeros(0)?, &mut stream.zeros(0)?)?;
    let mut out = stream.zeros(6)?;
    basics.shape(&stream, LaunchConfig::grid((1 << 40, 0)), &mut out)?;
    assert_eq!(stream.download(&out)?, [0; 6]);
    Ok(())
}

#[cuda_test]
fn a_length_that_does_not_fit_its_parameter_is_refused() -> TestResult {
    let ptx = ".version 7.0\n.target sm_70\n.address_size 64\n\
               .visible .entry takes_a_byte(.param .u8 n, .param .u64 x) { ret; }";
    let stream = Context::primary(0)?.create_stream()?;
    // SAFETY: the kernel does nothing.
    let narrow = unsafe { Narrow::load_image(stream.context(), ptx.as_bytes()) }?;
    // SAFETY: as above.
    let launch =
        |len| unsafe { narrow.takes_a_byte(&stream, LaunchConfig::grid(1), &stream.zeros(len)?) };
    launch(255)?;
    assert_refused(
        launch(256),
        &["`x` has 256 elements", "`n` holds at most 255"],
    );
    Ok(())
}

#[cuda_test]
fn threads_whose_index_would_overflow_are_refused() -> TestResult {
    let (stream, checked) = start(Checked::load)?;
    let (x, mut y) = (stream.zeros(1)?, stream.zeros(1)?);
    // SAFETY: both launches are refused.
    let mut launch = |n| unsafe { checked.saxpy_of(&stream, n, 1.0, &x, &mut y) };
    assert_refused(
        launch(i32::MAX),
        &["`saxpy_of`", "2147483648 threads", "`n`", "2147483647"],
    );
    assert_refused(launch(-1), &["`n` is -1"]);
    Ok(())
}

#[cuda_test]
fn a_requirement_is_checked_without_wrapping() -> TestResult {
    let (stream, checked) = start(Checked::load)?;
    let mut out = stream.zeros(10)?;
    checked.coordinates(&stream, 5, 2, &mut out)?;
    assert_eq!(
        stream.download(&out)?,
        [0, 1, 2, 3, 4, 100, 101, 102, 103, 104]
    );

    let parts = [
        "`out.len() >= width * height`",
        "out.len() = 10, width = 11, height = 1",
    ];
    assert_refused(checked.coordinates(&stream, 11, 1, &mut out), &parts);
    // The product is 0 in 32 bits.
    assert_refused(
        checked.coordinates(&stream, 1 << 16, 1 << 16, &mut out),
        &parts[..1],
    );

    // SAFETY: the launch is refused.
    assert_refused(
        unsafe { checked.cubed(&stream, u64::MAX, &mut stream.zeros(1)?) },
        &["overflows"],
    );
    Ok(())
}

#[cuda_test]
fn a_declaration_fills_in_and_constrains_the_callers_config() -> TestResult {
    let (stream, checked) = start(Checked::load)?;
    let mut out = stream.zeros(6)?;
    let mut launch = |config| checked.flat_shape(&stream, config, &mut out);
    let one = LaunchConfig::grid(1);
    assert_refused(
        launch(one.block(16)),
        &["16 x 1 x 1", "fixes it at 8 x 2 x 1"],
    );
    assert_refused(launch(one.shared_bytes(32)), &["32 bytes", "need 64"]);
    assert_refused(
        launch(one.shared_bytes(65)),
        &["shared_bytes = 65, block.x = 8"],
    );
    assert_refused(
        launch(LaunchConfig::grid((1, 1, 2))),
        &["`grid.z == 1`", "grid.z = 2"],
    );
    launch(LaunchConfig::threads((17, 3)))?;
    assert_eq!(stream.download(&out)?, [3, 2, 1, 8, 2, 1]);
    Ok(())
}

#[cuda_test]
fn a_safe_launcher_refuses_a_programmatic_launch_that_nobody_vouched_for() -> TestResult {
    let (stream, basics) = start(Basics::load)?;
    let result = basics.shape(
        &stream,
        LaunchConfig::grid(1).programmatic(),
        &mut stream.zeros(6)?,
    );
    assert_refused(result, &["#[launch(programmatic)]"]);
    Ok(())
}

#[cuda_test]
fn a_condition_says_which_launches_are_programmatic() -> TestResult {
    let (stream, kernels) = start(Checked::load)?;
    let (early, mut out) = (LaunchConfig::grid(1).programmatic(), stream.zeros(7)?);
    kernels.early_if_long(&stream, early, &mut out)?;
    assert_refused(
        kernels.early_if_long(&stream, early, &mut out.slice_mut(1..)),
        &["vouch"],
    );
    assert_refused(
        kernels.early_if_switched(&stream, early, &mut out),
        &["vouch"],
    );
    SWITCH.store(true, Relaxed);
    Ok(kernels.early_if_switched(&stream, early, &mut out)?)
}
