//! Memory that is allocated in a capture.

use cuda_driver::{CaptureOptions, DeviceBuffer, Error, ErrorKind, Result, Stream};
use cuda_harness::{TestResult, cuda_test};

use crate::common::{Gpu, SLOW, assert_error, gpu};

const MIB: usize = 1 << 20;

/// Four steps whose temporaries are `sizes` bytes, each dropped once the next is computed. Gives `value + 3` in 4 elements.
fn chain(g: &Gpu, stream: &Stream, value: u32, sizes: [usize; 4]) -> Result<DeviceBuffer<u32>> {
    let mut x = stream.uninit::<u32>(sizes[0] / 4)?;
    stream.fill(value, &mut x)?;
    for size in &sizes[1..] {
        let mut next = stream.uninit::<u32>(size / 4)?;
        stream.fill(0, &mut next)?;
        stream.copy(&x.slice(x.len() - 4..), &mut next.slice_mut(size / 4 - 4..))?;
        g.k.add(stream, 1, &mut next.slice_mut(size / 4 - 4..))?;
        x = next;
    }
    stream.upload(&x.slice(x.len() - 4..))
}

#[cuda_test]
fn an_output_cannot_be_read_before_the_first_replay() -> TestResult {
    let g = gpu()?;
    for options in [
        CaptureOptions::new(),
        CaptureOptions::new().arena(&g.context.create_arena()),
    ] {
        let (first, mut x) =
            g.a.capture_with(&options, |stream| stream.upload(&[1u32; 4]))?;
        let (second, y) = g.a.capture_with(&options, |stream| stream.upload(&x))?;
        assert_error(
            g.b.download(&x),
            ErrorKind::Capture,
            &["launch that graph first"],
        );
        assert_error(
            g.k.add(&g.b, 1, &mut x),
            ErrorKind::Capture,
            &["launch that graph first"],
        );
        assert_error(
            second.launch(&g.b),
            ErrorKind::Capture,
            &["launch that graph first"],
        );
        first.launch(&g.b)?;
        second.launch(&g.c)?;
        drop((first, second, x));
        assert_eq!(g.a.download(&y)?, [1; 4]);
    }
    Ok(())
}

#[cuda_test]
fn a_graph_needs_the_memory_of_the_eager_run() -> TestResult {
    let g = gpu()?;
    // Eagerly, the most that is alive at once is two neighbours.
    for (sizes, peak) in [
        ([8 * MIB; 4], 16 * MIB),
        ([4 * MIB, 4 * MIB, 2 * MIB, 6 * MIB], 8 * MIB),
        ([4096; 4], 8192),
    ] {
        g.context.trim()?;
        let before = g.context.memory_usage()?.in_use;
        let (graph, out) = g.a.capture(|stream| chain(&g, stream, 1, sizes))?;
        let used = g.context.memory_usage()?.in_use - before;
        assert!(used <= peak, "{used} bytes for {sizes:?}");
        graph.launch(&g.b)?;
        graph.launch(&g.c)?;
        assert_eq!(g.a.download(&out)?, [4; 4]);
    }
    Ok(())
}

#[cuda_test]
fn a_reused_temporary_waits_for_its_last_user_on_another_stream() -> TestResult {
    let g = gpu()?;
    let mut seen = g.a.zeros::<u32>(4)?;
    let (graph, ()) = g.a.capture(|stream| {
        let old = stream.upload(&[1u32; 4])?;
        let address = old.as_raw();
        g.b.wait_stream(stream)?;
        g.k.slow_copy(&g.b, SLOW, &old, &mut seen)?;
        drop(old);
        assert_eq!(stream.zeros::<u32>(4)?.as_raw(), address);
        Ok::<_, Error>(())
    })?;
    graph.launch(&g.a)?;
    assert_eq!(g.a.download(&seen)?, [1; 4]);
    Ok(())
}

