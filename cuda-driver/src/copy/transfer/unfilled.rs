//! The part of a download's target that no piece has been copied to yet.
//!
//! The system takes longer to clear the pages of a new allocation than we take to fill them. Left to the copy, several
//! threads would fault on each huge page at once, and each would clear one. So each huge page has one helper, which
//! faults it in a little ahead. While that goes on, the same helper fills it, so that clearing and copying overlap and
//! neither waits for the other's threads. Once all pages are there, pieces are shared out as for any other target.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;

use smallvec::SmallVec;

use super::copy_threads::CopyJob;
use super::host::{self, HUGE_PAGE};
use super::plan::Plan;

/// How many pages each helper is ahead of the copy. With fewer it falls idle, and with more they leave the caches.
const PAGES_AHEAD: usize = 2;

/// The copy of one piece, which can touch three huge pages.
pub(super) type CopyJobs = SmallVec<[CopyJob; 3]>;

/// It holds addresses and no slice, since helpers are at work on some of the bytes.
pub(super) struct Unfilled<'a> {
    plan: &'a Plan,
    bytes: Range<usize>,
    /// The huge pages that nobody has been asked to fault in.
    untouched: Range<usize>,
    /// The address of each that somebody has, in order. Dropping its job waits for them.
    faulting: VecDeque<(usize, CopyJob)>,
    target: PhantomData<&'a mut [MaybeUninit<u8>]>,
}

impl<'a> Unfilled<'a> {
    /// The bytes of a new target are lost.
    ///
    /// # Safety
    /// The result must not be forgotten.
    pub(super) unsafe fn new(plan: &'a Plan, target: &'a mut [MaybeUninit<u8>]) -> Self {
        let untouched = (plan.fault_in).map_or(0..0, |_| host::ask_for_huge_pages(target));
        let start = target.as_mut_ptr().expose_provenance();
        let mut unfilled = Self {
            plan,
            bytes: start..start + target.len(),
            untouched,
            faulting: VecDeque::new(),
            target: PhantomData,
        };
        unfilled.fault_in_ahead();
        unfilled
    }

    /// Whether any page is yet to be faulted in.
    pub(super) fn lacks_pages(&self) -> bool {
        !self.untouched.is_empty() || self.faulting.iter().any(|(_, job)| !job.is_done())
    }

    /// Waits for one page and starts on another, for a caller that has nothing to copy yet.
    pub(super) fn fault_in_one(&mut self) {
        self.faulting.pop_front();
        self.fault_in_before(self.untouched.start + 1);
    }

    /// Starts copying `source` to the front. It is done when the result has been dropped.
    ///
    /// # Safety
    /// Until then `source` and the target must stay valid, and nothing may write to `source`.
    pub(super) unsafe fn start_copy(&mut self, mut source: &[u8]) -> CopyJobs {
        // With smaller pieces, few pages would be filled at a time.
        let is_by_page = self.plan.piece >= HUGE_PAGE && self.lacks_pages();
        let mut jobs = CopyJobs::new();
        while !source.is_empty() {
            let start = self.bytes.start;
            let (len, helpers) = match is_by_page {
                true => (HUGE_PAGE - start % HUGE_PAGE, self.helper_for(start)),
                false => (source.len(), 0..self.plan.helpers),
            };
            let part;
            (part, source) = source.split_at(len.min(source.len()));
            let (target, uncached) = (self.take(part.len()), self.plan.uncached && !is_by_page);
            // SAFETY: the caller keeps both, and `take` gives these bytes to nobody else.
            jobs.extend(unsafe { host::start_copy(helpers, uncached, part, target) });
            self.fault_in_ahead();
        }
        jobs
    }

    /// All that is left, once its pages are there.
    pub(super) fn into_rest(mut self) -> &'a mut [MaybeUninit<u8>] {
        self.take(self.bytes.len())
    }

    /// The next `len` bytes, once their pages are there.
    fn take(&mut self, len: usize) -> &'a mut [MaybeUninit<u8>] {
        assert!(len <= self.bytes.len());
        let front = self.bytes.start..self.bytes.start + len;
        self.bytes.start = front.end;
        self.fault_in_before(front.end);
        let due = (self.faulting).partition_point(|(page, _)| *page < front.end);
        self.faulting.drain(..due);
        // SAFETY: they are in the target, they are handed out once, and the jobs on their pages have ended.
        unsafe { host::part(front.start, 0..len) }
    }

    /// The one helper of the page at `address`, or none if the caller works alone.
    fn helper_for(&self, address: usize) -> Range<usize> {
        let helper = (address / HUGE_PAGE).checked_rem(self.plan.fault_in.unwrap_or(0));
        helper.map_or(0..0, |helper| helper..helper + 1)
    }

    fn fault_in_ahead(&mut self) {
        let pages = PAGES_AHEAD * self.plan.fault_in.unwrap_or(0);
        self.fault_in_before((self.bytes.start / HUGE_PAGE + pages) * HUGE_PAGE);
    }

    /// Starts on the pages that begin before `address`.
    fn fault_in_before(&mut self, address: usize) {
        while self.untouched.start < address.min(self.untouched.end) {
            let page = self.untouched.start;
            self.untouched.start += HUGE_PAGE;
            // SAFETY: the page is in the target, and `take` hands out none of it before this job has ended.
            let work = move |whole| host::populate(unsafe { host::part(page, whole) });
            let job = CopyJob::start(self.helper_for(page), HUGE_PAGE, HUGE_PAGE, work);
            self.faulting.push_back((page, job));
        }
    }
}

/// This also keeps the target borrowed for as long as a helper may be at work on it.
impl Drop for Unfilled<'_> {
    fn drop(&mut self) {
        self.faulting.drain(..).for_each(|(_, job)| job.cancel());
    }
}
