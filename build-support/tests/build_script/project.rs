//! A user's crate in a temporary folder.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
    process::{Command, Output},
    sync::LazyLock,
};

use cuda_driver_build::image::{Built, Interface, Signatures};
use tempfile::TempDir;

use crate::roles::NO_COMPILER;

pub const KERNEL: &str = "extern \"C\" __global__ void k(int* out) { *out = 1; }\n";

/// The target that Cargo would name to a build script.
pub static HOST: LazyLock<String> = LazyLock::new(|| {
    let output = Command::new("rustc")
        .args(["--print", "host-tuple"])
        .output();
    String::from_utf8_lossy(&output.unwrap().stdout)
        .trim()
        .to_owned()
});

/// A real compiler, or with no program the stand-in.
#[derive(Clone)]
pub struct Compiler {
    pub program: Option<PathBuf>,
    pub is_nvcc: bool,
    /// `CC` and `CXX`, where the usual ones are not wanted.
    host: Option<[PathBuf; 2]>,
}

impl Compiler {
    pub fn find(kind: &str) -> Option<Self> {
        // clang, whose output nvcc's assembler then judges.
        if kind == "clang_and_nvcc" {
            return Self::find("nvcc").and_then(|_| Self::find("clang"));
        }
        if kind == "recent_clang" {
            let source = "__global__ void k(_Float16, __bf16) {}";
            let has_halves = |clang: &Self| {
                Project::new(clang)
                    .run(&["source", "k.cu", source])
                    .status
                    .success()
            };
            return Self::find("clang").filter(has_halves);
        }
        // These have nothing for the GPU. Host functions cannot be read with MSVC.
        if kind.starts_with("host") {
            let host = match kind {
                "host" => None,
                _ => {
                    let clang = Self::find("clang")?.program?;
                    let name = clang.file_name()?.to_str()?.replace("++", "");
                    Some(
                        [&name, &name.replace("clang", "clang++")]
                            .map(|it| clang.with_file_name(it)),
                    )
                }
            };
            return cfg!(unix).then(|| Self {
                program: Some("none".into()),
                is_nvcc: false,
                host,
            });
        }
        let mut compiler = Self {
            host: None,
            program: None,
            is_nvcc: kind != "clang",
        };
        if kind == "fake" {
            return Some(compiler);
        }
        let mut project = Project::new(&compiler);
        project.env("CUDA_DRIVER_COMPILER", kind);
        let output = project.run(&["source", "k.cu", KERNEL]);
        if output.status.code() == Some(NO_COMPILER.into()) {
            return None;
        }
        let watched = directives(&output, "rerun-if-changed")
            .into_iter()
            .map(PathBuf::from);
        let mut programs = watched.filter(|path| {
            path.file_name()
                .unwrap()
                .to_string_lossy()
                .starts_with(kind)
        });
        compiler.program = Some(programs.next_back().unwrap_or_else(|| panic!("{output:?}")));
        Some(compiler)
    }
}

pub struct Project {
    folder: TempDir,
    pub root: PathBuf,
    pub out_dir: PathBuf,
    /// `None` removes a variable.
    environment: BTreeMap<String, Option<OsString>>,
}

impl Project {
    pub fn new(compiler: &Compiler) -> Self {
        Self::named(compiler, "my project")
    }

    pub fn named(compiler: &Compiler, name: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().join(name);
        let out_dir = root.join("target/out");
        fs::create_dir_all(&out_dir).unwrap();
        fs::create_dir(folder.path().join("running")).unwrap();
        let mut project = Self {
            folder,
            root,
            out_dir,
            environment: BTreeMap::new(),
        };
        let logs = project.folder.path().to_owned();
        let program = compiler
            .program
            .clone()
            .unwrap_or_else(|| project.install_nvcc("toolkit"));
        project
            .env("COMPILER_LOGS", logs)
            .env("CARGO_TERM_QUIET", "true")
            .env("CUDA_DRIVER_COMPILER", program);
        project
            .unset("CUDA_DRIVER_PREBUILT")
            .unset("CUDA_DRIVER_ARCHITECTURES");
        if let Some([c, cpp]) = &compiler.host {
            project.env("CC", c).env("CXX", cpp);
        }
        project
    }

    /// Puts the stand-in at `toolkit/bin/nvcc`, beside the project, and returns that path.
    pub fn install_nvcc(&self, toolkit: &str) -> PathBuf {
        let bin = self.outside(toolkit).join("bin");
        fs::create_dir_all(&bin).unwrap();
        let program = bin.join("nvcc").with_extension(env::consts::EXE_EXTENSION);
        #[cfg(unix)]
        std::os::unix::fs::symlink(env::current_exe().unwrap(), &program).unwrap();
        #[cfg(not(unix))]
        fs::copy(env::current_exe().unwrap(), &program).unwrap();
        program
    }

