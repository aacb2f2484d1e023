//! Builds one image, from one source or from several that are linked.

use super::{
    assemble::Assembler,
    compiler::Compiler,
    hash, jobs, link,
    output::{Output, path_in},
    plan::{Plan, Source},
    progress,
    stamp::Stamp,
    step::Target,
    toolkit::Toolkit,
    union::merge,
    unit::{CACHE, Compiled, Unit},
};
use crate::{
    Format,
    error::{Error, Result},
    image::{Record, Signatures, built::RECORD_EXTENSION},
};

/// Returns the output of each of the plan's sources.
pub(super) fn build_all(plan: &Plan, compiler: &Compiler, target: &Target) -> Result<Vec<Output>> {
    let size = if target.is_linked {
        plan.sources.len()
    } else {
        1
    };
    let outputs = jobs::run(&Vec::from_iter(plan.sources.chunks(size)), |sources| {
        let unit = |source| Unit::new(plan, compiler, target, source).map_err(failed(source));
        let units = sources.iter().map(unit).collect::<Result<_>>()?;
        Program {
            plan,
            compiler,
            target,
            units,
        }
        .build()
    })?;
    Ok(outputs.into_iter().flatten().collect())
}

fn failed(source: &Source) -> impl FnOnce(Error) -> Error {
    move |error| error.context(format!("cannot build `{}`", source.name))
}

struct Program<'a> {
    plan: &'a Plan<'a>,
    compiler: &'a Compiler,
    target: &'a Target,
    /// Never empty. The first one's name stands for all in the cache.
    units: Vec<Unit<'a>>,
}

/// For each source, the preprocessed text of each architecture.
type Texts = Vec<Vec<Vec<u8>>>;

struct Built {
    format: Format,
    image: Vec<u8>,
    signatures: Signatures,
    warnings: String,
    texts: Texts,
    stamp: Stamp,
}

impl Program<'_> {
    /// Compiles, unless the preprocessed texts, the settings and the compiler are all as they were last time.
    fn build(&self) -> Result<Vec<Output>> {
        let built = self.cached()?.map_or_else(|| self.compile(), Ok)?;
        let mut inputs = Vec::new();
        for (unit, texts) in self.units.iter().zip(&built.texts) {
            inputs.extend(unit.inputs(texts)?);
        }
        inputs.sort_by(|(_, left), (_, right)| left.cmp(right));
        inputs.dedup();
        let image_hash = hash::of_image(built.format, &built.image);
        let output = |Unit { source, .. }: &Unit| Output {
            record: Record {
                version: Record::VERSION,
                source: source.name.clone(),
                format: built.format,
                image_hash: image_hash.clone(),
                options_hash: self.plan.options_hash(source),
                inputs: inputs.clone(),
                signatures: built.signatures.clone(),
            },
            image: built.image.clone(),
        };
        let outputs = Vec::from_iter(self.units.iter().map(output));
        outputs[0].write(&self.plan.out_dir.join(CACHE))?;
        built.stamp.write(&built.warnings)?;
        Ok(outputs)
    }

    /// Does something for each source, in parallel.
    fn each<T: Send + Sync>(&self, work: impl Fn(&Unit) -> Result<T> + Sync) -> Result<Vec<T>> {
        jobs::run(&self.units, |unit| work(unit).map_err(failed(unit.source)))
    }

    fn stamp(&self, texts: &Texts) -> Stamp {
        let options = String::from_iter(
            self.units
                .iter()
                .map(|it| self.plan.options_hash(it.source)),
        );
        let key = Stamp::key(&options, texts.iter().flatten())
            .add("format", [Record::VERSION])
            .add("compiler", [&self.compiler.identity])
            // `native` and `all` do not always stand for the same.
            .add("code", self.target.codes.iter().map(|it| format!("{it:?}")));
        Stamp::new(
            &self.plan.out_dir.join(CACHE),
            self.units[0].source,
            key.finish(),
        )
    }

    fn cached(&self) -> Result<Option<Built>> {
        let (cache, name) = (self.plan.out_dir.join(CACHE), &self.units[0].source.name);
        if !path_in(&cache, name, RECORD_EXTENSION).exists() {
            return Ok(None);
        }
        let texts = self.each(|it| it.preprocess())?;
        let stamp = self.stamp(&texts);
        let Some((warnings, Ok(output))) =
            stamp.warnings().map(|it| (it, Output::read(&cache, name)))
        else {
            return Ok(None);
        };
        Ok(Some(Built {
            format: output.record.format,
            image: output.image,
            signatures: output.record.signatures,
            warnings,
            texts,
            stamp,
        }))
    }

    fn compile(&self) -> Result<Built> {
        let first = &self.units[0];
        if self.units.len() == 1 {
            // For one source, assembling is part of what takes long.
            return progress::during(self.plan, first.source, || {
                self.finish(self.each(|it| it.compile())?)
            });
        }
        self.finish(self.each(|it| progress::during(self.plan, it.source, || it.compile()))?)
    }

    fn finish(&self, compiled: Vec<Compiled>) -> Result<Built> {
        let (mut warnings, mut texts, mut modules) = (String::new(), Vec::new(), Vec::new());
        for it in compiled {
            warnings += &it.warnings;
            texts.push(it.texts);
            modules.push(it.modules.into_iter());
        }
        let first = &self.units[0];
        let names = Vec::from_iter(self.units.iter().map(|it| &*it.source.name));
        let label = format!("`{}`", names.join("`, `"));
        let failed = |error: Error| error.context(format!("cannot build {label}"));

        let (mut signatures, mut linked) = (Signatures::default(), Vec::new());
        for architecture in self.target.architectures() {
            let parts = names
                .iter()
                .copied()
                .zip(modules.iter_mut().flat_map(Iterator::next));
            let module = link::link(parts.collect()).map_err(failed)?;
            merge(&mut signatures, module.signatures.clone(), architecture).map_err(failed)?;
            linked.push(module);
        }
        let assembler = Assembler {
            target: self.target,
            nvcc: self.compiler.as_nvcc(),
            may_choose_format: self.plan.settings.format.is_none(),
            run: &|step, text| first.run(step, text),
            provide_runtime: &|| {
                Toolkit::find(Some(self.compiler), &self.plan.root)
                    .copy_device_runtime(first.input.scratch.path())
            },
        };
        let (format, image, printed) = assembler.image(linked).map_err(failed)?;
        warnings = warnings + &printed + &self.doubts(&label, &signatures);
        let stamp = self.stamp(&texts);
        stamp.remove();
        Ok(Built {
            format,
            image,
            signatures,
            warnings,
            texts,
            stamp,
        })
    }

    /// Warnings about what cannot be declared.
    fn doubts(&self, label: &str, signatures: &Signatures) -> String {
        if signatures.kernels.is_empty() && signatures.variables.is_empty() {
            return format!(
                "\n{label} defines no kernel for sm_{}; name a template's instances with `Kernels::instantiate`, \
                 and set `Kernels::architectures` for kernels behind `__CUDA_ARCH__`",
                self.target.codes[0].architecture
            );
        }
        let untyped = (signatures.kernels.iter())
            .filter(|it| it.params.iter().any(|param| param.ty.is_none()));
        String::from_iter(untyped.map(|kernel| {
            format!(
                "\n{label}: C++ cannot name the kernel `{}` by itself, so it cannot be declared as a \
                 `safe fn`; give it a name that nothing else has",
                kernel.name
            )
        }))
    }
}
