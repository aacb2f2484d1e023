//! Command lines for nvcc.
//!
//! nvcc splits its arguments at commas and pastes them, and its working folder, into shell
//! commands. So nothing of the user's goes on its command line but flags: the input has a fixed
//! name in a harmless folder, and includes and defines travel in a response file that only the host
//! compiler opens.

mod host;
mod response;

use std::{process::Command, sync::OnceLock};

use self::host::Host;
use super::{
    architecture::{Architecture, Code},
    cargo,
    flags::Flags,
    output::write_if_changed,
    shell::{check_path, is_shell_syntax},
    step::{INPUT, Program, Site, Step, Target, run},
};
use crate::{
    Format,
    error::{Error, Result, bail},
};

pub(super) struct Nvcc {
    program: Program,
    /// The C++ compilers that it may preprocess with, best first.
    hosts: Vec<Host>,
    /// Which of them works. That is only looked into once a step has failed with the first.
    working_host: OnceLock<usize>,
    has_compress_mode: OnceLock<bool>,
}

impl Nvcc {
    pub(super) fn new(program: Program) -> Result<Self> {
        check_path(&program.path)?;
        Ok(Self {
            program,
            hosts: Host::candidates(),
            working_host: OnceLock::new(),
            has_compress_mode: OnceLock::new(),
        })
    }

    /// The architectures that it supports, oldest first.
    pub(super) fn architectures(&self) -> Vec<Architecture> {
        let list = self.program.ask("--list-gpu-arch").unwrap_or_default();
        let mut known = Vec::from_iter(list.lines().filter_map(|line| line.parse().ok()));
        known.sort();
        known
    }

    /// The architectures of this machine's GPUs.
    pub(super) fn native_architectures(&self) -> Vec<Architecture> {
        let ask = |host: &Host| {
            let mut command = self.program.command();
            host.name_in(&mut command).ok()?;
            run(command.args(["--dryrun", "--fatbin", "-arch=native", INPUT])).ok()
        };
        let printed = self.hosts.iter().find_map(ask).map(|it| it.stderr);
        // With no GPU it warns, and goes on with its default.
        let printed = printed
            .filter(|it| !it.contains("-arch=native'"))
            .unwrap_or_default();
        let words = printed.split_whitespace();
        Vec::from_iter(words.filter_map(|it| it.strip_prefix("-arch=sm_")?.parse().ok()))
    }

    /// Carries out a step, and returns the warnings.
    pub(super) fn run(&self, site: Site, step: Step) -> Result<String> {
        let tried = self.working_host.get().copied().unwrap_or(0);
        let mut result = self.run_with(&self.hosts[tried], site, step);
        if let (Err(_), Step::Preprocess(..) | Step::Ptx(_) | Step::PreprocessHost) =
            (&result, step)
        {
            let working = *self
                .working_host
                .get_or_init(|| self.find_working_host(site));
            if working != tried {
                result = self.run_with(&self.hosts[working], site, step);
            }
        }
        result.map_err(explain)
    }

    /// The first with which an empty source compiles. With none, the errors of the first are shown.
    fn find_working_host(&self, site: Site) -> usize {
        let scratch = &site.scratch.join("trial");
        let target = Target {
            format: Format::Ptx,
            codes: Vec::from_iter(self.architectures().pop().map(Code::both)),
            is_default: true,
            is_linked: false,
        };
        let works = |host| {
            write_if_changed(&scratch.join(INPUT), b"\n").is_ok()
                && (self.run_with(host, Site { scratch, ..site }, Step::Ptx(&target))).is_ok()
        };
        self.hosts.iter().position(works).unwrap_or(0)
    }

    fn run_with(&self, host: &Host, site: Site, step: Step) -> Result<String> {
        let settings = site.plan.settings;
        let flags = Flags::for_nvcc(settings)?;
        let mut command = self.program.command();
        command
            .current_dir(site.scratch)
            .env("TMPDIR", site.scratch)
            .envs(flags.environment.iter().cloned());
        if !flags.has(&["-ccbin", "--compiler-bindir"]) {
            // Host code is the target's, whereas kernels only need a preprocessor.
            let is_foreign = cargo::cross_target().is_some() && matches!(step, Step::HostSource(_));
            if is_foreign && !host.is_for_target {
                bail!(
                    "nvcc cannot use the target's C++ compiler; name one that it supports in `NVCC_CCBIN`"
                );
            }
            host.name_in(&mut command)?;
        }
        let (mut defines, others): (Vec<_>, Vec<_>) = (flags.rest.iter().cloned())
            .partition(|flag| flag.len() > 2 && (flag.starts_with("-D") || flag.starts_with("-I")));
        // Some flags, such as `-Xptxas`, are pasted with no quotes around them.
        let is_unsafe = |flag: &str| {
            is_shell_syntax(flag) || flag.contains([';', '&', '|', '<', '>', '(', ')', '\''])
        };
        if let Some(flag) = others.iter().find(|flag| is_unsafe(flag)) {
            bail!(
                "nvcc would hand the flag `{flag}` to a shell; give text to `define` and paths to `include`"
            );
        }
        if let Step::Preprocess(target, _) | Step::Probe(target, _) = step {
            defines.extend(architecture_list(target));
        }
        write_if_changed(
            &site.scratch.join(response::FILE),
            response::text(site, host.maps_paths, &defines)?.as_bytes(),
        )?;
        let response = format!("@{}", response::FILE);
        command.args(["-Xcompiler", &response, "-Wno-deprecated-gpu-targets"]);
        if !flags.has(&["-std", "--std"]) {
            command.arg("-std=c++17");
        }
        command.args(settings.debug.then_some("-G")).args(&others);
        self.add_action(&mut command, step, &flags, settings.debug);
        step.finish(&mut command)
    }

