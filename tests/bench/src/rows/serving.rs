//! What an inference server does: its weights, its cache, and its urgent requests.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;
use cuda_driver::{DeviceBuffer, LaunchConfig, Partition, Stream};

use super::{Axpy, On, SHORT};
use crate::libraries::{Library, Reserved, after_axpy};
use crate::measure::Target::{Beside, Under, Within};
use crate::measure::{BARE, Contenders, OURS, Row, Sampler, time, verify};
use crate::rig::Rig;

const WHOLE: &str = "whole buffers";
const SEPARATE: &str = "separate pools";
const UNPARTITIONED: &str = "no partitions";

/// Those of a decode step: six in each of 30 layers, and three around them. Each reads three weights.
const LAUNCHES: usize = 183;

#[cuda_driver::kernels(Kernels, ptx = "kernels/bench.ptx")]
unsafe extern "C" {
    #[launch(threads = n)]
    safe fn add_three(#[len(a, b, c, y)] n: u32, a: &[u32], b: &[u32], c: &[u32], y: &mut [u32]);

    /// `pool` must have `n` elements from `first` on.
    #[launch(threads = n)]
    fn add_to_page(#[len(x)] n: u32, nanoseconds: u32, first: u32, x: &[u32], pool: &mut [u32]);

    #[launch(grid = y.len(), block = 256)]
    safe fn occupy(nanoseconds: u32, y: &mut [u32]);
}

pub fn rows() -> Vec<Row> {
    vec![
        Row::new(
            "grow",
            "Grow a buffer in place by 2 MiB of zeros",
            &[Within(1.5, BARE)],
            grow,
        ),
        Row::new(
            "decode-whole",
            "Queue a decode step of 183 launches, each weight a buffer",
            &[Beside(BARE)],
            |rig| {
                Ok(vec![
                    (OURS, on_buffers(rig, whole)?),
                    (BARE, bare_decode(rig)?),
                ])
            },
        ),
        Row::new(
            "decode-parts",
            "The same, each weight a part of one upload",
            &[Within(1.02, WHOLE), Beside(BARE)],
            |rig| {
                Ok(vec![
                    (OURS, on_buffers(rig, parts)?),
                    (BARE, bare_decode(rig)?),
                    (WHOLE, on_buffers(rig, whole)?),
                ])
            },
        ),
        Row::new(
            "decode-views",
            "The same, each weight a view of one buffer",
            &[Within(1.08, BARE)],
            |rig| Ok(vec![(OURS, on_views(rig)?), (BARE, bare_decode(rig)?)]),
        ),
        Row::new(
            "disjoint",
            "Two requests on two streams, in disjoint pages of one pool",
            &[Within(1.05, SEPARATE)],
            |rig| {
                Ok(vec![
                    (OURS, requests(rig, 1)?),
                    (SEPARATE, requests(rig, 2)?),
                ])
            },
        ),
        Row::new(
            "partition",
            "A short kernel in a partition, beside one of 5 ms that fills the rest",
            &[Under(1e5), Beside(UNPARTITIONED)],
            urgent,
        )
        .set_up_once(),
    ]
}

fn grow(rig: &Rig) -> Result<Contenders<'_>> {
    let (pieces, piece) = (rig.scale(16, 2), Reserved::PIECE / size_of::<u32>());
    let (stream, raw) = (rig.ours.stream()?, rig.bare.stream()?);
    let ours = move |check| {
        let mut buffer = rig.context.reserve::<u32>(pieces * piece)?;
        let each = time(pieces, || Ok(buffer.resize(&stream, buffer.len() + piece)?))?;
        stream.synchronize()?;
        if check {
            verify(&stream.download(&buffer)?, &vec![0; pieces * piece])?;
        }
        // Otherwise it would be unmapped during the next sample.
        drop(buffer);
        rig.context.flush()?;
        Ok(each)
    };
    let bare = move |check| {
        let mut reserved = Reserved::new(pieces)?;
        let each = time(pieces, || reserved.grow(&raw))?;
        rig.bare.synchronize(&raw)?;
        if check {
            verify(
                &rig.bare.download(&raw, &reserved.as_buffer())?,
                &vec![0; pieces * piece],
            )?;
        }
        Ok(each)
    };
    Ok(vec![(OURS, Box::new(ours)), (BARE, Box::new(bare))])
}

/// All the weights, one after another.
fn weights(rig: &Rig) -> &[u32] {
    rig.random(3 * LAUNCHES * SHORT)
}

fn weight(index: usize) -> Range<usize> {
    index * SHORT..(index + 1) * SHORT
}

fn whole(rig: &Rig, stream: &Stream) -> Result<Vec<DeviceBuffer<u32>>> {
    weights(rig)
        .chunks(SHORT)
        .map(|one| Ok(stream.upload(one)?))
        .collect()
}

fn parts(rig: &Rig, stream: &Stream) -> Result<Vec<DeviceBuffer<u32>>> {
    let parts = stream
        .upload(weights(rig))?
        .into_parts((0..3 * LAUNCHES).map(weight));
    Ok(parts.map_err(cuda_driver::Error::from)?)
}

fn on_buffers(
    rig: &Rig,
    load: fn(&Rig, &Stream) -> Result<Vec<DeviceBuffer<u32>>>,
) -> Result<Sampler<'_>> {
    let (stream, kernels) = (rig.ours.stream()?, Kernels::load(&rig.context)?);
    let held = load(rig, &stream)?;
    decode(
        rig,
        &rig.ours,
        On { held, stream },
        move |stream, weights, y| {
            (weights.as_chunks().0.iter())
                .try_for_each(|[a, b, c]| Ok(kernels.add_three(stream, a, b, c, y)?))
        },
    )
}

