//! Streams whose kernels run on a part of the device.

use std::fmt;
use std::sync::Arc;

use super::Stream;
use crate::context::Context;
use crate::context::green::Green;
use crate::error::{Doing, Error, Result};
use crate::order::Queue;

/// Some of a device's multiprocessors, which CUDA calls a green context.
///
/// Its streams are ordinary streams of the [`Context`]: they use the same buffers and kernels, and are ordered with all
/// others. Their kernels only run on these multiprocessors. So if the long kernels go to one partition, a short one
/// in another starts at once. A stream that is in no partition can still use the whole device.
///
/// A graph runs in the partition that it was captured in, whichever stream launches it.
/// Clones are cheap, and streams and graphs keep their partition alive.
///
/// ```
/// # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
/// # let context = cuda_driver::Context::primary(0)?;
/// use cuda_driver::Partition;
///
/// let partitions = context.partition([16, Partition::REST])?;
/// let (urgent, bulk) = (partitions[0].create_stream()?, partitions[1].create_stream()?);
/// assert!(urgent.multiprocessor_count()? < bulk.multiprocessor_count()?);
/// # Ok::<(), cuda_driver::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias("CUgreenCtx", "green context"))]
pub struct Partition(Arc<Green>);

impl Context {
    /// Makes a [`Partition`] with at least each of these numbers of multiprocessors. One may be [`Partition::REST`].
    ///
    /// The device rounds each up, to a multiple of 8 from compute capability 9.0 on. The partitions of one call share no
    /// multiprocessor, but those of two calls may.
    ///
    /// # Errors
    /// If a size is zero, the sizes do not fit the device, this is not a primary context, or the driver is older than 12.5.
    #[doc(alias = "cuGreenCtxCreate")]
    pub fn partition(&self, sizes: impl IntoIterator<Item = usize>) -> Result<Vec<Partition>> {
        let sizes = Vec::from_iter(
            (sizes.into_iter()).map(|size| (size != Partition::REST).then_some(size)),
        );
        let reason = if sizes.contains(&Some(0)) {
            "a size is zero"
        } else if sizes.iter().filter(|size| size.is_none()).count() > 1 {
            "only one can have the rest"
        } else if Self::primary(self.device().ordinal())? != *self {
            "only a primary context can be partitioned"
        } else {
            let greens = Green::split(self, &sizes).doing("partition the device")?;
            return Ok(greens.into_iter().map(Partition).collect());
        };
        Err(Error::invalid(reason).doing("partition the device"))
    }
}

impl Partition {
    /// The size of a partition that gets all that the others leave.
    pub const REST: usize = usize::MAX;

    /// As [`Context::create_stream`].
    ///
    /// # Errors
    /// If the driver fails.
    #[doc(alias = "cuGreenCtxStreamCreate")]
    pub fn create_stream(&self) -> Result<Stream> {
        self.create_stream_with_priority(0)
    }

    /// As [`Context::create_stream_with_priority`].
    ///
    /// # Errors
    /// If the driver fails.
    pub fn create_stream_with_priority(&self, priority: i32) -> Result<Stream> {
        (Queue::create(self.context(), Some(&self.0), priority).map(Stream::new))
            .doing("create a stream")
    }

    /// How many multiprocessors it has.
    #[must_use]
    pub fn multiprocessor_count(&self) -> usize {
        self.0.multiprocessors
    }

    /// The context that its streams are in.
    #[must_use]
    pub fn context(&self) -> &Context {
        &self.0.context
    }
}

impl Stream {
    /// How many multiprocessors its kernels can run on: those of its [`Partition`] or its owner's green context, or else the device's.
    ///
    /// # Errors
    /// If the driver fails.
    pub fn multiprocessor_count(&self) -> Result<usize> {
        match &self.0.share {
            Some(share) => Ok(share.multiprocessors),
            None => self.context().device().multiprocessor_count(),
        }
    }
}

impl fmt::Debug for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Partition")
            .field("multiprocessors", &self.0.multiprocessors)
            .field("context", self.context())
            .finish()
    }
}
