//! Turns a [`LaunchConfig`] into numbers that the kernel and the device allow.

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
    /// What [`new`](Self::new) gives for a valid launch along x with no option but the block, in a few instructions.
    #[inline(always)]
    pub(super) fn line(config: &LaunchConfig, limits: &Limits) -> Option<Self> {
        let default = [DEFAULT_THREADS.min(limits.threads_per_block), 1, 1];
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
            && limits.required_cluster.is_none()
            && config.shared_bytes.is_none()
            && !config.cooperative
            && !config.programmatic;
        let fits = grid <= limits.grid[0] && block <= limits.block[0].min(limits.threads_per_block);
        (is_plain && fits).then_some(Self {
            grid: [grid as u32, 1, 1],
            block: [block as u32, 1, 1],
            cluster: None,
            shared_bytes: 0,
            cooperative: false,
            programmatic: false,
        })
    }

    pub(super) fn new(config: &LaunchConfig, limits: &Limits) -> Result<Self> {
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

        // Every number is now within a limit that the driver gave as an `int`.
        let narrow = |axes: [usize; 3]| axes.map(|n| n as u32);
        Ok(Self {
            grid: narrow(grid),
            block: narrow(block),
            cluster: cluster.map(narrow),
            shared_bytes: shared_bytes as u32,
            cooperative: config.cooperative,
            programmatic: config.programmatic && limits.has_clusters,
        })
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.grid[0] == 0
    }

    /// Whether the launch needs `cuLaunchKernelEx`.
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
        use_config(&sys::CUlaunchConfig {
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
    let Some(block) = config.block else {
        let threads = DEFAULT_THREADS.min(limits.threads_per_block);
        let is_tall = config.in_threads && config.extent.y > 1 && threads >= WARP;
        return Ok(if is_tall {
            [WARP, threads / WARP, 1]
        } else {
            [threads, 1, 1]
        });
    };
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
