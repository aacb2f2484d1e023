//! Writes the declaration that was probably meant, ready to be pasted.

use std::collections::HashSet;

use cuda_driver_image::{self as cpp, Answer, Class, Kind};
use quote::ToTokens;
use syn::ext::IdentExt;

use super::members::is_hidden;
use super::mirror::{Mirrors, Place, identifier, unique};
use crate::source::Image;
use crate::syntax::{Callee, Fixed, Param, Passing, Role, spelling};
use crate::triton;

/// A declaration of `actual`, to stand in the place of `callee`. A declared parameter keeps its type and attributes if it
/// `fits` the C++ one at an index.
pub(super) fn declaration(
    callee: &Callee,
    actual: &cpp::Kernel,
    image: &Image,
    fits: impl Fn(&Param, usize) -> bool,
) -> String {
    let (mut mirrors, mut taken) = (Mirrors::new(image), HashSet::new());
    let params = actual.params.iter().enumerate().map(|(index, cpp)| {
        let declared = counterpart(callee, actual, index, &fits);
        let is_misplaced = |it: &Param| {
            it.role == Role::Stream && !is_stream(cpp) && actual.params.iter().any(is_stream)
        };
        let kept = declared.filter(|it| fits(it, index) && !is_misplaced(it));
        let own_name =
            declared.filter(|it| cpp_name(actual, index).is_none() || is_mentioned(it, callee));
        let name = own_name.map_or_else(|| new_name(actual, index), |it| it.name.to_string());
        let name = unique(name, &mut taken);
        if let Some(kept) = kept {
            let is_hidden = cpp.ty.as_ref().is_some_and(|ty| is_hidden(ty, image));
            return format!(
                "{}{name}: {}",
                attributes(kept, is_hidden),
                spelling(&kept.ty)
            );
        }
        if callee.function.is_some() && is_stream(cpp) {
            return format!("#[stream] {name}: cuda_driver::sys::CUstream");
        }
        if callee.function.is_some() && is_handle(cpp) {
            return format!("{name}: &mut cuda_driver::Handle<*mut c_void>");
        }
        let (vouches, ty) = new_type(actual, index, image, &mut mirrors);
        let len = declared
            .filter(|_| cpp.class != Class::Float && !ty.starts_with('&'))
            .map(len);
        format!(
            "{}{vouches}{name}: {}",
            len.unwrap_or_default(),
            in_style_of(declared, ty, actual, index)
        )
    });
    let params = Vec::from_iter(params).join(", ");
    let output = callee.function.as_ref().and_then(|it| it.output.as_ref());
    let output = output.map(|ty| format!(" -> {}", spelling(ty)));
    let (vis, safe) = (
        spelling(&callee.item.vis),
        if callee.item.safe { "safe" } else { "" },
    );
    let head = String::from_iter(
        [&vis, safe]
            .iter()
            .filter(|it| !it.is_empty())
            .flat_map(|it| [it, " "]),
    );
    format!(
        "{head}fn {}({params}){};{mirrors}",
        callee.item.name,
        output.unwrap_or_default()
    )
}

/// Declarations of kernels that have none yet, each on a line of its own. They are named `name`, or after the kernel.
pub(super) fn first_declarations(
    kernels: &[&cpp::Kernel],
    name: Option<&str>,
    image: &Image,
) -> String {
    let (mut mirrors, mut text) = (Mirrors::new(image), String::new());
    let mut names = HashSet::from(["load", "load_image", "module"].map(String::from));
    for kernel in kernels {
        let own = kernel
            .aliases
            .first()
            .filter(|_| kernel.name.contains('<'))
            .unwrap_or(&kernel.name);
        let name = name.map_or_else(
            || unique(identifier(without_scope(own)), &mut names),
            str::to_owned,
        );
        let finds_it = |name: &&str| image.signatures.kernels_named(name) == [*kernel];
        let whole = kernel.to_string();
        let link_name = [name.trim_start_matches("r#"), own, &whole]
            .into_iter()
            .find(finds_it);
        text += &match link_name.unwrap_or(&kernel.symbol) {
            it if it == name.trim_start_matches("r#") => "\n".to_owned(),
            it => format!("\n#[link_name = {it:?}] "),
        };
        let mut taken = HashSet::new();
        let params = (0..kernel.params.len()).map(|index| {
            let (vouches, ty) = new_type(kernel, index, image, &mut mirrors);
            format!(
                "{vouches}{}: {ty}",
                unique(new_name(kernel, index), &mut taken)
            )
        });
        text += &format!("fn {name}({});", Vec::from_iter(params).join(", "));
    }
    if kernels
        .iter()
        .any(|it| triton::scratch_of(it).next().is_some())
    {
        text = text + "\n" + triton::EXPLANATION;
    }
    format!("{text}{mirrors}")
}

