//! Devices and contexts.

use cuda_driver::sys::{self, CUcontext};
use cuda_driver::{
    Context, Copy2d, Device, DeviceBuffer, Driver, ErrorKind, Event, Graph, PinnedBuffer, Ready,
    Stream,
};
use cuda_harness::{TestResult, cuda_test};

use crate::common::{
    Calls, Kernels, LONG, SLOW, assert_error, current_context, elsewhere, gpu, gpu_on, paused, raw,
};

/// A context of the host program's, which is not left current.
pub fn create_raw_context() -> TestResult<CUcontext> {
    let (device, mut context) = (Device::get(0)?.as_raw(), CUcontext::default());
    // SAFETY: the outputs are writable.
    unsafe {
        raw!(cuCtxCreate_v2(&mut context, 0, device));
        raw!(cuCtxPopCurrent_v2(&mut CUcontext::default()));
    }
    Ok(context)
}

#[cuda_test]
fn handles_are_send_and_sync() {
    fn check<T: Send + Sync + std::fmt::Debug>() {}
    check::<(
        Context,
        Stream,
        Event,
        Graph,
        DeviceBuffer<f32>,
        PinnedBuffer<f32>,
        cuda_driver::Error,
    )>();
    check::<(
        cuda_driver::View<'static, f32>,
        cuda_driver::ViewMut<'static, f32>,
        cuda_driver::Arena,
    )>();
    check::<(sys::CUstream, sys::CUevent, CUcontext)>();
}

#[cuda_test]
fn a_device_describes_itself() -> TestResult {
    let device = Device::get(0)?;
    assert_eq!(Device::all()?[0], device);
    assert!(!device.name()?.is_empty());
    assert_ne!(device.uuid()?, [0; 16]);
    assert!(device.total_memory()? > 1 << 30 && device.multiprocessor_count()? > 0);
    assert!(device.compute_capability()?.major >= 5 && Driver::get()?.version().major >= 12);
    assert_eq!(
        device.attribute(sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_WARP_SIZE)?,
        32
    );
    assert!(!device.can_access_peer(device)?);
    Ok(())
}

#[cuda_test]
fn a_missing_device_is_named_with_the_count() -> TestResult {
    let count = Device::count()?;
    assert_error(
        Context::primary(count),
        ErrorKind::NotFound,
        &[
            &format!("open device {count}"),
            &format!("sees {count} device"),
        ],
    );
    assert_error(
        Context::primary(usize::MAX),
        ErrorKind::NotFound,
        &[&usize::MAX.to_string()],
    );
    Ok(())
}

#[cuda_test]
fn a_buffer_is_made_used_and_dropped_on_three_threads() -> TestResult {
    let g = gpu()?;
    let mut x = elsewhere(|| g.a.upload(&[1u32, 2]))?;
    elsewhere(|| {
        g.k.add(&g.b, 10, &mut x)
            .map(|()| assert!(current_context().is_null()))
    })?;
    assert_eq!(g.c.download(&x)?, [11, 12]);
    elsewhere(|| {
        drop(x);
        assert!(current_context().is_null());
    });
    Ok(())
}

#[cuda_test(own_process)]
fn the_hosts_context_stays_current_through_calls_failures_and_drops() -> TestResult {
    let host = create_raw_context()?;
    // SAFETY: the context is alive.
    unsafe { raw!(cuCtxPushCurrent_v2(host)) };
    let g = gpu()?;
    let mut x = g.a.upload(&[1u32])?;
    g.k.add(&g.b, 1, &mut x)?;
    assert_eq!(g.a.download(&x)?, [2]);
    assert!(g.a.uninit::<u8>(1 << 50).unwrap_err().is_out_of_memory());
    assert_eq!(g.context.with_current(current_context)?, g.context.as_raw());
    assert_eq!(current_context(), host);
    drop((x, g));
    assert_eq!(current_context(), host);
    // SAFETY: the context is ours.
    unsafe { raw!(cuCtxDestroy_v2(host)) };
    Ok(())
}

