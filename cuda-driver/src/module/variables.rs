//! A module's variables, and which of them each kernel's launches are ordered by.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use cuda_driver_image::{Answer, Behaviour, Reach, Signatures, Space};

use super::catalog::Catalog;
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
    /// Whether a use that is unknown counts as a read.
    is_read_only: bool,
}

/// The variables that one kernel uses, by their place in [`Variables`], and how.
pub(super) type Used = Arc<[(usize, Mode)]>;

impl Variables {
    /// `find` looks a declared variable up in the module, given its symbol and whether it is `const`.
    /// `stand_in` makes what orders an undeclared one.
    pub(super) fn new(
        declared: &'static [Option<DeclaredVariable>],
        catalog: &Catalog,
        find: impl Fn(&DeclaredVariable, &str, bool) -> Result<Option<Variable>>,
        stand_in: impl Fn() -> Variable,
    ) -> Result<Self> {
        let changes = catalog.signatures().map(changes).unwrap_or_default();
        let recorded = catalog
            .signatures()
            .into_iter()
            .flat_map(|it| &it.variables);
        let recorded: HashMap<_, _> = recorded.map(|it| (&*it.symbol, it)).collect();
        let entry = |symbol: &str, memory, declared: Option<&'static DeclaredVariable>| {
            let recorded = recorded.get(symbol);
            // Something `const` that one kernel writes has a `mutable` member, which others may write too.
            let is_const = recorded.is_some_and(|it| is_const(it));
            let is_mutable = is_const && changes.contains(symbol);
            Entry {
                symbol: symbol.into(),
                memory,
                declared,
                escapes: catalog.is_unread() || recorded.is_some_and(|it| it.escapes),
                is_read_only: declared.is_some_and(|it| is_const || !it.written) && !is_mutable,
            }
        };
        let (mut entries, mut names) = (Vec::new(), HashMap::new());
        for declared in declared {
            let Some(it @ DeclaredVariable { name, symbol, .. }) = declared else {
                entries.push(entry("", None, None));
                continue;
            };
            // A block that has no image to look in has only the C++ name, and does not know what is `const`.
            let actual = catalog
                .signatures()
                .and_then(|it| it.variable_named(symbol));
            let symbol = actual.map_or(*symbol, |it| &it.symbol);
            let is_const = it.is_const
                || actual
                    .and_then(|it| it.ty.as_ref())
                    .is_some_and(|ty| ty.is_const());
            // Each declaration gets a buffer and an order of its own, so two of one variable would race.
            if let Some(first) = names.insert(symbol, name) {
                let problem = format!(
                    "`{first}` and `{name}` both declare the variable `{symbol}`; declare it once, and cast its buffer"
                );
                return Err(Error::new(ErrorKind::InvalidImage, problem));
            }
            entries.push(entry(symbol, find(it, symbol, is_const)?, Some(it)));
        }
        let unseen = catalog.is_unread().then_some("the module's variables");
        let undeclared = changes.iter().copied().chain(unseen);
        let undeclared = undeclared.filter(|symbol| !names.contains_key(symbol));
        entries.extend(undeclared.map(|symbol| entry(symbol, Some(stand_in()), None)));
        Ok(Self(entries))
    }

    /// By its place among the declarations.
    pub(super) fn declared(&self, index: usize) -> Option<&Variable> {
        self.0[index].memory.as_ref()
    }

    /// With no `behaviour`, the kernel may use any variable. A use that is unknown counts as a write.
    ///
    /// `is_pointer` tells whether a place in the parameters is passed as a pointer. An address that is passed as a
    /// number may be a variable's.
    pub(super) fn used_by(
        &self,
        behaviour: Option<&Behaviour>,
        is_pointer: impl Fn(usize, u64) -> bool,
    ) -> Used {
        let unnamed = match behaviour.map_or(Reach::Writes, |it| it.reach(is_pointer)) {
            Reach::Nothing => None,
            Reach::Reads => Some(Answer::No),
            Reach::Writes => Some(Answer::Unknown),
        };
        let named = behaviour.iter().flat_map(|it| &it.variables);
        let named: HashMap<_, _> = named.map(|(symbol, writes)| (&**symbol, *writes)).collect();
        let mode = |(index, entry): (usize, &Entry)| {
            entry.memory.as_ref()?;
            let unnamed = unnamed.filter(|_| behaviour.is_none() || entry.escapes);
            let is_written = match named.get(&*entry.symbol).copied().max(unnamed)? {
                Answer::Unknown => !entry.is_read_only,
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

fn is_const(variable: &cuda_driver_image::Variable) -> bool {
    variable.space == Space::Constant || variable.ty.as_ref().is_some_and(|ty| ty.is_const())
}

/// The symbols of the variables that some kernel may write.
fn changes(signatures: &Signatures) -> HashSet<&str> {
    let behaviours = signatures.kernels.iter().flat_map(|it| &it.behaviours);
    let mut writes = HashMap::<_, Answer>::new();
    for (symbol, answer) in behaviours.flat_map(|it| &it.variables) {
        let most = writes.entry(&**symbol).or_default();
        *most = (*most).max(*answer);
    }
    let any_is_unknown = signatures.kernels.iter().any(|it| it.behaviours.is_empty());
    for variable in &signatures.variables {
        match writes.entry(&variable.symbol).or_default() {
            Answer::Yes => {}
            most if is_const(variable) => *most = Answer::No,
            most if any_is_unknown || variable.escapes => *most = Answer::Unknown,
            _ => {}
        }
    }
    writes.retain(|_, most| *most != Answer::No);
    writes.into_keys().collect()
}

#[cfg(test)]
mod tests {
    use cuda_driver_image::{Kind, Ptx, Type};

    #[test]
    fn constness_overrides_only_a_use_that_is_unknown() {
        let ptx = ".version 8.0 .target sm_80 .global .u32 stored, lent;
            .entry k(.param .u64 p) { st.u32 [stored], 1; ld.param.u64 %p, [p]; st.u64 [%p], lent; }";
        let mut signatures = Ptx::parse(ptx.as_bytes()).unwrap().signatures;
        assert_eq!(super::changes(&signatures), ["stored", "lent"].into());
        for variable in &mut signatures.variables {
            variable.ty = Some(Type {
                spelling: "const Counter".into(),
                size: 4,
                align: 4,
                is_const: true,
                kind: Kind::Struct,
            });
        }
        assert_eq!(super::changes(&signatures), ["stored"].into());
    }
}
