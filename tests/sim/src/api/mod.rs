//! The exported driver functions.
//!
//! To add one, write it inside the `calls!` of the file for its subject. The macro exports it,
//! lists it for [`lookup`](crate::lookup), and wraps it in [`Call::run`](crate::call::Call::run),
//! which counts it and injects failures. If it is newer than CUDA 12.0, add it to [`NEWER`].

use std::ffi::c_void;

use cuda_sys::CUresult;

use crate::table::{Status, valid};

macro_rules! calls {
    ($(
        $(#[$attribute:meta])*
        fn $name:ident($call:ident: &mut Call $(, $argument:ident: $type:ty)* $(,)?) -> Status
        $body:block
    )*) => {
        $(
            $(#[$attribute])*
            ///
            /// # Safety
            ///
            /// The arguments must be as the driver's documentation asks.
            #[unsafe(no_mangle)]
            unsafe extern "system" fn $name($($argument: $type),*) -> cuda_sys::CUresult {
                Call::run(stringify!($name), |$call| -> Status { $body })
            }
        )*

        pub(super) fn find(name: &str) -> Option<*const std::ffi::c_void> {
            match name {
                $(stringify!($name) => Some($name as *const std::ffi::c_void),)*
                _ => None,
            }
        }
    };
}

mod allocation;
mod capture;
mod context;
mod copy;
pub(crate) mod device;
mod event;
mod fill;
pub(crate) mod function;
mod graph;
mod green;
mod launch;
pub(crate) mod limit;
mod mapping;
pub(crate) mod module;
mod pointer;
mod pool;
mod sharing;
mod stream;
mod tensor_map;

const SUBJECTS: &[fn(&str) -> Option<*const c_void>] = &[
    allocation::find,
    capture::find,
    context::find,
    copy::find,
    device::find,
    event::find,
    fill::find,
    function::find,
    graph::find,
    green::find,
    launch::find,
    limit::find,
    mapping::find,
    module::find,
    pointer::find,
    pool::find,
    sharing::find,
    stream::find,
    tensor_map::find,
];

/// The functions that CUDA 12.0 lacks, with the driver version that brought each.
const NEWER: &[(&str, i32)] = &[
    ("cuCtxFromGreenCtx", 12040),
    ("cuCtxGetDevResource", 12040),
    ("cuDevResourceGenerateDesc", 12040),
    ("cuDevSmResourceSplitByCount", 12040),
    ("cuDeviceGetDevResource", 12040),
    ("cuFuncGetName", 12030),
    ("cuFuncGetParamInfo", 12040),
    ("cuGreenCtxCreate", 12040),
    ("cuGreenCtxDestroy", 12040),
    ("cuGreenCtxGetDevResource", 12040),
    ("cuGreenCtxStreamCreate", 12050),
    ("cuModuleEnumerateFunctions", 12040),
    ("cuModuleGetFunctionCount", 12040),
    ("cuStreamGetCtx_v2", 12050),
    ("cuStreamGetGreenCtx", 12040),
];

pub(crate) fn exists(name: &str, driver_version: i32) -> bool {
    !NEWER
        .iter()
        .any(|&(newer, since)| since > driver_version && newer == name)
}

pub(crate) fn find(name: &str) -> Option<*const c_void> {
    SUBJECTS.iter().find_map(|find| find(name))
}

/// A pointer through which a call answers. Only the caller of a driver function makes one, so it
/// is null or can be written.
#[repr(transparent)]
struct Out<T>(*mut T);

impl<T> Out<T> {
    fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// Refuses a null pointer, and only then makes the answer.
    fn make(&self, answer: impl FnOnce() -> Status<T>) -> Status {
        valid(!self.is_null())?;
        self.set_optional(answer()?);
        Ok(())
    }

    fn set(&self, answer: T) -> Status {
        self.make(|| Ok(answer))
    }

    fn set_optional(&self, answer: T) {
        if !self.is_null() {
            // SAFETY: it is not null, so the driver's caller lets us write it.
            unsafe { self.0.write_unaligned(answer) };
        }
    }

    /// Writes `answers` one after another, if the pointer is not null.
    ///
    /// # Safety
    ///
    /// The caller of the driver function must have offered room for that many.
    unsafe fn fill(&self, answers: impl IntoIterator<Item = T>) {
        for (index, answer) in answers
            .into_iter()
            .enumerate()
            .take_while(|_| !self.is_null())
        {
            // SAFETY: there is room, by this function's contract.
            unsafe { self.0.add(index).write(answer) };
        }
    }
}

impl Out<c_void> {
    /// Answers a call whose result has a type that depends on the attribute asked for.
    ///
    /// # Safety
    ///
    /// `T` must be as large as the type that the driver's documentation gives the attribute.
    unsafe fn set_as<T>(&self, answer: T) -> Status {
        Out(self.0.cast()).set(answer)
    }
}

/// A pointer argument that must not be null.
fn given<T>(argument: Option<T>) -> Status<T> {
    Ok(argument.ok_or(CUresult::CUDA_ERROR_INVALID_VALUE)?)
}

/// An array argument.
///
/// # Safety
///
/// Unless it is null, `start` must point to `len` values that last for the call.
unsafe fn array<'a, T>(start: *const T, len: usize) -> Status<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    valid(!start.is_null())?;
    // SAFETY: it is not null, and this function's contract says the rest.
    Ok(unsafe { std::slice::from_raw_parts(start, len) })
}

/// Writes as much of `text` as fits in `room` bytes with a terminator, and returns how much did.
///
/// # Safety
///
/// `buffer` must be null or have that room.
unsafe fn write_text(buffer: &Out<u8>, room: usize, text: &str) -> usize {
    let len = text.len().min(room.saturating_sub(1));
    // SAFETY: at most `room` bytes are written.
    unsafe { buffer.fill(text.bytes().take(len).chain([0]).take(room)) };
    len
}
