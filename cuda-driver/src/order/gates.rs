//! Taking the gates of an operation's shared resources.

use std::sync::Arc;

use smallvec::SmallVec;

use super::operand::{Access, Operation};
use crate::runtime::locks::RwGuard;

/// They are never held across a driver call that can block.
pub(super) type Gates<'a> = SmallVec<[RwGuard<'a>; 16]>;

/// Takes them in order of address: alone where the operation writes, and beside other readers where it only reads.
pub(super) fn lock<'a>(operation: &Operation<'a>, gates: &mut Gates<'a>) {
    let shared = || {
        operation
            .accesses()
            .filter(|access| access.resource.is_shared())
    };
    // A replay's accesses are in order already, which it finds out as it goes.
    if !lock_in_order(shared(), operation.operands.len(), gates) {
        gates.clear();
        let mut sorted: SmallVec<[_; 16]> = shared().collect();
        sorted.sort_unstable_by_key(|access| Arc::as_ptr(access.resource));
        lock_in_order(sorted.into_iter(), 0, gates);
    }
}

/// Returns false, part of the way, if `accesses` are not in order.
fn lock_in_order<'a>(
    mut accesses: impl Iterator<Item = &'a Access<'a>>,
    most: usize,
    gates: &mut Gates<'a>,
) -> bool {
    let Some(first) = accesses.next() else {
        return true;
    };
    gates.reserve(most);
    let (mut resource, mut writes) = (first.resource, first.mode.writes());
    for next in accesses {
        if Arc::as_ptr(next.resource) < Arc::as_ptr(resource) {
            return false;
        }
        if !Arc::ptr_eq(next.resource, resource) {
            gates.push(resource.gate.lock(writes));
            (resource, writes) = (next.resource, false);
        }
        writes |= next.mode.writes();
    }
    gates.push(resource.gate.lock(writes));
    true
}
