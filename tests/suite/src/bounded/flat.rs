//! Long loops, whose second half must cost no more than the first.

use cuda_driver::{Context, DeviceBuffer, PinnedBuffer, Result, View};
use cuda_harness::{TestResult, cuda_test};

use super::heap;
use crate::common::{Calls, Gpu, HostMemory, HostStream, gpu};
use crate::held::{MIB, assert_within_budget, on_every_stream, others_get};
use crate::mix::Mix;

/// The rounds between two looks at the heap.
const STRIDE: usize = 200;

/// What half of a loop cost. Linear growth doubles the state, and triples the work.
#[derive(Debug)]
struct Cost {
    peak_bytes: u64,
    /// The streams, events and allocations that the driver has at the end.
    driver_objects: u64,
    device_bytes: u64,
    allocations: u64,
    driver_calls: u64,
}

/// Runs `round` with each number up to `rounds`. Only the first of each stride may wait for the GPU.
fn assert_flat(
    context: &Context,
    rounds: usize,
    mut round: impl FnMut(usize) -> Result<()>,
) -> TestResult {
    let start = heap::live_bytes();
    let mut half = |rounds: std::ops::Range<usize>| -> Result<Cost> {
        cuda_sim::reset_counts();
        let (allocations, mut peak) = (heap::allocations(), start);
        for number in rounds {
            let waits = cuda_sim::blocking_calls_on_this_thread();
            round(number)?;
            if number % STRIDE == 0 {
                context.flush()?;
                peak = peak.max(heap::live_bytes());
            } else {
                let has_waited = cuda_sim::blocking_calls_on_this_thread() > waits;
                assert!(!has_waited, "round {number} waited for the GPU");
            }
        }
        context.flush()?;
        let counts = cuda_sim::counts();
        // How often the background thread asks is a matter of timing, and each question takes these calls.
        let asking = ["cuEventQuery", "cuCtx", "cuThreadExchange"].map(|name| counts.of(name));
        Ok(Cost {
            peak_bytes: peak.abs_diff(start) as u64,
            allocations: heap::allocations() - allocations,
            driver_objects: cuda_sim::leaks().iter().map(|kind| kind.count as u64).sum(),
            device_bytes: cuda_sim::device_memory(0).peak,
            driver_calls: counts.total() - asking.iter().sum::<u64>(),
        })
    };
    let (first, second) = (half(0..rounds / 2)?, half(rounds / 2..rounds)?);
    println!("{first:?}\n{second:?}");
    let flat = |cost: fn(&Cost) -> u64, slack| cost(&second) <= cost(&first) * 5 / 4 + slack;
    assert!(flat(|cost| cost.peak_bytes, 64 << 10), "the heap grows");
    assert!(
        flat(|cost| cost.driver_objects, 1024),
        "driver objects pile up"
    );
    assert!(flat(|cost| cost.device_bytes, 0), "device memory grows");
    assert!(flat(|cost| cost.allocations, 0), "rounds allocate more");
    assert!(flat(|cost| cost.driver_calls, 0), "rounds make more calls");
    Ok(())
}

/// Ten operations a round: hand-offs, a temporary, views, pinned copies and a replay.
fn operations(count: usize) -> TestResult {
    let Gpu {
        context,
        a,
        b,
        c,
        k,
    } = gpu()?;
    let (weights, mut x, mut y) = (c.zeros(4)?, a.zeros(4)?, b.zeros(4)?);
    let mut pinned = PinnedBuffer::zeros(&context, 4)?;
    let (graph, ()) = c.capture(|c| k.add(c, 1, &mut y))?;
    assert_flat(&context, count / 10, |number| {
        a.copy(&pinned, &mut x)?;
        let mut temporary = a.uninit(4)?;
        k.sum(&a, &weights, &x, &mut temporary)?;
        k.sum(&b, &weights, &temporary, &mut y)?;
        drop(temporary);
        b.fill(1, &mut y.slice_mut(number % 4..))?;
        graph.launch(&c)?;
        k.add(&a, 1, &mut x.slice_mut(..number % 4 + 1))?;
        b.copy(&[2, 3], &mut x.slice_mut(2..))?;
        c.copy(&y, &mut pinned)
    })
}

