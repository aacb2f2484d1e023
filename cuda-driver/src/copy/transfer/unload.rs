//! Moving a finished download from pinned memory into its `Vec`, without holding up the executor.

use std::task::Waker;

use super::copy_threads::CopyJob;
use super::host::{self, TURN, as_uninit};
use super::plan::Plan;
use crate::alloc::place::Place;
use crate::alloc::staging::Slabs;
use crate::runtime::process;

/// Owns both ends of the copy, so that it may be dropped or forgotten at any time.
pub(crate) struct Unloading<T> {
    job: Option<CopyJob>,
    elements: Vec<T>,
    len: usize,
    _source: Place,
}

// SAFETY: the vector is empty until the call that hands it out, so no `T` is ever sent or shared through this.
unsafe impl<T> Send for Unloading<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Unloading<T> {}
impl<T> Unpin for Unloading<T> {}

impl<T> Unloading<T> {
    /// # Safety
    /// `source` must be pinned memory that holds `len` values of `T`, which nothing changes any more.
    /// `elements` must be empty, with room for them.
    pub(crate) unsafe fn start(source: Place, mut elements: Vec<T>, len: usize) -> Self {
        let (region, mut job) = (source.region(len * size_of::<T>()), None);
        if region.bytes() > 0 {
            // SAFETY: both have this size. We keep them where they are, untouched, until the job has ended.
            unsafe {
                let from = std::slice::from_raw_parts(region.host_pointer(), region.bytes());
                let to = std::slice::from_raw_parts_mut(elements.as_mut_ptr().cast(), from.len());
                if from.len() <= TURN {
                    to.copy_from_slice(as_uninit(from));
                } else {
                    let options = Slabs::of(region.context()).options();
                    let plan = Plan::download(from.len(), true, options);
                    job = Some(host::start_copy_to_fresh(plan.as_ref(), from, to));
                }
            }
        }
        Self {
            job,
            elements,
            len,
            _source: source,
        }
    }

    /// The elements, once. Until then it sees to it that `waker` is woken.
    pub(crate) fn poll(&mut self, waker: &Waker) -> Option<Vec<T>> {
        if self.job.as_ref().is_some_and(|job| !job.poll(waker)) {
            return None;
        }
        self.job = None;
        // SAFETY: every byte has been copied.
        unsafe { self.elements.set_len(std::mem::take(&mut self.len)) };
        Some(std::mem::take(&mut self.elements))
    }
}

impl<T> Drop for Unloading<T> {
    fn drop(&mut self) {
        match self.job.take() {
            Some(job) if process::is_running() => job.cancel(),
            // After `fork` there is no helper to wait for, and during exit one may still be writing.
            Some(job) => std::mem::forget((job, std::mem::take(&mut self.elements))),
            None => {}
        }
    }
}
