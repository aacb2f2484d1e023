//! Follows each path that a module mentions to the file that defines its name.

use std::collections::{BTreeMap, BTreeSet};

use super::read::Modules;

/// For each file, the other files that it imports, with the names that it takes from them.
pub type Imports<'a> = BTreeMap<&'a str, BTreeMap<&'a str, BTreeSet<&'a str>>>;

pub fn imports(modules: &Modules) -> Imports<'_> {
    let mut resolver = Resolver {
        modules,
        under_way: Vec::new(),
    };
    let mut imports = Imports::new();
    for (at, module) in modules {
        for path in &module.mentions {
            for meaning in resolver.path(at, path) {
                if let Meaning::Item { file, name } = meaning
                    && file != module.file
                {
                    let files = imports.entry(&module.file).or_default();
                    files.entry(file).or_default().insert(name);
                }
            }
        }
    }
    imports
}

/// A name can have several: one for each `cfg`, or both a module and a function.
#[derive(Clone, Copy)]
enum Meaning<'a> {
    Module(&'a [String]),
    Item { file: &'a str, name: &'a str },
    OtherCrate,
}

struct Resolver<'a> {
    modules: &'a Modules,
    /// `use log;` and two globs of each other would lead back to the same look-up for ever.
    under_way: Vec<(&'a [String], &'a str)>,
}

impl<'a> Resolver<'a> {
    /// What `path` means in the module `at`. `Type::function` means `Type`.
    fn path(&mut self, at: &'a [String], path: &'a [String]) -> Vec<Meaning<'a>> {
        let Some((first, rest)) = path.split_first() else {
            return Vec::new();
        };
        let mut meanings = self.name(at, first, false);
        for (shared, module) in self.modules {
            if meanings.is_empty() && module.shares_macros && module.items.contains(first) {
                meanings = self.name(shared, first, false);
            }
        }
        for name in rest {
            let modules = modules_among(&meanings);
            if modules.is_empty() {
                break;
            }
            meanings.clear();
            for module in modules {
                let found = self.name(module, name, false);
                meanings.extend(match found.is_empty() {
                    true => self.name(module, name, true),
                    false => found,
                });
            }
        }
        meanings
    }

    /// What `name` means in the module `at`. With `by_macro` it is known to exist but is defined
    /// nowhere in sight, so it is taken to come from a macro.
    fn name(&mut self, at: &'a [String], name: &'a str, by_macro: bool) -> Vec<Meaning<'a>> {
        match name {
            "crate" => return vec![Meaning::Module(&[])],
            "self" => return vec![Meaning::Module(at)],
            "super" => return vec![Meaning::Module(&at[..at.len().saturating_sub(1)])],
            _ => {}
        }
        let module = &self.modules[at];
        let item = Meaning::Item {
            file: &module.file,
            name,
        };
        let child = self.modules.get_key_value(&[at, &[name.into()]].concat());
        let mut meanings = Vec::from_iter(child.map(|(path, _)| Meaning::Module(path)));
        meanings.extend(module.items.contains(name).then_some(item));
        if self.under_way.contains(&(at, name)) {
            return meanings;
        }

        self.under_way.push((at, name));
        let bound_to = |name| (module.bindings.iter()).filter(move |(bound, _)| bound == name);
        for (_, path) in bound_to(name) {
            let found = self.path(at, path);
            meanings.extend(found.is_empty().then_some(Meaning::OtherCrate));
            meanings.extend(found);
        }
        if meanings.is_empty() {
            for (_, path) in bound_to("*") {
                for glob in modules_among(&self.path(at, path)) {
                    meanings.extend(self.name(glob, name, by_macro));
                }
            }
        }
        self.under_way.pop();

        if meanings.is_empty() && by_macro && module.has_macro_items {
            meanings.push(item);
        }
        meanings
    }
}

fn modules_among<'a>(meanings: &[Meaning<'a>]) -> BTreeSet<&'a [String]> {
    let module = |meaning: &Meaning<'a>| match *meaning {
        Meaning::Module(path) => Some(path),
        _ => None,
    };
    meanings.iter().filter_map(module).collect()
}
