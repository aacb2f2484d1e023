//! The host's access to pinned memory.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use bytemuck::Pod;

use super::pinned::PinnedBuffer;
use super::view::{OnHost, View, ViewMut};
use crate::alloc::place::Region;
use crate::error::{Doing, Result};
use crate::order::{Completion, Hold, Holder, Mode};
use crate::runtime::spoilt;

/// Pinned memory as a `&[T]`. While it lives, launching a graph that writes these bytes is an error.
#[must_use]
pub struct ReadGuard<'a, T> {
    // Not a reference, which would claim the bytes for all of a function that is given the guard and drops it.
    elements: NonNull<[T]>,
    borrow: PhantomData<&'a [T]>,
    _hold: Hold,
}

/// Pinned memory as a `&mut [T]`. While it lives, launching a graph that uses these bytes is an error.
#[must_use]
pub struct WriteGuard<'a, T>(ReadGuard<'a, T>, PhantomData<&'a mut [T]>);

// SAFETY: it is a `&[T]` and a hold, which any thread may end. Without `T: Sync`, two threads could read such elements.
unsafe impl<T: Sync> Send for ReadGuard<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for ReadGuard<'_, T> {}

fn action(mode: Mode) -> &'static str {
    if mode == Mode::Read {
        "read pinned memory"
    } else {
        "write pinned memory"
    }
}

/// Waits until the host may access `region` in this way, and keeps replays away while the hold lasts.
pub(crate) fn wait_for_host_access(region: Region<'_>, mode: Mode, holder: Holder) -> Result<Hold> {
    Hold::for_host(&[region.access(mode)], holder)
        .and_then(|(hold, uses)| uses.wait().map(|()| hold))
        .and_then(|hold| spoilt::check(region.context().id()).map(|()| hold))
        .doing(action(mode))
}

fn try_host_access(region: Region<'_>, mode: Mode) -> Result<Option<Hold>> {
    Hold::for_host(&[region.access(mode)], Holder::User)
        .and_then(|(hold, uses)| Ok(uses.poll()?.then_some(hold)))
        .and_then(|hold| spoilt::check(region.context().id()).map(|()| hold))
        .doing(action(mode))
}

async fn await_host_access(region: Region<'_>, mode: Mode) -> Result<Hold> {
    let (hold, uses) = Hold::for_host(&[region.access(mode)], Holder::User).doing(action(mode))?;
    Completion::of(region.context(), action(mode), Ok(uses)).await?;
    Ok(hold)
}

/// The first element, or a dangling pointer if there are no bytes.
pub(crate) fn first<T>(region: Region<'_>) -> *mut T {
    if region.bytes() == 0 {
        NonNull::dangling().as_ptr()
    } else {
        region.host_pointer().cast()
    }
}

impl<'a, T: Pod> ReadGuard<'a, T> {
    /// # Safety
    /// `region` must be `len` pinned elements that are borrowed for `'a`, and `hold` its hold, waited for.
    unsafe fn new(region: Region<'a>, len: usize, hold: Hold) -> Self {
        let first = NonNull::new(first(region)).unwrap_or(NonNull::dangling());
        Self {
            elements: NonNull::slice_from_raw_parts(first, len),
            borrow: PhantomData,
            _hold: hold,
        }
    }
}

impl<'a, T: Pod> WriteGuard<'a, T> {
    /// # Safety
    /// As for [`ReadGuard::new`], with the borrow and the hold for writing.
    unsafe fn new(region: Region<'a>, len: usize, hold: Hold) -> Self {
        // SAFETY: passed on from the caller.
        Self(unsafe { ReadGuard::new(region, len, hold) }, PhantomData)
    }
}

macro_rules! guards {
    ($guard:ident, $mode:expr, [$($mutable:tt)?], $what:literal, $blocking:ident, $trying:ident, $awaiting:ident, for $($type:ty),*) => {
        guards!(@each $guard, $mode, [$($mutable)?], $what, $blocking, $trying, $awaiting, $($type,)*);
    };
    (@each $guard:ident, $mode:expr, $mutable:tt, $what:literal, $blocking:ident, $trying:ident, $awaiting:ident,) => {};
    (@each $guard:ident, $mode:expr, [$($mutable:tt)?], $what:literal, $blocking:ident, $trying:ident, $awaiting:ident, $type:ty, $($rest:ty,)*) => {
        impl<T: Pod> $type {
            #[doc = concat!("Blocks until the queued ", $what, " these bytes has finished, and gives the elements.")]
            ///
            /// # Errors
            /// After a fault, or if an open capture holds such work.
            pub fn $blocking(&$($mutable)? self) -> Result<$guard<'_, T>> {
                let hold = wait_for_host_access(self.bytes(), $mode, Holder::User)?;
                // SAFETY: the region, the length and the borrow are ours, and the hold has been waited for.
                Ok(unsafe { $guard::new(self.bytes(), self.len(), hold) })
            }

            #[doc = concat!("Like [`", stringify!($blocking), "`](Self::", stringify!($blocking), "), but gives `None` rather than block.")]
            ///
            /// # Errors
            /// After a fault, or if an open capture holds such work.
            pub fn $trying(&$($mutable)? self) -> Result<Option<$guard<'_, T>>> {
                let (region, len) = (self.bytes(), self.len());
                // SAFETY: the region, the length and the borrow are ours, and there is only a hold if nothing is left to wait for.
                Ok(try_host_access(region, $mode)?.map(|hold| unsafe { $guard::new(region, len, hold) }))
            }

            #[doc = concat!("[`", stringify!($blocking), "`](Self::", stringify!($blocking), ") as a future.")]
            ///
            /// # Errors
            /// After a fault, or if an open capture holds such work.
            pub async fn $awaiting(&$($mutable)? self) -> Result<$guard<'_, T>> {
                let hold = await_host_access(self.bytes(), $mode).await?;
                // SAFETY: the region, the length and the borrow are ours, and the hold has been waited for.
                Ok(unsafe { $guard::new(self.bytes(), self.len(), hold) })
            }
        }
        guards!(@each $guard, $mode, [$($mutable)?], $what, $blocking, $trying, $awaiting, $($rest,)*);
    };
}
guards!(ReadGuard, Mode::Read, [], "work that writes", read, try_read, read_async, for PinnedBuffer<T>, View<'_, T, OnHost>, ViewMut<'_, T, OnHost>);
guards!(WriteGuard, Mode::Write, [mut], "work that uses", write, try_write, write_async, for PinnedBuffer<T>, ViewMut<'_, T, OnHost>);

impl<T> Deref for ReadGuard<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: earlier writes have finished, the borrow keeps calls from adding any, and the hold keeps replays away.
        unsafe { self.elements.as_ref() }
    }
}

impl<T> Deref for WriteGuard<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for WriteGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: earlier work has finished, the borrow keeps calls from adding any, and the hold keeps replays away.
        unsafe { self.0.elements.as_mut() }
    }
}

impl<T: fmt::Debug> fmt::Debug for ReadGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: fmt::Debug> fmt::Debug for WriteGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
