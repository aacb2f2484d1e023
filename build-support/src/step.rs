//! One run of a compiler, of either family.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use super::{architecture::Architecture, plan::Plan};
use crate::error::{Error, Result, bail};

/// What the compiler is asked for.
#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    Preprocess(Architecture),
    Ptx(Architecture),
    /// PTX that is only read for its names, so every error is wanted and no warning.
    Probe(Architecture),
    /// Also leaves the PTX of each architecture in the scratch folder.
    Fatbin(&'a [Architecture]),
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
