//! A source, set up in a scratch folder for compilers to run on.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use super::{
    output::{path_in, write_if_changed},
    plan::{Plan, Source},
    preprocessed,
    scratch::Scratch,
    step::{OUTPUT, Site, Step},
};
use crate::{Result, image::text};

/// The start of the name of each variable that instantiates a template.
pub(super) const INSTANCE: &str = "cuda_driver_instance_";

pub(super) struct Input<'a> {
    plan: &'a Plan<'a>,
    source: &'a Source<'a>,
    pub(super) scratch: Scratch,
    /// What the compiler is given: the source, then the instantiations.
    pub(super) text: Vec<u8>,
    is_pasted: bool,
}

impl<'a> Input<'a> {
    pub(super) fn new(
        plan: &'a Plan,
        source: &'a Source,
        cache: &Path,
        for_nvcc: bool,
    ) -> Result<Self> {
        let (mut text, is_pasted) = text_of(source)?;
        text.extend(b"\n\n");
        for (index, name) in source.instances.iter().enumerate() {
            let taken =
                format!("#line 1 \"Kernels::instantiate\"\nauto* {INSTANCE}{index} = &{name};\n");
            text.extend(taken.as_bytes());
        }
        let scratch = Scratch::new(path_in(cache, &source.name, "scratch"), for_nvcc)?;
        Ok(Self {
            plan,
            source,
            scratch,
            text,
            is_pasted,
        })
    }

    /// Has `compile` carry out one step on `text`, and returns its output and warnings.
    pub(super) fn run(
        &self,
        step: Step,
        text: &[u8],
        compile: impl FnOnce(Site) -> Result<String>,
    ) -> Result<(Vec<u8>, String)> {
        let scratch = self.scratch.path();
        write_if_changed(&scratch.join(step.input()), text)?;
        _ = fs::remove_file(scratch.join(OUTPUT));
        let warnings = compile(Site {
            plan: self.plan,
            scratch,
            source_folder: self.source.path.parent().filter(|_| self.is_pasted),
        })?;
        if matches!(step, Step::Check(_)) {
            return Ok((Vec::new(), warnings));
        }
        let output = text::read(&scratch.join(OUTPUT))
            .map_err(|error| error.context("the compiler reported success but wrote nothing"))?;
        Ok((output, warnings))
    }

    /// Has Cargo watch every file that went into these preprocessed texts, and returns those files.
    pub(super) fn watch(&self, texts: &[Vec<u8>]) -> BTreeSet<PathBuf> {
        let Source {
            path, generated, ..
        } = self.source;
        let files = texts.iter().flat_map(|text| preprocessed::files(text));
        let files: BTreeSet<_> = files
            .chain((generated.is_none() && path.is_file()).then(|| path.clone()))
            .filter(|path| !path.starts_with(self.scratch.path()))
            .collect();
        files.iter().for_each(|path| self.plan.watch(path));
        files
    }
}

/// The text that stands for a source, and whether the source is pasted into it.
fn text_of(source: &Source) -> Result<(Vec<u8>, bool)> {
    if source.is_header && !source.path.is_file() {
        return Ok((format!("#include <{}>", source.name).into_bytes(), false));
    }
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
    let text = if is_pasted {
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
    Ok((text, is_pasted))
}
