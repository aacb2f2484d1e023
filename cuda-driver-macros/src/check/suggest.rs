//! Words the way out of an error: the declaration that would match, or the name that was meant.

use cuda_driver_image::{self as cpp, Answer, Class, Kind};

use super::members::is_hidden;
use crate::source::Image;
use crate::syntax::{Callee, Param, Passing, Role, spelling};

/// A declaration of `actual`, with the names of `callee` and those of its types that are kept.
pub(super) fn declaration(
    callee: &Callee,
    actual: &cpp::Kernel,
    image: &Image,
    keep: impl Fn(usize) -> bool,
) -> String {
    let params = actual.params.iter().enumerate().map(|(index, cpp)| {
        let declared = callee.params.get(index);
        let is_misplaced = |it: &Param| {
            it.role == Role::Stream && !is_stream(cpp) && actual.params.iter().any(is_stream)
        };
        let kept = declared.filter(|it| keep(index) && !is_misplaced(it));
        let is_hidden = cpp.ty.as_ref().is_some_and(|ty| is_hidden(ty, image));
        let mut text = String::new();
        if kept.is_some_and(|it| it.pointer.read_only.is_some()) {
            text += "#[read_only] ";
        }
        if is_hidden || kept.is_some_and(|it| it.is_unchecked) {
            text += "#[unchecked_fields] ";
        }
        let role = kept.map(|it| it.role);
        let is_new_stream = kept.is_none() && callee.function.is_some() && is_stream(cpp);
        text += match role {
            _ if is_new_stream => "#[stream] ",
            Some(Role::Stream) => "#[stream] ",
            Some(Role::Pinned) => "#[pinned] ",
            Some(Role::Host) => "#[host] ",
            _ => "",
        };
        let name = declared.map_or(format!("arg{}", index + 1), |it| it.name.to_string());
        let is_stored = (actual.behaviours.iter()).any(|it| it.stores(index, 0) == Answer::Yes);
        let ty = match kept {
            Some(kept) => spelling(&kept.ty),
            None if is_new_stream => "cuda_driver::sys::CUstream".into(),
            None if callee.function.is_some() && is_handle(cpp) => {
                "&mut cuda_driver::Handle<*mut c_void>".into()
            }
            None => {
                let ty = replacement(declared, cpp, is_stored, is_hidden);
                let on_host = ty.strip_suffix(']').map(|it| it.replacen('[', "", 1));
                match (
                    on_host.filter(|_| ty.starts_with('&')),
                    declared.map(|it| (it.role, &it.passing)),
                ) {
                    (Some(on_host), Some((Role::Reference { .. }, _))) => on_host,
                    (Some(on_host), Some((Role::Plain, Passing::Value))) => {
                        format!("{ty} /* or on the host {on_host} */")
                    }
                    _ => ty,
                }
            }
        };
        format!("{text}{name}: {ty}")
    });
    let output = callee.function.as_ref().and_then(|it| it.output.as_ref());
    format!(
        "fn {}({}){};",
        callee.item.name,
        Vec::from_iter(params).join(", "),
        output
            .map(|ty| format!(" -> {}", spelling(ty)))
            .unwrap_or_default()
    )
}

/// Whether it points at a struct that C++ does not show.
fn is_handle(param: &cpp::Param) -> bool {
    matches!(param.ty.as_ref().map(|ty| &ty.kind), Some(Kind::Pointer(it)) if it.size == 0 && it.kind != Kind::Void)
}

pub(super) fn is_stream(param: &cpp::Param) -> bool {
    matches!(param.ty.as_ref().map(|ty| &ty.kind), Some(Kind::Pointer(it)) if it.spelling.ends_with("CUstream_st"))
}

/// The type to write in place of the declared one.
fn replacement(
    declared: Option<&Param>,
    actual: &cpp::Param,
    is_stored: bool,
    is_hidden: bool,
) -> String {
    let Some(Passing::Slice {
        element, nullable, ..
    }) = declared.map(|it| &it.passing)
    else {
        return param(actual, is_hidden);
    };
    let is_const = |ty: &cpp::Type| matches!(&ty.kind, Kind::Pointer(it) if it.is_const());
    // The PTX shows what its C++ type, if there is one, does not: that it is stored through.
    let ty = match is_stored && actual.ty.as_ref().is_none_or(is_const) {
        true => format!("&mut [{}]", spelling(element)),
        false => param(actual, is_hidden),
    };
    match *nullable && ty.starts_with('&') {
        true => format!("Option<{ty}>"),
        false => ty,
    }
}

fn param(param: &cpp::Param, is_hidden: bool) -> String {
    let Some(ty) = &param.ty else {
        return from_ptx(param.size, param.class);
    };
    // With no members to mirror, any type of the right size and alignment will do.
    let element = |ty: &cpp::Type| match ty.align {
        0 if is_hidden => "u8".into(),
        align @ 1..=16 if is_hidden => format!("[u{}; {}]", align * 8, ty.size / align),
        _ => element(ty),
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
