//! Writes the type that a block of functions generates.

use proc_macro2::TokenStream;
use quote::quote;

use super::function;
use crate::source::Image;
use crate::syntax::{Block, Library};

/// What goes in the type's `impl`.
pub(super) fn methods(block: &Block, library: &Library, image: Option<&Image>) -> TokenStream {
    let calls = block
        .callees
        .iter()
        .enumerate()
        .filter_map(|(index, callee)| {
            Some(function::expand(
                index,
                callee,
                callee.function.as_ref()?,
                library,
            ))
        });
    // So that the declarations are checked again when the signatures change.
    let record = image.iter().map(|image| &image.path);
    let load = load(block, library);
    quote! {
        #load

        /// The context that the functions are called in.
        #[allow(dead_code)]
        pub fn context(&self) -> &::cuda_driver::Context {
            #(const _: &[u8] = ::core::include_bytes!(#record);)*
            __cuda::Functions::context(&self.0)
        }

        #(#calls)*
    }
}

fn load(block: &Block, Library { names, .. }: &Library) -> TokenStream {
    if names.is_empty() {
        return quote! {
            /// Readies the functions, which are linked into the program, for calls in a context.
            ///
            /// # Errors
            /// None. A block with a `library` has the same signature.
            pub fn load(context: &::cuda_driver::Context) -> ::cuda_driver::Result<Self> {
                ::core::result::Result::Ok(Self(__cuda::Functions::linked(context)))
            }
        };
    }
    let (count, action) = (block.callees.len(), format!("load `{}`", block.name));
    quote! {
        /// Opens the library for calls in a context. It stays loaded until the process ends.
        ///
        /// # Errors
        /// If it is not found, with all that was tried.
        #[allow(dead_code)]
        pub fn load(context: &::cuda_driver::Context) -> ::cuda_driver::Result<Self> {
            // SAFETY: the `unsafe extern` block vouches for these libraries.
            unsafe { Self::load_from(context, &[#(#names),*]) }
        }

        /// The same, with other names or paths to try in turn.
        ///
        /// # Errors
        /// As for `load`.
        ///
        /// # Safety
        /// The first that is found must be safe to load, and every declaration of this type true of it.
        pub unsafe fn load_from(
            context: &::cuda_driver::Context,
            names: &[impl ::core::convert::AsRef<::std::path::Path>],
        ) -> ::cuda_driver::Result<Self> {
            let names = ::std::vec::Vec::from_iter(names.iter().map(::core::convert::AsRef::as_ref));
            // SAFETY: passed on from the caller.
            let loaded = unsafe { __cuda::Functions::load(context, &names, #count) };
            loaded.map(Self).map_err(|error| error.doing(#action))
        }

        /// The name or the path by which this process first loaded the library.
        #[allow(dead_code)]
        pub fn library_path(&self) -> &::std::path::Path {
            __cuda::Functions::path(&self.0)
        }
    }
}
