//! What reaches the kernel.

use std::sync::Arc;
use std::thread;

use cuda_driver::{Args, Context, DeviceBuffer, LaunchConfig, Param, View, ViewMut};
use cuda_harness::{TestResult, cuda_test};

use super::{Basics, assert_refused, start};

#[derive(Param)]
#[repr(C, align(16))]
struct Wide(u32, u32);

#[derive(Clone, Copy, Param)]
#[repr(C)]
struct Padded {
    tag: u8,
    value: f64,
    tail: i16,
}

#[derive(Param)]
#[repr(C, align(64))]
struct Line {
    inner: [Padded; 2],
    flags: [bool; 2],
}

#[derive(Param)]
#[repr(C)]
struct Blend<'a> {
    weight: u8,
    from: [View<'a, i32>; 2],
    mask: Option<&'a DeviceBuffer<i32>>,
    to: ViewMut<'a, i32>,
}

#[cuda_driver::kernels(pub(self) Arguments, ptx = "kernels/launches.ptx")]
unsafe extern "C" {
    #[launch(threads = n)]
    safe fn add_bias(
        #[len(x, bias, y, copy)] n: u32,
        x: &[i32],
        bias: Option<&[i32]>,
        y: &mut [i32],
        copy: Option<&mut [i32]>,
    );

    #[launch(grid = 1, block = 1)]
    #[requires(out.len() == 11)]
    safe fn echo(first: u8, wide: Wide, padded: Padded, flag: bool, line: Line, out: &mut [f64]);

    #[launch(grid = 1, block = 1)]
    #[requires(out.len() == 3)]
    safe fn raw_bytes(padded: Padded, out: &mut [u64]);

    #[launch(grid = 1, block = 1)]
    #[requires(out.len() == 7)]
    safe fn echo_numbers(a: u8, b: f64, c: i16, d: u32, e: bool, out: &mut [f64], f: f32, g: i64);

    #[launch(threads = n)]
    fn blend(#[len(job.to)] n: u32, job: Blend<'_>);

    /// The parameters have the names of the launcher's own.
    #[link_name = "saxpy"]
    #[launch(threads = call)]
    fn raw_saxpy(call: std::ffi::c_int, config: f32, stream: *const f32, r#in: &mut [f32]);

    #[cfg(false)]
    safe fn not_in_the_image(unknown: NoSuchType);

    #[cfg(true)]
    #[link_name = "_Z7mangledPi"]
    #[launch(grid = 1, block = 1)]
    #[requires(!out.is_empty())]
    safe fn answer(out: &mut [i32]);
}

const PADDED: Padded = Padded {
    tag: 4,
    value: 5.5,
    tail: -6,
};

#[cuda_test]
fn buffers_views_and_shared_buffers_are_all_arguments() -> TestResult {
    let (stream, basics) = start(Basics::load)?;
    let x = Arc::new(stream.upload(&[1.0f32, 2.0, 3.0])?);
    let mut y = stream.zeros::<f32>(3)?;
    basics.saxpy(&stream, 2.0, &x, &mut y)?;
    let mut tail = y.slice_mut(1..);
    for _ in 0..2 {
        basics.saxpy(&stream, 10.0, &x.slice(..2), &mut tail)?;
    }
    assert_eq!(stream.download(&y)?, [2.0, 24.0, 46.0]);
    Ok(())
}

#[cuda_test]
fn none_is_a_null_pointer() -> TestResult {
    let (stream, kernels) = start(Arguments::load)?;
    let (x, bias) = (stream.upload(&[1, 2])?, stream.upload(&[10, 20])?);
    let (mut y, mut copy) = (stream.zeros(2)?, stream.zeros(2)?);
    kernels.add_bias(&stream, &x, None, &mut y, Some(&mut copy))?;
    kernels.add_bias(&stream, &x, Some(&bias), &mut y, None)?;
    assert_eq!(stream.download(&copy)?, [1, 2]);
    assert_eq!(stream.download(&y)?, [11, 22]);

    let short = bias.slice(..1);
    assert_refused(
        kernels.add_bias(&stream, &x, Some(&short), &mut y, None),
        &["`bias` has 1"],
    );
    Ok(())
}

#[cuda_test]
fn every_field_of_aligned_and_padded_structs_arrives() -> TestResult {
    let (stream, kernels) = start(Arguments::load)?;
    let mut out = stream.zeros(11)?;
    let inner = [
        Padded { tag: 7, ..PADDED },
        Padded {
            value: 8.25,
            ..PADDED
        },
    ];
    let line = Line {
        inner,
        flags: [false, true],
    };
    kernels.echo(&stream, 1, Wide(2, 3), PADDED, true, line, &mut out)?;
    assert_eq!(
        stream.download(&out)?,
        [1.0, 2.0, 3.0, 4.0, 5.5, -6.0, 1.0, 7.0, 8.25, 0.0, 1.0]
    );
    Ok(())
}

/// A launcher of numbers and slices lays them out itself, and every other launch leaves that to the driver.
#[cuda_test]
fn numbers_of_every_size_arrive_alike_from_a_launcher_and_from_a_list() -> TestResult {
    let (stream, kernels) = start(Arguments::load)?;
    let (mut flat, mut listed) = (stream.zeros::<f64>(7)?, stream.zeros::<f64>(7)?);
    kernels.echo_numbers(&stream, 200, 0.5, -3, 1 << 31, true, &mut flat, 1.5, -9)?;
    let mut args = Args::new();
    args.value(200u8)
        .value(0.5f64)
        .value(-3i16)
        .value(1u32 << 31)
        .value(true);
    args.write(&mut listed).value(1.5f32).value(-9i64);
    let kernel = kernels.module().kernel("echo_numbers")?;
    // SAFETY: these are its arguments, and it writes seven elements.
    unsafe { kernel.launch(&stream, LaunchConfig::grid(1).block(1), &args) }?;
    drop(args);
    let expected = [200.0, 0.5, -3.0, 2_147_483_648.0, 1.0, 1.5, -9.0];
    assert_eq!(stream.download(&flat)?, expected);
    assert_eq!(stream.download(&listed)?, expected);
    Ok(())
}

#[cuda_test]
fn padding_arrives_as_zeros() -> TestResult {
    let (stream, kernels) = start(Arguments::load)?;
    let mut out = stream.zeros(3)?;
    kernels.raw_bytes(&stream, PADDED, &mut out)?;
    assert_eq!(stream.download(&out)?, [4, 5.5f64.to_bits(), 0xfffa]);
    Ok(())
}

#[cuda_test]
fn slices_in_a_struct_are_ordered_like_arguments() -> TestResult {
    let (producer, kernels) = start(Arguments::load)?;
    let context = producer.context();
    let (worker, consumer) = (context.create_stream()?, context.create_stream()?);
    let (x, mask) = (producer.upload(&[1, 2, 3])?, producer.upload(&[1, 0, 1])?);
    let (mut doubled, mut to) = (producer.zeros(3)?, producer.zeros(3)?);
    kernels.add_bias(&producer, &x, Some(&x), &mut doubled, None)?;

    let from = [doubled.slice(..), x.slice(..)];
    let job = Blend {
        weight: 10,
        from,
        mask: Some(&mask),
        to: to.slice_mut(..),
    };
    // SAFETY: all four slices have three elements.
    unsafe { kernels.blend(&worker, job) }?;
    producer.fill(0, &mut doubled)?;
    assert_eq!(consumer.download(&to)?, [21, 0, 63]);
    Ok(())
}

#[cuda_test]
fn a_typed_kernel_takes_structs_and_optional_slices() -> TestResult {
    type AddBias<'a> = (
        u32,
        &'a [i32],
        Option<&'a [i32]>,
        &'a mut [i32],
        Option<&'a mut [i32]>,
    );
    let (stream, kernels) = start(Arguments::load)?;
    let add_bias = kernels
        .module()
        .typed_kernel::<AddBias<'static>>("add_bias")?;
    let x = stream.upload(&[1, 2])?;
    let (mut doubled, mut to) = (stream.zeros(2)?, stream.zeros(2)?);
    let config = LaunchConfig::threads(2);
    // SAFETY: every slice has two elements.
    unsafe { add_bias.launch(&stream, config, (2, &x, Some(&x), &mut doubled, None)) }?;

    let blend = kernels.module().typed_kernel::<(u32, Blend<'_>)>("blend")?;
    let mut job = Blend {
        weight: 10,
        from: [doubled.slice(..), x.slice(..)],
        mask: None,
        to: to.slice_mut(..),
    };
    // SAFETY: as above.
    unsafe { blend.launch(&stream.context().create_stream()?, config, (2, &mut job)) }?;
    assert_eq!(stream.download(&to)?, [21, 42]);
    Ok(())
}

#[cuda_test]
fn a_raw_pointer_is_passed_as_it_is() -> TestResult {
    let (stream, kernels) = start(Arguments::load)?;
    let (x, mut y) = (stream.upload(&[1.0f32, 2.0])?, stream.zeros(2)?);
    // SAFETY: both buffers have two elements, and `x` outlives the work on its stream.
    unsafe { kernels.raw_saxpy(&stream, 2, 3.0, x.as_raw() as *const f32, &mut y) }?;
    assert_eq!(stream.download(&y)?, [3.0, 6.0]);
    Ok(())
}

#[cuda_test]
fn a_kernel_after_one_removed_by_cfg_keeps_its_identity() -> TestResult {
    let (stream, kernels) = start(Arguments::load)?;
    let mut out = stream.zeros(1)?;
    kernels.answer(&stream, &mut out)?;
    assert_eq!(stream.download(&out)?, [42]);
    assert_eq!(kernels.module().kernel("answer")?.symbol(), "_Z7mangledPi");
    Ok(())
}

#[cuda_test]
fn threads_that_share_a_kernel_keep_their_own_arguments() -> TestResult {
    let (stream, basics) = start(Basics::load)?;
    let x = stream.upload(&[1.0f32; 5])?;
    let sum = |a: f32| {
        let stream = stream.context().create_stream()?;
        let mut y = stream.zeros(5)?;
        (0..20).try_for_each(|_| basics.saxpy(&stream, a, &x, &mut y))?;
        stream.download(&y)
    };
    thread::scope(|scope| {
        for a in (1..=8u8).map(f32::from) {
            scope.spawn(move || assert_eq!(sum(a).unwrap(), [20.0 * a; 5]));
        }
    });
    Ok(())
}

#[cuda_test(two_devices)]
fn a_stream_of_another_context_is_refused() -> TestResult {
    let (_, basics) = start(Basics::load)?;
    let stream = Context::primary(1)?.create_stream()?;
    let (x, mut y) = (stream.zeros(1)?, stream.zeros(1)?);
    assert_refused(
        basics.saxpy(&stream, 1.0, &x, &mut y),
        &["`saxpy`", "device 0", "device 1"],
    );
    Ok(())
}
