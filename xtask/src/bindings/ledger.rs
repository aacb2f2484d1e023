//! The list of released items, which a regeneration may only add to.
//!
//! Each line of `cuda-sys/api.txt` is an item's name, a space and its definition.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result, ensure};

use super::model::Api;

const HEADING: &str = "# The released items of the bindings, format 1. See `cargo xtask bindings`.";

/// Constants that are meant to change: the header's version, and the end markers of enums.
const GROWING: &[&str] = &[
    "CUDA_VERSION",
    "CU_ATOMIC_OPERATION_MAX",
    "CU_COREDUMP_MAX",
    "CU_DEVICE_ATTRIBUTE_MAX",
    "CU_EXEC_AFFINITY_TYPE_MAX",
    "CU_FUNCTION_LOADING_STATE_MAX",
    "CU_FUNC_ATTRIBUTE_MAX",
    "CU_JIT_NUM_INPUT_TYPES",
    "CU_JIT_NUM_OPTIONS",
    "CU_LIBRARY_NUM_OPTIONS",
    "CU_LIMIT_MAX",
];

#[derive(Debug)]
pub struct Ledger(BTreeMap<String, String>);

/// How one ledger differs from an earlier one.
#[derive(Debug)]
pub struct Changes<'a> {
    pub added: Vec<&'a str>,
    /// The name of each item that was dropped or changed, and what became of it.
    pub broken: Vec<(&'a str, String)>,
}

impl Ledger {
    pub fn of(api: &Api) -> Self {
        let mut items = BTreeMap::new();
        for c in api.constants.iter().filter(|c| !grows(&c.name)) {
            items.insert(c.name.clone(), format!("const {} = {}", c.ty, c.value));
        }
        for e in &api.enums {
            items.insert(e.name.clone(), format!("enum {}", e.repr));
            for (name, value) in e.values.iter().filter(|(name, _)| !grows(name)) {
                items.insert(format!("{}::{name}", e.name), format!("= {value}"));
            }
        }
        for handle in &api.handles {
            items.insert(handle.name.clone(), format!("handle {}", handle.target));
        }
        for alias in &api.aliases {
            items.insert(alias.name.clone(), format!("type {}", alias.target));
        }
        for r in &api.records {
            items.insert(r.name.clone(), format!("size {} align {}", r.size, r.align));
            for field in r.fields.iter().filter(|field| !field.is_reserved()) {
                let at = field.offset.map(|offset| format!(" at {offset}"));
                let definition = field.ty.clone() + &at.unwrap_or_default();
                items.insert(format!("{}.{}", r.name, field.name), definition);
            }
        }
        for f in &api.functions {
            let types: Vec<_> = f.parameters.iter().map(|(_, ty)| &**ty).collect();
            let definition = format!("fn({}) since {}", types.join(", "), f.since);
            items.insert(f.name.clone(), definition);
        }
        Self(items)
    }

    pub fn parse(text: &str) -> Result<Self> {
        let mut lines = text.lines();
        ensure!(
            lines.next() == Some(HEADING),
            "its first line is not `{HEADING}`"
        );
        let item = |line: &str| {
            let parts = line.split_once(' ');
            let (name, definition) = parts.with_context(|| format!("`{line}` is no item"))?;
            Ok((name.to_owned(), definition.to_owned()))
        };
        lines.map(item).collect::<Result<_>>().map(Self)
    }

    pub fn changes_since<'a>(&'a self, released: &'a Self) -> Changes<'a> {
        let added = self.0.keys().filter(|name| !released.0.contains_key(*name));
        let broken = released.0.iter().filter_map(|(name, old)| {
            let fate = match self.0.get(name) {
                None => "dropped".to_owned(),
                Some(new) if new != old => format!("was `{old}`, is now `{new}`"),
                Some(_) => return None,
            };
            Some((&**name, fate))
        });
        Changes {
            added: added.map(String::as_str).collect(),
            broken: broken.collect(),
        }
    }
}

impl fmt::Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{HEADING}")?;
        self.0
            .iter()
            .try_for_each(|(name, definition)| writeln!(f, "{name} {definition}"))
    }
}

fn grows(name: &str) -> bool {
    GROWING.contains(&name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ledger(items: &str) -> Ledger {
        Ledger::parse(&format!("{HEADING}\n{items}")).unwrap()
    }

    #[test]
    fn additions_are_reported_and_break_nothing() {
        let (old, new) = (ledger("E enum u32"), ledger("E enum u32\nE::A = 1"));
        let changes = new.changes_since(&old);
        assert_eq!(changes.added, ["E::A"]);
        assert_eq!(changes.broken, []);
    }

    #[test]
    fn dropped_and_changed_items_are_breaks() {
        let (old, new) = (ledger("E::A = 1\nE::B = 2"), ledger("E::A = 3"));
        let expected = [
            ("E::A", "was `= 1`, is now `= 3`".to_owned()),
            ("E::B", "dropped".to_owned()),
        ];
        assert_eq!(new.changes_since(&old).broken, expected);
    }

    #[test]
    fn a_ledger_checked_out_on_windows_reads_the_same() {
        let clean = ledger("E enum u32\n").to_string();
        let saved = clean.replace('\n', "\r\n");
        assert_eq!(Ledger::parse(&saved).unwrap().to_string(), clean);
    }

    #[test]
    fn another_format_is_refused() {
        assert!(Ledger::parse("# format 2\nE enum u32").is_err());
    }
}
