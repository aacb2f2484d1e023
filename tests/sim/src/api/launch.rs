//! Launching kernels.

use std::ffi::{c_uint, c_void};
use std::sync::Arc;

use cuda_sys::{CUfunction, CUlaunchAttributeID as Id, CUlaunchConfig, CUresult, CUstream};

use super::device::{MAX_BLOCK, MAX_GRID};
use super::function::{Function, function};
use super::{Out, array, given};
use crate::call::Call;
use crate::report::FindingKind;
use crate::stream::is_default;
use crate::table::{Status, require, valid};
use crate::work::{Launch, Work};

#[derive(Clone, Copy)]
struct Shape {
    grid: [u32; 3],
    block: [u32; 3],
    dynamic_shared: u32,
    cluster: Option<[u32; 3]>,
    cooperative: bool,
    programmatic: bool,
}

fn volume(dimensions: [u32; 3]) -> u64 {
    dimensions
        .into_iter()
        .map(u64::from)
        .fold(1, u64::saturating_mul)
}

impl Shape {
    fn new(grid: [u32; 3], block: [u32; 3], dynamic_shared: u32) -> Self {
        Self {
            grid,
            block,
            dynamic_shared,
            cluster: None,
            cooperative: false,
            programmatic: false,
        }
    }

    /// # Safety
    ///
    /// `config` must point to as many attributes as it says.
    unsafe fn of(call: &mut Call, config: &CUlaunchConfig) -> Status<Self> {
        let grid = [config.gridDimX, config.gridDimY, config.gridDimZ];
        let block = [config.blockDimX, config.blockDimY, config.blockDimZ];
        let mut shape = Self::new(grid, block, config.sharedMemBytes);
        // SAFETY: by this function's contract.
        for attribute in unsafe { array(config.attrs, config.numAttrs as usize) }? {
            match attribute.id {
                Id::CU_LAUNCH_ATTRIBUTE_COOPERATIVE => {
                    // SAFETY: the id names the union's field.
                    shape.cooperative = unsafe { attribute.value.cooperative } != 0;
                }
                Id::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION => {
                    require(
                        call.config.has_hopper_features(),
                        CUresult::CUDA_ERROR_NOT_SUPPORTED,
                    )?;
                    // SAFETY: the id names the union's field.
                    let cluster = unsafe { attribute.value.clusterDim };
                    shape.cluster = Some([cluster.x, cluster.y, cluster.z]);
                }
                Id::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION => {
                    // SAFETY: the id names the union's field.
                    shape.programmatic =
                        unsafe { attribute.value.programmaticStreamSerializationAllowed } != 0;
                }
                // A priority only allows the driver a schedule that it need not choose.
                Id::CU_LAUNCH_ATTRIBUTE_IGNORE | Id::CU_LAUNCH_ATTRIBUTE_PRIORITY => {}
                id => return Err(call.unsupported(format_args!("{id:?}"))),
            }
        }
        Ok(shape)
    }

    /// How many of its blocks that many multiprocessors hold at once.
    fn resident_blocks(&self, function: &Function, processors: u32) -> u64 {
        let threads = u32::try_from(volume(self.block)).unwrap_or(u32::MAX);
        (function.occupancy(threads, self.dynamic_shared.into()) * processors).into()
    }

    /// The cluster size in effect, if `function` can have it.
    fn cluster(&self, function: &Function) -> Status<[u32; 3]> {
        let required = function.kernel().cluster;
        let cluster = self.cluster.or(required).unwrap_or([1; 3]);
        let most = if function.large_clusters { 16 } else { 8 };
        let fits = (1..=most).contains(&volume(cluster))
            && required.is_none_or(|required| required == cluster)
            && self
                .grid
                .iter()
                .zip(cluster)
                .all(|(blocks, size)| blocks.is_multiple_of(size));
        require(fits, CUresult::CUDA_ERROR_INVALID_CLUSTER_SIZE).map(|()| cluster)
    }

    fn check(&self, function: &Function, processors: u32) -> Status {
        let within = |sizes: [u32; 3], limits: [u32; 3]| {
            sizes
                .iter()
                .zip(limits)
                .all(|(size, limit)| (1..=limit).contains(size))
        };
        valid(within(self.grid, MAX_GRID) && within(self.block, MAX_BLOCK))?;
        valid(volume(self.block) <= function.max_threads().into())?;
        valid(
            function
                .kernel()
                .required_block
                .is_none_or(|block| block == self.block),
        )?;
        valid(self.dynamic_shared <= function.max_dynamic_shared)?;
        let fits =
            !self.cooperative || volume(self.grid) <= self.resident_blocks(function, processors);
        require(fits, CUresult::CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE)
    }
}

