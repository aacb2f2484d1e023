//! Copying device memory into a new `Vec`.

use std::fmt;
use std::pin::Pin;
use std::task::{self, Poll, ready};

use bytemuck::Pod;

use super::advice::NO_SLICE_IN_GRAPH;
use super::transfer::{self, Unloading};
use crate::alloc::place::{Place, Region};
use crate::alloc::{allocate, kinds};
use crate::buffer::endpoint::{AsView, Sealed};
use crate::error::{Doing, Error, ErrorKind, Result};
use crate::order::Completion;
use crate::runtime::process;
use crate::stream::Stream;

/// A future of the elements that a buffer had when [`Stream::download_async`] was called.
///
/// It borrows nothing, works under any executor, and may be dropped or forgotten at any time.
#[must_use = "futures do nothing unless awaited"]
pub struct Download<T> {
    copied: Completion,
    /// Where the elements arrive, unless the copy could not be queued.
    staged: Option<Place>,
    unloading: Option<Unloading<T>>,
    len: usize,
}

impl Stream {
    /// Waits for the writes to `source` and for this stream, and returns the elements.
    ///
    /// # Errors
    /// In a capture, if the host has too little memory, or after a fault.
    #[doc(alias("cuMemcpyDtoH", "cuMemcpyDtoHAsync"))]
    pub fn download<T: Pod>(&self, source: &(impl AsView<T> + ?Sized)) -> Result<Vec<T>> {
        let (region, len) = (source.region(Sealed), source.len());
        let download = || {
            let mut elements = with_room_for::<T>(len)?;
            if region.bytes() > 0 {
                // SAFETY: the vector has room for that many bytes.
                let bytes = unsafe {
                    std::slice::from_raw_parts_mut(elements.as_mut_ptr().cast(), region.bytes())
                };
                self.in_context_of(&[Some(region)], |stream| {
                    transfer::download(stream, region, bytes, true)
                })?;
            }
            // SAFETY: a download that succeeds has written every byte, and any bytes are a `T`.
            unsafe { elements.set_len(len) };
            Ok(elements)
        };
        download().doing(format_args!("download {len} elements"))
    }

    /// [`download`](Self::download) as a future. The copy is queued by this call, so `source` is free at once.
    ///
    /// It goes through pinned memory of the same size, from which the threads of [`StagingOptions`](crate::StagingOptions)
    /// copy it. With none, each poll copies a little and yields. To save that copy,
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
            unloading: None,
        }
    }

    fn stage(&self, source: Region<'_>) -> Result<Place> {
        self.queue().refuse_capture(NO_SLICE_IN_GRAPH)?;
        let mut place = Place::empty(source.context(), kinds::PINNED);
        if source.bytes() > 0 {
            self.in_context_of(&[Some(source)], |stream| {
                place = allocate::landing(stream.queue(), kinds::PINNED, source.bytes())?;
                stream.copy_region(source, place.region(source.bytes()))
            })?;
        }
        Ok(place)
    }
}

fn with_room_for<T>(len: usize) -> Result<Vec<T>> {
    let mut elements = Vec::new();
    elements.try_reserve_exact(len).map_err(|_| {
        let reason = format!("the host has no room for {} bytes", len * size_of::<T>());
        Error::new(ErrorKind::OutOfMemory, reason)
    })?;
    Ok(elements)
}

impl<T: Pod> Download<T> {
    fn advance(&mut self, task: &mut task::Context<'_>) -> Poll<Result<Vec<T>>> {
        process::check()?;
        if self.unloading.is_none() {
            ready!(Pin::new(&mut self.copied).poll(task))?;
            let staged = self.staged.take();
            let staged =
                staged.ok_or_else(|| Error::invalid("the future has already given its result"))?;
            staged.resource.context.after_wait()?;
            let elements = with_room_for(self.len)?;
            // SAFETY: the copy into the pinned memory has finished, nobody else has it, and any bytes are a `T`.
            self.unloading = Some(unsafe { Unloading::start(staged, elements, self.len) });
        }
        let unloading = self.unloading.as_mut();
        let Some(elements) = unloading.and_then(|it| it.poll(task.waker())) else {
            return Poll::Pending;
        };
        self.unloading = None;
        Poll::Ready(Ok(elements))
    }
}

impl<T: Pod> Future for Download<T> {
    type Output = Result<Vec<T>>;

    fn poll(mut self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<Self::Output> {
        self.advance(task).map(|outcome| outcome.doing("download"))
    }
}

impl<T> fmt::Debug for Download<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Download")
            .field("len", &self.len)
            .finish_non_exhaustive()
    }
}
