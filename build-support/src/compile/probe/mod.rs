//! Learns the true C++ signatures, with no C++ parser.
//!
//! PTX cannot tell a pointer from a `size_t`, nor see `const`. So the source is compiled once more,
//! followed by a *probe*: for each kernel and variable in the PTX, an empty template kernel is
//! instantiated on a description of its type (probe.h), and the compiler writes that description
//! into a mangled name (facts.rs).
//!
//! The probe has to name each item, knowing only its symbol (names.rs), and a guess may not compile.
//! Each item therefore stands under a file name of its own. Those that the errors mention move on to
//! their next guess, and one that runs out of guesses keeps only what the PTX tells.

mod facts;
mod names;

use std::collections::{BTreeSet, VecDeque};

use self::facts::Fact;
use super::preprocessed;
use crate::{
    Result,
    image::{Ptx, Signatures},
};

/// The start of the file name that each item's lines are given.
const ITEM_FILE: &str = "cuda-driver-item-";

/// Adds C++ names and types to what the PTX tells. `compile` builds the source followed by some text.
pub(super) fn describe(
    mut signatures: Signatures,
    instances: &[String],
    preprocessed: &[u8],
    compile: impl Fn(&str) -> Result<Ptx>,
) -> Result<Signatures> {
    // String literals and other constants that the compiler made up.
    signatures
        .variables
        .retain(|variable| !variable.symbol.contains('$'));
    let mut probe = Probe::new(signatures, instances, preprocessed);
    while probe.guesses.iter().any(|guesses| !guesses.is_empty()) {
        match compile(&probe.text()) {
            Ok(ptx) => probe.learn(&ptx),
            Err(error) => {
                if !probe.drop_guesses_named_in(&error.to_string()) {
                    return Err(error.context("it compiles, but reading its signatures failed"));
                }
            }
        }
    }
    Ok(probe.signatures)
}

/// The items are numbered through the kernels, then the variables, then the instances.
struct Probe<'a> {
    signatures: Signatures,
    instances: &'a [String],
    /// For each item, the expressions for it that are still to be tried; none once it is settled.
    guesses: Vec<VecDeque<String>>,
}

impl<'a> Probe<'a> {
    fn new(mut signatures: Signatures, instances: &'a [String], preprocessed: &[u8]) -> Self {
        let Signatures { kernels, variables } = &mut signatures;
        let symbols = kernels
            .iter()
            .map(|it| &it.symbol)
            .chain(variables.iter().map(|it| &it.symbol));
        let symbols: Vec<String> = symbols.cloned().collect();
        let scopes = preprocessed::scopes(preprocessed, symbols.iter().map(String::as_str));
        let with_c_linkage = |prefix: &str, symbol: &str| -> VecDeque<_> {
            scopes[symbol]
                .iter()
                .map(|scope| format!("{prefix}::{scope}{symbol}"))
                .collect()
        };
        let mut guesses = Vec::new();
        for kernel in kernels {
            guesses.push(match names::name(&kernel.symbol) {
                Some(name) => {
                    kernel.name = name;
                    names::addresses(&kernel.symbol, &kernel.name).into()
                }
                None => {
                    let mut guesses = with_c_linkage("&", &kernel.symbol);
                    // In case the search for its namespace went astray.
                    let global = format!("&::{}", kernel.symbol);
                    guesses.extend((!guesses.contains(&global)).then_some(global));
                    guesses
                }
            });
        }
        for variable in variables {
            let is_local = variable.symbol.starts_with("_ZZ");
            guesses.push(match names::name(&variable.symbol).filter(|_| !is_local) {
                Some(name) => {
                    variable.name = name;
                    [format!("::{}", variable.name)].into()
                }
                None => with_c_linkage("", &variable.symbol),
            });
        }
        guesses.extend(instances.iter().map(|name| [format!("&{name}")].into()));
        Self {
            signatures,
            instances,
            guesses,
        }
    }

    fn text(&self) -> String {
        let kernels = self.signatures.kernels.len();
        let named = kernels + self.signatures.variables.len();
        let mut text = format!(
            "#line 1 \"cuda-driver-probe.h\"\n{}",
            include_str!("probe.h")
        );
        for (item, guesses) in self.guesses.iter().enumerate() {
            let Some(guess) = guesses.front() else {
                continue;
            };
            let identity = format!("cuda_driver_probe::identity<decltype({guess}), {guess}>");
            text += &format!("#line 1 \"{ITEM_FILE}{item}\"\n");
            let description = if item < kernels {
                if !self.instances.is_empty() && self.signatures.kernels[item].name.ends_with('>') {
                    text += &format!(
                        "using cuda_driver_kernel_{item} = {identity}; \
                         namespace cuda_driver_probe {{ item<{item}> which(::cuda_driver_kernel_{item}); }} "
                    );
                }
                format!("cuda_driver_probe::parameters<decltype({guess})>::type")
            } else if item < named {
                format!("cuda_driver_probe::describe<decltype({guess})>::type")
            } else {
                format!("decltype(cuda_driver_probe::which({identity}()))")
            };
            text += &format!(
                "template __global__ void cuda_driver_probe::fact<{item}, {description}>();\n"
            );
        }
        text
    }

    /// Moves on from each guess that the compiler's messages blame. False if they blame none.
    fn drop_guesses_named_in(&mut self, messages: &str) -> bool {
        let number = |rest: &str| {
            rest.split(|c: char| !c.is_ascii_digit())
                .next()?
                .parse()
                .ok()
        };
        let blamed: BTreeSet<usize> = messages
            .split(ITEM_FILE)
            .skip(1)
            .filter_map(number)
            .collect();
        blamed
            .into_iter()
            .filter_map(|item| self.guesses.get_mut(item)?.pop_front())
            .count()
            > 0
    }

    /// Settles each item whose answer agrees with the PTX, and moves the others on.
    fn learn(&mut self, ptx: &Ptx) {
        for fact in ptx
            .signatures
            .kernels
            .iter()
            .filter_map(|kernel| facts::read(&kernel.symbol))
        {
            let item = fact.item;
            if self.accept(fact).is_some() {
                self.guesses[item].clear();
            }
        }
        for guesses in &mut self.guesses {
            guesses.pop_front();
        }
    }

    fn accept(
        &mut self,
        Fact {
            item,
            mut types,
            same_as,
        }: Fact,
    ) -> Option<()> {
        let Signatures { kernels, variables } = &mut self.signatures;
        let kernel_count = kernels.len();
        if let Some(kernel) = kernels.get_mut(item) {
            let sizes = kernel.params.iter().map(|param| param.size);
            sizes.eq(types.iter().map(|ty| ty.size)).then_some(())?;
            kernel
                .params
                .iter_mut()
                .zip(types)
                .for_each(|(param, ty)| param.ty = Some(ty));
        } else if let Some(variable) = variables.get_mut(item - kernel_count) {
            variable.ty = Some(types.pop().filter(|ty| ty.size == variable.size)?);
        } else {
            let spelling = self.instances.get(item - kernel_count - variables.len())?;
            let kernel = kernels.get_mut(same_as?)?;
            if kernel.name != *spelling && !kernel.aliases.contains(spelling) {
                kernel.aliases.push(spelling.clone());
            }
        }
        Some(())
    }
}
