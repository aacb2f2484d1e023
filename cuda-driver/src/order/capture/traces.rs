//! The traces of all captures in one resource.

use std::collections::BTreeMap;

use super::trace::Trace;

/// A host may keep thousands of graphs that use one buffer. Their traces refuse nothing, so they are kept apart from
/// the few that every access has to look at.
#[derive(Default)]
pub(in crate::order) struct Traces {
    binding: Vec<Trace>,
    /// By the id of the capture.
    others: BTreeMap<u64, Trace>,
}

impl Traces {
    /// Those that [refuse conflicting work](Trace::is_binding).
    pub(in crate::order) fn binding(&self) -> &[Trace] {
        &self.binding
    }

    pub(in crate::order) fn iter(&self) -> impl Iterator<Item = &Trace> {
        self.binding.iter().chain(self.others.values())
    }

    pub(in crate::order) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Trace> {
        self.binding.iter_mut().chain(self.others.values_mut())
    }

    pub(in crate::order) fn is_empty(&self) -> bool {
        self.binding.is_empty() && self.others.is_empty()
    }

    /// That of the capture with this id.
    pub(super) fn of(&mut self, capture: u64) -> Option<&mut Trace> {
        let binding = self.binding.iter_mut().find(|it| it.capture == capture);
        binding.or_else(|| self.others.get_mut(&capture))
    }

    pub(super) fn insert(&mut self, trace: Trace) {
        match trace.is_binding {
            true => self.binding.push(trace),
            false => drop(self.others.insert(trace.capture, trace)),
        }
    }

    pub(super) fn remove(&mut self, capture: u64) -> Option<Trace> {
        match self.binding.iter().position(|it| it.capture == capture) {
            Some(index) => Some(self.binding.swap_remove(index)),
            None => self.others.remove(&capture),
        }
    }
}
