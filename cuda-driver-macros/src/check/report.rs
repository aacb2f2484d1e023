//! Where the checks' findings go: errors for now, and assertions for the Rust compiler.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;

use super::types::Verdict;
use crate::errors::Errors;
use crate::syntax::{Block, Item, imports, local};

/// The most that `Comparison::misfit` adds to a message.
const MISFIT_BYTES: usize = 2048;

/// Constant expressions that look inside a type.
#[derive(Default)]
pub(super) struct Inside {
    /// Its `Comparison` with the C++ type.
    pub(super) comparison: Option<TokenStream>,
    /// Whether the declaration vouches for the fields, so that the comparison only explains a wrong size.
    pub(super) is_unchecked: bool,
    /// The message, if the kernel stores through a read-only field.
    pub(super) stores: Option<TokenStream>,
}

pub(super) struct Report<'a> {
    pub(super) errors: &'a mut Errors,
    pub(super) assertions: TokenStream,
}

impl Report<'_> {
    pub(super) fn error(&mut self, item: &Item, error: syn::Error) {
        self.errors.push(&item.cfgs, error);
    }

    /// A macro can only warn by using something that is deprecated.
    pub(super) fn warn(&mut self, block: &Block, message: &str) {
        let lints = block.attrs.iter().filter(|it| it.path().is_ident("allow"));
        let name = syn::Ident::new("EMPTY_BLOCK", block.name.span());
        self.assertions.extend(quote! {
            #(#lints)*
            const _: () = {
                #[deprecated = #message]
                const #name: () = ();
                #name
            };
        });
    }

    /// Shows the message on `place`, now or later, unless the verdict is good.
    pub(super) fn verdict(
        &mut self,
        cfgs: &[TokenStream],
        place: impl ToTokens,
        verdict: &Verdict,
        message: impl FnOnce() -> String,
    ) {
        self.check(cfgs, place, verdict, Inside::default(), || {
            [message(), String::new()]
        });
    }

    /// As [`verdict`](Self::verdict), with what differs inside the type between the two halves of the message.
    /// If the verdict is good, it shows any problem inside.
    pub(super) fn check(
        &mut self,
        cfgs: &[TokenStream],
        place: impl ToTokens,
        verdict: &Verdict,
        inside: Inside,
        message: impl FnOnce() -> [String; 2],
    ) {
        let fail = |text: TokenStream| quote_spanned!(place.span()=> ::core::panic!("{}", #text));
        let [comparison, found] = ["comparison", "found"].map(local);
        let mut checks = Vec::new();
        match verdict {
            Verdict::Right => {}
            Verdict::Wrong => {
                let error = syn::Error::new_spanned(&place, message().concat());
                return self.errors.push(cfgs, error);
            }
            Verdict::RightIf(condition) => {
                let [head, tail] = message();
                let failure = fail(if inside.comparison.is_some() {
                    let room = head.len() + tail.len() + MISFIT_BYTES;
                    quote!(__cuda::Message::<#room>::new(&[#head, #comparison.misfit().text(), #tail]).text())
                } else {
                    (head + &tail).to_token_stream()
                });
                checks.push(quote!(if !(#condition) { #failure }));
            }
        }
        let members = (inside.comparison.is_some() && !inside.is_unchecked)
            .then(|| quote!(#comparison.problem()));
        for problem in members.into_iter().chain(inside.stores) {
            let failure = fail(quote!(#found.text()));
            checks
                .push(quote!(if let ::core::option::Option::Some(#found) = #problem { #failure }));
        }
        if !checks.is_empty() {
            let binding = inside
                .comparison
                .map(|it| quote!(#[allow(unused_variables)] let #comparison = #it;));
            self.assert(cfgs, &quote!(#binding #(#checks)*));
        }
    }

    pub(super) fn assert(&mut self, cfgs: &[TokenStream], check: &TokenStream) {
        let imports = imports();
        // The names in a struct of a thousand fields take more steps than rustc expects of a constant.
        self.assertions.extend(quote! {
            #(#[cfg(#cfgs)])*
            #[allow(long_running_const_eval)]
            const _: () = { #imports #check };
        });
    }
}
