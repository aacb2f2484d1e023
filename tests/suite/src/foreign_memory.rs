//! Device memory from and to other owners, and their calls on ours.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;

use cuda_driver::sys::CUresult;
use cuda_driver::{DeviceBuffer, ErrorKind, Ready, View, ViewMut};
use cuda_harness::{TestResult, cuda_test};

use crate::common::{
    Calls, HostMemory, HostStream, LONG, SLOW, assert_busy, assert_error, current_context, gpu,
    paused, raw,
};

#[cuda_test]
fn wrapped_memory_is_valid_after_the_stream_or_event_that_was_named() -> TestResult {
    let g = gpu()?;
    let (host, memory, event) = (
        HostStream::new(&g.context)?,
        HostMemory::new(&g.context, 16)?,
        g.context.create_event()?,
    );
    let stream = host.lend()?;
    for (value, ready) in [(1, Ready::from(&stream)), (2, Ready::from(&event))] {
        g.k.spin(&stream, SLOW)?;
        g.context
            // SAFETY: the memory and the stream are ours.
            .with_current(|| unsafe { raw!(cuMemsetD32Async(memory.0, value, 4, host.0)) })?;
        stream.record(&event)?;
        // SAFETY: the memory outlives the buffer, which is closed.
        let x = paused(|| unsafe { DeviceBuffer::<u32>::wrap(ready, memory.0, 4, drop) })?;
        g.b.record(&event)?;
        assert_eq!(g.a.download(&x)?, [value; 4]);
        x.close()?;
    }
    Ok(())
}

#[cuda_test(not_sanitized)]
fn wrapped_memory_is_released_after_its_work_and_the_drop_does_not_wait() -> TestResult {
    let g = gpu()?;
    let (memory, (sender, released), stream) = (
        HostMemory::new(&g.context, 16)?,
        mpsc::channel(),
        g.a.clone(),
    );
    let release = move |address| {
        sender
            .send((
                address,
                std::thread::current().id(),
                stream.query().unwrap(),
            ))
            .unwrap()
    };
    // SAFETY: the memory outlives the flush.
    let mut x = unsafe { DeviceBuffer::<u32>::wrap(Ready::Now(&g.context), memory.0, 4, release)? };
    g.k.slow_fill(&g.a, LONG, 1, &mut x)?;
    paused(|| {
        drop(x);
        assert!(!g.a.query().unwrap() && released.try_recv().is_err());
    });
    g.context.flush()?;
    let (address, thread, idle) = released.try_recv()?;
    assert!(address == memory.0 && thread != std::thread::current().id() && idle);
    Ok(())
}

#[cuda_test]
fn read_only_memory_refuses_every_write() -> TestResult {
    let g = gpu()?;
    let owner = g.a.upload(&[3u32; 4])?;
    // SAFETY: `owner` outlives the buffer, and is not written.
    let mut x = unsafe { DeviceBuffer::<u32>::wrap_read_only(&g.a, owner.as_raw(), 4, drop)? };
    assert!(x.is_read_only() && !owner.is_read_only());
    assert_eq!(g.b.download(&x)?, [3; 4]);
    assert_error(
        g.b.fill(0, &mut x),
        ErrorKind::InvalidArgument,
        &["read-only"],
    );
    assert_error(
        g.k.add(&g.b, 1, &mut x.slice_mut(1..)),
        ErrorKind::InvalidArgument,
        &["read-only"],
    );
    assert_error(
        g.b.with_raw(&mut x, |_, _| ()),
        ErrorKind::InvalidArgument,
        &["read-only"],
    );
    assert_error(
        g.b.capture(|stream| stream.fill(0, &mut x)),
        ErrorKind::InvalidArgument,
        &["read-only"],
    );
    Ok(x.close()?)
}

