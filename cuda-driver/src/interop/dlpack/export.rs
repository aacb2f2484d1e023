//! Giving a tensor to someone else.

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use dlpark::DlpackFlags;
use dlpark::ffi::{
    DLDataType, DLDataTypeCode, DLDevice, DLDeviceType, DLManagedTensor, DLManagedTensorVersioned,
    DLPACK_MAJOR_VERSION, DLPackVersion, DLTensor,
};

use super::consumer::Consumer;
use super::fence::Fence;
use super::managed::{ManagedTensor, Pointer};
use super::tensor::Tensor;
use crate::buffer::endpoint::{AsView, Sealed};
use crate::error::{Doing, Error, Result};
use crate::interop::protocols::begin_export;
use crate::order::{Hold, Mode};
use crate::runtime::process;

/// The oldest version that has all we use. Consumers may refuse one newer than their own.
const VERSION: DLPackVersion = DLPackVersion {
    major: DLPACK_MAJOR_VERSION,
    minor: 0,
};

/// What `manager_ctx` points to.
struct Manager {
    shape: Vec<i64>,
    strides: Vec<i64>,
    fence: Fence,
    hold: Hold,
    tensor: Arc<Tensor>,
}

impl Tensor {
    /// Gives the tensor away, writable unless it is read-only. [`Consumer`] tells when its memory is released.
    /// Until the deleter is called, launching a graph of ours that uses the memory is an error, as is launching a
    /// kernel whose module variable it is. After that, either comes after the consumer's work.
    ///
    /// # Errors
    /// If it is read-only and the consumer only reads the legacy struct, which cannot say so; if the consumer's
    /// stream is in our own capture or in another context; or if the driver fails. The tensor is dropped then.
    pub fn export(self, consumer: &Consumer) -> Result<ManagedTensor> {
        let mode = if self.is_read_only() {
            Mode::Read
        } else {
            Mode::Write
        };
        export(Arc::new(self), mode, consumer)
    }

    /// Exports the tensor as read-only, and keeps it. Some consumers refuse that flag, and some ignore it.
    /// A write by one of those is not ordered against our own use of the tensor.
    ///
    /// # Errors
    /// As [`export`](Self::export).
    pub fn share(self: &Arc<Self>, consumer: &Consumer) -> Result<ManagedTensor> {
        export(Arc::clone(self), Mode::Read, consumer)
    }

    /// Exports the tensor as writable, and keeps it, as an object whose `__dlpack__` can be called twice must.
    ///
    /// # Errors
    /// As [`export`](Self::export), or if the tensor is read-only.
    ///
    /// # Safety
    /// No other thread may be in a call that uses the tensor. The library does not see the consumer's writes, so
    /// the caller must order them against all other use of the tensor, ours and other consumers'.
    pub unsafe fn share_mut(self: &Arc<Self>, consumer: &Consumer) -> Result<ManagedTensor> {
        export(Arc::clone(self), Mode::Write, consumer)
    }
}

fn export(tensor: Arc<Tensor>, mode: Mode, consumer: &Consumer) -> Result<ManagedTensor> {
    let manager = Manager::new(tensor, mode, consumer).doing("export a DLPack tensor")?;
    let manager = Box::into_raw(Box::new(manager));
    // SAFETY: it was just allocated, and is not moved again until the deleter.
    let (dl_tensor, manager_ctx) = (unsafe { (*manager).describe() }, manager.cast());
    Ok(ManagedTensor(if consumer.legacy {
        Pointer::Legacy(leak(DLManagedTensor {
            dl_tensor,
            manager_ctx,
            deleter: Some(delete_legacy),
        }))
    } else {
        Pointer::Versioned(leak(DLManagedTensorVersioned {
            version: VERSION,
            manager_ctx,
            deleter: Some(delete_versioned),
            flags: match mode {
                Mode::Read => DlpackFlags::READ_ONLY,
                _ => DlpackFlags::empty(),
            },
            dl_tensor,
        }))
    }))
}

fn leak<T>(value: T) -> NonNull<T> {
    NonNull::from(Box::leak(Box::new(value)))
}

impl Manager {
    fn new(tensor: Arc<Tensor>, mode: Mode, consumer: &Consumer) -> Result<Self> {
        if consumer.legacy && mode == Mode::Read {
            return Err(Error::invalid(
                "it is read-only, which the legacy struct cannot say; copy it, or pass a `max_version` of (1, 0)",
            ));
        }
        let fence = Fence::new(consumer)?;
        let region = tensor.memory.region(Sealed);
        let access = region
            .part(tensor.span.start, tensor.span.len())
            .access(mode);
        let hold = begin_export(&consumer.stream, &[access])?;
        Ok(Self {
            shape: tensor.shape().iter().map(|&it| it as i64).collect(),
            strides: tensor.strides().iter().map(|&it| it as i64).collect(),
            fence,
            hold,
            tensor,
        })
    }

    /// The offset goes into the address, since some consumers ignore or refuse `byte_offset`.
    fn describe(&mut self) -> DLTensor {
        let tensor = &self.tensor;
        DLTensor {
            data: ptr::with_exposed_provenance_mut(tensor.as_raw() as usize),
            device: DLDevice {
                device_type: DLDeviceType::CUDA,
                device_id: tensor.dlpack_device().1,
            },
            ndim: self.shape.len() as i32,
            dtype: DLDataType {
                code: DLDataTypeCode(tensor.data_type.code()),
                bits: tensor.data_type.bits(),
                lanes: tensor.data_type.lanes(),
            },
            shape: self.shape.as_mut_ptr(),
            strides: self.strides.as_mut_ptr(),
            byte_offset: 0,
        }
    }
}

/// # Safety
/// `managed` must be null, or come from `export` and not be used again.
unsafe extern "C" fn delete_versioned(managed: *mut DLManagedTensorVersioned) {
    // SAFETY: passed on from the caller.
    unsafe { delete(managed, |managed| managed.manager_ctx) }
}

/// # Safety
/// As for [`delete_versioned`].
unsafe extern "C" fn delete_legacy(managed: *mut DLManagedTensor) {
    // SAFETY: passed on from the caller.
    unsafe { delete(managed, |managed| managed.manager_ctx) }
}

/// # Safety
/// As for [`delete_versioned`], and `manager` must give the struct's `manager_ctx`.
unsafe fn delete<T>(managed: *mut T, manager: fn(&T) -> *mut c_void) {
    if managed.is_null() || !process::is_running() {
        return;
    }
    // SAFETY: `export` made both from boxes, and nobody uses them again.
    let manager = unsafe { Box::from_raw(manager(&Box::from_raw(managed)).cast::<Manager>()) };
    process::contain("a DLPack deleter", move || {
        manager.fence.release(manager.hold, manager.tensor)
    });
}
