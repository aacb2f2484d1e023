//! Every kind of copy reaches another context's memory, in the order of its stream.

use cuda_driver::{
    Context, Copy2d, DeviceBuffer, ErrorKind, PinnedBuffer, Result, StagingOptions, Stream,
};
use cuda_harness::{TestResult, cuda_test};

use crate::common::{
    Gpu, LONG, SLOW, assert_busy, assert_error, gpu, gpu_in, gpu_on, leaves_busy, paused,
};
use crate::contexts::create_raw_context;

/// Enough elements for a transfer in several pieces.
const LARGE: usize = (5 << 20) / 4 + 1;

/// Copies to and from the memory of `far` on the streams of `near`.
fn copy_in_every_way(near: &Gpu, far: &Gpu) -> TestResult {
    let (graph, mut mapped) = far.a.capture(|stream| stream.zeros::<u32>(LARGE))?;
    graph.launch(&far.a)?;
    let mut pooled = far.a.zeros::<u32>(LARGE)?;
    for x in [&mut pooled, &mut mapped] {
        for options in [StagingOptions::off(), StagingOptions::new()] {
            near.context.set_staging(&options)?;
            far.context.set_staging(&options)?;
            copy_slices(&near.a, far, x)?;
        }
        let default_streams = [Context::legacy_stream, Context::per_thread_stream];
        for stream in default_streams.map(|stream| stream(&near.context)) {
            copy_pinned(&stream?, far, x)?;
        }
        copy_pinned(&near.b, far, x)?;
        copy_rectangles(&near.c, far, x)?;
    }
    keep_the_order_of_the_stream(near, far)?;
    refuse_to_be_captured(&near.a, &mut pooled)
}

fn copy_slices(stream: &Stream, far: &Gpu, x: &mut DeviceBuffer<u32>) -> TestResult {
    for len in [2, 100_000, LARGE] {
        let mut data: Vec<_> = (0..len as u32).map(|index| index + len as u32).collect();
        far.k.slow_fill(&far.a, SLOW, 1, &mut x.slice_mut(..2))?;
        stream.copy(&data, &mut x.slice_mut(..len))?;
        far.k.add(&far.b, 10, &mut x.slice_mut(..1))?;
        data[0] += 10;
        let (x, mut seen) = (x.slice(..len), vec![0; len]);
        stream.copy(&x, &mut seen)?;
        assert!(seen == data && stream.download(&x)? == data);
        assert!(pollster::block_on(stream.download_async(&x))? == data);
    }
    Ok(())
}

fn copy_pinned(stream: &Stream, far: &Gpu, x: &mut DeviceBuffer<u32>) -> TestResult {
    let mut x = x.slice_mut(..2);
    let mut pinned = PinnedBuffer::from_slice(stream.context(), &[1u32, 2])?;
    far.k.slow_fill(&far.a, SLOW, 9, &mut x)?;
    stream.copy(&pinned, &mut x)?;
    far.k.add(&far.b, 10, &mut x)?;
    stream.copy(&x, &mut pinned)?;
    assert_eq!(*pinned.read()?, [11, 12]);
    Ok(())
}

/// Passes a square from the host through both contexts and back, into and out of gaps.
fn copy_rectangles(stream: &Stream, far: &Gpu, x: &mut DeviceBuffer<u32>) -> TestResult {
    let (mut ours, mut theirs) = (stream.zeros::<u32>(8)?, far.a.zeros::<u32>(8)?);
    let (mut pinned, mut seen) = (PinnedBuffer::zeros(stream.context(), 8)?, [0; 4]);
    let pitches = |from, to| Copy2d::new(2, 2).source_pitch(from).target_pitch(to);
    far.k.slow_fill(&far.a, SLOW, 9, &mut x.slice_mut(..8))?;
    stream.copy_2d(&[1, 2, 3, 4], x, pitches(2, 3))?;
    stream.copy_2d(x, &mut ours, pitches(3, 4))?;
    stream.copy_2d(&ours, &mut theirs, pitches(4, 5))?;
    stream.copy_2d(&theirs, &mut pinned, pitches(5, 6))?;
    stream.copy_2d(&pinned, &mut theirs, pitches(6, 2))?;
    stream.copy_2d(&theirs, x, pitches(2, 4))?;
    stream.copy_2d(x, &mut seen, pitches(4, 2))?;
    assert_eq!(seen, [1, 2, 3, 4]);
    stream.copy(&x.slice(..8), &mut theirs)?;
    assert_eq!(far.b.download(&theirs)?, [1, 2, 9, 3, 3, 4, 9, 9]);
    assert_eq!(stream.download(&ours)?, [1, 2, 0, 0, 3, 4, 0, 0]);
    Ok(())
}

