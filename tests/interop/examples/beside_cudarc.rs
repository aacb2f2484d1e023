//! Shares streams and memory with cudarc, in both directions, with no copy and no synchronisation between the two.
//!
//! `cargo run -p cuda-interop --example beside_cudarc`

use std::error::Error;
use std::sync::Arc;

use cuda_driver::sys::CUstream;
use cuda_driver::{Context, Stream, ViewMut};
use cuda_interop::Kernels;
use cudarc::driver::{CudaContext, DevicePtrMut};

fn main() -> Result<(), Box<dyn Error>> {
    // Both libraries use the device's primary context.
    let (cudarc, context) = (CudaContext::new(0)?, Context::primary(0)?);
    let kernels = Kernels::load(&context)?;

    // Our kernel on cudarc's stream and memory.
    let theirs = cudarc.new_stream()?;
    let (raw, owner) = (CUstream(theirs.cu_stream().cast()), Arc::clone(&theirs));
    // SAFETY: the closure keeps the stream alive.
    let stream = unsafe { Stream::wrap(&context, raw, move |_| drop(owner))? };
    let mut y = theirs.clone_htod(&[1.0f32; 4])?;
    {
        let (address, _tells_cudarc_of_the_write) = y.device_ptr_mut(&theirs);
        // SAFETY: `y` is ours to write, in the order of this stream, while the guard lives.
        let mut y = unsafe { ViewMut::<f32>::borrow_raw(&stream, address, 4)? };
        kernels.axpy(&stream, 2.0, &stream.upload(&[1.0, 2.0, 3.0, 4.0])?, &mut y)?;
    }
    assert_eq!(theirs.clone_dtoh(&y)?, [3.0, 5.0, 7.0, 9.0]);

    // cudarc's copy on our stream and into our memory, behind slow work of ours on another stream.
    let (ours, other) = (context.create_stream()?, context.create_stream()?);
    kernels.spin(&other, 20)?;
    let mut z = other.zeros::<f32>(4)?;
    ours.with_raw(&mut z, |raw, z| {
        // SAFETY: the stream and the memory outlive these wrappers, and `leak` keeps cudarc from freeing `z`.
        let (stream, mut z) = unsafe {
            let stream = cudarc.wrap_borrowed_stream(raw.0.cast());
            let z = stream.upgrade_device_ptr::<f32>(z as u64, 4);
            (stream, z)
        };
        let copied = stream.memcpy_dtod(&y, &mut z);
        z.leak();
        copied
    })??;
    assert_eq!(other.download(&z)?, [3.0, 5.0, 7.0, 9.0]);

    println!("both libraries saw each other's work");
    Ok(())
}