#[cuda_test(own_process)]
fn another_contexts_memory_can_be_copied_but_not_given_to_a_kernel() -> TestResult {
    let g = gpu()?;
    // SAFETY: the context is new, and nobody else destroys it.
    let other = unsafe { Context::from_raw(create_raw_context()?)? };
    assert_ne!(other, g.context);
    let stream = other.create_stream()?;
    let (mut ours, mut theirs) = (g.a.zeros::<u32>(4)?, stream.zeros::<u32>(4)?);
    assert_error(
        g.k.add(&g.a, 1, &mut theirs),
        ErrorKind::InvalidArgument,
        &["another context"],
    );
    assert_error(
        stream.record(&g.context.create_event()?),
        ErrorKind::InvalidArgument,
        &["belongs to"],
    );
    // SAFETY: the stream and the memory are alive, and both calls fail.
    unsafe {
        assert_error(
            Stream::borrow_raw(&other, g.a.as_raw()),
            ErrorKind::InvalidArgument,
            &["belongs to the context"],
        );
    }
    g.k.slow_fill(&g.a, SLOW, 7, &mut ours)?;
    stream.copy(&ours, &mut theirs)?;
    assert_eq!(stream.download(&theirs)?, [7; 4]);
    stream.fill(8, &mut theirs)?;
    g.b.copy_2d(&theirs, &mut ours, Copy2d::new(1, 2).target_pitch(2))?;
    assert_eq!(g.a.download(&ours)?, [8, 7, 8, 7]);
    drop((theirs, stream));
    Ok(other.close()?)
}

#[cuda_test(own_process)]
fn a_wrapped_context_is_released_once_after_all_that_was_made_from_it() -> TestResult {
    let (raw, calls) = (create_raw_context()?, Calls::default());
    // SAFETY: the context is destroyed only after the closure has run.
    let context = unsafe { Context::wrap(raw, calls.closure())? };
    let (stream, kernels) = (context.create_stream()?, Kernels::load(&context)?);
    let mut x = stream.zeros::<u32>(4)?;
    kernels.slow_fill(&stream, SLOW, 1, &mut x)?;
    let context = context.into_raw().unwrap_err().into_inner();
    assert_error(context.close(), ErrorKind::InUse, &["other handle"]);
    drop((stream, kernels));
    Driver::get()?.flush()?;
    assert_eq!(calls.count(), 0);
    drop(x);
    Driver::get()?.flush()?;
    assert_eq!(calls.count(), 1);
    // SAFETY: the context is ours again.
    unsafe { raw!(cuCtxDestroy_v2(raw)) };
    Ok(())
}

#[cuda_test]
fn wrapping_a_null_context_fails_and_still_releases() {
    let calls = Calls::default();
    // SAFETY: null is allowed, and refused.
    assert_error(
        unsafe { Context::wrap(CUcontext::default(), calls.closure()) },
        ErrorKind::InvalidArgument,
        &["null"],
    );
    assert_eq!(calls.count(), 1);
}

#[cuda_test]
fn a_borrowed_context_is_the_same_as_the_primary_one() -> TestResult {
    let g = gpu()?;
    // SAFETY: `g` keeps the context alive until it is given back.
    let borrowed = unsafe { Context::borrow_raw(g.context.as_raw())? };
    assert_eq!(
        (&borrowed, borrowed.device()),
        (&g.context, g.context.device())
    );
    let mut x = borrowed.create_stream()?.zeros::<u32>(2)?;
    g.k.add(&g.a, 3, &mut x)?;
    assert_eq!(g.b.download(&x)?, [3, 3]);
    drop(x);
    assert_eq!(borrowed.into_raw()?, g.context.as_raw());
    Ok(())
}

#[cuda_test(two_devices)]
fn work_on_two_devices_is_ordered() -> TestResult {
    let (first, second) = (gpu_on(0)?, gpu_on(1)?);
    let (mut x, mut y) = (first.a.zeros::<u32>(4)?, second.a.zeros::<u32>(4)?);
    for round in 1..4 {
        first.k.slow_fill(&first.a, SLOW, round, &mut x)?;
        second.b.copy(&x, &mut y)?;
        second.k.add(&second.a, 10, &mut y)?;
        first.b.copy(&y, &mut x)?;
        assert_eq!(second.c.download(&x)?, [round + 10; 4]);
        assert!(current_context().is_null());
    }
    Ok(())
}

