//! Other libraries' handles: taking turns, being kept, and being released.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use cuda_driver::sys::CUstream;
use cuda_driver::{Context, Error, ErrorKind, Handle, PinnedBuffer, Result};
use cuda_harness::{TestResult, cuda_test, sys};
use cuda_libraries::mock::{Counter, Mock};

use crate::common::{assert_error, assert_refused, check};
use crate::functions::set_up;

/// A handle whose release synchronises the device, as cuBLAS's does, and then counts.
fn wrapped(mock: &Mock, releases: &Arc<AtomicUsize>) -> Result<Handle<Counter>> {
    let (destroyer, releases) = (mock.clone(), Arc::clone(releases));
    // SAFETY: the handle is new, and any thread may use it.
    unsafe {
        let release = move |raw: Counter| {
            check(sys().cuCtxSynchronize().unwrap()());
            destroyer.destroy(raw.0).unwrap();
            releases.fetch_add(1, SeqCst);
        };
        Ok(Handle::wrap(mock.context(), mock.create()?, release))
    }
}

fn bound(mock: &Mock, releases: &Arc<AtomicUsize>) -> Result<Handle<Counter>> {
    let binder = mock.clone();
    // SAFETY: the mock then works on that stream, and in that workspace.
    unsafe {
        wrapped(mock, releases)?.bind(4, move |raw, to| {
            binder.bind(raw.0, to.stream.0.cast(), to.workspace as _)
        })
    }
}

#[cuda_test]
fn calls_with_one_handle_take_turns_and_it_is_released_after_the_last() -> TestResult {
    let ((gpu, mock), releases) = (set_up()?, Arc::default());
    let (mut handle, third) = (bound(&mock, &releases)?, gpu.context.create_stream()?);
    let (one, two) = (gpu.late(&gpu.ours, &[1])?, gpu.hosts.upload(&[2])?);
    let (mut a, mut b) = (gpu.ours.zeros(1)?, gpu.hosts.zeros(1)?);
    mock.relay(&gpu.ours, &mut handle, &one, &mut a)?;
    mock.relay(&gpu.hosts, &mut handle, &two, &mut b)?;
    drop(handle);
    assert_eq!([third.download(&b)?, third.download(&a)?], [[2], [1]]);
    gpu.context.flush()?;
    assert_eq!(releases.load(SeqCst), 1);
    Ok(())
}

#[cuda_test]
fn a_graph_keeps_the_handle_and_its_workspace() -> TestResult {
    let ((gpu, mock), releases) = (set_up()?, Arc::default());
    let (mut handle, x, mut y) = (
        bound(&mock, &releases)?,
        gpu.ours.upload(&[6])?,
        gpu.ours.zeros(1)?,
    );
    let (graph, ()) = gpu
        .ours
        .capture(|stream| mock.relay(stream, &mut handle, &x, &mut y))?;
    drop(handle);
    gpu.context.trim()?;
    let newer = gpu.ours.upload(&[9_u32])?;
    graph.launch(&gpu.hosts)?;
    assert_eq!(
        [gpu.ours.download(&y)?, gpu.ours.download(&newer)?],
        [[6], [9]]
    );
    assert_eq!(releases.load(SeqCst), 0);
    drop(graph);
    gpu.context.flush()?;
    assert_eq!(releases.load(SeqCst), 1);
    Ok(())
}

#[cuda_test]
fn a_release_waits_for_the_end_of_our_capture() -> TestResult {
    let ((gpu, mock), releases) = (set_up()?, Arc::default());
    let (handle, mut x) = (bound(&mock, &releases)?, gpu.ours.zeros(1)?);
    let (graph, ()) = gpu.ours.capture(|stream| {
        drop(handle);
        gpu.context.flush()?;
        assert_eq!(releases.load(SeqCst), 0);
        mock.fill(stream, 3, &mut x)
    })?;
    graph.launch(&gpu.ours)?;
    gpu.context.flush()?;
    assert_eq!((gpu.ours.download(&x)?[0], releases.load(SeqCst)), (3, 1));
    Ok(())
}

#[cuda_test]
fn a_capture_waits_for_a_release_that_has_begun() -> TestResult {
    let ((gpu, mock), (began, has_begun)) = (set_up()?, mpsc::channel());
    let release = move |_| {
        began.send(()).unwrap();
        std::thread::sleep(Duration::from_millis(50));
        // SAFETY: it takes no arguments.
        check(unsafe { sys().cuCtxSynchronize().unwrap()() });
    };
    let mut x = gpu.ours.zeros(1)?;
    // SAFETY: no call is made with it.
    drop(unsafe { Handle::wrap(&gpu.context, 0, release) });
    has_begun.recv()?;
    let (graph, ()) = gpu.ours.capture(|stream| {
        std::thread::sleep(Duration::from_millis(100));
        mock.fill(stream, 3, &mut x)
    })?;
    graph.launch(&gpu.ours)?;
    assert_eq!(gpu.ours.download(&x)?, [3]);
    Ok(())
}

