//! The command that installs nvcc on a machine with no toolkit.

use std::path::PathBuf;

use super::cargo;

pub(super) const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };

/// The end of an error's message. The folder spares the user a virtual environment, without which many systems
/// refuse to install anything.
pub(super) fn how_to_install() -> String {
    let target = own_packages().map(|it| format!(" --upgrade --target \"{}\"", it.display()));
    format!(
        "install nvcc, which the next build finds by itself:\n    {PYTHON} -m pip install{} \"cuda-toolkit[nvcc,cccl]\"",
        target.unwrap_or_default()
    )
}

/// Where the command of [`how_to_install`] puts NVIDIA's wheels.
pub(super) fn own_packages() -> Option<PathBuf> {
    Some(cargo::home()?.join("cuda-toolkit"))
}
