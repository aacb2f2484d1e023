//! The builder that build scripts call.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
};

use super::{
    cargo, jobs, output,
    plan::{Plan, Settings},
    prebuilt::{self, Mode},
    program, search, target,
    unit::Unit,
};
use crate::{Format, Result, error::bail, image::built::FOLDER};

/// Compiles CUDA sources, each to an image of its own that `#[cuda_driver::kernels]` embeds.
///
/// Relative paths start at the folder of `Cargo.toml`. The settings apply to every source of this
/// builder; use several builders for sources that need different ones. Mistakes in the settings
/// are reported by [`build`](Self::build).
///
/// ```no_run
/// cuda_driver_build::Kernels::new()
///     .files(["kernels/blas.cu", "kernels/attention.cu"])
///     .include("kernels/include")
///     .define("TILE", 32)
///     .instantiate("kernels/blas.cu", ["scale<float>", "scale<double>"])
///     .architectures([80, 90])
///     .nvcc_flag("--use_fast_math")
///     .build()?;
/// # Ok::<(), cuda_driver_build::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Kernels {
    settings: Settings,
    compiler: Option<PathBuf>,
    prebuilt: Option<PathBuf>,
}

impl Kernels {
    /// A builder with no sources, which makes optimised PTX that runs on any recent GPU.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a source file. The macro names it by the same path: `file = "kernels/blas.cu"`.
    /// A file under `OUT_DIR` is named by its path from there.
    pub fn file(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.files([path])
    }

    /// Adds several source files.
    pub fn files(&mut self, paths: impl IntoIterator<Item: AsRef<Path>>) -> &mut Self {
        self.settings.sources.extend(
            paths
                .into_iter()
                .map(|path| (path.as_ref().to_owned(), None)),
        );
        self
    }

    /// Adds generated source text, as if it were a file at the path `name`.
    ///
    /// This also builds one file in several variants:
    ///
    /// ```no_run
    /// let mut kernels = cuda_driver_build::Kernels::new();
    /// for tile in [16, 32] {
    ///     let text = format!("#define TILE {tile}\n#include \"gemm.cu\"\n");
    ///     kernels.source(format!("kernels/gemm_{tile}.cu"), text);
    /// }
    /// kernels.build()?;
    /// # Ok::<(), cuda_driver_build::Error>(())
    /// ```
    pub fn source(&mut self, name: impl AsRef<Path>, text: impl Into<String>) -> &mut Self {
        self.settings
            .sources
            .push((name.as_ref().to_owned(), Some(text.into())));
        self
    }

    /// Instantiates kernel templates of the source `file` by name, such as `blas::scale<half, 4>`.
    /// `#[link_name]` accepts the same spelling.
    pub fn instantiate(
        &mut self,
        file: impl AsRef<Path>,
        names: impl IntoIterator<Item: Into<String>>,
    ) -> &mut Self {
        let instances = names
            .into_iter()
            .map(|name| (file.as_ref().to_owned(), name.into()));
        self.settings.instances.extend(instances);
        self
    }

    /// Adds a folder to search for headers.
    pub fn include(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.settings.includes.push(folder.as_ref().to_owned());
        self
    }

    /// Defines a macro. The value is C++ text, so a string needs its quotes, and may be empty.
    pub fn define(&mut self, name: impl Into<String>, value: impl Display) -> &mut Self {
        self.settings.defines.push((name.into(), value.to_string()));
        self
    }

    /// Passes one argument, such as `-std=c++20`, to whichever compiler is used.
    ///
    /// The compiler runs in a scratch folder, so a path in a flag must be absolute.
    ///
    /// The default standard is C++17. nvcc pastes its flags into shell commands, so a flag with shell syntax in it is
    /// refused. [`include`](Self::include) and [`define`](Self::define) reach the compiler as text, whatever they
    /// hold.
    pub fn flag(&mut self, flag: impl Into<String>) -> &mut Self {
        self.settings.add_flag(flag.into());
        self
    }

