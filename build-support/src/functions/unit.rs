//! Builds one source, or reads one header.
//!
//! nvcc builds in two steps: it turns a `.cu` file into C++ with the GPU's code embedded, and has the host's compiler
//! build that. The probe follows the same C++, so it sees what the host's code sees and compiles no kernel again.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{
    header::OwnParts,
    symbols::Symbols,
    tools::{Language, Tools},
};
use crate::{
    assemble,
    declarations::{self, Declaration},
    error::{Error, Result, bail},
    image::{Interface, Signatures, built::RECORD_EXTENSION},
    input::Input,
    output::{path_in, write_if_changed},
    plan::{Plan, Source},
    preprocessed::offset,
    probe::functions::{Subject, Wanted, describe},
    stamp::Stamp,
    step::Step,
};

/// The folder under `OUT_DIR` that keeps output from one run of the script to the next.
pub(super) const CACHE: &str = "cuda-driver-functions-cache";

pub(super) struct Output {
    pub(super) signatures: Signatures,
    /// A header has none.
    pub(super) object: Option<Object>,
}

pub(super) struct Object {
    pub(super) path: PathBuf,
    pub(super) language: Language,
    pub(super) symbols: Symbols,
}

/// Tries each language that the source may be in. If none works, the error is that of the likeliest.
pub(super) fn build(plan: &Plan, tools: &Tools, source: &Source) -> Result<Output> {
    let cache = plan.out_dir.join(CACHE);
    let attempt = |language| {
        let input = Input::new(plan, source, &cache, language == Language::Cuda)?;
        Unit {
            plan,
            tools,
            source,
            language,
            input,
        }
        .build(&cache)
    };
    let (&likeliest, others) = Language::of(source)?
        .split_first()
        .expect("there is always one");
    attempt(likeliest)
        .or_else(|error| (others.iter().find_map(|&it| attempt(it).ok())).ok_or(error))
}

struct Unit<'a> {
    plan: &'a Plan<'a>,
    tools: &'a Tools<'a>,
    source: &'a Source<'a>,
    language: Language,
    input: Input<'a>,
}

