//! Checks one `static`.

use cuda_driver_image::{Class, Space};
use quote::quote;

use super::mirror::{Mirrors, Place};
use super::report::{Inside, Report};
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
    variable.is_const = actual.ty.as_ref().is_some_and(|ty| ty.is_const());
    if actual.space == Space::Constant || variable.is_const {
        variable.written = false;
        if variable.mutable {
            let message = format!(
                "kernels cannot write `{name}`: it is `__constant__` or `const`; remove `mut`"
            );
            report.error(item, syn::Error::new_spanned(name, message));
        }
    }

    let element = match (&actual.ty, actual.class) {
        // The comparison below lets `[[f32; 4]; 2]` stand for `float4[2]`.
        (Some(ty), _) if image.expects_types && members::is_compound(ty.innermost()) => {
            Verdict::Right
        }
        (Some(ty), _) => Wanted::from_cpp(ty.innermost(), image).element(&variable.element),
        (None, Class::Bytes) => Verdict::Right,
        (None, class) => Wanted::from_ptx(actual.size, 1, class).element(&variable.element),
    };
    let (layout, text) = (element_layout(ty), name.to_string());
    let named = quote!(#layout.named(#text));
    let inside = Inside {
        comparison: (actual.ty.as_ref())
            .and_then(|cpp| members::comparison(&named, ty, cpp, true, image)),
        is_unchecked: variable.is_unchecked,
        stores: None,
    };
    let size = number(actual.size);
    let same_size = quote!(::core::mem::size_of::<#ty>() == #size);
    let verdict = match element {
        Verdict::Right => Verdict::RightIf(same_size),
        Verdict::RightIf(condition) => Verdict::RightIf(quote!(#condition && #same_size)),
        Verdict::Wrong => Verdict::Wrong,
    };
    report.check(&item.cfgs, ty, &verdict, inside, || {
        let mut mirrors = Mirrors::new(image);
        let (described, matching) = match &actual.ty {
            Some(ty) => (format!("`{}`", ty.spelling), mirrors.of(ty, Place::Buffer)),
            None => (
                format!("{size} bytes"),
                suggest::from_ptx(actual.size, actual.align, actual.class),
            ),
        };
        [
            format!(
                "`{name}` is `{}`, but the variable is {described}",
                spelling(ty)
            ),
            format!("\nthis would match: static {name}: {matching};{mirrors}"),
        ]
    });
}
