//! Replays in a row, which skip the buffers that nothing else has touched, and what comes between them.

use cuda_driver::{Error, ErrorKind, Graph, PinnedBuffer, Result};
use cuda_harness::{TestResult, cuda_test};

use crate::common::{Gpu, SLOW, assert_error, gpu};

/// Enough to begin to skip, on each stream in turn.
fn replay_thrice(g: &Gpu, graph: &Graph) -> Result<()> {
    [&g.a, &g.b, &g.a]
        .into_iter()
        .try_for_each(|stream| graph.launch(stream))
}

#[cuda_test]
fn a_call_between_replays_comes_after_the_last_and_before_the_next() -> TestResult {
    let g = gpu()?;
    let (mut x, mut y, mut seen) = (g.a.zeros::<u32>(4)?, g.a.zeros(4)?, g.a.zeros(4)?);
    let (graph, ()) = g.a.capture(|stream| {
        g.k.slow_copy(stream, 2, &x, &mut y)?;
        g.k.add(stream, 1, &mut y)
    })?;
    // The stream of the replays is tried too, and for longer than a lease that was of no use is put off.
    for (value, stream) in (1..20).zip([&g.c, &g.a].into_iter().cycle()) {
        g.k.slow_fill(stream, 3, value, &mut x)?;
        (0..value % 4).try_for_each(|_| graph.launch(&g.b))?;
        graph.launch(&g.a)?;
        g.k.slow_fill(stream, 0, 0, &mut x)?;
        g.k.slow_copy(stream, 3, &y, &mut seen)?;
        graph.launch(&g.b)?;
        assert_eq!(g.c.download(&seen)?, [value + 1; 4]);
    }
    Ok(())
}

#[cuda_test]
fn each_view_of_a_buffer_is_skipped_or_visited_by_itself() -> TestResult {
    let g = gpu()?;
    let mut pool = g.a.zeros::<u32>(8)?;
    let (graph, ()) = g.a.capture(|stream| {
        g.k.spin(stream, 2)?;
        [0, 2, 4, 6]
            .into_iter()
            .try_for_each(|at| g.k.add(stream, 1, &mut pool.slice_mut(at..=at)))
    })?;
    for touched in [1..2, 2..3, 3..7] {
        replay_thrice(&g, &graph)?;
        g.k.slow_fill(&g.c, SLOW, 100, &mut pool.slice_mut(touched))?;
    }
    replay_thrice(&g, &graph)?;
    assert_eq!(g.c.download(&pool)?, [12, 100, 106, 100, 103, 100, 103, 0]);
    Ok(())
}

#[cuda_test]
fn a_replay_is_refused_for_a_buffer_that_it_has_been_skipping() -> TestResult {
    let g = gpu()?;
    let (mut x, mut host) = (g.a.zeros::<u32>(4)?, PinnedBuffer::zeros(&g.context, 4)?);
    let (graph, ()) = g.a.capture(|stream| {
        g.k.add(stream, 1, &mut x)?;
        stream.copy(&x, &mut host)
    })?;
    replay_thrice(&g, &graph)?;
    let guard = host.read()?;
    assert_eq!(*guard, [3; 4]);
    assert_error(graph.launch(&g.a), ErrorKind::InUse, &["host guard"]);
    drop(guard);
    replay_thrice(&g, &graph)?;
    let refused = g.c.with_raw(&x, |_, _| graph.launch(&g.a))?;
    assert_error(refused, ErrorKind::InUse, &["with_raw"]);
    replay_thrice(&g, &graph)?;
    g.c.capture(|stream| {
        g.k.add(stream, 1, &mut x)?;
        assert_error(graph.launch(&g.a), ErrorKind::Capture, &["open capture"]);
        Ok::<_, Error>(())
    })?;
    assert_eq!(g.c.download(&x)?, [9; 4]);
    Ok(())
}

#[cuda_test]
fn a_write_comes_after_the_replays_of_any_number_of_graphs_dropped_or_updated() -> TestResult {
    let g = gpu()?;
    let (mut weights, mut outputs) = (g.a.upload(&[7u32])?, g.a.zeros::<u32>(70)?);
    let mut graphs = Vec::new();
    for at in 0..70 {
        let read = |stream: &_| {
            g.k.slow_copy(stream, 1, &weights, &mut outputs.slice_mut(at..=at))
        };
        graphs.push(g.a.capture(read)?.0);
    }
    graphs
        .iter()
        .try_for_each(|graph| replay_thrice(&g, graph))?;
    let (other, mut spare) = (g.c.zeros::<u32>(1)?, g.c.zeros(1)?);
    graphs[0].launch(&g.b)?;
    graphs[0].update(&g.c, |stream| g.k.slow_copy(stream, 1, &other, &mut spare))?;
    graphs.truncate(35);
    g.k.slow_fill(&g.c, 0, 0, &mut weights)?;
    assert_eq!(g.c.download(&outputs)?, [7; 70]);
    Ok(())
}
