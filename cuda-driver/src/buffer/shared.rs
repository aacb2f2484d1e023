//! Buffers that other processes can use too.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use bytemuck::Pod;

use super::device::DeviceBuffer;
use super::wrapped::Ready;
use crate::alloc::kinds;
use crate::alloc::place::{Place, allocation_len};
use crate::alloc::shared::Shared;
use crate::error::{Doing, Error, Result};
use crate::stream::Stream;

impl Stream {
    /// Like [`zeros`](Self::zeros), for a buffer that can be [exported](DeviceBuffer::export) to other processes.
    ///
    /// It takes a multiple of about 2 MiB, and much longer than other allocations. So share a few large buffers.
    /// In a capture it is allocated and zeroed once, and not in each replay.
    ///
    /// # Errors
    /// As `zeros`, and if the device cannot share memory.
    pub fn zeros_shareable<T: Pod>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        let allocate = || {
            let shared = Shared::allocate(self.context(), allocation_len::<T>(len)?)?;
            let (address, bytes) = (shared.reservation.address, shared.reservation.bytes);
            // An importer can read what lies past the last element too.
            let mut all = DeviceBuffer::<u8>::new(
                Place::backed(self.context(), kinds::DEVICE, address, bytes, shared).into(),
                bytes,
            );
            self.outside_capture()?.fill(0, &mut all)?;
            Ok(DeviceBuffer::new(all.memory, len))
        };
        allocate().doing(format_args!("allocate {len} shareable elements"))
    }
}

impl<T: Pod> DeviceBuffer<T> {
    /// A file descriptor from which another process can [`import`](Self::import) the buffer. Send it over a Unix socket,
    /// or let a child inherit it. The memory lives for as long as any buffer or descriptor of it does, in any process.
    ///
    /// This waits for the writes so far, so the importer finds their results. Later work is only ordered within each
    /// process. Between them, use a [shareable event](crate::Context::create_shareable_event). Whoever has the
    /// descriptor can write the memory.
    ///
    /// # Errors
    /// If the buffer is not from [`Stream::zeros_shareable`], an open capture writes it, or after a fault.
    #[doc(alias("cuMemExportToShareableHandle", "cuIpcGetMemHandle"))]
    pub fn export(&self) -> Result<OwnedFd> {
        let resource = self.bytes().resource();
        let export = || {
            let descriptor = resource.backing::<Shared>().and_then(Shared::export).ok_or_else(|| {
                Error::invalid("only a buffer from `zeros_shareable` can be exported; copy this one into such a buffer")
            })??;
            resource.writes()?.wait()?;
            self.context().after_wait().map(|()| descriptor)
        };
        export().doing("export a buffer")
    }

    /// Uses the memory of a buffer of `len` elements that was [exported](Self::export). The descriptor can be closed afterwards.
    ///
    /// # Errors
    /// If the descriptor is of something else, the memory is on another device, `len` is far from the exported length,
    /// or the device cannot share memory.
    ///
    /// # Safety
    /// The library cannot order other buffers of this memory. While work on this one reads some elements, no work on those
    /// may write them, and while it writes them, none may use them. The exporter's work before `ready` counts as finished.
    #[doc(alias("cuMemImportFromShareableHandle", "cuIpcOpenMemHandle"))]
    pub unsafe fn import<'a>(
        ready: impl Into<Ready<'a>>,
        descriptor: impl AsFd,
        len: usize,
    ) -> Result<Self> {
        Self::map(ready.into(), descriptor.as_fd(), len, false)
    }

    /// Like [`import`](Self::import), but any write is an error. The GPU enforces that too.
    ///
    /// # Errors
    /// As `import`.
    ///
    /// # Safety
    /// As for `import`.
    pub unsafe fn import_read_only<'a>(
        ready: impl Into<Ready<'a>>,
        descriptor: impl AsFd,
        len: usize,
    ) -> Result<Self> {
        Self::map(ready.into(), descriptor.as_fd(), len, true)
    }

    fn map(
        ready: Ready<'_>,
        descriptor: BorrowedFd<'_>,
        len: usize,
        is_read_only: bool,
    ) -> Result<Self> {
        let map = || {
            let shared = Shared::import(
                ready.context(),
                descriptor,
                allocation_len::<T>(len)?,
                is_read_only,
            )?;
            let kind = if is_read_only {
                kinds::READ_ONLY
            } else {
                kinds::DEVICE
            };
            let place = ready.track::<T>(
                kind,
                shared.reservation.address,
                len,
                Some(Box::new(shared)),
            )?;
            Ok(Self::new(place.into(), len))
        };
        map().doing("import a buffer")
    }
}
