//! Parses the parameters of a kernel or a function.

use quote::ToTokens;
use syn::punctuated::Punctuated;
use syn::{Attribute, FnArg, Pat, PointerMutability, Token, Type, parse_quote};

use super::attributes::{comma_separated, take_flag, take_one};
use super::expression::Scope;
use super::{Kind, pointer};
use crate::errors::bail;
use crate::syntax::{
    Fixed, Form, Param, Passing, Role, bare, inside, last_name, raw_handle, spelling,
};

pub(super) fn all(kind: Kind, inputs: Punctuated<FnArg, Token![,]>) -> syn::Result<Vec<Param>> {
    let parsed: syn::Result<(Vec<_>, Vec<_>)> =
        inputs.into_iter().map(|it| param(kind, it)).collect();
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
    for index in 0..params.len() {
        let scope = Scope::without_geometry(&params);
        if let Some(Fixed::Plain(value)) = &params[index].fixed
            && scope.is_used_in(value.to_token_stream())
        {
            params[index].fixed = Some(Fixed::Computed(scope.value(value, &params[index])?));
        }
    }
    Ok(params)
}

/// The parameter, and its `#[len]` attribute.
fn param(kind: Kind, input: FnArg) -> syn::Result<(Param, Option<Attribute>)> {
    let FnArg::Typed(mut input) = input else {
        bail!(
            input,
            "a {} has no `self`; the launcher gets one by itself",
            kind.noun()
        );
    };
    let Pat::Ident(pattern) = *input.pat else {
        bail!(input.pat, "give this parameter a name");
    };
    let len = take_one(&mut input.attrs, "len")?;
    let pointer = pointer::take(&mut input.attrs)?;
    let is_unchecked = take_flag(&mut input.attrs, "unchecked_fields")?.is_some();
    let (mut role, mut special, mut fixed) = (Role::Kernel, None, None);
    if kind == Kind::Functions {
        (role, special) = self::role(&mut input.attrs, &input.ty)?;
        fixed = take_one(&mut input.attrs, "value")?;
        if let Some(other) = input.attrs.first() {
            bail!(
                other,
                "a parameter can only have `#[len(...)]`, `#[value(...)]`, `#[stream]`, `#[pinned]`, `#[host]`, \
                 `#[read_only]`, `#[aligned(...)]` or `#[unchecked_fields]`"
            );
        }
    }
    if let Some(other) = input.attrs.first() {
        bail!(
            other,
            "a parameter can only have `#[len(...)]`, `#[read_only]`, `#[aligned(...)]` or `#[unchecked_fields]`"
        );
    }

    let row = row_of(&input.ty)
        .filter(|_| matches!(role, Role::Kernel | Role::Plain))
        .transpose()?;
    let form = row.map_or(Form::Pointer, |_| Form::Table);
    let passing = special.map_or_else(|| passing(row.unwrap_or(&input.ty)), Ok)?;
    let is_filled_in = len.is_some() || matches!(role, Role::Stream | Role::Handle { .. });
    if let Some(fixed) = fixed
        .as_ref()
        .filter(|_| is_filled_in || matches!(passing, Passing::Slice { .. }))
    {
        bail!(
            fixed,
            "`#[value]` goes on a number, a struct, a raw pointer or a host reference, with no other attribute that fills it in"
        );
    }
    let is_number = matches!(
        (&passing, role),
        (Passing::Value, Role::Kernel | Role::Plain)
    );
    if let Some(len) = len.as_ref().filter(|_| !is_number) {
        bail!(
            len,
            "`#[len]` goes on the integer that receives the length: `#[len(x)] n: i32`"
        );
    }
    let is_map = referent(&input.ty).as_deref() == Some("TensorMap");
    let shared = matches!(
        passing,
        Passing::Slice { mutable: false, .. } | Passing::Pointer { mutable: false, .. }
    );
    if let Some(read_only) = pointer
        .read_only
        .as_ref()
        .filter(|_| !shared && !is_map && form != Form::Table)
    {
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
        form,
        len_of: Vec::new(),
        pointer,
        is_unchecked,
        role,
        fixed: fixed
            .map(|attr| attr.parse_args().map(Fixed::Plain))
            .transpose()?,
    };
    Ok((param, len))
}

/// The type of a row, if this is a slice of slices.
fn row_of(ty: &Type) -> Option<syn::Result<&Type>> {
    let Type::Reference(table) = inside("Option", ty).unwrap_or(bare(ty)) else {
        return None;
    };
    let Type::Slice(rows) = bare(&table.elem) else {
        return None;
    };
    let Type::Reference(row) = bare(&rows.elem) else {
        return None;
    };
    let is_of_elements =
        matches!(bare(&row.elem), Type::Slice(it) if !matches!(bare(&it.elem), Type::Reference(_)));
    Some(
        match is_of_elements
            && inside("Option", ty).is_none()
            && table.mutability.is_some() == row.mutability.is_some()
        {
            true => Ok(&rows.elem),
            false => Err(syn::Error::new_spanned(
                ty,
                "a table of pointers is declared as `&[&[T]]` or `&mut [&mut [T]]`",
            )),
        },
    )
}

