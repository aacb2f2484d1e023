//! Which of an operation's slices can be copied, and how to name a place in them.

use std::ops::Range;

use super::note;
use super::tools::{MOST_SPANS, NO_STRAY, Span};
use crate::error::{Error, ErrorKind, Result};
use crate::order::{Mode, Operand};

/// Eight bytes among the arguments, which may be the address of a slice.
pub(crate) struct Argument {
    pub(crate) name: String,
    pub(crate) address: u64,
    /// The size of what it points at, if that is known.
    pub(crate) element: Option<usize>,
}

struct Slice {
    name: String,
    range: Range<u64>,
    element: Option<usize>,
}

/// Slices that overlap, and so share a copy.
pub(super) struct Group {
    pub(super) range: Range<u64>,
    slices: Vec<Slice>,
    pub(super) is_writable: bool,
    /// Why the work has to be given the original.
    pub(super) stays: Option<&'static str>,
    /// Whether its words may be addresses, which then move with their slices.
    pub(super) holds_addresses: bool,
    /// Whether others may change it while the work runs.
    is_volatile: bool,
}

pub(crate) struct Plan {
    /// Of the kernel or function.
    pub(super) name: String,
    /// What a finding ends with.
    pub(super) geometry: String,
    /// Those that get a copy, in the order of their addresses.
    pub(super) groups: Vec<Group>,
    /// Whether all that the work may write has a copy, and all that it reads holds still.
    pub(crate) is_complete: bool,
}

