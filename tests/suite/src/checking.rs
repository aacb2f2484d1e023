//! Check mode. `tests/planted` has more kinds of bug.

use std::sync::mpsc;

use cuda_driver::sys::{CUresult, CUstream};
use cuda_driver::{Args, Context, Driver, ErrorKind, LaunchConfig, Module, Param, Stream, ViewMut};
use cuda_harness::{
    TestResult, child, cuda_test, entry, install, on_simulator, output, take_check_notes,
    take_leaks,
};

use crate::common::{assert_error, expect_fault, raw};

#[derive(Param)]
#[repr(C)]
struct Job<'a> {
    at: i32,
    out: ViewMut<'a, u32>,
}

#[cuda_driver::kernels(Kernels, ptx = "kernels/strays.ptx")]
unsafe extern "C" {
    #[launch(grid = 1, block = 1)]
    safe fn poke(at: i32, x: &mut [u32]);
    #[launch(grid = 1, block = 1)]
    safe fn peek(at: i32, x: &[u32], out: &mut [u32]);
    #[launch(grid = 1, block = 1)]
    safe fn poke_row(row: i32, at: i32, rows: &mut [&mut [u32]]);
    #[launch(grid = 1, block = 1)]
    safe fn poke_field(job: Job<'_>);
    #[launch(grid = 1, block = 1)]
    fn poke_shared(#[read_only] x: &[u32], anywhere: *mut u32);
    #[launch(grid = 1, block = 1)]
    safe fn relate(a: &[u32], b: &[u32], out: &mut [u64]);
    #[launch(grid = 1, block = 1)]
    safe fn point_at_rows(rows: &mut [&mut [u32]], x: &mut [u32], out: &mut [u64]);
    #[launch(grid = 1, block = 1)]
    safe fn stamp(out: &mut [u64]);
    #[launch(grid = 1, block = 1)]
    safe fn await_flag(flag: &[u32], out: &mut [u32]);
    #[launch(grid = 1, block = 1)]
    safe fn add_into(#[len(from, to)] n: i32, from: &[u32], to: &mut [u32]);
    #[launch(grid = 1, block = 1)]
    safe fn count_and_poke(at: i32, x: &mut [u32]);
    #[launch(grid = 1, block = 1)]
    safe fn point_at(x: &[u32], out: &mut [u64]);
    #[launch(grid = 1, block = 1)]
    safe fn sum_into_row(x: &[u32], rows: &mut [&mut [u32]]);
}

/// Turns check mode on, and starts the driver. The tests that call it have no driver yet.
fn checked() -> TestResult<(Stream, Kernels)> {
    // SAFETY: the test has the process to itself, and has started no thread.
    unsafe { std::env::set_var("CUDA_DRIVER_CHECK", "1") };
    install()?;
    let context = Context::primary(0)?;
    Ok((context.create_stream()?, Kernels::load(&context)?))
}

#[cuda_test(no_driver)]
fn a_stray_write_is_named_and_goes_nowhere() -> TestResult {
    let (stream, k) = checked()?;
    let mut x = stream.upload(&[1u32; 12])?;
    for (at, place) in [
        (4, "element 4 of `x`, past the end of its 4 elements"),
        (-1, "element -1 of `x`, before"),
    ] {
        let parts = ["`poke`", place, "grid 1 x 1 x 1, block 1 x 1 x 1"];
        assert_error(
            k.poke(&stream, at, &mut x.slice_mut(3..7)),
            ErrorKind::BadAccess,
            &parts,
        );
    }
    assert_error(
        k.poke(&stream, 0, &mut x.slice_mut(3..3)),
        ErrorKind::BadAccess,
        &["element 0 of `x`"],
    );
    let job = Job {
        at: 2,
        out: x.slice_mut(1..3),
    };
    assert_error(
        k.poke_field(&stream, job),
        ErrorKind::BadAccess,
        &["element 2 of `job.out`"],
    );
    assert_eq!(stream.download(&x)?, [1; 12]);
    assert_eq!(take_check_notes(), [""; 0]);
    Ok(())
}

#[cuda_test(no_driver)]
fn a_write_into_the_next_argument_is_a_stray() -> TestResult {
    let (stream, k) = checked()?;
    let mut x = stream.zeros::<u32>(8)?;
    let (a, b) = x.split_at_mut(4);
    let mut rows = stream.upload_table([a, b])?;
    k.poke_row(&stream, 1, 3, &mut rows)?;
    assert_error(
        k.poke_row(&stream, 0, 4, &mut rows),
        ErrorKind::BadAccess,
        &["byte 16 of row 0 of `rows`"],
    );
    drop(rows);
    assert_eq!(stream.download(&x)?, [0, 0, 0, 0, 0, 0, 0, 7]);
    Ok(())
}

#[cuda_test(no_driver)]
fn a_stray_read_is_named_or_faults() -> TestResult {
    let (stream, k) = checked()?;
    let (x, mut out) = (stream.zeros::<u32>(1 << 16)?, stream.zeros::<u32>(1)?);
    let x = x.slice(5..8);
    assert_error(
        k.peek(&stream, 3, &x, &mut out),
        ErrorKind::BadAccess,
        &["`peek`", "past the end of `x`"],
    );
    assert_error(
        k.peek(&stream, -1, &x, &mut out),
        ErrorKind::BadAccess,
        &["before the start of `x`"],
    );
    let error = k.peek(&stream, 5000, &x, &mut out).unwrap_err();
    assert!(error.is_fatal(), "{error}");
    assert_error::<()>(
        Err(error),
        ErrorKind::Driver,
        &["cannot launch `peek`", "past the end of a slice"],
    );
    expect_fault()
}

#[cuda_test(no_driver)]
fn each_launch_takes_effect_once() -> TestResult {
    let (stream, k) = checked()?;
    let (one, mut x) = (stream.upload(&[1u32; 3])?, stream.zeros::<u32>(5)?);
    for _ in 0..3 {
        k.add_into(&stream, &one, &mut x.slice_mut(1..4))?;
        k.count_and_poke(&stream, 0, &mut x.slice_mut(4..))?;
    }
    assert_eq!(stream.download(&x)?, [0, 3, 3, 3, 1 + 2 + 3]);
    Ok(())
}

#[cuda_test(no_driver)]
fn overlapping_arguments_share_their_bytes() -> TestResult {
    let (stream, _) = checked()?;
    // SAFETY: it is a compiler's output.
    let module =
        unsafe { Module::load(stream.context(), include_bytes!("../kernels/strays.ptx")) }?;
    let x = stream.upload(&[1u32; 4])?;
    // SAFETY: `x` outlives it, and is not used meanwhile.
    let mut alias = unsafe { ViewMut::<u32>::borrow_raw(&stream, x.as_raw() + 4, 3) }?;
    let mut args = Args::new();
    args.value(3).read(&x).write(&mut alias);
    // SAFETY: these are its arguments, and it has one thread.
    unsafe {
        module
            .kernel("add_into")?
            .launch(&stream, LaunchConfig::threads(1).block(1), &args)
    }?;
    assert_eq!(stream.download(&x)?, [1, 2, 3, 4]);
    Ok(())
}

#[cuda_test(no_driver)]
fn a_kernel_may_store_and_compare_addresses() -> TestResult {
    let (stream, k) = checked()?;
    let (mut x, mut out) = (stream.zeros::<u32>(8)?, stream.zeros::<u64>(3)?);
    k.relate(&stream, &x.slice(..2), &x.slice(5..), &mut out)?;
    assert_eq!(stream.download(&out)?, [x.as_raw(), 1, 5]);

    let mut rows = stream.upload_table([stream.zeros::<u32>(1)?, stream.zeros::<u32>(1)?])?;
    k.point_at_rows(&stream, &mut rows, &mut x, &mut out)?;
    assert_eq!(
        stream.download(&out)?,
        [x.as_raw() + 4, rows.rows()[1].as_raw(), 5]
    );
    assert_eq!(stream.download(&rows.rows()[0])?, [1]);
    Ok(())
}

#[cuda_test(no_driver)]
fn numbers_that_look_like_an_address_stay_as_they_are() -> TestResult {
    let (stream, k) = checked()?;
    let mut x = stream.zeros::<u32>(2)?;
    let halves = [x.as_raw() as u32, (x.as_raw() >> 32) as u32];
    stream.copy(&halves, &mut x)?;
    let mut rows = stream.upload_table([stream.zeros::<u32>(1)?])?;
    k.sum_into_row(&stream, &x, &mut rows)?;
    let sum = halves[0].wrapping_add(halves[1]);
    assert_eq!(stream.download(&rows.rows()[0])?, [sum]);
    assert_eq!(take_check_notes(), [""; 0]);
    Ok(())
}

#[cuda_test(no_driver)]
fn memory_that_has_no_copy_never_gets_the_address_of_one() -> TestResult {
    let (stream, k) = checked()?;
    let (x, out) = (stream.zeros::<u32>(1)?, stream.zeros::<u64>(1)?);
    // SAFETY: nothing else uses it.
    k.point_at(&stream, &x, &mut unsafe { out.as_view().assume_disjoint() })?;
    assert_eq!(stream.download(&out)?, [x.as_raw()]);
    Ok(())
}

#[cuda_test(no_driver)]
fn results_that_vary_by_themselves_raise_no_alarm() -> TestResult {
    let (stream, k) = checked()?;
    let mut out = stream.zeros::<u64>(1)?;
    k.stamp(&stream, &mut out)?;
    assert_ne!(stream.download(&out)?, [0]);
    Ok(())
}

#[cuda_test(no_driver)]
fn beside_a_raw_pointer_a_shared_slice_is_compared_in_place() -> TestResult {
    let (stream, k) = checked()?;
    let (x, other) = (stream.zeros::<u32>(2)?, stream.zeros::<u32>(1)?);
    // SAFETY: it writes one element of each, and nothing else uses them.
    let launched = unsafe { k.poke_shared(&stream, &x, other.as_raw() as *mut u32) };
    assert_error(
        launched,
        ErrorKind::BadAccess,
        &["element 0 of `x`, which it may only read"],
    );
    let notes = take_check_notes();
    assert!(
        notes.len() == 1 && notes[0].contains("the bounds of `x` are not checked"),
        "{notes:?}"
    );
    Ok(())
}

#[cuda_test(no_driver)]
fn what_is_not_checked_works_and_is_said_once() -> TestResult {
    let (stream, k) = checked()?;
    let mut x = stream.zeros::<u32>(3)?;
    for _ in 0..2 {
        stream
            .capture(|stream| k.poke(stream, 0, &mut x))?
            .0
            .launch(&stream)?;
        // SAFETY: nothing else uses it.
        k.poke(&stream, 1, &mut unsafe { x.as_view().assume_disjoint() })?;
    }
    assert_eq!(stream.download(&x)?, [7, 7, 0]);
    let notes = take_check_notes();
    assert_eq!(notes.len(), 2, "{notes:?}");
    assert!(
        notes[0].contains("captured work is not checked"),
        "{notes:?}"
    );
    assert!(
        notes[1].contains("in `poke`, `x` is not checked"),
        "{notes:?}"
    );
    Ok(())
}

#[cuda_test(no_driver)]
fn a_launch_that_waits_for_the_host_is_judged_later() -> TestResult {
    let (stream, k) = checked()?;
    let (mut x, event) = (stream.zeros::<u32>(8)?, stream.context().create_event()?);
    let by_event = || stream.record(&event).and_then(|()| event.synchronize());
    for wait in [&|| stream.synchronize(), &by_event] as [&dyn Fn() -> _; 2] {
        let (open, gate) = mpsc::channel::<()>();
        stream.run_on_host_once(move || _ = gate.recv())?;
        k.poke(&stream, 0, &mut x.slice_mut(..2))?;
        k.poke(&stream, 2, &mut x.slice_mut(..2))?;
        drop(open);
        let parts = ["`poke`", "element 2 of `x`"];
        assert_error(wait(), ErrorKind::BadAccess, &parts);
    }
    assert_eq!(stream.download(&x)?[0], 7);
    Ok(())
}

#[cuda_test(gpu, no_driver)]
fn a_kernel_that_waits_for_a_flag_gets_it() -> TestResult {
    let (stream, k) = checked()?;
    let other = stream.context().create_stream()?;
    let (flag, mut out) = (stream.zeros::<u32>(1)?, stream.zeros::<u32>(1)?);
    // The first launch of a kernel may load it, which waits for whatever is running.
    k.poke(&other, 0, &mut out)?;
    stream.fill(0, &mut out)?;
    // SAFETY: the two kernels meet in one word, which the first reads as `volatile`.
    let [awaited, mut raised] = [(); 2].map(|()| unsafe { flag.as_view().assume_disjoint() });
    k.await_flag(&stream, &awaited, &mut out)?;
    k.poke(&other, 0, &mut raised)?;
    assert_eq!(stream.download(&out)?, [7]);
    Ok(())
}

#[cuda_test(no_driver)]
fn uninit_memory_has_every_bit_set() -> TestResult {
    let (stream, _) = checked()?;
    drop(stream.zeros::<u32>(3)?);
    assert_eq!(stream.download(&stream.uninit::<u32>(3)?)?, [u32::MAX; 3]);
    Ok(())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn checking_set(stream: CUstream, x: u64, at: i32) {
    // SAFETY: none, unless `at` is in range, and the tests keep it close to that.
    unsafe {
        raw!(cuMemsetD32Async(
            x.wrapping_add_signed(4 * i64::from(at)),
            7,
            1,
            stream
        ))
    };
}

#[cuda_driver::functions(Functions)]
unsafe extern "C" {
    #[link_name = "checking_set"]
    safe fn set(#[stream] stream: CUstream, x: &mut [u32], at: i32);
    #[link_name = "checking_set"]
    safe fn set_shared(#[stream] stream: CUstream, x: &[u32], at: i32);
}

#[cuda_test(no_driver)]
fn a_declared_function_is_checked_too() -> TestResult {
    let (stream, _) = checked()?;
    let (functions, mut x) = (Functions::load(stream.context())?, stream.zeros::<u32>(5)?);
    functions.set(&stream, &mut x.slice_mut(1..3), 1)?;
    let past = functions.set(&stream, &mut x.slice_mut(1..3), 2);
    assert_error(
        past,
        ErrorKind::BadAccess,
        &["cannot call `set`", "element 2 of `x`, past the end"],
    );
    let shared = functions.set_shared(&stream, &x, 4);
    assert_error(
        shared,
        ErrorKind::BadAccess,
        &["element 4 of `x`, which it may only read"],
    );
    assert_eq!(stream.download(&x)?, [0, 0, 7, 0, 0]);
    Ok(())
}

#[cuda_test(no_driver, configure(|machine| machine.virtual_memory = false))]
fn without_virtual_memory_launches_run_unchecked() -> TestResult {
    assert!(on_simulator());
    let (stream, k) = checked()?;
    let mut x = stream.zeros::<u32>(1)?;
    k.poke(&stream, 0, &mut x)?;
    assert_eq!(stream.download(&x)?, [7]);
    assert!(take_check_notes()[0].contains("`poke` runs unchecked"));
    Ok(())
}

#[cuda_test(simulator, no_driver)]
fn the_failure_of_any_driver_call_gives_an_error_or_the_right_result() -> TestResult {
    let (stream, k) = checked()?;
    const MORE_THAN_ITS_CALLS: usize = 48;
    for place in 0..=MORE_THAN_ITS_CALLS {
        // A new length is a new kind of launch, and with no idle slots it makes every call.
        let (one, mut x) = (
            stream.upload(&vec![1u32; place + 1])?,
            stream.zeros::<u32>(place + 1)?,
        );
        stream.context().trim()?;
        let failure = cuda_sim::Failure::new(CUresult::CUDA_ERROR_UNKNOWN).after(place as u64);
        cuda_sim::inject(failure.only(&[
            "cuMemCreate",
            "cuMemAddressReserve",
            "cuMemMap",
            "cuMemSet",
            "cuMemcpy",
            "cuLaunch",
        ]));
        let launched = k.add_into(&stream, &one, &mut x);
        cuda_sim::take_failure();
        assert_eq!(
            stream.download(&x)?,
            vec![u32::from(launched.is_ok()); place + 1],
            "{launched:?}"
        );
        assert!(launched.is_ok() || place < MORE_THAN_ITS_CALLS);
    }
    drop((stream, k));
    assert!(take_leaks()?.is_empty() && cuda_sim::take_findings().is_empty());
    Ok(())
}

#[entry]
fn start() {
    println!("{:?}", install().map(Driver::version));
}

#[cuda_test(no_driver)]
fn a_value_that_means_neither_on_nor_off_is_refused() -> TestResult {
    let text = output(child(start).env("CUDA_DRIVER_CHECK", "yes"))?;
    assert!(
        text.contains("CUDA_DRIVER_CHECK is \"yes\"; set it to 1"),
        "{text}"
    );
    Ok(())
}
