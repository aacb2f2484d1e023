//! `libcuda_sim.so`, loaded as a program loads the driver.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::error::Error;

use cuda_sys::{CUresult, Driver};

#[test]
fn exports_the_driver_s_names_and_reads_its_machine_from_the_environment()
-> Result<(), Box<dyn Error>> {
    let library =
        std::env::current_exe()?.with_file_name(format!("{DLL_PREFIX}cuda_sim{DLL_SUFFIX}"));
    let mut devices = 0;
    // SAFETY: this is the only test in its process, so nothing else uses the environment. The
    // library is the simulator, and the pointer is to a live local.
    unsafe {
        std::env::set_var("CUDA_SIM_DEVICES", "3");
        let driver = Driver::open(library)?;
        assert_eq!(
            driver.cuDeviceGetCount()?(&raw mut devices),
            CUresult::CUDA_ERROR_NOT_INITIALIZED
        );
        assert_eq!(driver.cuInit()?(0), CUresult::CUDA_SUCCESS);
        assert_eq!(
            driver.cuDeviceGetCount()?(&raw mut devices),
            CUresult::CUDA_SUCCESS
        );

        std::env::set_var("CUDA_SIM_POOLS", "yes");
    }
    assert_eq!(devices, 3);
    assert_eq!(
        cuda_sim::Config::from_env(),
        Err("CUDA_SIM_POOLS must be 0 or 1".into())
    );
    Ok(())
}
