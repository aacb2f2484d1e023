//! What an inference server does: its cache, and its urgent requests.

use std::time::{Duration, Instant};

use anyhow::Result;
use cuda_driver::{LaunchConfig, Partition, Stream};

use super::{Axpy, SHORT};
use crate::libraries::{Library, Reserved, after_axpy};
use crate::measure::Target::{Beside, Under, Within};
use crate::measure::{BARE, Contenders, OURS, Row, Sampler, time, verify};
use crate::rig::Rig;

const SEPARATE: &str = "separate pools";
const UNPARTITIONED: &str = "no partitions";

#[cuda_driver::kernels(Kernels, ptx = "kernels/bench.ptx")]
unsafe extern "C" {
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
