//! Learns the true C++ signatures, with no C++ parser.
//!
//! PTX cannot tell a pointer from a `size_t`, nor see `const`. So the source is compiled once more,
//! followed by a *probe*: for each kernel and variable in the PTX, an empty function template is
//! instantiated on a description of its type (probe.h), and the compiler writes that description
//! into a mangled name (facts.rs). The structs that it meets on the way are described likewise (structs.rs).
//!
//! The probe has to name each item, knowing only its symbol (names.rs), and a guess may not compile.
//! Each item therefore stands under a file name of its own. Those that the errors mention move on to
//! their next guess, and one that runs out of guesses keeps only what the PTX tells (questions.rs).
//!
//! Host functions are described in the same way by the host's compiler (functions.rs).

mod c;
pub mod declarations;
mod facts;
pub mod functions;
mod members;
mod names;
pub mod preprocessed;
mod questions;
mod structs;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::fmt::Display;

use self::questions::{ITEM_FILE, Item, Questions};
use self::structs::Structs;
use crate::{Kernel, Result, Signatures, Symbols, Type};

/// The start of the name of a variable that holds the address of an instance.
const ADDRESS: &str = "cuda_driver_address_";

/// Adds C++ names and types to what the PTX tells. `compile` builds the source followed by some text.
///
/// # Errors
/// If `compile` fails with messages that blame no guess.
pub fn describe<E: Display>(
    signatures: Signatures,
    instances: &[String],
    preprocessed: &[u8],
    compile: impl Fn(&str) -> Result<Symbols, E>,
) -> Result<Signatures> {
    let text = String::from_utf8_lossy(preprocessed);
    let mut probe = Probe::new(signatures, instances, &text);
    while !probe.questions.is_done {
        match compile(&probe.text()) {
            Ok(symbols) => probe.learn(&symbols),
            Err(error) => probe.questions.recover_from(&error.to_string())?,
        }
    }
    let kernels = probe.signatures.kernels.iter_mut();
    let local_types = kernels.flat_map(names::restore_local_types).collect();
    Ok(Signatures {
        structs: probe.questions.structs.finish(local_types),
        ..probe.signatures
    })
}

struct Probe<'a> {
    signatures: Signatures,
    instances: &'a [String],
    /// The kernels, then the variables, then the instances.
    questions: Questions<'a>,
}

impl<'a> Probe<'a> {
    fn new(mut signatures: Signatures, instances: &'a [String], preprocessed: &'a str) -> Self {
        let Signatures {
            kernels, variables, ..
        } = &mut signatures;
        let symbols = kernels
            .iter()
            .map(|it| &it.symbol)
            .chain(variables.iter().map(|it| &it.symbol));
        let symbols: Vec<String> = symbols.cloned().collect();
        let scopes = declarations::c_scopes(preprocessed, symbols.iter().map(String::as_str));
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
        for kernel @ Kernel { symbol, name, .. } in kernels.iter() {
            guesses.push(if name == symbol {
                unmangled("&", symbol)
            } else {
                names::addresses(kernel, uses[name] > 1).into()
            });
        }
        // Guessing from the types in the symbols usually saves a second run of the compiler.
        let mut structs = Structs::new(preprocessed);
        let last_resorts = guesses
            .iter()
            .filter_map(|it| it.back())
            .map(String::as_str);
        structs.guess(&Vec::from_iter(last_resorts).join(" "));
        for variable in variables {
            guesses.push(match names::name(&variable.symbol) {
                // A function's `static`, which nothing outside it can name.
                _ if variable.symbol.starts_with("_ZZ") || variable.symbol.contains('$') => {
                    VecDeque::new()
                }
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
            questions: Questions::new(guesses, structs),
        }
    }

    fn text(&self) -> String {
        let kernels = self.signatures.kernels.len();
        let named = kernels + self.signatures.variables.len();
        // An instance's name may hold the user's macros, so it comes before they are taken back.
        let mut spelt_by_user = String::new();
        let mut ours = format!(
            "#line 1 \"cuda-driver-probe.h\"\n{}{}{}",
            include_str!("probe.h"),
            include_str!("kernels.h"),
            self.questions.structs.text(false)
        );
        for (item, Item { guesses, .. }) in self.questions.items.iter().enumerate() {
            let Some(guess) = guesses.front() else {
                continue;
            };
            let place = format!("#line 1 \"{ITEM_FILE}{item}\"\n");
            let description = if item < kernels {
                format!("kernel<{item}, decltype({guess})>")
            } else if item < named {
                format!("variable<{item}, decltype(({guess}))>")
            } else {
                // The PTX then names the symbol that the user's spelling stands for. NVRTC allows no cast here.
                spelt_by_user += &format!(
                    "{place}using cuda_driver_type_{item} = decltype({guess});\n\
                     __device__ cuda_driver_type_{item} {ADDRESS}{item} = {guess};\n"
                );
                format!("kernel<{item}, cuda_driver_type_{item}>")
            };
            ours += &format!(
                "{place}__global__ void cuda_driver_item_{item}() {{ cuda_driver_probe::{description}::run(); }}\n"
            );
        }
        spelt_by_user + &undefine_words(&ours) + &ours
    }

    /// Settles each item whose answer agrees with the PTX.
    fn learn(&mut self, symbols: &Symbols) {
        let instances = self.instances_in(symbols);
        // Instances come last, since the user's own spelling is the surest.
        self.questions.learn(
            symbols.functions.iter().map(String::as_str),
            |item, guess, types| {
                accept(
                    &mut self.signatures,
                    item,
                    guess,
                    types,
                    instances.get(&item).copied(),
                )
            },
        );
    }

    /// The kernel that each instance's item turned out to be.
    fn instances_in(&self, symbols: &Symbols) -> HashMap<usize, usize> {
        if self.instances.is_empty() {
            return HashMap::new();
        }
        // nvcc puts a hash in the symbols of `static` kernels, which the probe can change.
        let identity = |symbol: &String| names::signature(symbol).unwrap_or_else(|| symbol.clone());
        let kernels: HashMap<_, _> = self
            .signatures
            .kernels
            .iter()
            .map(|it| identity(&it.symbol))
            .zip(0..)
            .collect();
        let instance = |(variable, symbol): &(String, String)| {
            Some((
                variable.strip_prefix(ADDRESS)?.parse().ok()?,
                *kernels.get(&identity(symbol))?,
            ))
        };
        symbols.addresses.iter().filter_map(instance).collect()
    }
}

fn accept(
    signatures: &mut Signatures,
    item: usize,
    guess: &str,
    mut types: Vec<Type>,
    instance_of: Option<usize>,
) -> Option<()> {
    let Signatures {
        kernels, variables, ..
    } = signatures;
    let (kernel, alias) = match item.checked_sub(kernels.len()) {
        None => (&mut kernels[item], guess.strip_prefix("&::")),
        Some(index) if index < variables.len() => {
            let variable = &mut variables[index];
            variable.ty = Some(types.pop().filter(|ty| ty.size == variable.size)?);
            return Some(());
        }
        Some(_) => (&mut kernels[instance_of?], guess.strip_prefix('&')),
    };
    let sizes = kernel.params.iter().map(|param| param.size);
    sizes.eq(types.iter().map(|ty| ty.size)).then_some(())?;
    for (param, ty) in kernel.params.iter_mut().zip(types) {
        param.ty = Some(ty);
    }
    let is_new =
        |alias: &&str| kernel.name != *alias && !kernel.aliases.iter().any(|it| it == alias);
    let alias = alias.filter(is_new).map(str::to_owned);
    kernel.aliases.extend(alias);
    Some(())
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
