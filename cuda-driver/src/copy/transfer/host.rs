//! The CPU's part of a transfer: copying bytes and faulting pages in, on several threads.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::copy_threads::CopyJob;
use super::plan::Plan;

/// What a thread copies at a time. The threads finish within one block of each other.
const BLOCK: usize = 32 << 10;

/// What a poll copies at a time into new pages, which takes some 0.1 ms.
pub(super) const TURN: usize = 128 << 10;

const PAGE: usize = 4 << 10;
pub(super) const HUGE_PAGE: usize = 2 << 20;

/// Starts copying `source` to `target`, which has the same size. It is done when the result has been dropped.
///
/// # Safety
/// Until then both must stay valid, nothing may write to `source`, and nothing else may touch `target`.
pub(super) unsafe fn start_copy(
    helpers: Range<usize>,
    uncached: bool,
    source: &[u8],
    target: &mut [MaybeUninit<u8>],
) -> Option<CopyJob> {
    assert_eq!(source.len(), target.len());
    if helpers.is_empty() {
        copy(source, target, uncached);
        return None;
    }
    let (from, to) = (
        source.as_ptr().expose_provenance(),
        target.as_mut_ptr().expose_provenance(),
    );
    Some(CopyJob::start(helpers, source.len(), BLOCK, move |block| {
        let first = std::ptr::with_exposed_provenance(from + block.start);
        // SAFETY: the block is within both slices and is ours alone, and the caller keeps them until the job ends.
        let (source, target) = unsafe {
            (
                std::slice::from_raw_parts(first, block.len()),
                part(to, block),
            )
        };
        copy(source, target, uncached);
    }))
}

/// Has the system map these pages. Their bytes are lost.
pub(super) fn populate(pages: &mut [MaybeUninit<u8>]) {
    if !advise(pages, Advice::PopulateForWriting) {
        for byte in pages.iter_mut().step_by(PAGE) {
            // SAFETY: a reference is valid for a write.
            unsafe { std::ptr::write_volatile(byte, MaybeUninit::new(0)) };
        }
    }
}

/// Like [`start_copy`], to a new allocation. The calling thread takes no part unless it is alone.
///
/// # Safety
/// As for [`start_copy`].
pub(super) unsafe fn start_copy_to_fresh(
    plan: Option<&Plan>,
    source: &[u8],
    target: &mut [MaybeUninit<u8>],
) -> CopyJob {
    assert_eq!(source.len(), target.len());
    let (helpers, uncached) = plan.map_or((0, false), |plan| (plan.helpers, plan.uncached));
    let huge = plan.and_then(|plan| plan.fault_in);
    let huge = huge.filter(|&helpers| helpers > 0);
    let block = huge.map_or(TURN, |_| HUGE_PAGE);
    let (from, to) = (
        source.as_ptr().expose_provenance(),
        target.as_mut_ptr().expose_provenance(),
    );
    // The job counts from the boundary before the target, so that no two threads share a huge page.
    let skew = to % block;
    if huge.is_some() {
        ask_for_huge_pages(target);
    }
    let work = move |range: Range<usize>| {
        let range = range.start.saturating_sub(skew)..range.end - skew;
        let first = std::ptr::with_exposed_provenance(from + range.start);
        // SAFETY: the range is within both slices and is ours alone, and the caller keeps them until the job ends.
        let (source, target) = unsafe {
            (
                std::slice::from_raw_parts(first, range.len()),
                part(to, range),
            )
        };
        if target.len() == HUGE_PAGE {
            populate(target);
        }
        copy(source, target, uncached);
    };
    CopyJob::start(0..huge.unwrap_or(helpers), skew + source.len(), block, work)
}

/// Returns the addresses of the huge pages that lie whole within `bytes`. The system may use small ones all the same.
pub(super) fn ask_for_huge_pages(bytes: &mut [MaybeUninit<u8>]) -> Range<usize> {
    let head = bytes.as_ptr().align_offset(HUGE_PAGE).min(bytes.len());
    let whole = (bytes.len() - head) / HUGE_PAGE * HUGE_PAGE;
    let pages = &mut bytes[head..][..whole];
    advise(pages, Advice::HugePages);
    pages.as_ptr().addr()..pages.as_ptr().addr() + whole
}

