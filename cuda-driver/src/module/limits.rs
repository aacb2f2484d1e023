//! What the device, the driver and the PTX allow a kernel's launches.

use cuda_driver_image::{Answer, Behaviour, IndexLimits, RequiredShape};

use crate::context::Context;
use crate::error::Result;
use crate::runtime::table::call;
use crate::sys::{self, CUdevice_attribute as OfDevice, CUfunction_attribute as OfFunction};

/// What launches are checked against. It is read once, so that they ask the driver nothing.
#[derive(Clone, Debug)]
#[repr(C)]
pub(crate) struct Limits {
    /// First, since most launches read nothing else.
    pub(crate) line: LineLimits,
    pub(crate) grid: [usize; 3],
    pub(crate) block: [usize; 3],
    pub(crate) threads_per_block: usize,
    pub(crate) static_shared_bytes: usize,
    pub(crate) dynamic_shared_bytes: usize,
    pub(crate) required_cluster: Option<[usize; 3]>,
    pub(crate) has_cooperative: bool,
    pub(crate) has_clusters: bool,
    pub(crate) required_block: Option<[usize; 3]>,
    /// Whether the driver reads the grid as a number of clusters.
    pub(crate) grid_counts_clusters: bool,
    /// Whether its code waits for its predecessor, and so may be started before that has ended.
    pub(crate) waits: bool,
    pub(crate) needs_dynamic_shared: bool,
    /// For each axis, whether more threads along it would only repeat each other's work, in a block that is not the
    /// kernel's own choice.
    pub(crate) ignores_thread_index: [bool; 3],
    /// The same for blocks.
    pub(crate) ignores_block_index: [bool; 3],
    pub(crate) index: IndexLimits,
}

/// What follows from the other limits for a launch that has no height or depth.
#[derive(Clone, Debug, Default)]
pub(crate) struct LineLimits {
    /// The most threads that a default block has.
    pub(crate) default_block: usize,
    /// The most that any block has. Zero if the kernel demands a shape or shared memory, which the general rules check.
    pub(crate) block: usize,
    /// The most blocks if the caller counts those, and if the caller counts threads.
    pub(crate) blocks: [usize; 2],
    pub(crate) threads: u64,
}

impl Limits {
    /// The limits, and the dynamic shared memory that needs no opt-in.
    ///
    /// # Safety
    /// The function is loaded in `context`, which is current.
    pub(super) unsafe fn query(
        context: &Context,
        raw: sys::CUfunction,
        behaviour: Option<&Behaviour>,
        shape: RequiredShape,
    ) -> Result<(Self, u32)> {
        let device = |attribute| Ok(non_negative(context.device().attribute(attribute)?));
        // SAFETY: the caller keeps the function loaded.
        let function = |attribute| unsafe { get(raw, attribute) };

        let has_clusters = device(OfDevice::CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH)? != 0;
        let mut required_cluster = [0; 3];
        if has_clusters {
            required_cluster = [
                function(OfFunction::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH)?,
                function(OfFunction::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT)?,
                function(OfFunction::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)?,
            ];
        }
        let static_shared_bytes = function(OfFunction::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
        let allowance = function(OfFunction::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)?;
        let opted_in: Result<usize> =
            device(OfDevice::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
        // Where nothing is written, there is no work to repeat.
        let writer = behaviour.filter(|it| it.may_write());
        let ignores = |reads: Option<[Answer; 3]>| {
            reads.map_or([false; 3], |it| it.map(|it| it == Answer::No))
        };
        let mut limits = Self {
            grid: [
                device(OfDevice::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
                device(OfDevice::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)?,
                device(OfDevice::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)?,
            ],
            block: [
                device(OfDevice::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
                device(OfDevice::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y)?,
                device(OfDevice::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)?,
            ],
            threads_per_block: function(OfFunction::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?
                .max(1),
            static_shared_bytes,
            dynamic_shared_bytes: opted_in?.saturating_sub(static_shared_bytes).max(allowance),
            required_cluster: (required_cluster[0] != 0)
                .then(|| required_cluster.map(|n| n.max(1))),
            has_cooperative: device(OfDevice::CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH)? != 0,
            has_clusters,
            required_block: shape.block.map(|block| block.map(|n| n as usize)),
            grid_counts_clusters: shape.grid_counts_clusters,
            // The instruction came with compute capability 9.0, so older machine code cannot have it.
            waits: function(OfFunction::CU_FUNC_ATTRIBUTE_PTX_VERSION)? >= 90
                && behaviour.is_none_or(|it| it.waits == Answer::Yes),
            needs_dynamic_shared: behaviour.is_some_and(|it| it.dynamic_shared == Answer::Yes),
            ignores_thread_index: ignores(
                writer
                    .filter(|_| shape.block.is_none())
                    .map(|it| it.reads_thread_index),
            ),
            ignores_block_index: ignores(writer.map(|it| it.reads_block_index)),
            index: behaviour.map_or_else(IndexLimits::unknown, |it| it.index_limits.clone()),
            line: LineLimits::default(),
        };
        limits.derive_line();
        Ok((limits, allowance as u32))
    }

    pub(crate) fn derive_line(&mut self) {
        let (blocks, threads) = self.index.along_x();
        let blocks = self.grid[0].min(blocks as usize);
        let unless = |is_ignored: [bool; 3], most| if is_ignored[0] { 1 } else { most };
        let has_demands = self.required_cluster.is_some()
            || self.required_block.is_some()
            || self.needs_dynamic_shared;
        self.line = LineLimits {
            block: match has_demands {
                true => 0,
                false => self.block[0].min(self.threads_per_block),
            },
            default_block: unless(self.ignores_thread_index, self.threads_per_block),
            blocks: [blocks, unless(self.ignores_block_index, blocks)],
            threads,
        };
    }
}

/// The architecture of the PTX that the function's code was made from, such as 90.
///
/// # Safety
/// The function is loaded.
pub(super) unsafe fn ptx_architecture(raw: sys::CUfunction) -> Result<u32> {
    // SAFETY: passed on from the caller.
    unsafe { get(raw, OfFunction::CU_FUNC_ATTRIBUTE_PTX_VERSION) }.map(|number| number as u32)
}

fn non_negative(value: i32) -> usize {
    usize::try_from(value).unwrap_or(0)
}

/// # Safety
/// The function is loaded.
pub(super) unsafe fn get(function: sys::CUfunction, attribute: OfFunction) -> Result<usize> {
    let mut value = 0;
    // SAFETY: the caller keeps the function loaded, and `value` is valid for writing.
    unsafe { call!(cuFuncGetAttribute(&mut value, attribute, function)) }?;
    Ok(non_negative(value))
}
