//! The user's limits on staging.

/// How a context copies between device memory and plain slices. See [`Context::set_staging`](crate::Context::set_staging).
///
/// Such copies pass through pinned memory that the context keeps, and large ones are shared among several threads.
/// That is several times as fast as the driver's own call. The memory is pinned, and the threads are started, when
/// first needed. The threads serve all contexts, and sleep between copies.
///
/// # How a slice is copied
///
/// The driver moves pageable memory through a pinned buffer on one thread, and a new `Vec` takes a page fault for
/// every 4 KiB. Instead, this library cuts a copy into pieces and stages them through pinned memory of its own, so
/// that the CPU copies one piece while the GPU moves another.
///
/// | Size | What happens |
/// |---|---|
/// | up to 256 KiB | One piece, on the calling thread. |
/// | up to 1 MiB | An upload never waits for the GPU. If the pinned memory is all in use, its bytes wait in device memory. |
/// | from 1 MiB | Helper threads share the CPU's copy: up to 12 threads for an upload, and 8 for a download. |
/// | from 4 MiB | Up to 16 threads fault in the pages of a new `Vec` and fill them, as huge pages where Linux allows. |
///
/// `copy_2d` moves a slice in the same way, in bands of up to 8 MiB that are packed on one side and spread out on the
/// other. `download_async` pins its whole result, and the same threads then copy that into the `Vec`, so no poll takes
/// long.
///
/// By default a context pins at most 64 MiB for this, 4 MiB at a time as it is needed, and `Context::trim` frees it. The helper
/// threads are never more than the cores, make no driver calls, and sleep 200 µs after their last piece. A copy that
/// waits for a kernel holds no thread and at most seven pieces of pinned memory, so copies on other streams go ahead.
///
/// A download or a large upload that gets no pinned memory is made by the driver's own call. While that call waits for
/// a kernel, it holds up other streams' pageable copies in the same direction, so the library waits for the stream
/// first. The call can still wait on the legacy stream, or if another thread adds work meanwhile.
///
/// With `off`, every copy is the driver's, and small uploads can wait too: once a few MiB of them are queued on a busy
/// stream, or always if the device can read pageable memory by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct StagingOptions {
    pub(crate) threads: usize,
    pub(crate) pinned_bytes: usize,
}

impl StagingOptions {
    /// The defaults: up to 16 threads and 64 MiB.
    pub const fn new() -> Self {
        Self {
            threads: 16,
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
