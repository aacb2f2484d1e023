//! What a launch costs once a loop has settled.

use cuda_driver::{DeviceBuffer, Driver, Result, Stream};
use cuda_harness::{TestResult, cuda_test};

use super::heap;
use crate::common::{HostStream, gpu};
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
