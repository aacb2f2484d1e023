//! What the driver knows of a kernel, and the settings that it keeps for one.

use std::sync::PoisonError;
use std::sync::atomic::Ordering;

use cuda_driver_image::{Answer, Behaviour, IndexLimits, RequiredShape};

use super::{Dim, Kernel};
use crate::driver::call;
use crate::error::{Error, ErrorKind, Result};
use crate::sys::{self, CUdevice_attribute as OfDevice, CUfunction_attribute as OfFunction};
use crate::{Context, Version};

/// The resources that a kernel uses, from [`Kernel::attributes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelAttributes {
    /// The largest block, given the kernel's registers and its `__launch_bounds__`.
    pub max_threads_per_block: usize,
    /// The registers of each thread.
    pub registers: usize,
    /// The local memory of each thread, which is its stack and spilled registers.
    pub local_bytes: usize,
    /// The `__constant__` memory that it uses.
    pub constant_bytes: usize,
    /// The `__shared__` memory of each block that has its size in the source.
    pub static_shared_bytes: usize,
    /// The most dynamic shared memory that a launch can ask for on this device.
    pub max_dynamic_shared_bytes: usize,
    /// The shape that `__cluster_dims__` fixes.
    pub required_cluster: Option<Dim>,
    /// The architecture that its PTX was written for: 7.0 for `compute_70`.
    pub ptx_architecture: Version,
    /// The architecture of its machine code: 9.0 for `sm_90`.
    pub binary_architecture: Version,
}

/// What launches are checked against. It is read once, so that they ask the driver nothing.
#[derive(Clone, Debug)]
pub(crate) struct Limits {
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
    pub(crate) line: LineLimits,
}

/// What follows from the other limits for a launch that has no height or depth.
#[derive(Clone, Debug, Default)]
pub(crate) struct LineLimits {
    /// The most threads that a default block has.
    pub(crate) default_block: usize,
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
        let (blocks, threads) = limits.index.along_x();
        let blocks = limits.grid[0].min(blocks as usize);
        let unless = |is_ignored: [bool; 3], most| if is_ignored[0] { 1 } else { most };
        limits.line = LineLimits {
            default_block: unless(limits.ignores_thread_index, limits.threads_per_block),
            blocks: [blocks, unless(limits.ignores_block_index, blocks)],
            threads,
        };
        Ok((limits, allowance as u32))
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

/// The driver gives 8.6 as 86.
fn architecture(number: usize) -> Version {
    Version {
        major: (number / 10) as u32,
        minor: (number % 10) as u32,
    }
}

/// # Safety
/// The function is loaded.
unsafe fn get(function: sys::CUfunction, attribute: OfFunction) -> Result<usize> {
    let mut value = 0;
    // SAFETY: the caller keeps the function loaded, and `value` is valid for writing.
    unsafe { call!(cuFuncGetAttribute(&mut value, attribute, function)) }?;
    Ok(non_negative(value))
}

impl Kernel {
    /// The resources that the kernel uses.
    ///
    /// # Errors
    /// If the driver fails.
    pub fn attributes(&self) -> Result<KernelAttributes> {
        let limits = self.limits();
        // SAFETY: `self` keeps the function loaded.
        let get = |attribute| unsafe { get(self.as_raw(), attribute) };
        self.ask("read the attributes of", || {
            Ok(KernelAttributes {
                max_threads_per_block: limits.threads_per_block,
                registers: get(OfFunction::CU_FUNC_ATTRIBUTE_NUM_REGS)?,
                local_bytes: get(OfFunction::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?,
                constant_bytes: get(OfFunction::CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES)?,
                static_shared_bytes: limits.static_shared_bytes,
                max_dynamic_shared_bytes: limits.dynamic_shared_bytes,
                required_cluster: limits.required_cluster.map(Dim::from),
                ptx_architecture: get(OfFunction::CU_FUNC_ATTRIBUTE_PTX_VERSION)
                    .map(architecture)?,
                binary_architecture: get(OfFunction::CU_FUNC_ATTRIBUTE_BINARY_VERSION)
                    .map(architecture)?,
            })
        })
    }

    /// Hints at how to split the memory that serves as both L1 cache and shared memory: the
    /// percentage for shared memory, or `None` to leave it to the driver.
    ///
    /// # Errors
    /// If the percentage is over 100, or the driver fails.
    pub fn set_shared_carveout(&self, percent: Option<u8>) -> Result<()> {
        self.ask("set the shared-memory carve-out of", || match percent {
            Some(percent @ 101..) => Err(Error::new(
                ErrorKind::InvalidArgument,
                format!("it is {percent} percent, but can be at most 100"),
            )),
            _ => self.set(
                OfFunction::CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                percent.map_or(-1, i32::from),
            ),
        })
    }

    /// Allows clusters of more than the 8 blocks that every GPU with clusters can run.
    ///
    /// # Errors
    /// If the device has no clusters, or the driver fails.
    pub fn allow_large_clusters(&self) -> Result<()> {
        self.ask("allow large clusters for", || {
            self.set(
                OfFunction::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
                1,
            )
        })
    }

    /// Opts in to this much dynamic shared memory, which is within the kernel's limits.
    #[inline]
    pub(crate) fn allow_shared(&self, bytes: u32) -> Result<()> {
        if bytes <= self.0.shared_allowance.load(Ordering::Acquire) {
            return Ok(());
        }
        self.raise_shared_allowance(bytes)
    }

    #[cold]
    fn raise_shared_allowance(&self, bytes: u32) -> Result<()> {
        let _raising = self
            .0
            .raising
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if bytes > self.0.shared_allowance.load(Ordering::Relaxed) {
            let _current = self.context().enter()?;
            let attribute = OfFunction::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            self.set(attribute, bytes.cast_signed())?;
            self.0.shared_allowance.store(bytes, Ordering::Release);
        }
        Ok(())
    }

    fn set(&self, attribute: OfFunction, value: i32) -> Result<()> {
        // SAFETY: `self` keeps the function loaded, and the driver checks the value.
        unsafe { call!(cuFuncSetAttribute(self.as_raw(), attribute, value)) }
    }

    /// Makes driver calls about this kernel, with its context current and its name in any error.
    pub(crate) fn ask<T>(&self, action: &str, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        let result = self.context().enter().and_then(|_current| calls());
        result.map_err(|error| error.doing(format_args!("{action} `{}`", self.symbol())))
    }
}
