//! Writes what comes before a generated item's name: its docs, attributes and keywords.

use proc_macro2::TokenStream;
use quote::quote;
use syn::Attribute;

use crate::syntax::Item;

/// A doc comment for something that the user did not document.
pub(super) fn doc_or(attrs: &[Attribute], text: &str) -> Option<TokenStream> {
    let documented = attrs.iter().any(|attr| attr.path().is_ident("doc"));
    (!documented).then(|| quote!(#[doc = #text]))
}

/// The attributes and the keywords of a method, up to its name.
pub(super) fn method_head(item: &Item, summary: &str, duty: &str) -> TokenStream {
    let Item { attrs, vis, .. } = item;
    let summary = doc_or(attrs, summary);
    if item.safe {
        return quote!(#(#attrs)* #summary #[inline] #vis fn);
    }
    let explained = attrs
        .iter()
        .any(|attr| quote!(#attr).to_string().contains("# Safety"));
    let duty = (!explained).then(|| quote!(#[doc = ""] #[doc = " # Safety"] #[doc = #duty]));
    quote!(#(#attrs)* #summary #duty #[inline] #vis unsafe fn)
}
