//! Builds the portable kernels from committed output, and the rest with whichever of clang and nvcc is installed.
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
    println!("cargo::rustc-check-cfg=cfg(clang, nvcc, only_nvcc)");
    Kernels::new()
        .files(["kernels/blas.cu", PORTABLE])
        .define("TILE", 16)
        .instantiate(PORTABLE, INSTANCES)
        .prebuilt("prebuilt")
        .build()?;

    let chosen = env::var("CUDA_DRIVER_COMPILER").unwrap_or_default();
    if (chosen.is_empty() || chosen.contains("clang")) && has_compiler(with_clang())? {
        println!("cargo::rustc-cfg=clang");
    }
    match chosen.as_str() {
        "" => {}
        // The tests keep nvcc's output off the simulator.
        compiler if compiler.contains("nvcc") => println!("cargo::rustc-cfg=only_nvcc"),
        _ => return Ok(()),
    }
    let built = Kernels::new()
        .files([TOOLKIT, "kernels/types.cu"])
        .define("TILE", 16)
        .instantiate(TOOLKIT, INSTANCES)
        .instantiate(TOOLKIT, ["affine<__nv_bfloat16>", "affine<__half>"])
        .architectures([80, 90])
        .compiler("nvcc")
        .build();
    if !has_compiler(built)? {
        return Ok(());
    }
    linked("nvcc", "nvcc").build()?;
    linked("nvcc", "debug")
        .debug(true)
        .architectures(["80-virtual"])
        .build()?;
    linked("nvcc", "machine")
        .architectures(["80-real", "90-real"])
        .build()?;
    Kernels::new()
        .file("kernels/child_launch.cu")
        .link(true)
        .compiler("nvcc")
        .build()?;
    println!("cargo::rustc-cfg=nvcc");
    // For the tests that load the fatbin as an image given at run time.
    println!(
        "cargo::rustc-env=TOOLKIT_FATBIN={}",
        Built::find(TOOLKIT)?.image.display()
    );
    Ok(())
}

fn has_compiler(built: Result<()>) -> Result<bool> {
    match built {
        Err(error) if error.is_missing_compiler() => Ok(false),
        built => built.map(|()| true),
    }
}

fn with_clang() -> Result<()> {
    linked("clang", "clang").build()?;
    Kernels::new()
        .file("kernels/everyday.cu")
        .compiler("clang")
        .build()?;
    Kernels::new()
        .file("kernels/asserting.cu")
        .debug(true)
        .compiler("clang")
        .build()
}

/// The two sources of `kernels/linked`, under names that end in `variant`.
fn linked(compiler: &str, variant: &str) -> Kernels {
    let mut kernels = Kernels::new();
    for name in ["caller", "callee"] {
        let text = format!("#include \"{name}.cu\"");
        kernels.source(format!("kernels/linked/{name}_{variant}.cu"), text);
    }
    kernels.link(true).compiler(compiler);
    kernels
}
