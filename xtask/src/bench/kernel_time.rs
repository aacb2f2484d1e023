//! Compares the CPU time of building kernels with that of nvcc alone.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use cuda_driver_build::{Format, Kernels};

use super::build_time::cpu_seconds_of_children;
use crate::{output, root};

/// For each row: its name, whether it builds a fatbin, and what nvcc alone is asked for.
const ROWS: [(&str, bool, &[&str]); 2] = [
    ("PTX for sm_80", false, &["--ptx", "-arch=compute_80"]),
    (
        "A fatbin for sm_80 and sm_90",
        true,
        &[
            "--fatbin",
            "-gencode=arch=compute_80,code=[sm_80,compute_80]",
            "-gencode=arch=compute_90,code=[sm_90,compute_90]",
        ],
    ),
];

/// What is measured when no file is named.
const OWN_FILES: [&str; 3] = [
    "tests/bench/kernels/bench.cu",
    "tests/libraries/sources/launchers.cu",
    "tests/suite/kernels/launches.cu",
];

#[derive(clap::Args)]
pub struct Sources {
    /// Time building these `.cu` files beside nvcc alone, or with none some of this repository's; this needs no GPU
    #[arg(long, value_name = "FILE", num_args = 0.., conflicts_with_all = ["Run", "build_time"])]
    pub kernel_time: Option<Vec<PathBuf>>,
    /// A folder with headers for those files (repeatable)
    #[arg(long, short = 'I', value_name = "FOLDER", requires = "kernel_time")]
    include: Vec<PathBuf>,
    /// Be the build script that is timed, for the row of this number
    #[arg(long, hide = true, requires = "kernel_time")]
    pub script: Option<usize>,
}

/// The results as Markdown. Each file's own go to standard error.
pub fn table(sources: &Sources) -> Result<String> {
    let nvcc = match std::env::var_os("NVCC") {
        Some(nvcc) => nvcc.into(),
        None => crate::toolkit::install()?,
    };
    let mut files = sources.kernel_time.clone().unwrap_or_default();
    if files.is_empty() {
        files.extend(OWN_FILES.map(|it| root().join(it)));
    }
    let absolute = |paths: &[PathBuf]| {
        paths
            .iter()
            .map(std::path::absolute)
            .collect::<Result<Vec<_>, _>>()
    };
    let (files, includes) = (absolute(&files)?, absolute(&sources.include)?);

    let version = output(Command::new(&nvcc).arg("--version"))?;
    let release = version
        .split("release ")
        .nth(1)
        .and_then(|it| it.split(',').next());
    let mut table = format!("nvcc {}.\n\n", release.unwrap_or_default());
    table += "| Output | Files | CPU time of nvcc alone, median | Ours against it, median | Worst |\n|---|--:|--:|--:|--:|\n";
    for (row, (name, ..)) in ROWS.iter().enumerate() {
        let (mut seconds, mut ratios) = (Vec::new(), Vec::new());
        for file in &files {
            match measure(&nvcc, row, file, &includes)? {
                Some([alone, ours]) => {
                    eprintln!(
                        "{name}: {alone:.2} s alone, {ours:.2} s here: {}",
                        file.display()
                    );
                    seconds.push(alone);
                    ratios.push(ours / alone);
                }
                None => eprintln!("{name}: nvcc alone does not compile {}", file.display()),
            }
        }
        ensure!(!ratios.is_empty(), "nvcc compiles none of the files");
        seconds.sort_by(f64::total_cmp);
        ratios.sort_by(f64::total_cmp);
        let (count, middle) = (ratios.len(), ratios.len() / 2);
        let (alone, median, worst) = (seconds[middle], ratios[middle], ratios[count - 1]);
        table += &format!("| {name} | {count} | {alone:.1} s | {median:.2}x | {worst:.2}x |\n");
    }
    Ok(table)
}

/// The seconds of nvcc alone and of a build script with nothing cached, unless the first fails.
fn measure(nvcc: &Path, row: usize, file: &Path, includes: &[PathBuf]) -> Result<Option<[f64; 2]>> {
    let folder = tempfile::tempdir()?;
    let time = |command: &mut Command| {
        command.current_dir(&folder).arg(file);
        command.args(
            includes
                .iter()
                .flat_map(|it| ["-I".as_ref(), it.as_os_str()]),
        );
        let now = || cpu_seconds_of_children().context("CPU time is only measured on Linux");
        let before = now()?;
        output(command)?;
        anyhow::Ok(now()? - before)
    };
    let Ok(alone) = time(
        Command::new(nvcc)
            .args(["-std=c++17", "-o", "alone"])
            .args(ROWS[row].2),
    ) else {
        return Ok(None);
    };
    // This program is built without optimisation, as a build script is.
    let ours = time(
        Command::new(std::env::current_exe()?)
            .args(["bench", "--script", &row.to_string(), "--kernel-time"])
            .env("CUDA_DRIVER_COMPILER", nvcc)
            .env("CARGO_MANIFEST_DIR", folder.path())
            .env("OUT_DIR", folder.path().join("out"))
            .env("CARGO_TERM_QUIET", "true")
            .env_remove("CUDA_DRIVER_ARCHITECTURES"),
    )?;
    Ok(Some([alone, ours]))
}

pub fn script(sources: &Sources, row: usize) -> Result<()> {
    let mut kernels = Kernels::new();
    kernels.files(sources.kernel_time.iter().flatten());
    for folder in &sources.include {
        kernels.include(folder);
    }
    match ROWS[row] {
        (_, true, _) => kernels.architectures([80, 90]),
        (_, false, _) => kernels.architectures([80]).format(Format::Ptx),
    };
    Ok(kernels.build()?)
}