/// A plug-in that wraps its host's stream, and borrows its memory, on every call.
fn stream_wraps(count: usize) -> TestResult {
    let Gpu { context, a, k, .. } = gpu()?;
    let (host, memory) = (HostStream::new(&context)?, HostMemory::new(&context, 4)?);
    let (weights, mut out) = (a.zeros(1)?, a.zeros(1)?);
    assert_flat(&context, count, |_| {
        let stream = host.lend()?;
        // SAFETY: the memory outlives the work, and nobody writes it.
        let input = unsafe { View::borrow_raw(&stream, memory.0, 1) }?;
        k.sum(&stream, &weights, &input, &mut out)
    })?;
    Ok(context.synchronize()?)
}

fn memory_wraps(count: usize) -> TestResult {
    let Gpu { context, a, k, .. } = gpu()?;
    let (memory, released, mut out) =
        (HostMemory::new(&context, 4)?, Calls::default(), a.zeros(1)?);
    assert_flat(&context, count, |_| {
        // SAFETY: the memory outlives the work, and nobody writes it.
        let input = unsafe { DeviceBuffer::wrap_read_only(&a, memory.0, 1, released.closure()) }?;
        k.sum(&a, &input, &input, &mut out)
    })?;
    assert_eq!(released.count(), count);
    Ok(())
}

/// Each stream is a new timeline, and all of them read one buffer that is never written again.
fn short_lived_streams(count: usize) -> TestResult {
    let Gpu { context, a, k, .. } = gpu()?;
    let (weights, mut out) = (a.zeros(1)?, a.zeros(1)?);
    assert_flat(&context, count, |number| {
        let stream = match number % 2 {
            0 => context.create_stream()?,
            _ => context.per_thread_stream()?,
        };
        k.sum(&stream, &weights, &weights, &mut out)
    })
}

/// One buffer is written and another read through views that never repeat, on two streams.
fn distinct_views(count: usize) -> TestResult {
    let Gpu {
        context, a, b, k, ..
    } = gpu()?;
    let (from, mut to) = (a.zeros(2 * count + 1)?, a.zeros(2 * count)?);
    assert_flat(&context, count, |number| {
        let (stream, start) = ([&a, &b][number % 2], 2 * number);
        let (left, right) = (from.slice(start..=start), from.slice(start + 2..=start + 2));
        k.sum(stream, &left, &right, &mut to.slice_mut(start..=start))
    })
}

/// A decode step's views, on a stream that gets shortcuts for them, while another now and then writes all of them.
fn repeated_views(count: usize) -> TestResult {
    let Gpu {
        context, a, b, k, ..
    } = gpu()?;
    let (mut weights, mut out) = (a.zeros(41)?, a.zeros(40)?);
    assert_flat(&context, count, |number| {
        let at = number % 40;
        if number % 200 == 0 {
            b.fill(1, &mut weights)?;
            b.fill(0, &mut out)?;
        }
        k.sum(
            &a,
            &weights.slice(at..=at),
            &weights.slice(at + 1..=at + 1),
            &mut out.slice_mut(at..=at),
        )
    })
}

/// Each view is used just often enough to get a shortcut, and then never again.
fn passing_views(count: usize) -> TestResult {
    let Gpu { context, a, k, .. } = gpu()?;
    let (from, mut to) = (a.zeros(count + 1)?, a.zeros(count)?);
    assert_flat(&context, count, |at| {
        let (left, right) = (from.slice(at..=at), from.slice(at + 1..=at + 1));
        (0..3).try_for_each(|_| k.sum(&a, &left, &right, &mut to.slice_mut(at..=at)))
    })
}

/// Streams that come and go each get shortcuts for the same views.
fn views_on_short_lived_streams(count: usize) -> TestResult {
    let Gpu { context, a, k, .. } = gpu()?;
    let (weights, mut out) = (a.zeros(2)?, a.zeros(1)?);
    assert_flat(&context, count, |_| {
        let stream = context.create_stream()?;
        (0..3).try_for_each(|_| k.sum(&stream, &weights.slice(..1), &weights.slice(1..), &mut out))
    })
}

/// Two lasting streams and a passing one use a pool that nothing else ever touches.
fn disjoint_views(count: usize) -> TestResult {
    let Gpu { context, a, b, .. } = gpu()?;
    let (mix, x, pool) = (Mix::load(&context)?, a.zeros(1)?, a.zeros(count + 2)?);
    assert_flat(&context, count, |number| {
        let passing = context.create_stream()?;
        for (stream, page) in [
            (&a, 0),
            (&b, 1),
            (&passing, number + 2),
            (&passing, number + 2),
        ] {
            // SAFETY: each stream has an element of its own, which the pool has.
            unsafe { mix.mix_page(stream, 1, 0, page as i32, &x, &mut pool.assume_disjoint()) }?;
        }
        Ok(())
    })
}