#[cuda_test]
fn a_bad_pointer_is_refused_with_the_reason_and_still_released() -> TestResult {
    let g = gpu()?;
    let (memory, calls, host) = (
        HostMemory::new(&g.context, 1024)?,
        Calls::default(),
        [0u32; 4],
    );
    let cases = [
        (0, 1, "not device memory"),
        (host.as_ptr() as u64, 4, "not device memory"),
        (memory.0 + 2, 1, "not aligned"),
        (memory.0 + 4, 1 << 30, "left"),
        (memory.0, usize::MAX, "overflows"),
    ];
    for (address, len, reason) in cases {
        // SAFETY: each of these is refused.
        assert_error(
            unsafe { DeviceBuffer::<u32>::wrap(&g.a, address, len, calls.closure()) },
            ErrorKind::InvalidArgument,
            &[reason],
        );
    }
    assert_eq!(calls.count(), cases.len());
    Ok(())
}

#[cuda_test(two_devices)]
fn memory_of_another_device_is_refused() -> TestResult {
    let (first, second) = (gpu()?, crate::common::gpu_on(1)?);
    let x = second.a.zeros::<u32>(1)?;
    // SAFETY: it is refused.
    assert_error(
        unsafe { View::<u32>::borrow_raw(&first.a, x.as_raw(), 1) },
        ErrorKind::InvalidArgument,
        &["on device 1"],
    );
    Ok(())
}

#[cuda_test]
fn a_borrowed_view_is_handed_back_in_the_lenders_order() -> TestResult {
    let g = gpu()?;
    let (host, memory) = (
        HostStream::new(&g.context)?,
        HostMemory::new(&g.context, 16)?,
    );
    let stream = host.lend()?;
    g.k.spin(&stream, SLOW)?;
    // SAFETY: the memory and the stream are ours, and are left alone until the view is dropped.
    let mut view = unsafe {
        g.context
            .with_current(|| raw!(cuMemsetD32Async(memory.0, 1, 4, host.0)))?;
        ViewMut::<u32>::borrow_raw(&stream, memory.0, 4)?
    };
    assert_error(
        g.a.capture(|stream| g.k.add(stream, 1, &mut view)),
        ErrorKind::Capture,
        &["release closure"],
    );
    g.k.add(&g.a, 1, &mut view)?;
    g.k.slow_fill(&g.b, SLOW, 7, &mut view.slice_mut(2..))?;
    drop(view);
    assert_eq!(memory.read(host.0)?, [2, 2, 7, 7]);
    Ok(())
}

#[cuda_test(simulator, two_devices, may_leak)]
fn a_fault_on_another_device_does_not_hand_a_borrowed_view_back_early() -> TestResult {
    let (g, peer) = (gpu()?, crate::common::gpu_on(1)?);
    peer.context.enable_peer_access(&g.context)?;
    let (mut x, mut near, mut far) = (g.a.upload(&[4u32; 4])?, g.b.zeros(4)?, peer.a.zeros(4)?);
    // SAFETY: `x` outlives the view, and is only used on the lender's stream after it.
    let view = unsafe { View::<u32>::borrow_raw(&g.a, x.as_raw(), 4)? };
    let fresh = peer.context.create_stream()?;
    peer.k.slow_copy(&fresh, 0, &view, &mut far)?;
    g.k.slow_copy(&g.b, SLOW, &view, &mut near)?;
    cuda_sim::fault(1, CUresult::CUDA_ERROR_ILLEGAL_ADDRESS);
    drop(view);
    g.a.fill(0, &mut x)?;
    assert_eq!(g.a.download(&near)?, [4; 4]);
    Ok(())
}

#[cuda_test]
fn a_buffer_is_given_up_in_a_streams_order_and_taken_over() -> TestResult {
    let g = gpu()?;
    let mut x = g.a.zeros::<u32>(4)?;
    let (graph, ()) =
        g.a.capture(|stream| g.k.slow_fill(stream, SLOW, 8, &mut x))?;
    graph.launch(&g.a)?;
    let refused = x.into_raw(&g.b).unwrap_err();
    assert_eq!(refused.error().kind(), ErrorKind::InUse);
    drop(graph);
    let mut x = refused.into_inner();
    g.context.flush()?;
    g.k.spin(&g.a, SLOW)?;
    g.k.add(&g.a, 1, &mut x)?;
    // SAFETY: the memory was given up to us on that stream.
    let x = unsafe { DeviceBuffer::<u32>::from_raw(&g.b, x.into_raw(&g.b)?, 4)? };
    assert_eq!(g.c.download(&x)?, [9; 4]);
    Ok(())
}

