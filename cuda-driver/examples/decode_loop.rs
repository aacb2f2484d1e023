//! Steps a small model eagerly, then from one graph for each batch size, with the same code.

mod common;

use std::time::{Duration, Instant};

use cuda_driver::{CaptureOptions, Context, DeviceBuffer, Download, Result, Stream, ViewMut};

#[cuda_driver::kernels(Ops, ptx = "examples/kernels/model.ptx")]
unsafe extern "C" {
    #[launch(threads = n)]
    #[requires(width > 0, n % width == 0, weights.len() == width * width)]
    safe fn dense(#[len(x, out)] n: u32, width: u32, weights: &[f32], x: &[f32], out: &mut [f32]);

    #[launch(threads = n)]
    safe fn blend(#[len(update, state)] n: u32, update: &[f32], state: &mut [f32]);
}

const WIDTH: usize = 16;
const LAYERS: usize = 24;
const BATCHES: [usize; 4] = [1, 2, 4, 8];

struct Model {
    ops: Ops,
    layers: Vec<DeviceBuffer<f32>>,
}

impl Model {
    fn new(stream: &Stream) -> Result<Self> {
        let weights = |layer: usize| -> Vec<f32> {
            (0..WIDTH * WIDTH)
                .map(|index| ((index * 7 + layer) % 9) as f32 / (4 * WIDTH) as f32)
                .collect()
        };
        let layers = (0..LAYERS)
            .map(|layer| stream.upload(&weights(layer)))
            .collect::<Result<_>>()?;
        Ok(Self {
            ops: Ops::load(stream.context())?,
            layers,
        })
    }

    /// One step. It does not know whether it is being captured.
    fn step(&self, stream: &Stream, state: &mut ViewMut<'_, f32>) -> Result<()> {
        for weights in &self.layers {
            let mut update = stream.uninit(state.len())?;
            self.ops
                .dense(stream, WIDTH as u32, weights, state, &mut update)?;
            self.ops.blend(stream, &update, state)?;
        }
        Ok(())
    }
}

/// Runs `steps` steps from a fixed start, and gives each one's result and the time for one.
async fn decode(
    stream: &Stream,
    state: &mut ViewMut<'_, f32>,
    steps: u32,
    step: impl Fn(&mut ViewMut<'_, f32>) -> Result<()>,
) -> Result<(Vec<Vec<f32>>, Duration)> {
    stream.fill(1.0, state)?;
    let (start, mut results) = (Instant::now(), Vec::new());
    let mut pending: Option<Download<f32>> = None;
    for _ in 0..steps {
        step(state)?;
        // Each result is awaited only after the next step is queued, so the GPU does not wait for the host.
        if let Some(previous) = pending.replace(stream.download_async(state)) {
            results.push(previous.await?);
        }
    }
    if let Some(last) = pending {
        results.push(last.await?);
    }
    Ok((results, start.elapsed() / steps))
}

async fn run() -> Result<()> {
    let context = Context::primary(0)?;
    let stream = context.create_stream()?;
    let model = Model::new(&stream)?;
    let mut states = stream.zeros::<f32>(BATCHES[3] * WIDTH)?;

    let options = CaptureOptions::new().arena(&context.create_arena());
    let mut graphs = Vec::new();
    for batch in BATCHES {
        let mut state = states.slice_mut(..batch * WIDTH);
        graphs.push(
            stream
                .capture_with(&options, |stream| model.step(stream, &mut state))?
                .0,
        );
    }

    let steps = if common::is_simulated() { 3 } else { 200 };
    for (batch, graph) in BATCHES.into_iter().zip(&graphs) {
        let state = &mut states.slice_mut(..batch * WIDTH);
        decode(&stream, state, 2, |_| graph.launch(&stream)).await?;
        let (expected, eager) =
            decode(&stream, state, steps, |state| model.step(&stream, state)).await?;
        let (results, replayed) = decode(&stream, state, steps, |_| graph.launch(&stream)).await?;
        assert_eq!(results, expected);
        if common::is_simulated() {
            println!(
                "batch {batch}: the replays agree with the eager steps (the simulator is not timed)"
            );
        } else {
            println!(
                "batch {batch}: {eager:.0?} for a step eagerly, {replayed:.0?} replayed, with the same results"
            );
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    common::choose_driver()?;
    pollster::block_on(run())
}
