//! Tensors to and from PyTorch, CuPy, JAX and others by DLPack, with no copy. Needs the feature `dlpack`.
//!
//! A [`Tensor`] is device memory with a shape. It crosses the boundary as a [`ManagedTensor`], the
//! pointer that Python wraps in a capsule.
//!
//! ```
//! # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
//! use cuda_driver::dlpack::{Consumer, Tensor};
//!
//! let context = cuda_driver::Context::primary(0)?;
//! let (ours, theirs) = (context.create_stream()?, context.create_stream()?);
//! let tensor = Tensor::new(ours.upload(&[1.0f32, 2.0, 3.0, 4.0])?, &[2, 2])?;
//! let managed = tensor.export(&Consumer::on(&theirs))?;
//!
//! // SAFETY: it was exported for this stream, and nobody else has it.
//! let tensor = unsafe { Tensor::import(&theirs, managed)? };
//! assert_eq!(tensor.shape(), [2, 2]);
//! assert_eq!(theirs.download(&tensor.as_view::<f32>()?)?, [1.0, 2.0, 3.0, 4.0]);
//! # Ok::<(), cuda_driver::Error>(())
//! ```
//!
//! The repository's `docs/interop.md` shows the Python side.
//!
//! # When the memory comes back
//!
//! DLPack sends no event back, and a consumer may destroy its stream before it calls the deleter, as CuPy does. So by
//! default an export keeps no handle of the consumer's. The deleter *parks* it, and a background thread waits for all
//! work that is in the context by then. That wait breaks no capture, and [seldom](#limits) holds up other threads.
//!
//! | `stream` | The tensor is ready on | Its memory is kept for the work on | A replay waits |
//! |---|---|---|---|
//! | `None`, 0, 1 | The legacy stream | The legacy stream, and so every blocking stream | On the GPU |
//! | -1 | Our own stream; none of the consumer's is touched | Our own stream | On the GPU |
//! | 2, or a handle | That stream | Every stream of the context | On the host |
//! | The same with `keep_stream(true)`, or `Consumer::on` | That stream | That stream; for 2, as for 1 | On the GPU |
//! | Any, with `synchronize_on_release(true)` | As above | Every stream of the context | On the host |
//!
//! A replay of one of our graphs that conflicts with an export is refused until the deleter is called. From then on it
//! comes after the consumer's work. It waits on the host also if a writable export's bytes are still in use on another
//! stream.
//!
//! Choose `keep_stream(true)` for PyTorch, which never destroys a stream, and beside a kernel that never ends, which
//! parked memory would wait for. While over a 64th of the device's memory is parked, each export that keeps no stream
//! first waits up to a second for it.
//!
//! | If the deleter is called | Then |
//! |---|---|
//! | On another thread | The same holds. It waits for no work, but records an event on a stream that is kept. |
//! | In a driver callback, or while the stream is being captured | The export is parked. The capture is intact. |
//! | After an export inside a capture | The graph keeps the memory. A graph that is captured after the export does not. |
//! | At exit, after `fork`, or never | The memory is leaked. |
//! | After the stream was destroyed | That is fine, but undefined behaviour with `keep_stream(true)`. |
//!
//! # Limits
//!
//! - Only CUDA device and managed memory is imported. Host memory, pinned or not, is refused.
//! - Managed memory is accepted, but has not been tested. It is exported again as device memory.
//! - A tensor has at most 64 dimensions, and its elements are whole bytes.
//! - Where the memory is kept for the legacy stream, the deleter checks for a capture and then records on that stream.
//!   A capture of a blocking stream that another thread begins between those two calls is lost, unless you chose
//!   `synchronize_on_release(true)`. PyTorch's side streams and ours are not blocking.
//! - Parking waits by unloading a blank module, for which the driver waits for the whole context. `cuda.h` does not
//!   promise that. It holds on driver 580, and the repository's `dlpack::parking` tests check it on yours. Two to eight
//!   are kept ready, since loading one stalls other threads' launches until the queued work has finished. So in a context
//!   that is never idle, the third wait does that, and then one in eight. Under compute-sanitizer, or if no module loads, parking frees a
//!   byte of pinned memory instead, which stalls other threads' launches while it waits.
//! - If this library imports an export, it lets go only when its work on it has finished. Call `Context::flush` before
//!   a replay that conflicts.
//! - Exporting inside one of our own captures is refused.

mod consumer;
mod element;
mod export;
mod fence;
mod import;
mod layout;
mod managed;
mod parking;
mod tensor;
mod winding_down;

pub use self::consumer::{Consumer, stream_argument};
pub use self::element::{DataType, Element};
pub use self::managed::ManagedTensor;
pub use self::tensor::Tensor;
