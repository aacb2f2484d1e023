use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use cuda_driver::dlpack::{Consumer, DataType, ManagedTensor, Tensor, stream_argument};
use cuda_driver::sys::CUresult;
use cuda_driver::{Result, Stream};
use cuda_harness::{TestResult, child, cuda_test, entry, install, output, take_logs};
use cuda_sim::Failure;
use dlpark::DlpackFlags;
use dlpark::ffi::{DLManagedTensor, DLManagedTensorVersioned, DLTensor};

use crate::common::{Gpu, assert_refused, in_foreign_callback};

pub const VALUES: [f32; 4] = [1.0, 2.0, 3.0, 4.0];

pub fn late_tensor(gpu: &Gpu) -> Result<Tensor> {
    Tensor::new(gpu.late(&VALUES)?, &[2, 2])
}

fn contents(managed: &ManagedTensor) -> (DLTensor, Option<DlpackFlags>) {
    // SAFETY: the pointer is to the struct that `is_legacy` names.
    unsafe {
        if managed.is_legacy() {
            return (
                (*managed.as_raw().cast::<DLManagedTensor>()).dl_tensor,
                None,
            );
        }
        let versioned = &*managed.as_raw().cast::<DLManagedTensorVersioned>();
        assert_eq!((versioned.version.major, versioned.version.minor), (1, 0));
        (versioned.dl_tensor, Some(versioned.flags))
    }
}

