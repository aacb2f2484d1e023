//! A call from a host that lends a stream from its pool, and two device pointers.

use std::ffi::c_int;

use cuda_driver::sys::{CUdeviceptr, CUstream};
use cuda_driver::{Stream, View, ViewMut};

use crate::{Plugin, status};

/// `y += a * x` in the order of `stream`, which goes back through `give_back(ticket)` exactly once, also on failure.
///
/// # Safety
/// The stream must live until it is given back. `x` and `y` must hold `len` floats each, in the order of the stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plugin_axpy(
    plugin: &Plugin,
    stream: CUstream,
    give_back: extern "C" fn(usize),
    ticket: usize,
    a: f32,
    x: CUdeviceptr,
    y: CUdeviceptr,
    len: usize,
) -> c_int {
    status(|| {
        // SAFETY: the pool keeps the stream alive until it is given back.
        let stream = unsafe { Stream::wrap(&plugin.context, stream, move |_| give_back(ticket))? };
        // SAFETY: the host lends `x` for reading, in the order of the stream.
        let x = unsafe { View::<f32>::borrow_raw(&stream, x, len)? };
        // SAFETY: the same for `y`, for writing too.
        let mut y = unsafe { ViewMut::<f32>::borrow_raw(&stream, y, len)? };
        plugin.kernels.axpy(&stream, a / 4.0, &x, &mut y)?;
        stream.batch(|stream| {
            plugin.kernels.axpy(stream, a / 8.0, &x, &mut y)?;
            plugin.kernels.axpy(stream, a / 8.0, &x, &mut y)
        })?;

        // The other half runs late and on a stream that the host knows nothing of.
        let side = plugin.context.create_stream()?;
        if stream.is_capturing()? {
            side.wait_stream(&stream)?;
        }
        plugin.kernels.spin(&side, 2)?;
        plugin
            .kernels
            .axpy(&side, a / 2.0, &side.upload(&x)?, &mut y)
    })
}
