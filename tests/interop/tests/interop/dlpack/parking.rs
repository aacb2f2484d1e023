//! Exports that keep no stream, and so wait for the whole context.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use cuda_driver::dlpack::{Consumer, ManagedTensor, Tensor};
use cuda_driver::sys::CUresult;
use cuda_driver::{DeviceBuffer, Result, Stream};
use cuda_harness::{TestResult, child, cuda_test, entry, install, output, take_logs};
use cuda_sim::Failure;

use super::export::{VALUES, await_release, late_tensor, on_another_thread, survives};
use crate::common::{Gpu, assert_refused};

/// The consumer that names `stream` by its handle.
fn by_handle(gpu: &Gpu, stream: &Stream) -> Result<Consumer> {
    let argument = cuda_driver::dlpack::stream_argument(stream);
    // SAFETY: each test drops the consumer before the stream.
    unsafe { Consumer::from_argument(&gpu.ours, Some(argument)) }
}

#[cuda_test]
fn the_consumer_may_destroy_its_stream_before_the_deleter() -> TestResult {
    let gpu = Gpu::new()?;
    for is_blocking in [false, true] {
        let doomed = gpu.hosts_stream(is_blocking)?;
        survives(&gpu, by_handle(&gpu, &doomed)?, doomed, on_another_thread)?;
    }
    Ok(())
}

#[cuda_test]
fn memory_comes_back_in_the_middle_of_a_capture_and_leaves_it_intact() -> TestResult {
    for (is_blocking, synchronize) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut gpu = Gpu::new()?;
        gpu.theirs = gpu.hosts_stream(is_blocking)?;
        let (doomed, mut x) = (gpu.hosts_stream(is_blocking)?, gpu.ours.zeros::<f32>(1)?);
        let consumer = by_handle(&gpu, &doomed)?.synchronize_on_release(synchronize);
        survives(&gpu, consumer, doomed, |managed| {
            let replay = gpu.capture_as_host(|| {
                gpu.theirs.fill(1.0, &mut x)?;
                drop(managed);
                Ok(gpu.context.flush()?)
            })?;
            replay()
        })?;
        assert_eq!(gpu.theirs.download(&x)?, [1.0]);
    }
    Ok(())
}

#[cuda_test]
fn the_wait_covers_work_that_has_not_begun_on_a_stream_that_is_gone() -> TestResult {
    let gpu = Gpu::new()?;
    let (doomed, done) = (gpu.hosts_stream(false)?, gpu.context.create_event()?);
    let (tensor, mut copy) = (Arc::new(late_tensor(&gpu)?), gpu.ours.zeros::<f32>(4)?);
    let managed = tensor.share(&by_handle(&gpu, &doomed)?)?;
    doomed.synchronize()?;
    // No kernel is running while the deleter is called.
    doomed.run_on_host_once(|| std::thread::sleep(Duration::from_millis(200)))?;
    doomed.copy(&tensor.as_view::<f32>()?, &mut copy)?;
    doomed.record(&done)?;
    let held = Arc::downgrade(&tensor);
    drop((doomed, tensor, managed));
    await_release(&held);
    assert!(done.query()?);
    Ok(())
}

#[cuda_test]
fn synchronizing_on_release_covers_streams_that_were_not_named() -> TestResult {
    let gpu = Gpu::new()?;
    let (tensor, other) = (Arc::new(late_tensor(&gpu)?), gpu.context.create_stream()?);
    let managed = tensor.share(&Consumer::on(&gpu.theirs).synchronize_on_release(true))?;
    other.wait_stream(&gpu.theirs)?;
    let busy = gpu.occupy(&other)?;
    drop(managed);
    gpu.theirs.synchronize()?;
    std::thread::sleep(Duration::from_millis(50));
    assert_eq!((Arc::strong_count(&tensor), busy.is_over()?), (2, false));
    let held = Arc::downgrade(&tensor);
    drop((tensor, busy));
    await_release(&held);
    Ok(())
}

#[cuda_test]
fn a_parked_export_stalls_no_launch_and_no_other_release() -> TestResult {
    let gpu = Gpu::new()?;
    let tensor = || Tensor::new(gpu.ours.zeros::<f32>(4)?, &[4]).map(Arc::new);
    let (parked, kept, mut x) = (tensor()?, tensor()?, gpu.ours.zeros::<f32>(1)?);
    let managed = parked.share(&by_handle(&gpu, &gpu.theirs)?)?;
    // SAFETY: the stream outlives the export.
    let keeping = kept.share(&unsafe { by_handle(&gpu, &gpu.ours)?.keep_stream(true) })?;
    let held = Arc::downgrade(&kept);
    // The first use of a kernel may have to load it, which waits for those that are running.
    gpu.ours.fill(1.0, &mut x)?;
    let busy = gpu.occupy(&gpu.theirs)?;
    drop(managed);
    std::thread::sleep(Duration::from_millis(50));

    gpu.kernels.spin(&gpu.ours, 0)?;
    gpu.ours.synchronize()?;
    assert!(!busy.is_over()?, "the launch was stalled");
    drop((kept, keeping));
    await_release(&held);
    assert!(!busy.is_over()?, "the release was stalled");
    gpu.ours.fill(1.0, &mut x)?;
    gpu.ours.synchronize()?;
    assert_eq!((Arc::strong_count(&parked), busy.is_over()?), (2, false));
    Ok(())
}

