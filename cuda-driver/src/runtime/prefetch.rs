//! Asking the CPU for memory before it is needed. Any address will do, since this reads nothing and cannot fault.

use std::ops::Range;

/// About how many bytes the driver keeps behind a stream's or an event's handle.
const DRIVER_OBJECT: usize = 512;

/// Has the CPU begin to load these addresses into its caches.
#[cfg(target_arch = "x86_64")]
#[inline]
pub(crate) fn prefetch(addresses: Range<usize>) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

    const LINE: usize = 64;
    for line in (addresses.start / LINE * LINE..addresses.end).step_by(LINE) {
        // SAFETY: every x86-64 CPU has SSE, and a prefetch may name any address.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(line)) };
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn prefetch(_: Range<usize>) {}

/// The same, for a handle that the driver is about to be given.
#[inline]
pub(crate) fn prefetch_handle<T>(handle: *mut T) {
    prefetch(handle.addr()..handle.addr().saturating_add(DRIVER_OBJECT));
}
