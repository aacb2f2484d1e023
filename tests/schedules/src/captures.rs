//! Captures that begin and end while other threads work.

use cuda_driver::ErrorKind::{Capture, InUse};
use cuda_driver::sys::{CUgraph, CUresult, CUstreamCaptureMode};
use cuda_driver::{CaptureOptions, Driver, Stream};

use crate::explore::{Gpu, assert_one_of, choose, explore, race, unless};

fn options() -> CaptureOptions {
    CaptureOptions::new().parallel(choose(2) == 0)
}

#[test]
fn another_threads_launch_runs_or_is_refused_and_is_never_captured() {
    explore(|Gpu { a, b, k, .. }| {
        let (mut x, mut y, mut graph, mut launches) = (a.zeros(2)?, a.zeros(2)?, None, 0);
        let fork = |stream: &Stream| b.wait_stream(stream).and_then(|()| k.add(b, 1, &mut x));
        race!({ graph = Some(a.capture_with(&options(), fork)?.0) }, {
            for stream in [a, b, a] {
                launches += u32::from(unless(Capture, k.add(stream, 1, &mut y))?.is_some());
            }
        });
        graph.unwrap().launch(a)?;
        assert_eq!([a.download(&x)?, a.download(&y)?], [[1; 2], [launches; 2]]);
        Ok(())
    });
}

#[test]
fn a_hand_off_and_a_drop_from_a_capturing_stream_leave_the_capture_alone() {
    explore(
        |Gpu {
             context, a, b, k, ..
         }| {
            let (mut x, mut y, mut z, mut graph) = (a.zeros(2)?, a.zeros(2)?, a.zeros(2)?, None);
            k.add(a, 1, &mut y).and(k.add(a, 1, &mut z))?;
            race!(
                { graph = Some(a.capture_with(&options(), |a| k.add(a, 1, &mut x))?.0) },
                { k.add(b, 1, &mut y)? },
                {
                    drop(z);
                    context.trim()?;
                },
            );
            let graph = graph.unwrap();
            assert_eq!(graph.node_count()?, 1);
            graph.launch(b)?;
            assert_eq!([a.download(&x)?, a.download(&y)?], [[1; 2], [2; 2]]);
            Ok(())
        },
    );
}

#[test]
fn a_capture_does_not_begin_in_the_middle_of_another_threads_call() {
    explore(|Gpu { a, k, .. }| {
        let (mut x, mut y) = (a.zeros(2)?, a.upload(&[7u32, 7])?);
        let set = Driver::get()?.as_raw().cuMemsetD32Async()?;
        race!(
            {
                if let Some((graph, ())) = unless(InUse, a.capture(|a| k.add(a, 1, &mut x)))? {
                    assert_eq!(graph.node_count()?, 1);
                }
            },
            {
                // SAFETY: the buffer has two elements, and the work is on the stream that we were given.
                let raw_call =
                    a.with_raw(&mut y, |stream, y| unsafe { set(y as u64, 7, 2, stream) });
                unless(Capture, raw_call)?;
                if let Some(elements) = unless(Capture, a.download(&y))? {
                    assert_eq!(elements, [7; 2]);
                }
                unless(Capture, a.upload(&[1u32, 2]))?;
                unless(Capture, a.synchronize())?;
                unless(Capture, a.query())?;
            },
        );
        Ok(())
    });
}

#[test]
fn a_buffer_is_captured_and_replayed_while_another_thread_reads_it() {
    explore(|Gpu { a, b, c, k, .. }| {
        let (mut x, mut y, mut z) = (b.zeros(2)?, a.zeros(2)?, b.zeros(2)?);
        k.add(b, 1, &mut x)?;
        race!(
            {
                a.capture_with(&options(), |a| k.sum(a, &x, &x, &mut y))?
                    .0
                    .launch(c)?
            },
            { k.sum(b, &x, &x, &mut z).and(k.sum(b, &x, &x, &mut z))? }
        );
        k.add(a, 1, &mut x)?;
        assert_eq!([a.download(&y)?, a.download(&z)?], [[2; 2]; 2]);
        Ok(())
    });
}

#[test]
fn a_replay_is_ordered_or_refused_while_another_thread_captures_its_buffer() {
    explore(|Gpu { a, b, k, .. }| {
        let (mut x, mut y, mut replays) = (a.zeros(2)?, a.zeros(2)?, 0);
        let (writer, ()) = a.capture(|a| k.add(a, 1, &mut x))?;
        race!(
            {
                a.capture_with(&options(), |a| k.sum(a, &x, &x, &mut y))?
                    .0
                    .launch(a)?
            },
            {
                for _ in 0..2 {
                    replays += u32::from(unless(Capture, writer.launch(b))?.is_some());
                }
            }
        );
        assert_eq!(a.download(&x)?, [replays; 2]);
        assert_one_of(&a.download(&y)?, &[0, 2, 4]);
        Ok(())
    });
}