#[cuda_test]
fn an_export_waits_while_too_much_is_parked() -> TestResult {
    let gpu = Gpu::new()?;
    let consumer = by_handle(&gpu, &gpu.theirs)?;
    let len = gpu.context.device().total_memory()? / 100;
    let large = || Tensor::new(gpu.ours.uninit::<u8>(len)?, &[len]);
    let (shared, first, second) = (Arc::new(large()?), large()?, large()?);
    let busy = gpu.occupy(&gpu.theirs)?;
    // Parking does not keep what its owner still has, so this does not count.
    for _ in 0..4 {
        drop(shared.share(&consumer)?);
    }
    drop(first.export(&consumer)?);
    drop(second.export(&consumer)?);
    assert!(!busy.is_over()?);

    let end = busy.end_soon();
    drop(shared.share(&consumer)?);
    assert!(end.query()?);
    Ok(())
}

/// An export of a graph's output, with a function that replays the graph.
fn exported_output(gpu: &Gpu) -> Result<(Arc<Tensor>, ManagedTensor, impl Fn() -> Result<()>)> {
    let mut x: DeviceBuffer<f32> = gpu.late(&VALUES)?;
    let (graph, ()) = gpu.ours.capture(|stream| stream.fill(0.0, &mut x))?;
    let tensor = Arc::new(Tensor::new(x, &[4])?);
    let managed = tensor.share(&by_handle(gpu, &gpu.theirs)?)?;
    Ok((tensor, managed, move || graph.launch(&gpu.ours)))
}

#[cuda_test(simulator)]
fn if_no_module_can_be_loaded_a_free_does_the_waiting() -> TestResult {
    let gpu = Gpu::new()?;
    let failure = Failure::new(CUresult::CUDA_ERROR_JIT_COMPILER_NOT_FOUND);
    cuda_sim::reset_counts();
    // The first few waits have modules that were loaded before.
    for _ in 0..20 {
        let (tensor, managed, _replay) = exported_output(&gpu)?;
        gpu.context.flush()?;
        cuda_sim::inject(failure.clone().only(&["cuModuleLoadData"]));
        drop(managed);
        gpu.context.flush()?;
        cuda_sim::take_failure();
        assert_eq!(Arc::strong_count(&tensor), 1);
        cuda_sim::pause();
        assert!(gpu.theirs.query()?);
        cuda_sim::resume();
    }
    assert!(cuda_sim::counts().of("cuMemFreeHost") > 0);
    Ok(())
}

#[cuda_test(simulator, may_leak)]
fn if_the_wait_fails_the_memory_is_leaked_and_replays_are_refused() -> TestResult {
    let gpu = Gpu::new()?;
    let (tensor, managed, replay) = exported_output(&gpu)?;
    cuda_sim::inject(Failure::new(CUresult::CUDA_ERROR_UNKNOWN).only(&["cuModuleUnload"]));
    drop(managed);
    assert_refused(replay(), "let go of that first");
    gpu.context.flush()?;
    assert!(take_logs().concat().contains("is leaked"));
    assert_eq!(Arc::strong_count(&tensor), 2);
    Ok(())
}

#[cuda_test(simulator)]
fn a_fault_ends_the_wait() -> TestResult {
    let gpu = Gpu::new()?;
    let (tensor, managed, _replay) = exported_output(&gpu)?;
    cuda_sim::fault(0, CUresult::CUDA_ERROR_ILLEGAL_ADDRESS);
    drop(managed);
    gpu.context.flush()?;
    assert_eq!(Arc::strong_count(&tensor), 1);
    Ok(())
}

#[cuda_test]
fn a_replay_does_not_wait_for_a_release_closure() -> TestResult {
    let gpu = Gpu::new()?;
    let (_tensor, managed, replay) = exported_output(&gpu)?;
    let (lent, (go_on, blocked)) = (gpu.ours.zeros::<f32>(1)?, mpsc::channel::<()>());
    let (began, has_begun) = mpsc::channel();
    let release = move |_| {
        let _ = (began.send(()), blocked.recv());
    };
    // SAFETY: `lent` outlives the flush below, and has no other user.
    drop(unsafe { DeviceBuffer::<f32>::wrap(&gpu.ours, lent.as_raw(), 1, release)? });
    has_begun.recv()?;
    drop(managed);
    replay()?;
    drop(go_on);
    Ok(gpu.context.flush()?)
}

#[entry]
fn exit_while_parked() -> TestResult {
    install()?;
    let gpu = Gpu::new()?;
    let managed = late_tensor(&gpu)?.export(&by_handle(&gpu, &gpu.theirs)?)?;
    gpu.kernels.spin(&gpu.theirs, 200)?;
    drop(managed);
    std::thread::sleep(Duration::from_millis(1));
    println!("parked");
    std::process::exit(0)
}

#[cuda_test(no_driver)]
fn the_process_may_exit_during_the_wait() -> TestResult {
    assert_eq!(output(&mut child(exit_while_parked))?, "parked\n");
    Ok(())
}
