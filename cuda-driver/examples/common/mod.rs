//! What the examples share. A real program needs none of it.

use cuda_driver::{Device, Driver, ErrorKind, Result};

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
            unsafe { Driver::install("simulator", cuda_sim::lookup) }?;
            println!("running on the simulator, as there is no GPU");
        }
        Err(error) => return Err(error),
    }
    Ok(())
}
