//! A graph's output that is exported between replays.

use std::sync::Arc;

use cuda_driver::arrow::DeviceArray;
use cuda_driver::arrow::arrow_schema::DataType;
use cuda_driver::dlpack::{Consumer, Tensor, stream_argument};
use cuda_driver::{DeviceBuffer, Graph, Result, Stream};
use cuda_harness::{TestResult, cuda_test, sys};

use crate::common::{Gpu, assert_refused, check, in_foreign_callback};

const ROUNDS: usize = 200;

/// A graph that adds one to its output, which starts at zero.
fn counter(gpu: &Gpu) -> Result<(Graph, DeviceBuffer<f32>)> {
    let (one, mut count) = (gpu.ours.upload(&[1.0])?, gpu.ours.zeros(1)?);
    let add = |stream: &Stream| gpu.kernels.axpy(stream, 1.0, &one, &mut count);
    Ok((gpu.ours.capture(add)?.0, count))
}

fn tensor_counter(gpu: &Gpu) -> Result<(Graph, Arc<Tensor>)> {
    let (graph, count) = counter(gpu)?;
    Ok((graph, Arc::new(Tensor::new(count, &[1])?)))
}

/// Copies one float on `stream` after `ms` milliseconds, unseen by the library.
///
/// # Safety
/// Both addresses must hold a float for that work.
unsafe fn copy_unseen(gpu: &Gpu, stream: &Stream, ms: u32, from: u64, to: u64) -> TestResult {
    gpu.kernels.spin(stream, ms)?;
    let memcpy = sys().cuMemcpyAsync()?;
    // SAFETY: passed on from the caller.
    check(stream.with_raw((), |raw, ()| unsafe { memcpy(to, from, 4, raw) })?)
}

/// Replays, and has `consume` export the count, copy it to an address after some milliseconds, and let go.
fn count_rounds(
    gpu: &Gpu,
    graph: &Graph,
    stream: &Stream,
    consume: impl Fn(u32, u64) -> TestResult,
) -> TestResult {
    let seen = gpu.ours.zeros::<f32>(ROUNDS)?;
    gpu.ours.synchronize()?;
    for round in 0..ROUNDS {
        graph.launch(&gpu.ours)?;
        consume(u32::from(round % 20 == 0), seen.as_raw() + 4 * round as u64)?;
    }
    let counts: Vec<_> = (1..=ROUNDS).map(|count| count as f32).collect();
    assert_eq!(stream.download(&seen)?, counts);
    Ok(())
}

#[cuda_test]
fn a_replay_follows_the_work_of_every_dlpack_consumer_that_has_let_go() -> TestResult {
    let gpu = Gpu::new()?;
    let handle = stream_argument(&gpu.theirs);
    let (legacy, per_thread) = (
        gpu.context.legacy_stream()?,
        gpu.context.per_thread_stream()?,
    );
    for (argument, stream, keep, is_writable) in [
        (-1, &gpu.ours, true, false),
        (1, &legacy, true, true),
        (2, &per_thread, false, false),
        (2, &per_thread, true, true),
        (handle, &gpu.theirs, false, true),
        (handle, &gpu.theirs, true, false),
        (handle, &gpu.theirs, true, true),
    ] {
        println!("stream={argument} keep={keep} writable={is_writable}");
        let (graph, count) = tensor_counter(&gpu)?;
        // SAFETY: the stream outlives the exports, nobody writes through them, and they cover the copy.
        count_rounds(&gpu, &graph, stream, |ms, to| unsafe {
            let consumer = Consumer::from_argument(&gpu.ours, Some(argument))?.keep_stream(keep);
            let _managed = match is_writable {
                true => count.share_mut(&consumer)?,
                false => count.share(&consumer)?,
            };
            assert_refused(graph.launch(&gpu.ours), "let go of that first");
            copy_unseen(&gpu, stream, ms, count.as_raw(), to)
        })?;
    }
    Ok(())
}