fn on_views(rig: &Rig) -> Result<Sampler<'_>> {
    let (stream, kernels) = (rig.ours.stream()?, Kernels::load(&rig.context)?);
    let held = stream.upload(weights(rig))?;
    decode(
        rig,
        &rig.ours,
        On { held, stream },
        move |stream, all, y| {
            (0..LAUNCHES).try_for_each(|launch| {
                let [a, b, c] = [0, 1, 2].map(|index| all.slice(weight(3 * launch + index)));
                Ok(kernels.add_three(stream, &a, &b, &c, y)?)
            })
        },
    )
}

fn bare_decode(rig: &Rig) -> Result<Sampler<'_>> {
    let (bare, stream) = (&rig.bare, rig.bare.stream()?);
    let held = weights(rig)
        .chunks(SHORT)
        .map(|one| bare.upload(&stream, one));
    let held = held.collect::<Result<Vec<_>>>()?;
    decode(rig, bare, On { held, stream }, |stream, weights, y| {
        (weights.as_chunks().0.iter()).try_for_each(|three| bare.add_three(stream, three, y))
    })
}

/// Times how long the host takes to queue a `step`, which adds every weight to its buffer.
fn decode<'a, L: Library, W: 'a>(
    rig: &'a Rig,
    library: &'a L,
    On { held, stream }: On<W, L::Stream>,
    step: impl Fn(&L::Stream, &W, &mut L::Buffer) -> Result<()> + 'a,
) -> Result<Sampler<'a>> {
    let add = |sum: u32, one: &u32| sum.wrapping_add(*one);
    let sum =
        Vec::from_iter((0..SHORT).map(|at| weights(rig)[at..].iter().step_by(SHORT).fold(0, add)));
    let held = (held, library.upload(&stream, &[0; SHORT])?);
    let (mut state, mut steps) = (On { held, stream }, 0);
    Ok(Box::new(move |check| {
        let (stream, (weights, y)) = state.parts();
        let mut took = 0.0;
        // The first sample is not counted. It lasts until the stream knows the views.
        for _ in 0..if steps == 0 { 3 } else { 1 } {
            took = time(1, || step(stream, weights, y))?;
            steps += 1;
            library.synchronize(stream)?;
        }
        if check {
            verify(&library.download(stream, y)?, &after_axpy(steps, 1, &sum))?;
        }
        Ok(took)
    }))
}

/// Times two requests to their end. Each has a stream and a page, and its kernels take one block and 50 µs.
fn requests(rig: &Rig, pools: usize) -> Result<Sampler<'_>> {
    let (streams, kernels) = (
        [rig.ours.stream()?, rig.ours.stream()?],
        Kernels::load(&rig.context)?,
    );
    let x = streams[0].upload(rig.random(SHORT))?;
    let pools = (0..pools).map(|_| streams[0].zeros::<u32>(2 * SHORT));
    let mut pools = pools.collect::<Result<Vec<_>, _>>()?;
    let (each, nanoseconds, mut launches) = (rig.scale(30, 3), rig.scale(50_000, 0) as u32, 0);
    Ok(Box::new(move |check| {
        let start = Instant::now();
        for (request, stream) in (0..each).flat_map(|_| streams.iter().enumerate()) {
            // SAFETY: each stream uses its own page, which the pool has.
            unsafe {
                let mut pool = match &mut pools[..] {
                    [only] => only.assume_disjoint(),
                    several => several[request].as_view_mut(),
                };
                kernels.add_to_page(
                    stream,
                    nanoseconds,
                    (request * SHORT) as u32,
                    &x,
                    &mut pool,
                )?;
            }
        }
        streams.iter().try_for_each(Stream::synchronize)?;
        let took = start.elapsed();
        launches += each;
        for request in (0..2).filter(|_| check) {
            let page = pools[request % pools.len()].slice(request * SHORT..(request + 1) * SHORT);
            verify(
                &streams[0].download(&page)?,
                &after_axpy(launches, 1, rig.random(SHORT)),
            )?;
        }
        Ok(took.as_secs_f64() * 1e9)
    }))
}

fn urgent(rig: &Rig) -> Result<Contenders<'_>> {
    let partitions = rig.context.partition([16, Partition::REST])?;
    let apart = [
        partitions[0].create_stream()?,
        partitions[1].create_stream()?,
    ];
    let together = [rig.ours.stream()?, rig.ours.stream()?];
    Ok(vec![
        (OURS, beside_long(rig, apart)?),
        (UNPARTITIONED, beside_long(rig, together)?),
    ])
}

/// Times a launch and the wait for it, while the second stream's kernel takes every thread that it can have.
fn beside_long(rig: &Rig, [short, long]: [Stream; 2]) -> Result<Sampler<'_>> {
    let (ours, kernels) = (&rig.ours, Kernels::load(&rig.context)?);
    let resident = kernels
        .module()
        .kernel("occupy")?
        .max_resident_blocks_on(&long, LaunchConfig::grid(1).block(256))?;
    let mut counts = long.zeros::<u32>(rig.scale(resident, 2))?;
    let (mut axpy, mut launches) = (Axpy::new(rig, ours, &short)?, 0);
    Ok(Box::new(move |check| {
        kernels.occupy(&long, rig.scale(5_000_000, 0) as u32, &mut counts)?;
        launches += 1;
        // By then it has begun. A sleep would have the launch wake the processor.
        let queued = Instant::now();
        while queued.elapsed() < Duration::from_micros(500) {}
        let took = time(1, || {
            axpy.launch(ours, &short)
                .and_then(|()| ours.synchronize(&short))
        })?;
        long.synchronize()?;
        if check {
            verify(&long.download(&counts)?, &vec![launches; counts.len()])?;
        }
        axpy.finish(rig, ours, &short, check).map(|()| took)
    }))
}
