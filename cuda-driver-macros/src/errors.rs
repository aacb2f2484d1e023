//! Gathers errors, each under the `cfg` of the item that it is about.

use proc_macro2::TokenStream;
use quote::quote;

/// The errors of one expansion.
///
/// An attribute macro also sees items that `cfg` will remove, whose kernels may well be absent
/// from the image. So it is left to the compiler to decide whether an error counts.
#[derive(Default)]
pub(crate) struct Errors(TokenStream);

impl Errors {
    pub(crate) fn push(&mut self, cfgs: &[TokenStream], errors: syn::Error) {
        for error in errors {
            let error = error.into_compile_error();
            self.0.extend(quote!(#(#[cfg(#cfgs)])* #error));
        }
    }

    /// The value, or `None` with the error noted.
    pub(crate) fn keep<T>(&mut self, cfgs: &[TokenStream], result: syn::Result<T>) -> Option<T> {
        result.map_err(|error| self.push(cfgs, error)).ok()
    }

    pub(crate) fn into_tokens(self) -> TokenStream {
        self.0
    }
}

/// Returns an error that underlines some tokens.
macro_rules! bail {
    ($tokens:expr, $($message:tt)*) => {
        return Err(syn::Error::new_spanned($tokens, format!($($message)*)))
    };
}
pub(crate) use bail;
