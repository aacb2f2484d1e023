//! The driver's functions, and the macro that calls them.

use once_cell::sync::OnceCell;

use super::locks;
use crate::error::{Error, ErrorKind, Result};
use crate::sys::{self, CUresult};

/// The functions and the number that `cuDriverGetVersion` gave. [`Driver`](crate::Driver) fills it in.
pub(super) static LOADED: OnceCell<(sys::Driver, u32)> = OnceCell::new();

#[inline]
pub(crate) fn table() -> Result<&'static sys::Driver> {
    match LOADED.get() {
        Some((table, _)) => Ok(table),
        None => Err(Error::new(
            ErrorKind::NoDriver,
            "the driver has not been loaded",
        )),
    }
}

#[inline]
pub(crate) fn check(function: &'static str, code: CUresult) -> Result<()> {
    Error::check(function, code)
}

/// Like [`check`] for the query functions, which answer "not ready" with a status.
pub(crate) fn check_ready(function: &'static str, code: CUresult) -> Result<bool> {
    if code == CUresult::CUDA_ERROR_NOT_READY {
        Ok(false)
    } else {
        check(function, code).map(|()| true)
    }
}

/// In a debug build, panics if `function` can wait for the GPU and this thread holds a lock.
#[inline(always)]
pub(crate) fn assert_may_call(function: &str) {
    const FREES: [&str; 4] = [
        "cuMemFree_v2",
        "cuMemFreeHost",
        "cuMemHostUnregister",
        "cuModuleUnload",
    ];
    if cfg!(debug_assertions) && (function.ends_with("Synchronize") || FREES.contains(&function)) {
        locks::assert_unlocked(function);
    }
}

/// Calls a driver function, and gives a `Result<()>`. Needs an `unsafe` block, like the function itself.
macro_rules! call {
    ($name:ident($($argument:expr),* $(,)?)) => {{
        $crate::runtime::table::assert_may_call(stringify!($name));
        $crate::runtime::table::call!(check, $name($($argument),*))
    }};
    ($check:ident, $name:ident($($argument:expr),* $(,)?)) => {
        // With `and_then`, each use would compile a closure, which is not always inlined.
        match $crate::runtime::table::table() {
            Ok(table) => match table.$name() {
                Ok(function) => $crate::runtime::table::$check(stringify!($name), function($($argument),*)),
                Err(missing) => Err($crate::Error::from(missing)),
            },
            Err(error) => Err(error),
        }
    };
}
pub(crate) use call;
