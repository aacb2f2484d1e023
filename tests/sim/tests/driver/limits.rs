//! A context's stack, `printf` and heap limits.

use cuda_sys::*;

use crate::machine::*;

const STACK: CUlimit = CUlimit::CU_LIMIT_STACK_SIZE;
const FIFO: CUlimit = CUlimit::CU_LIMIT_PRINTF_FIFO_SIZE;
const HEAP: CUlimit = CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE;

fn limits() -> [usize; 3] {
    [STACK, FIFO, HEAP].map(|limit| get!(cuCtxGetLimit(limit)))
}

/// Launches a kernel with 4,000 bytes of stack, which has a call of `callee` that it does not reach.
fn launch_user_of(m: &Machine, callee: &str) {
    let text = format!(
        ".version 7.8 .target sm_70 .address_size 64 .extern .func {callee}();
        .entry user() {{ .local .b8 frame[4000]; ret; call {callee}; }}\0"
    );
    let module = get!(cuModuleLoadData(text.as_ptr().cast()));
    let user = get!(cuModuleGetFunction(module, c"user".as_ptr()));
    assert_eq!(launch(user, m.a, [1, 1, 0], []), CUresult::CUDA_SUCCESS);
}

#[test]
fn limits_keep_what_the_device_can_give() {
    let _m = Machine::new();
    assert_eq!(limits(), [1 << 10, 1 << 20, 8 << 20]);
    check!(cuCtxSetLimit(STACK, 2001));
    check!(cuCtxSetLimit(FIFO, 4 << 20));
    check!(cuCtxSetLimit(HEAP, 1 << 30));
    check!(cuCtxSetLimit(STACK, 1 << 20), CUDA_ERROR_INVALID_VALUE);
    check!(cuCtxSetLimit(STACK, 500 << 10), CUDA_ERROR_OUT_OF_MEMORY);
    check!(cuCtxSetLimit(HEAP, 1 << 40), CUDA_ERROR_OUT_OF_MEMORY);
    check!(cuCtxSetLimit(CUlimit(99), 1), CUDA_ERROR_UNSUPPORTED_LIMIT);
    assert_eq!(limits(), [2016, 4 << 20, 1 << 30]);
    on_new_thread(|| check!(cuCtxSetLimit(HEAP, 1), CUDA_ERROR_INVALID_CONTEXT));
}

#[test]
fn launch_fixes_the_limit_that_its_kernel_uses() {
    for (callee, fixed, free) in [
        ("vprintf", FIFO, HEAP),
        ("malloc", HEAP, FIFO),
        ("free", HEAP, FIFO),
    ] {
        let m = Machine::new();
        launch_user_of(&m, callee);
        check!(cuCtxSetLimit(fixed, 16 << 20), CUDA_ERROR_INVALID_VALUE);
        check!(cuCtxSetLimit(free, 16 << 20));
    }
}

#[test]
fn stack_grows_for_a_launch_and_setting_it_waits() {
    let m = Machine::new();
    launch_user_of(&m, "other");
    assert_eq!(limits()[0], 4000);
    assert!(blocks(|| check!(cuCtxSetLimit(STACK, 8192))));
}
