//! `#[derive(Param)]`: a struct that is passed field by field, in C layout.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{
    Data, DeriveInput, Field, GenericArgument, Generics, LitInt, Member, PathArguments, Type,
    parenthesized, parse_quote,
};

use crate::errors::bail;
use crate::parse::attributes::take_flag;
use crate::parse::pointer;
use crate::syntax::{bare, imports, layout_from, local, spelling, value_layout};

pub(crate) fn param(input: &DeriveInput) -> syn::Result<TokenStream> {
    let name = &input.ident;
    let Data::Struct(data) = &input.data else {
        bail!(
            name,
            "only a struct can derive `Param`; for an enum derive `bytemuck::NoUninit`"
        );
    };
    if data.fields.is_empty() {
        bail!(
            name,
            "an empty struct takes one byte in C++; give it a `u8` field"
        );
    }
    let align = alignment(input)?;

    let record = local("record");
    let members = || data.fields.iter().zip(data.fields.members());
    let (mut deep_generics, mut shallow, mut deep) =
        (input.generics.clone(), Vec::new(), Vec::new());
    for (index, (field, member)) in members().enumerate() {
        let ty = &field.ty;
        check_not_slice(ty)?;
        let (named, is_unchecked) = named(field, &member)?;
        let outline = layout_from(
            ty,
            &quote!([::core::option::Option::None, __cuda::Probe::<#ty>::SHALLOW]),
        );
        // Only a bound can tell what a generic field is. One that is vouched for need not meet it.
        if !is_unchecked && mentions_parameter(ty.to_token_stream(), &input.generics) {
            let (nth, described) = (
                quote!(__cuda::Nth<#index, #ty>),
                quote!(__cuda::Described<__cuda::Deep>),
            );
            let bounds = &mut deep_generics.make_where_clause().predicates;
            bounds.push(parse_quote!(#nth: #described));
            shallow.push(quote!(#outline #named.generic()));
            deep.push(quote!(<#nth as #described>::DESCRIPTION #named));
        } else {
            let layout = value_layout(ty);
            shallow.push(quote!(#outline #named));
            deep.push(quote!(#layout #named));
        }
    }
    let [shallow, deep] = [shallow, deep].map(|fields| {
        quote!(__cuda::Layout::record(&const { __cuda::Named::in_order([#(#fields),*]) }, #align))
    });
    let puts = members().map(|(Field { ty, .. }, member)| {
        let value = quote!(&self.#member);
        quote_spanned!(ty.span()=> #record.put(#value, __cuda::Probe::<#ty>::ROUTE);)
    });
    let (generics, arguments, bounds) = input.generics.split_for_impl();
    let (deep_bounds, imports) = (&deep_generics.where_clause, imports());
    Ok(quote! {
        const _: () = {
            #imports

            // SAFETY: the layout and the encoding go through the same fields in the same order.
            #[automatically_derived]
            unsafe impl #generics ::cuda_driver::Param for #name #arguments #bounds {
                const LAYOUT: __cuda::Layout = #shallow;

                #[inline]
                fn encode<'__cuda>(&'__cuda self, #record: &mut __cuda::Record<'_, '__cuda>) {
                    #(#puts)*
                }
            }

            // SAFETY: as above.
            #[automatically_derived]
            unsafe impl #generics __cuda::Described<__cuda::Shallow> for #name #arguments #bounds {
                const DESCRIPTION: __cuda::Layout = <Self as ::cuda_driver::Param>::LAYOUT;
            }

            // SAFETY: as above.
            #[automatically_derived]
            unsafe impl #generics __cuda::Described<__cuda::Deep> for #name #arguments #deep_bounds {
                const DESCRIPTION: __cuda::Layout = #deep;
            }
        };
    })
}

/// The path in `#[param(crate = ...)]`.
pub(crate) fn crate_path(input: &DeriveInput) -> syn::Result<Option<syn::Path>> {
    let option = |input: syn::parse::ParseStream<'_>| {
        input.parse::<syn::Token![crate]>()?;
        input.parse::<syn::Token![=]>()?;
        input.parse()
    };
    let attr = input.attrs.iter().find(|it| it.path().is_ident("param"));
    attr.map(|it| it.parse_args_with(option)).transpose()
}

/// The calls that make a `Named` of a field's layout, and whether it has `#[unchecked_fields]`.
fn named(field: &Field, member: &Member) -> syn::Result<(TokenStream, bool)> {
    let name = match member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(index) => index.index.to_string(),
    };
    let (keys, attrs) = (
        cuda_driver_image::name_keys(&name),
        &mut field.attrs.clone(),
    );
    let unchecked = take_flag(attrs, "unchecked_fields")?.map(|_| quote!(.unchecked()));
    let pointer = pointer::take(attrs)?;
    Ok((
        quote!(.field(#name, [#(#keys),*]) #pointer #unchecked),
        unchecked.is_some(),
    ))
}

fn mentions_parameter(tokens: TokenStream, generics: &Generics) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(name) => generics.type_params().any(|it| it.ident == name),
        TokenTree::Group(group) => mentions_parameter(group.stream(), generics),
        _ => false,
    })
}

/// A declaration writes device memory as a slice, but in a struct that would be the host's.
fn check_not_slice(ty: &Type) -> syn::Result<()> {
    match bare(ty) {
        Type::Array(array) => check_not_slice(&array.elem),
        Type::Reference(reference) => {
            let Type::Slice(slice) = bare(&reference.elem) else {
                return Ok(());
            };
            let view = reference.mutability.map_or("View", |_| "ViewMut");
            let lifetime = reference.lifetime.as_ref().map_or("'_".into(), spelling);
            let element = spelling(&slice.elem);
            bail!(
                ty,
                "this is a slice of host memory; in a struct, write `{view}<{lifetime}, {element}>`"
            )
        }
        Type::Path(path) => match path
            .path
            .segments
            .last()
            .map(|it| (&it.ident, &it.arguments))
        {
            Some((name, PathArguments::AngleBracketed(inner))) if name == "Option" => {
                match inner.args.first() {
                    Some(GenericArgument::Type(inner)) => check_not_slice(inner),
                    _ => Ok(()),
                }
            }
            _ => Ok(()),
        },
        _ => Ok(()),
    }
}

/// The alignment that `#[repr(C, align(...))]` asks for.
fn alignment(input: &DeriveInput) -> syn::Result<usize> {
    let (mut is_c, mut align) = (false, 1);
    for attr in input
        .attrs
        .iter()
        .filter(|attr| attr.path().is_ident("repr"))
    {
        attr.parse_nested_meta(|meta| {
            if meta.path.is_ident("C") || meta.path.is_ident("transparent") {
                is_c = true;
            } else if meta.path.is_ident("align") {
                let content;
                parenthesized!(content in meta.input);
                align = content
                    .parse::<LitInt>()?
                    .base10_parse::<usize>()?
                    .max(align);
            } else {
                bail!(
                    meta.path,
                    "`Param` knows only `repr(C)`, `repr(transparent)` and `repr(align)`"
                );
            }
            Ok(())
        })?;
    }
    if !is_c {
        bail!(
            &input.ident,
            "add `#[repr(C)]`: the kernel sees these fields in C layout"
        );
    }
    Ok(align)
}
