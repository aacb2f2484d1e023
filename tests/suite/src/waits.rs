//! Waits and refusals that take a rare state to matter, so that random programs seldom reach them.

use cuda_driver::sys::{CUgraph, CUgraphExec, CUstream, CUstreamCaptureMode};
use cuda_driver::{
    CaptureOptions, DeviceBuffer, ErrorKind, PinnedBuffer, Result, StagingOptions, Stream,
};
use cuda_harness::{TestResult, cuda_test};

use crate::common::{
    Calls, Gpu, HostMemory, HostStream, SLOW, assert_error, elsewhere, gpu, gpu_on, paused, raw,
};

/// More ranges than a buffer keeps before it forgets the finished ones.
const MANY: usize = 400;

/// Queues a write of 7 to the first element, which the library does not see.
fn set_untracked(stream: &Stream, memory: &HostMemory) -> Result<()> {
    // SAFETY: the memory has an element, and outlives the work.
    stream.with_raw((), |raw, ()| unsafe {
        raw!(cuMemsetD32Async(memory.0, 7, 1, raw))
    })
}

/// Captures `body` as the host would, replays it once and waits.
fn replay_as_host(stream: &Stream, body: impl FnOnce(CUstream) -> Result<()>) -> Result<()> {
    let (raw, mut graph, mut exec) = (stream.as_raw(), CUgraph::default(), CUgraphExec::default());
    // SAFETY: the stream is alive, the outputs are writable, and nothing else runs until the replay is over.
    stream.context().with_current(|| unsafe {
        raw!(cuStreamBeginCapture_v2(
            raw,
            CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL
        ));
        let captured = body(raw);
        raw!(cuStreamEndCapture(raw, &mut graph));
        raw!(cuGraphInstantiateWithFlags(&mut exec, graph, 0));
        raw!(cuGraphLaunch(exec, raw));
        raw!(cuStreamSynchronize(raw));
        raw!(cuGraphExecDestroy(exec));
        raw!(cuGraphDestroy(graph));
        captured
    })?
}

#[cuda_test]
fn an_unfinished_write_is_remembered_among_many_views() -> TestResult {
    let Gpu { a, b, k, .. } = gpu()?;
    let mut x = a.zeros(2 * MANY)?;
    k.slow_fill(&a, SLOW, 7, &mut x.slice_mut(..1))?;
    paused(|| {
        (1..MANY).try_for_each(|index| k.add(&a, 1, &mut x.slice_mut(2 * index..=2 * index)))
    })?;
    assert_eq!(b.download(&x.slice(..1))?, [7]);
    Ok(())
}

#[cuda_test]
fn an_unfinished_read_is_remembered_among_many_views() -> TestResult {
    let Gpu { a, b, k, .. } = gpu()?;
    let (mut x, mut y) = (a.upload(&[7; 2 * MANY])?, a.zeros(1)?);
    a.synchronize()?;
    k.slow_copy(&a, SLOW, &x.slice(..1), &mut y)?;
    paused(|| {
        (1..MANY).try_for_each(|index| k.add(&a, 1, &mut x.slice_mut(2 * index..=2 * index)))
    })?;
    b.fill(0, &mut x.slice_mut(..1))?;
    assert_eq!(b.download(&y)?, [7]);
    Ok(())
}

#[cuda_test]
fn a_replay_inside_a_raw_call_on_its_buffer_is_refused_on_the_same_stream_too() -> TestResult {
    let Gpu { a, k, .. } = gpu()?;
    let mut x = a.zeros(1)?;
    let (graph, ()) = a.capture(|a| k.add(a, 1, &mut x))?;
    graph.launch(&a)?;
    assert_error(
        a.with_raw(&mut x, |_, _| graph.launch(&a))?,
        ErrorKind::InUse,
        &["with_raw"],
    );
    Ok(())
}

#[cuda_test(configure(|machine| machine.virtual_memory = false))]
fn a_temporary_stays_in_its_capture_after_another_graph_has_used_the_whole_arena() -> TestResult {
    let Gpu { context, a, b, .. } = gpu()?;
    let options = CaptureOptions::new().arena(&context.create_arena());
    let (other, ()) = a.capture_with(&options, |a| a.zeros::<u32>(64).map(drop))?;
    a.capture_with(&options, |a| {
        let mut temporary = a.zeros::<u32>(64)?;
        other.launch(&b)?;
        assert_error(b.fill(1, &mut temporary), ErrorKind::Capture, &["capture"]);
        Result::<()>::Ok(())
    })?;
    Ok(())
}

