//! Gives the cases their kernels.
//!
//! After editing a file in `kernels`:
//! `CUDA_DRIVER_PREBUILT=update CUDA_DRIVER_COMPILER=clang-19 cargo build -p cuda-ui`.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use cuda_driver_build::{Functions, Kernels};

fn main() -> Result<(), Box<dyn Error>> {
    let file = "kernels/signatures.cu";
    Kernels::new()
        .files([file, "kernels/members.cu", "kernels/undeclared.cu"])
        .instantiate(file, ["ops::scale<float>", "apply<negate>"])
        .prebuilt("prebuilt")
        .build()?;

    println!("cargo::rustc-check-cfg=cfg(cxx)");
    match Functions::new().header("kernels/library.h").build() {
        Ok(()) => println!("cargo::rustc-cfg=cxx"),
        Err(error) if error.is_missing_compiler() && env::var_os("CI").is_none() => {}
        Err(error) => return Err(error.into()),
    }

    let out = PathBuf::from(env::var("OUT_DIR")?);
    let fields = String::from_iter((0..300).map(|i| format!("member_number_{i:03}: f32,")));
    let long_name = "long_name_".repeat(16);
    let large = format!(
        "elements! {{ struct Large {{ {fields} {long_name}: i32, image: [[f32; 1024]; 1024] }} }}"
    );
    fs::write(out.join("large.rs"), large)?;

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
        ("with_triton", "../../ui/kernels/triton.ptx"),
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

    Ok(fs::write(out.join("with_ptx.rs"), wrapper)?)
}
