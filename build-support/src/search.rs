//! Finds a compiler.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use super::{
    cargo,
    compiler::Compiler,
    pip::{PYTHON, how_to_install, own_packages},
    step::run,
};
use crate::error::{Error, Result, bail};

/// The choice that forbids compiling.
pub(super) const NONE: &str = "none";

/// The variables that name a toolkit's folder, in the order they are tried.
const TOOLKIT_VARIABLES: [&str; 4] = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CONDA_PREFIX"];

const NVCC_PLACES: &str = "nvcc in `NVCC`, `CUDACXX`, `CUDA_HOME`, `CUDA_PATH`, `CUDA_ROOT`, `CONDA_PREFIX`, \
                           `PATH`, /usr/local/cuda*, /opt/cuda and Python's packages";
const CLANG_PLACES: &str = "a clang with the NVPTX back end in `PATH`";

/// The compiler that `choice` means: `nvcc`, `clang`, `none` or a program; by default, any.
pub(super) fn find(choice: Option<&PathBuf>, root: &Path) -> Result<Compiler> {
    let (found, tried) = match choice.map(|choice| (choice, choice.to_str())) {
        Some((_, Some(NONE))) => (None, "the choice of compiler is `none`".to_owned()),
        Some((_, Some("nvcc"))) => (nvcc(root)?, format!("looked for {NVCC_PLACES}")),
        Some((_, Some("clang"))) => (clang(), format!("looked for {CLANG_PLACES}")),
        Some((program, _)) => return named(program, root),
        None => (
            nvcc(root)?.or_else(clang),
            format!("looked for {NVCC_PLACES}, then for {CLANG_PLACES}"),
        ),
    };
    found.ok_or_else(|| {
        let install = match choice.and_then(|choice| choice.to_str()) {
            Some("clang") => "install clang, which is the one that was chosen".to_owned(),
            Some(NONE) => "take back the choice of `none`".to_owned(),
            _ => how_to_install(),
        };
        Error::missing_compiler(format!(
            "cannot build kernels: there is no CUDA compiler ({tried}); name one in \
             `CUDA_DRIVER_COMPILER`, commit output with `Kernels::prebuilt`, or {install}"
        ))
    })
}

/// The nvcc that compiles launchers. `choice` is the builder's, which `CUDA_DRIVER_COMPILER` overrides.
pub(super) fn find_nvcc(choice: Option<&PathBuf>, root: &Path) -> Result<Compiler> {
    let program = |choice: &Path| match choice.to_str() {
        Some(NONE | "nvcc" | "clang") => Ok(None),
        _ => named(choice, root).map(Some),
    };
    let missing = |tried: &str| {
        Error::missing_compiler(format!(
            "launchers need nvcc, and there is none ({tried}); {}",
            how_to_install()
        ))
    };
    // A clang in the variable is meant for the script's kernels.
    let variable = cargo::var("CUDA_DRIVER_COMPILER").map(PathBuf::from);
    let choices = [(variable.as_ref(), true), (choice, false)];
    for (choice, may_be_clang) in choices {
        let Some(choice) = choice else { continue };
        match (choice.to_str(), program(choice)?) {
            (Some(NONE), _) => return Err(missing("the choice of compiler is `none`")),
            (Some("nvcc"), _) => break,
            (_, Some(compiler)) if compiler.is_nvcc() => return Ok(compiler),
            _ if may_be_clang => {}
            _ => bail!(
                "cannot use `{}`: launchers need nvcc; `CC` and `CXX` choose the host's compilers",
                choice.display()
            ),
        }
    }
    nvcc(root)?.ok_or_else(|| missing(&format!("looked for {NVCC_PLACES}")))
}

/// The folders that the environment says hold a toolkit.
pub(super) fn named_toolkits(root: &Path) -> impl Iterator<Item = PathBuf> {
    let variables = TOOLKIT_VARIABLES.into_iter();
    variables.filter_map(cargo::var).map(|it| root.join(it))
}

/// A program that someone asked for, so that any failure is an error and not a reason to go on.
fn named(program: &Path, root: &Path) -> Result<Compiler> {
    let locate = |program: &Path| {
        let is_bare = program.components().count() == 1;
        let on_path = is_bare.then(|| first_in(path_folders(), &program.to_string_lossy()));
        on_path.flatten().unwrap_or_else(|| root.join(program))
    };
    let whole = locate(program);
    let words = program.to_str().and_then(|it| it.split_once(' '));
    match words.map(|(wrapper, rest)| [wrapper, rest.trim()].map(|it| locate(it.as_ref()))) {
        Some([wrapper, program]) if !whole.exists() && wrapper.is_file() => {
            Compiler::identify_wrapped(Some(wrapper), program)
        }
        _ => Compiler::identify(whole),
    }
}