#[test]
fn two_threads_capture_and_replay_with_one_arena() {
    explore(
        |Gpu {
             context, a, b, k, ..
         }| {
            let options = options().arena(&context.create_arena());
            let run = |stream: &Stream, value: u32| {
                let body = |stream: &Stream| {
                    let (input, mut output) = (stream.upload(&[value; 2])?, stream.uninit(2)?);
                    k.sum(stream, &input, &input, &mut output).map(|()| output)
                };
                if let Some((graph, output)) = unless(InUse, stream.capture_with(&options, body))? {
                    graph.launch(stream).and(graph.launch(stream))?;
                    assert_eq!(stream.download(&output)?, [2 * value; 2]);
                }
                cuda_driver::Result::<()>::Ok(())
            };
            race!({ run(a, 1).and(run(a, 2))? }, { run(b, 3).and(run(b, 4))? });
            Ok(())
        },
    );
}

#[test]
fn a_wait_for_an_event_of_the_hosts_capture_hides_no_raw_call() {
    explore(|g| {
        let (api, event) = (Driver::get()?.as_raw(), g.context.create_event()?);
        let (begin, end) = (api.cuStreamBeginCapture_v2()?, api.cuStreamEndCapture()?);
        let (record, destroy) = (api.cuEventRecord()?, api.cuGraphDestroy()?);
        let (set, host, mut x) = (api.cuMemsetD32Async()?, g.a.as_raw(), g.b.zeros::<u32>(2)?);
        let captured = event.as_raw();
        let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: both handles are alive, and the capture is ended below.
        let began = g
            .context
            .with_current(|| unsafe { [begin(host, mode), record(captured, host)] })?;
        race!({ unless(Capture, g.b.wait_event(&event))? }, {
            // SAFETY: the buffer has two elements, and the work is on the stream that we were given.
            g.b.with_raw(&mut x, |stream, x| unsafe { set(x as u64, 7, 2, stream) })?
        });
        if g.b.is_capturing()? {
            g.a.wait_stream(&g.b)?;
        }
        let mut graph = CUgraph::default();
        // SAFETY: the capture is this thread's, and so is its graph.
        let ended = g
            .context
            .with_current(|| unsafe { [end(host, &mut graph), destroy(graph)] })?;
        assert_eq!([began, ended], [[CUresult::CUDA_SUCCESS; 2]; 2]);
        assert_one_of(&g.c.download(&x)?, &[0, 7]);
        Ok(())
    });
}

#[test]
fn two_forks_of_the_hosts_capture_meet_the_library_at_once() {
    explore(|g| {
        let (api, event) = (Driver::get()?.as_raw(), g.context.create_event()?);
        let (begin, end) = (api.cuStreamBeginCapture_v2()?, api.cuStreamEndCapture()?);
        let (record, wait) = (api.cuEventRecord()?, api.cuStreamWaitEvent()?);
        let (instantiate, launch) = (api.cuGraphInstantiateWithFlags()?, api.cuGraphLaunch()?);
        let (destroy, destroy_exec) = (api.cuGraphDestroy()?, api.cuGraphExecDestroy()?);
        let (mut x, mut y) = (g.a.zeros::<u32>(2)?, g.b.zeros::<u32>(2)?);
        let (origin, fork, event) = (g.a.as_raw(), g.b.as_raw(), event.as_raw());
        let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the handles are alive, and the capture is ended below.
        let forked = g.context.with_current(|| unsafe {
            [
                begin(origin, mode),
                record(event, origin),
                wait(fork, event, 0),
            ]
        })?;
        race!({ g.k.add(&g.a, 1, &mut x)? }, { g.k.add(&g.b, 2, &mut y)? });
        g.a.wait_stream(&g.b)?;
        let (mut graph, mut exec) = Default::default();
        // SAFETY: the capture is this thread's, and so is its graph.
        let ended = g.context.with_current(|| unsafe {
            [
                end(origin, &mut graph),
                instantiate(&mut exec, graph, 0),
                destroy(graph),
            ]
        })?;
        // SAFETY: the graph uses these two buffers, and the driver lets its replay finish.
        let replayed = g.c.with_raw((&mut x, &mut y), |stream, _| unsafe {
            [launch(exec, stream), destroy_exec(exec)]
        })?;
        assert_eq!(
            [&forked[..], &ended, &replayed].concat(),
            [CUresult::CUDA_SUCCESS; 8]
        );
        assert_eq!([g.a.download(&x)?, g.a.download(&y)?], [[1; 2], [2; 2]]);
        Ok(())
    });
}
