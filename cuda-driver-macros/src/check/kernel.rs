//! Checks one kernel's parameters.

use cuda_driver_image::{self as cpp, Answer, Class, Kind};
use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;

use super::report::Report;
use super::types::{Verdict, Wanted, last_name, number};
use super::{geometry, members, suggest};
use crate::source::Image;
use crate::syntax::{Kernel, Param, Passing, Scalar, element_layout, spelling, value_layout};

/// A raw pointer makes a launcher unsafe, and one inside a named type cannot be seen from here.
pub(super) fn check_hidden_pointers(kernel: &Kernel, report: &mut Report<'_>) {
    for Param {
        name, ty, passing, ..
    } in &kernel.params
    {
        if kernel.item.safe && matches!(passing, Passing::Value) && Scalar::of(ty).is_none() {
            let layout = value_layout(ty);
            let condition = quote!(!#layout.has_raw_pointer());
            report.verdict(&kernel.item.cfgs, ty, &Verdict::RightIf(condition), || {
                format!("`{name}` holds a raw pointer, so this cannot be a `safe fn`; use a `View`")
            });
        }
    }
}

pub(super) fn check(kernel: &mut Kernel, image: &Image, report: &mut Report<'_>) {
    let actual = match find(kernel, image) {
        Ok(actual) => actual,
        Err(message) => return report.error(&kernel.item, kernel.item.name_error(message)),
    };
    kernel.item.symbol.clone_from(&actual.symbol);
    if let Err(error) = geometry::check(&mut kernel.launch, actual) {
        report.error(&kernel.item, error);
    }
    if kernel.item.safe && image.expects_types && actual.params.iter().any(|it| it.ty.is_none()) {
        let message = format!(
            "C++ cannot name `{}` by itself, so its parameters cannot be checked and it cannot be a `safe fn`; \
             give it a name that nothing else has, or remove `safe`",
            actual.name
        );
        report.error(&kernel.item, kernel.item.name_error(message));
    }

    let pairs = || kernel.params.iter().zip(&actual.params);
    let verdicts: Vec<_> = pairs()
        .map(|(declared, actual)| judge(declared, actual))
        .collect();
    let explain = |problem: String, doubted: Option<usize>| {
        let keep = |index: usize| match &verdicts[index] {
            Verdict::Wrong => false,
            _ => {
                doubted != Some(index)
                    && why_writable(&kernel.params[index], actual, index).is_none()
            }
        };
        let language = if actual.params.iter().all(|it| it.ty.is_some()) {
            "C++"
        } else {
            "PTX"
        };
        let matching = suggest::declaration(kernel, actual, keep);
        format!("{problem}\n{language} signature: {actual}\nthis would match: {matching}")
    };

    let (given, count) = (kernel.params.len(), actual.params.len());
    if given != count {
        let takes = format!("the kernel takes {count}, but {given} are declared");
        let error = if let Some(Param { name, ty, .. }) = kernel.params.get(count) {
            let problem = format!("`{name}` is one parameter too many: {takes}");
            syn::Error::new_spanned(quote!(#name #ty), explain(problem, None))
        } else {
            let missing = &actual.params[given];
            let problem = format!("parameter {} (`{missing}`) is missing: {takes}", given + 1);
            syn::Error::new_spanned(&kernel.item.name, explain(problem, None))
        };
        return report.error(&kernel.item, error);
    }

    let whole = actual;
    for (index, (declared, actual)) in pairs().enumerate() {
        let (name, ty, verdict) = (declared.name.unraw(), &declared.ty, &verdicts[index]);
        report.verdict(&kernel.item.cfgs, ty, verdict, || {
            let (declared, layout) = (spelling(ty), layout(actual));
            let problem =
                format!("`{name}` is `{declared}`, but the kernel takes `{actual}`{layout}");
            explain(problem, Some(index))
        });
        if let Some(why) =
            why_writable(declared, whole, index).filter(|_| !matches!(verdict, Verdict::Wrong))
        {
            let problem = format!("`{name}` is `{}`, but {why}", spelling(ty));
            report.error(
                &kernel.item,
                syn::Error::new_spanned(ty, explain(problem, None)),
            );
        }
        report.problem_if(
            &kernel.item.cfgs,
            ty,
            verdict,
            inner_problem(declared, whole, index, image),
        );
    }
}

/// An expression for what is wrong inside a struct that is passed, or that a slice holds.
fn inner_problem(
    declared: &Param,
    kernel: &cpp::Kernel,
    index: usize,
    image: &Image,
) -> Option<TokenStream> {
    let (actual, signatures) = (&kernel.params[index], &image.signatures);
    match &declared.passing {
        Passing::Slice { element, .. } if !declared.is_unchecked => {
            let (layout, name) = (element_layout(element), declared.name.unraw().to_string());
            members::problem(
                &quote!(#layout.named(#name)),
                pointee(actual)?,
                true,
                signatures,
            )
        }
        Passing::Value if Scalar::of(&declared.ty).is_none() => {
            let named = declared.named();
            let ty = actual.ty.as_ref().filter(|_| !declared.is_unchecked);
            let members = ty.and_then(|ty| members::problem(&named, ty, false, signatures));
            let offsets = Vec::from_iter(stored_offsets(kernel, index).map(number));
            let stores = (!offsets.is_empty())
                .then(|| quote!(__cuda::compare_stores(#named, &[#(#offsets),*])));
            members.into_iter().chain(stores).reduce(|first, second| {
                quote!(match #first { ::core::option::Option::None => #second, some => some })
            })
        }
        _ => None,
    }
}

/// Where in a parameter the pointers are that the kernel is certain to store through, on any architecture.
fn stored_offsets(kernel: &cpp::Kernel, index: usize) -> impl Iterator<Item = u64> {
    let pointers = kernel.behaviours.iter().flat_map(|it| &it.pointers);
    pointers
        .filter(move |it| it.param == index && it.stores == Answer::Yes)
        .filter_map(|it| it.offset)
}

fn find<'a>(kernel: &Kernel, image: &'a Image) -> Result<&'a cpp::Kernel, String> {
    let (name, all) = (&kernel.item.symbol, &image.signatures.kernels);
    match image.signatures.kernels_named(name)[..] {
        [only] => Ok(only),
        [] => Err(format!(
            "`{}` has no kernel `{name}`{}",
            image.name,
            suggest::names(name, all.iter().map(|kernel| kernel.name.as_str()))
        )),
        ref several => Err(several.iter().fold(
            format!("`{name}` is overloaded; choose with one of"),
            |message, overload| format!("{message}\n#[link_name = \"{overload}\"]"),
        )),
    }
}

fn pointee(param: &cpp::Param) -> Option<&cpp::Type> {
    match &param.ty.as_ref()?.kind {
        Kind::Pointer(pointee) => Some(pointee),
        _ => None,
    }
}

/// Compares everything but constness.
fn judge(declared: &Param, actual: &cpp::Param) -> Verdict {
    let element = match &declared.passing {
        Passing::Slice { element, .. } | Passing::Pointer { element, .. } => element,
        Passing::Value if pointee(actual).is_some() || actual.class == Class::Pointer => {
            return Verdict::Wrong;
        }
        Passing::Value => {
            let from_ptx = || Wanted::from_ptx(actual.size, actual.align, actual.class);
            return actual
                .ty
                .as_ref()
                .map_or_else(from_ptx, Wanted::from_cpp)
                .value(&declared.ty);
        }
    };
    let is_raw = matches!(declared.passing, Passing::Pointer { .. });
    match pointee(actual) {
        Some(pointee) if pointee.size == 0 => Verdict::Right,
        Some(_) if is_raw && last_name(element).as_deref() == Some("c_void") => Verdict::Right,
        Some(pointee) => Wanted::from_cpp(pointee).element(element),
        None => (actual.ty.is_none() && actual.size == 8 && actual.class != Class::Float).into(),
    }
}

/// Why the kernel could write what Rust only lets it read, and the way out.
fn why_writable(declared: &Param, kernel: &cpp::Kernel, index: usize) -> Option<String> {
    let (Passing::Slice { mutable: false, .. } | Passing::Pointer { mutable: false, .. }, None) =
        (&declared.passing, &declared.pointer.read_only)
    else {
        return None;
    };
    let actual = &kernel.params[index];
    if stored_offsets(kernel, index).next().is_some() {
        let advice =
            "make it mutable, or if no launch reaches that store, vouch for it with `#[read_only]`";
        return Some(format!("the kernel stores through it; {advice}"));
    }
    let advice = "if it only reads, add `const` in C++ or vouch for it with `#[read_only]`";
    let is_mutable = pointee(actual).is_some_and(|it| !it.is_const());
    is_mutable.then(|| format!("the kernel may write through `{actual}`; {advice}"))
}

/// The layout of a type whose name does not give it away.
fn layout(param: &cpp::Param) -> String {
    match pointee(param).or(param.ty.as_ref()) {
        Some(cpp::Type {
            kind: Kind::Struct | Kind::Enum,
            size,
            align,
            ..
        }) => {
            format!(" (size {size}, alignment {align})")
        }
        _ => String::new(),
    }
}
