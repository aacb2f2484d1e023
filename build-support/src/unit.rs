//! Builds one source.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use super::{
    architecture::Architecture,
    cargo, clang,
    compiler::{Compiler, INPUT, OUTPUT, Target},
    hash,
    output::{Output, path_in, write_if_changed},
    plan::{Plan, Source},
    preprocessed, probe,
    scratch::Scratch,
    step::{Site, Step},
    union::merge,
};
use crate::{
    Format,
    error::{Error, Result, bail},
    image::{Ptx, Record, Signatures, Symbols, text},
};

/// The folder under `OUT_DIR` that keeps output from one run of the script to the next.
const CACHE: &str = "cuda-driver-cache";

/// Compiles a source, unless its preprocessed text, the settings and the compiler are all as they
/// were last time.
pub(super) fn build(
    plan: &Plan,
    compiler: &Compiler,
    target: &Target,
    source: &Source,
) -> Result<Output> {
    let unit = Unit::new(plan, compiler, source)?;
    let preprocess = |&architecture| Ok(unit.run(Step::Preprocess(architecture), "")?.0);
    let texts = target
        .architectures
        .iter()
        .map(preprocess)
        .collect::<Result<Vec<_>>>()?;
    let inputs = unit.inputs(&texts)?;
    let options_hash = plan.options_hash(source);
    let key = hash::Fields::default()
        .add("builder", [env!("CARGO_PKG_VERSION")])
        .add("format", [Record::VERSION])
        .add("compiler", [&compiler.identity])
        .add("options", [&options_hash])
        .add("text", texts.iter().map(|text| hash::of_bytes(text)))
        .finish();

    // The stamp holds the key and then the warnings. It is absent while the output is in doubt.
    let cache = plan.out_dir.join(CACHE);
    let stamp = path_in(&cache, &source.name, "stamp");
    let warnings = fs::read_to_string(&stamp)
        .ok()
        .and_then(|it| Some(it.strip_prefix(&key)?.to_owned()));
    let (image, signatures, warnings) = match (warnings, Output::read(&cache, &source.name)) {
        (Some(warnings), Ok(cached)) => (cached.image, cached.record.signatures, warnings),
        _ => {
            _ = fs::remove_file(&stamp);
            unit.compile(target, &texts)?
        }
    };
    let record = Record {
        version: Record::VERSION,
        source: source.name.clone(),
        format: target.format,
        image_hash: hash::of_image(target.format, &image),
        options_hash,
        inputs,
        signatures,
    };
    let output = Output { record, image };
    output.write(&cache)?;
    write_if_changed(&stamp, (key + &warnings).as_bytes())?;
    cargo::warn(&warnings);
    Ok(output)
}

/// Compiles a source to PTX and no more.
pub(super) fn ptx(
    plan: &Plan,
    compiler: &Compiler,
    target: &Target,
    source: &Source,
) -> Result<String> {
    let unit = Unit::new(plan, compiler, source)?;
    let (ptx, warnings) = unit.run(Step::Ptx(target.architectures[0]), "")?;
    eprint!("{warnings}");
    Ok(Ptx::parse(&ptx)?.text)
}

/// A source, set up for the compiler to run on.
struct Unit<'a> {
    plan: &'a Plan<'a>,
    compiler: &'a Compiler,
    source: &'a Source<'a>,
    scratch: Scratch,
    /// What the compiler is given: the source, then the instantiations.
    text: Vec<u8>,
    is_pasted: bool,
}

impl<'a> Unit<'a> {
    fn new(plan: &'a Plan, compiler: &'a Compiler, source: &'a Source) -> Result<Self> {
        let contents = match source.generated {
            Some(text) => text.as_bytes().to_owned(),
            None => text::read(&source.path)?,
        };
        // Including the file lets it find its neighbours exactly as it would by itself. What cannot
        // be included is pasted: generated text, UTF-16, and a path that `#include` cannot spell.
        let path = source.path.to_string_lossy();
        let is_transcoded = !contents.ends_with(&text::decode(&contents));
        let is_pasted = source.generated.is_some()
            || is_transcoded
            || source
                .path
                .to_str()
                .is_none_or(|it| it.contains(|c: char| c == '"' || c.is_control()));
        let mut text = if is_pasted {
            let escaped = path
                .replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace(['\n', '\r'], "?");
            [
                format!("#line 1 \"{escaped}\"\n").as_bytes(),
                &text::normalize(&contents),
            ]
            .concat()
        } else {
            format!("#include \"{path}\"").into_bytes()
        };
        text.extend(b"\n\n");
        for (index, name) in source.instances.iter().enumerate() {
            let taken = format!(
                "#line 1 \"Kernels::instantiate\"\nauto* cuda_driver_instance_{index} = &{name};\n"
            );
            text.extend(taken.as_bytes());
        }
        let folder = path_in(&plan.out_dir.join(CACHE), &source.name, "scratch");
        let scratch = Scratch::new(folder, compiler.is_nvcc())?;
        Ok(Self {
            plan,
            compiler,
            source,
            scratch,
            text,
            is_pasted,
        })
    }

