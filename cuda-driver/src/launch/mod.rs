//! Launching kernels.
//!
//! Generated launchers (`call`), typed kernels (`typed`) and [`Kernel::launch`] all resolve a
//! [`LaunchConfig`] into a `Geometry`, and end in `enqueue_values`. Launchers that take only numbers
//! and slices point the driver at their own variables; the others pack an [`Args`].
//! On that path nothing allocates, locks or asks the driver, and errors are built in cold functions.

mod args;
mod call;
mod config;
mod described;
mod field;
mod geometry;
pub(crate) mod macros;
mod occupancy;
mod scalar;
mod typed;
mod wide;

use std::ffi::c_void;
use std::ptr;

pub use self::args::Args;
pub use self::config::LaunchConfig;
pub use self::field::Param;
use self::geometry::Geometry;
pub use self::occupancy::Occupancy;
pub use self::typed::{ByValue, Signature, SignatureItem, TypedKernel};
use crate::driver::call;
use crate::error::{Error, ErrorKind, Result};
use crate::module::expected::compare_sizes;
use crate::module::layout::Named;
use crate::order::{Access, Operation};
use crate::sys::{self, CUresult, CUstream};
use crate::{Dim, Kernel, Stream};

/// What the output of the macros refers to. It can change in any release.
pub mod private {
    pub use cuda_driver_image::{Part, Shape};

    pub use super::call::{Call, Flat, Packer};
    pub use super::described::{Deep, Described, Nth, Shallow};
    pub use super::field::{Record, Slice};
    pub use super::scalar::{AnyRoute, Opaque, Primitive, Probe};
    pub use super::wide::{Integer, Wide};
    pub use crate::module::declared::{Bound, Declarations, DeclaredKernel, DeclaredVariable};
    pub use crate::module::layout::{Layout, Named, Scalar};
    pub use crate::module::members::{Comparison, compare_stores};
    pub use crate::module::message::Message;
}

impl Kernel {
    /// Launches the kernel with arguments that are put together at run time.
    ///
    /// The launch is ordered by the buffers in `args`, like any other. Their number and sizes are
    /// checked, unless the image is binary and the driver is older than 12.4.
    ///
    /// ```no_run
    /// # use cuda_driver::{Args, DeviceBuffer, LaunchConfig, Module, Stream};
    /// # fn f(module: Module, stream: Stream, x: DeviceBuffer<f32>, mut y: DeviceBuffer<f32>) -> cuda_driver::Result<()> {
    /// let config = LaunchConfig::threads(x.len());
    /// let mut args = Args::new();
    /// args.value(x.len() as i32).value(2.0f32).read(&x).write(&mut y);
    /// // SAFETY: these are saxpy's arguments, and `y` is as long as `x`.
    /// unsafe { module.kernel("saxpy")?.launch(&stream, config, &args) }
    /// # }
    /// ```
    ///
    /// # Errors
    /// If the arguments do not fit the kernel, the geometry is beyond its limits or the device's,
    /// the stream or a buffer belongs to another context, or the driver fails.
    ///
    /// # Safety
    /// The arguments are of the types that the kernel takes. With them and this geometry it stays
    /// in bounds, has no data race, and writes to no buffer that was added for reading. Memory
    /// behind a raw pointer is ordered and kept alive by the caller. A list that has buffers
    /// allocated in a capture is not launched after that capture has ended, which may move them.
    pub unsafe fn launch(
        &self,
        stream: &Stream,
        config: LaunchConfig,
        args: &Args<'_>,
    ) -> Result<()> {
        let launch = || {
            if let Some(expected) = self.params()? {
                compare_sizes(args.sizes(), expected)?;
            }
            // SAFETY: the caller vouches for the launch.
            unsafe {
                enqueue(
                    self,
                    stream,
                    &Geometry::new(&config, self.limits())?,
                    args,
                    &[],
                )
            }
        };
        launch().map_err(|error| failed(error, self.symbol()))
    }
}

#[cold]
fn failed(error: Error, name: &str) -> Error {
    error.doing(format_args!("launch `{name}`"))
}

/// Checks the alignment of the address that `word` finds at each offset in each argument. `declared` names them.
#[inline(never)]
fn check_alignment(
    kernel: &Kernel,
    declared: &[Named],
    word: &dyn Fn(usize, usize) -> Option<u64>,
) -> Result<()> {
    let name = |index: usize, offset| match declared.get(index) {
        Some(param) => (
            format!("`{}`", param.path(offset, 8).text()),
            "`#[aligned(n)]`",
        ),
        None => (
            format!("the address at byte {offset} of argument {}", index + 1),
            "`Kernel::with_alignment`",
        ),
    };
    kernel.alignments().check(word, name)
}

/// # Safety
/// As for [`Kernel::launch`].
#[inline]
unsafe fn enqueue(
    kernel: &Kernel,
    stream: &Stream,
    geometry: &Geometry,
    args: &Args<'_>,
    declared: &[Named],
) -> Result<()> {
    if !kernel.alignments().allows_all(args.address_bits()) && !geometry.is_empty() {
        check_alignment(kernel, declared, &|index, offset| args.word(index, offset))?;
    }
    let mut pointers = args::Pointers::new();
    args.point_at(&mut pointers);
    let values = Values::Each(pointers.as_mut_ptr());
    // SAFETY: passed on from the caller.
    unsafe {
        enqueue_values(
            kernel,
            stream,
            geometry,
            args.accesses(),
            values,
            args.has_raw_pointer(),
        )
    }
}