/// A buffer gains and loses a piece of memory, which another stream has just used.
fn resizes(count: usize) -> TestResult {
    let Gpu {
        context, a, b, k, ..
    } = gpu()?;
    let piece = 2 * MIB / size_of::<u32>();
    let mut cache = context.reserve::<u32>(2 * piece)?;
    assert_flat(&context, count, |number| {
        cache.resize(&a, piece + 1 + number % 7)?;
        k.add(&b, 1, &mut cache.slice_mut(piece..))?;
        cache.resize(&a, piece - number % 5)?;
        // Otherwise it nearly always grows back into memory that has not gone yet.
        if number % 3 == 0 {
            context.flush()
        } else {
            Ok(())
        }
    })
}

fn short_lived_graphs(count: usize) -> TestResult {
    let Gpu {
        context, a, b, k, ..
    } = gpu()?;
    let (weights, mut out) = (a.zeros(4)?, a.zeros(4)?);
    assert_flat(&context, count, |_| {
        let (graph, ()) = a.capture(|a| k.sum(a, &weights, &a.zeros(4)?, &mut out))?;
        graph.launch(&b)?;
        drop(graph);
        context.flush()
    })
}

/// Large temporaries of several sizes go from each kind of stream to another, beside the host's own allocations.
fn temporaries(count: usize) -> TestResult {
    on_every_stream(|g, stream| {
        let (free, mut out) = (g.context.memory_usage()?.free, g.b.zeros(1)?);
        assert_flat(&g.context, count, |number| {
            let mut x = stream.uninit((100 + number % 5) * MIB)?;
            g.k.slow_fill(stream, 0, 1, &mut x.slice_mut(..1))?;
            g.k.slow_copy(&g.b, 0, &x.slice(..1), &mut out)?;
            assert_within_budget(&g.context);
            assert!(number % STRIDE > 0 || others_get(&g.context, free - 1024 * MIB)?);
            Ok(())
        })
    })
}

/// So that any wait is the library's.
fn with_endless_queues(machine: &mut cuda_sim::Config) {
    machine.launch_queue = 1 << 30;
}

macro_rules! flat {
    ($($run:ident: $name:ident $count:literal, $long_name:ident $long_count:literal;)*) => {$(
        #[cuda_test(configure(with_endless_queues))]
        fn $name() -> TestResult {
            $run($count)
        }

        #[cuda_test(configure(with_endless_queues), long, timeout(3600))]
        fn $long_name() -> TestResult {
            $run($long_count)
        }
    )*};
}

flat! {
    operations:
        operations_leave_nothing_behind 40_000,
        a_million_operations_leave_nothing_behind 1_000_000;
    stream_wraps:
        wraps_of_a_stream_leave_nothing_behind 6000,
        a_million_wraps_of_a_stream_leave_nothing_behind 1_000_000;
    memory_wraps:
        wraps_of_memory_leave_nothing_behind 4000,
        a_million_wraps_of_memory_leave_nothing_behind 1_000_000;
    short_lived_streams:
        dropped_streams_leave_nothing_behind 10_000,
        a_hundred_thousand_dropped_streams_leave_nothing_behind 100_000;
    distinct_views:
        distinct_views_leave_nothing_behind 12_000,
        a_hundred_thousand_distinct_views_leave_nothing_behind 100_000;
    repeated_views:
        repeated_views_leave_nothing_behind 6000,
        a_million_repeated_views_leave_nothing_behind 1_000_000;
    passing_views:
        views_that_are_repeated_only_briefly_leave_nothing_behind 16_000,
        a_hundred_thousand_views_that_are_repeated_only_briefly_leave_nothing_behind 100_000;
    views_on_short_lived_streams:
        views_on_dropped_streams_leave_nothing_behind 4000,
        views_on_a_hundred_thousand_dropped_streams_leave_nothing_behind 100_000;
    disjoint_views:
        disjoint_views_leave_nothing_behind 4000,
        a_hundred_thousand_disjoint_views_leave_nothing_behind 100_000;
    resizes:
        growing_and_shrinking_leaves_nothing_behind 2400,
        growing_and_shrinking_a_hundred_thousand_times_leaves_nothing_behind 100_000;
    temporaries:
        temporaries_leave_nothing_behind 2000,
        a_hundred_thousand_temporaries_leave_nothing_behind 100_000;
    short_lived_graphs:
        dropped_graphs_leave_nothing_behind 1000,
        twenty_thousand_dropped_graphs_leave_nothing_behind 20_000;
}
