//! A decode step with the shapes of a model of 135 million parameters: 30 layers, and 183 launches.

use std::time::{Duration, Instant};

use cuda_driver::{DeviceBuffer, Result, Stream};

#[cuda_driver::kernels(Kernels, ptx = "kernels/decode.ptx")]
unsafe extern "C" {
    #[launch(grid = 1, block = 32)]
    safe fn rms_norm(#[len(x, weight, y)] n: i32, x: &[f32], weight: &[f32], y: &mut [f32]);
    #[launch(grid = y.len().div_ceil(8), block = 256)]
    #[requires(matrix.len() == x.len() * y.len())]
    safe fn project(
        #[len(y)] rows: i32,
        #[len(x)] columns: i32,
        keep: f32,
        matrix: &[f32],
        x: &[f32],
        y: &mut [f32],
    );
}

/// How long later steps are repeated for, if there are not this many sooner.
const BUDGET: Duration = Duration::from_secs(1);
const STEPS: usize = 21;

/// The time of the first step, and the median of the later ones. The simulator gets a toy.
pub fn time(stream: &Stream, is_toy: bool) -> Result<[Duration; 2]> {
    let (layers, width, inner, tokens) = if is_toy {
        (1, 8, 16, 16)
    } else {
        (30, 576, 1536, 49152)
    };
    let kernels = Kernels::load(stream.context())?;
    let filled = |len: usize| -> Result<DeviceBuffer<f32>> {
        let mut buffer = stream.uninit(len)?;
        stream
            .fill(1.0 / inner as f32, &mut buffer)
            .map(|()| buffer)
    };
    // Each half of a layer has a norm, a projection up and one back.
    let half = |up| Ok([filled(width)?, filled(up * width)?, filled(width * up)?]);
    let halves = (0..layers).flat_map(|_| [half(width), half(inner)]);
    let halves = halves.collect::<Result<Vec<_>>>()?;
    let (input, head) = (filled(width * width)?, filled(tokens * width)?);
    let (token, mut x, mut normed) = (filled(width)?, filled(width)?, filled(width)?);
    let (mut hidden, mut logits) = (filled(inner)?, filled(tokens)?);
    stream.synchronize()?;

    let mut step = || {
        let start = Instant::now();
        kernels.project(stream, 0.0, &input, &token, &mut x)?;
        for [norm, up, down] in &halves {
            let mut hidden = hidden.slice_mut(..up.len() / width);
            kernels.rms_norm(stream, &x, norm, &mut normed)?;
            kernels.project(stream, 0.0, up, &normed, &mut hidden)?;
            kernels.project(stream, 1.0, down, &hidden, &mut x)?;
        }
        kernels.rms_norm(stream, &x, &token, &mut normed)?;
        kernels.project(stream, 0.0, &head, &normed, &mut logits)?;
        stream.synchronize().map(|()| start.elapsed())
    };
    let (first, mut later) = (step()?, vec![step()?]);
    while later.len() < STEPS && later.iter().sum::<Duration>() < BUDGET {
        later.push(step()?);
    }
    later.sort();
    Ok([first, later[later.len() / 2]])
}
