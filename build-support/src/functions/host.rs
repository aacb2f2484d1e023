//! Command lines for the host's C and C++ compilers, which the `cc` crate finds and sets up for the target.

use std::path::PathBuf;

use crate::{
    cargo,
    compiler::IMPLICIT_INPUTS,
    error::{Error, Result, bail},
    hash,
    plan::Plan,
    step::{Site, Step, run},
};

pub(super) struct Host {
    tool: cc::Tool,
    is_cpp: bool,
    /// The toolkit's headers.
    system_includes: Vec<PathBuf>,
    /// Changes whenever the same text might come out differently.
    pub(super) identity: String,
}

/// Settings that do not follow Cargo's profile.
pub(super) fn cc_build(plan: &Plan, is_cpp: bool) -> cc::Build {
    let mut build = cc::Build::new();
    build
        .cpp(is_cpp)
        .pic(true)
        .opt_level(if plan.settings.debug { 0 } else { 3 })
        .debug(plan.settings.debug)
        .warnings(true)
        .extra_warnings(false)
        .cargo_warnings(false);
    build
}

impl Host {
    pub(super) fn find(plan: &Plan, is_cpp: bool, system_includes: &[PathBuf]) -> Result<Self> {
        let (language, variable) = if is_cpp { ("C++", "CXX") } else { ("C", "CC") };
        let missing = |cause: String| {
            Error::missing_compiler(format!(
                "there is no {language} compiler ({cause}); install GCC or clang, or name one in `{variable}`"
            ))
        };
        let tool = cc_build(plan, is_cpp).try_get_compiler();
        let tool = tool.map_err(|error| missing(error.to_string()))?;
        if tool.is_like_msvc() {
            bail!(
                "cannot use `{}`: reading the signatures of host functions takes GCC or clang for a target other than MSVC",
                tool.path().display()
            );
        }
        let version =
            run(tool.to_command().arg("--version")).map_err(|it| missing(it.to_string()))?;
        for name in IMPLICIT_INPUTS.into_iter().chain(["C_INCLUDE_PATH"]) {
            cargo::var(name);
        }
        let identity = hash::Fields::default()
            .add("program", [tool.path().display()])
            .add("argument", tool.args().iter().map(|it| it.display()))
            .add("version", [version.stdout])
            .finish();
        Ok(Self {
            tool,
            is_cpp,
            system_includes: system_includes.to_vec(),
            identity,
        })
    }

    /// Carries out a step, and returns the warnings.
    pub(super) fn run(&self, site: Site, step: Step) -> Result<String> {
        let Site {
            plan,
            scratch,
            source_folder,
        } = site;
        let mut command = self.tool.to_command();
        // Errors are told from notes by an English word.
        command
            .current_dir(scratch)
            .env("LC_MESSAGES", "C")
            .env("LANGUAGE", "C");
        let names_standard = self
            .tool
            .args()
            .iter()
            .any(|it| it.to_string_lossy().starts_with("-std="));
        command.args((self.is_cpp && !names_standard).then_some("-std=c++17"));
        // One builder may have sources in both languages.
        let suits =
            |flag: &&String| !flag.starts_with("-std=") || flag.contains("++") == self.is_cpp;
        command.args(plan.settings.flags.iter().filter(suits));
        // The symbols are read from the object, so it must hold machine code.
        command.arg("-fno-lto");
        if let Step::HostProbe = step {
            command.args(self.tool.is_like_clang().then_some("-ferror-limit=0"));
            return step.finish(command.args(["-c", "-w", "-O0", "-g0", "-xc++-cpp-output"]));
        }
        if let Some(folder) = source_folder {
            command.arg("-iquote").arg(folder);
        }
        for folder in &plan.includes {
            command.arg("-I").arg(folder);
        }
        for folder in &self.system_includes {
            command.arg("-isystem").arg(folder);
        }
        command
            .arg(format!("-fmacro-prefix-map={}/=", plan.root.display()))
            .args(&plan.defines)
            .arg(if self.is_cpp { "-xc++" } else { "-xc" })
            .arg(match step {
                Step::PreprocessHost => "-E",
                Step::Object => "-c",
                _ => unreachable!("the host's compiler is given no code for the GPU"),
            });
        step.finish(&mut command)
    }
}
