//! Our calls in a capture that the host program began, in the strictest mode.

use std::time::{Duration, Instant};

use cuda_driver::sys::{CUgraph, CUgraphExec, CUstreamCaptureMode};
use cuda_driver::{
    CaptureOptions, Context, DeviceBuffer, ErrorKind, Event, PinnedBuffer, Ready, Stream, ViewMut,
};
use cuda_harness::{TestResult, cuda_test};

use crate::common::{
    Calls, HostMemory, HostStream, Kernels, SLOW, assert_error, elsewhere, gpu, raw,
};
use crate::drops::busy_handles;

pub struct HostGraph(pub(super) CUgraphExec, Context);

impl HostGraph {
    pub fn capture<R>(
        context: &Context,
        host: &HostStream,
        body: impl FnOnce() -> TestResult<R>,
    ) -> TestResult<(Self, R)> {
        let mut exec = CUgraphExec::default();
        // SAFETY: the graph is alive, and the output is writable.
        let instantiate = |graph| unsafe { raw!(cuGraphInstantiateWithFlags(&mut exec, graph, 0)) };
        let value = Self::record(context, host, body, instantiate)?;
        Ok((Self(exec, context.clone()), value))
    }

    /// Captures `body`, and panics unless the driver can update the graph to that.
    pub(super) fn update<R>(
        &self,
        host: &HostStream,
        body: impl FnOnce() -> TestResult<R>,
    ) -> TestResult<R> {
        // SAFETY: both graphs are alive, and the output is writable.
        let update =
            |graph| unsafe { raw!(cuGraphExecUpdate_v2(self.0, graph, &mut Default::default())) };
        Self::record(&self.1, host, body, update)
    }

    fn record<R>(
        context: &Context,
        host: &HostStream,
        body: impl FnOnce() -> TestResult<R>,
        take: impl FnOnce(CUgraph),
    ) -> TestResult<R> {
        let mut graph = CUgraph::default();
        // SAFETY: the stream is the host's, and the output is writable.
        Ok(context.with_current(|| unsafe {
            raw!(cuStreamBeginCapture_v2(
                host.0,
                CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL
            ));
            let value = body().unwrap();
            raw!(cuStreamEndCapture(host.0, &mut graph));
            take(graph);
            raw!(cuGraphDestroy(graph));
            value
        })?)
    }

    /// Queues a replay where the library does not see it.
    pub fn replay(&self, host: &HostStream) -> TestResult {
        // SAFETY: the graph and the stream are alive, and the tests order the replay against other work.
        Ok(self
            .1
            .with_current(|| unsafe { raw!(cuGraphLaunch(self.0, host.0)) })?)
    }

    /// Replays the graph as a write of `changed`.
    pub(super) fn launch(&self, stream: &Stream, changed: &mut DeviceBuffer<u32>) -> TestResult {
        // SAFETY: the tests' graphs write nothing else that is used outside them.
        Ok(stream.with_raw(changed, |stream, _| unsafe {
            raw!(cuGraphLaunch(self.0, stream))
        })?)
    }
}

impl Drop for HostGraph {
    fn drop(&mut self) {
        // SAFETY: the graph is ours.
        self.1
            .with_current(|| unsafe { raw!(cuGraphExecDestroy(self.0)) })
            .unwrap();
        if cuda_harness::on_simulator() {
            cuda_sim::finish();
        }
    }
}

