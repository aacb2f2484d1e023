//! Command lines for nvcc.
//!
//! nvcc splits its arguments at commas and pastes them, and its working folder, into shell
//! commands. So nothing of the user's goes on its command line but flags: the input has a fixed
//! name in a harmless folder, and includes and defines travel in a response file that only the host
//! compiler opens.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
};

use super::{
    architecture::Architecture,
    cargo,
    output::write_if_changed,
    step::{Site, Step, Target, run},
};
use crate::{
    Format,
    error::{Result, bail},
};

const RESPONSE_FILE: &str = "cuda-driver-unit.rsp";

/// Whether a shell would do more with this text, between double quotes, than pass it on.
pub(super) fn is_shell_syntax(text: &str) -> bool {
    let special = if cfg!(windows) { "\"%" } else { "\"$`\\" };
    text.contains(|c: char| c.is_control() || special.contains(c))
}

pub(super) struct Nvcc {
    /// The C++ compiler that nvcc preprocesses with, unless the choice is left to nvcc.
    host_compiler: Option<PathBuf>,
    /// What that compiler needs in its environment.
    environment: Vec<(OsString, OsString)>,
}

impl Nvcc {
    pub(super) fn new(program: &Path) -> Result<Self> {
        // The `cc` crate knows `CXX`, cross compilers and where Visual Studio is.
        let in_build_script = env::var_os("TARGET").is_some();
        let tool = (in_build_script && cargo::var("NVCC_CCBIN").is_none())
            .then(|| {
                cc::Build::new()
                    .cpp(true)
                    .cargo_warnings(false)
                    .try_get_compiler()
                    .ok()
            })
            .flatten();
        let host_compiler = tool.as_ref().map(|tool| tool.path().to_owned());
        for path in host_compiler.as_deref().into_iter().chain([program]) {
            if is_shell_syntax(&path.to_string_lossy()) {
                bail!(
                    "cannot use `{}`: nvcc would hand that path to a shell; move it to one with no `$`, quote or backtick",
                    path.display()
                );
            }
        }
        let variables = tool.iter().flat_map(cc::Tool::get_envs);
        let environment = variables
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        Ok(Self {
            host_compiler,
            environment,
        })
    }

    /// The oldest architecture that this nvcc supports, from the portable one up.
    pub(super) fn default_architecture(program: &Path) -> Architecture {
        let list = run(Command::new(program).arg("--list-gpu-arch"));
        let list = list.map(|printed| printed.stdout).unwrap_or_default();
        let known = list.lines().filter_map(|line| line.parse().ok());
        // CUDA 10 to 13 all support this one.
        let fallback = Architecture::plain(75);
        known
            .filter(|known| *known >= Architecture::PORTABLE)
            .min()
            .unwrap_or(fallback)
    }

