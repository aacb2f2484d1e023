//! Record batches in and out.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use cuda_driver::arrow::{ArrowDeviceArray, DeviceBatch, FFI_ArrowSchema};

use crate::{Plugin, status};

/// Takes a batch and gives an equal one: the same memory, or with `copy`, what arrow-rs made of it on the host.
///
/// # Safety
/// As for [`ArrowDeviceArray::from_raw`] and [`DeviceBatch::import`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plugin_echo(
    plugin: &Plugin,
    array: *mut ArrowDeviceArray,
    schema: &FFI_ArrowSchema,
    copy: bool,
    out_array: &mut MaybeUninit<ArrowDeviceArray>,
    out_schema: &mut MaybeUninit<FFI_ArrowSchema>,
) -> c_int {
    status(|| {
        // SAFETY: the caller gives the array away.
        let array = unsafe { ArrowDeviceArray::from_raw(array)? };
        let stream = plugin.context.create_stream()?;
        // SAFETY: the caller follows the interface.
        let mut batch = unsafe { DeviceBatch::import(&stream, array, schema)? };
        if copy {
            batch = DeviceBatch::upload(&stream, &batch.download(&stream)?)?;
        }
        let (array, schema) = batch.export(&stream)?;
        out_array.write(array);
        out_schema.write(schema);
        Ok(())
    })
}
