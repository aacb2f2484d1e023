//! Compares a Rust type with a C++ one, member by member, mostly as a declaration compiles.
//!
//! The two are matched by offset, so either side may nest or flatten what the other does not.

mod names;
mod sides;
mod wording;

use cuda_driver_image::{Part, Shape};

pub use self::sides::Comparison;
use self::sides::Place;
use self::wording::{Fault, Mismatch};
use super::layout::{Layout, Named, Scalar, Sort};
use super::message::Message;

/// Returns the first mismatch, since a constant function has no `?`.
macro_rules! check {
    ($mismatch:expr) => {
        if let Some(mismatch) = $mismatch {
            return Some(mismatch);
        }
    };
}

#[doc(hidden)]
impl<'a> Comparison<'a> {
    /// For a parameter, or with `in_buffer` a variable or what a parameter points at.
    pub const fn new(rust: Named, parts: &'a [Part<'a>], in_buffer: bool) -> Self {
        Self {
            rust,
            parts,
            in_buffer,
            needs_vouching: true,
            is_behind_raw: false,
        }
    }

    /// For an `unsafe` launch, whose caller vouches for what cannot be seen.
    pub(crate) const fn where_seen(self) -> Self {
        Self {
            needs_vouching: false,
            ..self
        }
    }

    /// Why the Rust type, which has the right size, cannot stand for the C++ one.
    pub const fn problem(&self) -> Option<Message> {
        match self.compare_whole(&self.parts[0]) {
            Some(mismatch) => Some(mismatch.message(self)),
            None => None,
        }
    }

    /// How the size or the alignment comes to differ, as the end of a sentence. Empty if neither does.
    pub const fn misfit(&self) -> Message {
        let first = self.where_seen().compare_whole(&self.parts[0]);
        wording::misfit(self, first)
    }

    const fn compare_whole(&self, cpp: &'a Part<'a>) -> Option<Mismatch<'a>> {
        self.compare(Place {
            cpp,
            at: 0,
            member: None,
        })
    }

    const fn compare(&self, place: Place<'a>) -> Option<Mismatch<'a>> {
        let Place { cpp, at, .. } = place;
        let (rust, offset) = self.rust.innermost(at, cpp.size);
        let is_whole = offset == 0 && rust.layout.size == cpp.size;
        let fits = match (cpp.shape, rust.layout.sort) {
            (Shape::Pointer { is_const }, Sort::Pointer { element, .. }) if is_whole => {
                if !is_const && rust.forbids_writing() {
                    return Some(Mismatch::new(Fault::ReadOnly, place));
                }
                return match (element, cpp.inside(self.parts)) {
                    (Some(element), [pointee]) => {
                        self.compare_pointee(rust, element, pointee, place)
                    }
                    _ => None,
                };
            }
            _ if rust.is_unchecked => true,
            (Shape::Hidden(reason), _) => return self.unless_vouched(Fault::Hidden(reason), place),
            (Shape::Other, _) => {
                return self.unless_vouched(Fault::Hidden("is of a kind that Rust lacks"), place);
            }
            (_, Sort::Bytes) if is_whole && self.takes_any_type(cpp) => true,
            (_, Sort::Bytes) if rust.is_generic && self.is_behind_raw => true,
            (_, Sort::Bytes) => return self.unless_vouched(Fault::Unseen, place),
            (Shape::Array, _) => return self.compare_elements(&rust.layout, is_whole, place),
            (Shape::Struct | Shape::Vector, _) => return self.compare_members(place),
            (Shape::Pointer { .. }, Sort::Scalar(Scalar::Unsigned)) => is_whole && self.in_buffer,
            (shape, sort) => is_whole && is_same_scalar(shape, sort),
        };
        match fits {
            true => None,
            false => Some(Mismatch::new(Fault::Type, place)),
        }
    }

    const fn unless_vouched(&self, fault: Fault<'a>, place: Place<'a>) -> Option<Mismatch<'a>> {
        match self.needs_vouching {
            true => Some(Mismatch::new(fault, place)),
            false => None,
        }
    }

    /// Whether a type that does not show its fields will do, as another crate's must for `float4` or `__half`.
    const fn takes_any_type(&self, cpp: &Part<'a>) -> bool {
        match (cpp.shape, cpp.inside(self.parts)) {
            (Shape::Array, [element]) => self.takes_any_type(element),
            (Shape::Struct, members) => members.is_empty(),
            (shape, _) => matches!(shape, Shape::Vector | Shape::Half | Shape::BFloat16),
        }
    }

    const fn compare_pointee(
        &self,
        pointer: Named,
        element: &Layout,
        pointee: &'a Part<'a>,
        place: Place<'a>,
    ) -> Option<Mismatch<'a>> {
        let inner = Self {
            rust: pointer.pointee(*element),
            in_buffer: true,
            is_behind_raw: pointer.layout.raw,
            ..*self
        };
        let is_resized = pointee.size != 0 && pointee.size != element.size;
        match inner.compare_whole(pointee) {
            None if !is_resized => None,
            Some(mismatch) if !mismatch.is_of_the_whole(is_resized) => {
                Some(mismatch.behind(place.at))
            }
            _ => Some(Mismatch::new(Fault::Pointee, place)),
        }
    }

    /// `rust` holds the whole of the C++ array.
    const fn compare_elements(
        &self,
        rust: &Layout,
        is_whole: bool,
        place: Place<'a>,
    ) -> Option<Mismatch<'a>> {
        let element = &place.cpp.inside(self.parts)[0];
        if is_whole && self.has_other_rows(rust, element) {
            return Some(Mismatch::new(Fault::Type, place));
        }
        let mut ours = rust;
        while let Sort::Array(inner) = ours.sort {
            ours = inner;
        }
        let mut done = 0;
        while done < place.cpp.size {
            check!(self.compare(Place {
                cpp: element,
                at: place.at + done,
                ..place
            }));
            done += element.size;
            // From here on both sides repeat themselves.
            if matches!(rust.sort, Sort::Array(_)) && ours.size > 0 && done % ours.size == 0 {
                break;
            }
        }
        None
    }

    /// Whether both are arrays of arrays, and neither just joins dimensions of the other: `[[f32; 2]; 3]` and `float[2][3]`.
    const fn has_other_rows(&self, rust: &Layout, cpp_row: &Part<'a>) -> bool {
        let (Sort::Array(row), Shape::Array) = (rust.sort, cpp_row.shape) else {
            return false;
        };
        let (mut ours, mut theirs) = (row, cpp_row);
        while ours.size > cpp_row.size
            && let Sort::Array(inner) = ours.sort
        {
            ours = inner;
        }
        while theirs.size > row.size && matches!(theirs.shape, Shape::Array) {
            theirs = &theirs.inside(self.parts)[0];
        }
        matches!(row.sort, Sort::Array(_)) && ours.size != cpp_row.size && theirs.size != row.size
    }

    const fn compare_members(&self, owner: Place<'a>) -> Option<Mismatch<'a>> {
        let members = owner.cpp.inside(self.parts);
        let (mut rest, mut end) = (members, 0);
        while let [member, later @ ..] = rest {
            let place = Place {
                cpp: member,
                at: owner.at + member.offset,
                member: Some((owner.cpp, member)),
            };
            let own_end = member.offset + member.size;
            if member.offset < end || matches!(later, [next, ..] if next.offset < own_end) {
                if !self.rust.innermost(place.at, member.size).0.is_unchecked {
                    check!(self.unless_vouched(Fault::Union, place));
                }
            } else if let Some(fault) = names::misplaced(self.rust, owner, members, member) {
                return Some(Mismatch::new(fault, place));
            } else {
                check!(self.compare(place));
            }
            (rest, end) = (later, if own_end > end { own_end } else { end });
        }
        None
    }
}

