//! What a context sets aside for its kernels.

use super::Context;
use crate::error::{Doing, Error, ErrorKind, Result};
use crate::runtime::table::call;
use crate::sys::{CUlimit, CUresult};

/// A size in bytes that [`Context::set_limit`] can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Limit {
    /// The memory behind `malloc` and `new` in kernels.
    Heap,
    /// Each thread's stack, which recursion may need more of.
    Stack,
    /// The buffer for `printf` in kernels. When that is full, the oldest output is lost.
    Printf,
}

impl Limit {
    fn describe(self) -> (CUlimit, &'static str) {
        match self {
            Self::Heap => (CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE, "the kernels' heap"),
            Self::Stack => (CUlimit::CU_LIMIT_STACK_SIZE, "the threads' stacks"),
            Self::Printf => (
                CUlimit::CU_LIMIT_PRINTF_FIFO_SIZE,
                "the buffer for `printf`",
            ),
        }
    }
}

impl Context {
    /// The size that the context has now, in bytes.
    ///
    /// # Errors
    /// If the driver fails.
    #[doc(alias = "cuCtxGetLimit")]
    pub fn limit(&self, limit: Limit) -> Result<usize> {
        let ((raw, name), mut bytes) = (limit.describe(), 0);
        // SAFETY: `bytes` is writable.
        let read = |_current| unsafe { call!(cuCtxGetLimit(&mut bytes, raw)) };
        (self.make_current_relaxed().and_then(read))
            .doing(format_args!("read the size of {name}"))?;
        Ok(bytes)
    }

    /// Sets a size for all users of the context. The driver may round it, and may wait for running kernels, so do this at the start.
    ///
    /// # Errors
    /// If the device cannot give that much, or a kernel that uses the heap or `printf` has been launched already.
    #[doc(alias = "cuCtxSetLimit")]
    pub fn set_limit(&self, limit: Limit, bytes: usize) -> Result<()> {
        let (raw, name) = limit.describe();
        // SAFETY: it takes no pointer.
        let set = |_current| unsafe { call!(cuCtxSetLimit(raw, bytes)) };
        let advice = match limit {
            Limit::Stack => "a thread can have at most 512 KiB, with its local memory",
            _ => "it can only be set before a kernel has used it, and has to fit on the device",
        };
        let explain = |error: Error| match error.code() {
            Some(CUresult::CUDA_ERROR_INVALID_VALUE) => error
                .explained(ErrorKind::InvalidArgument, |reason| {
                    format!("{reason}; {advice}")
                }),
            _ => error,
        };
        (self.make_current_relaxed().and_then(set).map_err(explain))
            .doing(format_args!("set {name} to {bytes} bytes"))
    }
}
