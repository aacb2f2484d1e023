//! Borrowed ranges of buffers.

use std::any::type_name;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use bytemuck::Pod;

use super::memory::Memory;
use crate::alloc::place::{Region, check_aligned};
use crate::error::{Error, Result};
use crate::sys::CUdeviceptr;

/// Marks a view of device memory.
#[derive(Clone, Copy, Debug)]
pub enum OnDevice {}

/// Marks a view of a [`PinnedBuffer`](crate::PinnedBuffer).
#[derive(Clone, Copy, Debug)]
pub enum OnHost {}

/// A range of a buffer that operations may read, like `&[T]`.
///
/// Only the bytes in the range are ordered, so work on disjoint views overlaps.
pub struct View<'a, T, L = OnDevice> {
    memory: MemoryRef<'a>,
    /// In bytes.
    offset: usize,
    len: usize,
    is_disjoint: bool,
    elements: PhantomData<(&'a [T], L)>,
}

/// A range of a buffer that operations may write, like `&mut [T]`.
///
/// ```
/// # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
/// # let context = cuda_driver::Context::primary(0)?;
/// # let (first, second) = (context.create_stream()?, context.create_stream()?);
/// let mut x = first.zeros::<u32>(4)?;
/// let (mut left, mut right) = x.split_at_mut(2);
/// first.fill(1, &mut left)?;
/// second.fill(2, &mut right)?;
/// assert_eq!(first.download(&x)?, [1, 1, 2, 2]);
/// # Ok::<(), cuda_driver::Error>(())
/// ```
pub struct ViewMut<'a, T, L = OnDevice>(View<'a, T, L>, PhantomData<&'a mut [T]>);

#[derive(Clone)]
enum MemoryRef<'a> {
    Borrowed(&'a Memory),
    /// Someone else's memory, which has no buffer.
    Owned(Arc<Memory>),
}

impl<'a, T: Pod, L> View<'a, T, L> {
    #[inline]
    pub(super) fn of(memory: &'a Memory, len: usize) -> Self {
        Self {
            memory: MemoryRef::Borrowed(memory),
            offset: 0,
            len,
            is_disjoint: false,
            elements: PhantomData,
        }
    }

    pub(super) fn owning(memory: Memory, len: usize) -> Self {
        Self {
            memory: MemoryRef::Owned(Arc::new(memory)),
            offset: 0,
            len,
            is_disjoint: false,
            elements: PhantomData,
        }
    }

    #[inline]
    pub(super) fn memory(&self) -> &Memory {
        match &self.memory {
            MemoryRef::Borrowed(memory) => memory,
            MemoryRef::Owned(memory) => memory,
        }
    }

    #[inline]
    pub(crate) fn bytes(&self) -> Region<'_> {
        let mut region = self.memory().region(self.offset, self.len * size_of::<T>());
        region.is_disjoint = self.is_disjoint;
        region
    }

    /// The number of elements.
    #[inline]
    #[must_use]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The whole as a view.
    #[must_use]
    pub fn as_view(&self) -> Self {
        self.clone()
    }

    pub(super) fn narrowed(self, range: impl RangeBounds<usize>) -> Result<Self> {
        // Wide enough that the bound after `usize::MAX` can be told.
        let start = match range.start_bound() {
            Bound::Included(&start) => start as u128,
            Bound::Excluded(&start) => start as u128 + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end as u128 + 1,
            Bound::Excluded(&end) => end as u128,
            Bound::Unbounded => self.len as u128,
        };
        if start > end || end > self.len as u128 {
            return Err(Error::invalid(format!(
                "the range {start}..{end} is not within a length of {}",
                self.len
            ))
            .doing("take a view"));
        }
        Ok(Self {
            offset: self.offset + start as usize * size_of::<T>(),
            len: (end - start) as usize,
            ..self
        })
    }

    pub(super) fn halves(self, middle: usize) -> Result<(Self, Self)> {
        Ok((self.clone().narrowed(..middle)?, self.narrowed(middle..)?))
    }

    pub(super) fn retyped<U: Pod>(self) -> Result<View<'a, U, L>> {
        let (address, bytes) = (self.bytes().address(), self.bytes().bytes());
        let fits = match bytes.checked_rem(size_of::<U>()) {
            Some(0) if bytes == 0 => Ok(()),
            Some(0) => check_aligned::<U>(address),
            _ => Err(Error::invalid(format!(
                "{bytes} bytes are not a whole number of elements of {} bytes",
                size_of::<U>()
            ))),
        };
        fits.map_err(|error| {
            error.doing(format_args!(
                "cast `{}` to `{}`",
                type_name::<T>(),
                type_name::<U>()
            ))
        })?;
        Ok(View {
            memory: self.memory,
            offset: self.offset,
            len: bytes / size_of::<U>(),
            is_disjoint: self.is_disjoint,
            elements: PhantomData,
        })
    }
}

