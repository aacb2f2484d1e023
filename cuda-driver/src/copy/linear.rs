//! Copies between device memory, pinned memory and plain slices.

use std::mem::MaybeUninit;

use bytemuck::Pod;

use super::advice::{NO_HOST_COPY_IN_GRAPH, NO_PEER_COPY_IN_GRAPH};
use super::transfer::as_uninit;
use super::{foreign_capture, transfer};
use crate::alloc::place::{Place, Region};
use crate::alloc::{allocate, kinds};
use crate::buffer::device::DeviceBuffer;
use crate::buffer::endpoint::{CopySource, CopyTarget, Endpoint, Sealed};
use crate::buffer::guard::{first, wait_for_host_access};
use crate::error::{Doing, Error, Result};
use crate::order::{Hold, Holder, Mode, Operand, Operation};
use crate::runtime::spoilt;
use crate::stream::Stream;

impl Stream {
    /// Allocates a buffer and [copies](Self::copy) `source` into it.
    ///
    /// # Errors
    /// As [`uninit`](Self::uninit) and [`copy`](Self::copy).
    #[doc(alias("cuMemcpyHtoD", "cuMemcpyHtoDAsync"))]
    pub fn upload<T: Pod>(
        &self,
        source: &(impl CopySource<T> + ?Sized),
    ) -> Result<DeviceBuffer<T>> {
        let mut buffer = self.allocate(source.source(Sealed).1)?;
        self.copy(source, &mut buffer)?;
        Ok(buffer)
    }