    /// Runs one step on the source followed by `appendix`, and returns its output and warnings.
    fn run(&self, step: Step, appendix: &str) -> Result<(Vec<u8>, String)> {
        let scratch = self.scratch.path();
        write_if_changed(
            &scratch.join(INPUT),
            &[&self.text, appendix.as_bytes()].concat(),
        )?;
        _ = fs::remove_file(scratch.join(OUTPUT));
        let source_folder = self.source.path.parent().filter(|_| self.is_pasted);
        let warnings = self.compiler.run(
            Site {
                plan: self.plan,
                scratch,
                source_folder,
            },
            step,
        )?;
        let output = text::read(&scratch.join(OUTPUT))
            .map_err(|error| error.context("the compiler reported success but wrote nothing"))?;
        if matches!(step, Step::Ptx(_)) && !self.compiler.is_nvcc() {
            clang::check_linked(&output)?;
        }
        Ok((output, warnings))
    }

    /// Has Cargo watch every file that was read, and hashes those that are the project's.
    fn inputs(&self, texts: &[Vec<u8>]) -> Result<Vec<(String, String)>> {
        let mut files: BTreeSet<PathBuf> = texts
            .iter()
            .flat_map(|text| preprocessed::files(text))
            .collect();
        files.extend(
            self.source
                .generated
                .is_none()
                .then(|| self.source.path.clone()),
        );
        let mut inputs = Vec::new();
        for path in files
            .iter()
            .filter(|path| !path.starts_with(self.scratch.path()))
        {
            self.plan.watch(path);
            let portable = self
                .plan
                .portable(path)
                .filter(|_| !self.compiler.owns(path));
            let beside_source = self
                .source
                .path
                .parent()
                .is_some_and(|it| path.starts_with(it));
            if let Some(name) =
                portable.or_else(|| beside_source.then(|| path.display().to_string()))
            {
                inputs.push((
                    hash::of_text(&text::read(path)?),
                    name.replace(['\n', '\r'], "?"),
                ));
            }
        }
        inputs.sort_by(|(_, left), (_, right)| left.cmp(right));
        Ok(inputs)
    }

    /// Returns the image, its signatures and the warnings.
    fn compile(&self, target: &Target, texts: &[Vec<u8>]) -> Result<(Vec<u8>, Signatures, String)> {
        let (image, modules, mut warnings) = match target.format {
            Format::Ptx => {
                let (ptx, warnings) = self.run(Step::Ptx(target.architectures[0]), "")?;
                let ptx = Ptx::parse(&ptx)
                    .map_err(|error| error.context("the compiler's PTX is unreadable"))?;
                (ptx.text.clone().into_bytes(), vec![ptx], warnings)
            }
            _ => {
                let (fatbin, warnings) = self.run(Step::Fatbin(&target.architectures), "")?;
                (
                    fatbin,
                    kept_ptx(self.scratch.path(), &target.architectures)?,
                    warnings,
                )
            }
        };
        let mut union = Signatures::default();
        for ((module, &architecture), text) in
            modules.into_iter().zip(&target.architectures).zip(texts)
        {
            let compile = |probe: &str| {
                Ok(Symbols::parse(
                    &self.run(Step::Probe(architecture), probe)?.0,
                )?)
            };
            let signatures =
                probe::describe(module.signatures, &self.source.instances, text, compile)?;
            merge(&mut union, signatures, architecture)?;
        }
        if union.kernels.is_empty() && union.variables.is_empty() {
            bail!(
                "it defines no kernel for sm_{}; name a template's instances with `Kernels::instantiate`, \
                 and set `Kernels::architectures` for kernels behind `__CUDA_ARCH__`",
                target.architectures[0]
            );
        }
        for kernel in union
            .kernels
            .iter()
            .filter(|it| it.params.iter().any(|param| param.ty.is_none()))
        {
            warnings += &format!(
                "\n{}: C++ cannot name the kernel `{}` by itself, so it cannot be declared as a \
                 `safe fn`; give it a name that nothing else has",
                self.source.name, kernel.name
            );
        }
        Ok((image, union, warnings))
    }
}

/// The PTX that went into a fatbin, in the order of `architectures`.
fn kept_ptx(folder: &Path, architectures: &[Architecture]) -> Result<Vec<Ptx>> {
    let paths = fs::read_dir(folder)
        .map_err(Error::io("list", folder))?
        .flatten()
        .map(|it| it.path());
    let paths = paths.filter(|path| path.extension().is_some_and(|it| it == "ptx"));
    let mut kept = paths
        .map(|path| Ptx::read(&path))
        .collect::<Result<Vec<_>, _>>()?;
    let take = |architecture| match kept
        .iter()
        .position(|ptx| ptx.target == format!("sm_{architecture}"))
    {
        Some(index) => Ok(kept.swap_remove(index)),
        None => bail!(
            "nvcc left no PTX for sm_{architecture}; do the flags hold `--keep-dir` or `-dlto`?"
        ),
    };
    architectures.iter().map(take).collect()
}
