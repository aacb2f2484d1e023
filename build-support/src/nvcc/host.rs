//! The C++ compilers that nvcc may be pointed at.

use std::{env, ffi::OsString, path::PathBuf, process::Command};

use crate::{Result, cargo, shell::check_path};

#[derive(Clone)]
pub(super) struct Host {
    /// `None` leaves the choice to nvcc.
    program: Option<PathBuf>,
    environment: Vec<(OsString, OsString)>,
    /// Whether its objects can be linked into the crate, even if that is cross-compiled.
    pub(super) is_for_target: bool,
    /// Whether it is given `-fmacro-prefix-map`, which MSVC and GCC 7 lack.
    pub(super) maps_paths: bool,
}

impl Host {
    /// Best first, and never empty.
    ///
    /// One that is named for nvcc is the only one. `CXX` and a cross compiler are meant for all C++ and may not suit
    /// nvcc, so its own choice stands behind them. Otherwise that comes first.
    pub(super) fn candidates() -> Vec<Self> {
        let own = Self {
            program: None,
            environment: Vec::new(),
            is_for_target: false,
            maps_paths: !cfg!(windows),
        };
        // Older releases do not read `NVCC_CCBIN` themselves.
        let named = ["NVCC_CCBIN", "CUDAHOSTCXX"]
            .into_iter()
            .find_map(cargo::var);
        // The `cc` crate knows `CXX`, cross compilers and where Visual Studio is.
        let tool = (named.is_none() && env::var_os("TARGET").is_some()).then(|| {
            cc::Build::new()
                .cpp(true)
                .cargo_warnings(false)
                .try_get_compiler()
                .ok()
        });
        let for_target = |program: PathBuf, environment| Self {
            program: Some(program),
            environment,
            is_for_target: true,
            ..own
        };
        let mut hosts = match (named, tool.flatten()) {
            (Some(program), _) => vec![for_target(program.into(), Vec::new())],
            // On Windows nvcc takes only MSVC.
            (None, Some(tool)) if tool.is_like_msvc() || !cfg!(windows) => {
                let variables = tool
                    .get_envs()
                    .map(|(name, value)| (name.into(), value.into()));
                let found = for_target(tool.path().to_owned(), variables.collect());
                match tool.path().as_os_str() == "c++" && cargo::cross_target().is_none() {
                    true => vec![own, found],
                    false => vec![found, own],
                }
            }
            (None, _) => vec![own],
        };
        let mapping = hosts.iter().filter(|it| it.maps_paths).cloned();
        let plain = Vec::from_iter(mapping.map(|it| Self {
            maps_paths: false,
            ..it
        }));
        hosts.extend(plain);
        hosts
    }

    pub(super) fn name_in(&self, nvcc: &mut Command) -> Result<()> {
        if let Some(program) = &self.program {
            check_path(program)?;
            // nvcc runs in a scratch folder.
            let is_relative = program.components().count() > 1;
            let root = cargo::folder("CARGO_MANIFEST_DIR")
                .ok()
                .filter(|_| is_relative);
            nvcc.arg("-ccbin")
                .arg(root.unwrap_or_default().join(program));
        }
        nvcc.envs(self.environment.iter().cloned());
        Ok(())
    }
}
