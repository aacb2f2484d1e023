//! A Rust plug-in for programs that own their streams and memory. `hosts` calls it from C, and `python` from Python.
//!
//! Each function that can fail returns 0 or -1, and after -1 [`plugin_last_error`] has the message.

mod batches;
mod leftovers;
mod pool;
mod tensors;

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use cuda_driver::{Context, Result};

#[cuda_driver::kernels(Kernels, ptx = "kernels/interop.ptx")]
unsafe extern "C" {
    /// Keeps the stream busy for `ms` milliseconds.
    #[launch(threads = 1)]
    pub safe fn spin(ms: u32);

    /// `y += a * x`
    #[launch(threads = n)]
    pub safe fn axpy(#[len(x, y)] n: u32, a: f32, x: &[f32], y: &mut [f32]);
}

/// What the plug-in keeps between calls. Any number of threads can use it at once.
#[derive(Debug)]
pub struct Plugin {
    context: Context,
    kernels: Kernels,
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Turns an error or a panic into a status.
fn status(body: impl FnOnce() -> Result<()>) -> c_int {
    let message = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return 0,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the plug-in panicked".to_owned(),
    };
    LAST_ERROR.set(CString::new(message).unwrap_or_default());
    -1
}

/// The message of this thread's latest failure, valid until its next.
#[unsafe(no_mangle)]
pub extern "C" fn plugin_last_error() -> *const c_char {
    LAST_ERROR.with_borrow(|message| message.as_ptr())
}

/// Loads the kernels into the primary context of `device`, which is the one that the CUDA runtime uses.
#[unsafe(no_mangle)]
pub extern "C" fn plugin_open(device: usize, out: &mut Option<Box<Plugin>>) -> c_int {
    status(|| {
        let context = Context::primary(device)?;
        let kernels = Kernels::load(&context)?;
        *out = Some(Box::new(Plugin { context, kernels }));
        Ok(())
    })
}

/// Waits until all that the plug-in has let go of is back with its owners.
#[unsafe(no_mangle)]
pub extern "C" fn plugin_flush(plugin: &Plugin) -> c_int {
    status(|| plugin.context.flush())
}

/// Drops the plug-in.
#[unsafe(no_mangle)]
pub extern "C" fn plugin_close(plugin: Option<Box<Plugin>>) {
    drop(plugin);
}
