//! Device memory.

use std::any::Any;
use std::time::Duration;

use cuda_driver::sys::CUresult;
use cuda_driver::{DeviceBuffer, PinnedBuffer, Result, Stream};
use cuda_harness::{TestResult, cuda_test, on_simulator};
use cuda_sim::Failure;

use super::{
    CACHE, MIB, afresh, assert_within_budget, grain, held, is_within_budget, on_every_stream,
    others_get, within,
};
use crate::common::{Gpu, HostStream, LONG, SLOW, assert_busy, gpu, leaves_busy, paused, raw};

/// A new buffer of `bytes` that a kernel has used.
fn used(g: &Gpu, stream: &Stream, bytes: usize) -> Result<DeviceBuffer<u32>> {
    let mut buffer = stream.uninit(bytes / 4)?;
    g.k.slow_fill(stream, 0, 7, &mut buffer.slice_mut(..1))?;
    Ok(buffer)
}

/// More than half of what is free.
fn most(g: &Gpu) -> Result<usize> {
    Ok(g.context.memory_usage()?.free / 10 * 6 / MIB * MIB)
}

#[cuda_test(not_sanitized)]
fn a_loop_with_one_temporary_holds_one_on_every_kind_of_stream() -> TestResult {
    on_every_stream(|g, stream| {
        g.k.spin(stream, LONG)?;
        paused(|| (0..120).try_for_each(|_| used(g, stream, 512 * MIB).map(drop)))?;
        assert!(held(&g.context)? <= 512 * MIB + grain());
        assert_eq!(g.context.memory_usage()?.peak / MIB, 512);
        Ok(())
    })
}

#[cuda_test(not_sanitized)]
fn a_stream_that_is_wrapped_anew_for_each_call_reuses_its_memory() -> TestResult {
    afresh(|g| {
        let host = HostStream::new(&g.context)?;
        g.k.spin(&host.lend()?, LONG)?;
        paused(|| (0..120).try_for_each(|_| used(g, &host.lend()?, 512 * MIB).map(drop)))?;
        assert!(held(&g.context)? <= 512 * MIB + grain());
        Ok(())
    })
}

#[cuda_test(not_sanitized)]
fn temporaries_of_ever_new_sizes_reuse_each_others_memory() -> TestResult {
    on_every_stream(|g, stream| {
        g.k.spin(stream, 2 * LONG)?;
        for step in (1..=48).chain((1..48).rev()) {
            used(g, stream, step * 16 * MIB)?;
            assert_within_budget(&g.context);
        }
        Ok(())
    })
}

#[cuda_test(not_sanitized)]
fn memory_that_is_mapped_takes_the_place_of_what_the_pool_keeps() -> TestResult {
    const BYTES: usize = 4 * CACHE;
    let grow = |g: &Gpu, stream: &Stream| -> Result<Box<dyn Any>> {
        let mut cache = g.context.reserve::<u8>(BYTES)?;
        cache.resize(stream, BYTES).map(|()| Box::new(cache) as _)
    };
    let capture = |g: &Gpu, _: &Stream| -> Result<Box<dyn Any>> {
        Ok(Box::new(g.c.capture(|it| used(g, it, BYTES).map(drop))?))
    };
    for map in [grow, capture] {
        on_every_stream(|g, stream| {
            used(g, stream, BYTES)?;
            stream.synchronize()?;
            let _mapped = map(g, stream)?;
            assert_within_budget(&g.context);
            Ok(())
        })?;
    }
    Ok(())
}

#[cuda_test(not_sanitized)]
fn the_pool_makes_way_for_a_graph_once_the_warm_up_has_finished() -> TestResult {
    on_every_stream(|g, stream| {
        let _graph = leaves_busy(stream, || {
            g.k.spin(stream, LONG)?;
            used(g, stream, 4 * CACHE)?;
            g.c.capture(|it| used(g, it, 4 * CACHE).map(drop))
        })?;
        assert!(within(5000, || is_within_budget(&g.context))?);
        Ok(())
    })
}

/// The new buffer is cut from the warm-up's piece of the pool, which so outlasts the warm-up.
#[cuda_test(not_sanitized)]
fn the_pool_makes_way_for_a_graph_once_a_buffer_in_the_warm_ups_memory_is_dropped() -> TestResult {
    let g = gpu()?;
    let small = g.b.zeros::<u32>(1)?;
    let (_graph, later) = leaves_busy(&g.a, || -> Result<_> {
        g.k.spin(&g.a, LONG)?;
        used(&g, &g.a, 4 * CACHE)?;
        let graph = g.c.capture(|it| used(&g, it, 4 * CACHE).map(drop))?;
        drop(small);
        Ok((graph, used(&g, &g.a, CACHE / 4)?))
    })?;
    g.a.synchronize()?;
    drop(later);
    assert!(within(8000, || is_within_budget(&g.context))?);
    Ok(())
}

