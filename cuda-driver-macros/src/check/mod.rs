//! Compares the declarations with what the CUDA compiler saw.
//!
//! A macro knows types only by name. What a name settles is reported here and now; the rest is
//! handed to the Rust compiler as constant assertions that carry the same message.

mod callee;
mod function;
mod geometry;
mod members;
mod mirror;
mod primitives;
mod report;
mod suggest;
mod types;
mod variable;

use proc_macro2::TokenStream;

use self::report::Report;
use crate::errors::Errors;
use crate::source::Image;
use crate::syntax::Block;

/// Checks the block, fills in what the image knows, and returns the assertions.
pub(crate) fn block(block: &mut Block, image: Option<&Image>, errors: &mut Errors) -> TokenStream {
    let mut report = Report {
        errors,
        assertions: TokenStream::new(),
    };
    primitives::check(block, &mut report);
    for declared in &mut block.callees {
        callee::check_hidden_pointers(declared, &mut report);
        if declared.function.is_some() {
            function::check_passing(declared, &mut report);
        }
        match (image, &declared.function) {
            (Some(image), None) => callee::check_kernel(declared, image, &mut report),
            (Some(image), Some(_)) => function::check(declared, image, &mut report),
            (None, _) => {}
        }
    }
    if let Some(image) = image {
        if block.library.is_none() && block.is_empty {
            callee::offer_declarations(block, image, &mut report);
        }
        for declared in &mut block.variables {
            variable::check(declared, image, &mut report);
        }
    }
    report.assertions
}
