//! Parses what only a function has.

use syn::{Attribute, ReturnType, Signature, Type};

use super::attributes::{take_flag, take_one};
use crate::errors::{Errors, bail};
use crate::syntax::{Callee, Function, Library, Passing, Role, bare};

pub(super) fn parse(attrs: &mut Vec<Attribute>, sig: &Signature) -> syn::Result<Function> {
    if let Some(launch) = take_one(attrs, "launch")? {
        bail!(
            launch,
            "a function launches its own kernels; for a `__global__` one use `#[kernels]`"
        );
    }
    if !sig.generics.params.is_empty() {
        bail!(
            &sig.generics,
            "a C function cannot be generic; write lifetimes as `'_`, and memory of any element as `&[c_void]`"
        );
    }
    if sig.variadic.is_some() || sig.constness.is_some() || sig.asyncness.is_some() {
        bail!(
            sig,
            "a declared function cannot be variadic, `const` or `async`"
        );
    }
    let output = match &sig.output {
        ReturnType::Type(_, ty) if !matches!(bare(ty), Type::Tuple(it) if it.elems.is_empty()) => {
            Some((**ty).clone())
        }
        _ => None,
    };
    if let Some(ty @ (Type::Reference(_) | Type::Never(_) | Type::Tuple(_))) =
        output.as_ref().map(bare)
    {
        bail!(
            ty,
            "a C function returns a number, a raw pointer, or a `repr(C)` enum or struct"
        );
    }
    Ok(Function {
        output,
        is_grouped: take_flag(attrs, "grouped")?.is_some(),
    })
}

/// Work can only be ordered on a stream that we give.
pub(super) fn check_stream(callee: &Callee) -> syn::Result<()> {
    let Some(function) = callee.function.as_ref().filter(|_| !callee.queues_work()) else {
        return Ok(());
    };
    let advice = "mark the parameter that takes the stream `#[stream]`. If it has none and uses the default stream, \
                  declare raw pointers and call it in `with_raw` on `Context::legacy_stream`";
    let mut params = callee.params.iter();
    if let Some(memory) =
        params.find(|it| matches!(it.passing, Passing::Slice { .. }) && it.role != Role::Host)
    {
        bail!(
            &memory.ty,
            "the work on `{}` needs a stream; {advice}",
            memory.name
        );
    }
    if function.is_grouped {
        bail!(
            &callee.item.name,
            "a `#[grouped]` function needs a stream; {advice}"
        );
    }
    Ok(())
}

pub(super) fn check_statuses(library: &Library, callees: &[Callee], errors: &mut Errors) {
    for callee in callees {
        if let Some(Function {
            output: Some(ty),
            is_grouped: true,
        }) = &callee.function
            && !library.is_status(ty)
        {
            let message = "a `#[grouped]` function is called later, so it returns nothing or the block's `status` type";
            errors.push(&callee.item.cfgs, syn::Error::new_spanned(ty, message));
        }
    }
    let Some(name) = &library.message else { return };
    let describes = |callee: &Callee| {
        let output = callee.function.as_ref().and_then(|it| it.output.as_ref());
        callee.item.name == *name
            && matches!(&callee.params[..], [only] if only.is_input() && library.is_status(&only.ty))
            && matches!(output.map(bare), Some(Type::Ptr(_)))
    };
    if !callees.iter().any(describes) {
        let message = format!(
            "`message` needs the option `status = Type`, and in the block `fn {name}(status: Type) -> *const c_char;`"
        );
        errors.push(&[], syn::Error::new_spanned(name, message));
    }
}
