//! Command lines for clang, which builds PTX with no toolkit.

use std::process::Command;

use super::{
    architecture::Architecture,
    cargo,
    output::write_if_changed,
    step::{Site, Step},
};
use crate::{Error, Result};

/// What stands in for the headers that nvcc includes by itself, in the order of inclusion.
const PRELUDE: [(&str, &str); 4] = [
    ("language.h", include_str!("prelude/language.h")),
    ("threads.h", include_str!("prelude/threads.h")),
    ("intrinsics.h", include_str!("prelude/intrinsics.h")),
    ("maths.h", include_str!("prelude/maths.h")),
];

/// The functions that the driver links in by itself.
const SUPPLIED: [&str; 4] = ["vprintf", "malloc", "free", "__assertfail"];

/// Toolkit headers that sources include out of habit, and that the prelude has made unnecessary.
const IMPLIED_HEADERS: [&str; 2] = ["cuda_runtime.h", "device_launch_parameters.h"];

pub(super) fn prepare(command: &mut Command, site: Site, step: Step) -> Result<()> {
    let Site {
        plan,
        scratch,
        source_folder,
    } = site;
    let (architecture, action): (_, &[_]) = match step {
        Step::Preprocess(architecture) => (architecture, &["-E"]),
        Step::Ptx(architecture) => (architecture, &["-S"]),
        Step::Probe(architecture) => (architecture, &["-S", "-w", "-ferror-limit=0"]),
        _ => unreachable!("clang is given no fatbin and no host code to build"),
    };
    command
        .args([
            "-x",
            "cuda",
            "--cuda-device-only",
            "-nocudainc",
            "-nocudalib",
            "-std=c++17",
        ])
        // A toolkit that happens to be installed must not change the output.
        .arg("--cuda-path=.")
        .arg(format!("--cuda-gpu-arch=sm_{architecture}"))
        .args(["-Xclang", "-target-feature", "-Xclang"])
        .arg(format!("+ptx{}", ptx_version(architecture)))
        .args(cargo::cross_target().map(|target| format!("--target={target}")))
        .arg(format!("-fmacro-prefix-map={}/=", plan.root.display()))
        .args(if plan.settings.debug {
            &["-O0", "-g"][..]
        } else {
            &["-O3"]
        });
    for (name, text) in PRELUDE {
        write_if_changed(&scratch.join("prelude").join(name), text.as_bytes())?;
    }
    write_if_changed(
        &scratch.join("prelude/all.h"),
        prelude(&plan.defines).as_bytes(),
    )?;
    command.args(["-include", "prelude/all.h"]);
    for name in IMPLIED_HEADERS {
        write_if_changed(&scratch.join("implied").join(name), b"")?;
    }
    command.args(["-isystem", "implied"]);
    if let Some(folder) = source_folder {
        command.arg("-iquote").arg(folder);
    }
    for folder in &plan.includes {
        command.arg("-I").arg(folder);
    }
    command
        .args(&plan.defines)
        .args(&plan.settings.flags)
        .args(&plan.settings.clang_flags)
        .args(action);
    Ok(())
}

/// Includes the prelude with the user's macros set aside, since `T` or `n` may be among them.
fn prelude(defines: &[String]) -> String {
    let names = || {
        defines
            .iter()
            .filter_map(|define| define.strip_prefix("-D")?.split(['=', '(']).next())
    };
    let hide = names().map(|name| format!("#pragma push_macro(\"{name}\")\n#undef {name}\n"));
    let include = PRELUDE.map(|(name, _)| format!("#include \"{name}\"\n"));
    let restore = names().map(|name| format!("#pragma pop_macro(\"{name}\")\n"));
    hide.chain(include).chain(restore).collect()
}

/// Refuses PTX that calls a function it does not define, which would only fail when it is loaded.
pub(super) fn check_linked(ptx: &[u8]) -> Result<()> {
    let ptx = String::from_utf8_lossy(ptx);
    let declared = ptx
        .lines()
        .filter_map(|line| line.strip_prefix(".extern .func"));
    let mut names = declared.filter_map(|rest| rest.split_whitespace().last());
    match names.find(|name| !SUPPLIED.contains(name)) {
        None => Ok(()),
        Some(name) => Err(Error::new(format!(
            "the device function `{name}` is called but not defined; each source is compiled by \
             itself, so define it there or in a header"
        ))),
    }
}

/// The oldest PTX version, from 7.0 up, that knows the architecture: older drivers read it too.
fn ptx_version(architecture: Architecture) -> u32 {
    match (architecture.number, architecture.suffix) {
        (..=80, _) => 70,
        (..=86, _) => 71,
        (..=87, _) => 74,
        (..=90, None) => 78,
        (..=90, _) => 80,
        (100 | 101, None | Some('a')) => 86,
        (120, None | Some('a')) => 87,
        (100..=103 | 120 | 121, _) => 88,
        _ => 90,
    }
}

/// Adds the way out to an error that comes from having no toolkit.
pub(super) fn explain(error: Error) -> Error {
    let text = error.to_string();
    if !text.contains("file not found") && !text.contains("undeclared identifier") {
        return error;
    }
    Error::new(format!(
        "{text}note: clang builds without the CUDA toolkit's headers and with only the common built-in \
         functions; if the source needs more, install nvcc and set `CUDA_HOME`"
    ))
}