impl Plan {
    /// `has_addresses` is whether the work may load or store an address, and `all_stay` why no slice can be moved, if
    /// the caller knows a reason.
    pub(crate) fn new(
        name: &str,
        geometry: String,
        operands: &[Operand<'_>],
        arguments: Vec<Argument>,
        has_addresses: bool,
        all_stay: Option<&'static str>,
    ) -> Self {
        let is_raw = operands.iter().any(|it| matches!(it, Operand::Untracked));
        let all_stay = all_stay.or(is_raw.then_some("a raw pointer may lead to the same memory"));
        let mut groups = merge(single_groups(operands, arguments));
        for group in &mut groups {
            group.holds_addresses &= has_addresses;
        }
        // One without a name is a library's own workspace.
        let would_keep_a_copys_address = |it: &Group| {
            it.stays.is_some()
                && it.is_writable
                && it.holds_addresses
                && !it.slices[0].name.is_empty()
        };
        let all_stay = all_stay.or((groups.iter().any(would_keep_a_copys_address))
            .then_some("its address may be stored in memory that has no copy"));
        for group in &mut groups {
            group.stays = group.stays.or(all_stay);
        }
        let mut is_complete = !is_raw;
        if groups.len() > MOST_SPANS {
            note(format_args!(
                "`{name}` is not checked when it has more than {MOST_SPANS} slices"
            ));
            (groups, is_complete) = (Vec::new(), false);
        }
        groups.retain(|group| {
            let Some(reason) = group.stays else {
                return true;
            };
            let is_compared = !group.is_writable && !group.is_volatile;
            let what = if is_compared { "the bounds of " } else { "" };
            let (slice, verb) = (
                &group.slices[0].name,
                if is_compared { "are" } else { "is" },
            );
            if !slice.is_empty() {
                note(format_args!(
                    "in `{name}`, {what}{slice} {verb} not checked, since {reason}"
                ));
            }
            is_complete &= is_compared;
            is_compared
        });
        Self {
            name: name.into(),
            geometry,
            groups,
            is_complete,
        }
    }

    /// Whether the work gets a copy in place of this address.
    pub(crate) fn moves(&self, address: u64) -> bool {
        self.find(address).is_some()
    }

    /// The group that `address` moves with. That is not so for its end, which may be the start of something else.
    pub(super) fn find(&self, address: u64) -> Option<usize> {
        self.groups.iter().position(|group| {
            let is_start = |slice: &Slice| slice.range.start == address;
            group.stays.is_none()
                && (group.range.contains(&address) || group.slices.iter().any(is_start))
        })
    }

    /// How many copies there are.
    pub(crate) fn copies(&self) -> usize {
        self.groups.len()
    }

    /// The size of each, and where it starts within `alignment`.
    pub(crate) fn shape(&self, alignment: u64) -> impl Iterator<Item = (u64, u64)> {
        let ranges = self.groups.iter().map(|group| &group.range);
        ranges.map(move |range| (range.end - range.start, range.start % alignment))
    }

    /// Fails if a trial has found a stray write.
    pub(super) fn judge(&self, spans: &[Span]) -> Result<()> {
        let mut all = self.groups.iter().zip(spans);
        let Some((group, span)) = all.find(|(_, span)| span.stray != NO_STRAY) else {
            return Ok(());
        };
        let address = span
            .stray
            .wrapping_sub(span.copy)
            .wrapping_add(span.original);
        let distance = |slice: &&Slice| {
            let Range { start, end } = slice.range;
            start.saturating_sub(address) + (address + 1).saturating_sub(end)
        };
        let slice = group
            .slices
            .iter()
            .min_by_key(distance)
            .unwrap_or(&group.slices[0]);
        let Range { start, end } = slice.range;
        let (size, unit) = slice
            .element
            .map_or((1, "byte"), |size| (size as i64, "element"));
        let index = (address.wrapping_sub(start) as i64).div_euclid(size);
        let len = (end - start) as i64 / size;
        let problem = match index {
            ..0 => format!("before the start of its {len} {unit}s"),
            _ if index >= len => format!("past the end of its {len} {unit}s"),
            _ => "which it may only read".into(),
        };
        let name = if slice.name.is_empty() {
            "a buffer"
        } else {
            &slice.name
        };
        Err(self.finding(format_args!(
            "it writes {unit} {index} of {name}, {problem}"
        )))
    }

    /// For work whose results change with the canaries on one side of a copy.
    pub(crate) fn stray_read(&self, copy: usize, is_after: bool) -> Error {
        let slices = &self.groups[copy].slices;
        let last = slices.iter().max_by_key(|slice| slice.range.end);
        let (side, slice) = match last.filter(|_| is_after) {
            Some(last) => ("past the end", last),
            None => ("before the start", &slices[0]),
        };
        self.finding(format_args!(
            "it reads {side} of {}: its results change with what lies there",
            slice.name
        ))
    }

    fn finding(&self, what: std::fmt::Arguments<'_>) -> Error {
        Error::new(ErrorKind::BadAccess, format!("{what}{}", self.geometry))
    }
}

/// A group for each operand that has memory. One that no parameter stands for has an empty name.
fn single_groups(operands: &[Operand<'_>], mut arguments: Vec<Argument>) -> Vec<Group> {
    let (mut groups, mut table, mut row) = (Vec::new(), String::new(), 0);
    for access in operands.iter().filter_map(Operand::describe) {
        let (resource, range) = (access.resource, access.addresses);
        if resource.address == 0 {
            continue;
        }
        let is_volatile = access.mode == Mode::Disjoint;
        #[cfg(unix)]
        let is_volatile =
            is_volatile || resource.backing::<crate::alloc::shared::Shared>().is_some();
        let stays = if is_volatile {
            Some("other streams or processes may be using it too")
        } else if resource.properties.is_on_host {
            Some("it is host memory")
        } else {
            (access.is_fixed).then_some("its address is held where it cannot be changed")
        };
        let given = arguments.iter().position(|it| it.address == range.start);
        let (name, element) = match given
            .filter(|_| access.is_borrowed)
            .map(|at| arguments.remove(at))
        {
            Some(Argument { name, element, .. }) => {
                (table, row) = (name.clone(), 0);
                (name, element)
            }
            None if !access.is_borrowed => (String::new(), None),
            None if access.is_fixed => ("a buffer that an argument refers to".into(), None),
            // A table's rows are declared right after its pointers.
            None => {
                row += 1;
                (format!("row {} of {table}", row - 1), None)
            }
        };
        let element = element.filter(|&size| size > 0);
        groups.push(Group {
            slices: vec![Slice {
                name,
                range: range.clone(),
                element,
            }],
            range,
            is_writable: access.mode != Mode::Read,
            stays,
            holds_addresses: element.is_none_or(|size| size == 1 || size % 8 == 0),
            is_volatile: is_volatile || resource.properties.is_on_host,
        });
    }
    groups
}

/// Joins the groups that overlap. An empty one also joins one that it touches, since it may be there to mark its end.
fn merge(mut singles: Vec<Group>) -> Vec<Group> {
    singles.sort_by_key(|group| (group.range.start, group.range.is_empty()));
    let mut groups = Vec::<Group>::new();
    for next in singles {
        let joins = |last: &&mut Group| {
            next.range.start < last.range.end + u64::from(next.range.is_empty())
        };
        match groups.last_mut().filter(joins) {
            Some(last) => {
                last.range.end = last.range.end.max(next.range.end);
                last.is_writable |= next.is_writable && !next.range.is_empty();
                last.holds_addresses |= next.holds_addresses;
                last.is_volatile |= next.is_volatile;
                last.stays = last.stays.or(next.stays);
                last.slices.extend(next.slices);
            }
            None => groups.push(next),
        }
    }
    groups
}
