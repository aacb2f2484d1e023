//! Streams and events: owned, borrowed and wrapped.

use std::sync::mpsc;
use std::time::Duration;

use cuda_driver::sys::{CU_STREAM_LEGACY, CUevent, CUstream};
use cuda_driver::{ErrorKind, Event, Stream};
use cuda_harness::{TestResult, cuda_test, take_logs};

use crate::common::{
    Calls, HostMemory, HostStream, LONG, SLOW, assert_busy, assert_error, elsewhere, gpu, paused,
    raw,
};

#[cuda_test]
fn priorities_are_kept_and_clamped() -> TestResult {
    let g = gpu()?;
    let range = g.context.stream_priorities()?;
    assert_eq!(g.a.priority()?, 0);
    assert_eq!(
        g.context
            .create_stream_with_priority(*range.start())?
            .priority()?,
        *range.start()
    );
    assert_eq!(
        g.context.create_stream_with_priority(-1000)?.priority()?,
        *range.start()
    );
    Ok(())
}

#[cuda_test(not_sanitized)]
fn queries_follow_the_work() -> TestResult {
    let g = gpu()?;
    let event = g.context.create_event()?;
    assert!(g.a.query()? && event.query()?);
    g.k.spin(&g.a, LONG)?;
    g.a.record(&event)?;
    g.b.wait_event(&event)?;
    g.c.wait_stream(&g.a)?;
    assert!(!paused(|| event.query())?);
    [&g.a, &g.b, &g.c].into_iter().for_each(assert_busy);
    g.context.synchronize()?;
    assert!(g.a.query()? && event.query()? && g.c.query()?);
    Ok(())
}

#[cuda_test]
fn timed_events_measure_a_kernel_and_others_say_why_not() -> TestResult {
    let g = gpu()?;
    let (start, end, plain) = (
        g.context.create_timed_event()?,
        g.context.create_timed_event()?,
        g.context.create_event()?,
    );
    assert_error(
        end.elapsed_since(&start),
        ErrorKind::InvalidArgument,
        &["recorded"],
    );
    g.a.record(&start)?;
    g.k.spin(&g.a, SLOW)?;
    g.a.record(&end)?;
    g.a.record(&plain)?;
    assert!(end.elapsed_since(&start)? >= Duration::from_millis(u64::from(SLOW) - 1));
    assert_error(
        plain.elapsed_since(&start),
        ErrorKind::InvalidArgument,
        &["create_timed_event"],
    );
    Ok(())
}

#[cuda_test]
fn explicit_waits_order_work_that_the_library_does_not_see() -> TestResult {
    let g = gpu()?;
    let (memory, event) = (HostMemory::new(&g.context, 4)?, g.context.create_event()?);
    for (value, by_event) in [(1, true), (2, false)] {
        g.k.spin(&g.a, SLOW)?;
        // SAFETY: the memory is ours.
        g.a.with_raw((), |stream, ()| unsafe {
            raw!(cuMemsetD32Async(memory.0, value, 1, stream))
        })?;
        if by_event {
            g.a.record(&event)?;
            g.b.wait_event(&event)?;
        } else {
            g.b.wait_stream(&g.a)?;
        }
        assert_eq!(memory.read(g.b.as_raw())?, [value]);
    }
    Ok(())
}

#[cuda_test(not_sanitized)]
fn a_wrapped_stream_goes_back_with_its_last_clone_while_its_buffers_live_on() -> TestResult {
    let g = gpu()?;
    let (host, (pool, returned)) = (HostStream::new(&g.context)?, mpsc::channel());
    // SAFETY: `host` outlives the wrap.
    let stream = unsafe { Stream::wrap(&g.context, host.0, move |raw| pool.send(raw).unwrap())? };
    let mut x = stream.zeros::<u32>(4)?;
    g.k.slow_fill(&stream, LONG, 9, &mut x)?;
    let clone = stream.clone();
    assert_eq!(stream.as_raw(), host.0);
    drop(stream);
    assert!(returned.try_recv().is_err());
    elsewhere(|| drop(clone));
    assert_eq!(returned.try_iter().collect::<Vec<_>>(), [host.0]);
    assert_busy(&host.lend()?);
    drop(host);
    assert_eq!(g.a.download(&x)?, [9; 4]);
    Ok(())
}