    fn add_action(&self, command: &mut Command, step: Step, flags: &Flags, debug: bool) {
        let optimisation = if debug { "-g" } else { "-O3" };
        let optimisation = (debug || !flags.has(&["-O", "--optimize"])).then_some(optimisation);
        // nvcc would preprocess the text again, and so repeat an `-include`.
        let preprocessed = ["-x", "c++", "-c", "-Xcompiler", "-xc++-cpp-output,-fPIC"];
        let only = |architecture| format!("-arch=compute_{architecture}");
        let chooses_compression = flags.has(&[
            "-compress-mode",
            "--compress-mode",
            "-no-compress",
            "--no-compress",
        ]);
        if flags.is_linked && !matches!(step, Step::Check(_) | Step::Assemble(_)) {
            command.arg("-rdc=true");
        }
        match step {
            Step::Preprocess(_, architecture) => command.args(["-E", &only(architecture)]),
            Step::Ptx(target) => match target.codes[..] {
                [one] => command.args(["--ptx", "--keep", &only(one.architecture)]),
                // In one run, so that the names which nvcc invents are the same for all.
                _ => command
                    .args(["--fatbin", "--keep"])
                    .args(target.architectures().map(only_ptx)),
            },
            Step::Probe(_, architecture) | Step::ProbeExcerpt(architecture) => {
                command.args(["--ptx", "-w", &only(architecture)])
            }
            // The assembler takes the last architecture, and warns that there were two.
            Step::Check(it) => command.args([
                "--cubin",
                "-Xptxas",
                "-w",
                &format!("-arch=sm_{it}"),
                "-Xptxas",
                &only(it),
            ]),
            Step::Assemble(code) => {
                // The default method of CUDA 13 is unknown to drivers before 12.4.
                let has_mode = || {
                    self.program
                        .ask("--help")
                        .is_ok_and(|it| it.contains("--compress-mode"))
                };
                let is_wanted =
                    !chooses_compression && *self.has_compress_mode.get_or_init(has_mode);
                command
                    .args(["--fatbin", &gencode(code)])
                    .args(is_wanted.then_some("--compress-mode=speed"))
            }
            Step::LinkRuntime(from, to) => command.args(["--fatbin", "--device-link", "-L."]).args(
                to.iter()
                    .map(|it| format!("-gencode=arch=compute_{from},code=sm_{it}")),
            ),
            // Without `-U` this would be the text that the GPU's code sees.
            Step::PreprocessHost => command.args(["-E", "-Xcompiler", "-U__CUDA_ARCH__"]),
            // PTX with no machine code beside it stays readable, so that its version can be lowered.
            Step::HostSource(target) => command
                .args(["--cuda", "-Xcompiler", "-fPIC"])
                .args((!chooses_compression && relies_on_ptx(target)).then_some("--no-compress"))
                .args(optimisation)
                .args(codes_for(target)),
            Step::Object => command.args(preprocessed).args(optimisation),
            Step::HostProbe => command.args(preprocessed).arg("-w"),
            Step::DeviceLink(target) => command
                .args(["--device-link", "-L.", "-Xcompiler", "-fPIC"])
                .args(codes_for(target)),
        };
    }
}

/// The name of what [`Step::Ptx`] leaves for an architecture, such as its `ptx`.
pub(super) fn kept_file(target: &Target, architecture: Architecture, extension: &str) -> String {
    let stem = INPUT.trim_end_matches(".cu");
    match target.codes.len() {
        1 => format!("{stem}.{extension}"),
        _ => format!("{stem}.compute_{architecture}.{extension}"),
    }
}

/// Makes a run for one architecture see the list that a run for all of them does. CUB's names depend on it.
fn architecture_list(target: &Target) -> [String; 2] {
    let mut numbers = Vec::from_iter(target.architectures().map(|it| format!("{}0", it.number)));
    numbers.dedup();
    [
        "-U__CUDA_ARCH_LIST__".into(),
        format!("-D__CUDA_ARCH_LIST__={}", numbers.join(",")),
    ]
}

fn relies_on_ptx(target: &Target) -> bool {
    target.format == Format::Ptx || target.codes.iter().any(|it| !it.has_machine_code)
}

fn codes_for(target: &Target) -> impl Iterator<Item = String> {
    target.codes.iter().map(|&code| match target.format {
        Format::Ptx => only_ptx(code.architecture),
        _ => gencode(code),
    })
}

fn only_ptx(it: Architecture) -> String {
    format!("-gencode=arch=compute_{it},code=compute_{it}")
}

fn gencode(code: Code) -> String {
    let it = code.architecture;
    match (code.has_machine_code, code.has_ptx) {
        (false, _) => only_ptx(it),
        (true, false) => format!("-gencode=arch=compute_{it},code=sm_{it}"),
        (true, true) => format!("-gencode=arch=compute_{it},code=[sm_{it},compute_{it}]"),
    }
}

/// Adds the way out, where nvcc's own advice would be a flag.
fn explain(error: Error) -> Error {
    let text = error.to_string();
    let says = |phrases: &[&str]| phrases.iter().any(|it| text.contains(it));
    let note = if says(&[
        "requires .target",
        "not supported on .target",
        "requires target",
    ]) {
        "the code needs a newer GPU than it is built for; name one with `architectures`"
    } else if says(&["requires separate compilation"]) {
        "a launch from a kernel needs `Kernels::link(true)`, or for `Functions` the flag `-rdc=true`"
    } else if says(&["unsupported GNU version", "unsupported clang version"]) {
        "name an older C++ compiler in `NVCC_CCBIN`"
    } else {
        return error;
    };
    Error::new(format!("{text}note: {note}"))
}
