//! Calls that leave something behind which runs this plug-in's code later, for a host that unloads it meanwhile.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::pin::pin;
use std::sync::OnceLock;
use std::task::{self, Waker};

use cuda_driver::arrow::arrow_schema::DataType;
use cuda_driver::arrow::{ArrowDeviceArray, DeviceArray};
use cuda_driver::sys::CUdeviceptr;
use cuda_driver::{Context, DeviceBuffer, PinnedBuffer};

use crate::{Plugin, status};

/// Queues slow work on `bytes` of device memory and as many of pinned memory, and drops it all.
/// The address of the pinned memory goes to `pinned_at`.
#[unsafe(no_mangle)]
pub extern "C" fn plugin_start_work(
    plugin: &Plugin,
    bytes: usize,
    pinned_at: &mut *mut c_void,
) -> c_int {
    status(|| {
        let stream = plugin.context.create_stream()?;
        let mut pinned = PinnedBuffer::<u8>::zeros(&plugin.context, bytes)?;
        let device = stream.uninit::<u8>(bytes)?;
        *pinned_at = pinned.as_raw().cast();
        plugin.kernels.spin(&stream, 20)?;
        stream.copy(&device.slice(..4), &mut pinned.slice_mut(..4))?;
        // A future that is polled once sets the thread that wakes futures to work.
        let _ =
            pin!(stream.synchronize_async()).poll(&mut task::Context::from_waker(Waker::noop()));
        Ok(())
    })
}

/// Sets the float at `x` to 1 behind slow work, and then gives it back.
///
/// # Safety
/// `x` must be device memory that nobody else uses until it is given back.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plugin_fill_late(
    plugin: &Plugin,
    x: CUdeviceptr,
    give_back: extern "C" fn(),
) -> c_int {
    status(|| {
        let stream = plugin.context.create_stream()?;
        // SAFETY: passed on from the caller.
        let mut x = unsafe { DeviceBuffer::<f32>::wrap(&stream, x, 1, move |_| give_back())? };
        plugin.kernels.spin(&stream, 20)?;
        stream.fill(1.0, &mut x)
    })
}

/// Calls `call` from a host closure, behind slow work.
#[unsafe(no_mangle)]
pub extern "C" fn plugin_call_late(plugin: &Plugin, call: extern "C" fn()) -> c_int {
    status(|| {
        let stream = plugin.context.create_stream()?;
        plugin.kernels.spin(&stream, 20)?;
        stream.run_on_host_once(move || call())
    })
}

/// Exports the floats 0, 1 and 2 as an Arrow array.
#[unsafe(no_mangle)]
pub extern "C" fn plugin_column(plugin: &Plugin, out: &mut MaybeUninit<ArrowDeviceArray>) -> c_int {
    status(|| {
        let stream = plugin.context.create_stream()?;
        let values = stream.upload(&[0.0f32, 1.0, 2.0])?;
        let (array, _) = DeviceArray::from_values(DataType::Float32, values)?.export(&stream)?;
        out.write(array);
        Ok(())
    })
}

/// Keeps the context in a static, which nothing ever drops. Returns whether an earlier call has done so.
#[unsafe(no_mangle)]
pub extern "C" fn plugin_keep_context(plugin: &Plugin) -> bool {
    static KEPT: OnceLock<Context> = OnceLock::new();
    KEPT.set(plugin.context.clone()).is_err()
}
