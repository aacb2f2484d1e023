//! The latest kernels of each stream, so that a fault can name its suspects.
//!
//! Any driver call can report a fault, with any of our locks held. So the locks here have no rank, and nothing is done
//! under them that takes another.

use std::collections::BTreeMap;
use std::sync::atomic::{
    AtomicPtr, AtomicU64, Ordering::Acquire, Ordering::Relaxed, Ordering::Release,
};
use std::sync::{Arc, Mutex, PoisonError, Weak};

/// How many of a stream's latest operations are looked at.
const KEPT: usize = 8;

/// How many streams are listed.
const MOST_STREAMS: usize = 8;

/// The name of a kernel or a function, in one word.
pub(crate) type Label = &'static &'static str;

pub(crate) const GRAPH: Label = &"";

/// The label for a name. Each name is kept once, for the rest of the process.
pub(crate) fn label(name: &str) -> Label {
    static ALL: Mutex<BTreeMap<&str, Label>> = Mutex::new(BTreeMap::new());
    let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
    all.get(name).copied().unwrap_or_else(|| {
        let label: Label = Box::leak(Box::new(&*String::from(name).leak()));
        all.insert(label, label);
        label
    })
}

static ALL: Mutex<Vec<Weak<Recent>>> = Mutex::new(Vec::new());

/// Each launch writes to it, so it shares no cache line with another stream's.
#[derive(Default)]
#[repr(C, align(64))]
pub(crate) struct Recent {
    /// The count and the label of an operation, at its count modulo the length.
    ring: [(AtomicU64, AtomicPtr<&'static str>); KEPT],
    finished: AtomicU64,
}

impl Recent {
    pub(crate) fn new() -> Arc<Self> {
        let (new, mut all) = (
            Arc::default(),
            ALL.lock().unwrap_or_else(PoisonError::into_inner),
        );
        if all.len() == all.capacity() {
            all.retain(|it| it.strong_count() > 0);
            let live = all.len();
            all.reserve(live);
        }
        all.push(Arc::downgrade(&new));
        new
    }

    /// Only for the holder of the stream's submit lock.
    #[inline(always)]
    pub(crate) fn note(&self, count: u64, label: Label) {
        let (its_count, its_label) = &self.ring[count as usize % KEPT];
        its_count.store(count, Relaxed);
        its_label.store(std::ptr::from_ref(label).cast_mut(), Release);
    }

    pub(crate) fn set_finished(&self, count: u64) {
        self.finished.fetch_max(count, Relaxed);
    }

    /// Those that are not known to have finished, oldest first.
    fn unfinished(&self) -> Option<String> {
        let finished = self.finished.load(Relaxed);
        let mut all = Vec::from_iter(self.ring.iter().filter_map(|(count, label)| {
            // SAFETY: it is null or a `Label`.
            let label = unsafe { label.load(Acquire).as_ref() }?;
            Some((count.load(Relaxed), *label)).filter(|(count, _)| *count > finished)
        }));
        all.sort_unstable();
        let is_cut = all.last()?.0 > finished + KEPT as u64;
        let names = all.chunk_by(|a, b| a.1 == b.1).map(|run| {
            let name = match run[0].1 {
                "" => "a graph".into(),
                name => format!("`{name}`"),
            };
            match run.len() {
                1 => name,
                times => format!("{name} {times} times"),
            }
        });
        let names = is_cut.then(|| "...".to_owned()).into_iter().chain(names);
        Some(Vec::from_iter(names).join(", "))
    }
}

/// What a fault's message says of the work that may have caused it.
pub(crate) fn suspects() -> String {
    let all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
    let lists = all.iter().filter_map(|it| it.upgrade()?.unfinished());
    let mut lists = Vec::from_iter(lists.take(MOST_STREAMS + 1));
    if let Some(more) = lists.get_mut(MOST_STREAMS) {
        *more = "...".into();
    }
    match lists.is_empty() {
        true => {
            "No kernel of this library's was unfinished, so look at raw calls and other libraries"
                .into()
        }
        false => format!(
            "Not known to have finished, oldest first: {}",
            lists.join("; on another stream: ")
        ),
    }
}
