//! Words the way out of an error: the declaration that would match, or the name that was meant.

use cuda_driver_image::{self as cpp, Answer, Class, Kind};

use crate::syntax::{Kernel, Param, Passing, spelling};

/// A declaration of `actual`, with the names of `declared` and those of its types that are kept.
pub(super) fn declaration(
    declared: &Kernel,
    actual: &cpp::Kernel,
    keep: impl Fn(usize) -> bool,
) -> String {
    let is_stored = |index| {
        actual
            .behaviours
            .iter()
            .any(|it| it.stores(index, 0) == Answer::Yes)
    };
    let params =
        actual
            .params
            .iter()
            .enumerate()
            .map(|(index, actual)| match declared.params.get(index) {
                Some(declared) if keep(index) => {
                    format!("{}: {}", declared.name, spelling(&declared.ty))
                }
                // The PTX shows what its C++ type, if there is one, does not: that it is stored through.
                Some(Param {
                    name,
                    passing:
                        Passing::Slice {
                            element, nullable, ..
                        },
                    ..
                }) if is_stored(index)
                    && actual.ty.as_ref().is_none_or(
                        |ty| matches!(&ty.kind, Kind::Pointer(it) if it.is_const()),
                    ) =>
                {
                    let ty = format!("&mut [{}]", spelling(element));
                    format!(
                        "{name}: {}",
                        if *nullable {
                            format!("Option<{ty}>")
                        } else {
                            ty
                        }
                    )
                }
                Some(declared) => match (&declared.passing, param(actual)) {
                    (Passing::Slice { nullable: true, .. }, ty) if ty.starts_with('&') => {
                        format!("{}: Option<{ty}>", declared.name)
                    }
                    (_, ty) => format!("{}: {ty}", declared.name),
                },
                None => format!("arg{}: {}", index + 1, param(actual)),
            });
    format!(
        "fn {}({});",
        declared.item.name,
        params.collect::<Vec<_>>().join(", ")
    )
}

fn param(param: &cpp::Param) -> String {
    let Some(ty) = &param.ty else {
        return from_ptx(param.size, param.class);
    };
    match &ty.kind {
        Kind::Pointer(pointee) if pointee.is_const() => format!("&[{}]", element(pointee)),
        Kind::Pointer(pointee) => format!("&mut [{}]", element(pointee)),
        Kind::Bool => "bool".into(),
        _ => element(ty),
    }
}

pub(super) fn from_ptx(size: u64, class: Class) -> String {
    let bits = size.saturating_mul(8);
    match class {
        Class::Pointer => "&mut [_]".into(),
        Class::Integer | Class::Bits if size == 8 => "/* a slice or an integer */ u64".into(),
        Class::Integer | Class::Bits => format!("i{bits}"),
        Class::Float => format!("f{bits}"),
        Class::Bytes => format!("/* a type of {size} bytes */ _"),
    }
}

/// The Rust type for a C++ type in device memory.
pub(super) fn element(ty: &cpp::Type) -> String {
    let bits = ty.size.saturating_mul(8);
    match &ty.kind {
        Kind::Void | Kind::Bool | Kind::Char => "u8".into(),
        Kind::Signed | Kind::Enum => format!("i{bits}"),
        Kind::Unsigned | Kind::Pointer(_) => format!("u{bits}"),
        Kind::Float => format!("f{bits}"),
        Kind::Half => "half::f16".into(),
        Kind::BFloat16 => "half::bf16".into(),
        Kind::Array(inner) => format!("[{}; {}]", element(inner), ty.size / inner.size.max(1)),
        Kind::Struct | Kind::Other => {
            format!("/* repr(C), size {}, align {} */ _", ty.size, ty.align)
        }
    }
}

/// The end of a sentence that says `wanted` is missing.
pub(super) fn names<'a>(wanted: &str, known: impl Iterator<Item = &'a str>) -> String {
    let hint = cuda_driver_image::near_matches(wanted, known);
    format!("; {hint}\nif C++ knows it by another name, give that with `#[link_name = \"...\"]`")
}
