//! The sealed traits by which operations take any buffer, view or host slice.

use std::sync::Arc;

use bytemuck::Pod;

use super::device::DeviceBuffer;
use super::growable::GrowableBuffer;
use super::pinned::PinnedBuffer;
use super::view::{OnHost, View, ViewMut};
use crate::alloc::place::Region;

/// One end of a copy.
#[expect(
    missing_debug_implementations,
    reason = "not nameable outside the crate"
)]
pub enum Endpoint<'a, S> {
    /// On a device, or pinned.
    Buffer(Region<'a>),
    Slice(S),
}

impl<'a, S> Endpoint<'a, S> {
    pub(crate) fn on_device(&self) -> Option<Region<'a>> {
        match self {
            Self::Buffer(region) if !region.is_on_host() => Some(*region),
            _ => None,
        }
    }
}

/// Keeps the traits' hidden methods from being called, or written, outside the crate.
#[derive(Debug)]
pub struct Sealed;

/// What can be copied from: device and pinned buffers, their views, and slices, arrays and `Vec`s. Sealed.
pub trait CopySource<T> {
    /// The memory, and its number of elements.
    #[doc(hidden)]
    fn source(&self, _: Sealed) -> (Endpoint<'_, &[u8]>, usize);
}

/// What can be copied to: device and pinned buffers, their mutable views, and slices, arrays and `Vec`s. Sealed.
pub trait CopyTarget<T>: CopySource<T> {
    #[doc(hidden)]
    fn target(&mut self, _: Sealed) -> Endpoint<'_, &mut [u8]>;
}

/// Device memory that operations can read: a [`DeviceBuffer`], a [`GrowableBuffer`] or a view, also behind a reference, `Box` or `Arc`. Sealed.
pub trait AsView<T>: CopySource<T> {
    /// The whole as a view.
    fn as_view(&self) -> View<'_, T>;

    /// The number of elements.
    fn len(&self) -> usize;

