//! Copies the two modules out of `cuda-driver`. If `NVIDIA_HEADERS` lists include folders, as `cargo xtask headers`
//! does, their declarations also get a `header` to be checked against.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use cuda_driver_build::Functions;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed=NVIDIA_HEADERS");
    let (out, folders) = (
        PathBuf::from(env::var("OUT_DIR")?),
        env::var_os("NVIDIA_HEADERS"),
    );
    let (mut functions, mut modules) = (Functions::new(), String::new());
    for (module, header) in [("cublas", "cublas_v2.h"), ("nccl", "nccl.h")] {
        let (from, to) = (
            Path::new("../../cuda-driver/src/interop").join(module),
            out.join(module),
        );
        println!("cargo::rerun-if-changed={}", from.display());
        fs::create_dir_all(&to)?;
        for file in fs::read_dir(from)? {
            let file = file?;
            let mut text = fs::read_to_string(file.path())?;
            if folders.is_some() && file.file_name() == "api.rs" {
                let (before, after) = text.split_once("library = ").ok_or("no block was found")?;
                text = format!("{before}header = {header:?}, library = {after}");
            }
            fs::write(to.join(file.file_name()), text)?;
        }
        modules += &format!("#[path = {:?}] pub mod {module};\n", to.join("mod.rs"));
        functions.header(header);
    }
    if let Some(folders) = folders {
        env::split_paths(&folders).for_each(|folder| _ = functions.include(folder));
        functions.build()?;
    }
    Ok(fs::write(out.join("modules.rs"), modules)?)
}