fn nvcc(root: &Path) -> Result<Option<Compiler>> {
    for variable in ["NVCC", "CUDACXX"] {
        if let Some(program) = cargo::var(variable) {
            return named(program.as_ref(), root)
                .map(Some)
                .map_err(|error| error.context(format!("cannot use `{variable}`")));
        }
    }
    let bin = |toolkit: PathBuf| toolkit.join("bin");
    let usual_toolkits = || {
        let versioned = newest_first([PathBuf::from("/usr/local")], "cuda-");
        ["/usr/local/cuda", "/opt/cuda"]
            .map(PathBuf::from)
            .into_iter()
            .chain(versioned)
    };
    first_in(named_toolkits(root).map(bin), "nvcc")
        .or_else(|| first_in(path_folders(), "nvcc"))
        .or_else(|| first_in(usual_toolkits().map(bin), "nvcc"))
        .or_else(|| first_in(wheels(own_packages()).map(bin), "nvcc"))
        .or_else(|| first_in(wheels(python_packages(root)).map(bin), "nvcc"))
        .map(Compiler::identify)
        .transpose()
}

/// The toolkits that NVIDIA's wheels have put in these folders of Python packages, such as `nvidia/cu13`.
fn wheels(packages: impl IntoIterator<Item = PathBuf>) -> impl Iterator<Item = PathBuf> {
    (packages.into_iter()).flat_map(|it| newest_first([it.join("nvidia")], "cu"))
}

/// Where the active virtual environment, the project's own and the Python in `PATH` import from.
fn python_packages(root: &Path) -> impl Iterator<Item = PathBuf> {
    let active = cargo::var("VIRTUAL_ENV").map(PathBuf::from);
    let environments = active.into_iter().chain([root.join(".venv")]);
    let of_environments = environments.flat_map(|it| {
        let libraries = newest_first([it.join("lib")], "python").into_iter();
        libraries.chain([it.join("Lib")])
    });
    let of_python = std::iter::once_with(|| {
        cargo::var("PYTHONPATH");
        let mut python = Command::new(first_in(path_folders(), PYTHON)?);
        run(python.args(["-c", "import sys; print(*sys.path, sep='\\n')"])).ok()
    });
    let of_python =
        (of_python.flatten()).flat_map(|it| Vec::from_iter(it.stdout.lines().map(PathBuf::from)));
    (of_environments.map(|it| it.join("site-packages")))
        .chain(of_python.filter(|it| it.is_absolute()))
}

fn clang() -> Option<Compiler> {
    let plain = ["clang", "clang++"]
        .into_iter()
        .filter_map(|name| first_in(path_folders(), name));
    plain
        .chain(newest_first(path_folders(), "clang-"))
        .filter_map(|program| Compiler::identify(program).ok())
        .find(Compiler::builds_for_gpus)
}

fn path_folders() -> Vec<PathBuf> {
    let path = cargo::var("PATH").unwrap_or_default();
    env::split_paths(&path)
        .filter(|folder| folder.is_absolute())
        .collect()
}

fn first_in(folders: impl IntoIterator<Item = PathBuf>, name: &str) -> Option<PathBuf> {
    let suffix = env::consts::EXE_SUFFIX;
    let file = format!("{}{suffix}", name.strip_suffix(suffix).unwrap_or(name));
    folders
        .into_iter()
        .map(|folder| folder.join(&file))
        .find(|program| program.is_file())
}

/// The entries of these folders that are named `prefix` and a version, such as `cuda-12.8`.
fn newest_first(folders: impl IntoIterator<Item = PathBuf>, prefix: &str) -> Vec<PathBuf> {
    let entries = folders
        .into_iter()
        .flat_map(fs::read_dir)
        .flatten()
        .flatten();
    let mut versioned: Vec<(Vec<u32>, PathBuf)> = entries
        .filter_map(|entry| {
            let name = entry.file_name();
            let parts = name.to_str()?.strip_prefix(prefix)?.split('.');
            Some((
                parts.map(|part| part.parse().ok()).collect::<Option<_>>()?,
                entry.path(),
            ))
        })
        .collect();
    versioned.sort_by(|(left, _), (right, _)| right.cmp(left));
    versioned.into_iter().map(|(_, path)| path).collect()
}
