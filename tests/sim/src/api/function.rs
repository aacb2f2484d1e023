//! Kernels' attributes and occupancy.

use std::ffi::{CString, c_char, c_int};
use std::sync::Arc;

use cuda_sys::{CUcontext, CUfunction, CUfunction_attribute as Attribute, CUoccupancyB2DSize};

use super::device::{
    BLOCKS_PER_PROCESSOR, MAX_THREADS, SHARED_PER_BLOCK, SHARED_PER_BLOCK_OPT_IN,
    SHARED_PER_PROCESSOR, SHARED_RESERVED_PER_BLOCK, THREADS_PER_PROCESSOR,
};
use super::module::Code;
use super::{Out, given};
use crate::call::Call;
use crate::ptx::Kernel;
use crate::table::{Status, valid};

const WARP: u32 = 32;
/// Few enough that registers never limit occupancy.
const REGISTERS: u32 = 32;

#[derive(Clone)]
pub(crate) struct Function {
    pub context: CUcontext,
    pub code: Arc<Code>,
    pub index: usize,
    pub name: Arc<str>,
    c_name: Arc<CString>,
    pub max_dynamic_shared: u32,
    carveout: c_int,
    pub large_clusters: bool,
}

impl Function {
    pub fn new(context: CUcontext, code: &Arc<Code>, index: usize) -> Self {
        let kernel = &code.program.kernels()[index];
        Self {
            context,
            code: code.clone(),
            index,
            name: kernel.name.as_str().into(),
            c_name: Arc::new(CString::new(kernel.name.as_str()).unwrap_or_default()),
            max_dynamic_shared: SHARED_PER_BLOCK.saturating_sub(kernel.static_shared),
            carveout: -1,
            large_clusters: false,
        }
    }

    pub fn kernel(&self) -> &Kernel {
        &self.code.program.kernels()[self.index]
    }

    pub fn max_threads(&self) -> u32 {
        self.kernel()
            .max_threads
            .map_or(MAX_THREADS, |limit| limit.min(MAX_THREADS))
    }

    /// How many blocks fit on one multiprocessor at once.
    pub fn occupancy(&self, threads: u32, dynamic_shared: u64) -> u32 {
        if !(1..=self.max_threads()).contains(&threads)
            || dynamic_shared > self.max_dynamic_shared.into()
        {
            return 0;
        }
        let shared =
            dynamic_shared as u32 + self.kernel().static_shared + SHARED_RESERVED_PER_BLOCK;
        let by_threads = THREADS_PER_PROCESSOR / threads.next_multiple_of(WARP);
        by_threads
            .min(SHARED_PER_PROCESSOR / shared)
            .min(BLOCKS_PER_PROCESSOR)
    }
}

pub(super) fn function(call: &Call, handle: CUfunction) -> Status<&Function> {
    let function = call.functions.get(handle)?;
    call.usable(function.context)?;
    Ok(function)
}

calls!(
    fn cuFuncGetName(call: &mut Call, name: Out<*const c_char>, handle: CUfunction) -> Status {
        name.set(function(call, handle)?.c_name.as_ptr())
    }

    fn cuFuncGetParamInfo(
        call: &mut Call,
        handle: CUfunction,
        index: usize,
        offset: Out<usize>,
        size: Out<usize>,
    ) -> Status {
        let param = given(function(call, handle)?.kernel().params.get(index))?;
        offset.set(param.offset)?;
        size.set_optional(param.size);
        Ok(())
    }

    fn cuFuncGetAttribute(
        call: &mut Call,
        value: Out<u32>,
        attribute: Attribute,
        handle: CUfunction,
    ) -> Status {
        let function = function(call, handle)?;
        let cluster = function.kernel().cluster.unwrap_or_default();
        value.set(match attribute {
            Attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => function.max_threads(),
            Attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES => function.kernel().static_shared,
            Attribute::CU_FUNC_ATTRIBUTE_NUM_REGS => REGISTERS,
            Attribute::CU_FUNC_ATTRIBUTE_PTX_VERSION => function.code.program.target(),
            Attribute::CU_FUNC_ATTRIBUTE_BINARY_VERSION => call.config.architecture,
            Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => {
                function.max_dynamic_shared
            }
            Attribute::CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT => {
                function.carveout as u32
            }
            Attribute::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH => cluster[0],
            Attribute::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT => cluster[1],
            Attribute::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH => cluster[2],
            Attribute::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED => {
                function.large_clusters.into()
            }
            _ => valid(attribute.0 < Attribute::CU_FUNC_ATTRIBUTE_MAX.0).map(|()| 0)?,
        })
    }

    fn cuFuncSetAttribute(
        call: &mut Call,
        handle: CUfunction,
        attribute: Attribute,
        value: c_int,
    ) -> Status {
        function(call, handle)?;
        let function = &mut call.functions[handle];
        match attribute {
            Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => {
                let room = SHARED_PER_BLOCK_OPT_IN.saturating_sub(function.kernel().static_shared);
                function.max_dynamic_shared =
                    given(u32::try_from(value).ok().filter(|&bytes| bytes <= room))?;
            }
            Attribute::CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT => {
                valid((-1..=100).contains(&value))?;
                function.carveout = value;
            }
            Attribute::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED => {
                function.large_clusters = value != 0
            }
            _ => return Err(call.unsupported(format_args!("setting {attribute:?}"))),
        }
        Ok(())
    }

    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
        call: &mut Call,
        blocks: Out<u32>,
        handle: CUfunction,
        threads: c_int,
        dynamic_shared: u64,
    ) -> Status {
        call.current()?;
        valid(threads > 0)?;
        blocks.set(function(call, handle)?.occupancy(threads as u32, dynamic_shared))
    }

    fn cuOccupancyMaxPotentialBlockSize(
        call: &mut Call,
        grid: Out<u32>,
        block: Out<u32>,
        handle: CUfunction,
        shared_for: CUoccupancyB2DSize,
        dynamic_shared: u64,
        limit: c_int,
    ) -> Status {
        call.current()?;
        valid(limit >= 0)?;
        let processors = call.processors(call.current_green());
        let function = function(call, handle)?.clone();
        let most = function
            .max_threads()
            .min(if limit == 0 { u32::MAX } else { limit as u32 });
        let (mut best_threads, mut best_blocks) = (0, 0);
        call.unlocked(|| {
            for threads in (1..=most.div_ceil(WARP))
                .rev()
                .map(|warps| most.min(warps * WARP))
            {
                // SAFETY: the caller gives this function for the driver to call with block sizes.
                let shared = shared_for.map(|size| unsafe { size(threads as c_int) } as u64);
                let blocks = function.occupancy(threads, shared.unwrap_or(dynamic_shared));
                if threads * blocks > best_threads * best_blocks {
                    (best_threads, best_blocks) = (threads, blocks);
                }
            }
        })?;
        grid.set(best_blocks * processors)?;
        block.set(best_threads)
    }
);
