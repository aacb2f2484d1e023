//! Graphs that hold only the true dependencies.

use cuda_driver::sys::CUresult;
use cuda_driver::{CaptureOptions, DeviceBuffer, ErrorKind, Result, Stream};
use cuda_harness::{TestResult, cuda_test};
use cuda_sim::Failure;

use crate::common::{Gpu, HostStream, SLOW, assert_error, gpu, raw};

/// Eight chains of four steps, one after another, with a temporary at each step.
fn chains(g: &Gpu, stream: &Stream, input: &DeviceBuffer<u32>) -> Result<Vec<DeviceBuffer<u32>>> {
    let step = |x: &DeviceBuffer<u32>| {
        stream
            .uninit(4)
            .and_then(|mut next| g.k.sum(stream, x, input, &mut next).map(|()| next))
    };
    (0..8)
        .map(|_| (0..3).try_fold(step(input)?, |x, _| step(&x)))
        .collect()
}

#[cuda_test(branching)]
fn independent_chains_get_no_edges_between_them() -> TestResult {
    let g = gpu()?;
    let input = g.a.upload(&[2u32; 4])?;
    let (serial, _) = g.a.capture(|stream| chains(&g, stream, &input))?;
    let (parallel, outputs) = g.a.capture_parallel(|stream| chains(&g, stream, &input))?;
    assert_eq!((serial.node_count()?, serial.edge_count()?), (32, 31));
    assert_eq!((parallel.node_count()?, parallel.edge_count()?), (32, 24));
    parallel.launch(&g.b)?;
    assert!(
        outputs
            .iter()
            .all(|output| g.c.download(output).unwrap() == [10; 4])
    );
    Ok(())
}

#[cuda_test(branching)]
fn a_writer_waits_for_every_reader_and_disjoint_views_for_nothing() -> TestResult {
    let g = gpu()?;
    let (mut x, mut y) = (g.a.zeros::<u32>(2)?, g.a.zeros::<u32>(4)?);
    let (graph, ()) = g.a.capture_parallel(|stream| {
        g.k.slow_fill(stream, 2, 1, &mut x)?;
        g.k.slow_copy(stream, SLOW, &x, &mut y.slice_mut(..2))?;
        g.k.slow_copy(stream, 0, &x, &mut y.slice_mut(2..))?;
        g.k.add(stream, 1, &mut x)
    })?;
    graph.launch(&g.a)?;
    assert_eq!(
        (g.a.download(&x)?, g.a.download(&y)?, graph.edge_count()?),
        (vec![2; 2], vec![1; 4], 4)
    );
    Ok(())
}

#[cuda_test(branching)]
fn a_raw_call_keeps_its_place_and_frees_temporaries_for_reuse() -> TestResult {
    let g = gpu()?;
    let (mut x, mut y) = (g.a.zeros::<u32>(4)?, g.a.zeros::<u32>(4)?);
    let (from, to) = (x.as_raw(), y.as_raw());
    let (graph, ()) = g.a.capture_parallel(|stream| {
        let first = stream.zeros::<u32>(4)?.as_raw();
        let second = stream.zeros::<u32>(4)?;
        assert_ne!(second.as_raw(), first);
        g.k.slow_fill(stream, SLOW, 1, &mut x)?;
        // SAFETY: both hold 16 bytes, and the operations around this one have the graph keep and order them.
        stream.with_raw((), |raw, ()| unsafe {
            g.k.spin(stream, SLOW).unwrap();
            raw!(cuMemcpyDtoDAsync_v2(to, from, 16, raw));
        })?;
        assert_eq!(stream.zeros::<u32>(4)?.as_raw(), first);
        g.k.add(stream, 1, &mut y)
    })?;
    graph.launch(&g.a)?;
    assert_eq!(g.a.download(&y)?, [2; 4]);
    Ok(())
}

#[cuda_test]
fn a_plug_in_inside_a_raw_call_keeps_the_raw_work_in_a_parallel_capture() -> TestResult {
    let g = gpu()?;
    let (mut x, mut y, mut out) = (
        g.a.zeros::<u32>(4)?,
        g.a.zeros::<u32>(4)?,
        g.a.zeros::<u32>(4)?,
    );
    let (graph, ()) = g.a.capture_parallel(|stream| {
        // SAFETY: the raw work writes `x` on the stream that it is given.
        stream.with_raw(&mut x, |raw, x| unsafe {
            raw!(cuMemsetD32Async(x as u64, 9, 4, raw));
            Stream::borrow_raw(&g.context, raw)?.fill(1, &mut y)
        })??;
        stream.copy(&x, &mut out)
    })?;
    graph.launch(&g.a)?;
    assert_eq!((graph.edge_count()?, g.a.download(&out)?), (2, vec![9; 4]));
    Ok(())
}

