//! Turning what a C function returns into an error.

use std::ffi::{CStr, c_char};

use crate::error::{Error, ErrorKind, Result};
use crate::sys::CUresult;

/// A library's status code, for the `status` option of [`#[functions]`](crate::functions).
///
/// The integers are statuses, with zero for success. Implement it for a type of your own if other values mean success too.
pub trait Status: Copy {
    /// The number, which [`Error::status`] then gives.
    fn code(self) -> i64;

    /// Whether the call has worked.
    fn is_success(self) -> bool {
        self.code() == 0
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Status for $type {
            #[inline]
            fn code(self) -> i64 {
                self.into()
            }
        }
    )*};
}
integers!(i8, u8, i16, u16, i32, u32, i64);

impl Status for CUresult {
    #[inline]
    fn code(self) -> i64 {
        self.0.into()
    }
}

/// # Safety
/// `message` must give null, or a C string that lasts.
#[doc(hidden)]
#[inline]
pub unsafe fn check_status<S: Status>(
    symbol: &str,
    status: S,
    message: impl FnOnce(S) -> Result<*const c_char>,
) -> Result<()> {
    if status.is_success() {
        return Ok(());
    }
    let text = message(status).ok().filter(|text| !text.is_null());
    // SAFETY: passed on from the caller.
    let text = text.map(|text| unsafe { CStr::from_ptr(text) });
    Err(failed(symbol, status.code(), text))
}

#[cold]
fn failed(symbol: &str, code: i64, text: Option<&CStr>) -> Error {
    let text = text.map(|text| format!(": {}", text.to_string_lossy()));
    let reason = format!("{symbol} returned {code}{}", text.unwrap_or_default());
    Error::new(ErrorKind::Library, reason).with_status(code)
}
