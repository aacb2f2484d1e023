//! cuBLAS. Every function is unsafe to call in the ways that the real one is.

use std::ffi::{c_char, c_void};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use cuda_sys::CUstream;

use crate::driver::{Kernel, call};

const INVALID_VALUE: i32 = 7;
const COMPUTE_64F: i32 = 70;

static MADE: AtomicU32 = AtomicU32::new(0);
static DESTROYED: AtomicU32 = AtomicU32::new(0);

struct Handle {
    kernel: Kernel,
    stream: CUstream,
    workspace: u64,
}

#[repr(C)]
struct Matrix {
    start: u64,
    stride: i64,
    kind: i32,
    steps: [i32; 2],
    unused: i32,
}

#[repr(C)]
struct Product {
    matrices: [Matrix; 3],
    scale: [f64; 2],
    sizes: [i32; 4],
    workspace: u64,
}

#[unsafe(no_mangle)]
extern "C" fn stand_in_count_handles(counts: &mut [u32; 2]) {
    *counts = [MADE.load(SeqCst), DESTROYED.load(SeqCst)];
}

#[unsafe(no_mangle)]
extern "C" fn cublasGetStatusString(_: i32) -> *const c_char {
    c"an unsupported value or parameter was passed to the function".as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn cublasCreate_v2(handle: &mut *mut Handle) -> i32 {
    MADE.fetch_add(1, SeqCst);
    *handle = Box::into_raw(Box::new(Handle {
        kernel: Kernel::load(c"multiply"),
        stream: CUstream::default(),
        workspace: 0,
    }));
    0
}

#[unsafe(no_mangle)]
extern "C" fn cublasDestroy_v2(_: Box<Handle>) -> i32 {
    // SAFETY: it takes no arguments.
    unsafe { call!(cuCtxSynchronize()) };
    DESTROYED.fetch_add(1, SeqCst);
    0
}

#[unsafe(no_mangle)]
extern "C" fn cublasSetStream_v2(handle: &mut Handle, stream: CUstream) -> i32 {
    (handle.stream, handle.workspace) = (stream, 0);
    0
}

#[unsafe(no_mangle)]
extern "C" fn cublasSetWorkspace_v2(handle: &mut Handle, workspace: u64, _: usize) -> i32 {
    handle.workspace = workspace;
    if workspace.is_multiple_of(256) {
        0
    } else {
        INVALID_VALUE
    }
}

#[unsafe(no_mangle)]
extern "C" fn cublasSetPointerMode_v2(_: &mut Handle, mode: i32) -> i32 {
    mode * INVALID_VALUE
}

#[unsafe(no_mangle)]
extern "C" fn cublasSetMathMode(_: &mut Handle, mode: i32) -> i32 {
    i32::from(mode != 16) * INVALID_VALUE
}

/// # Safety
/// As for the real one.
#[unsafe(no_mangle)]
#[rustfmt::skip]
unsafe extern "C" fn cublasGemmEx(
    handle: &mut Handle, ta: i32, tb: i32, m: i32, n: i32, k: i32, alpha: *const c_void, a: u64, a_kind: i32, lda: i32,
    b: u64, b_kind: i32, ldb: i32, beta: *const c_void, c: u64, c_kind: i32, ldc: i32, compute: i32, algorithm: i32,
) -> i32 {
    // SAFETY: passed on from the caller.
    unsafe {
        cublasGemmStridedBatchedEx(
            handle, ta, tb, m, n, k, alpha, a, a_kind, lda, 0, b, b_kind, ldb, 0, beta, c, c_kind, ldc, 0, 1, compute, algorithm,
        )
    }
}

/// # Safety
/// As for the real one.
#[unsafe(no_mangle)]
#[rustfmt::skip]
unsafe extern "C" fn cublasGemmStridedBatchedEx(
    handle: &mut Handle, ta: i32, tb: i32, m: i32, n: i32, k: i32, alpha: *const c_void, a: u64, a_kind: i32, lda: i32, sa: i64,
    b: u64, b_kind: i32, ldb: i32, sb: i64, beta: *const c_void, c: u64, c_kind: i32, ldc: i32, sc: i64, count: i32,
    compute: i32, _: i32,
) -> i32 {
    let least = [if ta == 0 { m } else { k }, if tb == 0 { k } else { n }, m];
    if handle.workspace == 0 || std::iter::zip([lda, ldb, ldc], least).any(|(leading, least)| leading < least.max(1)) {
        return INVALID_VALUE;
    }
    let matrix = |start, stride, kind, leading, transposed| {
        Matrix { start, stride, kind, steps: if transposed == 0 { [1, leading] } else { [leading, 1] }, unused: 0 }
    };
    // SAFETY: the factors are of the type that is computed in, and the caller vouches for the rest.
    unsafe {
        let read = |factor: *const c_void| match compute {
            COMPUTE_64F => *factor.cast::<f64>(),
            _ => f64::from(*factor.cast::<f32>()),
        };
        let product = Product {
            matrices: [matrix(a, sa, a_kind, lda, ta), matrix(b, sb, b_kind, ldb, tb), matrix(c, sc, c_kind, ldc, 0)],
            scale: [alpha, beta].map(read),
            sizes: [m, n, k, count],
            workspace: handle.workspace,
        };
        handle.kernel.launch(handle.stream, &mut [(&raw const product).cast()]);
    }
    0
}
