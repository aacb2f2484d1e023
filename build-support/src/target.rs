//! Settles the kind of image and its architectures, from the settings, the flags and what the compiler can do.

use std::process::Command;

use super::{
    architecture::{Architecture, Code, Request},
    cargo,
    compiler::Compiler,
    flags::Flags,
    pip,
    plan::Plan,
    step::{Target, run},
};
use crate::{
    Format,
    error::{Result, bail},
};

pub(super) fn resolve(plan: &Plan, compiler: &Compiler) -> Result<Target> {
    let flags = match compiler.is_nvcc() {
        true => Flags::for_nvcc(plan.settings)?,
        false => Flags::for_clang(plan.settings)?,
    };
    let from_flags = flags.architectures.iter().filter(|_| !plan.is_overridden);
    let requests = plan.architectures.iter().chain(from_flags);
    let mut codes = Vec::from_iter(requests.flat_map(|&it| expand(it, compiler)));
    codes.sort();
    codes.dedup_by(|next, kept| {
        let is_same = next.architecture == kept.architecture;
        kept.has_machine_code |= is_same && next.has_machine_code;
        kept.has_ptx |= is_same && next.has_ptx;
        is_same
    });
    let is_default = codes.is_empty();
    if is_default {
        codes.push(Code::both(default_architecture(compiler)));
    }
    let format = plan
        .settings
        .format
        .unwrap_or(match compiler.is_nvcc() && !is_default {
            true => Format::Fatbin,
            false => Format::Ptx,
        });
    if format == Format::Fatbin && !compiler.is_nvcc() {
        bail!(
            "cannot build a fatbin with `{}`: that takes nvcc; ask for `Format::Ptx`, or {}",
            compiler.program.path.display(),
            pip::how_to_install()
        );
    }
    if format == Format::Ptx && codes.len() > 1 {
        let oldest = codes[0].architecture;
        if let Some(other) = codes.iter().find(|it| !oldest.covers(it.architecture)) {
            bail!(
                "cannot build one PTX image for sm_{oldest} and sm_{}, which does not run the other's code; give \
                 `architectures` only one of them, drop the suffix, or build a fatbin with nvcc",
                other.architecture
            );
        }
        codes.truncate(1);
        if plan.settings.format.is_none() {
            cargo::warn(&format!(
                "clang builds PTX for sm_{oldest} only, which the other GPUs also run; a fatbin for each architecture takes nvcc"
            ));
        }
    }
    Ok(Target {
        format,
        codes,
        is_default,
        is_linked: flags.is_linked,
    })
}

/// The oldest that the compiler supports, from the portable one up.
fn default_architecture(compiler: &Compiler) -> Architecture {
    let Some(nvcc) = compiler.as_nvcc() else {
        return Architecture::PORTABLE;
    };
    let mut known = nvcc.architectures().into_iter();
    // CUDA 10 to 13 all support this one.
    (known.find(|it| *it >= Architecture::PORTABLE)).unwrap_or(Architecture::plain(75))
}

/// Of a sorted list, the first of each generation. Its machine code runs on the rest of that generation.
pub(super) fn majors(mut architectures: Vec<Architecture>) -> Vec<Architecture> {
    architectures.dedup_by_key(|it| it.number / 10);
    architectures
}

fn expand(request: Request, compiler: &Compiler) -> Vec<Code> {
    let list = match (request, compiler.as_nvcc()) {
        (Request::One(code), _) => return vec![code],
        (Request::Native, nvcc) => {
            let found = nvcc.map_or_else(reported_by_driver, |it| it.native_architectures());
            if found.is_empty() {
                cargo::warn("the architecture `native` stands for nothing, since no GPU was found");
            }
            return found.into_iter().map(Code::both).collect();
        }
        (_, None) => vec![Architecture::PORTABLE],
        (Request::All, Some(nvcc)) => nvcc.architectures(),
        (Request::AllMajor, Some(nvcc)) => majors(nvcc.architectures()),
    };
    // The newest PTX serves later GPUs, and the oldest serves drivers that cannot read the machine code.
    let ends = [list.first(), list.last()];
    let code = |it: &Architecture| Code {
        has_ptx: ends.contains(&Some(it)),
        ..Code::both(*it)
    };
    list.iter().map(code).collect()
}

fn reported_by_driver() -> Vec<Architecture> {
    let printed =
        run(Command::new("nvidia-smi").args(["--query-gpu=compute_cap", "--format=csv,noheader"]));
    let list = printed.map(|it| it.stdout).unwrap_or_default();
    list.lines().filter_map(|line| line.parse().ok()).collect()
}
