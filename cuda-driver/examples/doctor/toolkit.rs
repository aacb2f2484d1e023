//! The compilers and NVIDIA's libraries on this machine. A program may need none, so nothing here fails the report.

use std::env::{self, consts::EXE_EXTENSION};
use std::ffi::c_int;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_driver::__private::library_folders;
use cuda_driver::Version;
use libloading::Library;

/// What is printed of one program or library.
struct Found {
    version: String,
    /// The CUDA release that it belongs to.
    cuda: Option<Version>,
}

type Probe = unsafe fn(&Library, &Path) -> Option<Found>;

/// Prints each, and whether it suits the driver, if there is one.
pub fn report(driver: Option<Version>) {
    println!("\ncompilers, for build scripts");
    section("nvcc", nvcc_programs().iter().map(|it| nvcc(it, driver)));
    section("clang", clang_programs().iter().map(|it| clang(it)));

    println!("\nlibraries, for the features of those names");
    let majors = |unix: &str, windows: &str| {
        ["13", "12"].map(|major| if cfg!(windows) { windows } else { unix }.replace('*', major))
    };
    let nvrtcs = majors("libnvrtc.so.*", "nvrtc64_*0_0.dll");
    let blases = majors("libcublas.so.*", "cublas64_*.dll");
    let libraries: [(_, &[String], Probe); 3] = [
        ("NVRTC", &nvrtcs, nvrtc),
        ("cuBLAS", &blases, cublas),
        ("NCCL", &["libnccl.so.2".into()], nccl),
    ];
    for (label, names, probe) in libraries {
        // Only NVRTC is looked for in the folders before the system's loader is asked.
        let found = names
            .iter()
            .filter_map(|name| library(name, label == "NVRTC", probe, driver));
        section(label, found);
    }
}

fn section(label: &str, lines: impl Iterator<Item = String>) {
    if lines.inspect(|line| println!("  {label:22}{line}")).count() == 0 {
        println!("  {label:22}not found");
    }
}

/// Code from any CUDA release runs on a driver of that major version or a later one.
fn verdict(cuda: Option<Version>, driver: Option<Version>) -> String {
    match (cuda, driver) {
        (_, None) => String::new(),
        (None, _) => ": its CUDA version is not known".into(),
        (Some(Version { major: ..12, .. }), _) => {
            ": too old; install one for CUDA 12 or later".into()
        }
        (Some(cuda), Some(driver)) if cuda.major > driver.major => format!(
            ": too new for the driver; update that, or install one for CUDA {}",
            driver.major
        ),
        _ => ": suits the driver".into(),
    }
}

fn nvcc_programs() -> Vec<PathBuf> {
    let in_toolkits = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(env::var_os);
    let cargo_home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(Path::new(&env::var_os("HOME")?).join(".cargo")));
    let folders = (in_toolkits.map(|it| Path::new(&it).join("bin")))
        .chain(path_folders())
        .chain(
            library_folders()
                .into_iter()
                .map(|it| it.with_file_name("bin")),
        )
        .chain(cargo_home.map(|it| it.join("cuda-toolkit/nvidia/cu13/bin")))
        .chain(["/opt/cuda/bin".into()]);
    let programs = folders.map(|it| it.join("nvcc").with_extension(EXE_EXTENSION));
    let named = ["NVCC", "CUDACXX"].into_iter().filter_map(env::var_os);
    distinct(named.map(PathBuf::from).chain(programs))
}

fn clang_programs() -> Vec<PathBuf> {
    let is_clang = |path: &PathBuf| {
        let name = path
            .file_stem()
            .and_then(|it| it.to_str())
            .unwrap_or_default();
        name == "clang"
            || name
                .strip_prefix("clang-")
                .is_some_and(|it| it.parse::<u32>().is_ok())
    };
    let files = path_folders()
        .into_iter()
        .flat_map(fs::read_dir)
        .flatten()
        .flatten();
    distinct(files.map(|it| it.path()).filter(is_clang))
}

fn path_folders() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path)
        .filter(|it| it.is_absolute())
        .collect()
}

/// Those that exist, less any that is a link to an earlier one.
fn distinct(paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut seen = std::collections::HashSet::new();
    paths
        .filter(|path| path.canonicalize().is_ok_and(|it| seen.insert(it)))
        .collect()
}

fn printed(program: &Path, option: &str) -> String {
    let output = Command::new(program).arg(option).output();
    output.map_or_else(
        |_| String::new(),
        |it| String::from_utf8_lossy(&it.stdout).into_owned(),
    )
}

/// The `13.0` that `text` starts with.
fn leading_version(text: &str) -> Option<Version> {
    let (major, rest) = text.split_once('.')?;
    let minor = rest.split(|c: char| !c.is_ascii_digit()).next()?;
    Some(Version {
        major: major.parse().ok()?,
        minor: minor.parse().ok()?,
    })
}

fn version_after(word: &str, text: &str) -> Option<Version> {
    leading_version(text.split_once(word)?.1)
}

