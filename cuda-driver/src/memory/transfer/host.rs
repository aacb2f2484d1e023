//! The CPU's part of a transfer: copying bytes and faulting pages in, on several threads.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::crew;
use super::plan::Plan;
use crate::memory::copy::as_uninit;

/// What a thread copies at a time. The threads finish within one block of each other.
const BLOCK: usize = 64 << 10;

const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;

/// Copies `source` to `target`, which has the same size.
pub(super) fn copy(plan: &Plan, source: &[u8], target: &mut [MaybeUninit<u8>]) {
    assert_eq!(source.len(), target.len());
    for_each_block(plan.helpers, target, BLOCK, |offset, block| {
        let source = &source[offset..][..block.len()];
        match plan.uncached {
            #[cfg(target_arch = "x86_64")]
            true => copy_uncached(source, block),
            _ => block.copy_from_slice(as_uninit(source)),
        }
    });
}

/// If the plan says so, has the system map the pages of `target`, as huge ones where it can. Its bytes are lost.
///
/// Left to the copy, several threads would fault on each huge page at once, and each would clear one.
pub(super) fn fault_in(plan: &Plan, target: &mut [MaybeUninit<u8>]) {
    if !plan.fault_in {
        return;
    }
    let head = target.as_ptr().align_offset(HUGE_PAGE).min(target.len());
    let whole = (target.len() - head) / HUGE_PAGE * HUGE_PAGE;
    let pages = &mut target[head..][..whole];
    advise(pages, Advice::HugePages);
    for_each_block(plan.helpers, pages, HUGE_PAGE, |_, block| {
        if !advise(block, Advice::PopulateForWriting) {
            for byte in block.iter_mut().step_by(PAGE) {
                // SAFETY: a reference is valid for a write.
                unsafe { std::ptr::write_volatile(byte, MaybeUninit::new(0)) };
            }
        }
    });
}

/// Calls `visit` once with each block of `target` and its offset, on this thread and up to `helpers` others.
fn for_each_block(
    helpers: usize,
    target: &mut [MaybeUninit<u8>],
    block: usize,
    visit: impl Fn(usize, &mut [MaybeUninit<u8>]) + Sync,
) {
    let len = target.len();
    let helpers = helpers.min(len.div_ceil(block).saturating_sub(1));
    let (start, next) = (target.as_mut_ptr().expose_provenance(), AtomicUsize::new(0));
    crew::run(helpers, &|| {
        while let offset = next.fetch_add(block, Relaxed)
            && offset < len
        {
            let first = std::ptr::with_exposed_provenance_mut(start + offset);
            // SAFETY: the block is within `target`, which we have borrowed, and the counter gives each offset once.
            visit(offset, unsafe {
                std::slice::from_raw_parts_mut(first, block.min(len - offset))
            });
        }
    });
}

/// Copies with stores that neither read the target first nor leave it in the cache.
#[cfg(target_arch = "x86_64")]
fn copy_uncached(source: &[u8], target: &mut [MaybeUninit<u8>]) {
    use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};

    #[repr(align(64))]
    struct Line([__m128i; 4]);

    // SAFETY: any bytes are a `MaybeUninit`.
    let (head, lines, tail) = unsafe { target.align_to_mut::<MaybeUninit<Line>>() };
    let (before, rest) = source.split_at(head.len());
    let (middle, after) = rest.split_at(size_of_val(lines));
    head.copy_from_slice(as_uninit(before));
    tail.copy_from_slice(as_uninit(after));
    // SAFETY: every x86-64 CPU has SSE2, `middle` is as long as `lines`, each store is aligned and within its line,
    // and the fence comes before anything else touches the lines.
    unsafe {
        for (index, line) in lines.iter_mut().enumerate() {
            let Line([a, b, c, d]) = middle.as_ptr().cast::<Line>().add(index).read_unaligned();
            let to = line.as_mut_ptr().cast::<__m128i>();
            _mm_stream_si128(to, a);
            _mm_stream_si128(to.add(1), b);
            _mm_stream_si128(to.add(2), c);
            _mm_stream_si128(to.add(3), d);
        }
        _mm_sfence();
    }
}

/// Linux's numbers for them.
#[derive(Clone, Copy)]
enum Advice {
    HugePages = 14,
    PopulateForWriting = 23,
}

/// Returns whether the system took the advice.
#[cfg(target_os = "linux")]
fn advise(pages: &mut [MaybeUninit<u8>], advice: Advice) -> bool {
    use std::ffi::{c_int, c_void};

    unsafe extern "C" {
        fn madvise(start: *mut c_void, bytes: usize, advice: c_int) -> c_int;
    }
    // SAFETY: the pages are ours, and neither advice changes what they hold.
    unsafe { madvise(pages.as_mut_ptr().cast(), pages.len(), advice as c_int) == 0 }
}

#[cfg(not(target_os = "linux"))]
fn advise(_: &mut [MaybeUninit<u8>], _: Advice) -> bool {
    false
}
