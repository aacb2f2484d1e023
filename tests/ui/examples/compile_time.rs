//! Measures what declaring 500 kernels adds to a debug build:
//! `cargo run -p cuda-ui --example compile_time`.

use std::error::Error;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

const KERNELS: usize = 500;
const RUNS: usize = 5;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let folder = workspace.join("target/compile-time");
    fs::create_dir_all(folder.join("src"))?;
    fs::copy(workspace.join("Cargo.lock"), folder.join("Cargo.lock"))?;
    let manifest = "[package]\nname = \"many\"\nedition = \"2024\"\n[workspace]\n\
                    [dependencies]\ncuda-driver.path = \"../../cuda-driver\"\n";
    fs::write(folder.join("Cargo.toml"), manifest)?;

    let (none, many) = (median_build(&folder, 0)?, median_build(&folder, KERNELS)?);
    println!(
        "no kernel: {none:.2} s; {KERNELS} kernels: {many:.2} s; added: {:.2} s",
        many - none
    );
    Ok(())
}

/// The seconds that a library of this many kernels takes to build, once its dependencies are built.
fn median_build(folder: &Path, kernels: usize) -> Result<f64> {
    let saxpy = include_str!("../../../cuda-driver/examples/kernels/blas.ptx");
    let (header, entry) = saxpy.split_at(saxpy.find(".visible").ok_or("no kernel in the PTX")?);
    let entries: String = (0..kernels)
        .map(|i| entry.replace("saxpy", &format!("k{i}")))
        .collect();
    fs::write(folder.join("many.ptx"), format!("{header}{entries}"))?;

    let declare = |i| {
        format!(
            "/// A kernel.\n#[launch(threads = n)]\n\
             pub safe fn k{i}(#[len(x, y)] n: i32, a: f32, x: &[f32], y: &mut [f32]);\n"
        )
    };
    let items: String = (0..kernels).map(declare).collect();
    let source = format!(
        "#[cuda_driver::kernels(Many, ptx = \"many.ptx\")]\nunsafe extern \"C\" {{\n{items}}}\n"
    );

    let mut times = Vec::new();
    for _ in 0..RUNS {
        fs::write(folder.join("src/lib.rs"), &source)?;
        let start = Instant::now();
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args(["build", "--quiet"])
            .env("CARGO_INCREMENTAL", "0")
            .current_dir(folder);
        if !cargo.status()?.success() {
            return Err("the generated crate does not build".into());
        }
        times.push(start.elapsed().as_secs_f64());
    }
    times.sort_by(f64::total_cmp);
    Ok(times[RUNS / 2])
}
