//! The driver, which is the test's simulator.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use cuda_sys::{CUfunction, CUmodule, CUstream, Driver};

static DRIVER: OnceLock<Driver> = OnceLock::new();

/// The one that the test has given us, or else the one that `CUDA_DRIVER_LIBRARY` names.
pub fn driver() -> &'static Driver {
    // SAFETY: the program has loaded the same library as its driver.
    DRIVER.get_or_init(|| unsafe { Driver::load() }.unwrap())
}

/// Calls a driver function, and panics unless it succeeds. Needs an `unsafe` block.
macro_rules! call {
    ($name:ident($($argument:expr),* $(,)?)) => {{
        let status = $crate::driver::driver().$name().unwrap()($($argument),*);
        assert_eq!(status, cuda_sys::CUresult::CUDA_SUCCESS, stringify!($name));
    }};
}
pub(crate) use call;

/// # Safety
/// `lookup` must give the driver's functions.
#[unsafe(no_mangle)]
unsafe extern "C" fn stand_in_use_driver(
    lookup: unsafe extern "C" fn(*const c_char) -> *const c_void,
) {
    // SAFETY: passed on from the caller.
    DRIVER.get_or_init(|| unsafe {
        Driver::from_lookup("the test's", move |name| lookup(name.as_ptr()))
    });
}

/// One of our kernels, in the context that was current.
pub struct Kernel(CUmodule, CUfunction);

impl Kernel {
    pub fn load(name: &CStr) -> Self {
        const PTX: &str = concat!(include_str!("../kernels/stand_ins.ptx"), "\0");
        let mut kernel = Self(CUmodule::default(), CUfunction::default());
        // SAFETY: the outputs are writable, and both texts end in a zero.
        unsafe {
            call!(cuModuleLoadData(&mut kernel.0, PTX.as_ptr().cast()));
            call!(cuModuleGetFunction(&mut kernel.1, kernel.0, name.as_ptr()));
        }
        kernel
    }

    /// # Safety
    /// The stream must be alive, and these must point at the kernel's arguments.
    pub unsafe fn launch(&self, stream: CUstream, arguments: &mut [*const c_void]) {
        // SAFETY: passed on from the caller.
        unsafe {
            call!(cuLaunchKernel(
                self.1,
                1,
                1,
                1,
                1,
                1,
                1,
                0,
                stream,
                arguments.as_mut_ptr().cast(),
                null_mut()
            ))
        }
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        // SAFETY: the module is ours.
        unsafe { call!(cuModuleUnload(self.0)) }
    }
}
