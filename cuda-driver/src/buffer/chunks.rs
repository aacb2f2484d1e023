//! Iterating over a buffer in views of equal size.

use std::fmt;
use std::marker::PhantomData;

use bytemuck::Pod;

use super::view::{OnDevice, View, ViewMut};
use crate::error::{Error, Result};

/// The iterator of [`View::chunks`].
#[must_use = "iterators are lazy"]
pub struct Chunks<'a, T, L = OnDevice> {
    rest: View<'a, T, L>,
    size: usize,
}

/// The iterator of [`ViewMut::chunks_mut`].
#[must_use = "iterators are lazy"]
pub struct ChunksMut<'a, T, L = OnDevice>(Chunks<'a, T, L>, PhantomData<&'a mut [T]>);

impl<'a, T: Pod, L> Chunks<'a, T, L> {
    pub(crate) fn new(rest: View<'a, T, L>, size: usize) -> Result<Self> {
        if size == 0 {
            return Err(Error::invalid("the chunk size is 0").doing("take views"));
        }
        Ok(Self { rest, size })
    }
}

impl<'a, T: Pod, L> ChunksMut<'a, T, L> {
    pub(crate) fn new(rest: ViewMut<'a, T, L>, size: usize) -> Result<Self> {
        Ok(Self(Chunks::new(rest.into_inner(), size)?, PhantomData))
    }
}

impl<'a, T: Pod, L> Iterator for Chunks<'a, T, L> {
    type Item = View<'a, T, L>;

    fn next(&mut self) -> Option<Self::Item> {
        let (chunk, rest) = self.rest.split_at(self.size.min(self.rest.len()));
        self.rest = rest;
        (!chunk.is_empty()).then_some(chunk)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let count = self.rest.len().div_ceil(self.size);
        (count, Some(count))
    }
}

impl<'a, T: Pod, L> Iterator for ChunksMut<'a, T, L> {
    type Item = ViewMut<'a, T, L>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(ViewMut::new)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<T: Pod, L> ExactSizeIterator for Chunks<'_, T, L> {}
impl<T: Pod, L> ExactSizeIterator for ChunksMut<'_, T, L> {}

impl<T: Pod, L> fmt::Debug for Chunks<'_, T, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chunks")
            .field("rest", &self.rest)
            .field("size", &self.size)
            .finish()
    }
}

impl<T: Pod, L> fmt::Debug for ChunksMut<'_, T, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ChunksMut").field(&self.0).finish()
    }
}
