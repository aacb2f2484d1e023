//! Checks the parameters of one kernel or function.

use cuda_driver_image::{self as cpp, Answer, Class, Kind};
use quote::quote;
use syn::ext::IdentExt;

use super::report::{Inside, Report};
use super::types::{Verdict, Wanted, number};
use super::{geometry, members, suggest};
use crate::source::Image;
use crate::syntax::{
    Block, Callee, Form, Param, Passing, Role, Scalar, element_layout, is_void, last_name, spelling,
};
use crate::triton;

/// How many declarations one message offers.
const MAX_OFFERED: usize = 50;

/// A raw pointer makes a launcher unsafe, and one inside a named type cannot be seen from here.
pub(super) fn check_hidden_pointers(kernel: &Callee, report: &mut Report<'_>) {
    for param @ Param { name, ty, .. } in kernel.params.iter().filter(|it| it.is_input()) {
        let layout = match (&param.passing, param.role) {
            (Passing::Value, Role::Kernel | Role::Plain) if Scalar::of(ty).is_none() => {
                param.value_layout()
            }
            (
                Passing::Pointer {
                    element,
                    mutable: false,
                },
                Role::Reference { .. },
            ) => element_layout(element),
            _ => continue,
        };
        if kernel.item.safe {
            let condition = quote!(!#layout.has_raw_pointer());
            report.verdict(&kernel.item.cfgs, ty, &Verdict::RightIf(condition), || {
                format!("`{name}` holds a raw pointer, so this cannot be a `safe fn`; use a `View`")
            });
        }
    }
}

pub(super) fn check_kernel(kernel: &mut Callee, image: &Image, report: &mut Report<'_>) {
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
    check_params(kernel, actual, image, report);
}

/// For a function, `actual` has only a name and parameters.
pub(super) fn check_params(
    kernel: &mut Callee,
    actual: &cpp::Kernel,
    image: &Image,
    report: &mut Report<'_>,
) {
    for (declared, actual) in kernel.params.iter_mut().zip(&actual.params) {
        let is_pair = actual.ty.is_none()
            && (actual.class, actual.size, actual.align) == (Class::Bytes, 16, 8);
        if is_pair
            && matches!(
                (&declared.passing, declared.form),
                (Passing::Slice { .. }, Form::Pointer)
            )
        {
            declared.form = Form::WithLength;
        }
    }
    kernel.alignments = alignments(kernel, actual, image);
    let noun = kernel.noun();

    let pairs = || kernel.params.iter().zip(&actual.params);
    let verdicts: Vec<_> = pairs()
        .map(|(declared, actual)| judge(declared, actual, image))
        .collect();
    let way_out = |doubted: Option<usize>| {
        let fits = |declared: &Param, index: usize| {
            let is_in_place = kernel
                .params
                .get(index)
                .is_some_and(|it| std::ptr::eq(it, declared));
            let is_certain = match judge(declared, &actual.params[index], image) {
                Verdict::Wrong => return false,
                verdict => matches!(verdict, Verdict::Right),
            };
            (is_certain
                || doubted != Some(index)
                    && (is_in_place
                        || actual
                            .param_names
                            .get(index)
                            .is_some_and(|it| declared.name.unraw() == it)))
                && why_writable(declared, actual, index).is_none()
        };
        let language = if actual.params.iter().all(|it| it.ty.is_some()) {
            "C++"
        } else {
            "PTX"
        };
        let matching = suggest::declaration(kernel, actual, image, fits);
        let is_short = triton::scratch_of(actual).any(|index| index >= kernel.params.len());
        let note = if is_short {
            ["\n", triton::EXPLANATION].concat()
        } else {
            String::new()
        };
        format!("{note}\n{language} signature: {actual}\nthis would match: {matching}")
    };

    let (given, count) = (kernel.params.len(), actual.params.len());
    if given != count {
        let takes = format!("the {noun} takes {count}, but {given} are declared");
        let error = if let Some(Param { name, ty, .. }) = kernel.params.get(count) {
            let problem = format!("`{name}` is one parameter too many: {takes}");
            syn::Error::new_spanned(quote!(#name #ty), problem + &way_out(None))
        } else {
            let missing = &actual.params[given];
            let problem = format!("parameter {} (`{missing}`) is missing: {takes}", given + 1);
            syn::Error::new_spanned(&kernel.item.name, problem + &way_out(None))
        };
        return report.error(&kernel.item, error);
    }

    let whole = actual;
    for (index, (declared, actual)) in pairs().enumerate() {
        let (name, ty, verdict) = (declared.name.unraw(), &declared.ty, &verdicts[index]);
        let inside = inside(declared, whole, index, image);
        report.check(&kernel.item.cfgs, ty, verdict, inside, || {
            let (declared, layout) = (spelling(ty), layout(actual));
            let problem =
                format!("`{name}` is `{declared}`, but the {noun} takes `{actual}`{layout}");
            [problem, way_out(Some(index))]
        });
        if let Some(why) =
            why_writable(declared, whole, index).filter(|_| !matches!(verdict, Verdict::Wrong))
        {
            let problem = format!("`{name}` is `{}`, but {why}", spelling(ty));
            report.error(
                &kernel.item,
                syn::Error::new_spanned(ty, problem + &way_out(None)),
            );
        }
    }
}

/// What there is to check inside a type that is passed or pointed at.
fn inside(declared: &Param, kernel: &cpp::Kernel, index: usize, image: &Image) -> Inside {
    let (actual, named) = (&kernel.params[index], declared.named());
    let (mut stores, is_unchecked) = (None, declared.is_unchecked);
    // A function's own pointers, such as its handles, are only checked for their size.
    let is_opaque =
        |ty: &cpp::Type| declared.role != Role::Kernel && matches!(ty.kind, Kind::Pointer(_));
    let comparison = match &declared.passing {
        Passing::Slice { element, .. } | Passing::Pointer { element, .. } if is_void(element) => {
            None
        }
        Passing::Pointer { .. } if pointee(actual).is_some_and(is_opaque) => None,
        Passing::Value if actual.ty.as_ref().is_some_and(is_opaque) => None,
        // The struct is on the host, where it is like one that is passed by value.
        Passing::Pointer { element, .. } if matches!(declared.role, Role::Reference { .. }) => {
            let (layout, name) = (element_layout(element), declared.name.unraw().to_string());
            pointee(actual).and_then(|ty| {
                members::comparison(&quote!(#layout.named(#name)), element, ty, false, image)
            })
        }
        Passing::Slice { element, .. } | Passing::Pointer { element, .. } => {
            let layout = element_layout(element);
            let named = quote!(#named.pointee(#layout));
            elements(declared, actual)
                .and_then(|ty| members::comparison(&named, element, ty, true, image))
        }
        Passing::Value => {
            let offsets = Vec::from_iter(stored_offsets(kernel, index).map(number));
            if Scalar::of(&declared.ty).is_none() && !offsets.is_empty() {
                stores = Some(quote!(__cuda::compare_stores(#named, &[#(#offsets),*])));
            }
            (actual.ty.as_ref())
                .and_then(|ty| members::comparison(&named, declared.value_type(), ty, false, image))
        }
    };
    Inside {
        comparison,
        is_unchecked,
        stores,
    }
}

/// A Rust element may be less aligned than the C++ one, as `[f32; 4]` is than `float4`, so launches check addresses.
fn alignments(
    declared: &Callee,
    actual: &cpp::Kernel,
    image: &Image,
) -> Vec<(usize, usize, usize)> {
    let mut all = Vec::new();
    for (index, (declared, actual)) in declared.params.iter().zip(&actual.params).enumerate() {
        let rust = match &declared.passing {
            Passing::Value => &declared.ty,
            Passing::Slice { element, .. } => element,
            Passing::Pointer { element, .. } if matches!(declared.role, Role::Reference { .. }) => {
                element
            }
            Passing::Pointer { .. } => continue,
        };
        let ty = match declared.role {
            Role::Reference { .. } => pointee(actual),
            _ if declared.form == Form::Table => pointee(actual),
            _ => actual.ty.as_ref(),
        };
        if let (None, Some(ty)) = (Scalar::of(rust), ty) {
            let found = image.signatures.pointee_alignments(ty).into_iter();
            all.extend(found.map(|(offset, bytes)| (index, offset, bytes)));
        }
    }
    all
}

/// Where in a parameter the pointers are that the kernel is certain to store through, on any architecture.
fn stored_offsets(kernel: &cpp::Kernel, index: usize) -> impl Iterator<Item = u64> {
    let pointers = kernel.behaviours.iter().flat_map(|it| &it.pointers);
    pointers
        .filter(move |it| it.param == index && it.stores == Answer::Yes)
        .filter_map(|it| it.offset)
}

fn find<'a>(kernel: &Callee, image: &'a Image) -> Result<&'a cpp::Kernel, String> {
    let (name, all) = (&kernel.item.symbol, &image.signatures.kernels);
    match image.signatures.kernels_named(name)[..] {
        [only] => Ok(only),
        [] => {
            let names = || all.iter().map(|kernel| kernel.name.as_str());
            let nearest = cpp::nearest(name, names());
            let meant = Vec::from_iter(
                all.iter()
                    .filter(|it| nearest.contains(&&*it.name))
                    .take(MAX_OFFERED),
            );
            let way_out = match all.is_empty() {
                true => {
                    "\nname the instances of a template with `Kernels::instantiate` in `build.rs`"
                        .into()
                }
                false => format!(
                    "\nthis would match:{}",
                    suggest::first_declarations(&meant, None, image)
                ),
            };
            Err(format!(
                "`{}` has no kernel `{name}`; {}{way_out}",
                image.name,
                cpp::near_matches(name, names())
            ))
        }
        ref several => Err(format!(
            "`{name}` is overloaded; choose one of{}",
            suggest::first_declarations(several, Some(&kernel.item.name.to_string()), image)
        )),
    }
}

/// A block that declares nothing is still good for looking kernels up by name, so this is only a warning.
pub(super) fn offer_declarations(block: &Block, image: &Image, report: &mut Report<'_>) {
    let kernels = Vec::from_iter(image.signatures.kernels.iter().take(MAX_OFFERED));
    if !kernels.is_empty() {
        let declarations = suggest::first_declarations(&kernels, None, image);
        report.warn(
            block,
            &format!(
                "no kernel of `{}` is declared yet; this would match:{declarations}",
                image.name
            ),
        );
    }
}

pub(super) fn pointee(param: &cpp::Param) -> Option<&cpp::Type> {
    match &param.ty.as_ref()?.kind {
        Kind::Pointer(pointee) => Some(pointee),
        _ => None,
    }
}

/// What a slice or a pointer points at, or for a table what its rows do.
fn elements<'a>(declared: &Param, actual: &'a cpp::Param) -> Option<&'a cpp::Type> {
    match (declared.form, &pointee(actual)?.kind) {
        (Form::Table, Kind::Pointer(element)) => Some(element),
        (Form::Table, _) => None,
        _ => pointee(actual),
    }
}

/// Compares everything but constness.
fn judge(declared: &Param, actual: &cpp::Param, image: &Image) -> Verdict {
    if declared.form == Form::WithLength {
        return Verdict::Right;
    }
    if let Some(verdict) = judge_for_function(declared, actual, image) {
        return verdict;
    }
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
                .map_or_else(from_ptx, |ty| Wanted::from_cpp(ty, image))
                .value(declared.value_type(), &declared.value_layout());
        }
    };
    let is_raw = matches!(declared.passing, Passing::Pointer { .. });
    match elements(declared, actual) {
        Some(pointee) if pointee.size == 0 => Verdict::Right,
        Some(_) if is_raw && is_void(element) => Verdict::Right,
        Some(pointee) => Wanted::from_cpp(pointee, image).element(element),
        None => (actual.ty.is_none() && actual.size == 8 && actual.class != Class::Float).into(),
    }
}

/// The same for what only a function has: a stream, a handle, a host reference, or memory of any element.
fn judge_for_function(declared: &Param, actual: &cpp::Param, image: &Image) -> Option<Verdict> {
    let target =
        pointee(actual).filter(|_| declared.role != Role::Kernel && declared.form != Form::Table);
    let is_open = target.is_some_and(|it| it.kind == Kind::Void);
    let ty = declared.value_type();
    let is_stream_type = matches!(last_name(ty).as_deref(), Some("CUstream" | "cudaStream_t"));
    Some(match (&declared.passing, declared.role, target) {
        (_, Role::Stream, _) => {
            let is_integer = (actual.ty.as_ref())
                .is_some_and(|it| matches!(it.kind, Kind::Signed | Kind::Unsigned) && it.size == 8);
            (suggest::is_stream(actual) || is_open || is_integer).into()
        }
        (_, _, None) => return None,
        // As a plain value of its own type, a stream is only being handed on, as to the function that binds a handle.
        (Passing::Value, Role::Plain, _) if suggest::is_stream(actual) && is_stream_type => {
            Verdict::RightIf(quote!(::core::mem::size_of::<#ty>() == 8))
        }
        _ if suggest::is_stream(actual) && declared.fixed.is_none() && !declared.is_raw_input() => {
            Verdict::Wrong
        }
        // A handle's type may point at a struct that the header shows, and any other only at one that it does not.
        (Passing::Value, role, Some(target)) => {
            match Scalar::of(ty).is_none() && (target.size == 0 || role != Role::Plain) {
                true => Verdict::RightIf(quote!(::core::mem::size_of::<#ty>() == 8)),
                false => Verdict::Wrong,
            }
        }
        (Passing::Slice { element, .. }, _, Some(target))
            if is_void(element) || target.size == 0 =>
        {
            is_open.into()
        }
        (Passing::Pointer { element, .. }, Role::Reference { .. }, Some(target))
            if target.size > 0 =>
        {
            Wanted::from_cpp(target, image).value(element, &element_layout(element))
        }
        _ => return None,
    })
}

/// Why the kernel could write what Rust only lets it read, and the way out.
fn why_writable(declared: &Param, kernel: &cpp::Kernel, index: usize) -> Option<String> {
    let is_shared = matches!(
        declared.passing,
        Passing::Slice { mutable: false, .. } | Passing::Pointer { mutable: false, .. }
    );
    let (actual, is_table) = (&kernel.params[index], declared.form == Form::Table);
    if declared.pointer.read_only.is_some() || !is_shared && !is_table {
        return None;
    }
    let is_stored = stored_offsets(kernel, index).next().is_some();
    let has_mutable_rows = elements(declared, actual).is_some_and(|it| !it.is_const());
    if is_table && is_shared && has_mutable_rows {
        let advice = "declare it as `&mut [&mut [T]]`, or if neither they nor the pointers are written, vouch for that with `#[read_only]`";
        return Some(format!(
            "the rows may be written through `{actual}`; {advice}"
        ));
    }
    if is_table && (is_stored || pointee(actual).is_some_and(|it| !it.is_const())) {
        let advice = "if they stay as they are, make them `const` in C++, as in `float* const*`, or vouch for it with `#[read_only]`";
        return Some(format!(
            "the table's pointers may be changed through `{actual}`; {advice}"
        ));
    }
    if is_stored {
        let advice =
            "make it mutable, or if no launch reaches that store, vouch for it with `#[read_only]`";
        return Some(format!("the kernel stores through it; {advice}"));
    }
    let advice = "if it only reads, add `const` in C++ or vouch for it with `#[read_only]`";
    let is_mutable = is_shared
        && elements(declared, actual).is_some_and(|it| !it.is_const())
        && declared.fixed.is_none();
    let noun = if declared.role == Role::Kernel {
        "kernel"
    } else {
        "function"
    };
    is_mutable.then(|| format!("the {noun} may write through `{actual}`; {advice}"))
}

/// The layout of a type whose name does not give it away.
fn layout(param: &cpp::Param) -> String {
    match pointee(param).or(param.ty.as_ref()) {
        Some(cpp::Type {
            kind: Kind::Struct | Kind::Enum,
            size,
            align,
            ..
        }) if *size > 0 => {
            format!(" (size {size}, alignment {align})")
        }
        _ => String::new(),
    }
}