impl<'a, T: Pod> View<'a, T> {
    pub(super) fn into_disjoint(self) -> ViewMut<'a, T> {
        // Its users only have shared borrows, so the gate has to keep them apart from a thread that downloads.
        self.bytes().resource().share_for_good();
        ViewMut::new(Self {
            is_disjoint: true,
            ..self
        })
    }

    /// The same bytes, for a holder of views of any types.
    pub(crate) fn into_bytes(self) -> View<'a, u8> {
        View {
            memory: self.memory,
            offset: self.offset,
            len: self.len * size_of::<T>(),
            is_disjoint: self.is_disjoint,
            elements: PhantomData,
        }
    }

    /// The device address of the first element. Work that uses it is not ordered; see [`Stream::with_raw`](crate::Stream::with_raw).
    #[must_use]
    pub fn as_raw(&self) -> CUdeviceptr {
        self.bytes().address()
    }
}

impl<'a, T: Pod, L> ViewMut<'a, T, L> {
    /// The caller has exclusive access to the view's bytes for `'a`.
    #[inline]
    pub(crate) fn new(view: View<'a, T, L>) -> Self {
        Self(view, PhantomData)
    }

    pub(super) fn into_inner(self) -> View<'a, T, L> {
        self.0
    }

    #[inline]
    pub(super) fn memory(&self) -> &Memory {
        self.0.memory()
    }

    #[inline]
    pub(crate) fn bytes(&self) -> Region<'_> {
        self.0.bytes()
    }

    /// The number of elements.
    #[inline]
    #[must_use]
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// The whole as a view.
    #[must_use]
    pub fn as_view(&self) -> View<'_, T, L> {
        View {
            offset: self.0.offset,
            is_disjoint: self.0.is_disjoint,
            ..View::of(self.memory(), self.0.len)
        }
    }

    /// Like [`slice_mut`](Self::slice_mut), for as long as this view could have lived.
    ///
    /// # Panics
    /// If the range is out of bounds.
    #[must_use]
    #[track_caller]
    pub fn into_slice(self, range: impl RangeBounds<usize>) -> Self {
        in_range(self.try_into_slice(range))
    }

    /// Like [`try_slice_mut`](Self::try_slice_mut), for as long as this view could have lived.
    ///
    /// # Errors
    /// If the range is out of bounds.
    pub fn try_into_slice(self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.0.narrowed(range).map(Self::new)
    }

    /// Like [`cast_mut`](Self::cast_mut), for as long as this view could have lived.
    ///
    /// # Errors
    /// If the size or the alignment does not fit `U`.
    pub fn into_cast<U: Pod>(self) -> Result<ViewMut<'a, U, L>> {
        self.0.retyped().map(ViewMut::new)
    }
}

impl<T: Pod> ViewMut<'_, T> {
    /// The device address of the first element. Work that uses it is not ordered; see [`Stream::with_raw`](crate::Stream::with_raw).
    #[must_use]
    pub fn as_raw(&self) -> CUdeviceptr {
        self.0.as_raw()
    }
}

impl<T, L> Clone for View<'_, T, L> {
    fn clone(&self) -> Self {
        Self {
            memory: self.memory.clone(),
            ..*self
        }
    }
}

impl<'a, T: Pod, L> From<ViewMut<'a, T, L>> for View<'a, T, L> {
    fn from(view: ViewMut<'a, T, L>) -> Self {
        view.into_inner()
    }
}

#[track_caller]
pub(super) fn in_range<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

pub(super) fn describe<T>(
    f: &mut fmt::Formatter<'_>,
    name: &str,
    region: Region<'_>,
    len: usize,
) -> fmt::Result {
    write!(
        f,
        "{name}<{}> {{ address: {:#x}, len: {len} }}",
        type_name::<T>(),
        region.address()
    )
}

impl<T: Pod, L> fmt::Debug for View<'_, T, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        describe::<T>(f, "View", self.bytes(), self.len)
    }
}

impl<T: Pod, L> fmt::Debug for ViewMut<'_, T, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        describe::<T>(f, "ViewMut", self.bytes(), self.len())
    }
}
