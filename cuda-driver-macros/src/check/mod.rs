//! Compares the declarations with what the CUDA compiler saw.
//!
//! A macro knows types only by name. What a name settles is reported here and now; the rest is
//! handed to the Rust compiler as constant assertions that carry the same message.

mod geometry;
mod kernel;
mod members;
mod primitives;
mod suggest;
mod types;
mod variable;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;

use self::types::Verdict;
use crate::errors::Errors;
use crate::source::Image;
use crate::syntax::{Block, Item, imports};

/// Checks the block, fills in what the image knows, and returns the assertions.
pub(crate) fn block(block: &mut Block, image: Option<&Image>, errors: &mut Errors) -> TokenStream {
    let mut report = Report {
        errors,
        assertions: TokenStream::new(),
    };
    primitives::check(block, &mut report);
    for declared in &mut block.kernels {
        kernel::check_hidden_pointers(declared, &mut report);
        if let Some(image) = image {
            kernel::check(declared, image, &mut report);
        }
    }
    if let Some(image) = image {
        for declared in &mut block.variables {
            variable::check(declared, image, &mut report);
        }
    }
    report.assertions
}

struct Report<'a> {
    errors: &'a mut Errors,
    assertions: TokenStream,
}

impl Report<'_> {
    fn error(&mut self, item: &Item, error: syn::Error) {
        self.errors.push(&item.cfgs, error);
    }

    /// Shows the message on `place`, now or later, unless the verdict is good.
    fn verdict(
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
    fn problem_if(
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
