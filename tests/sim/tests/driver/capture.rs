//! What a capture allows, as measured on an H100.

use std::ptr::null_mut;

use cuda_sys::*;

use crate::machine::*;

const SUCCESS: CUresult = CUresult::CUDA_SUCCESS;
const UNSUPPORTED: CUresult = CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;

/// Objects made before the capture begins.
#[derive(Clone, Copy)]
struct Earlier {
    event: CUevent,
    pooled: CUdeviceptr,
}

type Probe = fn(&Machine, Earlier) -> CUresult;

/// The status of `probe` during a capture on stream `a`, and whether the capture survived.
fn during(mode: CUstreamCaptureMode, probe: Probe) -> (CUresult, bool) {
    let m = Machine::new();
    let earlier = Earlier {
        pooled: get!(cuMemAllocAsync(64, m.b)),
        event: record(m.b),
    };
    check!(cuStreamSynchronize(m.b));
    check!(cuStreamBeginCapture_v2(m.a, mode));
    fill(m.a, m.x, 0, 1);
    (probe(&m, earlier), end_capture(m.a).is_ok())
}

fn assert_refused_in(modes: &[CUstreamCaptureMode], probes: &[Probe]) {
    for (index, &probe) in probes.iter().enumerate() {
        for mode in [GLOBAL, LOCAL, RELAXED] {
            let expected = if modes.contains(&mode) {
                (UNSUPPORTED, false)
            } else {
                (SUCCESS, true)
            };
            assert_eq!(during(mode, probe), expected, "probe {index} in {mode:?}");
        }
    }
}

#[test]
fn unsafe_calls_on_the_capturing_thread_need_relaxed_mode() {
    assert_refused_in(
        &[GLOBAL, LOCAL],
        &[
            |m, _| cu!(cuMemAllocAsync(&mut 0, 64, m.b)),
            |m, earlier| cu!(cuMemFreeAsync(earlier.pooled, m.b)),
            |m, _| cu!(cuStreamSynchronize(m.b)),
            |_, earlier| cu!(cuEventQuery(earlier.event)),
            |m, _| cu!(cuMemFree_v2(m.y)),
            |_, _| cu!(cuMemHostAlloc(&mut null_mut(), 4096, 0)),
            |m, _| cu!(cuModuleUnload(m.module)),
        ],
    );
}

#[test]
fn unsafe_calls_on_other_threads_break_only_global_captures() {
    assert_refused_in(
        &[GLOBAL],
        &[
            |m @ &Machine { y, .. }, _| m.elsewhere(|| cu!(cuMemFree_v2(y))),
            |m, earlier| m.elsewhere(|| cu!(cuEventQuery(earlier.event))),
        ],
    );
}

#[test]
fn some_calls_break_every_capture() {
    assert_refused_in(
        &[GLOBAL, LOCAL, RELAXED],
        &[
            |m, _| cu!(cuStreamQuery(m.a)),
            |m, _| cu!(cuStreamGetId(m.a, &mut 0)),
            |m, _| m.elsewhere(|| cu!(cuCtxSynchronize())),
        ],
    );
}

#[test]
fn some_calls_break_no_capture() {
    assert_refused_in(
        &[],
        &[
            |m, earlier| cu!(cuStreamWaitEvent(m.a, earlier.event, 1)),
            |m, earlier| cu!(cuStreamWaitEvent(m.b, earlier.event, 0)),
            |_, _| {
                cu!(cuModuleLoadData(
                    &mut CUmodule::default(),
                    PTX.as_ptr().cast()
                ))
            },
            |m, _| cu!(cuMemcpyHtoDAsync_v2(m.x, PTX.as_ptr().cast(), 64, m.a)),
            |m @ &Machine { spin, a, .. }, _| m.elsewhere(|| launch(spin, a, [1, 1, 0], [0])),
            |m, _| launch(m.spin, LEGACY, [1, 1, 0], [0]),
            |m, _| cu!(cuStreamDestroy_v2(m.b)),
            |m, _| {
                let mut mode = RELAXED;
                check!(cuThreadExchangeStreamCaptureMode(&raw mut mode));
                assert_eq!(mode, GLOBAL);
                cu!(cuMemAllocAsync(&mut 0, 64, m.b))
            },
        ],
    );
}

#[test]
fn outside_event_loses_a_capture_and_outside_memory_does_not() {
    for mode in [GLOBAL, LOCAL, RELAXED] {
        let wait = during(mode, |m, earlier| {
            cu!(cuStreamWaitEvent(m.a, earlier.event, 0))
        });
        assert_eq!(wait, (CUresult::CUDA_ERROR_STREAM_CAPTURE_ISOLATION, false));
        let free = during(mode, |m, earlier| cu!(cuMemFreeAsync(earlier.pooled, m.a)));
        assert_eq!(free, (CUresult::CUDA_ERROR_INVALID_VALUE, true));
    }
}

#[test]
fn earlier_mark_stays_usable_and_captured_one_does_not() {
    let m = Machine::new();
    m.spin(m.a, 50);
    let event = record(m.a);
    check!(cuStreamBeginCapture_v2(m.a, RELAXED));
    check!(cuEventQuery(event), CUDA_ERROR_NOT_READY);
    check!(cuEventSynchronize(event));
    check!(cuEventRecord(event, m.a));
    end_capture(m.a).unwrap();
    check!(cuEventQuery(event), CUDA_ERROR_INVALID_VALUE);
    check!(cuStreamWaitEvent(m.b, event, 0), CUDA_ERROR_INVALID_VALUE);
    check!(cuEventRecord(event, m.a));
    check!(cuEventQuery(event));
}

#[test]
fn unjoined_fork_fails_and_frees_both_streams() {
    let m = Machine::new();
    check!(cuStreamBeginCapture_v2(m.a, GLOBAL));
    order(m.a, m.b);
    fill(m.b, m.x, 1, 1);
    assert_eq!(
        end_capture(m.a),
        Err(CUresult::CUDA_ERROR_STREAM_CAPTURE_UNJOINED)
    );
    check!(cuStreamSynchronize(m.a));
    assert_eq!(download(m.b, m.x), [0xdead_beef]);
}

#[test]
fn capturing_a_blocking_stream_disables_the_legacy_stream() {
    let m = Machine::new();
    check!(
        cuStreamBeginCapture_v2(LEGACY, RELAXED),
        CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
    );
    check!(cuStreamBeginCapture_v2(PER_THREAD, RELAXED));
    let mut status = CUstreamCaptureStatus::default();
    check!(
        cuStreamIsCapturing(LEGACY, &raw mut status),
        CUDA_ERROR_STREAM_CAPTURE_IMPLICIT
    );
    fill(PER_THREAD, m.x, 0, 1);
    check!(
        cuMemsetD8Async(m.x, 0, 1, LEGACY),
        CUDA_ERROR_STREAM_CAPTURE_IMPLICIT
    );
    check!(cuStreamIsCapturing(PER_THREAD, &raw mut status));
    assert_eq!(
        status,
        CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_INVALIDATED
    );
    check!(
        cuMemsetD8Async(m.x, 0, 1, PER_THREAD),
        CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
    );
}