#[cuda_test]
fn close_proves_that_no_clone_of_a_borrowed_stream_is_left() -> TestResult {
    let g = gpu()?;
    let host = HostStream::new(&g.context)?;
    let stream = host.lend()?;
    assert_error(
        stream.clone().close(),
        ErrorKind::InUse,
        &["1 other handle"],
    );
    let x = stream.upload(&[5u32])?;
    stream.close()?;
    assert_eq!(host.lend()?.download(&x)?, [5]);
    Ok(())
}

#[cuda_test]
fn a_stream_is_given_up_and_taken_over_with_its_work_still_ordered() -> TestResult {
    let g = gpu()?;
    let stream = g.context.create_stream()?;
    let mut x = stream.uninit::<u32>(2)?;
    g.k.slow_fill(&stream, SLOW, 3, &mut x)?;
    let refused = stream.clone().into_raw().unwrap_err();
    assert_eq!(refused.error().kind(), ErrorKind::InUse);
    drop(refused);
    // SAFETY: the stream was given up to us.
    let taken = unsafe { Stream::from_raw(&g.context, stream.into_raw()?)? };
    assert_eq!(g.a.download(&x)?, [3, 3]);
    taken.close()?;
    // SAFETY: a default stream is refused.
    assert_error(
        unsafe { Stream::from_raw(&g.context, CU_STREAM_LEGACY) },
        ErrorKind::InvalidArgument,
        &["borrow it"],
    );
    Ok(())
}

#[cuda_test]
fn a_release_closure_may_panic_or_call_the_library() -> TestResult {
    let g = gpu()?;
    let (host, calls, other) = (HostStream::new(&g.context)?, Calls::default(), g.a.clone());
    let done = calls.closure();
    let busy = move |raw: CUstream| {
        assert_eq!(other.download(&other.upload(&[1u8]).unwrap()).unwrap(), [1]);
        done(raw);
        panic!("on purpose");
    };
    // SAFETY: `host` outlives the wrap.
    let stream = unsafe { Stream::wrap(&g.context, host.0, busy)? };
    drop(stream.into_raw().unwrap_err());
    assert_eq!(calls.count(), 1);
    assert!(
        take_logs()
            .iter()
            .any(|line| line.contains("release closure panicked"))
    );
    Ok(())
}

#[cuda_test]
fn events_are_given_up_borrowed_wrapped_and_taken_over() -> TestResult {
    let g = gpu()?;
    let (raw, calls) = (g.context.create_event()?.into_raw()?, Calls::default());
    // SAFETY: the event is ours until `from_raw` takes it, and null is refused.
    unsafe {
        let wrapped = Event::wrap(&g.context, raw, calls.closure())?;
        g.a.record(&wrapped)?;
        let clone = wrapped.into_raw().unwrap_err().into_inner();
        assert_error(clone.clone().close(), ErrorKind::InUse, &["other handle"]);
        assert_eq!((clone.as_raw(), calls.count()), (raw, 0));
        drop(clone);
        assert_eq!(calls.count(), 1);
        Event::borrow_raw(&g.context, raw)?.synchronize()?;
        Event::from_raw(&g.context, raw)?.close()?;
        assert_error(
            Event::wrap(&g.context, CUevent::default(), calls.closure()),
            ErrorKind::InvalidArgument,
            &["null"],
        );
    }
    assert_eq!(calls.count(), 2);
    Ok(())
}

#[cuda_test]
fn host_closures_run_in_the_streams_order() -> TestResult {
    let g = gpu()?;
    let (sender, order) = mpsc::channel();
    let (first, second) = (sender.clone(), sender.clone());
    g.k.spin(&g.a, SLOW)?;
    g.a.run_on_host(move || first.send(1).unwrap())?;
    g.b.wait_stream(&g.a)?;
    g.b.run_on_host_once(move || second.send(2).unwrap())?;
    g.b.synchronize()?;
    g.context.flush()?;
    drop(sender);
    // The iterator only ends if both closures were dropped.
    assert_eq!(order.iter().collect::<Vec<_>>(), [1, 2]);
    Ok(())
}

#[cuda_test(simulator)]
fn taking_a_streams_handle_in_a_host_closure_fails_no_other_call() -> TestResult {
    let g = gpu()?;
    let stream = g.context.create_stream()?;
    let (mut x, clone) = (stream.zeros::<u32>(4)?, stream.clone());
    stream.run_on_host(move || {
        assert!(clone.with_raw((), |_, ()| ()).is_err() && !clone.as_raw().is_null())
    })?;
    g.k.add(&stream, 1, &mut x)?;
    cuda_sim::finish();
    let seen = g.b.download(&x);
    stream.synchronize()?;
    assert_eq!(seen?, [1; 4]);
    Ok(())
}