#[cuda_test(simulator)]
fn a_capture_with_a_node_that_the_driver_would_not_name_gives_no_graph() -> TestResult {
    let g = gpu()?;
    let mut x = g.a.zeros::<u32>(4)?;
    let (inner, ()) = g.a.capture(|stream| g.k.add(stream, 1, &mut x))?;
    let failing = |name| Failure::new(CUresult::CUDA_ERROR_UNKNOWN).only(&[name]);
    for nested in [false, true] {
        let captured = g.a.capture_parallel(|stream| {
            let first = if nested {
                cuda_sim::inject(failing("cuStreamUpdateCaptureDependencies").after(1));
                inner.launch(stream)
            } else {
                cuda_sim::inject(failing("cuStreamGetCaptureInfo"));
                g.k.add(stream, 1, &mut x)
            };
            assert!(first.is_err());
            assert_error(
                g.k.add(stream, 1, &mut x),
                ErrorKind::Driver,
                &["capture it again"],
            );
            Ok(())
        });
        assert_error(captured, ErrorKind::Driver, &["capture it again"]);
    }
    Ok(())
}

#[cuda_test(simulator)]
fn a_capture_with_a_raw_call_that_could_not_be_closed_gives_no_graph() -> TestResult {
    let g = gpu()?;
    let mut x = g.a.zeros::<u32>(4)?;
    let failure = Failure::new(CUresult::CUDA_ERROR_UNKNOWN);
    let captured = g.a.capture_parallel(|stream| {
        let closed = stream.with_raw(&mut x, |raw, x| {
            // SAFETY: it writes `x` on the stream that it is given.
            unsafe { raw!(cuMemsetD32Async(x as u64, 9, 4, raw)) };
            cuda_sim::inject(failure.only(&["cuStreamUpdateCaptureDependencies"]));
        });
        assert!(closed.is_err());
        Ok(())
    });
    assert_error(captured, ErrorKind::Driver, &["capture it again"]);
    Ok(())
}

#[cuda_test(branching)]
fn disjoint_launches_keep_their_order_through_every_handle_for_their_stream() -> TestResult {
    let g = gpu()?;
    let (host, pool) = (HostStream::new(&g.context)?, g.a.zeros::<u32>(1)?);
    let options = CaptureOptions::new().parallel(true);
    let handles: [&dyn Fn() -> Result<_>; 2] = [&|| g.context.per_thread_stream(), &|| host.lend()];
    for handle in handles {
        let (graph, ()) = handle()?.capture_with(&options, |origin| {
            // SAFETY: all the work is on one stream.
            let mut view = unsafe { pool.assume_disjoint() };
            g.k.slow_fill(origin, 5, 1, &mut view)?;
            g.k.add(&handle()?, 1, &mut view)?;
            g.k.add(origin, 1, &mut view)
        })?;
        graph.launch(&g.a)?;
        assert_eq!(g.a.download(&pool)?, [3]);
    }
    Ok(())
}

#[cuda_test(branching)]
fn an_edge_that_others_imply_is_left_out() -> TestResult {
    const LAYERS: usize = 12;
    let g = gpu()?;
    let (graph, out) = g.a.capture_parallel(|stream| {
        let sum = |a: &DeviceBuffer<u32>, b: &DeviceBuffer<u32>| {
            let mut out = stream.uninit(4)?;
            g.k.sum(stream, a, b, &mut out).map(|()| out)
        };
        // Every layer reads the mask, forks in two, joins, and adds its own input again.
        let mut mask = stream.uninit(4)?;
        g.k.slow_fill(stream, SLOW, 1, &mut mask)?;
        (0..LAYERS).try_fold(sum(&mask, &mask)?, |x, _| {
            let (q, k) = (sum(&x, &mask)?, sum(&x, &x)?);
            sum(&sum(&q, &k)?, &x)
        })
    })?;
    assert_eq!(
        (graph.node_count()?, graph.edge_count()?),
        (2 + 4 * LAYERS, 1 + 5 * LAYERS)
    );
    graph.launch(&g.a)?;
    let expected = (0..LAYERS).fold(2u32, |x, _| x.wrapping_mul(4) + 1);
    assert_eq!(g.a.download(&out)?, [expected; 4]);
    Ok(())
}

#[cuda_test]
fn a_chain_of_raw_calls_is_a_chain() -> TestResult {
    let g = gpu()?;
    let mut x = g.a.zeros::<u32>(4)?;
    let (graph, ()) = g.a.capture_parallel(|stream| {
        (1..=20).try_for_each(|value| {
            // SAFETY: it writes `x` on the stream that it is given.
            stream.with_raw(&mut x, |raw, x| unsafe {
                raw!(cuMemsetD32Async(x as u64, value, 4, raw));
            })
        })
    })?;
    graph.launch(&g.a)?;
    assert_eq!((graph.edge_count()?, g.a.download(&x)?), (19, vec![20; 4]));
    Ok(())
}