#[cuda_test]
fn a_buffer_from_outside_is_not_reused_when_it_is_dropped_in_a_capture() -> TestResult {
    let g = gpu()?;
    let input = g.a.upload(&[1u32; 64])?;
    let (graph, out) = g.a.capture(|stream| {
        let out = stream.upload(&input)?;
        drop(input);
        stream.zeros::<u32>(64).map(|_| out)
    })?;
    graph.launch(&g.a)?;
    graph.launch(&g.a)?;
    assert_eq!(g.a.download(&out)?, [1; 64]);
    Ok(())
}

/// Captures a graph for each batch size in one arena, and returns the arena's size.
fn serve(batches: impl Iterator<Item = u32>) -> TestResult<usize> {
    let g = gpu()?;
    let arena = g.context.create_arena();
    let capture = |batch| {
        let options = CaptureOptions::new().arena(&arena);
        g.a.capture_with(&options, |stream| {
            chain(&g, stream, batch, [batch as usize * MIB; 4])
        })
        .map(|captured| (batch, captured))
    };
    let graphs = batches.map(capture).collect::<Result<Vec<_>>>()?;
    for (batch, (graph, _)) in &graphs {
        graph.launch([&g.a, &g.b, &g.c][*batch as usize % 3])?;
    }
    for (batch, (_, out)) in &graphs {
        assert_eq!(
            g.a.download(out)?,
            [batch + 3; 4],
            "a later graph changed this output"
        );
    }
    Ok(arena.size())
}

#[cuda_test]
fn graphs_that_share_an_arena_pay_for_the_largest_in_any_order() -> TestResult {
    assert_eq!(
        (serve(1..=11)?, serve((1..=11).rev())?),
        (22 * MIB, 22 * MIB)
    );
    Ok(())
}

#[cuda_test(configure(|machine| machine.virtual_memory = false))]
fn without_virtual_memory_an_arena_pays_for_the_largest_if_that_is_first() -> TestResult {
    assert_eq!(serve((1..=11).rev())?, 22 * MIB);
    Ok(())
}

#[cuda_test]
fn an_arena_refuses_what_would_overwrite_live_temporaries() -> TestResult {
    let g = gpu()?;
    let options = CaptureOptions::new().arena(&g.context.create_arena());
    let (inner, _) =
        g.a.capture_with(&options, |stream| stream.zeros::<u32>(4))?;
    let (middle, ()) = g.a.capture(|stream| inner.launch(stream))?;
    let mut escaped = None;
    let failed = g.a.capture_with(&options, |stream| {
        escaped = Some(stream.zeros::<u32>(4)?);
        assert_error(
            g.b.capture_with(&options, |_| Ok(())),
            ErrorKind::InUse,
            &["one graph at a time"],
        );
        inner.launch(&g.b)?;
        middle.launch(stream)
    });
    assert_error(failed, ErrorKind::Capture, &["shares an arena"]);
    let mut escaped = escaped.unwrap();
    assert_error(
        g.a.capture_with(&options, |stream| stream.fill(1, &mut escaped)),
        ErrorKind::Capture,
        &["capture that failed"],
    );
    Ok(())
}

#[cuda_test]
fn a_raw_call_in_a_capture_does_not_fail_replays_that_share_its_arena() -> TestResult {
    let g = gpu()?;
    let options = CaptureOptions::new().arena(&g.context.create_arena());
    let (first, ()) =
        g.a.capture_with(&options, |stream| stream.zeros::<u32>(4).map(drop))?;
    g.a.capture_with(&options, |stream| {
        let mut temporary = stream.uninit::<u32>(4)?;
        crate::common::elsewhere(|| first.launch(&g.b))?;
        stream.with_raw(&mut temporary, |_, _| {
            crate::common::elsewhere(|| first.launch(&g.b))
        })?
    })?;
    Ok(())
}

