//! A compiler that has been found, and what it is asked to do.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use super::{
    architecture::Architecture,
    cargo, clang, hash,
    nvcc::Nvcc,
    plan::Plan,
    step::{Site, Step, Target, run},
};
use crate::{
    Format,
    error::{Error, Result, bail},
};

/// Variables that compilers read by themselves.
pub(super) const IMPLICIT_INPUTS: [&str; 6] = [
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "CCC_OVERRIDE_OPTIONS",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
];

pub(super) struct Compiler {
    pub(super) program: PathBuf,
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
    pub(super) fn identify(program: PathBuf) -> Result<Self> {
        let version = run(Command::new(&program).arg("--version"))?.stdout;
        let family = if version.contains("clang version") {
            Family::Clang
        } else if version.contains("nvcc") || version.contains("Cuda compilation tools") {
            Family::Nvcc(Nvcc::new(&program)?)
        } else {
            bail!(
                "`{}` is neither nvcc nor clang: its version is `{}`",
                program.display(),
                version.lines().next().unwrap_or_default()
            );
        };
        cargo::watch(&program);
        let file = fs::metadata(&program).map_err(Error::io("read", &program))?;
        let identity = hash::Fields::default()
            .add("program", [program.display()])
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
        let targets = run(Command::new(&self.program).arg("--print-targets"));
        targets.is_ok_and(|targets| targets.stdout.contains("nvptx64"))
    }

    pub(super) fn is_nvcc(&self) -> bool {
        matches!(self.family, Family::Nvcc(_))
    }

    /// Whether a header came with the compiler, which may itself be installed inside the project.
    pub(super) fn owns(&self, header: &Path) -> bool {
        let real = |path: &Path| fs::canonicalize(path).ok();
        let home = real(&self.program).and_then(|it| Some(it.parent()?.parent()?.to_owned()));
        let (Some(home), Some(header)) = (home, real(header)) else {
            return false;
        };
        ["include", "targets", "lib"]
            .iter()
            .any(|folder| header.starts_with(home.join(folder)))
    }

    pub(super) fn target(&self, plan: &Plan) -> Result<Target> {
        let mut architectures = plan.architectures.clone();
        let wants_fatbin = self.is_nvcc() && !architectures.is_empty();
        let format = plan.settings.format.unwrap_or(if wants_fatbin {
            Format::Fatbin
        } else {
            Format::Ptx
        });
        if format == Format::Fatbin && !self.is_nvcc() {
            bail!(
                "cannot build a fatbin with `{}`: that takes nvcc; install the CUDA toolkit or ask for `Format::Ptx`",
                self.program.display()
            );
        }
        if architectures.is_empty() {
            architectures.push(match self.family {
                Family::Nvcc(_) => Nvcc::default_architecture(&self.program),
                Family::Clang => Architecture::PORTABLE,
            });
        }
        if format == Format::Ptx && architectures.len() > 1 {
            architectures.truncate(1);
            if plan.settings.format.is_none() {
                cargo::warn(&format!(
                    "clang builds PTX for sm_{} only, which newer GPUs also run; a fatbin for each architecture takes nvcc",
                    architectures[0]
                ));
            }
        }
        Ok(Target {
            format,
            architectures,
        })
    }

    /// Carries out a step, and returns the warnings.
    pub(super) fn run(&self, site: Site, step: Step) -> Result<String> {
        let mut command = Command::new(&self.program);
        command.current_dir(site.scratch);
        match &self.family {
            Family::Nvcc(nvcc) => nvcc.prepare(&mut command, site, step)?,
            Family::Clang => clang::prepare(&mut command, site, step)?,
        }
        step.finish(&mut command)
            .map_err(|error| match self.family {
                Family::Nvcc(_) => error,
                Family::Clang => clang::explain(error),
            })
    }
}