#[cuda_test(simulator)]
fn a_pool_that_outgrew_the_budget_behind_a_long_kernel_shrinks_after_it() -> TestResult {
    let g = gpu()?;
    paused(|| -> TestResult {
        g.k.spin(&g.a, LONG)?;
        used(&g, &g.a, 4 * CACHE)?;
        used(&g, &g.a, 5 * CACHE)?;
        assert!(!is_within_budget(&g.context)?);
        Ok(())
    })?;
    assert!(within(5000, || is_within_budget(&g.context))?);
    Ok(())
}

/// Memory that was given away stays in the pool, and is no longer in use.
#[cuda_test(simulator)]
fn a_pool_that_cannot_get_within_the_budget_does_not_hold_back_a_steady_loop() -> TestResult {
    let g = gpu()?;
    let address = used(&g, &g.a, 4 * CACHE)?.into_raw(&g.a)?;
    for round in 0..4 {
        let waits = cuda_sim::counts().of("cuEventSynchronize");
        let x = used(&g, &g.a, 4 * CACHE)?;
        assert!(round == 0 || cuda_sim::counts().of("cuEventSynchronize") == waits);
        g.a.synchronize()?;
        drop(x);
        assert_eq!(cuda_sim::device_memory(0).current as usize / CACHE, 8);
    }
    // SAFETY: the memory was given up to us on that stream.
    Ok(unsafe { DeviceBuffer::<u32>::from_raw(&g.a, address, CACHE) }?.close()?)
}

#[cuda_test(configure(|machine| machine.pools = false))]
fn without_pools_a_lasting_buffer_does_not_keep_the_block_of_a_larger_temporary() -> TestResult {
    let g = gpu()?;
    let most = most(&g)?;
    used(&g, &g.a, most)?;
    let _lasting = used(&g, &g.a, most / 16 * 9)?;
    assert_eq!(used(&g, &g.a, most)?.len(), most / 4);
    Ok(())
}

#[cuda_test(not_sanitized)]
fn a_small_buffer_that_a_slow_stream_has_read_has_no_effect_on_another_loop() -> TestResult {
    on_every_stream(|g, stream| {
        let (small, mut seen) = (stream.zeros(1)?, g.b.zeros(1)?);
        g.k.slow_copy(&g.b, 4 * LONG, &small, &mut seen)?;
        paused(|| -> TestResult {
            drop(small);
            for round in 0..200 {
                used(g, stream, (512 - round % 2) * MIB)?;
            }
            stream.synchronize()?;
            assert_busy(&g.b);
            assert!(held(&g.context)? <= 512 * MIB + grain());
            Ok(())
        })
    })
}

#[cuda_test(not_sanitized)]
fn streams_that_take_turns_with_one_temporary_wait_rather_than_grow() -> TestResult {
    on_every_stream(|g, stream| {
        let mut seen = g.a.zeros(24)?;
        g.k.spin(&g.b, LONG)?;
        for round in 0..24 {
            let (producer, consumer) = ([stream, &g.a][round % 2], [&g.b, &g.c][round / 2 % 2]);
            let mut x = producer.uninit((200 + round % 3) * MIB)?;
            producer.fill(round as u32, &mut x.slice_mut(..1))?;
            (g.k).slow_copy(
                consumer,
                1,
                &x.slice(..1),
                &mut seen.slice_mut(round..=round),
            )?;
            assert_within_budget(&g.context);
        }
        assert_eq!(g.a.download(&seen)?, Vec::from_iter(0..24));
        Ok(())
    })
}

#[cuda_test(not_sanitized)]
fn within_the_budget_a_stream_grows_rather_than_wait() -> TestResult {
    on_every_stream(|g, stream| {
        leaves_busy(&g.b, || -> TestResult {
            let mut x = used(g, stream, CACHE)?;
            g.k.slow_fill(&g.b, 2 * LONG, 1, &mut x.slice_mut(..1))?;
            drop(x);
            let _y = used(g, stream, CACHE)?;
            stream.synchronize()?;
            Ok(())
        })
    })
}

#[cuda_test(not_sanitized)]
fn others_can_have_a_jobs_memory_as_soon_as_it_has_dropped_its_buffers() -> TestResult {
    on_every_stream(|g, stream| {
        let most = most(g)?;
        for drops_early in [false, true] {
            let (large, mut result) = (used(g, stream, most)?, g.b.zeros(1)?);
            g.k.slow_copy(&g.b, SLOW, &large.slice(..1), &mut result)?;
            // The background thread learns nothing meanwhile, so it is the calls themselves that give it back.
            paused(|| -> TestResult {
                let large = (!drops_early).then_some(large);
                assert_eq!(stream.download(&result)?, [7]);
                drop((large, result));
                assert!(others_get(&g.context, most)?);
                Ok(())
            })?;
        }
        Ok(())
    })
}

