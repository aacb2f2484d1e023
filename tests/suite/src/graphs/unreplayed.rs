//! Buffers that get their contents in the host's capture, before and after the host replays it.

use std::time::{Duration, Instant};

use cuda_driver::sys::{CUdeviceptr, CUresult};
use cuda_driver::{Copy2d, DeviceBuffer, ErrorKind, PinnedBuffer, Result, Stream, View, ViewMut};
use cuda_harness::{TestResult, cuda_test};
use cuda_sim::Failure;

use super::foreign::HostGraph;
use crate::common::{
    Calls, Gpu, HostMemory, HostStream, LONG, SLOW, assert_error, gpu, leaves_busy, paused, raw,
};

/// A host's stream, as the host and as the library have it.
struct Host {
    stream: Stream,
    raw: HostStream,
    g: Gpu,
}

impl Host {
    fn new() -> Result<Self> {
        let g = gpu()?;
        let raw = HostStream::new(&g.context)?;
        Ok(Self {
            stream: raw.lend()?,
            raw,
            g,
        })
    }

    fn capture<R>(&self, body: impl FnOnce(&Stream) -> Result<R>) -> TestResult<(HostGraph, R)> {
        HostGraph::capture(&self.g.context, &self.raw, || Ok(body(&self.stream)?))
    }

    /// A new buffer of one element, which a kernel sets.
    fn compute(&self, value: u32) -> Result<DeviceBuffer<u32>> {
        let mut x = self.stream.uninit(1)?;
        self.g
            .k
            .slow_fill(&self.stream, 0, value, &mut x)
            .map(|()| x)
    }

    /// Queues a replay behind a slow kernel, so that it has not run when the next call is made.
    fn replay(&self, graph: &HostGraph) -> TestResult {
        self.g.k.spin(&self.stream, SLOW)?;
        graph.replay(&self.raw)
    }

    /// Reads `x` in every way, on the host's stream and on another.
    #[track_caller]
    fn assert_unreadable(&self, x: View<'_, u32>) -> TestResult {
        let (g, mut out) = (&self.g, self.g.a.zeros::<u32>(x.len())?);
        let mut pinned = PinnedBuffer::zeros(&g.context, x.len())?;
        let (ours, ()) = g.a.capture(|stream| stream.copy(&x, &mut out))?;
        for stream in [&self.stream, &g.a] {
            for refused in [
                stream.download(&x).map(drop),
                pollster::block_on(stream.download_async(&x)).map(drop),
                stream.copy(&x, &mut pinned),
                stream.copy_2d(&x, &mut out, Copy2d::new(x.len(), 1)),
                g.k.slow_copy(stream, 0, &x, &mut out),
                stream.with_raw(&x, |_, _| ()),
                ours.launch(stream),
            ] {
                assert_error(refused, ErrorKind::Capture, &["not been replayed"]);
            }
        }
        Ok(())
    }
}

#[cuda_test(simulator)]
fn a_fill_that_is_done_at_once_is_over_before_the_replay_though_its_wait_has_failed() -> TestResult
{
    let host = Host::new()?;
    let (graph, x) = host.capture(|stream| {
        let mut x = stream.uninit::<u32>(4)?;
        cuda_sim::inject(Failure::new(CUresult::CUDA_ERROR_UNKNOWN).only(&["cuEventSynchronize"]));
        assert!(stream.fill(7, &mut x).is_err());
        Ok(x)
    })?;
    assert_eq!(cuda_sim::take_failure(), Some("cuEventSynchronize"));
    graph.replay(&host.raw)?;
    assert_eq!(host.stream.download(&x)?, [7; 4]);
    assert_eq!(cuda_sim::take_findings().len(), 0);
    Ok(())
}