    /// Copies all elements of `source` to `target`. Each may be device memory of any context, pinned memory, or a slice.
    ///
    /// | Copy | Returns | In a capture |
    /// |---|---|---|
    /// | device or pinned to device, device to pinned | at once | is captured, within one context |
    /// | slice to device | when the slice has been read, which for a small one never waits for the GPU | the graph keeps a copy of the slice |
    /// | device to slice | when the slice has been written | is an error |
    /// | host to host | when the CPU has copied it | is an error |
    ///
    /// A slice is never touched after the call has returned, not even after an error. Another device's memory needs no
    /// peer access, and is copied in this stream's order too.
    ///
    /// If none of the device memory is in this stream's context, the copy runs on a helper stream in the memory's
    /// context, and follows that context's [`StagingOptions`](crate::StagingOptions).
    ///
    /// # Errors
    /// If the lengths differ, the target is read-only, a capture cannot hold the copy, or after a fault.
    #[doc(alias(
        "cuMemcpyAsync",
        "cuMemcpyDtoDAsync",
        "cuMemcpyHtoDAsync",
        "cuMemcpyDtoHAsync",
        "cuMemcpyPeerAsync",
        "cudaMemcpy"
    ))]
    pub fn copy<T: Pod>(
        &self,
        source: &(impl CopySource<T> + ?Sized),
        target: &mut (impl CopyTarget<T> + ?Sized),
    ) -> Result<()> {
        let ((source, len), room) = (source.source(Sealed), target.source(Sealed).1);
        if len != room {
            return Err(Error::invalid(format!(
                "the source has {len} elements, and the target {room}"
            ))
            .doing("copy"));
        }
        if len * size_of::<T>() == 0 {
            return Ok(());
        }
        self.copy_bytes(source, target.target(Sealed))
            .doing(format_args!("copy {len} elements"))
    }

    /// Both ends have the same size, which is not zero.
    pub(super) fn copy_bytes(
        &self,
        source: Endpoint<'_, &[u8]>,
        target: Endpoint<'_, &mut [u8]>,
    ) -> Result<()> {
        self.in_context_of(&[source.on_device(), target.on_device()], |stream| {
            stream.copy_here(source, target)
        })
    }

    /// If any end is on a device, one is in this stream's context.
    fn copy_here(
        &self,
        source: Endpoint<'_, &[u8]>,
        target: Endpoint<'_, &mut [u8]>,
    ) -> Result<()> {
        if source.on_device().or(target.on_device()).is_none() {
            return self.on_host(source, target, |from, to| to.copy_from_slice(from));
        }
        match (source, target) {
            (Endpoint::Buffer(from), Endpoint::Buffer(to)) => self.copy_region(from, to),
            (Endpoint::Slice(from), Endpoint::Buffer(to)) => {
                let Some(capture) = self.queue().capture()? else {
                    return transfer::upload(self, from, to);
                };
                let kept =
                    self.frozen(from.len(), |bytes| bytes.copy_from_slice(as_uninit(from)))?;
                self.copy_region(kept.region(from.len()), to)?;
                foreign_capture::uploaded(&capture, &kept, to, [to])
            }
            (Endpoint::Buffer(from), Endpoint::Slice(to)) => {
                // SAFETY: a download only writes initialised bytes.
                let to = unsafe { &mut *(std::ptr::from_mut(to) as *mut [MaybeUninit<u8>]) };
                transfer::download(self, from, to, false)
            }
            (Endpoint::Slice(_), Endpoint::Slice(_)) => unreachable!("both are on the host"),
        }
    }

    /// At least one of the two is in the memory of this stream's device.
    pub(super) fn copy_region(&self, from: Region<'_>, to: Region<'_>) -> Result<()> {
        let operands = [from.read(), to.overwrite()];
        // SAFETY: this is the `enqueue` of that operation.
        let copy = |stream| unsafe { from.copy_to(to, stream) };
        self.submit(copy_operation(&operands, from, to), copy)
    }

    /// Pinned memory that `fill` initialises and nothing changes afterwards, so that any graph can keep it.
    pub(super) fn frozen(
        &self,
        bytes: usize,
        fill: impl FnOnce(&mut [MaybeUninit<u8>]),
    ) -> Result<Place> {
        let place = allocate::pinned(self.context(), kinds::FROZEN, bytes, false)?;
        // SAFETY: the memory is new, has this size, and no work is using it.
        fill(unsafe { std::slice::from_raw_parts_mut(first(place.region(bytes)), bytes) });
        Ok(place)
    }

    /// Gives `body` two ends that are both on the host, once the work on them has finished.
    pub(super) fn on_host(
        &self,
        source: Endpoint<'_, &[u8]>,
        target: Endpoint<'_, &mut [u8]>,
        body: impl FnOnce(&[u8], &mut [u8]),
    ) -> Result<()> {
        assert!(source.on_device().or(target.on_device()).is_none());
        self.queue().refuse_capture(NO_HOST_COPY_IN_GRAPH)?;
        let mut holds = Vec::<Hold>::new();
        let mut reach = |region: Region<'_>, mode| {
            holds.push(wait_for_host_access(region, mode, Holder::Transfer)?);
            Ok::<_, Error>(std::ptr::slice_from_raw_parts_mut(
                first::<u8>(region),
                region.bytes(),
            ))
        };
        let from = match source {
            Endpoint::Slice(bytes) => bytes,
            // SAFETY: the pinned bytes are borrowed, and held until we return.
            Endpoint::Buffer(region) => unsafe { &*reach(region, Mode::Read)? },
        };
        let to = match target {
            Endpoint::Slice(bytes) => bytes,
            // SAFETY: the pinned bytes are borrowed mutably, and held until we return.
            Endpoint::Buffer(region) => unsafe { &mut *reach(region, Mode::Write)? },
        };
        body(from, to);
        Ok(())
    }
}

pub(super) fn is_between_contexts(from: Region<'_>, to: Region<'_>) -> bool {
    !from.is_on_host() && !to.is_on_host() && from.context() != to.context()
}

/// A copy, which a capture refuses if it is between contexts.
pub(super) fn copy_operation<'a>(
    operands: &'a [Operand<'a>],
    from: Region<'_>,
    to: Region<'_>,
) -> Operation<'a> {
    spoilt::note_flow(to.context().id(), from.context().id());
    match is_between_contexts(from, to) {
        true => Operation::copy(operands).uncapturable(NO_PEER_COPY_IN_GRAPH),
        false => Operation::copy(operands),
    }
}