#[cuda_test]
fn our_work_goes_into_the_hosts_graph_which_keeps_what_it_uses() -> TestResult {
    let g = gpu()?;
    let (host, memory, calls) = (
        HostStream::new(&g.context)?,
        HostMemory::new(&g.context, 16)?,
        Calls::default(),
    );
    // SAFETY: the memory outlives its release, which the test waits for.
    let mut x =
        unsafe { DeviceBuffer::<u32>::wrap(Ready::Now(&g.context), memory.0, 4, calls.closure())? };
    let mut out = g.a.zeros::<u32>(4)?;
    g.k.slow_fill(&g.a, SLOW, 1, &mut x)?;
    let (graph, ()) = HostGraph::capture(&g.context, &host, || {
        let (stream, kernels) = (host.lend()?, Kernels::load(&g.context)?);
        assert!(stream.is_capturing()?);
        let (tens, mut large) = (
            stream.upload(&vec![10u32; 4])?,
            stream.uninit::<u32>(1 << 20)?,
        );
        kernels.sum(&stream, &x, &tens, &mut large.slice_mut(..4))?;
        host.lend()?.copy(&large.slice(..4), &mut out)?;
        drop(x);
        Ok(())
    })?;
    g.context.trim()?;
    assert_eq!((calls.count(), g.a.download(&out)?), (0, vec![0; 4]));
    graph.launch(&g.b, &mut out)?;
    assert_eq!(g.c.download(&out)?, [11; 4]);
    drop(graph);
    // The driver lets go on a thread of its own, which cannot be waited for.
    let start = Instant::now();
    while calls.count() == 0 && start.elapsed() < Duration::from_secs(10) {
        std::thread::sleep(Duration::from_millis(1));
    }
    assert_eq!(calls.count(), 1);
    Ok(())
}

#[cuda_test]
fn nothing_that_we_do_on_any_thread_breaks_the_hosts_capture() -> TestResult {
    let g = gpu()?;
    let (host, mut out, mut pinned) = (
        HostStream::new(&g.context)?,
        g.a.zeros::<u32>(4)?,
        PinnedBuffer::<u32>::zeros(&g.context, 4)?,
    );
    let (stream, earlier) = (host.lend()?, busy_handles(&g, SLOW)?);
    g.k.slow_fill(&stream, SLOW, 1, &mut out)?;
    let everything = || -> cuda_driver::Result<()> {
        drop(busy_handles(&g, 1).unwrap());
        let x = g.b.upload(&vec![5u8; 9 << 20])?;
        assert!(g.c.download(&x)? == pollster::block_on(g.b.download_async(&x))?);
        let (start, end) = (
            g.context.create_timed_event()?,
            g.context.create_timed_event()?,
        );
        g.b.record(&start)?;
        g.b.record(&end)?;
        end.elapsed_since(&start)?;
        g.b.run_on_host(|| ())?;
        g.b.query()?;
        g.context.memory_usage()?;
        g.context.trim()
    };
    let (graph, ()) = HostGraph::capture(&g.context, &host, || {
        g.k.add(&stream, 1, &mut out)?;
        drop(earlier);
        everything()?;
        elsewhere(everything)?;
        assert_error(
            stream.copy(&out, &mut pinned),
            ErrorKind::Capture,
            &["pinned"],
        );
        assert_error(
            stream.download(&out),
            ErrorKind::Capture,
            &["being captured"],
        );
        assert_error(
            stream.synchronize(),
            ErrorKind::Capture,
            &["being captured"],
        );
        assert_error(stream.capture(|_| Ok(())), ErrorKind::Capture, &["already"]);
        Ok(g.k.add(&stream, 1, &mut out)?)
    })?;
    graph.launch(&stream, &mut out)?;
    assert_eq!(g.a.download(&out)?, [3; 4]);
    Ok(())
}

#[cuda_test]
fn outside_events_and_streams_are_awaited_on_the_host() -> TestResult {
    let g = gpu()?;
    let (host, event, mut out) = (
        HostStream::new(&g.context)?,
        g.context.create_event()?,
        g.a.zeros::<u32>(4)?,
    );
    g.k.spin(&g.a, SLOW)?;
    g.a.record(&event)?;
    g.k.spin(&g.b, SLOW)?;
    let (graph, ()) = HostGraph::capture(&g.context, &host, || {
        let stream = host.lend()?;
        stream.wait_event(&event)?;
        stream.wait_stream(&g.b)?;
        assert!(event.query()? && g.b.query()?);
        Ok(stream.fill(4, &mut out)?)
    })?;
    graph.launch(&g.a, &mut out)?;
    assert_eq!(g.a.download(&out)?, [4; 4]);
    Ok(())
}

