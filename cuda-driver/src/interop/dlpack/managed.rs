//! An owned pointer to either of DLPack's two managed structs.

use std::ffi::{CStr, c_void};
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use dlpark::ffi::{DLManagedTensor, DLManagedTensorVersioned};

use crate::error::{Error, Result};

/// A `DLManagedTensorVersioned*` or a legacy `DLManagedTensor*`. Dropping it calls the deleter.
///
/// The pointers are untyped, as in a Python capsule, so they go with any binding of `dlpack.h`.
#[doc(alias("DLManagedTensor", "DLManagedTensorVersioned"))]
#[derive(Debug)]
#[must_use = "dropping it calls the deleter"]
pub struct ManagedTensor(pub(super) Pointer);

#[derive(Clone, Copy, Debug)]
pub(super) enum Pointer {
    Versioned(NonNull<DLManagedTensorVersioned>),
    Legacy(NonNull<DLManagedTensor>),
}

// SAFETY: nobody changes the struct, and its constructors ask for a deleter that works on any thread.
unsafe impl Send for ManagedTensor {}
// SAFETY: a shared reference only gives the pointer's value.
unsafe impl Sync for ManagedTensor {}

fn non_null<T>(raw: *mut c_void) -> Result<NonNull<T>> {
    NonNull::new(raw.cast())
        .ok_or_else(|| Error::invalid("the pointer is null").doing("take a DLPack tensor"))
}

impl ManagedTensor {
    /// Takes over a `DLManagedTensorVersioned*`, as found in a capsule named `dltensor_versioned`.
    ///
    /// # Errors
    /// If it is null.
    ///
    /// # Safety
    /// `raw` must be null or point to that struct, of any version. Nobody else may change it or call its deleter,
    /// which must work on any thread.
    pub unsafe fn from_raw(raw: *mut c_void) -> Result<Self> {
        non_null(raw).map(Pointer::Versioned).map(Self)
    }

    /// Takes over a `DLManagedTensor*`, as found in a capsule named `dltensor`.
    ///
    /// # Errors
    /// If it is null.
    ///
    /// # Safety
    /// As for [`from_raw`](Self::from_raw), with the legacy struct.
    pub unsafe fn from_raw_legacy(raw: *mut c_void) -> Result<Self> {
        non_null(raw).map(Pointer::Legacy).map(Self)
    }

    /// Whether it is the struct from before DLPack 1.0, which has no version and no flags.
    #[must_use]
    pub fn is_legacy(&self) -> bool {
        matches!(self.0, Pointer::Legacy(_))
    }

    /// The name that a Python capsule around it must have.
    #[must_use]
    pub fn capsule_name(&self) -> &'static CStr {
        match self.0 {
            Pointer::Versioned(_) => c"dltensor_versioned",
            Pointer::Legacy(_) => c"dltensor",
        }
    }

    /// The pointer, valid while this is.
    #[must_use]
    pub fn as_raw(&self) -> *mut c_void {
        match self.0 {
            Pointer::Versioned(pointer) => pointer.as_ptr().cast(),
            Pointer::Legacy(pointer) => pointer.as_ptr().cast(),
        }
    }

    /// Gives up the pointer. Whoever gets it calls the deleter once, or leaks the tensor.
    #[must_use]
    pub fn into_raw(self) -> *mut c_void {
        ManuallyDrop::new(self).as_raw()
    }
}

impl Drop for ManagedTensor {
    fn drop(&mut self) {
        // SAFETY: we own the struct. Only the deleter is read, whose place is the same in every version.
        unsafe {
            match self.0 {
                Pointer::Versioned(pointer) => {
                    (*pointer.as_ptr()).deleter.map(|it| it(pointer.as_ptr()))
                }
                Pointer::Legacy(pointer) => {
                    (*pointer.as_ptr()).deleter.map(|it| it(pointer.as_ptr()))
                }
            }
        };
    }
}
