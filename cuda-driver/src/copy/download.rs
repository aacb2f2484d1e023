//! Copying device memory into a new `Vec`.

use std::fmt;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{self, Poll, ready};

use bytemuck::Pod;

use super::advice::NO_SLICE_IN_GRAPH;
use super::transfer;
use crate::alloc::place::{Place, Region};
use crate::alloc::{allocate, kinds};
use crate::buffer::endpoint::{AsView, Endpoint, Sealed};
use crate::buffer::guard::first;
use crate::error::{Doing, Error, ErrorKind, Result};
use crate::order::Completion;
use crate::stream::Stream;

/// A future of the elements that a buffer had when [`Stream::download_async`] was called.
///
/// It borrows nothing, works under any executor, and may be dropped or forgotten at any time.
#[must_use = "futures do nothing unless awaited"]
pub struct Download<T> {
    copied: Completion,
    /// Where the elements arrive, unless the copy could not be queued.
    staged: Option<Place>,
    len: usize,
    elements: PhantomData<fn() -> T>,
}

impl Stream {
    /// Waits for the writes to `source` and for this stream, and returns the elements.
    ///
    /// # Errors
    /// In a capture, if the host has too little memory, or after a fault.
    pub fn download<T: Pod>(&self, source: &(impl AsView<T> + ?Sized)) -> Result<Vec<T>> {
        let (region, len) = (source.region(Sealed), source.len());
        let download = |bytes: &mut [_]| {
            self.in_context_of(&[Some(region)], |stream| {
                transfer::download(stream, region, bytes, true)
            })
        };
        // SAFETY: a download that succeeds has written every byte.
        unsafe { collect(len, download) }.doing(format_args!("download {len} elements"))
    }

    /// [`download`](Self::download) as a future. The copy is queued by this call, so `source` is free at once.
    ///
    /// It goes through a pinned buffer of the same size. To reuse one and save a copy on the host,
    /// [`copy`](Self::copy) to a [`PinnedBuffer`](crate::PinnedBuffer) and await its guard.
    pub fn download_async<T: Pod>(&self, source: &(impl AsView<T> + ?Sized)) -> Download<T> {
        let staged = self.stage(source.region(Sealed));
        let uses = staged
            .as_ref()
            .map(|place| place.resource.uses())
            .map_err(Error::clone);
        Download {
            copied: Completion::of(self.context(), "download", uses),
            staged: staged.ok(),
            len: source.len(),
            elements: PhantomData,
        }
    }

    fn stage(&self, source: Region<'_>) -> Result<Place> {
        self.queue().refuse_capture(NO_SLICE_IN_GRAPH)?;
        let place = allocate::pinned(self.context(), kinds::PINNED, source.bytes(), false)?;
        if source.bytes() > 0 {
            self.copy_bytes(
                Endpoint::Buffer(source),
                Endpoint::Buffer(place.region(source.bytes())),
            )?;
        }
        Ok(place)
    }
}

/// A vector of `len` elements whose bytes `fill` writes. It is not called if there are none.
///
/// # Safety
/// If `fill` succeeds it must have initialised every byte.
unsafe fn collect<T: Pod>(
    len: usize,
    fill: impl FnOnce(&mut [MaybeUninit<u8>]) -> Result<()>,
) -> Result<Vec<T>> {
    let (mut elements, bytes) = (Vec::<T>::new(), len * size_of::<T>());
    elements.try_reserve_exact(len).map_err(|_| {
        Error::new(
            ErrorKind::OutOfMemory,
            format!("the host has no room for {bytes} bytes"),
        )
    })?;
    if bytes > 0 {
        // SAFETY: the vector has room for that many bytes.
        fill(unsafe { std::slice::from_raw_parts_mut(elements.as_mut_ptr().cast(), bytes) })?;
    }
    // SAFETY: every byte is initialised, and any bytes are a `T`.
    unsafe { elements.set_len(len) };
    Ok(elements)
}

impl<T: Pod> Future for Download<T> {
    type Output = Result<Vec<T>>;

    fn poll(mut self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<Self::Output> {
        ready!(Pin::new(&mut self.copied).poll(task))?;
        let staged = self
            .staged
            .take()
            .ok_or_else(|| Error::invalid("the future has already given its result"))
            .doing("download")?;
        // SAFETY: the copy into the pinned memory has finished, and nobody else has it. The closure writes every byte.
        let elements = unsafe {
            collect(self.len, |bytes| {
                let region = staged.region(bytes.len());
                let arrived = std::slice::from_raw_parts(first(region), bytes.len());
                transfer::copy_to_fresh(region.context(), arrived, bytes);
                Ok(())
            })
        };
        Poll::Ready(elements.doing("download"))
    }
}

impl<T> fmt::Debug for Download<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Download")
            .field("len", &self.len)
            .finish_non_exhaustive()
    }
}
