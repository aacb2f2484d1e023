//! The stream hand-shake.

use dlpark::ffi::DLPACK_MAJOR_VERSION;

use crate::error::{Doing, Error, Result};
use crate::stream::Stream;
use crate::sys::CUstream;

/// The `stream` to pass to a producer's `__dlpack__`, so that its tensor is ready on this stream.
/// It is 1 for the legacy stream, however that was named, and has the effect of [`Stream::as_raw`].
#[must_use]
pub fn stream_argument(stream: &Stream) -> isize {
    (stream.as_raw().0.expose_provenance() as isize).max(1)
}

/// Who a tensor is exported to: the stream that they use it on, and the struct that they read.
///
/// The export makes that stream wait for our work on the tensor. When the deleter is called, the memory is kept
/// until the work that is on that stream by then has finished. Work on other streams is the consumer's to join to
/// it first. The deleter never waits, and works on any thread, in a driver callback, and at exit.
///
/// If the stream is being captured at the export, the graph keeps the memory. If it is being captured when the
/// deleter is called, the capture is left alone and the memory is kept until it has ended.
#[derive(Clone, Debug)]
#[must_use]
pub struct Consumer {
    pub(super) stream: Stream,
    pub(super) legacy: bool,
    pub(super) synchronize: bool,
}

impl Consumer {
    /// A consumer that works on `stream` and reads the versioned struct. Each export keeps a clone of the stream.
    pub fn on(stream: &Stream) -> Self {
        Self {
            stream: stream.clone(),
            legacy: false,
            synchronize: false,
        }
    }

    /// The consumer that passed `argument` as the `stream` of `__dlpack__`. `ours` is the stream that we work on.
    ///
    /// | `argument` | The tensor is ready on | Its memory is kept for the work on |
    /// |---|---|---|
    /// | none, 0, 1 | the legacy stream | the legacy stream, and so on every blocking stream |
    /// | 2 | this thread's default stream | the same as for 1, which covers every thread's default stream |
    /// | -1 | `ours`; no stream of the consumer's is touched | `ours` |
    /// | a handle | that stream | that stream |
    ///
    /// # Errors
    /// If `argument` is below -1, or a stream of another context than `ours`.
    ///
    /// # Safety
    /// A handle must be a stream that lives until this value is dropped and each export's deleter has returned.
    /// If a deleter is called in a driver callback or while the stream is being captured, the stream is used later
    /// still, and must never be destroyed. PyTorch's streams never are. Where that is not known,
    /// [`synchronize_on_release`](Self::synchronize_on_release) lifts all but the first of these duties.
    pub unsafe fn from_argument(ours: &Stream, argument: Option<isize>) -> Result<Self> {
        let context = ours.context();
        let stream = match argument.unwrap_or(1) {
            -1 => Ok(ours.clone()),
            0 | 1 => context.legacy_stream(),
            2 => context.per_thread_stream(),
            handle @ 3.. => {
                let raw = CUstream(std::ptr::with_exposed_provenance_mut(handle as usize));
                // SAFETY: the caller keeps the stream alive for as long as an export keeps its clone.
                unsafe { Stream::borrow_raw(context, raw) }
            }
            other => Err(Error::invalid(format!(
                "it is {other}, and must be -1, 1, 2 or a stream's handle"
            ))),
        };
        Ok(Self::on(&stream.doing("use the consumer's stream")?))
    }

    /// Takes the `max_version` of `__dlpack__`. With none, or one before 1.0, the export is the legacy struct.
    pub fn max_version(self, version: Option<(u32, u32)>) -> Self {
        Self {
            legacy: version.is_none_or(|(major, _)| major < DLPACK_MAJOR_VERSION),
            ..self
        }
    }

    /// Keeps no stream. When the deleter is called, the background thread synchronises the whole context and then
    /// releases the memory. That covers every stream of the consumer's, also one that it has destroyed.
    ///
    /// Like `cudaFree`, it breaks any capture that is open in the context at that moment, and the memory is
    /// then leaked.
    pub fn synchronize_on_release(self, synchronize: bool) -> Self {
        Self {
            synchronize,
            ..self
        }
    }
}
