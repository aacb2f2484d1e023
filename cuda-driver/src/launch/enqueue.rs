//! Handing a launch to the stream, which is where all three ways of launching end.

use std::ffi::c_void;
use std::ptr;

use super::args::{self, Args};
use super::checked::{self, Source};
use super::config::LaunchConfig;
use super::geometry::Geometry;
use crate::error::{Error, ErrorKind, Result};
use crate::module::expected::compare_sizes;
use crate::module::layout::Named;
use crate::order::{Operand, Operands, Operation};
use crate::runtime::check_mode;
use crate::runtime::table::call;
use crate::sys::{self, CUlaunchConfig, CUresult, CUstream};
use crate::{Dim, Kernel, Stream};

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
    #[doc(alias("cuLaunchKernel", "cuLaunchKernelEx"))]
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
pub(super) fn failed(error: Error, name: &str) -> Error {
    error.doing(format_args!("launch `{name}`"))
}

/// Checks the alignment of the address that `word` finds at each offset in each argument. `declared` names them.
#[inline(never)]
pub(super) fn check_alignment(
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
pub(super) unsafe fn enqueue(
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
    let source = Source::Packed(args, declared);
    // SAFETY: passed on from the caller.
    unsafe { enqueue_arguments(kernel, stream, geometry, args.operands()?, values, source) }
}

/// # Safety
/// As for [`enqueue`], with these values, whose operands are `arguments`.
#[inline(never)]
pub(super) unsafe fn enqueue_arguments(
    kernel: &Kernel,
    stream: &Stream,
    geometry: &Geometry,
    arguments: &[Operand<'_>],
    values: Values<'_>,
    source: Source<'_, '_>,
) -> Result<()> {
    if !prepare(kernel, stream, geometry)? {
        return Ok(());
    }
    let mut operands = Operands::new();
    operands.extend_from_slice(arguments);
    operands.push(kernel.code_operand());
    if kernel.has_variables() {
        operands.extend(kernel.variable_accesses().map(|(_, variable)| variable));
    }
    // SAFETY: passed on from the caller.
    unsafe {
        match check_mode::is_on() && check(kernel, stream, geometry, &operands, source)? {
            true => Ok(()),
            false => submit(kernel, stream, geometry, &operands, values),
        }
    }
}

/// The same, outside check mode, for a kernel that uses no variables. The last of `operands` is its code.
///
/// # Safety
/// As for [`enqueue_arguments`].
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) unsafe fn enqueue_plain(
    kernel: &Kernel,
    stream: &Stream,
    geometry: &Geometry,
    operands: &[Operand<'_>],
    values: Values<'_>,
) -> Result<()> {
    match prepare(kernel, stream, geometry)? {
        // SAFETY: passed on from the caller.
        true => unsafe { submit(kernel, stream, geometry, operands, values) },
        false => Ok(()),
    }
}

/// The two forms in which the driver takes a kernel's arguments.
#[derive(Clone, Copy)]
pub(super) enum Values<'a> {
    /// An array of pointers to them.
    Each(*mut *mut c_void),
    /// Laid out as the kernel has them, which the driver copies faster.
    Flat(&'a [u8]),
}

/// Readies the kernel for a launch on `stream`, and returns whether that has any threads.
#[cfg_attr(not(debug_assertions), inline(always))]
fn prepare(kernel: &Kernel, stream: &Stream, geometry: &Geometry) -> Result<bool> {
    if kernel.context_id() != stream.context().id() {
        return Err(other_context(kernel, stream));
    }
    if geometry.is_empty() {
        return Ok(false);
    }
    kernel.allow_shared(geometry.shared_bytes)?;
    // The driver is only documented to compare the grid with the whole device.
    if geometry.cooperative && stream.queue().share.is_some() {
        kernel.check_resident(stream, geometry)?;
    }
    Ok(true)
}

/// # Safety
/// As for [`enqueue`], with these values, after [`prepare`]. `operands` has theirs, the kernel's code and its variables.
#[cfg_attr(not(debug_assertions), inline(always))]
unsafe fn submit(
    kernel: &Kernel,
    stream: &Stream,
    geometry: &Geometry,
    operands: &[Operand<'_>],
    values: Values<'_>,
) -> Result<()> {
    let launched = stream.submit(
        Operation::launch(operands).named(kernel.label()),
        // SAFETY: `submit` gives a live stream of the kernel's context and orders the buffers, and the
        // caller vouches for the kernel and its arguments.
        #[cfg_attr(not(debug_assertions), inline(always))]
        move |raw| unsafe {
            match launch_on(raw, kernel, geometry, values) {
                Err(error) => launch_again(error, raw, kernel, geometry, values),
                launched => launched,
            }
        },
    );
    launched.map_err(|error| explain(error, kernel, stream, geometry))
}

/// # Safety
/// As for [`launch_on`], which has failed with `error`.
#[cold]
unsafe fn launch_again(
    error: Error,
    stream: CUstream,
    kernel: &Kernel,
    geometry: &Geometry,
    values: Values<'_>,
) -> Result<()> {
    // SAFETY: passed on from the caller.
    let launch = || unsafe { launch_on(stream, kernel, geometry, values) };
    kernel.context().raw().launch_again(error, &launch)
}

/// Checks a launch, and returns whether that has also made it.
///
/// # Safety
/// As for [`submit`].
#[cold]
#[inline(never)]
unsafe fn check(
    kernel: &Kernel,
    stream: &Stream,
    geometry: &Geometry,
    operands: &[Operand<'_>],
    source: Source<'_, '_>,
) -> Result<bool> {
    // SAFETY: these are the caller's arguments, with copies in the place of slices, and `submit` gives the stream.
    let launch =
        |raw, geometry: &_, each| unsafe { launch_on(raw, kernel, geometry, Values::Each(each)) };
    let checked = checked::check(kernel, stream, geometry, operands, source, &launch);
    checked.map_err(|error| explain(error, kernel, stream, geometry))
}

/// # Safety
/// `stream` is alive and of the kernel's context, no other context is current, and the kernel is sound with these arguments.
#[inline(always)]
unsafe fn launch_on(
    stream: CUstream,
    kernel: &Kernel,
    geometry: &Geometry,
    values: Values<'_>,
) -> Result<()> {
    // SAFETY: passed on from the caller.
    unsafe {
        match geometry.has_attributes() {
            true => geometry.with_config(stream, move |it| launch_with(it, kernel, values)),
            false => launch_with(&geometry.plain_config(stream), kernel, values),
        }
    }
}

/// # Safety
/// As for [`launch_on`], with the stream and the geometry in `config`.
#[inline(always)]
unsafe fn launch_with(config: &CUlaunchConfig, kernel: &Kernel, values: Values<'_>) -> Result<()> {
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
    unsafe { call!(cuLaunchKernelEx(config, kernel.as_raw(), each, extra)) }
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
fn explain(error: Error, kernel: &Kernel, stream: &Stream, geometry: &Geometry) -> Error {
    let problem = match (error.code(), geometry.cluster) {
        (Some(CUresult::CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE), _) => {
            match kernel.check_resident(stream, geometry) {
                Err(refusal) if refusal.code().is_none() => refusal.to_string(),
                _ => return error,
            }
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
