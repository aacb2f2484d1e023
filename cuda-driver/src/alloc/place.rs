//! Untyped memory: where a buffer's bytes are, and a range of them.

use std::any::type_name;
use std::sync::Arc;

use crate::context::Context;
use crate::error::{Error, Result};
use crate::order::{Backing, Mode, Operand, Properties, Resource, Use};
use crate::runtime::table::call;
use crate::sys::{CUdeviceptr, CUstream};

/// What the driver aligns every allocation to.
pub(crate) const ALIGNMENT: usize = 256;

/// The start of some memory within a resource.
#[derive(Clone)]
pub(crate) struct Place {
    pub(crate) resource: Arc<Resource>,
    pub(crate) offset: usize,
    /// On the device or on the host, as the resource's kind says. Null if it is empty.
    pub(crate) address: CUdeviceptr,
}

impl Place {
    /// A resource of its own.
    pub(crate) fn new(
        context: &Context,
        kind: &'static Properties,
        address: CUdeviceptr,
        bytes: usize,
        ready: Option<Use>,
        backing: Option<Box<dyn Backing>>,
    ) -> Self {
        Resource::new(context, kind, address, bytes, ready, backing).into()
    }

    /// A resource of its own, which is valid at once.
    pub(crate) fn backed(
        context: &Context,
        kind: &'static Properties,
        address: CUdeviceptr,
        bytes: usize,
        backing: impl Backing + 'static,
    ) -> Self {
        Self::new(context, kind, address, bytes, None, Some(Box::new(backing)))
    }

    pub(crate) fn empty(context: &Context, kind: &'static Properties) -> Self {
        Self::new(context, kind, 0, 0, None, None)
    }

    pub(crate) fn region(&self, bytes: usize) -> Region<'_> {
        self.region_at(0, bytes)
    }

    #[inline]
    pub(crate) fn region_at(&self, offset: usize, bytes: usize) -> Region<'_> {
        Region {
            place: self,
            offset,
            bytes,
            is_disjoint: false,
        }
    }
}

impl From<Arc<Resource>> for Place {
    #[inline]
    fn from(resource: Arc<Resource>) -> Self {
        Self {
            address: resource.address,
            resource,
            offset: 0,
        }
    }
}

/// The bytes of a buffer or view, for the length of one call.
#[derive(Clone, Copy)]
#[expect(
    missing_debug_implementations,
    reason = "not nameable outside the crate"
)]
pub struct Region<'a> {
    place: &'a Place,
    offset: usize,
    bytes: usize,
    /// Whether it is of a view from `assume_disjoint`.
    pub(crate) is_disjoint: bool,
}

impl<'a> Region<'a> {
    #[inline]
    pub(crate) fn address(self) -> CUdeviceptr {
        self.place.address + self.offset as u64
    }

    /// The address of pinned memory.
    pub(crate) fn host_pointer(self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address() as usize)
    }

    #[inline]
    pub(crate) fn bytes(self) -> usize {
        self.bytes
    }

    pub(crate) fn resource(self) -> &'a Arc<Resource> {
        &self.place.resource
    }

    pub(crate) fn context(self) -> &'a Context {
        &self.place.resource.context
    }

    /// # Panics
    /// If the part is out of range.
    pub(crate) fn part(self, offset: usize, bytes: usize) -> Self {
        assert!(offset <= self.bytes && bytes <= self.bytes - offset);
        Self {
            offset: self.offset + offset,
            bytes,
            ..self
        }
    }

    pub(crate) fn is_on_host(self) -> bool {
        self.place.resource.properties.is_on_host
    }

    /// Queues the driver's copy to `target`, which has the same size. At most one of the two is on the host.
    ///
    /// # Safety
    /// Only for the `enqueue` of an operation that reads this region and overwrites `target`.
    pub(crate) unsafe fn copy_to(self, target: Self, stream: CUstream) -> Result<()> {
        let (from, to, bytes) = (self.address(), target.address(), target.bytes);
        let (here, there) = (self.context().as_raw(), target.context().as_raw());
        // SAFETY: the stream is alive, and the operation orders and keeps both regions.
        unsafe {
            if self.is_on_host() {
                let from = self.host_pointer().cast();
                call!(cuMemcpyHtoDAsync_v2(to, from, bytes, stream))
            } else if target.is_on_host() {
                let to = target.host_pointer().cast();
                call!(cuMemcpyDtoHAsync_v2(to, from, bytes, stream))
            } else if here == there {
                call!(cuMemcpyDtoDAsync_v2(to, from, bytes, stream))
            } else {
                call!(cuMemcpyPeerAsync(to, there, from, here, bytes, stream))
            }
        }
    }

    #[inline]
    pub(crate) fn access(self, mode: Mode) -> Operand<'a> {
        let start = self.place.offset + self.offset;
        Operand::memory(&self.place.resource, start..start + self.bytes, mode)
    }

    /// The access of a kernel or of another library, which unlike a copy may touch only some of the bytes.
    #[inline]
    pub(crate) fn argument(self, mode: Mode) -> Operand<'a> {
        self.access(if self.is_disjoint {
            Mode::Disjoint
        } else {
            mode
        })
    }

    #[inline]
    pub(crate) fn read(self) -> Operand<'a> {
        self.access(Mode::Read)
    }

    #[inline]
    pub(crate) fn write(self) -> Operand<'a> {
        self.access(Mode::Write)
    }

    #[inline]
    pub(crate) fn overwrite(self) -> Operand<'a> {
        self.access(Mode::Overwrite)
    }
}

/// The size of `len` elements, which like a slice's is at most `isize::MAX`.
pub(crate) fn byte_len<T>(len: usize) -> Result<usize> {
    len.checked_mul(size_of::<T>())
        .filter(|&bytes| isize::try_from(bytes).is_ok())
        .ok_or_else(|| {
            Error::invalid(format!(
                "the size of {len} elements of `{}`, {} bytes each, overflows",
                type_name::<T>(),
                size_of::<T>()
            ))
        })
}

/// [`byte_len`] for memory that we allocate.
pub(crate) fn allocation_len<T>(len: usize) -> Result<usize> {
    if align_of::<T>() > ALIGNMENT {
        let reason = format!(
            "`{}` needs an alignment of {}, and the driver gives {ALIGNMENT}",
            type_name::<T>(),
            align_of::<T>()
        );
        return Err(Error::invalid(reason));
    }
    byte_len::<T>(len)
}

pub(crate) fn check_aligned<T>(address: CUdeviceptr) -> Result<()> {
    if address.is_multiple_of(align_of::<T>() as u64) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "the address {address:#x} is not aligned to the {} bytes that `{}` needs",
        align_of::<T>(),
        type_name::<T>()
    )))
}