/// Makes no call into the library, since memory has to come back without one.
pub fn await_release(held: &Weak<Tensor>) {
    let start = Instant::now();
    while held.strong_count() > 0 {
        assert!(
            start.elapsed() < Duration::from_secs(20),
            "the memory is never released"
        );
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Exports late data, queues a slow read of it on `stream`, has `delete` call the deleter, and reuses the memory.
pub fn survives(
    gpu: &Gpu,
    consumer: Consumer,
    stream: Stream,
    delete: impl FnOnce(ManagedTensor) -> TestResult,
) -> TestResult {
    let tensor = Arc::new(late_tensor(gpu)?);
    let (managed, held) = (tensor.share(&consumer)?, Arc::downgrade(&tensor));
    // SAFETY: the export makes the memory valid for this work, which is what is tested.
    let copy = unsafe { gpu.read_unseen(&stream, contents(&managed).0.data as u64, 4)? };
    drop((tensor, consumer, stream));
    delete(managed)?;
    gpu.reuse_memory()?;
    await_release(&held);
    gpu.reuse_memory()?;
    assert_eq!(gpu.ours.download(&copy)?, VALUES);
    assert_eq!(take_logs(), [] as [String; 0]);
    Ok(())
}

pub fn on_another_thread(managed: ManagedTensor) -> TestResult {
    std::thread::spawn(move || drop(managed))
        .join()
        .map_err(|_| "the deleter panicked".into())
}

#[cuda_test]
fn every_stream_argument_is_ordered_before_and_after() -> TestResult {
    let gpu = Gpu::new()?;
    let legacy = gpu.context.legacy_stream()?;
    for (argument, stream) in [
        (None, &legacy),
        (Some(0), &legacy),
        (Some(1), &legacy),
        (Some(2), &gpu.context.per_thread_stream()?),
        (Some(-1), &gpu.ours),
        (Some(stream_argument(&gpu.theirs)), &gpu.theirs),
    ] {
        println!("stream={argument:?}");
        // SAFETY: the streams outlive the exports.
        let consumer = unsafe { Consumer::from_argument(&gpu.ours, argument)? };
        survives(&gpu, consumer, stream.clone(), on_another_thread)?;
    }
    // SAFETY: it is no handle.
    assert_refused(
        unsafe { Consumer::from_argument(&gpu.ours, Some(-2)) },
        "it is -2",
    );
    Ok(())
}

#[cuda_test(simulator)]
fn minus_1_touches_no_default_stream_and_nothing_blocks() -> TestResult {
    let gpu = Gpu::new()?;
    let tensor = late_tensor(&gpu)?;
    cuda_sim::reset_counts();
    // SAFETY: it is no handle.
    drop(tensor.export(&unsafe { Consumer::from_argument(&gpu.ours, Some(-1))? })?);
    gpu.context.flush()?;
    let counts = cuda_sim::counts();
    assert_eq!((counts.default_stream, counts.blocking), (0, 0));
    Ok(())
}

#[cuda_test]
fn the_deleter_works_in_callbacks() -> TestResult {
    let gpu = Gpu::new()?;
    let other = gpu.context.create_stream()?;
    survives(
        &gpu,
        Consumer::on(&gpu.theirs),
        gpu.theirs.clone(),
        |managed| in_foreign_callback(&other, move || drop(managed)),
    )?;
    survives(
        &gpu,
        Consumer::on(&gpu.theirs),
        gpu.theirs.clone(),
        |managed| {
            other.run_on_host_once(move || drop(managed))?;
            Ok(other.synchronize()?)
        },
    )
}

#[cuda_test]
fn the_deleter_leaves_the_consumers_capture_intact() -> TestResult {
    let gpu = Gpu::new()?;
    survives(
        &gpu,
        Consumer::on(&gpu.theirs),
        gpu.theirs.clone(),
        |managed| {
            let replay = gpu.capture_as_host(|| {
                drop(managed);
                Ok(gpu.context.flush()?)
            })?;
            gpu.reuse_memory()?;
            replay()
        },
    )
}

#[cuda_test]
fn the_deleter_leaves_our_own_capture_intact() -> TestResult {
    let gpu = Gpu::new()?;
    let mut x = gpu.ours.zeros::<f32>(1)?;
    survives(
        &gpu,
        Consumer::on(&gpu.theirs),
        gpu.theirs.clone(),
        |managed| {
            let (graph, ()) = gpu.theirs.capture(|stream| {
                drop(managed);
                stream.fill(1.0, &mut x)
            })?;
            Ok(graph.launch(&gpu.theirs)?)
        },
    )?;
    assert_eq!(gpu.ours.download(&x)?, [1.0]);
    Ok(())
}

#[cuda_test(simulator, may_leak)]
fn memory_is_leaked_if_the_driver_will_not_say_that_the_consumer_has_finished() -> TestResult {
    let gpu = Gpu::new()?;
    // The first query is the deleter's own, and the second is the background thread's.
    for (call, skipped) in [
        ("cuEventRecord", 0),
        ("cuEventQuery", 0),
        ("cuEventQuery", 1),
    ] {
        let tensor = Arc::new(late_tensor(&gpu)?);
        let managed = tensor.share(&Consumer::on(&gpu.theirs))?;
        gpu.context.flush()?;
        cuda_sim::inject(
            Failure::new(CUresult::CUDA_ERROR_UNKNOWN)
                .only(&[call])
                .after(skipped),
        );
        drop(managed);
        gpu.context.flush()?;
        assert_eq!(cuda_sim::take_failure(), Some(call));
        assert!(take_logs().concat().contains("is leaked"));
        assert_eq!(Arc::strong_count(&tensor), 2);
    }
    Ok(())
}

#[cuda_test]
fn the_hosts_graph_keeps_what_was_exported_in_its_capture() -> TestResult {
    let gpu = Gpu::new()?;
    let (x, mut copy, mut held) = (gpu.late(&VALUES)?, None, Weak::new());
    let replay = gpu.capture_as_host(|| {
        let tensor = Arc::new(Tensor::new(gpu.theirs.upload(&x)?, &[4])?);
        let managed = tensor.share(&Consumer::on(&gpu.theirs))?;
        held = Arc::downgrade(&tensor);
        // SAFETY: the graph keeps the memory, which is what is tested.
        copy = Some(unsafe { gpu.read_unseen(&gpu.theirs, contents(&managed).0.data as u64, 4)? });
        Ok(())
    })?;
    drop(x);
    await_release(&held);
    gpu.reuse_memory()?;
    replay()?;
    assert_eq!(
        gpu.theirs.download(&copy.ok_or("nothing was captured")?)?,
        VALUES
    );
    Ok(())
}

#[cuda_test]
fn an_output_of_the_hosts_graph_is_exported_before_its_first_replay() -> TestResult {
    let gpu = Gpu::new()?;
    let (x, mut output) = (gpu.late(&VALUES)?, None);
    let replay = gpu.capture_as_host(|| {
        output = Some(gpu.theirs.upload(&x)?);
        Ok(())
    })?;
    let tensor = Arc::new(Tensor::new(output.ok_or("nothing was captured")?, &[4])?);
    let managed = tensor.share(&Consumer::on(&gpu.theirs))?;
    replay()?;
    // SAFETY: the export keeps the memory.
    let copy = unsafe { gpu.read_unseen(&gpu.theirs, contents(&managed).0.data as u64, 4)? };
    assert_eq!(gpu.theirs.download(&copy)?, VALUES);
    Ok(())
}

#[cuda_test]
fn our_own_graphs_cannot_run_under_a_consumer() -> TestResult {
    let gpu = Gpu::new()?;
    let (mut x, consumer) = (gpu.ours.zeros::<f32>(4)?, Consumer::on(&gpu.theirs));
    let (graph, ()) = gpu.ours.capture(|stream| stream.fill(1.0, &mut x))?;
    let tensor = Arc::new(Tensor::new(x, &[4])?);
    let managed = tensor.share(&consumer)?;
    assert_refused(graph.launch(&gpu.ours), "let go of that first");
    drop(managed);
    graph.launch(&gpu.ours)?;

    gpu.theirs.capture(|_| {
        assert_refused(tensor.share(&consumer), "export after launching the graph");
        Result::<()>::Ok(())
    })?;
    Ok(())
}

#[cuda_test]
fn the_struct_has_shape_strides_type_and_flags() -> TestResult {
    let gpu = Gpu::new()?;
    let buffer = gpu.ours.zeros::<i16>(12)?;
    let address = buffer.as_raw();
    let tensor = Arc::new(Tensor::with_strides(buffer, &[3, 2], &[1, -4], 5)?);
    let consumer = |version| Consumer::on(&gpu.theirs).max_version(version);
    // SAFETY: nobody writes it.
    let writable = |version| unsafe { tensor.share_mut(&consumer(version)) };
    for (managed, name, flags) in [
        (
            tensor.share(&consumer(Some((1, 0))))?,
            c"dltensor_versioned",
            Some(DlpackFlags::READ_ONLY),
        ),
        (
            writable(Some((2, 1)))?,
            c"dltensor_versioned",
            Some(DlpackFlags::empty()),
        ),
        (writable(Some((0, 8)))?, c"dltensor", None),
        (writable(None)?, c"dltensor", None),
    ] {
        let (it, found) = contents(&managed);
        assert_eq!((managed.capsule_name(), found), (name, flags));
        assert_eq!(
            (it.data as u64, it.byte_offset, it.ndim),
            (address + 10, 0, 2)
        );
        assert_eq!((it.device.device_type.0, it.device.device_id), (2, 0));
        assert_eq!((it.dtype.code.0, it.dtype.bits, it.dtype.lanes), (0, 16, 1));
        // SAFETY: each has `ndim` values.
        let layout = unsafe { (*it.shape.cast::<[i64; 2]>(), *it.strides.cast::<[i64; 2]>()) };
        assert_eq!(layout, ([3, 2], [1, -4]));
    }
    assert_refused(
        tensor.share(&consumer(None)),
        "the legacy struct cannot say",
    );
    let empty = Tensor::from_bytes(gpu.ours.zeros(0)?, DataType::BOOL, &[0, 5])?;
    assert!(contents(&empty.export(&consumer(None))?).0.data.is_null());
    Ok(())
}

#[cuda_test]
fn a_shape_must_fit_its_buffer() -> TestResult {
    let gpu = Gpu::new()?;
    let buffer = || gpu.ours.zeros::<f32>(6);
    assert_refused(
        Tensor::new(buffer()?, &[2, 2]),
        "takes 16 bytes, and the buffer has 24",
    );
    assert_refused(Tensor::new(buffer()?, &[usize::MAX, 2]), "overflows");
    assert_refused(Tensor::new(buffer()?, &[1; 65]), "the limit is 64");
    assert_refused(
        Tensor::with_strides(buffer()?, &[2], &[6], 0),
        "does not fit in 6 elements",
    );
    assert_refused(
        Tensor::with_strides(buffer()?, &[2], &[-1], 0),
        "does not fit in 6 elements",
    );
    assert_refused(
        Tensor::with_strides(buffer()?, &[2], &[], 0),
        "1 dimension(s) and 0 stride(s)",
    );
    assert_refused(
        Tensor::with_strides(buffer()?, &[2], &[1], 1)?.into_buffer::<f32>(),
        "part of a larger",
    );
    Ok(())
}

#[cuda_test(simulator)]
fn the_deleter_releases_after_a_fault() -> TestResult {
    let gpu = Gpu::new()?;
    let tensor = Arc::new(late_tensor(&gpu)?);
    let managed = tensor.share(&Consumer::on(&gpu.theirs))?;
    cuda_sim::fault(0, CUresult::CUDA_ERROR_ILLEGAL_ADDRESS);
    drop(managed);
    gpu.context.flush()?;
    assert_eq!(Arc::strong_count(&tensor), 1);
    Ok(())
}

#[entry]
fn delete_at_exit_and_never() -> TestResult {
    static HELD: Mutex<Vec<ManagedTensor>> = Mutex::new(Vec::new());
    extern "C" fn delete_one() {
        drop(HELD.lock().map(|mut held| held.pop()));
        println!("deleted");
    }
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> i32;
    }
    // One runs after the library's and the driver's own handlers, and one before.
    atexit(delete_one);
    install()?;
    let gpu = Gpu::new()?;
    for _ in 0..4 {
        let managed = late_tensor(&gpu)?.export(&Consumer::on(&gpu.theirs))?;
        HELD.lock().map_err(|_| "poisoned")?.push(managed);
    }
    delete_one();
    atexit(delete_one);
    Ok(())
}

#[cuda_test(no_driver)]
fn the_deleter_may_run_at_exit_or_never() -> TestResult {
    assert_eq!(
        output(&mut child(delete_at_exit_and_never))?,
        "deleted\n".repeat(3)
    );
    Ok(())
}
