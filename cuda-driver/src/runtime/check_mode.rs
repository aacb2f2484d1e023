//! Whether check mode is on.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::error::{Error, Result};

const VARIABLE: &str = "CUDA_DRIVER_CHECK";

static IS_ON: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub(crate) fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// For when the driver is started, and so before any launch.
pub(super) fn read_environment() -> Result<()> {
    let value = std::env::var_os(VARIABLE).unwrap_or_default();
    match value.to_str().map(str::trim) {
        Some("" | "0") => IS_ON.store(false, Relaxed),
        Some("1") => IS_ON.store(true, Relaxed),
        _ => {
            let reason = format!("{VARIABLE} is {value:?}; set it to 1 for check mode, or to 0");
            return Err(Error::invalid(reason));
        }
    }
    Ok(())
}
