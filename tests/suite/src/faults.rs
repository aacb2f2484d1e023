//! What the errors that come from the driver say.

use std::ffi::{CStr, c_char, c_void};

use cuda_driver::sys::CUresult;
use cuda_driver::{Context, Driver, Error, ErrorKind, Version};
use cuda_harness::{TestResult, cuda_test, skip, sys};

use crate::common::{LONG, assert_error, expect_fault, gpu};

#[cuda_test(own_process, not_sanitized, not_checked)]
fn a_fault_lists_the_kernels_that_had_not_finished() -> TestResult {
    let g = gpu()?;
    let (mut x, mut y) = (g.a.zeros(1)?, g.b.zeros(1)?);
    let (graph, ()) = g.b.capture(|b| g.k.slow_fill(b, 0, 1, &mut y))?;
    graph.launch(&g.b)?;
    g.k.add(&g.a, 1, &mut x)?;
    g.k.add(&g.a, 1, &mut x)?;
    // SAFETY: the process is the test's own.
    unsafe { g.k.fault(&g.a, LONG) }?;
    let error = g.a.synchronize().unwrap_err();
    assert!(
        error.is_fatal() && !error.to_string().contains("`sum`"),
        "{error}"
    );
    let suspects = "oldest first: `add` 2 times, `fault`; on another stream: a graph. ";
    let parts = ["no memory behind it", suspects, "CUDA_DRIVER_CHECK=1"];
    assert_error::<()>(Err(error), ErrorKind::Driver, &parts);
    expect_fault()
}

#[cuda_test]
fn a_status_becomes_an_error() {
    assert!(Error::check("cuInit", CUresult::CUDA_SUCCESS).is_ok());
    let error = |status| Error::check("cuMine", status).unwrap_err();
    assert!(error(CUresult::CUDA_ERROR_OUT_OF_MEMORY).is_out_of_memory());
    assert!(error(CUresult::CUDA_ERROR_ASSERT).is_fatal());
    let invalid = error(CUresult::CUDA_ERROR_INVALID_HANDLE);
    assert!(!invalid.is_fatal() && invalid.code() == Some(CUresult::CUDA_ERROR_INVALID_HANDLE));
    let parts = ["cuMine returned CUDA_ERROR_INVALID_HANDLE; a handle has been destroyed"];
    assert_error::<()>(Err(invalid), ErrorKind::Driver, &parts);
}

#[cuda_test(simulator, no_driver)]
fn an_error_has_what_the_driver_has_logged() -> TestResult {
    unsafe extern "system" fn dump(
        _: *mut u32,
        text: *mut c_char,
        size: *mut usize,
        _: u32,
    ) -> CUresult {
        let log = c"[1][7][CUDA][E] too large\n[2][7][CUDA][E] Returning 1 from cuMine\n";
        // SAFETY: the library gives room for the longest log.
        unsafe {
            text.copy_from(log.as_ptr(), log.count_bytes() + 1);
            *size = log.count_bytes();
        }
        CUresult::CUDA_SUCCESS
    }
    let lookup = |name: &CStr| match name == c"cuLogsDumpToMemory" {
        true => dump as *const c_void,
        false => cuda_sim::lookup(name),
    };
    // SAFETY: all the functions have the driver's signatures.
    unsafe { Driver::install("a driver with a log", lookup) }?;
    let failed = Error::check("cuMine", CUresult::CUDA_ERROR_INVALID_VALUE);
    assert_error(
        failed,
        ErrorKind::Driver,
        &["The driver's log says: too large"],
    );
    Ok(())
}

#[cuda_test(gpu, not_sanitized)]
fn the_real_drivers_log_is_understood() -> TestResult {
    if Driver::get()?.version()
        < (Version {
            major: 12,
            minor: 9,
        })
    {
        return skip("this driver keeps no log");
    }
    let (allocate, dump) = (sys().cuMemAlloc_v2()?, sys().cuLogsDumpToMemory()?);
    // SAFETY: the driver refuses a null output.
    let status =
        Context::primary(0)?.with_current(|| unsafe { allocate(std::ptr::null_mut(), 1) })?;
    let (mut log, mut size) = (vec![0_u8; 25_601], 25_600);
    // SAFETY: `log` has room for `size` bytes and a terminator.
    let dumped = unsafe { dump(std::ptr::null_mut(), log.as_mut_ptr().cast(), &mut size, 0) };
    let error = Error::check("cuMemAlloc_v2", status)
        .unwrap_err()
        .to_string();
    let log = String::from_utf8_lossy(&log[size.saturating_sub(1000)..size]);
    assert!(
        error.contains("The driver's log says"),
        "{error}\nThe log ({dumped:?}) ends with:\n{log}"
    );
    Ok(())
}
