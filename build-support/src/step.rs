//! One run of a compiler, of any family.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use super::{
    architecture::{Architecture, Code},
    plan::Plan,
};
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
    pub(super) codes: Vec<Code>,
    /// Whether the architecture is the default one.
    pub(super) is_default: bool,
    /// Whether the sources may refer to each other.
    pub(super) is_linked: bool,
}

impl Target {
    pub(super) fn architectures(&self) -> impl Iterator<Item = Architecture> {
        self.codes.iter().map(|it| it.architecture)
    }
}

/// What the compiler is asked for.
#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    /// The text that [`Step::Ptx`] sees for one of the target's architectures.
    Preprocess(&'a Target, Architecture),
    /// The output is PTX if there is one architecture. nvcc also leaves the PTX and the preprocessed text of each in
    /// the scratch folder.
    Ptx(&'a Target),
    /// PTX that is only read for its names, so every error is wanted and no warning.
    Probe(&'a Target, Architecture),
    /// The same from text that is already preprocessed.
    ProbeExcerpt(Architecture),
    /// Only checks the instructions of some PTX, which is ten times as fast as assembling them.
    Check(Architecture),
    /// A fatbin from PTX.
    Assemble(Code),
    /// A fatbin of machine code for these architectures, from PTX that calls the device runtime.
    LinkRuntime(Architecture, &'a [Architecture]),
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
            Self::ProbeExcerpt(_) => "cuda-driver-unit.cup",
            Self::Check(_) | Self::Assemble(_) | Self::LinkRuntime(..) => "cuda-driver-image.ptx",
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

/// How a compiler is started.
#[derive(Clone)]
pub(super) struct Program {
    pub(super) path: PathBuf,
    /// What it is started through, as in `ccache nvcc`.
    pub(super) wrapper: Option<PathBuf>,
}

impl Program {
    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(self.wrapper.as_ref().unwrap_or(&self.path));
        command.args(self.wrapper.as_ref().map(|_| &self.path));
        command
    }

    /// What it prints when it is given only `option`.
    pub(super) fn ask(&self, option: &str) -> Result<String> {
        Ok(run(self.command().arg(option))?.stdout)
    }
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
