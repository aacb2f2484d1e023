//! Reads a crate's source into what each module defines, binds with `use`, and names in its code.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Attribute, Item, Meta, Token, UseTree, Visibility};

pub const ROOT: &str = "lib.rs";

/// A path, as its segments.
pub type Segments = Vec<String>;

/// A crate's modules, by their paths from its root.
pub type Modules = BTreeMap<Segments, Module>;

#[derive(Default)]
pub struct Module {
    /// Relative to the crate's `src`. A file that comes in by `include!` counts as part of this one.
    pub file: String,
    pub items: BTreeSet<String>,
    /// Whether it calls a macro where an item goes, and so may define more than `items`.
    pub has_macro_items: bool,
    /// Whether it has `#[macro_use]`, so that other modules name its macros without a path.
    pub shares_macros: bool,
    /// Each name that a `use` binds, with what it stands for. A glob's name is `*`.
    pub bindings: Vec<(String, Segments)>,
    /// The paths in its code and in its private `use` items.
    pub mentions: BTreeSet<Segments>,
}

pub fn modules(folder: &Path) -> Result<Modules> {
    let mut modules = Modules::new();
    modules.entry(Vec::new()).or_default().file = ROOT.into();
    add_items(&mut modules, folder, &[], parse(&folder.join(ROOT))?)?;
    Ok(modules)
}

fn parse(file: &Path) -> Result<Vec<Item>> {
    let items = || anyhow::Ok(syn::parse_file(&fs::read_to_string(file)?)?.items);
    items().with_context(|| format!("cannot read {}", file.display()))
}

fn add_items(modules: &mut Modules, folder: &Path, at: &[String], items: Vec<Item>) -> Result<()> {
    for item in items.into_iter().filter(|item| !is_for_tests(item)) {
        let module = modules.entry(at.to_vec()).or_default();
        match item {
            Item::Mod(child) => {
                let path = [at, &[child.ident.to_string()]].concat();
                let (file, items) = match child.content {
                    Some((_, items)) => (module.file.clone(), items),
                    None => {
                        let mut file = format!("{}/mod.rs", path.join("/"));
                        if !folder.join(&file).exists() {
                            file = format!("{}.rs", path.join("/"));
                        }
                        let items = parse(&folder.join(&file))?;
                        (file, items)
                    }
                };
                let module = modules.entry(path.clone()).or_default();
                module.file = file;
                module.shares_macros = child.attrs.iter().any(|it| it.path().is_ident("macro_use"));
                add_items(modules, folder, &path, items)?;
            }
            Item::Macro(call) if call.mac.path.is_ident("include") => {
                let name = call.mac.parse_body::<syn::LitStr>()?.value();
                let items = parse(&folder.join(&module.file).with_file_name(name))?;
                add_items(modules, folder, at, items)?;
            }
            item => {
                module.define(&item);
                module.visit_item(&item);
            }
        }
    }
    Ok(())
}

impl Module {
    fn define(&mut self, item: &Item) {
        let name = match item {
            Item::Const(item) => &item.ident,
            Item::Enum(item) => &item.ident,
            Item::Fn(item) => &item.sig.ident,
            Item::Static(item) => &item.ident,
            Item::Struct(item) => &item.ident,
            Item::Trait(item) => &item.ident,
            Item::Type(item) => &item.ident,
            Item::Union(item) => &item.ident,
            Item::Macro(syn::ItemMacro {
                ident: Some(name), ..
            }) => name,
            Item::Macro(_) | Item::ForeignMod(_) => return self.has_macro_items = true,
            _ => return,
        };
        self.items.insert(name.to_string());
    }

    fn bind(&mut self, prefix: &[String], tree: &UseTree, is_private: bool) {
        let extended = |last: &syn::Ident| match last == "self" && !prefix.is_empty() {
            true => prefix.to_vec(),
            false => [prefix, &[last.to_string()]].concat(),
        };
        let (rename, path) = match tree {
            UseTree::Path(it) => return self.bind(&extended(&it.ident), &it.tree, is_private),
            UseTree::Group(it) => {
                return (it.items.iter()).for_each(|tree| self.bind(prefix, tree, is_private));
            }
            UseTree::Name(it) => (None, extended(&it.ident)),
            UseTree::Rename(it) => (Some(it.rename.to_string()), extended(&it.ident)),
            UseTree::Glob(_) => (Some("*".into()), prefix.to_vec()),
        };
        if is_private {
            self.mentions.insert(path.clone());
        }
        let name = rename.or(path.last().cloned()).unwrap_or_default();
        self.bindings.push((name, path));
    }

    /// Finds the paths in the tokens of a macro or an attribute, which need not be Rust. Each starts
    /// with `prefix`, which is `a` inside the braces of `a::{b, c}`.
    fn scan(&mut self, prefix: &[String], tokens: TokenStream) {
        // `before` is the punctuation since the last word or group.
        let (mut path, mut before) = (Vec::new(), String::new());
        for token in tokens {
            let goes_on = before == "::";
            match token {
                TokenTree::Punct(punct) => {
                    before.push(punct.as_char());
                    continue;
                }
                TokenTree::Ident(word) if goes_on && !path.is_empty() => {
                    path.push(word.to_string());
                    self.mentions.insert(path.clone());
                }
                // Not a field, a macro's variable, a lifetime, or a path from another crate's root.
                TokenTree::Ident(word)
                    if word == "crate"
                        || before.ends_with("..")
                        || !before.ends_with(['.', '$', '#', '\'']) && !before.ends_with("::") =>
                {
                    path = [prefix, &[word.to_string()]].concat();
                    self.mentions.insert(path.clone());
                }
                TokenTree::Group(group) => {
                    self.scan(if goes_on { &path } else { &[] }, group.stream());
                    path.clear();
                }
                _ => path.clear(),
            }
            before.clear();
        }
    }
}

macro_rules! visit_unless_for_tests {
    ($($method:ident($node:ident),)*) => {$(
        fn $method(&mut self, node: &syn::$node) {
            if !is_for_tests(node) {
                visit::$method(self, node);
            }
        }
    )*};
}

impl Visit<'_> for Module {
    visit_unless_for_tests! {
        visit_arm(Arm),
        visit_field(Field),
        visit_field_value(FieldValue),
        visit_impl_item(ImplItem),
        visit_stmt(Stmt),
        visit_trait_item(TraitItem),
        visit_variant(Variant),
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if item.leading_colon.is_none() {
            self.bind(&[], &item.tree, matches!(item.vis, Visibility::Inherited));
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() {
            let segments = path.segments.iter().map(|it| it.ident.to_string());
            self.mentions.insert(segments.collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        self.scan(&[], tokens.clone());
    }
}

/// Whether `node` has `#[cfg(test)]` or `#[cfg(all(test, ...))]`.
fn is_for_tests(node: &impl ToTokens) -> bool {
    fn needs_test(condition: &Meta) -> bool {
        match condition {
            Meta::List(list) if list.path.is_ident("cfg") || list.path.is_ident("all") => list
                .parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)
                .is_ok_and(|all| {
                    all.iter()
                        .any(|it| it.path().is_ident("test") || needs_test(it))
                }),
            _ => false,
        }
    }
    let attributes = |input: ParseStream<'_>| {
        let attributes = Attribute::parse_outer(input)?;
        input.parse::<TokenStream>().map(|_| attributes)
    };
    (attributes.parse2(node.to_token_stream()))
        .is_ok_and(|attributes| attributes.iter().any(|it| needs_test(&it.meta)))
}
