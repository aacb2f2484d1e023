//! What temporaries cost.

use anyhow::Result;

use super::{Axpy, SHORT};
use crate::libraries::Library;
use crate::measure::Target::{Rate, Within};
use crate::measure::{BARE, CUDARC, Row, Sampler, time, verify};
use crate::rig::Rig;

const WORDS_PER_MIB: usize = (1 << 20) / size_of::<u32>();

pub fn rows() -> Vec<Row> {
    vec![
        Row::new(
            "allocate-step",
            "Allocate 64 MiB, launch, free, synchronise",
            &[Rate(10.0, CUDARC)],
            |rig| each_library!(rig, step()),
        )
        .set_up_once(),
        Row::new(
            "allocate-free",
            "Allocate and free 1 MiB",
            &[Within(1.2, BARE)],
            |rig| each_library!(rig, allocate_and_free()),
        ),
    ]
}

fn step<'a, L: Library>(rig: &'a Rig, library: &'a L) -> Result<Sampler<'a>> {
    let mut state = Axpy::on(rig, library, library.stream()?)?;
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
