//! The methods that buffers and views have in common, written once.
//!
//! They are inherent methods so that no trait has to be imported. The type needs `len`, `memory` and `as_view`.

use std::ops::RangeBounds;

use bytemuck::Pod;

use super::chunks::{Chunks, ChunksMut};
use super::device::DeviceBuffer;
use super::growable::GrowableBuffer;
use super::pinned::PinnedBuffer;
use super::view::{OnDevice, OnHost, View, ViewMut, in_range};
use crate::context::Context;
use crate::error::Result;

macro_rules! shared_slicing {
    ($life:lifetime, $location:ty) => {
        /// Whether there are no elements.
        #[must_use]
        pub fn is_empty(&self) -> bool {
            self.len() == 0
        }

        /// The context that the memory belongs to.
        #[must_use]
        pub fn context(&self) -> &Context {
            self.memory().context()
        }

        /// A view of a range of the elements.
        ///
        /// # Panics
        /// If the range is out of bounds.
        #[must_use]
        #[track_caller]
        pub fn slice(&self, range: impl RangeBounds<usize>) -> View<$life, T, $location> {
            in_range(self.try_slice(range))
        }

        /// A view of a range of the elements.
        ///
        /// # Errors
        /// If the range is out of bounds.
        pub fn try_slice(
            &self,
            range: impl RangeBounds<usize>,
        ) -> Result<View<$life, T, $location>> {
            self.as_view().narrowed(range)
        }

        /// Views of the elements before `middle`, and of the rest.
        ///
        /// # Panics
        /// If `middle` is greater than the length.
        #[must_use]
        #[track_caller]
        pub fn split_at(
            &self,
            middle: usize,
        ) -> (View<$life, T, $location>, View<$life, T, $location>) {
            in_range(self.try_split_at(middle))
        }

        /// Views of the elements before `middle`, and of the rest.
        ///
        /// # Errors
        /// If `middle` is greater than the length.
        pub fn try_split_at(
            &self,
            middle: usize,
        ) -> Result<(View<$life, T, $location>, View<$life, T, $location>)> {
            self.as_view().halves(middle)
        }

        /// Views of `size` elements each, of which the last may be shorter.
        ///
        /// # Errors
        /// If `size` is zero.
        pub fn chunks(&self, size: usize) -> Result<Chunks<$life, T, $location>> {
            Chunks::new(self.as_view(), size)
        }

        /// A view of the same bytes as elements of another type.
        ///
        /// # Errors
        /// If the size or the alignment does not fit `U`.
        pub fn cast<U: Pod>(&self) -> Result<View<$life, U, $location>> {
            self.as_view().retyped()
        }

        /// A mutable view from a shared borrow, for in-place kernels and for buffers held in an `Arc`.
        /// Work on it is ordered as a write.
        ///
        /// # Safety
        /// While a call has the view, no other thread may be in a call that uses these bytes, and no host guard or
        /// `with_raw` call may have them. A kernel that is also given these bytes as another argument must be free of
        /// races with that overlap. Memory that was borrowed for reading must be writable.
        #[must_use]
        pub unsafe fn assume_mut(&self) -> ViewMut<$life, T, $location> {
            ViewMut::new(self.as_view())
        }
    };
}

macro_rules! mutable_slicing {
    ($location:ty) => {
        /// The whole as a mutable view.
        #[must_use]
        pub fn as_view_mut(&mut self) -> ViewMut<'_, T, $location> {
            ViewMut::new(Self::as_view(self))
        }

        /// A mutable view of a range of the elements.
        ///
        /// # Panics
        /// If the range is out of bounds.
        #[must_use]
        #[track_caller]
        pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> ViewMut<'_, T, $location> {
            in_range(self.try_slice_mut(range))
        }

        /// A mutable view of a range of the elements.
        ///
        /// # Errors
        /// If the range is out of bounds.
        pub fn try_slice_mut(
            &mut self,
            range: impl RangeBounds<usize>,
        ) -> Result<ViewMut<'_, T, $location>> {
            self.as_view_mut().try_into_slice(range)
        }

        /// Mutable views of the elements before `middle`, and of the rest.
        ///
        /// # Panics
        /// If `middle` is greater than the length.
        #[must_use]
        #[track_caller]
        pub fn split_at_mut(
            &mut self,
            middle: usize,
        ) -> (ViewMut<'_, T, $location>, ViewMut<'_, T, $location>) {
            in_range(self.try_split_at_mut(middle))
        }

        /// Mutable views of the elements before `middle`, and of the rest.
        ///
        /// # Errors
        /// If `middle` is greater than the length.
        pub fn try_split_at_mut(
            &mut self,
            middle: usize,
        ) -> Result<(ViewMut<'_, T, $location>, ViewMut<'_, T, $location>)> {
            let (left, right) = self.try_split_at(middle)?;
            Ok((ViewMut::new(left), ViewMut::new(right)))
        }

        /// Mutable views of `size` elements each, of which the last may be shorter.
        ///
        /// # Errors
        /// If `size` is zero.
        pub fn chunks_mut(&mut self, size: usize) -> Result<ChunksMut<'_, T, $location>> {
            ChunksMut::new(self.as_view_mut(), size)
        }

        /// A mutable view of the same bytes as elements of another type.
        ///
        /// # Errors
        /// If the size or the alignment does not fit `U`.
        pub fn cast_mut<U: Pod>(&mut self) -> Result<ViewMut<'_, U, $location>> {
            self.as_view_mut().into_cast()
        }
    };
}

macro_rules! disjoint {
    ($life:lifetime) => {
        /// A mutable view for kernels that choose their own part of it, such as the pages of one request in a paged cache.
        ///
        /// Launches, declared functions and raw calls that are given such a view, or a range of one, do not wait for each
        /// other across streams, whether they read or write. Against all else they are ordered as writes: copies,
        /// fills and downloads (of this view too), any use of the buffer itself, and its drop. A call that another thread
        /// is making at that moment comes neither before nor after, so a download may then see some of a kernel's writes.
        ///
        /// A parallel capture keeps them all in order, so fork a plain one to overlap them. From now on, each call
        /// on the buffer takes a lock.
        ///
        /// # Safety
        /// If work on two streams is given such views, and nothing else orders it, neither may write an element that the
        /// other uses. A kernel that also gets these bytes as another argument must be free of races with that overlap.
        /// While the first such view of a buffer is being made, no other thread may be in a call that uses the buffer.
        /// No export to DLPack or Arrow may have the elements that the work uses.
        /// Memory that was borrowed for reading must be writable.
        #[must_use]
        pub unsafe fn assume_disjoint(&self) -> ViewMut<$life, T> {
            self.as_view().into_disjoint()
        }
    };
}

impl<T: Pod> DeviceBuffer<T> {
    shared_slicing!('_, OnDevice);
    mutable_slicing!(OnDevice);
    disjoint!('_);
}

impl<T: Pod> GrowableBuffer<T> {
    shared_slicing!('_, OnDevice);
    mutable_slicing!(OnDevice);
    disjoint!('_);
}

impl<'a, T: Pod> View<'a, T> {
    disjoint!('a);
}

impl<T: Pod> PinnedBuffer<T> {
    shared_slicing!('_, OnHost);
    mutable_slicing!(OnHost);
}

impl<'a, T: Pod, L> View<'a, T, L> {
    shared_slicing!('a, L);
}

impl<T: Pod, L> ViewMut<'_, T, L> {
    shared_slicing!('_, L);
    mutable_slicing!(L);
}
