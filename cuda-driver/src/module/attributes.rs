//! What the driver knows of a kernel, and the settings that it keeps for one.

use std::sync::atomic::Ordering;

use super::limits::get;
use super::{Dim, Kernel};
use crate::Version;
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::table::call;
use crate::sys::CUfunction_attribute as OfFunction;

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

/// The driver gives 8.6 as 86.
fn architecture(number: usize) -> Version {
    Version {
        major: (number / 10) as u32,
        minor: (number % 10) as u32,
    }
}

impl Kernel {
    /// The resources that the kernel uses.
    ///
    /// # Errors
    /// If the driver fails.
    #[doc(alias = "cuFuncGetAttribute")]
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
    #[doc(alias = "cuFuncSetAttribute")]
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
        let _raising = self.0.raising.lock();
        if bytes > self.0.shared_allowance.load(Ordering::Relaxed) {
            let _current = self.context().make_current_relaxed()?;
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
        let result = self
            .context()
            .make_current_relaxed()
            .and_then(|_current| calls());
        result.map_err(|error| error.doing(format_args!("{action} `{}`", self.symbol())))
    }
}
