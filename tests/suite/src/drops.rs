//! Drops in awkward places, and what is left after a fault or a `fork`.

use std::cell::RefCell;
use std::sync::mpsc;

use cuda_driver::{DeviceBuffer, Driver, ErrorKind, PinnedBuffer, Ready, Stream};
use cuda_harness::{TestResult, child, cuda_test, entry, output, take_logs};

use crate::common::{
    Calls, Gpu, HostMemory, HostStream, Kernels, LONG, SLOW, expect_fault, gpu, leaves_busy,
    paused, raw,
};

/// One of each kind of handle, with `ms` of work queued on them.
pub fn busy_handles(g: &Gpu, ms: u32) -> TestResult<impl Send + use<>> {
    let (stream, kernels, event) = (
        g.context.create_stream()?,
        Kernels::load(&g.context)?,
        g.context.create_event()?,
    );
    let (mut x, mut host) = (
        stream.zeros::<u32>(4)?,
        PinnedBuffer::<u32>::zeros(&g.context, 4)?,
    );
    let (large, registered) = (
        stream.uninit::<u8>(300 << 20)?,
        PinnedBuffer::register(&g.context, vec![0u8; 1 << 20])?,
    );
    let (graph, temporary) = stream.capture(|stream| {
        kernels.add(stream, 1, &mut x)?;
        stream.uninit::<u8>(2 << 20)
    })?;
    graph.launch(&stream)?;
    g.k.slow_fill(&g.a, ms, 1, &mut x)?;
    graph.launch(&stream)?;
    stream.copy(&x, &mut host)?;
    stream.record(&event)?;
    Ok((
        x, host, large, registered, temporary, graph, kernels, event, stream,
    ))
}

#[cuda_test(not_sanitized)]
fn no_drop_waits_for_the_gpu() -> TestResult {
    let g = gpu()?;
    leaves_busy(&g.a, || busy_handles(&g, LONG).map(drop))?;
    Ok(g.context.flush()?)
}

#[cuda_test]
fn a_host_closure_may_drop_call_and_panic() -> TestResult {
    let g = gpu()?;
    let (handles, stream, (sender, answer)) =
        (busy_handles(&g, SLOW)?, g.b.clone(), mpsc::channel());
    g.b.run_on_host_once(move || {
        drop(handles);
        sender.send(stream.zeros::<u8>(1).map(drop)).unwrap();
        panic!("on purpose");
    })?;
    g.b.synchronize()?;
    g.context.flush()?;
    assert_eq!(
        answer.try_recv()?.unwrap_err().kind(),
        ErrorKind::NotPermitted
    );
    assert_eq!(
        take_logs()
            .iter()
            .filter(|line| line.contains("panicked"))
            .count(),
        1
    );
    assert_eq!(g.b.download(&g.b.upload(&[1u8])?)?, [1]);
    Ok(())
}

#[cuda_test]
fn someone_elses_callback_may_drop_our_handles() -> TestResult {
    unsafe extern "system" fn release(handles: *mut std::ffi::c_void) {
        // SAFETY: this is the box below, and the driver calls us once.
        drop(unsafe { Box::from_raw(handles.cast::<Box<dyn Send>>()) });
    }
    let g = gpu()?;
    let handles: Box<Box<dyn Send>> = Box::new(Box::new(busy_handles(&g, SLOW)?));
    // SAFETY: the callback takes the box.
    g.b.with_raw((), |stream, ()| unsafe {
        raw!(cuLaunchHostFunc(
            stream,
            Some(release),
            Box::into_raw(handles).cast()
        ))
    })?;
    g.b.synchronize()?;
    g.context.flush()?;
    assert_eq!(take_logs(), Vec::<String>::new());
    Ok(())
}

thread_local!(static HELD: RefCell<Option<Box<dyn Send>>> = const { RefCell::new(None) });

#[cuda_test]
fn handles_are_dropped_as_their_thread_ends() -> TestResult {
    let g = gpu()?;
    let (handles, host, calls) = (
        busy_handles(&g, SLOW)?,
        HostStream::new(&g.context)?,
        Calls::default(),
    );
    // SAFETY: `host` outlives the thread.
    let stream = unsafe { Stream::wrap(&g.context, host.0, calls.closure())? };
    std::thread::spawn(move || HELD.set(Some(Box::new((handles, stream)))))
        .join()
        .unwrap();
    g.context.flush()?;
    assert_eq!((calls.count(), take_logs()), (1, vec![]));
    Ok(())
}

#[entry]
fn exit_with_work_in_flight() -> TestResult {
    static LAST: std::sync::Mutex<Option<Box<dyn Send>>> = std::sync::Mutex::new(None);
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> i32;
    }
    extern "C" fn drop_last() {
        drop(LAST.lock().unwrap().take());
        println!("dropped at exit");
    }
    // Registered first, so it runs after the driver's own handlers.
    atexit(drop_last);
    cuda_harness::install()?;
    let g = gpu()?;
    *LAST.lock().unwrap() = Some(Box::new(busy_handles(&g, SLOW)?));
    HELD.set(Some(Box::new(busy_handles(&g, SLOW)?)));
    drop(busy_handles(&g, SLOW)?);
    Ok(())
}