#[cuda_test]
fn new_state_that_is_uploaded_or_filled_in_the_hosts_capture_is_there_at_once() -> TestResult {
    let h = Host::new()?;
    let mut out = h.stream.zeros::<u32>(2)?;
    let (first, state) = h.capture(|stream| {
        let (mut large, mut column) = (stream.uninit(1 << 20)?, stream.uninit(2)?);
        stream.fill(8, &mut large)?;
        stream.copy_2d(&[7, 1, 7], &mut column, Copy2d::new(1, 2).source_pitch(2))?;
        Ok([stream.upload(&[5; 2])?, stream.zeros(2)?, large, column])
    })?;
    let (second, ()) = h.capture(|stream| h.g.k.sum(stream, &state[0], &state[3], &mut out))?;
    second.launch(&h.stream, &mut out)?;
    assert_eq!(h.g.a.download(&out)?, [12; 2]);
    for stream in [&h.g.a, &h.stream] {
        for (x, value) in state.iter().zip([5, 0, 8, 7]) {
            assert_eq!(stream.download(&x.slice(..2))?, [value; 2]);
        }
    }
    // The graph has the work all the same.
    let [mut uploaded, mut zeroed, ..] = state;
    h.stream
        .fill(1, &mut uploaded)
        .and(h.stream.fill(1, &mut zeroed))?;
    h.replay(&first)?;
    assert_eq!(
        [h.stream.download(&uploaded)?, h.stream.download(&zeroed)?],
        [[5; 2], [0; 2]]
    );
    Ok(())
}

#[cuda_test]
fn other_state_that_is_set_up_in_the_hosts_capture_cannot_be_read_before_a_replay() -> TestResult {
    let h = Host::new()?;
    let (source, mut existing) = (h.stream.upload(&[4u32])?, h.stream.upload(&[1u32])?);
    // This opens the way for launches that take no lock.
    h.g.k.add(&h.stream, 0, &mut existing)?;
    let (graph, allocated) = h.capture(|stream| {
        let (mut changed, mut large) = (stream.upload(&[5])?, stream.zeros(1 << 19)?);
        h.g.k.add(stream, 1, &mut changed)?;
        // SAFETY: the buffer has room, and the work is on the stream that we were given.
        stream.with_raw(&mut large, |stream, x| unsafe {
            raw!(cuMemsetD32Async(x as u64, 8, 1, stream))
        })?;
        stream.copy(&[9], &mut existing)?;
        Ok([stream.upload(&source)?, changed, h.compute(7)?, large])
    })?;
    let mut all = Vec::from_iter(allocated.into_iter().chain([existing]));
    for x in &mut all {
        assert_error(
            h.stream.with_raw(&mut *x, |_, _| ()),
            ErrorKind::Capture,
            &[],
        );
        assert_error(
            h.g.k.add(&h.stream, 1, x),
            ErrorKind::Capture,
            &["replay it first"],
        );
        h.assert_unreadable(x.as_view())?;
    }
    h.replay(&graph)?;
    for (x, value) in all.iter().zip([4, 6, 7, 8, 9]) {
        assert_eq!(h.stream.download(&x.slice(..1))?, [value]);
    }
    Ok(())
}

#[cuda_test]
fn only_the_bytes_that_wait_for_the_replay_are_refused() -> TestResult {
    let h = Host::new()?;
    let (mut x, mut y) = (h.g.a.upload(&[1u32; 8])?, h.g.a.upload(&[1u32])?);
    let (graph, mut unwritten) = h.capture(|stream| {
        stream.copy_2d(&[5, 6, 7, 8], &mut x, Copy2d::new(2, 2).target_pitch(4))?;
        h.g.k.add(stream, 1, &mut y)?;
        stream.uninit::<u32>(2)
    })?;
    h.g.k.slow_fill(&h.g.a, 0, 3, &mut unwritten)?;
    assert_eq!(h.g.a.download(&y)?, [1]);
    assert_eq!(h.g.a.download(&x.slice(2..4))?, [1, 1]);
    h.assert_unreadable(x.slice(3..5))?;
    h.g.b.fill(2, &mut x.slice_mut(..5))?;
    assert_eq!(h.g.a.download(&x.slice(..5))?, [2; 5]);
    h.assert_unreadable(x.as_view())?;
    h.replay(&graph)?;
    assert_eq!(h.stream.download(&x)?, [5, 6, 2, 2, 7, 8, 1, 1]);
    Ok(())
}