    pub(super) fn prepare(&self, command: &mut Command, site: Site, step: Step) -> Result<()> {
        let settings = site.plan.settings;
        let (defines, flags): (Vec<_>, Vec<_>) =
            (settings.flags.iter().chain(&settings.nvcc_flags)).partition(|flag| {
                flag.len() > 2 && (flag.starts_with("-D") || flag.starts_with("-I"))
            });
        // Some flags, such as `-Xptxas`, are pasted with no quotes around them.
        let is_unsafe = |flag: &str| {
            is_shell_syntax(flag) || flag.contains([';', '&', '|', '<', '>', '(', ')', '\''])
        };
        if let Some(flag) = flags.iter().find(|flag| is_unsafe(flag)) {
            bail!(
                "nvcc would hand the flag `{flag}` to a shell; give text to `define` and paths to `include`"
            );
        }
        write_if_changed(
            &site.scratch.join(RESPONSE_FILE),
            response_file(site, &defines)?.as_bytes(),
        )?;
        command
            .envs(self.environment.iter().cloned())
            .env("TMPDIR", site.scratch)
            .args([
                "-Xcompiler",
                &format!("@{RESPONSE_FILE}"),
                "-Wno-deprecated-gpu-targets",
            ]);
        let is_given = |names: [&str; 2]| {
            flags
                .iter()
                .any(|flag| names.iter().any(|name| flag.starts_with(name)))
        };
        if let (Some(host_compiler), false) = (
            &self.host_compiler,
            is_given(["-ccbin", "--compiler-bindir"]),
        ) {
            command.arg("-ccbin").arg(host_compiler);
        }
        if !is_given(["-std", "--std"]) {
            command.arg("-std=c++17");
        }
        command.args(settings.debug.then_some("-G")).args(&flags);
        let optimisation = if settings.debug { "-g" } else { "-O3" };
        let optimisation =
            (settings.debug || !is_given(["-O", "--optimize"])).then_some(optimisation);
        // nvcc would preprocess the text again, and so repeat an `-include`.
        let preprocessed = ["-x", "c++", "-c", "-Xcompiler", "-xc++-cpp-output,-fPIC"];
        let only = |architecture| format!("-arch=compute_{architecture}");
        match step {
            Step::Preprocess(architecture) => command.args(["-E", &only(architecture)]),
            Step::Ptx(architecture) => command.args(["--ptx", &only(architecture)]),
            Step::Probe(architecture) => command.args(["--ptx", "-w", &only(architecture)]),
            Step::Fatbin(architectures) => command
                .args(["--fatbin", "--keep"])
                .args(architectures.iter().map(|&it| code_for(it, Format::Fatbin))),
            // Without `-U` this would be the text that the GPU's code sees.
            Step::PreprocessHost => command.args(["-E", "-Xcompiler", "-U__CUDA_ARCH__"]),
            Step::HostSource(target) => command
                .args(["--cuda", "-Xcompiler", "-fPIC"])
                .args(optimisation)
                .args(codes_for(target)),
            Step::Object => command.args(preprocessed).args(optimisation),
            Step::HostProbe => command.args(preprocessed).arg("-w"),
            Step::DeviceLink(target) => command
                .args(["--device-link", "-L.", "-Xcompiler", "-fPIC"])
                .args(codes_for(target)),
        };
        Ok(())
    }
}

fn codes_for(target: &Target) -> impl Iterator<Item = String> {
    (target.architectures.iter()).map(|&it| code_for(it, target.format))
}

fn code_for(it: Architecture, format: Format) -> String {
    match format {
        Format::Ptx => format!("-gencode=arch=compute_{it},code=compute_{it}"),
        _ => format!("-gencode=arch=compute_{it},code=[sm_{it},compute_{it}]"),
    }
}

/// The preprocessor's arguments, quoted for the host compiler: MSVC on Windows, else GCC or clang.
fn response_file(site: Site, extra: &[&String]) -> Result<String> {
    let option = |option: &str, path: &Path| match path.to_str() {
        Some(path) => Ok(format!("{option}{path}")),
        None => bail!("the path `{}` is not Unicode; rename it", path.display()),
    };
    let mut arguments = Vec::new();
    if let Some(folder) = site.source_folder {
        arguments.push(option(
            if cfg!(windows) { "-I" } else { "-iquote" },
            folder,
        )?);
    }
    for folder in &site.plan.includes {
        arguments.push(option("-I", folder)?);
    }
    if !cfg!(windows) {
        arguments.push(option("-fmacro-prefix-map=", &site.plan.root)? + "/=");
    }
    let quote = if cfg!(windows) {
        quote_for_msvc
    } else {
        quote_for_gcc
    };
    let all = arguments
        .iter()
        .chain(&site.plan.defines)
        .chain(extra.iter().copied());
    // Without the mark MSVC would read the file in the local code page.
    let start = if cfg!(windows) { "\u{FEFF}" } else { "" };
    Ok(all.fold(start.to_owned(), |file, argument| {
        file + &quote(argument) + "\n"
    }))
}

fn quote_for_gcc(argument: &str) -> String {
    format!("\"{}\"", argument.replace('\\', r"\\").replace('"', "\\\""))
}

/// Backslashes are special to Microsoft's tools only where a quote follows them.
fn quote_for_msvc(argument: &str) -> String {
    let pieces = argument.split('"').map(|piece| {
        let backslashes = &piece[piece.trim_end_matches('\\').len()..];
        format!("{piece}{backslashes}")
    });
    format!("\"{}\"", pieces.collect::<Vec<_>>().join("\\\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn msvc_quoting_doubles_only_backslashes_before_a_quote() {
        assert_eq!(quote_for_msvc(r"-IC:\a b\"), r#""-IC:\a b\\""#);
        assert_eq!(quote_for_msvc(r#"-DA="x\"y""#), r#""-DA=\"x\\\"y\"""#);
    }
}
