//! Writes what a kernel's and a function's method do alike with their arguments.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Ident, Lifetime, Type};

use crate::syntax::{
    Expression, Fixed, Form, Operand, Param, Passing, Role, bare, inside, is_void, local,
};

/// The generic parameter for the elements of a function's `&[c_void]`.
pub(super) fn any_element(param: &Param) -> Option<Ident> {
    let is_any = matches!(&param.passing, Passing::Slice { element, .. } if is_void(element));
    (is_any && param.role != Role::Kernel).then(|| format_ident!("Element_{}", param.name.unraw()))
}

/// The method's parameter. A reference gets `lifetime`, if there is one.
pub(super) fn input(param: &Param, lifetime: Option<&Lifetime>) -> TokenStream {
    let Param {
        name,
        ty,
        passing,
        role,
        ..
    } = param;
    let optional = inside("Option", ty);
    let Type::Reference(reference) = optional.unwrap_or(bare(ty)) else {
        return quote!(#name: #ty);
    };
    let target = match passing {
        Passing::Slice {
            element, mutable, ..
        } => {
            let span = element.span();
            let element =
                any_element(param).map_or(element.to_token_stream(), Ident::into_token_stream);
            let view = match (role, mutable) {
                (_, true) if param.form == Form::Table => {
                    return quote!(#name: &#lifetime mut impl ::cuda_driver::AsTableMut<#element>);
                }
                (_, false) if param.form == Form::Table => {
                    return quote!(#name: &#lifetime impl ::cuda_driver::AsTable<#element>);
                }
                (Role::Pinned, true) => quote_spanned!(span=> ::cuda_driver::AsPinnedMut<#element>),
                (Role::Pinned, false) => quote_spanned!(span=> ::cuda_driver::AsPinned<#element>),
                (_, true) => quote_spanned!(span=> ::cuda_driver::AsViewMut<#element>),
                (_, false) => quote_spanned!(span=> ::cuda_driver::AsView<#element>),
            };
            match (role, optional) {
                (Role::Host, _) => quote!([#element]),
                // Not generic, so that a plain `None` needs no type.
                (_, Some(_)) => quote!(dyn #view),
                (_, None) => quote!((impl #view + ?::core::marker::Sized)),
            }
        }
        _ => reference.elem.to_token_stream(),
    };
    let mutability = reference.mutability;
    match optional {
        Some(_) => quote!(#name: ::core::option::Option<&#lifetime #mutability #target>),
        None => quote!(#name: &#lifetime #mutability #target),
    }
}

/// Replaces a buffer by its address, length and access.
pub(super) fn slice(param: &Param) -> Option<TokenStream> {
    let Param {
        name,
        passing,
        role,
        ..
    } = param;
    let Passing::Slice {
        mutable, nullable, ..
    } = passing
    else {
        return None;
    };
    let place = match role {
        Role::Pinned => "_pinned",
        Role::Host => "_host",
        _ => "",
    };
    let function = format_ident!("{}{place}", if *mutable { "write" } else { "read" });
    if param.form == Form::Table {
        return Some(quote!(let #name = &__cuda::Rows::#function(#name);));
    }
    let slice = match nullable {
        true => quote!(#name.map_or(__cuda::Slice::NULL, __cuda::Slice::#function)),
        false => quote!(__cuda::Slice::#function(#name)),
    };
    let element = any_element(param).into_iter();
    Some(quote!(let #name = #slice #(.in_bytes::<#element>())*;))
}

/// An array of each operand's text and value.
pub(super) fn named<'a>(
    operands: impl IntoIterator<Item = &'a Operand>,
    value: impl Fn(&TokenStream) -> TokenStream,
) -> TokenStream {
    let pairs = operands.into_iter().map(|Operand { text, code, .. }| {
        let value = value(code);
        quote!((#text, #value))
    });
    quote!([#(#pairs),*])
}

/// `#[len]`.
pub(super) fn length(
    Param {
        name, ty, len_of, ..
    }: &Param,
) -> Option<TokenStream> {
    (!len_of.is_empty()).then(|| {
        let (call, text) = (local("call"), name.unraw().to_string());
        let (names, slices): (Vec<_>, Vec<_>) = len_of
            .iter()
            .map(|Operand { text, code, .. }| (text, code))
            .unzip();
        quote!(let #name = #call.length::<#ty>(#text, &[#(#names),*], &[#(#slices.length),*]);)
    })
}

/// `#[value]`. A grouped call is made after the method has returned, so its value may not refer to a temporary.
pub(super) fn value(
    Param {
        name, ty, fixed, ..
    }: &Param,
    is_grouped: bool,
) -> Option<TokenStream> {
    let value = match fixed.as_ref()? {
        Fixed::Plain(value) if is_grouped => quote!(const { #value }),
        Fixed::Plain(value) => value.to_token_stream(),
        Fixed::Computed(Expression {
            text,
            code,
            operands,
        }) => {
            let (call, label) = (local("call"), name.unraw().to_string());
            let values = named(operands, |code| quote!(__cuda::Wide::of(#code)));
            quote_spanned!(ty.span()=> #call.value(#label, #text, #code, &#values))
        }
    };
    Some(quote!(let #name: #ty = #value;))
}

/// `#[requires]`.
pub(super) fn condition(
    Expression {
        text,
        code,
        operands,
    }: &Expression,
) -> TokenStream {
    let (call, condition) = (local("call"), local("__condition"));
    let values = named(operands, |code| quote!(__cuda::Wide::of(#code)));
    // Outside the branch, the values for the message would be stored at every call.
    quote! {
        let #condition = #code;
        if !__cuda::Wide::holds(#condition) {
            #call.unmet(#text, #condition, &#values);
        }
    }
}