#[cuda_test(not_sanitized)]
fn a_replay_counts_on_any_stream_that_follows_it_and_is_waited_for_once() -> TestResult {
    let h = Host::new()?;
    let (graph, (mut x, mut y)) = h.capture(|_| Ok((h.compute(5)?, h.compute(6)?)))?;
    h.replay(&graph)?;
    h.g.a.wait_stream(&h.stream)?;
    h.g.b.wait_stream(&h.stream)?;
    paused(|| h.g.k.add(&h.g.a, 10, &mut x))?;
    h.g.k.spin(&h.g.b, LONG)?;
    leaves_busy(&h.g.b, || {
        h.g.k
            .add(&h.g.b, 10, &mut y)
            .and(h.g.k.add(&h.g.b, 10, &mut x))
    })?;
    assert_eq!([h.g.c.download(&x)?, h.g.c.download(&y)?], [[25], [16]]);
    Ok(())
}

#[cuda_test]
fn a_raw_call_may_be_the_first_replay_and_may_name_more_than_it_writes() -> TestResult {
    let h = Host::new()?;
    let (first, mut x) = h.capture(|_| h.compute(5))?;
    let (second, mut y) = h.capture(|_| h.compute(6))?;
    h.g.k.spin(&h.g.a, SLOW)?;
    // SAFETY: the graph is alive, and writes one of the two.
    h.g.a.with_raw((&mut x, &mut y), |stream, _| unsafe {
        raw!(cuGraphLaunch(first.0, stream))
    })?;
    assert_eq!(h.g.b.download(&x)?, [5]);
    h.assert_unreadable(y.as_view())?;
    second.launch(&h.g.a, &mut y)?;
    assert_eq!(h.g.b.download(&y)?, [6]);
    Ok(())
}

#[cuda_test]
fn a_second_capture_uses_the_buffers_of_the_first_and_its_replay_counts_too() -> TestResult {
    let h = Host::new()?;
    let (first, (state, mut out)) = h.capture(|_| Ok((h.compute(5)?, h.compute(0)?)))?;
    let (writer, ()) = h.capture(|stream| h.g.k.slow_fill(stream, 0, 7, &mut out))?;
    let (reader, ()) = h.capture(|stream| h.g.k.sum(stream, &state, &state, &mut out))?;
    h.replay(&writer)?;
    assert_eq!(h.stream.download(&out)?, [7]);
    h.assert_unreadable(state.as_view())?;
    h.replay(&first).and(h.replay(&reader))?;
    assert_eq!(h.stream.download(&out)?, [10]);
    Ok(())
}

#[cuda_test]
fn only_a_replay_that_comes_after_the_captured_upload_counts() -> TestResult {
    let h = Host::new()?;
    let mut x = h.stream.zeros::<u32>(1)?;
    let (old, ()) = h.capture(|stream| stream.copy(&[5], &mut x))?;
    h.replay(&old)?;
    h.stream.synchronize()?;
    let (_new, ()) = h.capture(|stream| stream.copy(&[6], &mut x))?;
    h.assert_unreadable(x.as_view())?;
    h.replay(&old)?;
    assert_eq!(h.stream.download(&x)?, [5]);
    Ok(())
}