#[cuda_test]
fn a_raw_call_is_ordered_between_our_operations() -> TestResult {
    let g = gpu()?;
    let (mut from, mut to) = (g.a.zeros::<u32>(4)?, g.a.zeros::<u32>(4)?);
    g.k.slow_fill(&g.a, SLOW, 1, &mut from)?;
    let value = g.b.with_raw((&from, &mut to), |stream, (from, to)| {
        assert_eq!(current_context(), g.context.as_raw());
        g.k.spin(&g.b, SLOW).unwrap();
        // SAFETY: both hold 16 bytes.
        unsafe { raw!(cuMemcpyDtoDAsync_v2(to as u64, from as u64, 16, stream)) };
        42
    })?;
    g.a.fill(2, &mut from)?;
    assert_eq!((value, g.c.download(&to)?), (42, vec![1; 4]));
    Ok(())
}

#[cuda_test]
fn a_raw_call_takes_options_and_lists_and_may_nest() -> TestResult {
    let g = gpu()?;
    let (input, mut x) = (g.a.upload(&[5u32])?, g.a.zeros::<u32>(3)?);
    let parts: Vec<_> = x.chunks_mut(1)?.collect();
    g.b.with_raw(
        (Some(&input), None::<&DeviceBuffer<u8>>, parts),
        |_, (from, none, parts)| {
            assert!(none.is_none());
            g.b.with_raw([input.as_view()], |stream, [again]| {
                assert_eq!(Some(again), from);
                // SAFETY: each holds 4 bytes.
                parts.into_iter().for_each(|to| unsafe {
                    raw!(cuMemcpyDtoDAsync_v2(to as u64, again as u64, 4, stream))
                });
            })
        },
    )??;
    assert_eq!(g.c.download(&x)?, [5; 3]);
    Ok(())
}

#[cuda_test]
fn a_raw_call_that_panics_is_still_waited_for() -> TestResult {
    let g = gpu()?;
    let mut x = g.a.zeros::<u32>(4)?;
    let call = || {
        g.b.with_raw(&mut x, |stream, x| {
            g.k.spin(&g.b, SLOW).unwrap();
            // SAFETY: it holds 4 elements.
            unsafe { raw!(cuMemsetD32Async(x as u64, 6, 4, stream)) };
            panic!("on purpose");
        })
    };
    assert!(catch_unwind(AssertUnwindSafe(call)).is_err() && current_context().is_null());
    assert_eq!(g.c.download(&x)?, [6; 4]);
    Ok(())
}

#[cuda_test(not_sanitized)]
fn wrapping_behind_a_slow_event_holds_back_nothing_else() -> TestResult {
    let g = gpu()?;
    let (memory, slow, quick) = (
        HostMemory::new(&g.context, 8)?,
        g.context.create_event()?,
        g.context.create_event()?,
    );
    g.k.spin(&g.a, LONG)?;
    g.a.record(&slow)?;
    g.k.spin(&g.b, 1)?;
    g.b.record(&quick)?;
    // SAFETY: the memory outlives the buffers, which are closed.
    let wrap =
        |event, offset| unsafe { DeviceBuffer::<u32>::wrap(event, memory.0 + offset, 1, drop) };
    let (first, second) = paused(|| (wrap(&slow, 0), wrap(&quick, 4)));
    second?.close()?;
    assert_busy(&g.a);
    Ok(first?.close()?)
}

#[cuda_test]
fn lent_memory_goes_back_to_the_lending_threads_stream() -> TestResult {
    let g = gpu()?;
    let (stream, memory) = (
        g.context.per_thread_stream()?,
        HostMemory::new(&g.context, 16)?,
    );
    // SAFETY: the memory outlives the view and the work on the stream.
    let mut view = unsafe { ViewMut::<u32>::borrow_raw(&stream, memory.0, 4)? };
    crate::common::elsewhere(|| g.k.slow_fill(&stream, SLOW, 9, &mut view))?;
    drop(view);
    let seen = memory.read::<4>(cuda_driver::sys::CU_STREAM_PER_THREAD)?;
    stream.synchronize()?;
    assert_eq!(seen, [9; 4]);
    Ok(())
}

