//! What a launch costs the host.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use cuda_driver::Stream;
use cuda_driver::sys::CUcontext;

use super::{Axpy, On, SHORT, wrapped};
use crate::libraries::{Fence, Library, Ours, after_axpy, set_current};
use crate::measure::Target::{Beside, Rate, Within};
use crate::measure::{BARE, Contenders, MARKED, OURS, Row, Sampler, time, verify};
use crate::rig::Rig;

/// The launches in one sample: too few to fill the GPU's queue, after which the host would be timing the GPU.
const BATCH: usize = 100;

const THREADS: usize = 8;

const BLOCKING: &str = "`synchronize`";

pub fn rows() -> Vec<Row> {
    let launches = [
        Row::new(
            "launch-4",
            "Launch, 4 arguments",
            &[Within(1.03, BARE)],
            |rig| each_library!(rig, on_new_stream(four)),
        ),
        Row::new(
            "launch-12",
            "Launch, 12 buffers",
            &[Within(1.06, BARE)],
            |rig| each_library!(rig, on_new_stream(twelve)),
        ),
        Row::new(
            "launch-4-wrapped",
            "Launch on a wrapped stream, 4 arguments",
            &[Within(1.1, BARE), Beside(MARKED)],
            |rig| {
                Ok(vec![
                    (OURS, four(rig, &rig.ours, wrapped(rig, &rig.context)?)?),
                    (BARE, on_new_stream(rig, &rig.bare, four)?),
                    (MARKED, marked(rig)?),
                ])
            },
        ),
        Row::new(
            "launch-12-wrapped",
            "Launch on a wrapped stream, 12 buffers",
            &[Within(1.1, BARE)],
            |rig| {
                Ok(vec![
                    (OURS, twelve(rig, &rig.ours, wrapped(rig, &rig.context)?)?),
                    (BARE, on_new_stream(rig, &rig.bare, twelve)?),
                ])
            },
        ),
        Row::new(
            "launch-batch",
            "Launch on a wrapped stream, in a batch of 32",
            &[Within(1.03, BARE)],
            |rig| {
                Ok(vec![
                    (OURS, batched(rig)?),
                    (BARE, on_new_stream(rig, &rig.bare, four)?),
                ])
            },
        ),
        Row::new(
            "launch-no-context",
            "Launch from a thread with no current context",
            &[Within(1.03, BARE)],
            no_context,
        ),
    ];
    let mut rows = Vec::from(launches);
    for row in &mut rows {
        (row.sets, row.time) = (32, Duration::from_millis(800));
    }
    let threaded = [
        Row::new(
            "launch-threads",
            "Launch from 8 threads that share a buffer",
            &[Rate(0.95, BARE)],
            |rig| each_library!(rig, threads(false)),
        ),
        Row::new(
            "launch-threads-graph",
            "The same, while a graph holds that buffer",
            &[Rate(0.95, BARE)],
            |rig| each_library!(rig, threads(true), cudarc if false),
        ),
    ];
    for mut row in threaded {
        row.sets = 4;
        rows.push(row);
    }
    rows.push(Row::new(
        "await",
        "Launch and await a short kernel",
        &[Within(2.0, BLOCKING), Within(2.0, BARE)],
        awaiting,
    ));
    rows
}

fn on_new_stream<'a, L: Library>(
    rig: &'a Rig,
    library: &'a L,
    sampler: fn(&'a Rig, &'a L, L::Stream) -> Result<Sampler<'a>>,
) -> Result<Sampler<'a>> {
    sampler(rig, library, library.stream()?)
}

fn four<'a, L: Library>(rig: &'a Rig, library: &'a L, stream: L::Stream) -> Result<Sampler<'a>> {
    let mut state = Axpy::on(rig, library, stream)?;
    Ok(Box::new(move |check| {
        let (stream, axpy) = state.parts();
        let each = time(rig.scale(BATCH, 3), || axpy.launch(library, stream))?;
        axpy.finish(rig, library, stream, check).map(|()| each)
    }))
}

fn batched(rig: &Rig) -> Result<Sampler<'_>> {
    let ours = &rig.ours;
    let mut state = Axpy::on(rig, ours, wrapped(rig, &rig.context)?)?;
    Ok(Box::new(move |check| {
        let ((stream, axpy), launches) = (state.parts(), rig.scale(32, 3));
        let batch = time(BATCH / 32, || {
            stream.batch(|stream| (0..launches).try_for_each(|_| axpy.launch(ours, stream)))
        })?;
        axpy.finish(rig, ours, stream, check)?;
        Ok(batch / launches as f64)
    }))
}

/// The least that a launch can cost if another stream must be able to wait for exactly that launch.
fn marked(rig: &Rig) -> Result<Sampler<'_>> {
    let (bare, fence) = (&rig.bare, Fence::new()?);
    let mut state = Axpy::on(rig, bare, bare.stream()?)?;
    Ok(Box::new(move |check| {
        let (stream, axpy) = state.parts();
        let each = time(rig.scale(BATCH, 3), || {
            axpy.launch(bare, stream)
                .and_then(|()| fence.record(bare, stream))
        })?;
        axpy.finish(rig, bare, stream, check).map(|()| each)
    }))
}