/// # Safety
/// The range must be within a slice whose address `start` has been exposed, and nothing else may touch it for `'a`.
pub(super) unsafe fn part<'a>(start: usize, range: Range<usize>) -> &'a mut [MaybeUninit<u8>] {
    let first = std::ptr::with_exposed_provenance_mut(start + range.start);
    // SAFETY: passed on from the caller.
    unsafe { std::slice::from_raw_parts_mut(first, range.len()) }
}

fn copy(source: &[u8], target: &mut [MaybeUninit<u8>], uncached: bool) {
    match uncached {
        #[cfg(target_arch = "x86_64")]
        true => copy_uncached(source, target),
        _ => target.copy_from_slice(as_uninit(source)),
    }
}

/// Copies with stores that neither read the target first nor leave it in the cache.
///
/// One core's rate is set by how many reads it has under way, so it reads in several places, and ahead.
#[cfg(target_arch = "x86_64")]
fn copy_uncached(source: &[u8], target: &mut [MaybeUninit<u8>]) {
    use std::arch::x86_64::{__m128i, _MM_HINT_T1, _mm_prefetch, _mm_sfence, _mm_stream_si128};

    type Line = [__m128i; 4];
    const PLACES: usize = 4;
    const LINES_AHEAD: usize = 8;

    let head = target
        .as_ptr()
        .align_offset(size_of::<Line>())
        .min(target.len());
    let lines_each = (target.len() - head) / size_of::<Line>() / PLACES;
    let tail = head + PLACES * lines_each * size_of::<Line>();
    target[..head].copy_from_slice(as_uninit(&source[..head]));
    target[tail..].copy_from_slice(as_uninit(&source[tail..]));
    let from = source[head..tail].as_ptr().cast::<Line>();
    let to = target[head..tail].as_mut_ptr().cast::<Line>();
    // SAFETY: every x86-64 CPU has SSE2, each line is within `head..tail` of both slices and is aligned in the target,
    // a prefetch may name any address, and the fence comes before anything else touches the target.
    unsafe {
        for step in 0..lines_each {
            for place in 0..PLACES {
                let line = place * lines_each + step;
                _mm_prefetch::<_MM_HINT_T1>(from.wrapping_add(line + LINES_AHEAD).cast());
                let ([a, b, c, d], to) = (
                    from.add(line).read_unaligned(),
                    to.add(line).cast::<__m128i>(),
                );
                _mm_stream_si128(to, a);
                _mm_stream_si128(to.add(1), b);
                _mm_stream_si128(to.add(2), c);
                _mm_stream_si128(to.add(3), d);
            }
        }
        _mm_sfence();
    }
}

pub(crate) fn as_uninit(bytes: &[u8]) -> &[MaybeUninit<u8>] {
    // SAFETY: the layouts are the same, and nothing can be written through a shared slice.
    unsafe { &*(std::ptr::from_ref(bytes) as *const [MaybeUninit<u8>]) }
}

#[derive(Clone, Copy)]
enum Advice {
    HugePages,
    PopulateForWriting,
}

/// Returns whether the system took the advice.
#[cfg(target_os = "linux")]
fn advise(pages: &mut [MaybeUninit<u8>], advice: Advice) -> bool {
    let advice = match advice {
        Advice::HugePages => libc::MADV_HUGEPAGE,
        Advice::PopulateForWriting => libc::MADV_POPULATE_WRITE,
    };
    // SAFETY: the pages are ours, and neither advice changes what they hold.
    unsafe { libc::madvise(pages.as_mut_ptr().cast(), pages.len(), advice) == 0 }
}

#[cfg(not(target_os = "linux"))]
fn advise(_: &mut [MaybeUninit<u8>], _: Advice) -> bool {
    false
}
