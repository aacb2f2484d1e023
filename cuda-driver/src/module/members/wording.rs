//! Words a mismatch between a Rust type and a C++ one, and the way out.

use cuda_driver_image::{Part, Shape};

use super::sides::{Comparison, Place};
use crate::module::layout::{Named, Sort};
use crate::module::message::Message;

#[derive(Clone, Copy)]
pub(super) enum Fault<'a> {
    /// The field has another type, or there is none.
    Type,
    /// The field points at another type.
    Pointee,
    ReadOnly,
    /// C++ does not tell the members, and why.
    Hidden(&'a str),
    /// The member overlaps another.
    Union,
    /// Rust does not tell the fields.
    Unseen,
    /// A field with the member's name lies at `offset` of the C++ struct. `holder` is the place and size of its own struct.
    Misplaced {
        field: &'static Named,
        holder: (usize, usize),
        offset: usize,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Mismatch<'a> {
    fault: Fault<'a>,
    place: Place<'a>,
    /// Where the pointer lies, if the place is in what that points at.
    pointer: Option<usize>,
}

impl<'a> Mismatch<'a> {
    pub(super) const fn new(fault: Fault<'a>, place: Place<'a>) -> Self {
        Self {
            fault,
            place,
            pointer: None,
        }
    }

    pub(super) const fn behind(self, pointer: usize) -> Self {
        Self {
            pointer: Some(pointer),
            ..self
        }
    }

    /// Whether all it says is that the type as a whole is another one.
    pub(super) const fn is_of_the_whole(&self, is_resized: bool) -> bool {
        self.place.member.is_none() && (is_resized || matches!(self.fault, Fault::Type))
    }

    /// The innermost part of the Rust type that holds these bytes, and how Rust code gets to it.
    const fn find(&self, root: Named, at: usize, size: usize) -> (Named, Message) {
        let Some(pointer_at) = self.pointer else {
            return (root.innermost(at, size).0, root.path(at, size));
        };
        let (pointer, mut path) = (root.innermost(pointer_at, 8).0, root.path(pointer_at, 8));
        let element = match pointer.layout.sort {
            Sort::Pointer {
                element: Some(element),
                ..
            } => pointer.pointee(*element),
            _ => pointer,
        };
        element.extend_path(at, size, &mut path);
        (element.innermost(at, size).0, path)
    }

    pub(super) const fn message(&self, comparison: &Comparison<'a>) -> Message {
        const VOUCH: &str = "with `#[unchecked_fields]` on `";
        let Place { cpp, at, member } = self.place;
        let (rust, found) = self.find(comparison.rust, at, cpp.size);
        let path = found.text();
        let (owner, name) = match member {
            Some((owner, member)) => (owner.spelling, member.name),
            None => ("", ""),
        };
        let mut message = Message::new(&[]);
        match self.fault {
            Fault::Hidden(reason) => {
                let so = ", so its fields cannot be checked; vouch for them ";
                message.push(&[
                    "`",
                    cpp.spelling,
                    "` ",
                    reason,
                    so,
                    VOUCH,
                    without_indices(path),
                    "`",
                ]);
            }
            Fault::Union => {
                let so = "` in a union, so it cannot be checked; vouch for it ";
                message.push(&[
                    "`",
                    owner,
                    "` has `",
                    name,
                    so,
                    VOUCH,
                    without_indices(path),
                    "`",
                ]);
            }
            Fault::Unseen if rust.is_generic => {
                let why = "`: a struct's generic fields are seen only if all of them are built in or derive \
                           `cuda_driver::Param`; derive that, or vouch for those that do not with `#[unchecked_fields]`";
                message.push(&[
                    "`",
                    path,
                    "` cannot be checked against `",
                    cpp.spelling,
                    why,
                ]);
            }
            Fault::Unseen => {
                let advice = "`; derive `cuda_driver::Param` for its type, or vouch for them ";
                message.push(&[
                    "the fields of `",
                    path,
                    "` cannot be seen, to check them against `",
                ]);
                message.push(&[cpp.spelling, advice, VOUCH, without_indices(path), "`"]);
            }
            Fault::ReadOnly => {
                let advice = "` is read-only; if the kernel only reads it, add `const` in C++ or vouch for the \
                              field with `#[read_only]`";
                self.about(&mut message).push(&[path, advice]);
            }
            Fault::Pointee => {
                self.about(&mut message)
                    .push(&[path, "` points at another type; use "]);
                self.advise(comparison, &mut message);
            }
            Fault::Type if self.pointer.is_none() && at >= comparison.rust.layout.size => {
                self.about(&mut message).push(&[path, "` ends before it"]);
            }
            Fault::Type => {
                // A field that is too small holds only the first of the member's bytes.
                let (first, first_path) = self.find(comparison.rust, at, 1);
                let (path, problem) = match (rust.layout.sort, first.layout.sort) {
                    (Sort::Struct(_), Sort::Struct(_)) => (path, "` has no field there; add "),
                    (Sort::Struct(_), _) => (first_path.text(), "` has another type; use "),
                    _ => (path, "` has another type; use "),
                };
                self.about(&mut message).push(&[path, problem]);
                self.advise(comparison, &mut message);
            }
            Fault::Misplaced {
                field,
                holder,
                offset,
            } => {
                let (holder, mut path) = self.find(comparison.rust, holder.0, holder.1);
                if holder.is_pointee {
                    path.push(&["[0]"]);
                }
                field.join_to(&mut path);
                self.about(&mut message).push(&[path.text()]);
                if field.layout.size == cpp.size {
                    message.push(&["` is at offset "]).number(offset);
                    message
                        .push(&["; give the struct the same fields as in C++, in the same order"]);
                } else {
                    message.push(&["` has size "]).number(field.layout.size);
                    message.push(&[", not "]).number(cpp.size).push(&["; use "]);
                    self.advise(comparison, &mut message);
                }
            }
        }
        message
    }

    /// The start of a message about a member, up to the name of the Rust field.
    const fn about<'m>(&self, message: &'m mut Message) -> &'m mut Message {
        match self.place.member {
            Some((owner, member)) => message
                .push(&["`", owner.spelling, "` has `", member.spelling, "` in `"])
                .push(&[member.name, "`, at offset "])
                .number(member.offset),
            None => message.push(&["C++ has `", self.place.cpp.spelling, "`"]),
        }
        .push(&[", but `"])
    }

    /// Names the Rust type that would match.
    const fn advise(&self, comparison: &Comparison<'a>, message: &mut Message) {
        let (cpp, parts) = (self.place.cpp, comparison.parts);
        let in_buffer = comparison.in_buffer || self.pointer.is_some();
        rust_type(cpp, parts, in_buffer, message.push(&["`"])).push(&["`"]);
        if matches!(cpp.shape, Shape::Enum) && !in_buffer {
            message.push(&[" or an enum with `#[repr("]);
            rust_type(cpp, parts, in_buffer, message).push(&[")]`"]);
        }
    }
}

