//! Streams, events, contexts, host functions and faults.

use std::sync::mpsc;
use std::time::Duration;

use cuda_sim::{FindingKind, happens_after};
use cuda_sys::*;

use crate::machine::*;

#[test]
fn polling_finishes_work_unless_paused() {
    let m = Machine::new();
    m.spin(m.a, 1);
    let event = record(m.a);
    cuda_sim::pause();
    (0..100).for_each(|_| check!(cuEventQuery(event), CUDA_ERROR_NOT_READY));
    cuda_sim::resume();
    let refusals = (0..100).position(|_| cu!(cuEventQuery(event)) == CUresult::CUDA_SUCCESS);
    assert!(matches!(refusals, Some(1..=3)), "{refusals:?}");
    assert_eq!(cuda_sim::counts().blocking, 0);
}

#[test]
fn deep_queue_runs_its_oldest_work() {
    let m = Machine::new();
    m.spin(m.a, 1);
    cuda_sim::pause();
    (0..2000).for_each(|value| fill(m.b, m.x, value, 1));
    check!(cuStreamQuery(m.a));
    check!(cuStreamQuery(m.b), CUDA_ERROR_NOT_READY);
}

#[test]
fn streams_carry_their_context_but_creation_needs_a_current_one() {
    let m = Machine::new();
    let (stream, spin, event) = (m.a, m.spin, record(m.a));
    on_new_thread(|| {
        assert_eq!(launch(spin, stream, [1, 1, 0], [0]), CUresult::CUDA_SUCCESS);
        let buffer = get!(cuMemAllocAsync(64, stream));
        fill(stream, buffer, 0, 2);
        check!(cuEventRecord(event, stream));
        check!(cuMemFreeAsync(buffer, stream));
        check!(cuStreamSynchronize(stream));
        check!(
            cuEventCreate(&mut CUevent::default(), 0),
            CUDA_ERROR_INVALID_CONTEXT
        );
        check!(
            cuStreamCreate(&mut CUstream::default(), 1),
            CUDA_ERROR_INVALID_CONTEXT
        );
        check!(cuMemAlloc_v2(&mut 0, 64), CUDA_ERROR_INVALID_CONTEXT);
        check!(
            cuStreamSynchronize(CUstream::default()),
            CUDA_ERROR_INVALID_CONTEXT
        );
    });
}

#[test]
fn second_context_shares_only_waits_with_the_first() {
    let m = Machine::new();
    let event = record(m.a);
    let second = get!(cuCtxCreate_v2(0, 0));
    let (foreign, theirs) = (get!(cuStreamCreate(1)), get!(cuEventCreate(2)));
    m.spin(m.a, 0);
    assert_eq!(
        launch(m.spin, foreign, [1, 1, 0], [0]),
        CUresult::CUDA_ERROR_INVALID_HANDLE
    );
    check!(cuEventRecord(theirs, m.a), CUDA_ERROR_INVALID_HANDLE);
    check!(cuStreamWaitEvent(foreign, event, 0));
    check!(cuCtxDestroy_v2(second));
    let current: CUcontext = get!(cuCtxGetCurrent());
    assert_eq!(current, m.context);
}

#[test]
fn destroyed_handle_is_stale_then_reused_and_its_work_survives() {
    let m = Machine::new();
    let (mut first, mut second) = (0, 0);
    check!(cuStreamGetId(m.a, &raw mut first));
    fill(m.a, m.x, 5, 1);
    let event = record(m.a);
    assert!(!blocks(|| check!(cuStreamDestroy_v2(m.a))));
    check!(cuStreamQuery(m.a), CUDA_ERROR_INVALID_HANDLE);
    let reused = get!(cuStreamCreate(1));
    check!(cuStreamGetId(reused, &raw mut second));
    assert!(reused == m.a && first != second);
    check!(cuEventQuery(event), CUDA_ERROR_NOT_READY);
    check!(cuStreamWaitEvent(m.b, event, 0));
    assert_eq!(download(m.b, m.x), [5]);
    assert_eq!(findings(), [FindingKind::StaleHandle]);
}

#[test]
fn legacy_stream_synchronises_with_blocking_streams_only() {
    let m = Machine::new();
    let blocking = get!(cuStreamCreate(0));
    for stream in [blocking, m.a, CUstream::default(), PER_THREAD, m.b] {
        m.spin(stream, 0);
    }
    assert_eq!(cuda_sim::counts().default_stream, 2);
    assert!(happens_after(LEGACY, blocking) && happens_after(PER_THREAD, LEGACY));
    assert!(!happens_after(LEGACY, m.a) && !happens_after(m.b, LEGACY));
}

#[test]
fn per_thread_stream_differs_between_threads() {
    let m = Machine::new();
    let x = m.x;
    fill(PER_THREAD, x, 1, 1);
    m.elsewhere(|| fill(PER_THREAD, x, 2, 1));
    assert_eq!(findings(), [FindingKind::Race]);
}

