//! The thread hooks, which last for the life of a process.

use std::cell::Cell;
use std::ffi::c_void;

use cuda_sys::{CUcontext, CUresult, CUstream, Driver};

thread_local! {
    static TASK: Cell<u64> = const { Cell::new(1) };
}

unsafe extern "system" fn switch_to_third_task(_: *mut c_void) {
    TASK.set(3);
}

#[test]
fn driver_state_follows_the_task_and_host_functions_stay_on_this_thread()
-> Result<(), Box<dyn std::error::Error>> {
    cuda_sim::set_thread_identity(|| TASK.get());
    let ok = |status| assert_eq!(status, CUresult::CUDA_SUCCESS);
    let (mut context, mut current) = (CUcontext::default(), CUcontext::default());
    // SAFETY: the simulator has the driver's signatures, and each pointer is to a live local.
    unsafe {
        let driver = Driver::from_lookup("the simulator", cuda_sim::lookup);
        ok(driver.cuInit()?(0));
        ok(driver.cuCtxCreate_v2()?(&raw mut context, 0, 0));
        for (task, expected) in [(2, CUcontext::default()), (1, context)] {
            TASK.set(task);
            ok(driver.cuCtxGetCurrent()?(&raw mut current));
            assert_eq!(current, expected);
        }
        let stream = CUstream::default();
        ok(driver.cuLaunchHostFunc()?(
            stream,
            Some(switch_to_third_task),
            std::ptr::null_mut(),
        ));
        ok(driver.cuStreamSynchronize()?(stream));
    }
    assert_eq!(TASK.get(), 3);
    Ok(())
}
