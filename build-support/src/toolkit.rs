//! Finds the CUDA toolkit's headers and libraries, in the layouts of NVIDIA's installer, its Python wheels, conda and
//! Linux distributions.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use crate::{
    compiler::Compiler,
    error::{Error, Result, bail},
    search,
    step::{Program, run},
};

pub(super) struct Toolkit {
    /// The folders that may hold `include` and `lib`, likeliest first.
    homes: Vec<PathBuf>,
}

impl Toolkit {
    /// The one that this nvcc belongs to. With no nvcc, any that the environment names.
    pub(super) fn find(nvcc: Option<&Compiler>, root: &Path) -> Self {
        let tops: Vec<_> = match nvcc {
            Some(Compiler { program, .. }) => {
                let programs = fs::canonicalize(&program.path)
                    .into_iter()
                    .chain([program.path.clone()]);
                let beside = programs.filter_map(|it| Some(it.parent()?.parent()?.to_owned()));
                reported_top(program).into_iter().chain(beside).collect()
            }
            None => search::named_toolkits(root).collect(),
        };
        let targets = match architecture().as_str() {
            "aarch64" => vec!["sbsa".into(), "aarch64".into()],
            other => vec![other.to_owned()],
        };
        let homes = tops.iter().flat_map(|top| {
            let targets = targets
                .iter()
                .map(|it| top.join(format!("targets/{it}-linux")));
            targets.chain([top.clone()])
        });
        Self {
            homes: homes.collect(),
        }
    }

    /// What the host's compiler must be told to search.
    pub(super) fn includes(&self) -> Vec<PathBuf> {
        let mut folders = self.homes.iter().map(|home| home.join("include"));
        let folder = folders.find(|it| it.join("cuda_runtime_api.h").is_file());
        // Naming the system's own folder would move it ahead of the C++ library's.
        let folders = folder.into_iter().flat_map(|it| [it.join("cccl"), it]);
        folders
            .filter(|it| it.is_dir() && it != Path::new("/usr/include"))
            .collect()
    }

    /// nvcc does not find this library in the layout of the Python wheels, so it is told to look in its own folder.
    pub(super) fn copy_device_runtime(&self, scratch: &Path) -> Result<()> {
        let from = self.folder_of("cudadevrt")?.join(library_file("cudadevrt"));
        let copied = fs::copy(&from, scratch.join(library_file("cudadevrt")));
        copied.map(drop).map_err(Error::io("copy", &from))
    }

    /// The folder that holds a static library.
    pub(super) fn folder_of(&self, library: &str) -> Result<PathBuf> {
        let (file, multiarch) = (
            library_file(library),
            format!("lib/{}-linux-gnu", architecture()),
        );
        let names = ["lib64", "lib", "lib/x64", &multiarch];
        let mut folders = (self.homes.iter()).flat_map(|home| names.map(|name| home.join(name)));
        match (
            folders.find(|it| it.join(&file).is_file()),
            self.homes.last(),
        ) {
            (Some(folder), _) => Ok(folder),
            (None, home) => bail!(
                "cannot link the CUDA runtime: there is no `{file}` under `{}`; install the toolkit's static runtime, \
                 which the Python wheel `nvidia-cuda-runtime` and conda's `cuda-cudart-static` hold",
                home.map_or(Path::new("CUDA_HOME"), PathBuf::as_path)
                    .display()
            ),
        }
    }
}

fn library_file(library: &str) -> String {
    match cfg!(windows) {
        true => format!("{library}.lib"),
        false => format!("lib{library}.a"),
    }
}

fn architecture() -> String {
    env::var("CARGO_CFG_TARGET_ARCH").unwrap_or_else(|_| env::consts::ARCH.to_owned())
}

/// Where nvcc says that it is installed, since the program may be a script that runs the real one.
fn reported_top(nvcc: &Program) -> Option<PathBuf> {
    let printed = run(nvcc.command().args(["--dryrun", "-E", "none.cu"])).ok()?;
    let top = printed
        .stderr
        .lines()
        .find_map(|it| it.strip_prefix("#$ TOP="))?;
    fs::canonicalize(top.trim()).ok()
}