/// `scale<ops::real>` for `ops::scale<ops::real>`.
fn without_scope(name: &str) -> &str {
    let path = name.split('<').next().unwrap_or_default();
    &name[path.rfind("::").map_or(0, |at| at + 2)..]
}

/// The declared parameter that is meant for the C++ one at `index`: that of the same name, or else of the same place.
fn counterpart<'a>(
    callee: &'a Callee,
    actual: &cpp::Kernel,
    index: usize,
    fits: impl Fn(&Param, usize) -> bool,
) -> Option<&'a Param> {
    let namesake = |name: &str| callee.params.iter().find(|it| it.name.unraw() == name);
    let is_in_step = callee.params.len() == actual.params.len() || actual.param_names.is_empty();
    cpp_name(actual, index).and_then(namesake).or_else(|| {
        let is_free = |it: &&Param| {
            !actual
                .param_names
                .iter()
                .any(|name| it.name.unraw() == name)
        };
        (callee.params.get(index).filter(is_free)).filter(|it| is_in_step || fits(it, index))
    })
}

fn cpp_name(kernel: &cpp::Kernel, index: usize) -> Option<&str> {
    kernel
        .param_names
        .get(index)
        .map(String::as_str)
        .filter(|it| *it != "_")
}

fn new_name(kernel: &cpp::Kernel, index: usize) -> String {
    cpp_name(kernel, index).map_or_else(|| format!("arg{}", index + 1), identifier)
}

/// Whether an attribute refers to the parameter, which therefore has to keep its name.
fn is_mentioned(param: &Param, callee: &Callee) -> bool {
    let conditions = callee.requires.iter().map(|it| it.text.clone());
    let mut texts = (callee.params.iter().map(|it| attributes(it, false)))
        .chain(conditions)
        .chain([callee.launch.tokens.to_string()]);
    let name = param.name.unraw().to_string();
    texts.any(|text| {
        text.split(|c: char| !c.is_alphanumeric() && c != '_')
            .any(|word| word == name)
    })
}

fn len(param: &Param) -> String {
    let buffers = Vec::from_iter(
        param
            .len_of
            .iter()
            .map(|it| it.text.trim_end_matches(".len()")),
    );
    match buffers.is_empty() {
        true => String::new(),
        false => format!("#[len({})] ", buffers.join(", ")),
    }
}

/// Those that a parameter has, each followed by a space.
fn attributes(param: &Param, is_hidden: bool) -> String {
    let mut text = len(param);
    if let Some(fixed) = &param.fixed {
        text += &match fixed {
            Fixed::Plain(value) => format!("#[value({})] ", value.to_token_stream()),
            Fixed::Computed(value) => format!("#[value({})] ", value.text),
        };
    }
    if param.pointer.read_only.is_some() {
        text += "#[read_only] ";
    }
    if let Some((_, bytes)) = param.pointer.aligned {
        text += &format!("#[aligned({bytes})] ");
    }
    if is_hidden || param.is_unchecked {
        text += "#[unchecked_fields] ";
    }
    text + match param.role {
        Role::Stream => "#[stream] ",
        Role::Pinned => "#[pinned] ",
        Role::Host => "#[host] ",
        _ => "",
    }
}

/// Whether it points at a struct that C++ does not show.
fn is_handle(param: &cpp::Param) -> bool {
    matches!(param.ty.as_ref().map(|ty| &ty.kind), Some(Kind::Pointer(it)) if it.size == 0 && it.kind != Kind::Void)
}

pub(super) fn is_stream(param: &cpp::Param) -> bool {
    matches!(param.ty.as_ref().map(|ty| &ty.kind), Some(Kind::Pointer(it)) if it.spelling.ends_with("CUstream_st"))
}

