//! The Rust half of `python/plugin.py`.

use std::ffi::{c_char, c_int, c_void};
use std::sync::{Arc, OnceLock};

use cuda_driver::dlpack::{Consumer, ManagedTensor, Tensor};
use cuda_driver::sys::CUstream;
use cuda_driver::{Result, Stream};

use crate::{Plugin, status};

/// A tensor that a Python object owns, and the stream that made it.
#[derive(Debug)]
pub struct Output {
    tensor: Arc<Tensor>,
    stream: Stream,
}

/// The contents of a capsule, whichever struct it holds.
#[repr(C)]
#[derive(Debug)]
pub struct Contents {
    pointer: *mut c_void,
    legacy: bool,
}

impl Contents {
    /// # Safety
    /// As for [`ManagedTensor::from_raw`].
    unsafe fn take(self) -> Result<ManagedTensor> {
        // SAFETY: passed on from the caller.
        unsafe {
            match self.legacy {
                true => ManagedTensor::from_raw_legacy(self.pointer),
                false => ManagedTensor::from_raw(self.pointer),
            }
        }
    }
}

fn output(tensor: Tensor, stream: Stream) -> Option<Box<Output>> {
    let tensor = Arc::new(tensor);
    Some(Box::new(Output { tensor, stream }))
}

/// Makes `a * x`. It takes `x` over, also on failure.
///
/// # Safety
/// `x` must be a tensor that is ready on `stream`, which must outlive the output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plugin_scale(
    plugin: &Plugin,
    stream: CUstream,
    a: f32,
    x: Contents,
    out: &mut Option<Box<Output>>,
) -> c_int {
    status(|| {
        // SAFETY: the capsule was renamed, so the struct is ours.
        let x = unsafe { x.take()? };
        // SAFETY: the Python object that owns the output keeps the stream alive.
        let stream = unsafe { Stream::borrow_raw(&plugin.context, stream)? };
        // SAFETY: the producer was given this stream, and goes on working in its order.
        let x = unsafe { Tensor::import(&stream, x)? };
        let mut y = stream.zeros::<f32>(x.len())?;
        plugin.kernels.axpy(&stream, a, &x.as_view()?, &mut y)?;
        *out = output(Tensor::new(y, x.shape())?, stream);
        Ok(())
    })
}

/// `y += a * x` in place, late and on a stream of the plug-in's own. It takes both over, also on failure.
///
/// # Safety
/// `x` and `y` must be tensors that do not overlap and are ready on `stream`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plugin_add_to(
    plugin: &Plugin,
    stream: CUstream,
    a: f32,
    x: Contents,
    y: Contents,
) -> c_int {
    // SAFETY: passed on from the caller, whose work comes after ours once the tensors are handed back.
    status(|| unsafe {
        let (x, y) = (x.take(), y.take());
        let stream = Stream::borrow_raw(&plugin.context, stream)?;
        let (x, mut y) = (Tensor::import(&stream, x?)?, Tensor::import(&stream, y?)?);
        let side = plugin.context.create_stream()?;
        plugin.kernels.spin(&side, 20)?;
        let launched = plugin
            .kernels
            .axpy(&side, a, &x.as_view()?, &mut y.as_view_mut()?);
        launched.and(x.hand_back(&stream)).and(y.hand_back(&stream))
    })
}

/// Makes `0, 1, ..` behind slow work, on a stream of the plug-in's own.
#[unsafe(no_mangle)]
pub extern "C" fn plugin_count(plugin: &Plugin, len: u16, out: &mut Option<Box<Output>>) -> c_int {
    status(|| {
        let stream = plugin.context.create_stream()?;
        let numbers = stream.upload(&(0..len).map(f32::from).collect::<Vec<_>>())?;
        let mut late = stream.zeros::<f32>(len.into())?;
        plugin.kernels.spin(&stream, 50)?;
        stream.copy(&numbers, &mut late)?;
        *out = output(Tensor::new(late, &[len.into()])?, stream);
        Ok(())
    })
}

/// The body of `__dlpack__`. A null `stream` or `max_version` is Python's `None`.
///
/// # Safety
/// As for [`Consumer::from_argument`], [`Consumer::keep_stream`] and [`Tensor::share_mut`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn output_export(
    output: &Output,
    stream: Option<&isize>,
    max_version: Option<&[u32; 2]>,
    keep_stream: bool,
    out: &mut Contents,
) -> c_int {
    status(|| {
        // SAFETY: the consumer's stream is alive during this call.
        let mut consumer = unsafe { Consumer::from_argument(&output.stream, stream.copied())? }
            .max_version(max_version.map(|&version| version.into()));
        if keep_stream {
            // SAFETY: the caller knows that this consumer never destroys a stream.
            consumer = unsafe { consumer.keep_stream(true) };
        }
        // SAFETY: in Python, ordering the users of shared memory is the programmer's job.
        let managed = unsafe { output.tensor.share_mut(&consumer)? };
        (out.legacy, out.pointer) = (managed.is_legacy(), managed.into_raw());
        Ok(())
    })
}

/// The address of the elements.
#[unsafe(no_mangle)]
pub extern "C" fn output_address(output: &Output) -> u64 {
    output.tensor.as_raw()
}

/// How many exports still hold the memory.
#[unsafe(no_mangle)]
pub extern "C" fn output_exports(output: &Output) -> usize {
    Arc::strong_count(&output.tensor) - 1
}

/// Downloads the first elements.
///
/// # Safety
/// `out` must have room for `len` floats.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn output_read(output: &Output, out: *mut f32, len: usize) -> c_int {
    // SAFETY: passed on from the caller.
    let out = unsafe { std::slice::from_raw_parts_mut(out, len) };
    status(|| (output.stream).copy(&output.tensor.as_view()?.try_slice(..len)?, out))
}

/// Drops the Python object's hold on the tensor.
#[unsafe(no_mangle)]
pub extern "C" fn output_drop(output: Option<Box<Output>>) {
    drop(output);
}

type IsValid = unsafe extern "C" fn(*mut c_void, *const c_char) -> c_int;
type GetPointer = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// `PyCapsule_IsValid` and `PyCapsule_GetPointer`. Linking to them would keep C hosts from loading the plug-in.
static PYTHON: OnceLock<(IsValid, GetPointer)> = OnceLock::new();

/// Tells [`capsule_destructor`] where Python's functions are.
#[unsafe(no_mangle)]
pub extern "C" fn plugin_use_python(is_valid: IsValid, get_pointer: GetPointer) {
    PYTHON.get_or_init(|| (is_valid, get_pointer));
}

/// Deletes the tensor in a capsule that nobody took. One that was taken has another name.
///
/// # Safety
/// Only for Python to call, on a capsule around what [`output_export`] gave.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn capsule_destructor(capsule: *mut c_void) {
    let Some((is_valid, get_pointer)) = PYTHON.get() else {
        return;
    };
    for (name, legacy) in [(c"dltensor_versioned", false), (c"dltensor", true)] {
        // SAFETY: Python holds its lock, and a capsule that still has this name owns its struct.
        unsafe {
            if is_valid(capsule, name.as_ptr()) != 0 {
                let pointer = get_pointer(capsule, name.as_ptr());
                drop(Contents { pointer, legacy }.take());
            }
        }
    }
}
