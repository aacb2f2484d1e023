//! What the bindings promise, shown without a driver.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::{Arc, Mutex};

use cuda_sys::*;

/// # Safety
///
/// `version` must be valid for writing.
unsafe extern "system" fn get_version(version: *mut c_int) -> CUresult {
    // SAFETY: the caller vouches for the pointer.
    unsafe { version.write(12000) };
    CUresult::CUDA_SUCCESS
}

/// A driver with one function, and the names that it has been asked for.
fn tiny_driver() -> (Driver, Arc<Mutex<Vec<String>>>) {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&asked);
    // SAFETY: the one address is that of a static function with the right signature.
    let driver = unsafe {
        Driver::from_lookup("tiny", move |name| {
            log.lock().unwrap().push(name.to_str().unwrap().to_owned());
            match name.to_bytes() {
                b"cuDriverGetVersion" => get_version as *const c_void,
                _ => ptr::null(),
            }
        })
    };
    (driver, asked)
}

#[test]
fn a_function_is_looked_up_once_and_only_when_asked_for() {
    let (driver, asked) = tiny_driver();
    assert!(asked.lock().unwrap().is_empty());
    for _ in 0..3 {
        let mut version = 0;
        // SAFETY: `version` is valid for writing.
        let status = unsafe { driver.cuDriverGetVersion().unwrap()(&mut version) };
        assert_eq!((status, version), (CUresult::CUDA_SUCCESS, 12000));
        assert!(driver.cuMemAlloc_v2().is_err());
    }
    assert_eq!(
        *asked.lock().unwrap(),
        ["cuDriverGetVersion", "cuMemAlloc_v2"]
    );
}

#[test]
fn a_missing_function_names_the_driver_that_it_needs() {
    let missing = tiny_driver().0.cuFuncGetParamInfo().unwrap_err();
    assert_eq!(missing.name(), "cuFuncGetParamInfo");
    let message = missing.to_string();
    assert!(
        message.contains("`cuFuncGetParamInfo`") && message.contains("CUDA 12.4"),
        "{message}"
    );
}

#[test]
fn each_variant_has_its_own_version() {
    let (driver, _) = tiny_driver();
    assert_eq!(driver.cuCtxCreate_v2().unwrap_err().since(), 3020);
    assert_eq!(driver.cuCtxCreate_v3().unwrap_err().since(), 11040);
    assert_eq!(driver.cuCtxCreate_v4().unwrap_err().since(), 12050);
    assert_eq!(driver.cuCtxSynchronize().unwrap_err().since(), 2000);
    assert_eq!(driver.cuCtxSynchronize_v2().unwrap_err().since(), 13000);
}

#[test]
fn a_status_from_a_newer_driver_is_an_ordinary_value() {
    assert_eq!(CUresult(2).name(), Some("CUDA_ERROR_OUT_OF_MEMORY"));
    assert_eq!(CUresult(123_456).name(), None);
    assert_eq!(format!("{:?}", CUresult(123_456)), "CUresult(123456)");
}

#[test]
fn handles_are_null_by_default_and_cross_threads() {
    fn is_shareable<T: Send + Sync>() {}
    is_shareable::<(Driver, CUcontext, CUstream, MissingFunction, LoadError)>();
    assert!(CUstream::default().is_null());
    assert_eq!(
        (CU_STREAM_LEGACY.0.addr(), CU_STREAM_PER_THREAD.0.addr()),
        (1, 2)
    );
}

#[test]
fn a_localized_location_has_its_device_in_the_first_byte() {
    assert_eq!(
        CUmemLocation::localized(3, 1).id.to_ne_bytes(),
        [3, 1, 0, 0]
    );
}

#[test]
fn a_file_that_is_not_there_is_named_in_the_error() {
    // SAFETY: there is no such library, so nothing is loaded.
    let error = unsafe { Driver::open("/no such folder/libcudà.so") }.unwrap_err();
    assert_eq!(error.attempts().count(), 1);
    assert!(
        error.to_string().contains("/no such folder/libcudà.so"),
        "{error}"
    );
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn another_library_is_not_taken_for_a_driver() {
    // SAFETY: the C library's initialisers are sound, and it exports no driver function.
    let error = unsafe { Driver::open("libm.so.6") }.unwrap_err();
    assert!(error.to_string().contains("not a CUDA driver"), "{error}");
}
