//! Turns tokens into a [`Block`], refusing what no kernel could mean.

pub(crate) mod attributes;
mod expression;
mod function;
mod launch;
mod options;
mod param;
pub(crate) mod pointer;

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::{
    Attribute, Expr, ExprLit, ForeignItem, ForeignItemFn, ForeignItemStatic, Ident, ItemForeignMod,
    Lit, LitStr, Meta, ReturnType, Safety, StaticMutability, Token, Type, Visibility, parse_quote,
};

use self::attributes::{comma_separated, take, take_flag, take_one};
use self::expression::Scope;
pub(crate) use self::expression::constant;
pub(crate) use self::options::Kind;
use self::options::Options;
use crate::errors::{Errors, bail};
use crate::syntax::{Block, Callee, Item, Param, Variable, bare};

/// The methods that every generated type has.
const RESERVED: [&str; 3] = ["load", "load_image", "module"];
const RESERVED_FOR_FUNCTIONS: [&str; 4] = ["context", "library_path", "load", "load_from"];

/// The attributes of an item that the macro acts on.
const ITEM_ATTRIBUTES: [&str; 7] = [
    "cfg",
    "grouped",
    "launch",
    "link_name",
    "read_only",
    "requires",
    "unchecked_fields",
];

pub(crate) fn block(
    kind: Kind,
    options: TokenStream,
    input: TokenStream,
    errors: &mut Errors,
) -> syn::Result<Block> {
    let Options {
        vis,
        name,
        source,
        library,
        crate_path,
    } = options::parse(kind, options)?;
    let mut input = match syn::parse2(input)? {
        syn::Item::ForeignMod(input) => input,
        other => bail!(
            other,
            "`#[{}s]` goes on an `unsafe extern \"C\" {{ ... }}` block",
            kind.noun()
        ),
    };
    errors.keep(&[], check_header(kind, &input));

    let mut attrs = std::mem::take(&mut input.attrs);
    input.attrs = take(&mut attrs, "link");
    let is_empty = input.items.is_empty();
    let (mut kernels, mut variables) = (Vec::new(), Vec::new());
    for item in std::mem::take(&mut input.items) {
        match item {
            ForeignItem::Fn(item) => {
                kernels.extend(errors.keep(&cfgs(&item.attrs), callee(kind, item)));
            }
            ForeignItem::Static(item) if kind == Kind::Kernels => {
                variables.extend(errors.keep(&cfgs(&item.attrs), variable(item)));
            }
            other => {
                let message = match kind {
                    Kind::Kernels => {
                        "expected a kernel, `fn name(...);`, or a variable, `static NAME: T;`"
                    }
                    Kind::Functions => "expected a function, `fn name(...);`",
                };
                errors.push(&[], syn::Error::new_spanned(other, message));
            }
        }
    }
    check_clashes(&kernels, &mut variables, errors);
    if let Some(library) = &library {
        function::check_statuses(library, &kernels, errors);
    }
    input.unsafety.get_or_insert_default();
    let promise = input.into_token_stream();
    Ok(Block {
        attrs,
        vis,
        name,
        source,
        library,
        crate_path,
        is_empty,
        promise,
        callees: kernels,
        variables,
    })
}

fn check_header(kind: Kind, block: &ItemForeignMod) -> syn::Result<()> {
    if block.unsafety.is_none() {
        bail!(
            &block.abi,
            "write `unsafe extern \"C\"`: the block vouches for its {}s",
            kind.noun()
        );
    }
    match &block.abi.name {
        Some(name) if name.value() != "C" => {
            bail!(
                name,
                "write `extern \"C\"`, also for kernels with C++ linkage"
            )
        }
        _ => Ok(()),
    }
}

fn cfgs(attrs: &[Attribute]) -> Vec<TokenStream> {
    let lists = attrs.iter().filter(|attr| attr.path().is_ident("cfg"));
    let lists = lists.filter_map(|attr| attr.meta.require_list().ok());
    lists.map(|list| list.tokens.clone()).collect()
}

fn item(
    mut attrs: Vec<Attribute>,
    vis: Visibility,
    safety: &Safety,
    name: Ident,
) -> syn::Result<Item> {
    attrs
        .iter()
        .try_for_each(|attr| check_unconditional(&attr.meta))?;
    let link_name = take_one(&mut attrs, "link_name")?;
    let link_name = link_name.map(|attr| string(&attr.meta.require_name_value()?.value));
    let link_name = link_name.transpose()?;
    let symbol = link_name
        .as_ref()
        .map_or_else(|| name.unraw().to_string(), LitStr::value);
    let safe = matches!(safety, Safety::Safe(_));
    Ok(Item {
        cfgs: cfgs(&attrs),
        attrs,
        vis,
        name,
        link_name,
        symbol,
        safe,
    })
}

/// `cfg_attr` is resolved only on the generated method, where our attributes mean nothing.
fn check_unconditional(meta: &Meta) -> syn::Result<()> {
    if !meta.path().is_ident("cfg_attr") {
        return Ok(());
    }
    let conditional = meta
        .require_list()?
        .parse_args_with(|input: ParseStream<'_>| {
            while !input.is_empty() && !input.peek(Token![,]) {
                input.parse::<TokenTree>()?;
            }
            input.parse::<Token![,]>()?;
            Punctuated::<Meta, Token![,]>::parse_terminated(input)
        })?;
    conditional.iter().try_for_each(|inner| {
        match ITEM_ATTRIBUTES
            .iter()
            .find(|name| inner.path().is_ident(name))
        {
            Some(name) => bail!(
                inner,
                "`{name}` cannot be inside `cfg_attr`; declare the item once for each `#[cfg]`"
            ),
            None => check_unconditional(inner),
        }
    })
}

