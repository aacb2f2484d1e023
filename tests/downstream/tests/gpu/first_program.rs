//! The smallest whole program, exactly as a user writes it.

#[cuda_driver::kernels(Blas, file = "kernels/blas.cu")]
unsafe extern "C" {
    /// `y += a * x`
    #[launch(threads = n)]
    pub safe fn saxpy(#[len(x, y)] n: i32, a: f32, x: &[f32], y: &mut [f32]);
}

fn main() -> cuda_driver::Result<()> {
    let context = cuda_driver::Context::primary(0)?;
    let (stream, blas) = (context.create_stream()?, Blas::load(&context)?);
    let x = stream.upload(&[1.0f32, 2.0, 3.0])?;
    let mut y = stream.zeros::<f32>(3)?;
    blas.saxpy(&stream, 2.0, &x, &mut y)?;
    assert_eq!(stream.download(&y)?, [2.0, 4.0, 6.0]);
    Ok(())
}

#[cuda_harness::cuda_test(when(crate::portable_can_run, "nvcc's output needs a GPU"))]
fn the_first_program_runs() -> cuda_harness::TestResult {
    Ok(main()?)
}