/// Keeps what was right about the declared parameter: that it is optional or on the host, or an element that only it tells.
fn in_style_of(declared: Option<&Param>, ty: String, kernel: &cpp::Kernel, index: usize) -> String {
    let Some((declared, (borrow, rest))) =
        declared.zip(ty.split_once('[').filter(|_| ty.starts_with('&')))
    else {
        return ty;
    };
    let on_host = format!("{borrow}{}", rest.strip_suffix(']').unwrap_or(rest));
    match (declared.role, &declared.passing) {
        (Role::Reference { .. }, _) => on_host,
        (Role::Plain, Passing::Value) => format!("{ty} /* or on the host {on_host} */"),
        (
            _,
            Passing::Slice {
                element, nullable, ..
            },
        ) => {
            let cpp = kernel.params[index].ty.as_ref();
            let is_open =
                cpp.is_none_or(|ty| matches!(&ty.kind, Kind::Pointer(it) if it.size == 0));
            let ty = if is_open {
                format!("{borrow}[{}]", spelling(element))
            } else {
                ty
            };
            if *nullable {
                format!("Option<{ty}>")
            } else {
                ty
            }
        }
        _ => ty,
    }
}

/// The attribute that a parameter needs, if any, and its type.
fn new_type(
    kernel: &cpp::Kernel,
    index: usize,
    image: &Image,
    mirrors: &mut Mirrors<'_>,
) -> (&'static str, String) {
    let param = &kernel.params[index];
    let uses =
        || (kernel.behaviours.iter().flat_map(|it| &it.pointers)).filter(|it| it.param == index);
    let stores = uses().map(|it| it.stores).max().unwrap_or_default();
    let Some(ty) = &param.ty else {
        let is_pointer = param.class == Class::Pointer
            || param.class != Class::Bytes && uses().any(|it| it.align > 0);
        let borrow = if stores == Answer::No { "&" } else { "&mut " };
        let ty = match is_pointer {
            true if triton::scratch_of(kernel).any(|it| it == index) => "Option<&mut [u8]>".into(),
            true => format!("{borrow}[/* its element */ u8]"),
            false => from_ptx(param.size, param.align, param.class),
        };
        return ("", ty);
    };
    if ty.spelling.ends_with("CUtensorMap_st") && !kernel.behaviours.is_empty() {
        let map = if stores == Answer::No {
            "&cuda_driver::TensorMap"
        } else {
            "&mut cuda_driver::TensorMapMut"
        };
        return ("", format!("{map}<'_, /* its element */ u8>"));
    }
    let vouches = if is_hidden(ty, image) {
        "#[unchecked_fields] "
    } else {
        ""
    };
    let Kind::Pointer(pointee) = &ty.kind else {
        return (vouches, mirrors.of(ty, Place::Argument).replace("'a", "'_"));
    };
    let is_kept = pointee.is_const() && stores != Answer::Yes;
    let borrow = |is_shared| if is_shared { "&" } else { "&mut " };
    match &pointee.kind {
        Kind::Pointer(element) if stores != Answer::Yes => {
            let borrow = borrow(element.is_const());
            let ty = format!("{borrow}[{borrow}[{}]]", mirrors.of(element, Place::Buffer));
            match (is_kept, vouches) {
                (true, _) => (vouches, ty),
                (false, "") => ("#[read_only] ", ty),
                (false, _) => ("#[read_only] #[unchecked_fields] ", ty),
            }
        }
        _ => {
            let element = mirrors.of(pointee, Place::Buffer);
            (vouches, format!("{}[{element}]", borrow(is_kept)))
        }
    }
}

pub(super) fn from_ptx(size: u64, align: u64, class: Class) -> String {
    let bits = size.saturating_mul(8);
    match class {
        Class::Pointer | Class::Integer | Class::Bits if size == 8 => {
            "/* a slice or an integer */ u64".into()
        }
        Class::Pointer | Class::Integer | Class::Bits => format!("i{bits}"),
        Class::Float if size == 2 => "half::f16".into(),
        Class::Float => format!("f{bits}"),
        Class::Bytes if align <= 16 => format!(
            "/* a type like */ [u{}; {}]",
            align * 8,
            size / align.max(1)
        ),
        Class::Bytes => format!("/* a type of {size} bytes, aligned to {align} */ _"),
    }
}

/// The end of a sentence that says `wanted` is missing.
pub(super) fn names<'a>(wanted: &str, known: impl Iterator<Item = &'a str>) -> String {
    let hint = cuda_driver_image::near_matches(wanted, known);
    format!("; {hint}\nif C++ knows it by another name, give that with `#[link_name = \"...\"]`")
}
