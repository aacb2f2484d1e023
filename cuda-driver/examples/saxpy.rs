//! Declares a kernel, launches it, and reads the result.

mod common;

#[cuda_driver::kernels(Blas, ptx = "examples/kernels/blas.ptx")]
unsafe extern "C" {
    /// `y += a * x`
    #[launch(threads = n)]
    pub safe fn saxpy(#[len(x, y)] n: i32, a: f32, x: &[f32], y: &mut [f32]);
}

fn main() -> cuda_driver::Result<()> {
    common::choose_driver()?;

    let context = cuda_driver::Context::primary(0)?;
    let (stream, blas) = (context.create_stream()?, Blas::load(&context)?);
    let x = stream.upload(&[1.0f32, 2.0, 3.0])?;
    let mut y = stream.zeros::<f32>(3)?;
    blas.saxpy(&stream, 2.0, &x, &mut y)?;

    let y = stream.download(&y)?;
    assert_eq!(y, [2.0, 4.0, 6.0]);
    println!("2 * [1, 2, 3] = {y:?}");
    Ok(())
}
