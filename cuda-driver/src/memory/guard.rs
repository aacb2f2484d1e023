//! The host's access to pinned memory.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use bytemuck::Pod;

use super::pinned::PinnedBuffer;
use super::place::Region;
use super::view::{OnHost, View, ViewMut};
use crate::error::{Doing, Result};
use crate::order::{Completion, Holder, Loan, Mode};

/// Pinned memory as a `&[T]`. While it lives, launching a graph that writes these bytes is an error.
#[must_use]
pub struct ReadGuard<'a, T> {
    elements: &'a [T],
    _loan: Loan,
}

/// Pinned memory as a `&mut [T]`. While it lives, launching a graph that uses these bytes is an error.
#[must_use]
pub struct WriteGuard<'a, T> {
    elements: &'a mut [T],
    _loan: Loan,
}

fn action(mode: Mode) -> &'static str {
    if mode == Mode::Read {
        "read pinned memory"
    } else {
        "write pinned memory"
    }
}

/// Waits until the host may access `region` in this way, and keeps replays away while the loan lasts.
pub(super) fn lend(region: Region<'_>, mode: Mode, holder: Holder) -> Result<Loan> {
    Loan::to_host(&region.access(mode), holder)
        .and_then(|(loan, uses)| uses.wait().map(|()| loan))
        .doing(action(mode))
}

fn try_lend(region: Region<'_>, mode: Mode) -> Result<Option<Loan>> {
    Loan::to_host(&region.access(mode), Holder::User)
        .and_then(|(loan, uses)| Ok(uses.poll()?.then_some(loan)))
        .doing(action(mode))
}

async fn lend_async(region: Region<'_>, mode: Mode) -> Result<Loan> {
    let (loan, uses) = Loan::to_host(&region.access(mode), Holder::User).doing(action(mode))?;
    Completion::of(region.context(), action(mode), Ok(uses)).await?;
    Ok(loan)
}

/// The first element, or a dangling pointer if there are no bytes.
pub(super) fn first<T>(region: Region<'_>) -> *mut T {
    if region.bytes() == 0 {
        NonNull::dangling().as_ptr()
    } else {
        region.host_pointer().cast()
    }
}

impl<'a, T: Pod> ReadGuard<'a, T> {
    /// # Safety
    /// `region` must be `len` pinned elements that are borrowed for `'a`, and `loan` its loan for reading, waited for.
    unsafe fn new(region: Region<'a>, len: usize, loan: Loan) -> Self {
        Self {
            // SAFETY: earlier writes have finished, the borrow keeps calls from adding any, and the loan keeps replays away.
            elements: unsafe { std::slice::from_raw_parts(first(region), len) },
            _loan: loan,
        }
    }
}

impl<'a, T: Pod> WriteGuard<'a, T> {
    /// # Safety
    /// `region` must be `len` pinned elements that are borrowed mutably for `'a`, and `loan` its loan for writing, waited for.
    unsafe fn new(region: Region<'a>, len: usize, loan: Loan) -> Self {
        Self {
            // SAFETY: earlier work has finished, the borrow keeps calls from adding any, and the loan keeps replays away.
            elements: unsafe { std::slice::from_raw_parts_mut(first(region), len) },
            _loan: loan,
        }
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
                let loan = lend(self.bytes(), $mode, Holder::User)?;
                // SAFETY: the region, the length and the borrow are ours, and the loan has been waited for.
                Ok(unsafe { $guard::new(self.bytes(), self.len(), loan) })
            }

            #[doc = concat!("Like [`", stringify!($blocking), "`](Self::", stringify!($blocking), "), but gives `None` rather than block.")]
            ///
            /// # Errors
            /// After a fault, or if an open capture holds such work.
            pub fn $trying(&$($mutable)? self) -> Result<Option<$guard<'_, T>>> {
                let (region, len) = (self.bytes(), self.len());
                // SAFETY: the region, the length and the borrow are ours, and there is only a loan if nothing is left to wait for.
                Ok(try_lend(region, $mode)?.map(|loan| unsafe { $guard::new(region, len, loan) }))
            }

            #[doc = concat!("[`", stringify!($blocking), "`](Self::", stringify!($blocking), ") as a future.")]
            ///
            /// # Errors
            /// After a fault, or if an open capture holds such work.
            pub async fn $awaiting(&$($mutable)? self) -> Result<$guard<'_, T>> {
                let loan = lend_async(self.bytes(), $mode).await?;
                // SAFETY: the region, the length and the borrow are ours, and the loan has been waited for.
                Ok(unsafe { $guard::new(self.bytes(), self.len(), loan) })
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
        self.elements
    }
}

impl<T> Deref for WriteGuard<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.elements
    }
}

impl<T> DerefMut for WriteGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        self.elements
    }
}

impl<T: fmt::Debug> fmt::Debug for ReadGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.elements.fmt(f)
    }
}

impl<T: fmt::Debug> fmt::Debug for WriteGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.elements.fmt(f)
    }
}