#[test]
fn virtual_time_overlaps_unordered_work() {
    for (ordered, expected) in [(false, 50.0..70.0), (true, 100.0..140.0)] {
        let m = Machine::new();
        let (start, end) = (get!(cuEventCreate(0)), get!(cuEventCreate(0)));
        check!(cuEventRecord(start, m.a));
        m.spin(m.a, 50);
        if ordered {
            order(m.a, m.b);
        }
        m.spin(m.b, 50);
        order(m.b, m.a);
        check!(cuEventRecord(end, m.a));
        check!(
            cuEventElapsedTime(&mut 0.0, start, end),
            CUDA_ERROR_NOT_READY
        );
        check!(cuEventSynchronize(end));
        let elapsed: f32 = get!(cuEventElapsedTime(start, end));
        assert!(expected.contains(&elapsed), "{elapsed}");
        assert!(expected.contains(&(cuda_sim::virtual_time().as_secs_f32() * 1e3)));
        assert_eq!(happens_after(m.b, m.a), ordered);
    }
}

#[test]
fn unrecorded_event_is_ready_and_untimed_one_has_no_time() {
    let m = Machine::new();
    let (fresh, untimed) = (get!(cuEventCreate(0)), record(m.a));
    check!(cuEventQuery(fresh));
    check!(
        cuEventElapsedTime(&mut 0.0, untimed, untimed),
        CUDA_ERROR_INVALID_HANDLE
    );
}

#[test]
fn host_function_may_query_but_not_queue() {
    let m = Machine::new();
    let (event, other, y) = (record(m.a), m.b, m.y);
    let (send, receive) = mpsc::channel();
    host_function(m.a, move || {
        send.send([cu!(cuEventQuery(event)), cu!(cuMemFreeAsync(y, other))])
            .unwrap();
    });
    check!(cuStreamSynchronize(m.a));
    assert_eq!(
        receive.try_recv(),
        Ok([CUresult::CUDA_SUCCESS, CUresult::CUDA_ERROR_NOT_PERMITTED])
    );
}

#[test]
fn blocked_host_function_holds_up_only_its_stream() {
    let m = Machine::new();
    let ((open, gate), (entered, inside)) = (mpsc::channel(), mpsc::channel());
    let stream = m.a;
    host_function(stream, move || {
        entered.send(()).and(Ok(gate.recv())).unwrap().unwrap()
    });
    fill(stream, m.x, 3, 1);
    std::thread::scope(|scope| {
        scope.spawn(|| check!(cuStreamSynchronize(stream)));
        scope.spawn(|| check!(cuStreamSynchronize(stream)));
        inside.recv().unwrap();
        (0..5).for_each(|_| check!(cuStreamQuery(stream), CUDA_ERROR_NOT_READY));
        fill(m.b, m.y, 4, 1);
        assert_eq!(download(m.b, m.y), [4]);
        open.send(()).unwrap();
    });
    assert_eq!(download(m.b, m.x), [3]);
}

#[test]
fn host_function_runs_although_nobody_synchronises() {
    let m = Machine::new();
    let (send, receive) = mpsc::channel();
    m.spin(m.a, 1);
    host_function(m.a, move || send.send(()).unwrap());
    assert_eq!(receive.recv_timeout(Duration::from_secs(60)), Ok(()));
}

#[test]
fn fault_is_lasting_and_host_functions_behind_it_never_run() {
    unsafe extern "system" fn abort(_: *mut std::ffi::c_void) {
        std::process::abort();
    }
    let m = Machine::new();
    let event = record(m.b);
    m.increment(m.a, 0, 0, 1);
    check!(cuLaunchHostFunc(m.a, Some(abort), std::ptr::null_mut()));
    check!(cuStreamSynchronize(m.a), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_eq!(findings(), [FindingKind::OutOfBounds]);
    check!(cuEventQuery(event), CUDA_ERROR_ILLEGAL_ADDRESS);
    check!(cuMemFree_v2(m.x), CUDA_ERROR_ILLEGAL_ADDRESS);
    check!(cuStreamDestroy_v2(m.b), CUDA_ERROR_ILLEGAL_ADDRESS);
    check!(cuDevicePrimaryCtxRelease_v2(0));
    check!(
        cuDevicePrimaryCtxRetain(&mut CUcontext::default(), 0),
        CUDA_ERROR_ILLEGAL_ADDRESS
    );
    check!(cuMemAlloc_v2(&mut 0, 64), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    assert_eq!(cuda_sim::leaks(), []);
}

#[test]
fn a_full_launch_queue_blocks_its_callers_and_no_other_stream() {
    let m = Machine::with(|config| config.launch_queue = 3);
    let (open, opened) = mpsc::channel::<()>();
    host_function(m.a, move || _ = opened.recv());
    assert!(!blocks(|| (0..2).for_each(|_| m.spin(m.a, 0))));
    let event = record(m.a);
    let blocked = |count| {
        while cuda_sim::counts().blocking < count {
            std::thread::yield_now();
        }
    };
    std::thread::scope(|scope| {
        let m = &m;
        let launch = scope.spawn(|| m.elsewhere(|| m.spin(m.a, 0)));
        blocked(1);
        let query = scope.spawn(|| m.elsewhere(|| cu!(cuStreamQuery(m.a))));
        blocked(2);
        check!(cuEventQuery(event), CUDA_ERROR_NOT_READY);
        check!(cuStreamWaitEvent(m.b, event, 0));
        m.spin(m.b, 0);
        assert!(!launch.is_finished() && !query.is_finished());
        assert_eq!(cuda_sim::counts().blocking, 2);
        drop(open);
    });
}
