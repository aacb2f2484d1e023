//! Checks one `static`.

use cuda_driver_image::{Class, Space};
use quote::quote;

use super::report::Report;
use super::types::{Verdict, Wanted, number};
use super::{members, suggest};
use crate::source::Image;
use crate::syntax::{Variable, element_layout, spelling};

pub(super) fn check(variable: &mut Variable, image: &Image, report: &mut Report<'_>) {
    let item = &mut variable.item;
    let Some(actual) = image.signatures.variable_named(&item.symbol) else {
        let all = image
            .signatures
            .variables
            .iter()
            .map(|known| known.name.as_str());
        let (name, near) = (&item.symbol, suggest::names(&item.symbol, all));
        let message = format!("`{}` has no variable `{name}`{near}", image.name);
        return report.error(item, item.name_error(message));
    };
    item.symbol.clone_from(&actual.symbol);
    let (name, ty) = (&item.name, &variable.ty);
    if actual.space == Space::Constant || actual.ty.as_ref().is_some_and(|ty| ty.is_const()) {
        variable.written = false;
        if variable.mutable {
            let message = format!(
                "kernels cannot write `{name}`: it is `__constant__` or `const`; remove `mut`"
            );
            report.error(item, syn::Error::new_spanned(name, message));
        }
    }

    let element = match (&actual.ty, actual.class) {
        (Some(ty), _) => Wanted::from_cpp(ty.innermost()).element(&variable.element),
        (None, Class::Bytes) => Verdict::Right,
        (None, class) => Wanted::from_ptx(actual.size, 1, class).element(&variable.element),
    };
    if let Some(cpp) = actual.ty.as_ref().filter(|_| !variable.is_unchecked) {
        let (layout, name) = (element_layout(&variable.element), name.to_string());
        let problem = members::problem(
            &quote!(#layout.named(#name)),
            cpp.innermost(),
            true,
            &image.signatures,
        );
        report.problem_if(&item.cfgs, ty, &element, problem);
    }
    let size = number(actual.size);
    let same_size = quote!(::core::mem::size_of::<#ty>() == #size);
    let verdict = match element {
        Verdict::Right => Verdict::RightIf(same_size),
        Verdict::RightIf(condition) => Verdict::RightIf(quote!(#condition && #same_size)),
        Verdict::Wrong => Verdict::Wrong,
    };
    report.verdict(&item.cfgs, ty, &verdict, || {
        let (described, matching) = match &actual.ty {
            Some(ty) => (format!("`{}`", ty.spelling), suggest::element(ty)),
            None => (
                format!("{size} bytes"),
                suggest::from_ptx(actual.size, actual.class),
            ),
        };
        format!(
            "`{name}` is `{}`, but the variable is {described}\n\
             this would match: static {name}: {matching};",
            spelling(ty)
        )
    });
}
