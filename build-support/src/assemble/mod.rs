//! Turns PTX into an image that loads: on the architectures that it is for, and on the oldest driver that can run it.

mod limits;
mod version;

use super::{
    architecture::{Architecture, Code},
    link,
    nvcc::Nvcc,
    step::{Step, Target},
    target::majors,
};
use crate::{
    Format,
    error::{Error, Result, bail},
    image::{Ptx, fatbin},
};

/// The functions that the driver links in by itself, and the empty variables that clang names but never reads.
const SUPPLIED: [&str; 8] = [
    "vprintf",
    "malloc",
    "free",
    "__assertfail",
    "threadIdx",
    "blockIdx",
    "blockDim",
    "gridDim",
];

/// Runs a step on some text, and returns its output and warnings.
type Run<'a> = &'a dyn Fn(Step, &[u8]) -> Result<(Vec<u8>, String)>;

pub(super) struct Assembler<'a> {
    pub(super) target: &'a Target,
    pub(super) nvcc: Option<&'a Nvcc>,
    /// Whether the target's format is only the default.
    pub(super) may_choose_format: bool,
    pub(super) run: Run<'a>,
    /// Puts the library of the device runtime where nvcc looks for it.
    pub(super) provide_runtime: &'a dyn Fn() -> Result<()>,
}

impl Assembler<'_> {
    /// Returns the image and the warnings, given a module for each of the target's architectures.
    pub(super) fn image(&self, modules: Vec<Ptx>) -> Result<(Format, Vec<u8>, String)> {
        let (mut format, mut parts, mut warnings) = (self.target.format, Vec::new(), String::new());
        for (module, &code) in modules.iter().zip(&self.target.codes) {
            let mut undefined = link::undefined(&module.text);
            undefined.retain(|it| !SUPPLIED.contains(it));
            // Some of CUDA's own are the driver's, and the others are in the device runtime. Its assembler knows which.
            let is_cudas =
                |it: &str| self.nvcc.is_some() && it.trim_start_matches('_').starts_with("cuda");
            if let Some(symbol) = undefined.iter().find(|it| !is_cudas(it)) {
                return Err(self.missing(symbol));
            }
            let assembled = match self.nvcc {
                None => unchecked(module, code.architecture),
                Some(_) => self.assemble(module, code, !undefined.is_empty()),
            };
            let (part, printed) = match (assembled, self.nvcc) {
                (Err(error), Some(nvcc)) if error.to_string().contains("Unresolved extern") => {
                    if !self.target.is_linked {
                        return Err(self.missing(undefined.first().unwrap_or(&"")));
                    }
                    format = Format::Fatbin;
                    self.with_runtime(module, code.architecture, nvcc)?
                }
                (result, _) => result?,
            };
            parts.push(part);
            warnings += &printed;
        }
        let image = match format {
            Format::Ptx => parts.concat(),
            _ => fatbin::join(&parts)?,
        };
        Ok((format, image, warnings))
    }

    fn missing(&self, symbol: &str) -> Error {
        let way_out = match self.target.is_linked {
            true => "add the source that defines it to this builder",
            false => {
                "define it in this source or a header, or add the source that does and call `Kernels::link(true)`"
            }
        };
        Error::new(format!(
            "`{}` is used but not defined; {way_out}",
            link::readable(symbol)
        ))
    }

    /// The PTX or the fatbin for one architecture.
    fn assemble(&self, module: &Ptx, code: Code, has_undefined: bool) -> Result<(Vec<u8>, String)> {
        let (architecture, is_ptx) = (code.architecture, self.target.format == Format::Ptx);
        let check = match has_undefined || limits::may_be_exceeded(module) {
            true => Step::Assemble(Code::both(architecture)),
            false => Step::Check(architecture),
        };
        let (_, result) = version::lower(&module.text, architecture, |text| {
            if is_ptx || !code.has_machine_code {
                (self.run)(check, text.as_bytes())?;
            }
            match is_ptx {
                true => Ok((text.into(), String::new())),
                false => (self.run)(Step::Assemble(code), text.as_bytes()),
            }
        })?;
        Ok(result)
    }

    /// The device runtime, which launches kernels from kernels, is only linked as machine code.
    fn with_runtime(
        &self,
        module: &Ptx,
        architecture: Architecture,
        nvcc: &Nvcc,
    ) -> Result<(Vec<u8>, String)> {
        if self.target.format == Format::Ptx && !self.may_choose_format {
            bail!("it calls the device runtime, which cannot be linked into PTX; remove `format`");
        }
        let mut wanted = vec![architecture];
        if self.target.is_default {
            wanted.extend(
                nvcc.architectures()
                    .into_iter()
                    .filter(|it| *it > architecture),
            );
        }
        (self.provide_runtime)()?;
        (self.run)(
            Step::LinkRuntime(architecture, &majors(wanted)),
            module.text.as_bytes(),
        )
    }
}

/// clang's PTX, which already has the oldest version for the instructions that clang chose.
fn unchecked(module: &Ptx, architecture: Architecture) -> Result<(Vec<u8>, String)> {
    limits::check_inline_assembly(&module.text, architecture)?;
    let least = limits::inline_assembly(&module.text)
        .find(|it| !it.trim().is_empty())
        .map(|_| version::OLDEST);
    let text = version::with(&module.text, module.version.max(least.unwrap_or_default()));
    Ok((with_valid_debug_names(text).into_bytes(), String::new()))
}

/// LLVM respells a name with a dot, such as the `__PRETTY_FUNCTION__.k` of an `assert`, but not in the debug sections.
fn with_valid_debug_names(text: String) -> String {
    let Some((code, sections)) = text.split_once(".section") else {
        return text;
    };
    let mend = |line: &str| match line.trim().strip_prefix(".b64 ") {
        Some(name) if name.trim_start_matches('.').contains('.') => {
            let spellings = [name.replace('.', "_$_"), name.replace('.', "$")];
            let valid = spellings.into_iter().find(|it| code.contains(it));
            format!(".b64 {}\n", valid.as_deref().unwrap_or("0"))
        }
        _ => line.to_owned(),
    };
    format!(
        "{code}.section{}",
        String::from_iter(sections.split_inclusive('\n').map(mend))
    )
}

/// Lowers the version of the uncompressed PTX in an object file, which the CUDA runtime hands to the driver.
pub(super) fn backdate_embedded(object: &mut [u8], run: Run) -> Result<()> {
    fatbin::edit_ptx(object, |text| {
        let target = Ptx::tokens(text).nth(3).unwrap_or_default();
        let architecture = target.parse()?;
        let (version, _) = version::lower(text, architecture, |it| {
            run(Step::Check(architecture), it.as_bytes())
        })?;
        Ok((version, version::with(text, version)))
    })
}
