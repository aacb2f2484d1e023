//! Captures of the per-thread stream, which has many handles, and which the legacy stream waits for.

use std::time::Duration;

use cuda_driver::sys::{CU_STREAM_PER_THREAD, CUgraph, CUresult, CUstreamCaptureMode};
use cuda_driver::{DeviceBuffer, Error, ErrorKind, Ready, StagingOptions, Stream, ViewMut};
use cuda_harness::{TestResult, cuda_test};
use cuda_sim::Failure;

use crate::common::{Calls, Gpu, HostMemory, assert_error, elsewhere, gpu, raw};
use crate::held::within;

#[cuda_test(own_process)]
fn the_per_thread_stream_is_not_forked_under_a_raw_call_on_either_default_stream() -> TestResult {
    let g = gpu()?;
    let (fork, mut x) = (g.context.per_thread_stream()?, g.a.zeros::<u32>(4)?);
    for (stream, value) in [
        (g.context.per_thread_stream()?, 1),
        (g.context.legacy_stream()?, 2),
    ] {
        g.a.capture(|origin| {
            stream.with_raw(&mut x, |raw, x| {
                // SAFETY: it writes `x` on the stream that it is given.
                unsafe { raw!(cuMemsetD32Async(x as u64, value, 4, raw)) };
                assert_error(
                    fork.wait_stream(origin),
                    ErrorKind::Capture,
                    &["fork it first"],
                );
            })
        })?;
        assert_eq!(g.c.download(&x)?, [value; 4]);
    }
    Ok(())
}

#[cuda_test(own_process)]
fn only_a_call_on_the_legacy_stream_keeps_another_thread_from_capturing_its_own() -> TestResult {
    let g = gpu()?;
    let (legacy, own) = (g.context.legacy_stream()?, g.context.per_thread_stream()?);
    let capture = |stream: &Stream| elsewhere(|| stream.capture(|_| Ok::<_, Error>(())).map(drop));
    let (blocking, other) = legacy.with_raw((), |_, ()| (capture(&own), capture(&g.a)))?;
    assert_error(blocking, ErrorKind::InUse, &["the legacy stream"]);
    other?;
    let second = g.context.per_thread_stream()?;
    Ok(second.with_raw((), |_, ()| capture(&own))??)
}

#[cuda_test(own_process)]
fn one_per_thread_stream_is_not_captured_under_another_threads_raw_call() -> TestResult {
    let g = gpu()?;
    let shared = g.context.per_thread_stream()?;
    let capture = || shared.capture(|_| Ok::<_, Error>(())).map(drop);
    let refused = shared.with_raw((), |_, ()| elsewhere(capture))?;
    assert_error(refused, ErrorKind::InUse, &["in the middle of a call"]);
    Ok(capture()?)
}

#[cuda_test(own_process)]
fn a_capture_inside_a_raw_call_on_the_legacy_stream_forks_the_per_thread_stream() -> TestResult {
    let g = gpu()?;
    let (fork, mut x) = (g.context.per_thread_stream()?, g.a.zeros::<u32>(4)?);
    let body = |origin: &Stream| fork.wait_stream(origin).and_then(|()| fork.fill(1, &mut x));
    let (graph, ()) = g
        .context
        .legacy_stream()?
        .with_raw((), |_, ()| g.a.capture(body))??;
    graph.launch(&g.a)?;
    assert_eq!(g.a.download(&x)?, [1; 4]);
    Ok(())
}

#[cuda_test(own_process)]
fn a_raw_call_that_meets_a_conflicting_capture_leaves_its_stream_usable() -> TestResult {
    let g = gpu()?;
    let (own, mut x) = (g.context.per_thread_stream()?, g.a.zeros::<u32>(4)?);
    let (graph, ()) = g.a.capture(|stream| stream.fill(1, &mut x))?;
    let (_, met) =
        g.a.capture(|stream| Ok::<_, Error>(own.with_raw(&x, |_, _| graph.launch(stream))))?;
    assert_error(met, ErrorKind::Capture, &["an open capture"]);
    own.fill(2, &mut x)?;
    assert_eq!(g.c.download(&x)?, [2; 4]);
    Ok(())
}