impl Unit<'_> {
    /// Does the work, unless the preprocessed text, the settings and the compilers are all as they were last time.
    fn build(&self, cache: &Path) -> Result<Output> {
        let mut steps = vec![Step::PreprocessHost];
        if self.language == Language::Cuda && !self.source.is_header {
            let (_, target) = self.tools.nvcc()?;
            steps.extend(
                target
                    .architectures()
                    .map(|it| Step::Preprocess(target, it)),
            );
        }
        let preprocess = |step| Ok(self.run(step, &self.input.text).map_err(explain)?.0);
        let texts: Vec<_> = steps.into_iter().map(preprocess).collect::<Result<_>>()?;
        self.input.watch(&texts);
        let key = Stamp::key(&self.plan.options_hash(self.source), &texts)
            .add("compiler", self.tools.identity(self.language)?);
        let stamp = Stamp::new(cache, self.source, key.finish());
        let [record, object] =
            [RECORD_EXTENSION, "o"].map(|it| path_in(cache, &self.source.name, it));
        if let Some(warnings) = stamp.warnings()
            && let Ok(output) = self.read(&record, &object)
        {
            stamp.write(&warnings)?;
            return Ok(output);
        }
        let (signatures, code, warnings) = self.compile(&texts[0])?;
        stamp.remove();
        write_if_changed(
            &record,
            Interface::text(&self.source.name, &signatures).as_bytes(),
        )?;
        write_if_changed(&object, &code)?;
        stamp.write(&warnings)?;
        self.read(&record, &object)
    }

    fn read(&self, record: &Path, object: &Path) -> Result<Output> {
        let read_object = || -> Result<_> {
            Ok(Object {
                path: object.to_owned(),
                language: self.language,
                symbols: Symbols::parse(&fs::read(object).map_err(Error::io("read", object))?)?,
            })
        };
        Ok(Output {
            signatures: Interface::read(record.to_owned())?.signatures,
            object: (!self.source.is_header).then(read_object).transpose()?,
        })
    }

    fn run(&self, step: Step, text: &[u8]) -> Result<(Vec<u8>, String)> {
        self.input
            .run(step, text, |site| self.tools.run(self.language, site, step))
    }

    /// Returns the signatures, the object file and the warnings. `preprocessed` is what the host's code sees.
    fn compile(&self, preprocessed: &[u8]) -> Result<(Signatures, Vec<u8>, String)> {
        let (mut from_nvcc, mut warnings) = (None, String::new());
        if self.language == Language::Cuda {
            let step = Step::HostSource(&self.tools.nvcc()?.1);
            let (text, printed) = self.run(step, &self.input.text)?;
            (from_nvcc, warnings) = (Some(text), printed);
        }
        // A header is compiled too, to show that it is in this language.
        let (mut object, printed) =
            self.run(Step::Object, from_nvcc.as_ref().unwrap_or(&self.input.text))?;
        warnings += &printed;
        if self.language == Language::Cuda && !self.source.is_header {
            assemble::backdate_embedded(&mut object, &|step, ptx| self.run(step, ptx))?;
        }

        let text = String::from_utf8_lossy(preprocessed);
        let declarations = declarations::with_c_linkage(&text, self.language == Language::C);
        let (subject, before_probe) = match self.language {
            Language::C => (Subject::C(&text, &declarations), &[][..]),
            _ => (
                Subject::Cpp(&text),
                from_nvcc.as_deref().unwrap_or(preprocessed),
            ),
        };
        let wanted = self.wanted(&text, &declarations, &Symbols::parse(&object)?);
        let signatures = describe(subject, &wanted, |probe| -> Result<_> {
            let (object, _) =
                self.run(Step::HostProbe, &[before_probe, probe.as_bytes()].concat())?;
            Ok(Symbols::parse(&object)?.defined)
        })?;
        if self.source.is_header {
            if signatures.functions.is_empty() {
                bail!(
                    "it declares no function with C linkage, other than any variadic, `static` or `inline` ones"
                );
            }
            return Ok((signatures, Vec::new(), String::new()));
        }
        for name in wanted.keys() {
            if !signatures.functions.iter().any(|it| it.name == *name) {
                warnings += &format!(
                    "\n{}: the signature of `{name}` cannot be read, so no declaration of it can be checked; \
                     give it a plain prototype",
                    self.source.name
                );
            }
        }
        Ok((signatures, object, warnings))
    }

    /// The functions that a source's object exports, or that the library's own part of a header declares.
    fn wanted<'a>(
        &self,
        text: &str,
        declarations: &'a [Declaration],
        object: &Symbols,
    ) -> Wanted<'a> {
        let own = (self.source.is_header).then(|| OwnParts::find(self.plan, self.source, text));
        let mut wanted = Wanted::new();
        for declaration in declarations {
            for function in declaration.functions() {
                let is_wanted = match &own {
                    None => object.exported.contains(&function.symbol),
                    Some(own) => {
                        own.contains(offset(text, declaration.tokens[function.name]))
                            && !declaration.says(&["inline", "__inline", "__inline__"])
                    }
                };
                if is_wanted && !function.is_variadic && !declaration.is_for_gpu() {
                    wanted
                        .entry(function.symbol.clone())
                        .or_default()
                        .push((declaration, function));
                }
            }
        }
        wanted
    }
}

/// Adds the way out to an error about a missing header.
fn explain(error: Error) -> Error {
    let text = error.to_string();
    if error.is_missing_compiler()
        || !text.contains("No such file") && !text.contains("file not found")
    {
        return error;
    }
    Error::new(format!(
        "{text}note: headers are looked for in the folders given to `include`, the CUDA toolkit's (beside nvcc, or under \
         `CUDA_HOME`) and the system's"
    ))
}
