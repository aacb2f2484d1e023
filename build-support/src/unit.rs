//! Builds the kernels of one source.

use std::{fs, path::Path};

use super::{
    architecture::Architecture,
    clang,
    compiler::Compiler,
    hash,
    input::Input,
    output::Output,
    plan::{Plan, Source},
    probe,
    stamp::Stamp,
    step::{Step, Target},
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
    let key = Stamp::key(&options_hash, &texts)
        .add("format", [Record::VERSION])
        .add("compiler", [&compiler.identity])
        .finish();

    let cache = plan.out_dir.join(CACHE);
    let stamp = Stamp::new(&cache, source, key);
    let (image, signatures, warnings) = match (stamp.warnings(), Output::read(&cache, &source.name))
    {
        (Some(warnings), Ok(cached)) => (cached.image, cached.record.signatures, warnings),
        _ => {
            stamp.remove();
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
    stamp.write(&warnings)?;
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
    input: Input<'a>,
}

impl<'a> Unit<'a> {
    fn new(plan: &'a Plan, compiler: &'a Compiler, source: &'a Source) -> Result<Self> {
        let input = Input::new(plan, source, &plan.out_dir.join(CACHE), compiler.is_nvcc())?;
        Ok(Self {
            plan,
            compiler,
            source,
            input,
        })
    }

    /// Runs one step on the source followed by `appendix`, and returns its output and warnings.
    fn run(&self, step: Step, appendix: &str) -> Result<(Vec<u8>, String)> {
        let text = [&self.input.text, appendix.as_bytes()].concat();
        let (output, warnings) = self
            .input
            .run(step, &text, |site| self.compiler.run(site, step))?;
        if matches!(step, Step::Ptx(_)) && !self.compiler.is_nvcc() {
            clang::check_linked(&output)?;
        }
        Ok((output, warnings))
    }

    /// Has Cargo watch every file that was read, and hashes those that are the project's.
    fn inputs(&self, texts: &[Vec<u8>]) -> Result<Vec<(String, String)>> {
        let mut inputs = Vec::new();
        for path in &self.input.watch(texts) {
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
                    kept_ptx(self.input.scratch.path(), &target.architectures)?,
                    warnings,
                )
            }
        };
        let mut union = Signatures::default();
        for ((module, &architecture), text) in
            modules.into_iter().zip(&target.architectures).zip(texts)
        {
            let compile = |probe: &str| -> Result<_> {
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
