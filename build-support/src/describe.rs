//! Learns a source's C++ signatures at the least cost.
//!
//! Compiling the source again with the probe would double the time of a build. So nvcc is first given only an excerpt:
//! the declarations that the kernels' types can depend on, which takes it a few hundredths of a second. If that leaves
//! any question open, the whole source is used.

use std::{cell::RefCell, collections::HashMap};

use super::{
    architecture::Architecture,
    input::INSTANCE,
    outline::Outline,
    param_names,
    plan::Source,
    preprocessed::tokens,
    probe,
    step::{Step, Target},
};
use crate::{
    Result,
    error::bail,
    image::{Signatures, Symbols},
};

/// What the probe takes from the headers and the preprocessor, of which an excerpt has neither.
const KEYWORDS: &str = "
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __noinline__ __attribute__((noinline))
#if __cplusplus >= 201703L && !defined(__cpp_noexcept_function_type)
#define __cpp_noexcept_function_type 201510L
#endif
";

type Run<'a> = &'a dyn Fn(Step, &[u8]) -> Result<Vec<u8>>;

pub(super) struct Describer<'a> {
    target: &'a Target,
    instances: &'a [String],
    /// The source as the compiler is given it.
    input: &'a [u8],
    takes_excerpts: bool,
    run: Run<'a>,
    /// The PTX for each excerpt and probe so far. Most architectures ask the same.
    answers: RefCell<HashMap<String, Vec<u8>>>,
}

impl<'a> Describer<'a> {
    pub(super) fn new(
        target: &'a Target,
        source: &'a Source,
        input: &'a [u8],
        takes_excerpts: bool,
        run: Run<'a>,
    ) -> Self {
        Self {
            target,
            instances: &source.instances,
            input,
            takes_excerpts,
            run,
            answers: RefCell::default(),
        }
    }

    /// Adds C++ names and types to what the PTX for one architecture tells.
    pub(super) fn describe(
        &self,
        from_ptx: Signatures,
        preprocessed: &[u8],
        architecture: Architecture,
    ) -> Result<Signatures> {
        let text = String::from_utf8_lossy(preprocessed);
        let outline = Outline::read(&text);
        let mut signatures = match self.by_excerpt(&outline, from_ptx.clone(), architecture) {
            Some(signatures) => signatures,
            None => probe::describe(
                from_ptx,
                self.instances,
                preprocessed,
                |probe| -> Result<_> {
                    let text = [self.input, probe.as_bytes()].concat();
                    Ok(Symbols::parse(&(self.run)(
                        Step::Probe(self.target, architecture),
                        &text,
                    )?)?)
                },
            )?,
        };
        for kernel in &mut signatures.kernels {
            kernel.param_names = param_names::find(&outline, kernel);
        }
        Ok(signatures)
    }

    fn by_excerpt(
        &self,
        outline: &Outline,
        from_ptx: Signatures,
        architecture: Architecture,
    ) -> Option<Signatures> {
        let variables =
            Vec::from_iter((0..self.instances.len()).map(|index| format!("{INSTANCE}{index}")));
        // The macros are gone, so an instance's name must not have used any.
        let is_as_given = |(variable, name): (&String, &String)| {
            let mut declarations = outline.declarations_of(variable);
            declarations.any(|it| {
                tokens(it.text)
                    .skip_while(|it| *it != "&")
                    .skip(1)
                    .eq(tokens(name).chain([";"]))
            })
        };
        if !self.takes_excerpts || !variables.iter().zip(self.instances).all(is_as_given) {
            return None;
        }
        let kernels = from_ptx.kernels.iter().map(|it| &it.symbol);
        let symbols = kernels.chain(from_ptx.variables.iter().map(|it| &it.symbol));
        let excerpt = outline.excerpt(symbols.chain(&variables).flat_map(|it| words_in(it)));
        let signatures = probe::describe(
            from_ptx,
            self.instances,
            excerpt.as_bytes(),
            |probe| -> Result<_> {
                let text = [&excerpt, KEYWORDS, probe].concat();
                if let Some(known) = self.answers.borrow().get(&text) {
                    return Ok(Symbols::parse(known)?);
                }
                let ptx = (self.run)(Step::ProbeExcerpt(architecture), text.as_bytes()).or_else(
                    |error| {
                        // The probe would go on to try its other guesses, in vain.
                        match error.to_string().contains(&format!("{}(", Outline::FILE)) {
                            true => bail!("the excerpt does not compile"),
                            false => Err(error),
                        }
                    },
                )?;
                let symbols = Symbols::parse(&ptx)?;
                self.answers.borrow_mut().insert(text, ptx);
                Ok(symbols)
            },
        );
        signatures.ok().filter(|it| self.is_whole(it))
    }

    /// Whether the whole source could tell no more.
    fn is_whole(&self, signatures: &Signatures) -> bool {
        let Signatures {
            kernels, variables, ..
        } = signatures;
        let is_local = |symbol: &str| symbol.starts_with("_ZZ") || symbol.contains('$');
        kernels
            .iter()
            .flat_map(|it| &it.params)
            .all(|it| it.ty.is_some())
            && variables
                .iter()
                .all(|it| it.ty.is_some() || is_local(&it.symbol) || it.symbol.starts_with("__"))
            && self
                .instances
                .iter()
                .all(|it| !signatures.kernels_named(it).is_empty())
    }
}

/// The symbol itself, and whatever looks like a name in a mangled one: a length, and as many letters.
fn words_in(symbol: &str) -> impl Iterator<Item = &str> {
    let after_length = |(start, _): (usize, &str)| {
        let digits = symbol[start..].find(|c: char| !c.is_ascii_digit())?;
        symbol[start + digits..].get(..symbol[start..][..digits].parse().ok()?)
    };
    let mangled = if symbol.starts_with("_Z") { symbol } else { "" };
    (mangled.match_indices(|c: char| c.is_ascii_digit()))
        .filter_map(after_length)
        .chain([symbol])
}
