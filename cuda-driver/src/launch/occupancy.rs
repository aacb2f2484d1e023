//! How many blocks of a kernel a device can run at once.

use super::LaunchConfig;
use super::geometry::Geometry;
use crate::error::{Error, Result};
use crate::runtime::table::call;
use crate::{Kernel, Stream, sys};

impl Kernel {
    /// The launch that fills the device best: the block size that keeps the most threads resident,
    /// given this much dynamic shared memory for each block, and as many blocks as run at once.
    ///
    /// That suits a kernel with a grid-stride loop as it is. Others take only its block size:
    ///
    /// ```no_run
    /// # use cuda_driver::{Kernel, LaunchConfig};
    /// # fn f(kernel: Kernel, n: usize) -> cuda_driver::Result<()> {
    /// let best = kernel.best_occupancy(0)?;
    /// let strided = LaunchConfig::grid(best.blocks).block(best.threads_per_block);
    /// let one_each = LaunchConfig::threads(n).block(best.threads_per_block);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If a block cannot have that much shared memory, or the driver fails.
    #[doc(alias = "cuOccupancyMaxPotentialBlockSize")]
    pub fn best_occupancy(&self, shared_bytes: usize) -> Result<Occupancy> {
        self.with_geometry(LaunchConfig::grid(1).shared_bytes(shared_bytes), |_| {
            let (function, mut blocks, mut threads) = (self.as_raw(), 0, 0);
            // SAFETY: the function is loaded, the outputs are writable, and the callback is optional.
            unsafe {
                call!(cuOccupancyMaxPotentialBlockSize(
                    &mut blocks,
                    &mut threads,
                    function,
                    None,
                    shared_bytes,
                    0
                ))
            }?;
            Ok(Occupancy {
                threads_per_block: threads as usize,
                blocks: blocks as usize,
            })
        })
    }

    /// How many blocks with this config's size and shared memory fit on one multiprocessor.
    ///
    /// # Errors
    /// If the config is beyond the limits of the kernel or the device, or the driver fails.
    #[doc(alias = "cuOccupancyMaxActiveBlocksPerMultiprocessor")]
    pub fn blocks_per_multiprocessor(&self, config: LaunchConfig) -> Result<usize> {
        self.with_geometry(config, |geometry| self.blocks_on_one(geometry))
    }

    /// How many blocks with this config's size, shared memory and clusters fit on the whole
    /// device. That is the largest cooperative grid. The config's own grid does not matter.
    ///
    /// # Errors
    /// If the config is beyond the limits of the kernel or the device, or the driver fails.
    #[doc(alias = "cuOccupancyMaxActiveClusters")]
    pub fn max_resident_blocks(&self, config: LaunchConfig) -> Result<usize> {
        self.with_geometry(config, |geometry| self.resident_blocks(geometry, None))
    }

    /// [`max_resident_blocks`](Self::max_resident_blocks) for launches on `stream`, which may be of a [`Partition`](crate::Partition).
    ///
    /// # Errors
    /// As `max_resident_blocks`.
    pub fn max_resident_blocks_on(&self, stream: &Stream, config: LaunchConfig) -> Result<usize> {
        self.with_geometry(config, |geometry| {
            self.resident_blocks(geometry, Some(stream))
        })
    }

    /// [`best_occupancy`](Self::best_occupancy) for launches on `stream`, which may be of a [`Partition`](crate::Partition).
    ///
    /// # Errors
    /// As `best_occupancy`.
    pub fn best_occupancy_on(&self, stream: &Stream, shared_bytes: usize) -> Result<Occupancy> {
        let best = self.best_occupancy(shared_bytes)?;
        let config = LaunchConfig::grid(1)
            .block(best.threads_per_block)
            .shared_bytes(shared_bytes);
        let blocks = self.max_resident_blocks_on(stream, config)?;
        Ok(Occupancy { blocks, ..best })
    }

    /// Refuses a cooperative grid that `stream` cannot run all at once, and whose blocks would wait for each other for ever.
    #[cold]
    pub(super) fn check_resident(&self, stream: &Stream, geometry: &Geometry) -> Result<()> {
        let most = self.resident_blocks(geometry, Some(stream))?;
        let blocks: u128 = geometry.grid.iter().map(|&n| u128::from(n)).product();
        if blocks <= most as u128 {
            return Ok(());
        }
        let place = stream
            .queue()
            .share
            .as_ref()
            .map_or("device", |_| "stream's partition");
        Err(Error::invalid(format!(
            "a cooperative grid runs all at once, and this one has {blocks} blocks, but the {place} holds at most {most} of them"
        )))
    }

    fn with_geometry<T>(
        &self,
        config: LaunchConfig,
        query: impl FnOnce(&Geometry) -> Result<T>,
    ) -> Result<T> {
        self.ask("work out the occupancy of", || {
            let extent = (0, config.extent.y).into();
            let geometry = Geometry::new(&LaunchConfig { extent, ..config }, self.limits())?;
            // The driver counts with the kernel's present allowance.
            self.allow_shared(geometry.shared_bytes)?;
            query(&geometry)
        })
    }

    fn blocks_on_one(&self, geometry: &Geometry) -> Result<usize> {
        let threads = geometry.block.iter().product::<u32>().cast_signed();
        let (shared_bytes, mut blocks) = (geometry.shared_bytes as usize, 0);
        // SAFETY: the function is loaded, and `blocks` is valid for writing.
        unsafe {
            call!(cuOccupancyMaxActiveBlocksPerMultiprocessor(
                &mut blocks,
                self.as_raw(),
                threads,
                shared_bytes
            ))
        }?;
        Ok(blocks as usize)
    }

    fn resident_blocks(&self, geometry: &Geometry, stream: Option<&Stream>) -> Result<usize> {
        let _current = self.context().make_current_relaxed()?;
        let stream = stream.filter(|stream| stream.queue().share.is_some());
        let Some(cluster) = geometry.cluster else {
            let device = || self.context().device().multiprocessor_count();
            let multiprocessors = stream.map_or_else(device, Stream::multiprocessor_count)?;
            return Ok(self.blocks_on_one(geometry)? * multiprocessors);
        };
        let one = Geometry {
            grid: cluster,
            cooperative: false,
            programmatic: false,
            grid_counts_clusters: false,
            ..*geometry
        };
        let mut clusters = 0;
        let raw = stream.map_or(sys::CUstream::default(), |stream| stream.queue().handle());
        one.with_config(raw, |config| {
            // SAFETY: the function is loaded, the config is whole, and `clusters` is writable.
            unsafe {
                call!(cuOccupancyMaxActiveClusters(
                    &mut clusters,
                    self.as_raw(),
                    config
                ))
            }
        })?;
        Ok(cluster.iter().fold(clusters as usize, |blocks, &n| {
            blocks.saturating_mul(n as usize)
        }))
    }
}

/// The answer of [`Kernel::best_occupancy`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Occupancy {
    /// The block size that keeps the most threads resident.
    pub threads_per_block: usize,
    /// How many such blocks the device runs at once.
    pub blocks: usize,
}
