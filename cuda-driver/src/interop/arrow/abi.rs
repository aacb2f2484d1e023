//! The C structs, which arrow-rs has only for host memory.

use std::ffi::{c_char, c_int, c_void};
use std::{mem, ptr};

use arrow_schema::ffi::FFI_ArrowSchema;

use crate::error::{Error, Result};

#[derive(Debug)]
#[repr(C)]
pub(super) struct ArrowArray {
    pub(super) length: i64,
    pub(super) null_count: i64,
    pub(super) offset: i64,
    pub(super) n_buffers: i64,
    pub(super) n_children: i64,
    pub(super) buffers: *mut *const c_void,
    pub(super) children: *mut *mut Self,
    pub(super) dictionary: *mut Self,
    pub(super) release: Option<unsafe extern "C" fn(*mut Self)>,
    pub(super) private_data: *mut c_void,
}

/// C's `struct ArrowDeviceArray`. Dropping it calls `release`, unless it is released.
///
/// To hand it to C, [`write`](ptr::write) it to the consumer's struct. To have C fill it in, pass `&mut` of an
/// [`empty`](Self::empty) one. It is `Send`, so the `release` that C writes there must work on any thread.
#[derive(Debug)]
#[must_use = "dropping it releases the array"]
#[repr(C)]
pub struct ArrowDeviceArray {
    pub(super) array: ArrowArray,
    pub(super) device_id: i64,
    pub(super) device_type: i32,
    pub(super) sync_event: *mut c_void,
    pub(super) reserved: [i64; 3],
}

/// C's `struct ArrowDeviceArrayStream`, which is passed like an [`ArrowDeviceArray`]. Dropping it calls `release`.
#[derive(Debug)]
#[must_use = "dropping it releases the stream"]
#[repr(C)]
pub struct ArrowDeviceArrayStream {
    pub(super) device_type: i32,
    pub(super) get_schema: Option<unsafe extern "C" fn(*mut Self, *mut FFI_ArrowSchema) -> c_int>,
    pub(super) get_next: Option<unsafe extern "C" fn(*mut Self, *mut ArrowDeviceArray) -> c_int>,
    pub(super) get_last_error: Option<unsafe extern "C" fn(*mut Self) -> *const c_char>,
    pub(super) release: Option<unsafe extern "C" fn(*mut Self)>,
    pub(super) private_data: *mut c_void,
}

/// The fields of [`FFI_ArrowSchema`], whose accessors panic on bad input.
#[repr(C)]
pub(super) struct ArrowSchema {
    pub(super) format: *const c_char,
    pub(super) name: *const c_char,
    metadata: *const c_char,
    flags: i64,
    pub(super) n_children: i64,
    pub(super) children: *mut *mut Self,
    pub(super) dictionary: *mut Self,
    pub(super) release: Option<unsafe extern "C" fn(*mut Self)>,
    private_data: *mut c_void,
}

macro_rules! assert_layout {
    ($type:ty, $size:literal, $($field:ident $offset:literal),*) => {
        #[cfg(target_pointer_width = "64")]
        const _: () = assert!(size_of::<$type>() == $size $(&& mem::offset_of!($type, $field) == $offset)*);
    };
}
assert_layout!(ArrowArray, 80, length 0, null_count 8, offset 16, n_buffers 24, n_children 32,
    buffers 40, children 48, dictionary 56, release 64, private_data 72);
assert_layout!(ArrowDeviceArray, 128, array 0, device_id 80, device_type 88, sync_event 96, reserved 104);
assert_layout!(ArrowDeviceArrayStream, 48, device_type 0, get_schema 8, get_next 16, get_last_error 24,
    release 32, private_data 40);
assert_layout!(ArrowSchema, 72, format 0, name 8, metadata 16, flags 24, n_children 32, children 40,
    dictionary 48, release 56, private_data 64);
const _: () = assert!(size_of::<ArrowSchema>() == size_of::<FFI_ArrowSchema>());

impl Drop for ArrowArray {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: we own the struct, and it is not released.
            unsafe { release(self) }
        }
    }
}

impl Drop for ArrowDeviceArrayStream {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: we own the struct, and it is not released.
            unsafe { release(self) }
        }
    }
}

macro_rules! movable {
    ($type:ty, $what:literal, $($release:ident).+) => {
        // SAFETY: our own callbacks work on any thread, and `from_raw` and the imports ask that of other people's.
        unsafe impl Send for $type {}

        impl $type {
            /// A released struct, for a producer to fill in.
            pub fn empty() -> Self {
                // SAFETY: every field is an integer, a raw pointer or an optional function.
                unsafe { mem::zeroed() }
            }

            /// Moves the struct out of `raw`, and leaves a released one there.
            ///
            /// # Errors
            /// If `raw` is null.
            ///
            /// # Safety
            /// `raw` must be null or point to a writable struct that is ours to take, whose callbacks work on any thread.
            pub unsafe fn from_raw(raw: *mut Self) -> Result<Self> {
                if raw.is_null() {
                    return Err(Error::invalid("the pointer is null").doing(concat!("take an Arrow ", $what)));
                }
                // SAFETY: the caller vouches for `raw`.
                Ok(unsafe { ptr::replace(raw, Self::empty()) })
            }

            /// Whether it holds nothing.
            #[must_use]
            pub fn is_released(&self) -> bool {
                self.$($release).+.is_none()
            }

            /// The kind of device that the data is on: 2 for CUDA.
            #[must_use]
            pub fn device_type(&self) -> i32 {
                self.device_type
            }
        }
    };
}
movable!(ArrowDeviceArray, "array", array.release);
movable!(ArrowDeviceArrayStream, "stream", release);

// SAFETY: a shared reference only reads fields.
unsafe impl Sync for ArrowDeviceArray {}

impl ArrowDeviceArray {
    /// The number of the device that the data is on, which tells what context to import it into.
    #[must_use]
    pub fn device_id(&self) -> i64 {
        self.device_id
    }
}

/// The error for a struct whose `release` is null.
pub(super) fn released(what: &str) -> Error {
    Error::invalid(format!(
        "the {what} is released; it can only be consumed once"
    ))
}

/// The `count` structs that `children` points to.
///
/// # Safety
/// `children` must be null or have `count` pointers, each null or valid for `'a`.
pub(super) unsafe fn children<'a, T>(children: *mut *mut T, count: usize) -> Result<Vec<&'a T>> {
    let child = |index: usize| {
        // SAFETY: passed on from the caller.
        let child = (!children.is_null()).then(|| unsafe { (*children.add(index)).as_ref() });
        child
            .flatten()
            .ok_or_else(|| Error::invalid(format!("child {index} of {count} is null")))
    };
    (0..count).map(child).collect()
}