fn keep_the_order_of_the_stream(near: &Gpu, far: &Gpu) -> TestResult {
    let (mut x, mut y) = (far.a.upload(&[1u32])?, far.a.upload(&[2u32])?);
    let mut pinned = PinnedBuffer::zeros(&near.context, 1)?;
    // The copy comes after the stream's earlier work, and holds up neither its caller nor other streams' copies.
    near.k.spin(&near.a, LONG)?;
    leaves_busy(&near.a, || -> Result<()> {
        near.a.copy(&[3], &mut x)?;
        near.a.copy(&y, &mut pinned)?;
        assert_eq!(near.b.download(&y)?, [2]);
        Ok(())
    })?;
    assert_eq!(far.b.download(&x)?, [3]);
    assert_eq!(*pinned.read()?, [2]);
    // The stream's later work comes after the copy.
    far.k.slow_fill(&far.a, LONG, 4, &mut y)?;
    near.a.copy(&y, &mut pinned)?;
    assert_busy(&near.a);
    near.a.synchronize()?;
    let arrived = paused(|| pinned.try_read())?;
    assert_eq!(arrived.as_deref(), Some(&[4][..]));
    Ok(())
}

fn refuse_to_be_captured(stream: &Stream, x: &mut DeviceBuffer<u32>) -> TestResult {
    let (graph, y) = stream.capture(|stream| -> Result<_> {
        let (mut x, mut y) = (x.slice_mut(..1), stream.upload(&[5u32])?);
        for refused in [
            stream.copy(&[1], &mut x),
            stream.download(&x).map(drop),
            stream.copy_2d(&x, &mut y, Copy2d::new(1, 1)),
        ] {
            assert_error(refused, ErrorKind::Capture, &["between contexts"]);
        }
        Ok(y)
    })?;
    graph.launch(stream)?;
    assert_eq!(stream.download(&y)?, [5]);
    Ok(())
}

#[cuda_test(own_process, not_sanitized)]
fn copies_reach_another_context_of_the_device() -> TestResult {
    // SAFETY: the context is new, and nobody else destroys it.
    let other = unsafe { Context::from_raw(create_raw_context()?)? };
    copy_in_every_way(&gpu()?, &gpu_in(other)?)
}

#[cuda_test(two_devices, own_process)]
fn copies_reach_another_device_with_and_without_peer_access() -> TestResult {
    let (near, far) = (gpu_on(0)?, gpu_on(1)?);
    copy_in_every_way(&near, &far)?;
    let device = near.context.device();
    if device.can_access_peer(far.context.device())? {
        near.context.enable_peer_access(&far.context)?;
        copy_in_every_way(&near, &far)?;
    }
    Ok(())
}

#[cuda_test(configure(|machine| (machine.devices, machine.peer_access) = (3, false)))]
fn a_stream_copies_between_two_other_devices() -> TestResult {
    let (stream, second, third) = (gpu_on(0)?.a, gpu_on(1)?, gpu_on(2)?);
    let (mut x, mut y) = (second.a.upload(&[1u32, 2, 3])?, third.a.zeros(3)?);
    stream.copy(&x, &mut y)?;
    stream.copy_2d(&y.slice(1..), &mut x, Copy2d::new(1, 2).target_pitch(2))?;
    assert_eq!(stream.download(&x)?, [2, 2, 3]);
    Ok(())
}