fn twelve<'a, L: Library>(rig: &'a Rig, library: &'a L, stream: L::Stream) -> Result<Sampler<'a>> {
    let inputs = || rig.random(11 * SHORT).chunks(SHORT);
    let sum: Vec<_> = (0..SHORT)
        .map(|at| inputs().fold(0, |sum, x| x[at].wrapping_add(sum)))
        .collect();
    let x = inputs()
        .map(|x| library.upload(&stream, x))
        .collect::<Result<Vec<_>>>()?;
    let x: [_; 11] = x
        .try_into()
        .map_err(|_| anyhow!("there must be eleven inputs"))?;
    let held = (x, library.upload(&stream, &[0; SHORT])?);
    let (mut state, batch, mut launches) = (On { held, stream }, rig.scale(BATCH, 3), 0);
    Ok(Box::new(move |check| {
        let (stream, (x, y)) = state.parts();
        let each = time(batch, || library.add_eleven(stream, x, y))?;
        launches += batch;
        library.synchronize(stream)?;
        if check {
            verify(
                &library.download(stream, y)?,
                &after_axpy(launches, 1, &sum),
            )?;
        }
        Ok(each)
    }))
}

/// The bare call has the context current.
fn no_context(rig: &Rig) -> Result<Contenders<'_>> {
    let mut sampler = on_new_stream(rig, &rig.ours, four)?;
    let ours = move |check| {
        let each = set_current(CUcontext::default()).and_then(|()| sampler(check));
        set_current(rig.context.as_raw()).and(each)
    };
    Ok(vec![
        (OURS, Box::new(ours)),
        (BARE, on_new_stream(rig, &rig.bare, four)?),
    ])
}

/// The time from the first launch until all have finished, for each launch.
fn threads<'a, L: Library>(rig: &'a Rig, library: &'a L, is_held: bool) -> Result<Sampler<'a>> {
    let lane = || {
        let stream = library.stream()?;
        Ok(On {
            held: library.upload(&stream, &[0; SHORT])?,
            stream,
        })
    };
    let mut lanes = std::iter::repeat_with(lane)
        .take(THREADS)
        .collect::<Result<Vec<_>>>()?;
    let mut shared = Axpy::on(rig, library, library.stream()?)?;
    let (stream, axpy) = shared.parts();
    let graph = is_held.then(|| library.capture(stream, || axpy.launch(library, stream)));
    let mut shared = On {
        held: graph.transpose()?,
        stream: shared,
    };
    let (context, batch, mut launches) = (rig.context.as_raw(), rig.scale(1000, 3), 0);
    Ok(Box::new(move |check| {
        let (x, gate) = (&shared.parts().0.held.x, std::sync::Barrier::new(THREADS));
        let work = |lane: &mut On<_, _>| {
            let (bound, (stream, y)) = (set_current(context), lane.parts());
            // A thread's first calls set it up in the driver and the allocator.
            let bound = bound
                .and_then(|()| library.axpy(stream, 0, x, y))
                .and_then(|()| library.synchronize(stream));
            gate.wait();
            let start = Instant::now();
            bound.and_then(|()| (0..batch).try_for_each(|_| library.axpy(stream, 7, x, y)))?;
            library
                .synchronize(stream)
                .map(|()| (start, Instant::now()))
        };
        let spans = std::thread::scope(|scope| {
            let running: Vec<_> = lanes
                .iter_mut()
                .map(|lane| scope.spawn(|| work(lane)))
                .collect();
            let spans = running
                .into_iter()
                .map(|thread| thread.join().map_err(|_| anyhow!("a thread panicked"))?);
            spans.collect::<Result<Vec<_>>>()
        })?;
        launches += batch;
        for lane in lanes.iter().filter(|_| check) {
            verify(
                &library.download(&lane.stream, &lane.held)?,
                &after_axpy(launches, 7, rig.random(SHORT)),
            )?;
        }
        let (start, end) = spans
            .iter()
            .fold(spans[0], |all, span| (all.0.min(span.0), all.1.max(span.1)));
        Ok((end - start).as_secs_f64() * 1e9 / (THREADS * batch) as f64)
    }))
}

fn awaiting(rig: &Rig) -> Result<Contenders<'_>> {
    let mut all = each_library!(rig, round_trip(Library::synchronize))?;
    all[0].0 = BLOCKING;
    let await_stream =
        |_: &Ours, stream: &Stream| Ok(pollster::block_on(stream.synchronize_async())?);
    all.push((OURS, round_trip(rig, &rig.ours, await_stream)?));
    Ok(all)
}

fn round_trip<'a, L: Library>(
    rig: &'a Rig,
    library: &'a L,
    wait: fn(&L, &L::Stream) -> Result<()>,
) -> Result<Sampler<'a>> {
    let mut state = Axpy::on(rig, library, library.stream()?)?;
    Ok(Box::new(move |check| {
        let (stream, axpy) = state.parts();
        let each = time(rig.scale(20, 2), || {
            axpy.launch(library, stream)
                .and_then(|()| wait(library, stream))
        })?;
        axpy.finish(rig, library, stream, check).map(|()| each)
    }))
}