    pub fn outside(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn env(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.environment
            .insert(name.into(), Some(value.as_ref().into()));
        self
    }

    pub fn unset(&mut self, name: &str) -> &mut Self {
        self.environment.insert(name.into(), None);
        self
    }

    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> &Self {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root);
        for (name, value) in &self.environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    /// A build script made of these calls.
    pub fn script(&self, script: &[&str]) -> Command {
        let mut command = self.command(env::current_exe().unwrap());
        command
            .env("CARGO_MANIFEST_DIR", &self.root)
            .env("OUT_DIR", &self.out_dir);
        if script.contains(&"functions") {
            command.env("TARGET", &*HOST).env("HOST", &*HOST);
        }
        command.arg("build-script").args(script);
        command
    }

    pub fn run(&self, script: &[&str]) -> Output {
        self.script(script).output().unwrap()
    }

    /// Runs a script that must succeed.
    #[track_caller]
    pub fn build(&self, script: &[&str]) -> Output {
        succeeded(self.run(script))
    }

    /// Runs a script that must fail with an error that holds each of `expected`.
    #[track_caller]
    pub fn refuse(&self, script: &[&str], expected: &[&str]) {
        let output = self.run(script);
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && !error.contains("panicked"),
            "{script:?}: {error}"
        );
        assert!(
            expected.iter().all(|part| error.contains(part)),
            "{expected:?} is not in: {error}"
        );
    }

    /// Has Cargo build the project. Its `build.rs` hands over to this binary, which saves compiling
    /// the crate under test again.
    #[track_caller]
    pub fn cargo_build(&self, script: &[&str], jobs: usize) {
        self.cargo(script, ("src/lib.rs", ""), &["check", &format!("-j{jobs}")]);
    }

    /// Runs a Cargo command that must succeed on a crate of one file, and returns what it printed.
    #[track_caller]
    pub fn cargo(&self, script: &[&str], file: (&str, &str), command: &[&str]) -> String {
        let this = env::current_exe().unwrap();
        let build_rs = format!(
            "fn main() {{ assert!(std::process::Command::new({this:?}).arg(\"build-script\")\
             .args({script:?}).status().unwrap().success()) }}"
        );
        let manifest = "[package]\nname = \"user\"\nedition = \"2024\"\n[workspace]\n";
        for (path, text) in [("Cargo.toml", manifest), file, ("build.rs", &build_rs)] {
            if fs::read_to_string(self.root.join(path)).ok().as_deref() != Some(text) {
                self.write(path, text);
            }
        }
        let mut cargo = self.command(env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo.env_remove("CARGO_MAKEFLAGS").env_remove("MAKEFLAGS");
        cargo
            .args(command)
            .args(["--offline", "--target-dir=target"]);
        String::from_utf8(succeeded(cargo.output().unwrap()).stdout).unwrap()
    }

    /// The stand-in's calls since the last look: how many were under way, and the command line.
    pub fn take_calls(&self) -> Vec<(usize, String)> {
        let log = fs::read_to_string(self.outside("calls")).unwrap_or_default();
        fs::write(self.outside("calls"), "").unwrap();
        let calls = log.lines().filter_map(|line| line.split_once(' '));
        calls
            .map(|(count, command)| (count.parse().unwrap(), command.to_owned()))
            .collect()
    }

    /// What the macro would find.
    pub fn find(&self, file: &str) -> cuda_driver_build::image::Result<Built> {
        Built::find_in(&self.out_dir, &self.root, file)
    }

    pub fn interface(&self, file: &str) -> cuda_driver_build::image::Result<Signatures> {
        Ok(Interface::find_in(&self.out_dir, &self.root, file)?.signatures)
    }

    /// The signatures that were recorded, in the order of their names.
    #[track_caller]
    pub fn functions(&self, file: &str) -> Vec<String> {
        let functions = self.interface(file).unwrap().functions;
        functions.iter().map(ToString::to_string).collect()
    }

    pub fn ptx(&self, file: &str) -> String {
        fs::read_to_string(self.find(file).unwrap().image).unwrap()
    }
}

#[track_caller]
pub fn succeeded(output: Output) -> Output {
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    let shown: Vec<_> = stdout
        .lines()
        .filter(|line| !line.starts_with("cargo:"))
        .collect();
    assert!(output.status.success(), "{}\n{stderr}", shown.join("\n"));
    output
}

/// The values that a script gave Cargo under one key.
pub fn directives(output: &Output, key: &str) -> Vec<String> {
    let prefix = format!("cargo::{key}=");
    let stdout = String::from_utf8_lossy(&output.stdout);
    stdout
        .lines()
        .filter_map(|line| line.strip_prefix(&prefix))
        .map(str::to_owned)
        .collect()
}
