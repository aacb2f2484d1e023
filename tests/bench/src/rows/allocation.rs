//! What temporaries cost.

use anyhow::Result;
use cuda_driver::Context;

use super::{Axpy, SHORT, wrapped};
use crate::libraries::{Library, Ours, after_step};
use crate::measure::Target::{Holds, Rate, Within};
use crate::measure::{BARE, CUDARC, OURS, Row, Sampler, time, verify};
use crate::rig::Rig;

const WORDS_PER_MIB: usize = (1 << 20) / size_of::<u32>();

const OWN_STREAM: &str = "our own stream";

pub fn rows() -> Vec<Row> {
    let mut memory = Row::new(
        "allocate-held",
        "Memory held on a wrapped stream by 120 temporaries of 512 MiB",
        &[Holds(1.1, OWN_STREAM)],
        |rig| {
            Ok(vec![
                (OURS, held(rig, true)),
                (OWN_STREAM, held(rig, false)),
            ])
        },
    );
    memory.is_memory = true;
    vec![
        Row::new(
            "allocate-step",
            "Allocate 64 MiB, launch, free, synchronise",
            &[Rate(10.0, CUDARC)],
            |rig| each_library!(rig, step()),
        )
        .set_up_once(),
        Row::new(
            "allocate-step-wrapped",
            "Allocate 64 MiB, launch, free, synchronise, on a wrapped stream",
            &[Rate(10.0, CUDARC)],
            |rig| {
                let mut all = each_library!(rig, step())?;
                all[0] = (OURS, step_on(rig, &rig.ours, wrapped(rig, &rig.context)?)?);
                Ok(all)
            },
        )
        .set_up_once(),
        Row::new(
            "allocate-free",
            "Allocate and free 1 MiB",
            &[Within(1.2, BARE)],
            |rig| each_library!(rig, allocate_and_free()),
        ),
        memory.set_up_once(),
    ]
}

/// Each sample has a pool of its own, and keeps the GPU behind the host.
fn held(rig: &Rig, is_wrapped: bool) -> Sampler<'_> {
    Box::new(move |_| {
        // SAFETY: the rig's context outlives this wrap, which is closed below.
        let context = unsafe { Context::borrow_raw(rig.context.as_raw()) }?;
        let most = {
            let ours = Ours::new(&context)?;
            let stream = match is_wrapped {
                true => wrapped(rig, &context)?,
                false => ours.stream()?,
            };
            let x = ours.upload(&stream, rig.random(SHORT))?;
            let (mut y, mut most) = (ours.allocate(&stream, SHORT)?, 0);
            ours.step(&stream, rig.scale(50_000_000, 0) as u32, &x, &mut y)?;
            for _ in 0..rig.scale(120, 3) {
                ours.axpy(
                    &stream,
                    1,
                    &x,
                    &mut ours.allocate(&stream, 512 * WORDS_PER_MIB)?,
                )?;
                let usage = context.memory_usage()?;
                most = most.max(usage.in_use + usage.cached);
            }
            verify(&stream.download(&y)?, &after_step(rig.random(SHORT)))?;
            most
        };
        context.close()?;
        Ok(most as f64)
    })
}

fn step<'a, L: Library>(rig: &'a Rig, library: &'a L) -> Result<Sampler<'a>> {
    step_on(rig, library, library.stream()?)
}

fn step_on<'a, L: Library>(rig: &'a Rig, library: &'a L, stream: L::Stream) -> Result<Sampler<'a>> {
    let mut state = Axpy::on(rig, library, stream)?;
    let len = rig.scale(64, 1) * WORDS_PER_MIB;
    Ok(Box::new(move |check| {
        let (stream, Axpy { x, .. }) = state.parts();
        let each = time(rig.scale(10, 2), || {
            library.axpy(stream, 1, x, &mut library.allocate(stream, len)?)?;
            library.synchronize(stream)
        })?;
        if check {
            let mut y = library.allocate(stream, len)?;
            let mut head = |a| {
                library.axpy(stream, a, x, &mut y)?;
                anyhow::Ok(library.download(stream, &y)?[..SHORT].to_vec())
            };
            let added: Vec<_> = std::iter::zip(head(0)?, head(1)?)
                .map(|(old, new)| new.wrapping_sub(old))
                .collect();
            verify(&added, rig.random(SHORT))?;
        }
        Ok(each)
    }))
}

fn allocate_and_free<'a, L: Library>(rig: &'a Rig, library: &'a L) -> Result<Sampler<'a>> {
    let stream = library.stream()?;
    Ok(Box::new(move |check| {
        // Something stays allocated, as in a real program, so that no pool has to map memory while it is timed.
        let kept = library.allocate(&stream, WORDS_PER_MIB)?;
        let each = time(rig.scale(200, 3), || {
            library.allocate(&stream, WORDS_PER_MIB).map(drop)
        })?;
        drop(kept);
        library.synchronize(&stream)?;
        if check {
            let data = rig.random(WORDS_PER_MIB);
            verify(
                &library.download(&stream, &library.upload(&stream, data)?)?,
                data,
            )?;
        }
        Ok(each)
    }))
}
