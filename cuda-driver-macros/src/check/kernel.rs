//! Checks one kernel's parameters.

use cuda_driver_image::{self as cpp, Class, Kind};
use quote::quote;
use syn::ext::IdentExt;

use super::types::{Verdict, Wanted, last_name};
use super::{Report, suggest};
use crate::parse::constant;
use crate::source::Image;
use crate::syntax::{Kernel, Param, Passing, Scalar, spelling};

/// A raw pointer makes a launcher unsafe, and one inside a named type cannot be seen from here.
pub(super) fn check_hidden_pointers(kernel: &Kernel, report: &mut Report<'_>) {
    for Param {
        name, ty, passing, ..
    } in &kernel.params
    {
        if kernel.item.safe && matches!(passing, Passing::Value) && Scalar::of(ty).is_none() {
            let condition = quote!(!__cuda::Layout::of::<#ty, _>().has_raw_pointer());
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
    if let (None, Some(block)) = (&kernel.launch.block, actual.required_threads) {
        kernel.launch.block = Some(block.map(constant).into());
    }

    let pairs = || kernel.params.iter().zip(&actual.params);
    let verdicts: Vec<_> = pairs()
        .map(|(declared, actual)| judge(declared, actual))
        .collect();
    let explain = |problem: String, doubted: Option<usize>| {
        let keep = |index: usize| match &verdicts[index] {
            Verdict::Wrong => false,
            _ => {
                doubted != Some(index) && !drops_const(&kernel.params[index], &actual.params[index])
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

    for (index, (declared, actual)) in pairs().enumerate() {
        let (name, ty, verdict) = (declared.name.unraw(), &declared.ty, &verdicts[index]);
        report.verdict(&kernel.item.cfgs, ty, verdict, || {
            let (declared, layout) = (spelling(ty), layout(actual));
            let problem =
                format!("`{name}` is `{declared}`, but the kernel takes `{actual}`{layout}");
            explain(problem, Some(index))
        });
        if !matches!(verdict, Verdict::Wrong) && drops_const(declared, actual) {
            let problem = format!(
                "`{name}` is `{}`, but the kernel may write through `{actual}`; if it only reads, \
                 add `const` in C++ or vouch for it with `#[read_only]`",
                spelling(ty)
            );
            report.error(
                &kernel.item,
                syn::Error::new_spanned(ty, explain(problem, None)),
            );
        }
    }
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

/// Whether the kernel could write what Rust only lets it read.
fn drops_const(declared: &Param, actual: &cpp::Param) -> bool {
    let (Passing::Slice { mutable, .. } | Passing::Pointer { mutable, .. }) = declared.passing
    else {
        return false;
    };
    !mutable && !declared.read_only && pointee(actual).is_some_and(|it| !suggest::is_const(it))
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
