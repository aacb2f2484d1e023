//! What a caller asks of a launch.

use crate::Dim;

/// The geometry and options of one launch.
///
/// Nothing is checked until the launch, which knows the limits of the kernel and the device.
/// A grid with no blocks is allowed, and does nothing.
///
/// ```
/// use cuda_driver::LaunchConfig;
///
/// let per_element = LaunchConfig::threads(1_000_000);
/// let per_pixel = LaunchConfig::threads((1920, 1080)).block((16, 16));
/// let tiled = LaunchConfig::grid(264).block(128).cluster(2).shared_bytes(200 << 10);
/// ```
///
/// Cooperative, cluster and programmatic launches combine as far as the driver allows.
#[doc(alias = "CUlaunchConfig")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct LaunchConfig {
    pub(super) extent: Dim,
    /// Whether `extent` counts threads rather than blocks.
    pub(super) in_threads: bool,
    pub(super) block: Option<Dim>,
    pub(super) cluster: Option<Dim>,
    pub(super) shared_bytes: Option<usize>,
    pub(super) cooperative: bool,
    pub(super) programmatic: bool,
    pub(super) wide_index: bool,
}

impl LaunchConfig {
    /// A grid of exactly this many blocks.
    #[inline]
    pub fn grid(blocks: impl Into<Dim>) -> Self {
        Self {
            extent: blocks.into(),
            in_threads: false,
            block: None,
            cluster: None,
            shared_bytes: None,
            cooperative: false,
            programmatic: false,
            wide_index: false,
        }
    }

    /// At least this many threads along each axis, rounded up to whole blocks and clusters.
    ///
    /// The launch is refused if that takes several blocks along an axis whose `blockIdx` the kernel never reads.
    #[inline]
    pub fn threads(threads: impl Into<Dim>) -> Self {
        Self {
            in_threads: true,
            ..Self::grid(threads)
        }
    }

    /// Sets the threads in each block.
    ///
    /// The default is the block that the kernel requires, if it does. Otherwise it is 256, or the most that the
    /// kernel allows if that is fewer, laid out as 32 x 8 when [`threads`](Self::threads) was given a height.
    /// It is 1 along an axis whose `threadIdx` the kernel never reads. Along one whose `blockIdx` it never reads,
    /// it grows to hold all the `threads`.
    #[inline]
    pub fn block(self, threads: impl Into<Dim>) -> Self {
        Self {
            block: Some(threads.into()),
            ..self
        }
    }

    /// Sets the dynamic (`extern __shared__`) memory of each block.
    ///
    /// The launch opts in to more than the default 48 KiB when it has to. A kernel that uses such memory
    /// is refused without this; give 0 if it does without in this launch.
    #[inline]
    pub fn shared_bytes(self, bytes: usize) -> Self {
        Self {
            shared_bytes: Some(bytes),
            ..self
        }
    }

    /// Groups the blocks into clusters of this many. Needs compute capability 9.0.
    #[inline]
    pub fn cluster(self, blocks: impl Into<Dim>) -> Self {
        Self {
            cluster: Some(blocks.into()),
            ..self
        }
    }

    /// Runs all blocks at the same time, so that the kernel can synchronise its whole grid.
    ///
    /// [`Kernel::max_resident_blocks`](crate::Kernel::max_resident_blocks) gives the largest grid.
    #[doc(alias = "cuLaunchCooperativeKernel")]
    #[inline]
    pub fn cooperative(self) -> Self {
        Self {
            cooperative: true,
            ..self
        }
    }

    /// Lets the kernel start before the previous one on its stream has ended (programmatic
    /// dependent launch). Code that has no wait, as when it was built for an architecture
    /// before 9.0, simply starts afterwards.
    ///
    /// Ordering is then the kernel's duty: every thread must call
    /// `cudaGridDependencySynchronize()` before it touches global memory or returns. A safe
    /// launcher refuses this option unless its declaration says `#[launch(programmatic)]`.
    #[doc(alias = "PDL")]
    #[inline]
    pub fn programmatic(self) -> Self {
        Self {
            programmatic: true,
            ..self
        }
    }

    /// [`programmatic`](Self::programmatic) if `condition` holds, and otherwise an ordinary launch.
    #[inline]
    pub fn programmatic_if(self, condition: bool) -> Self {
        Self {
            programmatic: condition,
            ..self
        }
    }

    /// Says that the kernel's indices do not overflow in this grid, although its PTX multiplies the block's index
    /// in 32 bits or does not show how it is used. Without this, a grid too large for such an index is refused.
    ///
    /// A safe launcher refuses this option unless its declaration says `#[launch(wide_index)]`.
    #[inline]
    pub fn wide_index(self) -> Self {
        Self {
            wide_index: true,
            ..self
        }
    }
}
