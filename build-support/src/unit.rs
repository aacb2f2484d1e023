//! Compiles one source to PTX, and learns its signatures.

use super::{
    compiler::Compiler,
    describe::Describer,
    hash,
    input::Input,
    link::without_static_prefixes,
    nvcc::kept_file,
    plan::{Plan, Source},
    step::{Step, Target},
};
use crate::{
    error::{Error, Result},
    image::{Ptx, text},
};

/// The folder under `OUT_DIR` that keeps output from one run of the script to the next.
pub(super) const CACHE: &str = "cuda-driver-cache";

/// A source, set up for the compiler to run on.
pub(super) struct Unit<'a> {
    plan: &'a Plan<'a>,
    compiler: &'a Compiler,
    target: &'a Target,
    pub(super) source: &'a Source<'a>,
    pub(super) input: Input<'a>,
}

/// What a source gave, for each of the target's architectures.
pub(super) struct Compiled {
    /// Each with its C++ signatures.
    pub(super) modules: Vec<Ptx>,
    /// The preprocessed texts.
    pub(super) texts: Vec<Vec<u8>>,
    pub(super) warnings: String,
}

impl<'a> Unit<'a> {
    pub(super) fn new(
        plan: &'a Plan,
        compiler: &'a Compiler,
        target: &'a Target,
        source: &'a Source,
    ) -> Result<Self> {
        let input = Input::new(plan, source, &plan.out_dir.join(CACHE), compiler.is_nvcc())?;
        Ok(Self {
            plan,
            compiler,
            target,
            source,
            input,
        })
    }

    /// Runs one step on `text`, and returns its output and warnings.
    pub(super) fn run(&self, step: Step, text: &[u8]) -> Result<(Vec<u8>, String)> {
        (self.input).run(step, text, |site| self.compiler.run(site, step))
    }

    /// Compiles it to PTX and no more.
    pub(super) fn ptx(&self) -> Result<String> {
        let (ptx, warnings) = self.run(Step::Ptx(self.target), &self.input.text)?;
        eprint!("{warnings}");
        Ok(Ptx::parse(&ptx)?.text)
    }

    pub(super) fn preprocess(&self) -> Result<Vec<Vec<u8>>> {
        let preprocess = |it| {
            Ok(self
                .run(Step::Preprocess(self.target, it), &self.input.text)?
                .0)
        };
        self.target.architectures().map(preprocess).collect()
    }

    pub(super) fn compile(&self) -> Result<Compiled> {
        let kept = |extension| -> Result<Vec<_>> {
            let scratch = self.input.scratch.path();
            let read = |it| {
                Ok(text::read(&scratch.join(kept_file(
                    self.target,
                    it,
                    extension,
                )))?)
            };
            self.target.architectures().map(read).collect()
        };
        // nvcc leaves the texts behind, which saves a run for each.
        let texts = (!self.compiler.is_nvcc())
            .then(|| self.preprocess())
            .transpose()?;
        let (output, warnings) = self.run(Step::Ptx(self.target), &self.input.text)?;
        let outputs = match self.target.codes.len() {
            1 => vec![output],
            _ => kept("ptx").map_err(|it| {
                it.context("nvcc left no PTX; do the flags hold `--keep-dir` or `-dlto`?")
            })?,
        };
        let texts = texts.map_or_else(|| kept("cpp1.ii").or_else(|_| self.preprocess()), Ok)?;

        let run = |step: Step, text: &[u8]| Ok(without_static_prefixes(self.run(step, text)?.0));
        let describer = Describer::new(
            self.target,
            self.source,
            &self.input.text,
            self.compiler.is_nvcc(),
            &run,
        );
        let mut modules = Vec::new();
        for ((output, text), architecture) in outputs
            .into_iter()
            .zip(&texts)
            .zip(self.target.architectures())
        {
            let mut module = Ptx::parse(&without_static_prefixes(output))
                .map_err(|error| Error::from(error).context("the compiler's PTX is unreadable"))?;
            module.signatures = describer.describe(module.signatures, text, architecture)?;
            modules.push(module);
        }
        Ok(Compiled {
            modules,
            texts,
            warnings,
        })
    }

    /// Has Cargo watch every file that was read, and hashes those that are the project's.
    pub(super) fn inputs(&self, texts: &[Vec<u8>]) -> Result<Vec<(String, String)>> {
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
        Ok(inputs)
    }
}
