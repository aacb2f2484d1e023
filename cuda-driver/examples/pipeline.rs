//! Uploads, computes and downloads on three streams at once, with no event in sight.

mod common;

use cuda_driver::{Context, PinnedBuffer, Result};

const CHUNKS: usize = 16;

fn main() -> Result<()> {
    common::choose_driver()?;
    let chunk = if common::is_simulated() {
        1 << 10
    } else {
        1 << 22
    };

    let context = Context::primary(0)?;
    let blas = common::Blas::load(&context)?;
    let (upload, compute, download) = (
        context.create_stream()?,
        context.create_stream()?,
        context.create_stream()?,
    );

    let mut input = PinnedBuffer::<f32>::zeros(&context, CHUNKS * chunk)?;
    let mut output = PinnedBuffer::<f32>::zeros(&context, CHUNKS * chunk)?;
    input
        .write()?
        .iter_mut()
        .enumerate()
        .for_each(|(index, x)| *x = (index % 1000) as f32);

    // Each call returns at once. A stage waits for the one before it only because it uses the same
    // buffer, so one chunk is uploaded while the last is computed and the one before is downloaded.
    for (from, mut to) in input.chunks(chunk)?.zip(output.chunks_mut(chunk)?) {
        let x = upload.upload(&from)?;
        let mut y = compute.zeros(chunk)?;
        blas.saxpy(&compute, 2.0, &x, &mut y)?;
        download.copy(&y, &mut to)?;
    }

    // The guard waits for the downloads.
    assert!(
        input
            .read()?
            .iter()
            .zip(output.read()?.iter())
            .all(|(x, y)| *y == 2.0 * x)
    );
    println!("doubled {} elements in {CHUNKS} chunks", output.len());
    Ok(())
}
