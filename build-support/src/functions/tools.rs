//! The compilers that one builder uses, and which of them a source takes.

use std::{path::PathBuf, sync::OnceLock};

use super::host::Host;
use crate::{
    compiler::Compiler,
    error::{Result, bail},
    plan::{Plan, Source},
    search,
    step::{Site, Step, Target},
    target,
    toolkit::Toolkit,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Language {
    C,
    Cpp,
    Cuda,
}

impl Language {
    /// The language of a source. For a header, those that it may be in, likeliest first.
    pub(super) fn of(source: &Source) -> Result<&'static [Self]> {
        let extension = source.path.extension().and_then(|it| it.to_str());
        Ok(match (source.is_header, extension) {
            (true, Some("h")) => &[Self::Cpp, Self::C, Self::Cuda],
            (true, _) => &[Self::Cpp, Self::Cuda],
            (false, Some("c")) => &[Self::C],
            (false, Some("cc" | "cpp" | "cxx")) => &[Self::Cpp],
            (false, Some("cu")) => &[Self::Cuda],
            (false, _) => bail!(
                "cannot build `{}`: a source ends in `.cu`, `.c`, `.cc`, `.cpp` or `.cxx`; give a header to `header`",
                source.name
            ),
        })
    }
}

pub(super) struct Tools<'a> {
    plan: &'a Plan<'a>,
    /// Or why there is none, which matters only to what needs it.
    nvcc: Result<(Compiler, Target)>,
    c: OnceLock<Result<Host>>,
    cpp: Host,
    pub(super) toolkit: Toolkit,
}

impl<'a> Tools<'a> {
    pub(super) fn find(plan: &'a Plan, choice: Option<&PathBuf>) -> Result<Self> {
        let nvcc = search::find_nvcc(choice, &plan.root).and_then(|nvcc| {
            let target = target::resolve(plan, &nvcc)?;
            Ok((nvcc, target))
        });
        for source in &plan.sources {
            if let ([Language::Cuda], Err(error)) = (Language::of(source)?, &nvcc) {
                return Err(error
                    .clone()
                    .context(format!("cannot build `{}`", source.name)));
            }
        }
        let toolkit = Toolkit::find(nvcc.as_ref().ok().map(|(nvcc, _)| nvcc), &plan.root);
        Ok(Self {
            plan,
            nvcc,
            c: OnceLock::new(),
            cpp: Host::find(plan, true, &toolkit.includes())?,
            toolkit,
        })
    }

    pub(super) fn nvcc(&self) -> Result<&(Compiler, Target)> {
        self.nvcc.as_ref().map_err(Clone::clone)
    }

    fn c(&self) -> Result<&Host> {
        let find = || Host::find(self.plan, false, &self.toolkit.includes());
        self.c.get_or_init(find).as_ref().map_err(Clone::clone)
    }

    /// Changes whenever the same text in this language might come out differently.
    pub(super) fn identity(&self, language: Language) -> Result<[&str; 2]> {
        let own = match language {
            Language::C => &self.c()?.identity,
            Language::Cpp => "",
            Language::Cuda => &self.nvcc()?.0.identity,
        };
        Ok([own, &self.cpp.identity])
    }

    /// Carries out a step, and returns the warnings.
    pub(super) fn run(&self, language: Language, site: Site, step: Step) -> Result<String> {
        match (language, step) {
            (Language::Cuda, _) => self.nvcc()?.0.run(site, step),
            (Language::Cpp, _) | (_, Step::HostProbe) => self.cpp.run(site, step),
            (Language::C, _) => self.c()?.run(site, step),
        }
    }
}
