//! A module's variables, and which of them each kernel's launches are ordered by.

use std::collections::{HashMap, HashSet};

use cuda_driver_image::{Answer, Behaviour, Signatures, Space};

use super::declarations::DeclaredVariable;
use crate::buffer::variable::Variable;
use crate::error::{Error, ErrorKind, Result};
use crate::order::{Mode, Operand};

/// The variables that the host can reach or a kernel may write. No other ever changes, so it needs no order.
pub(crate) struct Variables(Vec<Entry>);

struct Entry {
    symbol: Box<str>,
    /// `None` if it is declared, but this GPU's code lacks it.
    memory: Option<Variable>,
    declared: Option<&'static DeclaredVariable>,
    escapes: bool,
}

/// The variables that one kernel uses, by their place in [`Variables`], and how.
pub(super) type Used = Box<[(usize, Mode)]>;

impl Variables {
    /// `find` looks a declared variable up in the module, and `stand_in` makes what orders an undeclared one.
    pub(super) fn new(
        declared: &'static [Option<DeclaredVariable>],
        signatures: Option<&Signatures>,
        find: impl Fn(&DeclaredVariable) -> Result<Option<Variable>>,
        stand_in: impl Fn() -> Variable,
    ) -> Result<Self> {
        let recorded = signatures.iter().flat_map(|it| &it.variables);
        let escaping: HashSet<_> = recorded
            .filter(|it| it.escapes)
            .map(|it| &*it.symbol)
            .collect();
        let entry = |symbol: &str, memory, declared| Entry {
            symbol: symbol.into(),
            memory,
            declared,
            escapes: escaping.contains(symbol),
        };
        let (mut entries, mut names) = (Vec::new(), HashMap::new());
        for declared in declared {
            let Some(it @ DeclaredVariable { name, symbol, .. }) = declared else {
                entries.push(entry("", None, None));
                continue;
            };
            // Each declaration gets a buffer and an order of its own, so two of one variable would race.
            if let Some(first) = names.insert(*symbol, name) {
                let problem = format!(
                    "`{first}` and `{name}` both declare the variable `{symbol}`; declare it once, and cast its buffer"
                );
                return Err(Error::new(ErrorKind::InvalidImage, problem));
            }
            entries.push(entry(symbol, find(it)?, Some(it)));
        }
        let undeclared = signatures.map(writable).unwrap_or_default().into_iter();
        let undeclared = undeclared.filter(|symbol| !names.contains_key(symbol));
        entries.extend(undeclared.map(|symbol| entry(symbol, Some(stand_in()), None)));
        Ok(Self(entries))
    }

    /// By its place among the declarations.
    pub(super) fn declared(&self, index: usize) -> Option<&Variable> {
        self.0[index].memory.as_ref()
    }

    /// With no `behaviour`, the kernel may use any variable. A use that is unknown counts as a write.
    pub(super) fn used_by(&self, behaviour: Option<&Behaviour>) -> Used {
        let named = behaviour.iter().flat_map(|it| &it.variables);
        let named: HashMap<_, _> = named.map(|(symbol, writes)| (&**symbol, *writes)).collect();
        let mode = |(index, entry): (usize, &Entry)| {
            entry.memory.as_ref()?;
            let unseen = behaviour.is_none_or(|it| it.follows_pointers && entry.escapes);
            let writes =
                (named.get(&*entry.symbol).copied()).max(unseen.then_some(Answer::Unknown))?;
            let is_written = match writes {
                Answer::Unknown => entry.declared.is_none_or(|it| it.written),
                certain => certain == Answer::Yes,
            };
            Some((index, if is_written { Mode::Write } else { Mode::Read }))
        };
        self.0.iter().enumerate().filter_map(mode).collect()
    }

    /// What a launch does to each variable, with the variable's name.
    pub(super) fn accesses<'a>(
        &'a self,
        used: &'a Used,
    ) -> impl Iterator<Item = (&'a str, Operand<'a>)> {
        used.iter().filter_map(|&(index, mode)| {
            let Entry {
                symbol,
                memory,
                declared,
                ..
            } = &self.0[index];
            Some((
                declared.map_or(&**symbol, |it| it.name),
                memory.as_ref()?.access(mode),
            ))
        })
    }
}

/// The symbols of the variables that some kernel may write.
fn writable(signatures: &Signatures) -> Vec<&str> {
    let behaviours = || {
        signatures
            .kernels
            .iter()
            .flat_map(|kernel| &kernel.behaviours)
    };
    let named = behaviours()
        .flat_map(|it| &it.variables)
        .filter(|(_, writes)| *writes != Answer::No);
    let mut symbols: HashSet<_> = named.map(|(symbol, _)| &**symbol).collect();
    let any_is_unknown = signatures
        .kernels
        .iter()
        .any(|kernel| kernel.behaviours.is_empty());
    let any_follows = behaviours().any(|it| it.follows_pointers);
    for variable in &signatures.variables {
        if variable.space == Space::Constant || variable.ty.as_ref().is_some_and(|ty| ty.is_const())
        {
            symbols.remove(&*variable.symbol);
        } else if any_is_unknown || any_follows && variable.escapes {
            symbols.insert(&variable.symbol);
        }
    }
    Vec::from_iter(symbols)
}
