//! Builds the portable kernels from committed output, and the rest if nvcc is installed.
//!
//! After editing a portable kernel:
//! `CUDA_DRIVER_PREBUILT=update CUDA_DRIVER_COMPILER=clang-19 cargo build -p cuda-downstream`.

use std::env;

use cuda_driver_build::image::Built;
use cuda_driver_build::{Kernels, Result};

const PORTABLE: &str = "kernels/portable.cu";
const TOOLKIT: &str = "kernels/toolkit.cu";
const INSTANCES: [&str; 3] = ["ops::scale<float>", "ops::scale<long long>", "map<sine>"];

fn main() -> Result<()> {
    println!("cargo::rustc-check-cfg=cfg(nvcc, only_nvcc)");
    Kernels::new()
        .files(["kernels/blas.cu", PORTABLE])
        .define("TILE", 16)
        .instantiate(PORTABLE, INSTANCES)
        .prebuilt("prebuilt")
        .build()?;

    match env::var("CUDA_DRIVER_COMPILER")
        .unwrap_or_default()
        .as_str()
    {
        "" => {}
        // The tests keep nvcc's output off the simulator.
        compiler if compiler.contains("nvcc") => println!("cargo::rustc-cfg=only_nvcc"),
        _ => return Ok(()),
    }
    let built = Kernels::new()
        .file(TOOLKIT)
        .define("TILE", 16)
        .instantiate(TOOLKIT, INSTANCES)
        .instantiate(TOOLKIT, ["affine<__nv_bfloat16>", "affine<__half>"])
        .architectures([80, 90])
        .compiler("nvcc")
        .build();
    if built
        .as_ref()
        .is_err_and(|error| error.is_missing_compiler())
    {
        return Ok(());
    }
    built?;
    println!("cargo::rustc-cfg=nvcc");
    // For the tests that load the fatbin as an image given at run time.
    println!(
        "cargo::rustc-env=TOOLKIT_FATBIN={}",
        Built::find(TOOLKIT)?.image.display()
    );
    Ok(())
}
