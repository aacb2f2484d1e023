//! What a launch costs once a loop has settled.

use cuda_driver::{DeviceBuffer, Driver, Result, Stream};
use cuda_harness::{TestResult, cuda_test};

use super::heap;
use crate::common::{HostStream, current_context, elsewhere, gpu};
use crate::mix::Mix;

/// More than fill a stream's ring of marks, or a buffer's list of ranges.
const ROUNDS: u64 = 1500;

/// Asserts that `round`, once settled, allocates nothing and makes only these calls, and those about the context.
#[track_caller]
fn assert_only(calls: &[(&str, u64)], mut round: impl FnMut() -> Result<()>) -> TestResult {
    (0..ROUNDS).try_for_each(|_| round())?;
    // The background thread's calls would be counted too.
    Driver::get()?.flush()?;
    cuda_sim::reset_counts();
    let before = heap::allocations();
    (0..ROUNDS).try_for_each(|_| round())?;
    assert_eq!(heap::allocations() - before, 0, "heap allocations");
    let mut made = cuda_sim::counts().by_name;
    made.retain(|name, _| !name.starts_with("cuCtx"));
    let expected = calls.iter().map(|&(name, each)| (name, each * ROUNDS));
    assert_eq!(made, expected.collect());
    Ok(())
}

fn buffers<const N: usize>(stream: &Stream) -> Result<(Mix, [DeviceBuffer<u32>; N])> {
    let buffers = (0..N)
        .map(|_| stream.zeros(8))
        .collect::<Result<Vec<_>>>()?;
    let buffers = buffers.try_into().expect("there are N");
    Ok((Mix::load(stream.context())?, buffers))
}

fn gather(mix: &Mix, stream: &Stream, buffers: &mut [DeviceBuffer<u32>; 12]) -> Result<()> {
    let [a, b, c, d, e, f, g, h, i, j, k, out] = buffers;
    // SAFETY: no buffer is empty.
    unsafe { mix.gather(stream, a, b, c, d, e, f, g, h, i, j, k, out) }
}

#[cuda_test(simulator)]
fn a_launch_on_whole_buffers_makes_no_event_call_and_no_allocation() -> TestResult {
    let stream = gpu()?.a;
    let (mix, [mut x, mut y]) = buffers(&stream)?;
    assert_only(&[("cuLaunchKernelEx", 2)], || {
        mix.mix(&stream, 1, 0, &x, &x, &mut y)?;
        mix.mix(&stream, 1, 0, &y, &y, &mut x)
    })
}

#[cuda_test(simulator)]
fn a_launch_on_views_makes_no_event_call_and_no_allocation() -> TestResult {
    let stream = gpu()?.a;
    let (mix, [mut x, mut y]) = buffers(&stream)?;
    assert_only(&[("cuLaunchKernelEx", 2)], || {
        let (left, mut right) = x.split_at_mut(4);
        mix.mix(&stream, 1, 0, &left, &y.slice(2..6), &mut right)?;
        mix.mix(
            &stream,
            1,
            0,
            &left.slice(1..),
            &right.slice(..3),
            &mut y.slice_mut(3..6),
        )
    })
}

#[cuda_test(simulator)]
fn launches_on_views_and_wholes_in_turn_make_no_event_call_and_no_allocation() -> TestResult {
    let stream = gpu()?.a;
    let (mix, [x, mut y]) = buffers(&stream)?;
    assert_only(&[("cuLaunchKernelEx", 3)], || {
        for mut half in y.chunks_mut(4)? {
            mix.mix(&stream, 1, 0, &x.slice(..4), &x.slice(4..), &mut half)?;
        }
        mix.mix(&stream, 1, 0, &x, &x, &mut y)
    })
}

#[cuda_test(simulator)]
fn a_launch_on_twelve_buffers_makes_no_event_call_and_no_allocation() -> TestResult {
    let stream = gpu()?.a;
    let (mix, mut buffers) = buffers(&stream)?;
    assert_only(&[("cuLaunchKernelEx", 1)], || {
        buffers.rotate_left(1);
        gather(&mix, &stream, &mut buffers)
    })
}

#[cuda_test(simulator)]
fn a_launch_on_buffers_that_a_graph_holds_makes_no_event_call_and_no_allocation() -> TestResult {
    let stream = gpu()?.a;
    let (mix, mut buffers) = buffers(&stream)?;
    let (graph, ()) = stream.capture(|stream| gather(&mix, stream, &mut buffers))?;
    assert_only(&[("cuGraphLaunch", 1), ("cuLaunchKernelEx", 1)], || {
        graph.launch(&stream)?;
        buffers.rotate_left(1);
        gather(&mix, &stream, &mut buffers)
    })
}

#[cuda_test(simulator)]
fn a_launch_on_a_wrapped_stream_records_one_event_and_allocates_nothing() -> TestResult {
    let host = HostStream::new(&gpu()?.context)?;
    let stream = host.lend()?;
    let (mix, [x, mut y]) = buffers(&stream)?;
    let calls = ["cuEventRecord", "cuLaunchKernelEx", "cuStreamIsCapturing"];
    assert_only(&calls.map(|name| (name, 1)), || {
        mix.mix(&stream, 1, 0, &x, &x, &mut y)
    })
}

