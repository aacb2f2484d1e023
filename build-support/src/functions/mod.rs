//! The builder for host functions.
//!
//! `unit` compiles or reads each source with the compilers in `tools`, and `link` hands the objects to Cargo.

mod header;
mod host;
mod link;
mod symbols;
mod tools;
mod unit;

use std::{
    fmt::Display,
    path::{Path, PathBuf},
};

use self::tools::Tools;
use crate::{
    Result, cargo,
    error::bail,
    image::{Interface, built::RECORD_EXTENSION},
    jobs,
    output::{self, path_in, write_if_changed},
    plan::{Plan, Settings},
    progress,
};

/// Compiles and links C functions, such as host launchers, and records their signatures, or those that a header
/// declares, for `#[cuda_driver::functions]` to check.
///
/// Relative paths start at the folder of `Cargo.toml`. The settings apply to every source and header of this builder.
/// Mistakes in them are reported by [`build`](Self::build).
///
/// ```no_run
/// cuda_driver_build::Functions::new()
///     .file("kernels/launchers.cu")
///     .header("cublas_v2.h")
///     .architectures([80, 90])
///     .build()?;
/// # Ok::<(), cuda_driver_build::Error>(())
/// ```
///
/// Variadic functions are left out. So is one whose prototype C++ cannot express, such as C's `float matrix[n][n]`;
/// for a source, the build warns of it. The host's compiler must be GCC or clang, and the target cannot be MSVC. There
/// is no prebuilt output.
#[derive(Clone, Debug, Default)]
pub struct Functions {
    settings: Settings,
    compiler: Option<PathBuf>,
}

impl Functions {
    /// A builder with no sources, which makes optimised, position-independent code that runs on any recent GPU.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a source to compile and link. The macro names it by the same path: `file = "kernels/launchers.cu"`.
    ///
    /// A `.cu` file takes nvcc. A `.c`, `.cc`, `.cpp` or `.cxx` file takes only the host's compilers.
    ///
    /// Each function with C linkage that it defines is recorded, other than kernels. The same file may also be given
    /// to [`Kernels`](crate::Kernels).
    ///
    /// | Source | Compiled by | Also linked |
    /// |---|---|---|
    /// | `.cu` | nvcc; clang cannot stand in | The C++ library, and statically the CUDA runtime of that nvcc |
    /// | `.cpp`, `.cc`, `.cxx` | The host's C++ compiler, or `CXX` | The C++ library |
    /// | `.c` | The host's C compiler, or `CC`; its signatures are read by the C++ one | |
    ///
    /// If there is a toolkit, C and C++ sources can include its headers, and get its runtime when they call it. The
    /// code is position independent, so it can go in a `cdylib`. Each `.cu` file's device code stands alone, unless
    /// you add `nvcc_flag("-rdc=true")`, which links it across the builder's files.
    pub fn file(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.files([path])
    }

    /// Adds several sources.
    pub fn files(&mut self, paths: impl IntoIterator<Item: AsRef<Path>>) -> &mut Self {
        let sources = paths.into_iter().map(|it| (it.as_ref().to_owned(), None));
        self.settings.sources.extend(sources);
        self
    }

    /// Records the C functions that a header declares, and links nothing. The macro names it in the same way:
    /// `header = "cublas_v2.h"`.
    ///
    /// The name is a path from the crate, or else is looked up as `#include <...>` would.
    ///
    /// It records the C functions of that header, and of those it includes from its own folder or an `include` folder,
    /// leaving out the C library's and CUDA's. Where a function has C++ overloads, the C one is recorded. The header
    /// is read as C++; if that fails or gives no function, as C (for a `.h`), and then by nvcc. With no nvcc, the
    /// toolkit's headers are looked for under `CUDA_HOME` and the other [variables](crate#which-compiler-is-used).
    pub fn header(&mut self, name: impl AsRef<Path>) -> &mut Self {
        self.settings.headers.push(name.as_ref().to_owned());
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

    /// Passes one argument, such as `-std=c++20`, to whichever compiler a source takes.
    ///
    /// The compiler runs in a scratch folder, so a path in a flag must be absolute.
    ///
    /// A `-std=` flag skips the C or C++ sources that it is not for.
    pub fn flag(&mut self, flag: impl Into<String>) -> &mut Self {
        self.settings.add_flag(flag.into());
        self
    }

    /// Passes one argument, such as `--use_fast_math`, only to nvcc.
    pub fn nvcc_flag(&mut self, flag: impl Into<String>) -> &mut Self {
        self.settings.nvcc_flags.push(flag.into());
        self
    }

    /// Adds architectures to build machine code and PTX for, written as for [`Kernels::architectures`](crate::Kernels::architectures).
    ///
    /// With none, kernels are built as PTX for `sm_70`, or for the oldest after it that nvcc supports.
    pub fn architectures(&mut self, list: impl IntoIterator<Item: Display>) -> &mut Self {
        let list = list.into_iter().map(|item| item.to_string());
        self.settings.architectures.extend(list);
        self
    }

    /// Builds without optimisation and with debug information. Cargo's profile has no effect.
    pub fn debug(&mut self, debug: bool) -> &mut Self {
        self.settings.debug = debug;
        self
    }

    /// Chooses the nvcc. The host's compilers are those that the `cc` crate finds, so `CC` and `CXX` choose them.
    pub fn compiler(&mut self, compiler: impl AsRef<Path>) -> &mut Self {
        self.compiler = Some(compiler.as_ref().to_owned());
        self
    }

    /// Builds every source and reads every header that has changed, and tells Cargo what to link and when to run the
    /// script again.
    ///
    /// # Errors
    /// If a setting is invalid, a compiler is missing, a header is not found or declares no C function, a source does
    /// not compile (the error holds the compiler's messages), or this is not a build script.
    pub fn build(&self) -> Result<()> {
        let mut plan = Plan::new(
            &self.settings,
            cargo::folder("CARGO_MANIFEST_DIR")?,
            cargo::folder("OUT_DIR")?,
        )?;
        if plan.sources.is_empty() {
            bail!("cannot build functions: no source was given; add one with `file` or `header`");
        }
        let published = output::claim(&plan, Interface::FOLDER)?;
        if let Some(list) = cargo::var("CUDA_DRIVER_ARCHITECTURES") {
            plan.override_architectures(&list.to_string_lossy())?;
        }
        let tools = Tools::find(&plan, self.compiler.as_ref())?;
        let outputs = jobs::run(&plan.sources, |source| {
            let doing = if source.is_header { "read" } else { "build" };
            progress::during(&plan, source, || unit::build(&plan, &tools, source))
                .map_err(|error| error.context(format!("cannot {doing} `{}`", source.name)))
        })?;
        link::link(&plan, &tools, &outputs)?;
        for (source, output) in plan.sources.iter().zip(&outputs) {
            write_if_changed(
                &path_in(&published, &source.name, RECORD_EXTENSION),
                Interface::text(&source.name, &output.signatures).as_bytes(),
            )?;
        }
        Ok(())
    }
}