/// The name of a type, or of what it is a reference to.
fn referent(ty: &Type) -> Option<String> {
    match bare(ty) {
        Type::Reference(reference) => last_name(&reference.elem),
        ty => last_name(ty),
    }
}

fn passing(ty: &Type) -> syn::Result<Passing> {
    let (optional, name) = (inside("Option", ty), referent(ty).unwrap_or_default());
    match optional.unwrap_or(bare(ty)) {
        Type::Reference(reference) => match bare(&reference.elem) {
            Type::Slice(slice) => Ok(Passing::Slice {
                element: (*slice.elem).clone(),
                mutable: reference.mutability.is_some(),
                nullable: optional.is_some(),
            }),
            _ if matches!(name.as_str(), "TensorMap" | "TensorMapMut" | "WithBuffers") => {
                match (name == "TensorMap", reference.mutability) {
                    (true, None) | (false, Some(_)) => Ok(Passing::Value),
                    (true, Some(_)) => bail!(
                        ty,
                        "a kernel only reads through a `TensorMap`; write `&TensorMap`, or `&mut TensorMapMut`"
                    ),
                    (false, None) => bail!(
                        ty,
                        "a kernel may write through a `{name}`; write `&mut {name}`"
                    ),
                }
            }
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

/// Takes off the attributes that only a function's parameter has. Gives its role, and what C sees if a kernel has no such parameter.
fn role(attrs: &mut Vec<Attribute>, ty: &Type) -> syn::Result<(Role, Option<Passing>)> {
    let mut marked = Vec::new();
    for (name, role) in [
        ("stream", Role::Stream),
        ("pinned", Role::Pinned),
        ("host", Role::Host),
    ] {
        marked.extend(take_flag(attrs, name)?.map(|attr| (attr, role)));
    }
    let optional = inside("Option", ty);
    let reference = match optional.unwrap_or(bare(ty)) {
        Type::Reference(reference) => Some(reference),
        _ => None,
    };
    let is_slice = reference.is_some_and(|it| matches!(bare(&it.elem), Type::Slice(_)));
    let mutable = reference.is_some_and(|it| it.mutability.is_some());
    Ok(match (&marked[..], reference) {
        ([_, (second, _), ..], _) => bail!(
            second,
            "a parameter is only one of `#[stream]`, `#[pinned]` and `#[host]`"
        ),
        ([(attr, Role::Stream)], Some(_)) => bail!(
            attr,
            "`#[stream]` goes on a pointer or a 64-bit integer, such as `CUstream`"
        ),
        ([(_, Role::Stream)], None) => (Role::Stream, Some(Passing::Value)),
        ([(_, role)], _) if is_slice => (*role, None),
        ([(attr, _)], _) => bail!(
            attr,
            "this goes on a slice; any other reference is the host's without it"
        ),
        ([], Some(_)) if raw_handle(ty).is_some() => {
            (Role::Handle { mutable }, Some(Passing::Value))
        }
        ([], Some(reference)) if !is_slice => {
            let element = match last_name(&reference.elem).as_deref() {
                Some("CStr") => parse_quote!(::core::ffi::c_char),
                Some("str") => bail!(ty, "C takes text as a `&CStr`"),
                Some("Table") => bail!(
                    ty,
                    "a table of pointers is declared as `&[&[T]]` or `&mut [&mut [T]]`"
                ),
                Some("DeviceBuffer" | "GrowableBuffer" | "PinnedBuffer") => {
                    bail!(ty, "a buffer is declared as a slice: `&[T]` or `&mut [T]`")
                }
                Some("Handle") if optional.is_some() => bail!(ty, "a handle cannot be optional"),
                _ => (*reference.elem).clone(),
            };
            let nullable = optional.is_some();
            (
                Role::Reference { nullable },
                Some(Passing::Pointer { element, mutable }),
            )
        }
        // Such as a pointer to a function, which may be in an `Option`.
        ([], None) if optional.is_some() || matches!(bare(ty), Type::FnPtr(_)) => {
            (Role::Plain, Some(Passing::Value))
        }
        ([], None) if matches!(bare(ty), Type::Array(_)) => bail!(
            ty,
            "C passes an array as a pointer; write `&{}`",
            spelling(ty)
        ),
        _ => (Role::Plain, None),
    })
}