extern "C" fn nothing(_: CUstream) -> i32 {
    0
}

#[cuda_test]
fn a_call_that_could_not_be_ordered_is_refused() -> TestResult {
    let ((gpu, mock), releases) = (set_up()?, Arc::default());
    let (x, mut y) = (gpu.ours.zeros(1)?, gpu.ours.zeros(1)?);
    let unbound = mock.relay(&gpu.ours, &mut wrapped(&mock, &releases)?, &x, &mut y);
    assert_refused(unbound, &["not given the stream", "Handle::bind"]);
    // SAFETY: the callback does nothing.
    let shared = unsafe { mock.call_back(&gpu.ours, &bound(&mock, &releases)?, nothing) };
    assert_refused(shared, &["`counter`", "&mut Handle"]);
    Ok(gpu.context.flush()?)
}

#[cuda_test(two_devices)]
fn a_handle_of_another_context_is_refused() -> TestResult {
    let ((gpu, mock), releases) = (set_up()?, Arc::default());
    let mut handle = bound(&Mock::load(&Context::primary(1)?)?, &releases)?;
    let (x, mut y) = (gpu.ours.zeros(1)?, gpu.ours.zeros(1)?);
    assert_refused(
        mock.relay(&gpu.ours, &mut handle, &x, &mut y),
        &["`counter` belongs to", "device: 1", "device: 0"],
    );
    Ok(())
}

/// Whether the other rank has done its part.
static HAS_COME: AtomicBool = AtomicBool::new(false);

/// Work that waits for that. It gives up in the end, so that a test fails and does not hang.
extern "C" fn collective(stream: CUstream) -> i32 {
    unsafe extern "system" fn wait(_: *mut c_void) {
        let start = Instant::now();
        while !HAS_COME.load(SeqCst) && start.elapsed() < Duration::from_secs(3) {
            std::thread::sleep(Duration::from_millis(1));
        }
        HAS_COME.store(true, SeqCst);
    }
    // SAFETY: the stream is alive.
    unsafe { sys().cuLaunchHostFunc().unwrap()(stream, Some(wait), std::ptr::null_mut()).0 as i32 }
}

#[cuda_test(not_sanitized)]
fn no_wait_for_earlier_work_lies_behind_a_collective() -> TestResult {
    let ((gpu, mock), releases) = (set_up()?, Arc::default());
    let handle = wrapped(&mock, &releases)?.collective(|_| Ok(()), || ())?;
    // SAFETY: the callback queues its work on the stream.
    let call = |stream: &_| unsafe { mock.call_back(stream, &handle, collective) };
    let (graph, ()) = gpu.ours.capture(call)?;
    for (is_replayed, is_ours) in [(false, true), (true, true), (false, false), (true, false)] {
        let rank = if is_ours {
            gpu.context.create_stream()?
        } else {
            gpu.hosts.clone()
        };
        let (mut x, mut y) = (rank.zeros(1)?, rank.zeros(1)?);
        gpu.ours.download(&y)?;
        HAS_COME.store(false, SeqCst);
        gpu.kernels.add(&rank, 1, &mut y)?;
        gpu.kernels.add(&rank, 1, &mut x)?;
        if is_replayed {
            graph.launch(&rank)
        } else {
            call(&rank)
        }?;
        // More than the marks that a stream keeps.
        (0..300).try_for_each(|_| gpu.kernels.add(&rank, 1, &mut y))?;
        assert_eq!(gpu.ours.download(&x)?, [1]);
        assert!(
            !HAS_COME.swap(true, SeqCst),
            "the other rank waited for the collective"
        );
        rank.synchronize()?;
    }
    drop((graph, handle));
    Ok(gpu.context.flush()?)
}

