//! Views of device memory that someone lends for the length of a call.

use std::sync::Arc;

use bytemuck::Pod;

use super::memory::Memory;
use super::view::{View, ViewMut};
use super::wrapped::Ready;
use crate::alloc::kinds;
use crate::error::{Doing, Error, ErrorKind, Result};
use crate::order::{Mode, Operand, Operation, Resource};
use crate::runtime::failure::{log_failure, outlast};
use crate::runtime::process;
use crate::stream::Stream;
use crate::sys::CUdeviceptr;

impl<'a, T: Pod> View<'a, T> {
    /// Borrows someone else's memory for reading, in the order of `stream`.
    ///
    /// It can be used on any stream. When the view and those made from it are dropped, `stream` is made to wait
    /// for all such work, so its owner only has to think of that one stream. Our own captures refuse the view,
    /// since a graph could outlive the memory; [`DeviceBuffer::wrap`](crate::DeviceBuffer::wrap) has no such limit.
    ///
    /// # Errors
    /// If the size overflows, or the address is misaligned, is not device memory of this context, or has too little behind it.
    ///
    /// # Safety
    /// `address` must hold `len` elements after the work that is on `stream` now. They must stay there, and nobody
    /// may write them, until the views are dropped (outside a host closure) and what is on `stream` by then has finished.
    /// If that is the per-thread stream, the last view must be dropped on this thread.
    /// A view that is leaked never hands the memory back, so a safe wrapper must only lend out references to it.
    pub unsafe fn borrow_raw(stream: &'a Stream, address: CUdeviceptr, len: usize) -> Result<Self> {
        let borrow = || {
            let foreign_capture = stream
                .queue()
                .capture()?
                .is_some_and(|capture| !capture.is_ours());
            let place =
                Ready::AfterStream(stream).track::<T>(kinds::BORROWED, address, len, None)?;
            let hand_back = HandBack {
                stream: stream.clone(),
                resource: Arc::clone(&place.resource),
                foreign_capture,
            };
            Ok(Self::owning(Memory::with_token(place, hand_back), len))
        };
        borrow().doing("borrow device memory")
    }
}

impl<'a, T: Pod> ViewMut<'a, T> {
    /// Like [`View::borrow_raw`], for writing too.
    ///
    /// # Errors
    /// As [`View::borrow_raw`].
    ///
    /// # Safety
    /// As for [`View::borrow_raw`], and nobody else may read the elements during that time either.
    pub unsafe fn borrow_raw(stream: &'a Stream, address: CUdeviceptr, len: usize) -> Result<Self> {
        // SAFETY: passed on from the caller.
        unsafe { View::borrow_raw(stream, address, len) }.map(Self::new)
    }
}

/// When dropped, puts the lender's stream behind all work on the memory.
struct HandBack {
    stream: Stream,
    resource: Arc<Resource>,
    /// Work that went into such a capture is not among the resource's uses.
    foreign_capture: bool,
}

impl Drop for HandBack {
    fn drop(&mut self) {
        if !process::is_running() {
            return;
        }
        let uses = self.resource.uses();
        let queue = self.stream.queue();
        if self.foreign_capture || !uses.iter().all(|last| queue.is_behind(last)) {
            let join = || {
                self.stream.submit(
                    Operation::new(&[Operand::whole(&self.resource, Mode::Write)]).without_work(),
                    |_| Ok(()),
                )
            };
            // The lender is about to have its memory back, so if its stream cannot wait, we must.
            let wait = |error: Error| match error.kind() {
                _ if self.foreign_capture && uses.is_empty() => Err(error),
                ErrorKind::NotPermitted => Err(error),
                // A fault only ends the work of its own context.
                _ => uses
                    .iter()
                    .map(|one| outlast(|| one.wait()))
                    .fold(Ok(()), Result::and),
            };
            log_failure("borrowed memory", join().or_else(wait));
        }
    }
}
