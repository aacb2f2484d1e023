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
/// until the work that is on that stream by then has finished, and a replay that uses it comes after that work.
/// The deleter waits for no work, and may be called on any thread, in a driver callback, in a capture, and at exit. It records
/// an event on a stream that is kept, so it blocks like the consumer's own calls while they have filled that stream's queue.
///
/// | The export | Its memory is kept for | A replay waits |
/// |---|---|---|
/// | keeps the stream | the work on that stream; work on others is the consumer's to join to it first | on the GPU |
/// | does not | all work in the context, on any stream, also one that has been destroyed | on the host |
///
/// The second also holds if the deleter is called in a driver callback, or while the stream is being captured.
/// If the stream is being captured at the export, the graph keeps the memory.
#[derive(Clone, Debug)]
#[must_use]
pub struct Consumer {
    pub(super) stream: Stream,
    pub(super) legacy: bool,
    pub(super) keeps_stream: bool,
    pub(super) synchronizes: bool,
}

impl Consumer {
    /// A consumer that works on `stream` and reads the versioned struct. Each export keeps a clone of the stream.
    pub fn on(stream: &Stream) -> Self {
        Self {
            stream: stream.clone(),
            legacy: false,
            keeps_stream: true,
            synchronizes: false,
        }
    }

    /// The consumer that passed `argument` as the `stream` of `__dlpack__`. `ours` is the stream that we work on.
    ///
    /// | `argument` | The tensor is ready on | Exports keep that stream |
    /// |---|---|---|
    /// | none, 0, 1 | the legacy stream | yes, and it covers every blocking stream |
    /// | -1 | `ours`; no stream of the consumer's is touched | yes |
    /// | 2 | this thread's default stream | no, unless you call [`keep_stream`](Self::keep_stream) |
    /// | a handle | that stream | the same |
    ///
    /// # Errors
    /// If `argument` is below -1, or a stream of another context than `ours`.
    ///
    /// # Safety
    /// A handle must be a stream that lives until this value and its clones are dropped.
    pub unsafe fn from_argument(ours: &Stream, argument: Option<isize>) -> Result<Self> {
        let context = ours.context();
        let argument = argument.unwrap_or(1);
        let stream = match argument {
            -1 => Ok(ours.clone()),
            0 | 1 => context.legacy_stream(),
            2 => context.per_thread_stream(),
            handle @ 3.. => {
                let raw = CUstream(std::ptr::with_exposed_provenance_mut(handle as usize));
                // SAFETY: the caller keeps the stream alive for this value, and only `keep_stream` lets a clone outlive it.
                unsafe { Stream::borrow_raw(context, raw) }
            }
            other => Err(Error::invalid(format!(
                "it is {other}, and must be -1, 1, 2 or a stream's handle"
            ))),
        };
        // The legacy stream would cover a blocking stream that is gone. But marking it makes every blocking stream wait
        // for every other, and breaks a capture that one of them is just beginning. So only its own users get that.
        Ok(Self {
            keeps_stream: argument < 2,
            ..Self::on(&stream.doing("use the consumer's stream")?)
        })
    }

    /// Takes the `max_version` of `__dlpack__`. With none, or one before 1.0, the export is the legacy struct.
    pub fn max_version(self, version: Option<(u32, u32)>) -> Self {
        Self {
            legacy: version.is_none_or(|(major, _)| major < DLPACK_MAJOR_VERSION),
            ..self
        }
    }

    /// Says whether each export keeps the stream until its deleter is called. Its memory then waits for no other
    /// stream's work, and no replay or export has to block. Choose it for PyTorch, which never destroys a stream.
    ///
    /// # Safety
    /// If `keep` is true, the stream must live until each export's deleter has returned. CuPy's do not.
    pub unsafe fn keep_stream(self, keep: bool) -> Self {
        Self {
            keeps_stream: keep,
            ..self
        }
    }

    /// With `true`, the memory is kept for all work in the context even where the stream could have been kept.
    /// That is for a consumer that uses the tensor on other streams than the one it named.
    pub fn synchronize_on_release(self, synchronize: bool) -> Self {
        Self {
            synchronizes: synchronize,
            ..self
        }
    }
}
