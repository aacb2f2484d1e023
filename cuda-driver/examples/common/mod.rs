//! What the examples share. A real program needs none of it.

#![allow(dead_code, reason = "no example uses all of it")]

use cuda_driver::{Device, Driver, ErrorKind, Result};

const SIMULATOR: &str = "simulator";

#[cuda_driver::kernels(Blas, ptx = "examples/kernels/blas.ptx")]
unsafe extern "C" {
    /// `y += a * x`
    #[launch(threads = n)]
    pub safe fn saxpy(#[len(x, y)] n: i32, a: f32, x: &[f32], y: &mut [f32]);
}

/// Picks the GPU if there is one, and otherwise this repository's simulator, and says which.
pub fn choose_driver() -> Result<()> {
    match Driver::get() {
        Ok(driver) => println!(
            "running on {} ({})",
            Device::get(0)?.name()?,
            driver.source()
        ),
        Err(error) if error.kind() == ErrorKind::NoDriver => {
            // SAFETY: the simulator's functions have the driver's names and signatures.
            unsafe { Driver::install(SIMULATOR, cuda_sim::lookup) }?;
            println!("running on the simulator, as there is no GPU");
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

/// Whether the work runs on the CPU, and had better be small.
pub fn is_simulated() -> bool {
    Driver::get().is_ok_and(|driver| driver.source() == SIMULATOR)
}
