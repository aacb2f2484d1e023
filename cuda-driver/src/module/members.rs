//! Compares a Rust type with a C++ struct, member by member, as a declaration compiles.
//!
//! The two are matched by offset, so either side may nest or flatten what the other does not.

use super::layout::{Fields, Layout, Named, Scalar, Sort};

/// A C++ type, as the macro writes it down.
#[derive(Debug)]
#[doc(hidden)]
pub struct CppType {
    pub spelling: &'static str,
    /// 0 for `void` and incomplete types.
    pub size: usize,
    /// Whether it has no members that could be mixed up, so that a type whose fields cannot be seen will do.
    pub is_plain: bool,
    pub kind: CppKind,
}

#[derive(Debug)]
#[doc(hidden)]
pub enum CppKind {
    /// With the built-in types that can stand for it.
    Scalar(&'static [Scalar]),
    Pointer {
        pointee: &'static CppType,
        is_const: bool,
    },
    Array(&'static CppType),
    /// Each member's name, offset and type.
    Struct(&'static [(&'static str, usize, CppType)]),
    /// A struct whose members C++ does not tell, and why.
    Hidden(&'static str),
}

/// The text of a compile error, which a constant cannot format.
#[derive(Debug)]
#[doc(hidden)]
pub struct Message {
    bytes: [u8; 1024],
    len: usize,
}

#[doc(hidden)]
impl Message {
    const fn new(parts: &[&str]) -> Self {
        Self {
            bytes: [0; 1024],
            len: 0,
        }
        .then(parts)
    }

    const fn then(mut self, mut parts: &[&str]) -> Self {
        while let [part, rest @ ..] = parts {
            let (_, room) = self.bytes.split_at_mut(self.len);
            if let Some((room, _)) = room.split_at_mut_checked(part.len()) {
                room.copy_from_slice(part.as_bytes());
                self.len += part.len();
            }
            parts = rest;
        }
        self
    }

    const fn number(self, number: usize) -> Self {
        let start = if number >= 10 {
            self.number(number / 10)
        } else {
            self
        };
        start.then(&[["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"][number % 10]])
    }

