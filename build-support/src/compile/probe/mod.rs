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

use std::collections::{BTreeSet, HashMap, VecDeque};

use self::facts::Fact;
use super::preprocessed;
use crate::{
    Result,
    image::{Class, Kernel, Ptx, Signatures, Variable},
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
    signatures
        .variables
        .retain(|variable| !is_made_up(variable));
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

/// A string literal or the like, or one of the dozens of empty tags that libcu++ defines.
fn is_made_up(variable: &Variable) -> bool {
    let is_tag = variable.symbol.contains("_INTERNAL_")
        && (variable.size, variable.class) == (1, Class::Bytes);
    is_tag || variable.symbol.contains('$')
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
        let scopes = preprocessed::c_scopes(preprocessed, symbols.iter().map(String::as_str));
        // A variable at the top level is not mangled either.
        let unmangled = |prefix: &str, symbol: &str| -> VecDeque<_> {
            let top_level = (scopes[symbol].is_empty() && !symbol.starts_with("__")).then_some("");
            let scopes = scopes[symbol].iter().map(String::as_str).chain(top_level);
            scopes
                .map(|scope| format!("{prefix}::{scope}{symbol}"))
                .collect()
        };
        let mut uses = HashMap::<String, usize>::new();
        for kernel in kernels.iter_mut() {
            kernel.name = names::name(&kernel.symbol).unwrap_or_else(|| kernel.symbol.clone());
            *uses.entry(kernel.name.clone()).or_default() += 1;
        }
        let mut guesses = Vec::new();
        for Kernel { symbol, name, .. } in kernels.iter() {
            guesses.push(if name == symbol {
                unmangled("&", symbol)
            } else {
                names::addresses(symbol, name, uses[name] > 1).into()
            });
        }
        for variable in variables {
            guesses.push(match names::name(&variable.symbol) {
                // A function's `static`, which nothing outside it can name.
                _ if variable.symbol.starts_with("_ZZ") => VecDeque::new(),
                Some(name) => {
                    variable.name = name;
                    [format!("::{}", variable.name)].into()
                }
                None => unmangled("", &variable.symbol),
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
        let mut spelt_by_user =
            "template <class cuda_driver_type, cuda_driver_type> struct cuda_driver_identity {};\n"
                .to_owned();
        let mut ours = format!(
            "#line 1 \"cuda-driver-probe.h\"\n{}",
            include_str!("probe.h")
        );
        for (item, guesses) in self.guesses.iter().enumerate() {
            let Some(guess) = guesses.front() else {
                continue;
            };
            let place = format!("#line 1 \"{ITEM_FILE}{item}\"\n");
            let identity = format!("cuda_driver_identity_{item}");
            let define_identity =
                format!("using {identity} = cuda_driver_identity<decltype({guess}), {guess}>;\n");
            let description = if item < kernels {
                if !self.instances.is_empty() && self.signatures.kernels[item].name.ends_with('>') {
                    // Errors about other items list this overload, and must not blame this one.
                    ours += &format!(
                        "{place}{define_identity}#line 1 \"cuda-driver-overload\"\n\
                         namespace cuda_driver_probe {{ item<{item}> which({identity}); }}\n"
                    );
                }
                format!("cuda_driver_probe::parameters<decltype({guess})>::type")
            } else if item < named {
                format!("cuda_driver_probe::variable<decltype(({guess}))>::type")
            } else {
                spelt_by_user += &format!("{place}{define_identity}");
                format!("decltype(cuda_driver_probe::which({identity}()))")
            };
            ours += &format!(
                "{place}template __global__ void cuda_driver_probe::fact<{item}, {description}>();\n"
            );
        }
        spelt_by_user + &undefine_words(&ours) + &ours
    }

    /// Moves on from each guess that the compiler's messages blame. False if they blame none.
    fn drop_guesses_named_in(&mut self, messages: &str) -> bool {
        let number = |rest: &str| {
            rest.split(|c: char| !c.is_ascii_digit())
                .next()?
                .parse()
                .ok()
        };
        let mut blamed: BTreeSet<usize> = messages
            .split(ITEM_FILE)
            .skip(1)
            .filter_map(number)
            .collect();
        // A bad guess at a kernel spoils the look-up of instances too, so they get another chance.
        let named = self.guesses.len() - self.instances.len();
        if blamed.first().is_some_and(|&first| first < named) {
            blamed.retain(|&item| item < named);
        }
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
            let qualified = self.guesses[item].front()?.strip_prefix("&::");
            kernel
                .aliases
                .extend(qualified.filter(|it| *it != kernel.name).map(str::to_owned));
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

/// Takes back any macro of the user's, such as `N`, that would change the meaning of `text`.
fn undefine_words(text: &str) -> String {
    let is_users = |word: &&str| {
        word.starts_with(|c: char| c.is_ascii_alphabetic()) && !word.starts_with("cuda_driver_")
    };
    let words: BTreeSet<_> = preprocessed::tokens(text).filter(is_users).collect();
    words
        .iter()
        .flat_map(|word| ["#undef ", word, "\n"])
        .collect()
}
