//! Copies to and from plain slices: the right bytes, in the right order, at every size.

mod failures;
mod limits;

use cuda_driver::{ErrorKind, PinnedBuffer, StagingOptions, Stream};
use cuda_harness::{TestResult, cuda_test, on_gpu};

use crate::common::{HostStream, SLOW, assert_error, elsewhere, gpu, leaves_busy, paused, raw};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// The least pinned memory that is used at all, so that a few MiB go round it many times.
const TIGHT: StagingOptions = StagingOptions::new().pinned_bytes(MIB);

/// Bytes that differ for each seed, and do not repeat at the length of any piece or block.
fn noise(len: usize, seed: u32) -> Vec<u8> {
    let next = |x: &u32| Some(x.wrapping_mul(1_664_525).wrapping_add(1_013_904_223));
    let period: Vec<_> = std::iter::successors(Some(seed), next)
        .skip(1)
        .map(|x| (x >> 24) as u8)
        .take(10_007)
        .collect();
    let mut bytes = period.repeat(len.div_ceil(period.len()));
    bytes.truncate(len);
    bytes
}

#[track_caller]
fn assert_same(found: &[u8], expected: &[u8]) {
    assert!(
        found == expected,
        "{} bytes against {} differ from byte {}",
        found.len(),
        expected.len(),
        std::iter::zip(found, expected)
            .take_while(|(a, b)| a == b)
            .count()
    );
}

/// Sets the staging options, and puts the defaults back for the next test in this process.
struct Staging(cuda_driver::Context);

impl Staging {
    fn set(stream: &Stream, options: StagingOptions) -> cuda_driver::Result<Self> {
        stream.context().set_staging(&options)?;
        Ok(Self(stream.context().clone()))
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        drop(self.0.set_staging(&StagingOptions::new()));
    }
}

/// Copies `len` bytes each way between odd addresses, and checks the bytes on both sides of them too.
fn round_trip(stream: &Stream, len: usize) -> TestResult {
    let source = &noise(len + 1, len as u32)[1..];
    let framed = |before: usize, after: usize| [&vec![0; before], source, &vec![0; after]].concat();
    let mut device = stream.zeros::<u8>(len + 8)?;
    stream.copy(source, &mut device.slice_mut(3..3 + len))?;
    assert_same(&stream.download(&device)?, &framed(3, 5));
    let mut host = vec![0; len + 16];
    stream.copy(&device.slice(3..3 + len), &mut host[7..7 + len])?;
    assert_same(&host, &framed(7, 9));
    Ok(())
}

#[cuda_test]
fn odd_lengths_and_unaligned_ends_arrive_whole() -> TestResult {
    let g = gpu()?;
    for len in (0..=25).flat_map(|power| [(1 << power) - 1, (1 << power) + 1]) {
        round_trip(&g.a, len)?;
    }
    round_trip(&g.a, 8 * MIB)
}

#[cuda_test]
fn every_setting_gives_the_same_bytes() -> TestResult {
    let g = gpu()?;
    let new = StagingOptions::new();
    let odd = new.pinned_bytes(3 * MIB + 1).threads(usize::MAX);
    for options in [
        StagingOptions::off(),
        TIGHT,
        odd,
        new.threads(0),
        new.pinned_bytes(usize::MAX),
        new.pinned_bytes(1),
    ] {
        let _staging = Staging::set(&g.a, options)?;
        for len in [1, 300 * KIB + 1, 9 * MIB + 77] {
            round_trip(&g.a, len)?;
        }
    }
    Ok(())
}

/// Behind a kernel all its pages are faulted in first. Otherwise that goes on while the pieces arrive.
#[cuda_test]
fn a_large_new_vec_is_whole_whether_its_pages_or_its_bytes_come_first() -> TestResult {
    // More than the helpers are ahead, on a machine of many cores.
    let data = noise(if on_gpu() { 100 * MIB } else { 18 * MIB } + 5, 10);
    let (g, new) = (gpu()?, StagingOptions::new());
    let x = g.a.upload(&data)?;
    for options in [new, new.threads(1), new.threads(3), TIGHT] {
        let _staging = Staging::set(&g.a, options)?;
        assert_same(&g.a.download(&x.slice(1..))?, &data[1..]);
        g.k.spin(&g.a, SLOW)?;
        assert_same(&paused(|| g.a.download(&x))?, &data);
    }
    Ok(())
}

#[cuda_test]
fn default_and_wrapped_streams_stage_too() -> TestResult {
    let g = gpu()?;
    let host = HostStream::new(&g.context)?;
    for stream in [
        g.context.legacy_stream()?,
        g.context.per_thread_stream()?,
        host.lend()?,
    ] {
        round_trip(&stream, 5 * MIB + 3)?;
        elsewhere(|| round_trip(&stream, 3 * MIB + 5).unwrap());
    }
    Ok(())
}