    /// Passes one argument, such as `--use_fast_math`, only if the compiler is nvcc.
    pub fn nvcc_flag(&mut self, flag: impl Into<String>) -> &mut Self {
        self.settings.nvcc_flags.push(flag.into());
        self
    }

    /// Passes one argument, such as `-ffast-math`, only if the compiler is clang.
    pub fn clang_flag(&mut self, flag: impl Into<String>) -> &mut Self {
        self.settings.clang_flags.push(flag.into());
        self
    }

    /// Adds architectures to build for, each written as `80`, `"8.0"`, `"sm_80"`, `"8.0+PTX"` or `"90a"`.
    ///
    /// nvcc then makes a fatbin with machine code and PTX for each; `"80-real"` asks for only the first and
    /// `"80-virtual"` for only the second. `"native"`, `"all-major"` and `"all"` mean what they do to nvcc.
    /// clang makes PTX for the oldest.
    /// With none, the output is PTX for `sm_70`, or for the oldest after it that nvcc supports.
    ///
    /// | Spelling | Means |
    /// |---|---|
    /// | `80`, `"8.0"`, `"sm_80"`, `"8.0+PTX"`, `"90a"` | Machine code and PTX |
    /// | `"80-real"`, `"80-virtual"` | Only machine code, or only PTX |
    /// | `"native"` | This machine's GPUs; with none, a warning and the default |
    /// | `"all"`, `"all-major"` | Machine code for all that nvcc knows, or for the first of each generation; PTX for the oldest and the newest |
    ///
    /// The flags `-arch` and `-gencode` add to the list.
    ///
    /// nvcc may be newer than the driver. Its PTX is marked with the oldest version that has what the kernels use,
    /// down to that of CUDA 12.0, and a driver that cannot read a fatbin's machine code is given that PTX. Machine
    /// code alone, and launchers, need a driver of nvcc's major version.
    pub fn architectures(&mut self, list: impl IntoIterator<Item: Display>) -> &mut Self {
        self.settings
            .architectures
            .extend(list.into_iter().map(|item| item.to_string()));
        self
    }

    /// Links the sources into one image, so that they can use each other's `__device__` functions and variables, and
    /// with nvcc launch kernels from kernels. The flag `-rdc=true` does the same.
    ///
    /// The macro finds that image, with all its kernels, by the name of any of the sources.
    ///
    /// ```no_run
    /// cuda_driver_build::Kernels::new().files(["kernels/solver.cu", "kernels/maths.cu"]).link(true).build()?;
    /// # Ok::<(), cuda_driver_build::Error>(())
    /// ```
    ///
    /// Declare its kernels in one block, since each `load` has its own copy of the variables. A change to one source
    /// compiles them all, and of the debug information only line numbers are kept. An image whose kernels launch
    /// kernels is only machine code: for your architectures, or else for every generation that nvcc knows.
    pub fn link(&mut self, link: bool) -> &mut Self {
        self.settings.link = link;
        self
    }

    /// Fixes the kind of image. PTX is built for the oldest architecture, which must cover the others; a fatbin needs nvcc.
    pub fn format(&mut self, format: Format) -> &mut Self {
        self.settings.format = Some(format);
        self
    }

    /// Builds without optimisation and with debug information. Cargo's profile has no effect.
    pub fn debug(&mut self, debug: bool) -> &mut Self {
        self.settings.debug = debug;
        self
    }

    /// Chooses the compiler: `"nvcc"` or `"clang"` to search for only that kind, or a program.
    pub fn compiler(&mut self, compiler: impl AsRef<Path>) -> &mut Self {
        self.compiler = Some(compiler.as_ref().to_owned());
        self
    }

