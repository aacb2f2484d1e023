//! Copies between device memory, pinned memory and plain slices.

use std::mem::MaybeUninit;

use bytemuck::Pod;

use super::advice::{NO_HOST_COPY_IN_GRAPH, NO_PEER_COPY_IN_GRAPH};
use super::transfer::as_uninit;
use super::{foreign_capture, transfer};
use crate::alloc::allocate;
use crate::alloc::kinds;
use crate::alloc::place::{Place, Region};
use crate::buffer::device::DeviceBuffer;
use crate::buffer::endpoint::{CopySource, CopyTarget, Endpoint, Sealed};
use crate::buffer::guard::{first, wait_for_host_access};
use crate::error::{Doing, Error, Result};
use crate::order::{Hold, Holder, Mode, Operand, Operation};
use crate::runtime::table::call;
use crate::stream::Stream;

impl Stream {
    /// Allocates a buffer and [copies](Self::copy) `source` into it.
    ///
    /// # Errors
    /// As [`uninit`](Self::uninit) and [`copy`](Self::copy).
    pub fn upload<T: Pod>(
        &self,
        source: &(impl CopySource<T> + ?Sized),
    ) -> Result<DeviceBuffer<T>> {
        let mut buffer = self.uninit(source.source(Sealed).1)?;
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
    /// # Errors
    /// If the lengths differ, the target is read-only, a capture cannot hold the copy, or after a fault.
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
        match (source, target) {
            (Endpoint::Device(from), Endpoint::Device(to)) => self.copy_on_device(from, to),
            (Endpoint::Pinned(from), Endpoint::Device(to)) => {
                // SAFETY: `submit` gives a live stream, and orders and keeps both regions, which have this size.
                let copy = |stream| unsafe {
                    call!(cuMemcpyHtoDAsync_v2(
                        to.address(),
                        from.host_pointer().cast(),
                        to.bytes(),
                        stream
                    ))
                };
                self.submit(Operation::copy(&[from.read(), to.overwrite()]), copy)
            }
            (Endpoint::Device(from), Endpoint::Pinned(to)) => {
                // SAFETY: as above.
                let copy = |stream| unsafe {
                    call!(cuMemcpyDtoHAsync_v2(
                        to.host_pointer().cast(),
                        from.address(),
                        to.bytes(),
                        stream
                    ))
                };
                self.submit(Operation::copy(&[from.read(), to.overwrite()]), copy)
            }
            (Endpoint::Slice(from), Endpoint::Device(to)) => {
                let Some(capture) = self.queue().capture()? else {
                    return transfer::upload(self, from, to);
                };
                let kept =
                    self.constant(from.len(), |bytes| bytes.copy_from_slice(as_uninit(from)))?;
                self.copy_here(
                    Endpoint::Pinned(kept.region(from.len())),
                    Endpoint::Device(to),
                )?;
                foreign_capture::uploaded(&capture, &kept, to, [to])
            }
            (Endpoint::Device(from), Endpoint::Slice(to)) => {
                // SAFETY: a download only writes initialised bytes.
                transfer::download(
                    self,
                    from,
                    unsafe { &mut *(std::ptr::from_mut(to) as *mut [MaybeUninit<u8>]) },
                    false,
                )
            }
            (source, target) => self.on_host(source, target, |from, to| to.copy_from_slice(from)),
        }
    }

    fn copy_on_device(&self, from: Region<'_>, to: Region<'_>) -> Result<()> {
        let (source, target) = (from.context(), to.context());
        // SAFETY: `submit` gives a live stream, and orders and keeps both regions, which have this size.
        let copy = |stream| unsafe {
            if source == target {
                call!(cuMemcpyDtoDAsync_v2(
                    to.address(),
                    from.address(),
                    to.bytes(),
                    stream
                ))
            } else {
                call!(cuMemcpyPeerAsync(
                    to.address(),
                    target.as_raw(),
                    from.address(),
                    source.as_raw(),
                    to.bytes(),
                    stream
                ))
            }
        };
        let operands = [from.read(), to.overwrite()];
        self.submit(copy_operation(&operands, source != target), copy)
    }

    /// Pinned memory that `fill` initialises and nothing changes afterwards, so that any graph can keep it.
    pub(super) fn constant(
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
            Endpoint::Pinned(region) => unsafe { &*reach(region, Mode::Read)? },
            Endpoint::Device(_) => unreachable!("the caller has dealt with device memory"),
        };
        let to = match target {
            Endpoint::Slice(bytes) => bytes,
            // SAFETY: the pinned bytes are borrowed mutably, and held until we return.
            Endpoint::Pinned(region) => unsafe { &mut *reach(region, Mode::Write)? },
            Endpoint::Device(_) => unreachable!("the caller has dealt with device memory"),
        };
        body(from, to);
        Ok(())
    }
}

/// A copy, which a capture refuses if it is `between_contexts`.
pub(super) fn copy_operation<'a>(
    operands: &'a [Operand<'a>],
    between_contexts: bool,
) -> Operation<'a> {
    match between_contexts {
        true => Operation::copy(operands).uncapturable(NO_PEER_COPY_IN_GRAPH),
        false => Operation::copy(operands),
    }
}
