//! Where a library may be, if the system's loader does not find it by its name.

use std::env;
use std::path::{Path, PathBuf};

/// The variable that tells the system's loader where else to look.
pub(crate) const LIBRARY_PATH: &str = if cfg!(windows) {
    "PATH"
} else {
    "LD_LIBRARY_PATH"
};

/// The folders on the library path, and then those of `folders`. The system's own are not among them.
pub fn library_folders() -> Vec<PathBuf> {
    [listed(LIBRARY_PATH), folders()].concat()
}

/// The folders of the CUDA toolkit, of a conda environment, and of NVIDIA's Python wheels.
pub(super) fn folders() -> Vec<PathBuf> {
    let roots = [
        "VIRTUAL_ENV",
        "CONDA_PREFIX",
        "CUDA_HOME",
        "CUDA_PATH",
        "CUDA_ROOT",
    ];
    let mut roots: Vec<_> = roots.into_iter().flat_map(listed).collect();
    for folder in listed("PATH") {
        if folder.join("python.exe").exists() {
            roots.push(folder.clone());
        }
        if ["python3", "python.exe"]
            .iter()
            .any(|name| folder.join(name).exists())
        {
            roots.extend(folder.parent().map(Path::to_owned));
        }
    }
    roots.extend(listed("HOME").iter().map(|home| home.join(".local")));
    roots.extend(["/usr/local", "/usr/local/cuda"].map(PathBuf::from));

    let mut packages = listed("PYTHONPATH");
    for root in &roots {
        let pythons = inside(&root.join("lib")).filter(|it| {
            it.file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b"python3"))
        });
        for python in pythons.chain([root.join("Lib")]) {
            packages.extend(["site-packages", "dist-packages"].map(|name| python.join(name)));
        }
    }
    let wheels = packages
        .iter()
        .flat_map(|folder| inside(&folder.join("nvidia")));
    let ends: &[_] = match cfg!(windows) {
        true => &["bin", "bin/x64", "bin/x86_64", "Library/bin"],
        false => &["lib64", "lib"],
    };
    let mut folders = Vec::new();
    for root in wheels.chain(roots) {
        for folder in ends.iter().map(|end| root.join(end)) {
            if folder.is_absolute() && folder.is_dir() && !folders.contains(&folder) {
                folders.push(folder);
            }
        }
    }
    folders
}

fn listed(variable: &str) -> Vec<PathBuf> {
    let list = env::var_os(variable).unwrap_or_default();
    // A relative entry would load code from wherever the program was started.
    Vec::from_iter(env::split_paths(&list).filter(|path| path.is_absolute()))
}

/// In the order of their names.
pub(crate) fn inside(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths.into_iter()
}