    pub const fn text(&self) -> &str {
        match str::from_utf8(self.bytes.split_at(self.len).0) {
            Ok(text) => text,
            Err(_) => "",
        }
    }
}

/// Returns the first message, since a constant function has no `?`.
macro_rules! check {
    ($problem:expr) => {
        if let Some(message) = $problem {
            return Some(message);
        }
    };
}

/// Where in the C++ type the comparison is.
#[derive(Clone, Copy)]
struct Place {
    param: &'static str,
    /// Whether it is in device memory, where a pointer can only be held as a number.
    in_buffer: bool,
    /// The innermost struct's name, and the name and offset of the member of it.
    member: Option<(&'static str, &'static str, usize)>,
}

/// Why `rust` cannot stand for `cpp`, which is a parameter, or with `in_buffer` an element of one.
pub const fn compare_members(rust: Named, cpp: &CppType, in_buffer: bool) -> Option<Message> {
    let place = Place {
        param: rust.name,
        in_buffer,
        member: None,
    };
    compare(rust, 0, cpp, place)
}

/// Why `rust` cannot be a parameter that the kernel stores through at these offsets.
pub const fn compare_stores(rust: Named, mut offsets: &[usize]) -> Option<Message> {
    while let [offset, rest @ ..] = offsets {
        let (field, _) = rust.innermost(*offset, size_of::<u64>());
        if field.forbids_writing() {
            return Some(Message::new(&[
                "`",
                field.name,
                "` is read-only, but the kernel stores through it; make it mutable, or if no launch \
                 reaches that store, vouch for it with `#[read_only]`",
            ]));
        }
        offsets = rest;
    }
    None
}

const fn compare(rust: Named, offset: usize, cpp: &CppType, place: Place) -> Option<Message> {
    let (rust, offset) = rust.innermost(offset, cpp.size);
    let is_whole = offset == 0 && rust.layout.size == cpp.size;
    let fits = match (&cpp.kind, rust.layout.sort) {
        (CppKind::Hidden(reason), _) => {
            let advice =
                ", so its fields cannot be checked; vouch for them with `#[unchecked_fields]` on `";
            return Some(Message::new(&[
                "`",
                cpp.spelling,
                "` ",
                reason,
                advice,
                place.param,
                "`",
            ]));
        }
        (_, Sort::Bytes)
            if !is_whole || !cpp.is_plain && !matches!(cpp.kind, CppKind::Pointer { .. }) =>
        {
            return Some(Message::new(&[
                "the fields of `",
                rust.name,
                "` cannot be seen, to check them against `",
                cpp.spelling,
                "`; derive `cuda_driver::Param` for its type, or vouch for them with `#[unchecked_fields]` on `",
                place.param,
                "`",
            ]));
        }
        (CppKind::Pointer { pointee, is_const }, Sort::Pointer { element, .. }) if is_whole => {
            if !*is_const && rust.forbids_writing() {
                let advice = "` is read-only; if the kernel only reads it, add `const` in C++ or vouch for the \
                              field with `#[read_only]`";
                return Some(about(cpp, place).then(&[rust.name, advice]));
            }
            return compare_pointee(rust, element, pointee, cpp, place);
        }
        (CppKind::Pointer { .. }, Sort::Scalar(Scalar::Unsigned) | Sort::Bytes) => {
            is_whole && place.in_buffer
        }
        (_, Sort::Bytes) => true,
        (CppKind::Scalar(allowed), Sort::Scalar(scalar)) => is_whole && contains(allowed, scalar),
        (CppKind::Scalar(_) | CppKind::Pointer { .. }, _) => false,
        (CppKind::Array(element), sort) => {
            let is_alike = matches!(sort, Sort::Array(ours) if ours.size == element.size && offset % ours.size == 0);
            let (mut done, end) = (0, if is_alike { element.size } else { cpp.size });
            while done < end {
                check!(compare(rust, offset + done, element, place));
                done += element.size;
            }
            true
        }
        (CppKind::Struct(members), sort) => {
            if let (Sort::Struct(fields), true) = (sort, is_whole) {
                check!(compare_names(Fields::new(fields), cpp.spelling, members));
            }
            let mut rest = *members;
            while let [(name, start, ty), later @ ..] = rest {
                let member = Some((cpp.spelling, *name, *start));
                check!(compare(
                    rust,
                    offset + *start,
                    ty,
                    Place { member, ..place }
                ));
                rest = later;
            }
            true
        }
    };
    match (fits, rust.layout.sort) {
        (true, _) => None,
        (false, Sort::Struct(_)) => {
            Some(about(cpp, place).then(&[rust.name, "` has no such field there"]))
        }
        (false, _) => {
            Some(about(cpp, place).then(&[rust.name, "`, which lies there, has another type"]))
        }
    }
}

/// `element` is the size of what `rust` points at, or 0 if that is open.
const fn compare_pointee(
    rust: Named,
    element: usize,
    pointee: &CppType,
    cpp: &CppType,
    place: Place,
) -> Option<Message> {
    let size = match rust.element {
        Some(layout) => layout.size,
        None => element,
    };
    if pointee.size == 0 || size == 0 {
        return None;
    }
    let layout = match rust.element {
        Some(layout) => *layout,
        None => Layout {
            size,
            ..Layout::new::<u8>(Sort::Bytes)
        },
    };
    let is_other_scalar = match (&pointee.kind, layout.sort) {
        (CppKind::Scalar(allowed), Sort::Scalar(scalar)) => !contains(allowed, scalar),
        _ => false,
    };
    if size != pointee.size || is_other_scalar {
        return Some(about(cpp, place).then(&[rust.name, "` points at another type"]));
    }
    // What a raw pointer points at is left to the caller of its `unsafe` launcher.
    if rust.layout.raw {
        return None;
    }
    compare(
        layout.named(rust.name),
        0,
        pointee,
        Place {
            in_buffer: true,
            ..place
        },
    )
}

/// Fields may have other names than the members, but one that has a member's name must be where that member is.
const fn compare_names(
    mut fields: Fields,
    name: &str,
    members: &[(&str, usize, CppType)],
) -> Option<Message> {
    while let Some((offset, field)) = fields.next() {
        let (mut rest, mut elsewhere) = (members, None);
        while let [(member, start, _), later @ ..] = rest {
            rest = later;
            match is_same_name(member.as_bytes(), field.name.as_bytes()) {
                true if *start == offset => (rest, elsewhere) = (&[], None),
                true => elsewhere = Some(*start),
                false => {}
            }
        }
        if let Some(start) = elsewhere {
            let message =
                Message::new(&["the field `", field.name, "` is at offset "]).number(offset);
            let message = message
                .then(&[", but `", name, "` has it at offset "])
                .number(start);
            return Some(message.then(&["; put the fields in the same order as in C++"]));
        }
    }
    None
}

/// `rowCount` is the same name as `row_count`.
const fn is_same_name(left: &[u8], right: &[u8]) -> bool {
    match (left, right) {
        ([b'_', left @ ..], right) | (left, [b'_', right @ ..]) => is_same_name(left, right),
        ([a, left @ ..], [b, right @ ..]) => a.eq_ignore_ascii_case(b) && is_same_name(left, right),
        _ => left.is_empty() && right.is_empty(),
    }
}

const fn contains(mut allowed: &[Scalar], scalar: Scalar) -> bool {
    while let [first, rest @ ..] = allowed {
        if *first as u8 == scalar as u8 {
            return true;
        }
        allowed = rest;
    }
    false
}

/// The start of a message about a member, up to the name of the Rust field.
const fn about(cpp: &CppType, place: Place) -> Message {
    match place.member {
        Some((owner, name, offset)) => {
            let start = Message::new(&[
                "`",
                owner,
                "` has `",
                cpp.spelling,
                "` in `",
                name,
                "`, at offset ",
            ]);
            start.number(offset).then(&[", but `"])
        }
        None => Message::new(&["the kernel has `", cpp.spelling, "`, but `"]),
    }
}
