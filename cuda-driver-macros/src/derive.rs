//! `#[derive(Param)]`: a struct that is passed field by field, in C layout.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, LitInt, parenthesized};

use crate::errors::bail;
use crate::syntax::local;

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
    let layouts = data.fields.iter().map(|field| {
        let ty = &field.ty;
        quote_spanned!(ty.span()=> ::cuda_driver::__private::Layout::of::<#ty, _>())
    });
    let puts = data.fields.iter().zip(data.fields.members());
    let puts = puts.map(|(field, member)| {
        let value = quote!(&self.#member);
        quote_spanned!(field.ty.span()=> #record.put(#value);)
    });
    let (generics, arguments, bounds) = input.generics.split_for_impl();
    Ok(quote! {
        // SAFETY: the layout and the encoding go through the same fields in the same order.
        #[automatically_derived]
        unsafe impl #generics ::cuda_driver::Param for #name #arguments #bounds {
            const LAYOUT: ::cuda_driver::__private::Layout =
                ::cuda_driver::__private::Layout::record(&[#(#layouts),*], #align);

            #[inline]
            fn encode<'__cuda>(
                &'__cuda self,
                #record: &mut ::cuda_driver::__private::Record<'_, '__cuda>,
            ) {
                #(#puts)*
            }
        }
    })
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
