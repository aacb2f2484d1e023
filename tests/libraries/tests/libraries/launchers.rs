//! Host launchers that nvcc has built, which call the CUDA runtime.

use cuda_driver::ErrorKind;
use cuda_harness::{TestResult, cuda_test};
use cuda_libraries::launchers::Launchers;

use crate::common::{Gpu, assert_error};

#[cuda_test(gpu)]
fn a_launcher_is_ordered_and_captured_on_both_kinds_of_stream() -> TestResult {
    let gpu = Gpu::new()?;
    let launchers = Launchers::load(&gpu.context)?;
    for (stream, other) in gpu.both_ways() {
        let (x, mut y) = (gpu.late(other, &[1.0, 2.0])?, stream.zeros(2)?);
        // The runtime's first call is made in the capture.
        let (graph, ()) = stream.capture(|stream| launchers.scale(stream, 3.0, &x, &mut y))?;
        graph.launch(stream)?;
        assert_eq!(other.download(&y)?, [3.0, 6.0]);
        gpu.kernels.spin(stream, 15)?;
        launchers.scale(stream, 5.0, &x, &mut y)?;
        launchers.scale_twice(other, 2.0, &mut y)?;
        assert_eq!(stream.download(&y)?, [20.0, 40.0]);
    }
    Ok(())
}

#[cuda_test(gpu)]
fn a_failing_launcher_gives_the_runtimes_message() -> TestResult {
    let gpu = Gpu::new()?;
    let failed = Launchers::load(&gpu.context)?.launch_too_wide(&gpu.ours);
    assert_error(
        failed,
        ErrorKind::Library,
        &["launch_too_wide returned", ": invalid"],
    );
    Ok(gpu.ours.synchronize()?)
}

#[cuda_test(gpu)]
fn a_launcher_that_allocates_is_replayed_and_says_why_it_cannot_be_nested() -> TestResult {
    let gpu = Gpu::new()?;
    let (launchers, mut x) = (Launchers::load(&gpu.context)?, gpu.ours.upload(&[1.0])?);
    let (graph, ()) = gpu
        .ours
        .capture(|stream| launchers.scale_twice(stream, 2.0, &mut x))?;
    let (outer, ()) = gpu.ours.capture(|stream| {
        assert_error(
            graph.launch(stream),
            ErrorKind::Unsupported,
            &["cudaMallocAsync", "workspace"],
        );
        stream.fill(3.0, &mut x)
    })?;
    outer.launch(&gpu.ours)?;
    graph.launch(&gpu.hosts)?;
    assert_eq!(gpu.ours.download(&x)?, [12.0]);
    Ok(())
}
