//! Reads the symbols of an object file.

use std::collections::BTreeSet;

use object::{BinaryFormat, Object, ObjectSymbol, SymbolKind};

use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Symbols {
    /// The functions that it defines.
    pub(super) defined: Vec<String>,
    /// Those of them that other objects can call.
    pub(super) exported: BTreeSet<String>,
    /// What it needs from other objects.
    pub(super) undefined: Vec<String>,
}

impl Symbols {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        let file = object::File::parse(bytes).map_err(|error| {
            Error::new(format!("the compiler's object file is unreadable: {error}"))
        })?;
        let prefix = if file.format() == BinaryFormat::MachO {
            "_"
        } else {
            ""
        };
        let mut symbols = Self::default();
        for symbol in file.symbols() {
            // A dot marks a part or a copy of a function that the optimiser made.
            let name = symbol.name().ok().and_then(|it| it.strip_prefix(prefix));
            let Some(name) = name.filter(|it| !it.contains('.')) else {
                continue;
            };
            if symbol.is_undefined() {
                symbols.undefined.push(name.to_owned());
            } else if symbol.kind() == SymbolKind::Text {
                symbols.defined.push(name.to_owned());
                symbols
                    .exported
                    .extend(symbol.is_global().then(|| name.to_owned()));
            }
        }
        Ok(symbols)
    }
}
