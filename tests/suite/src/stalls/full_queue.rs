//! One thread is blocked in the driver, because its stream's launch queue is full.

use std::task::{Context as Task, Waker};

use cuda_driver::{Context, DeviceBuffer, PinnedBuffer, Stream};
use cuda_harness::{TestResult, cuda_test};

use super::dam::{Dam, FLOOD, with_full_queue};
use crate::common::{Calls, Gpu, HostMemory, HostStream, gpu, gpu_in};

/// The driver cannot load a kernel or pin memory beside a full queue, so each is done once before.
fn warm_up(g: &Gpu) -> TestResult {
    let (weights, mut x) = (g.a.upload(&[1])?, g.a.zeros(1)?);
    g.k.spin(&g.a, 0)?;
    g.k.add(&g.a, 1, &mut x)?;
    g.k.sum(&g.a, &weights, &weights, &mut x)?;
    g.k.slow_fill(&g.a, 0, 1, &mut x)?;
    assert_eq!(
        pollster::block_on(g.a.download_async(&x))?,
        g.a.download(&x)?
    );
    Ok(())
}

/// Runs `test` with a stream of ours, one of the host's, and one of the host's in a batch.
fn on_each_kind(test: impl Fn(&Gpu, &Stream) -> TestResult) -> TestResult {
    let g = gpu()?;
    let host = HostStream::new(&g.context)?;
    warm_up(&g)?;
    test(&g, &g.context.create_stream()?)?;
    test(&g, &host.lend()?)?;
    host.lend()?.batch(|stream| test(&g, stream))?;
    Ok(g.context.flush()?)
}

#[cuda_test(not_sanitized)]
fn no_drop_waits_for_a_full_queue() -> TestResult {
    on_each_kind(|g, full| {
        let (memory, released) = (HostMemory::new(&g.context, 4)?, Calls::default());
        // SAFETY: the memory outlives the flush.
        let mut wrapped = unsafe { DeviceBuffer::wrap(full, memory.0, 1, released.closure()) }?;
        let (mut x, its_own, others) =
            (full.zeros(1)?, full.zeros::<u32>(1)?, g.b.zeros::<u32>(1)?);
        let (mut pinned, event) = (
            PinnedBuffer::zeros(&g.context, 1)?,
            g.context.create_event()?,
        );
        let (graph, ()) = full.capture(|full| g.k.add(full, 1, &mut wrapped))?;
        graph.launch(full)?;
        full.copy(&its_own, &mut pinned)?;
        full.record(&event)?;
        let (clone, idle) = (full.clone(), g.context.create_stream()?);
        // The cache has no room for it, so its drop frees it.
        let large = g.b.uninit::<u8>(2 * crate::held::CACHE)?;
        g.b.synchronize()?;
        with_full_queue(
            full,
            || g.k.add(full, 1, &mut x),
            || {
                drop((its_own, others, pinned, event, graph, wrapped, clone, idle));
                drop(large);
                Ok(())
            },
        )?;
        assert_eq!(g.c.download(&x)?, [FLOOD as u32]);
        g.context.flush()?;
        assert_eq!(released.count(), 1);
        Ok(())
    })
}

#[cuda_test(not_sanitized)]
fn a_stream_is_dropped_at_once_though_its_queue_has_no_room_for_a_mark() -> TestResult {
    let g = gpu()?;
    let (full, mut x) = (g.context.create_stream()?, g.a.zeros(1)?);
    let dam = Dam::across(&full)?;
    (0..1015).try_for_each(|_| g.k.add(&full, 1, &mut x))?;
    drop(full);
    pollster::block_on(g.b.synchronize_async())?;
    dam.open();
    assert_eq!(g.b.download(&x)?, [1015]);
    Ok(())
}

#[cuda_test(not_sanitized)]
fn a_new_wrap_runs_far_ahead_though_the_driver_makes_no_events() -> TestResult {
    on_each_kind(|g, full| {
        let (host, mut x, mut y) = (HostStream::new(&g.context)?, full.zeros(1)?, g.b.zeros(1)?);
        with_full_queue(
            full,
            || g.k.add(full, 1, &mut x),
            || {
                let idle = host.lend()?;
                (0..300).try_for_each(|_| g.k.add(&idle, 1, &mut y))?;
                assert_eq!(g.c.download(&y)?, [300]);
                Ok(())
            },
        )
    })
}

#[cuda_test(not_sanitized)]
fn a_poll_does_not_block_on_a_batched_stream_that_its_owner_has_filled() -> TestResult {
    let g = gpu()?;
    warm_up(&g)?;
    let (host, memory) = (
        HostStream::new(&g.context)?,
        HostMemory::new(&g.context, 8)?,
    );
    // SAFETY: the other wrap is closed before the stream is destroyed.
    let owners = gpu_in(unsafe { Context::borrow_raw(g.context.as_raw()) }?)?;
    // SAFETY: as above.
    let filled = unsafe { Stream::borrow_raw(&owners.context, host.0) }?;
    let (lent, released) = (host.lend()?, Calls::default());
    owners.k.spin(&filled, 0)?;
    // SAFETY: the memory outlives the flush, and the two do not overlap.
    let [mut behind, unrelated] = [0, 4].map(|at| unsafe {
        DeviceBuffer::wrap(&g.b, memory.0 + at, 1, released.closure()).unwrap()
    });
    lent.batch(|lent| {
        g.k.add(lent, 1, &mut behind)?;
        with_full_queue(
            &filled,
            || owners.k.spin(&filled, 0),
            || {
                drop((behind, unrelated));
                while released.count() == 0 {
                    std::thread::yield_now();
                }
                Ok(())
            },
        )
    })?;
    drop((filled, owners));
    g.context.flush()?;
    assert_eq!(released.count(), 2);
    Ok(())
}

