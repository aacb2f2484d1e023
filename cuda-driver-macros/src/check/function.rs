//! Checks one function: its result and its parameters, and that its values can be passed.

use cuda_driver_image::{self as cpp, Kind};
use quote::quote;

use super::mirror::{Mirrors, Place};
use super::report::{Inside, Report};
use super::types::{Verdict, Wanted};
use super::{callee, members, suggest};
use crate::source::Image;
use crate::syntax::{Callee, Passing, Role, Scalar, element_layout, spelling};

pub(super) fn check(function: &mut Callee, image: &Image, report: &mut Report<'_>) {
    let (name, all) = (&function.item.symbol, &image.signatures.functions);
    let Some(actual) = all.iter().find(|it| it.name == *name) else {
        let hint = suggest::names(name, all.iter().map(|it| it.name.as_str()));
        let message = format!(
            "`{}` has no function `{name}` with C linkage{hint}",
            image.name
        );
        return report.error(&function.item, function.item.name_error(message));
    };
    let mut types = (actual.params.iter().flat_map(|it| &it.ty)).chain([&actual.result]);
    if let Some(class) = types.find_map(|it| it.spelling.strip_prefix("not_trivially_copyable<")) {
        let message = format!(
            "`{name}` passes `{}` by value, which has a destructor or a copy constructor; have it take a pointer",
            class.strip_suffix('>').unwrap_or(class).trim()
        );
        return report.error(&function.item, function.item.name_error(message));
    }
    check_result(function, actual, image, report);
    let params = cpp::Kernel {
        name: actual.name.clone(),
        params: actual.params.clone(),
        ..cpp::Kernel::default()
    };
    callee::check_params(function, &params, image, report);
}

fn check_result(function: &Callee, actual: &cpp::Function, image: &Image, report: &mut Report<'_>) {
    let (item, result) = (&function.item, &actual.result);
    let message = |declared: &str| {
        let matching = match &result.kind {
            Kind::Void => "no result".to_owned(),
            Kind::Bool => "`-> bool`".to_owned(),
            Kind::Pointer(_) => "a raw pointer".to_owned(),
            _ => {
                let mut mirrors = Mirrors::new(image);
                let ty = mirrors.of(result, Place::Buffer);
                format!("`-> {ty}`{mirrors}")
            }
        };
        format!(
            "`{}` is declared to return {declared}\nC++ signature: {actual}\nthis would match: {matching}",
            item.name
        )
    };
    let Some(ty) = function.function.as_ref().and_then(|it| it.output.as_ref()) else {
        let verdict = Verdict::from(result.kind == Kind::Void);
        return report.verdict(&item.cfgs, &item.name, &verdict, || message("nothing"));
    };
    let verdict = match (&result.kind, Scalar::of(ty)) {
        (Kind::Void, _) | (Kind::Pointer(_) | Kind::Struct, Some(_)) => Verdict::Wrong,
        (Kind::Pointer(_), None) => Verdict::RightIf(quote!(::core::mem::size_of::<#ty>() == 8)),
        _ => Wanted::from_cpp(result, image).value(ty, &element_layout(ty)),
    };
    // Floats and integers come back in different registers, so the size of a struct is not enough.
    let layout = element_layout(ty);
    let compare =
        || members::comparison(&quote!(#layout.named("result")), ty, result, false, image);
    let inside = Inside {
        comparison: members::is_compound(result).then(compare).flatten(),
        ..Inside::default()
    };
    report.check(&item.cfgs, ty, &verdict, inside, || {
        [message(&format!("`{}`", spelling(ty))), String::new()]
    });
}

/// What needs no C++ to be wrong, and cannot be seen from a type's name.
pub(super) fn check_passing(function: &Callee, report: &mut Report<'_>) {
    let is_grouped = function.function.as_ref().is_some_and(|it| it.is_grouped);
    for param in &function.params {
        let (name, written) = (&param.name, &param.ty);
        let mut require = |condition, message: String| {
            report.verdict(
                &function.item.cfgs,
                written,
                &Verdict::RightIf(condition),
                || message,
            );
        };
        let ty = match (&param.passing, param.role) {
            (_, Role::Stream) => {
                let message =
                    format!("`{name}` takes the stream, so it is a pointer or a 64-bit integer");
                let is_float = quote!(
                    ::core::matches!(__cuda::Probe::<#written>::SCALAR, ::core::option::Option::Some(__cuda::Scalar::Float))
                );
                require(
                    quote!(::core::mem::size_of::<#written>() == 8 && !#is_float),
                    message,
                );
                continue;
            }
            (Passing::Value, Role::Plain) => written,
            (Passing::Pointer { element, .. }, Role::Reference { .. }) => element,
            _ => continue,
        };
        if Scalar::of(ty).is_some() {
            continue;
        }
        let layout = element_layout(ty);
        if matches!(param.passing, Passing::Value) {
            let message = format!(
                "`{name}` owns something, which C would not drop; pass a plain `repr(C)` value"
            );
            require(
                quote!(!::core::mem::needs_drop::<#ty>() || #layout.has_views(false)),
                message,
            );
        }
        if is_grouped
            || !function.queues_work()
            || param.role == (Role::Reference { nullable: true })
        {
            let message = format!(
                "`{name}` holds views of device memory, so it cannot be optional, and its function needs a `#[stream]` and cannot be `#[grouped]`"
            );
            require(quote!(!#layout.has_views(false)), message);
        } else if matches!(param.passing, Passing::Pointer { mutable: false, .. }) {
            let message = format!("`{name}` holds mutable views, so it has to be a `&mut` too");
            require(quote!(!#layout.has_views(true)), message);
        }
    }
}
