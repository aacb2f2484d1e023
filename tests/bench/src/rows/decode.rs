//! How long the host takes to queue a model's decode step.

use std::ops::Range;

use anyhow::Result;
use cuda_driver::{DeviceBuffer, Stream};

use super::{On, SHORT, wrapped};
use crate::libraries::{Library, after_axpy, after_step};
use crate::measure::Target::{Beside, Within};
use crate::measure::{BARE, Contenders, OURS, Row, Sampler, time, verify};
use crate::rig::Rig;

const WHOLE: &str = "whole buffers";

/// Six in each of 30 layers, and three around them. Each adds three weights to the state.
const LAUNCHES: usize = 183;

#[cuda_driver::kernels(Kernels, ptx = "kernels/bench.ptx")]
unsafe extern "C" {
    #[launch(threads = n)]
    safe fn add_three(#[len(a, b, c, y)] n: u32, a: &[u32], b: &[u32], c: &[u32], y: &mut [u32]);
}

#[derive(Clone, Copy)]
struct Setting {
    /// Whether the weights are parts of one upload.
    parts: bool,
    /// Whether the stream is a host's, and the step a batch on it.
    batch: bool,
    /// Whether the first of each three weights goes through a further launch, into a new buffer.
    temporaries: bool,
}

const PLAIN: Setting = Setting {
    parts: false,
    batch: false,
    temporaries: false,
};

const PARTS: Setting = Setting {
    parts: true,
    ..PLAIN
};

const TEMPORARIES: Setting = Setting {
    temporaries: true,
    ..PARTS
};

pub fn rows() -> Vec<Row> {
    let target = &[Within(1.05, BARE)];
    vec![
        Row::new(
            "decode-whole",
            "Queue a decode step of 183 launches, each weight a buffer",
            target,
            |rig| both(rig, PLAIN),
        ),
        Row::new(
            "decode-parts",
            "The same, each weight a part of one upload",
            &[Within(1.02, WHOLE), Beside(BARE)],
            |rig| {
                let mut all = both(rig, PARTS)?;
                all.push((WHOLE, on_buffers(rig, PLAIN)?));
                Ok(all)
            },
        ),
        Row::new(
            "decode-views",
            "The same, each weight a view of one buffer",
            &[Within(1.08, BARE)],
            |rig| Ok(vec![(OURS, on_views(rig)?), (BARE, bare(rig, PLAIN)?)]),
        ),
        Row::new(
            "decode-batch",
            "The step on parts, as a batch on a wrapped stream",
            target,
            |rig| both(rig, PARTS.in_batch()),
        ),
        Row::new(
            "decode-temporaries",
            "A step of 366 launches and 183 temporaries",
            target,
            |rig| both(rig, TEMPORARIES),
        ),
        Row::new(
            "decode-temporaries-batch",
            "The same, as a batch on a wrapped stream",
            target,
            |rig| both(rig, TEMPORARIES.in_batch()),
        ),
    ]
}

impl Setting {
    fn in_batch(mut self) -> Self {
        self.batch = true;
        self
    }
}

fn both(rig: &Rig, setting: Setting) -> Result<Contenders<'_>> {
    let ours = on_buffers(rig, setting)?;
    Ok(vec![(OURS, ours), (BARE, bare(rig, setting)?)])
}

/// All the weights, one after another.
fn weights(rig: &Rig) -> &[u32] {
    rig.random(3 * LAUNCHES * SHORT)
}

fn weight(index: usize) -> Range<usize> {
    index * SHORT..(index + 1) * SHORT
}

fn on_buffers(rig: &Rig, setting: Setting) -> Result<Sampler<'_>> {
    let stream = match setting.batch {
        true => wrapped(rig, &rig.context)?,
        false => rig.ours.stream()?,
    };
    let held: Vec<_> = match setting.parts {
        true => (stream.upload(weights(rig))?).into_parts((0..3 * LAUNCHES).map(weight))?,
        false => cuda_driver::Result::from_iter(
            weights(rig).chunks(SHORT).map(|one| stream.upload(one)),
        )?,
    };
    let (ours, kernels) = (&rig.ours, Kernels::load(&rig.context)?);
    let step = move |stream: &Stream, weights: &[DeviceBuffer<u32>], y: &mut DeviceBuffer<u32>| {
        weights.as_chunks().0.iter().try_for_each(|[a, b, c]| {
            let new = setting.temporaries.then(|| temporary(ours, stream, a));
            Ok(kernels.add_three(stream, new.transpose()?.as_ref().unwrap_or(a), b, c, y)?)
        })
    };
    let step = move |stream: &Stream, weights: &Vec<_>, y: &mut _| match setting.batch {
        true => stream.batch(|stream| step(stream, weights, y)),
        false => step(stream, weights, y),
    };
    decode(rig, ours, setting, On { held, stream }, step)
}

fn on_views(rig: &Rig) -> Result<Sampler<'_>> {
    let (stream, kernels) = (rig.ours.stream()?, Kernels::load(&rig.context)?);
    let held = stream.upload(weights(rig))?;
    let step = move |stream: &Stream, all: &DeviceBuffer<u32>, y: &mut DeviceBuffer<u32>| {
        (0..LAUNCHES).try_for_each(|launch| {
            let [a, b, c] = [0, 1, 2].map(|index| all.slice(weight(3 * launch + index)));
            Ok(kernels.add_three(stream, &a, &b, &c, y)?)
        })
    };
    decode(rig, &rig.ours, PLAIN, On { held, stream }, step)
}

fn bare(rig: &Rig, setting: Setting) -> Result<Sampler<'_>> {
    let (bare, stream) = (&rig.bare, rig.bare.stream()?);
    let held = weights(rig).chunks(SHORT);
    let held: Vec<_> = Result::from_iter(held.map(|one| bare.upload(&stream, one)))?;
    let state = On { held, stream };
    decode(rig, bare, setting, state, move |stream, weights, y| {
        weights.as_chunks().0.iter().try_for_each(|[a, b, c]| {
            let new = setting.temporaries.then(|| temporary(bare, stream, a));
            bare.add_three(stream, [new.transpose()?.as_ref().unwrap_or(a), b, c], y)
        })
    })
}

fn temporary<L: Library>(library: &L, stream: &L::Stream, x: &L::Buffer) -> Result<L::Buffer> {
    let mut y = library.allocate(stream, SHORT)?;
    library.step(stream, 0, x, &mut y).map(|()| y)
}

/// What one step adds to the state.
fn sum(rig: &Rig, setting: Setting) -> Vec<u32> {
    let mut sum = vec![0_u32; SHORT];
    for (index, weight) in weights(rig).chunks(SHORT).enumerate() {
        let new = (setting.temporaries && index % 3 == 0).then(|| after_step(weight));
        for (sum, one) in std::iter::zip(&mut sum, new.as_deref().unwrap_or(weight)) {
            *sum = sum.wrapping_add(*one);
        }
    }
    sum
}

fn decode<'a, L: Library, W: 'a>(
    rig: &'a Rig,
    library: &'a L,
    setting: Setting,
    On { held, stream }: On<W, L::Stream>,
    step: impl Fn(&L::Stream, &W, &mut L::Buffer) -> Result<()> + 'a,
) -> Result<Sampler<'a>> {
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
            let expected = after_axpy(steps, 1, &sum(rig, setting));
            verify(&library.download(stream, y)?, &expected)?;
        }
        Ok(took)
    }))
}