#[cuda_test(simulator)]
fn dropping_a_lent_view_in_a_capture_does_not_wait() -> TestResult {
    let g = gpu()?;
    let memory = HostMemory::new(&g.context, 16)?;
    g.k.spin(&g.a, LONG)?;
    let before = cuda_sim::blocking_calls_on_this_thread();
    // SAFETY: the memory outlives the view, which is never used.
    g.a.capture(|stream| unsafe { ViewMut::<u32>::borrow_raw(stream, memory.0, 4) }.map(drop))?;
    assert_eq!(cuda_sim::blocking_calls_on_this_thread(), before);
    Ok(())
}

#[cuda_test(simulator)]
fn running_out_of_memory_does_not_wait_long_for_a_release_closure() -> TestResult {
    let g = gpu()?;
    let memory = HostMemory::new(&g.context, 16)?;
    // The channel stands for a pool's lock, which the allocating thread holds.
    let ((unlock, lock), (report, got_lock)) = (mpsc::channel::<()>(), mpsc::channel());
    let release = move |_| {
        report
            .send(
                lock.recv_timeout(std::time::Duration::from_secs(30))
                    .is_ok(),
            )
            .unwrap()
    };
    // SAFETY: the memory outlives its release.
    drop(unsafe { DeviceBuffer::<u32>::wrap(Ready::Now(&g.context), memory.0, 4, release)? });
    assert!(g.a.uninit::<u8>(g.context.memory_usage()?.total).is_err());
    let _ = unlock.send(());
    assert!(got_lock.recv()?, "it would have waited for ever");
    Ok(())
}

/// As PyTorch's expandable segments do.
#[cuda_test]
fn memory_that_spans_several_mappings_can_be_wrapped() -> TestResult {
    let g = gpu()?;
    let (graph, owner) = g.a.capture(|stream| {
        drop(stream.uninit::<u8>(2 << 20)?);
        stream.zeros::<u8>(6 << 20)
    })?;
    graph.launch(&g.a)?;
    // SAFETY: `owner` outlives the view, and nothing writes it meanwhile.
    let view = unsafe { View::<u8>::borrow_raw(&g.a, owner.as_raw(), owner.len())? };
    assert!(g.a.download(&view)? == vec![0; 6 << 20]);
    Ok(())
}

#[cuda_test(simulator)]
fn a_context_that_frees_the_last_memory_of_anothers_pool_destroys_that() -> TestResult {
    let host = cuda_driver::Context::primary(0)?;
    // SAFETY: it is closed while `host` keeps the context alive.
    let plug_in = unsafe { cuda_driver::Context::borrow_raw(host.as_raw())? };
    let stream = host.create_stream()?;
    let x = plug_in.create_stream()?.zeros::<u32>(4)?;
    let address = x.into_raw(&stream)?;
    plug_in.close()?;
    // SAFETY: the memory was given up to us on that stream.
    drop(unsafe { DeviceBuffer::<u32>::from_raw(&stream, address, 4)? });
    drop(stream);
    host.close()?;
    assert_eq!(cuda_sim::counts().of("cuMemPoolDestroy"), 1);
    Ok(())
}

#[cuda_test]
fn a_pool_outlasts_its_context_while_memory_that_was_given_up_is_out() -> TestResult {
    let g = gpu()?;
    // SAFETY: `g` keeps the context alive.
    let plug_in = unsafe { cuda_driver::Context::borrow_raw(g.context.as_raw())? };
    let address = plug_in
        .create_stream()?
        .upload(&[5u32; 4])?
        .into_raw(&g.a)?;
    plug_in.close()?;
    assert!(cuda_harness::on_gpu() || cuda_sim::counts().of("cuMemPoolDestroy") == 0);
    // SAFETY: the memory was given up to us on that stream.
    let x = unsafe { DeviceBuffer::<u32>::from_raw(&g.a, address, 4)? };
    assert_eq!(g.b.download(&x)?, [5; 4]);
    x.close()?;
    // SAFETY: the context is current.
    Ok(g.context
        .with_current(|| unsafe { raw!(cuCtxSynchronize()) })?)
}