/// The two forms in which the driver takes a kernel's arguments.
#[derive(Clone, Copy)]
enum Values<'a> {
    /// An array of pointers to them.
    Each(*mut *mut c_void),
    /// Laid out as the kernel has them, which the driver copies faster.
    Flat(&'a [u8]),
}

/// # Safety
/// As for [`enqueue`], with these arguments, whose buffers are in `accesses`.
#[cfg_attr(not(debug_assertions), inline(always))]
unsafe fn enqueue_values(
    kernel: &Kernel,
    stream: &Stream,
    geometry: &Geometry,
    accesses: &[Access<'_>],
    values: Values<'_>,
    has_raw_pointer: bool,
) -> Result<()> {
    if kernel.context().id() != stream.context().id() {
        return Err(other_context(kernel, stream));
    }
    if geometry.is_empty() {
        return Ok(());
    }
    kernel.allow_shared(geometry.shared_bytes)?;

    // SAFETY: `submit` gives a live stream of the kernel's context and orders the buffers, and the
    // caller vouches for the kernel and its arguments.
    let launch = move |stream| unsafe { launch_on(stream, kernel, geometry, values) };

    let launched = if kernel.has_variables() {
        submit_with_variables(kernel, stream, accesses, has_raw_pointer, &launch)
    } else {
        stream.submit(
            Operation::launch(accesses, kernel.code()).barrier(has_raw_pointer),
            launch,
        )
    };
    launched.map_err(|error| explain(error, kernel, geometry))
}

#[inline(never)]
fn submit_with_variables(
    kernel: &Kernel,
    stream: &Stream,
    accesses: &[Access<'_>],
    has_raw_pointer: bool,
    launch: &dyn Fn(CUstream) -> Result<()>,
) -> Result<()> {
    let variables = kernel.variable_accesses().map(|(_, access)| access);
    let accesses = args::Accesses::from_iter(accesses.iter().copied().chain(variables));
    stream.submit(
        Operation::launch(&accesses, kernel.code()).barrier(has_raw_pointer),
        launch,
    )
}

/// # Safety
/// `stream` is alive and of the kernel's context, which is current, and the kernel is sound with these arguments.
#[inline(always)]
unsafe fn launch_on(
    stream: CUstream,
    kernel: &Kernel,
    geometry: &Geometry,
    values: Values<'_>,
) -> Result<()> {
    let (mut size, mut flat);
    let (each, extra) = match values {
        Values::Each(pointers) => (pointers, ptr::null_mut()),
        Values::Flat(bytes) => {
            size = bytes.len();
            flat = [
                sys::CU_LAUNCH_PARAM_BUFFER_POINTER,
                bytes.as_ptr().cast_mut().cast(),
                sys::CU_LAUNCH_PARAM_BUFFER_SIZE,
                (&raw mut size).cast(),
                sys::CU_LAUNCH_PARAM_END,
            ];
            (ptr::null_mut(), flat.as_mut_ptr())
        }
    };
    // SAFETY: passed on from the caller. The driver only reads the arguments, and only during the call.
    let launch =
        |config: &_| unsafe { call!(cuLaunchKernelEx(config, kernel.as_raw(), each, extra)) };
    if geometry.has_attributes() {
        geometry.with_config(stream, launch)
    } else {
        launch(&geometry.plain_config(stream))
    }
}

#[cold]
fn other_context(kernel: &Kernel, stream: &Stream) -> Error {
    let (ours, theirs) = (
        kernel.context().device().ordinal(),
        stream.context().device().ordinal(),
    );
    let problem = format!(
        "it is loaded in a context on device {ours}, and the stream belongs to another context \
         on device {theirs}; load the module into that one too"
    );
    Error::invalid(problem)
}

/// Adds the numbers to a refusal that only the driver could have made.
#[cold]
fn explain(error: Error, kernel: &Kernel, geometry: &Geometry) -> Error {
    let problem = match (error.code(), geometry.cluster) {
        (Some(CUresult::CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE), _) => {
            let Ok(most) = kernel.resident_blocks(geometry) else {
                return error;
            };
            format!(
                "a cooperative grid runs all at once, and this one has {} blocks, but the device \
                 holds at most {most} of them",
                geometry
                    .grid
                    .iter()
                    .map(|&n| u128::from(n))
                    .product::<u128>()
            )
        }
        (Some(CUresult::CUDA_ERROR_INVALID_CLUSTER_SIZE), Some(cluster)) => format!(
            "this device cannot run its clusters of {}; more than 8 blocks need \
             `Kernel::allow_large_clusters`",
            Dim::from(cluster.map(|n| n as usize))
        ),
        (Some(CUresult::CUDA_ERROR_INVALID_VALUE), _)
            if kernel.limits().required_block.is_none() =>
        {
            format!(
                "the driver refuses its block of {} or its arguments (CUDA_ERROR_INVALID_VALUE); a kernel in a compressed \
             fatbin may require another block, which then has to be given",
                Dim::from(geometry.block.map(|n| n as usize))
            )
        }
        _ => return error,
    };
    error.explained(ErrorKind::InvalidArgument, |_| problem)
}
