//! Times a miss and a hit of the cache of compiled kernels, up to the driver's load. It needs NVRTC, and no GPU.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use cuda_driver::Driver;
use cuda_driver::nvrtc::{Compiler, Source};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Names the row of which a new process is to time one hit.
const ROW: &str = "CUDA_DRIVER_BENCH_ROW";

#[cuda_driver::kernels(Kernels)]
unsafe extern "C" {
    fn saxpy0(n: i32, a: f32, x: &[f32], y: &mut [f32]);
}

/// The label, the header and the number of kernels.
const ROWS: [(&str, Option<&str>, usize); 4] = [
    ("1 kernel", None, 1),
    ("1 kernel and `cuda_fp16.h`", Some("cuda_fp16.h"), 1),
    (
        "1 kernel and `cooperative_groups.h`",
        Some("cooperative_groups.h"),
        1,
    ),
    ("100 kernels", None, 100),
];

fn text(row: usize) -> Result<String> {
    let (_, header, kernels) = ROWS[row];
    let mut text = header.map_or_else(String::new, |it| format!("#include <{it}>\n"));
    for number in 0..kernels {
        writeln!(
            text,
            "__global__ void saxpy{number}(int n, float a, const float* x, float* y) {{
                 int i = blockIdx.x * blockDim.x + threadIdx.x;
                 if (i < n) y[i] += a * x[i] + {number};
             }}"
        )?;
    }
    Ok(text)
}

/// The milliseconds from text to checked code.
fn time(compiler: impl FnOnce() -> Result<Compiler>, text: &str, should_hit: bool) -> Result<f64> {
    let start = Instant::now();
    let compiled = compiler()?.compile_for(&Source::new("bench.cu", text), "90a")?;
    compiled.check::<Kernels>()?;
    let time = start.elapsed().as_secs_f64() * 1e3;
    assert_eq!(compiled.is_from_cache(), should_hit);
    Ok(time)
}

fn median(count: usize, mut sample: impl FnMut() -> Result<f64>) -> Result<f64> {
    let mut times = (0..count).map(|_| sample()).collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[count / 2])
}

fn measure(compiler: &Compiler, row: usize, cache: &Path) -> Result<[f64; 3]> {
    let (text, same) = (text(row)?, || Ok(compiler.clone()));
    let miss = median(3, || {
        _ = fs::remove_dir_all(cache);
        time(same, &text, false)
    })?;
    let mut process = Command::new(env::current_exe()?);
    process
        .env(ROW, row.to_string())
        .env("CUDA_DRIVER_CACHE", cache);
    let first = median(11, || {
        Ok(String::from_utf8(process.output()?.stdout)?.parse()?)
    })?;
    Ok([miss, first, median(201, || time(same, &text, true))?])
}

fn main() -> Result<()> {
    if let Ok(row) = env::var(ROW) {
        // A program has started the driver by the time it has a device to compile for.
        _ = Driver::get();
        print!(
            "{}",
            time(|| Ok(Compiler::new()?), &text(row.parse()?)?, true)?
        );
        return Ok(());
    }
    let folder = tempfile::tempdir()?;
    let cache = folder.path().join("cache");
    let compiler = Compiler::new()?.cache(&cache);
    println!(
        "NVRTC {} in {}, medians in ms\n",
        compiler.version()?,
        compiler.library_path().display()
    );
    println!("| Source | Miss | First hit of a process | Later hit |\n|---|--:|--:|--:|");
    for (row, (label, ..)) in ROWS.iter().enumerate() {
        match measure(&compiler, row, &cache) {
            Ok([miss, first, later]) => {
                println!("| {label} | {miss:.0} | {first:.2} | {later:.2} |")
            }
            // The wheels that come with PyTorch have only some of CUDA's headers.
            Err(error) if error.to_string().contains("cannot open source file") => {
                println!("| {label} | a header is not installed | | |");
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
