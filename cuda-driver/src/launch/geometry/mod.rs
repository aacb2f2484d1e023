//! Turns a [`LaunchConfig`] into numbers that the kernel and the device allow.

#[cfg(test)]
mod tests;

use super::LaunchConfig;
use crate::Dim;
use crate::error::{Error, ErrorKind, Result};
use crate::module::Limits;
use crate::sys::{self, CUlaunchAttributeID as Attribute};

pub(super) const AXES: [&str; 3] = ["x", "y", "z"];

/// Enough to hide latency, and few enough to fill any multiprocessor evenly.
const DEFAULT_THREADS: usize = 256;
const WARP: usize = 32;

/// A launch's geometry as the driver takes it. The default is an empty grid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Geometry {
    pub(super) grid: [u32; 3],
    pub(super) block: [u32; 3],
    pub(super) cluster: Option<[u32; 3]>,
    pub(super) shared_bytes: u32,
    pub(super) cooperative: bool,
    pub(super) programmatic: bool,
    /// Whether the driver is given the grid in clusters.
    pub(super) grid_counts_clusters: bool,
}

/// Returns an error from a path that is marked as unlikely.
macro_rules! refuse {
    ($kind:ident, $($message:tt)*) => {
        return Err($crate::launch::geometry::refusal(ErrorKind::$kind, format_args!($($message)*)))
    };
}
pub(super) use refuse;

#[cold]
#[inline(never)]
pub(super) fn refusal(kind: ErrorKind, problem: std::fmt::Arguments<'_>) -> Error {
    Error::new(kind, problem.to_string())
}

impl Geometry {
    /// What [`general`](Self::general) gives for a valid launch along x with no option but the block, in a few
    /// instructions. Without it a launch misses its target by about 1%.
    #[inline(always)]
    pub(super) fn line(config: &LaunchConfig, limits: &Limits) -> Option<Self> {
        let default = [DEFAULT_THREADS.min(limits.line.default_block), 1, 1];
        let ([extent @ 1..=usize::MAX, 1, 1], [block @ 1..=usize::MAX, 1, 1]) = (
            config.extent.axes(),
            config.block.map_or(default, Dim::axes),
        ) else {
            return None;
        };
        let grid = if config.in_threads {
            extent.div_ceil(block)
        } else {
            extent
        };
        let is_plain = config.cluster.is_none()
            && config.shared_bytes.is_none()
            && !config.cooperative
            && !config.programmatic;
        let fits = grid <= limits.line.blocks[usize::from(config.in_threads)]
            && block <= limits.line.block
            && (grid * block) as u64 <= limits.line.threads;
        (is_plain && fits).then_some(Self {
            grid: [grid as u32, 1, 1],
            block: [block as u32, 1, 1],
            cluster: None,
            shared_bytes: 0,
            cooperative: false,
            programmatic: false,
            grid_counts_clusters: false,
        })
    }

    pub(super) fn new(config: &LaunchConfig, limits: &Limits) -> Result<Self> {
        Self::line(config, limits).map_or_else(|| Self::general(config, limits), Ok)
    }

    fn general(config: &LaunchConfig, limits: &Limits) -> Result<Self> {
        let block = block(config, limits)?;
        let cluster = cluster(config, limits)?;
        let shared_bytes = config.shared_bytes.unwrap_or(0);
        if shared_bytes > limits.dynamic_shared_bytes {
            refuse!(
                InvalidArgument,
                "it asks for {shared_bytes} bytes of dynamic shared memory, but this device \
                 allows at most {} beside the kernel's {} static bytes",
                limits.dynamic_shared_bytes,
                limits.static_shared_bytes
            );
        }
        if config.cooperative && !limits.has_cooperative {
            refuse!(Unsupported, "this device has no cooperative launches");
        }
        let grid = grid(config, block, cluster, limits)?;
        if grid[0] > 0 {
            check_code(config, grid, block, limits)?;
        }

        // Every number is now within a limit that the driver gave as an `int`.
        let narrow = |axes: [usize; 3]| axes.map(|n| n as u32);
        Ok(Self {
            grid: narrow(grid),
            block: narrow(block),
            cluster: cluster.map(narrow),
            shared_bytes: shared_bytes as u32,
            cooperative: config.cooperative,
            programmatic: config.programmatic && limits.waits,
            grid_counts_clusters: limits.grid_counts_clusters,
        })
    }

