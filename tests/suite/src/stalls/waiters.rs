//! Many waiters, and waiters that never rest.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::{Context as Task, Waker};
use std::time::Duration;

use cuda_driver::{DeviceBuffer, Result, Stream};
use cuda_harness::{TestResult, cuda_test};

use super::dam::Dam;
use crate::common::{Calls, HostMemory, gpu, paused};

#[cuda_test(not_sanitized)]
fn a_replay_takes_its_turn_among_threads_that_keep_downloading_its_output() -> TestResult {
    const REPLAYS: usize = 10;
    const READERS: usize = 3;
    let g = gpu()?;
    let mut x = g.a.zeros::<u32>(1 << 20)?;
    let (graph, ()) = g.a.capture(|a| g.k.add(a, 1, &mut x.slice_mut(..1)))?;
    let (is_over, downloads) = (AtomicBool::new(false), AtomicUsize::new(0));
    let keep_downloading = || -> Result<()> {
        let stream = g.context.create_stream()?;
        while !is_over.load(SeqCst) && downloads.fetch_add(1, SeqCst) < 2000 {
            stream.download(&x)?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let readers = [(); READERS].map(|()| scope.spawn(keep_downloading));
        while downloads.load(SeqCst) < 2 * READERS {
            std::thread::yield_now();
        }
        let replayed = (0..REPLAYS).try_for_each(|_| graph.launch(&g.a));
        is_over.store(true, SeqCst);
        readers
            .into_iter()
            .try_for_each(|reader| reader.join().unwrap())
            .and(replayed)
    })?;
    assert!(
        downloads.load(SeqCst) < 2000,
        "the replays waited until the downloads ended"
    );
    assert_eq!(g.a.download(&x.slice(..1))?, [REPLAYS as u32]);
    Ok(())
}

#[cuda_test]
fn a_release_closure_that_blocks_holds_up_no_close_and_no_free() -> TestResult {
    let g = gpu()?;
    let (memory, released) = (HostMemory::new(&g.context, 8)?, Calls::default());
    let ((dam, hold_up), (entered, has_entered)) = (Dam::new(), std::sync::mpsc::channel());
    let block = move |_| {
        entered.send(()).unwrap();
        hold_up();
    };
    // SAFETY: the memory outlives the flush, and the two do not overlap.
    let (blocks, mut unrelated) = unsafe {
        (
            DeviceBuffer::<u32>::wrap(&g.a, memory.0, 1, block)?,
            DeviceBuffer::<u32>::wrap(&g.b, memory.0 + 4, 1, released.closure())?,
        )
    };
    drop(blocks);
    has_entered.recv()?;
    g.k.slow_fill(&g.b, 1, 1, &mut unrelated)?;
    unrelated.close()?;
    assert_eq!(released.count(), 1);
    g.b.zeros::<u32>(1)?.close()?;
    g.context.create_stream()?.close()?;
    pollster::block_on(g.b.synchronize_async())?;
    dam.open();
    Ok(g.context.flush()?)
}

/// Leaves 10,000 waiters, which `add` makes, behind the work of two streams. Asking about each even once would show.
fn assert_cost_follows_streams<T>(mut add: impl FnMut(&Stream) -> Result<T>) -> TestResult<Vec<T>> {
    let g = gpu()?;
    let questions = || {
        cuda_sim::reset_counts();
        std::thread::sleep(Duration::from_millis(100));
        cuda_sim::counts().of("cuEventQuery")
    };
    paused(|| {
        let mut waiters = Vec::new();
        for stream in [&g.a, &g.b].repeat(200) {
            g.k.spin(stream, 0)?;
            for _ in 0..25 {
                waiters.push(add(stream)?);
            }
        }
        let mut seen = Vec::new();
        let has_settled = (0..50).any(|_| {
            seen.push(questions());
            (1..2500).contains(&seen[seen.len() - 1])
        });
        assert!(has_settled, "questions in each tenth of a second: {seen:?}");
        Ok(waiters)
    })
}

#[cuda_test(simulator)]
fn pending_futures_cost_by_the_stream() -> TestResult {
    let futures = assert_cost_follows_streams(|stream| {
        let mut future = Box::pin(stream.synchronize_async());
        assert!(
            future
                .as_mut()
                .poll(&mut Task::from_waker(Waker::noop()))
                .is_pending()
        );
        Ok(future)
    })?;
    Ok(futures.into_iter().try_for_each(pollster::block_on)?)
}

#[cuda_test(simulator)]
fn pending_releases_cost_by_the_stream() -> TestResult {
    let context = gpu()?.context;
    let (memory, released) = (HostMemory::new(&context, 4)?, Calls::default());
    let count = assert_cost_follows_streams(|stream| {
        // SAFETY: the memory outlives the flush, and nobody writes it.
        unsafe { DeviceBuffer::<u32>::wrap_read_only(stream, memory.0, 1, released.closure()) }
            .map(drop)
    })?
    .len();
    context.flush()?;
    assert_eq!(released.count(), count);
    Ok(())
}