#[cuda_test(two_devices)]
fn peer_access_lets_a_kernel_use_the_other_devices_buffers() -> TestResult {
    let (first, second) = (gpu_on(0)?, gpu_on(1)?);
    if !first
        .context
        .device()
        .can_access_peer(second.context.device())?
    {
        return cuda_harness::skip("the devices are not peers");
    }
    let mut x = second.a.upload(&[1u32, 2])?;
    let (graph, mut large) = second.a.capture(|stream| stream.zeros::<u32>(1 << 19))?;
    graph.launch(&second.a)?;
    assert_error(
        first.k.add(&first.a, 1, &mut x),
        ErrorKind::InvalidArgument,
        &["device 1", "peer access"],
    );
    first.context.enable_peer_access(&second.context)?;
    first.context.enable_peer_access(&second.context)?;
    first.k.add(&first.a, 1, &mut x)?;
    first.k.add(&first.a, 5, &mut large.slice_mut(..2))?;
    assert_eq!(second.a.download(&x)?, [2, 3]);
    assert_eq!(second.a.download(&large.slice(..3))?, [5, 5, 0]);
    Ok(())
}

#[cuda_test(configure(|machine| (machine.devices, machine.peer_access) = (2, false)))]
fn devices_that_are_not_peers_still_copy() -> TestResult {
    let (first, second) = (gpu_on(0)?, gpu_on(1)?);
    assert_error(
        first.context.enable_peer_access(&second.context),
        ErrorKind::Unsupported,
        &["device 0", "device 1"],
    );
    let copy = second.a.upload(&first.a.upload(&[4u32, 5])?)?;
    assert_eq!(second.b.download(&copy)?, [4, 5]);
    Ok(())
}

#[cuda_test(configure(|machine| machine.driver_version = 12000))]
fn the_oldest_driver_does_everything() -> TestResult {
    let g = gpu()?;
    let mut x = g.a.upload(&[1u32])?;
    let (mut graph, ()) = g.b.capture_parallel(|stream| g.k.add(stream, 1, &mut x))?;
    graph.launch(&g.c)?;
    graph.update(&g.b, |stream| g.k.add(stream, 10, &mut x))?;
    graph.launch(&g.context.legacy_stream()?)?;
    assert_eq!(g.a.download(&x)?, [12]);
    Ok(())
}

#[cuda_test(not_sanitized)]
fn equal_contexts_wait_for_each_others_work() -> TestResult {
    let g = gpu()?;
    // SAFETY: it is closed while `g` keeps the context alive.
    let same = unsafe { Context::borrow_raw(g.context.as_raw())? };
    let stream = same.create_stream()?;
    g.k.spin(&stream, LONG)?;
    g.context.synchronize()?;
    assert!(same == g.context && paused(|| stream.query())?);
    drop(stream);
    Ok(same.close()?)
}

/// No wait is queued for work that the host has seen finish, and compute-sanitizer must not take that for a race.
#[cuda_test]
fn a_later_equal_context_uses_and_frees_memory_that_is_ready() -> TestResult {
    let g = gpu()?;
    let mut x = g.a.zeros::<u32>(4)?;
    g.context.synchronize()?;
    // SAFETY: it is closed while `g` keeps the context alive.
    let same = unsafe { Context::borrow_raw(g.context.as_raw())? };
    same.create_stream()?.fill(7, &mut x)?;
    assert_eq!(g.a.download(&x)?, [7; 4]);
    let address = x.into_raw(&g.a)?;
    g.a.synchronize()?;
    // SAFETY: the allocation was given up, and its work has finished.
    let taken = unsafe { DeviceBuffer::<u32>::from_raw(Ready::Now(&same), address, 4)? };
    taken.close()?;
    Ok(same.close()?)
}

#[cuda_test(simulator)]
fn a_module_outlives_its_launch_on_a_stream_of_an_equal_context() -> TestResult {
    let g = gpu()?;
    // SAFETY: it is closed while `g` keeps the context alive.
    let same = unsafe { Context::borrow_raw(g.context.as_raw())? };
    let (stream, kernels) = (same.create_stream()?, Kernels::load(&g.context)?);
    cuda_sim::reset_counts();
    kernels.spin(&stream, LONG)?;
    let counts = paused(|| {
        drop(kernels);
        std::thread::sleep(std::time::Duration::from_millis(100));
        format!("{:?}", cuda_sim::counts())
    });
    assert!(!counts.contains("cuModuleUnload"), "{counts}");
    drop(stream);
    Ok(same.close()?)
}
