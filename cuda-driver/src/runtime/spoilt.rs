//! Work that was cut short by another library, so that it seems to have finished and its results are wrong.
//!
//! Any later work may have read those results. So every wait for results in that context, or in one that takes data from
//! it, reports the error, until the user has both heard of it and let go of the library's handle.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{OnceLock, Weak};

use super::locks::LeafMutex;
use crate::error::{Error, Result};

struct Entry {
    context: u64,
    error: Error,
    handle: Weak<()>,
    is_reported: bool,
}

static ALL: LeafMutex<Vec<Entry>> = LeafMutex::new(Vec::new());
static ANY: AtomicBool = AtomicBool::new(false);

static FINDER: OnceLock<fn(u64)> = OnceLock::new();

/// Each context that has had access to another's memory, with that other.
static FLOWS: LeafMutex<BTreeSet<(u64, u64)>> = LeafMutex::new(BTreeSet::new());

/// Notes that the results of `reader` may depend on those of `source`.
pub(crate) fn note_flow(reader: u64, source: u64) {
    if reader != source {
        FLOWS.lock().insert((reader, source));
    }
}

/// `context`, and all that its results may depend on.
fn sources(context: u64) -> BTreeSet<u64> {
    let (flows, mut found, mut due) = (FLOWS.lock(), BTreeSet::new(), vec![context]);
    while let Some(reader) = due.pop() {
        if found.insert(reader) {
            due.extend(
                flows
                    .range((reader, 0)..=(reader, u64::MAX))
                    .map(|flow| flow.1),
            );
        }
    }
    found
}

/// `handle` lives for as long as the user has the handle.
pub(crate) fn add(context: u64, error: Error, handle: &Weak<()>) {
    let mut all = ALL.lock();
    all.push(Entry {
        context,
        error,
        handle: Weak::clone(handle),
        is_reported: false,
    });
    ANY.store(true, SeqCst);
}

/// Has every later wait call `finder` with its context, so that it can [`add`] what it finds in the finished work.
pub(crate) fn ask_first(finder: fn(u64)) {
    FINDER.get_or_init(|| finder);
}

/// For the end of a wait, before its caller uses the results. No lock may be held.
#[inline]
pub(crate) fn check(context: u64) -> Result<()> {
    if let Some(finder) = FINDER.get() {
        finder(context);
    }
    match ANY.load(SeqCst) {
        true => report(context),
        false => Ok(()),
    }
}

#[cold]
fn report(context: u64) -> Result<()> {
    let sources = sources(context);
    let mut all = ALL.lock();
    all.retain(|entry| !entry.is_reported || entry.handle.strong_count() > 0);
    ANY.store(!all.is_empty(), SeqCst);
    let ours = all
        .iter_mut()
        .filter(|entry| sources.contains(&entry.context));
    let errors = ours.map(|entry| {
        entry.is_reported = true;
        Err(entry.error.clone())
    });
    errors.fold(Ok(()), Result::and)
}