/// `job.steps` for `job.steps[0]`: an attribute goes on a whole field.
const fn without_indices(path: &str) -> &str {
    let (mut rest, mut len) = (path.as_bytes(), path.len());
    while let [before @ .., last @ (b'[' | b']' | b'0'..=b'9')] = rest {
        rest = before;
        if *last == b'[' {
            len = rest.len();
        }
    }
    path.split_at(len).0
}

const fn rust_type<'m, 'a>(
    cpp: &Part<'a>,
    parts: &[Part<'a>],
    in_buffer: bool,
    message: &'m mut Message,
) -> &'m mut Message {
    let bits = cpp.size * 8;
    match (cpp.shape, cpp.inside(parts)) {
        (Shape::Bool, _) if !in_buffer => message.push(&["bool"]),
        (Shape::Pointer { is_const }, pointee) if !in_buffer => {
            message.push(&[if is_const { "View" } else { "ViewMut" }, "<'_, "]);
            match pointee {
                [pointee] => rust_type(pointee, parts, true, message).push(&[">"]),
                _ => message.push(&["u8>"]),
            }
        }
        (Shape::Bool | Shape::Char | Shape::Unsigned | Shape::Pointer { .. }, _) => {
            message.push(&["u"]).number(bits)
        }
        (Shape::Signed | Shape::Enum, _) => message.push(&["i"]).number(bits),
        (Shape::Float, _) => message.push(&["f"]).number(bits),
        (Shape::Half, _) => message.push(&["half::f16"]),
        (Shape::BFloat16, _) => message.push(&["half::bf16"]),
        (Shape::Array, [element]) => rust_type(element, parts, in_buffer, message.push(&["["]))
            .push(&["; "])
            .number(cpp.size / element.size)
            .push(&["]"]),
        _ => match cpp.spelling.as_bytes() {
            [b'c', b'o', b'n', b's', b't', b' ', ..] => message.push(&[cpp.spelling.split_at(6).1]),
            _ => message.push(&[cpp.spelling]),
        },
    }
}

/// What follows "but the kernel takes `T`". `first` is the first member that differs.
pub(super) const fn misfit<'a>(
    comparison: &Comparison<'a>,
    first: Option<Mismatch<'a>>,
) -> Message {
    let (rust, cpp) = (comparison.rust.layout, &comparison.parts[0]);
    let is_underaligned = rust.align < cpp.align;
    // Only a struct whose fields are all right can make up its size with padding.
    let padded_size = match rust.sort {
        Sort::Struct(_) if is_underaligned => rust.size.next_multiple_of(cpp.align),
        _ => rust.size,
    };
    let mut message = Message::new(&[]);
    if rust.size == cpp.size && (comparison.in_buffer || !is_underaligned) {
        return message;
    }
    message
        .push(&["\nthe Rust type has size "])
        .number(rust.size);
    message.push(&[" and alignment "]).number(rust.align);
    match first {
        Some(first) if first.place.member.is_some() => {
            message.push(&[": ", first.message(comparison).text()]);
        }
        _ if matches!((rust.sort, cpp.shape), (Sort::Enum, Shape::Enum)) => {
            message
                .push(&["; give it `#[repr(i"])
                .number(cpp.size * 8)
                .push(&[")]`"]);
        }
        _ if is_underaligned && padded_size == cpp.size => {
            message.push(&[match rust.sort {
                Sort::Struct(_) | Sort::Bytes => "; give it `#[repr(align(",
                _ => "; wrap it in a struct with `#[repr(C, align(",
            }]);
            message.number(cpp.align).push(&["))]`"]);
        }
        _ if rust.size > cpp.size && matches!(rust.sort, Sort::Struct(_)) => {
            let (extra, _) = comparison.rust.innermost(cpp.size, 1);
            if !matches!(extra.layout.sort, Sort::Struct(_)) {
                let path = comparison.rust.path(cpp.size, 1);
                message.push(&[": `", path.text(), "` lies past the end of the C++ type"]);
            }
        }
        _ => {}
    }
    message
}
