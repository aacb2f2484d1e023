//! A context's limits on what kernels use: their stack, the FIFO of `printf`, and the heap of `malloc`.

use cuda_sys::{CUlimit, CUresult};

use super::Out;
use super::device::{PROCESSORS, THREADS_PER_PROCESSOR};
use crate::call::Call;
use crate::ptx::Needs;
use crate::table::{Refusal, Status, require, valid};

const MAX_STACK: u64 = 512 << 10;
const STACK_GRANULE: u64 = 16;

/// In bytes.
pub(crate) struct Limits {
    stack: u64,
    fifo: u64,
    heap: u64,
    /// Whether a launch has fixed the size of the FIFO, and of the heap.
    fifo_in_use: bool,
    heap_in_use: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            stack: 1 << 10,
            fifo: 1 << 20,
            heap: 8 << 20,
            fifo_in_use: false,
            heap_in_use: false,
        }
    }
}

impl Limits {
    pub fn note_launch(&mut self, needs: Needs) {
        self.stack = self
            .stack
            .max((needs.stack as u64).next_multiple_of(STACK_GRANULE));
        self.fifo_in_use |= needs.printf;
        self.heap_in_use |= needs.heap;
    }
}

fn other_limit(call: &mut Call, limit: CUlimit) -> Refusal {
    if limit.0 < CUlimit::CU_LIMIT_MAX.0 {
        call.unsupported(format_args!("{limit:?}"))
    } else {
        CUresult::CUDA_ERROR_UNSUPPORTED_LIMIT.into()
    }
}

calls!(
    fn cuCtxGetLimit(call: &mut Call, value: Out<u64>, limit: CUlimit) -> Status {
        let limits = &call.contexts[call.current()?.0].limits;
        value.set(match limit {
            CUlimit::CU_LIMIT_STACK_SIZE => limits.stack,
            CUlimit::CU_LIMIT_PRINTF_FIFO_SIZE => limits.fifo,
            CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE => limits.heap,
            _ => return Err(other_limit(call, limit)),
        })
    }

    fn cuCtxSetLimit(call: &mut Call, limit: CUlimit, value: u64) -> Status {
        let (context, device) = call.current()?;
        call.forbid_during_capture()?;
        let free = call.free_memory(device);
        let fits = |bytes| require(bytes <= free, CUresult::CUDA_ERROR_OUT_OF_MEMORY);
        let limits = &mut call.contexts[context].limits;
        match limit {
            CUlimit::CU_LIMIT_STACK_SIZE => {
                valid(value <= MAX_STACK)?;
                // Every thread that the device can hold gets a stack.
                fits(value * u64::from(PROCESSORS * THREADS_PER_PROCESSOR))?;
                limits.stack = value.next_multiple_of(STACK_GRANULE);
                call.stall_behind(context)?;
            }
            CUlimit::CU_LIMIT_PRINTF_FIFO_SIZE => {
                valid(!limits.fifo_in_use).and(fits(value))?;
                limits.fifo = value;
            }
            CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE => {
                valid(!limits.heap_in_use).and(fits(value))?;
                limits.heap = value;
            }
            _ => return Err(other_limit(call, limit)),
        }
        Ok(())
    }
);
