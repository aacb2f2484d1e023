//! Finds files both under cargo and in a bundle, where paths from compile time mean nothing.

use std::env::{self, consts};
use std::path::{Path, PathBuf};

use crate::TestResult;

/// The folder that holds the workspace's sources.
#[must_use]
pub fn workspace_root() -> PathBuf {
    let here = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    env::var_os("CUDA_DRIVER_WORKSPACE").map_or_else(here, PathBuf::from)
}

/// A file that was built along with this test: a binary's name, or `examples/<name>`.
///
/// # Errors
///
/// If it is neither beside the test binary nor one folder up.
pub fn artifact(name: &str) -> TestResult<PathBuf> {
    let binary = env::current_exe()?;
    let mut paths = binary
        .ancestors()
        .skip(1)
        .take(2)
        .map(|folder| folder.join(name));
    let missing = || format!("`{name}` was not built along with {}", binary.display()).into();
    paths.find(|path| path.is_file()).ok_or_else(missing)
}

/// A shared library that was built along with this test, by its crate's name: `"cuda_sim"`.
///
/// # Errors
///
/// As for [`artifact`].
pub fn library(name: &str) -> TestResult<PathBuf> {
    artifact(&[consts::DLL_PREFIX, name, consts::DLL_SUFFIX].concat())
}
