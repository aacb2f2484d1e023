//! Work that touches the same bytes keeps the order of the calls, and other work overlaps.

use std::sync::Arc;

use cuda_driver::{PinnedBuffer, Stream};
use cuda_harness::{TestResult, cuda_test};

use crate::common::{Gpu, HostStream, LONG, SLOW, assert_busy, elsewhere, gpu};

/// Runs `test` with every ordered pair of the kinds of stream.
fn with_every_pair(test: impl Fn(&Gpu, &Stream, &Stream) -> TestResult) -> TestResult {
    let g = gpu()?;
    let host = HostStream::new(&g.context)?;
    let streams = [
        g.context.create_stream()?,
        host.lend()?,
        g.context.legacy_stream()?,
        g.context.per_thread_stream()?,
    ];
    for first in &streams {
        test(&g, first, &g.context.create_stream()?)?;
        test(&g, &g.context.create_stream()?, first)?;
        streams
            .iter()
            .try_for_each(|second| test(&g, first, second))?;
    }
    Ok(())
}

#[cuda_test]
fn reader_waits_for_the_writer_on_every_kind_of_stream() -> TestResult {
    with_every_pair(|g, first, second| {
        let mut x = first.zeros::<u32>(8)?;
        g.k.slow_fill(first, 2, 7, &mut x)?;
        assert_eq!(elsewhere(|| second.download(&x))?, [7; 8]);
        Ok(())
    })
}

#[cuda_test]
fn writer_waits_for_the_writer_on_every_kind_of_stream() -> TestResult {
    with_every_pair(|g, first, second| {
        let mut x = first.uninit::<u32>(8)?;
        g.k.slow_fill(first, 2, 1, &mut x)?;
        elsewhere(|| second.fill(2, &mut x))?;
        first.synchronize()?;
        assert_eq!(second.download(&x)?, [2; 8]);
        Ok(())
    })
}

#[cuda_test]
fn writer_waits_for_every_reader() -> TestResult {
    let g = gpu()?;
    let (mut x, mut slow, mut quick) = (g.a.upload(&[5u32; 8])?, g.a.zeros(8)?, g.b.zeros(8)?);
    g.k.slow_copy(&g.a, SLOW, &x, &mut slow)?;
    g.k.slow_copy(&g.b, 0, &x, &mut quick)?;
    g.c.fill(0, &mut x)?;
    assert_eq!(
        (
            g.c.download(&slow)?,
            g.c.download(&quick)?,
            g.c.download(&x)?
        ),
        (vec![5; 8], vec![5; 8], vec![0; 8])
    );
    Ok(())
}

#[cuda_test]
fn overlapping_views_are_ordered_by_their_shared_bytes() -> TestResult {
    let g = gpu()?;
    let mut x = g.a.zeros::<u32>(6)?;
    g.k.slow_fill(&g.a, SLOW, 1, &mut x.slice_mut(..4))?;
    g.k.add(&g.b, 10, &mut x.slice_mut(3..))?;
    g.c.fill(0xff, &mut x.cast_mut::<u8>()?.slice_mut(12..13))?;
    assert_eq!(g.a.download(&x)?, [1, 1, 1, 0xff, 10, 10]);
    Ok(())
}

#[cuda_test]
fn assume_mut_is_ordered_as_a_write_and_merges_with_a_read_of_the_same_bytes() -> TestResult {
    let g = gpu()?;
    let (x, mut before) = (Arc::new(g.a.upload(&[3u32; 4])?), g.a.zeros(4)?);
    g.k.slow_copy(&g.a, SLOW, &x, &mut before)?;
    // SAFETY: no other thread has the buffer, and each thread of the kernel only touches its own element.
    g.k.sum(&g.b, &x, &x, &mut unsafe { x.assume_mut() })?;
    assert_eq!(
        (g.c.download(&x)?, g.c.download(&before)?),
        (vec![6; 4], vec![3; 4])
    );
    Ok(())
}

#[cuda_test]
fn a_dropped_buffer_is_not_reused_under_a_slow_reader() -> TestResult {
    let g = gpu()?;
    // A small buffer is passed over, and a large one is waited for.
    for len in [256, 80 << 20] {
        let (mut x, mut seen) = (g.a.uninit::<u32>(len)?, g.b.zeros(8)?);
        g.a.fill(1, &mut x.slice_mut(..8))?;
        g.k.slow_copy(&g.b, SLOW, &x.slice(..8), &mut seen)?;
        drop(x);
        g.a.fill(2, &mut g.a.uninit::<u32>(len)?.slice_mut(..8))?;
        assert_eq!(g.b.download(&seen)?, [1; 8]);
    }
    Ok(())
}

#[cuda_test]
fn work_on_the_per_thread_stream_of_a_thread_that_has_ended_is_waited_for() -> TestResult {
    let g = gpu()?;
    let (stream, mut x) = (g.context.per_thread_stream()?, g.a.zeros::<u32>(4)?);
    elsewhere(|| g.k.slow_fill(&stream, SLOW, 1, &mut x))?;
    elsewhere(|| g.k.add(&stream, 1, &mut x))?;
    assert_eq!(stream.download(&x)?, [2; 4]);
    elsewhere(|| g.k.slow_fill(&stream, SLOW, 1, &mut x))?;
    elsewhere(|| drop(x));
    assert_eq!(g.a.download(&g.a.zeros::<u32>(4)?)?, [0; 4]);
    Ok(())
}

