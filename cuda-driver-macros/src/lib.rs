//! The macros of `cuda-driver`, which re-exports and documents them.
//!
//! `#[kernels]` and `#[functions]` go in three steps: `parse` turns the block into the types of `syntax`, `check`
//! compares those with what the CUDA compiler saw, and `expand` writes the launchers. Errors are
//! gathered along the way, and the launchers are written regardless, so that one mistake gives
//! one message.

mod check;
mod crate_path;
mod derive;
mod errors;
mod expand;
mod parse;
mod source;
mod syntax;
mod triton;

use proc_macro::TokenStream;

use crate::errors::Errors;
use crate::parse::Kind;
use crate::source::Image;

#[expect(
    missing_docs,
    reason = "the examples need `cuda-driver`, so the text is there"
)]
#[proc_macro_attribute]
pub fn kernels(options: TokenStream, block: TokenStream) -> TokenStream {
    declare(Kind::Kernels, options, block)
}

#[expect(
    missing_docs,
    reason = "the examples need `cuda-driver`, so the text is there"
)]
#[proc_macro_attribute]
pub fn functions(options: TokenStream, block: TokenStream) -> TokenStream {
    declare(Kind::Functions, options, block)
}

fn declare(kind: Kind, options: TokenStream, block: TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let mut block = match parse::block(kind, options.into(), block.into(), &mut errors) {
        Ok(block) => block,
        Err(error) => return error.into_compile_error().into(),
    };
    let image = block.source.as_ref().map(Image::read);
    let image = image.and_then(|image| errors.keep(&[], image));
    let assertions = check::block(&mut block, image.as_ref(), &mut errors);
    let mut output = expand::block(&block, image.as_ref());
    output.extend([assertions, errors.into_tokens()]);
    crate_path::apply(output, block.crate_path.as_ref()).into()
}

#[expect(
    missing_docs,
    reason = "the examples need `cuda-driver`, so the text is there"
)]
#[proc_macro_derive(Param, attributes(aligned, param, read_only, unchecked_fields))]
pub fn param(input: TokenStream) -> TokenStream {
    syn::parse(input)
        .and_then(|input| {
            Ok(crate_path::apply(
                derive::param(&input)?,
                derive::crate_path(&input)?.as_ref(),
            ))
        })
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}