/// Fills `x` with 9 in a raw call on the legacy stream, in which someone else begins to capture a blocking stream.
fn cut_off(g: &Gpu, x: &mut ViewMut<'_, u32>) -> TestResult {
    let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: it writes `x` on the stream that it is given. The capture stands for another thread's, until `end_that_capture`.
    let filled = g
        .context
        .legacy_stream()?
        .with_raw(&mut *x, |raw, x| unsafe {
            raw!(cuMemsetD32Async(x as u64, 9, 4, raw));
            raw!(cuStreamBeginCapture_v2(CU_STREAM_PER_THREAD, mode));
        });
    assert!(filled.is_err_and(is_implicit));
    Ok(())
}

fn end_that_capture(g: &Gpu) -> TestResult {
    let mut graph = CUgraph::default();
    // SAFETY: the capture is this thread's, and so is its graph.
    Ok(g.context.with_current(|| unsafe {
        raw!(cuStreamEndCapture(CU_STREAM_PER_THREAD, &mut graph));
        raw!(cuGraphDestroy(graph));
    })?)
}

fn is_implicit(error: Error) -> bool {
    error.code() == Some(CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
}

#[cuda_test(own_process)]
fn a_raw_call_that_someone_elses_capture_cuts_off_holds_back_its_buffers() -> TestResult {
    let g = gpu()?;
    let mut x = g.a.zeros::<u32>(4)?;
    cut_off(&g, &mut x.as_view_mut())?;
    assert!(g.c.fill(1, &mut x).is_err_and(is_implicit));
    end_that_capture(&g)?;
    assert_eq!(g.c.download(&x)?, [9; 4]);
    Ok(())
}

#[cuda_test(own_process)]
fn borrowed_memory_goes_back_after_a_raw_call_that_was_cut_off() -> TestResult {
    let g = gpu()?;
    let mut x = g.a.zeros::<u32>(4)?;
    // SAFETY: `x` outlives the view, and is only used on the lender's stream after it.
    let mut view = unsafe { ViewMut::borrow_raw(&g.a, x.as_raw(), 4)? };
    cut_off(&g, &mut view)?;
    end_that_capture(&g)?;
    drop(view);
    g.k.add(&g.a, 1, &mut x)?;
    assert_eq!(g.a.download(&x)?, [10; 4]);
    Ok(())
}

#[cuda_test(own_process)]
fn borrowed_memory_that_is_dropped_while_cut_off_waits_for_the_capture_and_says_why() -> TestResult
{
    let g = gpu()?;
    let mut x = g.a.zeros::<u32>(4)?;
    // SAFETY: `x` outlives the view, and is only used on the lender's stream after it.
    let mut view = unsafe { ViewMut::borrow_raw(&g.a, x.as_raw(), 4)? };
    cut_off(&g, &mut view)?;
    std::thread::scope(|scope| {
        let dropping = scope.spawn(move || drop(view));
        let says_why =
            |log: &String| log.contains("goes on waiting") && log.contains("CAPTURE_IMPLICIT");
        let has_said_why = within(10_000, || {
            Ok(cuda_harness::take_logs().iter().any(says_why))
        });
        let is_waiting = !dropping.is_finished();
        end_that_capture(&g)?;
        assert!(has_said_why? && is_waiting);
        TestResult::Ok(())
    })?;
    g.k.add(&g.a, 1, &mut x)?;
    assert_eq!(g.a.download(&x)?, [10; 4]);
    Ok(())
}

#[cuda_test(own_process)]
fn a_buffer_that_is_dropped_while_cut_off_is_released_after_the_capture() -> TestResult {
    let g = gpu()?;
    let (memory, calls) = (HostMemory::new(&g.context, 16)?, Calls::default());
    // SAFETY: the memory outlives its release, which the test waits for.
    let mut x =
        unsafe { DeviceBuffer::<u32>::wrap(Ready::Now(&g.context), memory.0, 4, calls.closure())? };
    cut_off(&g, &mut x.as_view_mut())?;
    drop(x);
    std::thread::sleep(Duration::from_millis(200));
    assert_eq!(calls.count(), 0);
    end_that_capture(&g)?;
    g.context.flush()?;
    assert_eq!(calls.count(), 1);
    Ok(())
}

#[cuda_test(simulator)]
fn a_capture_of_the_per_thread_stream_ends_though_its_context_is_not_made_current_at_once()
-> TestResult {
    let g = gpu()?;
    let (stream, mut x) = (g.context.per_thread_stream()?, g.a.zeros::<u32>(4)?);
    let captured = stream.capture(|stream| {
        g.k.add(stream, 1, &mut x)?;
        cuda_sim::inject(Failure::new(CUresult::CUDA_ERROR_UNKNOWN).only(&["cuCtxPushCurrent"]));
        Ok::<_, Error>(())
    });
    assert!(cuda_sim::take_failure().is_some());
    assert!(!stream.is_capturing()?);
    captured?.0.launch(&stream)?;
    assert_eq!(g.a.download(&x)?, [1; 4]);
    Ok(())
}

#[cuda_test(simulator)]
fn a_download_on_the_legacy_stream_outlasts_a_capture_that_begins_in_it() -> TestResult {
    let g = gpu()?;
    let (legacy, x) = (g.context.legacy_stream()?, g.a.upload(&[3u32; 4])?);
    g.context.set_staging(&StagingOptions::off())?;
    let refusal = Failure::new(CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    cuda_sim::inject(refusal.only(&["cuStreamSynchronize"]).times(9));
    assert_eq!(legacy.download(&x)?, [3; 4]);
    assert_eq!(cuda_sim::take_failure(), Some("cuStreamSynchronize"));
    Ok(())
}

#[cuda_test(simulator)]
fn a_download_that_a_long_capture_holds_up_says_why() -> TestResult {
    let g = gpu()?;
    let (legacy, x) = (g.context.legacy_stream()?, g.a.upload(&[3u32; 4])?);
    g.context.set_staging(&StagingOptions::off())?;
    let refusal = Failure::new(CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    // The tries are a millisecond apart.
    cuda_sim::inject(refusal.only(&["cuStreamSynchronize"]).times(1200));
    assert_eq!(legacy.download(&x)?, [3; 4]);
    let logs = cuda_harness::take_logs();
    assert!(
        matches!(&logs[..], [log] if log.contains("goes on waiting") && log.contains("CAPTURE_IMPLICIT")),
        "{logs:?}"
    );
    Ok(())
}

/// The wait would break the capture, and the question does not.
#[cuda_test(simulator)]
fn a_download_on_the_legacy_stream_asks_about_captures_before_it_waits() -> TestResult {
    let g = gpu()?;
    let (legacy, x) = (g.context.legacy_stream()?, g.a.upload(&[3u32; 4])?);
    g.context.set_staging(&StagingOptions::off())?;
    let refusal = Failure::new(CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    // The capture begins after the question that comes before the copy.
    cuda_sim::inject(refusal.only(&["cuStreamIsCapturing"]).after(1).times(9));
    cuda_sim::reset_counts();
    assert_eq!(legacy.download(&x)?, [3; 4]);
    assert_eq!(cuda_sim::take_failure(), Some("cuStreamIsCapturing"));
    assert_eq!(cuda_sim::counts().of("cuStreamSynchronize"), 1);
    Ok(())
}

#[cuda_test(simulator)]
fn a_capture_that_begins_while_the_legacy_stream_holds_up_a_download_stays_whole() -> TestResult {
    let g = gpu()?;
    let (legacy, x) = (g.context.legacy_stream()?, g.a.upload(&[3u32; 4])?);
    g.context.set_staging(&StagingOptions::off())?;
    let (go, gate) = std::sync::mpsc::channel::<()>();
    legacy.run_on_host(move || while gate.recv().is_ok() {})?;
    cuda_sim::reset_counts();
    let download = std::thread::spawn(move || legacy.download(&x));
    let was_called = |name| cuda_sim::counts().of(name) > 0;
    while !was_called("cuMemcpyDtoH") && !was_called("cuStreamSynchronize") {
        std::thread::sleep(Duration::from_millis(1));
    }
    let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: the stream is this thread's, and its capture is ended below.
    let begin = || unsafe { raw!(cuStreamBeginCapture_v2(CU_STREAM_PER_THREAD, mode)) };
    g.context.with_current(begin)?;
    drop(go);
    std::thread::sleep(Duration::from_millis(200));
    end_that_capture(&g)?;
    assert_eq!(download.join().unwrap()?, [3; 4]);
    Ok(())
}