#[cuda_test(not_sanitized)]
fn others_can_have_memory_once_its_work_has_finished_with_no_further_call() -> TestResult {
    on_every_stream(|g, stream| {
        let most = most(g)?;
        // The second time, a smaller allocation frees it in the stream's order.
        for reuses in [false, true] {
            paused(|| {
                g.k.spin(stream, 2 * LONG)?;
                used(g, stream, most)?;
                reuses.then(|| used(g, stream, 2 * CACHE)).transpose()
            })?;
            assert!(within(5000, || others_get(&g.context, most))?);
        }
        Ok(())
    })
}

#[cuda_test(not_sanitized)]
fn memory_is_given_back_while_an_unrelated_stream_holds_on_to_its_own() -> TestResult {
    on_every_stream(|g, stream| {
        let mut small = (0..200).map(|_| g.b.zeros(1)).collect::<Result<Vec<_>>>()?;
        g.context.set_pool_threshold(0)?;
        leaves_busy(&g.b, || -> TestResult {
            g.k.spin(&g.b, 4 * LONG)?;
            (small.drain(..)).try_for_each(|mut x| g.k.add(&g.b, 1, &mut x))?;
            used(g, stream, 4 * CACHE)?;
            stream.synchronize()?;
            assert!(held(&g.context)? <= grain());
            Ok(())
        })
    })
}

#[cuda_test(configure(|machine| machine.device_memory = 1 << 30))]
fn the_cache_is_given_back_when_idle_and_then_nothing_is_polled() -> TestResult {
    let g = gpu()?;
    used(&g, &g.a, 8 * MIB)?;
    g.a.synchronize()?;
    assert!(!others_get(&g.context, 1020 * MIB)?);
    assert!(within(10_000, || others_get(&g.context, 1020 * MIB))?);
    let calls = || {
        std::thread::sleep(Duration::from_millis(300));
        cuda_sim::counts().total()
    };
    assert_eq!(calls(), calls());
    Ok(())
}

/// Each thread keeps within its share, and hands each buffer to another of the host's streams before it drops it.
fn churn_at_85_percent() -> TestResult {
    const THREADS: usize = 4;
    let g = gpu()?;
    let hosts = [(); THREADS].map(|()| HostStream::new(&g.context).unwrap());
    let share = g.context.memory_usage()?.free / 100 * 85 / THREADS;
    let churn = |thread: usize| -> Result<()> {
        let (mut live, mut random) = (
            Vec::<DeviceBuffer<u32>>::new(),
            fastrand::Rng::with_seed(thread as u64),
        );
        for _ in 0..if on_simulator() { 1000 } else { 50 } {
            let bytes = random.usize(MIB..share) / 4 * 4;
            while live.iter().map(|x| 4 * x.len()).sum::<usize>() + bytes > share {
                let mut old = live.swap_remove(random.usize(..live.len()));
                g.k.add(
                    &hosts[random.usize(..THREADS)].lend()?,
                    1,
                    &mut old.slice_mut(..1),
                )?;
            }
            live.push(used(&g, &hosts[thread].lend()?, bytes)?);
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let threads: [_; THREADS] =
            std::array::from_fn(|thread| scope.spawn(move || churn(thread)));
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap())
    })?;
    Ok(g.context.trim()?)
}

#[cuda_test(not_sanitized, timeout(120))]
fn churn_of_mixed_sizes_on_a_nearly_full_device_never_fails() -> TestResult {
    churn_at_85_percent()
}

#[cuda_test(configure(|machine| machine.pools = false))]
fn churn_of_mixed_sizes_on_a_nearly_full_device_never_fails_without_pools() -> TestResult {
    churn_at_85_percent()
}

#[cuda_test(not_sanitized)]
fn an_allocation_that_can_never_fit_fails_at_once() -> TestResult {
    on_every_stream(|g, stream| {
        let total = g.context.memory_usage()?.total;
        leaves_busy(stream, || -> TestResult {
            g.k.spin(stream, LONG)?;
            assert!(
                stream
                    .uninit::<u8>(total + 1)
                    .unwrap_err()
                    .is_out_of_memory()
            );
            if cfg!(target_os = "linux") {
                let pinned = PinnedBuffer::<u8>::zeros(&g.context, 1 << 50);
                assert!(pinned.unwrap_err().is_out_of_memory());
            }
            Ok(())
        })?;
        assert!(g.context.memory_usage()?.peak < MIB);
        Ok(())
    })
}