#[cuda_test(not_sanitized)]
fn work_that_was_stopped_fails_every_wait_until_its_handle_is_dropped() -> TestResult {
    let ((gpu, mock), releases) = (set_up()?, Arc::default());
    let check = |waiting: Option<Duration>| match waiting {
        Some(waited) if waited.as_millis() > 100 => {
            Err(Error::new(ErrorKind::Library, "nobody came"))
        }
        _ => Ok(()),
    };
    let handle = wrapped(&mock, &releases)?.collective(check, || HAS_COME.store(true, SeqCst))?;
    // SAFETY: the callback queues its work on the stream.
    let call = |stream: &_| unsafe { mock.call_back(stream, &handle, collective) };
    let (x, mut host) = (
        gpu.hosts.zeros::<u32>(1)?,
        PinnedBuffer::zeros(&gpu.context, 1)?,
    );
    let ((graph, ()), event) = (gpu.ours.capture(call)?, gpu.context.create_event()?);
    HAS_COME.store(false, SeqCst);
    graph.launch(&gpu.hosts)?;
    gpu.hosts.copy(&x, &mut host)?;
    gpu.hosts.record(&event)?;
    let waits = [
        gpu.hosts.download(&x).map(drop),
        pollster::block_on(gpu.hosts.download_async(&x)).map(drop),
        pollster::block_on(gpu.hosts.synchronize_async()),
        gpu.hosts.synchronize(),
        gpu.hosts.query().map(drop),
        gpu.context.synchronize(),
        event.synchronize(),
        host.read().map(drop),
        graph.launch(&gpu.ours),
        call(&gpu.ours),
    ];
    for wait in waits {
        assert_error(
            wait,
            ErrorKind::Library,
            &["nobody came", "drop the handle"],
        );
    }
    drop((graph, handle));
    assert_eq!(gpu.hosts.download(&x)?, [0]);
    gpu.context.flush()?;
    assert_eq!(releases.load(SeqCst), 1);
    Ok(())
}

#[cuda_test(not_sanitized)]
fn a_failure_after_the_drop_is_reported_once() -> TestResult {
    let ((gpu, mock), releases) = (set_up()?, Arc::default());
    let check = |waiting: Option<_>| {
        waiting.map_or(Ok(()), |_| {
            Err(Error::new(ErrorKind::Library, "nobody came"))
        })
    };
    let handle = wrapped(&mock, &releases)?.collective(check, || HAS_COME.store(true, SeqCst))?;
    HAS_COME.store(false, SeqCst);
    // SAFETY: the callback queues its work on the stream.
    unsafe { mock.call_back(&gpu.ours, &handle, collective) }?;
    drop(handle);
    assert_error(gpu.ours.synchronize(), ErrorKind::Library, &["nobody came"]);
    gpu.ours.synchronize()?;
    Ok(gpu.context.flush()?)
}

#[cuda_test(two_devices)]
fn stopped_work_fails_the_waits_of_a_device_that_copied_its_results() -> TestResult {
    let ((gpu, mock), releases) = (set_up()?, Arc::default());
    let other = Context::primary(1)?.create_stream()?;
    let (x, mut y) = (gpu.ours.zeros::<u32>(1)?, other.zeros::<u32>(1)?);
    let check = |_| Err(Error::new(ErrorKind::Library, "nobody came"));
    let handle = wrapped(&mock, &releases)?.collective(check, || HAS_COME.store(true, SeqCst))?;
    while !HAS_COME.load(SeqCst) {
        std::thread::yield_now();
    }
    other.download(&y)?;
    other.copy(&x, &mut y)?;
    assert_error(other.download(&y), ErrorKind::Library, &["nobody came"]);
    drop(handle);
    other.download(&y)?;
    Ok(gpu.context.flush()?)
}

#[cuda_test(simulator)]
fn the_releases_of_collectives_do_not_wait_for_each_other() -> TestResult {
    let (context, both) = (Context::primary(0)?, Arc::new(std::sync::Barrier::new(2)));
    for _ in 0..2 {
        let both = Arc::clone(&both);
        // SAFETY: a number is a handle of any context.
        let handle = unsafe { Handle::wrap(&context, 0, move |_| _ = both.wait()) };
        drop(handle.collective(|_| Ok(()), || ())?);
    }
    context.flush()?;
    assert_eq!(Arc::strong_count(&both), 1);
    Ok(())
}

#[cuda_test(simulator)]
fn a_flush_does_not_wait_for_a_stop_that_is_stuck() -> TestResult {
    let (context, (released, release)) = (Context::primary(0)?, std::sync::mpsc::channel());
    let both = Arc::new(std::sync::Barrier::new(2));
    let (check, theirs) = (
        |_| Err(Error::new(ErrorKind::Library, "nobody came")),
        Arc::clone(&both),
    );
    // SAFETY: a number is a handle of any context.
    let handle = unsafe { Handle::wrap(&context, 7, move |raw| released.send(raw).unwrap()) };
    let handle = handle.collective(check, move || _ = [theirs.wait(), theirs.wait()])?;
    both.wait();
    drop(handle);
    context.flush()?;
    assert!(release.try_recv().is_err());
    both.wait();
    assert_eq!(release.recv()?, 7);
    Ok(context.flush()?)
}
