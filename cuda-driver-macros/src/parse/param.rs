//! Parses a kernel's parameters.

use syn::punctuated::Punctuated;
use syn::{Attribute, FnArg, GenericArgument, Pat, PathArguments, PointerMutability, Token, Type};

use super::attributes::{comma_separated, take_flag, take_one};
use super::expression::Scope;
use super::pointer;
use crate::errors::bail;
use crate::syntax::{Param, Passing, bare, spelling};

pub(super) fn all(inputs: Punctuated<FnArg, Token![,]>) -> syn::Result<Vec<Param>> {
    let parsed: syn::Result<(Vec<_>, Vec<_>)> = inputs.into_iter().map(param).collect();
    let (mut params, lens) = parsed?;
    // `#[len]` usually names later parameters, so it is read once all are known.
    for (index, attr) in lens.iter().enumerate() {
        let Some(attr) = attr else { continue };
        let scope = Scope::before_geometry(&params);
        let buffers = comma_separated(attr)?;
        if buffers.is_empty() {
            bail!(attr, "name the slices whose length this is: `#[len(x, y)]`");
        }
        params[index].len_of = buffers
            .iter()
            .map(|it| scope.buffer(it))
            .collect::<Result<_, _>>()?;
    }
    Ok(params)
}

/// The parameter, and its `#[len]` attribute.
fn param(input: FnArg) -> syn::Result<(Param, Option<Attribute>)> {
    let FnArg::Typed(mut input) = input else {
        bail!(
            input,
            "a kernel has no `self`; the launcher gets one by itself"
        );
    };
    let Pat::Ident(pattern) = *input.pat else {
        bail!(input.pat, "give this parameter a name");
    };
    let len = take_one(&mut input.attrs, "len")?;
    let pointer = pointer::take(&mut input.attrs)?;
    let is_unchecked = take_flag(&mut input.attrs, "unchecked_fields")?.is_some();
    if let Some(other) = input.attrs.first() {
        bail!(
            other,
            "a parameter can only have `#[len(...)]`, `#[read_only]`, `#[aligned(...)]` or `#[unchecked_fields]`"
        );
    }

    let passing = passing(&input.ty)?;
    if let Some(len) = len.as_ref().filter(|_| !matches!(passing, Passing::Value)) {
        bail!(
            len,
            "`#[len]` goes on the integer that receives the length: `#[len(x)] n: i32`"
        );
    }
    let shared = matches!(
        passing,
        Passing::Slice { mutable: false, .. } | Passing::Pointer { mutable: false, .. }
    );
    if let Some(read_only) = pointer.read_only.as_ref().filter(|_| !shared) {
        bail!(
            read_only,
            "`#[read_only]` goes on a `&[T]` whose C++ pointer lacks `const`, or on such a field of a struct"
        );
    }
    if let (Some((aligned, _)), Passing::Value) = (&pointer.aligned, &passing) {
        bail!(
            aligned,
            "`#[aligned]` goes on a slice or a pointer, or on such a field of a struct"
        );
    }
    let param = Param {
        name: pattern.ident,
        ty: *input.ty,
        passing,
        len_of: Vec::new(),
        pointer,
        is_unchecked,
    };
    Ok((param, len))
}

fn passing(ty: &Type) -> syn::Result<Passing> {
    let optional = inside_option(bare(ty));
    match optional.unwrap_or(bare(ty)) {
        Type::Reference(reference) => match bare(&reference.elem) {
            Type::Slice(slice) => Ok(Passing::Slice {
                element: (*slice.elem).clone(),
                mutable: reference.mutability.is_some(),
                nullable: optional.is_some(),
            }),
            other => bail!(
                ty,
                "device memory is declared as a slice: write `&{}[T]`, or pass `{}` by value",
                if reference.mutability.is_some() {
                    "mut "
                } else {
                    ""
                },
                spelling(other)
            ),
        },
        _ if optional.is_some() => {
            bail!(
                ty,
                "only slices can be optional: `Option<&[T]>` or `Option<&mut [T]>`"
            )
        }
        Type::Ptr(pointer) => Ok(Passing::Pointer {
            element: (*pointer.elem).clone(),
            mutable: matches!(pointer.mutability, PointerMutability::Mut(_)),
        }),
        Type::Path(_) | Type::Array(_) => Ok(Passing::Value),
        _ => bail!(
            ty,
            "a parameter is a number, a `repr(C)` struct, a slice or a raw pointer"
        ),
    }
}

fn inside_option(ty: &Type) -> Option<&Type> {
    let Type::Path(path) = ty else { return None };
    let option = path
        .path
        .segments
        .last()
        .filter(|last| last.ident == "Option")?;
    let PathArguments::AngleBracketed(arguments) = &option.arguments else {
        return None;
    };
    match arguments.args.first()? {
        GenericArgument::Type(inner) => Some(bare(inner)),
        _ => None,
    }
}