    /// Refuses a height or depth whose threads the kernel cannot tell apart, and which would so do the same work.
    pub(super) fn check_axes(&self, limits: &Limits) -> Result<()> {
        for (what, sizes, register, ignored) in [
            (
                "block",
                self.block,
                "threadIdx",
                limits.ignores_thread_index,
            ),
            ("grid", self.grid, "blockIdx", limits.ignores_block_index),
        ] {
            if let Some(axis) =
                (1..3).find(|&axis| sizes[axis] > 1 && ignored[axis] && !self.is_empty())
            {
                let (name, size) = (AXES[axis], sizes[axis]);
                refuse!(
                    InvalidArgument,
                    "{what} {name} is {size}, but the kernel never reads `{register}.{name}`, so its threads \
                     would repeat each other's work; make it 1"
                );
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.grid[0] == 0
    }

    /// Whether the launch has any attribute beside its sizes.
    #[inline]
    pub(super) fn has_attributes(&self) -> bool {
        self.cluster.is_some() || self.cooperative || self.programmatic
    }

    /// Lends out the driver's form of this geometry.
    #[inline(never)]
    pub(super) fn with_config<T>(
        &self,
        stream: sys::CUstream,
        use_config: impl FnOnce(&sys::CUlaunchConfig) -> T,
    ) -> T {
        let mut attributes = [sys::CUlaunchAttribute::default(); 3];
        let mut count = 0;
        let mut add = |id, set: &dyn Fn(&mut sys::CUlaunchAttributeValue)| {
            attributes[count].id = id;
            set(&mut attributes[count].value);
            count += 1;
        };
        if let Some([x, y, z]) = self.cluster {
            add(Attribute::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &|value| {
                (value.clusterDim.x, value.clusterDim.y, value.clusterDim.z) = (x, y, z);
            });
        }
        if self.cooperative {
            add(Attribute::CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &|value| {
                value.cooperative = 1
            });
        }
        if self.programmatic {
            add(
                Attribute::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                &|value| {
                    value.programmaticStreamSerializationAllowed = 1;
                },
            );
        }
        let unit = self
            .cluster
            .filter(|_| self.grid_counts_clusters)
            .unwrap_or([1; 3]);
        use_config(&sys::CUlaunchConfig {
            gridDimX: self.grid[0] / unit[0],
            gridDimY: self.grid[1] / unit[1],
            gridDimZ: self.grid[2] / unit[2],
            attrs: attributes.as_mut_ptr(),
            numAttrs: count as u32,
            ..self.plain_config(stream)
        })
    }

    /// The driver's form of the sizes alone.
    #[inline]
    pub(super) fn plain_config(&self, stream: sys::CUstream) -> sys::CUlaunchConfig {
        sys::CUlaunchConfig {
            gridDimX: self.grid[0],
            gridDimY: self.grid[1],
            gridDimZ: self.grid[2],
            blockDimX: self.block[0],
            blockDimY: self.block[1],
            blockDimZ: self.block[2],
            sharedMemBytes: self.shared_bytes,
            hStream: stream,
            attrs: std::ptr::null_mut(),
            numAttrs: 0,
        }
    }
}

#[inline]
fn block(config: &LaunchConfig, limits: &Limits) -> Result<[usize; 3]> {
    let required = limits.required_block.map(Dim::from);
    let Some(block) = config.block.or(required) else {
        return Ok(default_block(config, limits));
    };
    if let Some(required) = required.filter(|&required| required != block) {
        refuse!(
            InvalidArgument,
            "the block is {block}, but the kernel requires {required}"
        );
    }
    let axes = block.axes();
    if axes.contains(&0) {
        refuse!(InvalidArgument, "a block of {block} has no threads");
    }
    within("block", axes, limits.block)?;
    let (threads, most) = (axes.iter().product::<usize>(), limits.threads_per_block);
    if threads > most {
        refuse!(
            InvalidArgument,
            "a block of {block} has {threads} threads, but this kernel allows at most {most}"
        );
    }
    Ok(axes)
}

/// A block in which no thread repeats another's work, and which covers the `threads` of a kernel that has to run as
/// one block if it can.
#[inline]
fn default_block(config: &LaunchConfig, limits: &Limits) -> [usize; 3] {
    let threads = DEFAULT_THREADS.min(limits.threads_per_block);
    let is_tall = config.in_threads && config.extent.y > 1 && threads >= WARP;
    let usual = match limits.ignores_thread_index {
        [true, false, _] if is_tall => [1, threads, 1],
        [true, ..] => [1, 1, 1],
        [_, false, _] if is_tall => [WARP, threads / WARP, 1],
        _ => [threads, 1, 1],
    };
    let (mut block, extent) = (usual, config.extent.axes());
    for axis in 0..3 {
        if config.in_threads
            && limits.ignores_block_index[axis]
            && !limits.ignores_thread_index[axis]
        {
            block[axis] = block[axis].max(extent[axis].min(limits.block[axis]));
        }
    }
    if block == usual {
        return usual;
    }
    let in_warps = [
        block[0].next_multiple_of(usual[0].min(WARP)),
        block[1],
        block[2],
    ];
    let fits = |block: &[usize; 3]| block.iter().product::<usize>() <= limits.threads_per_block;
    Some(in_warps).filter(fits).unwrap_or(usual)
}

#[inline]
fn cluster(config: &LaunchConfig, limits: &Limits) -> Result<Option<[usize; 3]>> {
    let Some(cluster) = config.cluster else {
        return Ok(limits.required_cluster);
    };
    if !limits.has_clusters {
        refuse!(
            Unsupported,
            "clusters need a device of compute capability 9.0 or later"
        );
    }
    if cluster.axes().contains(&0) {
        refuse!(InvalidArgument, "a cluster of {cluster} has no blocks");
    }
    within("cluster", cluster.axes(), limits.grid)?;
    match limits.required_cluster.map(Dim::from) {
        Some(required) if required != cluster => refuse!(
            InvalidArgument,
            "the cluster is {cluster}, but the kernel's `__cluster_dims__` are {required}"
        ),
        _ => Ok(Some(cluster.axes())),
    }
}

/// All zero if there is nothing to do.
#[inline]
fn grid(
    config: &LaunchConfig,
    block: [usize; 3],
    cluster: Option<[usize; 3]>,
    limits: &Limits,
) -> Result<[usize; 3]> {
    let mut grid = config.extent.axes();
    if grid.contains(&0) {
        return Ok([0; 3]);
    }
    for (axis, blocks) in grid.iter_mut().enumerate() {
        if config.in_threads && block[axis] > 1 {
            *blocks = blocks.div_ceil(block[axis]);
        }
        if config.in_threads && *blocks > 1 && limits.ignores_block_index[axis] {
            let (name, threads) = (AXES[axis], config.extent.axes()[axis]);
            refuse!(
                InvalidArgument,
                "{threads} threads along {name} make {blocks} blocks, but the kernel never reads `blockIdx.{name}`, \
                 so they would repeat each other's work; ask for no more than one block holds, or give `grid` and \
                 `block` in place of `threads`"
            );
        }
        let Some(step) = cluster.map(|cluster| cluster[axis]) else {
            continue;
        };
        if config.in_threads {
            *blocks = blocks.checked_next_multiple_of(step).unwrap_or(*blocks);
        } else if !blocks.is_multiple_of(step) {
            let name = AXES[axis];
            refuse!(
                InvalidArgument,
                "grid {name} is {blocks}, which is not a multiple of cluster {name}, {step}"
            );
        }
    }
    within("grid", grid, limits.grid)?;
    Ok(grid)
}

/// Refuses a launch that the kernel's PTX shows to go wrong.
#[inline]
fn check_code(
    config: &LaunchConfig,
    grid: [usize; 3],
    block: [usize; 3],
    limits: &Limits,
) -> Result<()> {
    if limits.needs_dynamic_shared && config.shared_bytes.is_none() {
        refuse!(
            InvalidArgument,
            "it uses `extern __shared__` memory, but is given none; set `shared_bytes`, to 0 if this launch needs none"
        );
    }
    for (extents, most) in limits.index.iter() {
        let count = extents.of(grid, block);
        if count > u128::from(most) && !config.wide_index {
            refuse!(
                InvalidArgument,
                "`{extents}` is {count}, but an index that the kernel may compute in 32 bits overflows beyond {most}; \
                 widen it first, as in `size_t(blockIdx.x) * blockDim.x`, or if it is wide, say so with `wide_index`"
            );
        }
    }
    Ok(())
}

#[inline]
fn within(what: &str, values: [usize; 3], limits: [usize; 3]) -> Result<()> {
    let Some(axis) = (0..3).find(|&axis| values[axis] > limits[axis]) else {
        return Ok(());
    };
    let (name, value, limit) = (AXES[axis], values[axis], limits[axis]);
    refuse!(
        InvalidArgument,
        "{what} {name} is {value}, but this device allows at most {limit}"
    )
}