#[cuda_test]
fn a_new_stream_with_an_old_handle_is_another_stream() -> TestResult {
    let g = gpu()?;
    let old = g.context.create_stream()?;
    let (mut kept, mut dropped) = (old.zeros::<u32>(4)?, old.zeros::<u32>(4)?);
    g.k.slow_fill(&old, SLOW, 1, &mut kept)?;
    g.k.slow_fill(&old, SLOW, 1, &mut dropped)?;
    drop(old);
    let new = g.context.create_stream()?;
    drop(dropped);
    let fresh = new.zeros::<u32>(4)?;
    assert_eq!(new.download(&kept)?, [1; 4]);
    g.context.synchronize()?;
    assert_eq!(new.download(&fresh)?, [0; 4]);
    Ok(())
}

#[cuda_test]
fn a_launch_after_an_upload_is_never_stale() -> TestResult {
    let g = gpu()?;
    let (mut x, mut seen) = (g.a.uninit::<u32>(1 << 18)?, g.a.uninit(8)?);
    for round in 0..50 {
        g.a.copy(&vec![round; 1 << 18], &mut x)?;
        g.k.slow_copy(&g.a, 0, &x.slice((1 << 18) - 8..), &mut seen)?;
        assert_eq!(g.a.download(&seen)?, [round; 8]);
    }
    if cuda_harness::on_simulator() {
        let counts = cuda_sim::counts();
        assert_eq!(
            (counts.default_stream, counts.of("cuCtxSynchronize")),
            (0, 0)
        );
    }
    Ok(())
}

#[cuda_test]
fn eight_threads_launch_one_kernel_with_their_own_arguments() -> TestResult {
    let g = gpu()?;
    let shared = g.a.upload(&[1u32; 64])?;
    let work = |thread: u32| -> cuda_driver::Result<()> {
        let stream = if thread < 2 {
            g.b.clone()
        } else {
            g.context.create_stream()?
        };
        let (mut own, mut total) = (stream.zeros::<u32>(64)?, stream.uninit(64)?);
        for _ in 0..100 {
            g.k.add(&stream, thread, &mut own)?;
            g.k.sum(&stream, &own, &shared, &mut total)?;
        }
        assert_eq!(stream.download(&total)?, [100 * thread + 1; 64]);
        Ok(())
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..8)
            .map(|thread| scope.spawn(move || work(thread)))
            .collect();
        threads
            .into_iter()
            .try_for_each(|thread| Ok(thread.join().unwrap()?))
    })
}

#[cuda_test(not_sanitized)]
fn split_views_do_not_wait_for_each_other() -> TestResult {
    let g = gpu()?;
    let mut x = g.a.zeros::<u32>(12)?;
    let mut parts: Vec<_> = x.chunks_mut(4)?.collect();
    g.k.slow_fill(&g.a, LONG, 1, &mut parts[0])?;
    g.k.add(&g.b, 2, &mut parts[1])?;
    g.k.add(&g.c, 3, &mut parts[2])?;
    assert_eq!(g.b.download(&x.slice(4..))?, [2, 2, 2, 2, 3, 3, 3, 3]);
    assert_busy(&g.a);
    assert_eq!(g.b.download(&x.slice(..4))?, [1; 4]);
    Ok(())
}

#[cuda_test(not_sanitized)]
fn readers_do_not_wait_for_each_other() -> TestResult {
    let g = gpu()?;
    let (x, mut y) = (g.a.upload(&[4u32; 4])?, g.a.zeros(4)?);
    g.k.slow_copy(&g.a, LONG, &x, &mut y)?;
    assert_eq!(g.b.download(&x)?, [4; 4]);
    assert_busy(&g.a);
    Ok(())
}

#[cuda_test(not_sanitized)]
fn double_buffering_refills_one_buffer_while_the_other_is_in_use() -> TestResult {
    // A mark taken only at the hand-off happens to be exact at every second step.
    for last in [4, 5] {
        let g = gpu()?;
        let (copies, compute) = (&g.a, &g.b);
        let (mut buffers, mut out) = (
            [copies.zeros::<u32>(4)?, copies.zeros(4)?],
            compute.zeros(4)?,
        );
        for step in 0..=last {
            copies.fill(step as u32, &mut buffers[step % 2])?;
            g.k.slow_copy(
                compute,
                if step == last { LONG } else { 0 },
                &buffers[step % 2],
                &mut out,
            )?;
        }
        copies.fill(9, &mut buffers[(last + 1) % 2])?;
        copies.synchronize()?;
        assert_busy(compute);
        assert_eq!(compute.download(&out)?, [last as u32; 4]);
    }
    Ok(())
}

#[cuda_test(not_sanitized)]
fn prefetching_into_fresh_buffers_does_not_wait_for_the_dropped_ones() -> TestResult {
    let g = gpu()?;
    let (host, mut out) = (
        PinnedBuffer::from_slice(&g.context, &[6u32; 4])?,
        g.b.zeros(4)?,
    );
    for ms in [0, LONG, 0, 0] {
        g.k.slow_copy(&g.b, ms, &g.a.upload(&host)?, &mut out)?;
    }
    g.a.synchronize()?;
    assert_busy(&g.b);
    assert_eq!(g.b.download(&out)?, [6; 4]);
    Ok(())
}

#[cuda_test]
fn writer_waits_for_the_repeated_reads_of_many_streams() -> TestResult {
    let g = gpu()?;
    let mut x = g.a.upload(&[7u32])?;
    let mut readers = Vec::new();
    for _ in 0..20 {
        let stream = g.context.create_stream()?;
        let mut seen = stream.zeros::<u32>(1)?;
        g.k.slow_copy(&stream, 0, &x, &mut seen)?;
        readers.push((stream, seen));
    }
    g.context.synchronize()?;
    for (stream, seen) in &mut readers {
        g.k.slow_copy(stream, SLOW, &x, seen)?;
    }
    g.b.fill(0, &mut x)?;
    for (stream, seen) in &readers {
        assert_eq!(stream.download(seen)?, [7]);
    }
    Ok(())
}