    /// Uses the output committed in `folder`, so that building needs no compiler.
    ///
    /// Write the folder with `CUDA_DRIVER_PREBUILT=update cargo build`. Every other build checks it
    /// against the sources, the headers and these settings by hash, and fails if it is stale.
    ///
    /// The folder holds an image and a signature file for each source. Line endings and byte-order marks do not count
    /// as changes. Headers in an outside include folder are checked on machines that have that folder; the toolkit's
    /// and the system's are not.
    ///
    /// | Environment | Effect |
    /// |---|---|
    /// | Nothing set | Checks the folder and uses it. |
    /// | `CUDA_DRIVER_COMPILER` or `CUDA_DRIVER_ARCHITECTURES` | Checks the folder, but compiles (unless the compiler is `none`). |
    /// | `CUDA_DRIVER_PREBUILT=update` | Compiles and rewrites the folder, except in dependencies from a registry or git. Keep it set while you edit kernels. |
    /// | `CUDA_DRIVER_PREBUILT=ignore` | Compiles, and does not look at the folder. |
    ///
    /// Signature files carry a format version, now 2, and later releases will go on reading it. Format 1 has no
    /// members of structs, so those are checked only for size and alignment. Nor does it say what a fatbin's kernels
    /// do, so each counts as writing all variables.
    pub fn prebuilt(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.prebuilt = Some(folder.as_ref().to_owned());
        self
    }

    /// Builds every source that has changed, and tells Cargo when to run the script again.
    ///
    /// # Errors
    /// If a setting is invalid, there is no compiler, a source does not compile (the error holds
    /// the compiler's messages), prebuilt output is stale, or this is not a build script.
    pub fn build(&self) -> Result<()> {
        let mut plan = Plan::new(
            &self.settings,
            cargo::folder("CARGO_MANIFEST_DIR")?,
            cargo::folder("OUT_DIR")?,
        )?;
        if plan.sources.is_empty() {
            bail!("cannot build kernels: no source was given; add one with `file` or `source`");
        }
        let published = output::claim(&plan, FOLDER)?;
        let prebuilt = self.prebuilt.as_ref().map(|folder| plan.root.join(folder));
        let mode = Mode::from_env()?;
        let compiler = cargo::var("CUDA_DRIVER_COMPILER").map(PathBuf::from);
        let architectures = cargo::var("CUDA_DRIVER_ARCHITECTURES");

        if let (Some(folder), Mode::Use) = (&prebuilt, mode) {
            let outputs = prebuilt::read(&plan, folder)?;
            let names_compiler = compiler
                .as_ref()
                .is_some_and(|it| it.as_os_str() != search::NONE);
            if !names_compiler && architectures.is_none() {
                return outputs
                    .iter()
                    .try_for_each(|output| output.write(&published));
            }
        }
        // What is committed must follow the build script, not one machine's environment.
        let update = prebuilt.filter(|_| mode == Mode::Update);
        if let (Some(list), None) = (architectures, &update) {
            plan.override_architectures(&list.to_string_lossy())?;
        }
        let compiler = search::find(compiler.as_ref().or(self.compiler.as_ref()), &plan.root)?;
        let target = target::resolve(&plan, &compiler)?;
        for output in program::build_all(&plan, &compiler, &target)? {
            output.write(&published)?;
            if let Some(folder) = &update {
                output.write(folder)?;
                prebuilt::watch(folder, &output.record.source, output.record.format);
            }
        }
        Ok(())
    }

    /// Compiles each source to PTX, outside any build script and with nothing cached or recorded.
    /// This is how the project rebuilds its own committed PTX; it is not a stable interface.
    ///
    /// # Errors
    /// As for [`build`](Self::build).
    #[doc(hidden)]
    pub fn to_ptx(&self, root: &Path, scratch: &Path) -> Result<Vec<String>> {
        let plan = Plan::new(&self.settings, root.to_owned(), scratch.to_owned())?;
        let compiler = search::find(self.compiler.as_ref(), root)?;
        let target = target::resolve(&plan, &compiler)?;
        jobs::run(&plan.sources, |source| {
            Unit::new(&plan, &compiler, &target, source)?.ptx()
        })
    }
}
