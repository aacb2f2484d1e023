//! The user's limits on staging.

/// How a context copies between device memory and plain slices. See [`Context::set_staging`](crate::Context::set_staging).
///
/// Such copies pass through pinned memory that the context keeps, and large ones are shared among several threads.
/// That is several times as fast as the driver's own call. The memory is pinned, and the threads are started, when
/// first needed. The threads serve all contexts, and sleep between copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct StagingOptions {
    pub(crate) threads: usize,
    pub(crate) pinned_bytes: usize,
}

impl StagingOptions {
    /// The defaults: up to 12 threads and 64 MiB.
    pub const fn new() -> Self {
        Self {
            threads: 12,
            pinned_bytes: 64 << 20,
        }
    }

    /// No pinned memory and no threads: every copy is left to the driver, so even a small upload may wait for the GPU.
    pub const fn off() -> Self {
        Self::new().threads(1).pinned_bytes(0)
    }

    /// The most threads that work on one copy, the calling thread included, so that 0 and 1 start none.
    /// There are never more than the process has cores.
    pub const fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// The most pinned memory that the context keeps for staging, whatever the size and number of the copies.
    /// A copy that finds none is left to the driver, as all are with less than 1 MiB.
    pub const fn pinned_bytes(self, pinned_bytes: usize) -> Self {
        Self {
            pinned_bytes,
            ..self
        }
    }
}

impl Default for StagingOptions {
    fn default() -> Self {
        Self::new()
    }
}
