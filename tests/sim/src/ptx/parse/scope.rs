//! Names, and the braces that bound them.

use std::collections::HashMap;

use crate::ptx::Param;
use crate::ptx::code::Register;

/// The deepest that braces may nest, in code and in initial values.
pub const MAX_NESTING: usize = 64;

#[derive(Clone, Copy, Debug)]
pub enum Symbol {
    /// One register, or the family that `%r<count>` declares.
    Registers(u32),
    Variable(u32),
    Shared(u32),
    KernelParam(Param),
    Frame(Param),
    Function(usize),
    /// Something that may be declared but not used; says what it is.
    Unsupported(&'static str),
}

/// What a name stands for where it is used.
#[derive(Clone, Copy, Debug)]
pub enum Meaning {
    Register(Register),
    Symbol(Symbol),
}

/// A name, and whether it is the stem of a family of registers.
type Key<'a> = (&'a str, bool);

#[derive(Debug, Default)]
pub struct Scopes<'a> {
    /// Each name's live declarations, innermost last, with their serial numbers.
    names: HashMap<Key<'a>, Vec<(usize, Symbol)>>,
    /// For each open brace, the last serial number before it and the names declared in it.
    open: Vec<(usize, Vec<Key<'a>>)>,
    serial: usize,
    /// A register gets its slot on first use, so that a large declaration costs nothing.
    slots: HashMap<(usize, u32), Register>,
}

impl<'a> Scopes<'a> {
    pub fn enter(&mut self) {
        self.open.push((self.serial, Vec::new()));
    }

    pub fn leave(&mut self) {
        for key in self.open.pop().unwrap_or_default().1 {
            self.names.get_mut(&key).and_then(Vec::pop);
        }
    }

    /// Returns false if the innermost scope already has the name.
    pub fn declare(&mut self, name: &'a str, family: bool, symbol: Symbol) -> bool {
        let declarations = self.names.entry((name, family)).or_default();
        let start = self.open.last().map_or(0, |scope| scope.0);
        if declarations.last().is_some_and(|last| last.0 > start) {
            return false;
        }
        self.serial += 1;
        declarations.push((self.serial, symbol));
        if let Some(scope) = self.open.last_mut() {
            scope.1.push((name, family));
        }
        true
    }

    pub fn find(&mut self, name: &'a str) -> Option<Meaning> {
        let live = |key| self.names.get(&key).into_iter().flatten().rev();
        let single = live((name, false)).next().map(|&found| (found, 0));
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let member = name[stem.len()..].parse::<u32>().ok().and_then(|index| {
            let has = |symbol| !matches!(symbol, Symbol::Registers(count) if index >= count);
            Some((*live((stem, true)).find(|found| has(found.1))?, index))
        });
        let innermost = single
            .into_iter()
            .chain(member)
            .max_by_key(|found| found.0.0);
        Some(match innermost? {
            ((serial, Symbol::Registers(_)), index) => {
                let next = self.slots.len() as Register + 1;
                Meaning::Register(*self.slots.entry((serial, index)).or_insert(next))
            }
            ((_, symbol), _) => Meaning::Symbol(symbol),
        })
    }

    /// Ends a function, and returns how many slots it needs, the sink included.
    pub fn take_registers(&mut self) -> usize {
        std::mem::take(&mut self.slots).len() + 1
    }
}