/// Each smaller size leaves the end of the table as the size before it captured it.
#[cuda_test]
fn the_host_warms_up_and_captures_several_sizes_over_the_same_buffers() -> TestResult {
    let h = Host::new()?;
    let (mut table, mut out) = (h.stream.zeros::<u32>(4)?, h.stream.zeros::<u32>(4)?);
    let mut forward = |stream: &Stream, len: usize| {
        stream.copy(&vec![len as u32; len], &mut table.slice_mut(..len))?;
        stream.with_raw(&table, |_, _| ())?;
        h.g.k.sum(stream, &table, &table, &mut out)?;
        h.g.k.add(stream, 1, &mut out)
    };
    let mut graphs = Vec::new();
    for len in [4, 2, 1] {
        forward(&h.stream, len)?;
        graphs.push(h.capture(|stream| forward(stream, len))?.0);
    }
    assert_eq!(h.g.a.download(&table)?, [1, 2, 4, 4]);
    assert_eq!(h.g.a.download(&out)?, [3, 5, 9, 9]);
    h.replay(&graphs[1])?;
    assert_eq!(h.stream.download(&out)?, [5, 5, 9, 9]);
    Ok(())
}

#[cuda_test]
fn the_host_updates_its_graph_whether_or_not_a_capture_allocates() -> TestResult {
    let h = Host::new()?;
    let (memory, mut existing) = (HostMemory::new(&h.g.context, 4)?, h.stream.zeros::<u32>(1)?);
    let step = |value, x: &mut DeviceBuffer<u32>| {
        // SAFETY: the memory and the stream are the host's, and outlive the graph.
        unsafe { raw!(cuMemsetD32Async(memory.0, 0, 1, h.raw.0)) };
        h.g.k.slow_fill(&h.stream, 0, value, x)
    };
    let (graph, ()) = h.capture(|_| step(1, &mut existing))?;
    graph.launch(&h.stream, &mut existing)?;
    let allocated = graph.update(&h.raw, || {
        let mut x = h.stream.uninit(1)?;
        Ok(step(2, &mut x).map(|()| x)?)
    })?;
    h.assert_unreadable(allocated.as_view())?;
    h.replay(&graph)?;
    assert_eq!(h.stream.download(&allocated)?, [2]);
    graph.update(&h.raw, || Ok(step(3, &mut existing)?))?;
    h.replay(&graph)?;
    assert_eq!(h.stream.download(&existing)?, [3]);
    Ok(())
}

#[cuda_test]
fn a_graph_that_is_destroyed_leaves_its_buffers_readable_only_if_it_ran() -> TestResult {
    let h = Host::new()?;
    for replayed in [true, false] {
        let (memory, calls) = (HostMemory::new(&h.g.context, 4)?, Calls::default());
        let (graph, x) = h.capture(|stream| {
            // SAFETY: the memory outlives its release, which shows that the graph has let go.
            unsafe {
                DeviceBuffer::<u32>::wrap(stream, memory.0, 1, calls.closure::<CUdeviceptr>())?
            };
            h.compute(5)
        })?;
        if replayed {
            h.replay(&graph)?;
        }
        drop(graph);
        let start = Instant::now();
        while calls.count() == 0 && start.elapsed() < Duration::from_secs(10) {
            std::thread::sleep(Duration::from_millis(1));
        }
        assert_eq!(calls.count(), 1);
        match replayed {
            true => assert_eq!(h.g.a.download(&x)?, [5]),
            false => h.assert_unreadable(x.as_view())?,
        }
    }
    Ok(())
}

#[cuda_test(not_sanitized)]
fn borrowed_memory_goes_back_without_a_wait_while_an_upload_to_it_is_unreplayed() -> TestResult {
    let h = Host::new()?;
    let memory = HostMemory::new(&h.g.context, 8)?;
    // SAFETY: the memory outlives the view and the graph.
    let mut x = unsafe { ViewMut::<u32>::borrow_raw(&h.stream, memory.0, 2)? };
    let (graph, ()) = h.capture(|stream| stream.copy(&[5], &mut x.slice_mut(..1)))?;
    h.g.k.slow_fill(&h.g.a, LONG, 6, &mut x.slice_mut(1..))?;
    leaves_busy(&h.g.a, || drop(x));
    h.replay(&graph)?;
    assert_eq!(memory.read(h.raw.0)?, [5, 6]);
    Ok(())
}