fn string(value: &Expr) -> syn::Result<LitStr> {
    match value {
        Expr::Lit(ExprLit {
            lit: Lit::Str(text),
            ..
        }) => Ok(text.clone()),
        Expr::Group(group) => string(&group.expr),
        other => bail!(other, "expected a string literal"),
    }
}

fn check_method_name(name: &Ident, reserved: &[&str]) -> syn::Result<()> {
    if reserved.iter().any(|reserved| name == reserved) {
        bail!(
            name,
            "the generated type has a `{name}` method of its own; choose another name, \
             and give the one in the source with `#[link_name = \"...\"]`"
        );
    }
    Ok(())
}

/// A variable's method is named in lower case, and so may clash with another item's. It is then left out.
fn check_clashes(kernels: &[Callee], variables: &mut [Variable], errors: &mut Errors) {
    for index in 0..variables.len() {
        let (earlier, rest) = variables.split_at_mut(index);
        let (method, item) = (rest[0].accessor().unraw(), &mut rest[0].item);
        let others = (kernels.iter().map(|it| (it.item.name.unraw(), &it.item)))
            .chain(earlier.iter().map(|it| (it.accessor().unraw(), &it.item)));
        for (_, Item { name, cfgs, .. }) in others.filter(|(other, _)| *other == method) {
            let message = format!(
                "`{}` and `{name}` would both be the method `{method}`; give one another name, \
                 and the one in the source with `#[link_name = \"...\"]`",
                item.name
            );
            let both = [&item.cfgs[..], cfgs].concat();
            errors.push(&both, syn::Error::new_spanned(&item.name, message));
            item.attrs.push(parse_quote!(#[cfg(not(all(#(#cfgs),*)))]));
        }
    }
}

fn callee(kind: Kind, input: ForeignItemFn) -> syn::Result<Callee> {
    let ForeignItemFn {
        mut attrs,
        vis,
        sig,
        ..
    } = input;
    if kind == Kind::Functions {
        check_method_name(&sig.ident, &RESERVED_FOR_FUNCTIONS)?;
    } else {
        check_method_name(&sig.ident, &RESERVED)?;
    }
    let function = (kind == Kind::Functions).then(|| function::parse(&mut attrs, &sig));
    let function = function.transpose()?;
    if let (ReturnType::Type(_, ty), None) = (&sig.output, &function) {
        bail!(
            ty,
            "a kernel returns nothing; pass a `&mut [T]` for its result"
        );
    }
    if !sig.generics.params.is_empty() {
        bail!(
            &sig.generics,
            "a kernel cannot be generic; declare each instantiation, with \
             `#[link_name = \"{}<float>\"]` for example, and write lifetimes as `'_`",
            sig.ident
        );
    }
    if sig.variadic.is_some() || sig.constness.is_some() || sig.asyncness.is_some() {
        bail!(sig, "a kernel cannot be variadic, `const` or `async`");
    }

    let params = param::all(kind, sig.inputs)?;
    let launch = take_one(&mut attrs, "launch")?;
    let launch = launch
        .map(|attr| launch::parse(&attr, &params))
        .transpose()?;
    let mut requires = Vec::new();
    for attr in take(&mut attrs, "requires") {
        for condition in comma_separated(&attr)? {
            let scope = match kind {
                Kind::Kernels => Scope::after_geometry(&params),
                Kind::Functions => Scope::without_geometry(&params),
            };
            requires.push(scope.condition(&condition)?);
        }
    }

    let mut item = item(attrs, vis, &sig.safety, sig.ident)?;
    item.safe &= !params.iter().any(Param::is_raw_input);
    let callee = Callee {
        item,
        params,
        launch: launch.unwrap_or_default(),
        requires,
        alignments: Vec::new(),
        function,
    };
    function::check_stream(&callee).map(|()| callee)
}

fn variable(input: ForeignItemStatic) -> syn::Result<Variable> {
    let ForeignItemStatic {
        mut attrs,
        vis,
        safety,
        mutability,
        ident,
        ty,
        ..
    } = input;
    let mutable = matches!(mutability, StaticMutability::Mut(_));
    let read_only = take_flag(&mut attrs, "read_only")?;
    let is_unchecked = take_flag(&mut attrs, "unchecked_fields")?.is_some();
    if let Some(attr) = read_only.as_ref().filter(|_| mutable) {
        bail!(
            attr,
            "`static mut` says that kernels write `{ident}`; remove `mut` or this"
        );
    }
    let mut element = bare(&ty);
    while let Type::Array(array) = element {
        element = bare(&array.elem);
    }
    if !matches!(element, Type::Path(_)) {
        bail!(
            element,
            "a variable is a `bytemuck::Pod` value, or an array such as `[f32; 16]`"
        );
    }
    let variable = Variable {
        item: item(attrs, vis, &safety, ident)?,
        element: element.clone(),
        ty: *ty,
        mutable,
        written: read_only.is_none(),
        is_const: false,
        is_unchecked,
    };
    check_method_name(&variable.accessor(), &RESERVED)?;
    Ok(variable)
}