    /// Whether there are no elements.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[doc(hidden)]
    fn region(&self, _: Sealed) -> Region<'_>;
}

/// Device memory that operations can write: a [`DeviceBuffer`], a [`GrowableBuffer`] or a [`ViewMut`], also behind `&mut` or `Box`. Sealed.
pub trait AsViewMut<T>: AsView<T> + CopyTarget<T> {
    /// The whole as a mutable view.
    fn as_view_mut(&mut self) -> ViewMut<'_, T>;
}

/// Pinned memory that a [declared function](crate::functions) can read: a [`PinnedBuffer`] or a view of one. Sealed.
pub trait AsPinned<T>: CopySource<T> {
    /// The memory, and its number of elements.
    #[doc(hidden)]
    fn pinned_region(&self, _: Sealed) -> (Region<'_>, usize);
}

/// Pinned memory that a declared function can write. Sealed.
pub trait AsPinnedMut<T>: AsPinned<T> + CopyTarget<T> {}

macro_rules! pinned {
    ($($type:ty),*) => {$(
        impl<T: Pod> AsPinned<T> for $type {
            #[inline]
            fn pinned_region(&self, _: Sealed) -> (Region<'_>, usize) {
                (self.bytes(), Self::len(self))
            }
        }
    )*};
}
pinned!(PinnedBuffer<T>, View<'_, T, OnHost>, ViewMut<'_, T, OnHost>);

impl<T: Pod> AsPinnedMut<T> for PinnedBuffer<T> {}
impl<T: Pod> AsPinnedMut<T> for ViewMut<'_, T, OnHost> {}

macro_rules! sources {
    ($($type:ty),*) => {$(
        impl<T: Pod> CopySource<T> for $type {
            #[inline]
            fn source(&self, _: Sealed) -> (Endpoint<'_, &[u8]>, usize) {
                (Endpoint::Buffer(self.bytes()), Self::len(self))
            }
        }
    )*};
}
sources!(
    DeviceBuffer<T>,
    GrowableBuffer<T>,
    View<'_, T>,
    ViewMut<'_, T>
);
sources!(PinnedBuffer<T>, View<'_, T, OnHost>, ViewMut<'_, T, OnHost>);

macro_rules! targets {
    ($($type:ty),*) => {$(
        impl<T: Pod> CopyTarget<T> for $type {
            #[inline]
            fn target(&mut self, _: Sealed) -> Endpoint<'_, &mut [u8]> {
                Endpoint::Buffer(Self::bytes(self))
            }
        }
    )*};
}
targets!(DeviceBuffer<T>, GrowableBuffer<T>, ViewMut<'_, T>);
targets!(PinnedBuffer<T>, ViewMut<'_, T, OnHost>);

macro_rules! views {
    ($($type:ty),*) => {$(
        impl<T: Pod> AsView<T> for $type {
            #[inline]
            fn as_view(&self) -> View<'_, T> {
                Self::as_view(self)
            }

            #[inline]
            fn len(&self) -> usize {
                Self::len(self)
            }

            #[inline]
            fn region(&self, _: Sealed) -> Region<'_> {
                self.bytes()
            }
        }
    )*};
}
views!(
    DeviceBuffer<T>,
    GrowableBuffer<T>,
    View<'_, T>,
    ViewMut<'_, T>
);

macro_rules! mutable_views {
    ($($type:ty),*) => {$(
        impl<T: Pod> AsViewMut<T> for $type {
            fn as_view_mut(&mut self) -> ViewMut<'_, T> {
                Self::as_view_mut(self)
            }
        }
    )*};
}
mutable_views!(DeviceBuffer<T>, GrowableBuffer<T>, ViewMut<'_, T>);

macro_rules! slices {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<T: Pod, $($generics)*> CopySource<T> for $type {
            #[inline]
            fn source(&self, _: Sealed) -> (Endpoint<'_, &[u8]>, usize) {
                let bytes = if size_of::<T>() == 0 { &[] } else { bytemuck::cast_slice(&self[..]) };
                (Endpoint::Slice(bytes), self[..].len())
            }
        }

        impl<T: Pod, $($generics)*> CopyTarget<T> for $type {
            #[inline]
            fn target(&mut self, _: Sealed) -> Endpoint<'_, &mut [u8]> {
                Endpoint::Slice(if size_of::<T>() == 0 { &mut [] } else { bytemuck::cast_slice_mut(&mut self[..]) })
            }
        }
    )*};
}
slices!([] [T], [] Vec<T>, [const N: usize] [T; N]);

macro_rules! shared_pointers {
    ($($type:ty),*) => {$(
        impl<T, B: CopySource<T> + ?Sized> CopySource<T> for $type {
            #[inline]
            fn source(&self, seal: Sealed) -> (Endpoint<'_, &[u8]>, usize) {
                B::source(self, seal)
            }
        }

        impl<T, B: AsView<T> + ?Sized> AsView<T> for $type {
            #[inline]
            fn as_view(&self) -> View<'_, T> {
                B::as_view(self)
            }

            #[inline]
            fn len(&self) -> usize {
                B::len(self)
            }

            #[inline]
            fn region(&self, _: Sealed) -> Region<'_> {
                B::region(self, Sealed)
            }
        }
    )*};
}
shared_pointers!(&B, &mut B, Box<B>, Arc<B>);

macro_rules! unique_pointers {
    ($($type:ty),*) => {$(
        impl<T, B: CopyTarget<T> + ?Sized> CopyTarget<T> for $type {
            #[inline]
            fn target(&mut self, seal: Sealed) -> Endpoint<'_, &mut [u8]> {
                B::target(self, seal)
            }
        }

        impl<T, B: AsViewMut<T> + ?Sized> AsViewMut<T> for $type {
            fn as_view_mut(&mut self) -> ViewMut<'_, T> {
                B::as_view_mut(self)
            }
        }
    )*};
}
unique_pointers!(&mut B, Box<B>);