/// Takes the arguments from the buffer that `options` name, which must have exactly their size.
///
/// # Safety
///
/// `options` must be pairs of a key and its value, then the end mark.
unsafe fn copy_packed(mut options: *const *mut c_void, params: &mut [u8]) -> Status {
    let (mut buffer, mut size) = (std::ptr::null(), None);
    // SAFETY: by this function's contract, and the buffer has the size that is given with it.
    unsafe {
        while *options != cuda_sys::CU_LAUNCH_PARAM_END {
            match (*options, *options.add(1)) {
                (key, value) if key == cuda_sys::CU_LAUNCH_PARAM_BUFFER_POINTER => {
                    buffer = value.cast::<u8>()
                }
                (key, value) if key == cuda_sys::CU_LAUNCH_PARAM_BUFFER_SIZE => {
                    size = value.cast::<usize>().as_ref().copied()
                }
                _ => return valid(false),
            }
            options = options.add(2);
        }
        valid(!buffer.is_null() && size == Some(params.len()))?;
        buffer.copy_to(params.as_mut_ptr(), params.len());
    }
    Ok(())
}

/// # Safety
///
/// `arguments` must be null, or point to a pointer to a value for each of the kernel's parameters.
/// `extra` must be null, or as [`copy_packed`] wants it.
unsafe fn launch(
    call: &mut Call,
    handle: CUfunction,
    shape: &Shape,
    stream: CUstream,
    arguments: *const *const u8,
    extra: *const c_void,
) -> Status {
    // Only the driver of CUDA 13.0 has been seen to launch with no context current.
    if call.config.driver_version < 13000 {
        call.current()?;
    }
    let stream = call.stream_with_room(stream)?;

    let function = function(call, handle)?;
    require(
        function.context == call.streams[stream].context,
        CUresult::CUDA_ERROR_INVALID_HANDLE,
    )?;
    let (kernel, mut shape) = (function.kernel(), *shape);
    if let Some(cluster) = kernel.cluster.filter(|_| kernel.grid_counts_clusters) {
        shape.grid = [0, 1, 2].map(|axis| shape.grid[axis].saturating_mul(cluster[axis]));
    }
    shape.check(function, call.processors(call.green_of(stream)))?;
    let starts_too_early = shape.programmatic && !function.code.program.has_dependency_wait;
    let mut params = vec![0; kernel.param_bytes];
    // SAFETY: by this function's contract.
    let arguments = unsafe {
        if extra.is_null() {
            array(arguments, kernel.params.len())?
        } else {
            valid(arguments.is_null())?;
            copy_packed(extra.cast(), &mut params)?;
            &[]
        }
    };
    for (param, &value) in kernel.params.iter().zip(arguments) {
        valid(!value.is_null())?;
        let slot = &mut params[param.offset..][..param.size];
        // SAFETY: the value has the parameter's size. It is copied raw, as it may have padding.
        unsafe { value.copy_to(slot.as_mut_ptr(), slot.len()) };
    }
    let launch = Launch {
        code: function.code.clone(),
        kernel: function.index,
        name: function.name.clone(),
        grid: shape.grid,
        block: shape.block,
        cluster: shape.cluster(function)?,
        dynamic_shared: shape.dynamic_shared,
        cooperative: shape.cooperative,
        params,
    };
    let (context, needs) = (function.context, kernel.needs);
    call.contexts[context].limits.note_launch(needs);
    if starts_too_early {
        let message = format!(
            "`{}` may start before its predecessor has ended, and never waits for it",
            launch.name
        );
        call.report(FindingKind::Race, message);
    }
    call.submit(stream, Work::Kernel(Arc::new(launch)))
}

calls!(
    fn cuLaunchKernel(
        call: &mut Call,
        function: CUfunction,
        grid_x: c_uint,
        grid_y: c_uint,
        grid_z: c_uint,
        block_x: c_uint,
        block_y: c_uint,
        block_z: c_uint,
        dynamic_shared: c_uint,
        stream: CUstream,
        arguments: *const *const u8,
        extra: *const c_void,
    ) -> Status {
        let shape = Shape::new(
            [grid_x, grid_y, grid_z],
            [block_x, block_y, block_z],
            dynamic_shared,
        );
        // SAFETY: the caller passes the kernel's arguments.
        unsafe { launch(call, function, &shape, stream, arguments, extra) }
    }

    fn cuLaunchKernelEx(
        call: &mut Call,
        config: Option<&CUlaunchConfig>,
        function: CUfunction,
        arguments: *const *const u8,
        extra: *const c_void,
    ) -> Status {
        let config = given(config)?;
        // SAFETY: the caller passes the attributes that it counts, and the kernel's arguments.
        unsafe {
            let shape = Shape::of(call, config)?;
            launch(call, function, &shape, config.hStream, arguments, extra)
        }
    }

    fn cuOccupancyMaxActiveClusters(
        call: &mut Call,
        clusters: Out<u32>,
        handle: CUfunction,
        config: Option<&CUlaunchConfig>,
    ) -> Status {
        // SAFETY: the caller passes the attributes that it counts.
        let shape = unsafe { Shape::of(call, given(config)?) }?;
        let stream = given(config)?.hStream;
        let green = if is_default(stream) {
            call.current_green()
        } else {
            let stream = call.stream(stream)?;
            call.green_of(stream)
        };
        let function = function(call, handle)?;
        let blocks = shape.resident_blocks(function, call.processors(green));
        clusters.set((blocks / volume(shape.cluster(function)?)) as u32)
    }
);