#[cuda_test(not_sanitized)]
fn a_process_exits_cleanly_with_work_and_releases_pending() -> TestResult {
    assert!(output(&mut child(exit_with_work_in_flight))?.contains("dropped at exit"));
    Ok(())
}

#[entry]
fn exit_in_a_download() -> TestResult {
    type Worker = (mpsc::Sender<()>, std::thread::JoinHandle<bool>);
    static WORKER: std::sync::Mutex<Option<Worker>> = std::sync::Mutex::new(None);
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> i32;
    }
    extern "C" fn join() {
        let (go, worker) = WORKER.lock().unwrap().take().unwrap();
        drop(go);
        println!("returned an error: {}", worker.join().unwrap());
    }
    atexit(join);
    cuda_harness::install()?;
    let g = gpu()?;
    g.context.set_staging(&cuda_driver::StagingOptions::off())?;
    let (legacy, x) = (g.context.legacy_stream()?, g.a.zeros::<u32>(4)?);
    let (go, gate) = mpsc::channel::<()>();
    legacy.run_on_host(move || while gate.recv().is_ok() {})?;
    cuda_sim::reset_counts();
    *WORKER.lock().unwrap() = Some((go, std::thread::spawn(move || legacy.download(&x).is_err())));
    while cuda_sim::counts().of("cuMemcpyDtoH") == 0 {
        std::thread::yield_now();
    }
    Ok(())
}

#[cuda_test(simulator)]
fn a_thread_that_is_in_a_copy_at_exit_can_be_joined() -> TestResult {
    assert!(output(&mut child(exit_in_a_download))?.contains("returned an error: true"));
    Ok(())
}

#[cuda_test(own_process, not_sanitized, not_checked)]
fn after_a_fault_calls_and_futures_fail_drops_are_quiet_and_closures_are_released() -> TestResult {
    let g = gpu()?;
    let (memory, released, ran) = (
        HostMemory::new(&g.context, 16)?,
        Calls::default(),
        Calls::default(),
    );
    // SAFETY: the memory outlives the flush.
    let mut wrapped = unsafe {
        DeviceBuffer::<u32>::wrap(Ready::Now(&g.context), memory.0, 4, released.closure())?
    };
    let (handles, mut host, closure) = (
        busy_handles(&g, 0)?,
        PinnedBuffer::<u32>::zeros(&g.context, 4)?,
        ran.clone(),
    );
    drop(pollster::block_on(g.b.download_async(&wrapped))?);
    // A poll by the background thread must not bring the fault on before all this is queued.
    let download = paused(|| {
        // SAFETY: it only faults.
        unsafe { g.k.fault(&g.b, LONG)? };
        g.b.copy(&wrapped, &mut host)?;
        let download = g.b.download_async(&wrapped);
        g.b.run_on_host(move || closure.hit())?;
        g.k.add(&g.b, 1, &mut wrapped).map(|()| download)
    })?;
    let errors = [
        pollster::block_on(g.b.synchronize_async()).unwrap_err(),
        pollster::block_on(download).unwrap_err(),
        host.read().unwrap_err(),
        g.b.synchronize().unwrap_err(),
        g.a.download(&wrapped).unwrap_err(),
        g.k.add(&g.c, 1, &mut wrapped).unwrap_err(),
    ];
    for error in errors {
        assert!(
            error.is_fatal() && !error.is_out_of_memory() && error.to_string().contains("restart"),
            "{error}"
        );
    }
    drop((handles, wrapped, host, memory, g));
    Driver::get()?.flush()?;
    assert_eq!((released.count(), ran.count()), (1, 0));
    expect_fault()
}

#[cfg(unix)]
#[cuda_test(own_process, not_sanitized)]
fn after_a_fork_calls_say_so_and_drops_leak() -> TestResult {
    let g = gpu()?;
    let (handles, host, calls) = (
        busy_handles(&g, 0)?,
        HostStream::new(&g.context)?,
        Calls::default(),
    );
    // SAFETY: `host` outlives the wrap.
    let wrapped = unsafe { Stream::wrap(&g.context, host.0, calls.closure())? };
    g.context.synchronize()?;
    g.context.flush()?;
    // SAFETY: the child makes only our calls, and ends without running exit handlers.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            let errors = [
                g.a.zeros::<u8>(1).err(),
                g.k.spin(&g.a, 0).err(),
                cuda_driver::Context::primary(0).err(),
                g.context.flush().err(),
            ];
            drop((handles, wrapped, g));
            let told = errors.iter().all(|error| {
                error
                    .as_ref()
                    .is_some_and(|error| error.to_string().contains("fork"))
            });
            libc::_exit(if told && calls.count() == 0 { 0 } else { 1 });
        }
        let mut status = -1;
        assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
    }
    assert_eq!(g.a.download(&g.a.upload(&[1u8])?)?, [1]);
    Ok(())
}
