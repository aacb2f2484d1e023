//! Command lines for clang, which builds PTX with no toolkit.

use std::process::Command;

use super::{
    architecture::Architecture,
    cargo,
    compiler::{Site, Step},
    output::write_if_changed,
};
use crate::{Error, Result};

/// What stands in for the headers that nvcc includes by itself, in the order of inclusion.
const PRELUDE: [(&str, &str); 4] = [
    ("cuda-driver-language.h", include_str!("prelude/language.h")),
    ("cuda-driver-threads.h", include_str!("prelude/threads.h")),
    (
        "cuda-driver-intrinsics.h",
        include_str!("prelude/intrinsics.h"),
    ),
    ("cuda-driver-maths.h", include_str!("prelude/maths.h")),
];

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
        Step::Fatbin(_) => unreachable!("`Compiler::target` gives clang no fatbin to build"),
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
        write_if_changed(&scratch.join(name), text.as_bytes())?;
        command.args(["-include", name]);
    }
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
