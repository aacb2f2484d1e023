//! Memory that several processes have mapped. It lives for as long as any has it, or has a descriptor of it.

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use super::allocate::retry_after_trim;
use super::heap::Heap;
use super::mapping::{Physical, Reservation};
use super::pool::read_write;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::order::{self, Backing, Uses};
use crate::runtime::table::call;
use crate::sys::{self, CUdevice_attribute, CUmemAllocationHandleType};

const DESCRIPTOR: CUmemAllocationHandleType =
    CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

/// It must be dropped where the driver may be called, with no work left on it.
pub(crate) struct Shared {
    /// `None` if another process allocated it.
    ours: Option<Physical>,
    pub(crate) reservation: Reservation,
}

impl Shared {
    /// At least `bytes` that can be exported.
    pub(crate) fn allocate(context: &Context, bytes: usize) -> Result<Self> {
        let (_current, heap) = (context.make_current_relaxed()?, Heap::device(context));
        heap.check_could_fit(bytes)?;
        let mut reservation = reserve(context, bytes)?;
        let size = reservation.bytes;
        let memory = retry_after_trim(context, heap, bytes, || {
            Physical::new(context, size, DESCRIPTOR)
        })?;
        reservation.push(&memory, size, &[read_write(context.device())])?;
        heap.count_mapping(0, size);
        Ok(Self {
            ours: Some(memory),
            reservation,
        })
    }

    /// Maps what another process has exported, which is to have `bytes`.
    pub(crate) fn import(
        context: &Context,
        from: BorrowedFd<'_>,
        bytes: usize,
        is_read_only: bool,
    ) -> Result<Self> {
        let (_current, device) = (context.make_current_relaxed()?, context.device());
        let mut reservation = reserve(context, bytes)?;
        let (mut handle, mut properties) = (0, sys::CUmemAllocationProp::default());
        let descriptor = std::ptr::without_provenance_mut(from.as_raw_fd() as usize);
        // SAFETY: `handle` is writable, and the driver takes the descriptor's number in place of a pointer.
        unsafe {
            call!(cuMemImportFromShareableHandle(
                &mut handle,
                descriptor,
                DESCRIPTOR
            ))
        }
        .map_err(|error| {
            blame(
                error,
                "the descriptor is not one of device memory that this process can see",
            )
        })?;
        let memory = Physical::adopt(context, handle);
        // SAFETY: the handle is alive, and `properties` is writable.
        unsafe {
            call!(cuMemGetAllocationPropertiesFromHandle(
                &mut properties,
                handle
            ))
        }?;
        let (there, here) = (properties.location.id, device.ordinal());
        if usize::try_from(there) != Ok(here) {
            return Err(Error::invalid(format!(
                "the memory is on device {there}, and the context on device {here}"
            )));
        }
        let mut access = read_write(device);
        if is_read_only {
            access.flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READ;
        }
        (reservation.push(&memory, reservation.bytes, &[access])).map_err(|error| {
            blame(
                error,
                &format!("the exported buffer does not have {bytes} bytes; give its length"),
            )
        })?;
        Ok(Self {
            ours: None,
            reservation,
        })
    }

    /// A new descriptor of it, unless it was imported.
    pub(crate) fn export(&self) -> Option<Result<OwnedFd>> {
        let (handle, mut number) = (self.ours.as_ref()?.handle, -1);
        let mut export = || {
            let _current = self.reservation.context.make_current_relaxed()?;
            // SAFETY: the handle is alive, and for this type the output is an `int`, which then is an open descriptor of ours.
            let inheritable = unsafe {
                call!(cuMemExportToShareableHandle(
                    (&raw mut number).cast(),
                    handle,
                    DESCRIPTOR,
                    0
                ))?;
                OwnedFd::from_raw_fd(number)
            };
            // A copy is closed on `exec`, like every descriptor in Rust. Any child could keep the memory otherwise.
            (inheritable.try_clone())
                .map_err(|error| Error::new(ErrorKind::Driver, error.to_string()))
        };
        Some(export())
    }
}

fn reserve(context: &Context, bytes: usize) -> Result<Reservation> {
    let supported =
        CUdevice_attribute::CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED;
    if context.device().attribute(supported)? == 0 {
        let reason =
            "that needs memory with file descriptors, which this device or its driver lacks";
        return Err(Error::new(ErrorKind::Unsupported, reason));
    }
    Reservation::new(context, bytes, DESCRIPTOR)
}

/// The driver has several codes for a bad argument here, and none says which.
fn blame(error: Error, cause: &str) -> Error {
    match error.kind() {
        ErrorKind::Driver | ErrorKind::Unsupported if !error.is_fatal() => error
            .explained(ErrorKind::InvalidArgument, |reason| {
                format!("{cause} ({reason})")
            }),
        _ => error,
    }
}

impl Backing for Shared {
    fn release(self: Box<Self>, context: &Context, uses: Uses) {
        order::after(context, uses, move || drop(self));
    }

    fn close(self: Box<Self>, _: &Context) -> Result<()> {
        Ok(())
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if self.ours.is_some() {
            Heap::device(&self.reservation.context).count_mapping(self.reservation.bytes, 0);
        }
    }
}