#[cuda_test]
fn a_replay_follows_an_arrow_consumer_that_has_let_go() -> TestResult {
    let gpu = Gpu::new()?;
    let (graph, count) = counter(&gpu)?;
    let address = count.as_raw();
    let column = DeviceArray::from_values(DataType::Float32, count)?;
    count_rounds(&gpu, &graph, &gpu.theirs, |ms, to| {
        let _exported = column.export(&gpu.theirs)?;
        assert_refused(graph.launch(&gpu.ours), "let go of that first");
        // SAFETY: the export covers the copy, which finishes before the release as Arrow demands.
        unsafe { copy_unseen(&gpu, &gpu.theirs, ms, address, to)? };
        Ok(gpu.theirs.synchronize()?)
    })
}

#[cuda_test]
fn with_the_stream_kept_the_replay_waits_on_the_gpu_and_sees_the_consumers_write() -> TestResult {
    let gpu = Gpu::new()?;
    let (ten, mut x) = (gpu.theirs.upload(&[10.0f32])?, gpu.ours.zeros::<f32>(1)?);
    let mut copy = gpu.ours.zeros::<f32>(1)?;
    let (graph, ()) = gpu.ours.capture(|stream| stream.copy(&x, &mut copy))?;
    gpu.ours.fill(1.0, &mut x)?;
    let x = Arc::new(Tensor::new(x, &[1])?);
    // SAFETY: the replay is the only other use.
    let managed = unsafe { x.share_mut(&Consumer::on(&gpu.theirs))? };
    let busy = gpu.occupy(&gpu.theirs)?;
    // SAFETY: the export covers the write, and `ten` outlives the download.
    unsafe { copy_unseen(&gpu, &gpu.theirs, 0, ten.as_raw(), x.as_raw())? };
    drop(managed);
    graph.launch(&gpu.ours)?;
    assert!(!busy.is_over()?);
    drop(busy);
    assert_eq!(gpu.ours.download(&copy)?, [10.0]);
    Ok(())
}

#[cuda_test]
fn a_replay_follows_all_who_used_a_writable_export_side_by_side() -> TestResult {
    let gpu = Gpu::new()?;
    let streams = [gpu.theirs.clone(), gpu.context.create_stream()?];
    let side = gpu.context.create_stream()?;
    for delays in [[30, 0, 0], [0, 30, 0], [0, 0, 30]] {
        let ((graph, count), seen) = (tensor_counter(&gpu)?, gpu.ours.zeros::<f32>(2)?);
        graph.launch(&gpu.ours)?;
        // SAFETY: nobody writes through them.
        let export = |stream| unsafe { count.share_mut(&Consumer::on(stream)) };
        let exports = [export(&streams[0])?, export(&streams[1])?];
        for (index, stream) in streams.iter().enumerate() {
            let to = seen.as_raw() + 4 * index as u64;
            // SAFETY: the export covers the copy.
            unsafe { copy_unseen(&gpu, stream, delays[index], count.as_raw(), to)? };
        }
        gpu.kernels.spin(&side, delays[2])?;
        let ours = side.upload(&count.as_view::<f32>()?)?;
        drop(exports);
        graph.launch(&gpu.ours)?;
        assert_eq!(gpu.ours.download(&seen)?, [1.0; 2]);
        assert_eq!(gpu.ours.download(&ours)?, [1.0]);
    }
    Ok(())
}

#[cuda_test]
fn a_replay_follows_a_deleter_that_could_not_mark_the_stream() -> TestResult {
    let gpu = Gpu::new()?;
    let ((graph, count), seen) = (tensor_counter(&gpu)?, gpu.ours.zeros::<f32>(2)?);
    let consume = |index: u64| {
        graph.launch(&gpu.ours)?;
        let managed = count.share(&Consumer::on(&gpu.theirs))?;
        let to = seen.as_raw() + 4 * index;
        // SAFETY: the export covers the copy.
        unsafe { copy_unseen(&gpu, &gpu.theirs, 30, count.as_raw(), to) }.map(|()| managed)
    };
    let managed = consume(0)?;
    in_foreign_callback(&gpu.ours, move || drop(managed))?;
    let managed = consume(1)?;
    // The replay cannot wait for the end of the capture, which is this thread's to end.
    let replay_hosts_graph = gpu.capture_as_host(|| {
        drop(managed);
        Ok(graph.launch(&gpu.ours)?)
    })?;
    assert_eq!(gpu.ours.download(&seen)?, [1.0, 2.0]);
    replay_hosts_graph()
}
