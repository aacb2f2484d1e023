//! Times clean debug builds of a program that launches one kernel, with this library and with cudarc.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::Result;

use crate::{cargo, output, root};

const ROUNDS: usize = 3;

const OURS: &str = r#"
#[cuda_driver::kernels(Kernels, ptx = "bench.ptx")]
unsafe extern "C" {
    #[launch(threads = n)]
    safe fn axpy(#[len(x, y)] n: u32, a: u32, x: &[u32], y: &mut [u32]);
}

fn main() -> cuda_driver::Result<()> {
    let context = cuda_driver::Context::primary(0)?;
    let (stream, kernels) = (context.create_stream()?, Kernels::load(&context)?);
    let (x, mut y) = (stream.upload(&[1, 2, 3])?, stream.zeros(3)?);
    kernels.axpy(&stream, 2, &x, &mut y)?;
    println!("{:?}", stream.download(&y)?);
    Ok(())
}
"#;

const CUDARC: &str = r#"
use cudarc::driver::{CudaContext, DriverError, LaunchConfig, PushKernelArg};

fn main() -> Result<(), DriverError> {
    let context = CudaContext::new(0)?;
    let stream = context.new_stream()?;
    let axpy = context.load_module(include_str!("../bench.ptx").into())?.load_function("axpy")?;
    let (x, mut y) = (stream.clone_htod(&[1u32, 2, 3])?, stream.alloc_zeros::<u32>(3)?);
    let mut launch = stream.launch_builder(&axpy);
    unsafe { launch.arg(&3u32).arg(&2u32).arg(&x).arg(&mut y).launch(LaunchConfig::for_num_elems(3)) }?;
    println!("{:?}", stream.clone_dtoh(&y)?);
    Ok(())
}
"#;

/// The results as Markdown.
pub fn table() -> Result<String> {
    let least = r#"default-features = false, features = ["std", "driver", "nvrtc", "dynamic-loading", "cuda-13000"]"#;
    let cudarc = |features| format!(r#"cudarc = {{ version = "0.19", {features} }}"#);
    let programs = [
        (
            "cuda-driver",
            r#"cuda-driver.path = "../../../cuda-driver""#.into(),
            OURS,
        ),
        ("cudarc", cudarc(r#"features = ["cuda-13000"]"#), CUDARC),
        ("cudarc, fewest features", cudarc(least), CUDARC),
    ];
    let mut folders = Vec::new();
    for (index, (_, dependency, source)) in programs.iter().enumerate() {
        folders.push(create(&index.to_string(), dependency, source)?);
    }
    let mut seconds = vec![Vec::new(); programs.len()];
    for _ in 0..ROUNDS {
        for (folder, seconds) in folders.iter().zip(&mut seconds) {
            seconds.push(build_afresh(folder)?);
        }
    }

    let (cores, version) = (
        std::thread::available_parallelism()?,
        output(cargo().arg("--version"))?,
    );
    let version = version.split(" (").next().unwrap_or_default().trim();
    let mut table = format!("{version}, {cores} cores, medians of {ROUNDS} builds.\n\n");
    table += "| Dependency | Packages | Time | CPU time |\n|---|--:|--:|--:|\n";
    for (((name, ..), folder), seconds) in programs.iter().zip(&folders).zip(seconds) {
        let [time, cpu] =
            [0, 1].map(|clock| median(seconds.iter().filter_map(|both| both[clock]).collect()));
        writeln!(table, "| {name} | {} | {time} | {cpu} |", packages(folder)?)?;
    }
    Ok(table)
}

/// Writes a crate, with the workspace's versions of its dependencies, and downloads those.
fn create(name: &str, dependency: &str, source: &str) -> Result<PathBuf> {
    let folder = root().join("target/build-time").join(name);
    fs::create_dir_all(folder.join("src"))?;
    let package = "[workspace]\n\n[package]\nname = \"program\"\nedition = \"2024\"";
    fs::write(
        folder.join("Cargo.toml"),
        format!("{package}\n\n[dependencies]\n{dependency}\n"),
    )?;
    fs::write(folder.join("src/main.rs"), source)?;
    fs::copy(
        root().join("tests/bench/kernels/bench.ptx"),
        folder.join("bench.ptx"),
    )?;
    fs::copy(root().join("Cargo.lock"), folder.join("Cargo.lock"))?;
    crate::run(cargo_in(&folder).args(["fetch", "--quiet"]))?;
    Ok(folder)
}

/// The seconds that it takes, and where the system tells, those of the CPU.
fn build_afresh(folder: &Path) -> Result<[Option<f64>; 2]> {
    crate::run(cargo_in(folder).args(["clean", "--quiet"]))?;
    let (start, cpu_before) = (Instant::now(), cpu_seconds_of_children());
    crate::run(cargo_in(folder).args(["build", "--quiet", "--offline"]))?;
    let cpu = cpu_seconds_of_children()
        .zip(cpu_before)
        .map(|(after, before)| after - before);
    Ok([Some(start.elapsed().as_secs_f64()), cpu])
}

/// Linux gives the user and system time of finished children in hundredths, 14th and 15th after the name.
pub(super) fn cpu_seconds_of_children() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/stat").ok()?;
    let times = status
        .rsplit_once(')')?
        .1
        .split_whitespace()
        .skip(13)
        .take(2);
    times
        .map(|time| Some(time.parse::<f64>().ok()? / 100.0))
        .sum()
}

fn median(mut seconds: Vec<f64>) -> String {
    seconds.sort_by(f64::total_cmp);
    seconds
        .get(seconds.len() / 2)
        .map_or_else(String::new, |median| format!("{median:.1} s"))
}

/// How many packages the program needs.
fn packages(folder: &Path) -> Result<usize> {
    let tree = output(cargo_in(folder).args(["tree", "--prefix=none", "--no-dedupe"]))?;
    let packages: std::collections::BTreeSet<_> = tree.lines().skip(1).collect();
    Ok(packages.len())
}

/// Cargo with a target folder of the crate's own, and no compiler cache.
///
/// It would compile a dependency by path incrementally, which costs a third more, but never one from git or a registry.
fn cargo_in(folder: &Path) -> Command {
    let mut command = cargo();
    command
        .current_dir(folder)
        .env("CARGO_TARGET_DIR", folder.join("target"))
        .env("CARGO_INCREMENTAL", "0")
        .env("RUSTC_WRAPPER", "");
    command
}
