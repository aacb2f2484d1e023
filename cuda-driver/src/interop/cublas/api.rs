//! The functions of cuBLAS that are used, as `cublas_v2.h` has them.

use std::ffi::{c_char, c_void};

use cuda_driver::Handle;
use cuda_driver::sys::CUstream;

/// A `cublasHandle_t`.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct RawHandle(pub *mut c_void);

type Status = i32;

/// `CUBLAS_GEMM_DEFAULT`.
const ANY_ALGORITHM: i32 = -1;

#[cuda_driver::functions(pub(super) Api, library = ["libcublas.so.13"], status = Status, message = describe)]
unsafe extern "C" {
    #[link_name = "cublasGetStatusString"]
    safe fn describe(status: Status) -> *const c_char;

    #[link_name = "cublasCreate_v2"]
    pub(super) safe fn create(handle: &mut RawHandle) -> Status;

    #[link_name = "cublasDestroy_v2"]
    pub(super) fn destroy(handle: RawHandle) -> Status;

    #[link_name = "cublasSetStream_v2"]
    pub(super) fn set_stream(handle: RawHandle, stream: CUstream) -> Status;

    #[link_name = "cublasSetWorkspace_v2"]
    pub(super) fn set_workspace(handle: RawHandle, workspace: *mut c_void, bytes: usize) -> Status;

    #[link_name = "cublasSetPointerMode_v2"]
    pub(super) fn set_pointer_mode(handle: RawHandle, mode: i32) -> Status;

    #[link_name = "cublasSetMathMode"]
    pub(super) fn set_math_mode(handle: RawHandle, mode: i32) -> Status;

    /// `alpha` and `beta` are of the type that `compute` names.
    #[link_name = "cublasGemmEx"]
    pub(super) fn gemm(
        handle: &mut Handle<RawHandle>,
        transpose_a: i32,
        transpose_b: i32,
        m: i32,
        n: i32,
        k: i32,
        alpha: &u64,
        a: &[c_void],
        a_type: i32,
        lda: i32,
        b: &[c_void],
        b_type: i32,
        ldb: i32,
        beta: &u64,
        c: &mut [c_void],
        c_type: i32,
        ldc: i32,
        compute: i32,
        #[value(ANY_ALGORITHM)] algorithm: i32,
    ) -> Status;

    #[link_name = "cublasGemmStridedBatchedEx"]
    pub(super) fn gemm_strided_batched(
        handle: &mut Handle<RawHandle>,
        transpose_a: i32,
        transpose_b: i32,
        m: i32,
        n: i32,
        k: i32,
        alpha: &u64,
        a: &[c_void],
        a_type: i32,
        lda: i32,
        stride_a: i64,
        b: &[c_void],
        b_type: i32,
        ldb: i32,
        stride_b: i64,
        beta: &u64,
        c: &mut [c_void],
        c_type: i32,
        ldc: i32,
        stride_c: i64,
        count: i32,
        compute: i32,
        #[value(ANY_ALGORITHM)] algorithm: i32,
    ) -> Status;
}
