//! A compiler that has been found, and what it is asked to do.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{
    cargo, clang, hash,
    nvcc::Nvcc,
    step::{Program, Site, Step},
};
use crate::error::{Error, Result, bail};

/// Variables that compilers read by themselves.
pub(super) const IMPLICIT_INPUTS: [&str; 7] = [
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "CUDAHOSTCXX",
    "CCC_OVERRIDE_OPTIONS",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
];

pub(super) struct Compiler {
    pub(super) program: Program,
    family: Family,
    /// Changes whenever the same source might come out differently.
    pub(super) identity: String,
}

enum Family {
    Nvcc(Nvcc),
    Clang,
}

impl Compiler {
    /// Asks a program what it is. Its version is never interpreted, so any will do.
    pub(super) fn identify(path: PathBuf) -> Result<Self> {
        Self::identify_wrapped(None, path)
    }

    pub(super) fn identify_wrapped(wrapper: Option<PathBuf>, path: PathBuf) -> Result<Self> {
        let path = beside_its_profile(&path).unwrap_or(path);
        let program = Program { path, wrapper };
        let (path, version) = (&program.path, program.ask("--version")?);
        let family = if version.contains("clang version") {
            Family::Clang
        } else if version.contains("nvcc") || version.contains("Cuda compilation tools") {
            Family::Nvcc(Nvcc::new(program.clone())?)
        } else {
            bail!(
                "`{}` is neither nvcc nor clang: its version is `{}`",
                path.display(),
                version.lines().next().unwrap_or_default()
            );
        };
        cargo::watch(path);
        let file = fs::metadata(path).map_err(Error::io("read", path))?;
        let identity = hash::Fields::default()
            .add("program", [path.display()])
            .add("version", [version])
            .add(
                "file",
                [format!("{} {:?}", file.len(), file.modified().ok())],
            )
            .add(
                "environment",
                IMPLICIT_INPUTS.map(|name| format!("{:?}", cargo::var(name))),
            )
            .finish();
        Ok(Self {
            program,
            family,
            identity,
        })
    }

    /// False for a clang that was built without the back end, as Apple's is.
    pub(super) fn builds_for_gpus(&self) -> bool {
        (self.program.ask("--print-targets")).is_ok_and(|targets| targets.contains("nvptx64"))
    }

    pub(super) fn is_nvcc(&self) -> bool {
        self.as_nvcc().is_some()
    }

    pub(super) fn as_nvcc(&self) -> Option<&Nvcc> {
        match &self.family {
            Family::Nvcc(nvcc) => Some(nvcc),
            Family::Clang => None,
        }
    }

    /// Whether a header came with the compiler, which may itself be installed inside the project.
    pub(super) fn owns(&self, header: &Path) -> bool {
        let real = |path: &Path| fs::canonicalize(path).ok();
        let home = real(&self.program.path).and_then(|it| Some(it.parent()?.parent()?.to_owned()));
        let (Some(home), Some(header)) = (home, real(header)) else {
            return false;
        };
        ["include", "targets", "lib"]
            .iter()
            .any(|folder| header.starts_with(home.join(folder)))
    }

    /// Carries out a step, and returns the warnings.
    pub(super) fn run(&self, site: Site, step: Step) -> Result<String> {
        match &self.family {
            Family::Nvcc(nvcc) => nvcc.run(site, step),
            Family::Clang => clang::run(&self.program, site, step),
        }
    }
}

/// nvcc finds its toolkit through the `nvcc.profile` beside the path that it was started by, so a link to it is
/// followed until there is one. A link to anything else, such as ccache, must be started by its own name.
fn beside_its_profile(program: &Path) -> Option<PathBuf> {
    /// As many as Linux follows.
    const MAX_LINKS: usize = 40;
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(program.to_owned()), follow)
        .take(MAX_LINKS)
        .find(|it| it.with_file_name("nvcc.profile").is_file())
}
