//! Takes the kernels from committed output, which comes from clang so that the simulator may run it.
//!
//! After editing them: `CUDA_DRIVER_PREBUILT=update CUDA_DRIVER_COMPILER=clang-19 cargo check -p cuda-llm`.

fn main() -> cuda_driver_build::Result<()> {
    cuda_driver_build::Kernels::new()
        .file("kernels/llama.cu")
        .prebuilt("kernels/prebuilt")
        .build()
}
