//! Builds the functions that each compiler can, if it is installed.

use cuda_driver_build::{Functions, Result};

fn main() -> Result<()> {
    println!("cargo::rustc-check-cfg=cfg(cxx, nvcc)");
    for (compiler, file) in [
        ("cxx", "sources/mock.cpp"),
        ("nvcc", "sources/launchers.cu"),
    ] {
        match Functions::new().file(file).build() {
            Ok(()) => println!("cargo::rustc-cfg={compiler}"),
            Err(error) if error.is_missing_compiler() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
