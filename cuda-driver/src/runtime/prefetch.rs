//! Asking the CPU for memory before it is needed.

/// Has the CPU begin to load `value` into its caches.
#[cfg(target_arch = "x86_64")]
#[inline]
pub(crate) fn prefetch<T: ?Sized>(value: &T) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

    const LINE: usize = 64;
    let start = std::ptr::from_ref(value).addr();
    for line in (start / LINE * LINE..start + size_of_val(value)).step_by(LINE) {
        // SAFETY: every x86-64 CPU has SSE, and a prefetch may name any address.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(line)) };
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn prefetch<T: ?Sized>(_: &T) {}