#[cuda_test]
fn our_streams_fork_into_the_hosts_capture_and_lent_memory_joins_them_back() -> TestResult {
    let g = gpu()?;
    let (host, memory, mut out) = (
        HostStream::new(&g.context)?,
        HostMemory::new(&g.context, 16)?,
        g.a.zeros::<u32>(4)?,
    );
    let hosts_event = g.context.create_event()?;
    let (graph, ()) = HostGraph::capture(&g.context, &host, || {
        let stream = host.lend()?;
        // SAFETY: the event, the memory and the stream are the host's, and outlive the graph.
        let mut lent = unsafe {
            raw!(cuEventRecord(hosts_event.as_raw(), host.0));
            let event = Event::borrow_raw(&g.context, hosts_event.as_raw())?;
            g.b.wait_event(&event)?;
            stream.wait_event(&event)?;
            g.k.spin(&stream, SLOW)?;
            raw!(cuMemsetD32Async(memory.0, 1, 4, host.0));
            ViewMut::<u32>::borrow_raw(&stream, memory.0, 4)?
        };
        g.c.wait_stream(&g.b)?;
        g.k.add(&g.b, 1, &mut lent)?;
        Ok(g.k.slow_copy(&g.c, SLOW, &lent, &mut out)?)
    })?;
    assert!(!g.b.is_capturing()?);
    graph.launch(&g.a, &mut out)?;
    assert_eq!(g.b.download(&out)?, [2; 4]);
    Ok(())
}

#[cuda_test]
fn dropping_a_joined_fork_leaves_the_hosts_capture_intact() -> TestResult {
    let g = gpu()?;
    let (host, mut x) = (HostStream::new(&g.context)?, g.a.zeros::<u32>(4)?);
    let (graph, ()) = HostGraph::capture(&g.context, &host, || {
        let (stream, side) = (host.lend()?, g.context.create_stream()?);
        side.wait_stream(&stream)?;
        side.fill(3, &mut x)?;
        Ok(stream.wait_stream(&side)?)
    })?;
    graph.launch(&g.a, &mut x)?;
    assert_eq!(g.a.download(&x)?, [3; 4]);
    Ok(())
}

#[cuda_test]
fn a_graph_that_shares_an_arena_is_kept_out_of_the_hosts_graph() -> TestResult {
    let g = gpu()?;
    let (host, options) = (
        HostStream::new(&g.context)?,
        CaptureOptions::new().arena(&g.context.create_arena()),
    );
    let (graph, _) =
        g.a.capture_with(&options, |stream| stream.zeros::<u32>(4))?;
    let (_, embedded) = HostGraph::capture(&g.context, &host, || Ok(graph.launch(&host.lend()?)))?;
    assert_error(embedded, ErrorKind::Capture, &["arena"]);
    Ok(())
}

#[cuda_test]
fn a_buffer_in_many_of_the_hosts_graphs_is_still_guarded_by_our_capture() -> TestResult {
    let g = gpu()?;
    let (host, mut x) = (HostStream::new(&g.context)?, g.a.zeros::<u32>(4)?);
    let mut graphs = Vec::new();
    for value in 0..100 {
        let add = || Ok(g.k.add(&host.lend()?, value, &mut x)?);
        graphs.push(HostGraph::capture(&g.context, &host, add)?.0);
    }
    let (ours, ()) = g.a.capture(|stream| {
        g.k.add(stream, 1000, &mut x)?;
        assert_error(g.b.download(&x), ErrorKind::Capture, &["open capture"]);
        Ok::<_, cuda_driver::Error>(())
    })?;
    graphs.drain(..50);
    g.k.slow_fill(&g.b, SLOW, 1, &mut x)?;
    graphs[7].launch(&host.lend()?, &mut x)?;
    ours.launch(&g.c)?;
    assert_eq!(g.a.download(&x)?, [1058; 4]);
    Ok(())
}