/// Whether a type of this sort can stand for a C++ scalar of its size.
const fn is_same_scalar(shape: Shape<'_>, sort: Sort) -> bool {
    use Scalar::{BFloat16, Bool, Float, Half, Signed, Unsigned};
    matches!(
        (shape, sort),
        // Buffers cannot hold `bool`, so a byte stands in for it.
        (Shape::Bool, Sort::Scalar(Bool | Unsigned) | Sort::Enum)
            | (
                Shape::Char | Shape::Enum,
                Sort::Scalar(Signed | Unsigned) | Sort::Enum
            )
            | (Shape::Signed, Sort::Scalar(Signed) | Sort::Enum)
            | (Shape::Unsigned, Sort::Scalar(Unsigned) | Sort::Enum)
            | (Shape::Float, Sort::Scalar(Float))
            | (Shape::Half, Sort::Scalar(Half))
            | (Shape::BFloat16, Sort::Scalar(BFloat16))
    )
}

/// Why `rust` cannot be a parameter that the kernel stores through at these offsets.
pub const fn compare_stores(rust: Named, mut offsets: &[usize]) -> Option<Message> {
    while let [offset, rest @ ..] = offsets {
        if rust.innermost(*offset, 8).0.forbids_writing() {
            return Some(Message::new(&[
                "`",
                rust.path(*offset, 8).text(),
                "` is read-only, but the kernel stores through it; make it mutable, or if no launch \
                 reaches that store, vouch for it with `#[read_only]`",
            ]));
        }
        offsets = rest;
    }
    None
}
