//! `Stream::batch`. The calls that it saves are counted in `bounded::launch`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use cuda_driver::sys::{CUgraph, CUstreamCaptureMode};
use cuda_driver::{DeviceBuffer, Error, Result, Stream};
use cuda_harness::{TestResult, cuda_test};

use crate::common::{Gpu, HostStream, SLOW, current_context, elsewhere, gpu, raw};

/// Has `body` fill a buffer with ones on a host's stream. The host then destroys that, so no mark can be taken late.
fn assert_marked(
    body: impl FnOnce(&Gpu, &HostStream, &mut DeviceBuffer<u32>) -> TestResult,
) -> TestResult {
    let g = gpu()?;
    let (host, mut x) = (HostStream::new(&g.context)?, g.a.zeros(4)?);
    body(&g, &host, &mut x)?;
    drop(host);
    assert_eq!(g.b.download(&x)?, [1; 4]);
    Ok(())
}

/// Has the host capture what `body` queues, and returns the number of nodes.
fn hosts_capture(host: &HostStream, body: impl FnOnce() -> Result<()>) -> Result<usize> {
    let (mut graph, mut nodes) = (CUgraph::default(), 0);
    // SAFETY: the stream is the host's, and the outputs are writable.
    unsafe {
        raw!(cuStreamBeginCapture_v2(
            host.0,
            CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL
        ));
        let captured = body();
        raw!(cuStreamEndCapture(host.0, &mut graph));
        raw!(cuGraphGetNodes(graph, std::ptr::null_mut(), &mut nodes));
        raw!(cuGraphDestroy(graph));
        captured.map(|()| nodes)
    }
}

#[cuda_test]
fn a_batch_is_marked_at_its_end() -> TestResult {
    assert_marked(|g, host, x| {
        Ok(host
            .lend()?
            .batch(|stream| g.k.slow_fill(stream, SLOW, 1, x))?)
    })
}

#[cuda_test]
fn a_batch_that_fails_is_marked_and_gives_the_callers_own_error() -> TestResult {
    assert_marked(|g, host, x| {
        let failed: TestResult = host.lend()?.batch(|stream| {
            g.k.slow_fill(stream, SLOW, 1, x)?;
            Err("the caller's".into())
        });
        assert_eq!(failed.unwrap_err().to_string(), "the caller's");
        Ok(())
    })
}

#[cuda_test]
fn a_batch_that_panics_is_marked_and_restores_the_context() -> TestResult {
    assert_marked(|g, host, x| {
        let stream = host.lend()?;
        elsewhere(|| {
            let batch = || {
                stream.batch(|stream| -> Result<()> {
                    g.k.slow_fill(stream, SLOW, 1, x)?;
                    assert_eq!(current_context(), g.context.as_raw());
                    panic!("in a batch")
                })
            };
            let payload = catch_unwind(AssertUnwindSafe(batch)).unwrap_err();
            assert_eq!(payload.downcast_ref(), Some(&"in a batch"));
            assert!(current_context().is_null());
        });
        Ok(())
    })
}

#[cuda_test]
fn batches_nest_also_through_a_second_wrap_of_the_stream() -> TestResult {
    assert_marked(|g, host, x| {
        Ok(host.lend()?.batch(|outer| {
            outer.batch(|inner| g.k.slow_fill(inner, SLOW, 3, x))?;
            host.lend()?
                .batch(|second| g.k.slow_fill(second, SLOW, 2, x))?;
            g.k.slow_fill(outer, SLOW, 1, x)
        })?)
    })
}

#[cuda_test]
fn work_in_a_batch_is_ordered_against_other_streams_as_it_goes() -> TestResult {
    let g = gpu()?;
    let (host, mut x, mut y) = (HostStream::new(&g.context)?, g.a.zeros(4)?, g.a.zeros(4)?);
    host.lend()?.batch(|stream| {
        g.k.slow_fill(stream, SLOW, 1, &mut x)?;
        elsewhere(|| g.k.slow_copy(&g.b, SLOW, &x, &mut y))?;
        g.k.add(stream, 1, &mut x)?;
        assert_eq!(pollster::block_on(g.c.download_async(&x))?, [2; 4]);
        g.k.add(stream, 5, &mut y)?;
        assert_eq!(stream.download(&y)?, [6; 4]);
        Ok(())
    })
}

#[cuda_test]
fn a_batch_can_hold_a_capture_of_ours_and_be_in_one() -> TestResult {
    assert_marked(|g, host, x| {
        Ok(host.lend()?.batch(|stream| {
            g.k.slow_fill(stream, SLOW, u32::MAX, x)?;
            let (graph, ()) =
                stream.capture(|stream| stream.batch(|stream| g.k.add(stream, 1, x)))?;
            graph.launch(&g.c)?;
            graph.launch(stream)
        })?)
    })
}

#[cuda_test]
fn a_batch_in_the_hosts_capture_is_captured() -> TestResult {
    let g = gpu()?;
    let host = HostStream::new(&g.context)?;
    let stream = host.lend()?;
    let nodes = hosts_capture(&host, || {
        stream.batch(|stream| (0..3).try_for_each(|_| g.k.spin(stream, 0)))
    })?;
    assert_eq!(nodes, 3);
    Ok(())
}

#[cuda_test]
fn the_host_may_capture_between_batches_and_in_a_raw_call_of_one() -> TestResult {
    assert_marked(|g, host, x| {
        let stream = host.lend()?;
        let read_meanwhile = |x: &DeviceBuffer<u32>, value| {
            hosts_capture(host, || {
                assert_eq!(elsewhere(|| g.b.download(x))?, [value; 4]);
                Ok(())
            })
        };
        stream.batch(|stream| g.k.slow_fill(stream, SLOW, 3, x))?;
        assert_eq!(read_meanwhile(x, 3)?, 0);
        stream.batch(|stream| {
            g.k.slow_fill(stream, SLOW, 2, x)?;
            assert_eq!(stream.with_raw((), |_, ()| read_meanwhile(x, 2))??, 0);
            Ok(g.k.slow_fill(stream, SLOW, 1, x)?)
        })
    })
}

#[cuda_test]
fn a_stream_of_ours_that_is_exposed_in_a_batch_is_marked_from_then_on() -> TestResult {
    let g = gpu()?;
    let (stream, mut x) = (g.context.create_stream()?, g.a.zeros(4)?);
    stream.batch(|stream| {
        let _ = stream.as_raw();
        g.k.slow_fill(stream, SLOW, 1, &mut x)
    })?;
    // SAFETY: nobody else has the stream.
    unsafe { raw!(cuStreamDestroy_v2(stream.into_raw().map_err(Error::from)?)) };
    assert_eq!(g.b.download(&x)?, [1; 4]);
    Ok(())
}

#[cuda_test]
fn batches_work_on_the_default_streams() -> TestResult {
    let g = gpu()?;
    let mut x = g.a.zeros(4)?;
    for (value, stream) in (1..).zip([g.context.legacy_stream()?, g.context.per_thread_stream()?]) {
        stream.batch(|stream: &Stream| {
            g.k.slow_fill(stream, SLOW, 0, &mut x)?;
            elsewhere(|| g.k.add(stream, value, &mut x))
        })?;
        assert_eq!(g.b.download(&x)?, [value; 4]);
    }
    Ok(())
}
