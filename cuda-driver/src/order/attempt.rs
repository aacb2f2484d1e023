//! What a replay does about its [leases](super::lease) once nothing is in its way.

use std::ops::Range;
use std::sync::Arc;

use super::lease::{Due, Indices, Lessee};
use super::resource::Resource;
use super::timeline::Timeline;

/// One try at a replay.
pub(super) struct Attempt<'a> {
    /// Of each of the graph's accesses, in order of address.
    pub(super) resources: &'a [Arc<Resource>],
    pub(super) lessee: &'a Arc<Lessee>,
    pub(super) due: Due,
}

impl Attempt<'_> {
    /// Makes the timeline's next operation the graph's latest replay, and returns the accesses to [`lease`](Self::lease).
    /// `None` if more have become due. The caller holds the submit lock and the gates.
    pub(super) fn begin(&self, timeline: &Arc<Timeline>) -> Option<Indices> {
        (self.lessee).begin_replay(&self.due, timeline, timeline.count() + 1)
    }

    /// Seeks leases for these accesses, which have been noted. The caller still holds their gates.
    pub(super) fn lease(&self, timeline: &Timeline, accesses: &[usize]) {
        for &index in accesses {
            let resource = &self.resources[index];
            let mut state = resource.lock_and_flush(self.lessee.span(index));
            if resource.can_skip_checks(&state, timeline) {
                (state.leases).grant(self.lessee, index, || self.accesses_to(resource));
            }
        }
    }

    fn accesses_to(&self, resource: &Arc<Resource>) -> Range<usize> {
        let (all, address) = (self.resources, Arc::as_ptr(resource));
        all.partition_point(|it| Arc::as_ptr(it) < address)
            ..all.partition_point(|it| Arc::as_ptr(it) <= address)
    }
}
