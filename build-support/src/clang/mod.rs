//! Command lines for clang, which builds PTX with no toolkit.

use super::{
    cargo,
    flags::Flags,
    output::write_if_changed,
    step::{Program, Site, Step},
};
use crate::Result;

mod advice;

/// What stands in for the headers that nvcc includes by itself, in the order of inclusion.
const PRELUDE: [(&str, &str); 5] = [
    ("language.h", include_str!("../prelude/language.h")),
    ("threads.h", include_str!("../prelude/threads.h")),
    ("intrinsics.h", include_str!("../prelude/intrinsics.h")),
    ("maths.h", include_str!("../prelude/maths.h")),
    ("more_maths.h", include_str!("../prelude/more_maths.h")),
];

/// Toolkit headers that sources include out of habit, and that the prelude has made unnecessary.
const IMPLIED_HEADERS: [&str; 2] = ["cuda_runtime.h", "device_launch_parameters.h"];

/// Carries out a step, and returns the warnings.
pub(super) fn run(program: &Program, site: Site, step: Step) -> Result<String> {
    let Site {
        plan,
        scratch,
        source_folder,
    } = site;
    let (architecture, action): (_, &[_]) = match step {
        Step::Preprocess(_, architecture) => (architecture, &["-E"]),
        Step::Ptx(target) => (target.codes[0].architecture, &["-S"]),
        Step::Probe(_, architecture) => (architecture, &["-S", "-w", "-ferror-limit=0"]),
        _ => unreachable!("clang is given no fatbin and no host code to build"),
    };
    // The oldest version, so that older drivers read it too. For an architecture that is not listed, clang chooses.
    let version = architecture
        .ptx_version()
        .map(|(major, minor)| format!("+ptx{major}{minor}"));
    let mut command = program.command();
    command
        .current_dir(scratch)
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
        .args(
            version
                .iter()
                .flat_map(|it| ["-Xclang", "-target-feature", "-Xclang", it]),
        )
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
        .args(Flags::for_clang(plan.settings)?.rest)
        .args(action);
    step.finish(&mut command).map_err(advice::explain)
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
