//! Where the checks' findings go: errors for now, and assertions for the Rust compiler.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;

use super::types::Verdict;
use crate::errors::Errors;
use crate::syntax::{Item, imports};

pub(super) struct Report<'a> {
    pub(super) errors: &'a mut Errors,
    pub(super) assertions: TokenStream,
}

impl Report<'_> {
    pub(super) fn error(&mut self, item: &Item, error: syn::Error) {
        self.errors.push(&item.cfgs, error);
    }

    /// Shows the message on `place`, now or later, unless the verdict is good.
    pub(super) fn verdict(
        &mut self,
        cfgs: &[TokenStream],
        place: impl ToTokens,
        verdict: &Verdict,
        message: impl FnOnce() -> String,
    ) {
        match verdict {
            Verdict::Right => {}
            Verdict::Wrong => self
                .errors
                .push(cfgs, syn::Error::new_spanned(place, message())),
            Verdict::RightIf(condition) => {
                let message = message();
                let failure = quote_spanned!(place.span()=> ::core::panic!("{}", #message));
                self.assert(cfgs, &quote!(if !(#condition) { #failure }));
            }
        }
    }

    /// Shows on `place` any message that the constant expression `problem` gives, unless `verdict` has shown one.
    pub(super) fn problem_if(
        &mut self,
        cfgs: &[TokenStream],
        place: impl ToTokens,
        verdict: &Verdict,
        problem: Option<TokenStream>,
    ) {
        let problem = match (verdict, problem) {
            (Verdict::Wrong, _) | (_, None) => return,
            (Verdict::Right, Some(problem)) => problem,
            (Verdict::RightIf(right), Some(problem)) => {
                quote!(if #right { #problem } else { ::core::option::Option::None })
            }
        };
        let failure = quote_spanned!(place.span()=> ::core::panic!("{}", __message.text()));
        let message = quote_spanned!(place.span()=> __message);
        self.assert(
            cfgs,
            &quote!(if let ::core::option::Option::Some(#message) = (#problem) { #failure }),
        );
    }

    fn assert(&mut self, cfgs: &[TokenStream], check: &TokenStream) {
        let imports = imports();
        self.assertions
            .extend(quote!(#(#[cfg(#cfgs)])* const _: () = { #imports #check };));
    }
}
