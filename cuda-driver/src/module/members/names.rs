//! Fields may have other names than the members, but one that has a member's name must be where that member is.

use cuda_driver_image::Part;

use super::sides::Place;
use super::wording::Fault;
use crate::module::layout::{Named, Sort};

/// One Rust struct's fields, beside the members of the C++ struct at `owner`.
struct Scope<'a> {
    fields: &'static [Named],
    /// Where the Rust struct lies in the whole.
    at: usize,
    owner: Place<'a>,
    members: &'a [Part<'a>],
}

/// The fault, if `rust` has a field that is named for `member` and lies elsewhere.
pub(super) const fn misplaced<'a>(
    rust: Named,
    owner: Place<'a>,
    members: &'a [Part<'a>],
    member: &Part<'a>,
) -> Option<Fault<'a>> {
    let (mut holder, offset) = rust.innermost(owner.at, owner.cpp.size);
    let (mut at, member_at) = (owner.at - offset, owner.at + member.offset);
    let mut fault = None;
    // Rust may nest what C++ does not, as it must a base class. The innermost struct that has the name decides.
    while let Sort::Struct(fields) = holder.layout.sort {
        let scope = Scope {
            fields,
            at,
            owner,
            members,
        };
        match scope.field_for(member) {
            Some(field) if at + field.offset == member_at => fault = None,
            Some(field) => {
                fault = Some(Fault::Misplaced {
                    field,
                    holder: (at, holder.layout.size),
                    offset: at + field.offset - owner.at,
                })
            }
            None => {}
        }
        match holder.part(member_at - at, member.size) {
            Some(inner) if inner.layout.size > member.size && !inner.is_unchecked => {
                (holder, at) = (inner, at + inner.offset)
            }
            _ => break,
        }
    }
    fault
}

impl Scope<'_> {
    /// The field whose name is closest to the member's. Of several, one that is in its place.
    const fn field_for(&self, member: &Part<'_>) -> Option<&'static Named> {
        let mut looseness = 0;
        while looseness < member.keys.len() {
            let (mut rest, mut found) = (self.fields, None);
            while let [field, later @ ..] = rest {
                rest = later;
                if field.keys[looseness] != member.keys[looseness] {
                    continue;
                }
                if self.at + field.offset == self.owner.at + member.offset {
                    return Some(field);
                }
                if self.is_free(field, looseness) {
                    found = Some(field);
                }
            }
            if found.is_some() {
                return found;
            }
            looseness += 1;
        }
        None
    }

    /// False if the field stands for something else: another struct, padding, or a member whose name is as close.
    const fn is_free(&self, field: &Named, looseness: usize) -> bool {
        let at = self.at + field.offset;
        if at < self.owner.at || at >= self.owner.at + self.owner.cpp.size {
            return false;
        }
        let (mut rest, mut is_on_member) = (self.members, false);
        while let [member, later @ ..] = rest {
            let is_here = self.owner.at + member.offset == at;
            let is_closer =
                looseness > 0 && member.keys[looseness - 1] == field.keys[looseness - 1];
            if is_closer || is_here && member.keys[looseness] == field.keys[looseness] {
                return false;
            }
            (rest, is_on_member) = (later, is_on_member || is_here);
        }
        field.layout.size > 0 && (is_on_member || !matches!(field.name.as_bytes(), [b'_', ..]))
    }
}