#[cuda_test]
fn an_update_keeps_the_closures_of_the_replays_that_are_queued() -> TestResult {
    let Gpu { context, a, k, .. } = gpu()?;
    let (old, new) = (Calls::default(), Calls::default());
    let count = |calls: &Calls| {
        let calls = calls.clone();
        a.run_on_host(move || calls.hit())
    };
    let (mut graph, ()) = a.capture(|_| count(&old))?;
    k.spin(&a, SLOW)?;
    graph.launch(&a)?;
    graph.update(&a, |_| count(&new))?;
    context.flush()?;
    a.synchronize()?;
    assert_eq!((old.count(), new.count()), (1, 0));
    Ok(())
}

#[cuda_test]
fn the_per_thread_streams_wait_for_an_event_holds_on_other_threads() -> TestResult {
    let Gpu { context, a, k, .. } = gpu()?;
    let (stream, event, memory) = (
        context.per_thread_stream()?,
        context.create_event()?,
        HostMemory::new(&context, 4)?,
    );
    k.spin(&a, SLOW)?;
    set_untracked(&a, &memory)?;
    a.record(&event)?;
    stream.wait_event(&event)?;
    assert_eq!(
        elsewhere(|| stream.with_raw((), |raw, ()| memory.read(raw)))??,
        [7]
    );
    Ok(())
}

#[cuda_test]
fn the_hosts_capture_comes_after_a_stream_that_it_waited_for() -> TestResult {
    let Gpu { context, a, k, .. } = gpu()?;
    let (host, memory) = (HostStream::new(&context)?, HostMemory::new(&context, 8)?);
    let stream = host.lend()?;
    k.spin(&a, SLOW)?;
    set_untracked(&a, &memory)?;
    replay_as_host(&stream, |raw| {
        stream.wait_stream(&a)?;
        // SAFETY: the memory has two elements.
        unsafe { raw!(cuMemcpyDtoDAsync_v2(memory.0 + 4, memory.0, 4, raw)) };
        Ok(())
    })?;
    assert_eq!(memory.read(host.0)?, [7, 7]);
    Ok(())
}

#[cuda_test(branching)]
fn memory_wrapped_in_the_hosts_capture_is_ready_for_a_stream_that_forked_earlier() -> TestResult {
    let Gpu { context, a, k, .. } = gpu()?;
    let (host, memory) = (HostStream::new(&context)?, HostMemory::new(&context, 4)?);
    let (stream, mut out) = (host.lend()?, a.zeros::<u32>(1)?);
    replay_as_host(&stream, |_| {
        a.wait_stream(&stream)?;
        k.spin(&stream, SLOW)?;
        set_untracked(&stream, &memory)?;
        // SAFETY: the memory outlives the replay, and the host leaves it alone from here on.
        let wrapped = unsafe { DeviceBuffer::wrap(&stream, memory.0, 1, drop) }?;
        a.copy(&wrapped, &mut out)?;
        stream.wait_stream(&a)
    })?;
    assert_eq!(a.download(&out)?, [7]);
    Ok(())
}

#[cuda_test(own_process)]
fn with_no_staging_a_download_into_a_pinned_slice_is_over_when_it_returns() -> TestResult {
    let Gpu { context, a, k, .. } = gpu()?;
    context.set_staging(&StagingOptions::off())?;
    let (mut x, mut pinned) = (a.zeros(1)?, PinnedBuffer::zeros(&context, 1)?);
    k.slow_fill(&a, SLOW, 7, &mut x)?;
    let mut slice = pinned.write()?;
    a.copy(&x, &mut slice[..])?;
    assert_eq!(*slice, [7]);
    Ok(())
}

#[cuda_test(two_devices)]
fn trimming_waits_for_another_devices_copy_from_a_dropped_pinned_buffer() -> TestResult {
    let (first, second) = (gpu()?, gpu_on(1)?);
    second.k.spin(&second.a, SLOW)?;
    let x = second
        .a
        .upload(&PinnedBuffer::from_slice(&first.context, &[7u32])?)?;
    first.context.trim()?;
    assert_eq!(second.a.download(&x)?, [7]);
    Ok(())
}