#[cuda_test(simulator)]
fn a_stream_waits_once_for_what_another_has_written() -> TestResult {
    let gpu = gpu()?;
    let ((mix, [weights]), mut y) = (buffers(&gpu.a)?, gpu.b.zeros(4)?);
    let (left, right) = weights.split_at(4);
    assert_only(&[("cuLaunchKernelEx", 1)], || {
        mix.mix(&gpu.b, 1, 0, &left, &right, &mut y)
    })
}

#[cuda_test(simulator)]
fn a_batch_on_a_wrapped_stream_asks_at_its_ends_and_records_one_event() -> TestResult {
    let host = HostStream::new(&gpu()?.context)?;
    let stream = host.lend()?;
    let (mix, [x, mut y]) = buffers(&stream)?;
    let calls = [
        ("cuEventRecord", 1),
        ("cuLaunchKernelEx", 4),
        ("cuStreamIsCapturing", 2),
    ];
    assert_only(&calls, || {
        stream.batch(|stream| (0..4).try_for_each(|_| mix.mix(stream, 1, 0, &x, &x, &mut y)))
    })
}

#[cuda_test(simulator)]
fn a_launch_from_a_thread_with_no_context_sets_none() -> TestResult {
    let g = gpu()?;
    cuda_sim::reset_counts();
    elsewhere(|| g.k.spin(&g.a, 0))?;
    assert_eq!(cuda_sim::counts().of("cuLaunchKernelEx"), 1);
    assert_eq!(
        cuda_sim::counts().of("cuCtx"),
        cuda_sim::counts().of("cuCtxGetCurrent")
    );
    Ok(())
}

#[cuda_test(configure(|machine| machine.driver_version = 12080))]
fn a_driver_that_wants_a_context_for_a_launch_is_refused_only_once() -> TestResult {
    let g = gpu()?;
    let mut x = g.a.zeros(1)?;
    cuda_sim::reset_counts();
    elsewhere(|| {
        (0..10).try_for_each(|_| g.k.add(&g.a, 1, &mut x))?;
        assert!(current_context().is_null());
        Ok::<_, cuda_driver::Error>(())
    })?;
    assert!(cuda_sim::counts().of("cuLaunchKernelEx") <= 11);
    assert_eq!(g.a.download(&x)?, [10]);
    Ok(())
}

#[cuda_test(simulator)]
fn any_number_of_streams_read_the_weights_with_no_event_call_and_no_allocation() -> TestResult {
    let context = gpu()?.context;
    let (mix, [weights]) = buffers(&context.create_stream()?)?;
    let reader = || {
        let stream = context.create_stream()?;
        let mut out = stream.zeros(8)?;
        mix.mix(&stream, 1, 0, &weights, &weights, &mut out)
            .map(|()| (stream, out))
    };
    (0..40).try_for_each(|_| reader().map(drop))?;
    let mut readers = (0..40).map(|_| reader()).collect::<Result<Vec<_>>>()?;
    assert_only(&[("cuLaunchKernelEx", 1)], || {
        readers.rotate_left(1);
        let (stream, out) = &mut readers[0];
        mix.mix(stream, 1, 0, &weights, &weights, out)
    })
}

#[cuda_test(simulator)]
fn a_call_on_a_pool_of_a_thousand_streams_reuses_its_events() -> TestResult {
    let g = gpu()?;
    let pool = (0..1000)
        .map(|_| HostStream::new(&g.context))
        .collect::<Result<Vec<_>>>()?;
    let mut x = g.a.zeros(1)?;
    // A stream whose work another has waited for must not go on to collect events.
    pool.iter()
        .cycle()
        .take(3000)
        .try_for_each(|host| g.k.add(&host.lend()?, 1, &mut x))?;
    let mut turns = pool.iter().cycle();
    let mut calls = |count| {
        turns
            .by_ref()
            .take(count)
            .try_for_each(|host| g.k.spin(&host.lend()?, 0))
    };
    calls(10_000)?;
    g.context.flush()?;
    cuda_sim::reset_counts();
    calls(3000)?;
    let counts = cuda_sim::counts();
    let made = counts.of("cuEventCreate") + counts.of("cuEventDestroy");
    assert!(
        made == 0 && counts.of("cuEventRecord") == 3000,
        "{counts:?}"
    );
    assert!(
        counts.total() - counts.of("cuCtx") <= 7 * 3000,
        "{counts:?}"
    );
    Ok(())
}

/// A list of so many operands would need the heap.
#[cuda_test(simulator)]
fn a_replay_visits_only_the_buffers_and_views_that_were_touched_since_the_last() -> TestResult {
    let g = gpu()?;
    let (mix, mut buffers) = buffers::<100>(&g.a)?;
    let (mut input, mut pool) = (g.a.zeros::<u32>(8)?, g.a.zeros::<u32>(1600)?);
    let (graph, ()) = g.a.capture(|stream| {
        buffers
            .iter_mut()
            .enumerate()
            .try_for_each(|(index, buffer)| {
                let mut view = pool.slice_mut(16 * index..16 * index + 8);
                mix.mix(stream, 1, 0, &input, &input, buffer)?;
                mix.mix(stream, 1, 0, &input, &input, &mut view)
            })
    })?;
    let mut round = || g.k.add(&g.a, 1, &mut input).and(graph.launch(&g.a));
    (0..2).try_for_each(|_| round())?;
    let before = heap::allocations();
    (0..20).try_for_each(|_| round())?;
    assert_eq!(heap::allocations() - before, 0, "heap allocations");
    Ok(())
}
