//! Gives the cases their kernels.
//!
//! After editing `kernels/signatures.cu`:
//! `CUDA_DRIVER_PREBUILT=update CUDA_DRIVER_COMPILER=clang-19 cargo build -p cuda-ui`.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use cuda_driver_build::Kernels;

fn main() -> Result<(), Box<dyn Error>> {
    let file = "kernels/signatures.cu";
    Kernels::new()
        .file(file)
        .instantiate(file, ["ops::scale<float>", "apply<negate>"])
        .prebuilt("prebuilt")
        .build()?;

    // The cases are compiled in another folder, so they need the PTX by its absolute path.
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let wrapper = |(name, file)| {
        let ptx = root.join("../suite/kernels").join(file);
        format!(
            "#[allow(unused_macros)] macro_rules! {name} {{ ($type:ident; $($item:tt)*) => {{
                #[cuda_driver::kernels($type, ptx = {ptx:?})] unsafe extern \"C\" {{ $($item)* }}
            }} }}"
        )
    };
    let files = [
        ("with_ptx", "launches.ptx"),
        ("with_checked_ptx", "checked.ptx"),
        ("with_required_block", "required_block.ptx"),
    ];
    let wrapper = files.map(wrapper).concat();

    // The output of the first release, as `kernels/blas.cu`. It is never rewritten or compiled again.
    // SAFETY: the script has no other thread.
    unsafe {
        env::set_var(
            "CARGO_MANIFEST_DIR",
            root.join("../../build-support/tests/fixtures/version-1"),
        );
        for name in [
            "CUDA_DRIVER_PREBUILT",
            "CUDA_DRIVER_COMPILER",
            "CUDA_DRIVER_ARCHITECTURES",
        ] {
            env::remove_var(name);
        }
    }
    Kernels::new()
        .file("kernels/blas.cu")
        .include("kernels")
        .define("UNROLL", 4)
        .instantiate("kernels/blas.cu", ["scale<real>"])
        .architectures([70])
        .prebuilt("prebuilt")
        .build()?;

    Ok(fs::write(
        PathBuf::from(env::var("OUT_DIR")?).join("with_ptx.rs"),
        wrapper,
    )?)
}
