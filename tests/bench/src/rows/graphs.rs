//! What a replay costs the host, and what a parallel capture gains.

use anyhow::Result;
use cuda_driver::{CaptureOptions, Stream};

use super::{Axpy, On, SHORT};
use crate::libraries::{Library, after_axpy, after_step};
use crate::measure::Target::{Rate, Within};
use crate::measure::{BARE, Contenders, OURS, Row, Sampler, UNTRACKED, time, verify};
use crate::rig::Rig;

const SERIAL: &str = "`capture`";
const NO_GRAPHS: &str = "with no graphs";

const CHAINS: usize = 8;
const STEPS: usize = 16;
const LAYERS: usize = 30;

pub fn rows() -> Vec<Row> {
    let replay_row = |buffers: usize| {
        let title = format!("Replay a graph that holds {buffers} buffers");
        let target = Within(1.5, BARE);
        Row::new(format!("replay-{buffers}"), title, &[target], move |rig| {
            replays(rig, buffers)
        })
    };
    let title = "Replay a graph that holds 1000 views of two buffers";
    let views = Row::new("replay-views", title, &[Within(1.5, BARE)], |rig| {
        Ok(vec![
            (OURS, replay_views(rig, 1000)?),
            (BARE, replay(rig, &rig.bare, 1000)?),
        ])
    });
    let title = "Replay 8 chains of 16 kernels of 10 µs from `capture_parallel`";
    let parallel = Row::new("capture-parallel", title, &[Rate(6.0, SERIAL)], |rig| {
        Ok(vec![
            (OURS, chains(rig, true)?),
            (SERIAL, chains(rig, false)?),
        ])
    });
    let layers_row = |name, title, branches, most| {
        Row::new(name, title, &[Within(most, SERIAL)], move |rig| {
            Ok(vec![
                (OURS, layers(rig, true, branches)?),
                (SERIAL, layers(rig, false, branches)?),
            ])
        })
    };
    let title = "Launch on a buffer that 10,000 of a host's graphs use, from two streams in turn";
    let in_graphs = Row::new("in-graphs", title, &[Within(1.1, NO_GRAPHS)], |rig| {
        Ok(vec![
            (OURS, in_graphs(rig, rig.scale(10_000, 3))?),
            (NO_GRAPHS, in_graphs(rig, 0)?),
        ])
    });
    vec![
        replay_row(4),
        replay_row(1000).set_up_once(),
        views.set_up_once(),
        parallel,
        layers_row(
            "parallel-chain",
            "Replay 30 residual layers with no branches from `capture_parallel`",
            1,
            1.02,
        ),
        layers_row(
            "parallel-step",
            "The same with three branches in each layer",
            3,
            0.9,
        ),
        in_graphs.set_up_once(),
    ]
}

/// cudarc cannot capture with its tracking on.
fn replays(rig: &Rig, buffers: usize) -> Result<Contenders<'_>> {
    let mut all = vec![
        (OURS, replay(rig, &rig.ours, buffers)?),
        (BARE, replay(rig, &rig.bare, buffers)?),
    ];
    if let Some([_, untracked]) = &rig.cudarc {
        all.push((UNTRACKED, replay(rig, untracked, buffers)?));
    }
    Ok(all)
}

/// The graph has a launch for every two buffers.
fn replay<'a, L: Library>(rig: &'a Rig, library: &'a L, buffers: usize) -> Result<Sampler<'a>> {
    let stream = library.stream()?;
    let pairs = (0..buffers / 2).map(|_| Axpy::new(rig, library, &stream));
    let mut pairs = pairs.collect::<Result<Vec<_>>>()?;
    let graph = library.capture(&stream, || {
        pairs
            .iter_mut()
            .try_for_each(|pair| pair.launch(library, &stream))
    })?;
    let mut state = On {
        held: (graph, pairs),
        stream,
    };
    let (batch, mut replays) = (rig.scale((200 / buffers).max(4), 1), 0);
    Ok(Box::new(move |check| {
        let (stream, (graph, pairs)) = state.parts();
        let each = time(batch, || library.replay(stream, graph))?;
        replays += batch;
        library.synchronize(stream)?;
        for pair in pairs.iter_mut().filter(|_| check) {
            pair.launches = replays;
            pair.finish(rig, library, stream, true)?;
        }
        Ok(each)
    }))
}

/// The same launches on views, with gaps between them so that no two count as one.
fn replay_views(rig: &Rig, views: usize) -> Result<Sampler<'_>> {
    let (ours, len) = (&rig.ours, views * SHORT);
    let stream = ours.stream()?;
    let (x, mut y) = (stream.upload(rig.random(len))?, stream.zeros::<u32>(len)?);
    let ranges = move || {
        (0..len)
            .step_by(2 * SHORT)
            .map(|start| start..start + SHORT)
    };
    let graph = ours.capture(&stream, || {
        ranges().try_for_each(|range| {
            Ok(ours
                .kernels
                .axpy(&stream, 3, &x.slice(range.clone()), &mut y.slice_mut(range))?)
        })
    })?;
    let (batch, mut replays) = (rig.scale(4, 1), 0);
    Ok(Box::new(move |check| {
        let each = time(batch, || ours.replay(&stream, &graph))?;
        replays += batch;
        ours.synchronize(&stream)?;
        for range in ranges().filter(|_| check) {
            let expected = after_axpy(replays, 3, &rig.random(len)[range.clone()]);
            verify(&stream.download(&y.slice(range))?, &expected)?;
        }
        Ok(each)
    }))
}