/// The memory and the edges of a graph whose every layer adds one to the start of a new temporary of `bytes`.
fn layers(g: &Gpu, count: u32, bytes: usize, parallel: bool) -> TestResult<(usize, usize)> {
    let one = g.a.upload(&[1u32; 4])?;
    g.context.trim()?;
    let before = g.context.memory_usage()?.in_use;
    let (graph, out) =
        g.a.capture_with(&CaptureOptions::new().parallel(parallel), |stream| {
            let layer = |x: &DeviceBuffer<u32>| {
                let mut next = stream.uninit::<u32>(bytes / 4)?;
                g.k.sum(stream, &x.slice(..4), &one, &mut next.slice_mut(..4))
                    .map(|()| next)
            };
            (1..count).try_fold(layer(&one)?, |x, _| layer(&x))
        })?;
    let used = g.context.memory_usage()?.in_use - before;
    graph.launch(&g.b)?;
    assert_eq!(g.a.download(&out.slice(..4))?, [count + 1; 4]);
    Ok((used, graph.edge_count()?))
}

#[cuda_test]
fn a_parallel_capture_of_a_chain_has_the_edges_and_the_memory_of_a_plain_one() -> TestResult {
    let g = gpu()?;
    assert_eq!(layers(&g, 500, 64 * MIB, false)?, (128 * MIB, 499));
    assert_eq!(layers(&g, 500, 64 * MIB, true)?, (128 * MIB, 499));
    // Smaller temporaries are set aside, up to 8 MiB.
    assert_eq!(layers(&g, 500, MIB, true)?, (10 * MIB, 499));
    Ok(())
}

/// Holds 16 temporaries of 64 MiB at once, and returns the one in the middle, whose ends hold 8.
fn wide(g: &Gpu, stream: &Stream) -> Result<DeviceBuffer<u32>> {
    let mut all = Vec::new();
    for value in 0..16 {
        let mut x = stream.uninit::<u32>(16 * MIB)?;
        g.k.slow_fill(stream, 1, value, &mut x.slice_mut(..4))?;
        stream.fill(value, &mut x.slice_mut(16 * MIB - 4..))?;
        all.push(x);
    }
    Ok(all.swap_remove(8))
}

#[cuda_test]
fn an_output_that_outlives_its_graph_keeps_only_its_own_memory() -> TestResult {
    let g = gpu()?;
    g.context.trim()?;
    let before = g.context.memory_usage()?.in_use;
    let used = || {
        g.context
            .flush()
            .and_then(|()| Ok(g.context.memory_usage()?.in_use - before))
    };
    let (graph, mut out) = g.a.capture(|stream| wide(&g, stream))?;
    let (outer, ()) = g.a.capture(|stream| graph.launch(stream))?;
    drop(graph);
    assert_eq!(used()?, 1024 * MIB, "the outer graph still needs them");
    outer.launch(&g.b)?;
    drop(outer);
    assert_eq!(used()?, 64 * MIB);
    g.k.add(&g.c, 1, &mut out.slice_mut(..4))?;
    assert_eq!(g.a.download(&out.slice(..4))?, [9; 4]);
    assert_eq!(g.a.download(&out.slice(16 * MIB - 4..))?, [8; 4]);
    drop(out);
    assert_eq!(used()?, 0);
    Ok(())
}

#[cuda_test]
fn a_dropped_output_stays_for_the_graph_that_reads_it() -> TestResult {
    let g = gpu()?;
    let (first, (x, _other)) =
        g.a.capture(|stream| Ok::<_, Error>((wide(&g, stream)?, stream.uninit::<u32>(16 * MIB)?)))?;
    first.launch(&g.a)?;
    let (second, y) = g.a.capture(|stream| stream.upload(&x.slice(..4)))?;
    drop((x, first));
    g.context.flush()?;
    second.launch(&g.b)?;
    assert_eq!(g.a.download(&y)?, [8; 4]);
    Ok(())
}
