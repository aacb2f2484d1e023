//! One run of a compiler, of any family.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use super::{architecture::Architecture, plan::Plan};
use crate::{
    Format,
    error::{Error, Result, bail},
};

/// The file in the scratch folder that a compiler reads, whatever its language.
pub(super) const INPUT: &str = "cuda-driver-unit.cu";
/// The file in the scratch folder that a compiler writes.
pub(super) const OUTPUT: &str = "cuda-driver-unit.out";

/// What a builder's sources are compiled to.
pub(super) struct Target {
    pub(super) format: Format,
    /// Oldest first. There is exactly one for PTX.
    pub(super) architectures: Vec<Architecture>,
}

/// What the compiler is asked for.
#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    Preprocess(Architecture),
    Ptx(Architecture),
    /// PTX that is only read for its names, so every error is wanted and no warning.
    Probe(Architecture),
    /// Also leaves the PTX of each architecture in the scratch folder.
    Fatbin(&'a [Architecture]),
    /// The text as the host's code sees it.
    PreprocessHost,
    /// Preprocessed C++ for the host compiler, with the GPU's code embedded.
    HostSource(&'a Target),
    /// An object file. nvcc makes it from what [`Step::HostSource`] gave.
    Object,
    /// An object file that is only read for its names, from preprocessed C++.
    HostProbe,
    /// The object file that joins the relocatable GPU code of the archive that is its input.
    DeviceLink(&'a Target),
}

impl Step<'_> {
    /// The file in the scratch folder that it reads.
    pub(super) fn input(self) -> &'static str {
        match self {
            Self::DeviceLink(_) => "cuda-driver-unit.a",
            _ => INPUT,
        }
    }

    /// Runs a prepared command on the step's input, and returns the warnings.
    pub(super) fn finish(self, command: &mut Command) -> Result<String> {
        let Printed { stdout, stderr } = run(command.args([self.input(), "-o", OUTPUT]))?;
        // Microsoft's compiler echoes the name of its input.
        Ok(stdout.replace(INPUT, "") + &stderr)
    }
}

/// Where a step runs and on what.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    pub(super) plan: &'a Plan<'a>,
    pub(super) scratch: &'a Path,
    /// Where quoted includes are looked for, if the source's text is pasted into the input.
    pub(super) source_folder: Option<&'a Path>,
}

pub(super) struct Printed {
    pub(super) stdout: String,
    pub(super) stderr: String,
}

/// Runs a program. If it fails, the error holds all that it printed.
pub(super) fn run(command: &mut Command) -> Result<Printed> {
    let program = PathBuf::from(command.get_program());
    let output = command
        .stdin(Stdio::null())
        .output()
        .map_err(Error::io("run", &program))?;
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    if !output.status.success() {
        bail!(
            "`{}` failed ({}):\n{stdout}{stderr}",
            program.display(),
            output.status
        );
    }
    Ok(Printed { stdout, stderr })
}
