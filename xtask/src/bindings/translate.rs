//! Turns bindgen's output into an [`Api`], and refuses whatever it does not understand.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use quote::ToTokens;
use syn::{Attribute, Expr, FnArg, ForeignItem, ImplItem, Item, Lit, Stmt, Type, UseTree};

use super::model::{Alias, Api, Enum, Field, Function, Record};

pub fn api(file: &syn::File) -> Result<Api> {
    let mut translator = Translator::default();
    for item in &file.items {
        translator.survey(item)?;
    }
    for item in &file.items {
        translator.item(item)?;
    }
    Ok(translator.api)
}

#[derive(Default)]
struct Translator {
    api: Api,
    /// The typedef name of each enum tag.
    enum_names: HashMap<String, String>,
    /// Structs that are declared but never defined.
    incomplete: HashSet<String>,
    /// Sizes, alignments and offsets, under the labels of bindgen's layout tests.
    layout: HashMap<String, i64>,
}

impl Translator {
    /// Collects what has to be known about an item before others can refer to it.
    fn survey(&mut self, item: &Item) -> Result<()> {
        match item {
            Item::Use(item) => {
                let (tag, name) = renaming(&item.tree)?;
                if tag.ends_with("_enum") {
                    self.enum_names.entry(tag).or_insert(name);
                }
            }
            Item::Struct(item) if source(&item.fields).contains("_unused") => {
                self.incomplete.insert(item.ident.to_string());
            }
            Item::Const(item) => {
                let Expr::Block(tests) = &*item.expr else {
                    bail!("unexpected constant `{}`", item.ident);
                };
                for test in &tests.block.stmts {
                    let fact = layout_fact(test);
                    let (label, value) = fact.with_context(|| unexpected(test))?;
                    self.layout.insert(label, value);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn item(&mut self, item: &Item) -> Result<()> {
        match item {
            Item::Const(_) => {}
            Item::Use(item) => {
                let (tag, name) = renaming(&item.tree)?;
                self.alias(name, self.name(tag));
            }
            Item::Type(item) => self.alias(item.ident.to_string(), self.ty(&item.ty)?),
            Item::Struct(item) => match &item.fields {
                syn::Fields::Named(_) if self.incomplete.contains(&item.ident.to_string()) => {}
                syn::Fields::Named(fields) => {
                    self.record(&item.ident, &item.attrs, fields, false)?
                }
                // An enum's newtype. Its `impl` has the values.
                _ => {}
            },
            Item::Union(item) => self.record(&item.ident, &item.attrs, &item.fields, true)?,
            Item::Impl(item) => self.enumeration(item)?,
            Item::ForeignMod(block) => block.items.iter().try_for_each(|f| self.function(f))?,
            _ => bail!(unexpected(item)),
        }
        Ok(())
    }

    fn alias(&mut self, name: String, target: String) {
        match target.strip_prefix("*mut ") {
            Some(pointee) if self.incomplete.contains(pointee) => {
                let target = pointee.into();
                self.api.handles.push(Alias { name, target });
            }
            _ if name != target => self.api.aliases.push(Alias { name, target }),
            _ => {}
        }
    }

    fn record(
        &mut self,
        name: &syn::Ident,
        attributes: &[Attribute],
        members: &syn::FieldsNamed,
        is_union: bool,
    ) -> Result<()> {
        let has = |word| attributes.iter().any(|a| source(a).contains(word));
        ensure!(!has("packed"), "`{name}` is packed");
        let fact = |label: String| self.layout.get(&label).copied();
        let mut fields = Vec::new();
        for member in &members.named {
            let field = source(&member.ident);
            fields.push(Field {
                offset: fact(format!("Offset of field: {name}::{field}")),
                ty: self.ty(&member.ty)?,
                name: field,
            });
        }
        self.api.records.push(Record {
            name: name.to_string(),
            is_union,
            is_overaligned: has("align"),
            derives_debug: has("Debug"),
            size: fact(format!("Size of {name}")).context("a struct has no size")?,
            align: fact(format!("Alignment of {name}")).context("a struct has no alignment")?,
            fields,
        });
        Ok(())
    }

    fn enumeration(&mut self, block: &syn::ItemImpl) -> Result<()> {
        let value = |item: &ImplItem| {
            let ImplItem::Const(item) = item else {
                return None;
            };
            let Expr::Call(call) = &item.expr else {
                return None;
            };
            Some((item.ident.to_string(), integer(call.args.first()?)?))
        };
        let values: Option<Vec<_>> = block.items.iter().map(value).collect();
        let values = values.with_context(|| unexpected(block))?;
        // C compilers differ in the sign that they give an enum, but agree on its 32 bits.
        let is_signed = values.iter().any(|&(_, value)| value < 0);
        self.api.enums.push(Enum {
            name: self.ty(&block.self_ty)?,
            repr: if is_signed { "i32" } else { "u32" },
            values,
        });
        Ok(())
    }

    fn function(&mut self, item: &ForeignItem) -> Result<()> {
        let ForeignItem::Fn(syn::ForeignItemFn { sig, .. }) = item else {
            bail!(unexpected(item));
        };
        let name = sig.ident.to_string();
        let output = self.output(&sig.output)?;
        ensure!(output == " -> CUresult", "`{name}` returns no `CUresult`");
        let mut parameters = Vec::new();
        for input in &sig.inputs {
            let FnArg::Typed(input) = input else {
                bail!(unexpected(input));
            };
            parameters.push((source(&input.pat), self.ty(&input.ty)?));
        }
        self.api.functions.push(Function {
            name,
            parameters,
            since: 0,
        });
        Ok(())
    }

    fn name(&self, name: String) -> String {
        self.enum_names.get(&name).cloned().unwrap_or(name)
    }

    fn ty(&self, ty: &Type) -> Result<String> {
        Ok(match ty {
            Type::Ptr(pointer) => {
                let is_const = source(pointer).starts_with("* const");
                let kind = if is_const { "const" } else { "mut" };
                format!("*{kind} {}", self.ty(&pointer.elem)?)
            }
            Type::Array(array) => {
                let len = integer(&array.len).with_context(|| unexpected(array))?;
                format!("[{}; {len}]", self.ty(&array.elem)?)
            }
            Type::Path(path) => {
                let last = path.path.segments.last().context("a type has no name")?;
                let name = last.ident.to_string();
                ensure!(
                    !matches!(&*name, "c_long" | "c_ulong"),
                    "`long` has another size on Windows, so its uses need a portable type"
                );
                match &last.arguments {
                    syn::PathArguments::None => self.name(name),
                    syn::PathArguments::AngleBracketed(inner) if name == "Option" => {
                        let inner = syn::parse2(inner.args.to_token_stream())?;
                        format!("Option<{}>", self.ty(&inner)?)
                    }
                    _ => bail!(unexpected(ty)),
                }
            }
            Type::FnPtr(function) => {
                let inputs = function.inputs.iter().map(|input| self.ty(&input.ty));
                let inputs = inputs.collect::<Result<Vec<_>>>()?.join(", ");
                let output = self.output(&function.output)?;
                format!("unsafe extern \"system\" fn({inputs}){output}")
            }
            _ => bail!(unexpected(ty)),
        })
    }

    fn output(&self, output: &syn::ReturnType) -> Result<String> {
        Ok(match output {
            syn::ReturnType::Default => String::new(),
            syn::ReturnType::Type(_, ty) => format!(" -> {}", self.ty(ty)?),
        })
    }
}

/// The two names in `self::tag as name`.
fn renaming(tree: &UseTree) -> Result<(String, String)> {
    match tree {
        UseTree::Path(path) => renaming(&path.tree),
        UseTree::Rename(names) => Ok((names.ident.to_string(), names.rename.to_string())),
        _ => bail!(unexpected(tree)),
    }
}

/// The label and the number in `["Size of T"][size_of::<T>() - 8usize];`.
fn layout_fact(test: &Stmt) -> Option<(String, i64)> {
    let Stmt::Expr(Expr::Index(test), _) = test else {
        return None;
    };
    let Expr::Binary(difference) = &*test.index else {
        return None;
    };
    let label = source(&test.expr).split('"').nth(1)?.to_owned();
    Some((label, integer(&difference.right)?))
}

fn integer(expr: &Expr) -> Option<i64> {
    match expr {
        Expr::Lit(syn::ExprLit {
            lit: Lit::Int(int), ..
        }) => int.base10_parse().ok(),
        Expr::Unary(unary) if matches!(unary.op, syn::UnOp::Neg(_)) => Some(-integer(&unary.expr)?),
        _ => None,
    }
}

fn source(node: &impl ToTokens) -> String {
    node.to_token_stream().to_string()
}

fn unexpected(node: &impl ToTokens) -> String {
    format!("cannot translate bindgen's `{}`", source(node))
}