/// Independent chains, written for one stream with a temporary at each step. Timed until the replay has finished.
fn chains(rig: &Rig, parallel: bool) -> Result<Sampler<'_>> {
    let (ours, nanoseconds) = (&rig.ours, rig.scale(10_000, 100) as u32);
    let (stream, data) = (ours.stream()?, rig.random(CHAINS * SHORT));
    let inputs = data
        .chunks(SHORT)
        .map(|x| ours.upload(&stream, x))
        .collect::<Result<Vec<_>>>()?;
    let (graph, outputs) =
        stream.capture_with(&CaptureOptions::new().parallel(parallel), |stream| {
            let step = |x: &_| {
                let mut y = ours.allocate(stream, SHORT)?;
                ours.step(stream, nanoseconds, x, &mut y).map(|()| y)
            };
            let chain = |input| (1..STEPS).try_fold(step(input)?, |x, _| step(&x));
            inputs.iter().map(chain).collect::<Result<Vec<_>>>()
        })?;
    let expected = (0..STEPS).fold(data.to_vec(), |x, _| after_step(&x));
    Ok(Box::new(move |check| {
        let whole = time(1, || {
            ours.replay(&stream, &graph)
                .and_then(|()| ours.synchronize(&stream))
        })?;
        for (output, expected) in outputs.iter().zip(expected.chunks(SHORT)).filter(|_| check) {
            verify(&stream.download(output)?, expected)?;
        }
        Ok(whole)
    }))
}

/// Layers that fork into `branches`, add those up and add their input, with a temporary for each result, as a
/// transformer's unfused step does. Timed until the replay has finished.
fn layers(rig: &Rig, parallel: bool, branches: u32) -> Result<Sampler<'_>> {
    let (ours, nanoseconds) = (&rig.ours, rig.scale(3_000, 100) as u32);
    let (stream, data) = (ours.stream()?, rig.random(SHORT));
    let input = ours.upload(&stream, data)?;
    let (graph, output) =
        stream.capture_with(&CaptureOptions::new().parallel(parallel), |stream| {
            let step = |x: &_| {
                let mut y = ours.allocate(stream, SHORT)?;
                ours.step(stream, nanoseconds, x, &mut y).map(|()| y)
            };
            (0..LAYERS).try_fold(step(&input)?, |x, _| {
                let normed = step(&x)?;
                let mut sum = step(&normed)?;
                for _ in 1..branches {
                    ours.axpy(stream, 1, &step(&normed)?, &mut sum)?;
                }
                let mut next = step(&sum)?;
                ours.axpy(stream, 1, &x, &mut next).map(|()| next)
            })
        })?;
    let expected = (0..LAYERS).fold(after_step(data), |x, _| {
        let sum = after_axpy(1, branches, &after_step(&after_step(&x)));
        let pairs = std::iter::zip(after_step(&sum), x);
        pairs.map(|(next, x)| next.wrapping_add(x)).collect()
    });
    Ok(Box::new(move |check| {
        let whole = time(1, || {
            ours.replay(&stream, &graph)
                .and_then(|()| ours.synchronize(&stream))
        })?;
        if check {
            verify(&stream.download(&output)?, &expected)?;
        }
        Ok(whole)
    }))
}

/// Each launch conflicts with the last, so none has a shortcut. The host's graphs are never replayed.
fn in_graphs(rig: &Rig, count: usize) -> Result<Sampler<'_>> {
    let (ours, host) = (&rig.ours, rig.bare.stream()?);
    let streams = [ours.stream()?, ours.stream()?];
    let mut pair = Axpy::new(rig, ours, &streams[0])?;
    // SAFETY: it is dropped before `host`.
    let lent = unsafe { Stream::borrow_raw(streams[0].context(), host.0) }?;
    let mut capture = |_| (rig.bare).capture(&host, || ours.axpy(&lent, 1, &pair.x, &mut pair.y));
    let graphs = (0..count).map(&mut capture).collect::<Result<Vec<_>>>()?;
    drop(lent);
    let mut state = On {
        held: (graphs, pair),
        stream: streams,
    };
    Ok(Box::new(move |check| {
        let (streams, (_, pair)) = state.parts();
        let each = time(rig.scale(100, 2), || {
            pair.launch(ours, &streams[pair.launches % 2])
        })?;
        ours.synchronize(&streams[1])?;
        pair.finish(rig, ours, &streams[0], check).map(|()| each)
    }))
}