#[cuda_test]
fn a_large_future_gives_the_same_bytes() -> TestResult {
    let (g, data) = (gpu()?, noise(17 * MIB + 1, 1));
    let future = g.b.download_async(&g.a.upload(&data)?);
    assert_same(&pollster::block_on(future)?, &data);
    Ok(())
}

#[cuda_test]
fn a_transfer_in_pieces_is_ordered_against_other_streams() -> TestResult {
    let (g, data) = (gpu()?, noise(6 * MIB, 2));
    let mut x = g.a.zeros::<u32>(data.len() / 4)?;
    let (tail, mut seen) = (x.len() - 4.., g.a.zeros::<u32>(4)?);
    g.k.slow_copy(&g.a, SLOW, &x.slice(tail.clone()), &mut seen)?;
    g.b.copy(&data, &mut x.cast_mut::<u8>()?)?;
    assert_same(&g.c.download(&x.cast::<u8>()?)?, &data);
    assert_eq!(g.a.download(&seen)?, [0; 4]);
    g.k.slow_fill(&g.a, SLOW, 9, &mut x.slice_mut(tail.clone()))?;
    assert_eq!(g.b.download(&x)?[tail], [9; 4]);
    Ok(())
}

#[cuda_test]
fn a_slice_may_change_at_once_even_if_it_is_pinned() -> TestResult {
    let g = gpu()?;
    for options in [StagingOptions::new(), TIGHT, StagingOptions::off()] {
        let _staging = Staging::set(&g.a, options)?;
        for len in [100, 100 * KIB, MIB, 5 * MIB] {
            let data = noise(len, 3);
            let mut pinned = PinnedBuffer::from_slice(&g.context, &data)?;
            let (mut slice, mut x) = (pinned.write()?, g.a.uninit::<u8>(len)?);
            g.k.spin(&g.a, SLOW)?;
            g.a.copy(&slice[..], &mut x)?;
            slice.fill(0);
            g.k.spin(&g.a, SLOW)?;
            g.a.copy(&x, &mut slice[..])?;
            assert_same(&slice, &data);
        }
    }
    Ok(())
}

/// With staging off, or past its budget, the driver is given pageable memory.
#[cuda_test(configure(|machine| machine.stages_pageable = false))]
fn a_small_upload_keeps_its_bytes_for_a_driver_that_reads_them_late() -> TestResult {
    let (g, data) = (gpu()?, noise(2 * MIB, 4));
    for options in [StagingOptions::off(), TIGHT] {
        g.context.set_staging(&options)?;
        let mut x = g.a.zeros::<u8>(data.len())?;
        let mut parts = data.chunks(16 * KIB).zip(x.chunks_mut(16 * KIB)?);
        leaves_busy(&g.a, || {
            parts.try_for_each(|(from, mut to)| g.a.copy(from, &mut to))
        })?;
        assert_same(&g.b.download(&x)?, &data);
    }
    Ok(())
}

#[cuda_test]
fn threads_on_their_own_and_a_shared_stream_keep_their_bytes_apart() -> TestResult {
    let g = gpu()?;
    let _staging = Staging::set(&g.a, StagingOptions::new().pinned_bytes(2 * MIB))?;
    let streams = [&g.a, &g.a, &g.a, &g.b, &g.b, &g.c];
    std::thread::scope(|scope| {
        for (index, stream) in streams.into_iter().enumerate() {
            let lens = [1, 100 * KIB, 3 * MIB, 700 * KIB, 5 * MIB].map(|len| len + index);
            scope.spawn(move || lens.map(|len| round_trip(stream, len).unwrap()));
        }
    });
    Ok(())
}

#[cuda_test]
fn a_download_in_a_capture_is_refused_and_the_capture_goes_on() -> TestResult {
    let g = gpu()?;
    let mut x = g.a.zeros::<u8>(3 * MIB)?;
    let (graph, ()) = g.a.capture(|stream| {
        for len in [1, 3 * MIB] {
            assert_error(
                stream.download(&x.slice(..len)).map(drop),
                ErrorKind::Capture,
                &["PinnedBuffer"],
            );
        }
        stream.fill(5, &mut x)
    })?;
    graph.launch(&g.a)?;
    assert_same(&g.a.download(&x)?, &vec![5; 3 * MIB]);
    Ok(())
}

#[cuda_test]
fn pinning_and_waiting_leave_a_global_capture_intact() -> TestResult {
    let g = gpu()?;
    let (_staging, host) = (Staging::set(&g.a, TIGHT)?, HostStream::new(&g.context)?);
    let mode = cuda_driver::sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
    // SAFETY: the stream is the host's, and its capture is ended and destroyed here.
    g.context.with_current(|| unsafe {
        let mut graph = Default::default();
        raw!(cuStreamBeginCapture_v2(host.0, mode));
        let copied = round_trip(&g.a, 3 * MIB);
        raw!(cuStreamEndCapture(host.0, &mut graph));
        raw!(cuGraphDestroy(graph));
        copied
    })?
}
