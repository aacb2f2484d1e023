//! `#[derive(Param)]`: a struct that is passed field by field, in C layout.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{
    Data, DeriveInput, Field, GenericArgument, Ident, LitInt, Member, PathArguments, Type, TypePtr,
    parenthesized,
};

use crate::errors::bail;
use crate::parse::pointer;
use crate::syntax::{bare, element_layout, imports, local, spelling, value_layout};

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
    let fields = members()
        .map(|(field, member)| named(name, field, &member))
        .collect::<syn::Result<Vec<_>>>()?;
    let puts = members().map(|(Field { ty, .. }, member)| {
        let value = quote!(&self.#member);
        quote_spanned!(ty.span()=> #record.put(#value, __cuda::Probe::<#ty>::ROUTE);)
    });
    let (generics, arguments, bounds) = input.generics.split_for_impl();
    let imports = imports();
    Ok(quote! {
        const _: () = {
            #imports

            // SAFETY: the layout and the encoding go through the same fields in the same order.
            #[automatically_derived]
            unsafe impl #generics ::cuda_driver::Param for #name #arguments #bounds {
                const LAYOUT: __cuda::Layout = __cuda::Layout::record(&const { [#(#fields),*] }, #align);

                #[inline]
                fn encode<'__cuda>(&'__cuda self, #record: &mut __cuda::Record<'_, '__cuda>) {
                    #(#puts)*
                }
            }
        };
    })
}

/// The `Named` of a field.
fn named(owner: &Ident, field: &Field, member: &Member) -> syn::Result<TokenStream> {
    let name = match member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(index) => format!("{owner}.{}", index.index),
    };
    let (layout, attributes) = (
        value_layout(&field.ty),
        pointer::take(&mut field.attrs.clone())?,
    );
    let element = element(&field.ty).map(|layout| quote!(.pointing_at(&const { #layout })));
    Ok(quote!(#layout.named(#name) #element #attributes))
}

/// The layout of what a field points at, where its type shows that.
fn element(ty: &Type) -> Option<TokenStream> {
    let (name, arguments) = match bare(ty) {
        Type::Array(array) => return element(&array.elem),
        Type::Reference(reference) => return element(&reference.elem),
        // Its fields are not described, since it may be the struct itself.
        Type::Ptr(TypePtr { elem, .. }) if !spelling(elem).ends_with("c_void") => {
            return Some(
                quote!(__cuda::Layout::element::<#elem>(__cuda::Probe::<#elem>::SCALAR_LAYOUT)),
            );
        }
        Type::Path(path) => path
            .path
            .segments
            .last()
            .map(|last| (last.ident.to_string(), &last.arguments))?,
        _ => return None,
    };
    let PathArguments::AngleBracketed(arguments) = arguments else {
        return None;
    };
    let inner = arguments.args.iter().find_map(|argument| match argument {
        GenericArgument::Type(inner) => Some(inner),
        _ => None,
    })?;
    match name.as_str() {
        "Option" | "Box" | "Arc" => element(inner),
        "View" | "ViewMut" | "DeviceBuffer" => Some(element_layout(inner)),
        _ => None,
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
            if meta.path.is_ident("C") {
                is_c = true;
            } else if meta.path.is_ident("align") {
                let content;
                parenthesized!(content in meta.input);
                align = content
                    .parse::<LitInt>()?
                    .base10_parse::<usize>()?
                    .max(align);
            } else {
                bail!(meta.path, "`Param` knows only `repr(C)` and `repr(align)`");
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
