//! Device code that is linked across sources, and launches from kernels.

use cuda_harness::{TestResult, cuda_test};

use crate::start;

/// Declares the kernels of both sources, by the name of one, and runs them.
macro_rules! run_linked {
    ($file:literal) => {{
        #[cuda_driver::kernels(Linked, file = $file)]
        unsafe extern "C" {
            #[launch(threads = n)]
            safe fn doubled(#[len(y)] n: i32, y: &mut [f32]);
            #[launch(grid = 1, block = 1)]
            safe fn forget_calls();
            #[launch(grid = 1, block = 1)]
            #[requires(out.len() == 1)]
            safe fn count_calls(out: &mut [u32]);
        }

        let (stream, kernels) = start(Linked::load)?;
        // Only the variable that the other source's function writes orders the two streams.
        let other = stream.context().create_stream()?;
        let (mut y, mut calls) = (stream.upload(&[1.0, 2.0, 3.0])?, other.zeros(1)?);
        kernels.doubled(&stream, &mut y)?;
        kernels.forget_calls(&other)?;
        kernels.doubled(&stream, &mut y)?;
        kernels.count_calls(&other, &mut calls)?;
        assert_eq!(other.download(&calls)?, [3]);
        assert_eq!(stream.download(&y)?, [5.5, 9.5, 13.5]);
        Ok(())
    }};
}

#[cfg(clang)]
#[cuda_test]
fn sources_that_clang_built_are_linked() -> TestResult {
    run_linked!("kernels/linked/caller_clang.cu")
}

#[cfg(nvcc)]
mod by_nvcc {
    use super::*;

    #[cuda_driver::kernels(Launching, file = "kernels/child_launch.cu")]
    unsafe extern "C" {
        #[launch(grid = 1, block = 1)]
        #[requires(n > 0, n <= 1024)]
        safe fn parent(#[len(p)] n: i32, value: i32, p: &mut [i32]);
    }

    fn ampere_or_hopper() -> bool {
        crate::has_gpu(8) && !crate::has_gpu(10)
    }

    /// With an nvcc that is newer than the driver, this also shows that the default output loads.
    #[cuda_test(gpu)]
    fn sources_are_linked_as_ptx() -> TestResult {
        run_linked!("kernels/linked/callee_nvcc.cu")
    }

    #[cuda_test(when(ampere_or_hopper, "needs compute capability 8 or 9"))]
    fn sources_are_linked_for_debugging_as_ptx_in_a_fatbin() -> TestResult {
        run_linked!("kernels/linked/caller_debug.cu")
    }

    #[cuda_test(when(ampere_or_hopper, "needs compute capability 8 or 9"))]
    fn sources_are_linked_as_machine_code() -> TestResult {
        run_linked!("kernels/linked/caller_machine.cu")
    }

    #[cuda_test(gpu)]
    fn a_kernel_launches_a_kernel() -> TestResult {
        let (stream, kernels) = start(Launching::load)?;
        let mut p = stream.zeros(4)?;
        kernels.parent(&stream, 7, &mut p)?;
        assert_eq!(stream.context().create_stream()?.download(&p)?, [7; 4]);
        Ok(())
    }
}