#[cuda_test(not_sanitized)]
fn readers_of_what_a_graph_holds_do_not_wait_for_a_blocked_reader() -> TestResult {
    on_each_kind(|g, full| {
        let weights = g.a.upload(&[2])?;
        let [mut x, mut y, mut z] = [g.a.zeros(1)?, g.a.zeros(1)?, g.a.zeros(1)?];
        let (graph, ()) = g.a.capture(|a| g.k.sum(a, &weights, &weights, &mut z))?;
        with_full_queue(
            full,
            || g.k.sum(full, &weights, &weights, &mut x),
            || {
                g.k.sum(&g.b, &weights, &weights, &mut y)?;
                graph.launch(&g.c)?;
                assert_eq!([g.b.download(&y)?, g.b.download(&z)?], [[4]; 2]);
                Ok(())
            },
        )
    })
}

#[cuda_test(not_sanitized)]
fn a_writer_of_other_bytes_does_not_wait_for_a_blocked_replay() -> TestResult {
    on_each_kind(|g, full| {
        let mut x = g.a.zeros(2)?;
        let (graph, ()) = g.a.capture(|a| g.k.add(a, 1, &mut x.slice_mut(..1)))?;
        with_full_queue(
            full,
            || graph.launch(full),
            || {
                g.k.add(&g.b, 7, &mut x.slice_mut(1..))?;
                assert_eq!(g.b.download(&x.slice(1..))?, [7]);
                Ok(())
            },
        )?;
        assert_eq!(g.b.download(&x)?, [FLOOD as u32, 7]);
        Ok(())
    })
}

#[cuda_test(not_sanitized)]
fn futures_of_other_streams_finish_beside_one_that_waits_for_a_full_queue() -> TestResult {
    on_each_kind(|g, full| {
        let (mut x, mut y, mut behind) = (full.zeros(1)?, g.b.zeros(1)?, None);
        let work = || {
            behind.get_or_insert_with(|| {
                let mut future = Box::pin(full.synchronize_async());
                assert!(
                    future
                        .as_mut()
                        .poll(&mut Task::from_waker(Waker::noop()))
                        .is_pending()
                );
                future
            });
            g.k.add(full, 1, &mut x)
        };
        with_full_queue(full, work, || {
            g.k.slow_fill(&g.b, 1, 5, &mut y)?;
            pollster::block_on(g.b.synchronize_async())?;
            assert_eq!(pollster::block_on(g.c.download_async(&y))?, [5]);
            Ok(())
        })?;
        Ok(pollster::block_on(behind.unwrap())?)
    })
}

#[cuda_test(not_sanitized)]
fn a_release_that_needs_a_mark_on_a_full_queue_holds_up_no_other() -> TestResult {
    on_each_kind(|g, full| {
        let (memory, released) = (HostMemory::new(&g.context, 8)?, Calls::default());
        // SAFETY: the memory outlives the flush, and the two do not overlap.
        let (mut behind, mut unrelated) = unsafe {
            (
                Some(DeviceBuffer::wrap(full, memory.0, 1, released.closure())?),
                DeviceBuffer::wrap(&g.b, memory.0 + 4, 1, released.closure())?,
            )
        };
        let mut calls = 0;
        let work = || {
            calls += 1;
            match behind.take_if(|_| calls == 600) {
                Some(mut last) => g.k.add(full, 1, &mut last),
                None => g.k.spin(full, 0),
            }
        };
        with_full_queue(full, work, || {
            g.k.slow_fill(&g.b, 1, 5, &mut unrelated)?;
            drop(unrelated);
            while released.count() == 0 {
                std::thread::yield_now();
            }
            assert_eq!(released.count(), 1);
            Ok(())
        })?;
        g.context.flush()?;
        assert_eq!(released.count(), 2);
        Ok(())
    })
}

#[cuda_test(not_sanitized)]
fn a_call_that_needs_a_blocked_replay_waits_for_it_and_holds_up_nobody_else() -> TestResult {
    on_each_kind(|g, full| {
        let (weights, mut x, mut y) = (g.a.upload(&[1])?, g.a.zeros(1)?, g.a.zeros(1)?);
        let (graph, ()) = g.a.capture(|a| g.k.add(a, 1, &mut x))?;
        let (_holds_weights, ()) = g.a.capture(|a| g.k.sum(a, &weights, &weights, &mut y))?;
        std::thread::scope(|scope| {
            let mut reader = None;
            with_full_queue(
                full,
                || graph.launch(full),
                || {
                    reader = Some(scope.spawn(|| {
                        let mut sum = g.b.uninit(1)?;
                        g.k.sum(&g.b, &weights, &x, &mut sum)?;
                        g.b.download(&sum)
                    }));
                    std::thread::sleep(std::time::Duration::from_millis(50));
                    g.k.sum(&g.b, &weights, &weights, &mut y)?;
                    assert_eq!(g.c.download(&y)?, [2]);
                    Ok(())
                },
            )?;
            let read = reader.unwrap().join().unwrap()?[0];
            assert!(read as usize > FLOOD / 4, "it saw only {read} replays");
            Ok(())
        })
    })
}