/// Any call that puts something on a stream can block behind a full launch queue.
#[cuda_test(simulator)]
fn a_drop_puts_nothing_on_any_stream() -> TestResult {
    on_every_stream(|g, stream| {
        let (mut host, mut seen) = (PinnedBuffer::zeros(&g.context, 1)?, g.b.zeros(1)?);
        let buffers = [4, 4, 2 * CACHE, 2 * CACHE].map(|bytes| used(g, stream, bytes).unwrap());
        paused(|| -> TestResult {
            g.k.spin(stream, LONG)?;
            g.k.sum(&g.b, &buffers[1], &buffers[3].slice(..1), &mut seen)?;
            stream.copy(&seen, &mut host)?;
            cuda_sim::reset_counts();
            drop((buffers, host));
            let counts = cuda_sim::counts();
            let queued = ["cuEventRecord", "cuStream", "cuMem"].map(|name| counts.of(name));
            assert_eq!((queued, counts.blocking), ([0; 3], 0), "{counts:?}");
            Ok(())
        })
    })
}

#[cuda_test(not_sanitized)]
fn giving_memory_back_leaves_a_global_capture_intact() -> TestResult {
    afresh(|g| {
        let (host, mut graph) = (HostStream::new(&g.context)?, Default::default());
        g.context.set_pool_threshold(0)?;
        let (finished, mut busy) = (used(g, &g.a, 2 * CACHE)?, used(g, &g.b, 2 * CACHE)?);
        g.context.synchronize()?;
        g.k.slow_fill(&g.b, SLOW, 1, &mut busy.slice_mut(..1))?;
        // SAFETY: the stream is alive, and the graph is the test's.
        g.context.with_current(|| unsafe {
            raw!(cuStreamBeginCapture_v2(host.0, Default::default()));
            drop((finished, busy));
            let given_back = within(5000, || Ok(held(&g.context)? <= grain()));
            raw!(cuStreamEndCapture(host.0, &mut graph));
            raw!(cuGraphDestroy(graph));
            assert!(given_back.unwrap());
        })?;
        Ok(())
    })
}

#[cuda_test(configure(|machine| (machine.integrated, machine.device_memory) = (true, 16 << 30)))]
fn an_integrated_gpu_keeps_a_sixteenth() -> TestResult {
    let g = gpu()?;
    used(&g, &g.a, 8 << 30)?;
    g.a.synchronize()?;
    assert_eq!(cuda_sim::device_memory(0).current, 1 << 30);
    Ok(())
}

#[cuda_test(simulator)]
fn a_pool_that_cannot_be_made_is_done_without() -> TestResult {
    cuda_sim::inject(Failure::new(CUresult::CUDA_ERROR_OUT_OF_MEMORY).only(&["cuMemPoolCreate"]));
    let g = gpu()?;
    assert_eq!(g.b.download(&g.a.upload(&[1, 2])?)?, [1, 2]);
    let counts = cuda_sim::counts();
    assert_eq!(counts.of("cuMemPool"), 1);
    assert!(counts.of("cuMemAlloc_v2") > 0);
    Ok(())
}

#[cuda_test(configure(|machine| machine.pools = false))]
fn without_pools_streams_share_a_temporary_and_others_get_it_with_no_stall() -> TestResult {
    let g = gpu()?;
    let most = most(&g)?;
    paused(|| (0..20).try_for_each(|round| used(&g, [&g.a, &g.b][round % 2], most).map(drop)))?;
    assert_eq!(cuda_sim::counts().blocking, 1, "only the set-up waited");
    g.k.spin(&g.c, LONG)?;
    assert!(within(10_000, || others_get(&g.context, most))?);
    assert_eq!(cuda_sim::counts().stalls, 0);
    Ok(())
}

#[cuda_test(simulator)]
fn one_wrap_of_a_context_gets_the_memory_that_another_has_dropped() -> TestResult {
    let g = gpu()?;
    let most = g.context.memory_usage()?.free / 4 * 3;
    afresh(|other| {
        for _ in 0..20 {
            drop(used(&g, &g.a, most)?);
            assert_eq!(used(other, &other.a, most)?.len(), most / 4);
        }
        Ok(())
    })
}

#[cuda_test(simulator)]
fn a_wait_gives_back_thousands_of_dropped_buffers_before_it_returns() -> TestResult {
    let g = gpu()?;
    let each = g.context.memory_usage()?.free / 1100 / MIB * MIB;
    paused(|| -> TestResult {
        let all: Result<Vec<_>> = (0..1000).map(|_| used(&g, &g.a, each)).collect();
        drop(all?);
        g.a.synchronize()?;
        assert!(others_get(&g.context, 1000 * each)?);
        Ok(())
    })
}
