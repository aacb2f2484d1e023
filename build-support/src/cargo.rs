//! What a build script reads from Cargo and tells it.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use crate::{Error, Result};

fn tell(key: &str, value: &str) {
    if env::var_os("OUT_DIR").is_some() {
        println!("cargo::{key}={value}");
    }
}

/// One of the folders that Cargo gives a build script.
pub(super) fn folder(name: &str) -> Result<PathBuf> {
    env::var_os(name).map(PathBuf::from).ok_or_else(|| {
        Error::new(format!(
            "cannot build: `{name}` is not set; call this from `build.rs`"
        ))
    })
}

/// Cargo's own folder, usually `~/.cargo`.
pub(super) fn home() -> Option<PathBuf> {
    let named = env::var_os("CARGO_HOME").filter(|it| !it.is_empty());
    (named.map(PathBuf::from)).or_else(|| Some(env::home_dir()?.join(".cargo")))
}

/// Reads a variable and has Cargo watch it. An empty one counts as unset.
pub(super) fn var(name: &str) -> Option<OsString> {
    tell("rerun-if-env-changed", name);
    env::var_os(name).filter(|value| !value.is_empty())
}

/// Has Cargo watch a file.
pub(super) fn watch(path: &Path) {
    // Cargo reads lines of UTF-8, so for any other path it watches a folder that holds the file.
    let mut paths = path.ancestors().filter_map(Path::to_str);
    if let Some(path) = paths.find(|path| !path.contains(['\n', '\r']) && path.trim() == *path) {
        tell("rerun-if-changed", path);
    }
}

/// Has the crate linked with a library, which is looked for in `folder` too.
pub(super) fn link(library: &str, folder: &Path) {
    tell("rustc-link-search", &format!("native={}", folder.display()));
    tell("rustc-link-lib", library);
}

/// Shows text to whoever is building.
pub(super) fn warn(text: &str) {
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        tell("warning", line);
    }
}

/// The Rust target, if it is not the host.
pub(super) fn cross_target() -> Option<String> {
    env::var("TARGET")
        .ok()
        .filter(|target| env::var("HOST").is_ok_and(|host| host != *target))
}
