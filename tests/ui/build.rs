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
        .instantiate(file, ["ops::scale<float>"])
        .prebuilt("prebuilt")
        .build()?;

    // The cases are compiled in another folder, so they need the PTX by its absolute path.
    let ptx = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("../suite/kernels/launches.ptx");
    let wrapper = format!(
        "macro_rules! with_ptx {{ ($($item:tt)*) => {{
            #[cuda_driver::kernels(Kernels, ptx = {ptx:?})] unsafe extern \"C\" {{ $($item)* }}
        }} }}"
    );
    Ok(fs::write(
        PathBuf::from(env::var("OUT_DIR")?).join("with_ptx.rs"),
        wrapper,
    )?)
}