fn nvcc(program: &Path, driver: Option<Version>) -> String {
    let path = program.display();
    match (
        version_after("release ", &printed(program, "--version")),
        driver,
    ) {
        (None, _) => format!("{path} does not tell its version"),
        (Some(cuda), Some(driver)) if cuda.major > driver.major && driver.major >= 12 => {
            format!(
                "{cuda}, {path}: newer than the driver, which will compile its PTX at the first load"
            )
        }
        (Some(cuda), _) => format!("{cuda}, {path}{}", verdict(Some(cuda), driver)),
    }
}

fn clang(program: &Path) -> String {
    let path = program.display();
    match version_after("clang version ", &printed(program, "--version")) {
        None => format!("{path} does not tell its version"),
        Some(version) if printed(program, "--print-targets").contains("nvptx64") => {
            format!("{version}, {path}: builds simple kernels, for any driver")
        }
        Some(version) => format!("{version}, {path}: cannot build kernels, since it lacks NVPTX"),
    }
}

/// Describes the first library of this name that loads, or else why one that exists does not.
fn library(
    name: &str,
    folders_first: bool,
    probe: Probe,
    driver: Option<Version>,
) -> Option<String> {
    let mut paths = distinct(library_folders().iter().map(|it| it.join(name)));
    paths.insert(if folders_first { paths.len() } else { 0 }, name.into());
    let mut failure = None;
    for path in paths {
        // SAFETY: it is NVIDIA's library of this name, which stays loaded.
        let library = match unsafe { Library::new(&path) } {
            Ok(library) => std::mem::ManuallyDrop::new(library),
            Err(error) => {
                let cause = std::error::Error::source(&error)
                    .map_or(error.to_string(), ToString::to_string);
                failure = failure.or(path
                    .is_absolute()
                    .then(|| format!("{} does not load: {cause}", path.display())));
                continue;
            }
        };
        let path = if path.is_absolute() {
            path
        } else {
            mapped(name).unwrap_or(path)
        };
        // SAFETY: the name is that of the library which `probe` is for.
        return Some(match unsafe { probe(&library, &path) } {
            Some(Found { version, cuda }) => {
                format!("{version}, {}{}", path.display(), verdict(cuda, driver))
            }
            None => format!("{} does not tell its version", path.display()),
        });
    }
    failure
}

/// The file that Linux has loaded for this name.
fn mapped(name: &str) -> Option<PathBuf> {
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let line = maps
        .lines()
        .find(|line| line.contains(&format!("/{name}")))?;
    Some(line[line.find('/')?..].into())
}

/// # Safety
/// The library is NVRTC.
unsafe fn nvrtc(library: &Library, _: &Path) -> Option<Found> {
    let (mut major, mut minor) = (0, 0);
    // SAFETY: this is the function's type, and neither number is negative.
    unsafe {
        library
            .get::<unsafe extern "C" fn(&mut u32, &mut u32) -> c_int>("nvrtcVersion")
            .ok()?(&mut major, &mut minor)
    };
    let cuda = Version { major, minor };
    Some(Found {
        version: cuda.to_string(),
        cuda: Some(cuda),
    })
}

/// # Safety
/// The library is cuBLAS.
unsafe fn cublas(library: &Library, _: &Path) -> Option<Found> {
    // SAFETY: this is the function's type.
    let get = unsafe {
        library.get::<unsafe extern "C" fn(c_int, &mut u32) -> c_int>("cublasGetProperty")
    }
    .ok()?;
    let [major, minor, patch] = [0, 1, 2].map(|property| {
        let mut value = 0;
        // SAFETY: these are the three properties.
        unsafe { get(property, &mut value) };
        value
    });
    // Its major version is CUDA's.
    Some(Found {
        version: format!("{major}.{minor}.{patch}"),
        cuda: Some(Version { major, minor: 0 }),
    })
}

/// # Safety
/// The library is NCCL.
unsafe fn nccl(library: &Library, path: &Path) -> Option<Found> {
    let mut code = 0;
    // SAFETY: this is the function's type.
    unsafe {
        library
            .get::<unsafe extern "C" fn(&mut u32) -> c_int>("ncclGetVersion")
            .ok()?(&mut code)
    };
    let version = format!("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
    let cuda = built_for(path);
    Some(Found {
        version: cuda.iter().fold(version, |version, cuda| {
            format!("{version} for CUDA {cuda}")
        }),
        cuda,
    })
}

/// No function of NCCL's tells its CUDA version, but its file has the text `2.19.3+cuda12.3`.
fn built_for(path: &Path) -> Option<Version> {
    let mut file = BufReader::new(File::open(path).ok()?);
    let mut next = [0; 9];
    while file.skip_until(b'+').ok()? > 0 {
        file.read_exact(&mut next).ok()?;
        if let Some(version) = next
            .strip_prefix(b"cuda")
            .and_then(|it| leading_version(&String::from_utf8_lossy(it)))
        {
            return Some(version);
        }
        file.seek_relative(-(next.len() as i64)).ok()?;
    }
    None
}
