//! The folder that a compiler runs in.

use std::{
    env, fs,
    hash::{BuildHasher, RandomState},
    path::{Path, PathBuf},
};

use super::shell::is_shell_syntax;
use crate::error::{Error, Result, bail};

/// An empty folder that is removed on drop.
pub(super) struct Scratch(PathBuf);

impl Scratch {
    /// Makes `preferred`, or a temporary folder if nvcc is to run there and would trip on its path.
    pub(super) fn new(preferred: PathBuf, for_nvcc: bool) -> Result<Self> {
        // An interrupted build may have left it.
        _ = fs::remove_dir_all(&preferred);
        fs::create_dir_all(&preferred).map_err(Error::io("create", &preferred))?;
        let preferred = Self(preferred);
        if !for_nvcc || suits_nvcc(preferred.path()) {
            return Ok(preferred);
        }
        let Some(parent) = [env::temp_dir(), "/tmp".into()]
            .into_iter()
            .find(|it| suits_nvcc(it))
        else {
            bail!(
                "nvcc cannot run in `{}`; set `TMPDIR` to a path with no `$`, quote, backtick or comma",
                preferred.path().display()
            );
        };
        let path = parent.join(format!(
            "cuda-driver-{:016x}",
            RandomState::new().hash_one(())
        ));
        fs::create_dir(&path).map_err(Error::io("create", &path))?;
        Ok(Self(path))
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }
}

fn suits_nvcc(folder: &Path) -> bool {
    let is_plain = |path: &Path| {
        path.to_str()
            .is_some_and(|it| !is_shell_syntax(it) && !it.contains([',', '\'']))
    };
    is_plain(folder) && fs::canonicalize(folder).is_ok_and(|real| is_plain(&real))
}

impl Drop for Scratch {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.0);
    }
}
