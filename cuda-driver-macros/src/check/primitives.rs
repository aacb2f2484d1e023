//! Checks that the primitive types, which the other checks know only by name, are not shadowed.

use quote::quote;

use super::report::Report;
use super::types::{Verdict, number};
use crate::syntax::{Block, Passing, Scalar, spelling};

pub(super) fn check(block: &Block, report: &mut Report<'_>) {
    let params = block.callees.iter().flat_map(|kernel| &kernel.params);
    let params = params.map(|param| match &param.passing {
        Passing::Value => &param.ty,
        Passing::Slice { element, .. } | Passing::Pointer { element, .. } => element,
    });
    let variables = block.variables.iter().map(|variable| &variable.element);

    let mut seen = Vec::new();
    for ty in params.chain(variables) {
        let Some((scalar, size)) = Scalar::of(ty) else {
            continue;
        };
        let name = spelling(ty);
        if seen.contains(&name) {
            continue;
        }
        seen.push(name);
        let size = number(size);
        let is_itself = quote! {
            ::core::mem::size_of::<#ty>() == #size && ::core::matches!(
                __cuda::Probe::<#ty>::SCALAR,
                ::core::option::Option::Some(__cuda::Scalar::#scalar)
            )
        };
        report.verdict(&[], ty, &Verdict::RightIf(is_itself), || {
            let name = spelling(ty);
            format!("`{name}` is not the built-in type here; give the alias another name")
        });
    }
}
