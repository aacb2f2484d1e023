//! Sorts the differences between two snapshots into those that only add and those that can break.

use std::collections::BTreeSet;
use std::fmt;

/// Each line that came or went, as in a diff, with the reason if that can break a user's code.
pub struct Changes<'a>(Vec<(char, &'a str, Option<&'static str>)>);

impl<'a> Changes<'a> {
    pub fn between(released: &'a [String], current: &'a [String]) -> Self {
        let set = |items: &'a [String]| items.iter().map(String::as_str).collect::<BTreeSet<_>>();
        let (old, new) = (set(released), set(current));
        let gone = (old.difference(&new)).map(|&item| ('-', item, harm_of_removing(item)));
        let come = (new.difference(&old)).map(|&item| ('+', item, harm_of_adding(item, &old)));
        Self(gone.chain(come).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn breaks(&self) -> usize {
        self.0.iter().filter(|(.., harm)| harm.is_some()).count()
    }
}

fn harm_of_removing(item: &str) -> Option<&'static str> {
    // `impl !Send for T` goes when `T` becomes `Send`.
    let is_negative = item.starts_with("impl") && item.contains(" !core::");
    (!is_negative).then_some("a released item changed or went")
}

fn harm_of_adding(item: &str, released: &BTreeSet<&str>) -> Option<&'static str> {
    let (kind, path) = declaration(item)?;
    let parent = path.rsplit_once("::")?.0;
    let mut declared = (released.iter())
        .filter(|item| !item.contains("#[non_exhaustive]"))
        .filter_map(|item| declaration(item));
    let is_field_of_parent = |(kind, path): (&str, &str)| {
        kind.is_empty() && path.rsplit_once("::").is_some_and(|(of, _)| of == parent)
    };
    let has_fields = declared.clone().any(is_field_of_parent);
    match (declared.find(|(_, path)| *path == parent)?.0, kind) {
        ("enum", "") => Some("a `match` on this enum is no longer exhaustive"),
        ("struct", "") if has_fields => Some("literals and patterns of this struct lack the field"),
        ("trait", _) => {
            Some("impls lack this item, unless it has a default or the trait is sealed")
        }
        _ => None,
    }
}

/// The last keyword before an item's path, which variants and fields do not have, and the path.
fn declaration(item: &str) -> Option<(&str, &str)> {
    let head = item.split_once("pub ")?.1.split(['<', '(']).next()?;
    let mut keyword = "";
    for word in head.split(' ') {
        if word.contains("::") {
            return Some((keyword, word.trim_end_matches(':')));
        }
        keyword = word;
    }
    None
}

impl fmt::Display for Changes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.len(), self.breaks()) {
            (0, _) => f.write_str("up to date")?,
            (all, 0) => write!(f, "{all} lines differ, and they only add")?,
            (all, breaks) => write!(f, "{all} lines differ, and {breaks} can break users' code")?,
        }
        for (sign, item, harm) in &self.0 {
            write!(f, "\n{sign} {item}")?;
            if let Some(harm) = harm {
                write!(f, "\n    BREAKS: {harm}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RELEASED: &str = "pub enum a::Closed
pub a::Closed::One
#[non_exhaustive] pub enum a::Open
pub a::Open::One
pub struct a::Plain<T>
pub a::Plain::x: T
pub struct a::Opaque
impl !core::marker::Sync for a::Opaque
impl core::marker::Send for a::Opaque
pub fn a::Opaque::get(&self) -> u32
pub unsafe trait a::Trait: core::marker::Sized";

    fn breaks(current: &str) -> usize {
        let lines = |text: &str| text.lines().map(str::to_owned).collect::<Vec<_>>();
        let (released, current) = (lines(RELEASED), lines(current));
        let changes = Changes::between(&released, &current);
        assert!(!changes.is_empty());
        changes.breaks()
    }

    #[test]
    fn new_items_break_nothing() {
        for item in [
            "pub struct a::New",
            "pub fn a::Closed::name(self) -> a::Plain<u8>",
            "pub const a::Plain<T>::ZERO: Self",
            "pub a::Open::Two",
            "pub a::Opaque::first_field: u8",
            "impl core::clone::Clone for a::Opaque",
        ] {
            assert_eq!(breaks(&format!("{RELEASED}\n{item}")), 0, "{item}");
        }
    }

    #[test]
    fn a_new_member_of_something_exhaustive_breaks() {
        for item in [
            "pub a::Closed::Two(u8)",
            "pub a::Plain::y: a::Open",
            "pub fn a::Trait::more(&self)",
        ] {
            assert_eq!(breaks(&format!("{RELEASED}\n{item}")), 1, "{item}");
        }
    }

    #[test]
    fn a_changed_signature_breaks() {
        assert_eq!(breaks(&RELEASED.replace("-> u32", "-> u64")), 1);
    }

    #[test]
    fn losing_an_auto_trait_breaks_and_gaining_one_does_not() {
        assert_eq!(breaks(&RELEASED.replace("impl core", "impl !core")), 1);
        assert_eq!(breaks(&RELEASED.replace("impl !core", "impl core")), 0);
    }
}
